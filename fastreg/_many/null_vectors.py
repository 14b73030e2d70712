"""Null vectors for the redundant fits whose solvers leave none."""

import numpy as np

from .._moments.parts import DirectParts
from .._moments.promise import RANK_CUT, UNDERFLOW
from .._moments.solution import generic
from .._problem.constraints import NO_CONSTRAINTS
from .._problem.options import Options
from .._source.source import Source, all_features
from .._types import Array


def unconstrained(options: Options, features: int) -> Options:
    """A ridge fit with the same dependencies: those among the slopes that nothing holds."""
    low, high = options.constraints.bounds_for(features)
    penalised = options.penalties(features) + options.constraints.l1_for(features) > 0
    held = penalised | np.isfinite(low) | np.isfinite(high)
    l2 = held.astype(np.float64)
    return options.with_constraints(NO_CONSTRAINTS)._replace(l2=l2, standardize=True)


def _from_few_rows(source: Source, options: Options) -> Array:
    """Take out of a generic vector all that the rows span."""
    columns = all_features(source.replace(source.inputs, [], None))
    free = options.penalties(source.features) == 0
    if options.intercept:
        columns = np.column_stack([np.ones(source.rows), columns])
        free = np.append(True, free)
    columns = columns[:, free]
    sizes = np.abs(columns).max(axis=0)
    _, values, basis = np.linalg.svd(columns / np.where(sizes, sizes, 1), full_matrices=False)
    basis = basis[values > RANK_CUT * values[0]]
    null = generic(len(sizes))
    null -= basis @ null @ basis
    vector = np.zeros(len(free))
    vector[free] = null / np.where(sizes, sizes * RANK_CUT, UNDERFLOW**0.5)
    return vector


def null_vector(source: Source, options: Options, parts: DirectParts) -> Array:
    """Of a redundant single fit, which has one unless it is short of rows."""
    slopes = parts.covariance.null_vector
    if slopes is None:
        return _from_few_rows(source, options)
    return np.append(-slopes @ parts.estimates.centre, slopes) if options.intercept else slopes

"""Degrees of freedom for the coefficients that rest on a few clusters or rows.

An estimate is a weighted sum of the rows' noise. If cluster g holds the proportion ``d[g]`` of its
variance, the clusters' scores have the covariance ``diag(d) - d d'`` once it is fitted. The trace
of that is what the robust variance is expected to be, over the true one, and its eigenvalues give
Satterthwaite's degrees of freedom. These are Bell and McCaffrey's, less the other parameters'
leverage, which would cost a product with every feature in every cluster.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.panel import Effects
from ..._effects.rows import FittedRows
from ..._moments.parts import RobustCovariance, unit_rows
from ..._passes.sweep import predict
from ..._types import Array
from .classical import Inference
from .clusters import Sandwich
from .dependence import Dependence
from .scores import copies_of, kept_weights, sample_of

_LEAST_COVERAGE = 0.875  # of a conventional 95% interval, for it to stand
_CLEAR_COVERAGE = 0.895  # as a sample of the rows estimates it, to spare a pass over all
_EVEN = 0.08  # a sum of the squared proportions under which coverage is never in doubt
_SAMPLE = 2048  # rows
_AT_ONCE = 2**22  # numbers


class _Convention(NamedTuple):
    """How the variance is estimated, and what it is compared with."""

    correction: float
    power: int  # of 1 - leverage, that each squared score is divided by
    t_freedom: float


def _row_variances(inference: Inference, rows: FittedRows, directions: Array) -> Array:
    """What each row adds to the variance of unit combinations, of shape (combinations, rows)."""
    source = rows.source
    centre, whitener = inference.whitening(source.features)
    slopes = directions[:, int(inference.intercept) :] @ whitener
    level = directions[:, 0] * inference.basis[0, 0] if inference.intercept else 0.0
    features = source.replace(source.inputs, [], None)
    with np.errstate(all="ignore"):
        loadings = predict(features, centre, slopes, level, allow_nan=None)
        if rows.effects is not None:
            levels, table = rows.effects
            if source.rows < len(table):
                loadings -= rows.effects.at(slice(None))[:, : source.features] @ slopes.T
            else:
                loadings -= Effects(levels, table[:, : source.features] @ slopes.T).at(slice(None))
        if source.screened:
            weights = kept_weights(source)[:, None]
            loadings = np.where(weights > 0, loadings * np.sqrt(weights), 0.0)
        return np.square(loadings.T, order="C")


def _of_proportions(d: Array, copies: Array | float, convention: _Convention) -> Array:
    """Rows of the coverage, the degrees of freedom and the variance's ratio to the true one."""
    found = np.ones((3, len(d)))
    uneven = np.einsum("ij,ij->i", d, d * copies) > _EVEN
    if not uneven.any():
        return found
    d = d[uneven]
    room = (1 - d).clip(1e-10)
    inflated = d / room**convention.power
    trace = (copies * inflated * room).sum(axis=1)
    off_diagonal = copies * inflated * d
    squares = (copies * (inflated * room) ** 2 - off_diagonal * inflated * d).sum(axis=1)
    freedom = np.fmax(trace**2 / (squares + off_diagonal.sum(axis=1) ** 2), 1.0)
    ratio = trace * convention.correction
    # Importing SciPy takes longer than most fits. This is t's normal approximation, at 90%.
    if (3.84 * ratio * (1 - 0.25 / freedom) ** 2 > 2.7 * (1 + 1.92 * ratio / freedom)).all():
        return found
    from scipy.special import stdtr, stdtrit

    reach = stdtrit(convention.t_freedom, 0.975) * np.sqrt(ratio)
    found[:, uneven] = 1 - 2 * stdtr(freedom, -reach), freedom, ratio
    return found


def _of_worst_way(
    variances: Array, rows: FittedRows, ways: list[Array], convention: _Convention
) -> Array:
    """As `_of_proportions`. Without ``ways`` of clustering, each observation is on its own."""
    with np.errstate(all="ignore"):
        variances = variances / variances.sum(axis=1, keepdims=True)
        if not ways:
            copies = copies_of(rows.source) if rows.source.has_counts else 1.0
            return _of_proportions(variances / copies, copies, convention)
        by_way = (np.array([np.bincount(codes, own) for own in variances]) for codes in ways)
        first, *second = (_of_proportions(d, 1.0, convention) for d in by_way)
    return np.where(second[0][0] < first[0], second[0], first) if second else first


def _looks_even(
    inference: Inference,
    fitted: FittedRows,
    directions: Array,
    ways: list[Array],
    convention: _Convention,
) -> Array:
    """Mark the combinations that a sample of the rows shows to be well spread."""
    count = fitted.source.rows
    # One from each stretch of the rows, which are often sorted.
    offsets = np.random.default_rng(0).integers(count // _SAMPLE, size=_SAMPLE)
    sample = np.arange(_SAMPLE) * count // _SAMPLE + offsets
    rows = sample_of(fitted, sample)
    variances = _row_variances(inference, rows, directions)
    is_seen = variances.sum(axis=1) * count / _SAMPLE > 0.5  # else it lies in other rows
    if not ways:
        return is_seen & (np.einsum("ij,ij->i", variances, variances) * count / _SAMPLE < _EVEN)
    clusters = [np.unique(codes[sample], return_inverse=True)[1] for codes in ways]
    return is_seen & (_of_worst_way(variances, rows, clusters, convention)[0] > _CLEAR_COVERAGE)


def with_satterthwaite(
    inference: Inference, fitted: FittedRows, dependence: Dependence, sandwich: Sandwich
) -> RobustCovariance:
    """The fit's robust covariance, with the degrees of freedom of any such coefficients."""
    robust = inference.model.robust
    assert robust is not None
    suspects = np.flatnonzero(~np.isnan(inference.stderr).all(axis=1))
    if robust.kind in ("HAC", "CR3") or not len(suspects) or not len(inference.basis):
        return robust
    directions, _ = unit_rows(inference.basis.T)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1)
    ways = [way.codes for way in dependence.ways]
    by_clusters = ways and not inference.is_likelihood  # whose default is the normal distribution
    convention = _Convention(
        1.0 if inference.absorbed else sandwich.correction,  # which then makes up for the effects
        sandwich.power,
        robust.f_freedom if by_clusters else robust.t_freedom or np.inf,
    )

    count = fitted.source.rows
    if count > 2 * _SAMPLE:
        suspects = suspects[~_looks_even(inference, fitted, directions[suspects], ways, convention)]

    found = np.ones((3, len(directions)))
    size = max(1, _AT_ONCE // count)
    for start in range(0, len(suspects), size):
        some = suspects[start : start + size]
        variances = _row_variances(inference, fitted, directions[some])
        found[:, some] = _of_worst_way(variances, fitted, ways, convention)
    few = found[0] < _LEAST_COVERAGE
    if not few.any():
        return robust
    freedom, ratio = np.where(few, found[1:], np.nan)
    return replace(robust, satterthwaite_freedom=freedom, variance_ratio=ratio)

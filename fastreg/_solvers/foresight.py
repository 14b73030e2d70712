"""Foresee, from a few rows of a dense X, how conjugate gradients would fare on a ridge fit.

A wrong guess costs time and never digits.
"""

import math
from typing import NamedTuple

import numpy as np

from .._problem.options import Options
from .._source.source import Source, all_features
from .descent.conjugate import WITHIN_REACH

_ROWS = 64
_REDUCTION = 1e-14  # of the gradient, for a bound on the error to keep the promise


class Foresight(NamedTuple):
    epochs: float
    bounded: bool  # whether the penalties are strong enough to bound the error


def foresee(source: Source, options: Options) -> Foresight:
    """Each epoch leaves about the standard deviation of the eigenvalues, over their mean.

    That is exact for independent features, by the law of Marchenko and Pastur. The variance of the
    products of distinct rows estimates the sum of the squared eigenvalues.
    """
    m, n = source.rows, source.features
    rows = np.unique(np.linspace(0, m - 1, _ROWS).astype(int))
    sample = all_features(source.replace(source.inputs, [], None).take(rows))
    with np.errstate(all="ignore"):  # what is not finite fails the comparisons
        if options.intercept:
            sample -= sample.mean(axis=0)
        squares = np.einsum("ij,ij->j", sample, sample) / len(rows)
        penalties = options.penalties(n)
        if options.standardize:
            penalties = penalties * np.where(squares > 0, squares, 1.0)
        bounded = bool((source.weight_values().sum() * squares < WITHIN_REACH * penalties).all())

        # As the solver's steps are scaled.
        sample /= np.sqrt(penalties if source.is_wide else np.where(squares > 0, squares, 1.0))
        products = np.einsum("ij,kj", sample, sample)  # BLAS's threads would spin on
        crossed = products[np.triu_indices(len(rows), 1)].var() / products.diagonal().mean() ** 2
    variance = m * crossed if source.is_wide else max(n * crossed - 1, 0.0) + n / m
    if not 0 < variance < 1 or (source.is_wide and not bounded):
        return Foresight(math.inf, bounded)
    return Foresight(2 * math.log(_REDUCTION) / math.log(variance), bounded)

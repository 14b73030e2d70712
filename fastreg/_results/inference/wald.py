"""The Wald test of a linear hypothesis.

For ``R theta = q`` it is ``d' inv(R cov R') d``, with ``d = R theta - q``. Forming ``cov`` would
square the condition number, so the restrictions are made orthonormal in the whitened parameters.
"""

from typing import NamedTuple

import numpy as np

from ..._errors import AccuracyWarning, CollinearityWarning, UnavailableError, listing, warn
from ..._source.design import Design
from ..._types import Array
from .classical import Inference, f_tail, wald_statistic
from .hypotheses import Hypothesis
from .reasons import ONLY_ROUNDING, SINGULAR_COVARIANCE, why_no_errors, why_unidentified

_UNSEEN = 1e-9  # the relative rounding of a product with the slopes that change no fitted value
_CANCELLED = 1e-14  # a difference this small beside its terms is only their rounding


class Tested(NamedTuple):
    """A test's result. With several targets, ``statistic`` and ``pvalue`` have one for each."""

    statistic: float | Array
    pvalue: float | Array
    df: int


class JointTest(Tested):
    """Of several restrictions. It says so, since a dict of them looks like a difference."""

    __slots__ = ()

    def __repr__(self) -> str:
        return (
            f"{Tested(*self)!r}\nA joint test that {self.df} restrictions all hold. In a dict, "
            "each says that one coefficient equals its value.\nFor a sum, a difference or an "
            "average of coefficients, use combine."
        )


class _Elimination:
    """The rows of ``[matrix, values]``, and what it takes to judge their rounding."""

    def __init__(self, hypothesis: Hypothesis) -> None:
        self.table = np.hstack(hypothesis)
        self.kept: list[int] = []
        self.pivots: list[int] = []
        self._terms = np.abs(self.table)  # the largest that was added into each entry
        self._mixtures = np.eye(len(self.table))  # each row, as a combination of the given ones

    def rounding(self, i: int) -> Array:
        """How large each entry of row ``i`` could be if it were truly zero.

        Errors reach it through the rows that it combines, and through the multiples that were
        taken of them. Bounds that were passed on at each step would grow exponentially instead.
        """
        combined = np.flatnonzero(self._mixtures[i])
        direct = _CANCELLED * np.abs(self._mixtures[i, combined]) @ self._terms[combined]
        in_multiples = direct[self.pivots]
        steps = np.flatnonzero(in_multiples)
        taken = self.table[np.array(self.kept, int)[steps]]
        return direct + in_multiples[steps] @ np.abs(taken)

    def eliminate(self, i: int, pivot: int) -> None:
        """Clear a column from the rows after ``i``."""
        row = self.table[i]
        mixture = self._mixtures[i, : i + 1]
        mixture /= row[pivot]
        row /= row[pivot]
        later = i + 1 + np.flatnonzero(self.table[i + 1 :, pivot])
        multiples = self.table[later, pivot, None]
        self.table[later] -= multiples * row
        added = self._terms[later, pivot, None] * np.abs(row)  # a multiple may itself be rounding
        self._terms[later] = np.maximum(self._terms[later], added)
        self._mixtures[later, : i + 1] -= multiples * mixture
        self.kept.append(i)
        self.pivots.append(pivot)


def _echelon(hypothesis: Hypothesis, sizes: Array) -> tuple[Hypothesis, list[int]]:
    """The same hypothesis in independent rows, each with a 1 in a column that later rows lack.

    That column is the one with the largest ``sizes``, which would dwarf the rest of each row.
    """
    p = len(sizes)
    elimination = _Elimination(hypothesis)
    for i, row in enumerate(elimination.table):
        is_zero = np.abs(row) <= elimination.rounding(i)
        row[:p][is_zero[:p]] = 0.0
        present = np.flatnonzero(row[:p])
        if len(present):
            pivot = present[(np.abs(row[present]) * sizes[present]).argmax()]
            elimination.eliminate(i, int(pivot))
        elif not is_zero[p:].all():
            raise ValueError(
                f"The hypothesis contradicts itself: restriction {i} follows from those "
                "before it, but has another value. Remove it."
            )
    if not elimination.kept:
        raise ValueError("The hypothesis restricts nothing: its matrix has only zeros.")
    rows = elimination.table[elimination.kept]
    return Hypothesis(rows[:, :p], rows[:, p:]), elimination.pivots


class _Restrictions(NamedTuple):
    whitened: Array  # (restrictions, whitened parameters)
    gaps: Array  # (restrictions, k), by which the estimates miss them
    pivots: list[int]  # the coefficient whose weight in each has been scaled to 1


def restrictions_of(inference: Inference, hypothesis: Hypothesis) -> _Restrictions:
    sizes = np.abs(inference.basis).max(axis=0, initial=0.0)
    if inference.intercept:
        sizes[0] = np.inf  # so that it is left in one row only
    (matrix, values), pivots = _echelon(hypothesis, sizes)
    whitened = matrix @ inference.basis.T
    gaps = matrix @ inference.estimates.theta - values
    if not (inference.intercept and 0 in pivots):
        return _Restrictions(whitened, gaps, pivots)

    # That row is a prediction. Near the centre, it keeps more digits if it is made from there.
    level_row = pivots.index(0)
    offset = matrix[level_row, 1:] - inference.estimates.centre
    value = values[level_row].copy()
    for i, pivot in enumerate(pivots):
        if i != level_row:
            multiple = offset[pivot - 1]
            offset -= multiple * matrix[i, 1:]
            value -= multiple * values[i]
    if np.abs(offset) @ sizes[1:] < np.abs(inference.covariance.whitened_centre).sum():
        rounding = inference.covariance.centre_rounding
        from_mean = offset if rounding is None else offset - rounding
        whitened[level_row, 1:] = inference.covariance.whitener @ from_mean
        gaps[level_row] = inference.estimates.level - value + offset @ inference.slopes
    return _Restrictions(whitened, gaps, pivots)


def _undetermined(inference: Inference, matrix: Array) -> Array:
    """Mark the rows whose value differs between solutions that fit the data equally well."""
    suspects: Array = np.count_nonzero(matrix[:, ~inference.covariance.identified], axis=1) > 0
    null_vector = inference.covariance.null_vector
    if null_vector is None or not suspects.any():
        return suspects
    terms = np.abs(null_vector)
    if inference.intercept:
        null_vector = np.append(-inference.estimates.centre @ null_vector, null_vector)
        terms = np.append(0.0, terms)
    with np.errstate(all="ignore"):
        changes = np.abs(matrix @ null_vector)
        rounding = _UNSEEN * (np.abs(matrix) @ terms)
        if inference.intercept:
            rounding += (
                _CANCELLED * np.abs(matrix[:, 0]) * (np.abs(inference.estimates.centre) @ terms[1:])
            )
    return suspects & ~(changes <= rounding)


def is_determined(design: Design, inference: Inference, hypothesis: Hypothesis, what: str) -> bool:
    """Whether the fitted rows determine every restriction. If not, it warns."""
    rows = hypothesis.matrix[_undetermined(inference, hypothesis.matrix)]
    if len(rows):
        involved = rows.any(axis=0) & ~inference.covariance.identified
        names = [design.names[j] for j in np.flatnonzero(involved)]
        cause = why_unidentified(inference)
        warn(
            f"The fitted data does not determine this {what} is NaN: it involves "
            f"{listing(names)}, which {cause} features leave unidentified. Leave those out, or "
            "remove such features and fit again.",
            CollinearityWarning,
        )
    return not len(rows)


def reference_for(inference: Inference, weights: Array, whitened: Array) -> tuple[float, float]:
    """The degrees of freedom of t for one combination, and its error's ratio to the true one.

    A fit does not keep which clusters a coefficient rests on. So those that rest on a few are taken
    to rest on the same few, whose noise no average reduces. They count by their share of the
    combination's variance.
    """
    usual = inference.t_freedom or np.inf
    few, freedom, bias = inference.satterthwaite
    if not weights[few].any():
        return usual, 1.0
    parts = np.hypot.reduce(inference.basis[:, few] * weights[few], axis=0)
    parts /= np.hypot.reduce(whitened)
    share = min(1.0, parts.sum() ** 2)
    shares = share * parts**2 / (parts @ parts)
    noise = shares @ freedom[:, 0] ** -0.5 + (1 - share) * usual**-0.5
    return float(noise**-2), float(np.sqrt(shares @ bias[:, 0] ** 2 + 1 - share))


def _statistic(inference: Inference, restrictions: _Restrictions) -> Array:
    size = np.abs(restrictions.whitened).max(axis=1, keepdims=True)
    directions, triangle = np.linalg.qr((restrictions.whitened / size).T)
    distances = np.linalg.solve(triangle.T, restrictions.gaps / size)
    statistic, singular = wald_statistic(inference, directions, distances)
    if singular.any():
        warn(f"The test is NaN: {SINGULAR_COVARIANCE}. Test fewer at once.", AccuracyWarning)
    elif (np.isnan(statistic) & ~np.isnan(inference.rounding)).any():
        warn(f"The test is NaN: {ONLY_ROUNDING}.", AccuracyWarning)
    return statistic


def wald_test(design: Design, inference: Inference, hypothesis: Hypothesis) -> Tested:
    from scipy.special import chdtrc, stdtr

    if not inference.valid:
        raise UnavailableError(f"A test needs standard errors, and {why_no_errors(inference)}.")
    restrictions = restrictions_of(inference, hypothesis)
    df = len(restrictions.gaps)
    determined = is_determined(design, inference, hypothesis, "hypothesis, so its test")
    statistic = _statistic(inference, restrictions) if determined else inference.sigma * np.nan
    if inference.t_freedom is None:
        pvalue = chdtrc(df, statistic)
    else:
        statistic = statistic / df
        pvalue = f_tail(inference, statistic, df)
    if df == 1 and determined and hypothesis.matrix[:, inference.satterthwaite[0]].any():
        weights = hypothesis.matrix[hypothesis.matrix.any(axis=1)][0]
        whitened = restrictions.whitened[0] * weights[restrictions.pivots[0]]
        freedom, bias = reference_for(inference, weights, whitened)
        pvalue = 2 * stdtr(freedom, -np.sqrt(statistic) * bias)
    return (JointTest if df > 1 else Tested)(design.mirror(statistic), design.mirror(pvalue), df)

"""The first stage: regress the endogenous features on the exogenous ones and the instruments.

With ``Z`` those explaining columns and ``V`` what they leave of a column, the fitted features have
the products ``X'X - V'V``. So the second stage is an ordinary solve, of corrected moments.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from .._moments.solution import Solution
from .._problem.options import Options
from .._solvers.direct.lapack import ColumnFacts, describe_columns
from .._solvers.direct.precision import solve_moments
from .._types import Array

_CELLS = 2**16  # products formed at a time


class Places(NamedTuple):
    """Places among the joint columns."""

    regressors: Array
    endogenous: Array
    exogenous: Array
    instruments: Array
    targets: Array

    @staticmethod
    def of(moments: Moments, regressors: int, endogenous: tuple[int, ...]) -> "Places":
        return Places(
            regressors=np.arange(regressors),
            endogenous=np.array(endogenous),
            exogenous=np.setdiff1d(np.arange(regressors), endogenous),
            instruments=np.arange(regressors, moments.features),
            targets=np.arange(moments.features, moments.columns),
        )

    @property
    def explaining(self) -> Array:
        """The instruments are last, so that one that repeats a regressor is the redundant one."""
        return np.concatenate([self.exogenous, self.instruments])

    @property
    def explained(self) -> Array:
        return np.concatenate([self.endogenous, self.targets])


def cross(left: DoubleDouble, right: DoubleDouble) -> DoubleDouble:
    """``left.T @ right``."""
    shape = left.high.shape[1], right.high.shape[1]
    step = max(1, _CELLS // max(1, shape[0] * shape[1]))
    total = DoubleDouble.of(np.zeros(shape))
    for start in range(0, len(left.high), step):
        some = slice(start, start + step)
        total = total + (left[some, :, None] * right[some, None, :]).sum()
    return total


class FirstStage:
    """Everything here is in the coordinates of the moments."""

    def __init__(self, moments: Moments, places: Places, options: Options, extended: bool) -> None:
        self.moments = moments
        self.places = places
        self.products = moments.precise_centred(options.intercept)
        roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
        spread = self.products.high.diagonal()
        self.columns: ColumnFacts = describe_columns(moments, options, spread, roundoff)
        chosen = moments.select(places.explaining, places.explained)
        self.solution: Solution = solve_moments(
            chosen, options._replace(collinear="drop"), extended
        )
        self.whitener, _ = self.solution.factor.whitener()  # of the explaining columns

    @property
    def rank(self) -> int:
        """Of the explaining columns, without the intercept."""
        return int(np.count_nonzero(~self.solution.factor.redundant))

    @property
    def redundant_instruments(self) -> Array:
        """A mark for each instrument."""
        return self.solution.factor.redundant[len(self.places.exogenous) :]

    @property
    def instrument_whitener(self) -> Array:
        """The rows that give what the instruments add to the exogenous features."""
        return self.whitener[self.rank - np.count_nonzero(~self.redundant_instruments) :]

    def fitted_features(self) -> Array:
        """Each regressor's fitted values, a row, as a combination of the joint columns."""
        places = self.places
        fitted = np.zeros((len(places.regressors), self.moments.columns))
        fitted[places.exogenous, places.exogenous] = 1.0
        slopes = self.solution.slopes[: len(places.endogenous)]
        fitted[np.ix_(places.endogenous, places.explaining)] = slopes
        return fitted

    def leftovers(self) -> Array:
        """Likewise ``V``: what the first stage leaves of each endogenous feature."""
        fitted = self.fitted_features()
        return (np.eye(*fitted.shape) - fitted)[self.places.endogenous]

    def _leftover_products(self) -> DoubleDouble:
        """``V'V``, of the endogenous features with themselves and with the targets.

        It is least at the exact slopes, so their errors count only squared.
        """
        places = self.places
        count = len(places.explained)
        leftovers = np.zeros((self.moments.columns, count))
        leftovers[places.explained, np.arange(count)] = 1.0
        leftovers[places.explaining] = -self.solution.slopes.T
        combinations = DoubleDouble.of(leftovers)
        with_columns = cross(self.products, combinations[:, : len(places.endogenous)])
        return cross(with_columns, combinations)

    def projected_moments(self) -> Moments:
        """The moments of the fitted features and the targets."""
        places = self.places
        second = self.moments.select(places.regressors, places.targets)
        products = DoubleDouble(*second.products)  # a view
        targets = np.arange(second.features, second.columns)
        others = np.concatenate([places.endogenous, targets])
        corrected = products[np.ix_(places.endogenous, others)] - self._leftover_products()
        products[np.ix_(places.endogenous, others)] = corrected
        products[np.ix_(others, places.endogenous)] = corrected.T
        # A fitted feature is no better known than the columns that it was made from.
        fitted = self.fitted_features()[places.endogenous]
        noise = second.noise.copy()
        noise[places.endogenous] = self.columns.floor[places.endogenous]
        noise[places.endogenous] += fitted**2 @ self.columns.error
        return replace(second, noise=noise)

    def copied(self) -> Array:
        """Mark the endogenous features that the instruments, and only those, predict exactly."""
        places = self.places
        products = self.products.high[np.ix_(places.explaining, places.endogenous)]
        gained = ((self.instrument_whitener @ products) ** 2).sum(axis=0)
        left = self.solution.residual[: len(places.endogenous)]
        floor = self.leftovers() ** 2 @ self.columns.floor
        return (left <= floor) & (gained > floor)


class Strength(NamedTuple):
    """Of regressing each conditioned feature on the first stage's columns, in their coordinates."""

    slopes: Array  # (useful instruments, d), of the whitened instruments
    residuals: Array  # (d, joint columns), as combinations of those
    squares: Array  # of the residuals
    f: Array  # infinite if the instruments leave nothing, and NaN if there is nothing to explain


def _conditioned(first: FirstStage, second: Solution) -> Array:
    """Each endogenous feature less its two-stage fit on the other regressors, or 0 if redundant.

    A row combines the joint columns.
    """
    places = first.places
    order = places.regressors
    if second.factor.redundant.any():  # let that fall on the endogenous features, where it can
        order = np.concatenate([places.exogenous, places.endogenous])
        reordered = second.moments.select(order, np.array([second.moments.features]))
        options = second.options._replace(collinear="drop")
        second = solve_moments(reordered, options, second.extended)
    whitener = second.factor.whitener()[0][:, np.argsort(order)]
    own = whitener[:, places.endogenous]
    inverses = (own**2).sum(axis=0)
    conditioned = np.zeros((len(inverses), first.moments.columns))
    conditioned[:, places.regressors] = (own / np.where(inverses > 0, inverses, 1.0)).T @ whitener
    return conditioned


def measure_strength(first: FirstStage, second: Solution, freedom: int) -> Strength:
    """The conditional F tests of Sanderson and Windmeijer, with the first stage's ``freedom``.

    Each asks what the instruments explain of an endogenous feature, once the other features' fitted
    values have explained all that they can. With one such feature, that is the first stage's F.
    """
    places = first.places
    conditioned = _conditioned(first, second)
    residuals = conditioned[:, places.endogenous] @ first.leftovers()
    # Both may be small differences of large columns, which cancel in these products.
    products = cross(first.products, DoubleDouble.of(np.vstack([conditioned, residuals]).T))
    count = len(residuals)
    slopes = first.instrument_whitener @ products[places.explaining, :count].rounded()
    gained = (slopes**2).sum(axis=0)
    squares = (products[:, count:] * residuals.T).sum().rounded().clip(0)

    # Each of the other endogenous features uses up an instrument.
    restrictions = len(slopes) - np.count_nonzero(conditioned.any(axis=1)) + 1
    floor = residuals**2 @ first.columns.floor
    when_exact = np.where(gained > floor, np.inf, np.nan)
    f = np.where(squares > floor, gained / restrictions / (squares / freedom), when_exact)
    return Strength(slopes, residuals, squares, f if freedom > 0 else np.full_like(f, np.nan))

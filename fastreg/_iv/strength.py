"""How strong the instruments are: the conditional F tests of Sanderson and Windmeijer.

Each asks what the instruments explain of an endogenous feature, once the other features' fitted
values have explained all that they can. With one endogenous feature, that is the first stage's F.
"""

from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._moments.solution import Solution
from .._solvers.direct.precision import solve_moments
from .._types import Array
from .first_stage import FirstStage, cross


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
    roles = first.roles
    order = roles.regressors
    if second.factor.redundant.any():  # let that fall on the endogenous features, where it can
        order = np.concatenate([roles.exogenous, roles.endogenous])
        reordered = second.moments.select(order, np.array([second.moments.features]))
        options = second.options._replace(collinear="drop")
        second = solve_moments(reordered, options, second.extended)
    whitener = second.factor.whitener()[0][:, np.argsort(order)]
    own = whitener[:, roles.endogenous]
    inverses = (own**2).sum(axis=0)
    conditioned = np.zeros((len(inverses), first.moments.columns))
    conditioned[:, roles.regressors] = (own / np.where(inverses > 0, inverses, 1.0)).T @ whitener
    return conditioned


def measure_strength(first: FirstStage, second: Solution, freedom: int) -> Strength:
    """``freedom`` is that of the first stage's residuals."""
    roles = first.roles
    conditioned = _conditioned(first, second)
    residuals = conditioned[:, roles.endogenous] @ first.leftovers()
    # Both may be small differences of large columns, which cancel in these products.
    products = cross(first.products, DoubleDouble.of(np.vstack([conditioned, residuals]).T))
    count = len(residuals)
    slopes = first.instrument_whitener @ products[roles.explaining, :count].rounded()
    gained = (slopes**2).sum(axis=0)
    squares = (products[:, count:] * residuals.T).sum().rounded().clip(0)

    # Each of the other endogenous features uses up an instrument.
    restrictions = len(slopes) - np.count_nonzero(conditioned.any(axis=1)) + 1
    floor = residuals**2 @ first.columns.floor
    when_exact = np.where(gained > floor, np.inf, np.nan)
    f = np.where(squares > floor, gained / restrictions / (squares / freedom), when_exact)
    return Strength(slopes, residuals, squares, f if freedom > 0 else np.full_like(f, np.nan))

"""Wu and Hausman's test, from the moments of the first stage.

It regresses y on the features ``X`` and on ``V``, what the first stage leaves of the endogenous
ones, and asks whether ``V`` adds anything. The fitted features are orthogonal to ``V`` and span the
same with it, so that regression keeps the two-stage slopes, and fits ``V`` to their residuals.
"""

import numpy as np

from .._double_double import DoubleDouble
from .._moments.solution import Solution
from .._types import Array
from .first_stage import FirstStage, cross
from .result import ControlFunction


def _orthonormal(products: DoubleDouble, leftovers: Array, floor: Array) -> Array:
    """Rows that mix the ``leftovers`` into orthonormal columns, given their ``products``.

    There are fewer where the instruments predict a feature, or a sum of features, exactly.
    """
    kept = np.zeros((0, len(leftovers)))
    for mixture in np.eye(len(leftovers)):
        with_each = cross(products, DoubleDouble.of(mixture[:, None]))[:, 0]
        for _ in range(2 if len(kept) else 0):  # once leaves the rounding of what cancelled
            mixture = mixture - (kept @ with_each.rounded()) @ kept
            with_each = cross(products, DoubleDouble.of(mixture[:, None]))[:, 0]
        squares = (with_each * mixture).sum().rounded()
        if squares > (mixture @ leftovers) ** 2 @ floor:
            kept = np.vstack([kept, mixture / np.sqrt(squares)])
    return kept


def control_function(
    first: FirstStage, second: Solution, residuals: Array, squares: Array, freedom: int
) -> ControlFunction:
    """From the fit's ``residuals``, as combinations of the joint columns, and their ``freedom``.

    Their ``squares`` are NaN for a target that is fitted exactly.
    """
    moments, places, floor = first.moments, first.places, first.columns.floor
    leftovers = first.leftovers()
    both = DoubleDouble.of(np.vstack([leftovers, residuals]).T)
    count = len(leftovers)
    products = cross(cross(first.products, both[:, :count]), both)
    mixtures = _orthonormal(products[:, :count], leftovers, floor)
    controls = mixtures @ leftovers
    whitened = cross(DoubleDouble.of(mixtures.T), products).rounded()
    of_features, of_residuals = np.hsplit(whitened, [count])

    # The whitened real features are the fitted ones plus `added` times the controls. The last
    # axes are orthogonal to them, and so hold what the controls add.
    whitener, _ = second.factor.whitener()
    added = whitener[:, places.endogenous] @ of_features.T
    axes = np.linalg.qr(np.vstack([-added, np.eye(len(controls))]), "complete")[0].T[::-1]
    slopes = axes[len(whitener) :, len(whitener) :] @ of_residuals

    explained = of_residuals.T @ controls
    left = (squares - (of_residuals**2).sum(axis=0)).clip(0)
    is_exact = left <= (residuals - explained) ** 2 @ floor + 1e-15 * squares
    freedom -= len(controls)
    f = np.where(is_exact, np.inf, (slopes**2).sum(axis=0) / len(controls) / (left / freedom))

    scale = moments.coordinates.scale
    joint = slice(moments.features)
    root_scale = scale[-1] ** 0.5  # of the weights
    columns = np.vstack([whitener @ first.fitted_features(), controls])
    return ControlFunction(
        f=np.where(len(controls) and freedom > 0, f, np.nan),
        whitener=axes @ columns[:, joint] * (scale[joint] * root_scale),
        slopes=slopes / root_scale / scale[places.targets],
        explained=(explained[:, joint] * scale[joint]).T / scale[places.targets],
        residual_norm=np.sqrt(left) / root_scale / scale[places.targets],
    )

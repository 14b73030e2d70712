"""What the passes over a source take and give, on either route."""

from typing import NamedTuple

from .._types import Array
from .basis import Mixed


class ProductSums(NamedTuple):
    """The makings of `Moments`."""

    products: Array
    kept: int
    log_weight: float
    roundoff: float
    mixed: Mixed | None = None


class ColumnSums(NamedTuple):
    """Weighted sums for each feature and target, about a centre."""

    kept: int
    weight: float
    total: Array
    squares: Array
    low: Array
    high: Array


class Plane(NamedTuple):
    """For a shifted row, the residuals ``levels + slopes @ x - target_share * y``."""

    slopes: Array  # (k, n)
    levels: Array  # (k,)
    target_share: float = 1.0  # 0 for a direction to step in, or for predictions


class ResidualSums(NamedTuple):
    """Weighted sums over the rows, with a first axis over the targets."""

    gradient: Array  # the residual times each shifted feature
    total: Array
    squares: Array

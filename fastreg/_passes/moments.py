"""Moments: the weighted cross-products of shifted rows. They merge, and they determine a fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._kernels.numbers import padded
from .._kernels.reduce import merge_products
from .._kernels.solve import EXTENDED_ROUNDOFF
from .._kernels.tiles import NOISE, SCALE, SHIFT
from .._types import Array, Record


@dataclass(slots=True)
class Moments:
    """The sum of ``w z z'`` for ``z = [features * scale - shift, targets likewise, 1]``.

    Holding each mean as a shift plus an offset keeps the digits of timestamps and the like.
    """

    products: Array  # (2, width, width): the high and low parts of a lower triangle
    affine: Array  # (3, width): shift, scale, and the error of each column's sum of squares
    features: int
    ones: int
    count: int
    log_weight: float  # the sum of the weights' logarithms
    roundoff: float  # the relative error of the sums

    @property
    def extended(self) -> bool:
        return self.roundoff < 1e-20

    @property
    def weight(self) -> float:
        return float(self.products[0, self.ones, self.ones])

    @property
    def offsets(self) -> Array:
        """The means minus the shift."""
        offsets = np.zeros(self.affine.shape[1])
        offsets[: self.ones] = self.products[0, self.ones, : self.ones] / self.weight
        return offsets

    @property
    def means(self) -> Array:
        return self.affine[SHIFT] + self.offsets

    @property
    def variances(self) -> Array:
        squares = self.products[0].diagonal() / self.weight - self.offsets**2
        return np.maximum(squares[: self.ones], 0.0)

    def symmetric(self, part: int = 0) -> Array:
        products, places = self.products[part], np.arange(self.affine.shape[1])
        return np.where(places[:, None] >= places, products, products.T)

    def rescaled(self, scale: Array) -> "Moments":
        """The same moments under other powers of two."""
        if scale.tobytes() == self.affine[SCALE].tobytes():
            return self
        power = np.frexp(scale)[1] - np.frexp(self.affine[SCALE])[1]
        weight_power, power[self.ones] = power[self.ones], 0
        affine = np.ldexp(self.affine, [power, 0 * power, 2 * power + weight_power])
        affine[SCALE] = scale
        products = np.ldexp(self.products, power[:, None] + power + weight_power)
        return replace(self, products=products, affine=affine)

    def reordered(self, order: Array) -> "Moments":
        """The same moments with the features in another order."""
        every = np.concatenate([order, np.arange(self.features, self.affine.shape[1])])
        products = np.array([self.symmetric(part)[np.ix_(every, every)] for part in (0, 1)])
        return replace(self, products=products, affine=np.ascontiguousarray(self.affine[:, every]))

    def about(self, shift: Array, *others: "Moments") -> "Moments":
        """These moments, plus any others of the same scale, taken about another shift."""
        parts = (self, *others)
        products, affine = np.zeros_like(self.products), self.affine.copy()
        affine[SHIFT] = shift
        for part in parts:
            merge_products(products, affine, part.products, part.affine, self.ones)
        roundoff, squares = max(part.roundoff for part in parts), np.abs(products[0].diagonal())
        noise = np.maximum(sum(part.affine[NOISE] for part in parts), roundoff * squares)
        affine[NOISE] = np.hypot(noise, EXTENDED_ROUNDOFF / 8 * squares)
        count, logs = sum(part.count for part in parts), sum(part.log_weight for part in parts)
        return Moments(products, affine, self.features, self.ones, count, logs, roundoff)

    def to_record(self) -> Record:
        """Without the padding, which depends on the processor."""
        rows, columns = np.tril_indices(self.ones + 1)
        return {
            "products": self.products[:, rows, columns],
            "affine": self.affine[:, : self.ones + 1],
            "count": self.count,
            "log_weight": self.log_weight,
            "roundoff": self.roundoff,
        }

    @staticmethod
    def from_record(record: Record, features: int) -> "Moments":
        size = record["affine"].shape[1]
        products, affine = np.zeros((2, padded(size), padded(size))), np.zeros((3, padded(size)))
        rows, columns = np.tril_indices(size)
        products[:, rows, columns] = record["products"]
        affine[SCALE], affine[:, :size] = 1.0, record["affine"]
        sums = int(record["count"]), float(record["log_weight"]), float(record["roundoff"])
        return Moments(products, affine, features, size - 1, *sums)

    def __reduce__(self) -> tuple[Any, ...]:
        return Moments.from_record, (self.to_record(), self.features)

    def _scale_needed(self) -> Array:
        """The scale, or infinity for a column of zeros, which any scale suits."""
        zero = (self.products[0].diagonal() == 0) & (self.affine[SHIFT] == 0)
        return np.where(zero, np.inf, self.affine[SCALE])


def merge(first: Moments | None, second: Moments | None) -> Moments | None:
    """The moments of two sets of rows. None stands for no rows."""
    if first is None or second is None:
        return first or second
    if not np.array_equal(first.affine[SCALE], second.affine[SCALE]):
        scale = np.minimum(first._scale_needed(), second._scale_needed())
        scale[np.isinf(scale)] = 1.0
        first, second = first.rescaled(scale), second.rescaled(scale)
    heavy, light = (first, second) if first.weight >= second.weight else (second, first)
    if light.weight == 0:  # its weights underflowed beside the other's
        return replace(heavy, count=first.count + second.count)
    means, share = heavy.means, light.weight / (heavy.weight + light.weight)
    return first.about(means + (light.means - means) * share, second)

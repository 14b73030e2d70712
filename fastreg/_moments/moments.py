"""Moments: the weighted cross-products of shifted rows. They merge, and they determine a fit."""

from dataclasses import dataclass, replace

import numpy as np

from .._double_double import DoubleDouble
from .._source.source import Coordinates
from .._types import Array
from .basis import Mixed


def _symmetric(lower: Array) -> Array:
    places = np.arange(lower.shape[-1])
    return np.where(places[:, None] >= places, lower, lower.swapaxes(-1, -2))


@dataclass(slots=True)
class Moments:
    """The sum of ``w z z'``, for ``z = [features, targets, 1]`` in the given coordinates.

    Holding each mean as a shift plus an offset keeps the digits of timestamps and the like.
    """

    products: Array  # the high and the low parts. Only their lower triangles mean anything
    coordinates: Coordinates
    noise: Array  # the error of each diagonal entry
    features: int
    count: int
    log_weight: float  # the sum of the weights' logarithms
    roundoff: float  # the relative error of the sums
    mixed: Mixed | None = None  # a closer account of their errors, if they were summed in a basis

    @property
    def columns(self) -> int:
        """The features and the targets."""
        return len(self.noise) - 1

    @property
    def extended(self) -> bool:
        return self.roundoff < 1e-20

    @property
    def weight(self) -> float:
        return float(self.products[0, -1, -1])

    @property
    def diagonal(self) -> Array:
        """The sum of the squares of each entry of z."""
        return self.products[0].diagonal()

    @property
    def sums(self) -> Array:
        """The sum of each entry of z."""
        return self.products[0, -1]

    @property
    def squares(self) -> Array:
        """Each column's sum of squares about its shift."""
        return self.diagonal[:-1]

    @property
    def offsets(self) -> Array:
        """The means minus the shift."""
        return self.sums[:-1] / self.weight

    @property
    def means(self) -> Array:
        return self.coordinates.shift[:-1] + self.offsets

    @property
    def variances(self) -> Array:
        return np.maximum(self.squares / self.weight - self.offsets**2, 0.0)

    def matrix(self) -> Array:
        """The products in full, as float64."""
        return _symmetric(self.products[0])

    def precise_matrix(self) -> DoubleDouble:
        return DoubleDouble(*_symmetric(self.products))

    def precise_means(self) -> DoubleDouble:
        sums = DoubleDouble(*self.products[:, -1])
        return sums[:-1] / sums[-1] + self.coordinates.shift[:-1]

    def centred_triangle(self, intercept: bool) -> Array:
        """The lower triangle of `centred`, with anything above it."""
        products = self.products[0, :-1, :-1]
        width = products.shape[1]
        centred = np.outer(self.offsets * -self.weight, self.offsets[:width])
        centred += products
        if not intercept:
            centred += np.outer(self.means * self.weight, self.means[:width])
        return centred

    def spreads(self, intercept: bool) -> Array:
        """The diagonal of `centred`."""
        spreads = self.offsets * -self.weight * self.offsets + self.squares
        return spreads if intercept else spreads + self.means * self.weight * self.means

    def centred(self, intercept: bool) -> Array:
        """The columns' products about their means or, without an intercept, about zero."""
        return _symmetric(self.centred_triangle(intercept))

    def precise_centred(self, intercept: bool) -> DoubleDouble:
        matrix = self.precise_matrix()
        sums = matrix[-1, :-1]
        weight = matrix[-1, -1]
        centred = matrix[:-1, :-1] - sums[:, None] * (sums / weight)
        if not intercept:
            means = self.precise_means()
            centred = centred + (means * weight)[:, None] * means
        return centred

    def select(self, features: Array, targets: Array) -> "Moments":
        """The moments of some of the columns, in any order. Both are places among all columns."""
        chosen = np.concatenate([features, targets, [self.columns]]).astype(int)
        products = np.ascontiguousarray(_symmetric(self.products)[:, chosen[:, None], chosen])
        shift, scale = self.coordinates
        return replace(
            self,
            products=products,
            coordinates=Coordinates(shift[chosen], scale[chosen]),
            noise=self.noise[chosen],
            features=len(features),
            mixed=None,
        )

    def rescaled(self, scale: Array) -> "Moments":
        """The same moments under other powers of two."""
        if scale.tobytes() == self.coordinates.scale.tobytes():
            return self
        powers = np.frexp(scale)[1] - np.frexp(self.coordinates.scale)[1]
        weight_power = powers[-1]
        powers[-1] = 0
        return replace(
            self,
            products=np.ldexp(self.products, powers[:, None] + powers + weight_power),
            coordinates=Coordinates(np.ldexp(self.coordinates.shift, powers), scale),
            noise=np.ldexp(self.noise, 2 * powers + weight_power),
            mixed=None,
        )

    def chunks(self) -> list["Moments"]:
        """Moments that merge, for each chunk of the targets."""
        return [self]

    def packed(self) -> tuple[Array, Array, int, float, float]:
        """The products' lower triangles; the shift, scale and noise as rows; and the numbers."""
        rows, columns = np.tril_indices(self.columns + 1)
        affine = np.array([*self.coordinates, self.noise])
        return self.products[:, rows, columns], affine, self.count, self.log_weight, self.roundoff

    @staticmethod
    def unpacked(
        triangles: Array,
        affine: Array,
        count: int | Array,
        log_weight: float | Array,
        roundoff: float | Array,
        features: int,
    ) -> "Moments":
        shift, scale, noise = np.array(affine)
        products = np.zeros((2, len(shift), len(shift)))
        rows, columns = np.tril_indices(len(shift))
        products[:, rows, columns] = triangles
        coordinates = Coordinates(shift, scale)
        return Moments(
            products, coordinates, noise, features, int(count), float(log_weight), float(roundoff)
        )

    def __reduce__(self) -> tuple[object, ...]:
        """Half the size, since only the triangles travel."""
        return Moments.unpacked, (*self.packed(), self.features)

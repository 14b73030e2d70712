"""The rows as Huber's solver sees them, through the passes that least squares uses.

A *point* is the slopes and then the level at the frame's centre. A *step* is in whitened
coordinates z, in which the Hessian is about the identity when every row is an inlier.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._double_double import DoubleDouble
from ..._moments.sums import Plane
from ..._passes.sweep import in_chunks, predict, sweep
from ..._solvers.direct.precision import moments_of
from ..._source.source import Coordinates, Source, load
from ..._types import Array
from .median import middle_rows

EPSILON = 2.0**-52
_FEW_ROWS = 500


class Frame(NamedTuple):
    """What all subsets of the rows share."""

    centre: Array  # (n,): of the bulk of the rows, where a few wild ones would move the mean
    basis: Array  # (u, n + 1): z is basis @ [x - centre, 1], and a step moves a point by step @ it
    root_penalties: Array  # (n + 1,)
    usual_sizes: Array  # (n + 1,): of [x - centre, 1], in the bulk of the rows
    sizes: Array  # (n + 1,): the same, as root mean squares
    weight: float  # of all the rows
    penalty: Array  # (u, u): its Hessian

    @property
    def condition(self) -> float:
        """By how much whitening magnifies rounding errors."""
        return float((np.abs(self.basis) @ self.sizes).max(initial=0.0)) * self.weight**0.5

    @property
    def is_easy(self) -> bool:
        """Whether float64 moments keep enough digits through whitening."""
        return self.condition < 300

    @property
    def flatness(self) -> float:
        """The eigenvalue of a Hessian under which it may be only rounding."""
        return 1e-13 + 16 * EPSILON * self.condition ** (2 if self.is_easy else 1)


@dataclass(frozen=True)
class Rows:
    """Only rows that count. y is centred, and its usual size is about 1."""

    frame: Frame
    features: Source  # with no targets or weights
    y: Array
    weights: Array | None
    # After `refined`, the point that y is already the residual of. Sums are then in double-double.
    base: Array | None = None

    def take(self, chosen: Array) -> "Rows":
        """A copy of a few of the rows."""
        some = self.features.take(chosen)
        if some.sparse is None:
            some = some.replace([part[0 : some.rows] for part in some.inputs], [], None)
        return replace(self, features=some, y=self.y[chosen], weights=self.weights_of(chosen))

    def weights_of(self, chosen: Array) -> Array | None:
        return None if self.weights is None else self.weights[chosen]

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def total(self, values: Array, others: Array) -> float:
        """The weighted sum of their products. BLAS's threads would spin against the passes'."""
        return float(np.einsum("i,i", self.weighted(values), others))

    def weight_where(self, marked: Array) -> float:
        if self.weights is None:
            return float(np.count_nonzero(marked))
        return float(np.einsum("i,i", self.weights, marked))

    def median(self, values: Array) -> float:
        return float(values[middle_rows(values, self.weights, self.frame.weight / 2)].mean())

    def hypothesis(self, point: Array) -> Array:
        return predict(self.features, self.frame.centre, point[None, :-1], point[-1], None)[:, 0]

    def residuals(self, point: Array) -> Array:
        hypothesis = self.hypothesis(point)
        return np.subtract(self.y, hypothesis, out=hypothesis)

    def _coordinates(self, targets: int) -> Coordinates:
        shift = np.append(self.frame.centre, np.zeros(targets + 1))
        return Coordinates(shift, np.ones(len(shift)))

    def gradient(self, scores: Array) -> Array:
        """The weighted sum of each row's score times its z."""
        source = self.features.replace(self.features.inputs, [self.weighted(scores)[:, None]], None)
        zero = Plane(np.zeros((1, source.features)), np.zeros(1))
        sums = sweep(source, self._coordinates(1), zero, extended=self.base is not None)
        return -self.frame.basis @ np.append(sums.gradient, sums.total)

    def products(self, chosen: Array, factors: Array, scores: Array) -> tuple[Array, Array]:
        """Over the ``chosen`` rows, the weighted sums of ``factors z z'`` and of ``scores z``."""
        basis = self.frame.basis
        matrix, vector = np.zeros((len(basis), len(basis))), np.zeros(len(basis))
        if not len(chosen):
            return matrix, vector
        if self.weights is not None:
            factors, scores = factors * self.weights[chosen], scores * self.weights[chosen]
        for some, loaded in in_chunks(self.features.take(chosen), self.frame.centre, 2**16):
            z = basis[:, :-1] @ loaded.values + basis[:, -1:]
            matrix += z * factors[some] @ z.T
            vector += z @ scores[some]
        return matrix, vector

    def moments(self, chosen: Array, scores: Array) -> tuple[Array, Array]:
        """`products` with factors of 1. It is quicker, but loses twice the digits to whitening."""
        if len(chosen) < _FEW_ROWS:
            return self.products(chosen, np.ones(len(chosen)), scores)
        some = self.features.take(chosen)
        weights = None if self.weights is None else self.weights[chosen, None]
        moments = moments_of(some.replace(some.inputs, [scores[:, None]], weights), extended=False)
        basis, n = self.frame.basis, moments.features
        shift, scale = moments.coordinates
        to_z = np.zeros((len(basis), n + 2))  # from the moments' columns
        to_z[:, :n] = basis[:, :n] / scale[:n]
        to_z[:, -1] = basis[:, :n] @ (shift[:n] / scale[:n] - self.frame.centre) + basis[:, n]
        products = to_z @ moments.matrix() / scale[-1]
        return products @ to_z.T, (products[:, n] + products[:, -1] * shift[n]) / scale[n]

    def side_sums(self, sides: Array) -> tuple[Array, Array]:
        """The weighted sums of the inliers' z z', and of the outliers' sides times z."""
        inliers = np.flatnonzero(sides == 0)
        ones = np.ones(len(inliers))
        if self.frame.is_easy:
            hessian, _ = self.moments(inliers, ones)
        else:
            hessian, _ = self.products(inliers, ones, ones)
        return hessian, self.gradient(sides.astype(float))

    def refined(self, point: Array, y: DoubleDouble) -> "Rows":
        """The same problem about ``point``, with residuals from the unrounded ``y``."""
        residuals = np.empty(len(self.y))
        for start, stop in self.features.chunks(2**15):
            values, _, rounding = load(self.features, start, stop, self._coordinates(0), True)
            assert rounding is not None
            slopes, exponents = np.frexp(point[:-1, None])  # or splitting them could overflow
            x = DoubleDouble(np.ldexp(values, exponents), np.ldexp(rounding, exponents))
            residuals[start:stop] = -((x * slopes).sum() + point[-1] - y[start:stop]).rounded()
        return replace(self, y=residuals, base=point)

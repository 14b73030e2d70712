"""Quantile fits under l1. Many features join a working set, as their gradients call for them."""

import numpy as np

from ..._moments.sums import Plane
from ..._passes.extents import Extents, measure
from ..._passes.sweep import sweep
from ..._problem.options import NO_CONSTRAINTS
from ..._problem.problem import Problem
from ..._solvers.choice import solve_directly
from ..._solvers.direct.outcome import warn_of_outcome
from ..._source.source import Coordinates, Source
from ..._source.subsets import some_features
from ..._types import Array
from .band import Vertex, minimise
from .duplicates import merged
from .frame import Frame, exact_plane, whitener_of
from .rows import Rows

_MANY = 128  # features, past which a pivot on all of them is dear
_FIRST = 32  # to join the working set
_MARGIN = 1 + 1e-10


class Lasso:
    """Penalised features are only scaled, so that each keeps an entry of the point to itself."""

    def __init__(self, problem: Problem, source: Source) -> None:
        options = problem.options
        n = source.features
        self.source = source
        self.extents: Extents = measure(source)
        scale = self.extents.scale[:n]
        means = self.extents.mean[:n] / scale
        deviations = self.extents.deviation[:n] / scale
        self.frame = Frame.of(source, means * options.intercept, options.intercept)
        self.sizes = deviations if options.intercept else np.hypot(deviations, means)
        self.asked = options.constraints.l1_for(n)
        self.l1 = self.asked * deviations if options.standardize else self.asked
        self.penalised = np.flatnonzero((self.l1 > 0) & (self.sizes > 0))
        self.free = np.flatnonzero((self.asked == 0) | ((self.l1 == 0) & (self.sizes > 0)))
        self.whitener = np.zeros((0, 0))
        if len(self.free):
            plain = options.with_constraints(NO_CONSTRAINTS)
            outcome = solve_directly(some_features(source, self.free), plain)
            named = outcome._replace(tied=self.free[outcome.tied], solved=outcome.parts())
            warn_of_outcome(problem.design, options, named)
            self.whitener = whitener_of(outcome.parts().covariance, options.intercept)

    def _rows(self, penalised: Array) -> tuple[Rows, Array]:
        """Those of the free features and of these, and the places of both."""
        chosen = np.union1d(self.free, penalised)
        if not len(chosen):  # a source needs a feature, even one that has no axis
            chosen = np.arange(min(1, self.source.features))
        first = len(self.whitener)
        whitener = np.zeros((first + len(penalised), len(chosen)))
        whitener[:first, chosen.searchsorted(self.free)] = self.whitener
        own = first + np.arange(len(penalised))
        whitener[own, chosen.searchsorted(penalised)] = 1 / self.sizes[penalised]
        lasso = np.append(np.zeros(first), self.l1[penalised] / self.sizes[penalised])
        source = self.source
        if len(chosen) < source.features:
            source = some_features(source, chosen)
        # No force comes near this, and a larger penalty could overflow.
        return self.frame.some(chosen).rows(source, whitener, np.minimum(lasso, 2.0)), chosen

    def _excess(self, pulls: Array) -> Array:
        """By how much each penalised feature's force passes its penalty, over its size."""
        source = self.source
        weights = self.frame.weights
        shares = pulls if weights is None else pulls / np.where(weights > 0, weights, 1.0)
        column = None if weights is None else weights[:, None]
        source = source.replace(source.inputs, [shares[:, None]], column)
        shift = np.append(self.frame.centre, [0.0, 0.0])
        flat = Plane(np.zeros((1, source.features)), np.zeros(1))
        forces = sweep(source, Coordinates(shift, np.ones(len(shift))), flat).gradient[0]
        excess = np.abs(forces) / self.frame.weight - self.l1 * _MARGIN
        return excess[self.penalised] / self.sizes[self.penalised]

    def _pulls(self, above: Array, q: float) -> Array:
        weights = self.frame.weights
        return (q - 1 + above) * (1.0 if weights is None else weights)

    def _grow(self, q: float) -> tuple[Rows, Array, Vertex]:
        is_in = np.zeros(len(self.penalised), bool)
        y = self.source.target_values()[:, 0]
        excess = self._excess(self._pulls(y > self.frame.middle, q))
        joining = np.argsort(-excess, kind="stable")[:_FIRST]
        slopes = np.zeros(self.source.features + 1)  # and the level, from the last round
        while True:
            is_in[joining] = True
            penalised = self.penalised[is_in]
            rows, chosen = self._rows(penalised)
            guess = np.zeros((1, len(rows.axes)))
            guess[0, len(guess[0]) - len(penalised) :] = slopes[penalised] * self.sizes[penalised]
            (vertex,) = minimise(rows, np.array([q]), guess)
            slopes[np.append(chosen, -1)] = vertex.point @ rows.axes
            pulls = self._pulls(vertex.above, q)
            pulls[vertex.band] = vertex.simplex.band_pulls()
            excess = np.where(is_in, 0.0, self._excess(pulls))
            joining = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess > 1e-13)]
            if not len(joining):
                return rows, chosen, vertex
            if self.source.rows <= 4 * self.source.features:  # else most that call for it will stay
                joining = joining[: max(_FIRST, np.count_nonzero(vertex.point))]
            elif 2 * len(joining) > len(excess):  # the rest cost less than another round
                joining = np.arange(len(excess))

    def solve(self, q: Array) -> tuple[Array, Array, Array]:
        """The planes (k, n + 1), their intercepts and their mean losses."""
        planes = np.zeros((len(q), self.source.features + 1))
        intercepts, losses = np.zeros((2, len(q)))
        is_few = len(self.penalised) <= _MANY
        if is_few:
            rows, chosen = self._rows(self.penalised)
            rows = merged(rows)
        for t, level in enumerate(q.tolist()):
            if is_few:
                (vertex,) = minimise(rows, q[t : t + 1], np.zeros((1, len(rows.axes))))
            else:
                rows, chosen, vertex = self._grow(level)
            planes[t, np.append(chosen, -1)], intercepts[t] = exact_plane(rows, vertex)
            losses[t] = vertex.loss / rows.weight / self.frame.scale
        return planes, intercepts, losses

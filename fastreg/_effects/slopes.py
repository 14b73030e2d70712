"""Give each level slopes of its own, as further sets of effects that rows load unequally.

Within each level, the variables are made orthogonal to 1 and to one another, with the mean square
1. A level's slopes on that basis are then found as its intercept is, each by itself, and no
digit is lost to a variable's origin or units. The results are turned back into slopes on the
variables less the level's means.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._data.panel import RowLevels, SlopedLevels, spans_of
from .._moments.promise import RANK_CUT
from .._types import Array
from .passes.engine import Engine

_CHUNK = 4096  # levels, whose temporaries stay in cache
_FULL_LEVERAGE = 1 - 1e-13


class _SetBasis(NamedTuple):
    """For the levels of one set."""

    loadings: Array  # (variables, rows), after any high and low parts
    centres: Array  # (variables, levels)
    determined: Array  # likewise. Where it is false, the loadings are 0
    # (variables, 1 + variables, levels): each loading's multiples of 1 and the centred variables.
    # For one that is not determined, they add up to 0 in the level's rows.
    mixing: Array


def _orthogonalise(
    engine: Engine, codes: Array, values: Array, weights: Array | None, totals: Array, precise: bool
) -> _SetBasis:
    """By Gram-Schmidt, twice over. ``totals`` are the levels' weights."""
    count, size = len(values), len(totals)
    basis = np.zeros((2, *values.shape)) if precise else np.empty(values.shape)
    high = basis[0] if precise else basis
    centres = np.empty((count, size))
    determined = np.empty((count, size), bool)
    mixing = np.zeros((count, 1 + count, size))
    inverses = np.divide(1, totals, out=np.zeros(size), where=totals > 0)
    ones = np.ones(size)
    for v, column in enumerate(values):
        exponent = np.frexp(max(column.max(), -column.min()))[1]
        unit = 2.0 ** -np.clip(exponent, -1000, 1000)  # so that no square overflows
        np.multiply(column, unit, out=high[v])
        rows = basis[..., : v + 1, :]
        sums = engine.project_out(codes, weights, high[: v + 1], np.zeros((size, v + 1)), ones)
        before = sums[:, -1]
        first = sums[:, :-1] * inverses[:, None]
        sums = engine.project_out(codes, weights, rows, first, ones)
        second = sums[:, :-1] * inverses[:, None]
        left = sums[:, -1] - np.einsum("lv,lv->l", second, sums[:, :-1])
        # The earlier variables' own rounding is magnified by how much of them this one holds.
        mixed = np.einsum("lu,uvl->vl", (first + second)[:, 1:], mixing[:v])
        magnified = np.einsum("ul,ul->l", np.abs(mixed[1 : v + 1]), np.abs(centres[:v]))
        determined[v] = left > RANK_CUT**2 * (before + magnified**2 * totals)
        factors = np.sqrt(np.divide(totals, left, out=np.zeros(size), where=determined[v]))
        engine.project_out(codes, weights, rows, second, factors)

        centres[v] = first[:, 0] / unit
        mixing[v] = -mixed
        mixing[v, 0] -= second[:, 0]
        mixing[v, v + 1] = unit
        if not determined[v].all():  # a new row is then judged against the variable's spread
            spread = np.ptp(first[totals > 0, 0]) + np.sqrt(left.clip(0) * inverses).max()
            factors[~determined[v]] = 1 / max(spread, 1e-9)
        mixing[v] *= factors
    return _SetBasis(basis, centres, determined, mixing)


def _owners(variables: Sequence[Array]) -> Array:
    """The set that each set of intercepts, and then of slopes, comes from."""
    sets = np.arange(len(variables))
    return np.append(sets, sets.repeat([len(values) for values in variables]))


def _sloped(levels: RowLevels, owners: Array, loadings: Array) -> SlopedLevels:
    return SlopedLevels(levels.codes[owners], tuple(levels.sizes[s] for s in owners), loadings)


def centred_levels(levels: RowLevels, variables: Sequence[Array], centres: Array) -> SlopedLevels:
    """Rows as a fit's slopes take them. One that has no level gets the centre of any."""
    owners = _owners(variables)
    sloped = owners[len(variables) :]
    loadings = np.concatenate(variables)
    spans = spans_of([levels.sizes[s] for s in sloped])
    for row, s, span in zip(loadings, sloped, spans, strict=True):
        row -= centres[span].take(levels.codes[s], mode="clip")
    return _sloped(levels, owners, loadings)


class LevelBasis:
    """The orthogonal basis of each level's slopes, for rows with some ``weights``.

    Attributes
    ----------
    levels
        With the basis as their loadings.
    owners
        For each set of ``levels``, the panel's set that it belongs to.
    level_weights
        For every row of a table by ``levels``. A slope has that of its level.
    centres, determined
        For each of those rows that is a slope.
    """

    def __init__(
        self,
        engine: Engine,
        levels: RowLevels,
        variables: Sequence[Array],
        weights: Array | None,
        counts: Sequence[Array],
    ) -> None:
        self._engine = engine
        self._plain = levels
        self._variables = variables
        self.weights = weights
        self._totals = [
            count.astype(float) if weights is None else np.bincount(codes, weights, len(count))
            for codes, count in zip(levels.codes, counts, strict=True)
        ]
        self._sloped = [s for s, values in enumerate(variables) if len(values)]
        # One variable can cancel most of another's digits.
        self._sets = {s: self._of_set(s, len(variables[s]) > 1) for s in self._sloped}
        sets = self._sets.values()
        high = [own.loadings[0] if own.loadings.ndim == 3 else own.loadings for own in sets]
        self.owners = _owners(variables)
        self.levels = _sloped(levels, self.owners, np.concatenate(high) if high[1:] else high[0])
        self.level_weights = np.concatenate([self._totals[s] for s in self.owners])
        self.centres = np.concatenate([own.centres.ravel() for own in sets])
        self.determined = np.concatenate([own.determined.ravel() for own in sets])

    def _of_set(self, s: int, precise: bool) -> _SetBasis:
        codes, values = self._plain.codes[s], self._variables[s]
        return _orthogonalise(self._engine, codes, values, self.weights, self._totals[s], precise)

    def precise_levels(self) -> SlopedLevels:
        """With loadings in double-double, which span the variables to as many digits."""
        for s, own in self._sets.items():
            if own.loadings.ndim == 2:
                self._sets[s] = self._of_set(s, precise=True)
        loadings = np.concatenate([own.loadings for own in self._sets.values()], axis=1)
        return self.levels._replace(loadings=loadings)

    def spans(self, s: int) -> list[slice]:
        """A set's rows in a table: those of its intercepts, and then of each variable's slopes."""
        return [self.levels.spans[t] for t in np.flatnonzero(self.owners == s)]

    def shared_with(self, t: int) -> Iterator[tuple[int, Array]]:
        """Each other set with slopes on a variable of set ``t``, and its effects that give it."""
        weights = 1.0 if self.weights is None else self.weights
        for s in self._sloped:
            for values in self._variables[s] if s != t else ():
                if not any(np.array_equal(values, own) for own in self._variables[t]):
                    continue
                scores = values / (np.abs(values).max() or 1.0)
                scores -= np.average(scores, weights=self.weights)
                scores *= weights / (np.sqrt(np.average(scores**2, weights=self.weights)) or 1.0)
                effects = np.zeros(len(self.level_weights))
                for span, by in zip(self.spans(s), [1.0, *self._loadings(s)], strict=True):
                    effects[span] = np.bincount(self._plain.codes[s], scores * by)
                yield s, effects / self.level_weights

    def _loadings(self, s: int) -> Array:
        first = sum(map(len, self._variables[:s]))
        return self.levels.loadings[first : first + len(self._variables[s])]

    def on_variables(self, table: Array) -> Array:
        """Turn a table's effects on the basis into those on the centred variables, in place."""
        for s, own in self._sets.items():
            blocks = [table[span] for span in self.spans(s)]
            for v, mixing in enumerate(own.mixing, start=1):
                for start in range(0, mixing.shape[1], _CHUNK):
                    some = slice(start, start + _CHUNK)
                    for u in range(v):
                        blocks[u][some] += blocks[v][some] * mixing[u, some, None]
                    blocks[v][some] *= mixing[v, some, None]
        return table

    def null_vector(self, shared: Array, centres: Array) -> Array:
        """Random effects that cancel in every row, on the variables less some other ``centres``.

        ``shared`` are such effects on the basis. Those that levels leave undetermined are added.
        """
        null = shared.copy()
        plain = len(null) - len(centres)
        free = plain + np.flatnonzero(~self.determined)
        null[free] = np.random.default_rng(0).uniform(1, 2, len(free))
        self.on_variables(null[:, None])
        if centres is not self.centres:
            moves = np.append(np.zeros(plain), centres - self.centres) * null
            for s in self._sloped:
                intercepts, *slopes = self.spans(s)
                null[intercepts] += sum(moves[span] for span in slopes)
        return null

    def fitted_exactly(self, s: int) -> Array:
        """Mark the rows that their level in a sloped set fits exactly."""
        own = self._loadings(s)
        least = np.where(self._totals[s] > 0, _FULL_LEVERAGE * self._totals[s], np.inf)
        most = 1 + sum(max(row.max(), -row.min()) ** 2 for row in own)
        if most * (1 if self.weights is None else self.weights.max()) <= least.min():
            return np.zeros(own.shape[1], bool)
        leverages = np.einsum("vr,vr->r", own, own)
        leverages += 1
        if self.weights is not None:
            leverages *= self.weights
        return leverages > least.take(self._plain.codes[s])

"""Absorb a panel's effects from a source, for any solver that works from moments."""

from collections.abc import Iterator

import numpy as np

from .._errors import check_memory
from .._moments.moments import Moments
from .._moments.parts import DirectParts
from .._solvers.direct.solve import moments_of
from .._source.source import Source, load, repeated_rows
from .._source.subsets import split_targets
from .._types import Array
from .census import find_singletons, take_census
from .equations import LevelEquations
from .links import Links
from .messages import only_singletons, warn_of_uneven_weights
from .reading import PanelData
from .result import Absorbed, Explained, Structure, with_effects
from .swamping import SwampedError, find_swamped, spreads_of
from .uneven import is_uneven, settle, unweighted_null
from .within import Within

_ALIKE = 1e-4  # of the largest singleton that swamps a column, from which others go with it
_TABLES = 6  # of levels by columns, at the most at once


def _check_size(data: PanelData) -> None:
    levels = sum(data.panel.levels.sizes)
    columns = data.source.columns
    check_memory(
        8 * _TABLES * levels * (columns + 8),
        f"Absorbing {levels:,} levels from {columns:,} features and targets",
        "Use fewer features or targets at a time, or absorb any OneHot columns too.",
    )


class Absorption:
    """What all chunks of the targets share."""

    def __init__(self, data: PanelData) -> None:
        _check_size(data)
        self._data = data
        panel = data.panel
        repeated = repeated_rows(data.source)
        alone = find_singletons(data.engine, panel.levels, panel.counts, panel.kept, repeated)
        self._alone = alone
        self._counted: Array | None = None
        singletons = 0
        if alone is not None:
            singletons = int(np.count_nonzero(alone))
            self._counted = ~alone if panel.kept is None else ~alone & panel.kept
            if not self._counted.any():
                raise only_singletons(panel.sets)
        self._uneven = is_uneven(data)
        self._sources = iter(split_targets(data.source))
        # Solving for the first chunk also finds the null effects, which make the count cheap.
        self._next: Within | None = self._within(next(self._sources), None)
        null = self._next.null
        if null is not None:
            null = unweighted_null(data) if self._uneven else null.copy()
        self._links = Links(data.engine, panel.levels, panel.kept, null)
        self.census = take_census(self._links, singletons, self._counted)

    def _within(self, chunk: Source, equations: LevelEquations | None) -> Within:
        _, _, panel, engine = self._data
        return Within(engine, chunk, panel, moments_of(chunk, extended=False), equations)

    def chunks(self) -> Iterator[Within]:
        settled = True
        while (within := self._next) is not None:
            if self._uneven:
                settled &= settle(within)
            yield within
            chunk = next(self._sources, None)
            self._next = None if chunk is None else self._within(chunk, within.equations)
        if not settled:
            warn_of_uneven_weights()

    def _without_singletons(self, source: Source, total: Moments) -> Moments:
        if self._counted is None:
            return total
        weights = self._counted.view(np.uint8)
        if source.weights is not None:
            weights = np.where(self._counted, source.weight_values(), 0.0)
        return moments_of(source.replace(source.inputs, source.outputs, weights[:, None]), False)

    def _check_not_swamped(self, within: Within, spreads: Array) -> None:
        column = find_swamped(within.moments, within.total, spreads)
        if column is None or self._alone is None:
            return
        rows = np.flatnonzero(self._alone)
        sizes = np.abs(load(within.source.take(rows), 0, len(rows)).values[column])
        raise SwampedError(rows[sizes >= _ALIKE * sizes.max()])

    def result(self, within: Within, parts: DirectParts) -> Absorbed:
        """Add the effects to the ``parts`` of a fit to the latest moments."""
        columns = within.total.columns
        scale = within.coordinates.scale
        table = within.table[:, :columns]
        if (scale != 1).any():
            table = table / scale[:-1]
        counted = self._without_singletons(within.source, within.total)
        spreads = spreads_of(counted)
        self._check_not_swamped(within, spreads)
        sizes = self._data.panel.levels.sizes
        explained = Explained(table, spreads[counted.features :], counted.log_weight)
        weights = within.equations.level_weights / scale[-1]
        structure = Structure(sizes, weights, self.census, self._links if len(sizes) > 1 else None)
        intercept = self._data.design.intercept
        return with_effects(parts, within.moments.count, structure, explained, intercept)

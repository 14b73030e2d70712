"""Absorb a panel's effects from its columns, for any solver that works from moments.

By the Frisch-Waugh-Lovell theorem, the moments of what the effects leave give the slopes of the
fit with every dummy. They are summed from the rows less their effects, so an error in the effects
enters only as its square.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TypeVar

import numpy as np

from .._data.panel import Effects, EffectSet, Panel
from .._double_double import DoubleDouble
from .._errors import (
    AccuracyWarning,
    CollinearityError,
    CollinearityWarning,
    check_memory,
    listing,
    warn,
)
from .._moments.moments import Moments
from .._moments.parts import DirectParts
from .._moments.within import within_moments
from .._problem.options import Options
from .._solvers.direct.precision import moments_of
from .._source.design import Design
from .._source.source import Coordinates, Source, load, repeated_rows
from .._source.subsets import split_targets
from .._types import Array
from .counting import EffectCounts, PanelGraph, count_effects, without_singletons
from .equations import Guess, LevelEquations
from .passes.engine import Engine
from .reading import PanelData, keep_rows
from .result import Absorbed, Explained, FittedSlopes, Structure, with_effects
from .slope_counting import rank_with_slopes, unweighted_basis, usual_rank, without_exact_rows
from .slopes import LevelBasis
from .sparse import absorb_sparse

_Found = TypeVar("_Found")

_TABLES = 6  # of levels by columns, at the most at once
_NOTHING_LEFT = 1e-32  # of a column's sum of squares, in the sums by level of its remainder
_WIDE_WEIGHTS = 1e6  # the heaviest over the lightest, at which predictions keep seven digits
_CONVERGED = 1e-6  # of a column's deviation
_MOST_REFINEMENTS = 4
# Working weights can differ so widely that some links between levels are lost in rounding. Damping
# keeps a solve from chasing that, and since Newton's steps repeat, it leaves their limit as it is.
_DAMPING = 1e-11
# A target's spread so far under that with the singletons keeps under ten digits beside them.
_LOST_TARGET = 1e-4
_LOST_FEATURE = 1e-8  # lower, since the effects often do explain all of a feature
_OUTLYING = 1e-4  # of the largest singleton in such a column, from which others go with it


def absorb(
    data: PanelData,
    options: Options,
    solve: Callable[["Within", EffectCounts], tuple[_Found, DirectParts]],
) -> tuple[Design, list[_Found], list[Absorbed]]:
    """For each chunk of the targets, what ``solve`` found, and its parts with the effects added.

    The design loses the levels of any outlying singletons.
    """
    design, source, panel, engine = data
    check_size(data)
    repeated = repeated_rows(source)
    wide_weights = _has_wide_weights(data)
    slopes = _basis_of(data)
    basis = unweighted_basis(engine, panel) if slopes and wide_weights else slopes  # to count on
    if basis is None:
        counted = without_singletons(engine, panel.levels, panel.counts, panel.kept, repeated)
    else:
        counted = without_exact_rows(engine, panel, basis, repeated)
    if counted is not None and not counted.any():
        raise only_singletons(panel.sets)
    converged = True
    equations = None
    solutions = []
    results = []
    for chunk in split_targets(source):
        within = Within(engine, chunk, panel, equations, slopes)
        if equations is None:
            equations = within.equations
            if basis is None:
                structure = structure_of(data, within, counted, wide_weights)
            else:
                structure = _sloped_structure(data, within, counted, basis)
        if wide_weights:
            converged &= within.refine_until_converged()
        if options.precision == "extended":
            within.refine()
        found, parts = solve(within, structure.counts)

        total = within.total if counted is None else moments_of(only_rows(chunk, counted), False)
        spreads = _spreads(total)
        column = find_lost_column(within.moments, within.total, spreads)
        if column is not None and counted is not None:
            return absorb(_without_outliers(data, chunk, column, counted), options, solve)
        explained = Explained(within.effects(), spreads[total.features :], total.log_weight)
        count = within.moments.count
        solutions.append(found)
        results.append(with_effects(parts, count, structure, explained, design.intercept))
    if not converged:
        warn(
            "The weights differ so widely that the effects which only light rows determine, and "
            "those rows' predictions, may have few digits. Give the lightest rows the weight 0, "
            "or more.",
            AccuracyWarning,
        )
    return design, solutions, results


class Within:
    """A source's effects, which are first found in float64 and refined only if that is asked for.

    Attributes
    ----------
    table
        Each level's effect on each column, in the coordinates of the moments.
    moments
        The latest, whose absorbed columns are exactly zero.
    """

    def __init__(
        self,
        engine: Engine,
        source: Source,
        panel: Panel,
        equations: LevelEquations | None,
        slopes: LevelBasis | None = None,
    ) -> None:
        self._engine = engine
        self.source = source
        self.slopes = slopes
        self._levels = panel.levels if slopes is None else slopes.levels
        self.total = total = moments_of(source, extended=False)
        self.coordinates = Coordinates(np.append(total.means, 0.0), total.coordinates.scale)
        self._squares = total.variances * total.weight
        sparse = None if slopes else absorb_sparse(engine, source, panel.levels, total)
        self._is_precise = sparse is not None
        if sparse is not None:
            self.table, level_weights, self.moments = sparse
            self.equations = LevelEquations(engine, panel, None, level_weights)
            return
        self.table = engine.sum_by_level(source, self.coordinates, self._levels).table
        self.moments = self._sum(self.table, self._solve(panel, equations))

    def _weights(self) -> tuple[Array | None, Array]:
        """Those of the rows, if the equations need them, and those of the levels."""
        source = self.source
        weights = None
        if source.weights is not None and len(self._levels.sizes) > 1:
            weights = source.weight_values() * self.coordinates.scale[-1]
        if self.slopes is None:
            return weights, self.table[:, source.columns].copy()
        totals = [self.table[self._levels.spans[s], source.columns] for s in self.slopes.owners]
        return weights, np.concatenate(totals)

    def _solve(self, panel: Panel, equations: LevelEquations | None) -> Array:
        """Turn the table's sums into effects, and estimate what those miss."""
        self.equations = equations or LevelEquations(
            self._engine, panel, *self._weights(), slopes=self.slopes
        )
        return self.equations.solve(self.table, self._squares)

    def _sum(self, table: Array, missed: Array) -> Moments:
        effects = Effects(self._levels, table)
        products = self._engine.sum_within(self.source, self.coordinates, effects)
        return within_moments(products, self.total, missed, extended=table.ndim == 3)

    def refine(self) -> Moments:
        """Correct the effects from what they leave in double-double, and sum the moments so too."""
        if self._is_precise:
            return self.moments
        columns = self.source.columns
        if self.slopes is not None and self._levels.loadings.ndim == 2:
            self._levels = self.slopes.precise_levels()
        table = np.zeros((2, *self.table.shape))
        table[0] = self.table
        less = Effects(self._levels, table)
        left = self._engine.sum_by_level(self.source, self.coordinates, self._levels, less).table
        sums = left[:, :columns]
        squares = np.einsum("lj,lj,l->j", sums, sums, 1 / self.equations.level_weights)
        missed = self.equations.solve(left, np.maximum(squares, _NOTHING_LEFT * self._squares))
        # The low parts must be small beside the high ones.
        corrected = DoubleDouble.of(self.table[:, :columns]) + left[:, :columns]
        table[0, :, :columns] = corrected.high
        table[1, :, :columns] = corrected.low
        self.table = table[0]
        self.moments = self._sum(table, missed)
        return self.moments

    def refine_until_converged(self) -> bool:
        """Refine the effects until they stop moving, and say whether they did.

        One solve suits the slopes, but leaves loose the effects that only light rows determine.
        """
        columns = self.total.columns
        deviations = np.sqrt(self.total.variances)
        first_noise = self.moments.noise[:-1]
        for _ in range(_MOST_REFINEMENTS):
            table = self.table
            moments = self.moments
            self.refine()
            worse = (self.moments.noise[:-1] > first_noise) & (self.moments.squares > 0)
            if worse.any():  # rounding has taken over the solve
                self.table = table
                self.moments = moments
                return False
            moves = np.abs(self.table - table)[:, :columns].max(axis=0)
            if ((moves <= _CONVERGED * deviations) | (deviations == 0)).all():
                return True
        return False

    def effects(self) -> Array:
        """Each level's effect on each column, in the user's units. Slopes use the table up."""
        if self.slopes is not None:
            self.slopes.on_variables(self.table)
        table = self.table[:, : self.total.columns]
        scale = self.coordinates.scale
        return table / scale[:-1] if (scale != 1).any() else table


class Reweighted(Within):
    """The same for the working rows of a Newton step, whose one target is on the link's scale.

    Any ``equations`` are those of an earlier step, and the ``guess`` is in the user's units.
    """

    def __init__(
        self,
        engine: Engine,
        source: Source,
        panel: Panel,
        equations: LevelEquations | None,
        guess: Guess,
    ) -> None:
        self._guess = guess
        super().__init__(engine, source, panel, equations)

    def _solve(self, panel: Panel, equations: LevelEquations | None) -> Array:
        if equations is None:
            self.equations = LevelEquations(self._engine, panel, *self._weights(), _DAMPING)
        else:
            self.equations = equations.reweighted(*self._weights())
        scale = self.coordinates.scale
        # One row that is fitted badly can give the target any sum of squares.
        self._squares[-1] = min(self._squares[-1], self.total.weight * scale[-2] * scale[-2])
        guess = self._guess._replace(effects=self._guess.effects * scale[:-1])
        return self.equations.solve(self.table, self._squares, guess)


def check_size(data: PanelData) -> None:
    levels = sum(len(keys.levels) * (1 + len(keys.variables)) for keys in data.panel.sets)
    columns = data.source.columns
    check_memory(
        8 * _TABLES * levels * (columns + 8),
        f"Absorbing {levels:,} levels from {columns:,} features and targets",
        "Use fewer features or targets at a time, or absorb any OneHot columns too.",
    )


def _has_wide_weights(data: PanelData) -> bool:
    if data.source.weights is None or (len(data.panel.sets) == 1 and not data.panel.variables):
        return False
    weights = data.source.weight_values()
    if data.panel.kept is not None:
        weights = weights[data.panel.kept]
    return bool(weights.max() / _WIDE_WEIGHTS > weights.min())


def structure_of(
    data: PanelData, within: Within, counted: Array | None, wide_weights: bool
) -> Structure:
    """Count the effects, which is cheap with the null vector that the first solve found."""
    _, _, panel, engine = data
    sizes = panel.levels.sizes
    null = None
    if len(sizes) > 2 and wide_weights:  # it is the same without them, and far better determined
        counts = np.concatenate(panel.counts).astype(float)
        table = engine.new_table(len(counts), 1)
        LevelEquations(engine, panel, None, counts).solve(table, np.zeros(1))
        null = table[:, 1]
    elif len(sizes) > 2:
        null = within.table[:, within.source.columns].copy()
    graph = PanelGraph(engine, panel.levels, panel.kept, null)
    singletons = 0 if counted is None else int(panel.counts[0].sum() - np.count_nonzero(counted))
    weights = within.equations.level_weights / within.coordinates.scale[-1]
    effect_counts = count_effects(graph, singletons, counted)
    return Structure(sizes, weights, effect_counts, graph if len(sizes) > 1 else None)


def _basis_of(data: PanelData) -> LevelBasis | None:
    _, source, panel, engine = data
    if not panel.variables:
        return None
    if source.weights is None:
        return unweighted_basis(engine, panel)
    weights = source.weight_values()
    if panel.kept is not None:
        weights = np.where(panel.kept, weights, 0.0)
    return LevelBasis(engine, panel.levels, panel.variables, weights / weights.max(), panel.counts)


def _sloped_structure(
    data: PanelData, within: Within, counted: Array | None, basis: LevelBasis
) -> Structure:
    """As `structure_of`, where levels have slopes. They are counted on the ``basis``."""
    _, _, panel, engine = data
    slopes = within.slopes
    assert slopes is not None
    sizes = panel.levels.sizes
    equations = within.equations
    null = within.table[:, within.source.columns].copy()
    if basis is not slopes:
        equations = LevelEquations(engine, panel, basis.weights, basis.level_weights, slopes=basis)
        table = engine.new_table(len(null), 1)
        equations.solve(table, np.zeros(1))
        null = table[:, 1]
    graph = PanelGraph(engine, panel.levels, panel.kept, null)
    rank = usual_rank(graph, panel, basis, equations.largest) if len(sizes) > 1 else None
    rank = rank or rank_with_slopes(engine, panel, basis, equations)
    singletons = 0 if counted is None else int(panel.counts[0].sum() - np.count_nonzero(counted))
    counts = count_effects(graph, singletons, counted, rank)
    assert counts.singleton_levels is not None
    marks = [counts.singleton_levels[panel.levels.spans[s]] for s in slopes.owners]
    return Structure(
        sizes,
        within.equations.level_weights[: sum(sizes)] / within.coordinates.scale[-1],
        counts._replace(singleton_levels=np.concatenate(marks)),
        graph if len(sizes) > 1 else None,
        FittedSlopes(slopes.centres, slopes.determined, basis.null_vector(null, slopes.centres)),
    )


def only_rows(source: Source, rows: Array) -> Source:
    """With the weight 0 for all but the marked rows."""
    weights = rows.view(np.uint8)
    if source.weights is not None:
        weights = np.where(rows, source.weight_values(), 0.0)
    return source.replace(source.inputs, source.outputs, weights[:, None])


def _spreads(moments: Moments) -> Array:
    """The roots of the columns' sums of squares about their means, in the user's units."""
    scale = moments.coordinates.scale
    return np.sqrt(moments.variances * moments.weight / scale[-1]) / scale[:-1]


def find_lost_column(within: Moments, total: Moments, spreads: Array) -> int | None:
    """The first column that seems absorbed only because of huge singletons' rounding.

    ``spreads`` are the columns' without the singletons.
    """
    is_target = np.arange(total.columns) >= total.features
    least = np.where(is_target, _LOST_TARGET, _LOST_FEATURE) * _spreads(total)
    lost = (within.squares == 0) & (spreads > 0) & (spreads < least)
    return int(lost.argmax()) if lost.any() else None


def _without_outliers(data: PanelData, chunk: Source, column: int, counted: Array) -> PanelData:
    """Leave out the singletons in whose rounding a ``column`` of the ``chunk`` is lost."""
    design, source, panel, engine = data
    kept = np.ones(source.rows, bool) if panel.kept is None else panel.kept.copy()
    singletons = np.flatnonzero(kept & ~counted)
    sizes = np.abs(load(chunk.take(singletons), 0, len(singletons)).values[column])
    rows = singletons[sizes >= _OUTLYING * sizes.max()]
    warn(
        f"The singletons in rows {listing(rows.tolist())} are so large that the other rows' "
        "variation would be lost in their rounding. They say nothing of the slopes and were left "
        "out, so their own levels have no effects. Give them the weight 0, in robust too.",
        AccuracyWarning,
    )
    kept[rows] = False
    panel = keep_rows(panel._replace(levels=deepcopy(panel.levels)), kept)
    return PanelData(design._replace(absorbed=panel.sets), only_rows(source, kept), panel, engine)


def outlying_singleton(level: object) -> ValueError:
    """For batches, which cannot be read again without it."""
    return ValueError(
        f"The level {level!r} has a single row, which is so large that the other rows' variation "
        "is lost in its rounding. Leave that row out of its batch: it says nothing of the slopes."
    )


def only_singletons(sets: Sequence[EffectSet]) -> ValueError:
    return ValueError(
        f"The effects of {listing([item.name for item in sets])} fit every row exactly, since each "
        "row has a level to itself or is left so by such rows. Nothing remains to find the slopes "
        "from. Absorb coarser keys."
    )


def warn_of_absorbed(design: Design, options: Options, features: Array) -> None:
    """``features`` has the places of those that the effects explain."""
    if not len(features):
        return
    names = listing([design.layout.names[j] for j in features])
    sets = listing([item.name for item in design.absorbed])
    found = f"The effects of {sets} absorb {names}: nothing is left to find a slope from"
    if options.collinear == "raise":
        raise CollinearityError(f"{found}. Remove such features, or absorb less.")
    done = "Such a feature gets the slope 0, and no standard error"
    if options.constraints.bounds is not None or options.constraints.sum_to is not None:
        done = "Only the bounds, the sum and any penalty determine such a feature's slope"
    warn(f"{found}. {done}. Remove it, or absorb less.", CollinearityWarning)

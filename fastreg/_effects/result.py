"""What a fit keeps of its absorbed effects, and how they follow from the within fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .. import _display as display
from .._data.keys import KeyColumn
from .._data.panel import EffectSet, slope_blocks, spans_of
from .._frozen import BY_TARGET, read_only
from .._moments.parts import DirectParts
from .._source.design import Design
from .._types import Array, Data
from .counting import EffectCounts, PanelGraph
from .limits import as_effects

_NULL_SCALE = 5e4  # makes a random gap of 1e-5 between two levels' null effects count


class LevelEffects(Mapping[Data, float | Array]):
    """A read-only mapping from each level to its effect, or to an array of one for each target.

    Attributes
    ----------
    levels : ndarray of shape (levels,)
        Sorted.
    estimates : ndarray of shape (levels,) or (levels, k)
        With `Slopes`, they are the levels' intercepts, where all the variables are 0.
    slopes : dict
        By the name of each such variable, the same kind of mapping to the levels' slopes on it.
        One is NaN if the level has too few distinct rows for it, and was fitted without.
    """

    def __init__(
        self,
        design: Design,
        keys: EffectSet,
        effects: Array,
        slopes: Mapping[str, Array] | None = None,
    ) -> None:
        self.slopes: dict[str, LevelEffects] = {
            name: LevelEffects(design, keys, own) for name, own in (slopes or {}).items()
        }
        self._design = design
        self._keys = keys
        self._effects = read_only(effects)
        self.levels = read_only(keys.levels.view())
        self.estimates = self._effects if design.targets else self._effects[:, 0]

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Iterator[Data]:
        # As Python's objects, nanoseconds would be integers.
        return iter(self.levels if self.levels.dtype.kind in "Mm" else self.levels.tolist())

    def __getitem__(self, level: Data) -> float | Array:
        place = self._keys.lookup.find(np.fromiter([level], object))[0]
        if place < 0:
            raise KeyError(level)
        return self._design.mirror(self._effects[place])

    def to_frame(self) -> Data:
        """A row for each level, with its key and its ``effect``, or a column for each target.

        Any slopes on ``t`` follow, as ``slope[t]``, or as ``y[t]`` for each target ``y``.
        """
        keys = KeyColumn(self.levels.copy(), self._keys.native)
        targets = self._design.targets
        columns = list(zip(targets or ("effect",), self._effects.T.copy(), strict=True))
        for variable, slopes in self.slopes.items():
            names = [f"{name}[{variable}]" for name in targets or ("slope",)]
            columns += zip(names, slopes._effects.T.copy(), strict=True)
        return display.to_frame([(self._keys.name, keys), *columns], self._design.backend)

    def __repr__(self) -> str:
        return f"<Effects of {self._keys.name!r} at {len(self):,} levels>"


@dataclass(frozen=True, eq=False)
class AbsorbedEffects:
    """For ``g`` levels of all ``s`` sets, ``k`` targets, and ``j`` features and instruments."""

    values: Array = field(metadata=BY_TARGET)  # (g, k): each set averages zero over the rows
    intercept: Array = field(metadata=BY_TARGET)  # (k,): even if ``theta`` has none
    r2_within: Array = field(metadata=BY_TARGET)  # (k,)
    feature_effects: Array  # (g, j): what the levels explain of each centred column
    singletons: int  # rows
    counted_levels: Array  # (s,): those that have other rows
    components: int  # the connected ones of the first two sets
    level_weights: Array | None = None  # (g,): with a single set
    level_proportions: Array | None = None  # (g,): of the weight, if sets' dependencies need them
    level_parts: Array | None = None  # (s, g): the component with each set, if any are split
    dummy_null_vector: Array | None = None  # (g,): adds up to 0 in the rows that are estimable
    null_effects: Array | None = None  # (g,): the null vector's, once singletons' features are gone
    singleton_levels: Array | None = None  # (g,): marks those that have no other rows, until then
    limits: Array | None = None  # (g,): as in limits.py. Such levels have 0 in every other array
    # With ``h`` slopes of levels, their rows follow the levels' own in ``values``,
    # ``feature_effects``, the null vectors and ``singleton_levels``.
    centres: Array | None = None  # (h,): the variable's value at which the level has its intercept
    determined: Array | None = None  # (h,): false if the level's own rows leave it open, and at 0

    @property
    def relative_weights(self) -> Array:
        """In proportion to each level's fitted weight, wherever the fit had need to keep that."""
        weights = self.level_proportions if self.level_weights is None else self.level_weights
        return np.ones(len(self.values)) if weights is None else weights

    def of_null_vector(self, null_vector: Array) -> Array:
        """Each level's part in the dependency of redundant features."""
        if self.null_effects is not None:
            return self.null_effects
        return self.feature_effects[:, : len(null_vector)] @ null_vector

    def without_singletons(self, null_vector: Array | None) -> "AbsorbedEffects":
        """With NaN for the features of levels that have only singletons, which are their rows'."""
        if self.singleton_levels is None:
            return self
        return replace(
            self,
            feature_effects=np.where(self.singleton_levels[:, None], np.nan, self.feature_effects),
            null_effects=None if null_vector is None else self.of_null_vector(null_vector),
            singleton_levels=None,
        )

    def with_limits(self, limits: Array) -> "AbsorbedEffects":
        """With places for the levels that were set aside, among those that were fitted."""
        fitted = limits == 0

        def spread(values: Array | None, axis: int = 0) -> Array | None:
            if values is None:
                return None
            shape = list(values.shape)
            shape[axis] = len(limits)
            whole = np.zeros(shape, values.dtype)
            whole.swapaxes(0, axis)[fitted] = values.swapaxes(0, axis)
            return whole

        values, feature_effects = spread(self.values), spread(self.feature_effects)
        assert values is not None and feature_effects is not None
        if self.limits is not None:  # those come in later rounds
            earlier = np.nanmax(np.abs(limits), initial=0.0)
            limits = limits.copy()
            limits[fitted] = self.limits + np.sign(self.limits) * earlier
        return replace(
            self,
            values=values,
            feature_effects=feature_effects,
            level_weights=spread(self.level_weights),
            level_proportions=spread(self.level_proportions),
            level_parts=spread(self.level_parts, axis=1),
            dummy_null_vector=spread(self.dummy_null_vector),
            singleton_levels=spread(self.singleton_levels),
            limits=limits,
        )

    def by_set(self, design: Design) -> dict[str, LevelEffects]:
        spans = spans_of([len(keys.levels) for keys in design.absorbed])
        values = self.values
        if self.limits is not None:
            values = values + as_effects(self.limits)[:, None]
        tables = [values[span] for span in spans]
        if not design.intercept:
            tables[0] = tables[0] + self.intercept
        slopes: list[dict[str, Array]] = [{} for _ in spans]
        for s, v, span, own in slope_blocks(design.absorbed):
            assert self.centres is not None and self.determined is not None
            tables[s] = tables[s] - values[span] * self.centres[own, None]
            name = design.absorbed[s].variables[v]
            slopes[s][name] = np.where(self.determined[own, None], values[span], np.nan)
        sets = zip(design.absorbed, tables, slopes, strict=True)
        return {keys.name: LevelEffects(design, keys, table, own) for keys, table, own in sets}

    def describe(self, design: Design) -> list[str]:
        """A summary's line for each set."""
        lines = []
        spans = spans_of([len(keys.levels) for keys in design.absorbed])
        for keys, span, counted in zip(design.absorbed, spans, self.counted_levels, strict=True):
            name, *variables = (
                text if text.isprintable() else repr(text) for text in (keys.name, *keys.variables)
            )
            separated = 0 if self.limits is None else np.count_nonzero(self.limits[span])
            uncounted = len(keys.levels) - int(counted) - separated
            lines.append(f"Absorbed {name}: {len(keys.levels):,} levels")
            if variables:
                lines[-1] += f", with slopes on {' and '.join(variables)}"
            if uncounted:
                lines[-1] += f", {uncounted:,} of them with only singletons"
            if separated:
                lines[-1] += f", {separated:,} of them with only perfectly predicted rows"
        if self.components > 1:
            lines[1] += f", in {self.components:,} unconnected parts with the set before"
        return lines


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The result of least squares with absorbed effects."""

    direct: DirectParts = field(metadata=BY_TARGET)
    effects: AbsorbedEffects = field(metadata=BY_TARGET)
    kept: int  # rows, without the singletons

    @property
    def solver(self) -> str:
        return self.direct.solver

    @property
    def theta(self) -> Array:
        return self.direct.theta


class FittedSlopes(NamedTuple):
    """What is known of the levels' slopes, whatever the columns."""

    centres: Array
    determined: Array
    null: Array  # random intercepts and slopes that cancel in every fitted row


class Structure(NamedTuple):
    """What is known of the levels, whatever the columns."""

    sizes: Sequence[int]
    weights: Array
    counts: EffectCounts
    graph: PanelGraph | None = None  # with several sets
    slopes: FittedSlopes | None = None


class Explained(NamedTuple):
    """What the effects explain of some features and targets, in the user's units."""

    table: Array  # (levels, columns), about the columns' means
    spread: Array  # the roots of the targets' sums of squares about their means, but for singletons
    log_weight: float  # likewise


def _normalise(effects: Array, structure: Structure) -> Array:
    """Centre each set in place, and the second in each component. Return what was taken."""
    spans = spans_of(structure.sizes)
    weights = structure.weights
    graph = structure.graph
    if graph is not None and graph.components(1, 0).any():
        first, second = spans[:2]
        parts = graph.components(1, 0)
        part_weights = np.bincount(parts, weights[second])
        for column in effects.T:
            with np.errstate(invalid="ignore"):  # a component's weight may have underflowed
                means = np.bincount(parts, weights[second] * column[second]) / part_weights
            column[first] += means[graph.components(0, 1)]
            column[second] -= means[parts]
    taken = np.zeros(effects.shape[1])
    for span in spans:
        mean = np.einsum("l,lk->k", weights[span], effects[span]) / weights[span].sum()
        effects[span] -= mean
        taken += mean
    return taken


def _dummy_null_vector(graph: PanelGraph) -> Array:
    """A number for each level. They add up to nothing in the rows that the panel determines."""
    spans = graph.levels.spans
    marks = np.zeros(spans[-1].stop) if graph.null is None else graph.null * _NULL_SCALE
    marks[spans[0]] += graph.components(0, 1)
    marks[spans[1]] -= graph.components(1, 0)
    return marks


def _with_dependencies(
    effects: AbsorbedEffects, structure: Structure, redundant_features: bool
) -> AbsorbedEffects:
    """Add what predictions need of effects that other effects, or features, could explain."""
    sizes, weights, _, graph, slopes = structure
    if slopes is not None:
        parts = None if graph is None else graph.table()
        return replace(
            effects,
            level_proportions=weights / weights[: sizes[0]].sum(),
            level_parts=parts if parts is not None and parts.any() else None,
            dummy_null_vector=slopes.null * _NULL_SCALE if slopes.null.any() else None,
            centres=slopes.centres,
            determined=slopes.determined,
        )
    if graph is None:
        return replace(effects, level_weights=weights)
    if not all(graph.connected):
        parts = graph.table()
        if parts.any():
            effects = replace(effects, level_parts=parts)
        if parts.any() or graph.null is not None:
            effects = replace(effects, dummy_null_vector=_dummy_null_vector(graph))
    if effects.dummy_null_vector is not None or redundant_features:
        effects = replace(effects, level_proportions=weights / weights[: sizes[0]].sum())
    return effects


def with_effects(
    within: DirectParts, count: int, structure: Structure, explained: Explained, intercept: bool
) -> Absorbed:
    """From the fit to ``count`` rows' within moments. It has an intercept, as the effects do."""
    theta = within.theta.copy()
    slopes = theta[1:]
    features = explained.table[:, : -theta.shape[1]]  # with any instruments after them
    values = np.einsum("lj,jk->lk", features[:, : len(slopes)], -slopes)
    values += explained.table[:, features.shape[1] :]
    taken = _normalise(values, structure)
    theta[0] += taken
    counts = structure.counts
    with np.errstate(all="ignore"):
        unexplained = (within.covariance.residual_norm / explained.spread) ** 2
    estimates = replace(
        within.estimates,
        theta=theta if intercept else slopes,
        level=within.estimates.level + taken,
        r2=np.where(explained.spread > 0, 1 - unexplained, np.nan),
    )
    covariance = replace(
        within.covariance,
        identified=within.covariance.identified[0 if intercept else 1 :],
        rank=int(within.covariance.rank - 1 + counts.parameters),
        log_weight=explained.log_weight,
    )
    effects = AbsorbedEffects(
        values=values,
        intercept=theta[0],
        r2_within=within.estimates.r2,
        feature_effects=features,
        singletons=counts.singletons,
        counted_levels=np.array(counts.levels),
        components=counts.components,
        singleton_levels=counts.singleton_levels if counts.singletons else None,
    )
    return Absorbed(
        DirectParts(estimates, covariance, within.constraints),
        _with_dependencies(effects, structure, covariance.null_vector is not None),
        count - counts.singletons,
    )

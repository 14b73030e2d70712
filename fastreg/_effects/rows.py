"""What a fit with absorbed effects needs of new rows, or of the fitted ones again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.columns import Columns, Pick, near_miss
from .._data.keys import JoinedKeys, joined_names
from .._data.labels import plain_labels
from .._data.panel import Effects, EffectSet, Levels, Panel, RowLevels, slope_blocks, spans_of
from .._data.slopes import SetColumns, set_columns
from .._errors import CollinearityWarning, FastregWarning, SeparationWarning, listing, warn
from .._moments.parts import Covariance
from .._passes.sweep import in_chunks
from .._source.design import Design
from .._source.faults import UNSEEN_CURE
from .._source.source import Source, kept_rows, repeated_rows
from .._types import Array, Data
from .counting import PanelGraph, is_nested, move_shared, rank_of, without_singletons
from .limits import limits_of_rows
from .passes.engine import Engine, panel_engine
from .reading import (
    lacking_variables,
    missing_key,
    number_keys,
    read_variables,
    refuse_faulty_variables,
)
from .result import AbsorbedEffects
from .slope_counting import unweighted_basis, without_exact_rows
from .slopes import centred_levels

MISSING = -1  # codes, in place of a level
UNSEEN = -2
CONNECTED = 0.5  # the most that ``dummy_null_vector`` adds up to in an estimable row
_LAST_RESORT = 1e-30  # times its weight, a level that counts only if no other does
_SEPARATED = 20.0  # half the least by which separating effects are moved apart


def _columns_in_X(design: Design, X: Columns) -> list[tuple[Columns, int]]:
    places = {str(label): j for j, label in enumerate(X.labels or ())} if X.by_name else {}
    joined = design.response.joined if design.response else {}
    needs = {
        keys.name: joined.get(keys.name) or joined_names(keys.name, places)
        for keys in design.absorbed
    }
    absent = [name for names in needs.values() for name in names if name not in places]
    if absent:
        raise ValueError(
            f"This fit absorbed effects, so it needs each row's {listing(absent)}."
            f"{near_miss(absent[0], list(places))} Pass the keys as absorb=, or as columns of X."
        )
    columns: list[tuple[Columns, int]] = []
    for keys in design.absorbed:
        own = [places[name] for name in needs[keys.name]]
        columns.append((JoinedKeys(X, own, keys.name), 0) if own[1:] else (X, own[0]))
    return columns


def _in_order(given: list[SetColumns], design: Design) -> list[SetColumns]:
    """One for each set: by name if they have the sets' names, and otherwise in order."""
    ours = [keys.name for keys in design.absorbed]
    if len(given) != len(ours):
        raise ValueError(
            f"absorb has {len(given)} columns, but the fit has the effects of {listing(ours)}."
        )
    theirs = [str(data.labels[j]) if data.labels else "" for (data, j), _ in given]
    return [given[s] for s in _places_among(theirs, ours, "absorb", "the effects of")]


def _places_among(
    theirs: Sequence[str], ours: Sequence[str], argument: str, role: str
) -> list[int]:
    if sorted(theirs) == sorted(ours):
        return [theirs.index(name) for name in ours]
    if any(name in ours and name != own for name, own in zip(theirs, ours, strict=True)):
        raise ValueError(
            f"{argument} has the columns {listing(theirs)}, but the fit has {role} "
            f"{listing(ours)}. Rename them, or put them in that order."
        )
    return list(range(len(ours)))


def _with_variables(given: SetColumns, keys: EffectSet, X: Columns) -> SetColumns:
    """With the fitted set's variables: those that were given, or else X's columns."""
    ours = keys.variables
    if given.variables and len(given.variables) != len(ours):
        raise ValueError(
            f"Slopes has {len(given.variables)} columns for {keys.name!r}, but the fit's levels "
            f"have slopes on {listing(ours) if ours else 'none'}."
        )
    if given.variables or not ours:
        places = _places_among(given.variable_names, ours, "Slopes", "slopes on")
        return given._replace(variables=[given.variables[v] for v in places])
    if not keys.in_X:  # a column that only shares their name may be in other units
        raise ValueError(
            f"This fit's slopes on {listing(ours)} were given as data, so it needs those of each "
            "row. Pass them with the keys, as absorb=fr.Slopes(keys, values)."
        )
    labels = list(map(str, X.labels or ())) if X.by_name else []
    if absent := [name for name in ours if name not in labels]:
        raise ValueError(
            f"This fit absorbed slopes, so it needs each row's {listing(absent)}."
            f"{near_miss(absent[0], labels)} Pass them as columns of X, or in fr.Slopes(...)."
        )
    return given._replace(variables=[Pick(X, labels.index(name)) for name in ours])


def _set_columns(design: Design, source: Source, absorb: Data) -> list[SetColumns]:
    X, _, y = source.origin
    if absorb is None:
        given = list(map(SetColumns, _columns_in_X(design, X)))
    else:
        given = _in_order(set_columns(absorb, X, y), design)
    return [_with_variables(*pair, X) for pair in zip(given, design.absorbed, strict=True)]


class RowKeys:
    """Some rows' levels among those of a fit."""

    def __init__(self, design: Design, source: Source, absorb: Data) -> None:
        self._sets = design.absorbed
        self._given = _set_columns(design, source, absorb)
        self.columns = [own.keys for own in self._given]
        self.variables = read_variables(self._given)  # as `Panel` has them
        self.engine: Engine = panel_engine(source.rows, source.columns, sets=1, route=source.route)
        codes, self._found, kinds = number_keys(self.engine, self.columns, sort=False)
        self._unseen: dict[int, Array] = {}  # by set, the rows' places among their own keys
        self.complete = True
        for s, (keys, found) in enumerate(zip(self._sets, self._found, strict=True)):
            places = keys.lookup.find(found.levels)
            data, j = self.columns[s]
            keys.check_kinds(kinds[s], data.where(j), all_found=bool((places >= 0).all()))
            if (places < 0).any():
                self._unseen[s] = codes[s].copy()
            self.complete &= s not in self._unseen and found.counts.sum() == source.rows
            if not np.array_equal(places, np.arange(len(places))):
                codes[s] = np.append(np.where(places < 0, UNSEEN, places), MISSING)[codes[s]]
        self.levels = RowLevels(codes, tuple(len(keys.levels) for keys in self._sets))

    def rows_with(self, code: int) -> Array:
        return (self.levels.codes == code).any(axis=0)

    def refuse(self, code: int, among: Array | bool = True) -> None:
        """Raise for the first of some rows that has a `MISSING` or an `UNSEEN` key."""
        rows = np.flatnonzero(self.rows_with(code) & among)
        if not len(rows):
            return
        row = rows[0]
        s = int((self.levels.codes[:, row] == code).argmax())
        data, j = self.columns[s]
        if code == MISSING:
            raise missing_key(data, j, row, "Fill it in or remove the row.")
        (label,) = plain_labels(self._found[s].levels[self._unseen[s][[row]]])
        raise ValueError(
            f"{data.where(j)} has the unseen level {label!r} in row {row}, which has no effect. "
            f"{UNSEEN_CURE}"
        )

    def refuse_variables(self, among: Array | None) -> None:
        """Raise for the first of some rows in which a slope's variable is not finite."""
        refuse_faulty_variables(self._given, self.variables, among, "Fill it in or remove the row.")

    def add_up(self, table: Array, centres: Array | None = None) -> Array:
        """Each row's sum of its levels' entries: NaN for a missing key, and 0 for an unseen one.

        Those of any slopes count times the row's variable less its level's centre.
        """
        total = np.zeros((self.levels.codes.shape[1], *table.shape[1:]))
        for codes, span in zip(self.levels.codes, self.levels.spans, strict=True):
            entries = table[span].take(codes, axis=0, mode="clip")
            if not self.complete:
                entries[codes == UNSEEN] = 0.0
                entries[codes == MISSING] = np.nan
            total += entries
        for s, v, span, own in slope_blocks(self._sets):
            assert centres is not None
            codes = self.levels.codes[s]
            loadings = self.variables[s][v] - centres[own].take(codes, mode="clip")
            if not self.complete:
                loadings[codes == UNSEEN] = 0.0
            total += (table[span].take(codes, axis=0, mode="clip").T * loadings).T
        return total


def new_keys(
    design: Design, source: Source, absorb: Data, admit_unseen: bool = False
) -> RowKeys | None:
    """The levels of rows to predict, if the fit absorbed any."""
    if not design.absorbed:
        _refuse_keys(absorb)
        return None
    keys = RowKeys(design, source, absorb)
    if not (keys.complete or design.drop):
        keys.refuse(MISSING)
    lacking = lacking_variables(keys.variables) if design.drop else None
    keys.refuse_variables(None if lacking is None else ~lacking)
    if not (keys.complete or admit_unseen):
        # A row that would be dropped predicts NaN, whatever its other keys.
        checked = source.replace(source.inputs, source.outputs, None, design.drop)
        kept = kept_rows(checked) & ~keys.rows_with(MISSING)
        keys.refuse(UNSEEN, kept if lacking is None else kept & ~lacking)
    return keys


def _refuse_keys(absorb: Data) -> None:
    if absorb is not None:
        raise ValueError("absorb= is only for a fit that absorbed effects. Leave it out.")


def find_disconnected(absorbed: AbsorbedEffects, keys: RowKeys) -> Array:
    """Mark the rows whose levels are all known, but which no chain of fitted rows connects."""
    if absorbed.dummy_null_vector is None:
        return np.zeros(keys.levels.codes.shape[1], bool)
    gaps = np.abs(keys.add_up(absorbed.dummy_null_vector, absorbed.centres)) > CONNECTED
    if not keys.complete:
        gaps &= ~keys.rows_with(UNSEEN)
    if absorbed.limits is None or not gaps.any():
        return gaps
    gaps &= limits_of_rows(absorbed.limits, keys.levels) == 0  # those settle a row
    at_limit = gaps & (np.abs(keys.add_up(absorbed.values[:, 0])) > _SEPARATED)
    if len(rows := np.flatnonzero(at_limit)):
        warn(
            f"{len(rows):,} of these rows, from row {rows[0]}, combine levels that only separated "
            "rows link. Their predictions follow the effects to a limit, and are no estimates.",
            SeparationWarning,
        )
    return gaps & ~at_limit


def effects_of_rows(absorbed: AbsorbedEffects, keys: RowKeys) -> Array:
    """What their levels add to the rows' hypotheses, of shape (m, k)."""
    effects = keys.add_up(absorbed.values, absorbed.centres)
    if absorbed.limits is not None:
        effects += limits_of_rows(absorbed.limits, keys.levels)[:, None]
    return effects


def warn_of_disconnected(
    absorbed: AbsorbedEffects, disconnected: Array, consequence: str = "Their predictions are NaN."
) -> None:
    rows = np.flatnonzero(disconnected)
    if len(rows) and absorbed.centres is not None:
        warn(
            f"The fitted data does not determine {len(rows):,} of these rows, from row {rows[0]}: "
            "they need a slope for which their level had too few rows, or that the other effects "
            f"leave open, or they join unconnected parts of the panel. {consequence} Fit with more "
            "rows like them, or absorb less.",
            CollinearityWarning,
        )
    elif len(rows):
        warn(
            f"The fitted data does not determine {len(rows):,} of these rows, from row {rows[0]}: "
            f"they combine levels from unconnected parts of the panel. {consequence} Fit with rows "
            "that link those parts, or absorb less.",
            CollinearityWarning,
        )


def warn_of_unsaved(absorbed: AbsorbedEffects, keys: RowKeys) -> None:
    """Warn of rows whose intervals need what a file or a pickle does not keep."""
    known = ~keys.rows_with(MISSING)
    rows = np.flatnonzero(np.isnan(keys.add_up(absorbed.feature_effects.sum(axis=1))) & known)
    if len(rows):
        warn(
            f"The intervals of {len(rows):,} of these rows, from row {rows[0]}, are NaN: their "
            "levels were singletons, whose features a saved or pickled fit does not keep. Fit "
            "again to have them.",
            FastregWarning,
        )


def averaged_over_sets(
    sets: Sequence[EffectSet], absorbed: AbsorbedEffects, table: Array, unseen: Sequence[int]
) -> tuple[Array, Array]:
    """A table by level in which the ``unseen`` sets average zero, and what all rows get besides.

    Together they add up to the same in every fitted row. Sets that are nested or disconnected share
    some of what they explain in one way among many. So before a set is averaged, the others take
    all that they could explain too. A new worker then gets the mean of their own firm's workers,
    whichever set held the firm's effect.
    """
    spans = spans_of([len(keys.levels) for keys in sets])
    level_weights = absorbed.relative_weights
    parts = None if absorbed.level_parts is None else absorbed.level_parts.astype(np.int64)
    table = table.copy()
    common = np.zeros(table.shape[1])
    others = list(range(len(sets)))
    # From fine to coarse, and never by the order in which the sets were given.
    for s in sorted(unseen, key=lambda s: (-len(sets[s].levels), sets[s].name)):
        others.remove(s)
        own = table[spans[s]]
        weights = level_weights[spans[s]] / level_weights[spans[s]].sum()
        if parts is not None and others:
            for column in table.T:
                move_shared(column, spans, lambda s, t: parts[t, spans[s]], s, others, weights)
        mean = weights @ own
        own -= mean
        common += mean
    return table, common


def add_up_averaging_lines(
    sets: Sequence[EffectSet], absorbed: AbsorbedEffects, table: Array, keys: RowKeys, rows: Array
) -> Array:
    """As `RowKeys.add_up` of a fit with slopes, where an unseen level gets the mean of others.

    Those are the levels that have all their slopes, and are most closely connected with the row's.
    """
    centres, determined, parts = absorbed.centres, absorbed.determined, absorbed.level_parts
    assert centres is not None and determined is not None
    codes = keys.levels.codes[:, rows]
    spans = keys.levels.spans

    def mean_line(s: int, groups: Array, own_groups: Array, some: Array) -> Array:
        blocks = [block for block in slope_blocks(sets) if block.set == s]
        weights = absorbed.relative_weights[spans[s]].copy()
        for block in blocks:
            weights[~determined[block.among_slopes]] *= _LAST_RESORT
        weights /= np.bincount(groups, weights)[groups]

        def means(values: Array) -> Array:
            return np.array([np.bincount(groups, weights * own) for own in values.T]).T[own_groups]

        total = means(table[spans[s]])
        for _, v, span, own in blocks:
            origin = np.median(centres[own])  # which keeps the digits of a variable far from 0
            total += means(table[span] * (origin - centres[own, None]))
            total += means(table[span]) * (keys.variables[s][v, rows[some], None] - origin)
        return total

    total = keys.add_up(table, centres)[rows]
    for s in np.flatnonzero((codes == UNSEEN).any(axis=1)).tolist():
        left = codes[s] == UNSEEN
        if parts is not None:
            for t in np.argsort(-parts[:, spans[s]].max(axis=1), kind="stable"):
                some = left & (codes[t] >= 0)
                groups, theirs = parts[t, spans[s]].astype(int), parts[s, spans[t]].astype(int)
                total[some] += mean_line(s, groups, theirs[codes[t, some]], some)
                left &= ~some
        total[left] += mean_line(
            s, np.zeros(len(sets[s].levels), int), np.zeros(left.sum(), int), left
        )
    return total


class FittedRows(NamedTuple):
    """The rows that a model was fitted to, and what its effects explain of them."""

    source: Source
    keys: RowKeys | None = None
    effects: Effects | None = None
    absorbed: AbsorbedEffects | None = None  # the part of the fit that those come from

    def effects_size(self, weight: float) -> Array | float:
        """About the root of the sum of squares that the effects explain of each target."""
        if self.effects is None:
            return 0.0
        of_targets = self.effects.table[:, self.source.features : self.source.columns]
        return np.abs(of_targets).mean(axis=0) * np.sqrt(weight)

    def spared_by(self, nested: list[bool], covariance: Covariance, counted: Array | None) -> int:
        """How many fewer parameters there are if the ``nested`` sets together count as one.

        A coarser set that one of them spans goes with it, since it changes nothing in the fit.
        The levels' slopes all still count, as they do in fixest.
        """
        assert self.keys is not None and self.absorbed is not None
        codes, sizes = self.keys.levels
        parameters = covariance.rank - len(covariance.whitener)
        sets = [s for s, inside in enumerate(nested) if not inside]
        only_constant = self.absorbed.dummy_null_vector is None  # is all that the sets share
        if self.keys.variables:
            only_constant = self.absorbed.level_parts is None
            parameters = 1 + int((self.absorbed.counted_levels - 1).sum())
            if not only_constant:
                parameters = rank_of(PanelGraph(self.keys.engine, self.keys.levels, counted))
        if only_constant:
            return parameters - 1 - sum(int(self.absorbed.counted_levels[s]) - 1 for s in sets)
        rows = slice(None) if counted is None else counted
        for t in np.flatnonzero(nested):
            sets = [s for s in sets if not is_nested(codes[t][rows], sizes[t], codes[s][rows])]
        if not sets:
            return parameters - 1
        levels = RowLevels(codes[sets], tuple(sizes[s] for s in sets))
        return parameters - rank_of(PanelGraph(self.keys.engine, levels, counted))

    def slopes_of(self, marked: list[bool], counted: Array | None) -> int:
        """How many slopes the ``marked`` sets' levels have, but for those with only singletons."""
        if self.keys is None or self.absorbed is None or self.absorbed.determined is None:
            return 0
        codes, sizes = self.keys.levels
        owners = [s for s, values in enumerate(self.keys.variables) for _ in values]
        spans = spans_of([sizes[s] for s in owners])
        return sum(
            int(self.absorbed.determined[span][np.bincount(codes[s], counted, sizes[s]) > 0].sum())
            for s, span in zip(owners, spans, strict=True)
            if marked[s]
        )

    def counted(self) -> Array | None:
        """Mark the kept rows that are no singletons, unless that is all the rows."""
        kept = kept_rows(self.source) if self.source.screened else None
        if self.keys is None or self.absorbed is None or not self.absorbed.singletons:
            return kept
        levels = self.keys.levels
        rows = slice(None) if kept is None else kept
        sets = zip(levels.codes, levels.sizes, strict=True)
        counts = [np.bincount(codes[rows], minlength=size) for codes, size in sets]
        repeated = repeated_rows(self.source)
        engine, variables = self.keys.engine, self.keys.variables
        if variables:
            panel = Panel((), levels, tuple(counts), kept, variables)
            counted = without_exact_rows(engine, panel, unweighted_basis(engine, panel), repeated)
        else:
            counted = without_singletons(engine, levels, counts, kept, repeated)
        return kept if counted is None else counted


def keyed_rows(design: Design, source: Source, absorb: Data) -> FittedRows:
    """Rows and their levels, which those that count must have."""
    if not design.absorbed:
        _refuse_keys(absorb)
        return FittedRows(source)
    keys = RowKeys(design, source, absorb)
    if not (keys.complete and all(np.isfinite(values).all() for values in keys.variables)):
        if design.drop:
            incomplete = keys.rows_with(MISSING)
            if (lacking := lacking_variables(keys.variables)) is not None:
                incomplete |= lacking
            weights = np.where(incomplete, 0.0, source.weight_values())
            source = source.replace(source.inputs, source.outputs, weights[:, None])
        kept = kept_rows(source)
        keys.refuse(MISSING, kept)
        keys.refuse(UNSEEN, kept)
        keys.refuse_variables(kept)
        keys.levels.codes[:, ~kept] = 0
        for values in keys.variables:
            values[:, ~kept] = 0.0
    return FittedRows(source, keys)


def _with_unsaved_rows(features: Effects, centre: Array, source: Source) -> Effects:
    """The levels' effects on the ``features``, with one more set that fits singletons exactly.

    Files and pickles leave out the levels that have only those, since such effects are the rows.
    """
    levels, table = features
    unsaved = np.isnan(table.sum(axis=1))
    table = np.where(unsaved[:, None], 0.0, table)
    places = levels.codes + levels.firsts[:-1, None]
    rows = np.flatnonzero(unsaved[places].any(axis=0) & kept_rows(source))
    if not len(rows):
        return Effects(levels, table)
    chunks = in_chunks(source.take(rows), centre[: source.features])
    values = np.vstack([chunk.values[: source.features].T for _, chunk in chunks])
    own = np.vstack([np.zeros(source.features), values - Effects(levels, table).at(rows)])
    codes = np.zeros(source.rows, np.int32)
    codes[rows] = np.arange(1, len(own))
    levels = levels._replace(
        codes=np.vstack([codes, levels.codes]), sizes=(len(own), *levels.sizes)
    )
    return Effects(levels, np.vstack([own, table]))


def with_level_effects(
    rows: FittedRows, absorbed: AbsorbedEffects, centre: Array, slopes: Array
) -> FittedRows:
    """The fitted ``rows`` and what the effects explain. ``centre`` covers any instruments too."""
    source, keys = rows.source, rows.keys
    assert keys is not None
    levels: Levels = keys.levels
    if absorbed.centres is not None:
        levels = centred_levels(keys.levels, keys.variables, absorbed.centres)
    features = absorbed.feature_effects
    if absorbed.singletons and np.isnan(features).any():
        levels, features = _with_unsaved_rows(Effects(levels, features), centre, source)
    table = keys.engine.new_table(len(features), source.columns)
    table[:, : source.features] = features
    targets = table[:, source.features : source.columns]
    targets[:] = np.einsum("lj,jk->lk", features[:, : len(slopes)], slopes)
    targets[-len(absorbed.values) :] += absorbed.values
    return FittedRows(source, keys, Effects(levels, table), absorbed)

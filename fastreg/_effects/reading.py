"""Read a call's data together with the keys of its effects, and number each row's levels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.columns import Columns
from .._data.containers import as_columns, check_aligned
from .._data.encoding import Encoding, factorise
from .._data.keys import key_kinds, split_off_keys
from .._data.labels import PLAIN_KINDS
from .._data.panel import EffectSet, Panel, RowLevels
from .._data.slopes import SetColumns, named_in, names_or_places, set_columns
from .._errors import SizeError
from .._problem.options import Options
from .._problem.problem import Problem, prepare, without_rows
from .._problem.response import split_off_weights
from .._route import choose_route, is_small
from .._source.design import Design
from .._source.faults import no_rows
from .._source.source import Source, kept_rows
from .._terms.base_levels import without_absorbed_bases
from .._threads import run_blocks
from .._types import Array, Data
from .passes.engine import Engine, engine_on, panel_engine
from .passes.shapes import Numbered

_MOST_ROWS = 2**29  # so that codes, and the slots of their hash table, fit 32 bits
_THREADED = 50_000  # rows

# It reads the rest of the data, from the weights and X without the columns that are keys.
Reader: TypeAlias = Callable[[Data, Data], tuple[Design, Source]]


class PanelData(NamedTuple):
    design: Design  # with the sets of effects
    source: Source
    panel: Panel
    engine: Engine

    @classmethod
    def of(cls, design: Design, source: Source, panel: Panel) -> "PanelData":
        return cls(design, source, panel, engine_on(source.route))


class KeyCodes(NamedTuple):
    """Columns of keys, numbered. A missing key has the code -1."""

    codes: Array  # int32, of shape (columns, rows)
    found: list[Numbered]
    kinds: list[tuple[str | None, ...]]  # of each column, or of each that it joins

    def incomplete(self) -> Array | None:
        """Mark the rows that lack a key, if any do."""
        if all(found.counts.sum() == self.codes.shape[1] for found in self.found):
            return None
        return self.codes.min(axis=0) < 0


def _number(engine: Engine, data: Columns, j: int, codes: Array, sort: bool) -> Numbered:
    """Write a column's codes to ``codes``."""

    def encode_integers(keys: Array) -> Encoding:
        own = codes[: len(keys)]
        levels, counts = engine.number_integers(keys, own)
        return Encoding(levels, own, counts)

    found = factorise(data, j, sort=sort, encode_integers=encode_integers)
    codes[:] = found.codes  # which costs nothing if they are there already
    return Numbered(found.levels, found.counts)


def number_keys(
    engine: Engine, columns: Sequence[tuple[Columns, int]], sort: bool = True
) -> KeyCodes:
    """Without ``sort``, text keeps the order in which it came, which is quicker."""
    rows = columns[0][0].shape[0]
    if rows > _MOST_ROWS:
        raise SizeError(
            f"absorb= takes at most {_MOST_ROWS:,} rows at once; got {rows:,}. For one set of "
            "effects, feed an Accumulator batches."
        )
    codes = np.empty((len(columns), rows), np.int32)

    def task(first: int, stop: int) -> list[Numbered]:
        return [_number(engine, *columns[s], codes[s], sort) for s in range(first, stop)]

    edges = range(len(columns) + 1) if rows > _THREADED else (0, len(columns))
    found = run_blocks(task, edges, list.__add__)
    kinds = [key_kinds(*column, own.levels) for column, own in zip(columns, found, strict=True)]
    return KeyCodes(codes, found, kinds)


def missing_key(data: Columns, j: int, row: int, cure: str) -> ValueError:
    return ValueError(f"{data.where(j)} has a missing key in row {row}. {cure}")


def refuse_faulty_variables(
    given: Sequence[SetColumns], variables: Sequence[Array], among: Array | None, cure: str
) -> None:
    """Raise if a variable is not finite in some rows. ``cure`` is for one that is missing."""
    for own, values in zip(given, variables, strict=False):
        for (data, j), column in zip(own.variables, values, strict=True):
            faults = ~np.isfinite(column)
            if among is not None:
                faults &= among
            if faults.any():
                row = int(faults.argmax())
                if np.isnan(column[row]):
                    raise ValueError(f"{data.where(j)} has a missing value in row {row}. {cure}")
                raise ValueError(
                    f"{data.where(j)} has {data.infinite} in row {row}. Remove that row."
                )


def read_variables(given: Sequence[SetColumns]) -> tuple[Array, ...]:
    """As `Panel` has them."""
    if not any(own.variables for own in given):
        return ()
    return tuple(own.read_variables() for own in given)


def lacking_variables(variables: Sequence[Array]) -> Array | None:
    """Mark the rows in which a variable is missing, if there are any."""
    lacking = [np.isnan(values).any(axis=0) for values in variables if np.isnan(values).any()]
    return np.logical_or.reduce(lacking) if lacking else None


def _as_panel(
    X: Columns, given: Sequence[SetColumns], keys: KeyCodes, variables: tuple[Array, ...]
) -> Panel:
    sets = []
    labels = [str(data.labels[j]) if data.labels else "" for (data, j), _ in given]
    for s, name in enumerate(names_or_places(labels, "key")):
        data, j = given[s].keys
        kinds = tuple(PLAIN_KINDS.get(kind, kind) for kind in keys.kinds[s])
        levels, native = keys.found[s].levels, data.native_type(j)
        in_X = {container for container, _ in given[s].variables} == {X}
        sets.append(EffectSet(name, levels, native, kinds, given[s].variable_names, in_X))
    counts = tuple(found.counts for found in keys.found)
    row_levels = RowLevels(keys.codes, tuple(map(len, counts)))
    return Panel(tuple(sets), row_levels, counts, None, variables)


def keep_rows(panel: Panel, kept: Array) -> Panel:
    """The panel without the levels that only other rows have. Its codes are renumbered in place."""
    sets = []
    counts = []
    for keys, codes in zip(panel.sets, panel.levels.codes, strict=True):
        own = np.bincount(codes[kept], minlength=len(keys.levels))
        present = own > 0
        if not present.all():
            codes[:] = (np.cumsum(present, dtype=np.int32) - 1)[codes]
        codes *= kept
        sets.append(replace(keys, levels=keys.levels[present]))
        counts.append(own[present])
    levels = RowLevels(panel.levels.codes, tuple(map(len, counts)))
    for values in panel.variables:
        values[:, ~kept] = 0.0
    return Panel(tuple(sets), levels, tuple(counts), kept, panel.variables)


def read_panel(
    X: Data, y: Data, weights: Data, absorb: Data, options: Options, read: Reader, width: int = 0
) -> PanelData:
    """``read`` should take the model to have an intercept, since the effects span one.

    ``width`` is the number of X's columns that it uses, if not all.
    """
    whole = as_columns(X, "X")
    _, features = split_off_keys(whole, *named_in(absorb, whole))
    sets = set_columns(absorb, whole)
    columns = [own.keys for own in sets]
    picks = [*columns, *(pick for own in sets for pick in own.variables)]
    given = [as_columns(y, "y"), None if weights is None else as_columns(weights, "weights")]
    check_aligned(whole, *given, *(data for data, _ in picks))
    shape = whole.shape[0], width or whole.shape[1]
    route = choose_route(shape[0] * (shape[1] + len(columns)))
    engine = panel_engine(*shape, len(columns), route)
    keys = number_keys(engine, columns)
    keyless = keys.incomplete()
    variables = read_variables(sets)
    if options.missing == "drop":
        for incomplete in (keyless, lacking_variables(variables)):
            if incomplete is not None:
                weights = without_rows(incomplete, weights, whole)

    design, source = read(features, weights)
    if variables and source.sparse is not None:
        raise ValueError("A sparse X does not support fr.Slopes. Pass X.toarray().")
    if is_small(source.numbers):  # else its terms make it work for the kernels
        source.route = route
    kept = kept_rows(source) if source.screened else None
    if kept is not None and not kept.any():
        raise no_rows(source)
    if keyless is not None:
        faults = np.flatnonzero(keyless if kept is None else keyless & kept)
        if len(faults):
            column = columns[int(keys.codes[:, faults[0]].argmin())]
            raise missing_key(*column, faults[0], 'Fill it in, or pass missing="drop".')
    refuse_faulty_variables(sets, variables, kept, 'Fill it in, or pass missing="drop".')
    panel = _as_panel(whole, sets, keys, variables)
    if kept is not None and not kept.all():
        panel = keep_rows(panel, kept)
    design, source = without_absorbed_bases(design, source, panel)
    design = design._replace(intercept=options.intercept, absorbed=panel.sets)
    return PanelData.of(design, source, panel)


def read_absorbed(
    X: Data,
    y: Data,
    weights: Data,
    absorb: Data,
    options: Options,
    read: Reader | None = None,
    width: int = 0,
) -> Problem:
    """The problem of a call with effects."""

    def read_plainly(features: Data, weights: Data) -> tuple[Design, Source]:
        return prepare(features, y, weights, options)

    X, values = split_off_weights(X, weights)
    design, source, panel, _ = read_panel(
        X, y, values, absorb, options, read or read_plainly, width
    )
    return Problem.of(design, source, options, panel).knowing(weights)

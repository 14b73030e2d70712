"""Turn a call's arguments into a `Problem`: a design, a source of rows and the options."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._data.columns import Columns, Part
from .._data.containers import as_columns, as_rows, check_aligned
from .._data.counts import Counts, check_counts
from .._data.encoding import Categories, factorise
from .._data.keys import key_columns
from .._data.panel import Panel
from .._data.readers.arrays import ArrayColumns
from .._data.readers.sparse import SparseColumns, clear_missing_rows
from .._errors import FastregWarning, warn
from .._source.design import Design, Layout, default_targets
from .._source.faults import empty_columns, no_rows, no_rows_because
from .._source.program import Term
from .._source.source import Origin, Source, kept_rows
from .._terms.base_levels import without_spanned_bases
from .._terms.expansions import OneHot
from .._terms.plan import lay_out, place_of
from .._terms.training import Learned, TrainingRows, UnlearnedError, holds_numbers
from .._types import Array, Data
from .losses import SQUARED, Loss
from .options import DEFAULTS, Options
from .response import named_weights, split_off_weights

_plain_layout = lru_cache(maxsize=64)(Layout)


class Problem(NamedTuple):
    """One regression, read and checked: all that a solver needs."""

    design: Design  # what the columns mean, and which of them are instruments
    source: Source  # the rows
    options: Options
    panel: Panel | None = None  # each row's levels, if effects are absorbed
    loss: Loss = SQUARED

    @classmethod
    def of(
        cls, design: Design, source: Source, options: Options, panel: Panel | None = None
    ) -> "Problem":
        """Match the options to the features, and give them the source's route."""
        options = options.for_design(design)
        return cls(design, source, Options(*options[:-1], source.route), panel)

    def knowing(self, weights: Data) -> "Problem":
        """With the name of the user's ``weights`` in the design, if they are a name."""
        named = named_weights(weights)
        return self._replace(design=self.design._replace(weights=named)) if named else self


class _Arguments(NamedTuple):
    X: Columns
    y: Columns | None
    weights: Part | None
    has_counts: bool = False


class Reading(NamedTuple):
    """Data that has been read, and what its reader has yet to tell the user."""

    design: Design
    source: Source
    lost_row: str | None  # a row that is dropped for all targets, though only some lack it


def _dense(data: Data, argument: str) -> Columns:
    columns = as_columns(data, argument)
    if isinstance(columns, SparseColumns):
        raise TypeError(f"{argument} cannot be sparse. Pass {argument}.toarray().")
    return columns


def _read(X: Data, y: Data, weights: Data) -> _Arguments:
    """``y`` is ``...`` where there is none, so that a user's None is an error."""
    inputs = as_columns(X, "X")
    outputs = None if y is ... else _dense(y, "y")
    scales = None if weights is None else _dense(weights, "weights")
    check_aligned(inputs, outputs, scales)
    for columns in (inputs, outputs):
        if columns is not None and not (columns.shape[1] or columns.may_be_empty):
            raise ValueError(f"{columns.argument} is empty: it has no columns.")
    if scales is None:
        return _Arguments(inputs, outputs, None)
    if scales.shape[1] != 1:
        raise ValueError(f"weights must have one number for each row; got shape {scales.shape}.")
    if outputs is not None and outputs.index is None:
        outputs.index = scales.index  # which any keys must then match
    (part,) = scales.parts()
    if scales.are_counts:
        check_counts(part)
    return _Arguments(inputs, outputs, part, scales.are_counts)


def _source(
    layout: Layout,
    data: _Arguments,
    places: Sequence[int] | None,
    drop: bool,
    found: Categories | None = None,
) -> Source:
    X, y, weights, has_counts = data
    if isinstance(X, SparseColumns) and layout.terms is not None:
        raise ValueError("A sparse X does not support expand=. Pass X.toarray().")
    outputs = [] if y is None else y.parts()
    inputs = layout.parts(X, places, found)
    source = Source(layout, inputs, outputs, weights, drop, Origin(X, places, y))
    source.has_counts = has_counts
    if isinstance(X, SparseColumns):
        source.sparse = X.matrix
    return source


def _drop_by_weight(source: Source) -> Source:
    """Give a sparse X's incomplete rows no weight, since its passes do not look for NaN."""
    weights = source.weight_values()
    incomplete = np.isnan(weights)
    if source.targets:
        incomplete |= np.isnan(source.target_values()).any(axis=1)
    matrix, incomplete = clear_missing_rows(source.sparse, incomplete)
    if incomplete.any():
        weights[incomplete] = 0.0
        source = source.replace(source.inputs, source.outputs, weights[:, None])
    if matrix is not source.sparse:
        source = source.replace(SparseColumns(matrix, "X").parts(), source.outputs, source.weights)
        source.sparse = matrix
    source.drop = False
    return source.replace(source.inputs, source.outputs, source.weights)


def _reading(design: Design, source: Source) -> Reading:
    if not source.drop:
        return Reading(design, source, None)
    lost_row = find_lost_row(source)
    if source.sparse is not None:
        source = _drop_by_weight(source)
    return Reading(design, source, lost_row)


def target_names(y: Columns) -> tuple[str, ...] | None:
    if y.ndim == 1:
        return None
    return tuple(map(str, y.labels)) if y.labels else default_targets(y.shape[1])


def _survey(data: _Arguments, options: Options, found: Categories) -> Source:
    """The columns as they come, before any is expanded. Of a category it has only the gaps."""
    X = data.X
    named = {place_of(X, item.column) for item in options.expand if isinstance(item, OneHot)}
    labelled = [j for j in range(X.shape[1]) if j in named or not holds_numbers(X, j)]
    layout = Layout(X.shape[1], compared={j: [] for j in labelled})
    return _source(layout, data, None, options.missing == "drop", found)


def _lay_out(
    data: _Arguments, options: Options, found: Categories, learned: Learned | None
) -> Layout:
    """What is learned comes from the rows that count: a level that only others have is none."""
    empty: list[str] = []

    def find_kept() -> Array | None:
        if data.weights is None and options.missing != "drop":
            return None
        survey = _survey(data, options, found)
        kept = kept_rows(survey)
        if not kept.any():
            empty.extend(empty_columns(survey))
            if learned is None:
                raise no_rows_because(empty)
        return None if kept.all() else kept

    training = TrainingRows(data.X, find_kept, learned, found)
    if data.has_counts and data.weights is not None and options.expand:
        training.repeats = np.asarray(data.weights[0 : data.X.shape[0]], np.float64)[:, 0]
    try:
        return lay_out(training, options.expand, options.intercept)
    except UnlearnedError as error:
        error.empty_columns = empty
        raise


def read_first(
    X: Data,
    y: Data,
    weights: Data,
    options: Options,
    *,
    allow_empty: bool = False,
    learned: Learned | None = None,
) -> Reading:
    """Read the data for a new model, and leave the warnings to a caller that sees all its rows.

    With ``learned``, these are only some of the rows, and expansions may know no more than it.
    """
    drop = options.missing == "drop"
    intercept = options.intercept
    data = _read(X, y, weights)
    if not data.X.shape[0] and not allow_empty:
        raise ValueError("X is empty: it has no rows.")
    if not options.expand and data.X.labels is None:
        layout = _plain_layout(data.X.shape[1])
        source = _source(layout, data, None, drop)
    else:
        found = Categories(data.X)
        layout = _lay_out(data, options, found, learned)
        source = _source(layout, data, layout.places, drop, found)
    if layout.levels and not all(layout.levels.values()) and not allow_empty:
        raise no_rows(source)
    if layout.width and not layout.features and not allow_empty:
        raise ValueError("expand leaves no features: X is only categories with a single level.")
    if data.y is None:
        design = Design(layout, intercept, drop, None, data.X.backend)
    else:
        backend = data.X.backend or data.y.backend
        design = Design(layout, intercept, drop, target_names(data.y), backend, data.y.by_name)
    check_X_lacks_y(source)
    return _reading(design, source)


def prepare(
    X: Data,
    y: Data,
    weights: Data = None,
    options: Options = DEFAULTS,
    *,
    allow_empty: bool = False,
    fit_each_serves: bool = False,
) -> tuple[Design, Source]:
    """Read all the data for a new model."""
    named = named_weights(weights)
    X, weights = split_off_weights(X, weights)
    design, source, lost_row = read_first(X, y, weights, options, allow_empty=allow_empty)
    if named:
        design = design._replace(weights=named)
    if lost_row is not None:
        warn_of_lost_row(lost_row, fit_each_serves and source.sparse is None)
    return without_spanned_bases(design, source) if source.layout.bases else (design, source)


def read_problem(
    X: Data, y: Data, weights: Data, options: Options, *, fit_each_serves: bool = False
) -> Problem:
    """The problem of a call with no effects or instruments."""
    return Problem.of(*prepare(X, y, weights, options, fit_each_serves=fit_each_serves), options)


def read_more(design: Design, X: Data, y: Data, weights: Data, drop: bool) -> Reading:
    """Read more data for an existing model, matching features and targets by name."""
    data = _read(as_rows(X, design.layout.width), y, weights)
    places = design.layout.match(data.X)
    if data.y is not None:
        data = data._replace(y=design.match_targets(data.y))
    return _reading(design, _source(design.layout, data, places, drop))


def prepare_like(
    design: Design, X: Data, y: Data = ..., weights: Data = None, *, drop: bool = False
) -> Source:
    """The source alone, for a model that has been fitted and has given its warnings."""
    return read_more(design, X, y, weights, drop).source


def complete_rows(X: Columns, options: Options) -> Array:
    """Mark the rows in which no column is missing."""
    return kept_rows(_survey(_Arguments(X, None, None), options, Categories(X)))


def without_rows(rows: Array, weights: Data, X: Columns) -> Data:
    """The weights, with zeros for the marked rows of X."""
    if weights is None:
        return ~rows
    given = as_columns(weights, "weights")
    check_aligned(X, given)
    if given.shape[1] != 1:
        return weights  # which will be refused
    fewer = np.where(rows, 0.0, given.parts()[0][0 : len(rows)][:, 0])
    return Counts(fewer) if given.are_counts else fewer


def without_keyless_rows(by: Data, weights: Data, X: Columns) -> Data:
    """The weights, with zeros for the rows of X that lack one of the keys ``by``."""
    keyless = np.zeros(X.shape[0], bool)
    for data, j in key_columns(by, X, "by"):
        _, codes = factorise(data, j, sort=False)
        keyless |= codes < 0
    return without_rows(keyless, weights, X) if keyless.any() else weights


def find_lost_row(source: Source) -> str | None:
    """Describe the first row that is dropped only because some targets, but not all, lack it."""
    if source.targets < 2 or not source.drop:
        return None
    for start, stop in source.chunks():
        absent = np.isnan(source.target_values(start, stop))
        if not absent.any():
            continue
        partial = absent.any(axis=1) & ~absent.all(axis=1)
        if not partial.any():
            continue
        rows = source.take(slice(start, stop))
        lost = partial & kept_rows(rows.replace(rows.inputs, [], rows.weights))
        if lost.any():
            row = int(lost.argmax())
            y = source.origin.y
            assert y is not None
            return f"{y.where(int(absent[row].argmax()))} is missing in row {start + row}"
    return None


def warn_of_lost_row(description: str | None, fit_each_serves: bool = False) -> None:
    """``fit_each_serves`` if that function takes the same data and options as the call in hand."""
    if description is not None:
        each = ", or use fr.fit_each" if fit_each_serves else ""
        warn(
            f'{description}, so missing="drop" drops that row for the other targets too. To let '
            f"each keep its own rows, repeat this call for each target{each}. To fit only the "
            "complete rows, give the others the weight 0.",
            FastregWarning,
        )


def _same_values(source: Source, j: int, t: int) -> bool:
    """Whether a column of X has a target's values, which vary: a few rows may match by chance."""
    X, _, y = source.origin
    assert y is not None
    rows = slice(0, source.rows)
    target = y.parts([t])[0][rows]
    same = np.array_equal(X.parts([j])[0][rows], target, equal_nan=True)
    return same and bool((target != target[:1]).any())


def _place_in_memory(X: Array, y: Array) -> int | None:
    """The column of X that starts where y does, and has its stride."""
    row_step, column_step = X.strides
    if not (np.may_share_memory(X, y) and column_step):
        return None
    j, rest = divmod(y.ctypes.data - X.ctypes.data, column_step)
    return j if not rest and 0 <= j < X.shape[1] and row_step == y.strides[0] else None


def is_column_of(X: Data, y: Data) -> bool:
    """Whether both are arrays, and y is a view of one of several columns of X."""
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and X.shape[1] > 1):
        return False
    return _place_in_memory(X, y) is not None


def _copies_of_targets(source: Source) -> Iterator[int]:
    """The columns of X that are targets: under the same name or, in arrays, in the same memory."""
    X, _, y = source.origin
    if y is None or X.shape[1] < 2:
        return
    if X.by_name and X.labels and y.labels:
        shared = set(y.labels).intersection(X.labels)
        for t, name in enumerate(y.labels if shared else ()):
            j = X.labels.index(name) if name in shared else None
            if j is not None and not source.layout.is_coded(j) and _same_values(source, j, t):
                yield j
    if isinstance(X, ArrayColumns) and isinstance(y, ArrayColumns):
        j = _place_in_memory(X.array, y.array)
        if j is not None:
            yield j


def check_X_lacks_y(source: Source) -> None:
    """Refuse a target that is a feature as it stands. Terms that transform it are deliberate."""
    terms = source.layout.terms
    for j in _copies_of_targets(source):
        if terms is None or Term(((j, 1),)) in (Term(*term[:3]) for term in terms):
            raise ValueError(
                f"{source.origin.X.where(j)} is the target itself, so the fit would only copy it. "
                "Leave that column out of the features. If it is meant, pass np.array(y) to fr.fit "
                "or the like: a copy, without names."
            )

"""Turn a call's arguments into a design and a source."""

from functools import lru_cache
from typing import Any

from .._types import Data
from .arrays import ArrayColumns, Part
from .containers import as_columns, check_aligned
from .design import Design, Layout
from .expansions import Expand, OneHot, check_expand, lay_out
from .faults import kept_rows
from .options import check_choice
from .source import Source
from .sparse import SparseColumns

_plain_layout = lru_cache(maxsize=64)(Layout)


def _dense(data: Data, argument: str) -> ArrayColumns:
    columns = as_columns(data, argument)
    if isinstance(columns, SparseColumns):
        raise TypeError(f"{argument} cannot be sparse. Pass {argument}.toarray().")
    return columns


def _read(X: Data, y: Data, weights: Data) -> tuple[ArrayColumns, Any, Part | None]:
    """``y`` is ``...`` where there is none, so that a user's None is an error."""
    inputs = X if isinstance(X, ArrayColumns) else as_columns(X, "X")
    outputs = None if y is ... else y if isinstance(y, ArrayColumns) else _dense(y, "y")
    scales = None if weights is None else _dense(weights, "weights")
    check_aligned(inputs, outputs, scales)
    if scales is not None and outputs is not None and outputs.index is None:
        outputs.index = scales.index  # which any keys must then match
    if not inputs.shape[1] or (outputs is not None and not outputs.shape[1]):
        raise ValueError(f"{'y' if inputs.shape[1] else 'X'} is empty: it has no columns.")
    if scales is not None and scales.shape[1] != 1:
        raise ValueError(f"weights must have one number for each row; got shape {scales.shape}.")
    return inputs, outputs, None if scales is None else scales.parts()[0]


def _source(
    layout: Layout,
    X: ArrayColumns,
    places: Any,
    y: ArrayColumns | None,
    weights: Part | None,
    drop: bool,
) -> Source:
    outputs = [] if y is None else y.parts()
    source = Source(layout, layout.parts(X, places), outputs, weights, drop, (X, places, y))
    if isinstance(X, SparseColumns):
        if drop or layout.terms is not None:
            raise ValueError('A sparse X supports neither missing="drop" nor expand=.')
        source.sparse = X.matrix
    return source


def target_names(y: ArrayColumns) -> tuple[str, ...] | None:
    if y.ndim == 1:
        return None
    return tuple(map(str, y.labels or (f"y{t + 1}" for t in range(y.shape[1]))))


def prepare(
    X: Data,
    y: Data,
    weights: Data = None,
    intercept: bool = True,
    expand: Expand = None,
    missing: str = "raise",
    *,
    allow_empty: bool = False,
) -> tuple[Design, Source]:
    """Read the data for a new model."""
    drop = check_choice("missing", missing, ("raise", "drop")) == "drop"
    inputs, outputs, scales = _read(X, y, weights)
    if not inputs.shape[0] and not allow_empty:
        raise ValueError("X is empty: it has no rows.")
    expansions = [] if expand is None else check_expand(expand)
    plain = not expansions and inputs.labels is None
    layout = _plain_layout(inputs.shape[1]) if plain else lay_out(inputs, expansions)
    source = _source(layout, inputs, None, outputs, scales, drop)
    if source.screened and any(isinstance(e, OneHot) and e.levels is None for e in expansions):
        kept = kept_rows(source)  # a level that only dropped rows have is no level
        if kept.any() and (fewer := lay_out(inputs, expansions, kept)) != layout:
            layout, source = fewer, _source(fewer, inputs, None, outputs, scales, drop)
    if not layout.features and not allow_empty:
        raise ValueError("expand leaves no features: X is only categories with a single level.")
    if outputs is None:
        return Design(layout, intercept, drop, None, inputs.backend), source
    backend = inputs.backend or outputs.backend
    return Design(layout, intercept, drop, target_names(outputs), backend), source


def prepare_like(
    design: Design, X: Data, y: Data = ..., weights: Data = None, *, drop: bool = False
) -> Source:
    """Read more data for an existing model, matching frames by column name."""
    inputs, outputs, scales = _read(X, y, weights)
    source = _source(design.layout, inputs, design.layout.match(inputs), outputs, scales, drop)
    if outputs is None:
        return source
    targets = design.targets or ("y",)
    if outputs.shape[1] != len(targets):
        raise ValueError(f"y has {outputs.shape[1]} targets but the model has {len(targets)}.")
    if outputs.by_name and len(targets) > 1:
        names = target_names(outputs) or ()
        if set(names) == set(targets):
            return source.replace(
                source.inputs, outputs.parts([*map(names.index, targets)]), scales
            )
        if targets[0] != "y1":
            raise ValueError(f"y has the columns {names} but the model has {targets}.")
    return source

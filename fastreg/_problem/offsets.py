"""Read an offset, which is added to the hypothesis with a coefficient of 1."""

from typing import NamedTuple

import numpy as np

from .._data.columns import Columns, Deferred, Part, Rows
from .._data.containers import as_columns, check_aligned
from .._data.readers.sparse import SparseColumns
from .._double_double import DoubleDouble
from .._source.design import Design
from .._source.source import Source, kept_rows
from .._types import Array, Data
from .losses import Likelihood, Loss
from .problem import Problem, without_rows
from .response import column_called, without_column

_SAMPLE_ROWS = 32
_LARGE = 1e3  # beside what varies, from which an offset's rounding is worth avoiding


class Offset(NamedTuple):
    columns: Columns
    part: Part  # (m, 1)
    name: str | None  # of its column in X

    def values(self) -> Array:
        """Of shape (m, 1), and read only."""
        return np.asarray(self.part[0 : self.part.shape[0]], np.float64)


def read_offset(X: Columns, offset: Data) -> Offset:
    """``offset`` is one number, one for each row of X, or the name of a column."""
    if isinstance(offset, Offset):
        return offset
    name = offset if isinstance(offset, str) else None
    if name is not None:
        offset = column_called(X, name, "offset")
    elif np.isscalar(offset) or getattr(offset, "ndim", None) == 0:
        offset = np.full(X.shape[0], offset)
    columns = as_columns(offset, "offset")
    if columns.shape[1] != 1 or isinstance(columns, SparseColumns):
        raise ValueError(f"offset must have one number for each row; got shape {columns.shape}.")
    check_aligned(X, columns)
    return Offset(columns, columns.parts()[0], name)


def without_offset_column(X: Columns, offset: Offset) -> Columns:
    return X if offset.name is None else without_column(X, offset.name, "offset")


def find_offset(design: Design, X: Columns, offset: Data) -> Offset | None:
    """The offset of rows that are given to a fit: as it is passed, or else by its fitted name."""
    if offset is not None:
        return read_offset(X, offset)
    if design.offset is False:
        return None
    if design.offset in [str(label) for label in X.labels or ()]:
        return read_offset(X, design.offset)
    column = "" if design.offset is True else f", or as the column {design.offset!r} of X"
    raise ValueError(
        f"This fit has an offset, so it needs each row's. Pass it as offset={column}. To leave it "
        "out, as for a rate, pass offset=0."
    )


def offset_to_add(offset: Offset, drop: bool) -> Array:
    """For predictions, of shape (m, 1). With ``drop``, a missing one makes them NaN."""
    values = offset.values()
    spoiled = np.isinf(values) if drop else ~np.isfinite(values)
    refuse_non_finite(offset, spoiled[:, 0], "Fill it in or remove the row.")
    return values


def without_offsetless_rows(offset: Offset, weights: Data, X: Columns) -> Data:
    """The weights, with zeros for the rows whose offset is missing."""
    absent = np.isnan(offset.values()[:, 0])
    return without_rows(absent, weights, X) if absent.any() else weights


def refuse_non_finite(offset: Offset, spoiled: Array, cure: str) -> None:
    """``spoiled`` marks the rows that need a finite offset and lack one."""
    if not spoiled.any():
        return
    row = int(spoiled.argmax())
    where = "offset" if offset.name is None else f"The offset {offset.name!r}"
    if np.isnan(offset.values()[row, 0]):
        raise ValueError(f"{where} has a missing value in row {row}. {cure}")
    raise ValueError(
        f"{where} is infinite in row {row}. If that is the logarithm of no exposure, leave the "
        "row out."
    )


def with_offset(source: Source, offset: Offset, loss: Loss, base: float = 0.0) -> Source:
    """A likelihood's source carries its offset. For a loss of the residual, y loses it.

    ``base`` is a part of the intercept that joins the offset, before anything is rounded.
    """
    check_aligned(source.origin.y, offset.columns)
    finite = np.isfinite(offset.values()[:, 0])
    if not finite.all():
        cure = 'Fill it in, or pass missing="drop".'
        refuse_non_finite(offset, ~finite & kept_rows(source), cure)
    part = offset.part if finite.all() else np.where(finite[:, None], offset.values(), 0.0)
    source = source.replace(source.inputs, source.outputs, source.weights)
    source.base = base
    if isinstance(loss, Likelihood):
        source.offset = np.add(part[0 : source.rows], base, dtype=np.float64) if base else part
        return source

    def less_offset(target: Part) -> Part:
        def read(rows: Rows) -> Array:
            if not base:
                return np.subtract(target[rows], part[rows], dtype=np.float64)
            y, own = (np.asarray(each[rows], np.float64) for each in (target, part))
            with np.errstate(invalid="ignore"):
                gaps = DoubleDouble.sum_of(y, -own)
                return (gaps.high - base) + np.nan_to_num(gaps.low)

        return Deferred(read, target.shape)

    return source.replace(source.inputs, list(map(less_offset, source.outputs)), source.weights)


def base_of(design: Design, source: Source) -> float:
    """What the intercept must cancel of a large offset, lest each row lose digits to it. Else 0."""
    if not (design.offset and design.intercept):
        return 0.0
    rows = np.flatnonzero(kept_rows(source)) if source.screened else range(source.rows)
    sample = source.take(np.asarray(rows[:: 1 + len(rows) // _SAMPLE_ROWS], np.intp))
    gaps = sample.target_values() if sample.offset is None else -1.0 * sample.offset[:]
    gaps = gaps[np.isfinite(gaps)]
    if not len(gaps):
        return 0.0
    base = float(np.median(gaps))
    spread = np.median(np.abs(gaps - base)) if sample.offset is None else 1.0
    return base if abs(base) > _LARGE * spread else 0.0


def posed(
    problem: Problem, loss: Loss, offset: Offset | None, base: float | None = None
) -> Problem:
    """The same problem with that loss and offset. Parts of the same rows must share a ``base``."""
    if offset is None:
        return problem._replace(loss=loss)
    design = problem.design._replace(offset=offset.name or True)
    source = with_offset(problem.source, offset, loss, base or 0.0)
    if base is None and (base := base_of(design, source)):
        source = with_offset(problem.source, offset, loss, base)
    return problem._replace(design=design, source=source, loss=loss)

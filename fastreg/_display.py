"""Results as text, HTML and data frames."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from ._data.keys import KeyColumn
from ._types import Array, Data


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


class Section(NamedTuple):
    """The table for one target."""

    title: str
    figures: dict[str, int | float]
    names: Sequence[str]
    columns: dict[str, Array]
    notes: Sequence[str] = ()  # lines under the table

    def heading(self) -> list[str]:
        return [
            f"{name} {value:,}"
            if isinstance(value, int)
            else f"{name} {value:.{8 if 'IC' in name else 6}g}"
            for name, value in self.figures.items()
        ]

    def rows(self, most: int | None) -> list[list[str]]:
        rows = [["", *self.columns]]
        for j, name in enumerate(self.names[:most]):
            cells = (f"{v[j]:.{3 if key == 'p' else 6}g}" for key, v in self.columns.items())
            rows.append([printable(name), *cells])
        if hidden := len(self.names) + 1 - len(rows):
            rows.append([f"... {hidden:,} more", *[""] * len(self.columns)])
        return rows


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, with its first column to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in rows
    ]


def to_text(sections: Iterable[Section], most: int | None = None) -> str:
    blocks = []
    for section in sections:
        figures, rows = section.heading(), section.rows(most)
        lines = [
            section.title,
            *("   ".join(figures[i : i + 4]) for i in range(0, len(figures), 4)),
        ]
        blocks.append("\n".join([*lines, *aligned(rows), *section.notes]))
    return "\n\n".join(blocks)


def html_table(header: Sequence[str], *bodies: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
        return f"<tr><th>{escape(cells[0])}</th>{rest}</tr>"

    html = f"<table><thead>{row(header, 'th')}</thead>"
    for body in bodies:
        html += f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody>"
    return html + "</table>"


def as_plain_html(html: str) -> str:
    """Jupyter would typeset a name with dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def to_html(sections: Iterable[Section], most: int | None = None) -> str:
    html = ""
    for section in sections:
        header, *body = section.rows(most)
        html += (
            f"<p><strong>{escape(section.title)}</strong><br>{escape(', '.join(section.heading()))}"
            f"</p>{html_table(header, body)}"
        )
        if section.notes:
            html += f"<p>{'<br>'.join(map(escape, section.notes))}</p>"
    return as_plain_html(html)


class Summary(str):
    """Text that shows as a table at a prompt and in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _portable(values: Array) -> Array | list[object]:
    """Values that every frame library takes. Polars and PyArrow refuse some units of time."""
    if values.dtype.kind in "Mm":
        unit = np.datetime_data(values.dtype)[0]
        if unit in "YMWD" and values.dtype.kind == "M":
            return values.astype("M8[D]")
        if unit not in ("us", "ns"):
            return values.astype(f"{values.dtype.kind}8[ms]")
    return values.tolist() if values.dtype == object else values


def _with_nulls(values: Array, backend: str) -> object:
    """A column whose masked entries are null or, in pandas, NaN."""
    plain = _portable(np.ma.getdata(values))
    mask = np.ma.getmaskarray(values)
    if backend == "pyarrow":
        import pyarrow as pa

        return pa.array(plain, mask=mask)
    if backend == "polars":
        import polars as pl

        return pl.Series(plain).scatter(np.flatnonzero(mask), None)
    import pandas as pd

    return pd.Series(plain).mask(mask).to_numpy()


def _arrow_column(values: Array, dtype: Data) -> Data:
    import pyarrow as pa

    if pa.types.is_dictionary(dtype):
        encoded = _arrow_column(values, dtype.value_type).dictionary_encode()
        indices = encoded.indices.cast(dtype.index_type)
        return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, ordered=dtype.ordered)
    if values.dtype == object:
        return pa.array(values.tolist(), dtype)
    if pa.types.is_run_end_encoded(dtype):
        return pa.array(_portable(values))
    return pa.array(_portable(values)).cast(dtype)


def _pandas_column(values: Array, dtype: Data) -> object:
    import pandas as pd

    if isinstance(dtype, pd.ArrowDtype):
        return pd.Series(_arrow_column(values, dtype.pyarrow_dtype), dtype=dtype)
    if isinstance(dtype, pd.DatetimeTZDtype) and values.dtype.kind == "M":
        return pd.Series(values).dt.tz_localize("UTC").astype(dtype)
    return pd.Series(values, dtype=dtype)


def _polars_column(values: Array, dtype: Data) -> object:
    import polars as pl

    if values.dtype == object:
        return pl.Series(values.tolist(), dtype=dtype)
    return pl.Series(_portable(values)).cast(dtype)  # which takes naive times as UTC


_IN_DTYPE = {"pandas": _pandas_column, "polars": _polars_column, "pyarrow": _arrow_column}


def _frame_column(values: Array | KeyColumn, backend: str) -> object:
    if isinstance(values, KeyColumn):
        native = values.native
        if native is not None and native.backend == backend and backend in _IN_DTYPE:
            return _IN_DTYPE[backend](values.values, native.dtype)
        values = values.values
    if np.ma.is_masked(values):
        return _with_nulls(values, backend)
    return _portable(np.ma.getdata(values))


def to_frame(columns: Iterable[tuple[str, Array | KeyColumn]], backend: str | None) -> Data:
    """A native frame. A name that is taken gets an underscore, and masked entries are null."""
    import narwhals.stable.v2 as nw

    backend = backend or "pandas"
    unique: dict[str, object] = {}
    for name, values in columns:
        while name in unique:
            name += "_"
        unique[name] = _frame_column(values, backend)
    return nw.from_dict(unique, backend=backend).to_native()  # type: ignore[arg-type]

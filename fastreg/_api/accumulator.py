"""An exact fit over batches."""

import threading
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from .._errors import FastregWarning, warn
from .._inputs.columns import Columns
from .._inputs.containers import as_columns
from .._inputs.design import Design
from .._inputs.expansions import Expand, Expansion, OneHot, Polynomial, Powers, learns_levels
from .._inputs.faults import empty_columns, no_rows_because
from .._inputs.limits import plain_bounds
from .._inputs.options import check_options
from .._inputs.prepare import read_first, read_more, target_names
from .._inputs.target_chunks import chunk_ranges
from .._inputs.traps import warn_of_lost_row
from .._moments.moments import RECORD_SHAPES, Moments
from .._results import storage
from .._results.fit import Fit
from .._solvers.direct.messages import tell_and_fit
from .._solvers.direct.stream import Total, check_constant, combine, reduce_batch, solve_total
from .._types import Collinear, Data, Json, Missing, Precision
from .docs import documented


def _adopt_names(design: Design, X: Columns, y: Columns) -> Design:
    """Give a design that began with arrays the names of its first frames."""
    layout = design.layout
    if layout.columns is None and X.by_name and X.shape[1] == layout.width:
        design = design._replace(layout=replace(layout, columns=tuple(map(str, X.labels or ()))))
    if design.targets and y.by_name and not design.named_targets:
        names = target_names(design.match_targets(y))
        design = design._replace(targets=names, named_targets=True)
    return design


def _check_single_target(design: Design, y: Columns) -> None:
    """One target cannot be out of order, but under another name it may be the wrong one."""
    if not (design.named_targets and design.targets and y.labels and y.shape[1] == 1):
        return
    if y.by_name and str(y.labels[0]) != design.targets[0]:
        warn(
            f"y has the column {y.labels[0]!r}, but earlier batches had {design.targets[0]!r}. "
            "If they are the same target, rename it.",
            FastregWarning,
        )


@documented
class Accumulator:
    """Gather batches of rows, in any split and order, into the fit of them all.

    Its size depends on the number of features alone. Threads may update it at once.

    Parameters
    ----------
    $intercept
    $l2
    $terms
    $direct
    $limits

    Notes
    -----
    It cannot revisit rows, so where float64 was not enough `solve` warns, and the cure is
    ``precision="extended"``. `OneHot` needs explicit ``levels=``.

    Examples
    --------
    >>> total = fr.Accumulator().update([0, 1], [1, 3]).update([2, 3], [5, 7])
    >>> total.solve().theta
    array([1., 2.])
    """

    _matching: Design | None = None  # the design, with any names that came after the first batch
    _empty_columns: Sequence[str] = ()  # why the last batch had no rows

    def __init__(
        self,
        *,
        intercept: bool = True,
        l2: Data = 0.0,
        standardize: bool = False,
        expand: Expand = None,
        missing: Missing = "raise",
        collinear: Collinear = "min_norm",
        precision: Precision = "auto",
        l1: Data = 0.0,
        bounds: Data = None,
        sum_to: float | None = None,
    ) -> None:
        self._options = check_options(locals())
        self._total = Total()
        self._lock = threading.Lock()
        if any(map(learns_levels, self._options.expand)):
            raise ValueError("A batch may lack some levels, so pass OneHot(column, levels=[...]).")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def n_samples(self) -> int:
        """The kept rows of positive weight so far."""
        return self._total.rows

    def _add(self, total: Total) -> "Accumulator":
        with self._lock:
            self._total = combine(self._total, total)  # one assignment, so all or nothing
        return self

    def update(self, X: Data, y: Data, weights: Data = None) -> "Accumulator":
        """Add rows and return the accumulator. A batch that raises leaves it unchanged.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, n)
            Frames are matched by name to the first frame.
        y : array-like or frame of shape (m,) or (m, k)
            Likewise.
        weights : array-like of shape (m,), optional
        """
        if isinstance(X, (list, tuple)) and not len(X) and not len(y):
            return self
        inputs = as_columns(X, "X")
        outputs = as_columns(y, "y")
        design = self._total.design
        if design is None:
            reading = read_first(inputs, outputs, weights, self._options, allow_empty=True)
            design = reading.design
        else:
            matching = _adopt_names(self._matching or design, inputs, outputs)
            reading = read_more(matching, inputs, outputs, weights, design.drop)
            _check_single_target(matching, outputs)
        source = reading.source
        batch = reduce_batch(design, source, self._options)
        self._options.for_design(design).penalties(source.features)
        warn_of_lost_row(reading.lost_row)
        if not batch.rows:
            self._empty_columns = empty_columns(source)
            return self
        self._add(batch)
        if reading.design is not design:
            self._matching = reading.design
        return self

    def _settings(self) -> dict[str, object]:
        """The options as plain values, which compare and which JSON holds."""
        options = self._options
        penalties = {"l1": np.asarray(options.l1).tolist(), "l2": np.asarray(options.l2).tolist()}
        return options._asdict() | penalties | {"bounds": plain_bounds(options.bounds)}

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of an accumulator with the same options and columns, and return this one."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"merge takes another Accumulator; got {type(other).__name__}.")
        for (name, ours), theirs in zip(
            self._settings().items(), other._settings().values(), strict=True
        ):
            if ours != theirs:
                raise ValueError(
                    f"Cannot merge accumulators whose {name} differs: {ours!r} and {theirs!r}."
                )
        return self._add(other._total)

    def solve(
        self, *, l2: Data = None, l1: Data = None, bounds: Data = ..., sum_to: Data = ...
    ) -> Fit:
        """The `Fit` of the rows so far, with other penalties, bounds or sum if any is given.

        None keeps the accumulator's own ``l1`` or ``l2``, but lifts its ``bounds`` or ``sum_to``.
        """
        changes = {name: value for name, value in (("l1", l1), ("l2", l2)) if value is not None}
        changes |= {
            n: value for n, value in (("bounds", bounds), ("sum_to", sum_to)) if value is not ...
        }
        options = check_options(self._options._asdict() | changes)
        if not self.n_samples and self._empty_columns:
            raise no_rows_because(self._empty_columns)
        if not self.n_samples:
            raise ValueError("The accumulator has no rows yet. Call update first.")
        total = self._total
        assert total.design is not None
        options = options.for_design(total.design)
        check_constant(total)
        cure = "" if total.extended else 'Accumulate again with precision="extended".'
        return tell_and_fit(total.design, options, solve_total(total, options), cure)

    def save(self, path: storage.FilePath) -> None:
        """Write the accumulator to a JSON file, atomically. `load` resumes it."""
        design, chunks = self._total
        expand = [{"kind": type(item).__name__, **asdict(item)} for item in self._options.expand]
        arrays = [storage.encode_arrays(moments.to_record()) for moments in chunks]
        content = {
            "settings": self._settings() | {"expand": expand},
            "design": design and storage.encode_design(design),
            "arrays": arrays if len(arrays) > 1 else next(iter(arrays), None),
        }
        storage.write(path, "accumulator", content)

    def __repr__(self) -> str:
        design = self._total.design
        features = design.layout.features if design else 0
        return f"<Accumulator of {self.n_samples:,} rows by {features} features>"


def _decode_expansion(kind: str, **fields: Json) -> Expansion:
    if kind == "Powers":
        return Powers(*fields.pop("exponents"), **fields)
    return {"Polynomial": Polynomial, "OneHot": OneHot}[kind](**fields)


def _decode_moments(arrays: Json, features: int, targets: int) -> Moments:
    size = features + targets + 1
    sizes = {"2": 2, "3": 3, "c": size, "t": size * (size + 1) // 2}
    return Moments.from_record(storage.decode_arrays(arrays, RECORD_SHAPES, **sizes), features)


def _decode_chunks(arrays: Json, design: Design) -> list[Moments]:
    n = design.layout.features
    ranges = chunk_ranges(n, len(design.targets or "y"))
    if isinstance(arrays, list):
        pairs = zip(arrays, ranges, strict=True)
        return [_decode_moments(chunk, n, len(targets)) for chunk, targets in pairs]
    whole = _decode_moments(arrays, n, ranges[-1].stop)  # version 1 holds any number in one
    return [whole.select(np.arange(n), n + np.array(targets)) for targets in ranges]


def decode_accumulator(content: Json) -> Accumulator:
    expand = [_decode_expansion(**fields) for fields in content["settings"]["expand"]]
    accumulator = Accumulator(**content["settings"] | {"expand": expand})
    if content["design"] is None:
        return accumulator
    design = storage.decode_design(content["design"])
    return accumulator._add(Total(design, tuple(_decode_chunks(content["arrays"], design))))

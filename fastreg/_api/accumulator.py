"""An exact fit over batches."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from .._batches.base_levels import spanned_bases, without_bases
from .._batches.panel_totals import (
    AnyTotal,
    PanelTotal,
    add_totals,
    joint_name,
    mixed_batches,
    read_keyed,
    reduce_keyed,
    too_many_sets,
)
from .._batches.solve import solve_total
from .._batches.totals import Total, reduce_batch, resumed
from .._data.columns import Columns
from .._data.containers import as_columns
from .._data.keys import split_off_keys
from .._data.slopes import refuse_slopes
from .._errors import FastregWarning, warn
from .._io import storage
from .._io.accumulator import encode_accumulator, plain_settings
from .._problem.options import read_options
from .._problem.problem import Reading, read_first, read_more, target_names, warn_of_lost_row
from .._problem.response import split_off_weights
from .._results.fit import Fit
from .._source.design import Design
from .._source.faults import empty_columns, no_rows_because
from .._terms.expansions import LEVELS_CURE, Expand, learns_levels
from .._types import Collinear, Data, Missing, Precision
from .docs import documented

_ROUGH_START_CURE = (
    "The first rows came as float64 sums, from an estimator's fit or a file. "
    "Give all the rows to partial_fit, or to a new Accumulator."
)


def _adopt_names(design: Design, X: Columns, y: Columns) -> Design:
    """Give a design that began with arrays the names of its first frames."""
    layout = design.layout
    if layout.columns is None and X.by_name and X.shape[1] == layout.width and not layout.copies:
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


def _key_name(absorb: Data) -> str:
    refuse_slopes(absorb)
    names = absorb if isinstance(absorb, (list, tuple)) else [absorb]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(
            "Accumulator's absorb= is the name of a column of X. To pass the keys themselves, "
            "use update(X, y, absorb=keys)."
        )
    if len(names) > 1:
        raise too_many_sets(len(names))
    return str(names[0])


@documented
class Accumulator:
    """Gather batches of rows, in any split and order, into the fit of them all.

    Its size depends on the number of features, and of any absorbed levels, but not on the rows.
    Threads may update it at once.

    Parameters
    ----------
    $intercept
    $l2
    $terms
    $direct
    $constraints
    absorb : str, optional
        The column of every batch's X that holds keys, with an effect for each level. It is not
        a feature. Only one set of effects can be absorbed.

    Notes
    -----
    It cannot revisit rows, so it sums a batch in double-double wherever float64 might not keep
    the accuracy promise. `OneHot` and `Terms` need their levels, knots and scales written out.

    Examples
    --------
    >>> total = fr.Accumulator().update([0, 1], [1, 3]).update([2, 3], [5, 7])
    >>> total.solve().theta
    array([1., 2.])
    >>> total = fr.Accumulator().update([1, 1], [12, 22], absorb=["a", "b"])
    >>> total.update([2, 2], [24, 14], absorb=["b", "a"]).solve().theta
    array([15.,  2.])
    """

    _absorb: str | None = None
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
        absorb: str | None = None,
    ) -> None:
        self._options = read_options(
            intercept=intercept,
            l2=l2,
            standardize=standardize,
            expand=expand,
            missing=missing,
            collinear=collinear,
            precision=precision,
            l1=l1,
            bounds=bounds,
            sum_to=sum_to,
        )
        if absorb is not None:
            self._absorb = _key_name(absorb)
        self._total: AnyTotal = Total()
        self._lock = threading.Lock()
        if any(map(learns_levels, self._options.expand)):
            raise ValueError(LEVELS_CURE)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def n_samples(self) -> int:
        """The kept rows of positive weight so far."""
        return self._total.rows

    def _add(self, total: AnyTotal) -> "Accumulator":
        if self._absorb is not None and total.rows:
            if not isinstance(total, PanelTotal):
                raise mixed_batches()
            total = total._replace(name=joint_name(self._absorb, total.name))
        with self._lock:
            self._total = add_totals(self._total, total)  # one assignment, so all or nothing
        return self

    def _read(self, design: Design | None, X: Columns, y: Columns, weights: Data) -> Reading:
        """``design`` is that of the earlier batches, if any had rows."""
        if design is None:
            return read_first(X, y, weights, self._options, allow_empty=True, learned={})
        matching = _adopt_names(self._matching or design, X, y)
        reading = read_more(matching, X, y, weights, design.drop)
        _check_single_target(matching, y)
        return reading

    def _keys(self, X: Columns, absorb: Data) -> tuple[Columns, Data]:
        """A batch's keys. Where others stand in for the named column, it is still no feature."""
        if absorb is None:
            return X, self._absorb
        if self._absorb is None or not X.by_name or self._absorb not in (X.labels or ()):
            return X, absorb
        if self._absorb not in (split_off_keys(X, absorb)[1].labels or ()):
            return X, absorb
        return split_off_keys(X, self._absorb)[1], absorb

    def update(self, X: Data, y: Data, weights: Data = None, absorb: Data = None) -> "Accumulator":
        """Add rows and return the accumulator. A batch that raises leaves it unchanged.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, n)
            Frames are matched by name to the first frame.
        y : array-like or frame of shape (m,) or (m, k)
            Likewise.
        weights : array-like or Counts of shape (m,), or the name of a column of X, optional
        absorb : array-like of shape (m,) or str, optional
            The rows' keys, or their column in X, unless the accumulator names it. Every batch
            has keys, or none does.
        """
        if isinstance(X, (list, tuple)) and not len(X) and not len(y):
            return self
        refuse_slopes(absorb)
        X, weights = split_off_weights(X, weights)
        inputs, absorb = self._keys(as_columns(X, "X"), absorb)
        outputs = as_columns(y, "y")
        so_far = self._total
        design = so_far.design
        if so_far.rows and isinstance(so_far, PanelTotal) != (absorb is not None):
            raise mixed_batches()

        def read(features: Columns, weights: Data) -> Reading:
            return self._read(design, features, outputs, weights)

        batch: AnyTotal
        if absorb is None:
            reading = read(inputs, weights)
            earlier = so_far.chunks if isinstance(so_far, Total) else ()
            batch = reduce_batch(design or reading.design, reading.source, self._options, earlier)
        else:
            reading, data = read_keyed(inputs, outputs, weights, absorb, self._options, read)
            batch = reduce_keyed(
                data and data._replace(design=design or data.design), self._options
            )
        design = design or reading.design
        source = reading.source
        if not design.layout.bases:  # or else only solve can count the features
            self._options.for_design(design).penalties(source.features)
        warn_of_lost_row(reading.lost_row)
        if not batch.rows:
            self._empty_columns = empty_columns(source)
            return self
        self._add(batch)
        if reading.design is not design:
            self._matching = reading.design
        return self

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of an accumulator with the same options and columns, and return this one."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"merge takes another Accumulator; got {type(other).__name__}.")
        their_settings = plain_settings(other._options)
        for name, ours in plain_settings(self._options).items():
            if ours != (theirs := their_settings[name]):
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
        own = self._options
        asked = read_options(
            l2=own.l2 if l2 is None else l2,
            l1=own.constraints.l1 if l1 is None else l1,
            bounds=own.constraints.bounds if bounds is ... else bounds,
            sum_to=own.constraints.sum_to if sum_to is ... else sum_to,
        )
        options = own._replace(l2=asked.l2).with_constraints(asked.constraints)
        if not self.n_samples and self._empty_columns:
            raise no_rows_because(self._empty_columns)
        if not self.n_samples:
            raise ValueError("The accumulator has no rows yet. Call update first.")
        total = self._total
        total = without_bases(total, spanned_bases(total))
        assert total.design is not None
        options = options.for_design(total.design)
        cure = "" if total.extended else _ROUGH_START_CURE
        return Fit(*solve_total([total], options, cure))

    def save(self, path: storage.FilePath) -> None:
        """Write the accumulator to a JSON file, atomically. `load` resumes it."""
        content = encode_accumulator(self._options, self._absorb, self._total)
        storage.write(path, "accumulator", content)

    def _resume(self, total: AnyTotal) -> "Accumulator":
        """Add rows that were loaded."""
        if isinstance(total, Total):
            total = resumed(total, self._options.intercept)
        return self._add(total)

    def __repr__(self) -> str:
        total = self._total
        features = total.design.layout.features if total.design else 0
        name = total.name if isinstance(total, PanelTotal) else self._absorb
        keys = "" if name is None else f", absorbing {name!r}"
        return f"<Accumulator of {total.rows:,} rows by {features} features{keys}>"

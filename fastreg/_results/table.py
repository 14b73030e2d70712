"""The results of many regressions."""

from functools import cached_property, partial, reduce
from typing import Literal, TypeAlias, get_args

import numpy as np

from .. import _display as display
from .._data.checks import check_choice
from .._data.containers import check_aligned
from .._data.keys import KeyColumn, Keys, listed_keys, read_keys, split_off_keys
from .._errors import AccuracyWarning, warn
from .._frozen import Frozen, read_only
from .._io import storage
from .._io.table import Kind, SavedTable, encode_table
from .._io.table_keys import RowLabels, SavedIndex, with_zones
from .._many import prediction
from .._many.estimable import AbsentLevels, blank_undetermined, blank_unseen
from .._many.estimates import NO_RANK, STATUSES, Estimates, Status
from .._many.stacks import flatten, name_row
from .._problem.problem import prepare_like
from .._problem.response import in_fitted_order
from .._source.design import Design
from .._source.source import Source
from .._types import Array, Data
from .inference.classical import EXACT
from .inference.reasons import ONLY_ROUNDING
from .unseen import set_aside

RaiseOrNan: TypeAlias = Literal["raise", "nan"]


def _caller(y: Data) -> str:
    return "predict" if y is ... else "residuals"


def _check_order(fitted: RowLabels | None, given: RowLabels, argument: str) -> None:
    if fitted is None or given.equals(fitted):
        return
    same_labels = given.isin(fitted).all() and fitted.isin(given).all()
    # Indexes in the same order are unequal too, if their dtypes or zones differ.
    if same_labels and not given.astype(object).equals(fitted.astype(object)):
        raise ValueError(
            f"{argument} has the index that was fitted, but in another order, so its rows could "
            "belong to the windows by label or by position. Pass "
            f"{argument}.loc[table.to_frame().index] for the first, or "
            f"{argument}.set_axis(table.to_frame().index) for the second."
        )


class FitTable(Frozen):
    """One fit for each group, layer of a stack, window or target. It is immutable.

    Where each fit has several targets, ``theta``, ``stderr``, ``tvalues``, ``pvalues``, ``r2`` and
    ``sigma`` gain a last axis.

    Attributes
    ----------
    theta, stderr, tvalues, pvalues : ndarray of shape (g, p)
    r2, sigma, n_samples : ndarray of shape (g,)
    df_resid : ndarray of shape (g,)
        ``n_samples`` less each fit's rank, as floats: NaN where there is no fit. Under
        ``half_life``, the part of the effective number of rows that the rank leaves.
    names : tuple of str
        One for each column of ``theta``.
    keys : ndarray of shape (g,)
        The sorted keys of groups, as a structured array if there are several columns of them.
        From `fit_each`, the names of a frame's targets. Otherwise the positions.
    status : ndarray of str, of shape (g,)
        ``"ok"``; ``"redundant"``, ``"inexact"`` or ``"redundant and inexact"`` where a single
        fit would warn; or ``"too few rows"``, where the results are NaN.

    Examples
    --------
    >>> table = fr.fit_groups([1, 2, 3, 1, 2, 3], [3, 5, 7, 1, 0, -1], list("aaabbb"))
    >>> table.predict([10, 10], ["b", "a"]).round(6)
    array([-8., 21.])
    """

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    n_samples: Array
    _design: Design
    _kind: Kind
    _estimates: Estimates
    _absent: AbsentLevels
    _keys: Keys | None
    _index: RowLabels | SavedIndex | None
    _series: int  # the groups that windows stay within

    def __init__(
        self,
        design: Design,
        kind: Kind,
        estimates: Estimates,
        counts: Array,
        absent: AbsentLevels,
        keys: Keys | None = None,
        index: RowLabels | SavedIndex | None = None,
        series: int = 1,
    ) -> None:
        vars(self).update(_design=design, _kind=kind, _estimates=estimates, _absent=absent)
        vars(self).update(_keys=keys, _index=index, _series=series)
        for name in ("theta", "stderr", "r2", "sigma"):
            vars(self)[name] = design.mirror(read_only(getattr(estimates, name)))
        vars(self)["n_samples"] = read_only(counts)

    def _arguments(self) -> SavedTable:
        fits = (self._design, self._kind, self._estimates, self.n_samples, self._absent)
        return SavedTable(*fits, self._keys, self._index, self._series)

    def __reduce__(self) -> tuple[type["FitTable"], tuple[object, ...]]:
        """The public arrays are views of the estimates, so those travel only once."""
        return FitTable, tuple(self._arguments())

    def __len__(self) -> int:
        return len(self.theta)

    @property
    def names(self) -> tuple[str, ...]:
        return self._design.names

    @cached_property
    def keys(self) -> Array:
        return read_only(np.arange(len(self)) if self._keys is None else self._keys.levels)

    @cached_property
    def status(self) -> Array:
        codes = self._estimates.status
        longest_needed = max(codes.max(), Status.TOO_FEW_ROWS)  # NumPy pads all to the longest
        return read_only(np.array(STATUSES[: longest_needed + 1])[codes])

    @cached_property
    def df_resid(self) -> Array:
        if len(self._estimates.freedom):
            return read_only(self._estimates.freedom)
        deficiency = self._estimates.deficiency
        freedom = (self.n_samples - len(self.names) + deficiency).clip(0)
        return read_only(np.where(deficiency == NO_RANK, np.nan, freedom))

    @cached_property
    def tvalues(self) -> Array:
        with np.errstate(all="ignore"):
            tvalues = self.theta / self.stderr
            only_rounding = self._only_rounding(np.abs(tvalues))
        if only_rounding.any():
            warn(f"{only_rounding.sum():,} t and p are NaN: {ONLY_ROUNDING}.", AccuracyWarning)
            tvalues[only_rounding] = np.nan
        return read_only(tvalues)

    def _only_rounding(self, t: Array) -> Array:
        """As `Inference.only_rounding`, with the largest t standing for the spread of y."""
        eps = np.finfo(float).eps
        relative = np.full(len(self.names), EXACT)
        relative[: int(self._design.intercept)] = eps
        t = np.moveaxis(t, 1, 0)
        reach = reduce(np.fmax, (each * own for each, own in zip(relative, t, strict=True)))
        is_exact = (self.df_resid <= reach.T**2).T
        if not is_exact.any():
            return is_exact
        size = np.abs(np.moveaxis(self.theta, 1, 0))
        is_small = np.where(np.isinf(reach), size <= eps * np.fmax.reduce(size), t <= reach)
        return np.moveaxis(is_exact & is_small, 0, 1) & ~np.isnan(self.stderr)

    @cached_property
    def pvalues(self) -> Array:
        from scipy.special import stdtr

        return read_only(2 * stdtr(self.df_resid, -np.abs(self.tvalues.T)).T)

    @cached_property
    def _row_labels(self) -> RowLabels | None:
        return self._index.restore() if isinstance(self._index, SavedIndex) else self._index

    def _check_length(self, length: int) -> None:
        if length != len(self):
            raise ValueError(f"X has length {length} but there are {len(self)} fits.")

    def _screen(self, out: Array, source: Source, fits: Array | None, unseen: RaiseOrNan) -> Array:
        blank_unseen(out, self._absent, source, fits, allowed=unseen == "nan")
        blank_undetermined(out, self._estimates, source, fits, quietly=unseen == "nan")
        return out

    def _by_own_fit(self, source: Source, fits: Array, unseen: RaiseOrNan) -> Array:
        source, unseen_rows = set_aside(source, unseen)
        if unseen_rows is not None:
            fits = np.where(unseen_rows, -1, fits)
        out = prediction.by_own_fit(self._estimates, source, fits, self._design.drop)
        return self._screen(out, source, fits, unseen)

    def _apply_targets(self, X: Data, y: Data, unseen: RaiseOrNan) -> Array:
        names = None if self._keys is None else self._keys.levels
        source, unseen_rows = set_aside(prepare_like(self._design, X), unseen)
        out = prediction.by_every_fit(self._estimates, source, y, names, self._design.drop)
        if unseen_rows is not None:
            out[unseen_rows] = np.nan
        return self._screen(out, source, None, unseen)

    def _apply_groups(self, keys: Keys, X: Data, y: Data, by: Data, unseen: RaiseOrNan) -> Array:
        if by is None:
            raise ValueError(f"{_caller(y)} needs by=, the key of each row.")
        whole, features = split_off_keys(X, by)
        source = prepare_like(self._design, features, y)
        check_aligned(whole, source.origin.y)
        row_keys = read_keys(by, whole, source.origin.y)
        fits = keys.find(row_keys, self._design.drop, allow_unseen=unseen == "nan")
        return self._by_own_fit(source, fits, unseen)

    def _apply_stack(self, X: Data, y: Data, unseen: RaiseOrNan) -> Array:
        rows, shape = flatten(X, "X")
        layers, length = shape
        if y is not ...:
            y = flatten(y, "y", shape)[0]
        source = prepare_like(self._design, rows, y)
        source.name_row = partial(name_row, length)
        self._check_length(layers)
        fits = np.repeat(np.arange(layers), length)
        out = self._by_own_fit(source, fits, unseen)
        return out.reshape(layers, length, out.shape[1])

    def _apply_windows(self, X: Data, y: Data, by: Data, unseen: RaiseOrNan) -> Array:
        whole, features = split_off_keys(X) if by is None else split_off_keys(X, by)
        source = prepare_like(self._design, features, y)
        targets = source.origin.y
        check_aligned(whole, targets)
        self._check_length(source.rows)
        labelled = targets if whole.index is None and targets is not None else whole
        if labelled.index is not None:
            _check_order(self._row_labels, labelled.index, labelled.argument)
        return self._by_own_fit(source, np.arange(source.rows), unseen)

    def _apply(self, X: Data, y: Data, by: Data, unseen: RaiseOrNan) -> Array:
        """The residuals or, if ``y`` is ``...``, the predictions."""
        check_choice("unseen", unseen, get_args(RaiseOrNan))
        design = self._design
        if self._kind != "stacks":
            by = listed_keys(X, by)
            X = in_fitted_order(design, X)
        if self._kind == "groups" and self._keys is not None:
            return design.mirror(self._apply_groups(self._keys, X, y, by, unseen))
        if self._kind == "windows":
            return design.mirror(self._apply_windows(X, y, by, unseen))
        if by is not None:
            raise ValueError(f"{_caller(y)} takes no by= for {self._kind}, which have no groups.")
        if self._kind == "stacks":
            return design.mirror(self._apply_stack(X, y, unseen))
        return self._apply_targets(X, y, unseen)

    def predict(self, X: Data, by: Data = None, *, unseen: RaiseOrNan = "raise") -> Array:
        """Apply to each row its own fit. Where that fit is NaN, so is the prediction.

        A row that a redundant fit does not determine is NaN too, with a `CollinearityWarning`.

        Parameters
        ----------
        X : array-like or frame
            Of shape (m, n) for groups and targets, (g, m, n) for a stack, and a row for each
            window, in the order that was fitted.
        by : array-like, or names of columns of X
            Each row's key, for groups only.
        unseen : {"raise", "nan"}
            What a row gets if its key was not fitted, or if it has a category's level that its
            own fit never had. With ``"nan"``, an undetermined row gives no warning.

        Returns
        -------
        ndarray of shape (m,), or (g, m) for a stack
            From `fit_each`, every fit is applied to every row, and the shape is (m, g).
        """
        return self._apply(X, ..., by, unseen)

    def residuals(
        self, X: Data, y: Data, by: Data = None, *, unseen: RaiseOrNan = "raise"
    ) -> Array:
        """``y`` minus the predictions for ``X``, in the shape that `predict` gives.

        A missing value is an error or, if the fits had ``missing="drop"``, gives NaN.

        Parameters
        ----------
        X, by, unseen
            As for `predict`.
        y : array-like or frame
            Of shape (m,) or (m, k); (g, m) or (g, m, k) for a stack; and (m, g) from `fit_each`.
            A frame's targets are matched by name.

        Examples
        --------
        >>> table = fr.fit_groups([1, 2, 3, 1, 2, 3], [3, 5, 7, 1, 0, -1], list("aaabbb"))
        >>> table.residuals([10, 10], [-7, 19], ["b", "a"]).round(6)
        array([ 1., -2.])
        """
        return self._apply(X, y, by, unseen)

    def _numbers(self) -> list[tuple[str, Array]]:
        estimates = self._estimates
        numbers = []
        for t, target in enumerate(self._design.targets or ("",)):
            start = f"{target}:" if target else ""
            for label, values in (("", estimates.theta), ("stderr_", estimates.stderr)):
                for j, name in enumerate(self.names):
                    numbers.append((start + label + name, values[:, j, t]))
            numbers.append((start + "r2", estimates.r2[:, t]))
            numbers.append((start + "sigma", estimates.sigma[:, t]))
        return numbers

    def to_frame(self, prefix: str = "") -> Data:
        """A row for each fit: keys, ``theta`` by name, ``stderr_<name>``, and the other arrays.

        Several targets put ``<target>:`` before their columns. The frame is of the library that
        the data came in, and pandas for arrays. Windows keep a pandas index. The numbers of a
        row that was not fitted are null, or NaN in pandas.

        Parameters
        ----------
        prefix : str, default ""
            Put before every name but the keys', so that the frame can be joined to the data.

        Examples
        --------
        >>> table = fr.fit_groups([1, 2, 3, 1, 2, 3], [3, 5, 7, 1, 0, -1], list("aaabbb"))
        >>> list(table.to_frame(prefix="fit_").columns[:3])
        ['key', 'fit_intercept', 'fit_x1']
        """
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be text; got {prefix!r}.")
        columns: list[tuple[str, Array | KeyColumn]] = []
        if self._keys is not None:
            columns += with_zones(self._keys, self._design.backend).frame_columns()
        unfitted = np.isnan(self._estimates.theta[:, 0, 0])
        has_nulls = unfitted.any() and self._design.backend not in (None, "pandas")
        for name, values in self._numbers():
            column = np.ma.MaskedArray(values.copy(), unfitted) if has_nulls else values.copy()
            columns.append((prefix + name, column))
        columns.append((prefix + "n_samples", self.n_samples.copy()))
        columns.append((prefix + "status", self.status.copy()))
        frame = display.to_frame(columns, self._design.backend)
        return frame if self._index is None else frame.set_axis(self._row_labels)

    def save(self, path: storage.FilePath) -> None:
        """Write the table to a JSON file, atomically. `load` reads it back, with every digit.

        Examples
        --------
        >>> fr.fit_groups([1, 2, 3, 1, 2, 3], [3, 5, 7, 1, 0, -1], list("aaabbb")).save("fits.json")
        >>> fr.load("fits.json").predict([10], ["a"]).round(6)
        array([21.])
        """
        table = self._arguments()._replace(row_labels=self._row_labels)
        storage.write(path, "table", encode_table(table))

    def __repr__(self) -> str:
        counts = np.bincount(self._estimates.status, minlength=len(STATUSES))
        found = zip(counts, STATUSES, strict=True)
        tally = ", ".join(f"{count:,} {status}" for count, status in found if count)
        return f"<FitTable of {len(self):,} {self._kind} by {len(self.names)} parameters: {tally}>"

"""The results of many regressions."""

from functools import cached_property
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from .._errors import FastregWarning, warn
from .._inputs.design import Design
from .._inputs.keys import KeyColumn, Keys, read_keys, split_off_keys
from .._inputs.prepare import prepare_like
from .._inputs.source import Source
from .._inputs.stacks import flatten
from .._moments.estimates import Estimates
from .._types import Array, Data
from . import display
from .frozen import Frozen, read_only
from .status import STATUSES, Status

Kind: TypeAlias = Literal["groups", "stacks", "windows", "targets"]


class RowLabels(Protocol):
    """A pandas index."""

    def equals(self, other: "RowLabels") -> bool: ...

    def isin(self, other: "RowLabels") -> Array: ...


class Columns(NamedTuple):
    """A table's arrays in the pickles of version 0.1.0, which look for this name here."""

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    status: Array


def _warn_if_reordered(fitted: RowLabels | None, given: RowLabels | None) -> None:
    if fitted is None or given is None or given.equals(fitted):
        return
    if given.isin(fitted).all() and fitted.isin(given).all():
        warn(
            "X has the index that was fitted, but in another order, and row i is predicted by "
            "window i whatever its label. Put the rows in the order that was fitted, as with "
            "X.loc[table.to_frame().index], or pass X.to_numpy() to pair them by position.",
            FastregWarning,
        )


class FitTable(Frozen):
    """One fit for each group, layer of a stack, window or target. It is immutable.

    Where each fit has several targets, ``theta``, ``stderr``, ``r2`` and ``sigma`` gain a last
    axis.

    Attributes
    ----------
    theta, stderr : ndarray of shape (g, p)
    r2, sigma, n_samples : ndarray of shape (g,)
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
    _keys: Keys | None
    _index: RowLabels | None

    def __init__(
        self,
        design: Design,
        kind: Kind,
        estimates: Estimates | Columns,
        counts: Array,
        keys: Keys | None = None,
        index: RowLabels | None = None,
    ) -> None:
        if isinstance(estimates, Columns):
            estimates = Estimates(*estimates, remainder=np.zeros_like(estimates.r2))
        vars(self).update(
            _design=design, _kind=kind, _estimates=estimates, _keys=keys, _index=index
        )
        for name in ("theta", "stderr", "r2", "sigma"):
            vars(self)[name] = design.mirror(read_only(getattr(estimates, name)))
        vars(self)["n_samples"] = read_only(counts)

    def __reduce__(self) -> tuple[type["FitTable"], tuple[object, ...]]:
        fits = (self._design, self._kind, self._estimates, self.n_samples)
        return FitTable, (*fits, self._keys, self._index)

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

    def _check_length(self, length: int) -> None:
        if length != len(self):
            raise ValueError(f"X has length {length} but there are {len(self)} fits.")

    def _by_own_fit(self, source: Source, fits: Array) -> Array:
        from .._passes.compiled.many.predictions import by_own_fit  # which imports Numba

        return by_own_fit(self._estimates, source, fits, self._design.drop)

    def _by_every_fit(self, source: Source) -> Array:
        from .._passes.compiled.many.predictions import by_every_fit

        return by_every_fit(self._estimates, source, self._design.drop)

    def _predict_groups(self, keys: Keys, X: Data, by: Data) -> Array:
        if by is None:
            raise ValueError("predict needs by=, the key of each row.")
        whole, features = split_off_keys(X, by)
        source = prepare_like(self._design, features)
        fits = keys.find(read_keys(by, whole), self._design.drop)
        return self._by_own_fit(source, fits)

    def _predict_stack(self, X: Data) -> Array:
        rows, (layers, length) = flatten(X, "X")
        source = prepare_like(self._design, rows)
        self._check_length(layers)
        fits = np.repeat(np.arange(layers), length)
        out = self._by_own_fit(source, fits)
        return out.reshape(layers, length, out.shape[1])

    def _predict_windows(self, X: Data, by: Data) -> Array:
        whole, features = split_off_keys(X) if by is None else split_off_keys(X, by)
        source = prepare_like(self._design, features)
        self._check_length(source.rows)
        _warn_if_reordered(self._index, whole.index)
        return self._by_own_fit(source, np.arange(source.rows))

    def predict(self, X: Data, by: Data = None) -> Array:
        """Apply to each row its own fit. Where that fit is NaN, so is the prediction.

        Parameters
        ----------
        X : array-like or frame
            Of shape (m, n) for groups and targets, (g, m, n) for a stack, and a row for each
            window, in the order that was fitted.
        by : array-like, or names of columns of X
            Each row's key, for groups only. A key that was not fitted is an error.

        Returns
        -------
        ndarray of shape (m,), or (g, m) for a stack
            From `fit_each`, every fit is applied to every row, and the shape is (m, g).
        """
        design = self._design
        if self._kind == "groups" and self._keys is not None:
            return design.mirror(self._predict_groups(self._keys, X, by))
        if self._kind == "windows":
            return design.mirror(self._predict_windows(X, by))
        if by is not None:
            raise ValueError(f"predict takes no by= for {self._kind}, which have no groups.")
        if self._kind == "stacks":
            return design.mirror(self._predict_stack(X))
        return self._by_every_fit(prepare_like(design, X))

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
            columns += self._keys.frame_columns()
        unfitted = np.isnan(self._estimates.theta[:, 0, 0])
        has_nulls = unfitted.any() and self._design.backend not in (None, "pandas")
        for name, values in self._numbers():
            column = np.ma.MaskedArray(values.copy(), unfitted) if has_nulls else values.copy()
            columns.append((prefix + name, column))
        columns.append((prefix + "n_samples", self.n_samples.copy()))
        columns.append((prefix + "status", self.status.copy()))
        frame = display.to_frame(columns, self._design.backend)
        return frame if self._index is None else frame.set_axis(self._index)

    def __repr__(self) -> str:
        counts = np.bincount(self._estimates.status, minlength=len(STATUSES))
        found = zip(counts, STATUSES, strict=True)
        tally = ", ".join(f"{count:,} {status}" for count, status in found if count)
        return f"<FitTable of {len(self):,} {self._kind} by {len(self.names)} parameters: {tally}>"

"""The results of many regressions."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._inputs.design import Design
from .._inputs.faults import chunks, raise_on_non_finite
from .._inputs.keys import read_keys, split_off_keys
from .._inputs.prepare import prepare_like
from .._inputs.stacks import flatten
from .._types import Array, Data
from . import display
from .frozen import Frozen, read_only

STATUSES = ("ok", "redundant", "inexact", "too few rows")
OK, HAS_REDUNDANCY, IS_INEXACT, TOO_FEW = range(4)


class Columns(NamedTuple):
    """A table's arrays. The first four have a last axis over the targets."""

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    status: Array


class FitTable(Frozen):
    """One fit for each group, layer of a stack, or window. It is immutable.

    With several targets, ``theta``, ``stderr``, ``r2`` and ``sigma`` gain a last axis.

    Attributes
    ----------
    theta, stderr : ndarray of shape (g, p)
    r2, sigma, n_samples : ndarray of shape (g,)
    names : tuple of str
        One for each column of ``theta``.
    keys : ndarray of shape (g,)
        The sorted keys of groups, as a structured array if there are several columns of them.
        For stacks and windows, the positions.
    status : ndarray of str, of shape (g,)
        ``"ok"``; ``"redundant"`` or ``"inexact"`` where a single fit would warn; or
        ``"too few rows"``, where the results are NaN.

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
    _kind: str
    _columns: Columns
    _keys: Any
    _index: Any

    def __init__(
        self, design: Design, kind: str, columns: Columns, counts: Array, keys: Any, index: Any
    ) -> None:
        vars(self).update(_design=design, _kind=kind, _columns=columns, _keys=keys, _index=index)
        for name in ("theta", "stderr", "r2", "sigma"):
            vars(self)[name] = design.mirror(read_only(getattr(columns, name)))
        vars(self)["n_samples"] = read_only(counts)

    def __reduce__(self) -> tuple[Any, ...]:
        return FitTable, (
            self._design,
            self._kind,
            self._columns,
            self.n_samples,
            self._keys,
            self._index,
        )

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
        return read_only(np.array(STATUSES)[self._columns.status])

    def predict(self, X: Data, by: Data = None) -> Array:
        """Apply to each row its own fit. Where that fit is NaN, so is the prediction.

        Parameters
        ----------
        X : array-like or frame
            Of shape (m, n) for groups, (g, m, n) for a stack, and a row for each window.
        by : array-like, or names of columns of X
            Each row's key, for groups only. A key that was not fitted is an error.

        Returns
        -------
        ndarray of shape (m,), or (g, m) for a stack
        """
        if self._kind == "groups" and by is None:
            raise ValueError("predict needs by=, the key of each row.")
        if self._kind == "stacks" and by is not None:
            raise ValueError("predict takes no by= for a stack: layer i uses fit i.")
        shape: tuple[int, ...] = (-1,)
        if self._kind == "stacks":
            X, shape = flatten(X, "X")
        elif by is not None:
            whole, X = split_off_keys(X, by)
        source = prepare_like(self._design, X)
        if self._kind == "groups":
            fits = self._keys.find(read_keys(by, whole), self._design.drop)
        else:
            count = shape[0] if self._kind == "stacks" else source.rows
            if count != len(self):
                raise ValueError(f"X has length {count} but there are {len(self)} fits.")
            fits = np.repeat(np.arange(count), source.rows // count)
        theta, n = self._columns.theta, source.features
        out = np.empty((source.rows, theta.shape[2]))
        for start, stop in chunks(source, 2**16):
            (panel, _, finite), own = source.panel(start, stop), theta[fits[start:stop]]
            if not finite:
                rows = source.replace(source.inputs, [], None, self._design.drop)
                raise_on_non_finite(rows.take(slice(start, stop)), droppable=False)
            out[start:stop] = np.einsum("rj,rjk->rk", panel[:, :n], own[:, -n:])
            out[start:stop] += own[:, 0] if self._design.intercept else 0.0
        out[fits < 0] = np.nan
        return self._design.mirror(out.reshape(*shape, theta.shape[2]))

    def to_frame(self) -> Any:
        """A row for each fit: keys, ``theta`` by name, ``stderr_<name>``, and the other arrays.

        Several targets put ``<target>:`` before their columns. The frame is of the library that
        the data came in, and pandas for arrays. Windows keep a pandas index.
        """
        columns = [] if self._keys is None else self._keys.named_columns()
        theta, stderr, r2, sigma, _ = self._columns
        for t, target in enumerate(self._design.targets or ("",)):
            prefix = target and f"{target}:"
            for label, values in (("", theta), ("stderr_", stderr)):
                columns += [
                    (prefix + label + name, values[:, j, t]) for j, name in enumerate(self.names)
                ]
            columns += [(prefix + "r2", r2[:, t]), (prefix + "sigma", sigma[:, t])]
        columns += [("n_samples", self.n_samples), ("status", self.status)]
        frame = display.to_frame([(name, v.copy()) for name, v in columns], self._design.backend)
        return frame if self._index is None else frame.set_axis(self._index)

    def __repr__(self) -> str:
        counts = zip(np.bincount(self._columns.status, minlength=4), STATUSES, strict=True)
        tally = ", ".join(f"{count:,} {status}" for count, status in counts if count)
        return f"<FitTable of {len(self):,} {self._kind} by {len(self.names)} parameters: {tally}>"

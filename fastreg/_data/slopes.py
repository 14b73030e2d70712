"""`Slopes` in ``absorb=``: keys whose levels each have slopes on some variables too."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array, Data
from .columns import Columns, Pick, PickedColumns, near_miss
from .containers import as_columns, check_aligned
from .keys import JoinedKeys, key_columns


def _names_or_data(given: Data) -> Sequence[Data]:
    is_names = isinstance(given, (list, tuple)) and all(isinstance(one, str) for one in given)
    return given if is_names and given else [given]


class Slopes:
    """For ``absorb=``: each level of a key has its own intercept, and its own slopes.

    The fit is that with every level's dummy, and its product with each of the columns. In a
    formula, ``Slopes("firm", "t")`` is ``| firm[t]``.

    Parameters
    ----------
    key : str or array-like of shape (m,)
        The name of a column of X, ``"a:b"`` for the pairs of two, or a key for each row.
    *columns : str or array-like of shape (m,) or (m, q)
        Numbers, or the names of columns of X, which are then not features.

    Examples
    --------
    >>> X = {"x": [0, 1, 0, 0, 0, 0, 2, 0], "t": [0, 1, 2, 3] * 2, "firm": list("aaaabbbb")}
    >>> fit = fr.fit(X, [0, 4, 2, 3, 9, 7, 11, 3], absorb=fr.Slopes("firm", "t"))
    >>> fit.coef.round(6)
    array([3.])
    >>> round(fit.effects["firm"].slopes["t"]["b"], 6)
    -2.0
    """

    def __init__(self, key: Data, *columns: Data) -> None:
        if not columns:
            raise TypeError('Slopes takes a key and at least one column: Slopes("firm", "t").')
        for given in (key, *columns):
            if given is None or isinstance(given, (int, float, np.number, Slopes)):
                raise TypeError(
                    f"Slopes takes names of columns of X, or a value for each row; got {given!r}."
                )
        self.key = key
        self.columns = tuple(one for given in columns for one in _names_or_data(given))

    def __repr__(self) -> str:
        given = (self.key, *self.columns)
        return f"Slopes({', '.join(repr(x) if isinstance(x, str) else '...' for x in given)})"


def names_or_places(own: Sequence[str], word: str) -> list[str]:
    """Columns' own names. One that has none, or shares it, is the ``word`` and its place."""
    by_place = [word] if len(own) == 1 else [f"{word}{j + 1}" for j in range(len(own))]
    names = [name if name and own.count(name) == 1 else by_place[j] for j, name in enumerate(own)]
    return names if len(set(names)) == len(names) else by_place


class SetColumns(NamedTuple):
    """Where one set of effects finds its keys, and the variables that it has slopes on."""

    keys: tuple[Columns, int]
    variables: Sequence[Pick] = ()

    @property
    def variable_names(self) -> tuple[str, ...]:
        own = [str(data.labels[j]) if data.labels else "" for data, j in self.variables]
        return tuple(names_or_places(own, "slope"))

    def read_variables(self) -> Array:
        """Of shape (variables, rows), with NaN for what is missing."""
        rows = self.keys[0].shape[0]
        values = np.empty((len(self.variables), rows))
        for own, (data, j) in zip(values, self.variables, strict=True):
            try:
                own[:] = data.parts([j])[0][0:rows][:, 0]
            except TypeError as error:  # its own cure is meant for features
                raise TypeError(
                    f"{data.where(j)} must hold numbers, for levels to have slopes on it. Convert "
                    "it first: dates to days or years since some start, for example."
                ) from error
        return values


def has_slopes(absorb: Data) -> bool:
    if isinstance(absorb, (list, tuple)):  # which may be millions of keys, and then has none
        return any(isinstance(piece, Slopes) for piece in absorb[:100])
    return isinstance(absorb, Slopes)


def refuse_slopes(absorb: Data) -> None:
    """For batches and partitions."""
    if has_slopes(absorb):
        raise ValueError(
            "Batches and partitions do not take fr.Slopes. Use fr.fit on all the rows or, for few "
            'levels, expand=fr.Terms("C(firm):t").'
        )


def _pieces(absorb: Data) -> Sequence[Data]:
    return absorb if has_slopes(absorb) and not isinstance(absorb, Slopes) else [absorb]


def named_in(absorb: Data, X: Columns) -> list[Data]:
    """The keys, and the variables that are given by name: all that are no features."""
    named = []
    for piece in _pieces(absorb):
        if isinstance(piece, Slopes):
            named += [piece.key, *(_name(x, X) for x in piece.columns if isinstance(x, str))]
        else:
            named.append(piece)
    return named


def _name(name: str, X: Columns) -> str:
    labels = X.labels if X.by_name and X.labels else ()
    if name not in labels:
        raise ValueError(
            f"X has no column {name!r} for Slopes.{near_miss(name, labels)} Name one, or pass a "
            "number for each row."
        )
    return name


def _variables(slopes: Slopes, X: Columns, y: Columns | None) -> list[Pick]:
    picks = []
    for given in slopes.columns:
        if isinstance(given, str):
            picks.append(Pick(X, (X.labels or ()).index(_name(given, X))))
        else:
            data = as_columns(given, "Slopes")
            check_aligned(X, y, data)
            if isinstance(data, PickedColumns):  # a formula's, which are X's own
                picks += data.picks
            else:
                picks += [Pick(data, j) for j in range(data.shape[1])]
    if not picks:
        raise ValueError("Slopes has no columns of numbers. Pass at least one.")
    return picks


def _merged(sets: Sequence[SetColumns]) -> list[SetColumns]:
    """One set for each column of keys, with all its variables once."""
    merged: dict[object, SetColumns] = {}
    for keys, variables in sets:
        same = frozenset(keys[0].places) if isinstance(keys[0], JoinedKeys) else keys
        first = merged.get(same, SetColumns(keys))
        merged[same] = first._replace(variables=list(dict.fromkeys([*first.variables, *variables])))
    return list(merged.values())


def set_columns(absorb: Data, X: Columns, y: Columns | None = None) -> list[SetColumns]:
    """The sets of effects that ``absorb=`` gives."""
    sets: list[SetColumns] = []
    for piece in _pieces(absorb):
        if not isinstance(piece, Slopes):
            sets += map(SetColumns, key_columns(piece, X, "absorb", y))
            continue
        keys = key_columns(piece.key, X, "absorb", y)
        if len(keys) > 1:
            raise ValueError(
                f"Slopes takes one column of keys; got {len(keys)}. Give each its own Slopes, or "
                'name their pairs as "a:b".'
            )
        sets.append(SetColumns(keys[0], _variables(piece, X, y)))
    return _merged(sets) if has_slopes(absorb) else sets

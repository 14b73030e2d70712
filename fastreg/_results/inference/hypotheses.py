"""Read a linear hypothesis, in any of the forms that `Fit.test` takes, or a combination."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._data.checks import check_numbers
from ..._data.columns import near_miss
from ..._errors import listing
from ..._source.design import Design
from ..._types import Array, Data


class Hypothesis(NamedTuple):
    """That ``matrix @ theta == values``."""

    matrix: Array  # (restrictions, p)
    values: Array  # (restrictions, k)


def _groups(design: Design) -> dict[str, list[int]]:
    """The names that stand for several features, and those features' places in ``theta``."""
    layout = design.layout
    groups: dict[str, list[int]] = {}
    for place, term in enumerate(layout.terms or (), start=int(design.intercept)):
        names = [] if term.group is None else [term.group]
        if term.level is not None:
            column, _ = term.factors[0]
            names.append(layout.column_name(column))
        for name in dict.fromkeys(names):
            groups.setdefault(name, []).append(place)
    return groups


def _spelling(term: str) -> list[str]:
    """What stays of a formula's term when it is spaced, quoted or ordered in another way."""
    return sorted("".join(term.split()).replace('"', "'").split(":"))


def _is_base_level(design: Design, name: str) -> bool:
    """Whether this would be a coefficient's name, if it had another of a category's levels."""
    names = set(design.names)
    spellings = ("={}", "={}"), ("[{}]", "[{}]"), ("[T.{}]", "[T.{}]"), ("[{}]", "[T.{}]")
    for levels, (given, fitted) in product(design.layout.levels.values(), spellings):
        for level in levels:
            before, found, after = name.rpartition(given.format(level))
            siblings = (before + fitted.format(other) + after for other in levels)
            is_absent = found and before + fitted.format(level) + after not in names
            if is_absent and not names.isdisjoint(siblings):
                return True
    return False


def places_named(design: Design, name: str) -> list[int]:
    """The places in ``theta`` that a name stands for: a coefficient's own, or a whole group."""
    names = design.names
    if names.count(name) > 1:
        raise ValueError(f"Several coefficients are called {name!r}. Rename the columns.")
    if name in names:
        return [names.index(name)]
    groups = _groups(design)
    if name in groups:
        return groups[name]
    alike = [group for group in groups if _spelling(group) == _spelling(name)]
    if len(alike) == 1:
        return groups[alike[0]]
    if any(keys.name == name for keys in design.absorbed):
        raise ValueError(
            f"{name!r} was absorbed, so it has no coefficients. Pass it to OneHot instead."
        )
    if _is_base_level(design, str(name)):
        raise ValueError(
            f"{name!r} is a base level, so it has no coefficient: it is 0, and the other levels "
            "are differences from it. Leave it out."
        )
    known = list(dict.fromkeys([*groups, *names]))
    hint = near_miss(name, known)
    if not hint and "=" in str(name):
        hint = " Equations are not read: pass a dict from names to values, or a matrix."
    raise ValueError(
        f"The fit has no coefficient or category {name!r}.{hint} It has {listing(known)}."
    )


def _text_labels(data: Data) -> list[str]:
    """The names in a dict or a pandas series."""
    labels = data.keys() if hasattr(data, "keys") and not hasattr(data, "columns") else ()
    return [label for label in labels if isinstance(label, str)]


def _by_label(values: Data, names: Sequence[str]) -> Data:
    """Labelled values in the order of some names. Others are taken to be in it."""
    labels = _text_labels(values)
    if not labels:
        return values
    if sorted(labels) != sorted(names):
        raise ValueError(
            f"The values are labelled {listing(labels)}, but are needed for {listing(names)}. "
            "Relabel them, or pass a list."
        )
    return [values[name] for name in names]


def _for_each_target(design: Design, name: str, value: Data) -> Array:
    targets = design.targets or ("y",)
    numbers = check_numbers(f"The value of {name!r}", _by_label(value, targets))
    if numbers.shape not in ((), (1,), (len(targets),)):
        several = f", or one for each of the {len(targets)} targets" if design.targets else ""
        raise ValueError(
            f"The value of {name!r} must be one number{several}; got shape {numbers.shape}."
        )
    return np.broadcast_to(numbers, len(targets))


def _values(values: Data, rows: int, targets: int) -> Array:
    numbers = check_numbers("values", 0.0 if values is None else values)
    if numbers.shape not in ((), (rows,), (rows, 1), (rows, targets)):
        by_target = f", or have shape ({rows}, {targets})" if targets > 1 else ""
        raise ValueError(
            f"values must be one number, or one for each of the {rows} names or rows{by_target}; "
            f"got shape {numbers.shape}."
        )
    return np.zeros((rows, targets)) + (numbers[:, None] if numbers.ndim == 1 else numbers)


def _of_names(design: Design, names: list[str], values: Array) -> Hypothesis:
    groups = [places_named(design, name) for name in names]
    places = np.concatenate(groups)
    matrix = np.zeros((len(places), len(design.names)))
    matrix[np.arange(len(places)), places] = 1.0
    return Hypothesis(matrix, values.repeat([len(group) for group in groups], axis=0))


def _of_frame(design: Design, frame: Data) -> Array:
    """A frame's columns go by name, and those that it lacks are zero."""
    matrix = np.zeros((len(frame), len(design.names)))
    for name in _frame_names(frame):
        weights = check_numbers("The hypothesis", frame[name])
        matrix[:, places_named(design, name)] += weights[:, None]
    return matrix


def _frame_names(data: Data) -> list[str]:
    labels = getattr(data, "column_names", getattr(data, "columns", ()))
    return [label for label in labels if isinstance(label, str)]


def _matrix(design: Design, given: Data) -> Array:
    if _frame_names(given):
        return _of_frame(design, given)
    if _text_labels(given):
        raise TypeError(
            "A labelled series could be values or one row of a matrix. Pass dict(series) for "
            "the first, or series.to_frame().T for the second."
        )
    matrix = np.atleast_2d(check_numbers("A hypothesis that is not all names", given))
    names = design.names
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise ValueError(
            f"The hypothesis must be names, or a matrix with a column for each of the "
            f"{len(names)} coefficients {listing(names)}; got shape {matrix.shape}."
        )
    return matrix


def _is_flat(given: Data) -> bool:
    try:
        return not _frame_names(given) and np.ndim(given) < 2
    except ValueError:
        raise ValueError(
            "The rows of the hypothesis differ in length. Pass a matrix with a column for each "
            "coefficient, and any values as a second argument."
        ) from None


def read_combination(design: Design, given: Data) -> Array:
    """The weight of each entry of ``theta``."""
    if isinstance(given, Mapping) or _text_labels(given):
        weights = np.zeros(len(design.names))
        for name, value in given.items():
            weight = check_numbers(f"The weight of {name!r}", value)
            if weight.ndim:
                raise ValueError(
                    f"The weight of {name!r} must be one number; got shape {weight.shape}."
                )
            weights[places_named(design, str(name))] += weight
    else:
        usage = (
            'combine takes a dict from names to weights, such as {"a": 1, "b": -1}, or a number '
            f"for each of the {len(design.names)} coefficients {listing(design.names)}."
        )
        if np.asarray(given).dtype.kind not in "biuf":
            raise TypeError(usage)
        weights = check_numbers("The weights", given)
        if weights.shape != (len(design.names),):
            raise ValueError(f"{usage} Got shape {weights.shape}.")
    if not weights.any():
        raise ValueError("The combination is empty. Give some coefficient a weight other than 0.")
    return weights


def read_hypothesis(design: Design, given: Data, values: Data) -> Hypothesis:
    targets = len(design.targets or "y")
    if isinstance(given, Mapping):
        if values is not None:
            raise ValueError("A dict holds its own values. Leave values out.")
        values = [_for_each_target(design, name, value) for name, value in given.items()]
        given = [str(name) for name in given]
    if isinstance(given, str):
        given = [given]
    if _is_flat(given) and isinstance(given, Iterable):
        items = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
        if not items:
            raise ValueError("The hypothesis is empty. Pass at least one name or row.")
        if all(isinstance(item, str) for item in items):
            return _of_names(design, items, _values(_by_label(values, items), len(items), targets))
    matrix = _matrix(design, given)
    return Hypothesis(matrix, _values(values, len(matrix), targets))

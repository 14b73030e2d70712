"""Read a linear hypothesis, in any of the forms that `Fit.test` takes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from .._errors import listing
from .._inputs.checks import check_numbers
from .._inputs.columns import near_miss
from .._inputs.design import Design
from .._types import Array, Data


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
    known = [*groups, *names]
    raise ValueError(
        f"The fit has no coefficient or category {name!r}.{near_miss(name, known)} "
        f"It has {listing(known)}."
    )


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
    if hasattr(given, "keys") and any(isinstance(label, str) for label in given.keys()):  # noqa: SIM118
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


def read_hypothesis(design: Design, given: Data, values: Data) -> Hypothesis:
    targets = len(design.targets or "y")
    if isinstance(given, Mapping):
        if values is not None:
            raise ValueError("A dict holds its own values. Leave values out.")
        values = [np.broadcast_to(value, targets) for value in given.values()]
        given = [str(name) for name in given]
    if isinstance(given, str):
        given = [given]
    is_flat = not _frame_names(given) and np.ndim(given) < 2
    if is_flat and isinstance(given, Iterable):
        items = list(given)
        if not items:
            raise ValueError("The hypothesis is empty. Pass at least one name or row.")
        if all(isinstance(item, str) for item in items):
            return _of_names(design, items, _values(values, len(items), targets))
    matrix = _matrix(design, given)
    return Hypothesis(matrix, _values(values, len(matrix), targets))

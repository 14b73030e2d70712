"""Several fits' coefficients, lined up by name, for tables and pictures."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._data.columns import near_miss
from .._errors import listing
from .._source.program import Term
from .._types import Array, Data
from .fit import Fit
from .inference.hypotheses import places_named
from .summary import kind_of_errors

Fits: TypeAlias = Fit | Iterable[Fit] | Mapping[Data, Fit]
Key: TypeAlias = tuple[str, int]  # a coefficient's name, and how many of its fit had it before


@dataclass(frozen=True, eq=False)
class Model:
    """One target of one fit."""

    label: str
    fit: Fit
    target: int

    @cached_property
    def places(self) -> dict[Key, int]:
        seen: Counter[str] = Counter()
        places = {}
        for place, name in enumerate(self.fit.names):
            places[name, seen[name]] = place
            seen[name] += 1
        return places

    @property
    def theta(self) -> Array:
        return self.fit._model.estimates.theta[:, self.target]

    @property
    def stderr(self) -> Array:
        if not self.fit._is_direct:
            return np.full(len(self.theta), np.nan)
        return self.fit._inference.stderr[:, self.target]

    @property
    def pvalues(self) -> Array:
        return self.fit._inference.pvalues[:, self.target] if self.has_errors else self.stderr

    def margins(self, level: float) -> Array:
        """How far each coefficient's interval reaches on each side."""
        if not self.fit._is_direct:
            return self.stderr
        return self.fit._inference.margins(level)[:, self.target]

    @property
    def has_errors(self) -> bool:
        return kind_of_errors(self.fit) != "no"

    @property
    def estimated(self) -> Array:
        """Marks all but the coefficients that are absorbed, or that redundancy leaves arbitrary.

        Where a penalty or a lack of rows chose among the latter, that choice is the result.
        """
        model = self.fit._model
        if model.covariance is None:
            return np.ones(len(self.theta), bool)
        if self.has_errors:
            return model.covariance.identified
        return model.covariance.identified | (self.theta != 0) | (model.effects is None)

    @cached_property
    def terms(self) -> dict[int, Term]:
        """By their places in ``theta``. Plain columns have none."""
        design = self.fit._design
        return dict(enumerate(design.layout.terms or (), start=int(design.intercept)))

    def categories(self, term: Term) -> dict[int, int]:
        """For each category's column in a term, the place of the level that it indicates."""
        if term.level is not None:
            return {term.factors[0][0]: term.level}
        nodes = term.expression.nodes() if term.expression else ()
        return {
            column: int(node.numbers[0])
            for node in nodes
            if node.operation == "level" and node.operands[0].operation == "column"
            for column in node.columns()
            if column in self.fit._design.layout.levels
        }

    def keys_named(self, name: str) -> list[Key]:
        keys = list(self.places)
        if name in self.fit.names:
            return [key for key in keys if key[0] == name]
        try:
            return [keys[place] for place in places_named(self.fit._design, name)]
        except ValueError:  # another fit may know it
            return []

    def group_names(self) -> list[str]:
        layout = self.fit._design.layout
        return [
            term.group or layout.column_name(term.factors[0][0])
            for term in self.terms.values()
            if term.group or term.level is not None
        ]


def models_of(fits: Fits) -> list[Model]:
    """A list's fits are numbered from 1."""
    if hasattr(fits, "items"):  # a dict, or a pandas series such as groupby makes
        named = [(str(label), fit) for label, fit in fits.items()]
    else:
        listed = fits if isinstance(fits, Iterable) else [fits]
        named = [(f"({number})", fit) for number, fit in enumerate(listed, start=1)]
    if not named:
        raise ValueError("fits is empty. Pass a list of fits, or a dict from names to them.")
    models = []
    for label, fit in named:
        if not isinstance(fit, Fit):
            raise TypeError(
                f"fits must be a list of Fit objects, or a dict from names to them; {label} is "
                f"of type {type(fit).__name__}."
            )
        targets = fit._design.targets
        labels = [f"{label}: {target}" for target in targets] if targets else [label]
        models += [Model(name, fit, t) for t, name in enumerate(labels)]
    return models


def all_keys(models: Sequence[Model]) -> list[Key]:
    """Every coefficient, in the order of first appearance, but with any intercept first."""
    keys = dict.fromkeys(key for model in models for key in model.places)
    return sorted(keys, key=lambda key: key != ("intercept", 0))


def keys_named(
    models: Sequence[Model], name: str, argument: str, others: Sequence[str] = ()
) -> list[Key]:
    """What a name stands for in any of the fits. It may also be one of the ``others``."""
    if not isinstance(name, str):
        raise TypeError(f"{argument} takes the names of coefficients or terms; got {name!r}.")
    keys = [key for model in models for key in model.keys_named(name)]
    if keys or name in others:
        return list(dict.fromkeys(keys))
    if any(own.name == name for model in models for own in model.fit._design.absorbed):
        raise ValueError(f"{argument} names {name!r}, which was absorbed and has no coefficients.")
    groups = [group for model in models for group in model.group_names()]
    known = list(dict.fromkeys([*groups, *(own for own, _ in all_keys(models)), *others]))
    raise ValueError(
        f"{argument} names {name!r}, but no fit has such a coefficient, term or category."
        f"{near_miss(name, known)} The names are {listing(known)}."
    )


def as_names(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]

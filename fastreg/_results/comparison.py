"""Fits side by side."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from .. import _display as display
from .._problem.losses import Quantile
from .._types import Array, Data
from .fit import Fit
from .inference.classical import figures_of_loss
from .summary import kind_of_errors

Fits: TypeAlias = Fit | Iterable[Fit] | Mapping[Data, Fit]
Key: TypeAlias = tuple[str, int]  # a coefficient's name, and how many of its fit had it before

_MOST_IN_HTML = 500
_FIGURES = (
    "n_samples",
    "R²",
    "adjusted R²",
    "within R²",
    "pseudo R²",
    "sigma",
    "scale",
    "deviance",
    "AIC",
    "BIC",
)


class Model(NamedTuple):
    """One target of one fit."""

    label: str
    fit: Fit
    target: int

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

    def figures(self) -> dict[str, float]:
        fit = self.fit
        model = fit._model
        figures = figures_of_loss(model) if model.minimum else {"R²": model.estimates.r2}
        if fit._is_direct:
            figures |= fit._inference.goodness()
        return {"n_samples": fit.n_samples} | {
            name: float(values[self.target]) for name, values in figures.items() if name in _FIGURES
        }

    def traits(self) -> dict[str, list[str]]:
        design = self.fit._design
        errors = kind_of_errors(self.fit)
        loss = self.fit._model.loss
        name = f"quantile {loss.levels[self.target]}" if isinstance(loss, Quantile) else loss.name
        traits = {
            "loss": [] if name == "squared" else [name],
            "offset": []
            if design.offset is False
            else ["yes" if design.offset is True else design.offset],
            "errors": ["none" if errors == "no" else errors],
            "absorbed": [keys.name for keys in design.absorbed],
            "instrumented": list(self.fit.first_stage_f) if design.instruments else [],
        }
        return {name: items for name, items in traits.items() if items}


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
    keys = dict.fromkeys(key for model in models for key in model.places())
    return sorted(keys, key=lambda key: key != ("intercept", 0))


def _names_in(tables: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for table in tables for name in table))


def _figure_text(name: str, value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:,}" if name == "n_samples" else f"{value:.{8 if 'IC' in name else 6}g}"


class Comparison:
    """What `compare` returns. It prints as a table, and shows as one in a notebook."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._models = models
        self._keys = all_keys(models)

    def _coefficient_rows(self, most: int | None) -> list[list[str]]:
        columns = []
        for model in self._models:
            places = model.places()
            theta = model.theta
            stderr = model.stderr
            has_errors = kind_of_errors(model.fit) != "no"
            cells = []
            for key in self._keys[:most]:
                j = places.get(key)
                cells.append("" if j is None else f"{theta[j]:.6g}")
                cells.append(f"({stderr[j]:.6g})" if j is not None and has_errors else "")
            columns.append(cells)
        names = [cell for name, _ in self._keys[:most] for cell in (name, "")]
        rows = [list(row) for row in zip(names, *columns, strict=True) if any(row)]
        if most is not None and len(self._keys) > most:
            rows.append([f"... {len(self._keys) - most:,} more", *[""] * len(columns)])
        return rows

    def _closing_rows(self) -> list[list[str]]:
        figures = [model.figures() for model in self._models]
        traits = [model.traits() for model in self._models]
        rows = [
            [name, *(_figure_text(name, own.get(name, np.nan)) for own in figures)]
            for name in _FIGURES
        ]
        rows += [
            [name, *(", ".join(own.get(name, ())) for own in traits)] for name in _names_in(traits)
        ]
        return [row for row in rows if any(row[1:])]

    def _blocks(self, most: int | None = None) -> list[list[list[str]]]:
        header = [["", *(model.label for model in self._models)]]
        return [
            [[display.printable(cell) for cell in row] for row in block]
            for block in (header, self._coefficient_rows(most), self._closing_rows())
        ]

    def _note(self) -> str:
        with_errors = [model for model in self._models if kind_of_errors(model.fit) != "no"]
        if any(np.isnan(model.stderr).any() for model in with_errors):
            return "Standard errors are in parentheses. A fit's summary() says why one is NaN."
        return "Standard errors are in parentheses." if with_errors else ""

    def __repr__(self) -> str:
        header, coefficients, closing = self._blocks()
        lines = display.aligned(header + coefficients + closing)
        rule = "-" * max(map(len, lines))
        end = 1 + len(coefficients)
        lines = [lines[0], rule, *lines[1:end], rule, *lines[end:], self._note()]
        return "\n".join(lines).rstrip()

    def _repr_html_(self) -> str:
        (header,), *bodies = self._blocks(_MOST_IN_HTML)
        return display.as_plain_html(f"{display.html_table(header, *bodies)}<p>{self._note()}</p>")

    def to_frame(self) -> Data:
        """The table as numbers: ``name``, then each fit's estimates and its ``stderr`` column.

        The figures follow the coefficients. Then rows such as ``errors: HC1`` and
        ``absorbed: firm`` have 1 for the fits that they describe, and 0 for the others.
        """
        models = self._models
        figures = [model.figures() for model in models]
        marks = [
            [f"{name}: {item}" for name, items in model.traits().items() for item in items]
            for model in models
        ]
        figure_names = sorted(_names_in(figures), key=_FIGURES.index)
        mark_names = _names_in(marks)
        names = [name for name, _ in self._keys] + figure_names + mark_names
        row_of = {key: row for row, key in enumerate(self._keys)}
        columns = [("name", np.array(names))]
        for model, own_figures, own_marks in zip(models, figures, marks, strict=True):
            estimates = np.ma.masked_all(len(names))
            errors = np.ma.masked_all(len(names))
            rows = [row_of[key] for key in model.places()]
            estimates[rows] = model.theta
            errors[rows] = model.stderr
            for name, value in own_figures.items():
                estimates[len(self._keys) + figure_names.index(name)] = value
            estimates[-len(mark_names) :] = [name in own_marks for name in mark_names]
            columns += [(model.label, estimates), (f"{model.label} stderr", errors)]
        backends = (model.fit._design.backend for model in models)
        return display.to_frame(columns, next(filter(None, backends), None))

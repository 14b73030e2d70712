"""Fits side by side: which rows the table has, and what they say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import _display as display
from .._problem.losses import Quantile
from .._types import Data
from . import markup
from .inference.classical import figures_of_loss
from .line_up import Key, Model, all_keys, keys_named
from .markup import Cell, Number
from .summary import kind_of_errors

STAR_LEVELS = (0.1, 0.05, 0.01)
_PAPER_DIGITS = 3
_MOST_IN_HTML = 500
_PAPER_FIGURES = ("n_samples", "R²", "within R²", "pseudo R²")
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
_PAPER_NAMES = {"n_samples": "N", "errors": "Standard errors"}
_PAPER_ERRORS = {"cluster": "clustered", "nid": "sandwich"}


class _Line(NamedTuple):
    """A row of the foot, whose name is ``pattern`` with any name of the user's in it."""

    pattern: str
    subject: str = ""
    parts: tuple[str, ...] = ()  # of a subject such as firm[year], which can be labelled apart

    def labelled(self, labels: Mapping[str, str]) -> "_Line":
        parts = [labels.get(part, part) for part in self.parts]
        subject = "{}[{}]".format(*parts) if parts else self.subject
        return self._replace(subject=labels.get(self.subject, subject))

    @property
    def name(self) -> str:
        return self.pattern.format(self.subject)

    @property
    def paper_name(self) -> str:
        pattern = _PAPER_NAMES.get(self.pattern, self.pattern)
        return (pattern[0].upper() + pattern[1:]).format(self.subject)

    @property
    def names(self) -> tuple[str, str]:
        return self.name, self.paper_name


_OUTCOME = _Line("outcome")


def _goodness(model: Model) -> dict[str, float]:
    fit = model.fit
    figures = figures_of_loss(fit._model) if fit._model.minimum else {"R²": fit._model.estimates.r2}
    if fit._is_direct:
        figures |= fit._inference.goodness()
    own = {name: float(values[model.target]) for name, values in figures.items()}
    return {"n_samples": fit.n_samples} | own


def _first_stages(model: Model) -> dict[_Line, float]:
    tests = model.fit.first_stage_f if model.fit._design.instruments else {}
    return {_Line("first-stage F ({})", name): f for name, f in tests.items()}


def _clusters(model: Model) -> dict[_Line, int]:
    robust = model.fit._model.robust
    ways = robust.clusters if robust else ()
    if len(ways) == 1 and not ways[0][0]:
        return {_Line("clusters"): ways[0][1]}
    names = [name for name, _ in ways]
    return {
        _Line("clusters ({})", name if name and names.count(name) == 1 else f"key{way}"): count
        for way, (name, count) in enumerate(ways, start=1)
    }


def _effects(model: Model) -> list[_Line]:
    lines = []
    for keys in model.fit._design.absorbed:
        lines.append(_Line("{} effects", keys.name))
        lines += [
            _Line("{} slopes", f"{keys.name}[{name}]", (keys.name, name)) for name in keys.variables
        ]
    return lines


def _outcome(model: Model) -> str:
    """Only a formula names it."""
    response = model.fit._design.response
    if response is None:
        return ""
    names = response.layout.names
    return names[model.target] if len(names) > 1 else names[0]


def _traits(model: Model) -> dict[str, str]:
    offset = model.fit._design.offset
    loss = model.fit._model.loss
    name = f"quantile {loss.levels[model.target]}" if isinstance(loss, Quantile) else loss.name
    traits = {
        "loss": "" if name == "squared" else name,
        "offset": "yes" if offset is True else offset or "",
        "errors": kind_of_errors(model.fit) if model.has_errors else "none",
    }
    return {name: text for name, text in traits.items() if text}


def _marks(model: Model) -> list[str]:
    """The names of the frame's rows that have 1 for this fit."""
    return [
        *(f"{name}: {text}" for name, text in _traits(model).items()),
        *(f"absorbed: {line.subject}" for line in _effects(model)),
        *(f"instrumented: {line.subject}" for line in _first_stages(model)),
    ]


def _by_line(columns: Sequence[Mapping[_Line, Data]], absent: str = "") -> dict[_Line, list[Data]]:
    lines = dict.fromkeys(line for column in columns for line in column)
    return {line: [column.get(line, absent) for column in columns] for line in lines}


def _figures(models: Sequence[Model], names: Sequence[str]) -> dict[_Line, list[Data]]:
    goodness = [_goodness(model) for model in models]
    rows = {_Line(name): [own.get(name, "") for own in goodness] for name in names}
    rows = {line: row for line, row in rows.items() if any(cell != "" for cell in row)}
    return rows | _by_line([_first_stages(model) for model in models])


def _foot(models: Sequence[Model], for_paper: bool) -> dict[_Line, list[Data]]:
    """Rows of text and of numbers that are not yet rounded."""
    outcomes = [_outcome(model) for model in models]
    rows = {_OUTCOME: outcomes} if len(set(outcomes) - {""}) > 1 else {}
    yes, no = ("Yes", "No") if for_paper else ("yes", "no")
    rows |= _by_line([dict.fromkeys(_effects(model), yes) for model in models], no)
    rows |= _figures(models, _PAPER_FIGURES if for_paper else _FIGURES)
    traits = [_traits(model) for model in models]
    for name, default in {"loss": "squared", "offset": "", "errors": ""}.items():
        if any(name in own for own in traits):
            rows[_Line(name)] = [own.get(name, default) for own in traits]
    if for_paper:
        rows[_Line("errors")] = [_PAPER_ERRORS.get(kind, kind) for kind in rows[_Line("errors")]]
    return rows | _by_line([_clusters(model) for model in models])


def _column_labels(models: Sequence[Model], name: str, label: str) -> dict[Key, str]:
    """A term's columns add their levels to its label, or else their numbers."""
    labels = {}
    for model in models:
        places, terms = model.places, model.terms
        levels = model.fit._design.layout.levels
        keys = model.keys_named(name)
        for number, key in enumerate(keys, start=1):
            codes = {} if key[0] == name else model.categories(terms[places[key]])
            own = ", ".join(str(levels[column][code]) for column, code in codes.items())
            is_alone = key[0] == name or (len(keys) == 1 and not own)
            labels[key] = label if is_alone else f"{label}: {own or number}"
        if len({labels[key] for key in keys}) < len(keys) and name not in model.fit.names:
            labels |= {key: f"{labels[key]} ({number})" for number, key in enumerate(keys, start=1)}
    return labels


def _foot_cell(line: _Line, value: str | float, digits: int | None) -> Cell:
    if isinstance(value, str):
        return value
    if np.isnan(value):
        return ""
    if isinstance(value, (int, np.integer)):
        return Number(f"{value:,}")
    if digits is None:
        return Number(f"{value:.{8 if 'IC' in line.pattern else 6}g}")
    return Number(markup.rounded(value, 1.0 if "R²" in line.pattern else 0.0, digits)[0])


def _coefficient_cells(
    model: Model, keys: Sequence[Key], digits: int | None, star_levels: Sequence[float]
) -> list[Cell]:
    """Each estimate, and then its error."""
    places, theta, stderr, estimated = model.places, model.theta, model.stderr, model.estimated
    pvalues = model.pvalues if star_levels else stderr * np.nan
    stars = np.less.outer(pvalues, star_levels).sum(axis=1).tolist()
    cells: list[Cell] = []
    for j in map(places.get, keys):
        if j is None or not estimated[j]:
            cells += ["", ""]
            continue
        estimate, error = f"{theta[j]:.6g}", f"{stderr[j]:.6g}"
        if digits is not None:
            estimate, error = markup.rounded(float(theta[j]), float(stderr[j]), digits)
        cells += [Number(estimate, stars[j]), Number(f"({error})") if model.has_errors else ""]
    return cells


class Comparison:
    """What `compare` returns. It prints as a table, and shows as one in a notebook."""

    def __init__(
        self,
        models: Sequence[Model],
        keep: Sequence[str] | None,
        drop: Sequence[str],
        labels: Mapping[str, str],
        digits: int | None,
        star_levels: Sequence[float] | None,
    ) -> None:
        self._models = models
        self._digits = digits
        self._star_levels = star_levels
        self._drop = drop
        self._labels = labels
        lines = list(_foot(models, for_paper=False)) if drop or labels else []
        foot_names = [name for line in lines for name in line.names]
        subjects = [name for line in lines for name in (line.subject, *line.parts) if name]
        subjects += filter(None, map(_outcome, models))
        kept = all_keys(models)
        if keep is not None:
            kept = [key for name in keep for key in keys_named(models, name, "keep")]
        dropped = {key for name in drop for key in keys_named(models, name, "drop", foot_names)}
        self._rows = {key: key[0] for key in kept if key not in dropped}
        for name, label in labels.items():
            keys_named(models, name, "labels", foot_names + subjects)
            own = _column_labels(models, name, label)
            self._rows |= {key: own[key] for key in own if key in self._rows}
        # A coefficient's own label counts before its term's.
        self._rows = {key: labels.get(key[0], label) for key, label in self._rows.items()}

    def _named(self, rows: dict[_Line, list[Data]], for_paper: bool) -> dict[_Line, str]:
        """The names of those that are not dropped."""
        labels = self._labels
        names = {}
        for line in rows:
            if set(line.names).isdisjoint(self._drop):
                own = line.labelled(labels)
                given = (labels[name] for name in line.names if name in labels)
                names[line] = next(given, own.paper_name if for_paper else own.name)
        return names

    def _notes(self, keys: Sequence[Key], for_paper: bool) -> list[str]:
        is_blank = is_nan = False
        for model in self._models:
            shown = [j for j in map(model.places.get, keys) if j is not None]
            estimated = model.estimated[shown]
            is_blank |= not estimated.all()
            is_nan |= model.has_errors and bool(np.isnan(model.stderr[shown][estimated]).any())
        why = "A fit's summary() says why one is NaN."
        notes = {
            "Standard errors are in parentheses.": any(own.has_errors for own in self._models),
            "An error that the data cannot give is NaN." if for_paper else why: is_nan,
            "Absorbed or redundant terms are blank.": is_blank,
        }
        return [note for note, applies in notes.items() if applies]

    def _table(self, for_paper: bool = False, most: int | None = None) -> markup.Table:
        models, digits, star_levels = self._models, self._digits, self._star_levels
        if digits is None and for_paper:
            digits = _PAPER_DIGITS
        if star_levels is None:
            star_levels = STAR_LEVELS if for_paper else ()
        if not any(model.has_errors for model in models):
            star_levels = ()
        keys = list(self._rows)[:most]
        names: list[Cell] = [cell for key in keys for cell in (self._rows[key], "")]
        columns = [_coefficient_cells(model, keys, digits, star_levels) for model in models]
        body = [list(row) for row in zip(names, *columns, strict=True) if any(row)]
        if hidden := len(self._rows) - len(keys):
            body.append([f"... {hidden:,} more", *[""] * len(models)])
        rows = _foot(models, for_paper)
        if _OUTCOME in rows:
            rows[_OUTCOME] = [self._labels.get(name, name) for name in rows[_OUTCOME]]
        foot = [
            [name, *(_foot_cell(line, value, digits) for value in rows[line])]
            for line, name in self._named(rows, for_paper).items()
        ]
        header = ["", *(model.label for model in models)]
        blocks = [body, [row for row in foot if any(row[1:])]]
        return markup.Table(header, blocks, self._notes(keys, for_paper), star_levels)

    def __repr__(self) -> str:
        return markup.to_text(self._table())

    def _repr_html_(self) -> str:
        return markup.to_html(self._table(most=_MOST_IN_HTML))

    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        r"""A ``tabular`` for a paper, which needs the package ``booktabs``. All text is escaped.

        Parameters
        ----------
        caption : str, optional
            With one, the result is a floating ``table``.
        label : str, optional
            The key by which ``\ref`` finds that.
        """
        return markup.to_latex(self._table(for_paper=True), caption, label)

    def to_markdown(self) -> str:
        """The same table as `to_latex` makes, in the Markdown of GitHub and Pandoc."""
        return markup.to_markdown(self._table(for_paper=True))

    def to_frame(self) -> Data:
        """The table as numbers: ``name``, then each fit's estimates and its ``stderr`` column.

        The figures follow the coefficients. Then rows such as ``errors: HC1`` and
        ``absorbed: firm`` have 1 for the fits that they describe, and 0 for the others.
        """
        models = self._models
        figures = _figures(models, _FIGURES) | _by_line([_clusters(model) for model in models])
        figure_names = self._named(figures, for_paper=False)
        marks = [_marks(model) for model in models]
        mark_names = list(dict.fromkeys(name for own in marks for name in own))
        names = [*self._rows.values(), *figure_names.values(), *mark_names]
        columns = [("name", np.array(names))]
        for m, model in enumerate(models):
            estimates = np.ma.masked_all(len(names))
            errors = np.ma.masked_all(len(names))
            places, estimated = model.places, model.estimated
            found = enumerate(map(places.get, self._rows))
            own = {row: j for row, j in found if j is not None and estimated[j]}
            estimates[list(own)] = model.theta[list(own.values())]
            errors[list(own)] = model.stderr[list(own.values())]
            for row, line in enumerate(figure_names, start=len(self._rows)):
                if figures[line][m] != "":
                    estimates[row] = figures[line][m]
            estimates[-len(mark_names) :] = [name in marks[m] for name in mark_names]
            columns += [(model.label, estimates), (f"{model.label} stderr", errors)]
        backends = (model.fit._design.backend for model in models)
        return display.to_frame(columns, next(filter(None, backends), None))

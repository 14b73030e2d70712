"""Take from one frame what each part of a whole formula needs."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from .._data.columns import Columns, Pick, PickedColumns
from .._data.containers import as_columns
from .._data.counts import Counts
from .._data.keys import JoinedKeys
from .._data.slopes import Slopes
from .._errors import listing
from .._source.design import Layout, Response
from .._terms.formulas.code import Code, function_of
from .._terms.formulas.endogenous import with_all_endogenous
from .._terms.formulas.factors import spans_constant
from .._terms.formulas.numbers import find_column
from .._terms.formulas.parse import parse
from .._terms.formulas.syntax import Formula, Product, Side, name_of
from .._terms.formulas.terms import Beside, Terms, codes_of
from .._terms.plan import lay_out
from .._terms.training import TrainingRows
from .._types import Array, Data
from .options import DEFAULTS
from .problem import complete_rows, without_rows
from .response import column_called, targets_of


class Part(NamedTuple):
    """Some terms, and just the columns that they read."""

    columns: Columns
    terms: Terms


class Model(NamedTuple):
    frame: Columns
    response: Response
    targets: Columns
    weights: Data
    features: Part
    intercept: bool
    keys: Columns | list[Columns | Slopes] | None  # of the effects
    instruments: Part | None
    endogenous: list[str]  # the formula's own terms, which `Term.group` names


def _columns_at(frame: Columns, places: Iterable[int]) -> PickedColumns:
    picks = [Pick(frame, j) for j in dict.fromkeys(places)]
    labels = [(frame.labels or ())[pick.place] for pick in picks]
    columns = PickedColumns(picks, frame.argument, labels, by_name=True, rows=frame.shape[0])
    columns.backend = frame.backend
    return columns


def _places(frame: Columns, text: str, products: Iterable[Product]) -> list[int]:
    codes = codes_of(text, products)
    return [find_column(code, frame, name) for code in codes for name in code.names()]


def _part(frame: Columns, text: str, side: Side, beside: Beside | None = None) -> Part:
    columns = _columns_at(frame, _places(frame, text, side.products))
    return Part(columns, Terms._of(text, side, beside))


def _key_place(frame: Columns, code: Code) -> int:
    arguments: list[Data] = getattr(code.tree, "args", [])
    options = getattr(code.tree, "keywords", [])
    plain = function_of(code.tree) == "C" and len(arguments) == 1 and not options
    name = code.column_name(arguments[0] if plain else code.tree)
    if name is None:
        raise code.mistake("After | come columns of keys, as in firm + state:year.")
    return find_column(code, frame, name)


def _effects(
    frame: Columns, formula: Formula
) -> tuple[Columns | list[Columns | Slopes] | None, dict[str, list[str]]]:
    """The sets as ``absorb=`` takes them, and the columns of those that join several."""
    picks = []
    names = []
    joined = {}
    for product in formula.effects:
        places = [_key_place(frame, Code.of(formula.text, factor)) for factor in product]
        parts = [str((frame.labels or ())[j]) for j in places]
        names.append(":".join(parts))
        picks.append(Pick(frame, places[0]))
        if len(places) > 1:
            picks[-1] = Pick(JoinedKeys(frame, places, names[-1]), 0)
            joined[names[-1]] = parts
    if not any(formula.slopes):
        return PickedColumns(picks, "absorb", names, by_name=True) if picks else None, joined
    sets: list[Columns | Slopes] = []
    for pick, name, slopes in zip(picks, names, formula.slopes, strict=True):
        keys = PickedColumns([pick], "absorb", [name], by_name=True)
        variables = _columns_at(frame, _places(frame, formula.text, [slopes]))
        sets.append(Slopes(keys, variables) if slopes else keys)
    return sets, joined


def _instruments(frame: Columns, formula: Formula) -> Part | None:
    """They are coded as if they stood beside the exogenous features."""
    if not formula.endogenous:
        return None
    products = formula.features.products
    exogenous = tuple(product for product in products if product not in formula.endogenous)
    codes = codes_of(formula.text, exogenous)
    categories = frozenset(code.factor.text for code in codes if spans_constant(code, frame))
    has_constant = formula.features.intercept or bool(formula.effects)
    beside = Beside(Side(exogenous, has_constant), categories)
    return _part(frame, formula.text, Side(formula.instruments), beside)


def _parse_for(frame: Columns, text: str, reserved: Sequence[str]) -> Formula:
    """A dot stands for the columns that have no other role."""
    formula = parse(text, others=())
    if formula.targets is None or not formula.targets:
        raise ValueError(f"The formula needs a target, as in 'y ~ x'; got {text[:200]!r}.")
    if not formula.has_dot:
        return formula
    _places(frame, text, formula.removed)  # a misspelt column would stay in the model
    roles = (*formula.targets, *formula.effects, *formula.endogenous, *formula.instruments)
    taken = set(_places(frame, text, roles + formula.slopes))
    labels = [str(label) for j, label in enumerate(frame.labels or ()) if j not in taken]
    return parse(text, [label for label in labels if label not in reserved])


def _row_weights(frame: Columns, formula: Formula, weights: Data) -> Array:
    """A row with a missing value is either dropped or an error, so it gets none."""
    parts = (formula.targets or (), formula.features.products, formula.instruments, formula.effects)
    used = _columns_at(frame, _places(frame, formula.text, chain(*parts, formula.slopes)))
    complete = complete_rows(used, DEFAULTS._replace(missing="drop"))
    counted = as_columns(without_rows(~complete, weights, frame), "weights").parts()[0]
    return counted[0 : len(complete)][:, 0]


def _response(frame: Columns, formula: Formula, weights: Data, has_counts: bool) -> Layout:
    def find_kept() -> Array | None:
        row_weights = _row_weights(frame, formula, weights)
        counted = row_weights > 0
        if has_counts and counted.any():
            training.repeats = row_weights.astype(float)
        return counted if counted.any() else None  # the fit will say why none does

    columns, terms = _part(frame, formula.text, Side(formula.targets or ()))
    training = TrainingRows(columns, find_kept)
    layout = lay_out(training, [terms])
    if layout.levels:
        names = [layout.column_name(j) for j in layout.levels]
        raise TypeError(
            f"A target must be a number, but {listing(names)} holds text or categories. Convert "
            "it, or compare it with a level, as in I(answer == 'yes')."
        )
    return layout


def read_model(text: str, data: Data, weights: Data, reserved: Sequence[str]) -> Model:
    """``weights`` may name a column, in `Counts` too. ``reserved`` columns are no features."""
    has_counts = isinstance(weights, Counts)
    weights = weights.n if has_counts else weights
    frame = as_columns(data, "data")
    if not frame.by_name:
        raise TypeError(
            "A formula needs data with named columns: a pandas, Polars or Arrow frame, or a dict. "
            "For arrays, use fr.fit(X, y, expand=fr.Terms(...))."
        )
    weights_name = weights if isinstance(weights, str) else None
    if weights_name is not None:
        weights = column_called(frame, weights_name, "weights")
        reserved = [*reserved, weights_name]
    formula = with_all_endogenous(frame, _parse_for(frame, text, reserved))
    side = formula.features
    if not (side.products or side.intercept or formula.effects):
        raise ValueError(f"The formula {text[:200]!r} has no terms, and no intercept.")
    features = _part(frame, text, side._replace(intercept=side.intercept or bool(formula.effects)))
    keys, joined = _effects(frame, formula)
    response = Response(_response(frame, formula, weights, has_counts), joined)
    targets = targets_of(response.layout, frame)
    targets.index = frame.index
    endogenous = list(map(name_of, formula.endogenous))
    instruments = _instruments(frame, formula)
    weights = Counts(weights) if has_counts else weights
    return Model(
        frame, response, targets, weights, features, side.intercept, keys, instruments, endogenous
    )

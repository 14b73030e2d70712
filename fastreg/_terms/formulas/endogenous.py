"""Find all the endogenous terms of a formula, from those that ``[d ~ z]`` names.

A column is endogenous, and so is every term that reads it, inside the brackets or not.
"""

from ..._data.columns import Columns
from ..._errors import listing
from .numbers import find_column
from .syntax import Formula, Product, mistake, name_of
from .terms import codes_of


def _columns_of(frame: Columns, text: str, product: Product) -> set[str]:
    codes = codes_of(text, [product])
    places = [find_column(code, frame, name) for code in codes for name in code.names()]
    return {str((frame.labels or ())[j]) for j in places}


def _mistake(text: str, product: Product, problem: str) -> ValueError:
    start = min(factor.start for factor in product)
    return mistake(text, start, max(factor.stop for factor in product), problem)


def _endogenous_columns(formula: Formula, reads: dict[Product, set[str]]) -> set[str]:
    inside = formula.endogenous
    outside = [reads[product] for product in formula.features.products if product not in inside]
    found = {name for product in inside if len(reads[product]) == 1 for name in reads[product]}

    # In h + [d:h ~ z:h], h is exogenous twice over: as a term by itself, and in an instrument.
    exogenous = {name for columns in outside if len(columns) == 1 for name in columns}
    exogenous.update(*(reads[product] for product in formula.instruments))
    suspects = {one: reads[one] - exogenous for one in inside if not reads[one] & found}
    found.update(*(columns for columns in suspects.values() if len(columns) == 1))

    undecided = {product: columns for product, columns in suspects.items() if not columns & found}
    others = [columns for columns in outside if not columns & found]
    for product, columns in undecided.items():
        # Which of them it is does not matter, if every other term reads all of them or none.
        if not columns or any(columns & other and columns - other for other in others):
            raise _mistake(
                formula.text,
                product,
                f"It is not clear which column makes {name_of(product)} endogenous, and so which "
                "other terms are. Name that column by itself too, as in [d + d:x ~ z + z:x]. If "
                "no other term is endogenous, compute this one's column first.",
            )
    return found.union(*undecided.values())


def with_all_endogenous(frame: Columns, formula: Formula) -> Formula:
    """As it is parsed, a formula has only the endogenous terms that its brackets name."""
    if not formula.endogenous:
        return formula
    features = formula.features.products
    reads = {one: _columns_of(frame, formula.text, one) for one in features + formula.instruments}
    columns = _endogenous_columns(formula, reads)
    for product in formula.instruments:
        if shared := sorted(columns & reads[product]):
            raise _mistake(
                formula.text,
                product,
                f"The instrument {name_of(product)} is made from {listing(shared)}, so it is "
                "endogenous too. Leave it out or, if you know it to be uncorrelated with the "
                "errors, compute its column first.",
            )
    for product in formula.slopes:
        if shared := sorted(columns & _columns_of(frame, formula.text, product)):
            problem = f"Slopes on {listing(shared)} cannot be absorbed, since it is endogenous."
            raise _mistake(formula.text, product, problem)
    endogenous = (one for one in features if one in formula.endogenous or columns & reads[one])
    return formula._replace(endogenous=tuple(endogenous))

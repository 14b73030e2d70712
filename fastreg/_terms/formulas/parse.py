"""Split a formula into its parts: targets, features, instruments and effects."""

from collections.abc import Sequence
from functools import lru_cache

from .algebra import Algebra, Node, Sum, holds, sum_of
from .reading import read_tree
from .syntax import Factor, Formula, Product, Side, name_of


def _split(node: Node | Factor, symbol: str) -> list[Node | Factor]:
    return node.operands if isinstance(node, Node) and node.symbol == symbol else [node]


def _misshapen(text: str) -> ValueError:
    return ValueError(
        f"The formula {text[:200]!r} is not of the form y ~ x + [d ~ z] | firm + year. It may have "
        "one | for effects, and one [...] for instruments, which is not part of a product."
    )


def _degree(product: Product) -> int:
    return sum(factor.kind != "literal" for factor in product)


def _check_numbers(algebra: Algebra, terms: Sum) -> None:
    """A number is the intercept, or else multiplies a term that is there only once."""
    seen = set()
    for key, product in terms.items():
        numbers = [factor for factor in product if factor.kind == "literal"]
        for number in numbers:
            if not number.text.replace(".", "", 1).isdecimal():
                problem = "This is not a number. Put a column's name in backticks, as in `a b`."
                raise algebra.mistake(number, problem)
        variables = frozenset(text for text, is_literal in key if not is_literal)
        if variables in seen or (not variables and any(one.text != "1" for one in numbers)):
            raise algebra.mistake(
                (numbers or product)[-1],
                "A number can only be 0 or 1, for the intercept, or multiply a term, as in 2:x. "
                "Write arithmetic inside I(), as in I(x / 1000).",
            )
        seen.add(variables)


def _side(algebra: Algebra, root: Node | Factor) -> Side:
    if holds(root, "~", "|"):
        raise _misshapen(algebra.text)
    terms = algebra.expand(root)
    _check_numbers(algebra, terms)
    products = sorted(terms.values(), key=_degree)
    return Side(tuple(filter(_degree, products)), not all(map(_degree, products)))


def _targets(algebra: Algebra, root: Node | Factor) -> tuple[Product, ...]:
    """Other operators would read as arithmetic, and silently fit something else."""
    has_operator = holds(root, "-", "*", "/", "in", "**", "^", ".")
    side = None if has_operator else _side(algebra, root)
    if side is None or side.intercept:
        raise algebra.mistake(
            root,
            "Before ~ come the targets, joined by +. Write arithmetic inside I(), as in I(a - b).",
        )
    return side.products


def _take_stage(root: Node | Factor) -> Node | None:
    """Find a ``[d ~ z]`` that is added to the features, and leave ``d`` in its place."""
    sums = [root]
    for node in sums:
        if not isinstance(node, Node) or node.symbol not in ("+", "-"):
            continue
        added = node.operands if node.symbol == "+" else node.operands[:-1]
        for place, operand in enumerate(added):
            if isinstance(operand, Node) and operand.symbol == "~":
                node.operands[place] = operand.operands[0]
                return operand
        sums += added
    return None


def _with_stage(algebra: Algebra, formula: Formula, stage: Node) -> Formula:
    if holds(stage, "."):
        raise algebra.mistake(stage, "Name the columns in [d ~ z]: it takes no dot.")
    left, right = (_side(algebra, operand).products for operand in stage.operands)
    features = sum_of(formula.features.products)
    keys = sum_of(left).keys()
    if not keys or not keys <= features.keys() or keys & sum_of(right).keys():
        raise algebra.mistake(
            stage, "In [d ~ z], d must be terms of the model, and z must be other terms."
        )
    return formula._replace(endogenous=tuple(features[key] for key in keys), instruments=right)


def _check_names(algebra: Algebra, side: Side) -> None:
    """Factors and terms are known by their text, which a name in backticks may copy."""
    kinds: dict[str, str] = {}
    names = set()
    for product in side.products:
        factors = [one for one in product if one.kind != "literal" and not one.text.isidentifier()]
        clash = any(kinds.setdefault(one.text, one.kind) != one.kind for one in factors)
        if clash or name_of(product) in names:
            problem = "A column has the same name as a factor or a term. Rename the column."
            raise algebra.mistake(product[0], problem)
        names.add(name_of(product))


@lru_cache(maxsize=64)
def _parse(text: str, others: tuple[str, ...] | None) -> Formula:
    tree = read_tree(text)
    has_dot = holds(tree, ".")
    if has_dot and others is None:
        raise ValueError(
            "Terms takes no dot for the other columns, since those pass through. Leave it out."
        )
    algebra = Algebra(text, others if has_dot else None)
    *left, right = _split(tree, "~")
    features, *keys = _split(right, "|")
    if keys and holds(keys[0], "."):
        raise algebra.mistake(keys[0], "Name the columns after |: it takes no dot.")
    stage = _take_stage(features)
    formula = Formula(
        text,
        targets=_targets(algebra, left[0]) if left else None,
        features=_side(algebra, features),
        effects=_side(algebra, keys[0]).products if keys else (),
        has_dot=has_dot,
    )
    if stage is not None:
        formula = _with_stage(algebra, formula, stage)
    _check_names(algebra, formula.features)
    return formula._replace(removed=tuple(algebra.removed))


def parse(text: str, others: Sequence[str] | None = None) -> Formula:
    """``others`` are the columns that a dot stands for, if it may be used."""
    if not isinstance(text, str):
        raise TypeError(f"A formula is text, such as 'y ~ a + log(b)'; got {type(text).__name__}.")
    if not text.strip():
        raise ValueError("The formula is empty.")
    return _parse(text, None if others is None else tuple(others))

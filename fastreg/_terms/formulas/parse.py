"""From a formula's text to its targets, features, instruments and effects.

formulaic's parser makes the tree, but is never shown any code. It would evaluate the arguments of
some calls to find their columns, as in ``Q(anything()) ~ x``. So its tokenizer, which only scans
characters, finds the calls first, and each is replaced by a blank name of the same length.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from ..._errors import SizeError
from ..._types import Data
from .code import tidied
from .slopes import hide_slopes, split_slopes
from .syntax import (
    Algebra,
    Factor,
    Formula,
    Node,
    Product,
    Side,
    Sum,
    holds,
    mistake,
    name_of,
    sum_of,
    without_quoted,
)

MOST_CHARACTERS = 20_000
MOST_BRACKETS = 30  # inside one another


def _check_length(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise SizeError(
            f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Write . for all the other columns, or pass the columns to fr.fit."
        )


def _check_depth(masked: str) -> None:
    steps = ((c in "([{") - (c in ")]}") for c in masked)
    if max(accumulate(steps), default=0) > MOST_BRACKETS:
        raise SizeError(
            f"The formula is nested too deeply: the limit is {MOST_BRACKETS} brackets. Compute "
            "some columns first."
        )


def _written_factor(text: str, token: Data) -> Factor | None:
    """A token that is code, or a name in backticks. Its place includes any delimiters."""
    start = token.source_start
    stop = token.source_end + 1
    if text[start] == "`":
        return Factor(text[start + 1 : stop], "lookup", start, stop + 1)
    if text[start] == "{":
        return tidied(text, Factor(text[start + 1 : stop], "python", start, stop + 1))
    if token.kind.value == "python":
        return tidied(text, Factor(text[start:stop], "python", start, stop))
    return None


def _syntax_error(text: str, error: Exception) -> ValueError:
    """formulaic's own message quotes the blanks, and is the only record of the place."""
    problem, _, marked = str(error).partition("\n\n")
    if problem.startswith("Missing operator"):
        problem = "An operator is missing here. Put a name with spaces in backticks."
    if problem.startswith("Operator `~`"):  # as in pyfixest's y ~ x | firm | d ~ z
        problem = "This ~ is out of place. Instruments go in brackets: y ~ x + [d ~ z] | firm."
    place = re.match(r"(.*)⧛\x1b.*?m(.*)\x1b", marked, re.DOTALL)  # it is in colour
    if place is None:
        return ValueError(f"The formula {text[:200]!r} cannot be read. {problem}")
    return mistake(text, len(place[1]), len(place[1] + place[2]), problem)


def _their_tree(text: str, masked: str) -> tuple[Data, dict[int, Factor]]:
    """Also the factors that were kept from the parser, by where they start."""
    try:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser
        from formulaic.parser.algos import tokenize
    except ImportError as error:
        raise ImportError(
            "Formulas need formulaic. Install it, or fastreg's extra named formula."
        ) from error

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.ALL)
    try:
        written = (_written_factor(text, token) for token in tokenize(masked))
        hidden = {factor.start: factor for factor in written if factor is not None}
        characters = list(masked)
        for _, _, start, stop in hidden.values():
            characters[start:stop] = f"`{'_' * (stop - start - 2)}`"
        harmless = "".join(characters)
        if any(token.kind.value == "python" for token in tokenize(harmless)):
            raise ValueError(f"The formula {text[:200]!r} cannot be read. Check its brackets.")
        return parser.get_ast(harmless, context={}), hidden
    # The parser leaves some misplaced operators to fail wherever they will.
    except (FormulaicError, AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise _syntax_error(text, error) from None


def _plain_factor(token: Data) -> Factor:
    kind = "literal" if token.kind.value == "value" else "lookup"
    if token.source_start is None:  # the parser added it
        return Factor(token.token, kind, 0, 0)
    return Factor(token.token, kind, token.source_start, token.source_end + 1)


def _placed(text: str, symbol: str, operands: list[Node | Factor]) -> Node:
    """The parser forgets where operators were, so each gets the span of its operands."""
    written = [operand for operand in operands if operand.stop]
    if not written:
        start = max(text.find(symbol), 0)
        return Node(symbol, operands, start, start + 1)
    start = min(operand.start for operand in written)
    return Node(symbol, operands, start, max(operand.stop for operand in written))


def _read_tree(text: str) -> Node | Factor:
    """The right side starts with ``1 +``, and ``0`` has become ``- 1``."""
    _check_length(text)
    masked = without_quoted(text)
    _check_depth(masked)
    empty = re.search(r"(?<!_)``|\{\}", masked)  # which the tokenizer joins to what follows
    if empty:
        raise mistake(text, *empty.span(), "This factor is empty.")
    masked, slopes = hide_slopes(text, masked)
    root, hidden = _their_tree(text, masked)
    hidden |= slopes
    theirs = [root]
    for node in theirs:
        theirs += getattr(node, "args", ())
    ours: dict[int, Node | Factor] = {}
    for node in reversed(theirs):
        if hasattr(node, "operator"):
            # The parser shares its tokens for the intercept, so each use gets a copy.
            operands = [ours[id(operand)]._replace() for operand in node.args]
            ours[id(node)] = _placed(masked, node.operator.symbol, operands)
        else:
            ours[id(node)] = hidden.get(node.source_start) or _plain_factor(node)
    return ours[id(root)]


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
    tree = _read_tree(text)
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
    effects, slopes = split_slopes(text, _side(algebra, keys[0]).products if keys else ())
    formula = Formula(
        text,
        targets=_targets(algebra, left[0]) if left else None,
        features=_side(algebra, features),
        effects=effects,
        slopes=slopes,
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

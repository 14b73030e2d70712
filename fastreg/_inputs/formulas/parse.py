"""Parse a formula's text with formulaic. Only its parser is used, which evaluates nothing."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

from ..._errors import SizeError
from ..._types import Data
from ..plan import MOST_TERMS
from .syntax import Factor, Formula, Product, Side, mistake

MOST_CHARACTERS = 20_000
MOST_BRACKETS = 30  # inside one another
_MOST_WORK = 100_000  # products that the parser forms, which takes it about a second
_QUOTED = re.compile(r"""`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def _too_deep() -> SizeError:
    return SizeError(
        f"The formula is nested too deeply: the limit is {MOST_BRACKETS} brackets, and about 50 "
        "operations in one factor. Compute some columns first."
    )


def _check_size(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise SizeError(
            f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Write . for all the other columns, or pass the columns to fr.fit."
        )
    steps = ((c in "([{") - (c in ")]}") for c in _QUOTED.sub("", text))
    if max(accumulate(steps), default=0) > MOST_BRACKETS:
        raise _too_deep()


def _count_products(symbol: str, node: Data, counts: list[int], columns: int) -> tuple[int, int]:
    """At most how many products an operator gives, and how many the parser forms for it."""
    if symbol == ".":
        return columns, 0
    if symbol in ("**", "^"):
        exponent = str(getattr(node.args[1], "token", ""))
        power = min(int(exponent[:3]), 99) if exponent.isdecimal() else 1
        formed = max(counts[0], 2) ** power
        return min(formed, 2 ** min(counts[0], 99)), formed
    if symbol in (":", "*"):
        formed = counts[0] * counts[1]
        return formed + sum(counts) * (symbol == "*"), formed
    return sum(counts), sum(counts) // 50


def _check_growth(tree: Data, columns: int) -> None:
    """A few characters can ask for billions of products, so count them before they are formed."""
    nodes = [tree]
    for node in nodes:
        nodes += getattr(node, "args", ())
    counts = {}
    work = 0
    for node in reversed(nodes):
        counts[id(node)] = 1
        if hasattr(node, "operator"):
            own = [counts[id(argument)] for argument in node.args]
            counts[id(node)], formed = _count_products(node.operator.symbol, node, own, columns)
            work += formed
        if work > _MOST_WORK:
            raise SizeError(
                f"The formula's products are too many to list: a model may have {MOST_TERMS:,} "
                "terms. Lower its powers, or cross fewer factors."
            )


def _syntax_error(text: str, error: Exception) -> ValueError:
    """formulaic marks the place inside a copy of the formula, with terminal colours."""
    problem, _, marked = _COLOURS.sub("", str(error)).partition("\n\n")
    if "⧛" not in marked or "⧚" not in marked:
        return ValueError(f"The formula {text[:200]!r} cannot be read. {problem}")
    if "`**`" in problem and "^" in text:
        problem += " For combined keys or products, write a:b, and for a power I(x**2)."
    return mistake(text, marked.index("⧛"), marked.index("⧚") - 1, problem)


def _code_error(text: str, error: SyntaxError) -> ValueError:
    code = (error.text or "").strip()
    start = max(text.find(code), 0)
    stop = start + len(code) if code in text else len(text)
    return mistake(text, start, stop, f"This factor cannot be read: {error.msg}.")


def _terms(text: str, columns: Sequence[str]) -> Data:
    try:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser
    except ImportError as error:
        raise ImportError(
            "Formulas need formulaic. Install it, or fastreg's extra named formula."
        ) from error

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.ALL)
    context = {"__formulaic_variables_available__": columns}
    try:
        tree = parser.get_ast(text, context=context)
        _check_growth(tree, len(columns))
        return parser.get_terms(text, context=context)
    except SizeError:
        raise
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except SyntaxError as error:
        raise _code_error(text, error) from None
    # The parser leaves some misplaced operators to fail on the types of their operands.
    except (
        FormulaicError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise _syntax_error(text, error) from None


def _misshapen(text: str) -> ValueError:
    return ValueError(
        f"The formula {text[:200]!r} is not of the form y ~ x + [d ~ z] | firm + year. It may have "
        "one | for effects, and one [...] for instruments, which is not part of a product."
    )


def _product(text: str, term: Data) -> Product:
    factors = []
    for factor in (term.origin or term).factors:
        token = factor.token
        if token is None and factor.expr.endswith("_hat") and "[" in text:
            raise _misshapen(text)
        start, last = (0, len(text) - 1)
        if token is not None and token.source_start is not None:
            start, last = token.source_loc
        kind = factor.eval_method.value
        factors.append(
            Factor(
                factor.expr, kind, start, max(last + 1, min(start + len(factor.expr), len(text)))
            )
        )
    return tuple(factors)


def _degree(product: Product) -> int:
    return sum(factor.kind != "literal" for factor in product)


def _side(text: str, terms: Iterable[Data]) -> Side:
    if type(terms).__name__ != "OrderedSet":  # but a further structure
        raise _misshapen(text)
    products = sorted((_product(text, term) for term in terms), key=_degree)
    return Side(tuple(filter(_degree, products)), not all(map(_degree, products)))


def _has_dot(text: str) -> bool:
    return re.search(r"(?<![\w.])\.(?![\w.])", _QUOTED.sub("_", text)) is not None


@lru_cache(maxsize=64)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    whole = _terms(text, columns)
    two_sided = "lhs" in whole
    targets = _side(text, whole.lhs).products if two_sided else None
    right = whole.rhs if two_sided else whole if "deps" in whole else whole.root
    effects = Side()
    if isinstance(right, tuple):
        if len(right) != 2:
            raise _misshapen(text)
        right, effects = right[0], _side(text, right[1])
    if not hasattr(right, "deps"):
        return Formula(text, targets, _side(text, right), effects=effects.products)
    if len(right.deps) != 1:
        raise _misshapen(text)
    (stage,) = right.deps
    endogenous = _side(text, stage.lhs).products
    instruments = _side(text, stage.rhs).products
    return Formula(
        text, targets, _side(text, right.root), endogenous, instruments, effects.products
    )


def parse(text: str, others: Sequence[str] | None = None) -> Formula:
    """``others`` are the columns that a dot stands for, if it may be used."""
    if not isinstance(text, str):
        raise TypeError(f"A formula is text, such as 'y ~ a + log(b)'; got {type(text).__name__}.")
    _check_size(text)
    if not text.strip():
        raise ValueError("The formula is empty.")
    if not _has_dot(text):
        return _parse(text, ())
    if others is None:
        raise ValueError(
            "Terms takes no dot for the other columns, since those pass through. Leave it out."
        )
    return _parse(text, tuple(others))

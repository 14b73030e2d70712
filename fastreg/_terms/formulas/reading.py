"""Read a formula's text into a tree, with formulaic's parser.

That parser is never shown any code. It would evaluate the arguments of some calls to find their
columns, as in ``Q(anything()) ~ x``. So its tokenizer, which only scans characters, finds the
calls first, and each is replaced by a blank name of the same length.
"""

import re
from itertools import accumulate

from ..._errors import SizeError
from ..._types import Data
from .algebra import Node
from .code import tidied
from .syntax import QUOTED, Factor, mistake

MOST_CHARACTERS = 20_000
MOST_BRACKETS = 30  # inside one another
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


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


def _blank(quoted: re.Match[str]) -> str:
    """The tokenizer would count the brackets in a level such as '(0, 5]'."""
    text = quoted[0]
    return text if len(text) < 3 else text[0] + "_" * (len(text) - 2) + text[-1]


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
    """formulaic marks the place inside a copy of the formula, with terminal colours."""
    problem, _, marked = _COLOURS.sub("", str(error)).partition("\n\n")
    if problem.startswith("Missing operator"):  # it would quote the blanks
        problem = "An operator is missing here. Put a name with spaces in backticks."
    if problem.startswith("Operator `~`"):  # as in pyfixest's y ~ x | firm | d ~ z
        problem = "This ~ is out of place. Instruments go in brackets: y ~ x + [d ~ z] | firm."
    if "⧛" not in marked or "⧚" not in marked:
        return ValueError(f"The formula {text[:200]!r} cannot be read. {problem}")
    return mistake(text, marked.index("⧛"), marked.index("⧚") - 1, problem)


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


def read_tree(text: str) -> Node | Factor:
    """The right side starts with ``1 +``, and ``0`` has become ``- 1``."""
    _check_length(text)
    masked = QUOTED.sub(_blank, text)
    _check_depth(masked)
    empty = re.search(r"(?<!_)``|\{\}", masked)  # which the tokenizer joins to what follows
    if empty:
        raise mistake(text, *empty.span(), "This factor is empty.")
    root, hidden = _their_tree(text, masked)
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

"""Read a factor's code into a tree, and refuse all but a few harmless kinds of node.

The tree is only ever looked at. Nothing here, or after it, is compiled or run as Python.
"""

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from ..._data.columns import near_miss
from ..._errors import SizeError
from .syntax import QUOTED, Factor, mistake

ELEMENTWISE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")
FUNCTIONS = ("I", "Q", "C", *ELEMENTWISE, "center", "scale", "poly", "bs")
MOST_DEPTH = 50
_STAND_IN = "_quoted_name_"


@lru_cache(maxsize=4096)
def _tree(text: str) -> tuple[ast.expr, list[str]]:
    """Names in backticks are not Python, so they get stand-ins."""
    quoted: list[str] = []

    def stand_in(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        quoted.append(found[1])
        return f" {_STAND_IN}{len(quoted) - 1} "

    return ast.parse(QUOTED.sub(stand_in, text).strip(), mode="eval").body, quoted


def _depth(tree: ast.AST) -> int:
    depth = 0
    nodes = [tree]
    while nodes:
        nodes = [child for node in nodes for child in ast.iter_child_nodes(node)]
        depth += 1
    return depth


def _too_deep() -> SizeError:
    return SizeError(
        f"A factor is nested too deeply: the limit is about {MOST_DEPTH} operations. Compute its "
        "column first."
    )


def dotted_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        start = dotted_name(node.value)
        return start and f"{start}.{node.attr}"
    return None


def function_of(node: ast.AST) -> str | None:
    """The name of the function that a node calls, without NumPy's prefix."""
    name = dotted_name(node.func) if isinstance(node, ast.Call) else None
    prefix, _, own = (name or "").partition(".")
    return own if prefix in ("np", "numpy") and own in ELEMENTWISE else name


class Code(NamedTuple):
    """One factor of a formula."""

    formula: str
    factor: Factor
    tree: ast.expr
    quoted: list[str]

    @staticmethod
    def of(formula: str, factor: Factor) -> "Code":
        if factor.kind == "lookup":
            return Code(formula, factor, ast.Name(f"{_STAND_IN}0"), [factor.text])
        try:
            tree, quoted = _tree(factor.text)
        except (SyntaxError, ValueError) as error:  # older Pythons have the second, for a NUL
            problem = f"This factor cannot be read: {error.args[0]}."
            raise mistake(formula, factor.start, factor.stop, problem) from None
        except (RecursionError, MemoryError):
            raise _too_deep() from None
        if _depth(tree) > MOST_DEPTH:
            raise _too_deep()
        return Code(formula, factor, tree, quoted)

    def mistake(self, problem: str, word: str | None = None) -> ValueError:
        """Point at the factor or, if that can be found, at a word in it."""
        start = self.factor.start
        stop = self.factor.stop
        found = word and re.search(
            rf"(?<!\w){re.escape(word)}(?!\w)", self.formula[start : stop + 1]
        )
        if found:
            return mistake(self.formula, start + found.start(), start + found.end(), problem)
        return mistake(self.formula, start, stop, problem)

    def unsupported(self, what: str, word: str | None = None) -> ValueError:
        if word == "offset":
            return self.mistake(
                "Pass an offset as offset=, with its data or its column's name.", word
            )
        return self.mistake(
            f"A formula cannot use {what}, since it never runs code. It takes columns, numbers, "
            f"arithmetic, comparisons and {', '.join(FUNCTIONS)}. Compute the column first.",
            word,
        )

    def column_name(self, node: ast.AST) -> str | None:
        """The column that a node stands for, if it is no more than that."""
        if isinstance(node, ast.Call) and function_of(node) == "Q":
            name = node.args[0] if len(node.args) == 1 and not node.keywords else None
            if not (isinstance(name, ast.Constant) and isinstance(name.value, str)):
                raise self.mistake("Q takes a column's name in quotes.", "Q")
            return name.value
        dotted = dotted_name(node)
        if dotted and dotted.startswith(_STAND_IN) and dotted[len(_STAND_IN) :].isdecimal():
            place = int(dotted[len(_STAND_IN) :])
            return self.quoted[place] if place < len(self.quoted) else dotted
        return dotted

    def literal(self, node: ast.expr) -> object:
        """An option's value: a number, text, a flag, None or a list of those."""
        if isinstance(node, (ast.List, ast.Tuple)):
            return [self.literal(item) for item in node.elts]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            value = self.literal(node.operand)
            if isinstance(value, (int, float)):
                return -value
        if isinstance(node, ast.Constant) and isinstance(node.value, (str, int, float, type(None))):
            return node.value
        raise self.mistake(
            "An option must be written out as a number, text or a list: a formula sees no "
            "variables.",
            dotted_name(node),
        )

    def arguments(self, call: ast.Call, names: tuple[str, ...]) -> dict[str, ast.expr]:
        """A call's arguments by their parameters' ``names``, of which it needs the first."""
        function = function_of(call)
        given = dict(zip(names, call.args, strict=False))
        for keyword in call.keywords:
            if keyword.arg not in names or keyword.arg in given:
                raise self.mistake(f"{function} takes {', '.join(names)}, once each.", keyword.arg)
            given[keyword.arg] = keyword.value
        if len(call.args) > len(names) or names[0] not in given:
            raise self.mistake(f"{function} takes {', '.join(names)}.", function)
        return given

    def names(self, node: ast.AST | None = None) -> list[str]:
        """The columns that it reads. This also refuses whatever a formula may not hold."""
        node = node or self.tree
        name = self.column_name(node)
        if name is not None:
            return [name]
        if isinstance(node, ast.Constant) and isinstance(node.value, (str, int, float)):
            return []
        if isinstance(node, ast.Call):
            function = function_of(node)
            if function not in FUNCTIONS:
                hint = near_miss(function, FUNCTIONS) if function else ""
                error = self.unsupported(
                    f"the function {function}" if function else "that call", function
                )
                raise ValueError(str(error).replace("\n", f"{hint}\n", 1))
            data = node.args[:1] or [item.value for item in node.keywords if item.arg == "x"]
            return [name for item in data for name in self.names(item)]
        if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare)):
            operands = [
                child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)
            ]
            return [name for operand in operands for name in self.names(operand)]
        if isinstance(node, ast.Constant):
            raise self.unsupported(f"the value {node.value!r:.40}")
        if isinstance(node, ast.Subscript) and self.column_name(node.value):
            raise self.mistake(
                "A formula cannot use Python's Subscript here. Slopes by level follow a bar, as in "
                "y ~ x | firm[t]. For anything else, compute the column first."
            )
        raise self.unsupported(f"Python's {type(node).__name__}")


def tidied(formula: str, factor: Factor) -> Factor:
    """With Python's own spacing and quotes, so that equal code is one factor with one name."""
    code = Code.of(formula, factor)
    names = {f"{_STAND_IN}{place}": f"`{name}`" for place, name in enumerate(code.quoted)}
    text = re.sub(rf"{_STAND_IN}\d+", lambda it: names.get(it[0], it[0]), ast.unparse(code.tree))
    return factor._replace(text=text)

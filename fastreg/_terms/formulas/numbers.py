"""Turn a factor's code into expressions of the model's columns."""

import ast
import operator
import unicodedata
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial, reduce
from itertools import product
from numbers import Number
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..._data.columns import Columns, near_miss
from ..._data.labels import plain_labels
from ..._errors import listing
from ..._source.expressions import Expression, apply, column, constant, level, piecewise
from ..._types import Array, Data
from ..plan import Plan
from ..training import Sample, holds_categories, holds_numbers
from . import bases
from .code import ELEMENTWISE, Code, function_of

State = TypeVar("State")
_Literals: TypeAlias = dict[str, Data]  # a call's options, as the user wrote them

MOST_DEGREE = 20  # of poly and bs, whose polynomials would lose digits past it
MOST_KNOTS = 1000
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)
_ARITHMETIC: dict[type, tuple[str, Callable[[np.float64, float], np.float64]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
}
_SPLINE_OPTIONS = (
    *("x", "df", "knots", "degree", "include_intercept"),
    *("lower_bound", "upper_bound", "extrapolation"),
)


class Basis(NamedTuple):
    """The columns of ``poly`` or ``bs``, by the suffixes of their names."""

    columns: dict[int, Expression]
    spans_constant: bool = False


def find_column(code: Code, X: Columns, name: str) -> int:
    """An array's columns are x1, x2 and so on."""
    labels = [str(label) for label in X.labels or (f"x{j + 1}" for j in range(X.shape[1]))]
    if name in labels:
        return labels.index(name)
    # Python rewrites some letters in a name, such as the micro sign.
    rewritten = [unicodedata.normalize("NFKC", label) for label in labels]
    if code.factor.kind == "lookup" or rewritten.count(name) != 1:
        known = near_miss(name, labels) or f" Its columns are {listing(labels)}."
        raise code.mistake(f"{X.argument} has no column {name!r}.{known}", name)
    return rewritten.index(name)


def spline_spans_constant(code: Code) -> bool:
    if not isinstance(code.tree, ast.Call) or function_of(code.tree) != "bs":
        return False
    whole = code.arguments(code.tree, _SPLINE_OPTIONS).get("include_intercept")
    return whole is not None and bool(code.literal(whole))


def _written_value(node: ast.expr) -> object:
    """The text or number that a node is, or None."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = _written_value(node.operand)
        return -value if isinstance(value, (int, float)) else None
    return node.value if isinstance(node, ast.Constant) else None


def _other_spelling(value: object, levels: Array) -> str | None:
    """A level that differs from some text only in case or in spaces, if none is that text."""
    texts = [str(text) for text in levels.tolist() if isinstance(text, str)]
    if not isinstance(value, str) or value in texts:
        return None
    plain = value.strip().casefold()
    return next((text for text in texts if text.strip().casefold() == plain), None)


def _negated(condition: Expression) -> Expression:
    return apply("-", constant(1), condition)


def _multiplied(argument: Expression, factored: bases.Factored) -> Expression:
    centred = apply("-", argument, constant(factored.origin))
    scaled = apply("*", centred, constant(factored.scale))
    factors = (apply("-", scaled, constant(root)) for root in factored.roots)
    return reduce(partial(apply, "*"), factors, constant(factored.leading))


class Numbers:
    """Reads the numeric parts of one factor, and claims and studies the columns that they need."""

    def __init__(self, code: Code, plan: Plan) -> None:
        self.code = code
        self.plan = plan

    def expression(self, node: ast.expr) -> Expression:
        name = self.code.column_name(node)
        if name is not None:
            return self._column(name)
        if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
            return constant(self._finite(node.value, "A number"))
        if isinstance(node, ast.BinOp):
            return self._binary(node)
        if isinstance(node, ast.UnaryOp):
            return self._unary(node)
        if isinstance(node, ast.Compare):
            return self._comparison(node)
        if isinstance(node, ast.Call):
            return self._call(node)
        raise self.code.mistake("Text can only be compared with a column, by == or !=.")

    def _dtype_of(self, node: ast.expr) -> np.dtype[np.generic] | None:
        """If the node is a column of numbers."""
        name = self.code.column_name(node)
        if name is None:
            return None
        X = self.plan.X
        j = find_column(self.code, X, name)
        return X.values(j)[0].dtype if holds_numbers(X, j) else None

    def is_condition(self, node: ast.expr) -> bool:
        """Whether a node is true or false in each row."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.BitAnd, ast.BitOr)):
            return self.is_condition(node.left) and self.is_condition(node.right)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
            return self.is_condition(node.operand)
        if isinstance(node, ast.Call) and function_of(node) == "I" and node.args:
            return self.is_condition(node.args[0])
        return isinstance(node, ast.Compare) or self._dtype_of(node) == np.dtype(bool)

    def is_integer(self, node: ast.expr) -> bool:
        """Whether NumPy would compute a node in integers, which decides how its values print."""
        if self.code.column_name(node) is not None:
            dtype = self._dtype_of(node)
            return dtype is not None and dtype.kind in "biu"
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Div):
            return self.is_integer(node.left) and self.is_integer(node.right)
        if isinstance(node, ast.UnaryOp):
            return self.is_integer(node.operand)
        if isinstance(node, ast.Call) and function_of(node) in ("I", "abs"):
            return all(map(self.is_integer, node.args))
        return isinstance(node, ast.Compare) or isinstance(_written_value(node), int)

    def _finite(self, value: object, what: str) -> float:
        if not isinstance(value, (int, float)) or not abs(value) < 1.79e308:
            raise self.code.mistake(f"{what} must be a finite number; got {str(value)[:40]}.")
        return float(value)

    def _column(self, name: str) -> Expression:
        j = find_column(self.code, self.plan.X, name)
        if holds_categories(self.plan.X, j):
            raise self.code.mistake(
                f"{self.plan.X.where(j)} holds text or categories, and is used as a number here. "
                "Convert it to numbers, or compare it with a level by ==.",
                name,
            )
        return column(self.plan.claim(j, "numbers"))

    def _binary(self, node: ast.BinOp) -> Expression:
        left = self.expression(node.left)
        right = self.expression(node.right)
        if self.is_condition(node):
            both = apply("*", left, right)
            if isinstance(node.op, ast.BitAnd):
                return both
            return apply(">", apply("+", left, right), constant(0))
        if type(node.op) not in _ARITHMETIC:
            raise self.code.mistake(
                "A formula's arithmetic is + - * / // % and **, with & | ~ between booleans, or "
                "comparisons in brackets. Write a power as x**2, or compute the column first."
            )
        symbol, compute = _ARITHMETIC[type(node.op)]
        if left.operation == right.operation == "constant":
            with np.errstate(all="ignore"):
                value = compute(np.float64(left.numbers[0]), right.numbers[0])
            return constant(self._finite(float(value), "Arithmetic on numbers"))
        if symbol == "**" and right.operation == "constant":
            return Expression("power", (left,), right.numbers)
        return apply(symbol, left, right)

    def _unary(self, node: ast.UnaryOp) -> Expression:
        operand = self.expression(node.operand)
        if self.is_condition(node):
            return _negated(operand)
        if isinstance(node.op, ast.UAdd):
            return operand
        if not isinstance(node.op, ast.USub):
            raise self.code.mistake("~ negates only booleans, or a comparison in brackets.")
        if operand.operation == "constant":
            return constant(-operand.numbers[0])
        return apply("*", operand, constant(-1))

    def _check_comparable(self, j: int, name: str, value: object) -> None:
        """A value of the wrong kind would match no row, in silence."""
        X = self.plan.X
        levels, _ = self.plan.training.categories.factorised(j)
        kinds = set(map(type, levels if levels.dtype == object else levels[:1]))

        def are_all(wanted: type | tuple[type, ...]) -> bool:
            return bool(kinds) and all(issubclass(kind, wanted) for kind in kinds)

        if are_all(_TIMES):
            problem = "holds dates or durations. Compute the comparison first."
        elif isinstance(value, str) and are_all((Number, np.bool_)):
            problem = "holds numbers, and is compared with text."
        elif not isinstance(value, str) and are_all(str):
            problem = "holds text, and is compared with a number. Put it in quotes."
        elif self.plan.training.has_all_rows and (meant := _other_spelling(value, levels)):
            problem = f"has the level {meant!r}, but not {value!r}. Spell it as the column does."
        else:
            return
        raise self.code.mistake(f"{X.where(j)} {problem}", name)

    def _level_test(self, one: ast.expr, other: ast.expr) -> Expression | None:
        """``one == other``, if that compares a column of labels with one of them."""
        name = self.code.column_name(one)
        value = _written_value(other)
        if name is None or value is None:
            return None
        X = self.plan.X
        j = find_column(self.code, X, name)
        is_long = isinstance(value, int) and abs(value) >= 2**53  # which float64 would confuse
        if not (isinstance(value, str) or is_long or holds_categories(X, j)):
            return None
        self._check_comparable(j, name, value)
        place = self.plan.claim(j, "compared")
        labels = self.plan.compared.setdefault(place, [])
        (label,) = plain_labels([value])
        if label not in labels:
            labels.append(label)
        return level(place, labels.index(label))

    def _readings(self, node: ast.expr, other: ast.expr) -> list[Expression]:
        """The least and the greatest that one side of a comparison may mean.

        Beside a float32 column, 0.1 means that type's 0.1. It must still mean float64's in the
        rows to predict.
        """
        side = self.expression(node)
        dtype = self._dtype_of(other) if side.operation == "constant" else None
        if dtype is None or dtype.kind != "f":
            return [side]
        (exact,) = side.numbers
        with np.errstate(over="ignore"):
            narrow = float(np.array(exact).astype(dtype))
        return [constant(value) for value in sorted({exact, narrow}) if np.isfinite(value)]

    def _equality(self, one: ast.expr, other: ast.expr) -> Expression:
        pairs = product(self._readings(one, other), self._readings(other, one))
        return reduce(partial(apply, "+"), (apply("==", *pair) for pair in pairs))

    def _comparison(self, node: ast.Compare) -> Expression:
        kind, *further = map(type, node.ops)
        if further or kind not in (ast.Eq, ast.NotEq, ast.Gt, ast.Lt, ast.GtE, ast.LtE):
            raise self.code.mistake(
                "A comparison is one of == != < <= > >=. Join several as in (a < x) & (x < b)."
            )
        sides = node.left, node.comparators[0]
        if kind in (ast.Eq, ast.NotEq):
            same = self._level_test(*sides) or self._level_test(*sides[::-1])
            same = same or self._equality(*sides)
            return same if kind is ast.Eq else _negated(same)
        high, low = sides if kind in (ast.Gt, ast.LtE) else sides[::-1]
        greater = apply(">", self._readings(high, low)[0], self._readings(low, high)[-1])
        return greater if kind in (ast.Gt, ast.Lt) else _negated(greater)

    def _call(self, call: ast.Call) -> Expression:
        function = function_of(call)
        if function in ("center", "scale"):
            return self._scaled(call)
        if function not in ("I", *ELEMENTWISE):
            raise self.code.mistake(
                f"{function} makes several columns, so it cannot be inside another function or "
                "arithmetic. For products with it, write a:b.",
                function,
            )
        argument = self.expression(self.code.arguments(call, ("x",))["x"])
        if function == "sqrt":
            return Expression("power", (argument,), (0.5,))
        return argument if function == "I" else apply(str(function), argument)

    def _options(self, call: ast.Call, names: tuple[str, ...]) -> tuple[Expression, _Literals]:
        given = self.code.arguments(call, names)
        argument = self.expression(given.pop("x"))
        if not argument.columns():
            raise self.code.mistake(f"{function_of(call)} needs a column.")
        return argument, {name: self.code.literal(node) for name, node in given.items()}

    def _learn(
        self, call: ast.Call, argument: Expression, conclude: Callable[[Sample], State], cure: str
    ) -> State:
        training = self.plan.training
        key = ast.dump(call), *self.code.quoted
        cure = (
            f"{self.code.factor.text} learns from all the rows, and a batch has only some. {cure}"
        )

        def observe() -> Sample:
            return training.sample(self.plan.evaluate(argument))

        return training.learn(key, observe, partial(_conclude, self.code, conclude), cure)

    def _scaled(self, call: ast.Call) -> Expression:
        if function_of(call) == "center":
            argument, options = self._options(call, ("x",))
            options["scale"] = False
        else:
            argument, options = self._options(call, ("x", "center", "scale", "ddof"))
        centre, scale = (
            None if value is True else unchanged if value is False else self._finite(value, name)
            for name, unchanged in (("center", 0.0), ("scale", 1.0))
            for value in [options.get(name, True)]
        )
        if centre is None or scale is None:
            ddof = self._finite(options.get("ddof", 1), "ddof")
            conclude = partial(bases.centre_and_scale, centre, scale, ddof)
            cure = "Give it the values, as in scale(x, center=10, scale=2) or I(x - 10)."
            centre, scale = self._learn(call, argument, conclude, cure)
        centred = apply("-", argument, constant(centre))
        return centred if scale == 1 else apply("/", centred, constant(scale))

    def _count(self, value: object, name: str, least: int, most: int) -> int:
        if type(value) is not int or not least <= value <= most:
            problem = f"{name} must be a whole number from {least} to {most:,}; got {value!r}."
            raise self.code.mistake(problem, name)
        return value

    def polynomials(self, call: ast.Call) -> Basis:
        argument, options = self._options(call, ("x", "degree", "raw"))
        degree = self._count(options.get("degree", 1), "degree", 1, MOST_DEGREE)
        if options.get("raw"):
            powers = (Expression("power", (argument,), (d + 1.0,)) for d in range(degree))
            return Basis(dict(enumerate(powers)))
        conclude = partial(bases.orthogonal_polynomials, degree)
        found = self._learn(call, argument, conclude, "Pass raw=True, for plain powers.")
        return Basis({d + 1: _multiplied(argument, factored) for d, factored in enumerate(found)})

    def _spline_options(self, options: _Literals) -> bases.Spline:
        degree = self._count(options.get("degree", 3), "degree", 0, MOST_DEGREE)
        knots = options.get("knots")
        inner = 0
        if options.get("df") is not None:
            if knots is not None:
                raise self.code.mistake("bs takes df or knots, and not both.", "knots")
            least = degree + bool(options.get("include_intercept"))
            inner = self._count(options["df"], "df", max(least, 1), MOST_KNOTS) - least
        if knots is not None and not (isinstance(knots, list) and len(knots) <= MOST_KNOTS):
            raise self.code.mistake(
                f"knots must be a list of up to {MOST_KNOTS:,} numbers.", "knots"
            )
        knots = None if inner else [self._finite(knot, "A knot") for knot in knots or ()]
        lower, upper = (
            None if options.get(name) is None else self._finite(options[name], name)
            for name in ("lower_bound", "upper_bound")
        )
        extrapolation = options.get("extrapolation", "raise")
        if extrapolation not in bases.EXTRAPOLATIONS:
            problem = f"extrapolation must be one of {listing(bases.EXTRAPOLATIONS)}."
            raise self.code.mistake(problem, "extrapolation")
        return bases.Spline(degree, inner, knots, lower, upper, extrapolation)

    def splines(self, call: ast.Call) -> Basis:
        argument, options = self._options(call, _SPLINE_OPTIONS)
        spline = self._spline_options(options)
        if not spline.is_explicit:
            cure = "Give it the values, as in bs(x, knots=[3, 5], lower_bound=0, upper_bound=9)."
            spline = self._learn(call, argument, partial(bases.learn_spline, spline), cure)
        found = _conclude(self.code, bases.spline_basis, spline)
        whole = bool(options.get("include_intercept"))
        columns = {i: piecewise(argument, pieces) for i, pieces in enumerate(found) if i or whole}
        return Basis(columns, spans_constant=whole)


def _conclude(code: Code, conclude: Callable[[Data], State], given: Data) -> State:
    try:
        return conclude(given)
    except bases.UnfitSampleError as error:
        raise code.mistake(f"{code.factor.text} cannot be made. {error}") from None

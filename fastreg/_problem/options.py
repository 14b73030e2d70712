"""The options that every kind of fit shares, as one object.

A new option needs a field and a check here, a parameter in each public function that takes it,
and its text in ``_api/docs.py``.
"""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.checks import check_choice, check_flag, check_penalties
from .._data.columns import near_miss
from .._data.values import with_mask
from .._errors import listing
from .._route import Route
from .._source.design import Design, Layout
from .._terms.expansions import Expand, Expansion, check_expand
from .._types import Array, Data


class Bounds(NamedTuple):
    """Each end is one number, or one for each feature. An open end is infinite."""

    low: Array
    high: Array


NamedBounds: TypeAlias = dict[str, Bounds]


def for_each_feature(name: str, penalty: float | Array, features: int, length: int) -> Array:
    """A penalty for each feature, padded with zeros to ``length``."""
    if not isinstance(penalty, float) and len(penalty) != features:
        raise ValueError(
            f"{name} has {len(penalty)} entries but there are {features} features. Pass one "
            "number, or one for each feature (after expand=, and none for the intercept)."
        )
    values = np.zeros(length)
    values[:features] = penalty
    return values


class Constraints(NamedTuple):
    """What no linear system can meet, and so needs the active-set method. False if none is set."""

    l1: float | Array = 0.0  # an array has an entry for each feature
    bounds: Bounds | NamedBounds | None = None  # in a `Problem`, an entry for each feature
    sum_to: float | None = None

    def __bool__(self) -> bool:
        lasso = self.l1 > 0 if isinstance(self.l1, float) else self.l1.any()
        return bool(lasso) or self.bounds is not None or self.sum_to is not None

    def for_features(self, layout: Layout) -> "Constraints":
        """Check the lengths, and give the bounds an entry for each feature."""
        self.l1_for(layout.features)
        if self.bounds is None:
            return self
        bounds = _for_names(self.bounds, self.sum_to, layout.names)
        return self._replace(bounds=bounds if np.isfinite(bounds).any() else None)

    def l1_for(self, features: int) -> Array:
        return for_each_feature("l1", self.l1, features, features)

    def bounds_for(self, features: int) -> Bounds:
        if self.bounds is None:
            return Bounds(np.full(features, -np.inf), np.full(features, np.inf))
        assert isinstance(self.bounds, Bounds) and len(self.bounds.low) == features
        return self.bounds


NO_CONSTRAINTS = Constraints()

_FORM = "(low, high), where each is None, a number or one for each feature, or a dict of such pairs"


def _check_end(value: Data, absent: float) -> Array:
    if hasattr(value, "keys") and any(isinstance(label, str) for label in value.keys()):  # noqa: SIM118
        raise TypeError("An end of bounds goes by position. To go by name, pass a dict of pairs.")
    if isinstance(value, (list, tuple)):
        value = [absent if item is None else item for item in value]
    end = with_mask(absent if value is None else value)
    if end.dtype.kind not in "iuf" or end.ndim > 1:
        raise TypeError(f"bounds must be {_FORM}; got the end {value!r}.")
    if np.ma.is_masked(end) or np.isnan(end).any() or (end == -absent).any():
        raise ValueError("bounds has NaN, or infinity at the wrong end. For no bound, pass None.")
    return np.array(end, np.float64)


def _check_pair(pair: Data) -> Bounds:
    if not isinstance(pair, (tuple, list, np.ndarray)) or len(pair) != 2:
        raise TypeError(f"bounds must be {_FORM}; got {pair!r}.")
    return Bounds(_check_end(pair[0], -math.inf), _check_end(pair[1], math.inf))


def _is_sequence(value: Data) -> bool:
    return isinstance(value, (tuple, list)) or np.ndim(value) > 0


def _as_ranges(pairs: Data) -> list[tuple[float, float]] | None:
    """The bounds as a (low, high) for each slope, if they can be read so."""
    ranges = []
    for pair in pairs:
        if not _is_sequence(pair) or len(pair) != 2:
            return None
        if not all(end is None or isinstance(end, Real) for end in pair):
            return None
        low, high = pair
        ranges.append(
            (-math.inf if low is None else float(low), math.inf if high is None else float(high))
        )
    return ranges if all(low <= high for low, high in ranges) else None


def _spelled(ranges: list[tuple[float, float]]) -> str:
    """The call that gives each slope its range, and that cannot be misread."""
    if len(ranges) > 6:
        return "bounds=(lows, highs), with a list of each"
    ends = [
        [end if math.isfinite(end) else None for end in side] for side in zip(*ranges, strict=True)
    ]
    return f"bounds=({ends[0]}, {ends[1]})"


def _refuse_pair_for_each_slope(bounds: Data) -> None:
    """SciPy's minimisers take a pair for each variable. Two of those look like our two ends."""
    ranges = _as_ranges(bounds) if _is_sequence(bounds) and len(bounds) else None
    if ranges is None:
        return
    if len(ranges) != 2:
        raise ValueError(
            "bounds has a pair for each slope, as SciPy writes them, but fastreg takes the low "
            f"ends and then the high ends. Pass {_spelled(ranges)}."
        )
    first, second = (list(pair) for pair in bounds)
    if all(low == high for low, high in ranges) or first[1] == second[0]:
        return  # nobody bounds every slope to a point, or else the two readings agree
    if isinstance(bounds, tuple) and not any(isinstance(end, tuple) for end in bounds):
        return  # a tuple of two lists or arrays is the ends in SciPy's least squares too
    by_ends = _as_ranges(zip(first, second, strict=True))
    as_ends = "no slopes meet them"
    if by_ends is not None:
        lie_in = f"{list(by_ends[0])} and {list(by_ends[1])}"
        as_ends = f"the slopes lie in {lie_in}: pass {_spelled(by_ends)}"
    raise ValueError(
        f"bounds can be read in two ways. As a pair for each slope, which is how SciPy writes "
        f"them, the slopes lie in {list(ranges[0])} and {list(ranges[1])}: pass "
        f"{_spelled(ranges)}. As the low ends and then the high ends, {as_ends}."
    )


def check_bounds(bounds: Data) -> Bounds | NamedBounds | None:
    """None if nothing is bounded."""
    if bounds is None:
        return None
    if not isinstance(bounds, Mapping):
        if not isinstance(bounds, Bounds):
            _refuse_pair_for_each_slope(bounds)
        pair = _check_pair(bounds)
        open_ended = not any(end.ndim or np.isfinite(end) for end in pair)
        return None if open_ended else pair
    named = {str(name): _check_pair(pair) for name, pair in bounds.items()}
    if any(end.ndim for pair in named.values() for end in pair):
        raise ValueError("In a dict of bounds, each end is one number or None.")
    return named or None


def check_sum(total: Data) -> float | None:
    if total is None:
        return None
    if isinstance(total, bool) or not isinstance(total, Real):
        raise TypeError(f"sum_to must be a number or None; got {total!r}.")
    if not math.isfinite(total):
        raise ValueError(f"sum_to must be finite; got {total}.")
    return float(total)


def _by_name(bounds: NamedBounds, names: Sequence[str]) -> Bounds:
    places = {name: j for j, name in enumerate(names)}
    full = Bounds(np.full(len(names), -np.inf), np.full(len(names), np.inf))
    for name, (low, high) in bounds.items():
        if name not in places:
            hint = " The intercept cannot be bounded." if name == "intercept" else ""
            raise ValueError(
                f"bounds names {name!r}, but the features are {listing(names)}."
                f"{hint or near_miss(name, names)}"
            )
        full.low[places[name]] = low
        full.high[places[name]] = high
    return full


def _by_position(bounds: Bounds, features: int) -> Bounds:
    for end in bounds:
        if end.ndim and len(end) != features:
            raise ValueError(
                f"An end of bounds has {len(end)} entries but there are {features} features. Pass "
                "one number, or one for each feature (after expand=, and none for the intercept)."
            )
    return Bounds(np.zeros(features) + bounds.low, np.zeros(features) + bounds.high)


def _check_reachable(bounds: Bounds, total: float) -> None:
    least = math.fsum(bounds.low)
    most = math.fsum(bounds.high)
    # Three bounds of a third add up to a hair under 1.
    too_high = least - total > 2**-50 * np.abs(bounds.low).sum()
    too_low = total - most > 2**-50 * np.abs(bounds.high).sum()
    if too_high or too_low:
        raise ValueError(
            f"No slopes meet both bounds and sum_to={total:g}: within the bounds, their sum runs "
            f"from {least:g} to {most:g}. Widen the bounds, or change sum_to."
        )


def _for_names(
    bounds: Bounds | NamedBounds | None, total: float | None, names: Sequence[str]
) -> Bounds:
    """An entry at each end for each of the features."""
    full = (
        _by_position(bounds, len(names))
        if isinstance(bounds, Bounds)
        else _by_name(bounds or {}, names)
    )
    crossed = np.flatnonzero(full.low > full.high)
    if len(crossed):
        j = crossed[0]
        raise ValueError(
            f"No slope of {names[j]!r} meets its bounds: the low one, {full.low[j]:g}, is above "
            f"the high one, {full.high[j]:g}."
        )
    if total is not None:
        _check_reachable(full, total)
    return full


class Options(NamedTuple):
    """All that a fit needs to know besides the data."""

    intercept: bool = True
    l2: float | Array = 0.0  # an array has an entry for each feature
    standardize: bool = False
    expand: tuple[Expansion, ...] = ()
    missing: str = "raise"
    collinear: str = "min_norm"
    precision: str = "auto"
    constraints: Constraints = NO_CONSTRAINTS
    route: Route | None = None  # of the call in hand, for the steps that see no rows

    def with_constraints(self, constraints: Constraints) -> "Options":
        return self._replace(constraints=constraints)

    @property
    def needs_direct_solver(self) -> bool:
        """Whether they ask for something that conjugate gradients cannot give."""
        return self.collinear != "min_norm" or self.precision != "auto" or bool(self.constraints)

    @property
    def is_plain(self) -> bool:
        """Whether only ``intercept`` and ``l2`` differ from the defaults."""
        return self.constraints is NO_CONSTRAINTS and not (
            self.standardize
            or self.expand
            or self.missing != "raise"
            or self.collinear != "min_norm"
            or self.precision != "auto"
        )

    def for_design(self, design: Design) -> "Options":
        """Check the options that have an entry for each feature, and match any names."""
        if self.constraints is NO_CONSTRAINTS:
            return self
        return self.with_constraints(self.constraints.for_features(design.layout))

    @property
    def ridge(self) -> bool:
        return self.l2 > 0 if isinstance(self.l2, float) else bool(self.l2.any())

    def penalties(self, features: int, length: int | None = None) -> Array:
        """``l2`` for each feature, padded with zeros to any ``length``."""
        return for_each_feature("l2", self.l2, features, length or features)

    def scale_for_penalties(self, scale: Array, features: int) -> Array:
        """Lower the powers of two that enlarge tiny columns, where they would overflow ``l2``."""
        if self.standardize or not self.ridge or scale.max() <= 1:
            return scale
        l2 = self.penalties(features, len(scale))
        power = (300 - np.frexp(l2)[1] - np.frexp(scale[-1])[1]) // 2
        return np.where(l2 > 0, np.minimum(scale, np.ldexp(1.0, power.clip(0, 1000))), scale)

    def scaled_penalties(self, scale: Array, features: int) -> Array:
        """``l2`` for each feature and target, when they and the weights are times ``scale``."""
        l2 = self.penalties(features, len(scale) - 1)
        if not self.ridge:
            return l2
        l2 *= scale[-1]
        return l2 if self.standardize else l2 * scale[:-1] * scale[:-1]


DEFAULTS = Options()


def read_options(
    *,
    intercept: bool = True,
    l2: Data = 0.0,
    standardize: bool = False,
    expand: Expand = None,
    missing: str = "raise",
    collinear: str = "min_norm",
    precision: str = "auto",
    l1: Data = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
) -> Options:
    """Check a public function's options. Defaults are skipped: a small fit takes microseconds."""
    if intercept is not True:
        intercept = check_flag("intercept", intercept)
    if not (type(l2) is float and 0 <= l2 < math.inf):
        l2 = check_penalties("l2", l2)
    if standardize is not False:
        standardize = check_flag("standardize", standardize)
    expansions = () if expand is None else tuple(check_expand(expand))
    if missing is not DEFAULTS.missing:
        missing = check_choice("missing", missing, ("raise", "drop"))
    if collinear is not DEFAULTS.collinear:
        collinear = check_choice("collinear", collinear, ("min_norm", "drop", "raise"))
    if precision is not DEFAULTS.precision:
        precision = check_choice("precision", precision, ("auto", "extended"))
    constraints = NO_CONSTRAINTS
    if not (type(l1) is float and l1 == 0 and bounds is None and sum_to is None):
        constraints = Constraints(
            check_penalties("l1", l1), check_bounds(bounds), check_sum(sum_to)
        )
    return Options(
        intercept, l2, standardize, expansions, missing, collinear, precision, constraints
    )

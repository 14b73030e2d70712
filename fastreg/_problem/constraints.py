"""The constraints on the slopes: read them, and check that some slopes can meet them."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.columns import near_miss
from .._data.values import with_mask
from .._errors import listing
from .._source.design import Layout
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

"""The options that every kind of fit shares, as one object.

A new option needs a field and a check here, a parameter in each public function that takes it,
and its text in ``_api/docs.py``.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.checks import check_choice, check_flag, check_penalties
from .._source.design import Design
from .._terms.expansions import Expansion, check_expand
from .._types import Array, Data, Record
from .constraints import Bounds, NamedBounds, bounds_for, check_bounds, check_sum


def _for_each(name: str, penalty: float | Array, features: int, length: int) -> Array:
    if not isinstance(penalty, float) and len(penalty) != features:
        raise ValueError(
            f"{name} has {len(penalty)} entries but there are {features} features. Pass one "
            "number, or one for each feature (after expand=, and none for the intercept)."
        )
    values = np.zeros(length)
    values[:features] = penalty
    return values


class Options(NamedTuple):
    """All that a fit needs to know besides the data."""

    intercept: bool = True
    l2: float | Array = 0.0  # an array has an entry for each feature
    standardize: bool = False
    expand: tuple[Expansion, ...] = ()
    missing: str = "raise"
    collinear: str = "min_norm"
    precision: str = "auto"
    l1: float | Array = 0.0
    bounds: Bounds | NamedBounds | None = None  # `for_design` makes it an entry for each feature
    sum_to: float | None = None

    @property
    def limited(self) -> bool:
        """Whether the slopes have an l1 penalty, bounds or a sum, which no linear system meets."""
        lasso = self.l1 > 0 if isinstance(self.l1, float) else bool(self.l1.any())
        return lasso or self.bounds is not None or self.sum_to is not None

    def for_design(self, design: Design) -> "Options":
        """Check the options that have an entry for each feature, and match any names."""
        if type(self.l1) is not float:
            self.pulls(design.layout.features)
        if self.bounds is None:
            return self
        bounds = bounds_for(self.bounds, self.sum_to, design.layout.names)
        return self._replace(bounds=bounds if np.isfinite(bounds).any() else None)

    def pulls(self, features: int) -> Array:
        """``l1`` for each feature."""
        return _for_each("l1", self.l1, features, features)

    def limits(self, features: int) -> Bounds:
        if self.bounds is None:
            return Bounds(np.full(features, -np.inf), np.full(features, np.inf))
        assert isinstance(self.bounds, Bounds) and len(self.bounds.low) == features
        return self.bounds

    def limits_record(self, features: int) -> Record:
        """What a fit keeps of ``l1``, ``bounds`` and ``sum_to``."""
        total = np.nan if self.sum_to is None else self.sum_to
        low, high = self.limits(features)
        return {"l1": self.pulls(features), "low": low.copy(), "high": high.copy(), "sum_to": total}

    @property
    def ridge(self) -> bool:
        return self.l2 > 0 if isinstance(self.l2, float) else bool(self.l2.any())

    def penalties(self, features: int, length: int | None = None) -> Array:
        """``l2`` for each feature, padded with zeros to any ``length``."""
        return _for_each("l2", self.l2, features, length or features)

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


def _check_penalty(name: str, value: Data) -> float | Array:
    return value if type(value) is float and 0 <= value < math.inf else check_penalties(name, value)


_CHECKS: dict[str, Callable[[Data], Data]] = {
    "intercept": partial(check_flag, "intercept"),
    "l1": partial(_check_penalty, "l1"),
    "l2": partial(_check_penalty, "l2"),
    "bounds": check_bounds,
    "sum_to": check_sum,
    "standardize": partial(check_flag, "standardize"),
    "expand": lambda expand: tuple(check_expand(expand)),
    "missing": partial(check_choice, "missing", choices=("raise", "drop")),
    "collinear": partial(check_choice, "collinear", choices=("min_norm", "drop", "raise")),
    "precision": partial(check_choice, "precision", choices=("auto", "extended")),
}
DEFAULTS = Options()
_UNSET = DEFAULTS._asdict() | {"expand": None}


def check_options(arguments: Mapping[str, Data]) -> Options:
    """Pick the options out of a public function's ``locals()``, and check them."""
    given = {}
    for name, unset in _UNSET.items():
        value = arguments.get(name, unset)
        if value is not unset and not (type(value) is float is type(unset) and value == unset):
            given[name] = _CHECKS[name](value)
    return Options(**given) if given else DEFAULTS

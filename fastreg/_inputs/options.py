"""The options that every kind of fit shares, as one object.

A new option needs a field and a check here, a parameter in each public function that takes it,
and its text in ``_api/docs.py``.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from .._types import Array, Data
from .checks import check_choice, check_flag, check_penalties
from .expansions import Expansion, check_expand


class Options(NamedTuple):
    """All that a fit needs to know besides the data."""

    intercept: bool = True
    l2: float | Array = 0.0  # an array has an entry for each feature
    standardize: bool = False
    expand: tuple[Expansion, ...] = ()
    missing: str = "raise"
    collinear: str = "min_norm"
    precision: str = "auto"

    @property
    def ridge(self) -> bool:
        return self.l2 > 0 if isinstance(self.l2, float) else bool(self.l2.any())

    def penalties(self, features: int, length: int | None = None) -> Array:
        """``l2`` for each feature, padded with zeros to any ``length``."""
        if not isinstance(self.l2, float) and len(self.l2) != features:
            raise ValueError(
                f"l2 has {len(self.l2)} entries but there are {features} features. Pass one "
                "number, or one for each feature (after expand=, and none for the intercept)."
            )
        l2 = np.zeros(length or features)
        if self.ridge:
            l2[:features] = self.l2
        return l2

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


def _check_l2(l2: Data) -> float | Array:
    return l2 if type(l2) is float and 0 <= l2 < math.inf else check_penalties("l2", l2)


_CHECKS: dict[str, Callable[[Data], Data]] = {
    "intercept": partial(check_flag, "intercept"),
    "l2": _check_l2,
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

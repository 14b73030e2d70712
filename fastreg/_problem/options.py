"""The options that every kind of fit shares, as one object.

A new option needs a field and a check here, a parameter in each public function that takes it,
and its text in ``_api/docs.py``.
"""

import math
from typing import NamedTuple

import numpy as np

from .._data.checks import check_choice, check_flag, check_penalties
from .._route import Route
from .._source.design import Design
from .._terms.expansions import Expand, Expansion, check_expand
from .._types import Array, Data
from .constraints import NO_CONSTRAINTS, Constraints, check_bounds, check_sum, for_each_feature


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

"""A linear combination of the coefficients, with its error, test and interval."""

from dataclasses import dataclass

import numpy as np

from ..._errors import AccuracyWarning, warn
from ..._frozen import freeze
from ..._moments.parts import classical_errors
from ..._source.design import Design
from ..._types import Array
from . import reasons
from .classical import Inference, tail_of
from .hypotheses import Hypothesis
from .wald import is_determined, reference_for, restrictions_of


@dataclass(frozen=True, eq=False, repr=False)
class Combination:
    """What `Fit.combine` gives. With k targets or quantiles, each figure has the shape (k,).

    Attributes
    ----------
    estimate, stderr : float
    tvalue, pvalue : float
        Of the test that the combination is zero.
    """

    estimate: float | Array
    stderr: float | Array
    tvalue: float | Array
    pvalue: float | Array
    _text: str
    _targets: tuple[str, ...] | None
    _freedom: float  # of t
    _bias: float  # the error's expected ratio to the true one

    def conf_int(self, level: float = 0.95) -> Array:
        """The two ends of the confidence interval, of shape (2,) or (k, 2)."""
        from scipy.special import stdtrit

        reach = -stdtrit(self._freedom, tail_of(level)) * self.stderr / self._bias
        return np.stack([self.estimate - reach, self.estimate + reach], axis=-1)

    def __repr__(self) -> str:
        labels = [f"{target}: " for target in self._targets] if self._targets else [""]
        figures = np.column_stack([self.estimate, self.stderr, self.pvalue])
        ends = self.conf_int().reshape(-1, 2)
        lines = [
            f"  {label}estimate {estimate:.6g}, stderr {stderr:.6g}, p {p:.3g}, "
            f"95% interval [{low:.6g}, {high:.6g}]"
            for label, (estimate, stderr, p), (low, high) in zip(labels, figures, ends, strict=True)
        ]
        return "\n".join([f"Combination {self._text}", *lines])


def _as_text(design: Design, weights: Array, most: int = 8) -> str:
    places = np.append(np.flatnonzero(weights > 0), np.flatnonzero(weights < 0))
    terms = []
    for j in places[:most]:
        size = "" if abs(weights[j]) == 1 else f"{abs(weights[j]):.4g} * "
        terms.append(f"{'-' if weights[j] < 0 else '+'} {size}{design.names[j]}")
    if len(places) > most:
        terms.append(f"+ {len(places) - most:,} more terms")
    return " ".join(terms).removeprefix("+ ")


def combine(design: Design, inference: Inference, weights: Array) -> Combination:
    """``weights @ theta``. It is found as the gap from the hypothesis that it is zero."""
    from scipy.special import stdtr

    targets = len(inference.sigma)
    hypothesis = Hypothesis(weights[None], np.zeros((1, targets)))
    estimate, stderr, tvalue = np.full((3, targets), np.nan)
    freedom, bias = np.inf, 1.0
    if is_determined(design, inference, hypothesis, "combination, so it"):
        whitened, gaps, (pivot,) = restrictions_of(inference, hypothesis)
        whitened = whitened * weights[pivot]
        estimate = gaps[0] * weights[pivot]
        (stderr,) = inference.errors(whitened)
        only_rounding = np.abs(estimate) <= classical_errors(whitened, inference.rounding)[0]
        with np.errstate(all="ignore"):
            tvalue = np.where(only_rounding, np.nan, estimate / stderr)
        freedom, bias = reference_for(inference, weights, whitened[0])
        if np.isnan(stderr).any():
            warn(reasons.of_combination(inference, whitened), AccuracyWarning)
        elif only_rounding.any():
            warn(f"t and p of this combination are NaN: {reasons.ONLY_ROUNDING}.", AccuracyWarning)
    pvalue = 2 * stdtr(freedom, -np.abs(tvalue) * bias)
    estimate, stderr, tvalue, pvalue = map(design.mirror, (estimate, stderr, tvalue, pvalue))
    text = _as_text(design, weights)
    return freeze(
        Combination(estimate, stderr, tvalue, pvalue, text, design.targets, freedom, bias)
    )

"""The losses: what each row adds to the cost, and which targets and options each one takes.

``h`` is the hypothesis, ``theta[0] + x @ theta[1:]`` and any offset. It and ``y`` have an entry for
each row and target, and the rows' own weights multiply what comes back.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from .._data.checks import check_choice, check_numbers, check_positive
from .._types import Array, Data


class _Residual:
    """A loss of the residual alone, whose hypothesis is in the units of y."""

    def inverse_link(self, h: Array) -> Array:
        return h


@dataclass(frozen=True)
class Squared(_Residual):
    """Half the squared residual. The kernels' sweep has the same formulas, a tile at a time."""

    name: ClassVar[str] = "squared"

    def deviance(self, h: Array, y: Array) -> Array:
        return (h - y) ** 2

    def score(self, h: Array, y: Array) -> Array:
        return h - y


@dataclass(frozen=True)
class Huber(_Residual):
    """Huber's loss: half the squared residual up to ``threshold * scale``, and linear beyond.

    Parameters
    ----------
    threshold : float, default 1.345
        In units of the scale. The default is 95% as efficient as least squares on normal noise.
    scale : {"mad", "joint"} or float
        ``"mad"`` is ``median(abs(residuals)) / 0.6745`` at the solution, as in statsmodels'
        ``RLM``. ``"joint"`` is estimated with the slopes, as in scikit-learn's ``HuberRegressor``.

    Examples
    --------
    >>> fr.fit([0, 1, 2, 3, 4], [1, 3, 50, 7, 9], loss=fr.Huber(scale=0.1)).coef.round(6)
    array([2.])
    """

    name: ClassVar[str] = "huber"
    threshold: float = 1.345
    scale: Literal["mad", "joint"] | float = "mad"

    def __post_init__(self) -> None:
        object.__setattr__(self, "threshold", check_positive("threshold", self.threshold))
        if isinstance(self.scale, str):
            check_choice("scale, if not a number,", self.scale, ("mad", "joint"))
        else:
            object.__setattr__(self, "scale", check_positive("scale", self.scale))

    def deviance(self, h: Array, y: Array, scale: float | Array) -> Array:
        size = np.abs(h - y)
        inside = np.minimum(size, self.threshold * scale)
        return inside * (2 * size - inside)


@dataclass(frozen=True)
class Quantile(_Residual):
    """The pinball loss, whose fit has a share ``q`` of the rows below it.

    Parameters
    ----------
    q : float or sequence of floats, default 0.5
        Each strictly between 0 and 1. A sequence gives ``theta`` a column for each.

    Examples
    --------
    >>> fr.fit([0, 1, 2, 3, 4], [1, 3, 50, 7, 9], loss=fr.Quantile(0.5)).theta.round(6)
    array([1., 2.])
    """

    name: ClassVar[str] = "quantile"
    q: float | tuple[float, ...] = 0.5

    def __init__(self, q: Data = 0.5) -> None:
        values = check_numbers("q", q)
        if values.ndim > 1 or not values.size or not ((values > 0) & (values < 1)).all():
            raise ValueError(
                f"q must be a number strictly between 0 and 1, or a list of them; got {q!r}. "
                "The 90th percentile is 0.9."
            )
        if len(np.unique(values)) < values.size:
            raise ValueError(f"q has a quantile twice: {q!r}.")
        object.__setattr__(self, "q", tuple(values.tolist()) if values.ndim else float(values))

    @property
    def levels(self) -> Array:
        """Of shape (k,), even for one number."""
        return np.atleast_1d(self.q)

    @property
    def targets(self) -> tuple[str, ...] | None:
        """The names of the columns of ``theta``, if it has columns."""
        return tuple(map(str, self.q)) if isinstance(self.q, tuple) else None

    def deviance(self, h: Array, y: Array) -> Array:
        """The last axis of ``h`` is over the quantiles."""
        return 2 * (y - h) * (self.levels - (y < h))


def _x_log_x(x: Array) -> Array:
    return x * np.log(np.where(x > 0, x, 1.0))


@dataclass(frozen=True)
class Logistic:
    """The negative log-likelihood of a yes or no, or of a share, whose log-odds are ``h``."""

    name: ClassVar[str] = "logistic"
    highest: ClassVar[float] = 1.0  # of y

    def inverse_link(self, h: Array) -> Array:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-h))

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)

    def curvature(self, h: Array) -> Array:
        """The loss's second derivative, which is the row's working weight and its variance."""
        odds = np.exp(-np.abs(h))
        return odds / (1 + odds) ** 2

    def score(self, h: Array, y: Array) -> Array:
        """The loss's derivative: the mean less y, with its digits kept where both are near 1."""
        return (1 - y) * self.inverse_link(h) - y * self.inverse_link(-h)

    def deviance(self, h: Array, y: Array) -> Array:
        loss = np.log1p(np.exp(-np.abs(h))) + h * ((h > 0) - y)
        has_shares = ((y > 0) & (y < 1)).any()
        return 2 * (loss + _x_log_x(y) + _x_log_x(1 - y) if has_shares else loss)

    def saturated(self, y: Array, weights: Array | None = None) -> float:
        """The log-likelihood if each row's mean were its y. A fit's is that less deviance / 2."""
        shares = (y > 0) & (y < 1)
        y = y[shares]
        terms = _x_log_x(y) + _x_log_x(1 - y)
        return float((terms if weights is None else terms * weights[shares]).sum())


_TABULATED = 2**16  # whole counts below this are tallied, which is quicker than sorting them


@dataclass(frozen=True)
class Poisson:
    """The negative log-likelihood of a count whose mean is ``exp(h)``."""

    name: ClassVar[str] = "poisson"
    highest: ClassVar[float] = math.inf

    def inverse_link(self, h: Array) -> Array:
        return np.exp(h)

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def curvature(self, h: Array) -> Array:
        return np.exp(h)

    def score(self, h: Array, y: Array) -> Array:
        return np.exp(h) - y

    def deviance(self, h: Array, y: Array) -> Array:
        gap = h - np.log(np.where(y > 0, y, 1.0))
        return 2 * np.where(y > 0, y * (np.expm1(gap) - gap), np.exp(h))

    def saturated(self, y: Array, weights: Array | None = None) -> float:
        """As for `Logistic`. Both take 1-D arrays, of only the rows that count."""
        whole = y.astype(np.intp) if y.max(initial=0.0) < _TABULATED else None
        if whole is not None and (whole == y).all():
            tally = np.bincount(whole, weights)
            values = np.flatnonzero(tally)
            return float((_at_own_mean(values.astype(np.float64)) * tally[values]).sum())
        terms = _at_own_mean(y)
        return float((terms if weights is None else terms * weights).sum())


def _at_own_mean(y: Array) -> Array:
    """``y log y - y - log y!``, by Stirling's series where those terms would cancel."""
    large = y > 100
    small = y[~large]
    if len(small) > 1000:
        from scipy.special import gammaln  # slow to import

        log_factorials = gammaln(small + 1)
    else:
        log_factorials = np.array([math.lgamma(value + 1) for value in small.tolist()])
    terms = np.empty(len(y))
    terms[~large] = _x_log_x(small) - small - log_factorials
    inverse = 1 / y[large]
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    terms[large] = np.log(inverse / (2 * math.pi)) / 2 - series
    return terms


Likelihood: TypeAlias = Logistic | Poisson
Loss: TypeAlias = Squared | Huber | Quantile | Logistic | Poisson
LossChoice: TypeAlias = Literal["squared", "huber", "logistic", "poisson"] | Loss

SQUARED = Squared()
_BY_NAME: dict[str, Loss] = {loss.name: loss for loss in (SQUARED, Huber(), Logistic(), Poisson())}


def read_loss(loss: Data) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in _BY_NAME:
        return _BY_NAME[loss]
    raise (ValueError if isinstance(loss, str) else TypeError)(
        f"loss must be one of {', '.join(map(repr, _BY_NAME))}, or else fr.Quantile(q) or "
        f"fr.Huber(threshold, scale); got {loss!r}."
    )


_LIKELIHOODS = ("l2", "l1", "bounds", "absorb", "a sparse X")
# What each loss takes, of the options that not all of them take.
TAKES = {
    "logistic": _LIKELIHOODS,
    "poisson": _LIKELIHOODS,
    "huber": ("l2", "a sparse X"),
    "quantile": ("l1",),
}

"""The arrays that describe a fit, in the user's units, and their form in a file.

Axes: ``p`` parameters, ``n`` features, ``k`` targets, ``r`` independent features, ``u`` those
and the intercept, ``e`` costs, ``l`` penalties and ``f`` folds. With instruments: ``q`` of them,
``v`` useful ones, ``t`` those and the independent exogenous features, ``d`` endogenous features,
and ``j`` features and instruments together. With absorbed
effects: ``s`` sets of them, and ``g`` levels in all.
"""

from typing import NamedTuple, Protocol

from .._io import storage
from .._source.design import Design
from .._types import Array, Json, Record

# Predictions are ``level + (x - centre) @ coef``, which keeps the digits of large offsets.
_EVERY = {"theta": "pk", "centre": "n", "level": "k", "cost": "k", "r2": "k"}
_OPTIONAL = (
    {
        "rank": "",
        "ridge": "",
        "weight": "",
        "log_weight": "",
        "residual": "k",  # this and the next are roots of sums of squares, which could overflow
        "spread": "k",
        "identified": "p",
        "whitener": "rn",  # its rows turn centred features into orthonormal ones
        "lever": "r",  # the whitener times the centre, which float64 could not recompute
    },
    {"centre_rounding": "n"},  # the features' means less the centre, where those are large
    {"blind": "n"},  # slopes that change no fitted value, where features are redundant
    {"l1": "n", "low": "n", "high": "n", "sum_to": ""},  # the last is NaN for none
    {"meat": "kuu"},  # a robust covariance of the whitened parameters, over sigma squared
    {"shares": "uu"},  # of their variance, that it can be expected to find, if some are too low
    {"t_freedom": ""},  # of the t distribution that goes with it, in place of the normal
    {"f_freedom": ""},  # of the F test's denominator, with either
    {"whitened_slopes": "rk"},  # for that test, where redundant features hide them
    {
        "cost_history": "ek",
        "converged": "",
        "learning_rate": "",
        "scaled": "",
        "scaler_mean": "n",
        "scaler_scale": "n",
        "theta_scaled": "pk",
    },
    {"l2": "", "cv_errors": "l", "path": "lpk"},
    {"l2s": "l"},
    {"l1s": "l"},
    {"fold_errors": "lf"},
    {"level_weights": "g"},  # of a single set of effects
    {"unlinked": "g"},  # these add up to nothing in the rows that the panel determines
    {"level_parts": "sg"},  # each level's connected part with each set, if any pair has several
    {"level_shares": "g"},  # of the weight, if several sets' dependencies call for them
    {"blind_effects": "g"},  # the levels' part in `blind`, if their features are withheld
    # For robust tests of instruments. Each endogenous feature is conditioned on the others.
    {
        "first_whitener": "tj",  # its last rows give the whitened instruments
        "first_slopes": "vd",  # on those
        "first_combinations": "dj",  # that give the first stage's residuals
        "first_residual": "d",
        "residual_slopes": "vk",  # of the fit's residuals, on the whitened instruments
    },
    {"robust_first_stage_f": "d", "robust_sargan": "k"},
    {"sargan_share": ""},  # of the residuals, that absorbed effects leave. It scales the p value
    {"robust_sargan_share": ""},
)
# The whitener is then of the features as the first stage fits them.
_INSTRUMENTED = {
    "first_stage_f": "d",
    "sargan": "k",
    "sargan_df": "",
    "explained": "k",  # the root of the sum of squares that the second stage explains
    "instrument_centre": "q",
    "projector": "rj",  # turns centred features and instruments into whitened fitted features
}
# The whitener, the spread and the F test are then of what the effects leave.
_ABSORBED = {
    "effects": "gk",
    "overall": "k",  # the intercept, even if `theta` has none
    "feature_effects": "gj",  # what the levels explain of each centred feature and instrument
    "r2_within": "k",
    "singletons": "",
    "counted_levels": "s",
    "components": "",
}


class Details(Protocol):
    """A solver's result. Only ``theta`` need be cheap."""

    @property
    def theta(self) -> Array: ...

    def record(self) -> Record: ...


class Recorded(NamedTuple):
    """Details that are already worked out."""

    arrays: Record

    @property
    def theta(self) -> Array:
        return self.arrays["theta"]

    def record(self) -> Record:
        return self.arrays


def decode_record(encoded: Json, design: Design) -> Record:
    shapes = dict(_EVERY)
    for group in _OPTIONAL:
        shapes.update(group if group.keys() & encoded.keys() else {})
    n = design.layout.features
    k = len(design.targets or "y")
    sizes = {"n": n, "p": n + design.intercept, "k": k, "j": n}
    if design.absorbed:
        shapes |= _ABSORBED
        sizes |= {"s": len(design.absorbed), "g": sum(len(keys.levels) for keys in design.absorbed)}
    if design.instruments is not None:
        q = design.instruments.layout.features
        shapes |= _INSTRUMENTED
        sizes |= {"d": len(design.instruments.endogenous), "q": q, "j": n + q}
    return storage.decode_arrays(encoded, shapes, **sizes)

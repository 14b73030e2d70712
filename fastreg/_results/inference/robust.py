"""Sandwich covariances: the table of their kinds, and what tests need beside the meat.

The bread is the classical covariance's factor, and the meat is made of `Scores`. The conventions
are statsmodels' for ordinary fits, and fixest's with effects or instruments.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.checks import check_count, check_flag
from ..._effects.rows import FittedRows
from ..._model import Model
from ..._moments.parts import RobustCovariance
from ..._problem.losses import Huber, Loss, Quantile
from ..._types import Array, Data
from .autocorrelation import autocorrelated
from .classical import LEAST_RATIO, Inference
from .clusters import Sandwich, clustered
from .dependence import Dependence
from .jackknife.covariance import jackknife
from .leverage import expected_meat
from .scores import Scores

_USAGE = (
    '"HC0" to "HC3" take no by=, times= or lags=. "cluster" and "CR3" need by=. "HAC" needs lags=, '
    "and takes times= (Driscoll-Kraay), or times= and by= (Newey-West within each unit)."
)


def _heteroskedastic(
    scores: Scores, dependence: Dependence, power: int = 0, corrected: bool = False
) -> Sandwich:
    inference = scores.inference
    if power and not inference.has_leverages:
        raise ValueError(
            f"{dependence.kind} needs each row's leverage, which is not known with several sets of "
            'effects, or with their slopes. Pass kind="HC1", or kind="cluster" and by=.'
        )
    correction = inference.count / inference.freedom if corrected else 1.0
    meat = scores.row_products(power) * correction
    return Sandwich(meat, inference.freedom, correction, [], power)


class Kind(NamedTuple):
    sandwich: Callable[[Scores, Dependence], Sandwich]
    needs: tuple[str, ...] = ()  # of by, times and lags
    takes: tuple[str, ...] = ()  # besides
    uses_t: bool = False  # by default, since many rows may still be few clusters or windows


KINDS = {
    "HC0": Kind(_heteroskedastic),
    "HC1": Kind(partial(_heteroskedastic, corrected=True)),
    "HC2": Kind(partial(_heteroskedastic, power=1)),
    "HC3": Kind(partial(_heteroskedastic, power=2)),
    "cluster": Kind(clustered, needs=("by",), uses_t=True),
    "CR3": Kind(jackknife, needs=("by",), uses_t=True),
    "HAC": Kind(autocorrelated, needs=("lags",), takes=("by", "times"), uses_t=True),
}


# Other libraries' names, in capitals.
_ELSEWHERE = {
    "ROBUST": "HC1",
    "HETERO": "HC1",
    "CRV1": "cluster",
    "CR1": "cluster",
    "CLUSTERED": "cluster",
    "CRV3": "CR3",
    "JACKKNIFE": "CR3",
    "NW": "HAC",
    "DK": "HAC",
    "IID": "classical",
    "NONROBUST": "classical",
}


def _check_name(argument: str, kind: str, kinds: tuple[str, ...]) -> None:
    if isinstance(kind, str) and kind in kinds:
        return
    meant = (_ELSEWHERE | {name.upper(): name for name in kinds}).get(str(kind).upper())
    hint = f' Did you mean "{meant}"?' if meant in kinds else ""
    names = ", ".join(map(repr, kinds))
    raise ValueError(f"{argument} must be one of {names}; got {kind!r}.{hint} {_USAGE}")


def check_kind(
    argument: str, kind: str, by: Data, times: Data, lags: int | None, others: tuple[str, ...] = ()
) -> None:
    """Check that these arguments belong together. The ``others`` kinds take none of them."""
    _check_name(argument, kind, (*others, *KINDS))
    keys = {"by": by, "times": times, "lags": lags}
    given = [name for name, value in keys.items() if value is not None]
    _, needs, takes, _ = KINDS.get(kind, KINDS["HC0"])
    if "times" in takes and by is not None:  # the units' rows have no order without them
        needs = ("times", *needs)
    absent = [f"{name}=" for name in needs if name not in given]
    needless = [f"{name}=" for name in given if name not in needs + takes]
    if absent:
        raise ValueError(f'{argument}="{kind}" needs {" and ".join(absent)} here. {_USAGE}')
    if needless:
        raise ValueError(f'{argument}="{kind}" takes no {" or ".join(needless)}. {_USAGE}')
    if lags is not None:
        check_count("lags", lags, 0)


def check_loss(loss: Loss) -> None:
    if isinstance(loss, Huber):
        raise ValueError(
            'loss="huber" takes no robust or clustered errors. Its own allow for outliers, but '
            "not for unequal variances or dependent rows. For those, fit resamples of the data."
        )
    if isinstance(loss, Quantile):
        raise ValueError(
            "loss=fr.Quantile takes no other kind of errors. Its own already allow for unequal "
            "variances. For dependent rows, fit resamples of the clusters."
        )


def _whitened_slopes(inference: Inference, fitted: FittedRows) -> Array:
    """The products of the orthonormal features with the fitted values."""
    slopes = inference.slopes
    products = np.zeros((len(inference.basis), slopes.shape[1]))
    for chunk in inference.chunks(fitted.source, fitted.effects):
        values, weights, _ = chunk.rows
        products += (chunk.whitened.T * weights) @ (values[: len(slopes)].T @ slopes)
    return products[int(inference.intercept) :]


def with_robust_errors(
    scores: Scores, dependence: Dependence, use_t: bool | None = None
) -> tuple[Model, Sandwich]:
    """The model with this kind of covariance, and the sandwich that it came from."""
    inference, fitted, _ = scores
    if not inference.valid:
        raise ValueError(
            "Robust errors need l2=0, no l1, bounds or sum_to, and more rows than parameters."
        )
    kind = KINDS[dependence.kind]
    sandwich = kind.sandwich(scores, dependence)
    meat, freedom, _, partitions, power, expected, _ = sandwich
    if expected is None:
        expected = expected_meat(scores, dependence, meat, partitions, power)
    elif len(expected) - np.trace(expected) < LEAST_RATIO:  # no combination has lost much
        expected = None
    if use_t is None:
        use_t = (inference.follows_fixest or kind.uses_t) and not inference.is_likelihood
    earlier = inference.model.robust
    whitened_slopes = None if earlier is None else earlier.whitened_slopes
    if inference.whitened_slopes is None:
        whitened_slopes = _whitened_slopes(inference, fitted)
    robust = RobustCovariance(
        kind=dependence.kind,
        meat=meat,
        t_freedom=freedom if check_flag("use_t", use_t) else None,
        f_freedom=freedom,
        expected_meat=expected,
        whitened_slopes=whitened_slopes,
    )
    return replace(inference.model, robust=robust), sandwich

"""A fit's parts, under the names that its file gives them.

Axes: ``p`` parameters, ``n`` features, ``k`` targets, ``r`` independent features, ``u`` those
and the intercept, ``e`` costs, ``l`` penalties and ``f`` folds. With instruments: ``q`` of them,
``v`` useful ones, ``t`` those and the independent exogenous features, ``d`` endogenous features,
and ``j`` features and instruments together. With effects: ``s`` sets, ``g`` levels in all,
``h`` slopes of levels, and ``b`` both.
"""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from .._effects.result import AbsorbedEffects
from .._iv.result import AuxiliaryRegressions, ControlFunction, FirstStageResult, RobustTests
from .._losses.result import Minimum
from .._model import Model
from .._moments.parts import Covariance, FittedConstraints, PointEstimates, RobustCovariance
from .._problem.losses import SQUARED, Huber, Logistic, Loss, Poisson, Quantile
from .._search.result import SearchByTarget, SearchResult
from .._solvers.descent.descended import Descent
from .._source.design import Design
from .._types import Array, Json
from .design import decode_design, encode_design
from .storage import decode_arrays, encode_arrays

_Part = TypeVar("_Part")
_LOSSES = {kind.name: kind for kind in (Logistic, Poisson, Huber, Quantile)}


class _Saved(NamedTuple):
    """How a field of a part is saved."""

    name: str
    axes: str = ""
    read: Callable[[Array], object] | None = None  # from the float64 array that a file gives
    optional: bool = False  # whether None is saved by leaving the name out


def _marks(values: Array) -> Array:
    return values != 0


def _unless_nan(value: Array) -> float | None:
    return None if math.isnan(value) else float(value)


_Fields: TypeAlias = dict[str, _Saved]
_FIELDS: dict[type, _Fields] = {
    PointEstimates: {
        "theta": _Saved("theta", "pk"),
        "centre": _Saved("centre", "n"),
        "level": _Saved("level", "k"),
        "cost": _Saved("cost", "k"),
        "r2": _Saved("r2", "k"),
    },
    Covariance: {
        "rank": _Saved("rank", read=int),
        "regularised": _Saved("ridge", read=bool),
        "weight": _Saved("weight", read=float),
        "log_weight": _Saved("log_weight", read=float),
        "residual_norm": _Saved("residual", "k"),
        "target_norm": _Saved("spread", "k"),
        "identified": _Saved("identified", "p", _marks),
        "whitener": _Saved("whitener", "rn"),
        "whitened_centre": _Saved("lever", "r"),
        "centre_rounding": _Saved("centre_rounding", "n", optional=True),
        "null_vector": _Saved("blind", "n", optional=True),
    },
    FittedConstraints: {
        "l1": _Saved("l1", "n"),
        "low": _Saved("low", "n"),
        "high": _Saved("high", "n"),
        "sum_to": _Saved("sum_to", read=_unless_nan),
    },
    RobustCovariance: {
        "meat": _Saved("meat", "kuu"),
        "t_freedom": _Saved("t_freedom", read=float, optional=True),
        "f_freedom": _Saved("f_freedom", read=float),
        "expected_meat": _Saved("shares", "uu", optional=True),
        "whitened_slopes": _Saved("whitened_slopes", "rk", optional=True),
        "satterthwaite_freedom": _Saved("satterthwaite_freedom", "p", optional=True),
        "variance_ratio": _Saved("variance_ratio", "p", optional=True),
    },
    Minimum: {
        "deviance": _Saved("deviance", "k"),
        "null_deviance": _Saved("null_deviance", "k"),
        "log_likelihood": _Saved("log_likelihood", "k"),
        "scale": _Saved("scale", "k"),
        "sigma": _Saved("dispersion_root", "k"),
        "separated": _Saved("separated", read=int),
    },
    Descent: {
        "cost_history": _Saved("cost_history", "ek"),
        "converged": _Saved("converged", read=bool),
        "learning_rate": _Saved("learning_rate", read=float),
        "scaled": _Saved("scaled", read=bool),
        "scaler_mean": _Saved("scaler_mean", "n"),
        "scaler_scale": _Saved("scaler_scale", "n"),
        "theta_scaled": _Saved("theta_scaled", "pk"),
    },
    SearchResult: {  # the candidates are saved as l1s or as l2s
        "l2": _Saved("l2", read=float),
        "cv_errors": _Saved("cv_errors", "l"),
        "fold_errors": _Saved("fold_errors", "lf", optional=True),
        "path": _Saved("path", "lpk"),
        "deviations": _Saved("deviations", "n", optional=True),
    },
    SearchByTarget: {
        "l2": _Saved("target_l2", "k"),
        "cv_errors": _Saved("target_cv_errors", "lk"),
        "fold_errors": _Saved("target_fold_errors", "lfk"),
        "path": _Saved("path", "lpk"),
        "deviations": _Saved("deviations", "n", optional=True),
    },
    AbsorbedEffects: {
        "values": _Saved("effects", "bk"),
        "intercept": _Saved("overall", "k"),
        "r2_within": _Saved("r2_within", "k"),
        "feature_effects": _Saved("feature_effects", "bj"),
        "singletons": _Saved("singletons", read=int),
        "counted_levels": _Saved("counted_levels", "s"),
        "components": _Saved("components", read=int),
        "level_weights": _Saved("level_weights", "g", optional=True),
        "level_proportions": _Saved("level_shares", "g", optional=True),
        "level_parts": _Saved("level_parts", "sg", optional=True),
        "dummy_null_vector": _Saved("unlinked", "b", optional=True),
        "null_effects": _Saved("blind_effects", "b", optional=True),
        "limits": _Saved("effect_limits", "g", optional=True),
        "centres": _Saved("slope_centres", "h", optional=True),
        "determined": _Saved("slope_determined", "h", _marks, optional=True),
    },
    FirstStageResult: {
        "f": _Saved("first_stage_f", "d"),
        "sargan": _Saved("sargan", "k"),
        "sargan_df": _Saved("sargan_df", read=int),
        "sargan_scale": _Saved("sargan_share", read=float, optional=True),
        "explained_norm": _Saved("explained", "k"),
        "instrument_centre": _Saved("instrument_centre", "q"),
        "projector": _Saved("projector", "rj"),
    },
    AuxiliaryRegressions: {
        "whitener": _Saved("first_whitener", "tj"),
        "slopes": _Saved("first_slopes", "vd"),
        "combinations": _Saved("first_combinations", "dj"),
        "residual_norm": _Saved("first_residual", "d"),
        "residual_slopes": _Saved("residual_slopes", "vk"),
    },
    ControlFunction: {
        "f": _Saved("wu_hausman", "k"),
        "whitener": _Saved("control_whitener", "xj"),
        "slopes": _Saved("control_slopes", "ck"),
        "explained": _Saved("control_explained", "jk"),
        "residual_norm": _Saved("control_residual", "k"),
    },
    RobustTests: {
        "f": _Saved("robust_first_stage_f", "d"),
        "sargan": _Saved("robust_sargan", "k"),
        "sargan_scale": _Saved("robust_sargan_share", read=float, optional=True),
        "wu_hausman": _Saved("robust_wu_hausman", "k", optional=True),
    },
}


def encode_fit(model: Model) -> dict[str, Json]:
    model = model.for_saving()
    parts: list[object] = [model.estimates, model.covariance, model.constraints, model.robust]
    parts += [model.descent, model.search, model.effects, model.first_stage, model.minimum]
    if model.first_stage is not None:
        parts += [model.first_stage.auxiliary, model.first_stage.control, model.first_stage.robust]
    arrays: dict[str, Array | float] = {}
    for part in filter(None, parts):
        for field, saved in _FIELDS[type(part)].items():
            value = getattr(part, field)
            if value is not None or not saved.optional:
                arrays[saved.name] = math.nan if value is None else value
    if model.search is not None:
        arrays[f"{model.search.penalty}s"] = model.search.values
    loss = (
        {} if model.minimum is None else {"loss": {"name": model.loss.name, **asdict(model.loss)}}
    )
    clusters = model.robust.clusters if model.robust else ()
    optional = loss | ({"clusters": [list(way) for way in clusters]} if clusters else {})
    return optional | {
        "design": encode_design(model.design),
        "solver": model.solver,
        "n_samples": model.kept,
        "errors": model.errors,
        "arrays": encode_arrays(arrays),
    }


class _Reader:
    """A file's arrays, whose axes agree with one another and with the design."""

    def __init__(self, encoded: Json, design: Design) -> None:
        self._encoded = encoded
        n = design.layout.features
        sizes = {"n": n, "p": n + design.intercept, "k": len(design.targets or "y"), "j": n}
        if design.absorbed:
            levels = sum(len(keys.levels) for keys in design.absorbed)
            slopes = sum(len(keys.levels) * len(keys.variables) for keys in design.absorbed)
            sizes |= {"s": len(design.absorbed), "g": levels, "h": slopes, "b": levels + slopes}
        if design.instruments is not None:
            q = design.instruments.layout.features
            sizes |= {"d": len(design.instruments.endogenous), "q": q, "j": n + q}
        self._sizes = sizes

    def array(self, name: str, axes: str) -> Array:
        values: Array = decode_arrays(self._encoded, {name: axes}, **self._sizes)[name]
        self._sizes.update(zip(axes, values.shape, strict=True))
        return values

    def has(self, kind: type) -> bool:
        return any(saved.name in self._encoded for saved in _FIELDS[kind].values())

    def part(self, kind: type[_Part], /, **fields: object) -> _Part:
        """``fields`` are those that the table does not have."""
        for field, (name, axes, read, optional) in _FIELDS[kind].items():
            if optional and name not in self._encoded:
                fields[field] = None
            else:
                values = self.array(name, axes)
                fields[field] = values if read is None else read(values)
        return kind(**fields)

    def any_part(self, kind: type[_Part], /, **fields: object) -> _Part | None:
        return self.part(kind, **fields) if self.has(kind) else None


def _decode_loss(encoded: Json, design: Design) -> Loss:
    settings = dict(encoded)
    loss: Loss = _LOSSES[settings.pop("name")](**settings)
    if len(design.targets or "y") != (len(loss.levels) if isinstance(loss, Quantile) else 1):
        raise ValueError("the loss does not fit the targets")
    return loss


def decode_fit(content: Json) -> Model:
    design = decode_design(content["design"])
    reader = _Reader(content["arrays"], design)
    search = None
    if reader.has(SearchResult):
        penalty: Literal["l1", "l2"] = "l1" if "l1s" in content["arrays"] else "l2"
        kind = SearchByTarget if "target_l2" in content["arrays"] else SearchResult
        search = reader.part(kind, penalty=penalty, values=reader.array(f"{penalty}s", "l"))
    first_stage = None
    if design.instruments is not None:
        auxiliary = reader.any_part(AuxiliaryRegressions)
        tests = reader.any_part(RobustTests)
        control = reader.any_part(ControlFunction)
        first_stage = reader.part(
            FirstStageResult, auxiliary=auxiliary, control=control, robust=tests
        )
    clusters = tuple((str(name), int(count)) for name, count in content.get("clusters", ()))
    effects = reader.part(AbsorbedEffects) if design.absorbed else None
    has_slopes = any(keys.variables for keys in design.absorbed)
    if effects and {effects.centres is not None, effects.determined is not None} != {has_slopes}:
        raise ValueError("the levels' slopes do not fit the design")
    return Model(
        design,
        str(content["solver"]),
        int(content["n_samples"]),
        estimates=reader.part(PointEstimates),
        covariance=reader.any_part(Covariance),
        constraints=reader.any_part(FittedConstraints),
        robust=reader.any_part(RobustCovariance, kind=str(content["errors"]), clusters=clusters),
        descent=reader.any_part(Descent),
        search=search,
        effects=effects,
        first_stage=first_stage,
        loss=_decode_loss(content["loss"], design) if "loss" in content else SQUARED,
        minimum=reader.part(Minimum) if "loss" in content else None,
    )

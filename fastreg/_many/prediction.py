"""A table's predictions for some rows or, where those have targets, its residuals."""

import numpy as np

from .._data.columns import Columns, near_miss
from .._data.containers import as_columns, check_aligned
from .._double_double import DoubleDouble
from .._errors import listing
from .._route import Route
from .._source.faults import raise_on_non_finite
from .._source.source import Source, load
from .._types import Array, Data
from .estimates import Estimates
from .targets import Targets

_TERM = 30  # nanoseconds for a slope times a feature, in NumPy's double-doubles
_FEW_TERMS = 500_000


def _in_numpy(route: Route, terms: int) -> bool:
    return terms <= _FEW_TERMS and route.in_numpy(50_000 + _TERM * terms)


def _apply(theta: Array, remainder: Array | float, values: Array) -> Array:
    """``remainder`` plus the hypothesis, rounded only once.

    The first axis is over the parameters in ``theta``, and over the features in ``values``.
    """
    first_slope = len(theta) - len(values)
    intercept = theta[0] if first_slope else 0.0
    with np.errstate(all="ignore"):
        terms = DoubleDouble.of(theta[first_slope:]) * values
        precise = (terms.sum() + intercept + remainder).rounded()
        # Splitting a factor overflows sooner than the product does.
        return np.where(np.isfinite(precise), precise, terms.high.sum(axis=0) + intercept)


def _features_of(source: Source, allow_nan: bool) -> Array:
    values = load(source, 0, source.rows).values[: source.features]
    if not np.isfinite(values).all():
        raise_on_non_finite(source.replace(source.inputs, [], None, allow_nan), droppable=False)
    return values


def at_one_row(theta: Array, row: Array, route: Route) -> Array:
    """One fit's prediction for each target, rounded only once. ``theta`` is (p, k)."""
    if route.in_numpy():
        return _apply(theta, 0.0, row[:, None])
    from .passes import predictions  # which imports Numba

    return predictions.at_one_row(theta, row)


def by_own_fit(estimates: Estimates, source: Source, fits: Array, drop: bool) -> Array:
    """Apply fit ``fits[i]`` to row i. The shape is (m, k)."""
    features = source.replace(source.inputs, [], None)
    if _in_numpy(source.route, source.rows * estimates.theta[:1].size):
        values = _features_of(features, drop)[:, :, None]
        out = _apply(estimates.theta[fits].swapaxes(0, 1), estimates.remainder[fits], values)
        out[fits < 0] = np.nan
    else:
        from .passes import predictions

        out = predictions.by_own_fit(estimates, features, fits, drop)
    if not source.targets:
        return out
    observed = source.target_values()
    if not np.isfinite(observed).all():
        checked = source.replace(source.inputs, source.outputs, None, drop)
        raise_on_non_finite(checked, droppable=False)
    return np.subtract(observed, out, out=out)


def _in_order_of_fits(y: Columns, names: Array | None, count: int) -> Columns:
    if names is None or not y.by_name:
        if y.shape[1] != count:
            raise ValueError(f"y has {y.shape[1]} targets but there are {count} fits.")
        return y
    places = {str(label): j for j, label in enumerate(y.labels or ())}
    wanted = [str(name) for name in names.tolist()]
    missing = [name for name in wanted if name not in places]
    if missing:
        unused = sorted(places.keys() - set(wanted))
        raise ValueError(
            f"y lacks the targets {listing(missing)}.{near_miss(missing[0], unused)} Add or "
            "rename them, or pass an array."
        )
    return y if wanted == list(places) else y.select([places[name] for name in wanted])


def _subtract_from_targets(out: Array, targets: Targets, drop: bool) -> None:
    for some, observed in targets.blocks(np.arange(targets.count)):
        faults = np.isinf(observed) if drop else ~np.isfinite(observed)
        if faults.any():
            row, j = np.argwhere(faults)[0]
            raise ValueError(
                f"{targets.columns.where(int(some[j]))} has {observed[row, j]} in row {row}. "
                "Replace it or remove the row."
            )
        predicted = out[:, some[0] : some[-1] + 1]
        np.subtract(observed, predicted, out=predicted)


def by_every_fit(
    estimates: Estimates, source: Source, y: Data, names: Array | None, drop: bool
) -> Array:
    """Apply every fit to every row. ``y`` is ``...`` for predictions. The shape is (m, g)."""
    if _in_numpy(source.route, source.rows * estimates.theta.size):
        values = _features_of(source, drop)[:, :, None]
        out = _apply(estimates.theta.transpose(1, 2, 0), estimates.remainder.T, values)
    else:
        from .passes import predictions

        out = predictions.by_every_fit(estimates, source, drop)
    if y is ...:
        return out
    given = as_columns(y, "y")
    check_aligned(source.origin.X, given)
    targets = Targets(_in_order_of_fits(given, names, out.shape[1]), source.origin.X, None)
    if source.rows:
        _subtract_from_targets(out, targets, drop)
    return out

"""R² on any rows."""

import numpy as np

from .._effects.rows import FittedRows, find_unlinked, warn_of_unlinked
from .._model import Model
from .._passes.sweep import predict
from .._source.faults import raise_on_non_finite
from .._source.source import kept_rows
from .._types import Array
from .estimable import warn_of_undetermined


def _r2(y: Array, residuals: Array, weights: Array) -> Array:
    shares = weights / weights.max()
    deviations = y - y[shares.argmax()]  # exact, so that a constant y leaves nothing
    deviations -= shares @ deviations / shares.sum()
    size = np.abs(deviations).max(axis=0)  # the squares of extreme units would overflow
    with np.errstate(all="ignore"):
        unexplained = shares @ (residuals / size) ** 2 / (shares @ (deviations / size) ** 2)
    return np.where(size > 0, 1 - unexplained, np.nan)


def r2_on(model: Model, rows: FittedRows) -> Array:
    """About these rows' own weighted mean, whether or not the fit has an intercept."""
    source = rows.source
    kept = kept_rows(source)
    if not kept.any():
        raise ValueError("There are no rows to score: none is complete and has a positive weight.")
    counted = slice(None) if kept.all() else kept
    features = source.replace(source.inputs, [], None)
    estimates = model.estimates
    explained = predict(features, estimates.centre, estimates.slopes.T.copy(), 0.0, allow_nan=None)
    if rows.keys is not None and model.effects is not None:
        explained += rows.keys.add_up(model.effects.values)
    y = source.target_values()[counted]
    weights = source.weight_values()[counted]
    with np.errstate(invalid="ignore"):
        residuals = y - estimates.level - explained[counted]
    if not (np.isfinite(residuals).all() and ((weights > 0) & (weights < np.inf)).all()):
        raise_on_non_finite(source, droppable=False)
    if rows.keys is not None and model.effects is not None:
        unlinked = find_unlinked(model.effects, rows.keys) & kept
        warn_of_unlinked(unlinked, "The score is NaN.")
        residuals[unlinked[counted]] = np.nan
    if model.kept >= len(estimates.theta):  # with fewer, guessing is the whole point
        warn_of_undetermined(model, features, "The score is one among many.", rows.keys, kept)
    return _r2(y, residuals, weights)

"""A table's predictions for some rows or, where those have targets, its residuals."""

import numpy as np

from .._data.columns import Columns, near_miss
from .._data.containers import as_columns, check_aligned
from .._errors import listing
from .._source.faults import raise_on_non_finite
from .._source.source import Source
from .._types import Array, Data
from .estimates import Estimates
from .targets import Targets


def by_own_fit(estimates: Estimates, source: Source, fits: Array, drop: bool) -> Array:
    """Apply fit ``fits[i]`` to row i. The shape is (m, k)."""
    from .passes import predictions  # which imports Numba

    features = source.replace(source.inputs, [], None)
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

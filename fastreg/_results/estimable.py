"""Find the rows whose predictions a fit with redundant features does not determine.

Such a fit keeps a null vector: slopes that change no fitted value, in units of what rounding could
explain. A new row that they do change lies outside all that the data showed. A fit that is
redundant for want of rows keeps none: it determines no new row, and has no intervals.
"""

import numpy as np

from .._effects.rows import UNSEEN, RowKeys
from .._errors import CollinearityWarning, SeparationWarning, warn
from .._model import Model
from .._moments.promise import RANK_CUT
from .._passes.sweep import in_chunks, predict
from .._source.source import Source
from .._types import Array

MARGIN = 100


def beyond_rounding(null_vector: Array, source: Source, changes: Array) -> Array:
    """The numbers of the rows that the null vector truly changes, given those ``changes``."""
    changes = np.abs(changes)
    suspects = np.flatnonzero(changes > MARGIN)
    # A row far larger than those that were fitted has more rounding of its own.
    sizes = np.zeros(len(suspects))
    if len(suspects) and source.sparse is not None:
        sizes = (abs(source.sparse) @ np.abs(null_vector))[suspects]
    elif len(suspects):
        for place, rows in in_chunks(source.take(suspects)):
            with np.errstate(over="ignore"):
                sizes[place] = np.abs(null_vector) @ np.abs(rows.values)
    return suspects[changes[suspects] >= MARGIN * RANK_CUT * sizes]


def _undetermined(model: Model, null_vector: Array, source: Source, keys: RowKeys | None) -> Array:
    changes = predict(source, model.estimates.centre, null_vector[None], 0.0, allow_nan=None)[:, 0]
    if keys is not None and model.effects is not None:  # the effects take part in the dependency
        changes -= keys.add_up(model.effects.of_null_vector(null_vector), model.effects.centres)
        changes[keys.rows_with(UNSEEN)] = 0.0
    return beyond_rounding(null_vector, source, changes)


def warn_of_undetermined(
    model: Model,
    source: Source,
    consequence: str,
    keys: RowKeys | None = None,
    among: Array | None = None,
    others: Array | None = None,
) -> Array:
    """Warn of any such rows ``among`` some, and of ``others``. Return their numbers."""
    if model.null_vector is None:
        return np.zeros(0, int)
    rows = _undetermined(model, model.null_vector, source, keys)
    if among is not None:
        rows = rows[among[rows]]
    if others is not None:
        rows = np.union1d(rows, others)
    if len(rows) and model.minimum is not None and model.minimum.separated:
        warn(
            f"The fitted data does not determine {len(rows):,} of these rows, from row {rows[0]}: "
            "they are unlike every row that was not separated. Their predictions follow the "
            "separating features towards a limit, and are no estimates. For those, add l2=.",
            SeparationWarning,
        )
    elif len(rows):
        cure = "Fit with such rows, remove the redundant features, or add l2=."
        if model.effects is not None:  # a penalty would only make an absorbed feature's slope 0
            cure = "Fit with such rows, or remove the features that are redundant or absorbed."
        elif model.first_stage is not None:  # instrumented fits take no penalty
            cure = "Fit with such rows, or remove the redundant features."
        warn(
            f"The fitted data does not determine {len(rows):,} of these rows, from row {rows[0]}: "
            f"they break a dependency that its redundant features had. {consequence} {cure}",
            CollinearityWarning,
        )
    return rows

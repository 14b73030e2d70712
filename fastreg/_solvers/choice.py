"""How ``fit`` chooses its solver."""

import numpy as np

from .._errors import MEMORY_LIMIT, CollinearityWarning, listing, warn
from .._inputs.design import Design
from .._inputs.options import Options
from .._inputs.source import Source
from .._results.fit import Fit
from .costs import EXPECTED_EPOCHS, direct_cost, direct_size, sweep_cost
from .descent.iterative import Schedule, iterate, warn_if_short
from .direct.messages import tell_and_fit
from .direct.solve import solve_directly

_ALWAYS_DIRECT = 1000  # features or rows
_RESOLVABLE = 3000  # features past which resolving a redundancy would take minutes
# How many times dearer the direct solver may be. Without ridge it has more to offer: standard
# errors, and a verdict on redundancy.
_WITH_RIDGE, _WITHOUT_RIDGE = 3, 8


def _unsettled(fit: Fit, source: Source, options: Options) -> list[str]:
    """The features whose slopes end elsewhere from another start, which shows redundancy."""
    n, record = source.features, fit._record
    if options.penalties(n).all():
        return []
    scale, start = record["scaler_scale"][:, None], record["theta"].copy()
    size = np.abs(start[-n:] * scale).max(axis=0) + np.sqrt(record["cost_history"][-1]) + 1e-300
    nudge = np.sin(np.arange(1.0, n + 1) ** 2)[:, None] * size / scale
    start[-n:] += nudge
    start[0] -= (record["centre"][:, None] * nudge).sum(axis=0)
    schedule = Schedule(start=start, epochs=2 * fit.epochs + 2 * EXPECTED_EPOCHS, tol=1e-9)
    again = iterate(fit._design, source, options, schedule)._record["theta"]
    moved = (np.abs(again - record["theta"])[-n:] * scale / size).max(axis=1)
    return [
        fit._design.layout.names[j] for j in np.flatnonzero(moved > max(1e-4, moved.max() / 1e3))
    ]


def fit_automatically(design: Design, source: Source, options: Options) -> Fit:
    needs_direct = options.collinear != "min_norm" or options.precision != "auto"
    if min(source.rows, source.features) > _ALWAYS_DIRECT and not needs_direct:
        sweeps = direct_cost(source) / sweep_cost(source)
        possible = direct_size(source) <= MEMORY_LIMIT
        underdetermined = source.features >= source.rows and not options.ridge
        worth = EXPECTED_EPOCHS * (_WITH_RIDGE if options.ridge else _WITHOUT_RIDGE)
        if not possible or (sweeps > worth and not underdetermined):
            # Giving up at the direct solver's cost wastes at most that much.
            schedule = (
                Schedule(epochs=int(min(sweeps, 10_000)), hurried=True) if possible else Schedule()
            )
            fit = iterate(design, source, options, schedule)
            loose = _unsettled(fit, source, options) if fit.converged else []
            if not possible or (fit.converged and (not loose or source.features > _RESOLVABLE)):
                if loose:
                    warn(
                        f"The features {listing(loose)} are redundant or nearly so. Their slopes "
                        "fit, but may not be the smallest that do. Remove some, or add l2=.",
                        CollinearityWarning,
                    )
                return warn_if_short(fit, schedule)
    return tell_and_fit(design, options, solve_directly(source, options))

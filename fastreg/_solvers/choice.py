"""How ``fit`` chooses its solver."""

import numpy as np

from .._errors import MEMORY_LIMIT, CollinearityWarning, listing, warn
from .._inputs.design import Design
from .._inputs.options import Options
from .._inputs.source import Source
from .._moments.solution import generic
from .._results.fit import Fit
from .costs import EXPECTED_EPOCHS, direct_cost, direct_size, sweep_cost
from .descent.iterative import iterate, warn_if_short
from .descent.schedule import Schedule
from .direct.messages import tell_and_fit
from .direct.solve import solve_directly

_ALWAYS_DIRECT = 1000  # features or rows
_RESOLVABLE = 3000  # features past which resolving a redundancy would take minutes
# How many times dearer the direct solver may be. Without ridge it has more to offer: standard
# errors, and a verdict on redundancy.
_WITH_RIDGE = 3
_WITHOUT_RIDGE = 8


def _unsettled(fit: Fit, source: Source, options: Options) -> list[str]:
    """The features whose slopes end elsewhere from another start, which shows redundancy."""
    n = source.features
    if options.penalties(n).all():
        return []
    record = fit._record
    slopes = record["theta"][-n:]
    unit = record["scaler_scale"][:, None]
    size = np.abs(slopes * unit).max(axis=0) + np.sqrt(record["cost"]) + 1e-300

    nudge = generic(n)[:, None] * size / unit
    start = record["theta"].copy()
    start[-n:] += nudge
    if options.intercept:  # keep the prediction at the centre
        start[0] -= (record["centre"][:, None] * nudge).sum(axis=0)
    schedule = Schedule(start=start, epochs=2 * (fit.epochs + EXPECTED_EPOCHS), tol=1e-9)
    other_slopes = iterate(fit._design, source, options, schedule)._record["theta"][-n:]

    moved = (np.abs(other_slopes - slopes) * unit / size).max(axis=1)
    noticeable = max(1e-4, moved.max() / 1e3)
    return [fit._design.layout.names[j] for j in np.flatnonzero(moved > noticeable)]


def _tell_unsettled(names: list[str]) -> None:
    if names:
        warn(
            f"The features {listing(names)} are redundant or nearly so. Their slopes "
            "fit, but may not be the smallest that do. Remove some, or add l2=.",
            CollinearityWarning,
        )


def _iterate_to_the_end(design: Design, source: Source, options: Options) -> Fit:
    """For problems that the direct solver has no room for."""
    schedule = Schedule()
    fit = iterate(design, source, options, schedule)
    if fit.converged:
        _tell_unsettled(_unsettled(fit, source, options))
    return warn_if_short(fit, schedule)


def _iterate_if_cheaper(design: Design, source: Source, options: Options) -> Fit | None:
    """None if the direct solver should do it after all."""
    if source.features >= source.rows and not options.ridge:
        return None  # only that one finds the smallest slopes
    sweeps = direct_cost(source) / sweep_cost(source)
    if sweeps <= EXPECTED_EPOCHS * (_WITH_RIDGE if options.ridge else _WITHOUT_RIDGE):
        return None
    # Giving up at the direct solver's cost wastes at most that much.
    schedule = Schedule(epochs=int(min(sweeps, 10_000)), hurried=True)
    fit = iterate(design, source, options, schedule)
    if not fit.converged:
        return None
    unsettled = _unsettled(fit, source, options)
    if unsettled and source.features <= _RESOLVABLE:
        return None
    _tell_unsettled(unsettled)
    return fit


def fit_automatically(design: Design, source: Source, options: Options) -> Fit:
    if options.limited:
        return tell_and_fit(design, options, solve_directly(source, options))
    needs_direct = options.collinear != "min_norm" or options.precision != "auto"
    if min(source.rows, source.features) > _ALWAYS_DIRECT and not needs_direct:
        if direct_size(source) > MEMORY_LIMIT:
            return _iterate_to_the_end(design, source, options)
        fit = _iterate_if_cheaper(design, source, options)
        if fit is not None:
            return fit
    return tell_and_fit(design, options, solve_directly(source, options))

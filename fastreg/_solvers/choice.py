"""How ``fit`` chooses its solver."""

from .._errors import MEMORY_LIMIT, CollinearityWarning, warn
from .._inputs.design import Design
from .._inputs.options import Options
from .._inputs.source import Source
from .._results.fit import Fit
from .costs import EXPECTED_EPOCHS, direct_cost, direct_size, sweep_cost
from .direct import conclude, solve_directly
from .iterative import Schedule, iterate, warn_if_short

_ALWAYS_DIRECT = 1000  # features or rows
# How many times dearer the direct solver may be. Without ridge it has more to offer: standard
# errors, and a verdict on redundancy.
_WITH_RIDGE, _WITHOUT_RIDGE = 3, 8


def fit_automatically(design: Design, source: Source, options: Options) -> Fit:
    needs_direct = options.collinear != "min_norm" or options.precision != "auto"
    if min(source.rows, source.features) > _ALWAYS_DIRECT and not needs_direct:
        sweeps = direct_cost(source) / sweep_cost(source)
        possible = direct_size(source) <= MEMORY_LIMIT
        underdetermined = source.features >= source.rows and not options.ridge
        worth = EXPECTED_EPOCHS * (_WITH_RIDGE if options.ridge else _WITHOUT_RIDGE)
        if not possible:
            if underdetermined:
                warn(
                    "There are too few rows for the features, and too many for a direct solver, so "
                    "the slopes are not the smallest that fit. Add l2=.",
                    CollinearityWarning,
                )
            return warn_if_short(iterate(design, source, options, Schedule()), Schedule())
        if sweeps > worth and not underdetermined:
            # Giving up at the direct solver's cost wastes at most that much.
            fit = iterate(
                design, source, options, Schedule(epochs=int(min(sweeps, 10_000)), hurried=True)
            )
            if fit.converged:
                return fit
    return conclude(design, options, solve_directly(source, options))

"""Set up an iterative fit, and report how it ended."""

import numpy as np

from ..._errors import ConvergenceWarning, warn
from ..._problem.options import Options
from ..._source.source import Source
from ..costs import EXPECTED_EPOCHS, cheaper_on_moments
from .batch import descend
from .conjugate import conjugate_gradients
from .descended import Descended, Ending, Schedule, result_of
from .objective import Objective, Scaling, summarise_moments, summarise_rows

_SWEEPS_FOR_A_RATE = 20
_ORDINARY_STALL = 1e-13  # well-conditioned data gets its gradient under this


def _steps_on_moments(source: Source, schedule: Schedule) -> bool:
    if schedule.method != "batch":
        return False
    sweeps = min(schedule.epochs, 4 * EXPECTED_EPOCHS) if schedule.tol else schedule.epochs
    if schedule.rate is None:
        sweeps += _SWEEPS_FOR_A_RATE
    return cheaper_on_moments(source, sweeps)


def _run(objective: Objective, scaling: Scaling, schedule: Schedule) -> Ending:
    method = descend if schedule.method == "batch" else conjugate_gradients
    if not schedule.progress:
        return method(objective, scaling, schedule, lambda epochs: None)
    from tqdm.auto import tqdm

    with tqdm(total=schedule.epochs, unit="epoch") as bar:
        return method(objective, scaling, schedule, bar.update)


def iterate(source: Source, options: Options, schedule: Schedule) -> Descended:
    summarise = summarise_moments if _steps_on_moments(source, schedule) else summarise_rows
    summary = summarise(source, options)
    objective = Objective(source, options, summary)
    scaling = objective.scaling(schedule.scaling, automatic_rate=schedule.rate is None)
    with np.errstate(all="ignore"):  # overflow shows as divergence
        ending = _run(objective, scaling, schedule)
        ending.costs[-1] = objective.accurate_cost(ending.theta, ending.costs[-1])
    return result_of(objective, scaling, schedule, ending)


def _cure(descended: Descended, schedule: Schedule) -> str:
    if schedule.method == "batch":
        return 'Try more epochs, a larger tol, method="conjugate" or fr.normal_equation.'
    if descended.epochs >= schedule.epochs:
        return (
            "Try fr.gradient_descent with more epochs or a larger tol, l2= or fr.normal_equation."
        )
    reached = descended.ending.reached
    scaling = "" if schedule.scaling else ', scaling="std"'
    cure = (
        "Rounding stalled it, so more epochs would not help. Try fr.normal_equation, or "
        f"fr.gradient_descent with tol={2 * reached:.1e}{scaling}."
    )
    if reached > _ORDINARY_STALL:
        cure += " With nearly redundant features, that tol can stop at a higher cost than this."
    return cure


def warn_if_unconverged(descended: Descended, schedule: Schedule) -> None:
    if schedule.tol and not descended.converged:
        epochs = descended.epochs
        problem = f"Descent did not converge to tol={schedule.tol:g} in {epochs:,} epochs."
        warn(f"{problem} {_cure(descended, schedule)}", ConvergenceWarning)

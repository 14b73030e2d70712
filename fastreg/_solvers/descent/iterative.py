"""Set up an iterative fit, and report how it ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

import numpy as np

from .._errors import ConvergenceWarning, warn
from .._inputs.design import Design
from .._inputs.options import Options
from .._inputs.source import Source
from .._results.fit import Fit
from .._types import Array
from .batch_descent import automatic_rate, descend
from .conjugate import conjugate_gradients
from .costs import EXPECTED_EPOCHS, cheaper_on_moments
from .objective import Descended, Objective


class Schedule(NamedTuple):
    method: str = "conjugate"
    rate: float | None = None  # None for automatic
    epochs: int = 10_000
    tol: float = 1e-10
    scaling: str | None = "std"
    start: Array | None = None
    progress: bool = False
    hurried: bool = False  # whether another solver is waiting to take over


@contextmanager
def _progress_bar(schedule: Schedule) -> Iterator[Callable[[int], object]]:
    if not schedule.progress:
        yield int
        return
    from tqdm.auto import tqdm

    with tqdm(total=schedule.epochs, unit="epoch") as bar:
        yield bar.update


def iterate(
    design: Design,
    source: Source,
    options: Options,
    schedule: Schedule,
    on_moments: bool | None = None,
) -> Fit:
    batch, rate, epochs, tol = schedule.method == "batch", *schedule[1:4]
    if on_moments is None:
        sweeps = (min(epochs, 4 * EXPECTED_EPOCHS) if tol else epochs) + 20 * (rate is None)
        on_moments = batch and cheaper_on_moments(source, sweeps)
    objective = Objective(source, options, schedule.scaling, rate is None, on_moments)
    zeros = np.zeros((source.features + options.intercept, source.targets))
    coef = objective.start(zeros if schedule.start is None else schedule.start)
    reached = np.nan
    with _progress_bar(schedule) as advance, np.errstate(all="ignore"):
        if batch:
            rate = rate or automatic_rate(objective)
            history, converged = descend(objective, coef, rate, epochs, tol, advance)
        else:
            history, reached = conjugate_gradients(
                objective, coef, epochs, tol, advance, schedule.hurried
            )
            converged = reached <= tol
        objective.finish(coef, history)
    details = Descended(objective, coef, history, converged, rate or 0.0, reached)
    return Fit(
        design, "gradient_descent" if batch else "conjugate_gradient", objective.count, details
    )


def warn_if_short(fit: Fit, schedule: Schedule) -> Fit:
    if not schedule.tol or fit.converged:
        return fit
    problem = f"Descent did not converge to tol={schedule.tol:g} in {fit.epochs:,} epochs."
    if schedule.method == "batch":
        cure = 'Try more epochs, a larger tol, method="conjugate" or fr.normal_equation.'
    elif fit.epochs >= schedule.epochs:
        cure = (
            "Try fr.gradient_descent with more epochs or a larger tol, l2= or fr.normal_equation."
        )
    else:
        reached = cast(Descended, fit._details).reached
        scaling = "" if schedule.scaling else ', scaling="std"'
        cure = (
            "Rounding stalled it, so more epochs would not help. Try fr.gradient_descent with "
            f"tol={2 * reached:.1e}{scaling} or fr.normal_equation."
        )
    warn(f"{problem} {cure}", ConvergenceWarning)
    return fit

"""Set up an iterative fit, and report how it ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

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
    with _progress_bar(schedule) as advance, np.errstate(all="ignore"):
        if batch:
            rate = rate or automatic_rate(objective)
            history, converged = descend(objective, coef, rate, epochs, tol, advance)
        else:
            history, converged = conjugate_gradients(
                objective, coef, epochs, tol, advance, schedule.hurried
            )
        objective.finish(coef, history)
    details = Descended(objective, coef, history, converged, rate or 0.0)
    return Fit(
        design, "gradient_descent" if batch else "conjugate_gradient", objective.count, details
    )


def warn_if_short(fit: Fit, schedule: Schedule) -> Fit:
    if schedule.tol and not fit.converged:
        cure = 'method="conjugate"' if schedule.method == "batch" else "l2="
        warn(
            f"Descent did not converge to tol={schedule.tol:g} in {fit.epochs:,} epochs. Try more "
            f"epochs, a larger tol, {cure} or fr.normal_equation.",
            ConvergenceWarning,
        )
    return fit

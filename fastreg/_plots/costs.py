"""The cost of descent, epoch by epoch."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._errors import DivergenceError
from .._results.fit import Fit
from .._types import Data
from .canvas import axes_or_new, by_target, legend

_Run: TypeAlias = Fit | DivergenceError


def cost_history(runs: _Run | Sequence[_Run] | Mapping[Data, _Run], ax: Axes | None = None) -> Axes:
    """Plot the cost against the epoch.

    Parameters
    ----------
    runs : Fit, DivergenceError, a list of them, or a dict from labels to them
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> ax = fastreg.plot.cost_history(fr.gradient_descent([1, 2, 4], [3, 5, 8]))
    """
    if isinstance(runs, Mapping):
        named = [(str(label), run) for label, run in runs.items()]
    else:
        named = [(_describe(run), run) for run in (runs if isinstance(runs, Sequence) else [runs])]
    ax = axes_or_new(ax)
    lines = []
    labels = []
    for label, run in named:
        drawn = ax.plot(run.cost_history)
        lines += drawn
        labels += by_target(label, [f"y{t + 1}" for t in range(len(drawn))] if drawn[1:] else None)
    positive = all(np.min(run.cost_history) > 0 for _, run in named)
    ax.set(xlabel="epoch", ylabel="cost J(θ)", yscale="log" if positive else "linear")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if len(lines) > 1:
        legend(ax, lines, labels)
    return ax


def _describe(run: _Run) -> str:
    if not isinstance(run, Fit):
        return "diverged"
    return f"rate {run.learning_rate:.3g}" if run.learning_rate else "conjugate"

"""Slopes against the penalty."""

import numpy as np
from matplotlib.axes import Axes

from .._results.fit import Fit
from .._types import Array
from .canvas import MOST_LABELS, axes_or_new, by_target, legend


def _path(fit: Fit, name: str, candidates: Array, chosen: float, ax: Axes | None) -> Axes:
    order = np.argsort(candidates)
    n = len(fit.coef)
    penalties = candidates[order]
    slopes = fit.path[order, -n:].reshape(len(order), -1)
    names = [label for term in fit.names[-n:] for label in by_target(term, fit._design.targets)]
    largest = sorted(np.argsort(-np.abs(slopes).max(axis=0))[:MOST_LABELS])
    ax = axes_or_new(ax)
    lines = ax.plot(penalties, slopes, color="lightgrey")
    for colour, j in enumerate(largest):
        lines[j].set(color=f"C{colour}", zorder=3)
    best = ax.axvline(chosen, color="black", linestyle=":")
    if penalties[0] > 0:
        ax.set_xscale("log")
    elif penalties[-1] > 0:
        ax.set_xscale("symlog", linthresh=penalties[penalties > 0][0])
    ax.set(xlabel=f"penalty {name}", ylabel="slope")
    labels = [*(names[j] for j in largest), f"best {name}, {chosen:.3g}"]
    legend(ax, [*(lines[j] for j in largest), best], labels)
    return ax


def ridge_path(fit: Fit, ax: Axes | None = None) -> Axes:
    """Plot each slope against the penalty, and mark the best one.

    Parameters
    ----------
    fit : Fit
        From `fastreg.ridge_cv`. The legend names the ten largest slopes.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> x = np.arange(20.0)
    >>> ax = fastreg.plot.ridge_path(fr.ridge_cv(x, x + 9 * np.cos(2 * x), [0.1, 30, 10_000]))
    """
    return _path(fit, "l2", fit.l2s, fit.l2, ax)


def lasso_path(fit: Fit, ax: Axes | None = None) -> Axes:
    """Plot each slope against the lasso penalty, and mark the best one.

    Parameters
    ----------
    fit : Fit
        From `fastreg.lasso_cv`. The legend names the ten largest slopes.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> x = np.arange(20.0)
    >>> ax = fastreg.plot.lasso_path(fr.lasso_cv(x, x + 9 * np.cos(2 * x)))
    """
    return _path(fit, "l1", fit.l1s, float(fit.l1), ax)

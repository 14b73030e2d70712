"""Slopes against the penalty."""

import numpy as np
from matplotlib.axes import Axes

from .._results.fit import Fit
from .._types import Array
from .canvas import MOST_LABELS, axes_or_new, by_target, legend


def _path(fit: Fit, name: str, candidates: Array, chosen: float | Array, ax: Axes | None) -> Axes:
    order = np.argsort(candidates)
    n = len(fit.coef)
    penalties = candidates[order]
    search = fit._search
    # The penalty acts on standardised slopes, and raw ones would be ranked by their units.
    units = np.ones(n) if search.deviations is None else search.deviations
    slopes = (search.path[order, -n:] * units[:, None]).reshape(len(order), -1)
    names = [label for term in fit.names[-n:] for label in by_target(term, fit._design.targets)]
    largest = sorted(np.argsort(-np.abs(slopes).max(axis=0))[:MOST_LABELS])
    ax = axes_or_new(ax)
    lines = ax.plot(penalties, slopes, color="lightgrey")
    for colour, j in enumerate(largest):
        lines[j].set(color=f"C{colour}", zorder=3)
    distinct = np.unique(chosen)
    best = [ax.axvline(each, color="black", linestyle=":") for each in distinct]
    if penalties[0] > 0:
        ax.set_xscale("log")
    elif penalties[-1] > 0:
        ax.set_xscale("symlog", linthresh=penalties[penalties > 0][0])
    kind = "slope" if search.deviations is None else "standardised slope"
    ax.set(xlabel=f"penalty {name}", ylabel=kind)
    span = f"{distinct[0]:.3g}" + (f" to {distinct[-1]:.3g} by target" if distinct[1:].size else "")
    labels = [*(names[j] for j in largest), f"best {name}, {span}"]
    legend(ax, [*(lines[j] for j in largest), best[0]], labels)
    return ax


def ridge_path(fit: Fit, ax: Axes | None = None) -> Axes:
    """Plot each slope against the penalty, and mark the best one.

    Parameters
    ----------
    fit : Fit
        From `fastreg.ridge_cv`. The legend names the ten largest slopes. After
        ``standardize=True``, each is drawn times its feature's standard deviation.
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
        From `fastreg.lasso_cv`. The legend names the ten largest slopes. After
        ``standardize=True``, each is drawn times its feature's standard deviation.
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

"""Pictures of fits. They need the ``plot`` extra."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._errors import DivergenceError
from ._results.fit import Fit
from ._types import Array, Data

__all__ = ["cost_history", "lasso_path", "residuals", "ridge_path"]

_MOST_LABELS = 10

_Run: TypeAlias = Fit | DivergenceError


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _legend(ax: Axes, artists: Sequence[Artist], labels: Sequence[str]) -> None:
    """Labels stay text: a dollar sign starts no formula, and an underscore hides nothing."""
    legend = ax.legend(artists, ["?"] * len(artists), fontsize="small")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def _by_target(label: str, targets: Sequence[str] | None) -> list[str]:
    return [f"{label}: {target}" for target in targets] if targets else [label]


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
    ax = _axes(ax)
    lines = []
    labels = []
    for label, run in named:
        drawn = ax.plot(run.cost_history)
        lines += drawn
        labels += _by_target(label, [f"y{t + 1}" for t in range(len(drawn))] if drawn[1:] else None)
    positive = all(np.min(run.cost_history) > 0 for _, run in named)
    ax.set(xlabel="epoch", ylabel="cost J(θ)", yscale="log" if positive else "linear")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if len(lines) > 1:
        _legend(ax, lines, labels)
    return ax


def _describe(run: _Run) -> str:
    if not isinstance(run, Fit):
        return "diverged"
    return f"rate {run.learning_rate:.3g}" if run.learning_rate else "conjugate"


def residuals(fit: Fit, X: Data, y: Data, ax: Axes | None = None) -> Axes:
    """Plot the residuals against the fitted values.

    Parameters
    ----------
    fit : Fit
    X : array-like or frame of shape (m, n)
    y : array-like of shape (m,) or (m, k)
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> x, y = [1, 2, 4], [3, 5, 8]
    >>> ax = fastreg.plot.residuals(fr.fit(x, y), x, y)
    """
    fitted, errors = np.atleast_2d(fit.predict(X).T, fit.residuals(X, y).T)
    ax = _axes(ax)
    crowded = fitted.size > 2000
    size = 4 if crowded else 20
    alpha = 0.25 if crowded else 0.8
    points = [
        ax.scatter(x, height, s=size, alpha=alpha, linewidths=0, rasterized=crowded)
        for x, height in zip(fitted, errors, strict=True)
    ]
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(xlabel="fitted value", ylabel="residual")
    if 1 < len(points) <= _MOST_LABELS:
        _legend(ax, points, fit._design.targets or ())
    return ax


def _path(fit: Fit, name: str, candidates: Array, chosen: float, ax: Axes | None) -> Axes:
    order = np.argsort(candidates)
    n = len(fit.coef)
    penalties = candidates[order]
    slopes = fit.path[order, -n:].reshape(len(order), -1)
    names = [label for term in fit.names[-n:] for label in _by_target(term, fit._design.targets)]
    largest = sorted(np.argsort(-np.abs(slopes).max(axis=0))[:_MOST_LABELS])
    ax = _axes(ax)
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
    _legend(ax, [*(lines[j] for j in largest), best], labels)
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

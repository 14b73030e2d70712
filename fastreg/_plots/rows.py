"""Pictures with a point for each row."""

import numpy as np
from matplotlib.axes import Axes

from .._data.checks import check_count
from .._errors import listing
from .._results.fit import Fit
from .._results.inference.scores import FULL_LEVERAGE
from .._types import Array, Data
from .canvas import MOST_LABELS, axes_or_new, legend, scatter


def _check_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be a single Fit; got {type(fit).__name__}.")


def residuals(
    fit: Fit,
    X: Data,
    y: Data = None,
    ax: Axes | None = None,
    *,
    absorb: Data = None,
    offset: Data = None,
) -> Axes:
    """Plot the residuals against the fitted values.

    Parameters
    ----------
    fit : Fit
    X : array-like or frame of shape (m, n)
    y : array-like of shape (m,) or (m, k)
        A fit from a formula can find it in ``X``.
    ax : Axes, optional
    absorb, offset : as in `Fit.predict`

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> x, y = [1, 2, 4], [3, 5, 8]
    >>> ax = fastreg.plot.residuals(fr.fit(x, y), x, y)
    """
    _check_fit(fit)
    fitted = np.atleast_2d(fit.predict(X, absorb=absorb, offset=offset).T)
    errors = np.atleast_2d(fit.residuals(X, y, absorb, offset=offset).T)
    ax = axes_or_new(ax)
    points = [scatter(ax, x, height, fitted.size) for x, height in zip(fitted, errors, strict=True)]
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(xlabel="fitted value", ylabel="residual")
    if 1 < len(points) <= MOST_LABELS:
        legend(ax, points, fit._design.targets or ())
    return ax


def _label_largest(ax: Axes, x: Array, y: Array, distances: Array, count: int) -> None:
    finite = np.flatnonzero(np.isfinite(distances) & np.isfinite(y))
    for row in finite[np.argsort(-distances[finite])[:count]]:
        ax.annotate(
            str(row), (x[row], y[row]), xytext=(6, 6), textcoords="offset points", fontsize="small"
        )


def _mark_full_leverage(ax: Axes, leverage: Array, count: int) -> None:
    """Such rows have no studentised residual, and so no dot, though each decides a coefficient."""
    rows = np.flatnonzero(leverage >= FULL_LEVERAGE).tolist()
    if rows:
        which = f": row{'s' * (len(rows) > 1)} {listing(rows, most=count)}" if count else ""
        note = f"Not drawn, for a leverage of 1{which}"
        ax.text(0.99, 0.01, note, transform=ax.transAxes, ha="right", va="bottom", fontsize="small")


def influence(
    fit: Fit,
    X: Data,
    y: Data = None,
    ax: Axes | None = None,
    *,
    weights: Data = None,
    absorb: Data = None,
    offset: Data = None,
    labels: int = 5,
) -> Axes:
    """Plot studentised residuals against leverage, in dots that grow with Cook's distance.

    Parameters
    ----------
    fit : Fit
    X, y, weights, absorb, offset
        The data that was fitted, as `Fit.influence` takes it.
    ax : Axes, optional
    labels : int, default 5
        How many of the most influential rows to mark with their numbers, from 0.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> x, y = [0, 1, 2, 3, 9], [1, 3, 5, 8, 12]
    >>> ax = fastreg.plot.influence(fr.fit(x, y), x, y)
    """
    _check_fit(fit)
    count = check_count("labels", labels, 0)
    found = fit.influence(X, y, weights, absorb, offset=offset)
    heights = np.atleast_2d(found.studentized.T)
    distances = np.atleast_2d(found.cooks_distance.T)
    known = np.nan_to_num(distances)
    growths = 1 + 15 * known / (known.max() or 1.0)
    ax = axes_or_new(ax)
    points = []
    for height, distance, growth in zip(heights, distances, growths, strict=True):
        points.append(scatter(ax, found.leverage, height, heights.size, growth))
        _label_largest(ax, found.leverage, height, distance, count)
    ax.axhline(0, color="black", linewidth=0.8)
    for limit in (-2, 2):
        ax.axhline(limit, color="grey", linewidth=0.8, linestyle=":")
    _mark_full_leverage(ax, found.leverage, count)
    ax.margins(0.08)
    ax.set(xlabel="leverage", ylabel="studentised residual")
    if 1 < len(points) <= MOST_LABELS:
        legend(ax, points, fit._design.targets or ())
    return ax

"""Pictures with a point for each row."""

import numpy as np
from matplotlib.axes import Axes

from .._inputs.checks import check_count
from .._results.fit import Fit
from .._types import Array, Data
from .canvas import MOST_LABELS, axes_or_new, legend, scatter


def residuals(
    fit: Fit, X: Data, y: Data = None, ax: Axes | None = None, *, absorb: Data = None
) -> Axes:
    """Plot the residuals against the fitted values.

    Parameters
    ----------
    fit : Fit
    X : array-like or frame of shape (m, n)
    y : array-like of shape (m,) or (m, k)
        A fit from a formula can find it in ``X``.
    ax : Axes, optional
    absorb : as in `Fit.predict`

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> x, y = [1, 2, 4], [3, 5, 8]
    >>> ax = fastreg.plot.residuals(fr.fit(x, y), x, y)
    """
    fitted, errors = np.atleast_2d(fit.predict(X, absorb=absorb).T, fit.residuals(X, y, absorb).T)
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


def influence(
    fit: Fit,
    X: Data,
    y: Data = None,
    ax: Axes | None = None,
    *,
    weights: Data = None,
    absorb: Data = None,
    labels: int = 5,
) -> Axes:
    """Plot studentised residuals against leverage, in dots that grow with Cook's distance.

    Parameters
    ----------
    fit : Fit
    X, y, weights, absorb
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
    count = check_count("labels", labels, 0)
    found = fit.influence(X, y, weights, absorb)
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
    ax.margins(0.08)
    ax.set(xlabel="leverage", ylabel="studentised residual")
    if 1 < len(points) <= MOST_LABELS:
        legend(ax, points, fit._design.targets or ())
    return ax

"""Coefficients with their confidence intervals."""

from collections.abc import Iterable, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .._results.fit import Fit
from .._results.line_up import Fits, Key, Model, all_keys, as_names, keys_named, models_of
from .canvas import axes_or_new, legend

_MOST_ROWS = 200


def _chosen_keys(models: Sequence[Model], names: str | Iterable[str] | None) -> list[Key]:
    if names is None:
        keys = all_keys(models)
        has_intercept = any(model.fit._design.intercept for model in models)
        return keys[1:] if has_intercept and keys[1:] else keys
    named = (keys_named(models, name, "names") for name in as_names(names))
    return list(dict.fromkeys(key for keys in named for key in keys))


def coefficients(
    fits: Fits,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    names: str | Iterable[str] | None = None,
) -> Axes:
    """Plot each slope as a dot, with its confidence interval if it has one.

    Parameters
    ----------
    fits : Fit, a list of them, or a dict from labels to them
    ax : Axes, optional
    level : float, default 0.95
    names : name or list of names, optional
        What to show, as `Fit.test` takes names: at most 200 coefficients. By default, all but
        the intercept.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> ax = fastreg.plot.coefficients(fr.fit([0, 1, 2, 3], [1, 3, 5, 8]))
    """
    models = models_of(fits)
    keys = _chosen_keys(models, names)
    if not 0 < len(keys) <= _MOST_ROWS:
        raise ValueError(
            f"A picture takes 1 to {_MOST_ROWS} coefficients, and this has {len(keys):,}. Choose "
            "some with names=."
        )
    reaches = [model.margins(level) for model in models]
    if ax is None:
        height = 1.2 + len(keys) * (0.14 + 0.08 * min(len(models), 5))
        ax = plt.subplots(layout="constrained", figsize=(6.4, max(height, 2.4)))[1]
    ax = axes_or_new(ax)
    step = 0.6 / len(models)
    dots = []
    for number, (model, reach) in enumerate(zip(models, reaches, strict=True)):
        places = model.places
        rows = np.array([row for row, key in enumerate(keys) if key in places], int)
        own = [places[keys[row]] for row in rows]
        heights = rows + step * (number - (len(models) - 1) / 2)
        theta = model.theta[own]
        (dot,) = ax.plot(theta, heights, "o", markersize=4)
        ax.hlines(heights, theta - reach[own], theta + reach[own], colors=dot.get_color())
        dots.append(dot)
    ax.axvline(0, color="black", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(keys)), [name for name, _ in keys], parse_math=False, usetex=False)
    has_intervals = any(np.isfinite(reach).any() for reach in reaches)
    xlabel = f"coefficient, with its {100 * level:g}% interval" if has_intervals else "coefficient"
    ax.set(xlabel=xlabel, ylim=(len(keys) - 0.5, -0.5))
    if len(models) > 1:
        targets = fits._design.targets if isinstance(fits, Fit) else None
        legend(ax, dots, targets or [model.label for model in models])
    return ax

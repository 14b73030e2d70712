"""A table's coefficients over time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._data.checks import check_positive
from .._data.columns import near_miss
from .._errors import listing
from .._results.table import FitTable
from .._types import Array, Data
from .canvas import MOST_LABELS, axes_or_new, by_target, legend
from .time_axis import time_axis

_MOST_MARKED = 60  # fits, past which a marker on each would hide the line
_SLICES = 2000  # of the axis: more than a figure has pixels


class _Curve(NamedTuple):
    places: Array
    theta: Array
    low: Array
    high: Array

    def thinned(self) -> "_Curve":
        """The extremes in each slice of the axis, which look the same as all its points."""
        if len(self.places) <= 2 * _SLICES:
            return self
        edges = np.linspace(self.places[0], self.places[-1], _SLICES, endpoint=False)
        firsts = np.unique(self.places.searchsorted(edges))
        lasts = np.append(firsts[1:], len(self.places)) - 1
        extremes = [extreme.reduceat(self.theta, firsts) for extreme in (np.fmin, np.fmax)]
        return _Curve(
            places=np.column_stack([self.places[firsts], self.places[lasts]]).ravel(),
            theta=np.where(
                (self.theta[firsts] > self.theta[lasts])[:, None],
                np.column_stack(extremes[::-1]),
                np.column_stack(extremes),
            ).ravel(),
            low=np.fmin.reduceat(self.low, firsts).repeat(2),
            high=np.fmax.reduceat(self.high, firsts).repeat(2),
        )


def _parameters(table: FitTable, names: str | Sequence[str] | None) -> list[int]:
    if names is None:
        slopes = range(int(table._design.intercept), len(table.names))
        return list(slopes) or [0]
    if not isinstance(names, Iterable):
        raise TypeError(
            f"names must be a name or a list of them; got {type(names).__name__}. Pass other "
            "options, such as ax=, by name."
        )
    wanted = [names] if isinstance(names, str) else [str(name) for name in names]
    if not wanted:
        raise ValueError("names is empty. Leave it out to draw every slope.")
    for name in wanted:
        if name not in table.names:
            raise ValueError(
                f"The table has no coefficient {name!r}.{near_miss(name, table.names)} It has "
                f"{listing(table.names)}."
            )
    return [table.names.index(name) for name in wanted]


def _picked(count: int, rows: Data) -> Array:
    try:
        fits = np.arange(count)[rows if isinstance(rows, slice) else np.asarray(rows)].ravel()
    except (IndexError, TypeError):
        raise ValueError(
            f"rows must be True or False for each of the {count:,} fits, some positions among "
            "them, or a slice of positions."
        ) from None
    if not len(fits):
        raise ValueError("rows chooses none of the fits, so there is nothing to draw.")
    return fits


def _chosen(table: FitTable, rows: Data) -> Array:
    if rows is not None:
        return _picked(len(table), rows)
    if table._series > 1:
        raise ValueError(
            f"These windows are of {table._series:,} groups, which one line would mix. Choose one "
            'with rows=, such as rows=data["stock"] == "a".'
        )
    return np.arange(len(table))


def _quantiles(freedom: Array, level: float) -> Array:
    """How many standard errors each band reaches on each side."""
    from scipy.special import stdtrit

    if check_positive("level", level) >= 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level}.")
    # Past a thousand, t changes so slowly that interpolating keeps six digits.
    knots = np.append(np.arange(1.0, 1000), np.geomspace(1000, 1e12, 1000))
    return np.interp(freedom, knots, -stdtrit(knots, (1 - level) / 2))


def _draw(ax: Axes, curve: _Curve) -> Line2D:
    marked = len(curve.places) <= _MOST_MARKED
    (line,) = ax.plot(curve.places, curve.theta, linewidth=1.2, marker="." if marked else "")
    banded = np.isfinite(curve.low) & np.isfinite(curve.high)
    if not banded.any():
        return line
    limits = ax.dataLim.frozen()
    colour = line.get_color()
    ax.fill_between(curve.places, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    if not marked:  # the few widest bands, as of windows that are filling, would flatten the rest
        ax.dataLim.set(limits)
        place = curve.places[banded][0]
        low = np.quantile(curve.low[banded], 0.02)
        high = np.quantile(curve.high[banded], 0.98)
        ax.update_datalim([(place, low), (place, high)])
    return line


def over_time(
    table: FitTable,
    names: str | Sequence[str] | None = None,
    *,
    times: Data = None,
    rows: Data = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot a table's coefficients in the order of time, each in its confidence band.

    Of over 4,000 fits, it draws the extremes in each of 2,000 slices of the axis. To see a part
    in detail, choose it with ``rows``.

    Parameters
    ----------
    table : FitTable
    names : str or list of str, optional
        The coefficients to draw. By default, every slope.
    times : array-like of shape (g,), optional
        Each fit's place on the axis. By default, the pandas index of windows, the keys of groups,
        or else the positions.
    rows : mask of shape (g,), positions or slice, optional
        The fits to draw. Windows that were fitted with ``by=`` need it, to choose one group.
    level : float, default 0.95
        Of each fit's own interval. A fit without standard errors has no band.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> x = np.cos(np.arange(200.0))
    >>> ax = fastreg.plot.over_time(fr.fit_rolling(x, x * np.linspace(0, 1, 200), 30))
    """
    if not isinstance(table, FitTable):
        raise TypeError(f"table must be a FitTable; got {type(table).__name__}.")
    parameters = _parameters(table, names)
    axis = time_axis(table, times)
    fits = _chosen(table, rows)
    fits = fits[np.isfinite(axis.places[fits])]
    fits = fits[np.argsort(axis.places[fits], kind="stable")]
    places = axis.places[fits]
    quantiles = _quantiles(table.df_resid[fits], level)

    ax = axes_or_new(ax)
    axis.mark(ax)
    lines = []
    labels = []
    for j in parameters:
        for t, label in enumerate(by_target(table.names[j], table._design.targets)):
            theta = table._estimates.theta[fits, j, t]
            reach = quantiles * table._estimates.stderr[fits, j, t]
            lines.append(_draw(ax, _Curve(places, theta, theta - reach, theta + reach).thinned()))
            labels.append(label)
    ax.set_ylabel("coefficient" if lines[1:] else labels[0], parse_math=False, usetex=False)
    if 1 < len(lines) <= MOST_LABELS:
        legend(ax, lines, labels)
    return ax

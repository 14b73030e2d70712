"""A term's coefficients against time, about its base period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._data.columns import near_miss
from .._data.labels import Label
from .._errors import listing
from .._results.estimable import MARGIN
from .._results.line_up import Fits, Model, models_of
from .canvas import axes_or_new, legend
from .time_axis import TimeAxis, axis_of_levels

_CHARACTERS = 60  # that fit along the axis
_WITH_EFFECTS = (
    "With effects of units and of times, an event study needs treated rows in the base period, "
    "and units that are never treated or periods that are pooled."
)
_WITH_TRENDS = (
    "With units' trends, an event study needs at least two base periods, from which to judge "
    "those. Give the earliest periods the base's value."
)


class Periods(NamedTuple):
    """The coefficients of a term that has one for each period."""

    time: str  # the name of the periods' column
    places: dict[Label, int]  # in theta
    base: Label | None
    levels: list[Label]


def _periods(model: Model, name: str) -> Periods | None:
    """None unless exactly one category varies among the term's columns."""
    layout = model.fit._design.layout
    terms, all_places = model.terms, model.places
    places = [all_places[key] for key in model.keys_named(name) if key[0] != name]
    codes = {j: model.categories(terms[j]) for j in places}
    # A product of categories may also hold the main effects, which the formula left implied.
    most = max(map(len, codes.values()), default=0)
    codes = {j: own for j, own in codes.items() if len(own) == most}
    if not most:
        return None
    columns = list(next(iter(codes.values())))
    varying = [c for c in columns if len({own.get(c) for own in codes.values()}) > 1] or columns[:1]
    time = varying[0]
    if varying[1:] or any(time not in own for own in codes.values()):
        return None
    levels = layout.levels[time]
    by_level = {levels[own[time]]: j for j, own in codes.items()}
    bases = [level for level in levels if level not in by_level]
    if len(by_level) < len(codes) or bases[1:]:
        return None
    title = name if time in layout.computed else layout.column_name(time)
    return Periods(title, by_level, bases[0] if bases else None, levels)


def _find_periods(model: Model, name: str | None) -> Periods:
    """By the term's name, or by that of its column of times if only one term has it."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"term must be a term's name; got {type(name).__name__}.")
    found = {group: _periods(model, group) for group in dict.fromkeys(model.group_names())}
    periods = None if name is None else _periods(model, name)
    if periods and (name in found or name != periods.time):  # a column may be in other terms too
        return periods
    usable = {group: own for group, own in found.items() if own}
    meant = [own for own in usable.values() if name in (None, own.time)]
    if len(meant) == 1:
        return meant[0]
    if not usable:
        raise ValueError(
            "This fit has no term with one coefficient for each period. Fit one such as "
            '"C(t, Treatment(-1))" or "C(year, Treatment(2019)):treated", or use OneHot.'
        )
    raise ValueError(
        f"term must name one term with a coefficient for each period; got {name!r}."
        f"{near_miss(name, list(usable)) if name else ''} These work: {listing(list(usable))}."
    )


def _estimated(model: Model, periods: Periods) -> dict[Label, int]:
    """The places of the periods whose difference from the base is determined."""
    estimated, null_vector = model.estimated, model.fit._model.null_vector
    places = {label: j for label, j in periods.places.items() if estimated[j]}
    if null_vector is not None and periods.base is not None and len(places) < len(periods.places):
        # A period that collinear="drop" set to zero would be a second base, which nobody chose.
        is_arbitrary = np.abs(null_vector) > MARGIN
        first = int(model.fit._design.intercept)
        places = {label: j for label, j in places.items() if not is_arbitrary[j - first]}
    if places:
        return places
    has_trends = any(keys.variables for keys in model.fit._design.absorbed)
    raise ValueError(
        f"No period of {periods.time!r} has an estimate: they are absorbed or redundant. "
        + (_WITH_TRENDS if has_trends else _WITH_EFFECTS)
    )


def _mark(ax: Axes, axis: TimeAxis, shown: Sequence[int]) -> None:
    axis.mark(ax)
    order = sorted(shown, key=lambda j: axis.places[j])
    places = axis.places[order]
    if axis.dated:
        return
    if axis.labels is None:
        texts = [f"{place:.10g}".replace("-", "\N{MINUS SIGN}") for place in places]
    else:
        texts = axis.labels[order].tolist()
    room = np.ptp(places) * (max(map(len, texts)) + 2) / _CHARACTERS  # that a tick's text needs
    ticks = [0]
    for j, place in enumerate(places[1:], start=1):
        if place - places[ticks[-1]] >= room:
            ticks.append(j)
    if axis.labels is not None or len(ticks) == len(places):  # else round numbers read better
        ax.set_xticks(places[ticks], [texts[j] for j in ticks], parse_math=False, usetex=False)


def event_study(
    fit: Fits, term: str | None = None, ax: Axes | None = None, *, level: float = 0.95
) -> Axes:
    """Plot a term's coefficients against time, with their intervals and the base period at zero.

    A period that is absorbed, or that the data do not determine, is left out.

    Parameters
    ----------
    fit : Fit, a list of them, or a dict from labels to them
        Several fits or targets are drawn a little apart.
    term : str, optional
        A term with a coefficient for each period, such as ``"C(t, Treatment(-1))"`` or
        ``"C(year, Treatment(2019)):treated"``, or a column of `OneHot`. If the fit has only one
        such term, the name of its column of times will do, or none at all.
    ax : Axes, optional
    level : float, default 0.95
        The intervals are those of `Fit.conf_int`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastreg.plot
    >>> t, y = [-2, -1, 0, 1] * 2, [0, 1, 4, 6, 1, 0, 5, 5]
    >>> fit = fr.fit(t, y, expand=fr.Terms("C(x1, Treatment(-1))"))
    >>> ax = fastreg.plot.event_study(fit, "C(x1, Treatment(-1))")
    """
    models = models_of(fit)
    studies = [_find_periods(model, term) for model in models]
    margins = [model.margins(level) for model in models]
    estimates = [_estimated(*pair) for pair in zip(models, studies, strict=True)]
    labels = list(dict.fromkeys(label for periods in studies for label in periods.levels))
    number_of = {label: number for number, label in enumerate(labels)}
    axis = axis_of_levels(labels, studies[0].time)
    gaps = np.diff(np.unique(axis.places))
    step = 0.4 * (gaps.min() if len(gaps) else 1) / len(models)

    ax = axes_or_new(ax)
    dots = []
    for number, (model, own, margin) in enumerate(zip(models, estimates, margins, strict=True)):
        times = axis.places[[number_of[label] for label in own]]
        order = times.argsort()
        times = times[order] + step * (number - (len(models) - 1) / 2)
        places = np.array(list(own.values()))[order]
        theta, reach = model.theta[places], margin[places]
        dots += ax.plot(times, theta, "o", markersize=5)
        ax.vlines(times, theta - reach, theta + reach, colors=dots[-1].get_color())
    bases = list(dict.fromkeys(own.base for own in studies if own.base is not None))
    if bases:
        times = axis.places[[number_of[base] for base in bases]]
        ax.plot(times, np.zeros(len(times)), "o", markersize=5, color="black", mfc="white")
    ax.axhline(0, color="black", linewidth=0.8, zorder=0)

    shown = {*bases, *(label for own in estimates for label in own)}
    _mark(ax, axis, [number_of[label] for label in shown])
    has_intervals = any(np.isfinite(margin).any() for margin in margins)
    ax.set_ylabel("coefficient" + f", with its {100 * level:g}% interval" * has_intervals)
    if len(models) > 1:
        legend(ax, dots, [model.label.removeprefix("(1): ") for model in models])
    return ax

"""Leave out of some batches' total the base levels that all their rows turn out to span."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import RANK_CUT
from .._source.design import BaseLevel, Layout
from .._terms.base_levels import spanned_by_features, spans_constant
from .._types import Array
from .panel_totals import AnyTotal, PanelTotal
from .totals import Total

SomeTotal = TypeVar("SomeTotal", bound=AnyTotal)

_MARGIN = 4  # over the estimate of the sums' rounding


def _is_absorbed(base: BaseLevel, within: Moments, plain: Moments) -> bool:
    """Whether the sum of a base's terms varies within the levels by no more than rounding."""
    terms = np.array(base.terms)
    scale = within.coordinates.scale[terms]
    units = scale.min() / scale
    products = within.select(terms, terms[:0]).products[:, :-1, :-1] * np.outer(units, units)
    squares = (plain.variances + plain.means**2)[terms] * plain.weight
    rounding = units @ np.sqrt(_MARGIN * within.noise[terms] + RANK_CUT**2 * squares)
    return bool(math.fsum(products.ravel()) <= rounding**2)


def spanned_bases(total: AnyTotal) -> list[BaseLevel]:
    """Those that the effects span or, without any, a constant among the features."""
    if total.design is None or not total.design.layout.bases:
        return []
    layout = total.design.layout
    if isinstance(total, PanelTotal):
        within = total.pooled().remainders[0]
        return [base for base in layout.bases if _is_absorbed(base, within, total.plain.chunks[0])]

    def span_constant(features: list[int]) -> bool:
        moments = total.chunks[0].select(np.array(features), np.zeros(0))
        return spans_constant(moments.means, moments.centred(True) / moments.weight, moments.count)

    return spanned_by_features(layout, range(layout.features), span_constant)


def _without(chunks: Sequence[Moments], gone: Array) -> tuple[Moments, ...]:
    features = np.delete(np.arange(chunks[0].features), gone)
    return tuple(each.select(features, np.arange(each.features, each.columns)) for each in chunks)


def _with_proportions(layout: Layout, moments: Moments) -> Layout:
    """A fit without an intercept keeps no means, from which to tell each level's share."""
    terms = layout.terms or ()
    means = moments.means / moments.coordinates.scale[:-1]
    proportions = {}
    for base in layout.bases:
        if terms[base.terms[0]].level is not None:
            proportions[terms[base.terms[0]].factors[0][0]] = tuple(
                means[sorted(base.terms)].tolist()
            )
    whole = {j: own for j, own in proportions.items() if len(own) == len(layout.levels[j])}
    return replace(layout, proportions=whole | layout.proportions)


def without_bases(total: SomeTotal, bases: Sequence[BaseLevel]) -> SomeTotal:
    """The total to solve, whose design lists no more bases."""
    if total.design is None or not total.design.layout.bases:
        return total
    gone = np.array([base.terms[0] for base in bases], int)
    if isinstance(total, PanelTotal):
        plain = without_bases(total.plain, bases)
        tables = tuple(
            table._replace(means=tuple(np.delete(means, gone, axis=2) for means in table.means))
            for table in total.tables
        )
        remainders = _without(total.remainders, gone)
        return total._replace(plain=plain, remainders=remainders, tables=tables)  # type: ignore[return-value]
    assert isinstance(total, Total)
    layout = _with_proportions(total.design.layout, total.chunks[0]).without(bases)
    design = total.design._replace(layout=replace(layout, bases=()))
    chunks = _without(total.chunks, gone) if bases else total.chunks
    return total._replace(design=design, chunks=chunks)  # type: ignore[return-value]

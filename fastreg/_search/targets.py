"""One fit from several, where the targets have different penalties."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar

import numpy as np

from .._frozen import BY_TARGET
from .._solvers.direct.outcome import Outcome, join
from .._source.source import Source, kept_rows
from .._types import Array

_Part = TypeVar("_Part")


def some_targets(source: Source, targets: Array) -> Source:
    """The same rows count."""
    weights = source.weights
    if source.drop:  # a row may lack only targets that are left out
        weights = np.where(kept_rows(source), source.weight_values(), 0.0)[:, None]
    chunks = (source.target_values(start, stop)[:, targets] for start, stop in source.chunks())
    return source.replace(source.inputs, [np.vstack(list(chunks))], weights)


def _reordered(part: _Part, order: Array) -> _Part:
    if not is_dataclass(part) or isinstance(part, type):
        return np.take(part, order, axis=-1)  # type: ignore[call-overload, no-any-return]
    names = [each.name for each in fields(part) if each.metadata == BY_TARGET]
    return replace(part, **{name: _reordered(getattr(part, name), order) for name in names})


def solve_each(l2s: Array, solve: Callable[[float, Array], Outcome]) -> Outcome:
    """With a penalty for each target. ``solve`` fits the targets that share one."""
    # The first fit speaks for all, and a penalty on any target rules out standard errors.
    distinct = np.unique(l2s)[::-1].tolist()
    groups = [np.flatnonzero(l2s == l2) for l2 in distinct]
    outcomes = [solve(l2, group) for l2, group in zip(distinct, groups, strict=True)]
    joined = join(outcomes)
    parts = _reordered(joined.parts(), np.argsort(np.concatenate(groups)))
    return joined._replace(solved=parts, dropped=outcomes[-1].dropped)

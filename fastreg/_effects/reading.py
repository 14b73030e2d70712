"""Read a call's data together with the keys of its effects."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.containers import as_columns, check_aligned
from .._data.keys import key_columns, split_off_keys
from .._data.panel import Panel
from .._problem.options import Options
from .._problem.problem import Problem, prepare, without_rows
from .._route import choose_route, is_small
from .._source.design import Design
from .._source.faults import no_rows
from .._source.source import Source, kept_rows
from .._terms.base_levels import without_absorbed_bases
from .._types import Data
from .keys import as_panel, missing_key, number_keys
from .passes.engine import Engine, engine_on, panel_engine

# It reads the rest of the data, from the weights and X without the columns that are keys.
Reader: TypeAlias = Callable[[Data, Data], tuple[Design, Source]]


class PanelData(NamedTuple):
    design: Design  # with the sets of effects
    source: Source
    panel: Panel
    engine: Engine

    @classmethod
    def of(cls, design: Design, source: Source, panel: Panel) -> "PanelData":
        return cls(design, source, panel, engine_on(source.route))


def read_panel(
    X: Data, y: Data, weights: Data, absorb: Data, options: Options, read: Reader
) -> PanelData:
    """``read`` should take the model to have an intercept, since the effects span one."""
    whole, features = split_off_keys(X, absorb)
    columns = key_columns(absorb, whole, "absorb")
    given = [as_columns(y, "y"), None if weights is None else as_columns(weights, "weights")]
    check_aligned(whole, *given, *(data for data, _ in columns))
    route = choose_route(whole.shape[0] * (whole.shape[1] + len(columns)))
    engine = panel_engine(*whole.shape, len(columns), route)
    keys = number_keys(engine, columns)
    keyless = keys.incomplete()
    if keyless is not None and options.missing == "drop":
        weights = without_rows(keyless, weights, whole)

    design, source = read(features, weights)
    if is_small(source.rows * source.columns):  # else its terms make it work for the kernels
        source.route = route
    kept = kept_rows(source) if source.screened else None
    if kept is not None and not kept.any():
        raise no_rows(source)
    if keyless is not None:
        faults = np.flatnonzero(keyless if kept is None else keyless & kept)
        if len(faults):
            column = columns[int(keys.codes[:, faults[0]].argmin())]
            raise missing_key(*column, faults[0], 'Fill it in, or pass missing="drop".')
    panel = as_panel(columns, keys, None if kept is None or kept.all() else kept)
    design, source = without_absorbed_bases(design, source, panel)
    design = design._replace(intercept=options.intercept, absorbed=panel.sets)
    return PanelData.of(design, source, panel)


def read_absorbed(
    X: Data, y: Data, weights: Data, absorb: Data, options: Options, read: Reader | None = None
) -> Problem:
    """The problem of a call with effects."""

    def read_plainly(features: Data, weights: Data) -> tuple[Design, Source]:
        return prepare(features, y, weights, options)

    design, source, panel, _ = read_panel(X, y, weights, absorb, options, read or read_plainly)
    return Problem.of(design, source, options, panel)

"""Read the data of an instrumented fit into one source, of [regressors, instruments, targets]."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._data.columns import Columns, Pick, PickedColumns, near_miss
from .._data.containers import as_columns, check_aligned
from .._data.keys import key_columns, split_off_keys
from .._effects.reading import read_absorbed
from .._errors import listing
from .._problem.options import Options
from .._problem.problem import (
    Problem,
    complete_rows,
    find_lost_row,
    prepare_like,
    read_first,
    warn_of_lost_row,
    without_rows,
)
from .._problem.response import split_off_weights
from .._source.design import Design, Instruments, Layout
from .._source.program import Term
from .._source.source import Origin, Source, kept_rows
from .._terms.base_levels import without_spanned_bases
from .._terms.expansions import Expansion
from .._terms.plan import lay_out
from .._terms.training import TrainingRows
from .._types import Array, Data


def _refuse_positions(instruments: Data, X: Columns) -> None:
    """Whole numbers are data here, although ``endogenous`` takes them as positions."""
    items = instruments if isinstance(instruments, (list, tuple)) else [instruments]
    if len(items) != X.shape[0] and items and all(isinstance(item, Integral) for item in items):
        raise ValueError(
            f"instruments needs a value for each of the {X.shape[0]:,} rows, or names of columns, "
            f"and takes no positions; got {listing(items)}. Pass the instruments' columns as an "
            "array of their own, and leave them out of X."
        )


def _read_instruments(instruments: Data, X: Columns, y: Columns | None) -> PickedColumns:
    _refuse_positions(instruments, X)
    columns = key_columns(instruments, X, "instruments", y)
    picks = [Pick(*column) for column in dict.fromkeys(columns)]
    labels = [data.labels[j] for data, j in picks if data.labels]
    if len(set(map(str, labels))) < len(picks):
        return PickedColumns(picks, "instruments", None, by_name=False)
    return PickedColumns(picks, "instruments", labels, all(data.by_name for data, _ in picks))


def _terms_of(layout: Layout) -> tuple[Term, ...]:
    plain = (Term(((j, 1),)) for j in range(layout.width))
    return tuple(plain) if layout.terms is None else layout.terms


def _joint_layout(regressors: Layout, instruments: Layout) -> Layout:
    skip = regressors.width
    names = [*map(regressors.column_name, range(skip)), *Instruments.column_names(instruments)]
    if regressors.terms is None and instruments.terms is None:
        return Layout(len(names), tuple(names))
    moved = tuple(term.moved(skip) for term in _terms_of(instruments))
    levels = regressors.levels | {skip + j: known for j, known in instruments.levels.items()}
    compared = regressors.compared | {skip + j: own for j, own in instruments.compared.items()}
    terms = _terms_of(regressors) + moved
    bases = regressors.bases + tuple(b.moved(regressors.features, skip) for b in instruments.bases)
    return Layout(len(names), tuple(names), terms, levels, compared=compared, bases=bases)


def _join(
    source: Source, layout: Layout, Z: Columns, places: Sequence[int] | None, drop: bool
) -> Source:
    """Put the terms that ``layout`` makes from ``Z``, at ``places``, after a source's features."""
    X, own_places, y = source.origin
    width = X.shape[1]
    # All of X stays in the origin, where `by=` may name a column that is no feature.
    picks = [Pick(X, j) for j in range(width)] + [Pick(Z, j) for j in range(Z.shape[1])]
    labels = X.labels + (None,) * Z.shape[1] if X.labels else None
    joint_places = [
        *(own_places or range(source.layout.width)),
        *(width + j for j in places or range(layout.width)),
    ]
    joint = Source(
        _joint_layout(source.layout, layout),
        source.inputs + layout.parts(Z, places),
        source.outputs,
        source.weights,
        drop,
        Origin(PickedColumns(picks, X.argument, labels, X.by_name), joint_places, y),
    )
    joint.has_counts = source.has_counts
    return joint


def _expands_instruments(expansion: Expansion, X: Columns, Z: Columns) -> bool:
    """Whether it names only columns that are instruments and not regressors."""
    named = expansion._names()
    names = {label for label in Z.labels or () if isinstance(label, str)} - set(X.labels or ())
    return bool(named) and set(named) <= names


def _place_of(column: Hashable, X: Columns) -> int:
    if isinstance(column, (bool, np.bool_)) or not isinstance(column, (str, Integral)):
        raise TypeError(
            "endogenous takes the name or the position of a column of X, or a list of them; got "
            f"an item of type {type(column).__name__}. Put the endogenous data in X."
        )
    if X.labels is not None and column in X.labels:
        return X.labels.index(column)
    if isinstance(column, Integral) and -X.shape[1] <= int(column) < X.shape[1]:
        return int(column) % X.shape[1]
    known = listing(X.labels) if X.labels else f"known by position, 0 to {X.shape[1] - 1}"
    raise ValueError(
        f"endogenous names the column {column!r}, but X's columns are {known}."
        f"{near_miss(column, X.labels)}"
    )


def _places_of(endogenous: Data, X: Columns) -> set[int]:
    several = isinstance(endogenous, Iterable) and not isinstance(endogenous, str)
    is_table = getattr(endogenous, "ndim", 1) != 1
    named = list(endogenous) if several and not is_table else [endogenous]
    return {_place_of(column, X) for column in named}


def _name_columns(endogenous: Data, X: Data) -> Data:
    """Names in place of positions, which would not outlast the removal of other columns."""
    whole = as_columns(X, "X")
    if not (whole.by_name and whole.labels):
        return endogenous
    return [whole.labels[j] for j in sorted(_places_of(endogenous, whole))]


def _endogenous_columns(endogenous: Data, whole: Columns, regressors: Columns) -> set[int]:
    """Their places among the regressors' columns."""
    places = _places_of(endogenous, whole)
    if not places:
        raise ValueError("endogenous is empty. Without endogenous features, use fr.fit.")
    if regressors is whole or whole.labels is None:
        return places
    kept = regressors.labels or ()
    labels = [whole.labels[j] for j in sorted(places)]
    both = [label for label in labels if label not in kept]
    if both:
        raise ValueError(
            f"endogenous and instruments both name {listing(both)}. A feature cannot be its own "
            "instrument: leave it out of one of them."
        )
    return {kept.index(label) for label in labels}


def _check_enough(design: Design, instruments: Instruments) -> None:
    needed = len(instruments.endogenous)
    given = instruments.layout.features
    if given < needed:
        names = [design.layout.names[j] for j in instruments.endogenous]
        raise ValueError(
            f"There are too few instruments: {given:,} for the {needed:,} endogenous features "
            f"{listing(names)}. Every term that involves an endogenous column is endogenous, and "
            "needs at least one. Add instruments, such as z:x for d:x or I(z**2) for I(d**2), or "
            "use fewer such terms."
        )


class Roles(NamedTuple):
    """The columns of an instrumented fit."""

    regressors: Columns
    instruments: Columns
    expand_instruments: Sequence[Expansion]
    is_endogenous: Callable[[str, set[int]], bool]  # by a term's group or name, and its columns
    in_X: bool


def _endogenous_features(layout: Layout, roles: Roles) -> tuple[int, ...]:
    places = layout.places or range(layout.width)
    features = tuple(
        j
        for j, term in enumerate(_terms_of(layout))
        if roles.is_endogenous(term.group or layout.names[j], {places[c] for c, _ in term.factors})
    )
    if not features:
        raise ValueError("endogenous leaves no features: it is only categories with one level.")
    return features


def _without_missing_instruments(roles: Roles, weights: Data, options: Options) -> Data:
    """What the regressors' terms learn must come from the rows that have instruments too."""
    if options.missing != "drop" or not options.expand:
        return weights
    complete = complete_rows(
        roles.instruments, options._replace(expand=tuple(roles.expand_instruments))
    )
    if complete.all() or not complete.any():
        return weights
    return without_rows(~complete, weights, roles.regressors)


def prepare_roles(roles: Roles, y: Data, weights: Data, options: Options) -> tuple[Design, Source]:
    """Read all the data for a new model. The design's own layout is of the regressors alone."""
    Z = roles.instruments
    check_aligned(roles.regressors, as_columns(y, "y"), Z)
    fewer = _without_missing_instruments(roles, weights, options)
    design, source, _ = read_first(roles.regressors, y, fewer, options)

    def find_kept() -> Array | None:
        own = options._replace(expand=tuple(roles.expand_instruments))
        kept = kept_rows(source) & complete_rows(Z, own)
        return kept if source.screened and kept.any() else None

    training = TrainingRows(Z, find_kept)
    if source.has_counts:
        training.repeats = source.weight_values()
    layout = lay_out(training, roles.expand_instruments, options.intercept)
    joint = _join(source, layout, Z, layout.places, design.drop)
    described = Instruments(layout, _endogenous_features(design.layout, roles), roles.in_X)
    design, joint = without_spanned_bases(design._replace(instruments=described), joint)
    _check_enough(design, design.instruments or described)
    warn_of_lost_row(find_lost_row(joint))
    return design, joint


def prepare_instrumented(
    X: Data, y: Data, endogenous: Data, instruments: Data, weights: Data, options: Options
) -> tuple[Design, Source]:
    """The same, from the arguments of `fit_iv`."""
    whole, regressors = split_off_keys(X, instruments)
    columns = _endogenous_columns(endogenous, whole, regressors)
    Z = _read_instruments(instruments, whole, None)
    check_aligned(whole, as_columns(y, "y"), *(pick.container for pick in Z.picks))
    theirs = [item for item in options.expand if _expands_instruments(item, regressors, Z)]
    ours = options._replace(expand=tuple(item for item in options.expand if item not in theirs))

    in_X = all(data is whole for data, _ in Z.picks)
    roles = Roles(regressors, Z, theirs, lambda _, used: bool(used & columns), in_X)
    return prepare_roles(roles, y, weights, ours)


def read_instrumented(
    X: Data,
    y: Data,
    endogenous: Data,
    instruments: Data,
    weights: Data,
    absorb: Data,
    options: Options,
) -> Problem:
    """The problem of a call to `fit_iv`."""
    whole = X
    X, values = split_off_weights(whole, weights)
    named = endogenous if absorb is None and X is whole else _name_columns(endogenous, whole)

    def read(features: Data, weights: Data) -> tuple[Design, Source]:
        return prepare_instrumented(features, y, named, instruments, weights, options)

    if absorb is None:
        return Problem.of(*read(X, values), options).knowing(weights)
    return read_absorbed(X, y, values, absorb, options, read).knowing(weights)


def prepare_fitted(design: Design, X: Data, y: Data, weights: Data, instruments: Data) -> Source:
    """The rows that a model was fitted to, with any instruments after its features."""
    source = prepare_like(design, X, y, weights, drop=design.drop)
    if design.instruments is None:
        if instruments is not None:
            raise ValueError("instruments= is only for a fit from fr.fit_iv. Leave it out.")
        return source
    Z = source.origin.X
    if instruments is not None:
        Z = _read_instruments(instruments, source.origin.X, source.origin.y)
    elif not (design.instruments.in_X and Z.by_name):
        raise ValueError("robust needs this fit's instruments too. Pass them as instruments=.")
    layout = design.instruments.layout
    return _join(source, layout, Z, layout.match(Z), design.drop)

"""Fit a formula to a frame."""

from typing import Literal

import numpy as np

from .._data.columns import Columns
from .._data.containers import as_columns
from .._data.encoding import factorise
from .._data.keys import key_columns
from .._effects.reading import read_absorbed
from .._iv.reading import Roles, prepare_roles
from .._problem.formula import Model, read_model
from .._problem.losses import LossChoice, read_loss
from .._problem.offsets import posed, read_offset, without_offsetless_rows
from .._problem.options import Options, read_options
from .._problem.problem import Problem, prepare, without_rows
from .._results.fit import Fit
from .._results.inference.dependence import check_times, names_in
from .._results.inference.jackknife.covariance import check_jackknife
from .._results.inference.robust import check_kind, check_loss
from .._source.design import Design
from .._source.source import Source
from .._types import Collinear, Data, Missing, Precision
from .dispatch import solve, warn_of_instruments
from .docs import documented


def _prepare(model: Model, weights: Data, options: Options) -> tuple[Design, Source]:
    if model.instruments is None:
        return prepare(model.features.columns, model.targets, weights, options)
    roles = Roles(
        regressors=model.features.columns,
        instruments=model.instruments.columns,
        expand_instruments=[model.instruments.terms],
        is_endogenous=lambda name, _: name in model.endogenous,
        in_X=True,
    )
    return prepare_roles(roles, model.targets, weights, options)


def _problem_of(model: Model, options: Options) -> Problem:
    if model.instruments is not None and (options.ridge or options.constraints):
        raise ValueError("A formula with instruments takes no l2, l1, bounds or sum_to.")
    options = options._replace(intercept=model.intercept, expand=(model.features.terms,))

    def read(features: Data, weights: Data) -> tuple[Design, Source]:
        return _prepare(model, weights, options._replace(intercept=True))

    if model.keys is None:
        problem = Problem.of(*_prepare(model, model.weights, options), options)
    else:
        parts = [part.columns for part in (model.features, model.instruments) if part is not None]
        width = sum(columns.shape[1] for columns in (*parts, model.targets))
        problem = read_absorbed(
            model.frame, model.targets, model.weights, model.keys, options, read, width
        )
    return problem._replace(design=problem.design._replace(response=model.response))


def _kind_of(errors: str | None, by: Data, times: Data, lags: int | None) -> Data:
    if errors is None and (times is not None or lags is not None):
        errors = "HAC"
    elif errors is None:
        errors = "classical" if by is None else "cluster"
    check_kind("errors", errors, by, times, lags, ("classical",))
    return errors


def _without_keyless_rows(model: Model, keys: list[tuple[Columns, int]]) -> Model:
    """Give no weight to the rows that lack a cluster or a time."""
    keyless = np.zeros(model.frame.shape[0], bool)
    for data, j in keys:
        keyless |= factorise(data, j, sort=False).codes < 0
    if not keyless.any():
        return model
    return model._replace(weights=without_rows(keyless, model.weights, model.frame))


@documented
def fit_formula(
    formula: str,
    data: Data,
    *,
    errors: Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR3", "HAC"] | None = None,
    by: Data = None,
    times: Data = None,
    lags: int | None = None,
    use_t: bool | None = None,
    weights: Data = None,
    l2: Data = 0.0,
    standardize: bool = False,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    l1: Data = 0.0,
    bounds: Data = None,
    sum_to: float | None = None,
    loss: LossChoice = "squared",
    offset: Data = None,
) -> Fit:
    """Fit a formula directly, with its effects, instruments and robust errors.

    It needs the ``formula`` extra. The formula is only ever read as text.

    Parameters
    ----------
    formula : str
        As in ``"log(y) ~ x + C(town) + [d ~ z] | firm + year"``. The terms are those of `Terms`,
        and a dot is all the columns with no other role. ``[d ~ z]`` makes ``z`` the instruments
        of ``d``. The columns after ``|`` are absorbed, and ``a:b`` there combines two.
        ``firm[t]`` gives each firm a slope on ``t`` too, as `Slopes` does.
    data : pandas, Polars or Arrow frame, or dict, of shape (m, any)
        Columns that the formula does not use are ignored.
    errors : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR3", "HAC"}, optional
        The kind of covariance, as in `Fit.robust`. By default it is ``"HAC"`` with ``lags``,
        and ``"cluster"`` with only ``by``.
    by, times, lags, use_t
        As in `Fit.robust`.
    weights : str, array-like of shape (m,), or Counts of either, optional
        Precisions or counts, or the name of their column. A zero deletes the row.
    $l2
    standardize : bool, default False
        Whether the penalties act on each slope times its column's standard deviation.
    missing : {"raise", "drop"}
        What to do with rows that have NaN or null in a column that is used, or in ``by`` or
        ``times``.
    $direct
    $constraints
    $loss

    Returns
    -------
    Fit
        It predicts from raw rows. Its methods that take ``y`` find it in the frame if it is left
        out, and any named weights too.

    Examples
    --------
    >>> data = {"price": [2, 4, 8, 4, 8, 16], "size": [1, 2, 3] * 2, "town": list("aaabbb")}
    >>> fit = fr.fit_formula("log2(price) ~ size + town", data)
    >>> fit.names
    ('intercept', 'size', 'town[T.b]')
    >>> fit.predict({"size": 5, "town": "b"}).round(6)
    array([6.])
    """
    options = read_options(
        l2=l2,
        standardize=standardize,
        missing=missing,
        collinear=collinear,
        precision=precision,
        l1=l1,
        bounds=bounds,
        sum_to=sum_to,
    )
    kind = _kind_of(errors, by, times, lags)
    chosen = read_loss(loss)
    if kind != "classical":
        check_loss(chosen)
    keys = {name: given for name, given in (("by", by), ("times", times)) if given is not None}
    frame = as_columns(data, "data")
    reserved = [name for given in keys.values() for name in names_in(given, frame)]
    if offset is not None:
        offset = read_offset(frame, offset)
        reserved += [offset.name] if offset.name else []
    model = read_model(formula, frame, weights, reserved)
    columns = {name: key_columns(given, model.frame, name) for name, given in keys.items()}
    check_times(kind, times, absorbed=model.keys is not None)
    if kind == "CR3":
        check_jackknife(chosen, model.instruments is not None, len(columns["by"]))
    if missing == "drop":
        model = _without_keyless_rows(model, [own for some in columns.values() for own in some])
        if offset is not None:
            model = model._replace(weights=without_offsetless_rows(offset, model.weights, frame))
    problem = posed(_problem_of(model, options).knowing(weights), chosen, offset)
    fit = solve(problem)
    if kind == "classical":
        warn_of_instruments(fit)
        return fit
    scores = fit._scores(
        model.frame, model.targets, model.weights, None, offset=offset, route=problem.source.route
    )
    return fit._with_errors(scores, kind, by, times, lags, use_t)

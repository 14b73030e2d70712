"""What a fit shows of itself: its tables, and its frame."""

import numpy as np

from .. import _display as display
from .._problem.losses import Loss, Quantile
from .._types import Array, Data
from .inference import reasons
from .inference.classical import figures_of_loss
from .statistics import Statistics


def _columns(fit: Statistics, tests: bool) -> dict[str, Array]:
    columns = {"theta": fit._model.theta}
    if tests:
        inference = fit._inference
        columns.update(stderr=inference.stderr, t=inference.tvalues, p=inference.pvalues)
    return columns


def _limits(fit: Statistics, level: float) -> tuple[Array, Array]:
    reach = fit._inference.margins(level)
    return fit._model.theta - reach, fit._model.theta + reach


def kind_of_errors(fit: Statistics) -> str:
    """``"no"`` if the fit has none."""
    return fit._model.errors if fit._is_direct and fit._inference.valid else "no"


def _name_of(loss: Loss) -> str:
    if isinstance(loss, Quantile) and not loss.targets:
        return f"Quantile {loss.q}"
    return loss.name.capitalize()


def _title(fit: Statistics, tests: bool) -> str:
    model = fit._model
    title = f"Fit by {fit.solver}"
    if model.minimum is not None:
        title = f"{_name_of(model.loss)} fit by {fit.solver}"
    if model.descent is not None:
        return title + (", converged" if model.descent.converged else ", not converged")
    if tests:
        title += f", with {kind_of_errors(fit)} errors"
        if model.robust is not None and model.robust.t_freedom is not None:
            title += f" and t({int(model.robust.t_freedom)})"
    return title


def _counts(fit: Statistics, tests: bool) -> dict[str, int]:
    model = fit._model
    counts = {"n_samples": fit.n_samples}
    if model.effects is not None and model.effects.singletons:
        counts["singletons"] = model.effects.singletons
    if model.minimum is not None and model.minimum.separated:
        counts["separated"] = model.minimum.separated
    if tests:
        counts.update(rank=fit.rank, df_resid=fit.df_resid)
    if model.descent is not None:
        counts["epochs"] = model.descent.epochs
    return counts


def _figures(fit: Statistics, tests: bool) -> dict[str, Array]:
    if not tests and fit._model.minimum is not None:
        return figures_of_loss(fit._model)
    if not tests:
        return {"R²": fit._model.estimates.r2, "cost": fit._model.estimates.cost}
    figures = fit._inference.goodness()
    if fit._model.first_stage is not None:
        figures |= fit._model.first_stage.figures(fit._design)
        statistic, pvalue = np.atleast_1d(*fit.wu_hausman[:2])
        figures |= {"Wu-Hausman": statistic, "Wu-Hausman p": pvalue}
    return figures


def _search_figures(fit: Statistics, t: int) -> dict[str, float]:
    """The penalty that a search chose, and its error."""
    search = fit._model.search
    if search is None:
        return {}
    l2, errors = search.l2, search.cv_errors
    if isinstance(l2, np.ndarray):
        l2, errors = float(l2[t]), errors[:, t]
    figures = {"l2": l2}
    if search.penalty == "l1":
        constraints = fit._model.constraints
        l1 = 0.0 if constraints is None else float(constraints.l1[0])
        figures = {"l1": l1} | (figures if l2 else {})
    chosen = np.abs(search.values - figures[search.penalty]).argmin()
    is_mean = search.cv_errors.ndim == 1 and search.path.shape[2] > 1
    return figures | {"all targets' held-out MSE" if is_mean else "held-out MSE": errors[chosen]}


def _notes(fit: Statistics, in_full: bool, t: int) -> list[str]:
    design = fit._design
    effects = fit._model.effects
    notes = [] if effects is None else effects.describe(design)
    for name, count in fit._model.robust.clusters if fit._model.robust else ():
        notes.append(
            f"Clustered by {display.printable(name) or 'unnamed keys'}: {count:,} clusters"
        )
    if design.offset is not False:
        notes.append("With an offset" if design.offset is True else f"Offset: {design.offset!r}")
    if not in_full:
        return notes
    notes += reasons.of_r2(fit._model, t)
    minimum = fit._model.minimum
    if minimum is not None and np.isnan(minimum.log_likelihood[t]):
        notes.append("This loss is no likelihood, so there is no AIC or BIC.")
    if not fit._is_direct:
        return [*notes, reasons.NO_COVARIANCE if minimum else reasons.NO_ERRORS_FROM_DESCENT]
    return notes + reasons.of_statistics(design, fit._inference, fit._model.errors, t)


def sections(fit: Statistics, in_full: bool, most: int | None = None) -> list[display.Section]:
    """A table for each of the first targets. ``in_full`` adds any tests, and why a value is NaN."""
    tests = in_full and fit._is_direct
    title = _title(fit, tests)
    counts = _counts(fit, tests)
    figures = _figures(fit, tests)
    covariance = fit._model.covariance
    if tests and covariance is not None and covariance.regularised:  # a note says why
        figures = {name: v for name, v in figures.items() if name == "R²" or not np.isnan(v).all()}
        tests = False
    columns = _columns(fit, tests)
    if tests:
        columns["2.5%"], columns["97.5%"] = _limits(fit, 0.95)
    return [
        display.Section(
            f"{title}: {target}" if target else title,
            counts
            | {name: values[t] for name, values in figures.items()}
            | _search_figures(fit, t),
            fit.names,
            {name: values[:, t] for name, values in columns.items()},
            _notes(fit, in_full, t),
        )
        for t, target in enumerate((fit._design.targets or ("",))[:most])
    ]


def frame(fit: Statistics, level: float) -> Data:
    targets = fit._design.targets
    labels = [("name", np.tile(fit.names, len(targets or "y")))]
    if targets:
        labels.insert(0, ("target", np.repeat(targets, len(fit.names))))
    columns = _columns(fit, fit._is_direct)
    if fit._is_direct:
        columns["lower"], columns["upper"] = _limits(fit, level)
    numbers = [(name, values.T.flatten()) for name, values in columns.items()]
    return display.to_frame(labels + numbers, fit._design.backend)

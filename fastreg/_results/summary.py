"""What a fit shows of itself: its tables, and its frame."""

import numpy as np

from .. import _display as display
from .._effects import result as absorbed
from .._iv import result as instrumented
from .._types import Array, Data
from .inference import reasons
from .statistics import Statistics


def _columns(fit: Statistics, tests: bool) -> dict[str, Array]:
    columns = {"theta": fit._record["theta"]}
    if tests:
        inference = fit._inference
        columns.update(stderr=inference.stderr, t=inference.tvalues, p=inference.pvalues)
    return columns


def _limits(fit: Statistics, level: float) -> tuple[Array, Array]:
    reach = fit._inference.quantile(level) * fit._inference.stderr
    return fit._record["theta"] - reach, fit._record["theta"] + reach


def kind_of_errors(fit: Statistics) -> str:
    """``"no"`` if the fit has none."""
    return fit._errors if fit._is_direct and fit._inference.valid else "no"


def _title(fit: Statistics, tests: bool) -> str:
    record = fit._record
    title = f"Fit by {fit.solver}"
    if "converged" in record:
        return title + (", converged" if record["converged"] else ", not converged")
    if tests:
        title += f", with {kind_of_errors(fit)} errors"
        if "t_freedom" in record:
            title += f" and t({int(record['t_freedom'])})"
    return title


def _counts(fit: Statistics, tests: bool) -> dict[str, int]:
    record = fit._record
    counts = {"n_samples": fit.n_samples}
    if record.get("singletons"):
        counts["singletons"] = int(record["singletons"])
    if tests:
        counts.update(rank=fit.rank, df_resid=fit.df_resid)
    if "converged" in record:
        counts["epochs"] = len(record["cost_history"]) - 1
    return counts


def _figures(fit: Statistics, tests: bool) -> dict[str, Array]:
    if not tests:
        return {"R²": fit._record["r2"], "cost": fit._record["cost"]}
    figures = fit._inference.goodness()
    if fit._design.instruments is not None:
        figures |= instrumented.figures(fit._design, fit._record)
    return figures


def _notes(fit: Statistics, in_full: bool, t: int) -> list[str]:
    design = fit._design
    notes = absorbed.describe_sets(design, fit._record) if design.absorbed else []
    if not in_full:
        return notes
    notes += reasons.of_r2(design, fit._record, t)
    if not fit._is_direct:
        return [*notes, reasons.NO_ERRORS_FROM_DESCENT]
    return notes + reasons.of_statistics(design, fit._inference, fit._errors, t)


def sections(fit: Statistics, in_full: bool, most: int | None = None) -> list[display.Section]:
    """A table for each of the first targets. ``in_full`` adds any tests, and why a value is NaN."""
    tests = in_full and fit._is_direct
    title = _title(fit, tests)
    counts = _counts(fit, tests)
    figures = _figures(fit, tests)
    columns = _columns(fit, tests)
    if tests:
        columns["2.5%"], columns["97.5%"] = _limits(fit, 0.95)
    return [
        display.Section(
            f"{title}: {target}" if target else title,
            counts | {name: values[t] for name, values in figures.items()},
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

"""Refuse the targets and the options that a loss does not take."""

import numpy as np

from .._data.containers import as_columns
from .._data.readers.sparse import SparseColumns
from .._errors import listing
from .._source.source import Source, kept_rows
from .._terms.training import holds_categories
from .._types import Data
from .losses import TAKES, Likelihood, Logistic, Loss, Quantile
from .problem import Problem


def _spelled(loss: Loss) -> str:
    return "loss=fr.Quantile" if isinstance(loss, Quantile) else f'loss="{loss.name}"'


def _asked(problem: Problem) -> list[str]:
    options = problem.options
    constraints = options.constraints
    given = {
        "l2": options.ridge,
        "l1": np.any(constraints.l1),
        "bounds": constraints.bounds is not None,
        "sum_to": constraints.sum_to is not None,
        "absorb": problem.panel is not None,
        "fr.Slopes": problem.panel is not None and bool(problem.panel.variables),
        "instruments": problem.design.instruments is not None,
        "a sparse X": problem.source.sparse is not None,
    }
    return [name for name, is_given in given.items() if is_given]


_CURES = {
    "fr.Slopes": " For few levels, absorb the keys alone, and add the term C(firm):t.",
    "absorb": " For effects with few levels, use expand=fr.OneHot(...), or C(...) in a formula.",
    "a sparse X": " Pass X.toarray().",
}


def check_not_text(y: Data, loss: Loss) -> None:
    """Reading would refuse it too, but with a cure that is meant for features."""
    if not isinstance(loss, Logistic):
        return
    columns = as_columns(y, "y")
    if (
        columns.shape[1] == 1
        and not isinstance(columns, SparseColumns)
        and holds_categories(columns, 0)
    ):
        raise TypeError(
            f'{columns.where(0)} holds text or categories, but loss="logistic" takes booleans, or '
            "targets from 0 to 1. Compare it with the label that counts as 1, as in y == 'yes'."
        )


def check_range(source: Source, loss: Likelihood) -> None:
    """Missing and infinite values are left to the solver, which finds them for every loss."""
    y = source.outputs[0][0 : source.rows][:, 0]
    if not len(y) or y.dtype.kind == "b" or (y.min() >= 0 and y.max() <= loss.highest):
        return
    kept = kept_rows(source)
    outside = ((y < 0) | (y > loss.highest)) & np.isfinite(y) & kept
    if not outside.any():
        return
    row = int(outside.argmax())
    assert source.origin.y is not None
    found = f"{source.origin.y.where(0)} is {y[row]:g} in row {row}, but {_spelled(loss)} takes"
    if not isinstance(loss, Logistic):
        raise ValueError(f"{found} no negative targets. Correct that row, or leave it out.")
    labels = np.unique(y[kept])
    cure = (
        f"For these two labels, pass y == {labels[1]:g}."
        if len(labels) == 2
        else "For successes out of n trials, pass y / n with weights=n. For several "
        "classes, fit y == label for each."
    )
    raise ValueError(f"{found} booleans, or targets from 0 to 1. {cure}")


def check_supported(problem: Problem) -> None:
    """For any loss but the squared one, which takes everything."""
    loss, source = problem.loss, problem.source
    for name in _asked(problem):
        if name not in TAKES[loss.name]:
            others = ["squared", *(other for other in TAKES if name in TAKES[other])]
            raise ValueError(
                f"{_spelled(loss)} does not take {name}. The losses that do: {listing(others)}."
                f"{_CURES.get(name, '')}"
            )
    if source.targets > 1:
        raise ValueError(
            f"{_spelled(loss)} takes one target, but y has {source.targets}. Fit each by itself."
        )
    if isinstance(loss, Likelihood):
        check_range(source, loss)

"""Feature scaling."""

from typing import Literal

import numpy as np

from .._data.checks import check_choice, check_numbers
from .._data.containers import as_columns
from .._frozen import Frozen, read_only
from .._passes.extents import measure
from .._passes.sweep import scaled_features
from .._problem.problem import prepare, prepare_like
from .._source.design import Design, Layout
from .._source.source import Source
from .._types import Array, Data


def _dense(source: Source) -> Source:
    if source.sparse is not None:
        raise TypeError("A Scaler would make a sparse X dense. The solvers scale it implicitly.")
    return source


class Scaler(Frozen):
    """Scale each feature to ``(x - mean) / scale``. Make one with `Scaler.fit`.

    Attributes
    ----------
    mean, scale : ndarray of shape (n,)

    Examples
    --------
    >>> scaler = fr.Scaler.fit([[1, 10], [3, 50]], method="range")
    >>> scaler.transform([[3, 20]])
    array([[ 0.5 , -0.25]])
    """

    mean: Array
    scale: Array
    _design: Design

    def __init__(self, mean: Data, scale: Data) -> None:
        mean = check_numbers("mean", mean)
        scale = check_numbers("scale", scale)
        if mean.ndim != 1 or mean.shape != scale.shape or not (scale > 0).all():
            raise ValueError("mean and scale must be 1-D and equally long, and scale positive.")
        design = Design(Layout(len(mean)), False)
        vars(self).update(mean=read_only(mean), scale=read_only(scale), _design=design)

    @classmethod
    def fit(cls, X: Data, method: Literal["std", "range"] = "std") -> "Scaler":
        """Learn each column's mean and scale. A constant column has scale 1.

        Parameters
        ----------
        X : array-like or frame of shape (m, n)
        method : {"std", "range"}
            The scale is the population standard deviation, or the maximum minus the minimum.
        """
        check_choice("method", method, ("std", "range"))
        design, source = prepare(X, ...)
        extents = measure(_dense(source), droppable=False)
        power = extents.scale[: source.features]
        deviation = extents.deviation
        spread = deviation if method == "std" else extents.high - extents.low
        with np.errstate(over="ignore"):  # which the constructor reports
            scaler = cls(extents.mean / power, np.where(deviation > 0, spread / power, 1.0))
        vars(scaler)["_design"] = design
        return scaler

    def transform(self, X: Data) -> Array:
        """Scale ``X``, of shape (m, n), into a new float64 array. Frames are matched by name."""
        columns = as_columns(X, "X")
        scaled = scaled_features(_dense(prepare_like(self._design, columns)), self.mean, self.scale)
        return scaled[:, 0] if columns.ndim == 1 else scaled

    def inverse_transform(self, X: Data) -> Array:
        """Return scaled values, of shape (m, n), to their original units."""
        columns = as_columns(X, "X")
        values = scaled_features(_dense(prepare_like(self._design, columns)))
        values *= self.scale
        values += self.mean
        return values[:, 0] if columns.ndim == 1 else values

    def __repr__(self) -> str:
        return f"Scaler(mean={self.mean!r}, scale={self.scale!r})"

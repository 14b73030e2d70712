"""An exact fit over batches."""

import threading
from dataclasses import asdict
from typing import Any

import numpy as np

from .._inputs.expansions import Expand, OneHot, Polynomial, Powers, check_expand
from .._inputs.options import check_choice, check_options
from .._inputs.prepare import prepare, prepare_like
from .._passes.moments import Moments
from .._results import storage
from .._results.fit import Fit
from .._solvers.direct import conclude
from .._solvers.stream import Total, combine, reduce_batch, solve_total
from .._types import Collinear, Data, Missing, Precision
from .docs import documented

_MOMENTS = {"products": "2t", "affine": "3c", "count": "", "log_weight": "", "roundoff": ""}


@documented
class Accumulator:
    """Gather batches of rows, in any split and order, into the fit of them all.

    Its size depends on the number of features alone. Threads may update it at once.

    Parameters
    ----------
    $intercept
    $l2
    $terms
    $direct

    Notes
    -----
    It cannot revisit rows, so where float64 was not enough `solve` warns, and the cure is
    ``precision="extended"``. `OneHot` needs explicit ``levels=``.

    Examples
    --------
    >>> total = fr.Accumulator().update([0, 1], [1, 3]).update([2, 3], [5, 7])
    >>> total.solve().theta
    array([1., 2.])
    """

    def __init__(
        self,
        *,
        intercept: bool = True,
        l2: Any = 0.0,
        standardize: bool = False,
        expand: Expand = None,
        missing: Missing = "raise",
        collinear: Collinear = "min_norm",
        precision: Precision = "auto",
    ) -> None:
        self._options = check_options(intercept, l2, standardize, collinear, precision)
        self._missing = check_choice("missing", missing, ("raise", "drop"))
        self._expand, self._total = check_expand(expand), Total()
        self._lock = threading.Lock()
        if any(isinstance(e, OneHot) and e.levels is None for e in self._expand):
            raise ValueError("A batch may lack some levels, so pass OneHot(column, levels=[...]).")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def n_samples(self) -> int:
        """The kept rows of positive weight so far."""
        return self._total.moments.count if self._total.moments else 0

    def _add(self, total: Total) -> "Accumulator":
        with self._lock:
            self._total = combine(self._total, total)  # one assignment, so all or nothing
        return self

    def update(self, X: Data, y: Data, weights: Data = None) -> "Accumulator":
        """Add rows and return the accumulator. A batch that raises leaves it unchanged.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, n)
            Frames are matched by name to the first batch.
        y : array-like or frame of shape (m,) or (m, k)
        weights : array-like of shape (m,), optional
        """
        if isinstance(X, (list, tuple)) and not len(X) and not len(y):
            return self
        if (design := self._total.design) is None:
            terms = self._options.intercept, self._expand, self._missing
            design, source = prepare(X, y, weights, *terms, allow_empty=True)
        else:
            source = prepare_like(design, X, y, weights, drop=design.drop)
        moments = reduce_batch(source, self._options)
        self._options.penalties(source.features, source.features)
        return self if moments is None else self._add(Total(design, moments))

    def _settings(self) -> dict[str, Any]:
        settings = self._options._asdict() | {"missing": self._missing, "expand": self._expand}
        return settings | {"l2": np.asarray(self._options.l2).tolist()}

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of an accumulator with the same options and columns, and return this one."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"merge takes another Accumulator; got {type(other).__name__}.")
        for (name, ours), theirs in zip(
            self._settings().items(), other._settings().values(), strict=True
        ):
            if ours != theirs:
                raise ValueError(
                    f"Cannot merge accumulators whose {name} differs: {ours!r} and {theirs!r}."
                )
        return self._add(other._total)

    def solve(self, *, l2: Any = None) -> Fit:
        """The `Fit` of the rows so far, with another penalty if ``l2`` is given."""
        options = self._options
        if l2 is not None:
            options = check_options(**options._replace(l2=l2)._asdict())
        if not self.n_samples:
            raise ValueError("The accumulator has no rows yet. Call update first.")
        design, outcome, extended = solve_total(self._total, options)
        cure = "" if extended else 'Accumulate again with precision="extended".'
        return conclude(design, options, outcome, cure)

    def save(self, path: storage.FilePath) -> None:
        """Write the accumulator to a JSON file, atomically. `load` resumes it."""
        design, moments = self._total
        expand = [{"kind": type(e).__name__, **asdict(e)} for e in self._expand]
        content = {
            "settings": self._settings() | {"expand": expand},
            "design": design and storage.encode_design(design),
            "arrays": moments and storage.encode_arrays(moments.to_record()),
        }
        storage.write(path, "accumulator", content)

    def __repr__(self) -> str:
        design = self._total.design
        features = design.layout.features if design else 0
        return f"<Accumulator of {self.n_samples:,} rows by {features} features>"


def _decode_expansion(kind: str, **fields: Any) -> Any:
    if kind == "Powers":
        return Powers(*fields.pop("exponents"), **fields)
    return {"Polynomial": Polynomial, "OneHot": OneHot}[kind](**fields)


def decode_accumulator(content: Any) -> Accumulator:
    expand = [_decode_expansion(**fields) for fields in content["settings"]["expand"]]
    accumulator = Accumulator(**content["settings"] | {"expand": expand})
    if content["design"] is None:
        return accumulator
    design = storage.decode_design(content["design"])
    size = design.layout.features + len(design.targets or "y") + 1
    sizes = {"2": 2, "3": 3, "c": size, "t": size * (size + 1) // 2}
    record = storage.decode_arrays(content["arrays"], _MOMENTS, **sizes)
    return accumulator._add(Total(design, Moments.from_record(record, design.layout.features)))

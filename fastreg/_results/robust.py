"""Sandwich covariances, from a second look at the rows.

The conventions are statsmodels' for ordinary fits, and fixest's for instrumented ones.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._errors import AccuracyWarning, check_memory, warn
from .._inputs.checks import check_choice, check_count, check_flag
from .._inputs.faults import raise_on_non_finite
from .._inputs.keys import read_keys
from .._inputs.labels import factorise_array
from .._inputs.source import Source
from .._types import Array, Data, Record
from .inference import Inference

KINDS = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


class _Scores(NamedTuple):
    """For some kept rows."""

    rows: Array  # their numbers
    scores: Array  # (k, rows, parameters): weight, times residual over sigma, times whitened row
    leverages: Array


class _Sandwich(NamedTuple):
    meat: Array
    t_freedom: int  # should its tests use the t distribution


class _Balance:
    """Checks instruments, which the residuals do not depend on.

    The right ones make whitened fitted features that have unit length, as have their products
    with the whitened real ones.
    """

    def __init__(self, inference: Inference) -> None:
        self.whitener = inference.record["whitener"]
        self.lengths = np.zeros((2, len(self.whitener)))

    def add(self, x: Array, whitened: Array, weights: Array) -> None:
        fitted = whitened[:, whitened.shape[1] - len(self.whitener) :]
        weighted = fitted * weights[:, None]
        self.lengths[0] += np.einsum("ir,ir->r", weighted, fitted)
        self.lengths[1] += np.einsum("ir,ir->r", weighted, x @ self.whitener.T)

    def holds(self) -> bool:
        return bool((np.abs(self.lengths - 1) < 1e-3).all())


def _follows_fixest(inference: Inference) -> bool:
    return inference.instrumented


def _scores(inference: Inference, source: Source) -> Iterator[_Scores]:
    """At the end it checks that these were the fitted rows."""
    record = inference.record
    slopes = record["theta"][int(inference.intercept) :]
    sigma = np.where(inference.sigma > 0, inference.sigma, 1.0)
    count = 0
    weight = 0.0
    squares = 0.0
    sizes = 0.0  # of what the residuals are the difference of, which bounds their rounding
    balance = _Balance(inference)
    for place, (values, weights, _), whitened in inference.chunks(source):
        if not (np.isfinite(values).all() and np.isfinite(weights).all()):
            raise_on_non_finite(source, droppable=False)
        kept = np.flatnonzero(weights)
        x, _instruments, y = np.hsplit(values.T[kept], [len(slopes), source.features])
        weights = weights[kept]
        whitened = whitened[kept]
        residuals = (y - record["level"] - x @ slopes) / sigma
        count += len(kept)
        weight += weights.sum()
        squares += weights @ residuals**2
        sizes += weights @ ((np.abs(y) + np.abs(x) @ np.abs(slopes)) / sigma) ** 2
        scores = (residuals.T * weights)[:, :, None] * whitened
        if inference.instrumented:
            balance.add(x, whitened, weights)
        yield _Scores(place.start + kept, scores, weights * (whitened**2).sum(axis=1))
    expected = record["residual"] / sigma
    close = np.abs(np.sqrt(squares) - expected) <= 1e-5 * expected + 1e-9 * np.sqrt(sizes)
    if count != inference.count or abs(weight / record["weight"] - 1) > 1e-9 or not close.all():
        raise ValueError(
            "robust needs the rows that were fitted, but these give other residuals. Pass the "
            "same X and y, and the same weights= if the fit had any."
        )
    if inference.instrumented and not balance.holds():
        raise ValueError(
            "robust needs the instruments that were fitted, but these give another first stage. "
            "Pass the same instruments, in the same order."
        )


def _cross(left: Array, right: Array) -> Array:
    return left.transpose(0, 2, 1) @ right


def _heteroskedastic(inference: Inference, source: Source, kind: str) -> Array:
    power = {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)
    meat = np.zeros(())
    for _, scores, leverages in _scores(inference, source):
        # A row that a parameter has to itself leaves no residual to judge its variance by.
        room = np.where(leverages < 1 - 1e-10, 1 - leverages, np.inf)
        scores /= (room**power)[:, None]
        meat = meat + _cross(scores, scores)
    return meat * (inference.count / inference.freedom if kind == "HC1" else 1.0)


def _one_way(inference: Inference, sums: Array, groups: int) -> Array:
    """``groups`` is the count that corrects for few clusters."""
    return _cross(sums, sums) * (groups / (groups - 1) * (inference.count - 1) / inference.freedom)


def _totals(scores: Array, codes: Array, sums: Array) -> Array:
    np.add.at(sums.swapaxes(0, 1), codes, scores.swapaxes(0, 1))
    return sums


def _merged(sums: Array, keys: Array) -> Array:
    """Add up the clusters' sums that have the same key."""
    levels, codes = factorise_array(keys, "by")
    return _totals(sums, codes, np.zeros((len(sums), len(levels), sums.shape[2])))


def _clustered(inference: Inference, source: Source, by: Data) -> _Sandwich:
    keys = read_keys(by, source.origin.X, source.origin.y)
    if len(keys.names) > 2:
        raise ValueError(f"by must have one column, or two for two ways; got {len(keys.names)}.")
    codes = keys.codes()
    shape = (len(inference.sigma), len(keys.levels), len(inference.basis))
    check_memory(8 * int(np.prod(shape)), f"{shape[1]:,} clusters", "Use fewer clusters.")
    sums = np.zeros(shape)
    seen = np.zeros(len(keys.levels), bool)
    for rows, scores, _ in _scores(inference, source):
        if (codes[rows] < 0).any():
            raise ValueError(f"by has a missing key in row {rows[codes[rows].argmin()]}.")
        _totals(scores, codes[rows], sums)
        seen[codes[rows]] = True
    joint = sums[:, seen]
    ways = [joint]
    if len(keys.names) == 2:
        ways = [_merged(joint, column[seen]) for _, column in keys.named_columns()]
    fewest = min(way.shape[1] for way in ways)
    if fewest < 2:
        raise ValueError("by must have at least two clusters.")

    def term(way: Array) -> Array:
        return _one_way(inference, way, fewest if _follows_fixest(inference) else way.shape[1])

    meat = term(joint) if len(ways) == 1 else term(ways[0]) - term(joint) + term(ways[1])
    return _Sandwich(meat, fewest - 1)


def _autocorrelated(inference: Inference, source: Source, lags: int) -> Array:
    """Bartlett's weights are the squares of sums over a sliding window of ``lags + 1`` rows."""
    if lags >= inference.count:
        raise ValueError(f"lags must be under the {inference.count} rows; got {lags}.")
    padding = recent = np.zeros((len(inference.sigma), lags + 1, len(inference.basis)))

    def slide(scores: Array) -> Array:
        nonlocal recent
        joined = np.concatenate([recent, scores], axis=1)
        totals = joined.cumsum(axis=1)
        recent = joined[:, -lags - 1 :]
        windows = totals[:, lags + 1 :] - totals[:, : -lags - 1]
        return _cross(windows, windows)

    meat = sum(slide(scores) for _, scores, _ in _scores(inference, source))
    return (meat + slide(padding)) / (lags + 1)


def tell_negative_variance(affected: str) -> None:
    warn(
        f"Two-way clustering gives a negative variance for {affected}. That happens with few "
        "clusters: cluster in one way instead.",
        AccuracyWarning,
    )


def _sandwich(
    inference: Inference, source: Source, kind: str, by: Data, lags: int | None
) -> _Sandwich:
    check_choice("kind", kind, KINDS)
    if (by is not None) != (kind == "cluster") or (lags is not None) != (kind == "HAC"):
        raise ValueError(
            'kind="cluster" needs by=, kind="HAC" needs lags=, and no other takes them.'
        )
    if not inference.valid:
        raise ValueError(
            "Robust errors need l2=0, no l1, bounds or sum_to, and more rows than parameters."
        )
    if kind == "cluster":
        return _clustered(inference, source, by)
    if kind == "HAC":
        meat = _autocorrelated(inference, source, check_count("lags", lags, 0))
    else:
        meat = _heteroskedastic(inference, source, kind)
    return _Sandwich(meat, inference.freedom)


def robust_record(
    inference: Inference, source: Source, kind: str, by: Data, lags: int | None, use_t: bool | None
) -> Record:
    """The fit's record, with this covariance in place of any other."""
    use_t = _follows_fixest(inference) if use_t is None else check_flag("use_t", use_t)
    sandwich = _sandwich(inference, source, kind, by, lags)
    record = inference.record | {"meat": sandwich.meat, "t_freedom": sandwich.t_freedom}
    if not use_t:
        del record["t_freedom"]
    return record

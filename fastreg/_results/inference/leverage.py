"""Find the combinations of the parameters whose robust errors the residuals cannot give.

A fit draws itself towards a row or cluster of high leverage, so that its residuals show little of
its noise, and at a leverage of 1 nothing. With independent noise the meat is expected to be
``I - Σ Z'HZ``, summed over the clusters, where ``Z`` is a cluster's rows of the whitened features
and ``H`` its block of the hat matrix. For a combination ``a`` of unit length, ``a' expected a`` is
then the variance ratio: what its robust variance is expected to be, over the true one.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._effects.rows import FittedRows
from ..._moments.solution import generic
from ..._types import Array
from .classical import LEAST_RATIO, Inference
from .dependence import Dependence, Way
from .scores import FULL_LEVERAGE, Scores, copies_of, kept_weights, sample_of, some_rows

# Variance that leaves no trace in the residuals is counted so many more times, so that a tenth of
# it brings a ratio under the least, whatever the other clusters show.
_UNSEEN_COST = 7
_UNSEEN = 0.02  # a ratio, or what a row's leverage lacks of 1, that is as good as none
_SLIGHT = 0.05  # a cluster's total leverage, which bounds what it takes from any ratio
_SOUND_MEAT = 0.1  # of the classical variance
_NIL = 1e-9  # of it too, or of a unit length
_AT_ONCE = 2**22  # numbers
_QUICK = 2**15  # numbers, which are sooner examined than screened


class Partition(NamedTuple):
    """Clusters whose products are part of a meat."""

    codes: Callable[[], Array]  # each row's cluster, which is seldom needed
    weight: float = 1.0


class _Rows:
    """Some rows' whitened features, times the roots of their weights."""

    def __init__(self, inference: Inference, fitted: FittedRows) -> None:
        self._inference = inference
        self._fitted = fitted
        self._first = int(inference.intercept and inference.absorbed)  # the effects span it
        self.width = len(inference.basis) - self._first
        self.count = fitted.source.rows
        self._held: Array | None = None

    def _load(self, rows: Array | slice) -> Array:
        some, _, effects, _ = some_rows(self._fitted, rows)
        z = np.empty((some.rows, self.width))
        for place, (_, weights, _), whitened in self._inference.chunks(some, effects):
            np.multiply(whitened[:, self._first :], np.sqrt(weights)[:, None], out=z[place])
        return z

    def at(self, rows: Array) -> Array:
        return self._load(rows) if self._held is None else self._held.take(rows, axis=0)

    def sample(self, rows: Array) -> Array:
        return _Rows(self._inference, sample_of(self._fitted, rows))._load(slice(None))

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        size = max(1, _AT_ONCE // self.width)
        for start in range(0, self.count, size):
            place = slice(start, min(start + size, self.count))
            z = self._load(place)
            self._held = z if size >= self.count else None
            yield place, z


class _Levels(NamedTuple):
    """An absorbed set. Its own hat matrix is a part of that of all the sets."""

    codes: Array
    totals: Array  # of the weights, by level


def _levels(fitted: FittedRows, weights: Array) -> list[_Levels]:
    if fitted.keys is None:
        return []
    sets = fitted.keys.levels.codes
    return [_Levels(codes, np.bincount(codes, weights).clip(1e-300)) for codes in sets]


def _of_rows(inference: Inference, fitted: FittedRows, rows: _Rows, power: int) -> Array:
    weights = kept_weights(fitted.source)
    copies = copies_of(fitted.source)
    own = [weights / totals[codes] for codes, totals in _levels(fitted, weights)]
    of_effects = np.max(own, axis=0) if own else np.zeros(rows.count)
    inflation = inference.count / inference.freedom
    unseen = _UNSEEN if len(own) < 2 else 0.1  # the other sets hold some of the leverage
    lost = np.zeros((rows.width, rows.width))
    for place, z in rows.blocks():
        leverages = (np.einsum("ij,ij->i", z, z) + of_effects[place]) / copies[place]
        if power:  # which makes up for any leverage under 1
            losses = (leverages >= FULL_LEVERAGE) * (1.0 + _UNSEEN_COST)
        else:  # as against that of an average row
            losses = (1 - (1 - leverages) * inflation).clip(0)
            losses[losses < _SLIGHT] = 0.0
            losses[losses > 1 - unseen] += _UNSEEN_COST
        high = np.flatnonzero(losses)
        lost += (z[high].T * losses[high]) @ z[high]
    return np.eye(rows.width) - lost


def _members(codes: Array, leverages: Array) -> list[Array]:
    """The rows of each cluster that has more than a slight leverage."""
    high = np.bincount(codes, leverages) > _SLIGHT
    rows = np.flatnonzero(high[codes] & (leverages > 0))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1) if len(rows) else []


def _through_features(z: Array) -> Array:
    """``Z'HZ`` for one cluster, but for any effects."""
    if len(z) < z.shape[1]:
        return z.T @ ((z @ z.T) @ z)
    products = z.T @ z
    return products @ products


def _through_effects(z: Array, roots: Array, codes: Array, totals: Array) -> Array:
    """What one absorbed set adds to that."""
    levels, places = np.unique(codes, return_inverse=True)
    sums = np.array([np.bincount(places, column * roots) for column in z.T])
    return (sums / totals[levels]) @ sums.T


def _unseen_in(z: Array, lost: Array) -> Array:
    """The variance that rests on combinations of a cluster's rows that are fitted exactly."""
    parts, axes = np.linalg.eigh(z.T @ z)
    large = parts > LEAST_RATIO
    roots = np.sqrt(parts[large])
    leverages, mixtures = np.linalg.eigh(
        (axes[:, large] / roots).T @ lost @ (axes[:, large] / roots)
    )
    exact = (axes[:, large] * roots) @ mixtures[:, leverages > 1 - _UNSEEN]
    return exact @ exact.T


def _of_clusters(fitted: FittedRows, rows: _Rows, partitions: list[Partition]) -> Array:
    leverages = np.concatenate([np.einsum("ij,ij->i", z, z) for _, z in rows.blocks()])
    expected = np.eye(rows.width)
    clusters = [partition.codes() for partition in partitions]
    largest = [np.bincount(codes, leverages).max() for codes in clusters]
    bound = sum(
        p.weight * most for p, most in zip(partitions, largest, strict=True) if p.weight > 0
    )
    if bound < (1 - LEAST_RATIO if fitted.keys is None else LEAST_RATIO):  # effects add their own
        return expected
    weights = kept_weights(fitted.source)
    sets = _levels(fitted, weights)
    unseen = np.zeros_like(expected)
    for partition, codes in zip(partitions, clusters, strict=True):
        for members in _members(codes, leverages):
            z = rows.at(members)
            lost = _through_features(z)
            if sets:
                roots = np.sqrt(weights[members])
                each = (_through_effects(z, roots, own[members], sums) for own, sums in sets)
                lost += max(each, key=np.trace)
                if leverages[members].sum() > LEAST_RATIO:
                    unseen += max(partition.weight, 0) * _unseen_in(z, lost)
            expected -= partition.weight * lost
    if not sets:  # what a cluster fits exactly is then a combination of the features
        values, axes = np.linalg.eigh(expected)
        unseen = axes[:, values < _UNSEEN] @ axes[:, values < _UNSEEN].T
    return expected - _UNSEEN_COST * unseen


def _exceeds(matrices: Array, least: float) -> bool:
    """Whether all the eigenvalues do."""
    try:
        np.linalg.cholesky(matrices - least * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        return False
    return True


def _sample_is_even(rows: _Rows, partitions: list[Partition]) -> bool:
    """Whether a sample of the rows has most of every combination, spread over many clusters."""
    size = max(4096, 200 * rows.width)
    if size > rows.count // 4:
        return False
    sample = np.sort(np.random.default_rng(0).choice(rows.count, size, replace=False))
    z = rows.sample(sample) * np.sqrt(rows.count / size)
    leverages = np.einsum("ij,ij->i", z, z)
    expected = z.T @ z
    for partition in partitions:
        if partition.weight > 0:
            for members in _members(partition.codes()[sample], leverages):
                expected -= partition.weight * _through_features(z[members])
    return _exceeds(expected, 0.6) and leverages.max() < _SLIGHT * 4


def _looks_sound(
    inference: Inference, rows: _Rows, meat: Array, partitions: list[Partition]
) -> bool:
    """Without effects, a ratio that has collapsed takes the meat itself with it.

    So do few clusters, however even, and a sample tells the two apart.
    """
    if not inference.absorbed and _exceeds(meat, _SOUND_MEAT):
        return True
    return (inference.absorbed or bool(partitions)) and _sample_is_even(rows, partitions)


def _null_projector(meat: Array) -> Array:
    """Exact if each eigenvalue is nil or sound. `eigh` would leave BLAS's threads spinning."""
    projector = np.linalg.inv(np.eye(len(meat)) + meat / _NIL**0.5)
    for _ in range(3):  # McWeeny's step squares each eigenvalue's distance from 0 or 1
        square = projector @ projector
        projector = 3 * square - 2 * square @ projector
    return (projector + projector.T) / 2


def _spans_indicators(scores: Scores, way: Way, unseen: Array, direction: Array) -> bool:
    """Whether the ``unseen`` combinations are one for each cluster, and constant within them.

    One row of each cluster then gives the whole length of a generic ``direction`` among them.
    """
    inference, fitted, _ = scores
    weights = kept_weights(fitted.source)
    totals = np.bincount(way.codes, weights, way.size)
    if np.count_nonzero(totals) != round(np.trace(unseen)):
        return False
    kept = np.flatnonzero(weights)
    members = np.zeros(way.size, np.intp)
    members[way.codes[kept]] = kept
    members = members[totals > 0]
    values = _Rows(inference, fitted).at(members) @ direction
    return bool(abs(totals[totals > 0] @ (values**2 / weights[members]) - 1) < _NIL)


def _fitted_exactly(scores: Scores, dependence: Dependence, meat: Array) -> Array | None:
    """The expected meat, found quickly, if the meat is sound but for what clusters fit exactly.

    That is so where the clusters' own indicators are among the features.
    """
    if scores.inference.absorbed or dependence.kind != "cluster" or len(dependence.ways) > 1:
        return None
    (way,) = dependence.ways
    unseen = _null_projector(meat[0])
    is_null = np.trace(unseen) > 0.5 and np.abs(meat[0] @ unseen).max() < _NIL
    if not (is_null and _exceeds(meat + unseen, _SOUND_MEAT)):
        return None
    # If a generic combination of them has the ratio 0, all have.
    direction = unseen @ generic(len(unseen))
    direction /= np.linalg.norm(direction)
    is_exact = (
        _spans_indicators(scores, way, unseen, direction)
        or abs(scores.cluster_leverage(way, direction) - 1) < _NIL
    )
    return np.eye(len(unseen)) - (1 + _UNSEEN_COST) * unseen if is_exact else None


def expected_meat(
    scores: Scores, dependence: Dependence, meat: Array, partitions: list[Partition], power: int
) -> Array | None:
    """Of shape (parameters, parameters), or None if no combination's variance is much understated.

    Without ``partitions``, each observation is on its own.
    """
    inference, fitted, _ = scores
    rows = _Rows(inference, fitted)
    if not rows.width:
        return None
    if rows.count * rows.width > _QUICK:
        if _looks_sound(inference, rows, meat, partitions):
            return None
        if (expected := _fitted_exactly(scores, dependence, meat)) is not None:
            return expected
    expected = np.eye(len(inference.basis))
    expected[-rows.width :, -rows.width :] = (
        _of_clusters(fitted, rows, partitions)
        if partitions
        else _of_rows(inference, fitted, rows, power)
    )
    return None if _exceeds(expected, LEAST_RATIO) else expected

"""The features as coordinate descent reads them: by columns, weighted, centred and of unit length.

Rows that do not count are left out. All the BLAS here is SciPy's, since NumPy's threads would
compete with it.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg.blas import dgemv, dsyrk
from scipy.sparse import csr_array

from ..._moments.solution import generic
from ..._source.source import Source, all_features, kept_rows
from ..._types import Array, Matrix
from ..descent.objective import dot
from .kernels.cycle import Limits, add_columns, cycle

_SAME = 2e-15  # the relative difference that scaling leaves between multiples of one column


class Columns(ABC):
    """The columns of some ``features``, in that order."""

    nanoseconds: float  # that a cycle spends on an entry
    features: Array
    data: Array
    indices: Array | None = None
    indptr: Array
    by_feature: Matrix  # a row for each column
    means: Array  # what each column has yet to lose of ``ones``

    def __init__(self, source: Source, intercept: bool) -> None:
        self.kept = np.flatnonzero(kept_rows(source))
        self.roots = np.sqrt(source.weight_values()[self.kept])
        self.ones = self.roots * (intercept / np.sqrt(dot(self.roots, self.roots)))
        self.generic = generic(len(self.kept))  # whose products tell columns apart

    def centred(self, vector: Array) -> Array:
        return vector - self.ones * dot(self.ones, vector)

    def times(self, slopes: Array) -> Array:
        total = np.zeros(len(self.kept))
        add_columns(self.data, self.indices, self.indptr, slopes, total)
        return self.centred(total)

    def cycle(self, limits: Limits, order: Array, slopes: Array, residual: Array) -> float:
        arrays = self.data, self.indices, self.indptr, self.means, self.ones
        return cycle(*arrays, limits, order, slopes, residual)

    def entries(self, places: Array) -> int:
        return int((self.indptr[places + 1] - self.indptr[places]).sum())

    @abstractmethod
    def gram(self, places: Array) -> Array:
        """The columns' products with one another, in the lower triangle."""

    @abstractmethod
    def correlations(self, residual: Array, places: Array) -> Array:
        """The columns' products with a centred vector."""

    @abstractmethod
    def all_correlations(self, residual: Array) -> Array:
        """The same for every feature, whether or not its column is here."""

    def copies(self, places: Array, prices: Array) -> Array:
        """Those of the ``places`` whose column is also that of another with no higher price."""
        if len(places) < 2:
            return places[:0]
        marks = self.correlations(self.generic, places)
        order = np.argsort(marks)
        is_new = np.diff(marks[order], prepend=-np.inf) > 1e-13
        groups = np.cumsum(is_new) - 1
        places = places[order]
        places = places[np.lexsort((places, prices[places], groups))]
        later = places[~is_new]
        gaps = self.by_feature[later] - self.by_feature[places[is_new][groups[~is_new]]]
        return later[(gaps * gaps).sum(axis=1) <= _SAME**2]


class SparseColumns(Columns):
    """Those of all the features."""

    nanoseconds = 1.5

    def __init__(self, source: Source, intercept: bool, mean: Array, lengths: Array) -> None:
        super().__init__(source, intercept)
        matrix = source.sparse if len(self.kept) == source.rows else source.sparse[self.kept]
        matrix = matrix.tocsc()
        self.features = np.arange(source.features)
        entries = np.diff(matrix.indptr)
        # A full column is centred here, which fills nothing in and keeps a large offset's digits.
        removed = np.where(entries == len(self.kept), mean, 0.0)
        self.data = (matrix.data - np.repeat(removed, entries)) / np.repeat(lengths, entries)
        if source.weights is not None:
            self.data *= self.roots[matrix.indices]
        self.by_feature = csr_array((self.data, matrix.indices, matrix.indptr), matrix.shape[::-1])
        self.indices = matrix.indices.astype(np.uint32)  # one type, so one compilation
        self.indptr = matrix.indptr.astype(np.int64)
        self.means = (mean - removed) * dot(self.ones, self.roots) / lengths

    def gram(self, places: Array) -> Array:
        some = self.by_feature[places]
        return np.asarray((some @ some.T).toarray() - np.outer(*[self.means[places]] * 2)).T

    def correlations(self, residual: Array, places: Array) -> Array:
        return np.asarray(self.by_feature @ residual)[places]

    def all_correlations(self, residual: Array) -> Array:
        return self.correlations(residual, self.features)


def _as_matrix(source: Source, kept: Array) -> Array:
    """The user's own array if BLAS can read it, and otherwise a copy. All of it is finite."""
    if source.layout.terms is None:
        parts = [part[0 : source.rows] for part in source.inputs]
        matrix = np.asarray(np.hstack(parts) if parts[1:] else parts[0], np.float64)
        if np.isfinite(np.delete(matrix, kept, axis=0)).all():
            return matrix if matrix.flags.forc else matrix.copy()
    counts = np.zeros((source.rows, 1))
    counts[kept] = 1.0
    return all_features(source.replace(source.inputs, [], counts))


class DenseColumns(Columns):
    """Those of the features that were asked for: a copy of them all would cost more than a fit."""

    nanoseconds = 0.4

    def __init__(self, source: Source, intercept: bool, mean: Array, lengths: Array) -> None:
        super().__init__(source, intercept)
        self.matrix = _as_matrix(source, self.kept)
        self.mean = mean
        self.lengths = lengths
        self.features = np.zeros(0, int)
        self.by_feature = np.zeros((0, len(self.kept)))
        self.add(self.features)

    def add(self, features: Array) -> None:
        new = (self.matrix[:, features][self.kept] - self.mean[features]) / self.lengths[features]
        self.by_feature = np.concatenate([self.by_feature, new.T * self.roots])
        self.features = np.append(self.features, features)
        self.data = self.by_feature.ravel()
        self.indptr = np.arange(len(self.features) + 1) * len(self.kept)
        self.means = np.zeros(len(self.features))

    def gram(self, places: Array) -> Array:
        return np.asarray(dsyrk(1.0, self.by_feature[places].T, trans=1, lower=1))

    def correlations(self, residual: Array, places: Array) -> Array:
        return np.asarray(dgemv(1.0, self.by_feature.T, residual, trans=1))[places]

    def all_correlations(self, residual: Array) -> Array:
        weighted = np.zeros(len(self.matrix))
        weighted[self.kept] = residual * self.roots
        by_rows = self.matrix.flags.c_contiguous
        sums = dgemv(1.0, self.matrix.T if by_rows else self.matrix, weighted, trans=not by_rows)
        correlations = np.asarray((sums - self.mean * weighted.sum()) / self.lengths)
        if len(self.features):  # centred columns lose no digits to their means
            correlations[self.features] = self.correlations(residual, np.arange(len(self.features)))
        return correlations

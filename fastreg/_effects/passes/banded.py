"""Factor the equations of all the effects at once, where each level meets only its neighbours.

Ages, periods and cohorts do. Three such sets nearly cancel along smooth curves, which no pair of
them shows, so conjugate gradients on the graphs' factors would take thousands of steps.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags, hstack, identity
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, splu

from ..._types import Array, Matrix
from .shapes import Grouped

# On a unit diagonal, which the equations need since they are singular. Less would magnify their
# rounding, and more would leave more smooth directions for the steps to find.
_SHIFT = 1e-13
_MOST_ENTRIES = 30_000_000  # of the envelope
_STEPS_A_ROW = 5000  # that the factorisation may take: the cost of some hundreds of passes
_LINKS_A_ROW = 200  # multiplications that eliminating the groups may take
_HUB = 10  # times the median level's neighbours


class Banded(NamedTuple):
    """The equations that the groups leave. Rows are multiplied by the roots of their weights."""

    dummies: Matrix  # of the other sets
    groups: Matrix  # their dummies, as columns of length 1
    factor: SuperLU
    places: Array  # of the other sets' levels in the factor
    scale: Array  # that gives those a unit diagonal

    def balance(self, effects: Array) -> Array:
        """As the engines' does, but for effects that cancel to many digits in every row."""
        used = effects.any(axis=0)
        fitted = self.dummies @ effects[:, used]
        for _ in range(2):  # the factor would magnify what rounding leaves of the groups' means
            fitted -= self.groups @ (self.groups.T @ fitted)
        sums = np.zeros_like(effects)
        sums[:, used] = self.dummies.T @ fitted
        return sums

    def by_band(self, residual: Array) -> Array:
        """Nearly their solution."""
        used = residual.any(axis=0)
        padded = np.zeros((self.factor.shape[0], np.count_nonzero(used)), order="F")
        padded[self.places] = residual[:, used] * self.scale
        solution = np.zeros_like(residual)
        solution[:, used] = self.factor.solve(padded)[self.places] * self.scale
        return solution


def _dummies(codes: Array, values: Array, loadings: Array, levels: int) -> Matrix:
    sets, rows = codes.shape
    starts = np.arange(rows + 1) * sets
    entries = values[:, None].repeat(sets, axis=1)
    entries[:, sets - len(loadings) :] *= loadings.T
    return csr_array((entries.ravel(), codes.T.ravel(), starts), (rows, levels))


def _narrow_order(products: Matrix) -> Array:
    """Reverse Cuthill-McKee, but for levels that meet very many others, which go last."""
    degrees = np.diff(products.indptr)
    is_hub = degrees > _HUB * np.median(degrees)
    ordinary = np.flatnonzero(~is_hub)
    order = reverse_cuthill_mckee(products[ordinary][:, ordinary], symmetric_mode=True)
    return np.append(ordinary[order], np.flatnonzero(is_hub))


def _products(dummies: Matrix, groups: Matrix, has_slopes: bool) -> tuple[Matrix, Array]:
    """The equations to factor, with the other sets' levels first, and each level's weight."""
    links = groups.T.tocsr() @ dummies if has_slopes else None
    if links is not None and (np.diff(links.indptr) ** 2.0).sum() < _LINKS_A_ROW * groups.shape[0]:
        # Slopes would multiply the band's width, so short groups are eliminated beforehand.
        products = dummies.T.tocsr() @ dummies
        diagonal = products.diagonal()
        products = products - links.T.tocsr() @ links
    else:
        both = hstack([dummies, groups], format="csr")
        products = both.T.tocsr() @ both
        diagonal = products.diagonal()
    if has_slopes:  # one that is not determined has a column of zeros
        diagonal[diagonal == 0] = 1.0
        products = products + csr_array(diags(_SHIFT * diagonal))
    return products, diagonal


def factor_banded(grouped: Grouped) -> Banded | None:
    """None if no order of the levels was found that makes it cheap."""
    roots = np.ones(grouped.rows) if grouped.weights is None else np.sqrt(grouped.weights)
    others = sum(grouped.sizes)
    sizes = np.diff(grouped.bounds)
    owners = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    dummies = _dummies(grouped.codes, roots, grouped.loadings, others)
    terms = 1 + len(grouped.own_loadings)
    own = owners + len(sizes) * np.arange(terms, dtype=np.int32)[:, None]
    units = roots / np.sqrt(grouped.group_weights)[owners]
    groups = _dummies(own, units, grouped.own_loadings, terms * len(sizes))
    products, diagonal = _products(dummies, groups, grouped.has_slopes)
    count = products.shape[0]
    if not (diagonal > 0).all():  # a level's weight has underflowed
        return None
    order = _narrow_order(products)
    places = np.argsort(order)
    # The factor stays within the envelope: each row from its first entry to the diagonal.
    firsts = np.minimum.reduceat(places[products.indices], products.indptr[:-1])
    heights = np.cumsum(np.bincount(firsts, minlength=count) - 1.0)
    if heights.sum() > _MOST_ENTRIES or (heights**2).sum() > _STEPS_A_ROW * grouped.rows:
        return None
    scale = diagonal**-0.5
    unit = csr_array(diags(scale) @ products @ diags(scale))[order][:, order]
    factor = splu((unit + _SHIFT * identity(count)).tocsc(), "NATURAL", diag_pivot_thresh=0.0)
    return Banded(dummies, groups, factor, places[:others], scale[:others, None])

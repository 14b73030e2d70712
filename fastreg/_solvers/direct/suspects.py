"""Confirm redundant features with one float64 sweep, instead of double-double moments.

Float64 moments show which features the others explain to about seven digits. Whether they do so
to the fourteen of `RANK_CUT` shows in the rows: what a dependency leaves of each row is computed
before it is squared, so float64 resolves it.
"""

from dataclasses import replace

import numpy as np

from ..._cholesky import inverse_root
from ..._double_double import DoubleDouble
from ..._moments.promise import EXTENDED_ROUNDOFF, Verdict
from ..._moments.solution import InverseFactor, Solution
from ..._moments.sums import Plane, ResidualSums
from ..._passes import in_numpy
from ..._source.source import Coordinates, Source
from ..._source.subsets import some_features
from ..._types import Array
from .lapack import describe_columns, solve_by_lapack
from .ties import Ties, find_ties, shortest

_PADDING = 4.0  # floors, which make the products definite in spite of their rounding
_MOST_ERROR = 1e-8  # of the other features' solution, so that one step makes a dependency exact
_CANCELLING = 1e-7  # of a dependency's sum of squares, which that step may wrongly remove


def _suspects(products: Array, floors: Array) -> Array:
    """The features whose pivots are mostly what was added to the diagonal."""
    padding = _PADDING * floors
    root = inverse_root(products + np.diag(padding))
    return np.zeros(0, int) if root is None else np.flatnonzero(root**2 @ padding > 0.5)


def _regress(whitener: Array, products: Array, earlier: Array) -> tuple[Array, Array]:
    """Coefficients of the ``earlier`` features, and the sums of squares that they explain."""
    whitened = products @ whitener.T * earlier
    return whitened @ whitener, (whitened**2).sum(axis=1)


def _partners(solution: Solution, products: Array, suspects: Array) -> Array:
    """Mark the features that help to explain some suspect."""
    factor = solution.factor
    whitener = factor.rows * np.sqrt(factor.inverses)[:, None]
    earlier = np.arange(len(products)) < suspects[:, None]
    shares = _regress(whitener, products[suspects], earlier)[0] ** 2 * products.diagonal()
    return (shares > _MOST_ERROR**2 * shares.max(axis=1, keepdims=True)).any(axis=0)


def _sweep(rows: Source, coordinates: Coordinates, plane: Plane, involved: Array) -> ResidualSums:
    """Only the ``involved`` features have slopes in the plane, and need gradients."""
    n = rows.features
    read = involved if 3 * len(involved) <= n else np.arange(n)  # since choosing copies them
    if len(read) < n:
        rows = some_features(rows, read)
        places = np.concatenate([read, np.arange(n, len(coordinates.shift))])
        coordinates = Coordinates(coordinates.shift[places], coordinates.scale[places])
    own = plane._replace(slopes=plane.slopes[:, read])
    sums = in_numpy.sweep(rows, coordinates, own, extended=False)
    gradient = np.zeros(plane.slopes.shape)
    gradient[:, read] = sums.gradient
    return sums._replace(gradient=gradient)


def _confirm(
    solution: Solution, products: Array, suspects: Array, rows: Source
) -> InverseFactor | None:
    """The factor with the suspects' dependencies in it, if they all hold."""
    moments, options, factor = solution.moments, solution.options, solution.factor
    n = moments.features
    involved = _partners(solution, products, suspects)
    partners = involved.nonzero()[0]
    involved[suspects] = True
    whitener = inverse_root(products[partners][:, partners])
    if whitener is None:
        return None
    earlier = partners < suspects[:, None]
    dependencies = np.eye(n)[suspects]
    dependencies[:, partners] = -_regress(whitener, products[suspects][:, partners], earlier)[0]

    offsets = moments.offsets[:n] * options.intercept
    coordinates = moments.coordinates._replace(shift=moments.coordinates.shift * options.intercept)
    plane = Plane(dependencies, -dependencies @ offsets, target_share=0.0)
    sums = _sweep(rows, coordinates, plane, involved.nonzero()[0])
    # A Newton step removes the dependencies' own errors.
    total = sums.total * options.intercept
    gradient = sums.gradient - total[:, None] * offsets
    step, explained = _regress(whitener, gradient[:, partners], earlier)
    dependencies[:, partners] -= step
    pivots = sums.squares * (1 + _CANCELLING) - total**2 / moments.weight - explained

    # Those of double-double moments, so that both ways decide alike. A close call is left to them.
    precise = replace(moments, noise=moments.diagonal * EXTENDED_ROUNDOFF)
    floors = describe_columns(precise, options, moments.squares, EXTENDED_ROUNDOFF).floor[:n]
    if not (pivots < dependencies**2 @ floors / 2).all():
        return None
    factor.rows[suspects] = dependencies
    factor.whitened_centre[suspects] = dependencies @ solution.centre
    return factor._replace(floors=floors)


def without_suspects(doubted: Solution, rows: Source) -> tuple[Solution, Ties] | None:
    """The solution in which the redundant features have the slope 0, if the rows confirm them."""
    moments, options = doubted.moments, doubted.options
    n = moments.features
    products = moments.centred(options.intercept)[:n, :n]
    with np.errstate(all="ignore"):
        suspects = _suspects(products, doubted.factor.floors)
        if not 0 < len(suspects) < n:
            return None
        solution = solve_by_lapack(moments, options, extended=False, left_out=suspects)
        if solution.verdict & Verdict.UNCONFIRMED or not solution.error < _MOST_ERROR:
            return None
        factor = _confirm(solution, products, suspects, rows)
        if factor is None:
            return None
        ties = find_ties(factor, solution.penalties, moments.weight)
    if ties.ambiguous:
        return None
    return replace(
        solution, factor=factor, tied=ties.tied, intercept_tied=ties.intercept_tied
    ), ties


def with_smallest_slopes(solution: Solution, ties: Ties) -> Solution:
    moments = solution.moments
    dependencies = DoubleDouble.of(solution.factor.rows[solution.factor.redundant])
    scale = moments.coordinates.scale[: moments.features]
    with np.errstate(all="ignore"):
        slopes = shortest(DoubleDouble.of(solution.slopes), dependencies, ties, scale).rounded()
    intercepts = solution.intercepts - (slopes - solution.slopes) @ solution.centre
    return replace(solution, slopes=slopes, intercepts=intercepts)

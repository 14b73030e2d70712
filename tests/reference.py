"""Slow, obvious versions of the mathematics in NumPy and exact fractions. No fastreg here."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np


def with_ones(X, intercept=True):
    X = np.asarray(X, float).reshape(len(X), -1)
    return np.column_stack([np.ones(len(X)), X]) if intercept else X


def _terms(X, intercept, weights, l2):
    A = with_ones(X, intercept)
    weights = np.ones(len(A)) if weights is None else np.asarray(weights, float)
    return (
        A,
        weights,
        np.concatenate([[0.0] * intercept, np.broadcast_to(l2, A.shape[1] - intercept)]),
    )


def hypothesis(X, theta, intercept=True):
    return with_ones(X, intercept) @ theta


def cost(X, y, theta, intercept=True, weights=None, l2=0.0):
    A, w, penalty = _terms(X, intercept, weights, l2)
    return (w @ (A @ theta - y) ** 2 + penalty @ theta**2) / (2 * w.sum())


def gradient(X, y, theta, intercept=True, weights=None, l2=0.0):
    A, w, penalty = _terms(X, intercept, weights, l2)
    return ((A.T * w) @ (A @ theta - y) + np.diag(penalty) @ theta) / w.sum()


def descend(X, y, rate, epochs, start, **options):
    """Every iterate, from the start on."""
    iterates = [np.asarray(start, float)]
    for _ in range(epochs):
        iterates.append(iterates[-1] - rate * gradient(X, y, iterates[-1], **options))
    return iterates


def deviations(X, weights=None, centred=True):
    X = np.asarray(X, float)
    mean = np.average(X, axis=0, weights=weights) * centred
    return np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))


def solve(X, y, intercept=True, weights=None, l2=0.0, standardize=False):
    """Least squares, with the smallest slopes where several fit."""
    X, w, penalty = _terms(X, False, weights, l2)
    y = np.asarray(y, float)
    if standardize:
        penalty = penalty * deviations(X, w) ** 2
    x_mean, y_mean = (np.average(a, axis=0, weights=w) * intercept for a in (X, y))
    A = np.vstack([(X - x_mean) * np.sqrt(w)[:, None], np.diag(np.sqrt(penalty))[penalty > 0]])
    b = np.concatenate([((y - y_mean).T * np.sqrt(w)).T, np.zeros((len(A) - len(X), *y.shape[1:]))])
    slopes = np.linalg.lstsq(A, b, rcond=1e-12)[0]
    return np.concatenate([[y_mean - x_mean @ slopes], slopes]) if intercept else slopes


def _integers(values):
    """Floats as whole multiples of one fraction, whose sums of products are quick and exact."""
    ratios = [float(value).as_integer_ratio() for value in values]
    common = max(below for _, below in ratios)
    return np.array([above * (common // below) for above, below in ratios], object), common


def solve_exactly(X, y, intercept=True, weights=None, l2=0.0):
    """The solution of a full-rank problem and its residual sum of squares, rounded once."""
    A, w, penalty = _terms(X, intercept, weights, l2)
    columns, (w, unit), p = [_integers(c) for c in (*A.T, y)], _integers(w), A.shape[1]
    gram = np.array(
        [[Fraction((w * a).dot(b), unit * i * j) for b, j in columns] for a, i in columns]
    )
    system = gram[:p].copy()
    for j in range(p):
        system[j, j] += Fraction(penalty[j])
    with localcontext() as context:
        context.prec = 150
        if p > 8:  # fractions would grow too long, and 150 digits are as good
            to_decimal = np.vectorize(lambda x: Decimal(x.numerator) / x.denominator, [object])
            gram, system = to_decimal(gram), to_decimal(system)
        for j in range(p):
            system[j] = system[j] / system[j, j]
            for i in set(range(p)) - {j}:
                system[i, j:] = system[i, j:] - system[i, j] * system[j, j:]
        signed = np.append(system[:, p], -1)
        return system[:, p].astype(float), float(signed.dot(gram.dot(signed)))


def solve_system(system):
    """Solve a consistent system of fractions whose last column is its right side."""
    system, pivots = system.copy(), []
    for j in range(system.shape[1] - 1):
        row = next((i for i in range(len(pivots), len(system)) if system[i, j]), None)
        if row is None:
            continue
        here = len(pivots)
        system[[here, row]] = system[[row, here]]
        system[here] = system[here] / system[here, j]
        for i in set(range(len(system))) - {here}:
            if system[i, j]:
                system[i] = system[i] - system[i, j] * system[here]
        pivots.append(j)
    solution = np.full(system.shape[1] - 1, Fraction(0))
    solution[pivots] = system[: len(pivots), -1]
    return solution


def fractions(values):
    return np.vectorize(Fraction, [object])(np.asarray(values, float))


def _shortest(Z, w, y):
    """The smallest slopes among those that minimise the weighted squares."""
    gram = Z @ Z.T
    return Z.T @ solve_system(np.column_stack([(gram * w) @ gram, (gram * w) @ y]))


def solve_wide_exactly(X, y, intercept=True, weights=None, l2=0.0):
    """The slopes for a few rows, of any rank: the smallest, where the penalty leaves a choice."""
    X, w, penalty = map(fractions, _terms(X, False, weights, l2))
    X, y, w = X[w != 0], fractions(y)[w != 0], w[w != 0]
    if intercept:
        X, y = X - w @ X / w.sum(), y - w @ y / w.sum()
    free, slopes = penalty == 0, np.full(X.shape[1], Fraction(0))
    if not free.all():
        P, F = X[:, ~free], X[:, free]
        gram = (P / penalty[~free]) @ P.T + np.diag(1 / w)
        corner = np.full((F.shape[1], F.shape[1] + 1), Fraction(0))
        dual = solve_system(np.block([[gram, F, y[:, None]], [F.T, corner]]))[: len(y)]
        slopes[~free] = P.T @ dual / penalty[~free]
    if free.any():
        slopes[free] = _shortest(X[:, free], w, y - X @ slopes)
    return slopes.astype(float)


def promised_error(coef, exact, X, y, intercept=True, weights=None):
    """The error that the accuracy promise holds to 1e-10."""
    s, s_y = deviations(with_ones(X, False), weights, intercept), deviations(y, weights, intercept)
    return np.linalg.norm(s * (coef - exact)) / max(np.linalg.norm(s * exact), s_y, 1e-300)


def exact_moments(X, y, intercept, weights):
    """The products of the centred features and y, and the total weight, as fractions."""
    A, w, _ = _terms(X, True, weights, 0.0)
    columns, (w, unit) = [_integers(c) for c in (*A.T, y)], _integers(w)
    gram = np.array(
        [[Fraction((w * a).dot(b), unit * i * j) for b, j in columns] for a, i in columns]
    )
    return gram[1:, 1:] - intercept * np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0], gram[0, 0]


def certify(
    coef, X, y, intercept=True, weights=None, l1=0.0, l2=0.0, bounds=(None, None), sum_to=None
):
    """Solve exactly for the slopes that ``coef`` leaves off 0 and their bounds.

    Return those slopes, and the most by which they break an optimality condition: as a share of
    the column's norm times y's, so 0 proves them the minimiser.
    """
    n = len(coef)
    gram, weight = exact_moments(X, y, intercept, weights)
    G = gram[:n, :n] + np.diag(fractions(np.broadcast_to(l2, n)))
    pull = fractions(np.broadcast_to(l1, n)) * weight
    low, high = (
        np.broadcast_to(absent if end is None else end, n).astype(float)
        for end, absent in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    assert (low <= coef).all() and (coef <= high).all()
    free = (low < coef) & (coef < high) & ((coef != 0) | (pull == 0))
    theta, signs = fractions(coef), np.sign(coef).astype(int).astype(object)
    rest = (gram[n, :n] - G @ theta - pull * signs)[free]
    system, price = np.column_stack([G[np.ix_(free, free)], rest]), None
    if sum_to is not None and free.any():
        ones = np.full(free.sum(), Fraction(1))
        last = [*ones, Fraction(0), Fraction(sum_to) - theta.sum()]
        *change, price = solve_system(np.vstack([np.insert(system, -1, ones, axis=1), last]))
        theta[free] += change
    elif free.any():
        theta[free] += solve_system(system)
    gradient = G @ theta - gram[n, :n]
    up = gradient + pull * np.where(coef >= 0, 1, -1).astype(object)
    down = gradient + pull * np.where(coef > 0, 1, -1).astype(object)
    if price is None:
        price = 0 if sum_to is None else -max(down[coef > low], default=min(up))
    gains = np.maximum(np.where(coef < high, -up - price, 0), np.where(coef > low, down + price, 0))
    norms = np.sqrt(gram.diagonal().astype(float)) + 1e-300
    exact = theta.astype(float)
    crossed = np.maximum(low - exact, exact - high).clip(0)
    crossed += np.abs(exact) * ((exact * coef < 0) & (pull != 0))
    return exact, max((gains.astype(float) / norms[:n]).max(), (crossed * norms[:n]).max()) / norms[
        n
    ]

"""Huber's loss, on noise with heavy tails and on harder designs."""

import numpy as np

import fastreg as fr

from ..common import problem, relative_error, shape_of, with_ones
from ..comparison import _Comparison

THRESHOLD = 1.35
QUARTILE = 0.6744897501960817


def _rows(work):
    m, n = shape_of(work)
    rng = np.random.default_rng(1)
    X, _ = problem(m, n, 0.99 if "correlated" in work else 0.0)
    if "ties" in work:
        X = 1.0 * (X > 0)
    y = X @ rng.standard_normal(n) + 3 + rng.standard_t(3, m)
    if "one side" in work:
        y += 50 * (rng.random(m) < 0.1)
    return X, np.round(y) if "ties" in work else y


def _minimiser(X, y, scale_of):
    """By Newton steps in plain NumPy, taking turns with the scale until neither moves."""
    A = with_ones(X)
    theta = np.linalg.solve(A.T @ A, A.T @ y)
    scale = (y - A @ theta).std()
    for _ in range(200):
        residuals = y - A @ theta
        scale = scale_of(residuals, scale)
        scores = residuals.clip(-THRESHOLD * scale, THRESHOLD * scale)
        inliers = A[scores == residuals]
        step = np.linalg.solve(inliers.T @ inliers, A.T @ scores)
        theta += step
        if np.linalg.norm(step) < 1e-14 * np.linalg.norm(theta):
            break
    return theta[1:]


def _joint_scale(residuals, scale):
    inside = np.abs(residuals) <= THRESHOLD * scale
    room = len(inside) - THRESHOLD**2 * np.count_nonzero(~inside)
    return np.sqrt(residuals**2 @ inside / room) if room > 0 else 2 * scale


def _mad_scale(residuals, scale):
    return np.median(np.abs(residuals)) / QUARTILE


class Huber(_Comparison):
    """scikit-learn has only the joint scale, so it fits that in every case.

    It stops once its cost hardly falls, and so ends short of an error of 1e-8 despite its ``tol``.
    """

    title = "Huber"
    section = "losses"
    works = [
        "1,000,000 × 10",
        "1,000,000 × 10, joint scale",
        "100,000 × 50",
        "100,000 × 50, joint scale",
        "100,000 × 10, correlated",
        "100,000 × 10, ties",
        "100,000 × 10, outliers on one side",
    ]
    libraries = ["fastreg", "scikit-learn"]

    def load(self, work):
        self.X, self.y = _rows(work)
        self.scale = "joint" if "joint" in work else "mad"
        self.joint = self.expected = _minimiser(self.X, self.y, _joint_scale)
        if self.scale == "mad":
            self.expected = _minimiser(self.X, self.y, _mad_scale)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, loss=fr.Huber(THRESHOLD, self.scale)).coef
        from sklearn.linear_model import HuberRegressor

        model = HuberRegressor(epsilon=THRESHOLD, alpha=0.0, tol=1e-8, max_iter=1000)
        return lambda: model.fit(self.X, self.y).coef_

    def error(self, library, answer):
        return relative_error(answer, self.expected if library == "fastreg" else self.joint)

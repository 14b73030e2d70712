"""Panels of workers who move among firms, and their slopes by another method than fastreg's.

The random and ring designs follow the fixest benchmarks of Kyle Butts and pyfixest's authors.
"""

import numpy as np

YEARS = 10
FEATURES = [f"x{j}" for j in range(1, 6)]


def _rare_moves(rng, workers, firms):
    """Each year 2% move: nine in ten of them to within 30 firms, and the rest anywhere."""
    jobs = np.empty((workers, YEARS), int)
    jobs[:, 0] = rng.integers(firms, size=workers)
    for year in range(1, YEARS):
        near = (jobs[:, year - 1] + rng.integers(-30, 31, workers)) % firms
        new = np.where(rng.random(workers) < 0.9, near, rng.integers(firms, size=workers))
        jobs[:, year] = np.where(rng.random(workers) < 0.02, new, jobs[:, year - 1])
    return jobs.ravel()


def worker_panel(rows, moves):
    """A pandas frame, sorted by worker. ``moves`` is "random", "ring" or "rare"."""
    import pandas as pd

    rng = np.random.default_rng(0)
    workers = rows // YEARS
    firms = workers // 5 if moves == "rare" else round(workers / 23)
    worker, year = np.divmod(np.arange(rows), YEARS)
    if moves == "rare":
        firm = _rare_moves(rng, workers, firms)
    else:
        firm = np.arange(rows) % firms if moves == "ring" else rng.integers(firms, size=rows)
    effects = rng.standard_normal(workers)[worker] + rng.standard_normal(firms)[firm]
    X = rng.standard_normal((rows, len(FEATURES))) + effects[:, None] / 2
    y = X @ (1 / np.arange(1, len(FEATURES) + 1)) + effects
    y += rng.standard_normal(YEARS)[year] + rng.standard_normal(rows)
    return pd.DataFrame(X, columns=FEATURES).assign(y=y, worker=worker, firm=firm, year=year)


def within_columns(frame, sets, weights=None):
    """The features and y less their effects, by SciPy on the explicit Schur complement.

    Rows are multiplied by the roots of any weights.
    """
    from scipy import sparse
    from scipy.sparse.linalg import cg

    rows = np.arange(len(frame))
    roots = np.ones(len(rows)) if weights is None else np.sqrt(weights)
    codes = (np.unique(frame[s], return_inverse=True)[1] for s in sets)
    first, *others = (sparse.csr_array((roots, (rows, own))) for own in codes)
    averaging = sparse.diags_array(1 / (first.T @ roots)) @ first.T

    def demeaned(values):
        return values - first @ (averaging @ values)

    columns = demeaned(frame[[*FEATURES, "y"]].to_numpy() * roots[:, None])
    if not others:
        return columns
    rest = sparse.hstack(others, format="csr")
    schur = (rest.T @ rest - (rest.T @ first) @ (averaging @ rest)).tocsr()
    scaling = sparse.diags_array(1 / (rest.T @ roots))
    effects = [cg(schur, sums, rtol=1e-11, M=scaling)[0] for sums in (rest.T @ columns).T]
    return columns - demeaned(rest @ np.transpose(effects))

"""Which work waits for the compiler, and what is said when it does, in real subprocesses."""

import subprocess
import sys

from tests.problems import run_python

PRELUDE = """
import sys, numpy as np, fastreg as fr
rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 4))
y = X.sum(axis=1) + rng.normal(size=len(X))
"""
LARGE = "fr.fit(np.tile(X, (200, 1)), np.tile(y, 200))\n"


def test_importing_loads_neither_numba_nor_scipy():
    assert (
        run_python("import sys, fastreg; print({'numba', 'scipy'} & set(sys.modules))") == "set()"
    )


def test_small_work_needs_no_numba(tmp_path):
    code = """
import pandas as pd
frame = pd.DataFrame(X, columns=list("abcd")).assign(town=rng.choice(list("pqr"), len(X)))
terms = [fr.Polynomial(2, columns="a"), fr.OneHot("town")]
fit = fr.fit(frame, y, weights=y**2, expand=terms)
fit.summary(), fit.predict_interval(frame), fit.robust(frame, y, weights=y**2).pvalues
fit.save("fit.json")
fr.load("fit.json").predict(frame[:1])
theta = fr.normal_equation(X, y, l2=1.0).theta
fr.hypothesis(X, theta), fr.cost(X, y, theta), fr.gradient(X, y, theta)
fr.gradient_descent(X, y).predict(X[:1])
fr.Scaler.fit(X).transform(X)
fr.fit(X, X.sum(axis=1))
keys = np.arange(len(y)) % 30
fr.fit_groups(X, y, keys).predict(X, keys), fr.fit_each(X, X**2).predict(X)
fr.fit_rolling(X[:100], y[:100], 30, half_life=9)
fr.fit(np.c_[1.7e9 + 1e6 * X[:, 0], X[:, 1], 1.7e9 + 1e6 * X[:, 0] + X[:, 1]], y)
for collinear in ("min_norm", "drop"):
    for rows in (3, 30, len(X)):
        for redundant in (X[:, [0, 1, 1]], np.eye(3)[np.arange(len(X)) % 3], np.tile(X, 9)):
            fr.fit(redundant[:rows], y[:rows], collinear=collinear).stderr
fr.fit(X[:, :1] + 1e-7 * X, y)
fr.fit(rng.normal(size=(20, 500)), y[:20], l2=1.0)
fr.fit(np.tile(X, (100, 1)), np.tile(y, 100))
print("numba" in sys.modules)
"""
    assert run_python(PRELUDE + code, tmp_path) == "False"


def test_formulas_effects_and_instruments_on_small_data_need_no_numba():
    code = """
import pandas as pd
m = 21_000
wide = pd.DataFrame(rng.normal(size=(m, 70))).add_prefix("x")
wide = wide.assign(y=wide.x0 + wide.x1 + wide.x2, town=np.arange(m) % 70, year=np.arange(m) % 11)
few = wide[:2000].assign(unit=np.arange(2000) // 8)
fr.fit_formula("y ~ x0 + I(x0**2) + C(town)", wide, errors="HC3").predict(wide)
fr.fit_formula("y ~ bs(x0, df=5) + C(town)", wide, by="year").summary()
fr.fit_formula("y ~ x0 | town + year", wide, by=["town", "year"]).summary()
fr.fit_formula("y ~ x0 | unit + town + year", few, by="unit").predict(few)
fr.fit_formula("y ~ x0 | unit", few).influence(few)
fr.fit_formula("y ~ x0", few, lags=3).summary()
fr.fit_formula("y ~ x0 + [x1 ~ x2 + x3]", few, errors="HC1").summary()
fr.Accumulator().update(X, y).solve().summary()
fr._route._budget = 1.0  # which the fit spends before its errors are found
fr.fit_formula("y ~ x0 | unit", few, by="unit")
print("numba" in sys.modules)
"""
    assert run_python(PRELUDE + code) == "False"


def test_penalties_limits_and_searches_on_small_data_need_no_numba():
    code = """
from fastreg import sklearn as sk
copied = X[:, [0, 1, 2, 3, 0]]
calls = [
    lambda: fr.fit(X, y, l1=0.1, l2=1.0, bounds=(0, None)).summary(),
    lambda: fr.fit(copied, y, bounds=(0, 1), sum_to=1),
    lambda: fr.fit(X[:, :1] + 1e-6 * X, y, l1=1e-9),
    lambda: fr.fit(rng.normal(size=(15, 40)), y[:15], l1=0.01),
    lambda: fr.lasso_cv(X, y),
    lambda: fr.lasso_cv(X[:60], y[:60], l1_ratio=0.5, standardize=True),
    lambda: fr.ridge_cv(X, y),
    *(lambda kind=kind: kind().fit(X, y) for kind in (sk.Lasso, sk.LassoCV, sk.RidgeCV)),
    lambda: sk.Ridge(positive=True).fit(X, y),
]
for call in calls:
    fr._route._budget = 2e8  # as in a new process
    call()
print("numba" in sys.modules)
fr.fit(np.tile(X, (400, 1)), np.tile(y, 400), l1=0.1)
print("fastreg._kernels.penalised" in sys.modules)
"""
    assert run_python(PRELUDE + code) == "False\nFalse"


def test_a_hot_loop_moves_to_the_kernels_at_the_same_call_every_time():
    code = """
from fastreg import _route
_route._budget /= 20  # to keep this short
calls = 0
while "numba" not in sys.modules:
    calls += 1
    fit = fr.fit(X, y)
print(calls, fit.theta.tobytes().hex())
"""
    first = run_python(PRELUDE + code)
    assert 200 < int(first.split()[0]) < 2000
    assert run_python(PRELUDE + code) == first


def test_kernels_from_the_cache_need_no_scipy_linalg():
    run_python(PRELUDE + LARGE)
    assert run_python(PRELUDE + LARGE + "print('scipy.linalg' in sys.modules)") == "False"


def test_after_precompile_nothing_compiles():
    subprocess.run([sys.executable, "-m", "fastreg", "precompile"], check=True, capture_output=True)
    code = """
import warnings, pandas as pd
from numba.core import event
from scipy import sparse
warnings.simplefilter("ignore")
with event.install_recorder("numba:compile") as compiled:
    fr.precompile()
    keys, hard = rng.integers(0, 100, len(X)), X[:, [0, 1, 1]]
    for data in (X, hard, X.astype("f4"), np.asfortranarray(X), pd.DataFrame((9 * X).astype(int))):
        for options in ({}, {"weights": y**2, "missing": "drop", "expand": fr.Polynomial(2)}):
            fr.fit(data, y, **options).predict_interval(data)
            fr.fit(data[:9], y[:9]).predict(data[:3])
            fr.gradient_descent(data, y, **options)
            fr.ridge_cv(data, y, [1, 2], folds=keys % 3, **options)
            fr.fit_groups(data, y, keys, **options).predict(data, keys)
            fr.fit_rolling(data, y, 600, half_life=50, **options)
            fr.fit_rolling(data, y, 30, times=np.arange(len(y)), by=keys % 2, **options)
            fr.fit_each(data, X**2, **options).predict(data)
    fr.gradient_descent(sparse.csc_array(X), y, method="conjugate")
print([event.data["dispatcher"].__name__ for _, event in compiled.buffer if event.is_start])
"""
    assert run_python(PRELUDE + code) == "[]"


def test_a_fit_imports_and_compiles_only_what_it_uses():
    code = """
optional = {"pandas", "narwhals", "sklearn", "scipy.stats", "matplotlib", "dask", "tqdm"}
print(sorted(optional & set(sys.modules)))
print(fr._kernels.sweep.sweep_tiles.signatures + fr._kernels.loading.expand_columns.signatures)
"""
    assert run_python(PRELUDE + LARGE + code) == "[]\n[]"

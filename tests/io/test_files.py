"""Saved files."""

import json
import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastreg as fr
from fastreg._io import storage
from fastreg.sklearn import LinearRegression
from tests.problems import close, noting_warnings, problem, run_python

FILES = Path(__file__).parents[1] / "files"
FRAME = pd.DataFrame({"size": np.arange(1.0, 13), "größe": list("abc") * 4})
TARGET = np.array([3.0, 8, 4, 9, 15, 11, 17, 26, 21, 30, 41, 35])
EXPAND = [fr.Powers(2, 0.5, columns="size"), fr.OneHot("größe", levels="abc")]

MAKERS = {
    "direct": lambda: fr.fit(FRAME, TARGET, expand=EXPAND),
    "robust": lambda: MAKERS["direct"]().robust(FRAME, TARGET),
    "descent": lambda: fr.gradient_descent(FRAME, TARGET, expand=EXPAND),
    "ridge_cv": lambda: fr.ridge_cv(
        FRAME, np.column_stack([TARGET, np.ones(12)]), [0.5], expand=EXPAND, folds=3
    ),
}
PARTS = """theta names cost r2 n_samples solver rank cov pvalues cost_history converged
    theta_scaled learning_rate l2 path cv_errors"""


def assert_same(one, other):
    for name in PARTS.split():
        np.testing.assert_array_equal(getattr(one, name, None), getattr(other, name, None))
    assert repr(one) == repr(other) and one._repr_html_() == other._repr_html_()
    np.testing.assert_array_equal(one.predict(FRAME), other.predict(FRAME))


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", MAKERS)
def test_a_fit_comes_back_whole(tmp_path, kind):
    fit, path = MAKERS[kind](), tmp_path / "fit.json"
    fit.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert_same(fr.load(path), fit)
    assert_same(pickle.loads(pickle.dumps(fit)), fit)
    assert os.listdir(tmp_path) == ["fit.json"]


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", MAKERS)
def test_version_1_fits_open(kind):
    saved, fresh = fr.load(FILES / f"v1-{kind}.json"), MAKERS[kind]()
    assert saved.names == fresh.names
    close(saved.predict(FRAME), fresh.predict(FRAME), 1e-7)
    name = {"descent": "theta_scaled", "ridge_cv": "path"}.get(kind, "cov")
    close(getattr(saved, name), getattr(fresh, name), 1e-7)


@pytest.mark.both_routes
def test_accumulators_resume(tmp_path):
    total = fr.Accumulator(expand=EXPAND)
    total.save(tmp_path / "total.json")
    fr.load(tmp_path / "total.json").update(FRAME[:5], TARGET[:5]).save(tmp_path / "total.json")
    for path in (tmp_path / "total.json", FILES / "v1-accumulator.json"):
        resumed = fr.load(path).merge(total).update(FRAME[5:], TARGET[5:])
        close(resumed.solve().stderr, MAKERS["direct"]().stderr)


def test_redundant_and_wide_fits(tmp_path):
    for X, y in (problem(3, 5), problem(5, 200)):
        fit, _ = noting_warnings(fr.fit, X, y)
        fit.save(tmp_path / "fit.json")
        np.testing.assert_array_equal(fr.load(tmp_path / "fit.json").predict(X), fit.predict(X))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "not JSON"),
        (lambda text: "[1]", "not a fastreg"),
        (lambda text: text.replace('"version":1', '"version":99'), "newer"),
        (lambda text: text.replace('"n_samples":12', '"n_samples":13'), "checksum"),
        (lambda text: text.replace('"kind":"fit"', '"kind":"cat"'), "damaged"),
    ],
)
def test_bad_files_are_named(tmp_path, damage, message):
    (tmp_path / "bad.json").write_text(damage((FILES / "v1-direct.json").read_text()))
    with pytest.raises(ValueError, match=message):
        fr.load(tmp_path / "bad.json")


@pytest.mark.parametrize(
    "change",
    [{"width": 1}, {"terms": [[[[9, 1]], None]] * 4}, {"intercept": False}, {"levels": []}],
)
def test_content_that_disagrees_with_itself_never_reaches_a_kernel(tmp_path, change):
    kind, content = storage.read(FILES / "v1-direct.json")
    content["design"] |= change
    storage.write(tmp_path / "bad.json", kind, content)
    with pytest.raises(ValueError, match="damaged"):
        fr.load(tmp_path / "bad.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    (tmp_path / "fit.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError):
        MAKERS["direct"]().save(tmp_path / "fit.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_numpy_integers_can_name_columns(tmp_path):
    expand = [fr.Polynomial(2, columns=np.arange(1)), fr.OneHot(np.int64(1), levels=[0, 1])]
    fr.Accumulator(expand=expand).save(tmp_path / "total.json")
    assert fr.load(tmp_path / "total.json").merge(fr.Accumulator(expand=expand)).n_samples == 0


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
@pytest.mark.parametrize("mode", [0o600, 0o666, 0o440])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "fit.json"
    path.write_text("old")
    path.chmod(mode)
    MAKERS["direct"]().save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert fr.load(path).n_samples == 12


@pytest.mark.both_routes
def test_version_2_accumulators_resume():
    total = fr.load(FILES / "v2-accumulator.json")
    with pytest.raises(ValueError, match="y has the columns"):
        total.update(["a"], pd.DataFrame({"p": [0], "q": [0]}))
    total.update(["b", "b"], pd.DataFrame({"y2": [1, 3], "y1": [19, 21]}))
    close(total.solve().theta, [[10, 1], [20, 2]])


def test_durations_match_their_levels_in_both_versions(tmp_path, monkeypatch):
    durations = np.array([1_500, 2_500, 10**9] * 2, "m8[ns]")
    fit = fr.fit(durations, [1, 2, 4] * 2, expand=fr.OneHot(0))
    fit.save(tmp_path / "new.json")
    kind, content = storage.read(tmp_path / "new.json")
    del content["design"]["named_targets"]
    content["design"]["levels"] = [[0, ["0:00:00.000001", "0:00:00.000002", "0:00:01"]]]
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 1)
        storage.write(tmp_path / "old.json", kind, content)
    fr.load(tmp_path / "old.json").save(tmp_path / "again.json")
    for name in ("new", "old", "again"):
        close(fr.load(tmp_path / f"{name}.json").predict(durations[:3]), [1, 2, 4])
    with pytest.raises(ValueError, match="unseen"):
        fr.load(tmp_path / "new.json").predict(durations + np.timedelta64(1, "ns"))


def used_models():
    x = np.arange(8.0)[:, None]
    y = 1 + 2 * x[:, 0] + 3 * x[:, 0] ** 2
    squares = {"expand": fr.Polynomial(2)}
    fit = fr.fit(x, y, **squares)
    table = fr.fit_groups(x, y, [0] * 8, **squares)
    fit.predict(x)
    table.predict(x, [0] * 8)
    total = fr.Accumulator(**squares).update(x, y)
    return fit, table, total, fr.Scaler.fit(x), LinearRegression().fit(x, 1 + 2 * x[:, 0])


def test_pickles_work_with_another_vector_width(tmp_path):
    (tmp_path / "models.pickle").write_bytes(pickle.dumps(used_models()))
    code = f"""
import pathlib, pickle, numpy as np
path = pathlib.Path({str(tmp_path / "models.pickle")!r})
fit, table, total, scaler, estimator = pickle.loads(path.read_bytes())
x = np.array([[1.0], [2.0], [3.0]])
for found in (fit.predict(x), table.predict(x, [0] * 3), total.solve().predict(x)):
    np.testing.assert_allclose(found, [6, 17, 34])
np.testing.assert_allclose(scaler.transform(x), (x - 3.5) / 5.25**0.5)
print(estimator.predict(x).round(9).tolist())
"""
    assert run_python(code, NUMBA_CPU_NAME="generic") == "[3.0, 5.0, 7.0]"


def constrained_search():
    options = {"l1_ratio": 0.5, "folds": 3, "bounds": (0, 2), "sum_to": 3, "expand": EXPAND}
    return noting_warnings(fr.lasso_cv, FRAME, TARGET, [0.01, 0.1, 1.0], **options)[0]


@pytest.mark.both_routes
def test_version_2_constrained_searches_open():
    saved, fresh = fr.load(FILES / "v2-lasso_cv.json"), constrained_search()
    assert saved.sum_to == 3
    close(saved.predict(FRAME), fresh.predict(FRAME))
    for name in ("l1", "l2", "l1s", "bounds", "cv_errors", "path"):
        close(getattr(saved, name), getattr(fresh, name))


PANEL = FRAME.assign(
    y=TARGET, firm=[1, 1, 2, 2] * 3, z=np.arange(12) ** 2 % 7, n=[1, 2, 3, 1] * 3, shop=[7, 8] * 6
)
PANEL["square"] = PANEL["size"] ** 2
FORMULA = "log(y) ~ bs(size, df=3) + größe + I(größe == 'a'):scale(z) | firm:shop"
VERSION_3_FITS = {
    "absorbed": lambda: fr.fit(PANEL[["size", "firm", "größe"]], TARGET, absorb=["firm", "größe"]),
    "instruments": lambda: fr.fit_formula("y ~ z + [size ~ square + shop]", PANEL, by="größe"),
    "formula": lambda: fr.fit_formula(FORMULA, PANEL, weights=fr.Counts("n"), errors="HC1"),
}


def keyed_total():
    terms = fr.Terms("log(size)")
    return fr.Accumulator(expand=terms, absorb="größe").update(FRAME[:7], TARGET[:7])


def table_of_groups():
    return fr.fit_groups(FRAME, TARGET, by="größe", expand=fr.Terms("center(size)"))


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", VERSION_3_FITS)
def test_version_3_fits_open(kind):
    saved, fresh = fr.load(FILES / f"v3-{kind}.json"), VERSION_3_FITS[kind]()
    assert (saved.names, saved.df_resid) == (fresh.names, fresh.df_resid)
    close(saved.predict(PANEL), fresh.predict(PANEL))
    close(saved.cov, fresh.cov)
    close(saved.pvalues, fresh.pvalues)
    y = TARGET if kind == "absorbed" else None
    close(saved.robust(PANEL, y, "HC0").stderr, fresh.robust(PANEL, y, "HC0").stderr)


@pytest.mark.both_routes
def test_version_3_accumulators_and_tables_open():
    resumed = fr.load(FILES / "v3-accumulator.json").update(FRAME[7:], TARGET[7:]).solve()
    whole = fr.fit(FRAME, TARGET, expand=fr.Terms("log(size)"), absorb="größe")
    close(resumed.stderr, whole.stderr)
    close(resumed.predict(FRAME), whole.predict(FRAME))
    saved, fresh = fr.load(FILES / "v3-table.json"), table_of_groups()
    assert list(saved.keys) == list("abc")
    close(saved.pvalues, fresh.pvalues)
    close(saved.predict(FRAME, "größe"), fresh.predict(FRAME, "größe"))


def version_4_models():
    i = np.arange(60)
    data = pd.DataFrame({"x": np.sin(i**2), "z": np.cos(i**2), "u": np.sin(i**3), "a": i % 6})
    data = data.assign(b=i % 6 // 2, c=i // 4, t=1.7e9 + i, p=data.z + data.u + np.cos(i) / 9)
    data["y"] = data.x + data.p + np.cos(i**3)
    terms = fr.OneHot("b", levels=[0, 1, 2])
    makers = {
        "absorbed": lambda: fr.fit_formula("y ~ x | a + b + c", data),
        "instruments": lambda: fr.fit_formula("y ~ x + [p ~ z + u] | a", data, by="c"),
        "robust": lambda: fr.fit_formula("y ~ t + C(c // 5) + I(t == 1.7e9)", data, errors="HC1"),
        "accumulator": lambda: fr.Accumulator(expand=terms, intercept=False).update(
            data[["x", "b"]], data.y
        ),
        "table": lambda: fr.fit_rolling(
            data[["x", "c"]].assign(c=i > 30), data.y, None, half_life=9, expand=fr.OneHot("c")
        ),
    }
    return data, makers


@pytest.mark.both_routes
@pytest.mark.filterwarnings("ignore::fastreg.FastregWarning")
@pytest.mark.parametrize("kind", ["absorbed", "instruments", "robust", "accumulator", "table"])
def test_version_4_files_open(kind):
    data, makers = version_4_models()
    saved, fresh = fr.load(FILES / f"v4-{kind}.json"), makers[kind]()
    if kind == "accumulator":
        saved, fresh = saved.solve(), fresh.solve()
    for name in ("theta", "pvalues", "df_resid"):
        close(getattr(saved, name), getattr(fresh, name), 1e-7)
    if kind == "instruments":
        close(saved.first_stage_f["p"], fresh.first_stage_f["p"])
        close(saved.sargan.pvalue, fresh.sargan.pvalue)
    rows = data.assign(c=data.index > 30) if kind == "table" else data
    close(saved.predict(rows, unseen="nan"), fresh.predict(rows, unseen="nan"))


@pytest.mark.parametrize("name", ["v1-direct", "v1-robust"])
def test_old_files_have_the_new_statistics(name):
    fit = fr.load(FILES / f"{name}.json")
    statistic = fit.test(fit.names[-1]).statistic
    close(statistic, fit.tvalues[-1] ** 2)
    assert np.isfinite([fit.aic, fit.adjusted_r2, fit.fvalue]).all() and (fit.vif >= 1).all()
    assert np.isfinite(fit.f_pvalue).all() or "Call robust again" in fit.summary()


def test_each_compared_part_belongs_to_some_fit():
    fits = [make() for make in MAKERS.values()]
    assert [name for name in PARTS.split() if not any(hasattr(fit, name) for fit in fits)] == []

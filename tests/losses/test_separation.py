"""Separation, against a linear program and against fits of the rows that are left."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from scipy.optimize import linprog
from scipy.special import expit

import fastreg as fr

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
both_losses = pytest.mark.parametrize("loss", list(FAMILIES))
pytestmark = pytest.mark.numpy_route


def separated_by_program(A, y, loss, bounds=None):
    """Maximise the number of rows that some direction raises by 1, where it lowers none."""
    sides = 1.0 * ((y == 1) & (loss == "logistic")) - (y == 0)
    at_end = sides != 0
    k, p = at_end.sum(), A.shape[1]
    found = linprog(
        np.append(np.zeros(p), -np.ones(k)),
        A_ub=np.hstack([-A[at_end] * sides[at_end, None], np.eye(k)]),
        b_ub=np.zeros(k),
        A_eq=np.hstack([A[~at_end], np.zeros((len(y) - k, k))]),
        b_eq=np.zeros(len(y) - k),
        bounds=(bounds or [(None, None)] * p) + [(0, 1)] * k,
    )
    marks = np.zeros(len(y), bool)
    marks[at_end] = found.x[p:] > 0.5
    return marks


def determined(A):
    """Mark the columns that no others can replace."""
    rank = np.linalg.matrix_rank(A) if len(A) else 0
    return np.array(
        [rank > 0 and np.linalg.matrix_rank(np.delete(A, j, 1)) < rank for j in range(A.shape[1])]
    )


def by_newton(A, y, loss):
    """The smallest parameters that maximise the likelihood, and their errors."""
    theta = np.zeros(A.shape[1])
    for _ in range(200):
        mean = expit(A @ theta) if loss == "logistic" else np.exp(A @ theta)
        variance = mean * (1 - mean) if loss == "logistic" else mean
        inverse = np.linalg.pinv(A * np.sqrt(variance)[:, None], 1e-11)
        step = inverse @ inverse.T @ (A.T @ (y - mean))
        theta += step / max(1, np.abs(A @ step).max() / 2)
    return theta, np.linalg.norm(inverse, axis=1)


def draw(rng, h, loss):
    if loss == "logistic":
        return 1.0 * (rng.random(len(h)) < expit(h))
    return 1.0 * rng.poisson(np.exp(h.clip(max=2)))


def rare_dummy(loss, m=300):
    """The last feature is 1 in the first seven rows alone, whose y is 0."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(m, 2)), np.arange(m) < 7])
    return X, draw(rng, X[:, 0] - X[:, 1] / 2, loss) * (X[:, 2] == 0)


@both_losses
@pytest.mark.parametrize("seed", range(12))
def test_random_designs_agree_with_a_linear_program(seed, loss):
    rng = np.random.default_rng(seed)
    m = rng.choice([25, 60, 400])
    X = np.column_stack([rng.integers(-3, 4, (m, 2)), rng.random((m, 3)) < 3 / m]) * 1.0
    X[:3, 2:] = np.eye(3)
    y = draw(rng, X @ rng.normal(size=5) * rng.choice([0.5, 2]) - 1, loss)
    y[-1] = 0.5 if seed % 5 == 0 else y[-1]
    X[:, 2] += X[:, 1] * (seed % 2)  # so that it takes a combination
    A = sm.add_constant(X)
    separated = separated_by_program(A, y, loss)
    known = determined(A[~separated])
    units = 10.0 ** rng.integers(-100, 100, 5) if seed % 3 == 0 else np.ones(5)
    shift = 1e9 * (seed % 3 == 1)
    X = X * units + shift
    if not known[1:].any():
        with pytest.raises(ValueError, match=r"Separation.*l2="):
            fr.fit(X, y, loss=loss)
        return
    if separated.any():
        with pytest.warns(fr.SeparationWarning, match=f" {separated.sum()} rows? perfectly"):
            fit = fr.fit(X, y, loss=loss)
    else:
        fit = fr.fit(X, y, loss=loss)
    theta, errors = by_newton(A[~separated], y[~separated], loss)
    assert fit.n_samples == (~separated).sum()
    slopes = known[1:]
    assert (fit.coef * units)[slopes] == pytest.approx(theta[1:][slopes], rel=1e-8, abs=1e-9)
    expected = np.where(known, errors, np.nan)[1:]
    assert fit.stderr[1:] * units == pytest.approx(expected, rel=1e-6, nan_ok=True)
    if separated.any():
        with pytest.warns(fr.FastregWarning):
            assert fit.predict(X[separated]) == pytest.approx(y[separated], abs=1e-15)
    means = FAMILIES[loss].link.inverse(A[~separated] @ theta)
    assert fit.predict(X[~separated]) == pytest.approx(means, abs=1e-5 if shift else 1e-9)


@both_losses
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_a_rare_dummy_leaves_the_fit_of_the_other_rows(loss, container):
    X, y = rare_dummy(loss)
    with pytest.warns(fr.SeparationWarning, match="predicts 7 rows perfectly"):
        fit = fr.fit(container(X), y, loss=loss)
    other = sm.GLM(y[7:], sm.add_constant(X[7:, :2]), FAMILIES[loss]).fit(tol=1e-13)
    assert fit.theta[:3] == pytest.approx(other.params, rel=1e-9)
    assert fit.stderr == pytest.approx([*other.bse, np.nan], rel=1e-6, nan_ok=True)
    assert fit.theta[3] < -40
    assert fit.df_resid == other.df_resid


@both_losses
def test_an_offset_that_underflows_hides_no_separation(loss):
    X, y = rare_dummy(loss)
    with pytest.warns(fr.SeparationWarning, match="7 rows"):
        fr.fit(X, y, loss=loss, offset=-800 * X[:, 2])


def test_a_base_level_leaves_the_intercept_and_every_level_open():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": np.repeat(list("abc"), 30)})
    frame["y"] = draw(rng, frame.x.to_numpy(), "logistic") * (frame.g != "a")
    with pytest.warns(fr.SeparationWarning, match="together predict 30 rows"):
        fit = fr.fit_formula("y ~ x + g", frame, loss="logistic")
    other = fr.fit_formula("y ~ x + g", frame[30:], loss="logistic")
    assert np.isnan(fit.stderr).tolist() == [name != "x" for name in fit.names]
    assert fit.predict(frame[30:]) == pytest.approx(other.predict(frame[30:]), rel=1e-11)


@both_losses
def test_only_rows_with_weight_can_prevent_separation(loss):
    X, y = rare_dummy(loss)
    y[0] = 1
    assert fr.fit(X, y, loss=loss).n_samples == 300
    with pytest.warns(fr.SeparationWarning, match="12 rows"):
        fit = fr.fit(X, y, loss=loss, weights=fr.Counts(2 * (np.arange(300) > 0)))
    assert fit.n_samples == 2 * 293


@pytest.mark.parametrize(
    "options",
    [
        {"l2": 1e-3},
        {"l2": [0, 0, 1e-3]},
        {"l1": [0, 0, 1e-6]},
        {"bounds": (-50, None)},
        {"bounds": (-9, 9)},
    ],
)
def test_a_penalty_or_a_bound_can_block_the_direction(options):
    X, y = rare_dummy("logistic")
    fit = fr.fit(X, y, loss="logistic", **options)
    assert fit.n_samples == 300
    assert -50 <= fit.coef[2] < -5


@pytest.mark.parametrize(
    "options", [{"l2": [5.0, 1, 0]}, {"l1": [0.02, 0.02, 0]}, {"bounds": (None, 0.5)}]
)
def test_a_penalty_or_a_bound_elsewhere_does_not(options):
    X, y = rare_dummy("logistic")
    with pytest.warns(fr.SeparationWarning, match="7 rows"):
        fit = fr.fit(X, y, loss="logistic", **options)
    far = options | {"bounds": ([None, None, -60], options.get("bounds", (None, None))[1])}
    assert fit.theta[:3] == pytest.approx(fr.fit(X, y, loss="logistic", **far).theta[:3], rel=1e-9)


@pytest.mark.parametrize("overlap", [1e-3, 1e-7, 1e-11])
def test_the_slightest_overlap_has_a_maximum(overlap):
    x = np.array([-900, -2, -1, overlap, 0, 1, 2, 900])
    y = np.repeat([0, 1], 4)
    fit = fr.fit(x, y, loss="logistic")
    h = fit.theta[0] + fit.theta[1] * x
    scores = np.where(y, expit(-h), -expit(h))
    assert scores @ x == pytest.approx(0, abs=1e-6 * overlap)
    with pytest.raises(ValueError, match=r"every row.*l2="):
        fr.fit(x - 2 * overlap * (x == overlap), y, loss="logistic")


@pytest.mark.parametrize(("loss", "value"), [("logistic", 0), ("logistic", 1), ("poisson", 0)])
@pytest.mark.parametrize("l2", [0.0, 1.0])
def test_a_target_that_is_always_at_one_end_is_refused(loss, value, l2):
    with pytest.raises(ValueError, match=f"y is {value} in every row"):
        fr.fit(rare_dummy(loss)[0], np.full(300, value), loss=loss, l2=l2)


def test_redundant_features_are_still_named():
    X, y = rare_dummy("poisson")
    X = np.column_stack([X, 2 * X[:, 0]])
    with pytest.raises(fr.CollinearityError, match="'x1', 'x4' are"):
        fr.fit(X, y, loss="poisson", collinear="raise")
    with pytest.warns(fr.SeparationWarning):
        fit = fr.fit(X[:, :3], y, loss="poisson", collinear="raise")
    assert np.isnan(fit.stderr).tolist() == [False, False, False, True]


@both_losses
@pytest.mark.parametrize("weights", [None, fr.Counts(np.arange(300) % 3 + 1)])
def test_robust_errors_and_files_find_the_same_rows(loss, weights, tmp_path):
    X, y = rare_dummy(loss)
    groups = np.arange(300) // 5
    with pytest.warns(fr.SeparationWarning):
        fr.fit(X, y, loss=loss, weights=weights).save(tmp_path / "fit.npz")
    fit = fr.load(tmp_path / "fit.npz")
    rest = weights and fr.Counts(weights.n[7:])
    other = fr.fit(X[7:, :2], y[7:], loss=loss, weights=rest)
    expected = other.robust(X[7:, :2], y[7:], weights=rest, kind="cluster", by=groups[7:]).stderr
    errors = fit.robust(X, y, weights=weights, kind="cluster", by=groups).stderr
    assert errors == pytest.approx([*expected, np.nan], rel=1e-7, nan_ok=True)
    with pytest.warns(fr.SeparationWarning, match="1 of these rows"):
        assert fit.predict([[0.0, 0.0, 1.0]]) < 1e-15


@both_losses
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore::fastreg.FastregWarning")
def test_random_panels_agree_with_a_linear_program_on_dummies(seed, loss):
    rng = np.random.default_rng(seed)
    m = 90
    keys = rng.integers(0, 9, (m, 1 + seed % 3))
    X = np.column_stack([rng.normal(size=m), rng.random((m, 2)) < 2 / m])
    X[:2, 1:] = np.eye(2)
    y = draw(rng, X[:, 0] / 2 + rng.normal(size=9)[keys].mean(axis=1) - 0.7, loss)
    X[:, 1] += keys[:, 0] * (seed % 2)  # so that it takes the effects too
    A = np.column_stack([X, *np.eye(9)[keys.T]])
    separated = separated_by_program(A, y, loss)
    known = determined(A[~separated])[:3]
    fit = fr.fit(X, y, loss=loss, absorb=keys)
    theta, errors = by_newton(A[~separated], y[~separated], loss)
    assert fit.coef[known] == pytest.approx(theta[:3][known], rel=1e-9)
    expected = np.where(known, errors[:3], np.nan)
    assert fit.stderr[1:] == pytest.approx(expected, rel=1e-6, nan_ok=True)
    means = fit.predict(X, absorb=keys)
    expected = FAMILIES[loss].link.inverse(A[~separated] @ theta)
    assert means[~separated] == pytest.approx(expected, abs=1e-8)
    assert not (np.abs(means - y)[separated] > 1e-15).any()


@both_losses
def test_two_sets_of_effects_can_separate_together(loss):
    """Two blocks of levels are joined only by zeros, all from the first block to the second."""
    rng = np.random.default_rng(2)
    keys = rng.integers(0, 3, (205, 2)) + 3 * (np.arange(205) >= 105)[:, None]
    keys[:5, 1] += 3
    x = rng.normal(size=205)
    y = draw(rng, x, loss) * (np.arange(205) >= 5)
    with pytest.warns(fr.SeparationWarning, match="effects of .* together predict 5 rows"):
        fit = fr.fit(x, y, loss=loss, absorb=keys)
    other = fr.fit(x[5:], y[5:], loss=loss, absorb=keys[5:])
    assert (fit.n_samples, fit.df_resid) == (200, other.df_resid)
    assert fit.coef == pytest.approx(other.coef, rel=1e-11)


@both_losses
def test_many_rare_features_agree_with_a_linear_program(loss):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(700, 60)) * (rng.random((700, 60)) < 0.006)
    X[:60] += np.eye(60)
    y = draw(rng, np.full(700, -1.5), loss)
    separated = separated_by_program(sm.add_constant(X), y, loss)
    with pytest.warns(fr.SeparationWarning, match=f" {separated.sum()} rows"):
        fit = fr.fit(X, y, loss=loss)
    known = determined(sm.add_constant(X)[~separated])
    assert (np.isfinite(fit.stderr) == known).all()


def test_the_other_rows_may_be_just_enough():
    with pytest.warns(fr.SeparationWarning, match="1 row "):
        fit = fr.fit([[0, 0], [1, 0], [0, 1]], [3, 5, 0], loss="poisson")
    assert fit.stderr[:2] == pytest.approx(np.sqrt([1 / 3, 1 / 3 + 1 / 5]))


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_skewed_feature_separates_beside_effects(loss):
    rng = np.random.default_rng(0)
    x, level, y = rng.normal(size=300), rng.integers(6, size=300), rng.random(300) < 0.5
    amount = np.append(10.0 ** -np.arange(10), np.zeros(290))
    y[:10] = False
    with pytest.warns(fr.SeparationWarning, match="10 rows"):
        fit = fr.fit(np.column_stack([x, amount]), y, loss=loss, absorb=level)
    rest = fr.fit(x[10:], y[10:], loss=loss, absorb=level[10:])
    assert fit.n_samples == 290 and np.isnan(fit.stderr[2])
    np.testing.assert_allclose([fit.coef[0], fit.stderr[1]], [rest.coef[0], rest.stderr[1]], 1e-8)

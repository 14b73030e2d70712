"""What takes the rows again keeps its digits where the columns have large offsets."""

import numpy as np
import pytest

import fastreg as fr

pytestmark = pytest.mark.both_routes

STEPS = np.arange(1001.0)
NOISE = np.cos(STEPS**3) * (1 + STEPS / 300)
Y = np.round(64 * (NOISE + (STEPS / 400) ** 2)) / 64  # which an offset does not round
GROUPS = np.arange(1001) % 13
WEIGHTS = 1 + np.arange(1001) % 3
KINDS = [
    {"kind": "HC1"},
    {"kind": "HC3"},
    {"kind": "cluster", "by": GROUPS},
    {"kind": "cluster", "by": [GROUPS, STEPS // 50]},
    {"kind": "HAC", "lags": 3, "times": STEPS},
]


def close(raw, centred):
    np.testing.assert_allclose(raw, centred, rtol=1e-6, atol=1e-7 * np.abs(centred).max())


@pytest.mark.pairwise
@pytest.mark.parametrize("given", [{}, {"weights": WEIGHTS}, {"absorb": np.arange(1001) % 7}])
@pytest.mark.parametrize(("x_offset", "y_offset"), [(1.7e9, 0), (0, 1e13), (1.7e9, 1e13)])
def test_a_raw_quadratic_is_judged_as_the_centred_one(x_offset, y_offset, given, tmp_path):
    def judged(t, y):
        fr.fit(t, y, expand=fr.Polynomial(2), **given).save(tmp_path / "fit.json")
        fit = fr.load(tmp_path / "fit.json")
        influence = fit.influence(t, y, **given)
        yield from (influence.leverage, influence.studentized, influence.cooks_distance)
        for options in KINDS:
            robust = fit.robust(t, y, **options, **given)
            yield from (robust.stderr[-1], robust.fvalue)
        if not y_offset:  # to which the ends are rounded
            for some in [fit] if "absorb" in given else [fit, robust]:
                yield np.diff(some.predict_interval(t, kind="mean", absorb=given.get("absorb")))

    pairs = zip(judged(STEPS + x_offset, Y + y_offset), judged(STEPS - 500, Y), strict=True)
    for raw, centred in pairs:
        close(raw, centred)


@pytest.mark.parametrize("options", [*KINDS[:3], KINDS[4]])
def test_instruments_with_large_offsets(options):
    z = np.round(8 * np.sin(STEPS**2))
    X = np.column_stack([z + np.round(4 * NOISE), STEPS % 10])

    def errors(offset):
        fit = fr.fit_iv(X + offset, Y, [0], z + offset)
        return fit.robust(X + offset, Y, instruments=z + offset, **options).stderr[1:]

    close(errors(1e14), errors(0))


def test_other_rows_are_still_refused():
    t = STEPS + 1.7e9
    with pytest.raises(ValueError, match="rows that were fitted"):
        fr.fit(t, Y).robust(t, Y + 5)

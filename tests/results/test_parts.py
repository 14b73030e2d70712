"""The typed parts that a fit is composed of."""

import dataclasses
import pickle

import numpy as np
import pytest

import fastreg as fr

ROWS = 90
TARGETS = 150  # more than one chunk of them


def _fits(Y):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 3))
    Z = X[:, :1] + rng.normal(size=(ROWS, 2))
    keys = np.arange(ROWS) % 7
    return {
        "direct": lambda: fr.fit(X, Y),
        "bounds": lambda: fr.fit(X, Y, bounds=(0, None)),
        "descent": lambda: fr.gradient_descent(X, Y),
        "search": lambda: fr.ridge_cv(X, Y, [1.0]),
        "effects": lambda: fr.fit(X, Y, absorb=keys),
        "instruments": lambda: fr.fit_iv(X, Y, [0], Z).robust(X, Y, "HC1", instruments=Z),
        "both": lambda: fr.fit_iv(X, Y, [0], Z, absorb=keys),
    }


def _fields(part, prefix=""):
    for field in dataclasses.fields(part):
        value = getattr(part, field.name)
        if dataclasses.is_dataclass(value):
            yield from _fields(value, f"{prefix}{field.name}.")
        elif field.name != "design":
            yield prefix + field.name, value


@pytest.fixture
def Y():
    return np.random.default_rng(1).normal(size=(ROWS, TARGETS))


@pytest.mark.parametrize("kind", ["direct", "bounds", "effects", "both"])
def test_the_last_chunk_of_targets_is_joined_in_every_field(kind, Y):
    together = dict(_fields(_fits(Y)[kind]()._model))
    for name, alone in _fields(_fits(Y[:, -11:])[kind]()._model):
        if np.shape(alone)[-1:] == (11,):  # no other axis has that length
            assert together[name].shape[-1] == TARGETS, name
            np.testing.assert_allclose(together[name][..., -11:], alone, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("kind", list(_fits(None)))
def test_files_and_pickles_keep_every_field_read_only(kind, Y, tmp_path):
    fit = _fits(Y[:, :2])[kind]()
    fit.save(tmp_path / "fit.json")
    for copy in (fit, fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        fields = dict(_fields(copy._model))
        np.testing.assert_equal(fields, dict(_fields(fit._model)))
        assert not any(v.flags.writeable for v in fields.values() if isinstance(v, np.ndarray))

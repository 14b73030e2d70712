"""A Polars column of vectors is a feature for each entry, as it is in `fr.fit`."""

import numpy as np
import polars as pl

import fastreg as fr
from fastreg.sklearn import Ridge


def test_a_column_of_vectors_fits_as_its_matrix():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    frame = pl.DataFrame({"a": X[:, 0], "v": X[:, 1:3], "b": X[:, 3]})
    model, plain = Ridge().fit(frame, y), Ridge().fit(X, y)
    assert tuple(model.feature_names_in_) == fr.fit(frame, y).names[1:]
    np.testing.assert_allclose(model.coef_, plain.coef_, rtol=1e-12)
    np.testing.assert_allclose(model.predict(frame), plain.predict(X), rtol=1e-12)

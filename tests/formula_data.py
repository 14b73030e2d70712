"""A frame for the tests of formulas, and formulaic's model matrices as their oracle."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from .problems import close

CONTAINERS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(dict.fromkeys({"g", "h"} & set(frame), object)),
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "columns": lambda frame: frame.to_dict("list"),
    "rows": lambda frame: frame.to_dict("records"),
}


def sample(rows=240, seed=0):
    """Numbers a and z, a positive b, whole n, text g and h, a boolean flag, and a target y."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.uniform(1, 5, rows),
            "z": rng.normal(size=rows),
            "n": rng.integers(-1, 3, rows),
            "g": rng.choice(["q", "r", "p"], rows),
            "h": rng.choice(["v", "u"], rows),
            "flag": rng.random(rows) > 0.5,
        }
    )
    frame["y"] = frame.a * (frame.g == "q") + np.log(frame.b) + rng.normal(size=rows)
    return frame


def as_objects(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes("string"), object))


def model_matrix(formula, frame):
    frame = as_objects(frame)  # older versions take pandas' own strings for numbers
    return formulaic.model_matrix(formula, frame, context={"sqrt": np.sqrt, "log1p": np.log1p})


def names_of(matrix):
    return tuple("intercept" if name == "Intercept" else name for name in matrix.columns)


def without_ones(matrix):
    return pd.DataFrame(matrix).drop(columns="Intercept", errors="ignore").astype(float)


def least_squares(matrix, y):
    return np.linalg.lstsq(np.asarray(matrix, float), np.asarray(y), rcond=None)[0]


def check_fit(fit, matrix, y):
    assert fit.names == names_of(matrix)
    close(fit.theta, least_squares(matrix, y))

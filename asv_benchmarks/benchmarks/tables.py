"""Two published tables as pandas reads them, or look-alikes where the files are absent."""

import os
from pathlib import Path

import numpy as np

HOUSES = "kc_house_data.csv"
WINES = "winequality-red.csv"


def published(name):
    """The path of a file in FASTREG_REFERENCE_DATA, or None."""
    folder = os.environ.get("FASTREG_REFERENCE_DATA")
    if not folder:
        return None
    path = Path(folder, "real", name)
    return path if path.exists() else None


def houses():
    """King County's sales: 21,613 × 18, integers and floats, one column the sum of two others."""
    import pandas as pd

    path = published(HOUSES)
    X = pd.read_csv(path).drop(columns=["id", "date"]) if path else pd.DataFrame(_like_houses())
    y = X.pop("price")
    return X, y


def wines():
    """Red wines: 1,599 × 11 floats, and an integer target."""
    import pandas as pd

    path = published(WINES)
    X = pd.read_csv(path, sep=";") if path else pd.DataFrame(_like_wines())
    y = X.pop("quality")
    return X, y


def _like_houses(rows=21_613):
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 0.35, rows)

    def near(typical, spread):
        return (typical * size * rng.lognormal(0, spread, rows)).astype(int)

    def sometimes(share, low, high):
        return (rng.random(rows) < share) * rng.integers(low, high, rows)

    above = near(1600, 0.2)
    basement = sometimes(0.4, 100, 1500)
    return {
        "price": near(450_000, 0.3).astype(float),
        "bedrooms": near(3.5, 0.2),
        "bathrooms": near(8, 0.2) / 4,
        "sqft_living": above + basement,
        "sqft_lot": near(8000, 0.9),
        "floors": rng.integers(2, 7, rows) / 2,
        "waterfront": sometimes(0.008, 1, 2),
        "view": sometimes(0.1, 1, 5),
        "condition": rng.integers(1, 6, rows),
        "grade": near(7.5, 0.1),
        "sqft_above": above,
        "sqft_basement": basement,
        "yr_built": rng.integers(1900, 2016, rows),
        "yr_renovated": sometimes(0.04, 1950, 2016),
        "zipcode": rng.integers(98_001, 98_200, rows),
        "lat": rng.normal(47.56, 0.14, rows),
        "long": rng.normal(-122.21, 0.14, rows),
        "sqft_living15": near(1850, 0.2),
        "sqft_lot15": near(7800, 0.8),
    }


def _like_wines(rows=1_599):
    rng = np.random.default_rng(0)
    means = [8.3, 0.53, 0.27, 2.5, 0.087, 16, 46, 0.9967, 3.3, 0.66, 10.4]
    spreads = [1.7, 0.18, 0.19, 1.4, 0.047, 10, 33, 0.0019, 0.15, 0.17, 1.1]
    factor = rng.standard_normal(rows)
    columns = {}
    for j, (mean, spread) in enumerate(zip(means, spreads, strict=True)):
        columns[f"x{j}"] = mean + spread * (0.6 * factor + 0.8 * rng.standard_normal(rows))
    columns["quality"] = np.rint(5.6 + 0.5 * factor + rng.normal(0, 0.6, rows)).astype(int)
    return columns

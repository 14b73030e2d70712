"""The passes of ``in_numpy.py``, by threaded kernels. Importing this imports Numba."""

from ..._kernels.reduce import add_shifted as move_products
from .reduce import sum_mixed, sum_products
from .slabs import load
from .sweep import measure_about, precise_product, predict, sweep

__all__ = [
    "load",
    "measure_about",
    "move_products",
    "precise_product",
    "predict",
    "sum_mixed",
    "sum_products",
    "sweep",
]

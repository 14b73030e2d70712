"""The cost model that picks a solver or an engine, in nanoseconds of a two-core machine."""

from .._inputs.source import Source
from .._passes.reduce import moments_size
from .direct.solve import in_row_space

_CELL = 0.2  # to sweep a dense number
_ENTRY = 1.0  # to sweep a sparse entry
_PRODUCT = 0.007  # for a flop of dense linear algebra
_SPARSE_PRODUCT = 3.0  # for a scattered double-double product
_CALL = 30_000.0  # for the Python around a sweep

EXPECTED_EPOCHS = 35  # of conjugate gradients, on well-conditioned data


def sweep_cost(source: Source) -> float:
    if source.sparse is None:
        return _CALL + _CELL * source.rows * (source.features + 2) * source.targets
    return (
        _CALL + _ENTRY * (source.sparse.nnz + 4 * (source.rows + source.features)) * source.targets
    )


def moments_cost(source: Source) -> float:
    if source.mostly_zeros:
        return sweep_cost(source) + _SPARSE_PRODUCT * source.sparse.nnz**2 / source.rows
    return _CALL + source.rows * source.features * (_CELL + _PRODUCT * source.columns)


def direct_cost(source: Source) -> float:
    m, n = source.rows, source.features
    if not in_row_space(source):
        return moments_cost(source) + _PRODUCT * n**3 + 10 * n**2
    gram = _PRODUCT * m * m * n if source.sparse is None else 5 * source.sparse.nnz**2 / n
    return gram + _PRODUCT * m**3 + 30 * m**2 + 4 * sweep_cost(source)


def direct_size(source: Source) -> int:
    return 48 * source.rows**2 if in_row_space(source) else moments_size(source.columns)


def cheaper_on_moments(source: Source, sweeps: int) -> bool:
    """Whether batch descent should step on the moments. They must stay small beside the data."""
    cells = source.rows * source.features if source.sparse is None else source.sparse.nnz
    if source.columns**2 > max(2**16, cells // 64):
        return False
    steps = sweeps * _CELL * source.columns**2 * source.targets
    return moments_cost(source) + steps < (sweeps + 1) * sweep_cost(source)

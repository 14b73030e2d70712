"""The cost model that picks a solver or an engine, in nanoseconds of a two-core machine."""

from .._passes.reduce import moments_size
from .._source.source import Source
from .._source.subsets import chunk_ranges

_CELL = 0.2  # to sweep a dense number
_ENTRY = 1.0  # to sweep a sparse entry
_PRODUCT = 0.007  # for a flop of dense linear algebra
_SPARSE_PRODUCT = 3.0  # for a scattered double-double product
_EIGENVECTORS = 0.12  # times the cube of a symmetric matrix's side
_CALL = 30_000.0  # for the Python around a sweep

EXPECTED_EPOCHS = 35  # of conjugate gradients, on well-conditioned data


def sweep_cost(source: Source) -> float:
    m = source.rows
    n = source.features
    if source.sparse is None:
        for_a_target = _CELL * m * (n + 2)
    else:
        for_a_target = _ENTRY * (source.sparse.nnz + 4 * (m + n))
    return _CALL + for_a_target * source.targets


def _chunk_columns(source: Source) -> int:
    """The columns of one set of moments, since many targets are taken a few at a time."""
    return source.features + len(chunk_ranges(source.features, source.targets)[0])


def moments_cost(source: Source) -> float:
    m = source.rows
    n = source.features
    chunks = len(chunk_ranges(n, source.targets))
    if source.mostly_zeros:
        pairs = source.sparse.nnz**2 / m
        return sweep_cost(source) + chunks * _SPARSE_PRODUCT * pairs
    return chunks * (_CALL + m * n * (_CELL + _PRODUCT * _chunk_columns(source)))


def direct_cost(source: Source) -> float:
    m = source.rows
    n = source.features
    if not source.is_wide:
        factoring = _PRODUCT * n**3 + 10 * n**2
        # A category's indicators are summed by level, at next to no cost.
        numbers = max(n - sum(map(len, source.layout.levels.values())), 1)
        return moments_cost(source) * (numbers / max(n, 1)) ** 2 + factoring
    gram = _PRODUCT * m * m * n if source.sparse is None else 5 * source.sparse.nnz**2 / n
    factoring = _PRODUCT * m**3 + 30 * m**2
    return gram + factoring + 4 * sweep_cost(source)


def spectrum_cost(source: Source) -> float:
    """Of the eigenvectors that serve every ridge penalty, on the shorter side of X."""
    return direct_cost(source) + _EIGENVECTORS * min(source.rows, source.features) ** 3


def direct_size(source: Source) -> int:
    """In bytes."""
    return 48 * source.rows**2 if source.is_wide else moments_size(_chunk_columns(source))


def cheaper_on_moments(source: Source, sweeps: int) -> bool:
    """Whether batch descent should step on the moments. They must stay small beside the data."""
    cells = source.rows * source.features if source.sparse is None else source.sparse.nnz
    if _chunk_columns(source) ** 2 > max(2**16, cells // 64):
        return False
    epoch = _CELL * (source.features + 1) ** 2 * source.targets
    return moments_cost(source) + sweeps * epoch < (sweeps + 1) * sweep_cost(source)

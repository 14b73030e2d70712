"""Describe a model and its table to the kernels, and run them over ranges of rows or over targets.

`fit_in_place` serves groups, `fit_from_panels` windows and all double-double ranges, and
`fit_side_by_side` many targets. Each fills the slots of a table, a batch at a time.
"""

from functools import cache

import numba
import numpy as np

from ..._errors import check_memory
from ..._kernels.compiler import address_of
from ..._kernels.simd.grids import Grid
from ..._kernels.simd.numbers import LANES, padded
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from ..._passes.compiled.minimiser import minimiser
from ..._passes.compiled.slabs import Slabs, load_panel, table_of
from ..._problem.options import Options
from ..._source.faults import raise_on_non_finite
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from ..estimates import Estimates
from ..kernels.batch import Batch, ByColumn, Job, Model, Outputs, layers_for
from ..kernels.blocks import BLOCK_WIDTH
from ..kernels.constrained import Constraints, solve_constrained
from ..kernels.groups import fit_disjoint
from ..kernels.solve import add_sandwich, solve_batch
from ..kernels.targets import Features, fit_targets
from ..kernels.windows import (
    LEAF_ROWS,
    LONG_RANGE,
    Series,
    Spans,
    Tree,
    add_leaves,
    add_rows,
    build_tree,
    fit_runs,
)
from ..ranges import Ranges, as_indices
from ..targets import Targets

# Each step of a small solve waits for the one before, so further registers of fits are all but
# free. With more columns, or with double-doubles, they would only crowd the cache.
_LARGE_BATCH = 16
_FEW_COLUMNS = 20

_NO_SLOTS = np.zeros(0, np.int64)
_NO_CONSTRAINTS = np.zeros((0, 0))
_PANEL_CELLS = 2**17  # a panel that stays in cache, and is worth the Python around it
_LONGEST_CALL = 5e7  # nanoseconds in a kernel, which cannot answer Ctrl-C
_SAMPLE_ROWS = 512


@cache
def _solvers(batch_size: int, extended: bool, constrained: bool, layers: int) -> tuple[int, int]:
    """Compile or load the solver of batches and any sandwich, and return their addresses."""
    row = np.zeros(0)
    rows = np.zeros((0, 0))
    model = Model(0, 0, False, False, False, False, False, False, 0.0, rows)
    verdicts = np.zeros(0, np.int8)
    out = Outputs(rows, rows, rows, rows, rows, verdicts, np.zeros(0, np.int32), rows, row)
    job = numba.typeof(Job(model, out, _NO_SLOTS, 0, 0, 0, _NO_CONSTRAINTS, 0))
    plain = Grid(batch_size, 1)
    precise = Grid(batch_size, 2 if extended else 1)
    grids = Batch(cells=precise, counts=plain, system=precise, report=plain, spare=plain)
    batch = numba.types.BaseTuple.from_types(tuple(grids), Batch)
    count = numba.int64
    function = solve_constrained if constrained else solve_batch
    solver = address_of(function, batch, job, count, count, numba.typeof(extended or None))
    if layers == 1:
        return solver, 0
    return solver, address_of(add_sandwich, precise, precise, plain, numba.typeof(model), plain)


def _constraints(options: Options, features: int) -> Array:
    low, high = options.constraints.bounds_for(features)
    total = np.full(
        features, np.nan if options.constraints.sum_to is None else options.constraints.sum_to
    )
    return np.array(Constraints(low, high, options.constraints.l1_for(features), total))


def _constraints_cost(source: Source, options: Options, targets: int) -> float:
    """Roughly the nanoseconds that the active-set method adds to a fit in float64."""
    n = source.features
    return targets * (500 + 20 * n**2 + n**3 / 2) if options.constraints else 0.0


def _new_job(
    source: Source, options: Options, scale: Array, out: Estimates, extended: bool,
    fades: bool = False,
) -> Job:  # fmt: skip
    """A job with no slots yet. ``scale`` is for each feature and target, and then the weights."""
    columns = len(scale) - 1
    constrained = bool(options.constraints)
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    term_roundoff = np.zeros(columns + 1)
    term_roundoff[source.layout.products] = roundoff / 16
    l2 = np.append(options.scaled_penalties(scale, source.features), 0.0)
    model = Model(
        features=source.features,
        columns=columns,
        intercept=options.intercept,
        standardize=options.standardize,
        has_errors=not (options.ridge or constrained),
        has_counts=source.has_counts,
        fades=fades,
        shortest=extended and options.collinear != "drop",
        roundoff=roundoff,
        by_column=np.array(ByColumn(l2, scale, term_roundoff)),
    )
    count = len(out.status)
    outputs = Outputs(
        theta=out.theta.reshape(count, -1),
        stderr=out.stderr.reshape(count, -1),
        r2=out.r2,
        sigma=out.sigma,
        remainder=out.remainder,
        verdicts=out.status,
        deficiencies=out.deficiency,
        null_vectors=out.null_vectors,
        freedom=out.freedom,
    )
    batch_size = LANES if extended or constrained or columns > _FEW_COLUMNS else _LARGE_BATCH
    solver, sandwich = _solvers(batch_size, extended, constrained, layers_for(model))
    return Job(
        model=model,
        out=outputs,
        slots=_NO_SLOTS,
        batch_size=batch_size,
        solver=solver,
        sandwich=sandwich,
        constraints=_constraints(options, source.features) if constrained else _NO_CONSTRAINTS,
        minimiser=minimiser(extended) if constrained else 0,
    )


def _row_cost(source: Source, extended: bool) -> float:
    """Roughly the nanoseconds that it takes to load a row and sum its products."""
    width = padded(source.columns + 1)
    return (width + width**2 / 30) * (10 if extended else 1)


@cache
def _adders(extended: bool, has_leaves: bool) -> tuple[int, int]:
    """Compile or load `add_rows` and, for a tree, `add_leaves`, and return their addresses."""
    rows = np.zeros((2, 0, 0) if extended else (0, 0))
    series = numba.typeof(Series(rows, 0, False, np.zeros(0, np.int64), 0.0, 0))
    tree = numba.typeof(Tree(rows, np.zeros((0, 0)), 0, 0))
    precise = Grid(LANES, 2 if extended else 1)
    first = precise, Grid(LANES, 1), series
    span = (numba.int64,) * 3
    of_leaves = address_of(add_leaves, *first, tree, *span) if has_leaves else 0
    return address_of(add_rows, *first, *span, precise), of_leaves


class _LoadedRows:
    """A panel of all the rows from some ranges' first to their last, with any tree they need."""

    def __init__(
        self, source: Source, ranges: Ranges, coordinates: Coordinates, job: Job, extended: bool
    ) -> None:
        self.job = job
        self.extended = extended
        layers = layers_for(job.model)
        self.start = int(ranges.starts[0])
        stop = int(ranges.stops[-1])
        count = stop - self.start
        width = padded(source.columns + 1)
        leaves = count // LEAF_ROWS if ranges.longest >= LONG_RANGE else 0
        size = (16 if extended else 8) * width * (count + 2 * layers * leaves * width)
        request = f"Fits of up to {ranges.longest:,} rows and {source.features:,} features"
        check_memory(size, request, "Use shorter windows or fewer features.")

        panel = load_panel(source, self.start, stop, coordinates, extended)
        if not panel.finite:
            raise_on_non_finite(source.take(slice(self.start, stop)))
        row_adder, self.leaf_adder = _adders(extended, leaves > 0)
        self.series = Series(
            rows=panel.rows,
            columns=source.columns,
            weighted=source.weights is not None or ranges.rate > 0,
            ticks=as_indices(ranges.ticks[self.start : stop]),
            rate=ranges.rate,
            add_rows=row_adder,
        )
        self.tree = self._tree(source, self.series, leaves)
        self.second = self.tree
        if layers > 1:
            self.second = self._tree(source, self.series._replace(rate=2 * ranges.rate), leaves)

    def _tree(self, source: Source, series: Series, leaves: int) -> Tree:
        extended = self.extended
        width = padded(source.columns + 1)
        parts = (2,) if extended else ()
        tree = Tree(
            products=np.zeros((*parts, 2 * leaves * width, width)),
            means=np.zeros((2 * leaves, width)),
            leaves=leaves,
            add_leaves=self.leaf_adder,
        )
        step = 1 + int(_LONGEST_CALL / (LEAF_ROWS * _row_cost(source, extended)))
        for low in range(0, leaves, step):
            build_tree(series, tree, low, min(low + step, leaves))
        return tree

    def fit(self, ranges: Ranges) -> None:
        spans = Spans(
            starts=ranges.starts - self.start,
            stops=ranges.stops - self.start,
            factors=ranges.factors,
            forgotten=ranges.forgotten,
        )
        job = self.job._replace(slots=ranges.slots)
        fit_runs(self.series, self.tree, self.second, spans, job, self.extended or None)


def _edges(source: Source, options: Options, ranges: Ranges, extended: bool) -> list[int]:
    """Blocks of ranges, none of which takes long, even where the large ranges lie together."""
    new_rows = (ranges.stops[-1] - ranges.starts[0]) / ranges.size
    nanoseconds = new_rows * padded(source.columns + 1) + source.columns**3 / 10 + 30
    nanoseconds += _constraints_cost(source, options, source.targets)
    edges = split(ranges.size, nanoseconds * (10 if extended else 1), _LARGE_BATCH)
    most_rows = 1 + int(_LONGEST_CALL / _row_cost(source, extended))
    marks = range(ranges.stops[0] + most_rows, ranges.stops[-1], most_rows)
    if not marks:
        return edges
    return sorted({*edges, *ranges.stops.searchsorted(marks).tolist()})


def fit_in_place(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Fit ranges that do not overlap, in float64, with no copy of rows that are each used once."""
    job = _new_job(source, options, scale, out, extended=False)
    slabs = Slabs(source, Coordinates(np.zeros_like(scale), scale))

    def task(first: int, last: int) -> None:
        while first < last:
            start = int(ranges.starts[first])
            end = last
            if not slabs.in_place:
                fitting = int(ranges.stops.searchsorted(start + _PANEL_CELLS // source.columns))
                end = min(last, max(fitting, first + 1))
            some = ranges.pick(slice(first, end))
            slab = slabs.one(start, int(some.stops[-1]))
            fit_disjoint(slab.reader, some.starts, some.stops, job._replace(slots=some.slots))
            first = end

    run_blocks(task, _edges(source, options, ranges, extended=False))


def fit_from_panels(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates, extended: bool
) -> None:
    """Fit any ranges, in either precision, from copies of their rows."""
    job = _new_job(source, options, scale, out, extended, fades=ranges.rate > 0)
    coordinates = Coordinates(np.zeros_like(scale), scale)
    longest = ranges.longest
    in_cache = _PANEL_CELLS // padded(source.columns + 1)
    overlap = ranges.overlap
    most_rows = max(in_cache, 4 * longest) if overlap else in_cache
    shared = None
    if longest > in_cache and overlap:
        shared = _LoadedRows(source, ranges, coordinates, job, extended)

    def task(first: int, last: int) -> None:
        if shared is not None:
            shared.fit(ranges.pick(slice(first, last)))
            return
        while first < last:
            limit = ranges.stops[first] + most_rows
            end = min(last, int(ranges.stops.searchsorted(limit, "right")))
            some = ranges.pick(slice(first, end))
            _LoadedRows(source, some, coordinates, job, extended).fit(some)
            first = end

    run_blocks(task, _edges(source, options, ranges, extended))


def _nearest_zero(values: Array) -> Array:
    """Each column's value of least size, as a shift that enlarges no value more than twofold."""
    sizes = np.where(np.isnan(values), np.inf, np.abs(values))
    return values[sizes.argmin(axis=0), np.arange(values.shape[1])]


def _load_features(X: Source, extended: bool) -> Features:
    n = X.features
    coordinates = X.identity()
    plain = load_panel(X, 0, X.rows, coordinates).rows[: X.rows]
    weights = plain[:, n].copy()
    kept = np.flatnonzero(weights)
    if extended:  # safe for every target, however far its rows are from the others
        coordinates.shift[:n] = _nearest_zero(plain[kept, :n])
    else:
        sample = kept[:: 1 + X.rows // _SAMPLE_ROWS]
        coordinates.shift[:n] = np.median(plain[sample, :n], axis=0)
    rows = load_panel(X, 0, X.rows, coordinates, extended).rows
    rows[..., n] = 0.0
    high_parts = rows[0] if extended else rows
    high_parts[:, n] = 1.0
    return Features(rows, weights, coordinates.shift)


def fit_side_by_side(
    X: Source, Y: Targets, chosen: Array, options: Options, out: Estimates, counts: Array,
    extended: bool,
) -> None:  # fmt: skip
    """Fit the ``chosen`` targets into their slots of ``out``, and of ``counts`` their rows."""
    features = _load_features(X, extended)
    kept = features.weights != 0
    job = _new_job(X, options, np.ones(X.features + 2), out, extended)

    def task(first: int, last: int) -> None:
        for slots, block in Y.blocks(chosen[first:last]):
            shifts = np.full(padded(len(slots)), np.nan)  # for the kernel to choose
            if extended:
                shifts[: len(slots)] = _nearest_zero(block[kept])
            table = table_of([block])
            fit_targets(
                features, table, shifts, job._replace(slots=slots), counts, extended or None
            )

    nanoseconds = X.rows * padded(X.features + 1) / 8 + X.features**3 / 10 + 30
    nanoseconds += _constraints_cost(X, options, targets=1)
    edges = split(len(chosen), nanoseconds * (10 if extended else 1), BLOCK_WIDTH * job.batch_size)
    run_blocks(task, edges)

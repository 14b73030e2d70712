"""An instrumented fit of a joint source: reduce its rows, a chunk of the targets at a time."""

from functools import partial

import numpy as np

from .._passes.reduce import is_small
from .._problem.options import Options
from .._solvers.direct.outcome import side_by_side
from .._solvers.direct.solve import moments_of
from .._source.design import Design
from .._source.source import Source
from .._source.subsets import split_targets
from .two_stage import TwoStage, solve_two_stage


def _solve_chunk(design: Design, source: Source, options: Options) -> TwoStage:
    moments = moments_of(source, extended=options.precision == "extended" or is_small(source))
    return solve_two_stage(moments, partial(moments_of, source, extended=True), design, options)


def join_chunks(chunks: list[TwoStage]) -> TwoStage:
    """From a result for each chunk of the targets."""
    first = chunks[0]
    record = side_by_side([chunk.record for chunk in chunks])
    record["residual_slopes"] = np.hstack([chunk.record["residual_slopes"] for chunk in chunks])
    verdict = first.verdict
    for chunk in chunks:
        verdict |= chunk.verdict
    copies_target = any(chunk.copies_target for chunk in chunks)
    return first._replace(record=record, verdict=verdict, copies_target=copies_target)


def solve_instrumented(design: Design, source: Source, options: Options) -> TwoStage:
    return join_chunks([_solve_chunk(design, chunk, options) for chunk in split_targets(source)])

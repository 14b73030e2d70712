"""An instrumented fit of a joint source: reduce its rows, a chunk of the targets at a time."""

from dataclasses import replace
from functools import partial, reduce
from operator import or_

from .._frozen import side_by_side
from .._passes.reduce import is_small
from .._problem.options import Options
from .._solvers.direct.solve import moments_of
from .._source.design import Design
from .._source.source import Source
from .._source.subsets import split_targets
from .result import TwoStage
from .two_stage import solve_two_stage


def _solve_chunk(design: Design, source: Source, options: Options) -> TwoStage:
    moments = moments_of(source, extended=options.precision == "extended" or is_small(source))
    return solve_two_stage(moments, partial(moments_of, source, extended=True), design, options)


def join_chunks(chunks: list[TwoStage]) -> TwoStage:
    """From a result for each chunk of the targets."""
    verdict = reduce(or_, (chunk.verdict for chunk in chunks))
    copies_target = any(chunk.copies_target for chunk in chunks)
    return replace(side_by_side(chunks), verdict=verdict, copies_target=copies_target)


def solve_instrumented(design: Design, source: Source, options: Options) -> TwoStage:
    return join_chunks([_solve_chunk(design, chunk, options) for chunk in split_targets(source)])

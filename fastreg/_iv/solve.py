"""Fit with instruments, a chunk of the targets at a time, and warn of what was found."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import or_

import numpy as np

from .._effects.absorb import Within, absorb, warn_of_absorbed
from .._effects.counting import EffectCounts
from .._effects.reading import PanelData
from .._errors import (
    AccuracyWarning,
    CollinearityError,
    CollinearityWarning,
    FastregWarning,
    listing,
    warn,
)
from .._frozen import side_by_side
from .._moments.parts import DirectParts
from .._moments.promise import Verdict
from .._moments.within import absorbed_features, without_data_rounding
from .._problem.options import Options
from .._solvers.direct.precision import moments_of, raise_precision, starts_extended
from .._source.design import Design, Instruments
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array
from .result import TwoStage
from .two_stage import solve_two_stage


def solve_instrumented(design: Design, source: Source, options: Options) -> TwoStage:
    chunks = []
    for chunk in split_targets(source):
        moments = moments_of(chunk, starts_extended(chunk, options))
        reduce_precisely = partial(moments_of, chunk, extended=True)
        chunks.append(solve_two_stage(moments, reduce_precisely, design, options))
    return _join_and_warn(design, options, chunks)


def solve_absorbed_iv(data: PanelData, options: Options) -> tuple[Design, TwoStage]:
    """Both stages, on the within moments."""
    centred = options._replace(intercept=True)  # the effects span one

    def absorbed_in(within: Within) -> Array:
        return np.flatnonzero(absorbed_features(within.moments)[: data.design.layout.features])

    def levels(within: Within, spent: int) -> Iterator[TwoStage]:
        found = solve_two_stage(within.moments, within.refine, data.design, centred, spent)
        yield found
        dropped = np.setdiff1d(found.dropped, absorbed_in(within))
        dependent = len(dropped) or len(found.redundant_instruments)
        if found.verdict & Verdict.INEXACT and not dependent:
            sharper = without_data_rounding(within.moments, within.total)
            yield solve_two_stage(sharper, within.refine, data.design, centred, spent)

    def solve(within: Within, counts: EffectCounts) -> tuple[tuple[TwoStage, Array], DirectParts]:
        found = raise_precision(levels(within, counts.singletons + counts.parameters - 1))
        absorbed = absorbed_in(within)
        tied = np.setdiff1d(found.tied, absorbed)
        found.direct.covariance.identified[0] |= not len(tied)
        kept = found.kept - counts.singletons
        first_stage = replace(
            found.first_stage,
            sargan=found.first_stage.sargan * (kept / found.kept),
            # The effects take their part of the residuals, which with two rows a level is half.
            sargan_scale=1 - (counts.parameters - 1) / kept,
        )
        found = replace(
            found,
            first_stage=first_stage,
            kept=kept,
            verdict=found.verdict if len(tied) else found.verdict & ~Verdict.REDUNDANT,
            tied=tied,
            dropped=np.setdiff1d(found.dropped, absorbed),
        )
        return (found, absorbed), found.direct

    design, solutions, results = absorb(data, options, solve)
    chunks = [
        replace(found, direct=result.direct, effects=result.effects)
        for (found, _), result in zip(solutions, results, strict=True)
    ]
    warn_of_absorbed(design, options, features=solutions[-1][1])
    return design, _join_and_warn(design, options, chunks)


def _join_and_warn(design: Design, options: Options, chunks: list[TwoStage]) -> TwoStage:
    verdict = reduce(or_, (chunk.verdict for chunk in chunks))
    copies_target = any(chunk.copies_target for chunk in chunks)
    found = replace(side_by_side(chunks), verdict=verdict, copies_target=copies_target)
    _warn_of_two_stage(design, options, found)
    return found


def _describe_redundant(design: Design, instruments: Instruments, found: TwoStage) -> str:
    names = listing([instruments.names[j] for j in found.redundant_instruments])
    others = "the effects, the exogenous features" if design.absorbed else "the exogenous features"
    return f"Redundant instruments add nothing to {others} and the earlier ones: {names}"


def _unidentified(design: Design, instruments: Instruments, found: TwoStage) -> ValueError:
    lost = [j for j in instruments.endogenous if j in found.tied] or instruments.endogenous
    names = listing([design.layout.names[j] for j in lost])
    redundant = ""
    if len(found.redundant_instruments):
        redundant = f" {_describe_redundant(design, instruments, found)}."
    return ValueError(
        f"There are too few useful instruments to identify the slopes of {names}: what they "
        f"predict is, to rounding, constant or linearly dependent on the other features."
        f"{redundant} Each endogenous feature needs an instrument that moves it apart from the "
        "rest."
    )


def _warn_of_redundant_instruments(
    design: Design, instruments: Instruments, options: Options, found: TwoStage
) -> None:
    problem = _describe_redundant(design, instruments, found)
    cure = "Remove them. The exogenous features are instruments already."
    if options.collinear == "raise":
        raise CollinearityError(f"{problem}. {cure}")
    warn(f"{problem}. They do not count, and change no result. {cure}", CollinearityWarning)


def _warn_of_redundant_features(design: Design, options: Options, found: TwoStage) -> None:
    names = design.layout.names
    tied = listing([names[j] for j in found.tied])
    problem = f"The features {tied} are redundant: they are linearly dependent"
    if len(found.tied) == 1:
        nature = "constant" if design.intercept else "zero"
        problem = f"The feature {tied} is redundant: it is {nature}"
    if options.collinear == "raise":
        raise CollinearityError(f'{problem}. Remove some, or pass collinear="min_norm".')
    done = 'The slopes are the smallest that fit. Remove some, or pass collinear="drop".'
    if options.collinear == "drop":
        done = f"Dropped, with slope 0: {listing([names[j] for j in found.dropped])}."
    warn(f"{problem}. {done}", CollinearityWarning)


def _warn_of_copied(names: list[str], rows_to_spare: bool) -> None:
    cure = "Leave endogenous features out of the instruments."
    if not rows_to_spare:
        cure = "Use fewer instruments: the first stage has a parameter for every row."
    warn(
        f"The instruments predict {listing(names)} exactly, so they correct nothing. {cure}",
        FastregWarning,
    )


def _warn_of_two_stage(design: Design, options: Options, found: TwoStage) -> None:
    """The warning of weak instruments is the caller's, which knows the kind of errors."""
    instruments = design.instruments
    assert instruments is not None
    if found.unidentified:
        raise _unidentified(design, instruments, found)
    if found.verdict & Verdict.REDUNDANT:
        _warn_of_redundant_features(design, options, found)
    if len(found.redundant_instruments):
        _warn_of_redundant_instruments(design, instruments, options, found)
    if found.verdict & Verdict.INEXACT:
        warn(
            "The instruments, or the features as they predict them, are so nearly redundant that "
            "the slopes may have under ten digits. Centre or remove the nearly redundant ones.",
            AccuracyWarning,
        )
    rows_to_spare = found.direct.covariance.freedom(found.kept) > found.first_stage.sargan_df
    copied = found.copied if rows_to_spare else instruments.endogenous
    if len(copied):
        _warn_of_copied([design.layout.names[j] for j in copied], rows_to_spare)
    if found.copies_target and rows_to_spare:
        warn(
            "The instruments predict the target exactly, so they cannot be free of its errors. "
            "Leave the target out of the instruments.",
            FastregWarning,
        )

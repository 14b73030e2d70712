"""Two-stage least squares with absorbed effects: both stages, on the within moments."""

from dataclasses import replace

import numpy as np

from .._effects.absorb import Absorption
from .._effects.messages import warn_of_absorbed
from .._effects.reading import PanelData
from .._effects.swamping import solve_unswamped
from .._moments.promise import Verdict
from .._moments.within import absorbed_features, without_data_rounding
from .._problem.options import Options
from .._source.design import Design
from .messages import warn_of_two_stage
from .result import TwoStage
from .solve import join_chunks
from .two_stage import solve_two_stage


def _solve(data: PanelData, options: Options) -> TwoStage:
    design = data.design
    absorption = Absorption(data)
    census = absorption.census
    spent = census.singletons + census.parameters - 1
    centred = options._replace(intercept=True)
    chunks = []
    for within in absorption.chunks():
        if options.precision == "extended":
            within.refine()
        found = solve_two_stage(within.moments, within.refine, design, centred, spent)
        absorbed = np.flatnonzero(absorbed_features(within.moments)[: design.layout.features])
        dependent = len(np.setdiff1d(found.dropped, absorbed)) or len(found.redundant_instruments)
        if found.verdict & Verdict.INEXACT and not dependent:
            sharper = without_data_rounding(within.moments, within.total)
            found = solve_two_stage(sharper, within.refine, design, centred, spent)
        tied = np.setdiff1d(found.tied, absorbed)
        found.direct.covariance.identified[0] |= not len(tied)
        result = absorption.result(within, found.direct)
        first_stage = replace(
            found.first_stage,
            sargan=found.first_stage.sargan * (result.kept / found.kept),
            # The effects take their part of the residuals, which with two rows a level is half.
            sargan_scale=1 - (census.parameters - 1) / result.kept,
        )
        chunks.append(
            replace(
                found,
                direct=result.direct,
                effects=result.effects,
                first_stage=first_stage,
                kept=result.kept,
                verdict=found.verdict if len(tied) else found.verdict & ~Verdict.REDUNDANT,
                tied=tied,
                dropped=np.setdiff1d(found.dropped, absorbed),
            )
        )
    warn_of_absorbed(design, options, absorbed)
    found = join_chunks(chunks)
    warn_of_two_stage(design, options, found)
    return found


def solve_absorbed_iv(data: PanelData, options: Options) -> tuple[Design, TwoStage]:
    return solve_unswamped(_solve, data, options)

"""Two-stage least squares with absorbed effects: both stages, on the within moments."""

import numpy as np

from .._effects.absorb import Absorption
from .._effects.messages import tell_absorbed
from .._effects.reading import PanelData
from .._effects.swamping import fit_unswamped
from .._moments.promise import Verdict
from .._moments.within import absorbed_features, without_blur
from .._problem.options import Options
from .._results.fit import Fit
from .messages import tell_and_fit
from .solve import join_chunks
from .two_stage import solve_two_stage


def _fit(data: PanelData, options: Options) -> Fit:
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
            sharper = without_blur(within.moments, within.total)
            found = solve_two_stage(sharper, within.refine, design, centred, spent)
        tied = np.setdiff1d(found.tied, absorbed)
        kept = found.kept - census.singletons
        found.record["sargan"] *= kept / found.kept
        # The effects take their part of the residuals, which with two rows a level is half.
        found.record["sargan_share"] = 1 - (census.parameters - 1) / kept
        found.record["identified"][0] |= not len(tied)
        chunks.append(
            found._replace(
                record=absorption.record(within, found.record),
                kept=kept,
                verdict=found.verdict if len(tied) else found.verdict & ~Verdict.REDUNDANT,
                tied=tied,
                dropped=np.setdiff1d(found.dropped, absorbed),
            )
        )
    tell_absorbed(design, options, absorbed)
    return tell_and_fit(design, options, join_chunks(chunks))


def fit_absorbed_iv(data: PanelData, options: Options) -> Fit:
    return fit_unswamped(_fit, data, options)

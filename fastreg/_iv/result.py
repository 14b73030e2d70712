"""What an instrumented fit says of its instruments."""

import numpy as np

from .._errors import AccuracyWarning, WeakInstrumentWarning, listing, warn
from .._results.inference.classical import Inference
from .._results.tested import Tested
from .._source.design import Design
from .._types import Array, Record

WEAK = 10  # Staiger and Stock's rule of thumb for the first stage's F
_SINGULAR = (
    "the robust covariance of the instruments' slopes cannot bear the test, as happens with no "
    "more clusters than instruments, with few clusters in one of two ways, with long lags, or with "
    "an instrument that rests on one row or cluster"
)


def _own(record: Record, name: str) -> Array:
    """A test with the fit's own kind of errors."""
    return record[f"robust_{name}" if f"robust_{name}" in record else name]


def _lost(record: Record, name: str) -> Array:
    """Mark what only classical errors can give, although the record has all that others need."""
    return np.isnan(_own(record, name)) & ~np.isnan(record[name]) & ("first_whitener" in record)


def first_stage_f(design: Design, record: Record) -> dict[str, float]:
    assert design.instruments is not None
    names = [design.layout.names[j] for j in design.instruments.endogenous]
    return dict(zip(names, _own(record, "first_stage_f").tolist(), strict=True))


def _sargan_pvalues(record: Record) -> Array:
    from scipy.special import chdtrc

    share = record.get("robust_sargan_share", record.get("sargan_share", 1.0))
    return chdtrc(record["sargan_df"], _own(record, "sargan") * share)


def sargan(design: Design, record: Record) -> Tested:
    statistic = design.mirror(_own(record, "sargan"))
    return Tested(statistic, design.mirror(_sargan_pvalues(record)), int(record["sargan_df"]))


def figures(design: Design, record: Record) -> dict[str, Array]:
    """For the head of a summary, with an entry for each target."""
    shown = {
        f"first-stage F ({name if name.isprintable() else repr(name)})": np.full_like(
            record["r2"], f
        )
        for name, f in first_stage_f(design, record).items()
    }
    return shown | {"Sargan": _own(record, "sargan"), "Sargan p": _sargan_pvalues(record)}


def notes(inference: Inference, t: int) -> list[str]:
    """Why a figure is NaN, for one target's summary."""
    record = inference.record
    lines = ["AIC and BIC are NaN: a fit with instruments maximises no likelihood."]
    plain = inference.meat is None and len(record["first_stage_f"]) == 1
    if "first_whitener" not in record and not plain:
        lines.append(
            "The file lacks what robust or conditional tests of the instruments need. Any that are "
            "not NaN are classical, and judge each feature alone. Fit again."
        )
    if inference.freedom <= record["sargan_df"]:
        cause = "that stage has no residual degrees of freedom"
        return [*lines, f"The first stage's F and Sargan are NaN: {cause}."]
    if np.isnan(record["first_stage_f"]).any():
        lines.append("A first-stage F is NaN: its feature is redundant.")
    if _lost(record, "first_stage_f").any():
        lines.append(f"A first-stage F is NaN: {_SINGULAR}.")
    if not record["sargan_df"]:
        lines.append("Sargan is NaN: it needs more instruments than endogenous features.")
    elif np.isnan(record["sargan"][t]):
        lines.append("Sargan is NaN: the residuals are all 0.")
    elif _lost(record, "sargan")[t]:
        lines.append(f"Sargan is NaN: {_SINGULAR}.")
    return lines


def warn_of_tests(design: Design, record: Record) -> None:
    """Of weak instruments, and of tests that the fit's kind of errors cannot give."""
    if design.instruments is None:
        return
    strengths = first_stage_f(design, record)
    weak = {name: f for name, f in strengths.items() if f < WEAK}
    if weak:
        kind = "robust " * ("meat" in record) + "conditional " * (len(strengths) > 1)
        cure = "Find stronger instruments, or leave out the weakest."
        if len(strengths) > 1:
            cure = "Each endogenous feature needs an instrument that moves it apart from the rest."
        warn(
            f"The instruments are weak for {listing(list(weak))}: the first stage's {kind}F is "
            f"{'as low as ' * (len(weak) > 1)}{min(weak.values()):.3g}, under {WEAK}. The slopes "
            f"may be biased and their tests misleading. {cure}",
            WeakInstrumentWarning,
        )
    lost = [name for name in ("first_stage_f", "sargan") if _lost(record, name).any()]
    if lost:
        warn(
            f"The instruments cannot be judged by {' or '.join(lost)}, which is NaN: {_SINGULAR}. "
            "Use fewer instruments, more clusters, one way of clustering, or shorter lags.",
            AccuracyWarning,
        )

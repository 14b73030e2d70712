"""The one place that turns what two-stage least squares found into warnings and errors."""

from .._errors import (
    AccuracyWarning,
    CollinearityError,
    CollinearityWarning,
    FastregWarning,
    listing,
    warn,
)
from .._moments.promise import Verdict
from .._problem.options import Options
from .._source.design import Design, Instruments
from .result import TwoStage


def _idle_instruments(design: Design, instruments: Instruments, found: TwoStage) -> str:
    names = listing([instruments.names[j] for j in found.redundant_instruments])
    others = "the effects, the exogenous features" if design.absorbed else "the exogenous features"
    return f"Redundant instruments add nothing to {others} and the earlier ones: {names}"


def _unidentified(design: Design, instruments: Instruments, found: TwoStage) -> ValueError:
    lost = [j for j in instruments.endogenous if j in found.tied] or instruments.endogenous
    names = listing([design.layout.names[j] for j in lost])
    idle = ""
    if len(found.redundant_instruments):
        idle = f" {_idle_instruments(design, instruments, found)}."
    return ValueError(
        f"There are too few useful instruments to identify the slopes of {names}: what they "
        f"predict is, to rounding, constant or linearly dependent on the other features.{idle} "
        "Each endogenous feature needs an instrument that moves it apart from the rest."
    )


def _warn_of_redundant_instruments(
    design: Design, instruments: Instruments, options: Options, found: TwoStage
) -> None:
    problem = _idle_instruments(design, instruments, found)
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


def warn_of_two_stage(design: Design, options: Options, found: TwoStage) -> None:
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

"""What a fit with absorbed effects has to say of them."""

from collections.abc import Sequence

from .._data.panel import EffectSet
from .._errors import AccuracyWarning, CollinearityError, CollinearityWarning, listing, warn
from .._problem.options import Options
from .._source.design import Design
from .._types import Array

INEXACT_CURE = "Remove those that the effects and the other features nearly explain."


def only_singletons(sets: Sequence[EffectSet]) -> ValueError:
    return ValueError(
        f"The effects of {listing([item.name for item in sets])} fit every row exactly, since each "
        "row has a level to itself or is left so by such rows. Nothing remains to find the slopes "
        "from. Absorb coarser keys."
    )


def extreme_units() -> ValueError:
    return ValueError(
        "A feature's units are too extreme to standardise l2 by, with absorb= and also l1, bounds "
        "or sum_to. Rescale it to between 1e-100 and 1e100."
    )


def warn_of_uneven_weights() -> None:
    warn(
        "The weights differ so widely that the effects which only light rows determine, and those "
        "rows' predictions, may have few digits. Give the lightest rows the weight 0, or more.",
        AccuracyWarning,
    )


def warn_of_absorbed(design: Design, options: Options, features: Array) -> None:
    """``features`` has the places of those that the effects explain."""
    if not len(features):
        return
    names = listing([design.layout.names[j] for j in features])
    sets = listing([item.name for item in design.absorbed])
    found = f"The effects of {sets} absorb {names}: nothing is left to find a slope from"
    if options.collinear == "raise":
        raise CollinearityError(f"{found}. Remove such features, or absorb less.")
    done = "Such a feature gets the slope 0, and no standard error"
    if options.constraints.bounds is not None or options.constraints.sum_to is not None:
        done = "Only the bounds, the sum and any penalty settle such a feature's slope"
    warn(f"{found}. {done}. Remove it, or absorb less.", CollinearityWarning)

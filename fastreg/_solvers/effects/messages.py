"""What a fit with absorbed effects has to say of them."""

from collections.abc import Sequence

from ..._errors import CollinearityError, CollinearityWarning, listing, warn
from ..._inputs.design import Design
from ..._inputs.options import Options
from ..._inputs.panel import EffectSet
from ..._types import Array

INEXACT_CURE = "Remove those that the effects and the other features nearly explain."


def only_singletons(sets: Sequence[EffectSet]) -> ValueError:
    return ValueError(
        f"The effects of {listing([item.name for item in sets])} fit every row exactly, since each "
        "row has a level to itself or is left so by such rows. Nothing remains to find the slopes "
        "from. Absorb coarser keys."
    )


def tell_absorbed(design: Design, options: Options, features: Array) -> None:
    """``features`` has the places of those that the effects explain."""
    if not len(features):
        return
    names = listing([design.layout.names[j] for j in features])
    sets = listing([item.name for item in design.absorbed])
    found = f"The effects of {sets} absorb {names}: nothing is left to find a slope from"
    if options.collinear == "raise":
        raise CollinearityError(f"{found}. Remove such features, or absorb less.")
    warn(
        f"{found}. Such a feature gets the slope 0, and no standard error. Remove it, or absorb "
        "less.",
        CollinearityWarning,
    )

"""Conjugate gradients for ``fit``, where the direct solver is too large or much dearer."""

from .._errors import MEMORY_LIMIT, AccuracyWarning, CollinearityWarning, gibibytes, listing, warn
from .._problem.options import Options
from .._source.design import Design
from .._source.source import Source
from .costs import EXPECTED_EPOCHS, direct_cost, direct_size, sweep_cost
from .descent.certified import Certified, iterate_to_promise
from .descent.descended import Descended
from .descent.schedule import Schedule

_RESOLVABLE = 3000  # features past which resolving a redundancy would take minutes
_MOST_EPOCHS = 10_000
# How many times dearer the direct solver may be. Without ridge it has more to offer: standard
# errors, and a verdict on redundancy.
_WITH_RIDGE = 3
_WITHOUT_RIDGE = 8


def _warn_of_redundancy(design: Design, found: Certified) -> None:
    names = [design.layout.names[j] for j in found.tied]
    if not names:
        return
    problem = f"The features {listing(names)} are redundant: they are linearly dependent"
    if len(names) == 1:
        kind = "constant" if design.intercept else "zero"
        problem = f"The feature {listing(names)} is redundant: it is {kind}"
    done = " The slopes are the smallest that fit." if found.descended.converged else ""
    warn(f"{problem}.{done} Remove some, or add l2=.", CollinearityWarning)


def _iterate_to_the_end(design: Design, source: Source, options: Options) -> Descended:
    """For problems that the direct solver has no room for."""
    schedule = Schedule(epochs=max(_MOST_EPOCHS, source.features))
    found = iterate_to_promise(source, options, schedule, resolve=True)
    assert found is not None
    _warn_of_redundancy(design, found)
    if not found.descended.converged:
        bound = f" Their relative error is under {found.error:.0e}." if found.error < 0.1 else ""
        warn(
            "The features are so nearly redundant that the slopes may have under ten digits after "
            f"{found.descended.epochs:,} epochs, and the direct solver would need "
            f"{gibibytes(direct_size(source))} of memory.{bound} Centre or remove the nearly "
            "redundant features, or pass a larger l2=.",
            AccuracyWarning,
        )
    return found.descended


def iterate_if_better(design: Design, source: Source, options: Options) -> Descended | None:
    """None if the direct solver should do it after all."""
    if direct_size(source) > MEMORY_LIMIT:
        return _iterate_to_the_end(design, source, options)
    if source.features >= source.rows and not options.ridge:
        return None  # only that one finds the smallest slopes
    sweeps = direct_cost(source) / sweep_cost(source)
    if sweeps <= EXPECTED_EPOCHS * (_WITH_RIDGE if options.ridge else _WITHOUT_RIDGE):
        return None
    # Giving up at the direct solver's cost wastes at most that much.
    schedule = Schedule(epochs=int(min(sweeps, _MOST_EPOCHS)), hurried=True)
    resolve = source.features > _RESOLVABLE
    found = iterate_to_promise(source, options, schedule, resolve)
    if found is None:
        return None
    _warn_of_redundancy(design, found)
    return found.descended

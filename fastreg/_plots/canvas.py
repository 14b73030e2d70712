"""What the pictures share."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from .._types import Array

MOST_LABELS = 10


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not hasattr(ax, "plot"):
        raise TypeError(
            f"ax must be one Matplotlib Axes; got {type(ax).__name__}. Pass other options by name."
        )
    return ax


def legend(ax: Axes, artists: Sequence[Artist], labels: Sequence[str]) -> None:
    """Labels stay text: a dollar sign starts no formula, and an underscore hides nothing."""
    box = ax.legend(artists, ["?"] * len(artists), fontsize="small")
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def by_target(label: str, targets: Sequence[str] | None) -> list[str]:
    return [f"{label}: {target}" for target in targets] if targets else [label]


def scatter(ax: Axes, x: Array, y: Array, points: int, growth: Array | float = 1.0) -> Artist:
    """Dots that suit a picture of so many ``points`` in all, with ``growth`` times the area."""
    crowded = points > 2000
    size = 4 if crowded else 20
    alpha = 0.25 if crowded else 0.8
    return ax.scatter(x, y, s=size * growth, alpha=alpha, linewidths=0, rasterized=crowded)

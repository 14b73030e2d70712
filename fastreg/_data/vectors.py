"""Read a column of vectors, such as embeddings, as a column for each of their entries."""

from collections.abc import Hashable

from .arrays import ArrayColumns
from .columns import Columns, check_unique
from .native_arrow import ArrowColumns
from .native_polars import PolarsColumns
from .picked import Pick, PickedColumns


def spread_vectors(frame: ArrowColumns | PolarsColumns) -> Columns:
    """A series of vectors is a matrix. In a frame, those of ``v`` are ``v[0]``, ``v[1]``, ..."""
    matrices = frame.vectors()
    if not matrices:
        return frame
    spread: Columns
    if frame.by_name:
        picks = []
        labels: list[Hashable] = []
        for j, label in enumerate(frame.labels or ()):
            if j not in matrices:
                picks.append(Pick(frame, j))
                labels.append(label)
                continue
            entries = ArrayColumns(matrices[j], frame.where(j))
            picks += [Pick(entries, place) for place in range(entries.shape[1])]
            labels += [f"{label}[{place}]" for place in range(entries.shape[1])]
        check_unique(labels, frame.argument)
        spread = PickedColumns(picks, frame.argument, labels, by_name=True)
    else:
        spread = ArrayColumns(matrices[0], frame.argument)
    spread.backend = frame.backend
    return spread

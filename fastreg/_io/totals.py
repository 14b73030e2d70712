"""An accumulator's rows, as its file holds them."""

from collections.abc import Sequence

import numpy as np

from .._batches.keys import with_numpy_times
from .._batches.panel_totals import AnyTotal, PanelTotal
from .._batches.pooling import LevelMeans
from .._batches.totals import Total
from .._data.panel import EffectSet
from .._moments.moments import RECORD_SHAPES, Moments
from .._source.design import Design
from .._source.subsets import chunk_ranges
from .._types import Json
from . import storage


def _encode_chunks(chunks: Sequence[Moments]) -> Json:
    arrays = [storage.encode_arrays(moments.to_record()) for moments in chunks]
    return arrays if len(arrays) > 1 else next(iter(arrays), None)


def encode_total(total: AnyTotal) -> dict[str, Json]:
    if isinstance(total, Total):
        design = total.design and storage.encode_design(total.design)
        return {"design": design, "arrays": _encode_chunks(total.chunks)}
    total = total.pooled()
    (table,) = total.tables
    assert total.design is not None
    keys = EffectSet(total.name, with_numpy_times(table.keys.levels), kinds=table.keys.kinds)
    means = np.concatenate(table.means, axis=2)
    levels = {"counts": table.counts, "weights": table.weights, "means": means}
    return {
        "design": storage.encode_design(total.design._replace(absorbed=(keys,))),
        "arrays": _encode_chunks(total.plain.chunks),
        "within": _encode_chunks(total.remainders),
        "levels": storage.encode_arrays(levels),
    }


def _decode_moments(arrays: Json, features: int, targets: int) -> Moments:
    size = features + targets + 1
    sizes = {"2": 2, "3": 3, "c": size, "t": size * (size + 1) // 2}
    return Moments.from_record(storage.decode_arrays(arrays, RECORD_SHAPES, **sizes), features)


def _decode_chunks(arrays: Json, design: Design) -> tuple[Moments, ...]:
    n = design.layout.features
    ranges = chunk_ranges(n, len(design.targets or "y"))
    if isinstance(arrays, list):
        pairs = zip(arrays, ranges, strict=True)
        return tuple(_decode_moments(chunk, n, len(targets)) for chunk, targets in pairs)
    whole = _decode_moments(arrays, n, ranges[-1].stop)  # version 1 holds any number in one
    return tuple(whole.select(np.arange(n), n + np.array(targets)) for targets in ranges)


def _decode_table(arrays: Json, keys: EffectSet, plain: Total) -> LevelMeans:
    edges = np.cumsum([moments.columns for moments in plain.chunks])
    sizes = {"2": 2, "l": len(keys.levels), "c": int(edges[-1])}
    found = storage.decode_arrays(arrays, {"counts": "l", "weights": "l", "means": "2lc"}, **sizes)
    if found["counts"].min() < 1 or found["counts"].sum() != plain.rows:
        raise ValueError("the levels' counts do not fit the rows")
    means = tuple(map(np.ascontiguousarray, np.split(found["means"], edges[:-1], axis=2)))
    return LevelMeans(keys, found["counts"].astype(np.int64), found["weights"], means)


def decode_total(content: Json) -> AnyTotal:
    if content["design"] is None:
        return Total()
    design = storage.decode_design(content["design"])
    plain = Total(design._replace(absorbed=()), _decode_chunks(content["arrays"], design))
    if not design.absorbed:
        return plain
    (keys,) = design.absorbed
    table = _decode_table(content["levels"], keys, plain)
    return PanelTotal(keys.name, plain, _decode_chunks(content["within"], design), (table,))

"""An `Accumulator` in a file: its settings, and the moments of its rows."""

from collections.abc import Sequence

import numpy as np

from .._batches.panel_totals import AnyTotal, PanelTotal
from .._batches.pooling import LevelMeans
from .._batches.totals import Total
from .._data.labels import with_numpy_times
from .._data.panel import EffectSet
from .._moments.moments import Moments
from .._problem.options import Bounds, NamedBounds, Options
from .._source.design import Design
from .._source.source import Coordinates
from .._source.subsets import chunk_ranges
from .._terms.expansions import Expansion, OneHot, Polynomial, Powers
from .._terms.formulas.syntax import Factor, Side
from .._terms.formulas.terms import Terms
from .._types import Json
from .design import decode_design, encode_design
from .storage import decode_arrays, encode_arrays

# Axes: c the features, the targets and a constant; t the cells of their triangle.
_MOMENTS = {"products": "2t", "affine": "3c", "count": "", "log_weight": "", "roundoff": ""}
_EXPANSIONS: dict[str, tuple[str, ...]] = {
    "Polynomial": ("degree", "columns", "interactions"),
    "Powers": ("exponents", "columns"),
    "OneHot": ("column", "levels", "base"),
}


def _encode_expansion(expansion: Expansion) -> dict[str, Json]:
    if isinstance(expansion, Terms):  # with its parse, so that loading needs no parser
        return {"kind": "Terms", "formula": expansion.formula, "side": expansion._side}
    kind = type(expansion).__name__
    return {"kind": kind} | {name: getattr(expansion, name) for name in _EXPANSIONS[kind]}


def _decode_expansion(kind: str, **fields: Json) -> Expansion:
    if kind == "Terms":
        products, intercept = fields["side"]
        products = tuple(tuple(Factor(*factor) for factor in product) for product in products)
        return Terms._of(str(fields["formula"]), Side(products, bool(intercept)))
    if kind == "Powers":
        return Powers(*fields.pop("exponents"), **fields)
    return {"Polynomial": Polynomial, "OneHot": OneHot}[kind](**fields)


def _encode_bounds(bounds: Bounds | NamedBounds | None) -> Json:
    """An open end is None."""
    if bounds is None:
        return None
    if not isinstance(bounds, Bounds):
        return {name: _encode_bounds(pair) for name, pair in bounds.items()}
    return [np.where(np.isfinite(end), end, np.array(None)).tolist() for end in bounds]


def plain_settings(options: Options) -> dict[str, Json]:
    """The keywords of `Accumulator`, as values that compare with ``==``."""
    return {
        "intercept": options.intercept,
        "l2": np.asarray(options.l2).tolist(),
        "standardize": options.standardize,
        "expand": options.expand,
        "missing": options.missing,
        "collinear": options.collinear,
        "precision": options.precision,
        "l1": np.asarray(options.constraints.l1).tolist(),
        "bounds": _encode_bounds(options.constraints.bounds),
        "sum_to": options.constraints.sum_to,
    }


def _encode_settings(options: Options, absorb: str | None) -> dict[str, Json]:
    settings = plain_settings(options) | {"expand": list(map(_encode_expansion, options.expand))}
    return settings if absorb is None else settings | {"absorb": absorb}


def _decode_settings(settings: Json) -> dict[str, Json]:
    expand = [_decode_expansion(**fields) for fields in settings["expand"]]
    bounds = settings["bounds"]
    if isinstance(bounds, list):  # the two ends, which must not pass for two features' pairs
        bounds = Bounds(*bounds)
    return dict(settings, expand=expand, bounds=bounds)


def _encode_moments(moments: Moments) -> Json:
    rows, columns = np.tril_indices(moments.columns + 1)
    return encode_arrays(
        {
            "products": moments.products[:, rows, columns],
            "affine": np.array([*moments.coordinates, moments.noise]),
            "count": moments.count,
            "log_weight": moments.log_weight,
            "roundoff": moments.roundoff,
        }
    )


def _decode_moments(encoded: Json, features: int, targets: int) -> Moments:
    size = features + targets + 1
    sizes = {"2": 2, "3": 3, "c": size, "t": size * (size + 1) // 2}
    arrays = decode_arrays(encoded, _MOMENTS, **sizes)
    shift, scale, noise = arrays["affine"]
    products = np.zeros((2, size, size))
    rows, columns = np.tril_indices(size)
    products[:, rows, columns] = arrays["products"]
    return Moments(
        products,
        Coordinates(shift, scale),
        noise,
        features,
        int(arrays["count"]),
        float(arrays["log_weight"]),
        float(arrays["roundoff"]),
    )


def _encode_chunks(chunks: Sequence[Moments]) -> Json:
    encoded = list(map(_encode_moments, chunks))
    return encoded if len(encoded) > 1 else next(iter(encoded), None)


def _decode_chunks(encoded: Json, design: Design) -> tuple[Moments, ...]:
    n = design.layout.features
    ranges = chunk_ranges(n, len(design.targets or "y"))
    pairs = zip(encoded if len(ranges) > 1 else [encoded], ranges, strict=True)
    return tuple(_decode_moments(chunk, n, len(targets)) for chunk, targets in pairs)


def _encode_total(total: AnyTotal) -> dict[str, Json]:
    if isinstance(total, Total):
        design = total.design and encode_design(total.design)
        return {"design": design, "arrays": _encode_chunks(total.chunks)}
    total = total.pooled()
    (table,) = total.tables
    assert total.design is not None
    keys = EffectSet(total.name, with_numpy_times(table.keys.levels), kinds=table.keys.kinds)
    means = np.concatenate(table.means, axis=2)
    levels = {"counts": table.counts, "weights": table.weights, "means": means}
    return {
        "design": encode_design(total.design._replace(absorbed=(keys,))),
        "arrays": _encode_chunks(total.plain.chunks),
        "within": _encode_chunks(total.remainders),
        "levels": encode_arrays(levels),
    }


def _decode_levels(arrays: Json, keys: EffectSet, plain: Total) -> LevelMeans:
    edges = np.cumsum([moments.columns for moments in plain.chunks])
    sizes = {"2": 2, "l": len(keys.levels), "c": int(edges[-1])}
    found = decode_arrays(arrays, {"counts": "l", "weights": "l", "means": "2lc"}, **sizes)
    if found["counts"].min() < 1 or found["counts"].sum() != plain.rows:
        raise ValueError("the levels' counts do not fit the rows")
    means = tuple(map(np.ascontiguousarray, np.split(found["means"], edges[:-1], axis=2)))
    return LevelMeans(keys, found["counts"].astype(np.int64), found["weights"], means)


def _decode_total(content: Json) -> AnyTotal:
    if content["design"] is None:
        return Total()
    design = decode_design(content["design"])
    plain = Total(design._replace(absorbed=()), _decode_chunks(content["arrays"], design))
    if not design.absorbed:
        return plain
    (keys,) = design.absorbed
    table = _decode_levels(content["levels"], keys, plain)
    return PanelTotal(keys.name, plain, _decode_chunks(content["within"], design), (table,))


def encode_accumulator(options: Options, absorb: str | None, total: AnyTotal) -> dict[str, Json]:
    return {"settings": _encode_settings(options, absorb)} | _encode_total(total)


def decode_accumulator(content: Json) -> tuple[dict[str, Json], AnyTotal]:
    """The keywords that make the accumulator, and its rows."""
    return _decode_settings(content["settings"]), _decode_total(content)

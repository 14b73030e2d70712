"""Bring a file's content up to the current version of the format, one version at a time.

Each step edits plain JSON in place, and uses no other part of the package, so that it outlives
any change of the code. A new version adds a step here, and files of that version to tests/files.

Arrays that an earlier version did not keep stay absent. The current format has them as optional.
"""

import re
from collections.abc import Iterator

from .._types import Json

_TIME = re.compile(r"-?\d{4,}-\d\d-\d\d(T[\d:.]+)?")
_DURATION = re.compile(r"(-?\d+ days?, )?\d+:\d\d:\d\d(\.\d+)?")
_PERIOD = re.compile(r"\d{4}(Q\d|-\d\d(-\d\d( [\d:.]+|/[\d-]+)?)?)?")
_ANY_TIME = ["dates or times without a zone", "times with a zone"]


def _layouts(content: Json) -> Iterator[Json]:
    design = content["design"]
    if design is not None:  # as it is in an accumulator without rows
        yield design
        yield from (design[part] for part in ("instruments", "response") if part in design)


def _some_moments(moments: Json, chosen: list[int]) -> Json:
    """The moments of some columns, which are in rising order."""
    size = moments["affine"]["shape"][1]
    affine = moments["affine"]["values"]
    products = moments["products"]["values"]
    triangle = [i * (i + 1) // 2 + j for i in chosen for j in chosen if j <= i]
    halves = (0, size * (size + 1) // 2)
    if len(affine) != 3 * size or len(products) != 2 * halves[1] or chosen[-1] != size - 1:
        raise ValueError("the moments have the wrong shape")
    return moments | {
        "products": {
            "shape": [2, len(triangle)],
            "values": [products[start + place] for start in halves for place in triangle],
        },
        "affine": {
            "shape": [3, len(chosen)],
            "values": [affine[row * size + j] for row in range(3) for j in chosen],
        },
    }


def _chunk_targets(content: Json) -> None:
    """Version 1 has one set of moments, however many targets there are."""
    design = content["design"]
    features = design["width"] if design["terms"] is None else len(design["terms"])
    columns = features + len(design["targets"] or "y")
    size = max(48, features)
    if columns - features <= 2 * size:
        return
    chunks = (range(first, min(first + size, columns)) for first in range(features, columns, size))
    content["arrays"] = [
        _some_moments(content["arrays"], [*range(features), *targets, columns])
        for targets in chunks
    ]


def _from_1_to_2(kind: str, content: Json) -> None:
    for design in _layouts(content):
        design["named_targets"] = False
        design["microsecond_levels"] = True  # see `_casts`
        if kind == "accumulator":
            _chunk_targets(content)
    if kind == "accumulator":
        for expansion in content["settings"]["expand"]:
            if expansion["kind"] == "OneHot":
                expansion["base"] = None


def _add_f_freedom(content: Json) -> None:
    """A robust F test's degrees of freedom. Version 2 does not say how many clusters there were."""
    arrays = content["arrays"]
    residual = max(content["n_samples"] - arrays["rank"]["values"][0], 0)
    freedom = "nan" if content["errors"] == "cluster" else residual
    arrays["f_freedom"] = {"shape": [], "values": [freedom]}


def _from_2_to_3(kind: str, content: Json) -> None:
    if kind == "accumulator":
        content["settings"] = {"l1": 0.0, "bounds": None, "sum_to": None} | content["settings"]
    if kind == "fit" and "meat" in content["arrays"]:
        _add_f_freedom(content)


def _all_spell(pattern: re.Pattern[str], labels: Json) -> bool:
    texts = [label for label in labels if isinstance(label, str)]
    return bool(texts) and all(map(pattern.fullmatch, texts))


def _casts(layout: Json) -> Iterator[Json]:
    """Version 1 labels a duration by its bare count of nanoseconds, or by text without them."""
    coarse = layout.pop("microsecond_levels", False)
    for column, labels in [*layout["levels"], *layout.get("compared", ())]:
        if _all_spell(_TIME, labels):
            yield [column, "M8"]
        elif coarse and _all_spell(_DURATION, labels):
            yield [column, "m8[us]"]
        elif coarse and all(isinstance(label, int) for label in labels):
            yield [column, "i8"]


def _possible_kinds(effects: Json) -> list[str]:
    levels = effects["levels"]
    if effects["dtype"]:
        return {"M8": _ANY_TIME, "m8": ["durations"]}.get(effects["dtype"][1:3], ["numbers"])
    kinds = sorted({"text" if isinstance(level, str) else "numbers" for level in levels})
    if _all_spell(_PERIOD, levels):
        kinds.append("periods")
    if _all_spell(_TIME, levels):
        return kinds + _ANY_TIME
    return [*kinds, "durations"] if _all_spell(_DURATION, levels) else kinds


def _from_3_to_4(kind: str, content: Json) -> None:
    """Version 3 gives times in UTC, and does not say whether they had a zone."""
    for layout in _layouts(content):
        layout["casts"] = list(_casts(layout))
        for effects in layout.get("absorbed", ()):
            effects["kinds"] = [_possible_kinds(effects)]


_STEPS = (_from_1_to_2, _from_2_to_3, _from_3_to_4)
VERSION = len(_STEPS) + 1


def migrate(kind: str, content: Json, version: int) -> None:
    for step in _STEPS[version - 1 :]:
        step(kind, content)

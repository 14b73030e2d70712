"""What an instrumented fit says of its instruments."""

import numpy as np

from .._inputs.design import Design
from .._types import Array, Record
from .tested import Tested


def first_stage_f(design: Design, record: Record) -> dict[str, float]:
    assert design.instruments is not None
    names = [design.layout.names[j] for j in design.instruments.endogenous]
    return dict(zip(names, record["first_stage_f"].tolist(), strict=True))


def _sargan_pvalues(record: Record) -> Array:
    from scipy.special import chdtrc

    return chdtrc(record["sargan_df"], record["sargan"])


def sargan(design: Design, record: Record) -> Tested:
    pvalues = _sargan_pvalues(record)
    return Tested(design.mirror(record["sargan"]), design.mirror(pvalues), int(record["sargan_df"]))


def figures(design: Design, record: Record) -> dict[str, Array]:
    """For the head of a summary, with an entry for each target."""
    shown = {
        f"first-stage F ({name if name.isprintable() else repr(name)})": np.full_like(
            record["r2"], f
        )
        for name, f in first_stage_f(design, record).items()
    }
    return shown | {"Sargan": record["sargan"], "Sargan p": _sargan_pvalues(record)}

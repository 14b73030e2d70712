"""The result of a test of a hypothesis."""

from typing import NamedTuple

from .._types import Array


class Tested(NamedTuple):
    """A test's result. With several targets, ``statistic`` and ``pvalue`` have one for each."""

    statistic: float | Array
    pvalue: float | Array
    df: int

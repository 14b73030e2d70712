"""Direct fits of published tables, as pandas frames."""

from .. import tables
from ..common import SMALL, number_in
from .fits import _DirectFit


def _name(title, file):
    """A look-alike's figures must not pass for the real table's."""
    return title if tables.published(file) else f"A look-alike of {title}"


HOUSES = _name("King County's sales", tables.HOUSES)
_WINES = _name("Vinho Verde wines", tables.WINES)


class Houses(_DirectFit):
    section = "real"
    works = [f"{HOUSES} in pandas, 21,613 × 18", f"{HOUSES} in pandas, repeated 50 times"]
    headlines = ["21,613 × 18", "repeated 50 times"]
    redundant = True

    def data(self, work):
        import pandas as pd

        X, y = tables.houses()
        if "repeated" not in work:
            return X, y
        copies = 2 if SMALL else int(number_in(work, "repeated {}"))
        X = pd.concat([X] * copies, ignore_index=True)
        y = pd.concat([y] * copies, ignore_index=True)
        return X, y


class Wines(_DirectFit):
    section = "real"
    works = [f"{_WINES} in pandas, 1,599 × 11"]

    def data(self, work):
        return tables.wines()

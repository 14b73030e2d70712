"""Read what ``save`` wrote."""

from .._io import storage
from .._io.accumulator import decode_accumulator
from .._io.fit import decode_fit
from .._io.table import decode_table
from .._results.fit import Fit
from .._results.table import FitTable
from .accumulator import Accumulator


def load(path: storage.FilePath) -> Fit | FitTable | Accumulator:
    """Read a saved `Fit`, `FitTable` or `Accumulator`. The file is JSON, so no code in it can run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Fit, FitTable or Accumulator

    Raises
    ------
    ValueError
        If the file is damaged, not fastreg's, or from a newer version.

    Examples
    --------
    >>> fr.fit([0, 1, 2], [1, 3, 5]).save("model.json")
    >>> fr.load("model.json").predict([10])
    array([21.])
    """
    kind, content = storage.read(path)
    with storage.decoding(path):
        if kind == "fit":
            model = decode_fit(content)
            return Fit(model.design, model)
        if kind == "table":
            return FitTable(*decode_table(content))
        if kind == "accumulator":
            keywords, total = decode_accumulator(content)
            return Accumulator(**keywords)._resume(total)
        raise ValueError(f"the kind {kind!r} is unknown")

"""Read what ``save`` wrote."""

from collections.abc import Callable

from .._io import storage
from .._results.fit import Fit, decode_fit
from .._results.table import FitTable, decode_table
from .._types import Json
from .accumulator import Accumulator, decode_accumulator

_DECODERS: dict[str, Callable[[Json], Fit | FitTable | Accumulator]] = {
    "fit": decode_fit,
    "table": decode_table,
    "accumulator": decode_accumulator,
}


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
    try:
        return _DECODERS[kind](content)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}.") from error

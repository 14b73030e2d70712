"""Read what ``save`` wrote."""

from typing import Any

from .._results import storage
from .._results.fit import decode_fit
from .accumulator import decode_accumulator


def load(path: storage.FilePath) -> Any:
    """Read a saved `Fit` or `Accumulator`. The file is plain JSON, so no code in it can run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Fit or Accumulator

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
        return {"fit": decode_fit, "accumulator": decode_accumulator}[kind](content)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}.") from error

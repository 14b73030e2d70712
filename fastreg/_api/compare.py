"""Set fits side by side."""

from .._results.comparison import Comparison, Fits, models_of


def compare(fits: Fits) -> Comparison:
    """A table with a column for each fit: its coefficients and their errors, then its figures.

    Parameters
    ----------
    fits : list of Fit, or dict from names to them
        Coefficients are lined up by name. A fit with several targets has a column for each.

    Returns
    -------
    Comparison
        It prints as text, shows as HTML in a notebook, and has ``to_frame()``.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3], [1, 3, 5, 8]
    >>> table = fr.compare({"line": fr.fit(x, y), "ray": fr.fit(x, y, intercept=False)})
    >>> table.to_frame().head(2).round(2)
            name  line  line stderr   ray  ray stderr
    0  intercept   0.8         0.32   NaN         NaN
    1         x1   2.3         0.17  2.64        0.17
    """
    return Comparison(models_of(fits))

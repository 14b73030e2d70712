"""Set fits side by side."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .._data.checks import check_count, check_numbers
from .._results.comparison import STAR_LEVELS, Comparison
from .._results.line_up import Fits, as_names, models_of


def _star_levels(stars: bool | Sequence[float] | None) -> Sequence[float] | None:
    if stars is None:
        return None
    if isinstance(stars, (bool, np.bool_)):
        return STAR_LEVELS if stars else ()
    levels = check_numbers("stars", stars).ravel()
    if not ((levels > 0) & (levels < 1)).all():
        raise ValueError(
            "stars must be True, False or p values between 0 and 1, such as (0.05, 0.01); "
            f"got {stars!r}."
        )
    return sorted(set(levels.tolist()), reverse=True)


def compare(
    fits: Fits,
    *,
    keep: str | Iterable[str] | None = None,
    drop: str | Iterable[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] | None = None,
) -> Comparison:
    """A table with a column for each fit: its coefficients and their errors, then its figures.

    Parameters
    ----------
    fits : list of Fit, or dict from names to them
        Coefficients are lined up by name. A fit with several targets has a column for each.
    keep : name or list of names, optional
        The coefficients to show, in order. A term or a category stands for all its columns.
        Names are not patterns.
    drop : name or list of names, optional
        Coefficients, terms or rows of the foot to leave out.
    labels : dict, optional
        Text to show in place of the name of a coefficient, a term, a set of effects, the
        clusters or a row of the foot.
    digits : int, optional
        Decimals. A number that they would hide gets more, or a power of ten. By default LaTeX
        and Markdown have 3, and text and HTML have 6 significant digits.
    stars : bool or sequence of float, optional
        The p values under which an estimate gets one more star. True is ``(0.1, 0.05, 0.01)``.
        By default only LaTeX and Markdown have stars.

    Returns
    -------
    Comparison
        It prints as text, shows as HTML in a notebook, and has ``to_latex()``,
        ``to_markdown()`` and ``to_frame()``.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3], [1, 3, 5, 8]
    >>> fits = {"line": fr.fit(x, y), "ray": fr.fit(x, y, intercept=False)}
    >>> fr.compare(fits).to_frame().head(2).round(2)
            name  line  line stderr   ray  ray stderr
    0  intercept   0.8         0.32   NaN         NaN
    1         x1   2.3         0.17  2.64        0.17
    >>> latex = fr.compare(fits, keep="x1", labels={"x1": "Dose"}).to_latex()
    """
    if labels is not None and not hasattr(labels, "items"):
        raise TypeError(
            f"labels must be a dict from names to text; got {type(labels).__name__}. To name "
            "the columns, pass fits as a dict."
        )
    return Comparison(
        models_of(fits),
        None if keep is None else as_names(keep),
        [] if drop is None else as_names(drop),
        {} if labels is None else {name: str(label) for name, label in labels.items()},
        None if digits is None else check_count("digits", digits, 0),
        _star_levels(stars),
    )

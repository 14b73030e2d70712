"""Choose a penalty by cross-validation.

``search.py`` scores a grid (``grids.py``) on the folds (``folds.py``): ``on_moments.py``, with
``many_targets.py`` as its lean first try; for wide data ``on_rows.py``; and for text
``by_iterating.py``. They get their fits from ``ridge.py`` and ``lasso.py``, and ``targets.py``
joins those of several penalties. Ridge and ``leave_one_out.py`` share the eigendecomposition in
``spectrum.py``.
"""

"""Choose a penalty by cross-validation.

``search.py`` scores a grid (``grids.py``) on the folds (``folds.py``), either ``on_moments.py`` or,
for wide data, ``on_rows.py``. Both get their fits from ``ridge.py`` and ``lasso.py``. Ridge and
``leave_one_out.py`` share the eigendecomposition in ``spectrum.py``.
"""

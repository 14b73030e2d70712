"""Pictures of fits. They need the ``plot`` extra."""

from ._plots.coefficients import coefficients
from ._plots.costs import cost_history
from ._plots.event_study import event_study
from ._plots.over_time import over_time
from ._plots.paths import lasso_path, ridge_path
from ._plots.rows import influence, residuals

__all__ = [
    "coefficients",
    "cost_history",
    "event_study",
    "influence",
    "lasso_path",
    "over_time",
    "residuals",
    "ridge_path",
]

"""The estimators for the lasso and the elastic net with penalties chosen by cross-validation."""

from numbers import Integral

import numpy as np
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.metadata_routing import MetadataRouter

from .._data.checks import check_count, check_penalties, check_positive
from .._types import Array, Data
from .base import Sample, Self
from .elastic_net import NetRegressor, check_ratio
from .folds import FoldSearch, Pairs, count_or_split, split
from .routing import route, router_for

_STEPS = 100


class _NetSearch(NetRegressor):
    def _ratios(self) -> list[float]:
        return [1.0]

    def _given_alphas(self) -> Array | None:
        """From the strongest down, or None if the grid is to be made."""
        if self.alphas is None or isinstance(self.alphas, Integral):
            return None
        alphas = check_penalties("alphas", self.alphas)
        if not np.ndim(alphas) or not len(alphas):
            raise ValueError("alphas must be a count, or a list of at least one penalty.")
        return np.sort(alphas)[::-1]

    def _made_alphas(self, search: FoldSearch, ratios: list[float]) -> Array:
        """A row for each ratio."""
        if not all(ratios):
            raise ValueError("No alpha zeroes the slopes when l1_ratio is 0, so pass alphas=[...].")
        if self.n_alphas is not None:
            steps = check_count("n_alphas", self.n_alphas, 1)
        else:
            steps = _STEPS if self.alphas is None else check_count("alphas", self.alphas, 1)
        fractions = np.geomspace(1.0, check_positive("eps", self.eps), steps)
        return search.strongest_l1() / np.array(ratios)[:, None] * fractions

    def _errors_without_l1(self, sample: Sample, alphas: Array, pairs: Pairs) -> Array:
        """Fit by fit, because a search's ``l2`` follows each fold's weight only through ``l1``."""
        errors = []
        for train_rows, test_rows in pairs:
            train = sample.take(train_rows)
            test = sample.take(test_rows)
            if not test.total_weight:
                continue
            residuals = (
                self._solve(train, alpha, 0.0).predict(test.X) - test.y for alpha in alphas
            )
            errors.append([np.average(each**2, weights=test.weights) for each in residuals])
        return np.transpose(errors)

    def _keep_choice(self, ratio: float, alpha: float) -> None:
        self.alpha_ = alpha

    def fit(self: Self, X: Data, y: Data, sample_weight: Data = None, **params: Data) -> Self:
        """Choose the penalty and fit ``X`` of shape (m, n) to ``y`` of shape (m,).

        Under metadata routing, ``params`` such as ``groups`` go to the splitter.
        """
        ratios = self._ratios()
        given = self._given_alphas()
        sample = self._read_checked(X, y, sample_weight)
        if sample.squeezed().y.ndim > 1:
            raise ValueError(
                f"{type(self).__name__} takes one target. For several, wrap it in "
                "MultiOutputRegressor, or use fastreg.lasso_cv for a shared penalty."
            )
        sample = sample._replace(y=column_or_1d(sample.y, warn=True))
        splitting = route(self, sample.weights, params).split
        folds = (count_or_split if all(ratios) else split)(self.cv, sample, splitting)
        named = sample._replace(X=self._named(sample.X))
        search = FoldSearch(named, folds, "l1", self.fit_intercept, self.positive)
        if given is None:
            grids = self._made_alphas(search, ratios)
        else:
            grids = np.tile(given, (len(ratios), 1))

        errors = []
        for ratio, alphas in zip(ratios, grids, strict=True):
            if ratio:
                errors.append(search.errors(alphas * ratio, ratio))
            else:
                errors.append(self._errors_without_l1(sample, alphas, folds))
        row, step = np.unravel_index(np.mean(errors, axis=2).argmin(), grids.shape)
        self.mse_path_ = np.squeeze(errors)
        self.alphas_ = grids if given is None and len(ratios) > 1 else grids[0]
        self._keep_choice(ratios[row], grids[row, step])
        return self._fit_net(sample, self.alpha_, ratios[row])

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that the extra arguments of `fit` go to the splitter."""
        return router_for(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


class LassoCV(_NetSearch):
    """`Lasso`, with the penalty whose held-out mean squared error is least.

    Parameters
    ----------
    eps : float, default 1e-3
        The weakest penalty of a grid that is made, as a share of the strongest.
    alphas : int, array-like of shape (penalties,) or None, default 100
        The candidates, or how many to make, down from the least that zeroes every slope.
    n_alphas : int, optional
        The older name of that count, which it overrides.
    fit_intercept : bool, default True
    cv : int, splitter or iterable of (train, test) pairs, optional
        By default, five contiguous blocks.
    positive : bool, default False
        Allow no negative slope.
    precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection
        Accepted, with no effect.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (penalties,)
        From the strongest down.
    mse_path_ : ndarray of shape (penalties, folds)
    coef_, intercept_, dual_gap_, n_iter_, fit_
        As in `ElasticNet`.

    Examples
    --------
    >>> from fastreg.sklearn import LassoCV
    >>> x = np.arange(20.0)
    >>> LassoCV(alphas=[0.01, 1, 100]).fit(x[:, None], 2 * x).alpha_.item()
    0.01
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        n_alphas: int | None = None,
        alphas: Data = _STEPS,
        fit_intercept: bool = True,
        precompute: Data = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Data = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: object = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.n_alphas = n_alphas
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection


class ElasticNetCV(_NetSearch):
    """`ElasticNet`, with the penalties whose held-out mean squared error is least.

    Parameters
    ----------
    l1_ratio : float or array-like of shape (ratios,), default 0.5
        The candidates. A ratio of 0 needs a list of ``alphas``.
    eps, alphas, n_alphas, fit_intercept, cv, positive
        As in `LassoCV`.
    precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection
        Accepted, with no effect.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (penalties,), or (ratios, penalties) if made for several ratios
    mse_path_ : ndarray of shape (ratios, penalties, folds), less any axis of length 1
    coef_, intercept_, dual_gap_, n_iter_, fit_
        As in `ElasticNet`.

    Examples
    --------
    >>> from fastreg.sklearn import ElasticNetCV
    >>> x = np.arange(20.0)
    >>> ElasticNetCV(l1_ratio=[0.1, 1]).fit(x[:, None], 2 * x).l1_ratio_
    1.0
    """

    def __init__(
        self,
        *,
        l1_ratio: Data = 0.5,
        eps: float = 1e-3,
        n_alphas: int | None = None,
        alphas: Data = _STEPS,
        fit_intercept: bool = True,
        precompute: Data = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Data = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: object = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.n_alphas = n_alphas
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def _ratios(self) -> list[float]:
        ratios = [check_ratio(ratio) for ratio in np.atleast_1d(self.l1_ratio)]
        if not ratios:
            raise ValueError("l1_ratio must have at least one ratio.")
        return ratios

    def _keep_choice(self, ratio: float, alpha: float) -> None:
        self.alpha_ = alpha
        self.l1_ratio_ = ratio

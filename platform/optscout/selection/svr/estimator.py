"""The one-sided SVR as a scikit-learn estimator."""

from numbers import Real
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from optscout.arrays import Floats, Ints
from optscout.errors import InputError, unknown
from optscout.selection.scaling import rank_scale, regret, regret_unit
from optscout.selection.settings import Solver
from optscout.selection.svr import dual

# Below this, β is so large that rounding in Kβ exceeds the solver's tolerance.
_LEAST_REGULARIZATION = 2.0**-16
_ROWS_AT_ONCE = 1024


class OneSidedSVRSelector(BaseEstimator):  # type: ignore[misc]
    """Pick the cheapest of k algorithms from features, by one-sided support vector regression.

    The method is Tu and Lin's (2010), as Bischl et al. (2012) apply it. Features need no
    preparation: they are scaled by rank, and NaN counts as the median. Nor do costs: each is
    compared with the least of its row, so rows may differ in unit or difficulty.

    Parameters
    ----------
    regularization : float
        The paper's λ, at least 2⁻¹⁶. Larger values give smoother models.
    sigma : float or "auto"
        The σ of the kernel exp(−σ‖x − x′‖²), on ranks from 0 to 1. "auto" is one over the mean
        squared distance between training rows.
    log_costs : bool or "auto"
        Whether ratios of costs matter, as for runtimes, or differences. "auto" takes ratios unless
        a cost is negative. In a ratio, zero counts as half the least positive cost.
    solver : {"smo", "cvxopt"}
        Our compiled solver, or the far slower interior-point reference.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (k, n)
    intercept_ : ndarray of shape (k,)
    X_fit_ : ndarray of shape (n, p)
        The training features, which define both the ranks and the kernel's centres.
    sigma_ : float
    log_costs_ : bool
    algorithms_ : ndarray of shape (k,)
        The columns of `costs` if it was a DataFrame, else their indices. So
        ``selector.algorithms_[selector.predict(X)]`` names the picks.

    Examples
    --------
    >>> seconds = [[1, 90], [2, 70], [50, 3], [80, 0]]
    >>> OneSidedSVRSelector().fit([[0.1], [0.2], [0.8], [0.9]], seconds).predict([[0.0], [1.0]])
    array([0, 1])
    """

    def __init__(
        self,
        regularization: float = 0.25,
        sigma: float | Literal["auto"] = "auto",
        *,
        log_costs: bool | Literal["auto"] = "auto",
        solver: Solver = "smo",
    ) -> None:
        self.regularization = regularization
        self.sigma = sigma
        self.log_costs = log_costs
        self.solver = solver

    def fit(self, X: ArrayLike, costs: ArrayLike) -> Self:
        """Learn from features `X` of shape (n, p), and `costs` of shape (n, k) to minimise.

        Where both are DataFrames, their rows are matched by label.
        """
        self._check_parameters()
        costs = _aligned(costs, X)
        names = getattr(costs, "columns", None)
        features, costs = self._features(X, reset=True), _costs(costs)
        _check_rows(features, costs)
        dual.check_size(len(features))
        self.log_costs_ = bool(costs.min() >= 0 if self.log_costs == "auto" else self.log_costs)
        self.algorithms_ = np.asarray(range(costs.shape[1]) if names is None else names)
        self.X_fit_ = features.copy()

        points = rank_scale(features, features)
        spread = 2 * points.var(axis=0).sum()
        self.sigma_ = float(1 / (spread or 1) if self.sigma == "auto" else self.sigma)
        targets = regret(costs, log=self.log_costs_)
        unit = regret_unit(targets, log=self.log_costs_)
        sigmas, Cs = np.array([self.sigma_]), np.array([1 / self.regularization])
        betas, intercepts = next(dual.fit_grid(points, targets / unit, sigmas, Cs, self.solver))
        self.dual_coef_, self.intercept_ = unit * betas[:, 0], unit * intercepts[:, 0]
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The column of the algorithm picked for each row, of shape (m,)."""
        return np.asarray(self._predict_regret(X).argmin(axis=1))

    def predict_costs(self, X: ArrayLike) -> Floats:
        """Each algorithm's cost relative to the pick's, of shape (m, k).

        These are ratios, 1 for the pick, if `log_costs_`, and otherwise differences. They order the
        algorithms but are no calibrated estimates: the loss lets a bad algorithm look worse still.
        """
        predicted = regret(self._predict_regret(X), log=False)
        with np.errstate(over="ignore"):
            return np.exp(predicted) if self.log_costs_ else predicted

    def score(self, X: ArrayLike, costs: ArrayLike) -> float:
        """Minus the picks' mean regret on `costs`, in logarithms if `log_costs_`."""
        picks, costs = self.predict(X), _aligned(costs, X)
        if isinstance(costs, pd.DataFrame) and self.algorithms_.dtype.kind not in "iu":
            costs = costs.iloc[:, _places(costs.columns, pd.Index(self.algorithms_), "columns")]
        costs = _costs(costs)
        _check_rows(picks, costs)
        if costs.shape[1] != len(self.intercept_):
            raise InputError(f"costs need {len(self.intercept_)} columns, not {costs.shape[1]}")
        return -float(regret(costs, log=self.log_costs_)[np.arange(len(picks)), picks].mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags

    def _predict_regret(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        queries = rank_scale(self._features(X, reset=False), self.X_fit_)
        points = rank_scale(self.X_fit_, self.X_fit_)
        blocks = [
            dual.rbf(dual.squared_distances(queries[rows], points), self.sigma_) @ self.dual_coef_.T
            for rows in gen_batches(len(queries), _ROWS_AT_ONCE)
        ]
        return np.asarray(np.vstack(blocks) + self.intercept_)

    def _features(self, X: ArrayLike, *, reset: bool) -> Floats:
        try:
            checked = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        except ValueError as error:
            raise InputError(str(error)) from error
        return np.asarray(checked)

    def _check_parameters(self) -> None:
        if not (_is_positive(self.regularization) and self.regularization >= _LEAST_REGULARIZATION):
            raise InputError(f"regularization must be at least 2**-16, not {self.regularization!r}")
        if self.sigma != "auto" and not _is_positive(self.sigma):
            raise InputError(f"sigma must be positive or 'auto', not {self.sigma!r}")
        if self.log_costs not in (True, False, "auto"):
            raise InputError(f"log_costs must be True, False or 'auto', not {self.log_costs!r}")
        if self.solver not in get_args(Solver):
            raise InputError(unknown("solver", str(self.solver), get_args(Solver)))


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def _aligned(costs: Any, X: object) -> Any:
    """The rows of `costs` in the order of the features', if both have labels."""
    if not (isinstance(costs, pd.DataFrame) and isinstance(X, pd.DataFrame)) or len(X) != len(
        costs
    ):
        return costs
    # pandas numbers the rows of a table that has no labels, and those say nothing beside names.
    numbered = [each.index.equals(pd.RangeIndex(len(X))) for each in (X, costs)]
    if any(numbered) and not X.index.isin(costs.index).any():
        return costs
    return costs.iloc[_places(costs.index, X.index, "rows")]


def _places(found: pd.Index, wanted: pd.Index, what: str) -> Ints:
    """Where each of the labels `wanted` stands among those `found` in the costs."""
    if found.equals(wanted):
        return np.arange(len(found))
    if not (found.is_unique and wanted.is_unique):
        raise InputError(f"the {what} of the costs are in another order, and their labels repeat")
    if len(odd := wanted.symmetric_difference(found, sort=False)):
        raise InputError(
            f"the labels of the {what} disagree: only one table has {odd.tolist()[0]!r}; "
            "to match them by position, pass costs.to_numpy()"
        )
    return np.asarray(found.get_indexer(wanted))


def _costs(table: ArrayLike) -> Floats:
    if table is None:
        raise InputError("costs are missing: fit requires y to be passed, but the target y is None")
    try:
        costs = check_array(table, dtype=np.float64, ensure_2d=False, ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"costs must be a table of numbers: {error}") from error
    if costs.ndim != 2:
        raise InputError(f"costs need one column per algorithm, but have shape {costs.shape}")
    for row, column in np.argwhere(~np.isfinite(costs))[:1]:
        raise InputError(
            f"the cost in row {row}, column {column} is {costs[row, column]}; give unsolved runs "
            "a finite penalty, such as ten times the budget"
        )
    return np.asarray(costs)


def _check_rows(rows: Floats | Ints, costs: Floats) -> None:
    if len(rows) != len(costs):
        raise InputError(f"features have {len(rows)} rows, but costs have {len(costs)}")

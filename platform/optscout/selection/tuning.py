"""Choosing the SVR's λ and σ by grouped cross-validation, on training data alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from optscout.arrays import Floats, Ints
from optscout.selection.estimator import OneSidedSVRSelector
from optscout.selection.scaling import rank_scale, regret, regret_unit
from optscout.selection.settings import Settings, Solver
from optscout.selection.svr import check_size, pick_on_grid


def tuned_selector(
    features: Floats,
    costs: Floats,
    groups: NDArray[Any],
    settings: Settings,
    *,
    log_costs: bool = True,
) -> OneSidedSVRSelector:
    """The selector whose grid point has the least cross-validated mean regret, fitted to all rows.

    Parameters
    ----------
    features : ndarray of shape (n, p)
    costs : ndarray of shape (n, k)
    groups : ndarray of shape (n,)
        Rows of one group are never split between training and test. There must be two or more.
    log_costs : bool
        Whether ratios of costs matter, or differences.
    """
    check_size(len(features))
    targets = regret(costs, log=log_costs)
    targets /= regret_unit(targets, log=log_costs)
    fold_of = deal(groups, settings.inner_folds, np.random.default_rng(settings.seed))
    total = np.zeros((len(settings.exponents),) * 2)
    for fold in np.unique(fold_of):
        test = fold_of == fold
        picks = grid_picks(
            features[~test], targets[~test], features[test], settings.exponents, settings.solver
        )
        total += targets[np.flatnonzero(test), picks].sum(axis=-1)

    # Many grid points often tie. The middle of their plateau is safer than its edge.
    surroundings = uniform_filter(total, size=3, mode="nearest")
    best = np.lexsort((surroundings.ravel(), total.ravel()))[0]
    log2_lambda, log2_sigma = grid_point(int(best), settings.exponents)
    selector = OneSidedSVRSelector(
        2.0**log2_lambda, 2.0**log2_sigma, log_costs=log_costs, solver=settings.solver
    )
    return selector.fit(features, costs)


def grid_picks(
    features: Floats, targets: Floats, queries: Floats, exponents: Sequence[int], solver: Solver
) -> Ints:
    """Picks of shape (σ, λ, m) for unscaled `queries`, with λ falling along its axis."""
    values = np.exp2(exponents, dtype=np.float64)
    points, queries = rank_scale(features, features), rank_scale(queries, features)
    return pick_on_grid(points, targets, queries, values, 1 / values[::-1], solver)


def grid_point(index: int, exponents: Sequence[int]) -> tuple[int, int]:
    """log₂ λ and log₂ σ at an index into the flattened grid of `grid_picks`."""
    row, column = divmod(index, len(exponents))
    return exponents[-1 - column], exponents[row]


def deal(groups: NDArray[Any], folds: int, rng: np.random.Generator) -> Ints:
    """Each row's fold, after dealing whole groups at random into at most `folds` folds."""
    names, group_of = np.unique(groups, return_inverse=True)
    return np.asarray(rng.permutation(len(names))[group_of] % folds)

"""Choosing the SVR's λ and σ by grouped cross-validation, on training data alone."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

from optscout.arrays import Floats, Ints
from optscout.selection.folds import deal
from optscout.selection.picking import Training
from optscout.selection.scaling import rank_scale, regret, regret_unit
from optscout.selection.settings import Settings, Solver
from optscout.selection.svr.dual import check_size, pick_on_grid
from optscout.selection.svr.estimator import OneSidedSVRSelector


def train(data: Training, settings: Settings) -> OneSidedSVRSelector:
    """The SVR whose grid point has the least cross-validated mean regret, fitted to all rows."""
    features, costs, groups, log_costs = data
    check_size(len(features))
    targets = regret(costs, log=log_costs)
    targets /= regret_unit(targets, log=log_costs)
    fold_of = deal(groups, settings.inner_folds, settings.seed)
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
    point = grid_point(int(best), settings.exponents)
    regularization, sigma = (2.0**exponent for exponent in point.values())
    selector = OneSidedSVRSelector(
        regularization, sigma, log_costs=log_costs, solver=settings.solver
    )
    selector.tuned_ = point
    return selector.fit(features, costs)


def grid_picks(
    features: Floats, targets: Floats, queries: Floats, exponents: Sequence[int], solver: Solver
) -> Ints:
    """Picks of shape (σ, λ, m) for unscaled `queries`, with λ falling along its axis."""
    values = np.exp2(exponents, dtype=np.float64)
    points, queries = rank_scale(features, features), rank_scale(queries, features)
    return pick_on_grid(points, targets, queries, values, 1 / values[::-1], solver)


def grid_point(index: int, exponents: Sequence[int]) -> dict[str, int]:
    """log₂ λ and log₂ σ at an index into the flattened grid of `grid_picks`."""
    row, column = divmod(index, len(exponents))
    return {"log2_lambda": exponents[-1 - column], "log2_sigma": exponents[row]}

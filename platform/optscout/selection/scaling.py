"""The scales on which selectors see features and costs."""

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError


def rank_scale(features: Floats, reference: Floats) -> Floats:
    """Replace each value by its mid-rank, from 0 to 1, in its column of `reference`.

    Landscape features span many orders of magnitude, so distances between standardised values
    would hang on a few outliers. A missing value gets the median's ½, and so does every value of a
    column that is constant or missing throughout `reference`.

    Parameters
    ----------
    features : ndarray of shape (m, p)
    reference : ndarray of shape (n, p)
        The training features.
    """
    ranks = np.full(features.shape, 0.5)
    for j, column in enumerate(np.sort(reference.T)):
        known = column[~np.isnan(column)]
        if len(known) and known[0] < known[-1]:
            below = np.searchsorted(known, features[:, j], side="left")
            not_above = np.searchsorted(known, features[:, j], side="right")
            ranks[:, j] = (below + not_above) / (2 * len(known))
    ranks[np.isnan(features)] = 0.5
    return ranks


def regret(costs: Floats, *, log: bool) -> Floats:
    """How far each cost of shape (n, k) lies above its row's least, or the log of their ratio.

    In a ratio, zero is read as too small to measure, and counts as half the least positive cost.
    """
    if log:
        if costs.min() < 0:
            raise InputError("negative costs have no logarithm; set log_costs=False")
        positive = costs[costs > 0]
        costs = np.log(np.where(costs > 0, costs, positive.min() / 2 if positive.size else 1.0))
    return np.asarray(costs - costs.min(axis=1, keepdims=True))


def regret_unit(regrets: Floats, *, log: bool) -> float:
    """What to divide regrets by, so that λ means the same whatever unit the costs have."""
    return 1.0 if log else float(regrets.mean()) or 1.0

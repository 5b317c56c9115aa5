"""Portfolios of algorithms, judged by an oracle that always picks the cheapest member."""

import numpy as np

from optscout.arrays import Floats, Ints
from optscout.errors import InputError


def best_portfolio(costs: Floats, size: int) -> tuple[int, ...]:
    """The `size` columns whose oracle has the lowest worst case, and among those the lowest mean.

    The search is exact. It branches on a problem that the members so far do not serve well
    enough, since one of the few algorithms that do must join.

    Parameters
    ----------
    costs : ndarray of shape (n, k)
        Finite costs of k algorithms on n problems.
    size : int
        From 1 to k.

    Returns
    -------
    tuple of int
        Column numbers, ascending.
    """
    costs = np.asarray(costs, dtype=float)
    if costs.ndim != 2 or not costs.size or not np.isfinite(costs).all():
        raise InputError("a portfolio needs a matrix of finite costs, with at least one problem")
    k = costs.shape[1]
    if not 1 <= size <= k:
        raise InputError(f"a portfolio of {size} cannot be chosen from {k} optimizers")
    # Samples of one function repeat its row, so keep each row once, with its share.
    rows, counts = np.unique(costs, axis=0, return_counts=True)
    worst = _lowest_worst_case(rows, np.full(len(rows), np.inf), np.arange(k), size, np.inf)
    return tuple(sorted(_lowest_mean(rows, counts / len(costs), size, worst)))


def _lowest_worst_case(
    costs: Floats, oracle: Floats, free: Ints, slots: int, record: float
) -> float:
    """The lowest worst case from adding `slots` of the `free` columns, if it beats `record`."""
    record = min(record, oracle.max())
    if not len(free):
        return record
    unserved = oracle >= record
    options = costs[unserved][:, free]
    if slots == 1:
        with_each = np.minimum(options, oracle[unserved, None]).max(axis=0).min()
        if with_each >= record:
            return record
        return float(np.minimum(costs[:, free], oracle[:, None]).max(axis=0).min())
    serves = options < record
    hardest = serves.sum(axis=1).argmin()
    candidates = np.flatnonzero(serves[hardest])
    for column in free[candidates[np.argsort(options[hardest, candidates], kind="stable")]]:
        # Portfolios with this column are settled here, so later branches do without it.
        free = free[free != column]
        joined = np.minimum(oracle, costs[:, column])
        record = _lowest_worst_case(costs, joined, free, slots - 1, record)
    return record


def _lowest_mean(costs: Floats, weights: Floats, size: int, worst: float) -> list[int]:
    """The portfolio with the lowest weighted mean among those whose worst case is `worst`."""
    # Means this close are ties. Without a margin, rounding would keep every tie in the search.
    margin = 1e-13 * max(abs(worst), abs(costs.min()))
    record, best = np.inf, list[int]()

    def extend(members: list[int], oracle: Floats, free: Ints) -> None:
        nonlocal record, best
        slots = size - len(members)
        if len(free) < slots:
            return
        joined = np.minimum(costs[:, free], oracle[:, None])
        if slots == 1:
            means = np.where(joined.max(axis=0) <= worst, weights @ joined, np.inf)
            if means.min() < record - margin:
                record, best = means.min(), [*members, int(free[means.argmin()])]
            return
        # No cost above `worst` survives, and a column saves no more in company than alone.
        capped = weights @ np.minimum(oracle, worst)
        savings = capped - weights @ np.minimum(joined, worst)
        bound = max(capped - np.sort(savings)[-slots:].sum(), weights @ joined.min(axis=1))
        if bound >= record - margin:
            return
        serves = joined <= worst
        candidates = np.flatnonzero(serves[serves.sum(axis=1).argmin()])
        remaining = np.ones(len(free), dtype=bool)
        for place in candidates[np.argsort(-savings[candidates], kind="stable")]:
            remaining[place] = False
            extend([*members, int(free[place])], joined[:, place], free[remaining])

    extend([], np.full(len(costs), np.inf), np.arange(costs.shape[1]))
    return best

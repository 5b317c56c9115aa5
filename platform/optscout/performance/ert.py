"""Expected running time: evaluations spent over all runs, per success (Auger and Hansen, 2005)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from optscout.arrays import Floats
from optscout.performance.bootstrap import interval, resample
from optscout.performance.runs import cells, hit_times


def ert_table(runs: pd.DataFrame, targets: ArrayLike) -> pd.DataFrame:
    """The ERT of every algorithm on every problem that it ran on, at each target.

    Returns
    -------
    DataFrame
        With `ERT_COLUMNS`. `ert` is infinite where no run succeeded. `spent` sums the
        evaluations of all runs, each up to its hit or its end.
    """
    levels = pd.unique(np.atleast_1d(np.asarray(targets, dtype=float)))
    table, cell = cells(runs)
    spent, succeeded = _outcomes(runs, levels)
    total = pd.DataFrame(spent).groupby(cell).sum().to_numpy(dtype=float).ravel()
    successes = pd.DataFrame(succeeded).groupby(cell).sum().to_numpy(dtype=int).ravel()
    return (
        table.loc[table.index.repeat(len(levels))]
        .reset_index(drop=True)
        .assign(
            target=np.tile(levels, len(table)),
            ert=per_success(total, successes),
            successes=pd.array(successes, dtype="Int64"),
            runs=pd.array(np.bincount(cell).repeat(len(levels)), dtype="Int64"),
            spent=total,
        )
    )


def ert_intervals(runs: pd.DataFrame, target: float, seed: int) -> pd.DataFrame:
    """`ert_table` at one target, with a 95% percentile bootstrap interval over runs.

    `high` is infinite where over 2.5% of the resamples hold no success. `low` and `high` are
    NaN where resampling says nothing: with no success, or with a single run. A cell's interval
    depends neither on the order of the rows nor on which other cells are present.
    """
    table = ert_table(runs, [target])
    _, cell = cells(runs)
    spent, succeeded = (column[:, 0] for column in _outcomes(runs, np.array([target])))
    order = np.lexsort((succeeded, spent, cell))
    sizes = np.bincount(cell)
    starts = np.cumsum(sizes) - sizes
    informative = (sizes > 1) & np.isfinite(table["ert"].to_numpy())

    bounds = np.full((2, len(table)), np.nan)
    for n in np.unique(sizes[informative]):
        # Cells of one size share their resamples, so the bootstrap is two matrix products.
        alike = np.flatnonzero(informative & (sizes == n))
        for block in np.array_split(alike, 1 + len(alike) // 1000):
            rows = order[starts[block, None] + np.arange(n)]
            totals = (resample(each[rows].T, seed) for each in (spent, succeeded))
            bounds[:, block] = interval(per_success(*totals))
    return table.assign(low=bounds[0], high=bounds[1])


def per_success(total: Floats, successes: ArrayLike) -> Floats:
    """`total` over `successes`, and infinity where there were none."""
    count = np.asarray(successes)
    ratio = np.full(total.shape, np.inf)
    np.divide(total, count, out=ratio, where=count > 0)
    return ratio


def _outcomes(runs: pd.DataFrame, targets: Floats) -> tuple[Floats, Floats]:
    """Evaluations up to the hit or the end, and 1 for a hit or else 0; both of shape (n, t)."""
    hits = hit_times(runs, targets)
    succeeded = np.isfinite(hits)
    lengths = runs["evaluations"].to_numpy(dtype=float)
    return np.where(succeeded, hits, lengths[:, None]), succeeded.astype(float)

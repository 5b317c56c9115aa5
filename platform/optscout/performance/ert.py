"""Expected running time: evaluations spent over all runs, per success (Auger and Hansen, 2005).

It is the mean of a runtime with simulated restarts (Hansen et al., 2022, section 4), which draws
runs of one algorithm on one problem, with replacement, until one hit the target, and adds up their
evaluations.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from optscout.arrays import Floats, Ints
from optscout.performance.bootstrap import interval, resample, widening
from optscout.performance.runs import balanced, cell_sums, cells, hit_times, optima, weights

PERCENTILES = (10, 90)
_ECDF_SAMPLES, _PERCENTILE_SAMPLES = 200, 1000
_MOST_SAMPLES, _SAMPLES_PER_BLOCK = 2000, 1_000_000
_MOST_DRAWN = 100  # Failures in one runtime. The sum of more is all but normal.


def ert_table(runs: pd.DataFrame, targets: ArrayLike) -> pd.DataFrame:
    """The ERT of every algorithm on every problem that it ran on, at each target.

    Returns
    -------
    DataFrame
        With `ERT_COLUMNS`. `ert` is infinite where no run succeeded. `spent` sums the
        evaluations of all runs, each up to its hit or its end. `ert` is `spent` over `successes`,
        except that runs count by their `weights`.
    """
    levels = pd.unique(np.atleast_1d(np.asarray(targets, dtype=float)))
    table, cell = cells(runs)
    weight = weights(runs)[:, None]

    def terms(rows: slice, own: pd.DataFrame) -> Floats:
        plain = np.hstack(_outcomes(own, levels))
        return np.hstack([plain, weight[rows] * plain])

    sums = np.hsplit(cell_sums(runs, cell, terms), 4)
    total, successes, *weighted = (each.ravel() for each in sums)
    return (
        table.loc[table.index.repeat(len(levels))]
        .reset_index(drop=True)
        .assign(
            target=np.tile(levels, len(table)),
            ert=per_success(*weighted),
            successes=pd.array(successes.astype(int), dtype="Int64"),
            runs=pd.array(np.bincount(cell).repeat(len(levels)), dtype="Int64"),
            spent=total,
        )
    )


def ert_intervals(runs: pd.DataFrame, target: float, seed: int) -> pd.DataFrame:
    """`ert_table` at one target, with a 95% bootstrap interval over runs, after `widening`.

    `high` is infinite where over 2.5% of the resamples hold no success. `low` and `high` are
    NaN where resampling says nothing: with no success, or with a single run. A cell's interval
    depends neither on the order of the rows nor on which other cells are present.
    """
    table = ert_table(runs, [target])
    _, cell = cells(runs)
    spent, succeeded = (weights(runs) * each[:, 0] for each in _outcomes(runs, np.array([target])))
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
            ert = table["ert"].to_numpy()[block]
            low, high = interval(per_success(*totals)) / ert
            # A power would take one lucky run far below any runtime, so that end widens as a rate.
            ends = ert / (1 + widening(n) * (1 / low - 1)), ert * high ** widening(n)
            bounds[:, block] = np.maximum(ends, 1)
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


def restart_ecdfs(runs: pd.DataFrame, targets: Floats, budgets: Floats) -> pd.DataFrame:
    """The share of (simulated runtime, target) pairs within each ascending budget per dimension.

    Returns
    -------
    DataFrame of shape (cells, budgets)
        Indexed by algorithm and problem.
    """
    table, _ = cells(runs)
    shares, bins = np.empty((len(table), len(budgets))), len(budgets) + 1
    for block, runtimes in _simulated(runs, targets, _ECDF_SAMPLES):
        dimensions = table["dimension"].to_numpy()[block, None]
        first = np.searchsorted(budgets, runtimes.reshape(len(block), -1) / dimensions)
        places = first + bins * np.arange(len(block))[:, None]
        gained = np.bincount(places.ravel(), minlength=bins * len(block)).reshape(-1, bins)
        shares[block] = gained[:, :-1].cumsum(axis=1) / first.shape[1]
    return pd.DataFrame(shares, pd.MultiIndex.from_frame(table), budgets)


def runtime_percentiles(runs: pd.DataFrame, targets: Floats) -> Floats:
    """The `PERCENTILES` of the simulated runtimes, of shape (2, cells, targets).

    They are NaN where no run hit the target. Like cocopp, this interpolates by Hazen's rule.
    """
    found = np.empty((2, len(cells(runs)[0]), len(targets)))
    for block, runtimes in _simulated(runs, targets, _PERCENTILE_SAMPLES):
        runtimes[np.isinf(runtimes)] = np.nan
        found[:, block] = np.percentile(runtimes, PERCENTILES, axis=2, method="hazen")
    return found


def _simulated(runs: pd.DataFrame, targets: Floats, samples: int) -> Iterator[tuple[Ints, Floats]]:
    """Some cells at a time, with their runtimes of shape (cells, targets, at least `samples`)."""
    _, cell = cells(runs := balanced(runs.assign(optimum=optima(runs))))
    lengths = runs["evaluations"].to_numpy(dtype=float)
    # Sorting by length too makes the draws independent of the order of the rows.
    order, sizes = np.lexsort((lengths, cell)), np.bincount(cell)
    starts = np.cumsum(sizes) - sizes
    rng = np.random.default_rng(0)
    for n in np.unique(sizes):
        alike = np.flatnonzero(sizes == n)
        needed = len(alike) * len(targets) * max(samples, n)
        for block in np.array_split(alike, min(len(alike), 1 + needed // _SAMPLES_PER_BLOCK)):
            rows = order[starts[block, None] + np.arange(n)]
            hits = hit_times(runs.iloc[rows.ravel()], targets).reshape(*rows.shape, -1)
            times = hits.transpose(0, 2, 1).reshape(-1, n)
            ends = lengths[rows].repeat(len(targets), axis=0)
            drawn = _draw(times, ends, min(n * -(-samples // n), _MOST_SAMPLES), rng)
            yield block, drawn.reshape(len(block), len(targets), -1)


def _draw(hits: Floats, lengths: Floats, samples: int, rng: np.random.Generator) -> Floats:
    """Simulate each row of n runs `samples` times. The first runs are spread evenly over all."""
    n = hits.shape[1]
    order = np.argsort(hits, axis=1, kind="stable")
    spent = np.take_along_axis(np.where(np.isinf(hits), lengths, hits), order, axis=1)
    successes, first = (
        np.isfinite(hits).sum(axis=1),
        (2 * np.arange(samples) + 1) * n // (2 * samples),
    )
    runtimes = spent[:, first]
    runtimes[successes == 0] = np.inf

    # After a first failure come a geometric number of further ones, and then a success.
    row, column = np.nonzero((first >= successes[:, None]) & (successes > 0)[:, None])
    k = successes[row]
    count = rng.geometric(k / n) - 1
    owner = np.arange(len(row)).repeat(np.where(count > _MOST_DRAWN, 0, count))
    failures = spent[row[owner], rng.integers(k[owner], n)]
    runtimes[row, column] += np.bincount(owner, failures, len(row)) + spent[row, rng.integers(k)]
    for each in np.unique(row[count > _MOST_DRAWN]):
        many, failed = (row == each) & (count > _MOST_DRAWN), spent[each, successes[each] :]
        sums = rng.normal(count[many] * failed.mean(), np.sqrt(count[many]) * failed.std())
        runtimes[each, column[many]] += sums
    return runtimes

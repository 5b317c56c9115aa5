"""A selector's costs beside its baselines', with bootstrap intervals.

A *loss* is a cost on the scale on which it is averaged: its logarithm in a study, and the cost
itself in a scenario. Rows of one *group*, such as a function, are never independent evidence.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from optscout.arrays import Floats
from optscout.performance.bootstrap import group_sums, interval, resample

ORACLE, SINGLE_BEST, SCHEDULE, PLAN = "oracle", "single-best", "schedule", "plan"


def single_best(losses: Floats) -> int:
    """The column with the least mean over all the rows that are scored.

    It is never chosen per fold. Among near-tied algorithms, leaving a function out favours the one
    that is worst on it, and even a blind pick beats that.
    """
    return int(losses.mean(axis=0).argmin())


def summary_table(costs: pd.DataFrame, groups: ArrayLike, seed: int) -> pd.DataFrame:
    """A row of statistics for each column of `costs`, with `gaps` in mean log cost."""
    logs = costs.map(np.log)
    table = pd.DataFrame(
        {
            "median": costs.median(),
            "geometric_mean": np.exp(logs.mean()),
            "mean": costs.mean(),
            "maximum": costs.max(),
        }
    )
    return table.join(gaps(logs, groups, seed)).rename_axis("selector").reset_index()


def gaps(losses: pd.DataFrame, groups: ArrayLike, seed: int) -> pd.DataFrame:
    """Where each column lies between `SINGLE_BEST` (0) and `ORACLE` (1), with a 95% interval.

    All are NaN if the oracle is no better.
    """
    saved = losses.rsub(losses[SINGLE_BEST], axis=0)
    shares = _shares(saved, saved[ORACLE].to_numpy(), groups, seed)
    return shares.set_axis(["gap_closed", "gap_low", "gap_high"], axis="columns")


def ratios(costs: pd.DataFrame, rival: Floats, groups: ArrayLike, seed: int) -> pd.DataFrame:
    """Each column's geometric mean over the rival's: `ratio`, from `low` to `high` at 95%."""
    means = _shares(costs.div(rival, axis=0).map(np.log), np.ones(len(costs)), groups, seed)
    return means.map(np.exp).set_axis(["ratio", "low", "high"], axis="columns")


def _shares(parts: pd.DataFrame, whole: Floats, groups: ArrayLike, seed: int) -> pd.DataFrame:
    """Each column's sum over that of `whole`, then the ends of its percentile interval."""
    sums = group_sums(np.column_stack([parts, whole]), groups)
    total = sums.sum(axis=0)
    if not total[-1] > 0:
        return pd.DataFrame(np.nan, parts.columns, range(3))
    resampled = resample(sums, seed)
    # A resample on which the oracle gains nothing has no gap to take a share of.
    resampled = resampled[resampled[:, -1] > 0]
    ends = interval(resampled[:, :-1] / resampled[:, -1:])
    return pd.DataFrame(np.vstack([total[:-1] / total[-1], ends]).T, parts.columns)

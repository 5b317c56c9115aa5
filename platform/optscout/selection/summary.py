"""A selector's costs beside its baselines', and the share of the gap that it closes."""

import numpy as np
import pandas as pd

from optscout.arrays import Floats

_RESAMPLES = 2000
_LEVEL = 0.95


def summary_table(costs: pd.DataFrame, functions: pd.Series, seed: int) -> pd.DataFrame:
    """A row of statistics for each column of `costs`, which has a row per observation.

    The gap runs from "single-best" (0) to "oracle" (1) in mean log cost. Observations of one
    function share their costs, so its 95% percentile interval resamples whole functions.
    """
    logs = costs.map(np.log)
    saved = logs.rsub(logs["single-best"], axis=0).groupby(functions).sum()
    oracle, n = list(costs).index("oracle"), len(saved)
    draws = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), _RESAMPLES)
    resampled = draws @ saved.to_numpy()
    # A resample on which the oracle gains nothing has no gap to take a share of.
    resampled = resampled[resampled[:, oracle] > 0]
    total = saved.to_numpy().sum(axis=0)

    low = high = np.full(len(total), np.nan)
    if total[oracle] > 0:
        tails = [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2]
        low, high = np.quantile(resampled / resampled[:, [oracle]], tails, axis=0)
    table = pd.DataFrame(
        {
            "median": costs.median(),
            "geometric_mean": np.exp(logs.mean()),
            "mean": costs.mean(),
            "maximum": costs.max(),
            "gap_closed": gap_closed(total, total[oracle]),
            "gap_low": low,
            "gap_high": high,
        }
    )
    return table.rename_axis("selector").reset_index()


def gap_closed(saved: Floats, saved_by_oracle: float) -> Floats:
    """Savings over the single best solver as shares of the oracle's. NaN if it saves nothing."""
    return saved / saved_by_oracle if saved_by_oracle > 0 else np.full(len(saved), np.nan)

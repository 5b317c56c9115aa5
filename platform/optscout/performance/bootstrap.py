"""The percentile bootstrap, for statistics that are functions of sums (Efron, 1979).

Rows of one *group*, such as the functions of a family, are not independent evidence, so a resample
draws whole groups.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from optscout.arrays import Floats

CONFIDENCE = 0.95
RESAMPLES = 2000
_AT_ONCE = 100  # Resamples. This bounds the memory.


class Estimate(NamedTuple):
    """A value and its interval, whose ends are NaN where resampling says nothing."""

    value: float
    low: float
    high: float


def estimate(
    values: ArrayLike,
    groups: ArrayLike | None = None,
    statistic: Callable[[Floats], Floats] = lambda means: means[:, 0],
    seed: int = 0,
) -> Estimate:
    """A statistic of the columns' means, by default the first column's mean, after `widening`.

    Parameters
    ----------
    values : array_like of shape (n,) or (n, k)
    groups : array_like of shape (n,), optional
        By default each row is its own. A single group gives no interval.
    statistic : callable
        Maps the means of r samples, of shape (r, k), to r numbers.
    """
    columns = np.column_stack([np.ones(np.shape(values)[0]), values])
    sums = group_sums(columns, np.arange(len(columns)) if groups is None else groups)
    totals = np.vstack([sums.sum(axis=0), resample(sums, seed)])
    found = statistic(totals[:, 1:] / totals[:, :1])
    ends = interval(found[1:]) if len(sums) > 1 else np.full(2, np.nan)
    low, high = found[0] + widening(len(sums)) * (ends - found[0])
    return Estimate(float(found[0]), float(low), float(high))


def group_sums(values: ArrayLike, groups: ArrayLike) -> Floats:
    """The columns' sums within each group, in the order of the groups' sorted labels."""
    frame = pd.DataFrame(np.asarray(values, dtype=float))
    return frame.groupby(np.asarray(groups)).sum().to_numpy()


def resample(sums: Floats, seed: int) -> Floats:
    """The total of the n rows of `sums` in each resample of them, of shape (RESAMPLES, ...)."""
    rng, n = np.random.default_rng(seed), len(sums)
    draws = (rng.multinomial(n, np.full(n, 1 / n), size).astype(float) for size in batches())
    return np.concatenate([np.tensordot(counts, sums, 1) for counts in draws])


def interval(resampled: Floats, confidence: float = CONFIDENCE) -> Floats:
    """The two ends, along the first axis. They are among the values, so infinities are kept."""
    tail = (1 - confidence) / 2
    return np.quantile(resampled, [tail, 1 - tail], axis=0, method="inverted_cdf")


def widening(n: int) -> float:
    """The factor by which a percentile interval from n groups is too narrow (Hesterberg, 2015).

    It takes their variance as known, and divides by n where Student's t would by n − 1.
    """
    upper = (1 + CONFIDENCE) / 2
    return float(np.sqrt(n / max(n - 1, 1)) * stdtrit(n - 1, upper) / ndtri(upper))


def batches() -> Iterator[int]:
    """Numbers of resamples that add up to `RESAMPLES`."""
    return (min(_AT_ONCE, RESAMPLES - done) for done in range(0, RESAMPLES, _AT_ONCE))

"""disp: how close together the best points lie, compared with the whole sample."""

import math

import numpy as np

from optscout.arrays import Floats
from optscout.features.pairs import as_columns, tally
from optscout.features.sample import Context, Describe, Sample, Units
from optscout.features.values import ONE_POINT, Undefined, Value, Values, ratio, undefined

PERCENTS = (2, 5, 10, 25)
STATISTICS = ("mean", "median")
NAMES = tuple(
    f"{kind}_{statistic}_{percent:02}"
    for kind in ("ratio", "diff")
    for statistic in STATISTICS
    for percent in PERCENTS
)


def analyse(sample: Sample, context: Context) -> Describe:
    if not sample.varying.any():
        return lambda units: undefined(NAMES, ONE_POINT)
    order = np.argsort(sample.y, kind="stable")
    y = sample.y[order]
    sizes = np.searchsorted(y, np.quantile(y, np.divide(PERCENTS, 100)), side="right")

    def describe(units: Units) -> Values:
        columns, unit = as_columns(sample, units, order)
        found = {
            size: mean_and_median(np.ascontiguousarray(columns[:, :size]), context.rng)
            for size in {*sizes.tolist(), len(y)} - {1}
        }
        values: dict[str, Value] = {}
        for percent, size in zip(PERCENTS, sizes, strict=True):
            for s, statistic in enumerate(STATISTICS):
                quotient: Value
                difference: Value
                if size == 1:
                    quotient = difference = Undefined(f"the best {percent}% is a single point")
                else:
                    best, overall = found[size][s], found[len(y)][s]
                    quotient = ratio(best, overall, "most points coincide")
                    difference = (best - overall) * unit
                values[f"ratio_{statistic}_{percent:02}"] = quotient
                values[f"diff_{statistic}_{percent:02}"] = difference
        return {name: values[name] for name in NAMES}

    return describe


def mean_and_median(
    columns: Floats, rng: np.random.Generator, sigmas: float = 4.0
) -> tuple[float, float]:
    """The exact mean and median distance between the columns, without storing every distance.

    Random pairs bracket the median to within `sigmas` standard errors, and only distances inside
    the bracket are kept. If it misses, it is widened, so the result does not depend on `rng`.
    """
    n = columns.shape[1]
    pairs = n * (n - 1) // 2
    draws = int(pairs**0.6)
    margin = sigmas * 0.5 / math.sqrt(draws)
    low, high = -math.inf, math.inf
    if margin < 0.1:
        first = rng.integers(n, size=draws)
        second = (first + rng.integers(1, n, size=draws)) % n
        squares = np.zeros(draws)
        for coordinate in columns:
            squares += (coordinate[first] - coordinate[second]) ** 2
        squares.sort()
        low, high = squares[int(draws * (0.5 - margin))], squares[int(draws * (0.5 + margin))]
    kept = np.empty(n + (int(4 * margin * pairs) if margin < 0.1 else pairs))
    total, below, up_to_low, inside, up_to_high = tally(columns, low, high, kept)
    ranks = ((pairs - 1) // 2, pairs // 2)
    if inside < 0 or ranks[0] < below or ranks[1] >= up_to_high:
        return mean_and_median(columns, rng, 2 * sigmas)
    # Between its ends, the bracket's k-th entry stands for rank `up_to_low + k - 1`.
    bracket = np.concatenate(([low], kept[:inside], [high]))
    entries = [min(max(rank - up_to_low + 1, 0), inside + 1) for rank in ranks]
    bracket.partition(entries[1])
    middle = bracket[: entries[0] + 1].max(), bracket[entries[1]]
    return total / pairs, float(np.sqrt(middle).mean())

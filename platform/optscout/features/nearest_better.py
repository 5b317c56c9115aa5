"""nbc: distances to the nearest neighbour against those to the nearest better neighbour."""

import math

import numpy as np

from optscout.arrays import Floats
from optscout.features.pairs import as_columns, nearest_and_better
from optscout.features.sample import Context, Describe, Sample, Units
from optscout.features.values import CONSTANT_Y, ONE_POINT, Value, Values, ratio, undefined

NAMES = (
    "nn_nb.sd_ratio",
    "nn_nb.mean_ratio",
    "nn_nb.cor",
    "dist_ratio.coeff_var",
    "nb_fitness.cor",
)
_EQUAL = "the distances to neighbours are all equal"


def analyse(sample: Sample, context: Context) -> Describe:
    order = np.argsort(sample.distinct_y, kind="stable")
    y = sample.distinct_y[order]
    if y[0] == y[-1]:
        return lambda units: undefined(NAMES, CONSTANT_Y if len(y) > 1 else ONE_POINT)

    def describe(units: Units) -> Values:
        columns, _ = as_columns(sample, units, sample.distinct[order])
        nearest, better, parents = nearest_and_better(columns, np.searchsorted(y, y))
        followers = np.bincount(parents[parents >= 0], minlength=len(y)).astype(float)
        # Points can be distinct by less than a squared distance resolves.
        shares = np.divide(nearest, better, out=np.ones(len(y)), where=better > 0)
        values = (
            ratio(_sd(nearest), _sd(better), _EQUAL),
            ratio(nearest.mean(), better.mean(), ONE_POINT),
            _correlation(nearest, better, _EQUAL),
            ratio(_sd(shares), shares.mean(), ONE_POINT),
            _correlation(followers, (y - y[0]) / (y[-1] - y[0]), CONSTANT_Y),
        )
        return dict(zip(NAMES, values, strict=True))

    return describe


def _sd(values: Floats) -> float:
    """Zero where values differ by rounding alone, as the distances on a grid do."""
    mean = values.mean()
    centred = values - mean
    sd = math.sqrt(centred @ centred / (len(values) - 1))
    return sd if sd > 1e-10 * mean else 0.0


def _correlation(a: Floats, b: Floats, if_constant: str) -> Value:
    covariance = (a - a.mean()) @ (b - b.mean()) / (len(a) - 1)
    return ratio(covariance, _sd(a) * _sd(b), if_constant)

"""pca: how variance spreads over the principal components of x, and of x with y appended."""

import numpy as np

from optscout.arrays import Floats
from optscout.features.sample import Context, Describe, Sample, Units
from optscout.features.values import CONSTANT_Y, ONE_POINT, Undefined, Value, Values, undefined

EXPLAINED = 0.9
MATRICES = ("cov_x", "cor_x", "cov_init", "cor_init")
NAMES = tuple(f"{kind}.{matrix}" for kind in ("expl_var", "expl_var_PC1") for matrix in MATRICES)


def analyse(sample: Sample, context: Context) -> Describe:
    columns, _, x_scale = sample.standardized
    if not len(columns):
        return lambda units: undefined(NAMES, ONE_POINT)
    y_sd = float(sample.unit_y.std())
    rows = np.vstack((columns, (sample.unit_y - sample.unit_y.mean()) / (y_sd or 1.0)))
    correlation = rows @ rows.T / len(sample.y)
    of_x = correlation[:-1, :-1]

    def describe(units: Units) -> Values:
        y_scale = y_sd * sample.y_range / units.y_unit
        scales = np.append(x_scale / units.x_unit[sample.varying], y_scale)
        found: list[tuple[Value, Value]] = [
            _shares(of_x, scales[:-1]),
            _shares(of_x, np.ones(len(of_x))),
            _shares(correlation, scales),
            _shares(correlation, np.ones(len(rows))) if y_sd else (Undefined(CONSTANT_Y),) * 2,
        ]
        needed, first = zip(*found, strict=True)
        return dict(zip(NAMES, needed + first, strict=True))

    return describe


def _shares(correlation: Floats, scales: Floats) -> tuple[float, float]:
    """The share of components that explain enough variance, and the first one's variance share."""
    relative = scales / scales.max()
    explained = np.linalg.eigvalsh(correlation * relative * relative[:, None])[::-1].cumsum()
    explained /= explained[-1]
    return (int(np.argmax(explained >= EXPLAINED)) + 1) / len(scales), float(explained[0])

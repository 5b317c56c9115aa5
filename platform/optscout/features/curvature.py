"""ela_curv: gradients and Hessians at sample points, by Richardson extrapolation."""

import numpy as np

from optscout.arrays import Floats
from optscout.features.catalog import CURVATURE_POINTS_PER_DIMENSION, RICHARDSON_STEPS
from optscout.features.sample import Context, Describe, Sample, Units
from optscout.features.values import ONE_POINT, Undefined, Value, Values, undefined

QUANTITIES = ("grad_norm", "grad_scale", "hessian_cond")
STATISTICS = ("min", "lq", "mean", "med", "uq", "max", "sd")
# The widest step is this share of the distance to the box's centre, which on a box around the
# origin is flacco's step. Below the floor, second differences would be mostly rounding.
RELATIVE_STEP, LEAST_DISTANCE = 1e-4, 0.25
_BATCH_ENTRIES = 2_000_000


def analyse(sample: Sample, context: Context) -> Describe:
    n, d = sample.X.shape
    free = sample.box.width > 0
    if not free.any():
        names = [f"{quantity}.{name}" for quantity in QUANTITIES for name in (*STATISTICS, "nas")]
        return lambda units: undefined(names, ONE_POINT)
    rows = context.rng.choice(n, min(n, CURVATURE_POINTS_PER_DIMENSION * d), replace=False)
    batches = np.array_split(sample.X[rows], min(len(rows), 1 + len(rows) * d**3 // _BATCH_ENTRIES))
    found = [_derivatives(batch, sample, context) for batch in batches]
    gradients, hessians = map(np.concatenate, zip(*found, strict=True))
    failed = ~np.isfinite(hessians).all(axis=(1, 2))
    gradients[failed], hessians[failed] = np.nan, 0

    def describe(units: Units) -> Values:
        widths = (sample.box.width / units.x_unit)[free]
        relative = widths.min() / widths
        slopes = np.abs(gradients) * relative
        curvatures = np.abs(np.linalg.eigvalsh(hessians * relative * relative[:, None]))
        slope_unit = sample.normalized.y_unit / units.y_unit / float(widths.min())
        return {
            **_summarise("grad_norm", np.hypot.reduce(slopes, axis=1), slope_unit),
            **_summarise("grad_scale", _largest_by_least(slopes)),
            **_summarise("hessian_cond", _largest_by_least(curvatures)),
        }

    return describe


def _derivatives(points: Floats, sample: Sample, context: Context) -> tuple[Floats, Floats]:
    """Gradients (m, k) and Hessians (m, k, k) in normalised units, along the k free coordinates."""
    box, unit = sample.box, sample.normalized
    free = np.flatnonzero(box.width > 0)
    k, (i, j) = len(free), np.tril_indices(len(free), -1)
    axes = np.eye(box.dimension)[free]
    directions = np.vstack((axes, axes[i] + axes[j]))
    widest = RELATIVE_STEP * np.maximum(np.abs(unit.x(points) - 0.5), LEAST_DISTANCE)
    reach = widest * box.width
    # A point too near a face moves inwards, so that its differences stay central.
    centres = np.clip(points, box.lower + reach, box.upper - reach)
    at_centre = context.evaluate(centres)[:, None]

    first, second = [], []
    for level in range(RICHARDSON_STEPS):
        moves = (reach / 2**level)[:, None] * directions
        ahead, behind = (
            context.evaluate(probes.reshape(-1, box.dimension)).reshape(len(points), -1) - at_centre
            for probes in (centres[:, None] + moves, centres[:, None] - moves)
        )
        first.append((ahead - behind)[:, :k] / 2)
        bends = ahead + behind
        bends[:, k:] = (bends[:, k:] - bends[:, i] - bends[:, j]) / 2
        second.append(bends)

    # Without this, a linear function's Hessian would be rounding, with an arbitrary condition.
    rounding = 16 * np.spacing(np.fmax(np.abs(at_centre), np.median(np.abs(sample.y))))
    h = widest[:, free]
    gradients = _extrapolate(np.array(first), 1, rounding) / unit.y_unit / h
    entries = _extrapolate(np.array(second), 2, rounding) / unit.y_unit
    hessians = np.empty((len(points), k, k))
    hessians[:, range(k), range(k)] = entries[:, :k]
    hessians[:, i, j] = hessians[:, j, i] = entries[:, k:]
    return gradients, hessians / (h[:, :, None] * h[:, None, :])


def _extrapolate(differences: Floats, order: int, rounding: Floats) -> Floats:
    """The limit of central differences whose steps halve along axis 0, per widest step^order."""
    table = differences * (2.0 ** (order * np.arange(len(differences))))[:, None, None]
    for m in range(1, len(differences)):
        table = (4**m * table[1:] - table[:-1]) / (4**m - 1)
    return np.where((np.abs(differences) <= rounding).all(axis=0), 0.0, table[0])


def _largest_by_least(magnitudes: Floats) -> Floats:
    least = magnitudes.min(axis=1)
    return np.asarray(magnitudes.max(axis=1) / np.where(least > 0, least, np.nan))


def _summarise(quantity: str, values: Floats, unit: float = 1.0) -> dict[str, Value]:
    known = np.sort(values[np.isfinite(values)])
    m = len(known)
    found = undefined(STATISTICS, "at every point a derivative is zero or the function not finite")
    if m:
        largest = float(known[-1]) or 1.0
        known, unit = known / largest, unit * largest  # Squares then cannot overflow.
        # Tukey's hinges are the medians of the two halves, both of which include a middle point.
        lower, upper = np.median(known[: (m + 1) // 2]), np.median(known[m // 2 :])
        located = (known[0], lower, known.mean(), np.median(known), upper, known[-1])
        found = {name: unit * float(x) for name, x in zip(STATISTICS, located, strict=False)}
        found["sd"] = unit * float(known.std(ddof=1)) if m > 1 else Undefined("one point has it")
    found["nas"] = 1 - m / len(values)
    return {f"{quantity}.{name}": value for name, value in found.items()}

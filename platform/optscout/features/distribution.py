"""ela_distr: the shape of the distribution of y."""

import math

import numpy as np
from scipy.optimize import brentq

from optscout.arrays import Floats
from optscout.features.sample import Context, Describe, Sample, Units
from optscout.features.values import CONSTANT_Y, Value, Values, undefined

GRID = 512
LEAST_PEAK_MASS = 0.01
BANDWIDTH_BINS = 1000


def analyse(sample: Sample, context: Context) -> Describe:
    shape = moments(sample)

    def describe(units: Units) -> Values:
        if not sample.y_range:
            return {**shape, "number_of_peaks": 1}
        h = bandwidth(sample.unit_y, zero=(units.y_origin - sample.y.min()) / sample.y_range)
        return {**shape, "number_of_peaks": _count_peaks(sample.unit_y, h)}

    return describe


def moments(sample: Sample) -> dict[str, Value]:
    """Skewness m₃/s³ and excess kurtosis m₄/s⁴ − 3, where s² divides by n − 1."""
    if not sample.y_range:
        return undefined(("skewness", "kurtosis"), CONSTANT_Y)
    n = len(sample.y)
    centred = sample.unit_y - sample.unit_y.sum() / n
    squares = centred * centred
    variance = float(squares.sum()) / (n - 1)
    return {
        "skewness": float(squares @ centred) / n / variance**1.5,
        "kurtosis": float(squares @ squares) / n / variance**2 - 3,
    }


def bandwidth(y: Floats, zero: float) -> float:
    """Sheather and Jones's (1991) solve-the-equation bandwidth, for y that spans [0, 1].

    Values are binned as in R's `bw.SJ`, towards the point `zero` where the objective is 0. On
    heavy tails, bins laid from any other point move the result by a few percent.
    """
    n = len(y)
    bin_width = 1.01 / BANDWIDTH_BINS
    if abs(zero) > 1:  # Only its phase matters, and a distant one would round y away.
        zero = math.fmod(zero, bin_width) + math.copysign(BANDWIDTH_BINS * bin_width, zero)
    bins = ((y - zero) / bin_width).astype(np.int64)
    counts = np.bincount(bins - bins.min()).astype(float)
    pairs = np.correlate(counts, counts, "full")[len(counts) - 1 :]
    pairs[1:] *= 2
    squared_lags = (np.arange(len(pairs)) * bin_width) ** 2

    def roughness(h: float, derivative: int) -> float:
        """An estimate of the integral of the density's squared second or third derivative."""
        reach = int(12 * h / bin_width) + 1  # The Gaussian is below 1e-31 from there on.
        u = squared_lags[:reach] / (h * h)
        hermite = (u - 6) * u + 3 if derivative == 2 else ((15 - u) * u - 45) * u + 15
        total = float(pairs[:reach] @ (hermite * np.exp(-0.5 * u)))
        return total / (n * (n - 1) * h ** (2 * derivative + 1) * math.sqrt(2 * math.pi))

    low, high = np.quantile(y, (0.25, 0.75))
    # Where half the values tie, or nearly, the quartiles say nothing about the scale.
    sd, robust_sd = float(y.std(ddof=1)), float(high - low) / 1.349
    scale = min(sd, robust_sd) if robust_sd > 1e-12 else sd
    a, b = 1.24 * scale * n ** (-1 / 7), 1.23 * scale * n ** (-1 / 9)
    pilot = 1.357 * (roughness(a, 2) / roughness(b, 3)) ** (1 / 7)

    def excess(h: float) -> float:
        return math.pow(2 * math.sqrt(math.pi) * n * roughness(pilot * h ** (5 / 7), 2), -0.2) - h

    upper = 1.144 * scale * n**-0.2
    lower = 0.1 * upper
    # The first term of `excess` grows as h^(5/7) at both extremes, so both loops end.
    while excess(upper) > 0:
        upper *= 1.2
    while excess(lower) < 0:
        lower /= 1.2
    return float(brentq(excess, lower, upper, xtol=1e-4 * lower))


def _count_peaks(y: Floats, h: float) -> int:
    """Cut the density estimate at its valleys, and count the pieces that hold enough mass."""
    grid = np.linspace(-3 * h, 1 + 3 * h, GRID)
    density = _density(y, h, grid)
    inner = density[1:-1]
    # A gap where the density underflows to zero is a valley too, though not a strict one.
    valleys = 1 + np.flatnonzero((inner < density[:-2]) & (inner <= density[2:]))
    starts = np.append(0, valleys)
    lengths = np.diff(starts, append=GRID)
    masses = np.add.reduceat(density, starts) / lengths * (lengths - 1) * (grid[1] - grid[0])
    return int((masses > LEAST_PEAK_MASS).sum())


def _density(y: Floats, h: float, grid: Floats) -> Floats:
    """A Gaussian kernel estimate from linearly binned values, as in R's `density`."""
    knots, spacing = np.linspace(grid[0] - 4 * h, grid[-1] + 4 * h, GRID, retstep=True)
    position = (y - knots[0]) / spacing
    left = np.minimum(position.astype(np.int64), GRID - 2)
    share = position - left
    weights = np.bincount(left, 1 - share, GRID) + np.bincount(left + 1, share, GRID)
    reach = min(GRID - 1, int(12 * h / spacing) + 1)
    gaussian = np.exp(-0.5 * (np.arange(-reach, reach + 1) * spacing / h) ** 2)
    smooth = np.convolve(weights, gaussian)[reach:-reach] / (len(y) * h * math.sqrt(2 * math.pi))
    return np.asarray(np.interp(grid, knots, smooth))

"""Where to sample a box."""

import numpy as np

from optscout.arrays import Floats
from optscout.problems.problem import Box


def latin_hypercube(box: Box, points: int, rng: np.random.Generator) -> Floats:
    """Points of shape (points, d), one in each of as many equal slices of every coordinate."""
    # SciPy has this too, but importing scipy.stats takes longer than most surveys do.
    slices = rng.permuted(np.tile(np.arange(points), (box.dimension, 1)), axis=1).T
    unit = (slices + rng.random((points, box.dimension))) / points
    return np.ascontiguousarray(np.clip(box.lower + unit * box.width, box.lower, box.upper))

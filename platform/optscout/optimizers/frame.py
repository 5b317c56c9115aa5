"""Coordinates in which a box is [−5, 5]^d, so that settings made for BBOB suit any box."""

import numpy as np

from optscout.arrays import Floats
from optscout.problems.problem import Box

REACH = 5.0


class Frame:
    """An affine map onto `box`. On BBOB's own box it is exactly the identity."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.centre, self.unit = box.lower / 2 + box.upper / 2, box.width / (2 * REACH)

    def to_box(self, z: Floats) -> Floats:
        """The points, of shape (..., d), that `z` stands for. None leaves a hard box."""
        x = self.centre + self.unit * z
        return np.clip(x, self.box.lower, self.box.upper) if self.box.hard else x

    def from_box(self, x: Floats) -> Floats:
        return (x - self.centre) / self.unit

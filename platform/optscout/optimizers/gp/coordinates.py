"""The coordinates in which a model sees the points of a folded search space."""

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.optimizers.cma.folding import Folding

# Tuned: the search has closed in on a face once its deviation is below this many folding margins.
_CLOSE_TO_FACE = 2


class ModelCoordinates:
    """The box's own coordinates, except where the search has closed in on a face.

    Folding would bend a quadratic that a model could fit exactly. But a minimum on a face is only
    smooth in the folded space, so there the model works in it.
    """

    def __init__(self, space: Folding, mean: Floats, deviations: Floats) -> None:
        self._space = space
        self._at_face: Bools = np.zeros(len(mean), dtype=bool)
        if space.box.hard:
            margin = space.box.lower - space.unfold(space.box.lower)
            self._at_face = (space.fold(mean) != mean) & (deviations < _CLOSE_TO_FACE * margin)

    def __call__(self, points: Floats) -> Floats:
        """Points (..., d) of the search space, as the model sees them."""
        if not self._space.box.hard:
            return points
        return np.where(self._at_face, points, self._space.fold(points))

    def reachable(self, origin: Floats, target: Floats) -> Floats:
        """Points (n, d) of the search space that come close to `target`, which may be outside.

        They are its projection onto the box, and the end of the way to it from `origin`.
        """
        box = self._space.box
        if not box.hard:
            return target[None]
        projected = np.where(self._at_face, target, np.clip(target, box.lower, box.upper))
        cut = projected != target
        share = ((projected - origin)[cut] / (target - origin)[cut]).min(initial=1.0)
        seen = np.array([projected, origin + share * (target - origin)])
        return np.where(self._at_face, seen, self._space.unfold(seen))

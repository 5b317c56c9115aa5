"""A quasi-Newton descent that inherits a trust region's shape, and spends few evaluations.

It keeps a frame of d steps, in which its model of the Hessian is the identity. Differences are
taken along those steps, so their lengths suit each direction however the problem is scaled, and
the model's curvature corrects them to second order at no cost.
"""

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import CONVERGED, Search
from optscout.optimizers.cma.folding import Folding

_GRADIENT_RANGE = 1e-100, 1e100  # Within it, no product overflows.
_FIRST_DIFFERENCE, _FIRST_STEP = 1e-5, 3.0  # In inherited steps.
_DIFFERENCE = 1e-4  # As a share of the last step's length in the frame.
_LONGEST_DIFFERENCE, _LONGEST_TRIAL, _LONGEST_STEP = 1e-4, 0.3, 0.5  # Shares of the box's width.
_TRIALS, _NEAR_ENOUGH = 8, 1.35
_MOST_WIDENING = 10.0


class Descent:
    """BFGS in product form, from `x` and its `value`, with the rows of `steps` as its frame."""

    def __init__(self, space: Folding, x: Floats, value: float, steps: Floats) -> None:
        self._space, self._point, self._value, self._steps = space, space.unfold(x), value, steps

    def search(self) -> Search:
        """Descend until no step helps."""
        rounding = self._space.box.precision.epsilon
        gradient = yield from self._gradient(max(_FIRST_DIFFERENCE, 10 * math.sqrt(rounding)), 0.0)
        path = [self._value]
        while gradient is not None:
            first, slope = len(path) == 1, float(gradient @ gradient)
            direction = -gradient @ self._steps
            length = _FIRST_STEP / math.sqrt(slope) if first else 1.0
            length, value = yield from self._line(direction, slope, length)
            if length == 0:
                negligible = max(max(1e-11, 1e3 * rounding) * abs(value), 1e-14 * (path[0] - value))
                return CONVERGED if slope < negligible and not first else "it is not smooth here"
            gain = self._value - value
            if gain < rounding * max(50 * abs(value), rounding * (path[0] - value)):
                return CONVERGED
            self._point, self._value = self._point + length * direction, value
            path.append(value)
            if first:  # The inherited steps knew nothing of the values' scale.
                scale, length = math.sqrt(length), 1.0
                self._steps, gradient = scale * self._steps, scale * gradient
            difference = max(_DIFFERENCE * math.sqrt(gain), 4 * math.sqrt(rounding * abs(value)))
            new = yield from self._gradient(difference, 0.0 if first else 1.0)
            if new is not None:
                change = _update(-length * gradient, new - gradient, first)
                self._steps, new = change @ self._steps, change @ new
            gradient = new
        return "it found no slope"

    def _gradient(self, length: float, curvature: float) -> Generator[Floats, Any, Floats | None]:
        """Forward differences along the frame, or None where they fail or vanish."""
        reach = np.abs(self._steps / self._space.box.width).max(axis=1)
        longest = max(_LONGEST_DIFFERENCE, 10 * math.sqrt(self._space.box.precision.epsilon))
        lengths = length / np.maximum(length * reach / longest, 1.0)
        values = yield self._space.fold(self._point + lengths[:, None] * self._steps)
        with np.errstate(all="ignore"):
            slopes: Floats = (values - self._value) / lengths - curvature * lengths / 2
        return slopes if _GRADIENT_RANGE[0] < np.abs(slopes).max() < _GRADIENT_RANGE[1] else None

    def _line(
        self, direction: Floats, slope: float, length: float
    ) -> Generator[Floats, Any, tuple[float, float]]:
        """The best length and value that parabolas find; the length is 0 if none was lower."""
        reach = max(float(np.abs(direction / self._space.box.width).max()), 1e-300)
        length, longest = min(length, _LONGEST_TRIAL / reach), _LONGEST_STEP / reach
        best, lowest, rounding = 0.0, self._value, self._space.box.precision.epsilon
        for trial in range(_TRIALS):
            value = float((yield self._space.fold(self._point + length * direction)[None])[0])
            bend = value - self._value + length * slope
            # The parabola's minimum, as a multiple of this length.
            ratio = length * slope / (2 * bend) if bend > 0 else math.inf
            if value < lowest:
                blocked = length >= longest or length < best or (best == 0 and trial > 0)
                best, lowest = length, value
                if 1 / _NEAR_ENOUGH < ratio < _NEAR_ENOUGH or (blocked and ratio > 1):
                    break
            elif best > 0 or length * slope < 10 * rounding * abs(self._value):
                break
            length = min(length * min(max(ratio, 0.1), 4.0), longest)
        return best, lowest


def _update(s: Floats, y: Floats, first: bool) -> Floats:
    """M, such that MᵀM is the BFGS update of τ·I for the step s and the gradient's change y.

    τ widens the frame where the last step met less curvature than the model had (Oren and
    Luenberger, 1974), which lets it follow a valley that flattens.
    """
    ss, sy, yy = float(s @ s), float(s @ y), float(y @ y)
    if not sy > 1e-10 * math.sqrt(ss) * math.sqrt(yy) > 0:
        return np.eye(len(s))
    tau = sy / yy if first else min(max(ss / sy, 1.0), _MOST_WIDENING)
    across = np.eye(len(s)) - np.outer(y, s) / sy
    return math.sqrt(tau) * across + np.outer(s, s) / (math.sqrt(sy) * math.sqrt(ss))

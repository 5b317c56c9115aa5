"""What an evaluation may give beside its value: residuals, and the values of constraints."""

from dataclasses import dataclass, field

import numpy as np

from optscout.arrays import Floats

EQUALITY_TOLERANCE = 1e-6


def _empty() -> Floats:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Outputs:
    """Three vectors. The point is feasible if `inequalities` ≤ 0 and `equalities` ≈ 0."""

    residuals: Floats = field(default_factory=_empty)
    inequalities: Floats = field(default_factory=_empty)
    equalities: Floats = field(default_factory=_empty)

    @classmethod
    def between(cls, c: Floats, low: Floats, high: Floats) -> "Outputs":
        """Those of the constraints low ≤ c ≤ high, whose limits may be infinite or equal."""
        below, above = (low < high) & (low > -np.inf), (low < high) & (high < np.inf)
        inequalities = np.append(low[below] - c[below], c[above] - high[above])
        return cls(_empty(), inequalities, c[low == high] - low[low == high])


NO_OUTPUTS = Outputs()

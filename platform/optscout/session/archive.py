"""Every evaluation that a session knows, so that none is paid for twice."""

import math
from array import array
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from optscout.arrays import Floats
from optscout.core.values import DOUBLE
from optscout.problems.outputs import NO_OUTPUTS, Outputs


class History(NamedTuple):
    """Points (n, d) and their values (n,), NaN for a failure. It can be passed as `data`."""

    points: Floats
    values: Floats


def key_of(x: Floats) -> bytes:
    """A short name for a point, however long that is. Adding 0 turns −0 into 0."""
    return sha256((x + 0.0).tobytes()).digest()


class Archive:
    """Evaluations in rows, in the order of their arrival.

    Attributes
    ----------
    rows : dict
        The row that answers each key.
    values, epsilons : array of float
        Each row's value, NaN for a failure, and the machine epsilon of the type that it came in.
    x, value : ndarray of shape (d,), float
        The first of the best evaluations, which is feasible if any is. Both are NaN until one has
        worked.
    best : int
        Its row.
    """

    def __init__(self, dimension: int) -> None:
        self.rows: dict[bytes, int] = {}
        self._points, self.values, self.epsilons = array("d"), array("d"), array("d")
        self.x, self.value = np.full(dimension, math.nan), math.nan
        self.best, self._rank = -1, (math.inf, math.inf)
        self._outputs: dict[int, Outputs] = {}

    def __len__(self) -> int:
        return len(self.values)

    @property
    def record(self) -> float:
        """The least feasible value, or infinity."""
        return math.inf if self._rank[0] else self._rank[1]

    def outputs(self, row: int) -> Outputs:
        return self._outputs.get(row, NO_OUTPUTS)

    def add(
        self,
        key: bytes,
        x: Floats,
        value: float,
        epsilon: float = DOUBLE,
        outputs: Outputs = NO_OUTPUTS,
    ) -> None:
        self.rows.setdefault(key, row := len(self.values))
        rank = 0.0, value
        if outputs is not NO_OUTPUTS:
            self._outputs[row], rank = outputs, outputs.rank(value)
        self._points.frombytes(x.tobytes())
        self.values.append(value if math.isfinite(value) else math.nan)
        self.epsilons.append(epsilon)
        if math.isfinite(value) and rank < self._rank:
            self.x, self.value, self.best, self._rank = x.copy(), value, row, rank

    def take(self, rows: slice | list[int]) -> History:
        """A copy of some rows."""
        points = np.frombuffer(self._points).reshape(-1, len(self.x))[rows]
        values = np.frombuffer(self.values)[rows]
        return History(np.require(points, requirements="O"), values.copy())

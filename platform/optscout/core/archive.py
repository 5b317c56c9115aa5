"""Trials, and the one list of them that every search reads."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from optscout.arrays import Floats
from optscout.core.values import DOUBLE, Precision

if TYPE_CHECKING:
    from optscout.core.ranking import Ranking


@dataclass(frozen=True, eq=False)
class Reading:
    """All that one evaluation returned. A plain float64 needs none.

    Attributes
    ----------
    value : float
        NaN for a failure.
    epsilon : float
        The machine epsilon of the type that it came in.
    limited : tuple of ndarray
        The values of each constraint and then of each limited output, with no limit taken off.
    outputs : dict
        The function's named outputs.
    """

    value: float
    epsilon: float = DOUBLE
    residuals: Floats | None = None
    limited: tuple[Floats, ...] = ()
    outputs: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Trial:
    """One evaluation, under way or told. Repeats of a point are trials of their own.

    Attributes
    ----------
    key : bytes
        The point, in the user's units.
    stage : int
        The number of the stage that asked for it, or −1.
    known : int
        How many trials had been told when it was proposed.
    order : int
        How many were told before it, or −1 while it is under way.
    fresh : bool
        Under noise, whether its point had already been taken for the best.
    y, excess : ndarray, optional
        With residuals or constraints, the ranking's vector of them, and by how much each
        constraint is missed.
    violation : float
        The greatest excess. It is infinite if the point has since been ruled out.
    """

    id: int
    key: bytes
    stage: int = -1
    known: int = 0
    seed: int | None = None
    fresh: bool = False
    order: int = -1
    value: float = math.nan
    reading: Reading | None = None
    y: Floats | None = None
    excess: Floats | None = None
    violation: float = 0.0

    @property
    def x(self) -> Floats:
        return np.frombuffer(self.key)

    @property
    def raw(self) -> Floats:
        """The residuals or else the value, then all that is limited, with no limit taken off."""
        if (reading := self.reading) is None:
            return np.array([self.value])
        head = [self.value] if reading.residuals is None else reading.residuals
        return np.concatenate([head, *reading.limited])

    @property
    def told(self) -> bool:
        return self.order >= 0

    @property
    def works(self) -> bool:
        return not math.isnan(self.value) and self.violation < math.inf

    @property
    def rank(self) -> tuple[float, float, int]:
        """Feasible trials by their values, then the others by their violations."""
        return (
            (self.violation, self.value, self.id) if self.works else (math.inf, math.inf, self.id)
        )


def key_of(x: Floats) -> bytes:
    return (x + 0.0).tobytes()  # Adding 0 turns −0 into 0.


def points_of(trials: list[Trial], dimension: int) -> Floats:
    """Their points (n, d)."""
    joined = bytearray().join([trial.key for trial in trials])
    return np.frombuffer(joined).reshape(len(trials), dimension)


class Archive:
    """Every trial, with those under way. `data`, the journal and `tell` all add to it.

    Attributes
    ----------
    trials, told : list of Trial
        All by their ids, and those that have a value in the order of its arrival.
    at : dict
        The first trial of each point.
    given : int
        The first so many are the user's `data`, which cost no budget.
    visited : int
        How many points have a value.
    """

    def __init__(self, ranking: "Ranking") -> None:
        self.ranking, self.precision = ranking, Precision()
        self.trials: list[Trial] = []
        self.told: list[Trial] = []
        self.at: dict[bytes, Trial] = {}
        self.given = self.visited = 0

    @property
    def paid(self) -> int:
        return len(self.told) - self.given

    def add(self, key: bytes, stage: int = -1) -> Trial:
        trial = Trial(len(self.trials), key, stage, len(self.told))
        self.trials.append(trial)
        self.at.setdefault(key, trial)
        return trial

    def withdraw(self) -> Trial:
        """Take back the latest trial, which nobody has been given."""
        trial = self.trials.pop()
        if self.at[trial.key] is trial:
            del self.at[trial.key]
        return trial

    def tell(self, trial: Trial, outcome: float | Reading) -> None:
        if isinstance(outcome, Reading):
            trial.reading, value, epsilon = outcome, outcome.value, outcome.epsilon
        else:
            value, epsilon = outcome, DOUBLE
        trial.value, trial.order = value if math.isfinite(value) else math.nan, len(self.told)
        self.told.append(trial)
        self.visited += self.at[trial.key] is trial and trial.violation == 0
        if trial.id >= self.given:
            self.precision.note(value, epsilon)
        self.ranking.add(trial, self.trials)

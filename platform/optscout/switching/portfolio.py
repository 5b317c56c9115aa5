"""The rule by which `auto` picks its moves: trust the start, then search ever more widely."""

from collections.abc import Generator
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import Search, Start
from optscout.problems.problem import Box
from optscout.switching.moves import MOST_FOR_A_COVARIANCE, ROUGH, SLOW, Moves
from optscout.switching.stages import Stage

DECISIONS = ("sample", "descent", "restart")  # Each is made after what it names.
LOCAL, WIDE = "local-restarts", "wide-restarts"

# All tuned. Budgets are evaluations per dimension, and roughness is `TrustRegionRun`'s.
_PATIENCE, _PATIENCE_WITH_X0 = 2.0, 6.0
_LONGEST_DESCENT = 55
_LOCAL_SHARE = 0.3  # Of the restarts' evaluations.
_FAVOUR = 3.0  # Multiplies the odds of the kind of restart that last improved the best value.
_EVOLUTION_BUDGET, _EVOLUTION_BEGINS, _EVOLUTION_SHARE = 400, 0.3, 0.5


class PortfolioRun:
    """One run of the rule. It appends what it does to `stages`.

    Attributes
    ----------
    decision : str
        The one at which it is paused.
    outcome : str
        How the first descent ended.
    """

    def __init__(
        self,
        box: Box,
        rng: np.random.Generator,
        budget: int,
        start: Start | None,
        stages: list[Stage],
        batch_size: int = 1,
    ) -> None:
        self.budget, self.decision, self.outcome = min(budget, 10**18), DECISIONS[0], ""
        self.moves = Moves(box, rng, self.budget, start, stages, batch_size)
        self._stages, self._first, self._d = stages, len(stages), box.dimension
        self._serial, self._patience = batch_size == 1, _PATIENCE_WITH_X0 if start else _PATIENCE
        self._shares, self._leader = {LOCAL: 0, WIDE: 0}, ""
        self._evolution_due = self.budget >= _EVOLUTION_BUDGET * self._d

    @property
    def spent(self) -> int:
        return sum(stage.evaluations for stage in self._stages[self._first :])

    def search(self) -> Search:
        while self.decision != DECISIONS[-1]:
            yield from self.advance()
        while True:
            yield from self._restart()

    def advance(self) -> Generator[Floats, Any, None]:
        """Follow the rule to the next decision."""
        moves = self.moves
        if self.decision == "sample":
            yield from moves.begin()
            self.outcome = yield from moves.descend(self._patience, _LONGEST_DESCENT * self._d)
        else:
            if self.outcome in (ROUGH, SLOW) and self._serial:  # A line search idles workers.
                yield from moves.differentiate()
            self._shares = dict.fromkeys(self._shares, self.spent)
            if moves.smooth or self._d > MOST_FOR_A_COVARIANCE:
                yield from self._restart()
            else:
                yield from moves.widen()
                self._shares[WIDE] = self.spent
        self.decision = DECISIONS[DECISIONS.index(self.decision) + 1]

    def _restart(self) -> Generator[Floats, Any, None]:
        """Share the rest between wide and local runs, in favour of the kind that did best."""
        moves, history, leader = self.moves, self.moves.history, self._leader
        before, record = self.spent, history.value
        odds = (
            _LOCAL_SHARE / (1 - _LOCAL_SHARE) * {LOCAL: _FAVOUR, WIDE: 1 / _FAVOUR}.get(leader, 1)
        )
        why = f"; {leader.split('-')[0]} runs have done best, and get more" if leader else ""
        if self._evolution_due and before >= _EVOLUTION_BEGINS * self.budget:
            kind, self._evolution_due = "", False
            reason = "the budget is long, and differences of points suit many rugged functions"
            yield from moves.evolve(reason, _EVOLUTION_SHARE * (self.budget - before))
        elif self._shares[LOCAL] < odds * self._shares[WIDE] or self._d > MOST_FOR_A_COVARIANCE:
            kind = LOCAL
            yield from moves.restart_local(why)
        else:
            kind = WIDE
            yield from moves.restart_wide(why)
        if kind:
            self._shares[kind] += self.spent - before
        if history.value < record - 1e-9 * abs(history.value):
            self._leader, moves.confirmed = kind, False
        elif history.lowest <= record + 1e-9 * abs(history.value):
            moves.confirmed = True

"""The optimizer `auto`: a rule over a portfolio, after what a user's policy has learned."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optscout.auto.loop import Brief, Loop, Task
from optscout.auto.methods import Method, space_of
from optscout.auto.mixed import MixedSearch
from optscout.auto.policy import load
from optscout.auto.prior.file import Prior
from optscout.auto.prior.run import REVISION as PRIOR_REVISION
from optscout.auto.prior.run import opening
from optscout.auto.rule import Rule
from optscout.auto.view import View
from optscout.core.archive import Archive, Reading, Trial
from optscout.core.ranking import Ranking
from optscout.errors import InputError
from optscout.optimizers.base import BuiltIn
from optscout.optimizers.local.multistart import QuasiNewton, TrustRegion
from optscout.optimizers.population.l_shade import LSHADE
from optscout.problems.objective import Objective, Simulated

_LARGEST_BATCH = 10_000
_AT_MOST_ZERO, _ZERO = (np.array([-np.inf]), np.zeros(1)), (np.zeros(1), np.zeros(1))
RULE_REVISION = 7


@dataclass(frozen=True, kw_only=True)
class Auto(BuiltIn):
    """The one built-in optimizer that knows its budget, so a longer run may go on differently.

    Parameters
    ----------
    policy : str, optional
        The path of a policy.
    batch_size : int
        Ask for multiples of this many points where possible.
    residuals : bool
        In a study, whether to model the problem's residuals rather than their sum of squares.
    seeded : bool
        In a study, whether to give a simulation common random numbers.
    workers : int
        In a study, so many points are under way, on a clock where each takes from 0.2 to 1.8.
    """

    family = "portfolio"
    citation = "optscout (2026). A descent, then ever wider searches; see docs/minimize.md."
    parts = (TrustRegion, QuasiNewton, LSHADE)
    takes_constraints = True

    policy: str | None = None
    batch_size: int = 1
    residuals: bool = False
    seeded: bool = False
    workers: int = 1

    def __post_init__(self) -> None:
        for name in ("batch_size", "workers"):
            if not 1 <= (size := getattr(self, name)) <= _LARGEST_BATCH:
                raise InputError(f"{name} must lie in [1, {_LARGEST_BATCH}], not {size}")
        self._policy  # noqa: B018  A bad file is refused before any evaluation.

    @cached_property
    def _policy(self) -> Prior | None:
        return None if self.policy is None else load(self.policy)

    @property
    def revision(self) -> int:  # type: ignore[override]
        """Another policy makes stored runs stale."""
        policy = self._policy
        learned = int(policy.digest(), 16) + PRIOR_REVISION if policy else 0
        return RULE_REVISION + 16**4 * learned

    def __call__(self, objective: Objective, rng: np.random.Generator) -> str:
        """Run the loop of `minimize` on a study's problem."""
        space, x0 = space_of(objective.box), objective.box.start
        if objective.linear is not None:
            space = space.constrained(*objective.linear, x0)
        limited, noisy = objective.constrained, isinstance(objective, Simulated)
        archive = Archive(Ranking([_AT_MOST_ZERO, _ZERO] * limited, noisy))
        archive.precision = objective.box.precision
        if (policy := self._policy) and len(policy.log) != len(space.lower):
            raise InputError(
                f"the policy {self.policy} was learned on {len(policy.log)} coordinates, "
                f"but this problem has {len(space.lower)}"
            )
        x0, seeded = x0 if x0 is None else space.nearest(x0), noisy and self.seeded
        brief = Brief(space, x0, None, limited or self.residuals, seeded, policy=policy)
        budget = objective.budget - objective.evaluations
        loop = Loop(Method("auto", self), brief, archive, rng, budget, self.batch_size)
        try:
            for trial in _in_order_of_ending(loop, self.workers, rng.spawn(1)[0]):
                loop.tell(trial, self._read(objective, trial, limited))
            return loop.outcome
        finally:
            loop.end()
            if noisy and (best := archive.ranking.best) is not None:
                objective.recommend(best.trials[0].x)

    def _read(self, objective: Objective, trial: Trial, limited: bool) -> float | Reading:
        if isinstance(objective, Simulated):
            value, outputs = objective.evaluate(trial.x, trial.seed)
        elif limited or self.residuals:
            value, outputs = objective.evaluate(trial.x)
        else:
            return objective(trial.x)
        if self.residuals and not len(outputs.residuals):
            raise InputError("auto has residuals = true, but this problem gives none")
        values = (outputs.inequalities, outputs.equalities) * limited
        if not all(np.isfinite(each).all() for each in values):
            return math.nan
        return Reading(
            value, residuals=outputs.residuals if self.residuals else None, limited=values
        )

    def task(self, view: View) -> Task:
        loop, policy = view.loop, view.loop.brief.policy or self._policy
        if policy:
            view = yield from opening(view, policy)
        if view.discrete.any():
            yield from view.start()
            return (yield from MixedSearch(view).search())
        usual = Rule(view, loop.left)
        loop.spare = usual.spare
        return (yield from usual.search())


def _in_order_of_ending(loop: Loop, workers: int, rng: np.random.Generator) -> Iterator[Trial]:
    running, now = list[tuple[float, int, Trial]](), 0.0
    while True:
        while len(running) < workers and (trial := loop.take(workers > 1)):
            heapq.heappush(running, (now + rng.uniform(0.2, 1.8), trial.id, trial))
        if not running:
            return
        now, _, trial = heapq.heappop(running)
        yield trial

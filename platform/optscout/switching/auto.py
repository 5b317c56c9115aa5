"""The optimizer `auto`: a rule over a portfolio, or the schedule that a user's policy picks."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from optscout.errors import InputError
from optscout.optimizers.base import BuiltIn, Search, Start, drive, prescribed
from optscout.optimizers.local.multistart import QuasiNewton, TrustRegion
from optscout.optimizers.population.l_shade import LSHADE
from optscout.problems.objective import Objective
from optscout.problems.problem import Box
from optscout.switching import composite
from optscout.switching.mixed import MixedSearch
from optscout.switching.policy import Policy, load
from optscout.switching.portfolio import PortfolioRun
from optscout.switching.prior.file import Prior
from optscout.switching.prior.run import REVISION as PRIOR_REVISION
from optscout.switching.prior.run import PriorRun
from optscout.switching.prior.sites import Site, sites_of
from optscout.switching.schedule import Schedule, ScheduleRun
from optscout.switching.stages import Stage

_LARGEST_BATCH = 10_000
RULE_REVISION = 3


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
    """

    family = "portfolio"
    citation = "optscout (2026). A descent, then ever wider searches; see docs/minimize.md."
    parts = (Schedule, TrustRegion, QuasiNewton, LSHADE)
    takes_constraints = True

    policy: str | None = None
    batch_size: int = 1
    residuals: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.batch_size <= _LARGEST_BATCH:
            raise InputError(f"batch_size must lie in [1, {_LARGEST_BATCH}], not {self.batch_size}")
        self._policy  # noqa: B018  A bad file is refused before any evaluation.

    @cached_property
    def _policy(self) -> Policy | Prior | None:
        return None if self.policy is None else load(self.policy)

    @property
    def revision(self) -> int:  # type: ignore[override]
        """Another policy, or another version of the schedules, makes stored runs stale."""
        if isinstance(policy := self._policy, Policy):
            return Schedule.revision * 16**8 + int(policy.digest(), 16)
        learned = int(policy.digest(), 16) + PRIOR_REVISION if policy else 0
        return RULE_REVISION + 16**4 * learned

    def sites(self, dimension: int) -> list[Site]:
        """Where earlier problems were solved, if the policy was learned from some."""
        if not isinstance(prior := self._policy, Prior):
            return []
        if prior.dimension != dimension:
            raise InputError(
                f"the policy {self.policy} was learned on {prior.dimension} coordinates, "
                f"but this problem has {dimension}"
            )
        return sites_of(prior)

    def __call__(self, objective: Objective, rng: np.random.Generator) -> str:
        if objective.constrained or self.residuals:
            return composite.solve(objective, rng, self, self.residuals)
        sites, start = self.sites(objective.dimension), prescribed(objective)
        budget = objective.budget - objective.evaluations
        return drive(self.guided(sites, objective.box, rng, budget, start, []), objective)

    def guided(
        self,
        sites: list[Site],
        box: Box,
        rng: np.random.Generator,
        budget: int,
        start: Start | None,
        stages: list[Stage],
    ) -> Search:
        """`search`, after a look at the `sites`."""
        usual = partial(self.search, box, rng, budget)
        if not sites or box.lattice is not None:
            return usual(start, stages)
        return PriorRun(sites, usual, box, rng, budget, start, stages, self.batch_size).search()

    def search(
        self,
        box: Box,
        rng: np.random.Generator,
        budget: int,
        start: Start | None,
        stages: list[Stage],
    ) -> Search:
        """Begin a search that appends the optimizers it runs to `stages`."""
        if box.lattice is not None:
            return MixedSearch(box, rng, budget, start, stages, self).search()
        if not isinstance(self._policy, Policy):
            return PortfolioRun(box, rng, budget, start, stages, self.batch_size).search()
        rule = self._policy.rule(box.dimension, budget)
        reason = (
            f"the policy's schedule {rule.schedule!r}, learned for {rule.budget_per_dimension:g}·d "
            f"evaluations in {rule.dimension}-D, opens with it"
        )
        schedule = self._policy.schedules[rule.schedule]
        return ScheduleRun(schedule, box, rng, start, stages, self.batch_size).search(reason)

"""Training a selector, and testing whether it beats the single best solver."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from optscout.catalog import build
from optscout.errors import InputError, blaming, unknown
from optscout.features.catalog import GROUPS
from optscout.selection import probes, settings
from optscout.selection.folds import FOLDS
from optscout.study.experiments.base import Coverage, Experiment, Followup, Stage
from optscout.study.experiments.comparison import check_names
from optscout.study.experiments.selector import design
from optscout.study.experiments.selector.units import measurements
from optscout.study.revisions import resting_on
from optscout.study.spec import Study
from optscout.study.versions import installed

if TYPE_CHECKING:
    from optscout.study.measurements import Measurements
    from optscout.workspace.workspace import Workspace


class SelectorValidation(Experiment):
    @staticmethod
    def is_in(study: Study) -> bool:
        return study.selector is not None

    def revisions(self) -> dict[str, str]:
        study, selector = self.plan.study, design.table(self.plan.study)
        names = {each.name for each in selector.models} or {selector.model or settings.FOREST}
        wrapped = [] if names <= {settings.SVR, settings.FOREST} else ["scikit-learn"]
        rest = "".join(f"+{name}={version}" for name, version in installed(wrapped).items())
        found = {"selector": f"{settings.REVISION}{rest}"}
        if not design.why_one_pick(study):
            groups = sorted({group for step in design.steps(study) for group in step.groups})
            versions = (GROUPS[g].version(bool(study.own_problems)) for g in groups if g in GROUPS)
            found[design.PLAN] = ".".join([str(probes.REVISION), *versions])
            if selector.against_auto:
                auto = build("auto", {})
                found["plan:auto"] = f"{auto.revision}{resting_on(auto)}"
        return found

    def stages(self) -> Iterator[Stage]:
        if design.PLAN in self.plan.revisions:
            yield "Probes", measurements(self.plan)

    def most_later_units(self) -> int:
        plan = self.plan
        groups = {
            "function": len({(problem.suite, problem.function) for problem in plan.problems}),
            "instance": len({problem.instance for problem in plan.problems}),
        }
        validated = (each.settings for each in design.one_pick_recipes(plan))
        fits = 1 + sum(groups[each.holdout] * (1 + len(each.models)) for each in validated)
        if design.PLAN not in plan.revisions:
            return fits
        runs = len(plan.problems) * plan.study.repetitions * self._real_runs()
        return fits + min(groups["function"], FOLDS) + design.INSTANCE_FOLDS + runs

    def most_later_evaluations(self) -> int:
        plan = self.plan
        if design.PLAN not in plan.revisions:
            return 0
        most = design.budget(plan.study)
        budgets = sum(plan.budget(most, problem.dimension) for problem in plan.problems)
        return budgets * plan.study.repetitions * self._real_runs()

    def follow_up(self, workspace: "Workspace", measured: "Measurements") -> Followup:
        from optscout.study.experiments.selector.analysis import SelectorAnalysis

        return SelectorAnalysis(workspace, self.plan, measured)

    def check(self, coverage: Coverage) -> None:
        plan, study, selector = self.plan, self.plan.study, design.table(self.plan.study)
        check_names("selector.algorithms", selector.algorithms, coverage)
        candidates = selector.algorithms or list(coverage)
        if len(candidates) < 2:
            raise InputError("optimizers: a selector needs at least two to pick from")
        if (selector.portfolio_size or 0) > len(candidates):
            raise InputError(
                f"selector.portfolio_size: there are only {len(candidates)} optimizers"
            )
        suites = {problem.suite for problem in plan.problems}
        for test in sorted(set(selector.tests) - suites):
            raise InputError(f"selector.tests: {unknown('suite of this study', test, suites)}")
        why = design.why_one_pick(study)
        with blaming("selector"):
            first = design.recipe(study, "function", "nested", plan=not why).settings
            if first.models or first.model not in (settings.SVR, settings.FOREST):
                from optscout.selection.picking import trainer

                trainer(first)
        covered = set.intersection(*(coverage[name] for name in candidates))
        trained = [
            problem
            for problem in plan.problems
            if (problem.suite, problem.function, problem.dimension) in covered
            and problem.suite not in selector.tests
        ]
        counts = {
            "function": len({design.kin_of(problem)[0] for problem in trained}),
            "instance": len({problem.instance for problem in trained}),
        }
        if why or design.compares_picks(study):
            self._check_one_pick(why or "the study compares single picks", counts)
        else:
            member_of = design.members(trained)
            members = {(design.kin_of(p)[0], member_of[str(p)]) for p in trained}
            counts["instance"] = max(Counter(f for f, _ in members).values(), default=0)
            best = max(design.HOLDOUTS, key=counts.__getitem__)
            _check_groups(study.validation.holdouts or [best], counts, design.FEWEST)

    def _check_one_pick(self, why: str, counts: dict[str, int]) -> None:
        study = self.plan.study
        if study.features is None:
            raise InputError(f"features: one pick needs this table, even if empty ({why})")
        if design.table(study).tests and design.why_one_pick(study):
            raise InputError(f"selector.tests: only a plan can be run on tests, but {why}")
        if (
            samples := len(self.plan.problems) * study.features.samples
        ) > settings.MAX_OBSERVATIONS:
            raise InputError(
                f"features.samples: {samples:,} samples in all, past a selector's limit of "
                f"{settings.MAX_OBSERVATIONS:,}"
            )
        with blaming("selector"):
            recipes = [design.recipe(study, "function", p) for p in study.validation.protocols]
        fewest = max(each.settings.fewest_groups for each in recipes)
        _check_groups(study.validation.holdouts or ["function"], counts, fewest)

    def _real_runs(self) -> int:
        """On each problem: of the plan for each holdout, of the schedule, and perhaps of auto."""
        holdouts = self.plan.study.validation.holdouts or design.HOLDOUTS
        return len(holdouts) + 1 + ("plan:auto" in self.plan.revisions)


def _check_groups(holdouts: list[settings.Holdout], counts: dict[str, int], fewest: int) -> None:
    if "function" in holdouts and counts["function"] < fewest:
        raise InputError(
            f"problems.functions: validating a selector needs at least {fewest} functions that "
            f"every optimizer covers, each of another family, not {counts['function']}"
        )
    if "instance" in holdouts and counts["instance"] < fewest:
        raise InputError(
            f"problems.instances: holding out instances needs at least {fewest}, "
            f"not {counts['instance']}"
        )

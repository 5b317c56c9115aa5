"""A plan's work on problems: measuring what it may pay for, and really running it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache

from optscout.arrays import Floats
from optscout.selection.probes import Step
from optscout.selection.selector import Selector
from optscout.study.experiments.selector import design
from optscout.study.own_code import OwnCode
from optscout.study.plan import Plan
from optscout.study.spec import Study
from optscout.study.units import Row, digest, fingerprint
from optscout.study.units.problem import BudgetedUnit, ProblemUnit

SELECTOR = "selector"  # In the column `optimizer` of the runs that test one.


@dataclass(frozen=True)
class StepsUnit(ProblemUnit):
    """Every step's features of one problem, just as a run of a plan would measure them."""

    kind = "features"
    steps: tuple[Step, ...]
    code: Mapping[str, OwnCode] = field(hash=False)

    def __str__(self) -> str:
        return f"probes of {self.problem}, repetition {self.repetition}"

    @property
    def cost(self) -> int:
        return sum(step.most_evaluations(self.problem.dimension) for step in self.steps)

    def compute(self) -> Row:
        problem = self.problem.build(self.streams(SELECTOR)[0])
        own = {name: code.load(fresh=True) for name, code in self.code.items()}
        features, spent = dict[str, float](), {step.name: 0 for step in self.steps}

        def evaluate(points: Floats) -> Floats:
            spent[step.name] += len(points)
            return problem.observe(points)

        for step in self.steps:
            features |= step.measure(evaluate, problem.box, self.streams(step.name)[1], own)
        row = {"sample": self.repetition, "points": 0, "dropped": 0, "raw": {}, "reasons": {}}
        return self.problem.columns | row | {"evaluations": spent, "normalized": features}


@dataclass(frozen=True)
class SelectorRun(BudgetedUnit):
    """One real run of a selector, up to the study's target. Its digest is the revision."""

    label: str
    model: bytes
    study: Study = field(hash=False)
    code: Mapping[str, OwnCode] = field(hash=False)

    def __str__(self) -> str:
        return f"the {self.label} on {self.problem}, repetition {self.repetition}"

    def compute(self) -> Row:
        """Each optimizer gets the stream of its own run, so that comparisons with it are paired."""
        from optscout.selection.running import run

        selector = _selector(self.model).using(design.own_code(self.study, self.code))
        row = self.record(
            self.streams(SELECTOR)[0],
            lambda objective: run(selector, objective, lambda name: self.streams(name)[1]),
        )
        return row | {"algorithm": self.label, "optimizer": SELECTOR, "options": "{}"}


def measurements(plan: Plan) -> Iterator[StepsUnit]:
    study, steps = plan.study, tuple(design.affordable_steps(plan))
    own = [each.name for each in study.features.own] if study.features else []
    code = {name: plan.code[key] for name in own if (key := f"features:{name}") in plan.code}
    revisions = [plan.revisions[key] for key in (design.PLAN, *(f"features:{n}" for n in own))]
    version = fingerprint(list(map(asdict, steps)), revisions)
    for problem in plan.problems:
        stem = f"steps {study.seed} {plan.identity(problem)} {version}"
        for n in range(1, study.repetitions + 1):
            yield StepsUnit(digest(f"{stem} {n}"), study.seed, problem, n, steps, code)


@lru_cache(maxsize=2)
def _selector(model: bytes) -> Selector:
    from optscout.selection.storage import from_bytes

    return from_bytes(model)

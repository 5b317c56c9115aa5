"""Tuning within a study: the race comes first, and its winners then join the study's optimizers.

So the comparison, the report and any selector see them as ordinary optimizers, on the problems that
the race never saw.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from optscout.catalog import KINDS, build
from optscout.errors import InputError, blaming
from optscout.problems.objective import Objective
from optscout.study.experiments.base import Coverage, Execute, Experiment, Followup
from optscout.study.experiments.tuning.parameters import Parameters, Setting
from optscout.study.plan import Plan
from optscout.study.spec import OptimizerEntry, Study
from optscout.study.units import Row, fingerprint
from optscout.study.units.run import CRASHED, RunUnit

if TYPE_CHECKING:
    from optscout.study.experiments.tuning.race import Entry, Trace
    from optscout.study.measurements import Measurements
    from optscout.study.units.problem import ProblemId
    from optscout.workspace.workspace import Workspace

REVISION = 2  # Raised by any change that makes a race take another course.


@dataclass(frozen=True)
class RaceRun(RunUnit):
    """The optimizer is told of `promised` evaluations, and may be cut short at `budget`."""

    recurring = True
    promised: int = 0

    def streams(self, name: str) -> list[np.random.Generator]:
        """The same for every setting, and none that a held-out run has."""
        return super().streams(f"{name} in a race")

    def record(self, noise: np.random.Generator, optimize: Callable[[Objective], object]) -> Row:
        def unaware(objective: Objective) -> object:
            objective.budget = self.promised
            return optimize(objective)

        row = super().record(noise, unaware)
        cut = row["stop_reason"] == "budget" and self.budget < self.promised
        return row | {"stop_reason": "cut short"} if cut else row


@dataclass(frozen=True)
class Record:
    """What a workspace keeps of a race. Until it has ended, that is only the keys of its runs.

    Attributes
    ----------
    winners : list of dict
        The tuned values of each member of the portfolio, or None for the default.
    settings : list of dict
        For each setting: its `values`, the runs `before` it entered, its own `runs`, its `cost`
        by the last model as a multiple of the default's, and any `crash`.
    leaders : list of (int, int)
        After each round, the runs so far and the leader's place in `settings`.
    effects : list of dict
        See `Race.effects`.
    """

    keys: list[str] = field(default_factory=list)
    winners: list[Setting | None] = field(default_factory=list)
    settings: list[dict[str, Any]] = field(default_factory=list)
    leaders: list[tuple[int, int]] = field(default_factory=list)
    effects: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Tuner:
    """The race of one `[[optimizers]]` entry."""

    plan: Plan
    entry: OptimizerEntry

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.entry.tune)

    @cached_property
    def name(self) -> str:
        """That of its record, which covers all that changes its outcome."""
        plan, study, entry = self.plan, self.plan.study, self.entry
        problems = [(plan.identity(p), self._budget(p.dimension)) for p in self._problems]
        optimizer = entry.shown, entry.name, entry.options, list(entry.tune.items()), self._revision
        table = study.tuning.model_dump(include={"runs", "portfolio", "round_size"})
        costs = study.costs.measure, study.costs.budget_per_dimension, study.target
        return f"races/{fingerprint(REVISION, study.seed, problems, optimizer, table, costs)}.json"

    @property
    def settled(self) -> bool:
        """Whether the plan has its winners."""
        return f"race:{self.entry.shown}" in self.plan.revisions

    def label(self, member: int) -> str:
        return f"{self.entry.shown} (tuned{f' {member + 1}' if member else ''})"

    def stored(self, workspace: "Workspace") -> Record:
        name = self.plan.revisions.get(f"race:{self.entry.shown}") or self.name
        return workspace.read_record(name, Record) or Record()

    def most_evaluations(self) -> int:
        """A bound for the race and for its winners' held-out runs."""
        study, entry = self.plan.study, self.entry
        tested = sum(self._budget(problem.dimension) for problem in self.plan.problems_of(entry))
        longest = self._budget(max(problem.dimension for problem in self._problems))
        return study.tuning.runs * longest + study.tuning.portfolio * study.repetitions * tested

    def check(self) -> None:
        names, code = self.parameters.names, self.plan.code.get(f"optimizer:{self.entry.shown}")
        if not self._problems:
            raise InputError("its functions, dimensions and instances leave nothing to tune on")
        if len(self.label(19)) > 100:
            raise InputError("give it a shorter `label`, which leaves room for its tuned settings'")
        if code:
            try:
                self._signature.bind_partial(None, None, **dict.fromkeys(names))
            except TypeError as error:
                raise InputError(f"tune: {self.entry.name} {error}") from None
            return
        tried = self.parameters.values(np.linspace(0, 1, 9)[:, None].repeat(len(names), axis=1))
        for name in names:  # Values that are refused only lose, unless they all are.
            refusals = []
            for x in tried:
                try:
                    value = self.parameters.space.shown(x)[name]
                    build(self.entry.name, self.entry.options | {name: value})
                except InputError as error:
                    refusals.append(error)
            if len(refusals) == len(tried):
                raise InputError(f"tune.{name}: {refusals[len(tried) // 2]}")

    def race(self, workspace: "Workspace", execute: Execute) -> None:
        """Replay the stored runs, make the rest, and store the outcome."""
        from optscout.study.experiments.tuning.race import Measure, Race, trace_of

        study, problems, table = self.plan.study, self._problems, self.plan.study.tuning
        functions = [f"{p.suite}/{p.function}/{p.dimension}" for p in problems]
        race = Race(
            self.parameters,
            self._default,
            np.unique(functions, return_inverse=True)[1].tolist(),
            [min(self._budget(p.dimension), horizon(study, p.dimension)) for p in problems],
            Measure(study.costs.measure, study.target),
            int(fingerprint(study.seed, self.entry.name), 16),
            table.portfolio,
            table.round_size,
        )
        keys: list[str] = []
        settings: dict[int, dict[str, Any]] = {}

        def play(entries: list["Entry"]) -> list["Trace | None"]:
            for place in {each.setting for each in entries} - settings.keys():
                values = race.setting(place) if place else self._default
                settings[place] = {"values": values, "before": len(keys), "runs": 0, "crash": ""}
            units = [self._unit(each, settings[each.setting]["values"]) for each in entries]
            keys.extend(unit.key for unit in units)
            workspace.write_record(self.name, asdict(Record(keys)))
            rows = execute(units)
            for each, row in zip(entries, rows, strict=True):
                settings[each.setting]["runs"] += 1
                if row["stop_reason"].startswith(CRASHED):
                    settings[each.setting]["crash"] = row["stop_reason"].removeprefix(CRASHED)
            return list(map(trace_of, rows))

        leaders = [(race.runs, race.leaders[0]) for _ in race.run(play, table.runs)]
        costs = race.costs().tolist()
        tried = [settings[place] | {"cost": costs[place]} for place in sorted(settings)]
        winners = [settings[place]["values"] if place else None for place in race.leaders]
        record = Record(keys, winners, tried, leaders, race.effects())
        workspace.write_record(self.name, asdict(record))

    def _unit(self, run: "Entry", values: Setting) -> RaceRun:
        options = self.options(values) if run.setting else self.entry.options
        plan, study, shown = self.plan, self.plan.study, self.entry.shown
        problem, repetition = self._problems[run.task.problem], run.task.repetition
        changes = {"label": f"{shown} #{run.setting}", "options": options, "tune": {}}
        entry, promised = self.entry.model_copy(update=changes), self._budget(problem.dimension)
        optimizer = entry.shown, entry.name, options, self._revision
        limits = promised, run.cap, study.target
        key = fingerprint("race", study.seed, plan.identity(problem), optimizer, limits, repetition)
        code, may_crash = plan.code.get(f"optimizer:{shown}"), run.setting > 0
        return RaceRun(
            key, study.seed, problem, repetition, self._revision, run.cap, study.target, entry,
            code, may_crash, promised,
        )  # fmt: skip

    def options(self, setting: Setting) -> Setting:
        """A parameter whose condition fails is left out, unless the optimizer demands it."""
        needed = {n for n, each in self._signature.parameters.items() if each.default is each.empty}
        kept = self.entry.options.keys() - (self.entry.tune.keys() - needed)
        return {name: value for name, value in self.entry.options.items() if name in kept} | setting

    @cached_property
    def _signature(self) -> inspect.Signature:
        code = self.plan.code.get(f"optimizer:{self.entry.shown}")
        try:
            return inspect.signature(code.load() if code else KINDS[self.entry.name])
        except ValueError:  # Compiled functions may not reveal theirs.
            return inspect.signature(lambda *arguments, **options: None)

    @property
    def _default(self) -> Setting:
        declared = {name: each.default for name, each in self._signature.parameters.items()}
        values = declared | self.entry.options
        plain = str, int, float, list, dict
        return {n: values[n] for n in self.entry.tune if isinstance(values.get(n), plain)}

    @cached_property
    def _problems(self) -> list["ProblemId"]:
        assert self.plan.split is not None
        return list(self.plan.problems_of(self.entry, self.plan.split.training))

    @property
    def _revision(self) -> str:
        return self.plan.revisions[f"optimizer:{self.entry.shown}"]

    def _budget(self, dimension: int) -> int:
        return self.plan.budget(self.plan.study.budget_of(self.entry), dimension)


def horizon(study: Study, dimension: int) -> Any:
    """The evaluations after which the study's measure of cost sees nothing more."""
    budget = None if study.costs.measure == "ert" else study.costs.budget_per_dimension
    return Plan.budget(budget, dimension) if budget else math.inf


def tuners(plan: Plan) -> Iterator[Tuner]:
    return (Tuner(plan, entry) for entry in plan.study.optimizers if entry.tune)


class OptimizerTuning(Experiment):
    @staticmethod
    def is_in(study: Study) -> bool:
        return any(entry.tune for entry in study.optimizers)

    def check(self, coverage: Coverage) -> None:
        study = self.plan.study
        for tuner in tuners(self.plan):
            with blaming(f"optimizers.{study.optimizers.index(tuner.entry)}"):
                tuner.check()
                for label in map(tuner.label, range(study.tuning.portfolio)):
                    if label in coverage:
                        raise InputError(f"the label {label!r} is needed for a tuned setting")
                    coverage[label] = coverage[tuner.entry.shown]

    def first_runs(self, workspace: "Workspace") -> tuple[list[str], int]:
        study, keys, unplanned = self.plan.study, list[str](), 0
        for tuner in tuners(self.plan):
            record = tuner.stored(workspace)
            keys += record.keys
            if not tuner.settled:
                tested = study.repetitions * len(list(self.plan.problems_of(tuner.entry)))
                unplanned += study.tuning.runs - len(record.keys) + study.tuning.portfolio * tested
        return keys, unplanned

    def most_first_evaluations(self) -> int:
        return sum(tuner.most_evaluations() for tuner in tuners(self.plan) if not tuner.settled)

    def settle(self, workspace: "Workspace", execute: Execute | None = None) -> Plan:
        plan, stored = self.plan, workspace.keys("runs")
        for tuner in tuners(self.plan):
            name, entry = f"race:{tuner.entry.shown}", tuner.entry
            record = tuner.stored(workspace)
            ended = record.winners and stored.issuperset(record.keys)
            if tuner.settled or not (ended or execute):
                continue
            if execute and not ended:
                tuner.race(workspace, execute)
                record = tuner.stored(workspace)
            entries = list(plan.study.optimizers)
            revisions, code = {**plan.revisions, name: tuner.name}, dict(plan.code)
            for member, values in enumerate(record.winners):
                if values is not None:
                    label, own = tuner.label(member), f"optimizer:{entry.shown}"
                    changes = {"label": label, "options": tuner.options(values), "tune": {}}
                    entries.append(entry.model_copy(update=changes))
                    revisions[f"optimizer:{label}"] = revisions[f"tuned:{label}"] = revisions[own]
                    if f"options:{entry.shown}" in revisions:  # They hold a secret.
                        digest = replace(plan, revisions=revisions).digest_of(entries[-1])
                        revisions[f"options:{label}"] = digest
                    code |= {f"optimizer:{label}": code[own]} if own in code else {}
            study = plan.study.model_copy(update={"optimizers": entries})
            plan = replace(plan, study=study, revisions=revisions, code=code)
        return plan

    def follow_up(self, workspace: "Workspace", measured: "Measurements") -> Followup:
        from optscout.study.experiments.tuning.findings import Judging

        return Judging(workspace, self.plan, measured)

"""The units that a study calls for, generated lazily."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from optscout.study.experiments.tuning.table import Split
from optscout.study.own_code import OwnCode
from optscout.study.spec import OWN_SUITE, OptimizerEntry, Study
from optscout.study.units import digest, fingerprint
from optscout.study.units.problem import ProblemId
from optscout.study.units.run import RunUnit
from optscout.study.units.sample import FeatureUnit


@dataclass(frozen=True)
class Plan:
    """A study tied to particular code and data.

    Attributes
    ----------
    revisions : mapping
        The revision or digest of each optimizer, suite, own problem, feature group, data source and
        experiment. They are stored with the study, so that its keys can be derived again without
        the user's files, and by a release whose optimizers have changed. Options that hold a
        secret are stored masked, so their `digest_of` is here too.
    code : mapping
        Users' code under the same names. Only a plan that is to be executed needs it.
    retired : mapping
        The tables of a stored study that can no longer be run. See `migrations`.
    """

    study: Study
    text: str
    revisions: Mapping[str, str]
    code: Mapping[str, OwnCode] = field(default_factory=dict)
    retired: Mapping[str, object] = field(default_factory=dict)

    @cached_property
    def problems(self) -> list[ProblemId]:
        """Those not used for tuning, the highest dimension first: their units take longest."""
        found = self.split.test if self.split else self.all_problems
        return sorted(found, key=lambda problem: -problem.dimension)

    @cached_property
    def split(self) -> Split | None:
        """In a study that tunes, which problems are held out."""
        tunes = any(entry.tune for entry in self.study.optimizers)
        return Split.of(self.study.tuning, self.all_problems) if tunes else None

    @cached_property
    def all_problems(self) -> list[ProblemId]:
        return [
            ProblemId(entry.suite, function, dimension, instance)
            for entry in self.study.problems
            for function in entry.names
            for dimension in entry.dimensions_of(function)
            for instance in entry.instances
        ] + [
            ProblemId(OWN_SUITE, own.name, dimension, 1, own, self.code.get(f"problem:{own.name}"))
            for own in self.study.own_problems
            for dimension in own.dimensions or [len(own.bounds)]
        ]

    def problems_of(
        self, entry: OptimizerEntry, among: list[ProblemId] | None = None
    ) -> Iterator[ProblemId]:
        """The problems that one optimizer runs on."""
        for problem in among or self.problems:
            if (
                (not entry.functions or problem.function.lower() in entry.functions)
                and (not entry.dimensions or problem.dimension in entry.dimensions)
                and (not entry.instances or problem.instance in entry.instances)
            ):
                yield problem

    def runs(self) -> Iterator[RunUnit]:
        """Every optimizer run, those with the largest budgets first."""
        study = self.study
        seed, precision = study.seed, study.stop_precision
        for entry in sorted(study.settings, key=study.budget_of, reverse=True):
            name = f"optimizer:{entry.shown}"
            revision, code = self.revisions[name], self.code.get(name)
            optimizer = self.revisions.get(f"options:{entry.shown}") or self.digest_of(entry)
            tuned = f"tuned:{entry.shown}" in self.revisions
            for problem in self.problems_of(entry):
                budget = self.budget(study.budget_of(entry), problem.dimension)
                stem = f"run {seed} {self.identity(problem)} {optimizer} {budget} {precision!r}"
                for repetition in range(1, study.repetitions + 1):
                    key = digest(f"{stem} {repetition}")
                    yield RunUnit(
                        key, seed, problem, repetition, revision, budget, precision, entry, code,
                        tuned,
                    )  # fmt: skip

    @property
    def run_count(self) -> int:
        each = sum(1 for entry in self.study.settings for _ in self.problems_of(entry))
        return each * self.study.repetitions

    def features(self) -> Iterator[FeatureUnit]:
        """Every feature sample."""
        design, seed = self.study.features, self.study.seed
        if design is None:
            return
        groups = tuple(sorted(design.groups))
        own = {each.name: self.code.get(f"features:{each.name}") for each in design.own}
        # Defaults stay out, as they were when there was no choice.
        choices = design.model_dump(include={"design", "blocks"}, exclude_defaults=True)
        revisions = {name: self.revisions[f"features:{name}"] for name in design.names}
        versions = fingerprint(revisions, *choices.items())
        for problem in self.problems:
            points = design.points_per_dimension * problem.dimension
            stem = f"features {seed} {self.identity(problem)} {points} {versions}"
            for sample in range(1, design.samples + 1):
                key = digest(f"{stem} {sample}")
                yield FeatureUnit(
                    key, seed, problem, sample, points, groups, design.design, design.blocks, own
                )

    def digest_of(self, entry: OptimizerEntry) -> str:
        """What a key says of an optimizer."""
        revision = self.revisions[f"optimizer:{entry.shown}"]
        return fingerprint(entry.shown, entry.name, entry.options, revision)

    @staticmethod
    def budget(per_dimension: float, dimension: int) -> int:
        return math.ceil(round(per_dimension * dimension, 6))

    def with_repetitions(self, repetitions: int) -> "Plan":
        return replace(self, study=self.study.model_copy(update={"repetitions": repetitions}))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two plans only if they lead to the same results."""
        # Leaving defaults out keeps this stable when a later release adds a key.
        keys = self.study.model_dump(mode="json", exclude_defaults=True, exclude={"execution"})
        for entry, dumped in zip(self.study.optimizers, keys.get("optimizers", ()), strict=True):
            if f"options:{entry.settings[0].shown}" in self.revisions:
                del dumped["options"]
        return fingerprint(keys | dict(self.retired), dict(self.revisions))

    def identity(self, problem: ProblemId) -> str:
        """What a key says of a problem."""
        if (own := problem.own) is None:
            revision = self.revisions.get(f"suite:{problem.suite}")
            return f"{problem}@{revision}" if revision else str(problem)
        revision = self.revisions[f"problem:{own.name}"]
        box = (own.bounds, own.hard_bounds, own.optimum)
        start = [(own.start, own.relative_targets)] if own.start else []
        kind = [(own.returns, own.integrality)] * (own.returns != "value" or any(own.integrality))
        return fingerprint(str(problem), own.objective, revision, box, *start, *kind)

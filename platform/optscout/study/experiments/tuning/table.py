"""The study file's `[tuning]` table, and the problems that it keeps from the race."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from optscout.errors import InputError, unknown
from optscout.problems.suites import SUITES, kin
from optscout.study.fields import MAX_UNITS, Count, Folded, Functions, Section

if TYPE_CHECKING:
    from optscout.study.units.problem import ProblemId

HELD_OUT_RUNS = 60  # For each setting, at least, unless the study names its `repetitions`.

Kind = Literal["instances", "functions", "families", "seeds"]


class Tuning(Section):
    runs: Annotated[Count, Field(le=MAX_UNITS)] = 1000
    portfolio: Annotated[Count, Field(le=20)] = 1
    held_out: Annotated[Kind, Folded] | None = None
    test: Functions | None = None
    round_size: Annotated[Count, Field(ge=16, le=10_000)] = 16

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if self.test and self.held_out in (None, "seeds"):
            raise ValueError("`test` needs `held_out` to be instances, functions or families")
        if self.runs < 2 * self.round_size:
            raise ValueError(f"`runs` must be at least twice `round_size`, {2 * self.round_size}")
        return self


@dataclass(frozen=True)
class Split:
    """The problems that the race runs on, and those that the rest of the study does."""

    kind: Kind
    training: list["ProblemId"]
    test: list["ProblemId"]

    @classmethod
    def of(cls, table: Tuning, problems: Sequence["ProblemId"]) -> "Split":
        """Deal the instances, functions or families in turn, unless the table names the test's."""
        kind = table.held_out or _usual(problems)
        if kind == "seeds":
            return cls(kind, list(problems), list(problems))
        names = [_names(kind, problem) for problem in problems]
        groups = list(dict.fromkeys(each[0] for each in names))
        if len(groups) < 2:
            raise InputError(
                f"tuning needs two {kind} or more, to hold some out; add problems, or set "
                'tuning.held_out = "seeds" to test on fresh runs of the same ones'
            )
        if table.test:
            spelled = {
                spelling.lower(): each[0]
                for each in names
                for spelling in (each[0], each[0].partition("/")[2] or each[0])
            }
            for name in set(table.test) - spelled.keys():
                raise InputError(f"tuning.test: {unknown(f'name among the {kind}', name, spelled)}")
            tested = {g for g in groups if {g.lower(), g.lower().partition("/")[2]} & {*table.test}}
        else:
            # The real problems come dealt already.
            dealt = {n[0]: _sealed(p) for n, p in zip(names, problems, strict=True)}
            if kind == "instances" or not {True, False} <= set(dealt.values()):
                dealt = dict.fromkeys(groups)
            tested = {group for group in groups if dealt[group]}
            tested.update([group for group in groups if dealt[group] is None][1::2])
        training = [p for p, each in zip(problems, names, strict=True) if tested.isdisjoint(each)]
        if not training:
            raise InputError(f"tuning.test: with these {kind} held out, none is left to tune on")
        test = [p for p, each in zip(problems, names, strict=True) if each[0] in tested]
        return cls(kind, training, test)

    def names(self, problems: Iterable["ProblemId"]) -> list[str]:
        """The instances, functions or families of some problems."""
        return list(dict.fromkeys(_names(self.kind, problem)[0] for problem in problems))

    def group(self, problem: "ProblemId", repetition: int) -> str:
        """Runs of one group are not independent evidence."""
        if self.kind == "instances":
            return f"{problem.suite}/{problem.function}/{problem.instance}"
        if self.kind == "seeds":
            return f"{problem}/{repetition}"
        return _names(self.kind, problem)[0]


def _usual(problems: Sequence["ProblemId"]) -> Kind:
    """Instances, where every function has several that are different problems."""
    instances: dict[tuple[str, str], set[int]] = {}
    for problem in problems:
        if problem.own or SUITES[problem.suite].dimension_of:
            return "families"
        instances.setdefault((problem.suite, problem.function), set()).add(problem.instance)
    return "instances" if min(map(len, instances.values())) > 1 else "families"


def _names(kind: Kind, problem: "ProblemId") -> list[str]:
    """Its own group, and then any that it is made from."""
    if kind == "instances":
        return [str(problem.instance)]
    if kind == "families":
        return kin(problem.suite, problem.function)
    return [f"{problem.suite}/{problem.function}"]


def _sealed(problem: "ProblemId") -> bool | None:
    families = None if problem.own else SUITES[problem.suite].families
    return families[problem.function].split == "test" if families else None

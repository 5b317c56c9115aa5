"""What tuning gained over the default setting, on the problems that the race never saw."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from optscout.arrays import Floats
from optscout.performance.bootstrap import CONFIDENCE, Estimate, batches
from optscout.study.experiments.base import Followup
from optscout.study.experiments.tuning.experiment import Record, Tuner, horizon, tuners
from optscout.study.experiments.tuning.parameters import Setting
from optscout.study.experiments.tuning.race import Measure, Trace, trace_of
from optscout.study.experiments.tuning.table import Kind
from optscout.study.spec import OptimizerEntry

Answer = Literal["Yes", "Not shown", "No"]


@dataclass(frozen=True)
class Member:
    """A setting on the held-out problems. `ratio` is its cost as a multiple of the default's."""

    label: str
    options: Setting
    ratio: Estimate
    answer: Answer
    solved: int
    crashed: int


@dataclass(frozen=True)
class Tuned:
    """One optimizer's race, and its test in so many `runs` on so many `groups` of one `kind`.

    `members` begins with the best setting, which may be the `default`.
    """

    entry: OptimizerEntry
    record: Record
    default: Member
    members: list[Member]
    kind: Kind
    groups: int
    runs: int
    held_out: list[str]

    @property
    def options(self) -> dict[str, Setting]:
        """The best options under the optimizer's own label, and the others under theirs."""
        best, *others = self.members
        return {self.entry.shown: best.options} | {each.label: each.options for each in others}


def judge(excess: Floats, groups: list[str], seed: int) -> tuple[Estimate, Answer]:
    """From the paired runs' log cost over the default's, the ratio and whether it is below 1.

    Student's interval over groups says whether the gain holds on other problems, and unlike the
    bootstrap's it is wide enough for a handful. Fisher's sign-flip test over the runs holds false
    alarms to 5% exactly, whatever the costs' distribution. "Yes" needs both.
    """
    group = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(group)
    means, n = np.bincount(group, excess) / sizes, len(sizes)
    mean, margin = float(means.mean()), math.nan
    if n > 1:
        margin = special.stdtrit(n - 1, (1 + CONFIDENCE) / 2) * means.std(ddof=1) / math.sqrt(n)
    ratio = Estimate(*np.exp([mean, mean - margin, mean + margin]).tolist())
    if not mean < -1e-9:
        return ratio, "No"
    rng, terms = np.random.default_rng(seed), excess / sizes[group] / n
    flipped = np.concatenate([rng.choice([-1, 1], (k, len(terms))) @ terms for k in batches()])
    p = (np.sum(flipped <= mean + 1e-12) + 1) / (len(flipped) + 1)
    return ratio, "Yes" if ratio.high < 1 and p <= 1 - CONFIDENCE else "Not shown"


class Judging(Followup):
    missing = "the race has not ended"

    def finished(self) -> bool:
        return len(self._ended) == len(list(tuners(self.plan)))

    def findings(self) -> dict[str, Any]:
        found = [self._tested(tuner, record) for tuner, record in self._ended]
        for tuned in filter(None, found):
            settings = tuned.record.settings
            if crashes := [each["crash"] for each in settings if each["crash"]]:
                self.notes.append(
                    f"{len(crashes):,} of the {len(settings):,} settings of {tuned.entry.shown} "
                    f"crashed in the race, and lost. The first: {crashes[0]}"
                )
        return {"tuning": tuple(filter(None, found))}

    @cached_property
    def _ended(self) -> list[tuple[Tuner, Record]]:
        races = ((each, each.stored(self.workspace)) for each in tuners(self.plan) if each.settled)
        return [(tuner, record) for tuner, record in races if record.winners]

    def _tested(self, tuner: Tuner, record: Record) -> Tuned | None:
        study, split, entry = self.plan.study, self.plan.split, tuner.entry
        assert split is not None
        measure = Measure(study.costs.measure, study.target)
        winners = [
            entry.shown if values is None else tuner.label(member)
            for member, values in enumerate(record.winners)
        ]
        labels, options = {entry.shown, *winners}, {e.shown: e.options for e in study.optimizers}
        units = {unit.key: unit for unit in self.plan.runs() if unit.optimizer.shown in labels}
        rows = self.workspace.read("runs", units).to_pylist()
        lowest: dict[str, float] = {}
        for row in rows:
            name = str(units[row["key"]].problem)
            lowest[name] = min([lowest.get(name, math.inf), *row["trace_values"][-1:]])
        scored = []
        for row in rows:
            unit, trace = units[row["key"]], trace_of(row)
            problem, crashed = unit.problem, trace is None
            times, values, optimum, start = trace or Trace(np.empty(0), np.empty(0), math.nan)
            seen = times <= (limit := horizon(study, problem.dimension))
            optimum = lowest[str(problem)] if math.isnan(optimum) else optimum
            trace = Trace(times[seen], values[seen], optimum, start)
            cost = measure.log_cost(trace, min(unit.budget, limit))
            pair = split.group(problem, unit.repetition), str(problem), unit.repetition
            scored.append((*pair, row["algorithm"], cost, measure.time(trace) < math.inf, crashed))
        pair_names = ["group", "problem", "repetition"]
        frame = pd.DataFrame(scored, columns=[*pair_names, "label", "cost", "solved", "crashed"])
        frame = frame[frame.groupby(pair_names)["label"].transform("size") == len(labels)]
        if frame.empty:
            return None
        wide = frame.astype(dict.fromkeys(["solved", "crashed"], float)).pivot(
            index=pair_names, columns="label"
        )
        groups = wide.index.get_level_values("group").tolist()

        def member(label: str) -> Member:
            excess = (wide["cost", label] - wide["cost", entry.shown]).to_numpy()
            ratio, answer = judge(excess, groups, study.seed)
            solved, crashed = (int(wide[name, label].sum()) for name in ("solved", "crashed"))
            answer = "No" if crashed else answer
            return Member(label, options[label], ratio, answer, solved, crashed)

        default, members = member(entry.shown), list(map(member, winners))
        held_out = split.names(self.plan.problems_of(entry))
        return Tuned(
            entry, record, default, members, split.kind, len(set(groups)), len(wide), held_out
        )

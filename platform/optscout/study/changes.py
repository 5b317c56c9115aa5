"""Whether each optimizer got better or worse from one invocation to another.

The problems are the same on both sides, so the evidence is the runs. One rank-sum test over all
problems finds a broad change, and one on each problem a local change. Holm's correction covers the
optimizers in the first, and all their problems in the second. Each is two-sided at `LEVEL`, so
together they call something worse by chance no more often than that.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from optscout.errors import InputError
from optscout.formats.text import some
from optscout.performance.ert import ert_table
from optscout.performance.pairs import Pair, Pairs
from optscout.performance.rank_tests import LEVEL, holm, stratified_p
from optscout.performance.runs import RUN_COLUMNS
from optscout.study.history import Invocation
from optscout.study.measurements import own_runs
from optscout.workspace.workspace import Workspace

Side: TypeAlias = tuple[Workspace, Invocation]
Answer: TypeAlias = Literal["better", "worse", "no different", "same runs", "not in both"]


@dataclass(frozen=True)
class Change:
    """One optimizer's. It is "worse" if it is so overall or on any problem.

    Attributes
    ----------
    ratio : float
        Its new cost over its old, on the problems where both have one.
    solved : tuple of int
        The problems that it solved before, and now.
    p : float
        The corrected p-value over all problems.
    """

    optimizer: str
    answer: Answer
    ratio: float = np.nan
    solved: tuple[int, ...] = ()
    p: float = np.nan
    worse_on: tuple[str, ...] = ()
    better_on: tuple[str, ...] = ()

    def __str__(self) -> str:
        facts = [f"solves {self.solved[1]:,}, before {self.solved[0]:,}"] if self.solved else []
        facts += [f"costs {self.ratio:.3g} times as much where both solve"] * (self.ratio > 0)
        facts += [f"p = {self.p:.2g} over all problems"] * (self.p >= 0)
        for how, places in (("worse", self.worse_on), ("better", self.better_on)):
            facts += [f"{how} on {some(places, 8, quote=False)}"] * bool(places)
        return f"{self.optimizer}: {self.answer}" + f" ({'; '.join(facts)})" * bool(facts)


def changes(old: Side, new: Side, *, allow_incomplete: bool = False) -> list[Change]:
    """Compare the optimizers that have the same label, in the new study's measure."""
    plans = [invocation.plan() for _, invocation in (old, new)]
    before, after = (
        own_runs(workspace, plan, allow_incomplete=allow_incomplete, more=["key", "invocation"])[0]
        for (workspace, _), plan in zip((old, new), plans, strict=True)
    )
    names = list(dict.fromkeys([*after["algorithm"], *before["algorithm"]]))
    found = {name: Change(name, "not in both") for name in names}
    study, budgets = plans[1].study, [p.study.budgets for p in plans]
    target = max(study.target, plans[0].study.stop_precision)
    limit = None if study.costs.measure == "ert" else study.costs.budget_per_dimension
    tested: dict[str, tuple[Pair, float, dict[str, float]]] = {}
    for name in names:
        sides = [runs[runs["algorithm"] == name] for runs in (before, after)]
        if any(runs.empty for runs in sides):
            continue
        stamps = [runs["key"] + runs["invocation"] for runs in sides]
        added = ~stamps[1].isin(stamps[0])
        if not added.any():
            found[name] = Change(name, "same runs")
            continue
        # A run that both sides hold is no evidence of a change, so it counts as old alone.
        runs = pd.concat(
            [sides[0].assign(algorithm="old"), sides[1][added].assign(algorithm="new")]
        )
        runs = runs[[*RUN_COLUMNS, "start_value"]].reset_index(drop=True)
        allowed = {"old": budgets[0][name], "new": budgets[1][name]}
        pairs = Pairs(runs, ert_table(runs, target), study.costs.measure, target, allowed, limit)
        if pairs.of("old", "new").shared.any():
            tested[name] = _test(pairs)
        elif not added.all():
            found[name] = Change(name, "same runs")
    if all(each.answer == "not in both" for each in found.values()) and not tested:
        raise InputError("the two studies have no optimizer that ran on the same problem in both")
    return list((found | _judge(tested)).values())


def _test(pairs: Pairs) -> tuple[Pair, float, dict[str, float]]:
    """The p-values over all problems and on each, negative where the new runs are worse."""

    def signed(runs: pd.DataFrame) -> float:
        problem, old, failed, score = (runs[column].to_numpy() for column in runs)
        worse, better = (stratified_p(problem, first, failed, score) for first in (old, ~old))
        return -worse if worse < better else better

    runs, places = pairs.ranked_runs("old", "new"), list(pairs.problems)
    each = {
        "{}/{}/d{}".format(*places[own["problem"].iloc[0]]): signed(own)
        for _, own in runs.groupby("problem")
    }
    return pairs.of("old", "new"), signed(runs), each


def _judge(tested: dict[str, tuple[Pair, float, dict[str, float]]]) -> dict[str, Change]:
    overall = holm(np.abs([p for _, p, _ in tested.values()]))
    local = iter(holm(np.abs([p for _, _, each in tested.values() for p in each.values()])))
    found = {}
    for (name, (pair, sign, each)), p in zip(tested.items(), overall.tolist(), strict=True):
        changed = {place: np.signbit(own) for place, own in each.items() if next(local) < LEVEL}
        worse_on, better_on = (tuple(k for k in changed if changed[k] == x) for x in (True, False))
        answer: Answer = "better" if better_on or p < LEVEL else "no different"
        answer = "worse" if worse_on or (p < LEVEL and np.signbit(sign)) else answer
        solved = tuple(pair.solved.sum(axis=1).tolist())
        found[name] = Change(name, answer, pair.ratio, solved, p, worse_on, better_on)
    return found

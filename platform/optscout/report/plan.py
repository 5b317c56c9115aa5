"""Whether a study's plan beats the single best solver: the verdict's lines, and their section."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.performance.bootstrap import Estimate
from optscout.report.blocks import Block, Folded, Listing, Terms
from optscout.report.relative_costs import STATISTICS
from optscout.report.selector_tables import gap_cell
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import (
    HOLDOUTS,
    SELECTORS,
    count,
    interval,
    listing,
    number,
    outcome,
    percent,
)
from optscout.selection.scoring import ORACLE, PLAN, SCHEDULE, SINGLE_BEST, ratios, summary_table
from optscout.selection.verdict import Verdict, judge
from optscout.study.findings import PlanFindings, PlanTest

_ROWS = {name: SELECTORS[name] for name in (ORACLE, SINGLE_BEST, "random")} | {
    "rival": "The rival oracle",
    "auto": "auto, which needs no training",
    SCHEDULE: "Best fixed schedule",
    "shuffled-features": "Selector on shuffled features",
    PLAN: "Selector",
}


def lines(view: View) -> Iterator[str]:
    """An answer for each test, then the plan, what its features add, and how `auto` compares."""
    if (found := view.results.plan) is None:
        return
    for test in found.tests:
        verdict = against(test, SINGLE_BEST, found.seed)
        gap = summary_table(test.costs, test.groups, found.seed).set_index("selector").T[PLAN]
        share = "A perfect choice is no better than that solver."
        if math.isfinite(gap["gap_closed"]):
            size, what = percent(abs(gap["gap_closed"])), "the gap to a perfect choice"
            closes = gap["gap_closed"] >= 0
            share = f"That closes {size} of {what}." if closes else f"That widens {what} by {size}."
        finding = f"on {_where(test)} the selector {outcome(verdict, test.single_best)}"
        ratio = _times(_over(test, SINGLE_BEST, found.seed))
        yield f"{verdict.answer}: {finding}. It costs {ratio}. {share}"
    for holdout in sorted(HOLDOUTS.keys() - {test.name for test in found.tests}):
        needs = "families" if holdout == "function" else "instances, or members of a family"
        yield f"Not tested: {HOLDOUTS[holdout]}. That needs three {needs}."
    yield f"The plan: {found.words[0].lower()}{found.words[1:]}"
    yield from _features(found)
    if "auto" in found.tests[0].costs:
        yield from _auto(found)
    if "rival" in (test := found.tests[-1]).costs:
        rivals, ratio = listing(view.results.rival_oracle), _times(_over(test, "rival", found.seed))
        yield f"Against a perfect choice among {rivals}, on {_where(test)} it costs {ratio}."


def blocks(view: View) -> Iterator[Block]:
    if (found := view.results.plan) is None:
        return
    left_out = f" The tables leave out {count(found.left_out, 'problem')} that no optimizer solved."
    yield (
        "The selector is a plan: it runs optimizers in turns, and may pay for features to pick by. "
        "Each problem below was really run by a plan that was trained without it, and every "
        f"evaluation is charged.{left_out * bool(found.left_out)}"
    )
    yield Terms(
        {
            "Relative cost": "The expected evaluations to reach the target, at most ten budgets, "
            "divided by the lowest of any one optimizer on that problem.",
            "Single best solver": "The one optimizer that does best on the problems of a table.",
            "Oracle": "The best one optimizer for each problem, chosen with hindsight.",
            "Best fixed schedule": "The best plan without features, on all the training problems. "
            "Like the single best solver, it has hindsight wherever it is scored on those.",
            "Gap closed": "0% at the single best solver and 100% at the oracle, in mean log cost.",
        }
    )
    text = [_in_lines(found.words), *["", "Its pick, roughly:", *found.rules] * bool(found.rules)]
    text += ["", "The best fixed schedule:", _in_lines(found.schedule)] * found.uses_features
    clauses = "\n".join(text)
    yield Listing("plan", "The plan", "Trained on all the problems; d is the dimension.", clauses)
    yield from (_table(test, found.seed) for test in found.tests)
    tally = Counter(plan for test in found.tests for plan in test.plans).most_common()
    yield Folded(
        Table(
            "plan-folds",
            "The plans of the folds",
            "Training began anew in each fold. A part that few folds keep may be there by chance.",
            ["Plan", "Folds"],
            [[Cell(plan), Cell(str(folds))] for plan, folds in tally],
            pd.DataFrame(tally, columns=["plan", "folds"]),
        )
    )


def _in_lines(words: str) -> str:
    return words.replace("; then ", ";\nthen ").replace(" for a share", "\n  for a share")


def _table(test: PlanTest, seed: int) -> Table:
    summary = summary_table(test.costs, test.groups, seed).set_index("selector")
    summary = summary.loc[[name for name in _ROWS if name in summary.index]]
    details = {SINGLE_BEST: test.single_best, "shuffled-features": "replayed"}
    rows = [
        [
            Cell(_ROWS[str(name)], details.get(str(name), ""), strong=name == PLAN),
            *(Cell(number(row[column])) for column in STATISTICS),
            gap_cell(row, with_interval=name not in (ORACLE, SINGLE_BEST)),
        ]
        for name, row in summary.to_dict("index").items()
    ]
    return Table(
        f"plan-{test.name}",
        f"On {_where(test)}",
        f"The relative cost on {count(len(test.costs), 'problem')}, from "
        f"{count(len(test.observations), 'run')} for each row. Below each gap is its 95% bootstrap "
        f"interval over {count(len(set(test.groups)), 'function')} or families.",
        ["Choice", *STATISTICS.values(), "Gap closed"],
        rows,
        summary.reset_index(),
    )


def _features(found: PlanFindings) -> Iterator[str]:
    if not found.uses_features:
        yield "No features pay for themselves here, so the plan is the best fixed schedule."
        return
    for test in found.tests:
        answer = against(test, SCHEDULE, found.seed, len(found.tests)).answer
        effect = {"Yes": "help", "Not shown": "are not shown to help", "No": "do not help"}[answer]
        ratio = _over(test, SCHEDULE, found.seed)
        yield (
            f"On {_where(test)} the features {'do harm' if ratio.low > 1 else effect}: against the "
            f"best fixed schedule the selector costs {_times(ratio)}."
        )


def _auto(found: PlanFindings) -> Iterator[str]:
    """On the test that favours the selector most, since `auto` is the same on all."""
    test = min(found.tests, key=lambda each: np.log(each.costs[PLAN] / each.costs["auto"]).mean())
    ahead = np.log(test.costs[PLAN] / test.costs["auto"]).mean() < 0
    advice = "" if ahead else " Use minimize as it is, or add auto to the study's optimizers."
    yield (
        f"Against auto, which needs no training, on {_where(test)} the selector costs "
        f"{_times(_over(test, 'auto', found.seed))}.{advice}"
    )


def against(test: PlanTest, rival: str, seed: int, questions: int = 1) -> Verdict:
    """With Bonferroni's correction, where any of several `questions` could get a yes."""
    logs = np.log(test.costs[[PLAN, rival]].to_numpy())
    found = judge(logs[:, 0], logs[:, 1:], test.groups, seed)
    return Verdict(found.ahead, min(1.0, questions * found.p), found.groups)


def _over(test: PlanTest, rival: str, seed: int) -> Estimate:
    """The plan's cost over the rival's."""
    found = ratios(test.costs[[PLAN]], test.costs[rival].to_numpy(), test.groups, seed)
    return Estimate(*found.iloc[0])


def _times(ratio: Estimate) -> str:
    value, low, high = ratio
    return f"{number(value, 3)} times as much (95% interval {interval(low, high)})"


def _where(test: PlanTest) -> str:
    return HOLDOUTS.get(test.name, f"the sealed suite {test.name}")

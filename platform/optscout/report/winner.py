"""Which optimizer to use: the winner, those that tie with it, and the winners by function group."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.performance.rank_tests import LEVEL, fewest_functions, pairwise_tests, winner_tests
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import COST_IN_WORDS, count, listing, number

# Mean log costs closer than this differ by rounding alone.
_ROUNDING = 1e-9


def lines(view: View) -> Iterator[str]:
    """Name the optimizer of the lowest geometric-mean cost, and those not shown to be worse."""
    target = view.target_name
    if view.costs is None:
        if np.isfinite(view.results.ert["ert"]).any():
            yield "The optimizers cannot be ranked: no problem that all ran has a finite cost."
            yield f"The report has each one's ERTs for the {target}."
        else:
            yield f"No optimizer reached the {target} on any problem."
            yield "There is nothing to rank or select. Raise the budgets or loosen the target."
        return
    logs = pd.DataFrame(np.log(view.costs.relative))
    (best, *equal), rest = _ranking(logs)
    solved, problems = view.summary["solved"][best], count(len(view.problems), "problem")
    solves = f"reaches the {target} on {solved:,} of {problems}"
    if not equal and rest.empty:
        yield f"{best} {solves}."
        yield "There is no other optimizer to compare it with."
        return
    cheapest = f"the cheapest of {len(logs.columns)} optimizers"
    if equal:
        yield f"{listing([best, *equal])} tie as {cheapest}."
    else:
        yield f"{best} is {cheapest} overall, and {solves}."
    if len(rest):
        yield from _ties(view, logs, best, rest)
    oracle = np.exp(-logs[best].mean())
    if oracle < 1 - _ROUNDING and not (view.validations or view.results.scout):
        yield (
            f"A perfect choice for each problem would cost {number(oracle, 3)} times as much as "
            f"{best}. No selector was trained."
        )
    problems = count(len(logs), "problem")
    if len(logs) < len(view.problems):
        all_ran = len(logs) + len(view.costs.left_out) == len(view.problems)
        problems = f"the {problems} that {'' if all_ran else 'all ran and '}some optimizer solved"
    yield f"Cost is {COST_IN_WORDS[view.results.measure]}, as a geometric mean over {problems}."


def group_table(view: View) -> Iterator[Table]:
    """The winner and the runner-up in each group of functions, and in each dimension."""
    if view.costs is None or len(view.algorithms) < 2:
        return
    logs = pd.DataFrame(np.log(view.costs.relative))
    problems = logs.index.to_frame()
    groups = view.function_groups(problems)
    if len({part.dimension for part in view.parts} - {None}) > 1:
        sizes = problems["dimension"]
        groups |= {f"{d}-D": (sizes == d).to_numpy() for d in sorted(set(sizes))}
    rows, records = [], []
    for title, members in groups.items():
        winners, rest = _ranking(logs[members])
        n, solved = int(members.sum()), int(view.costs.solved[winners[0]][members].sum())
        second, ratio = next(iter(rest.items()), ("", np.nan))
        records.append((title, n, "; ".join(winners), solved, second, ratio))
        fails = f"fails on {n - solved:,}" if solved < n else ""
        rows.append(
            [
                Cell(title, count(n, "problem")),
                Cell(listing(winners, 3), "a tie" if winners[1:] else fails, strong=True),
                Cell(str(second), f"{number(ratio, 3)}× the cost" if len(rest) else ""),
            ]
        )
    yield Table(
        "winners",
        "Winners by function group",
        f"The lowest geometric-mean {view.cost_name} in each group, failures at their imputed "
        "cost. No test stands behind a row, so a narrow lead may be chance.",
        ["Group", "Winner", "Runner-up"],
        rows,
        pd.DataFrame(records, columns=["group", "problems", "winner", "solved", "next", "ratio"]),
        labels=3,
    )


def _ranking(logs: pd.DataFrame) -> tuple[list[str], "pd.Series[float]"]:
    """The cheapest optimizers, and the others' costs as multiples of theirs, in rising order."""
    means = logs.mean().sort_values(kind="stable")
    excess = means - means.iloc[0]
    return list(excess.index[excess < _ROUNDING]), excess[excess >= _ROUNDING].map(np.exp)


def _ties(view: View, logs: pd.DataFrame, best: str, rest: "pd.Series[float]") -> Iterator[str]:
    def priced(names: list[str]) -> str:
        return listing((f"{name} ({number(rest[name], 3)}×)" for name in names), most=4)

    # A function counts once, however many dimensions it has. The winner was picked after a look
    # at all pairs, so the correction covers all.
    by_function = logs.groupby(["suite", "function"]).mean()
    n, needed = len(by_function), fewest_functions(len(logs.columns))
    if n < needed:
        yield (
            f"Next by cost: {priced(list(rest.index))}. The lead may be chance: a test across "
            f"functions needs {needed}, and there {'is' if n == 1 else 'are'} {n}."
        )
        runs = view.results.runs
        if view.results.measure == "ert" and set(runs["algorithm"]) == set(view.algorithms):
            tests = winner_tests(runs, view.results.target)
            if won := ((tests["algorithm"] == best) & (tests["p_holm"] < LEVEL)).sum():
                yield f"On {count(won, 'problem')}, the runs of {best} do beat every rival's."
        return
    tests = pairwise_tests(pd.DataFrame(np.exp(by_function)))
    beaten = set(tests["second"][(tests["first"] == best) & (tests["p_holm"] < LEVEL)])
    tied, worse = ([name for name in rest.index if (name in beaten) == x] for x in (False, True))
    if tied:
        yield f"Tied with it, at a higher cost that may be chance: {priced(tied)}."
    if worse:
        opening = "Significantly worse" if tied else "Every other is significantly worse"
        yield f"{opening}: {priced(worse)}."

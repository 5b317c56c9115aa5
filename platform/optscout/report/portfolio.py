"""The portfolio, and what each optimizer adds to it, on runs that had no say in the choice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.performance.held_out import Choice, Folds
from optscout.report.blocks import Block
from optscout.report.relative_costs import STATISTICS
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import ABSENT, interval, listing, number, percent


def blocks(view: View) -> Iterator[Block]:
    size, everyone = len(view.results.portfolio), len(view.algorithms)
    if view.costs is None or not size or everyone < 2:
        return
    which = "This one holds every optimizer."
    if size < everyone:
        which = (
            f"Of all sets of {size} among the {everyone} optimizers, this one's oracle has the "
            "lowest worst case."
        )
    yield (
        "A portfolio is a set of optimizers, and its oracle picks the cheapest on each problem. "
        + which
    )
    hindsight, folds = Folds.hindsight(view.costs), view.results.folds
    if view.results.runs["algorithm"].nunique() < everyone:
        yield (
            "A table of ERTs has no runs to hold out. So, as in Bischl et al. (2012), these "
            "choices were made with hindsight, and part of what they save is luck."
        )
        yield _oracles(view, hindsight, None)
        yield _contributions(view, hindsight)
    elif folds is None:
        yield (
            "With one run on a problem, a better optimizer cannot be told from a luckier one. To "
            "see what choosing saves, raise the repetitions."
        )
    else:
        yield (
            "The cheapest of several optimizers is partly the luckiest. So the runs are dealt into "
            f"{len(folds)} folds, and each takes the runs of what was chosen on the others."
        )
        yield _oracles(view, hindsight, folds)
        yield _contributions(view, folds)


def _oracles(view: View, hindsight: Folds, folds: Folds | None) -> Table:
    """The portfolio's oracle beside its best member and the rival oracle."""
    members, rivals = list(view.results.portfolio), list(view.results.rival_oracle)
    best = next(name for name in view.by_merit if name in members)
    oracle = folds.portfolio(len(members)) if folds else hindsight.oracle(members)
    choices = [("The portfolio's oracle", members, oracle)]
    if members[1:]:
        choices.append(("Its best member alone", [best], hindsight.alone(best)))
    if rivals:
        choices.append(("The rival oracle", rivals, (folds or hindsight).oracle(rivals)))
    if folds:
        choices.append(("With hindsight, luck included", members, hindsight.oracle(members)))
    records, rows = [], []
    for label, names, choice in choices:
        costs, solved = choice.relative, int(choice.solved.sum())
        figures = np.median(costs), np.exp(np.log(costs).mean()), costs.mean(), costs.max()
        records.append([label, "; ".join(names), solved, *figures])
        rows.append(
            [Cell(label, listing(names)), *map(Cell, [f"{solved:,}", *map(number, figures)])]
        )
    return Table(
        "portfolio",
        "The portfolio and its oracle",
        f"Each choice's {view.cost_name}, with failures at their imputed cost."
        + " For the first row, each fold also chose its own members." * bool(folds),
        ["Choice", "Solved", *STATISTICS.values()],
        rows,
        pd.DataFrame(records, columns=["choice", "members", "solved", *STATISTICS]),
    )


def _contributions(view: View, folds: Folds) -> Table:
    """What each member adds to the portfolio, and what each other optimizer would add."""
    members = list(view.results.portfolio)
    oracle = folds.oracle(members)

    def added(without: Choice, including: Choice) -> tuple[float, ...]:
        return *without.over(including), including.solved.sum() - without.solved.sum()

    records = []
    for name, share in zip(members, folds.shapley(members), strict=True) if members[1:] else ():
        without = folds.oracle([other for other in members if other != name])
        records.append((name, True, *added(without, oracle), without.relative.max(), share))
    for name in view.algorithms:
        if name not in members:
            gain = added(oracle, folds.oracle([*members, name]))
            records.append((name, False, *gain, np.nan, np.nan))
    columns = ["algorithm", "member", "marginal", "low", "high", "more_solved", "maximum_without"]
    data = pd.DataFrame(records, columns=[*columns, "shapley"])
    data = data.sort_values(["member", "more_solved", "marginal"], ascending=False)
    return Table(
        "contributions",
        "What each optimizer adds",
        "The marginal contribution is the factor by which the oracle's cost rises without a "
        "member, or would fall with another optimizer, on the problems that are solved either way. "
        "Below it is a 95% bootstrap interval over functions. Similar members hide each other's "
        "contribution. The Shapley share divides the credit, and is given only if it matters "
        "significantly which member is picked.",
        [
            "Optimizer",
            "Marginal contribution",
            "More solved",
            "Worst case without",
            "Shapley share",
        ],
        [
            [
                Cell(name, "" if member else "not a member", strong=member),
                Cell(
                    f"{number(factor, 3)}×" if factor > 0 else ABSENT,
                    interval(low, high) if low < high else "",
                ),
                *map(Cell, [f"{more:,}".replace("-", "−"), number(worst), percent(share)]),
            ]
            for name, member, factor, low, high, more, worst, share in data.itertuples(index=False)
            if member or name in view.featured
        ],
        data,
    )

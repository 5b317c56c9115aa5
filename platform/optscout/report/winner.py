"""Which optimizer to use. Every order, ratio and tie here comes from `Pairs` and its one test."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from optscout.arrays import Bools
from optscout.performance.pairs import EVERY, Pair
from optscout.performance.rank_tests import LEVEL, fewest_functions
from optscout.report.grid import FRAME, LETTER, Canvas
from optscout.report.plot import COLUMN, FAINT, INK, Plot, look, wrapped
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import (
    ABSENT,
    COST_IN_WORDS,
    count,
    function_name,
    interval,
    listing,
    number,
    plain,
)
from optscout.study.findings import Findings

_MOST_ERTS = 5000
_TIE = {"color": INK, "linewidth": 1.0, "marker": "o", "markersize": 2.6}


def lines(view: View) -> Iterator[str]:
    """Name the optimizer that is ahead of the others, and those not shown to be worse."""
    target, pairs = view.target_name, view.pairs
    if view.costs is None and not np.isfinite(view.results.ert["ert"]).any():
        yield f"No optimizer reached the {target} on any problem."
        yield "There is nothing to rank or select. Raise the budgets or loosen the target."
        return
    best, *rest = view.by_merit
    solves = f"reaches the {target} on {view.solved[best]:,} of {count(view.ran[best], 'problem')}"
    if not rest:
        yield f"{best} {solves}."
        yield "There is no other optimizer to compare it with."
        return
    against = {name: pair for name in rest if (pair := pairs.of(best, name)).shared.any()}
    if not against:
        yield "The optimizers cannot be ranked: they have no problem in common."
        yield f"The report has each one's ERTs for the {target}."
        return
    cheapest = f"the cheapest of {len(against) + 1} optimizers"
    equal = [name for name, pair in against.items() if not pair.lead]
    ahead = [name for name, pair in against.items() if pair.lead < 0]
    if ahead:
        yield f"No optimizer is ahead of all others. {best} {solves}."
        yield f"Ahead of it, but behind another: {priced(view, best, ahead)}."
    elif equal:
        yield f"{listing([best, *equal])} tie as {cheapest}."
    else:
        terms = _terms(view, best, list(against)) or " overall"
        # Failures count in the order, so the first may cost more wherever both succeed.
        is_cheapest = all(pair.ratio >= 1 for pair in against.values())
        place = cheapest if is_cheapest else f"the first of {len(against) + 1} optimizers"
        doubt = not any(view.differ(best, name) for name in against)
        yield f"{best} is {place}{terms}, and {solves}.{' Its lead may be chance.' * doubt}"
    yield from ties(view, best, [name for name, pair in against.items() if pair.lead > 0])
    if len(given_more := _given_more(view, best, list(against))) > 1:
        other = pairs.best(given_more)
        yield (
            f"Of the {len(given_more)} that had a larger budget or more problems, {other} is the "
            f"cheapest{_terms(view, other, given_more)}, and solves {view.solved[other]:,}."
        )
    if apart := [name for name in rest if name not in against]:
        yield f"Not compared, for want of a common problem: {listing(apart, 4)}."
    if not (view.validations or view.results.plan):
        yield from _oracle(view, best)
    yield (
        f"Cost is {COST_IN_WORDS[view.results.measure]}. A ratio is a geometric mean over the "
        "problems on which both have a cost. Failures count in the order, and in no ratio."
    )


def ties(view: View, best: str, behind: list[str]) -> Iterator[str]:
    """Which of the optimizers behind `best` are significantly so."""
    if not behind:
        return
    worse = [name for name in behind if view.differ(best, name)]
    if tied := [name for name in behind if name not in worse]:
        yield f"Tied with it, behind by what may be chance: {priced(view, best, tied)}."
    if worse:
        where = " on these problems" if view.pairs.by_runs else ""
        yield f"Significantly worse{where}: {priced(view, best, worse)}."
    n, needed = len(set(view.pairs.functions)), fewest_functions(len(view.algorithms))
    if n < needed:
        yield (
            f"{'This holds for these problems alone. ' * view.pairs.by_runs}"
            "A test across functions needs "
            f"{needed}, and there {'is' if n == 1 else 'are'} {n}."
        )


def priced(view: View, best: str, names: list[str]) -> str:
    """Each with its cost as a multiple of the best's, and with what both solve."""

    def facts(name: str) -> str:
        pair = view.pairs.of(best, name)
        ours, theirs = pair.solved.sum(axis=1)
        ratio = f"{number(pair.ratio, 3)}× on {count(pair.measured.sum(), 'problem')}"
        said = [ratio] if pair.measured.any() else []
        if not (said and pair.solved[:, pair.shared].all()):
            said.append(f"solves {theirs:,} against {ours:,}")
        return f"{name} ({'; '.join(said)}{_within(view, pair, best, name)})"

    return listing(map(facts, names), most=4)


def standings(results: Findings) -> dict[str, dict[str, float]]:
    """Each optimizer's place and costs, for MLflow. Its finite ERTs too, unless they are many."""
    view, found = View(results), {}
    for rank, name in enumerate(view.by_merit if view.algorithms else (), start=1):
        found[name] = {"rank": float(rank), "problems_solved": float(view.solved[name])}
        if view.costs is not None:
            found[name]["relative_cost"] = float(view.summary["geometric_mean"][name])
    ert = results.ert[results.ert["ert"] < np.inf]
    for row in ert.to_dict("records") if len(ert) <= _MOST_ERTS else ():
        problem = f"{row['suite']}.{function_name(row['function'])}.{row['dimension']}d"
        found[row["algorithm"]][f"ert.{problem}"] = row["ert"]
    return found


def group_table(view: View) -> Iterator[Table]:
    """The winner and the runner-up in each group of functions, and in each dimension."""
    if view.costs is None or len(view.algorithms) < 2:
        return
    pairs, problems = view.pairs, view.pairs.problems.to_frame()
    groups = view.function_groups(problems)
    if len({part.dimension for part in view.parts} - {None}) > 1:
        sizes = problems["dimension"]
        groups |= {f"{d}-D": (sizes == d).to_numpy() for d in sorted(set(sizes))}
    rows, records = [], []
    for title, members in groups.items():
        able = pairs.entered(view.by_merit, members)
        best = able[0] if members.all() else pairs.best(able, members)
        against = {name: pairs.of(best, name).on(members) for name in able if name != best}
        winners = [best, *(name for name, pair in against.items() if not pair.lead)]
        rest = [name for name in against if name not in winners]
        second = pairs.best(rest, members) if rest else ""
        pair = against.get(second) or pairs.of(best, best).on(members)
        if not np.isfinite(pair.costs).any():
            continue
        n, (solved, next_solved) = int(members.sum()), pair.solved.sum(axis=1)
        ratio = pair.ratio if second else np.nan
        records.append((title, n, "; ".join(winners), solved, second, next_solved, ratio))
        cost = f"{number(ratio, 3)}× the cost on {pair.measured.sum():,}; " * (ratio > 0)
        first = f"solves {solved:,}{_within(view, pair, best, second or best)}"
        rows.append(
            [
                Cell(title, count(n, "problem")),
                Cell(listing(winners, 3), "a tie" if winners[1:] else first, strong=True),
                Cell(second, f"{cost}solves {next_solved:,}" if second else ""),
            ]
        )
    columns = ["group", "problems", "winner", "solved", "next", "next_solved", "ratio"]
    yield Table(
        "winners",
        "Winners by function group",
        "Compared in pairs, as above. No test stands behind a row, so a narrow lead may be chance.",
        ["Group", "Winner", "Runner-up"],
        rows,
        pd.DataFrame(records, columns=columns),
        labels=3,
    )


def head_to_head(view: View) -> Iterator[Table]:
    """Every pair over all problems with its test, and then in each part without one."""
    test = "a rank-sum test of the runs on each problem"
    if not view.pairs.by_runs:
        test = "a Wilcoxon signed-rank test across functions"
    everyone = len(view.algorithms) * (len(view.algorithms) - 1) // 2
    yield _pair_table(
        view,
        f"rank-tests-{view.parts[0].slug}" if len(view.parts) == 1 else "rank-tests",
        "Head to head",
        EVERY,
        f" Bold where it is significantly better (p < {LEVEL}) by {test}, two-sided and "
        f"Holm-corrected for {count(everyone, 'pair')}. This test decides all ties on the page.",
    )
    for part in view.parts if view.parts[1:] else ():
        rows = part.holds(view.pairs.problems.to_frame())
        yield _pair_table(view, f"rank-tests-{part.slug}", f"Head to head: {part.title}", rows)


def tie_diagram(view: View) -> Iterator[Plot]:
    """The diagram of Demšar (2006), with ties from pairwise tests as Benavoli et al. (2016) ask."""
    names, functions = view.leaders, np.array(view.pairs.functions)
    if len(set(functions)) < 2:
        return

    def behind(name: str, other: str) -> float:
        pair = view.pairs.of(name, other)
        leads = pd.Series(pair.leads)[pair.shared].groupby(functions[pair.shared]).mean()
        return float((1 - np.sign(leads).mean()) / 2) if len(leads) else 0.5

    ranks = {a: 1 + sum(behind(a, b) for b in names if b != a) for a in names}
    cliques: list[tuple[str, ...]] = []
    for size in range(len(names), 1, -1):
        for each in combinations(names, size):
            is_new = not any(set(each) <= set(found) for found in cliques)
            if is_new and not any(view.differ(*pair) for pair in combinations(each, 2)):
                cliques.append(each)
    yield Plot(
        "critical-difference",
        "Mean ranks and ties",
        f"The optimizers in their order, each with its mean rank among these {len(names)} over "
        f"{count(len(set(functions)), 'function')}; 1 is the best. Dots on one line are tied: the "
        "head-to-head test does not tell them apart. Unlike the order, a mean rank ignores the "
        "size of a lead, and depends on who else is ranked.",
        _draw_ties(view, ranks, sorted(cliques, key=lambda each: list(map(names.index, each)))),
    )


def _oracle(view: View, best: str) -> Iterator[str]:
    folds = view.results.folds
    if folds is None or len(folds.names) < len(view.algorithms) or view.pairs.by_runs:
        return
    choice, single = folds.oracle(folds.names), folds.alone(best)
    ratio, opening = choice.over(single), "A choice for each problem, scored on held-out runs,"
    if not choice.beats(single):
        yield f"{opening} is not shown to beat {best}."
        return
    yield (
        f"{opening} costs {number(ratio.value, 3)} times as much as {best} (95% interval "
        f"{interval(ratio.low, ratio.high)}), and solves {choice.solved.sum():,} against "
        f"{single.solved.sum():,}. No selector was trained."
    )


def _given_more(view: View, best: str, names: list[str]) -> list[str]:
    budgets = view.pairs.budgets
    return [n for n in names if budgets[n] > budgets[best] or view.ran[n] > view.ran[best]]


def _terms(view: View, best: str, names: list[str]) -> str:
    """What limits the claim of a winner that was given less than its rivals."""
    budgets = view.pairs.budgets
    fewer = any(view.ran[name] > view.ran[best] for name in names)
    less = any(budgets[name] > budgets[best] for name in names)
    within = f" within {plain(budgets[best])} evaluations per dimension"
    return " on the problems that it ran" * fewer + within * less


def _within(view: View, pair: Pair, *names: str) -> str:
    """The common budget, where that is not both optimizers' own."""
    is_cut = len({view.pairs.budgets[name] for name in names}) > 1
    return f", both within {plain(pair.budget)}·d" if is_cut else ""


def _pair_table(view: View, name: str, title: str, rows: Bools | slice, test: str = "") -> Table:
    names, records, cells = view.leaders, [], {}
    rest = [(names[0], other) for other in view.by_merit if other not in names]
    for a, b in [*combinations(names, 2), *rest]:
        pair = view.pairs.of(a, b).on(rows)
        if not pair.shared.any():
            continue
        p = view.tests[frozenset((a, b))] if test else np.nan
        wins, losses = (pair.leads > 0).sum(), (pair.leads < 0).sum()
        counts = wins, pair.shared.sum() - wins - losses, losses, *pair.solved.sum(axis=1)
        records.append((a, b, pair.budget, *counts, pair.measured.sum(), pair.ratio, p))
        chance = "" if not test else f"p = {number(p, 2)}" if p >= 0.001 else "p < 0.001"
        for key, score, sign in (((a, b), (wins, losses), 1), ((b, a), (losses, wins), -1)):
            ratio = f"{number(pair.ratio**-sign, 3)}×" if pair.measured.any() else ""
            detail = " · ".join(filter(None, [ratio, chance]))
            strong = p < LEVEL and sign * pair.lead > 0
            cells[key] = Cell("{:,} : {:,}".format(*score), detail, strong)
    columns = ["first", "second", "budget", "wins", "ties", "losses", "first_solved"]
    data = pd.DataFrame(records, columns=[*columns, "second_solved", "measured", "ratio", "p_holm"])
    return Table(
        name,
        title,
        "The problems on which the row's optimizer is cheaper than the column's, and those where "
        "it is dearer, within the smaller of their budgets. Below: its cost as a multiple of the "
        f"column's, where both have one.{test}",
        ["Optimizer", *map(view.brief, names)],
        [[Cell(view.brief(a)), *(cells.get((a, b), Cell(ABSENT)) for b in names)] for a in names],
        data if test else data.drop(columns="p_holm"),
    )


def _draw_ties(view: View, ranks: dict[str, float], cliques: list[tuple[str, ...]]) -> Figure:
    labels = {name: wrapped(view.brief(name), 24) for name in ranks}
    heights = np.array([0.05 + 0.11 * len(lines) for lines in labels.values()])
    y = dict(zip(ranks, (0.39 + np.cumsum(heights) - heights / 2).tolist(), strict=True))
    left = 0.1 + LETTER * max(len(line) for lines in labels.values() for line in lines)
    k = len(ranks)
    step = min(0.1, 0.6 / max(len(cliques), 1))
    start = left + 0.25 + max(step * len(cliques), 0.15)
    end, canvas = COLUMN - 0.4, Canvas(COLUMN, 0.45 + heights.sum())
    at = {rank: start + (end - start) * (rank - 1) / (k - 1) for rank in range(1, k + 1)}
    canvas.text(COLUMN - 0.03, 0.08, view.heading("Mean rank"), "right")
    canvas.line([start, end], 0.34, FRAME)
    for rank, x in at.items():
        canvas.line(x, [0.31, 0.34], FRAME)
        canvas.text(x, 0.23, str(rank))
    for name, mean in ranks.items():
        for row, line in enumerate(labels[name]):
            canvas.text(left, y[name] + 0.11 * (row - (len(labels[name]) - 1) / 2), line, "right")
        canvas.line([start, end], y[name], {"color": FAINT, "linewidth": 0.4, "zorder": 0})
        canvas.line(np.interp(mean, [1, k], [start, end]), y[name], look(view, name))
        canvas.text(COLUMN - 0.03, y[name], number(mean, 3), "right")
    if cliques:
        canvas.text(left + 0.12 + step * (len(cliques) - 1) / 2, 0.23, "Tied")
    for column, clique in enumerate(cliques):
        canvas.line(left + 0.12 + step * column, [y[name] for name in clique], _TIE)
    return canvas.figure()

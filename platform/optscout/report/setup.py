"""What a reviewer asks about an experiment: budgets, instances, sources and CPU time."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import pandas as pd

from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import ABSENT, number, plain


def tables(view: View) -> Iterator[Table]:
    if view.algorithms:
        yield _setup(view)
    if len(view.results.timing):
        yield _timing(view)


def _setup(view: View) -> Table:
    results, records, rows = view.results, [], []
    instances = results.runs.groupby("algorithm")["instance"].unique()
    per_problem = results.ert.groupby("algorithm")["runs"].agg(["min", "max"])
    lengths = results.runs["evaluations"] / results.runs["dimension"]
    longest = lengths.groupby(results.runs["algorithm"]).max()
    for name in view.algorithms:
        budget = results.budgets.get(name, longest.get(name))
        known = per_problem.loc[name].dropna()
        runs = "–".join(f"{int(n):,}" for n in dict.fromkeys(known.to_numpy()))
        used, source = _ranges(instances.get(name, ())), results.sources.get(name, "")
        records.append((name, source, budget, used, runs))
        shown = (
            plain(results.budgets[name])
            if name in results.budgets
            else number(budget or float("nan"), 3)
        )
        how = "longest run" if budget and name not in results.budgets else ""
        if name in view.featured:
            cells = Cell(shown, how), Cell(used or ABSENT), Cell(runs or ABSENT)
            rows.append([Cell(name, source), *cells])
    return Table(
        "setup",
        "Budgets, instances and sources",
        "Budgets are evaluations per dimension."
        + " The CSV file has every optimizer." * (len(rows) < len(records)),
        ["Optimizer", "Budget", "Instances", "Runs a problem"],
        rows,
        pd.DataFrame(records, columns=["algorithm", "source", "budget", "instances", "runs"]),
    )


def _timing(view: View) -> Table:
    data = view.results.timing
    data = data.assign(microseconds=1e6 * data["cpu_seconds"] / data["evaluations"])
    wide = data.pivot(index="dimension", columns="algorithm", values="microseconds")
    names = [name for name in view.featured if name in wide]
    return Table(
        "timing",
        "CPU time per evaluation",
        "In microseconds, on one thread of the machines that made the runs. It includes the "
        "function's own time, and loading or compiling code, which dominates short studies. It "
        "leaves out the time of any program that a run starts.",
        ["Dimension", *map(view.brief, names)],
        [
            [Cell(str(d)), *(Cell(number(each, 2)) for each in row)]
            for d, row in wide[names].iterrows()
        ],
        data,
    )


def _ranges(numbers: Iterable[int]) -> str:
    """As in "1–5, 8"."""
    steps = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = ([n for _, n in each] for _, each in steps)
    return ", ".join(f"{span[0]}–{span[-1]}" if span[1:] else str(span[0]) for span in spans)

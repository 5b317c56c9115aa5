"""Tables of the optimizers' ERTs and relative costs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from optscout.performance.rank_tests import LEVEL, enough_runs, winner_tests
from optscout.performance.runs import CELL, PROBLEM, in_reading_order
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import ABSENT, COST, count, listing, number

STATISTICS = {
    "median": "Median",
    "geometric_mean": "Geometric mean",
    "mean": "Mean",
    "maximum": "Maximum",
}
_MOST_NAMED = 60


def ert_tables(view: View) -> Iterator[Table]:
    """For each part, a row per function and a column per featured optimizer."""
    results = view.results
    ert = in_reading_order(results.ert).reset_index(drop=True).assign(p_holm=np.nan)
    caption = f"Evaluations to reach the {view.target_name}; ∞ if no run did. "
    if ert["low"].notna().any():
        caption += "Below each: its 95% bootstrap interval, and successful runs out of all. "
    elif ert["successes"].notna().any():
        caption += "Below each: successful runs out of all, where known. "
    if len(view.algorithms) > 1:
        caption += "The lowest in a row is bold. "
    # A winner among the optimizers with runs need not be the winner of the row.
    can_test = len(view.algorithms) > 1 and np.isfinite(ert["ert"]).any()
    if can_test and set(results.runs["algorithm"]) == set(view.algorithms):
        tests = winner_tests(results.runs, results.target)
        ert = ert.drop(columns="p_holm").merge(tests[[*CELL, "p_holm"]], how="left")
        none = "" if (tests["p_holm"] < LEVEL).any() else "; none does here"
        if none and ert["runs"].min() < (enough := enough_runs(len(view.problems))):
            none += (
                f", with too few runs: {enough} a problem (instances times repetitions) are "
                f"enough to show a clear lead, and the study has {ert['runs'].min()}"
            )
        caption += (
            f"A star marks one whose runs beat every rival's in rank-sum tests (p < {LEVEL}, "
            f"Holm-corrected over the study's problems){none}. "
        )
    if view.is_crowded:
        caption += f"The CSV file has all {len(view.algorithms)} optimizers."

    for part in view.parts:
        data = ert[part.holds(ert)]
        records = {
            (r["function"], r["dimension"], r["algorithm"]): r for r in data.to_dict("records")
        }
        best = data.loc[data.groupby(PROBLEM)["ert"].idxmin()]
        best = best.rename(columns={"algorithm": "winner"})
        rows = []
        for row in in_reading_order(best).to_dict("records"):
            function, dimension = row["function"], row["dimension"]
            lowest = row["ert"] if len(view.algorithms) > 1 else math.nan
            cells = [
                _ert_cell(records.get((function, dimension, name)), lowest)
                for name in view.featured
            ]
            if view.is_crowded:
                winner = view.brief(row["winner"]) if math.isfinite(lowest) else ""
                cells.append(Cell(number(lowest, 3), winner))
            rows.append([Cell(part.label(function, dimension)), *cells])
        header = [
            "Function",
            *map(view.brief, view.featured),
            *(["Best of all"] if view.is_crowded else []),
        ]
        yield Table(f"ert-{part.slug}", f"ERT: {part.title}", caption.strip(), header, rows, data)


def summary_table(view: View) -> Iterator[Table]:
    """Each optimizer over all problems, as in the paper's Tables 2 and 3."""
    if view.costs is None:
        return
    columns = {"median_solved": "Median, solved", **STATISTICS}
    imputed = (
        ". Except in the first median, a failure has an imputed cost, which depends on who else is "
        "in the study, so the ratio of two rows is no measured ratio"
    )
    if view.costs.solved.all(axis=None):
        columns, imputed = STATISTICS, ""
    summary, relative = view.summary.loc[view.by_merit], view.costs.relative
    is_chosen = len(view.results.portfolio) < len(view.algorithms)
    rows = []
    for name, row in summary.to_dict("index").items():
        wins = relative.index[relative[name] == 1]
        # Function names say enough only where there is one suite in one dimension.
        named = len(view.parts) == 1 and len(relative) <= _MOST_NAMED
        where = [view.parts[0].label(f, d) for _, f, d in wins] if named else []
        rows.append(
            [
                Cell(str(name), strong=is_chosen and name in view.results.portfolio),
                Cell(f"{row['solved']:,}"),
                Cell(f"{row['best_on']:,}", listing(where, most=5)),
                *(Cell(number(row[column])) for column in columns),
            ]
        )
    yield Table(
        "optimizers",
        f"Each optimizer's {view.cost_name}",
        f"Solved counts the problems, out of {len(view.problems):,}, on which a run reached the "
        f"target. The statistics cover {count(len(relative), 'problem')}{imputed}. Lower is better."
        + (" The portfolio's members are bold." if is_chosen else ""),
        ["Optimizer", "Solved", "Best on", *columns.values()],
        rows,
        summary.reset_index(),
    )


def cost_tables(view: View) -> Iterator[Table]:
    """For each part, the costs themselves, unless they are the ERTs."""
    costs = view.costs
    if costs is None or view.results.measure == "ert":
        return
    absolute = costs.relative.mul(costs.reference, axis=0).where(costs.solved, np.inf)
    for part in view.parts:
        own = absolute[part.holds(absolute)]
        if own.empty:
            continue
        rows = [
            [Cell(part.label(f, d)), *(Cell(number(x, 3), strong=x == lowest) for x in row)]
            for (_, f, d), row, lowest in zip(
                own.index, own[view.featured].to_numpy(), own.min(axis=1), strict=True
            )
        ]
        yield Table(
            f"costs-{part.slug}",
            f"{COST[view.results.measure]}: {part.title}",
            "The costs before they are made relative. The lowest in a row is bold.",
            ["Function", *map(view.brief, view.featured)],
            rows,
            own.melt(value_name="cost", ignore_index=False).reset_index(),
        )


def _ert_cell(row: dict[Any, Any] | None, lowest: float) -> Cell:
    if row is None:
        return Cell(ABSENT, "not run")
    detail = []
    if not math.isnan(row["low"]):
        detail.append(f"{number(row['low'], 2)}–{number(row['high'], 2)}")
    if pd.notna(row["successes"]) and pd.notna(row["runs"]):
        detail.append(f"{row['successes']}/{row['runs']}")
    star = "* " if row["p_holm"] < LEVEL else ""
    return Cell(star + number(row["ert"], 3), " · ".join(detail), row["ert"] == lowest < math.inf)

"""Tables of ERTs: at the study's target, and COCO's over several as multiples of the best."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from optscout.formats.published import WITH_REFERENCE, best_of_2009, has_cocopp
from optscout.performance.ert import ert_table, runtime_percentiles
from optscout.performance.rank_tests import LEVEL, best_against_rest, enough_runs, winner_tests
from optscout.performance.runs import (
    CELL,
    PROBLEM,
    in_reading_order,
    is_relative,
    natural_key,
    optima,
)
from optscout.report.table import Cell, Table
from optscout.report.view import MOST_FUNCTIONS, Part, View, slug
from optscout.report.words import ABSENT, count, number, plain

TARGETS = (10, 1, 1e-1, 1e-2, 1e-3, 1e-5, 1e-7)
_STARS = (LEVEL, 0.01, 0.001)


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
            rows.append([Cell(part.label(function, dimension, full=True)), *cells])
        header = [
            "Function",
            *map(view.brief, view.featured),
            *(["Best of all"] if view.is_crowded else []),
        ]
        yield Table(f"ert-{part.slug}", f"ERT: {part.title}", caption.strip(), header, rows, data)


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


def target_tables(view: View) -> Iterator[Table]:
    """For each part, a table for each group of functions, so that each fits a column."""
    runs = view.results.runs.assign(optimum=optima(view.results.runs))
    runs = runs[~is_relative(runs)]
    for part in view.parts:
        own, finest = runs[part.holds(runs)], view.targets(part)[-1]
        shown = [target for target in TARGETS if target >= finest] or [finest]
        if not 0 < (problems := len(own.groupby(PROBLEM))) <= MOST_FUNCTIONS:
            continue
        data, is_of_2009 = measured(own, list(dict.fromkeys([*shown, finest])))
        caption = _caption(view, part, is_of_2009, problems, finest)
        groups = view.function_groups(data)
        everything = groups.pop("All functions")
        for title, rows in (groups if groups and problems > 8 else {"": everything}).items():
            yield Table(
                "-".join(filter(None, ["targets", part.slug, slug(title)])),
                ", ".join(filter(None, [f"ERT by target: {part.title}", title.lower()])),
                caption,
                [
                    "f − f*",
                    *(f"{t:.0e}".replace("e-0", "e-") if t < 0.1 else plain(t) for t in shown),
                    "Hits",
                ],
                list(_rows(view, part, data[rows], len(shown))),
                data[rows],
            )


def measured(runs: pd.DataFrame, targets: list[float]) -> tuple[pd.DataFrame, bool]:
    """`ert_table` with the tables' other figures, and whether `reference` is the best of 2009."""
    levels, data = np.array(targets, dtype=float), ert_table(runs, targets)
    problems = list(data[PROBLEM].drop_duplicates().itertuples(index=False, name=None))
    published = {(s, f, d): best_of_2009(s, f, d, levels) for s, f, d in problems}
    known = {problem: erts for problem, erts in published.items() if erts is not None}
    if is_of_2009 := len(known) == len(problems):
        cells = data[PROBLEM][:: len(levels)].itertuples(index=False, name=None)
        best = np.concatenate([known[problem] for problem in cells])
    else:
        best = data.groupby([*PROBLEM, "target"])["ert"].transform("min").to_numpy()
    low, high = runtime_percentiles(runs, levels)
    p = best_against_rest(runs, levels).ravel()
    return data.assign(
        reference=best,
        percentile_10=low.ravel(),
        percentile_90=high.ravel(),
        p=p,
        p_bonferroni=np.minimum(p * len(problems), 1),
    ), is_of_2009


def _caption(view: View, part: Part, is_of_2009: bool, problems: int, finest: float) -> str:
    whose = "the best of BBOB 2009" if is_of_2009 else "the best optimizer here"
    caption = (
        f"ERT as a multiple of that of {whose}, which each function's first row gives in "
        "evaluations. In brackets: half the range between the 10th and 90th percentiles of the "
        f"runtimes with simulated restarts. Hits are the runs that reached {plain(finest)}."
    )
    if view.results.runs["algorithm"].nunique() > 1:
        caption += (
            " The lowest is bold. It has *, ** or *** if it beats every other in rank-sum tests "
            f"with p < {', '.join(map(str, _STARS))}, Bonferroni-corrected for "
            f"{count(problems, 'function')}."
        )
    if not is_of_2009 and part.suite in WITH_REFERENCE and not has_cocopp():
        caption += " With cocopp installed, the reference would be the best of BBOB 2009."
    return caption + (" The CSV file has every optimizer." if view.is_crowded else "")


def _rows(view: View, part: Part, data: pd.DataFrame, columns: int) -> Iterator[list[Cell]]:
    lowest = data.groupby([*PROBLEM, "target"])["ert"].transform("min")
    by_problem: dict[tuple[str, int], dict[str, list[dict[Any, Any]]]] = {}
    for record in data.assign(lowest=lowest).to_dict("records"):
        problem = by_problem.setdefault((record["function"], record["dimension"]), {})
        problem.setdefault(record["algorithm"], []).append(record)
    for key in sorted(by_problem, key=natural_key):
        rivals = by_problem[key]
        best = [number(each["reference"], 2) for each in next(iter(rivals.values()))[:columns]]
        yield [Cell(text, heading=True) for text in (part.label(*key, full=True), *best, "")]
        for name in (name for name in view.featured if name in rivals):
            last = rivals[name][-1]
            cells = [_cell(record, len(rivals) > 1) for record in rivals[name][:columns]]
            yield [Cell(view.brief(name)), *cells, Cell(f"{last['successes']}/{last['runs']}")]


def _cell(record: dict[Any, Any], has_rivals: bool) -> Cell:
    ert, unit = record["ert"], record["reference"]
    stars = "*" * sum(record["p_bonferroni"] < level for level in _STARS)
    if np.isinf(ert):
        return Cell("∞", aside=stars)
    strong = has_rivals and ert == record["lowest"]
    if np.isinf(unit):  # No entry of 2009 got this far.
        return Cell(number(ert, 2), aside=f"evals{stars}", strong=strong)
    dispersion = (record["percentile_90"] - record["percentile_10"]) / 2 / unit
    aside = f"({number(dispersion, 1) if dispersion else 0}){stars}"
    return Cell(number(ert / unit, 2), aside=aside, strong=strong)

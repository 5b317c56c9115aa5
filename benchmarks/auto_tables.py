"""The tables and the figure of docs/results.md, from the workspaces of `auto`'s studies.

    python -m benchmarks.auto_tables WORKSPACE... [--of auto] [--figure FILE]

A label such as "auto@100" stands for auto with that budget. Each column takes, of the runs under
one name, those with the least budget that is enough. Labels that begin as `--of` does are variants
of it, and no rivals. Every interval is a 95% bootstrap interval over families.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from optscout.performance import profiles
from optscout.performance.profiles import runtime_ecdfs
from optscout.performance.runs import TARGETS, hit_times, optima
from optscout.problems.real.sources import COLLECTIONS
from optscout.problems.real.suite import Setting, families
from optscout.study import history
from optscout.study.measurements import load_runs
from optscout.workspace.workspace import Workspace

TOLERANCES = profiles.tolerances(1e-7)
BUDGETS = (3, 5, 10, 25, 100, 1000)  # The first two are for a study that ends there.
LARGE = 50  # Problems of so many dimensions or more have rows of their own.
STARTS = (Setting.STANDARD_START, Setting.NO_START)
FOOT = ("budget", "lead", "problems, families")  # The rows below the optimizers.


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workspaces", nargs="+")
    parser.add_argument("--of", default="auto", help="the optimizer whose lead is given")
    parser.add_argument("--reference", default="slsqp", help="whose evaluations count as 1")
    parser.add_argument("--functions", help="only these, separated by commas")
    parser.add_argument("--without", help="optimizers to leave out, separated by commas")
    parser.add_argument("--split", help="only the real problems of these, separated by commas")
    parser.add_argument("--figure", type=Path, help="where to draw the data profiles")
    parser.add_argument("--allow-incomplete", action="store_true")
    given = parser.parse_args()

    runs = pd.concat([read(path, given.allow_incomplete) for path in given.workspaces])
    runs = runs.reset_index(drop=True)
    if given.functions:
        runs = runs[runs["function"].isin(given.functions.split(","))]
    if given.without:
        runs = runs[~runs["algorithm"].isin(given.without.split(","))]
    real, others = (runs[runs["suite"].isin(COLLECTIONS) == wanted] for wanted in (True, False))
    kinds = [families(s)[f] for s, f in zip(real["suite"], real["function"], strict=True)]
    real = real.assign(rugged=np.array([kind.rugged for kind in kinds], dtype=bool))
    if given.split:
        real = real.loc[[kind.split in given.split.split(",") for kind in kinds]]
    for title, table in [
        *real_tables(real, given.of, given.reference),
        *other_tables(others, given.of),
    ]:
        if not table.empty:
            print(f"\n{title}\n{table.to_string(na_rep='')}")
    if given.figure:
        draw(real, given.of).savefig(given.figure, dpi=110)


def read(path: str, allow_incomplete: bool, finest: float = 0.0) -> pd.DataFrame:
    """A workspace's runs, each with its budget per dimension."""
    workspace = Workspace(path)
    plan = history.latest(workspace).plan()
    runs = load_runs(workspace, plan, allow_incomplete=allow_incomplete)[0]
    finest = finest or (TOLERANCES if runs["suite"].isin(COLLECTIONS).all() else TARGETS)[-1]
    if plan.study.stop_precision > finest:
        raise SystemExit(f"the runs in {path} were stopped before the target {finest:g}")
    allowed = {entry.shown: plan.study.budget_of(entry) for entry in plan.study.optimizers}
    names = runs["algorithm"].str.split("@").str[0]
    return runs.assign(budget=runs["algorithm"].map(allowed), algorithm=names, optimum=optima(runs))


def real_tables(runs: pd.DataFrame, of: str, reference: str) -> Iterator[tuple[str, pd.DataFrame]]:
    settings = runs["instance"].clip(upper=Setting.RANDOM_START)
    kinds = np.where(runs["rugged"], "Rugged", "Smooth")
    kinds = np.where(runs["suite"] == "calibration", "Calibration", kinds)
    kinds = np.where(runs["dimension"] >= LARGE, f"From {LARGE}-D", kinds)
    cases = {
        f"{kind}, {Setting(setting).title.lower()}": rows
        for (kind, setting), rows in runs.groupby([kinds, settings])
    }
    for title, rows in cases.items():
        budgets = [budget for budget in BUDGETS if budget <= rows["budget"].max()]
        for budget in budgets if max(budgets) < 10 else budgets[2:]:
            groups = by_coverage(with_budget(rows, budget))
            columns = {name: shares(own, TOLERANCES, budget, of) for name, own in groups}
            yield f"{title}, at {budget}·d: share of targets", side_by_side(columns)
    columns = {title: ratios(rows, reference) for title, rows in cases.items()}
    yield f"Evaluations until each target, over {reference}'s", side_by_side(columns).T


def by_coverage(runs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The optimizers that ran on every instance, and then with those that ran on ever fewer."""
    counts = runs.drop_duplicates(["algorithm", *profiles.INSTANCE])["algorithm"].value_counts()
    for count in counts.unique():
        yield f"{count} instances", runs[runs["algorithm"].map(counts) >= count]


def other_tables(runs: pd.DataFrame, of: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Over COCO's 51 targets, by suite and dimension."""
    for (suite, d), rows in runs.groupby(["suite", "dimension"]):
        columns = {f"{b}·d": shares(rows, TARGETS, b, of) for b in (50, 100, 1000)}
        yield f"{suite} {d}-D", side_by_side(columns)


def shares(runs: pd.DataFrame, targets: np.ndarray, budget: float, of: str) -> dict[str, str]:
    """Each optimizer's share of the targets, and one's lead over the best of its rivals."""
    able = with_budget(runs, budget)
    if able.empty or (scores := profiles.shares(able, targets, budget)).empty:
        return {}
    column = scores.mean().map("{:.3f}".format).to_dict()
    if of in scores and (rivals := [name for name in scores if not name.startswith(of)]):
        column["lead"] = shown(np.clip(profiles.lead(scores, of, rivals), -1, 1), "+.3f")
    return column | size(scores)


def ratios(runs: pd.DataFrame, reference: str) -> dict[str, str]:
    """Geometric means over problems and targets, within 100·d or the reference's budget if less.

    A target that is not reached by then counts as twice that budget.
    """
    budgets = runs.loc[runs["algorithm"] == reference, "budget"]
    if budgets.empty:
        return {}
    able = with_budget(runs, budget := min(100, budgets.max()))
    hits, allowed = hit_times(able, TOLERANCES), budget * able["dimension"].to_numpy()[:, None]
    logs = np.log(np.where(hits <= allowed, hits, 2 * allowed)).mean(axis=1)
    if (scores := profiles.by_instance(able, logs)).empty:
        return {}
    column = {
        name: shown(np.exp(profiles.lead(scores, name, [reference])), ".2f")
        for name in scores.columns.drop(reference)
    }
    return column | {"budget": f"{budget:g}·d"} | size(scores)


def with_budget(runs: pd.DataFrame, budget: float) -> pd.DataFrame:
    able = runs[runs["budget"] >= budget]
    least = able.groupby(["algorithm", *profiles.INSTANCE])["budget"].transform("min")
    return able[able["budget"] == least]


def shown(estimate: Iterable[float], style: str) -> str:
    value, low, high = estimate
    return format(value, style) + ("" if np.isnan(low) else f" ({low:{style}}, {high:{style}})")


def size(scores: pd.DataFrame) -> dict[str, str]:
    return {"problems, families": f"{len(scores)}, {len(set(profiles.families(scores)))}"}


def side_by_side(columns: dict[str, dict[str, str]]) -> pd.DataFrame:
    table = pd.DataFrame({title: pd.Series(column) for title, column in columns.items() if column})
    return table.loc[sorted(table.index, key=lambda row: (row in FOOT, row))]


def draw(runs: pd.DataFrame, of: str) -> Figure:
    """Data profiles with and without a start, up to 100·d, on the problems that all ran."""
    figure = Figure(figsize=(8.4, 3.5), layout="constrained")
    panels = figure.subplots(1, len(STARTS), sharey=True)
    runs = runs[(runs["dimension"] < LARGE) & runs["instance"].isin(STARTS)]
    rivals = [name for name in runs["algorithm"].unique() if name != of]
    looks = {name: {"color": f"C{i}", "lw": 1} for i, name in enumerate(rivals)}
    looks = {of: {"color": "black", "lw": 2.2, "zorder": 3}} | looks
    for panel, setting in zip(panels, STARTS, strict=True):
        rows = runs[runs["instance"] == setting]
        names = rows.groupby(profiles.INSTANCE)["algorithm"].transform("nunique")
        for name, own in rows[names == rows["algorithm"].nunique()].groupby("algorithm"):
            end = min(100, own.groupby(profiles.INSTANCE)["budget"].max().min())
            own, budgets = with_budget(own, end), np.geomspace(1, end, 200)
            curve = runtime_ecdfs(own, hit_times(own, TOLERANCES), budgets).iloc[:, 0]
            panel.semilogx(curve, label=name, **looks[name])
        panel.set(title=setting.title, xlabel="evaluations / d", xlim=(1, 100), ylim=(0, 1))
        panel.grid(color="#e8e8e8")
    panels[0].set_ylabel("share of targets reached")
    lines = {line.get_label(): line for panel in panels for line in panel.lines}
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    return figure


if __name__ == "__main__":
    main()

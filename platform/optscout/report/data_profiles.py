"""Problems with relative targets: their data profiles, and the share of targets at some budgets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from optscout.performance import profiles
from optscout.performance.bootstrap import Estimate
from optscout.performance.profiles import runtime_ecdfs
from optscout.performance.runs import hit_times, is_relative, optima
from optscout.problems.real.sources import COLLECTIONS
from optscout.problems.real.suite import Setting
from optscout.report import curves
from optscout.report.blocks import Block
from optscout.report.grid import Grid, Scale
from optscout.report.plot import Plot
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import ABSENT, count, plain

_Settings = dict[str, pd.DataFrame]
_NO_LEAD = Estimate(np.nan, np.nan, np.nan)


def blocks(view: View) -> Iterator[Block]:
    if not (settings := _settings(view)):
        return
    targets = profiles.tolerances(view.results.precision)
    span = " to ".join(dict.fromkeys(map(plain, targets[[0, -1]])))
    yield (
        "A run meets the relative target τ once f − f* ≤ τ·(f₀ − f*), where f₀ is the value at the "
        f"problem's start and f* the best known (Moré and Wild, 2009). Here τ is {span}, by "
        "factors of ten. Each setting counts the problems that all its optimizers ran."
    )
    yield _plot(view, settings)
    yield from _table(view, settings)


def _settings(view: View) -> _Settings:
    """Each setting's runs, on the problems that all its optimizers ran."""
    runs = view.results.runs
    runs = runs.assign(optimum=optima(runs))[is_relative(runs) & runs["algorithm"].isin(view.drawn)]
    found = {}
    numbers = runs["instance"].where(runs["suite"].isin(COLLECTIONS), 0).to_numpy()
    numbers = np.minimum(numbers, Setting.RANDOM_START)
    for number in np.unique(numbers).tolist():
        own = runs[numbers == number]
        rivals = own.groupby(profiles.INSTANCE)["algorithm"].transform("nunique")
        if len(shared := own[rivals == own["algorithm"].nunique()]):
            found[Setting(number).title if number else "Own problems"] = shared
    return found


def _plot(view: View, settings: _Settings) -> Plot:
    targets = profiles.tolerances(view.results.precision)
    everything = pd.concat(settings.values())
    longest = max(10.0, (everything["evaluations"] / everything["dimension"]).max())
    budgets = np.geomspace(1, longest, 300)
    panels = []
    for title, runs in settings.items():
        shares = runtime_ecdfs(runs, hit_times(runs, targets), budgets).T
        ends = curves.lengths(runs).groupby(level="algorithm").max()
        problems = len(runs.groupby(profiles.INSTANCE))
        panels.append(curves.curve_panel(view, f"{title} ({problems:,})", shares, ends))
    return Grid(
        panels,
        Scale.logarithmic(curves.EVALUATIONS, 1, longest),
        curves.share_scale("Share of targets reached"),
        curves.legend_entries(view, list(everything["algorithm"].unique())),
        heading=view.heading("Relative to the start", targets),
    ).plot(
        "data-profiles",
        "Data profiles",
        "Higher is better. Every problem weighs the same; titles count them. A curve turns dotted "
        "after the optimizer's longest run.",
    )


def _table(view: View, settings: _Settings) -> Iterator[Table]:
    targets, allowed = profiles.tolerances(view.results.precision), view.results.budgets
    ran = {name for runs in settings.values() for name in runs["algorithm"].unique()}
    names = [name for name in view.featured if name in ran]
    rows: list[list[Cell]] = []
    records: list[dict[str, Any]] = []
    for title, runs in settings.items():
        for budget in profiles.BUDGETS:
            able = runs[runs["algorithm"].map(allowed) >= budget]
            if able.empty:
                continue
            scores = profiles.shares(able, targets, budget)
            means = scores.mean().round(12)  # So that equal shares tie.
            best, *others = map(str, means.sort_values(ascending=False, kind="stable").index)
            lead = profiles.lead(scores, best, others) if others else _NO_LEAD
            lead = Estimate(*np.clip(lead, -1, 1))  # No share leads by more.
            size = {"problems": len(scores), "families": len(set(profiles.families(scores)))}
            records += [
                {"setting": title, "budget": budget, **size, "algorithm": name, "share": share}
                | ({"lead": lead.value, "low": lead.low, "high": lead.high} if name == best else {})
                for name, share in means.items()
            ]
            interval = "" if np.isnan(lead.low) else f"{_points(lead.low)} to {_points(lead.high)}"
            rows.append(
                [
                    Cell(title, count(len(scores), "problem")),
                    Cell(f"{budget:,}·d"),
                    *(
                        Cell(f"{100 * means[name]:.1f}", strong=means[name] == means[best])
                        if name in means
                        else Cell(ABSENT)
                        for name in names
                    ),
                    Cell(_points(lead.value), interval),
                ]
            )
    if rows:
        yield Table(
            "target-shares",
            "Percentage of targets reached",
            "An optimizer is shown up to its own budget. The lead is the best one's over the "
            "second, in points, with a 95% bootstrap interval over families.",
            ["Setting", "Budget", *names, "Lead"],
            rows,
            pd.DataFrame(records),
        )


def _points(share: float) -> str:
    return ABSENT if np.isnan(share) else f"{100 * share:+.1f}".replace("-", "−")

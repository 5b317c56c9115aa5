"""The distance to the optimal value against evaluations, for each group and function."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.performance.profiles import log_gaps
from optscout.performance.runs import is_relative, targets_down_to
from optscout.report import curves
from optscout.report.grid import Grid, Panel, Scale
from optscout.report.plot import Plot
from optscout.report.view import View
from optscout.report.words import plain


def plots(view: View) -> Iterator[Plot]:
    floor = targets_down_to(view.results.precision)[-1]
    for part, runs in curves.comparable_runs(view):
        relative, logs = is_relative(runs), log_gaps(runs, curves.budgets_for(runs, 100), floor)
        label = "(f − f*) / (f₀ − f*)" if relative.all() else "Best value − optimum"
        caption = (
            "The geometric mean over runs of the distance to the optimal value; lower is better. "
            + ("Where targets are relative, so is that distance. " if relative.any() else "")
            + f"A run counts as no closer than {plain(floor)}, the finest target. A curve turns "
            "dotted after the optimizer's longest run, where the data say nothing more."
        )
        yield _grid(view, curves.by_group(view, logs), runs, floor, label).plot(
            f"convergence-{part.slug}",
            f"Convergence: {part.title}",
            f"{caption} Every function weighs the same; titles count them.",
        )
        if functions := curves.by_function(view, part, logs):
            yield _grid(view, functions, runs, floor, label).plot(
                f"convergence-functions-{part.slug}",
                f"Convergence by function: {part.title}",
                caption,
            )


def _grid(
    view: View, groups: dict[str, pd.DataFrame], runs: pd.DataFrame, floor: float, label: str
) -> Grid:
    panels, top = [], floor
    for logs in curves.mean_panels(view, groups, curves.lengths(runs)):
        panels.append(panel := Panel(logs.title))
        for x, y, style in logs.marks:
            # A curve starts once all its runs have a finite value.
            gaps = np.exp(np.where(np.isfinite(y), y, np.nan))
            panel.plot(x, gaps, style)
            top = np.fmax.reduce(gaps, initial=top)
    budgets = next(iter(groups.values())).columns.to_numpy(dtype=float)
    return Grid(
        panels,
        Scale.logarithmic(curves.EVALUATIONS, budgets[0], budgets[-1]),
        Scale.logarithmic(label, floor, min(top, 1e100)),
        curves.legend_entries(view, list(runs["algorithm"].unique())),
    )

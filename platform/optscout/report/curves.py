"""Figures of progress against the budget: convergence, and runtime ECDFs."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.formats.published import best_of_2009
from optscout.performance.ert import restart_ecdfs
from optscout.performance.profiles import log_gaps
from optscout.performance.runs import PROBLEM, is_relative, natural_key, optima, targets_down_to
from optscout.report.grid import Grid, Panel, Scale, Style
from optscout.report.plot import FAINT, Plot, look
from optscout.report.view import MOST_FUNCTIONS, Part, View
from optscout.report.words import count, plain

OTHERS = "other optimizers"
BEST_OF_2009 = "best of 2009"
REFERENCE: Style = {"color": "#dcc79f", "linewidth": 2.4, "zorder": 1.2}
EVALUATIONS = "Evaluations / dimension"
_SHARES = {0.0: "0", 0.25: "0.25", 0.5: "0.5", 0.75: "0.75", 1.0: "1"}


def convergence_plots(view: View) -> Iterator[Plot]:
    floor = targets_down_to(view.results.precision)[-1]
    for part, runs in comparable_runs(view):
        relative, logs = is_relative(runs), log_gaps(runs, budgets_for(runs, 100), floor)
        label = "(f − f*) / (f₀ − f*)" if relative.all() else "Best value − optimum"
        caption = (
            "The geometric mean over runs of the distance to the optimal value; lower is better. "
            + ("Where targets are relative, so is that distance. " if relative.any() else "")
            + f"A run counts as no closer than {plain(floor)}, the finest target. A curve turns "
            "dotted after the optimizer's longest run, where the data say nothing more."
        )
        draw = partial(
            _convergence_grid, view, runs=runs, floor=floor, label=label, heading=part.title
        )
        yield from _by_group_and_function(
            view, part, logs, draw, "convergence", "Convergence", caption
        )


def _convergence_grid(
    view: View,
    groups: dict[str, pd.DataFrame],
    runs: pd.DataFrame,
    floor: float,
    label: str,
    heading: str,
) -> Grid:
    panels, top = [], floor
    for logs in mean_panels(view, groups, lengths(runs)):
        panels.append(panel := Panel(logs.title))
        for x, y, style in logs.marks:
            # A curve starts once all its runs have a finite value.
            gaps = np.exp(np.where(np.isfinite(y), y, np.nan))
            panel.plot(x, gaps, style)
            top = np.fmax.reduce(gaps, initial=top)
    budgets = next(iter(groups.values())).columns.to_numpy(dtype=float)
    return Grid(
        panels,
        Scale.logarithmic(EVALUATIONS, budgets[0], budgets[-1]),
        Scale.logarithmic(label, floor, min(top, 1e100)),
        legend_entries(view, list(runs["algorithm"].unique())),
        heading=heading,
    )


def ecdf_plots(view: View) -> Iterator[Plot]:
    """Parts whose targets are all relative have their data profiles instead."""
    for part, runs in comparable_runs(view):
        if is_relative(runs).all():
            continue
        targets = view.targets(part)
        caption = (
            "How much each optimizer has achieved within a budget; higher is better. "
            f"Over {count(len(targets), 'target')} from {plain(targets[0])} down to "
            f"{plain(targets[-1])}, with failed runs restarted by simulation. A curve turns dotted "
            "after the optimizer's longest run, where only those restarts add to it."
        )
        shares = restart_ecdfs(runs, targets, budgets_for(runs, 200, beyond=20))
        draw = partial(_ecdf_grid, view, longest=lengths(runs), targets=targets, part=part)
        yield from _by_group_and_function(
            view, part, shares, draw, "ecdf", "Runtime ECDFs", caption
        )


def _ecdf_grid(
    view: View,
    groups: dict[str, pd.DataFrame],
    longest: "pd.Series[float]",
    targets: Floats,
    part: Part,
) -> Grid:
    panels = mean_panels(view, groups, longest)
    legend = legend_entries(view, list(longest.index.unique("algorithm")))
    budgets = next(iter(groups.values())).columns.to_numpy(dtype=float)
    for panel, cells in zip(panels, groups.values(), strict=True):
        problems = cells.droplevel("algorithm").index.unique()
        best = [(best_of_2009(s, f, d, targets), d) for s, f, d in problems]
        if len(known := [erts / d for erts, d in best if erts is not None]) == len(best):
            runtimes = np.sort(np.concatenate(known))
            reached = np.searchsorted(runtimes, budgets, side="right") / len(runtimes)
            panel.plot(budgets, reached, REFERENCE)
            if legend[-1][0] != BEST_OF_2009:
                legend.append((BEST_OF_2009, REFERENCE))
    x = Scale.logarithmic(EVALUATIONS, budgets[0], budgets[-1])
    y = share_scale("Share of (run, target) pairs hit")
    return Grid(panels, x, y, legend, heading=view.heading(part.title, targets))


def share_scale(label: str) -> Scale:
    return Scale(label, -0.02, 1.03, _SHARES)


def comparable_runs(view: View) -> Iterator[tuple[Part, pd.DataFrame]]:
    """Each part's runs on the problems that every optimizer ran on."""
    runs = view.results.runs.assign(optimum=optima(view.results.runs))
    runs = runs[runs["algorithm"].isin(view.drawn)]
    rivals = runs.groupby(PROBLEM)["algorithm"].transform("nunique")
    for part in view.parts:
        rows = part.holds(runs)
        shown = runs[rows & (rivals == runs["algorithm"][rows].nunique()).to_numpy()]
        if len(shown):
            yield part, shown


def lengths(runs: pd.DataFrame) -> "pd.Series[float]":
    """The longest run of each algorithm on each problem, in evaluations per dimension."""
    per_dimension = runs.assign(length=runs["evaluations"] / runs["dimension"])
    return per_dimension.groupby(["algorithm", *PROBLEM], sort=False)["length"].max()


def budgets_for(runs: pd.DataFrame, steps: int, beyond: float = 1) -> Floats:
    longest = max(10.0, beyond * (runs["evaluations"] / runs["dimension"]).max())
    return np.geomspace(1 / runs["dimension"].min(), longest, steps)


def _by_group_and_function(
    view: View,
    part: Part,
    cells: pd.DataFrame,
    draw: Callable[[dict[str, pd.DataFrame]], Grid],
    name: str,
    title: str,
    caption: str,
) -> Iterator[Plot]:
    """A figure of the groups, and one of the problems unless they are too many or just the same."""
    keys = cells.index.to_frame(index=False)
    groups = {
        f"{group} ({len(keys[rows].groupby(PROBLEM)):,})": cells[rows]
        for group, rows in view.function_groups(keys).items()
    }
    weighing = " Every function weighs the same; titles count them."
    yield draw(groups).plot(f"{name}-{part.slug}", f"{title}: {part.title}", caption + weighing)
    places = keys.groupby(["function", "dimension"]).indices
    problems = sorted(set(zip(keys["function"], keys["dimension"], strict=True)), key=natural_key)
    if max(len(groups), 2) <= len(problems) <= MOST_FUNCTIONS:
        each = {
            part.label(*problem, full=True): cells.iloc[places[problem]] for problem in problems
        }
        yield draw(each).plot(
            f"{name}-functions-{part.slug}", f"{title} by function: {part.title}", caption
        )


def legend_entries(view: View, names: list[str]) -> list[tuple[str, Style]]:
    entries: list[tuple[str, Style]] = [
        (view.brief(name), look(view, name)) for name in view.featured if name in names
    ]
    return entries + ([(OTHERS, {"color": FAINT})] if len(entries) < len(names) else [])


def curve_panel(
    view: View,
    title: str,
    curves: pd.DataFrame,
    longest: "pd.Series[float]",
    markers: int = 6,
) -> Panel:
    """A curve for each row, over the budgets in the columns, dotted after its `longest` run."""
    panel, budgets = Panel(title), curves.columns.to_numpy(dtype=float)
    step = len(budgets) // markers
    for name, y in zip(curves.index, curves.to_numpy(), strict=True):
        end = min(int(np.searchsorted(budgets, longest[name])), len(budgets) - 1)
        if name not in view.featured:
            panel.plot(budgets, y, {"color": FAINT, "linewidth": 0.4, "zorder": 1})
            continue
        style = look(view, name)
        # The most prominent lies on top.
        line = {"color": style["color"], "zorder": 3 - view.by_prominence.index(name) / 100}
        panel.plot(budgets[: end + 1], y[: end + 1], {**line, "drawstyle": "steps-post"})
        panel.plot(budgets[end:], y[end:], {**line, "linestyle": ":", "linewidth": 0.9})
        # Staggered, so that markers of curves that coincide stay visible.
        offset = step * view.featured.index(name) // len(view.featured)
        marks = [*range(offset, end - step // 5, step), end]
        panel.plot(budgets[marks], y[marks], {**line, **style, "linestyle": ""})
    return panel


def mean_panels(
    view: View, groups: dict[str, pd.DataFrame], longest: "pd.Series[float]"
) -> list[Panel]:
    """For each group of cells, a panel with each algorithm's mean curve."""
    panels = []
    for title, cells in groups.items():
        ends = longest[cells.index].groupby(level="algorithm").max()
        means = cells.groupby(level="algorithm", sort=False).mean()
        markers = 6 if len(groups) <= 9 else 2
        panels.append(curve_panel(view, title, means, ends, markers))
    return panels

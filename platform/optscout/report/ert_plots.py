"""Figures of ERTs: against dimension, and one optimizer's against another's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib import colormaps

from optscout.formats.published import best_of_2009
from optscout.performance.ert import ert_table
from optscout.performance.runs import PROBLEM, is_relative, natural_key, optima
from optscout.report import curves
from optscout.report.grid import Grid, Panel, Scale, Style
from optscout.report.plot import GREY, Plot, look, short
from optscout.report.view import MOST_FUNCTIONS, Part, View
from optscout.report.words import count, function_name, plain

#: COCO's 21, two a decade.
_TARGETS = np.logspace(2, -8, 21)
_MARKERS = "+v*oDs"


def scaling_plots(view: View) -> Iterator[Plot]:
    ert, target = view.results.ert, np.array([view.results.target])
    for suite, rows in ert[ert["algorithm"].isin(view.featured)].groupby("suite", sort=False):
        rows = rows[rows.groupby("function")["dimension"].transform("nunique") > 1]
        rows = rows.assign(**{c: rows[c] / rows["dimension"] for c in ("ert", "low", "high")})
        functions = sorted(rows["function"].unique(), key=natural_key)
        if len(functions) > MOST_FUNCTIONS:
            title = f"Median of {len(functions):,} functions"
            medians = rows.groupby(["algorithm", "dimension"], as_index=False)["ert"].median()
            rows, functions = medians.assign(function=title, low=np.nan, high=np.nan), [title]
        finite = rows["ert"][np.isfinite(rows["ert"])].tolist()
        if not finite:
            continue
        is_open = np.isinf(rows[["ert", "high"]].to_numpy()).any()
        ceiling = 10 * max(finite) if is_open else rows[["ert", "high"]].max().max()
        dimensions = sorted(rows["dimension"].unique().tolist())
        # Optimizers are set side by side, over a small share of the axis.
        spread = (dimensions[-1] / dimensions[0]) ** 0.12
        panels, best = [], []
        for function in functions:
            own = rows[rows["function"] == function]
            panel = _scaling_panel(view, function_name(function, str(suite)), own, ceiling, spread)
            found = {d: best_of_2009(str(suite), function, d, target) for d in dimensions}
            if known := {d: erts[0] / d for d, erts in found.items() if erts is not None}:
                panel.plot(list(known), list(known.values()), curves.REFERENCE)
                best += [value for value in known.values() if value < np.inf]
            panels.append(panel)
        ends = dimensions[0] / spread, dimensions[-1] * spread
        x = Scale("Dimension", *ends, {d: str(d) for d in dimensions}, log=True)
        y = Scale.logarithmic(
            "ERT / dimension", min(finite + best) / 1.5, 1.5 * max([ceiling, *best])
        )
        legend = curves.legend_entries(view, view.featured)
        legend += [(curves.BEST_OF_2009, curves.REFERENCE)] if best else []
        part = next(part for part in view.parts if part.suite == suite)
        yield Grid(panels, x, y, legend, 0.95, view.heading(part.suite_title)).plot(
            f"scaling-{part.suite_slug}",
            f"ERT against dimension: {part.suite_title}",
            f"{view.target_name.capitalize()}. A level line means linear scaling."
            + (" Hollow markers stand for an infinite ERT." if len(finite) < len(rows) else "")
            + (" Bars are 95% bootstrap intervals." if rows["low"].notna().any() else ""),
        )


def _scaling_panel(
    view: View, title: str, rows: pd.DataFrame, ceiling: float, spread: float
) -> Panel:
    panel = Panel(title)
    for name, own in rows.sort_values("dimension").groupby("algorithm"):
        line = look(view, str(name))
        shift = (view.featured.index(str(name)) + 0.5) / len(view.featured) - 0.5
        d, ert, low, high = (own[c].to_numpy(float) for c in ("dimension", "ert", "low", "high"))
        x, failed = d * spread**shift, np.isinf(ert)
        panel.plot(x, np.where(failed, np.nan, ert), line)
        panel.plot(x[failed], ceiling, {**line, "linestyle": "", "markerfacecolor": "white"})
        bars = np.column_stack([low, np.minimum(high, ceiling), np.full(len(x), np.nan)])
        panel.plot(x.repeat(3), bars.ravel(), {"color": line["color"], "linewidth": 0.5})
    return panel


def scatter_plots(view: View) -> Iterator[Plot]:
    """For each suite, the study's first optimizer and its strongest rival."""
    runs = view.results.runs.assign(optimum=optima(view.results.runs))
    targets = _TARGETS[view.results.precision * (1 - 1e-9) <= _TARGETS]
    if len(names := _rivals(view)) < 2 or not len(targets):
        return
    runs = runs[runs["algorithm"].isin(names) & ~is_relative(runs)]
    for suite, own in runs.groupby("suite", sort=False):
        table = ert_table(own, targets).set_index([*PROBLEM, "target"])
        erts = table.pivot(columns="algorithm", values="ert").reindex(columns=names).dropna()
        erts = erts.loc[np.isfinite(erts.to_numpy()).any(axis=1)]
        if erts.empty:
            continue
        part = next(part for part in view.parts if part.suite == suite)
        grid = _scatter_grid(view, part, erts.reset_index(["suite", "target"], drop=True))
        yield replace(grid, heading=view.heading(part.suite_title, targets)).plot(
            f"scatter-{part.suite_slug}",
            f"{names[0]} against {names[1]}: {part.suite_title}",
            f"The ERT of each, for {count(len(targets), 'target')} from {plain(targets[0])} down "
            f"to {targets[-1]:.3g}. Above the diagonal, {names[0]} is quicker. A point on the top "
            "or right edge is a target that only one of them hit.",
        )


def _rivals(view: View) -> list[str]:
    """The first optimizer with runs, or its sweep's best setting, and the best of the others."""
    with_runs = set(view.results.runs["algorithm"].unique())
    listed = [name for name in (*view.results.budgets, *view.algorithms) if name in with_runs]
    ranked = [name for name in view.by_merit if name in with_runs]
    sweeps = (list(sweep.values.index) for sweep in view.results.sweeps)
    family = next((each for each in sweeps if listed and listed[0] in each), listed[:1])
    ours, others = ([name for name in ranked if (name in family) == x] for x in (True, False))
    return [*ours[:1], *others, *ours[1:]][:2]


def _scatter_grid(view: View, part: Part, erts: pd.DataFrame) -> Grid:
    values = erts.to_numpy()
    low, high = values.min(), 3 * values[np.isfinite(values)].max()
    names = (short(view.brief(name), 40) for name in erts.columns)
    x, y = (Scale.logarithmic(f"ERT of {name}", low, high) for name in names)
    function, dimension = (erts.index.get_level_values(c) for c in ("function", "dimension"))
    sizes = sorted(set(dimension))
    styles: dict[int, Style] = {
        d: {
            "color": colormaps["viridis"](0.75 * place / max(1, len(sizes) - 1)),
            "marker": _MARKERS[place % len(_MARKERS)],
            "markerfacecolor": "none",
            "linestyle": "",
        }
        for place, d in enumerate(sizes)
    }
    groups = {
        function_name(f, part.suite): function == f for f in sorted(set(function), key=natural_key)
    }
    if len(groups) > MOST_FUNCTIONS:
        groups = {"All functions": np.full(len(erts), True)}
    panels = []
    for title, rows in groups.items():
        panels.append(panel := Panel(title))
        edges = [x.low, x.high, x.high, x.low], [x.low, x.high, x.low, x.low]
        for outline in (edges, edges[::-1]):
            panel.plot(*outline, {"color": GREY, "linewidth": 0.4, "zorder": 1})
        for d, style in styles.items():
            points = values[rows & (dimension == d)]
            panel.plot(points[:, 0], points[:, 1], style)
    return Grid(panels, x, y, [(f"{d}-D", style) for d, style in styles.items()], aspect=1)

"""Each optimizer's relative costs, as tables and figures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from optscout.report.curves import OTHERS, legend_entries
from optscout.report.plot import BAND, FAINT, GREY, Plot, add_legend, log_axis, look, panels, short
from optscout.report.table import Cell, Table
from optscout.report.view import Part, View
from optscout.report.words import COST, count, listing, number

STATISTICS = {
    "median": "Median",
    "geometric_mean": "Geometric mean",
    "mean": "Mean",
    "maximum": "Maximum",
}
_MOST_NAMED = 60

_MOST_COLUMNS = 48
_LETTERS_PER_INCH = 13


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


def relative_cost_plots(view: View) -> Iterator[Plot]:
    """For each part, the paper's Figure 1, or a performance profile if it has too many problems."""
    if view.costs is None:
        return
    names = view.featured
    if view.is_crowded:
        chosen = {*view.results.portfolio, *view.results.budgets, view.by_merit[0]}
        names = [name for name in names if name in chosen]
    for part in view.parts:
        rows = part.holds(view.costs.relative)
        relative, solved = (
            each[view.drawn][rows] for each in (view.costs.relative, view.costs.solved)
        )
        if relative.empty:
            continue
        figure, (ax,) = panels(
            1, 1, 3.4 if view.is_crowded else 2.7, width=7 if len(relative) > 6 else 5
        )
        if len(relative) > _MOST_COLUMNS:
            _draw_profile(ax, view, relative[names].where(solved))
            entries = legend_entries(view, names)
            caption = (
                f"A performance profile: the share of {len(relative):,} problems that each "
                "optimizer solves within a factor of the best. Higher is better."
            )
        else:
            _draw_per_function(ax, view, part, relative, solved, names)
            entries = [
                (name, {**line, "linestyle": ""}) for name, line in legend_entries(view, names)
            ]
            caption = (
                "As in Figure 1 of Bischl et al. (2012). Lower is better, and 1 is the best "
                "optimizer on that function."
            )
            if view.is_crowded:
                entries.append((OTHERS, {"color": FAINT, "marker": ".", "linestyle": ""}))
                caption += " It is named above the plot."
            if not solved[names].all(axis=None):
                hollow = {"color": GREY, "marker": "o", "markerfacecolor": "white", "linestyle": ""}
                entries.append(("unsolved", hollow))
                caption += " Hollow markers are failures, drawn at their imputed cost."
        ax.set_xlabel(f"{ax.get_xlabel()} ({view.heading(part.title)})")
        add_legend(figure, entries)
        what = "over all problems" if len(relative) > _MOST_COLUMNS else "per function"
        title = f"{view.cost_name} {what}: {part.title}"
        yield Plot(
            f"relative-{part.slug}", title.replace("relative", "Relative", 1), caption, figure
        )


def _draw_per_function(
    ax: Axes, view: View, part: Part, relative: pd.DataFrame, solved: pd.DataFrame, names: list[str]
) -> None:
    x = np.arange(len(relative))
    for band in x[1::2]:
        ax.axvspan(band - 0.5, band + 0.5, color=BAND, linewidth=0, zorder=0)
    top = relative[names].to_numpy().max()
    if view.is_crowded:
        others = relative.where(solved).drop(columns=names)
        ax.plot(
            x.repeat(others.shape[1]), others.to_numpy().ravel(), ".", color=FAINT, markersize=2.5
        )
        top = max(top, others.max().max())
        winners = ax.secondary_xaxis("top")
        winners.set_xticks(
            x,
            [short(view.brief(str(n)), 40) for n in relative.idxmin(axis=1)],
            rotation=90,
            fontsize=6.5,
        )
        winners.tick_params(length=0)
        winners.spines["top"].set_visible(False)
    for place, name in enumerate(names):
        at = x + 0.7 * ((place + 0.5) / len(names) - 0.5)
        costs, done = relative[name].to_numpy(), solved[name].to_numpy()
        ax.plot(at[done], costs[done], ls="", **look(view, name))
        ax.plot(at[~done], costs[~done], ls="", markerfacecolor="white", **look(view, name))
    labels = [short(part.label(f, d, full=True), 40) for _, f, d in relative.index]
    figure, longest = ax.get_figure(root=True), max(map(len, labels))
    assert figure is not None
    fits = longest * len(labels) <= _LETTERS_PER_INCH * (figure.get_figwidth() - 1)
    if not fits:
        figure.set_figheight(figure.get_figheight() + longest / _LETTERS_PER_INCH)
    ax.set_xticks(x, labels, rotation=0 if fits else 90)
    ax.tick_params(axis="x", length=0)
    ax.set(xlim=(-0.5, len(x) - 0.5), xlabel="Function", ylabel=view.cost_name)
    log_axis(ax.yaxis, 1, top)
    ax.grid(axis="y")


def _draw_profile(ax: Axes, view: View, relative: pd.DataFrame) -> None:
    factors = np.geomspace(1, max(10, relative.max().max()), 400)
    for name, costs in relative.items():
        share = np.searchsorted(np.sort(costs), factors, side="right") / len(costs)
        marks = (50 * view.featured.index(str(name)) // len(view.featured), 50)
        ax.plot(factors, share, drawstyle="steps-post", markevery=marks, **look(view, str(name)))
    log_axis(ax.xaxis, 1, factors[-1])
    ax.set(ylim=(-0.02, 1.03), xlabel=view.cost_name, ylabel="Share of problems")
    ax.grid()

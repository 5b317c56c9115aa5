"""Figures that compare optimizers: runtime ECDFs, scaling, and relative cost per function."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from optscout.arrays import Floats
from optscout.performance.ecdf import runtime_ecdfs
from optscout.performance.runs import PROBLEM, hit_times, natural_key, targets_down_to
from optscout.report.plot import BAND, FAINT, GREY, Plot, add_legend, log_axis, look, panels, short
from optscout.report.view import Part, View
from optscout.report.words import count, function_name, plain

BBOB_GROUPS = {
    "Separable": range(1, 6),
    "Moderate conditioning": range(6, 10),
    "Ill-conditioned": range(10, 15),
    "Multimodal, structured": range(15, 20),
    "Multimodal, weak structure": range(20, 25),
}

_MOST_PANELS = 30
_MOST_COLUMNS = 48
_LETTERS_PER_INCH = 13
_OTHERS = "other optimizers"


def ecdf_plots(view: View) -> Iterator[Plot]:
    """For each part, runtime ECDFs over all its functions and over each BBOB group."""
    runs = view.results.runs
    if runs.empty:
        return
    targets = targets_down_to(view.results.precision)
    all_hits = hit_times(runs, targets)
    # Curves can be compared only over problems that every optimizer ran on.
    rivals = runs.groupby(PROBLEM)["algorithm"].transform("nunique")
    for part in view.parts:
        rows = part.holds(runs)
        rows = rows & (rivals == runs["algorithm"][rows].nunique()).to_numpy()
        if not rows.any():
            continue
        shown, hits = runs[rows], all_hits[rows]
        longest = max(10.0, (shown["evaluations"] / shown["dimension"]).max())
        budgets = np.geomspace(1 / shown["dimension"].min(), longest, 400)
        groups = _function_groups(part, shown["function"])
        if len(groups) > 1:
            figure, axes = panels(len(groups), 2 if len(groups) == 4 else 3, 1.9, share=True)
        else:
            figure, axes = panels(1, 1, 2.6, width=5)
        for ax, (title, members) in zip(axes, groups.items(), strict=True):
            _draw_ecdfs(ax, view, shown[members], hits[members.to_numpy()], budgets)
            ax.set_title(f"{title} ({len(shown[members].groupby(PROBLEM)):,})")
        log_axis(axes[0].xaxis, budgets[0], longest, most_ticks=7)
        figure.supxlabel("Evaluations / dimension", fontsize="medium")
        figure.supylabel("Share of (run, target) pairs hit", fontsize="medium")
        add_legend(figure, _entries(view, list(shown["algorithm"].unique())))
        yield Plot(
            f"ecdf-{part.slug}",
            f"Runtime ECDFs: {part.title}",
            "How much each optimizer has achieved within a budget; higher is better. "
            f"Over {count(len(targets), 'target')} from {plain(targets[0])} down to "
            f"{plain(targets[-1])}, the finest that runs pursued. Every function weighs the same; "
            "titles count them. Restarts are not simulated. A curve turns dotted after the "
            "optimizer's longest run, where the data say nothing more.",
            figure,
        )


def scaling_plots(view: View) -> Iterator[Plot]:
    """For each suite that was run in several dimensions, ERT against dimension."""
    ert = view.results.ert
    for suite, rows in ert[ert["algorithm"].isin(view.featured)].groupby("suite", sort=False):
        sizes = rows.groupby("function")["dimension"].transform("nunique")
        rows = rows[sizes > 1]
        if not np.isfinite(rows["ert"]).any():
            continue
        rows = rows.assign(**{c: rows[c] / rows["dimension"] for c in ("ert", "low", "high")})
        functions = sorted(rows["function"].unique(), key=natural_key)
        if len(functions) > _MOST_PANELS:
            title = f"Median of {len(functions):,} functions"
            medians = rows.groupby(["algorithm", "dimension"], as_index=False)["ert"].median()
            rows, functions = medians.assign(function=title, low=np.nan, high=np.nan), [title]
        columns = min(len(functions), 6 if len(functions) > 12 else 3)
        height = 1.3 if columns > 3 else 2.0
        figure, axes = panels(
            len(functions), columns, height, width=7 if columns > 1 else 5, share=True
        )
        dimensions = sorted(rows["dimension"].unique())
        finite = rows["ert"][np.isfinite(rows["ert"])].to_numpy()
        if not len(finite):
            continue
        is_open = np.isinf(rows[["ert", "high"]].to_numpy()).any()
        ceiling = 10 * finite.max() if is_open else rows[["ert", "high"]].max().max()
        # Optimizers are set side by side, over a small share of the axis.
        spread = 0.09 * np.log(dimensions[-1] / dimensions[0])
        for ax, function in zip(axes, functions, strict=True):
            _draw_scaling(ax, view, rows[rows["function"] == function], ceiling, spread)
            ax.set_title(short(function_name(function), 96 // columns))
        axes[0].set(
            xscale="log", xlim=(dimensions[0] / np.exp(spread), dimensions[-1] * np.exp(spread))
        )
        ticks = dimensions[:: -(-len(dimensions) // 6)]
        axes[0].set_xticks(ticks, map(str, ticks))
        axes[0].xaxis.set_minor_locator(NullLocator())
        log_axis(axes[0].yaxis, finite.min() / 1.5, ceiling * 1.5, most_ticks=5)
        figure.supxlabel("Dimension", fontsize="medium")
        figure.supylabel("ERT / dimension", fontsize="medium")
        add_legend(figure, _entries(view, view.featured))
        part = next(part for part in view.parts if part.suite == suite)
        yield Plot(
            f"scaling-{part.slug.replace(f'-{part.dimension}d', '')}",
            f"ERT against dimension: {part.suite_title}",
            f"Target {plain(view.results.target)}. A level line means linear scaling."
            + (
                " Hollow markers at the top stand for an infinite ERT."
                if len(finite) < len(rows)
                else ""
            )
            + (" Bars are 95% bootstrap intervals." if rows["low"].notna().any() else ""),
            figure,
        )


def relative_cost_plots(view: View) -> Iterator[Plot]:
    """For each part, the paper's Figure 1, or a performance profile if it has too many problems."""
    if view.costs is None:
        return
    names = view.featured
    if view.is_crowded:
        names = [
            n for n in names if n in view.results.portfolio or n in view.results.budgets
        ] or names
    for part in view.parts:
        rows = part.holds(view.costs.relative)
        relative, solved = view.costs.relative[rows], view.costs.solved[rows]
        if relative.empty:
            continue
        figure, (ax,) = panels(
            1, 1, 3.4 if view.is_crowded else 2.7, width=7 if len(relative) > 6 else 5
        )
        if len(relative) > _MOST_COLUMNS:
            _draw_profile(ax, view, relative[names].where(solved))
            entries = _entries(view, names)
            caption = (
                f"A performance profile: the share of {len(relative):,} problems that each "
                "optimizer solves within a factor of the best. Higher is better."
            )
        else:
            _draw_per_function(ax, view, part, relative, solved, names)
            entries = [(name, {**line, "linestyle": ""}) for name, line in _entries(view, names)]
            caption = (
                "As in Figure 1 of Bischl et al. (2012). Lower is better, and 1 is the best "
                "optimizer on that function."
            )
            if view.is_crowded:
                entries.append((_OTHERS, {"color": FAINT, "marker": ".", "linestyle": ""}))
                caption += " It is named above the plot."
            if not solved[names].all(axis=None):
                hollow = {"color": GREY, "marker": "o", "markerfacecolor": "white", "linestyle": ""}
                entries.append(("unsolved", hollow))
                caption += " Hollow markers are failures, drawn at their imputed cost."
        add_legend(figure, entries)
        what = "over all problems" if len(relative) > _MOST_COLUMNS else "per function"
        title = f"{view.cost_name} {what}: {part.title}"
        yield Plot(
            f"relative-{part.slug}", title.replace("relative", "Relative", 1), caption, figure
        )


def _function_groups(part: Part, functions: "pd.Series[str]") -> dict[str, "pd.Series[bool]"]:
    groups = {
        title: members
        for title, numbers in BBOB_GROUPS.items()
        if part.suite == "bbob" and (members := functions.isin(map(str, numbers))).any()
    }
    return {"All functions": functions.notna(), **(groups if len(groups) > 1 else {})}


def _entries(view: View, names: list[str]) -> list[tuple[str, dict[str, Any]]]:
    entries = [(name, look(view, name)) for name in view.featured if name in names]
    return entries + ([(_OTHERS, {"color": FAINT})] if len(entries) < len(names) else [])


def _draw_ecdfs(ax: Axes, view: View, runs: pd.DataFrame, hits: Floats, budgets: Floats) -> None:
    longest = (runs["evaluations"] / runs["dimension"]).groupby(runs["algorithm"]).max()
    for name, curve in runtime_ecdfs(runs, hits, budgets).items():
        end = min(int(np.searchsorted(budgets, longest[str(name)])), len(budgets) - 1)
        x, y = budgets[: end + 1], curve.to_numpy()[: end + 1]
        if name not in view.featured:
            ax.plot(x, y, color=FAINT, linewidth=0.6, zorder=1)
            continue
        line = look(view, str(name))
        # Staggered, so that markers of curves that coincide stay visible.
        offset = 70 * view.featured.index(str(name)) // len(view.featured)
        ax.plot(x, y, drawstyle="steps-post", markevery=[*range(offset, end - 15, 70), end], **line)
        ax.plot([x[-1], budgets[-1]], [y[-1]] * 2, ":", color=line["color"], linewidth=0.9)
    ax.set_ylim(-0.02, 1.03)
    ax.grid()


def _draw_scaling(ax: Axes, view: View, rows: pd.DataFrame, ceiling: float, spread: float) -> None:
    for name, own in rows.sort_values("dimension").groupby("algorithm"):
        line = {**look(view, str(name)), "markersize": 3.2, "linewidth": 0.9}
        shift = (view.featured.index(str(name)) + 0.5) / len(view.featured) - 0.5
        x = own["dimension"].to_numpy() * np.exp(spread * shift)
        failed = np.isinf(own["ert"].to_numpy())
        ax.plot(x, own["ert"].mask(failed), **line)
        if failed.any():
            ax.plot(x[failed], [ceiling] * failed.sum(), ls="", markerfacecolor="white", **line)
        if own["low"].notna().any():
            ax.vlines(x, own["low"], own["high"].clip(upper=ceiling), line["color"], lw=0.6)
    ax.grid(axis="y")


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
            x, [short(str(n)) for n in relative.idxmin(axis=1)], rotation=90, fontsize=6.5
        )
        winners.tick_params(length=0)
        winners.spines["top"].set_visible(False)
    for place, name in enumerate(names):
        at = x + 0.7 * ((place + 0.5) / len(names) - 0.5)
        costs, done = relative[name].to_numpy(), solved[name].to_numpy()
        ax.plot(at[done], costs[done], ls="", **look(view, name))
        ax.plot(at[~done], costs[~done], ls="", markerfacecolor="white", **look(view, name))
    labels = [short(part.label(function, dimension)) for _, function, dimension in relative.index]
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

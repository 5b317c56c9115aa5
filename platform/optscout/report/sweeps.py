"""Sweeps: each option's effect, and how the best setting fares on held-out runs."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.performance.held_out import Folds
from optscout.report import winner
from optscout.report.blocks import Block
from optscout.report.grid import Grid, Panel, Scale, Style
from optscout.report.plot import GREY, INK, Plot, look, short
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import count, interval, listing, number, percent
from optscout.study.findings import Sweep

_SETTING: Style = {"color": GREY, "marker": ".", "markersize": 3, "linestyle": ""}
_MEAN: Style = {"color": INK, "marker": "o", "markersize": 3}


def blocks(view: View) -> Iterator[Block]:
    if view.costs is None:
        return
    folds, sweeps = view.results.folds, zip(view.results.sweeps, view.best_settings, strict=True)
    for place, (sweep, best) in enumerate(sweeps, start=1):
        logs = view.costs.relative[sweep.values.index].map(np.log).mean()
        yield " ".join(_lead(view, sweep, best))
        yield _plot(view, sweep, logs, best, f"sweep-{place}")
        yield _effects(view, sweep, logs, f"sweep-{place}-effects")
        if folds is None:
            yield "That choice was made with hindsight. To test it, raise the repetitions."
        else:
            yield _held_out(view, folds, sweep, best, f"sweep-{place}-held-out")


def _lead(view: View, sweep: Sweep, best: str) -> Iterator[str]:
    others = [name for name in view.by_merit if name in sweep.values.index and name != best]
    leads = {name: view.pairs.of(best, name).lead for name in others}
    beaten = sum(lead > 0 and view.differ(best, name) for name, lead in leads.items())
    yield f"Of the {len(others) + 1:,} settings of {sweep.name}, the cheapest is {best}."
    if beaten == len(others):
        yield "Its lead is real: it is significantly better than every other."
    else:
        yield f"Its lead may be chance: it is significantly better than {beaten or 'none'} of them."
    yield from winner.ties(view, best, [name for name in others if leads[name] > 0])


def _plot(view: View, sweep: Sweep, logs: "pd.Series[float]", best: str, name: str) -> Plot:
    panels, costs = [], logs.map(np.exp)
    own = look(view, best) if best in view.featured else {"color": INK, "marker": "*"}
    chosen = {**own, "linestyle": "", "markersize": 5.5, "zorder": 3}
    for option, column in sweep.values.items():
        codes, values = pd.factorize(column)
        ticks = {float(code): short(value, 12) for code, value in enumerate(values)}
        panel = Panel(str(option), Scale("", -0.5, len(values) - 0.5, ticks))
        panel.plot(codes, costs.to_numpy(), _SETTING)
        panel.plot(list(ticks), np.exp(logs.groupby(codes).mean()), _MEAN)
        panel.plot(codes[list(logs.index).index(best)], costs[best], chosen)
        panels.append(panel)
    y = Scale.logarithmic(view.cost_name, costs.min(), costs.max(), least=2)
    legend = [("a setting", _SETTING), ("mean", _MEAN), (view.brief(best), chosen)]
    return Grid(panels, Scale("", 0, 1, {}), y, legend, 0.9, view.heading(sweep.name)).plot(
        name,
        f"The effect of each option of {sweep.name}",
        f"Each setting's geometric-mean {view.cost_name}; lower is better. The line joins the "
        "geometric means over all settings that share a value.",
    )


def _effects(view: View, sweep: Sweep, logs: "pd.Series[float]", name: str) -> Table:
    records, rows, folds = [], [], view.results.folds
    for option, column in sweep.values.items():
        by_value = logs.groupby(column, sort=False)
        share = folds.variance_share(column) if folds else np.nan
        shown = "no effect shown" if folds and np.isnan(share) else percent(share)
        means, lowest = by_value.mean(), by_value.min()
        rows.append([Cell(text, heading=True) for text in (str(option), "", "", shown)])
        for value in means.index:
            mean, least = np.exp(means[value]), np.exp(lowest[value])
            records.append((option, value, mean, least, share))
            is_best = means[value] == means.min()
            rows.append(
                [Cell(value), Cell(number(mean), strong=is_best), Cell(number(least)), Cell("")]
            )
    return Table(
        name,
        f"The options of {sweep.name}",
        f"The geometric-mean {view.cost_name} over all settings with a value, and that of the best "
        "among them, failures at their imputed cost. An option's share of the variance in the "
        "settings' mean log cost is its effect alone, less what the scatter between runs would "
        "explain. Interactions and chance make up the rest.",
        ["Option", "All settings", "Best setting", "Share of variance"],
        rows,
        pd.DataFrame(records, columns=["option", "value", "geometric_mean", "best", "share"]),
    )


def _held_out(view: View, folds: Folds, sweep: Sweep, best: str, name: str) -> Table:
    ranked = [each for each in view.by_merit if each in sweep.values.index]
    named = {"Best with hindsight": best, "Median setting": ranked[len(ranked) // 2]}
    if rivals := [each for each in view.by_merit if each not in ranked]:
        named["Best other optimizer"] = rivals[0]
    picks, picked = folds.best_overall(list(sweep.values.index))
    counted = [f"{view.brief(pick)} ×{n}" for pick, n in Counter(picks).most_common()]
    others = "instances" if view.results.runs["instance"].nunique() > 1 else "runs"
    choices = [(f"Picked on other {others}", listing(counted, 3), picked)]
    choices += [(label, view.brief(each), folds.alone(each)) for label, each in named.items()]
    records, rows = [], []
    for label, which, choice in choices:
        solved, mean = int(choice.solved.sum()), float(np.exp(np.log(choice.relative).mean()))
        ratio, low, high = choice.over(picked)
        records.append((label, which, solved, mean, ratio, low, high))
        multiple = Cell(number(ratio, 3), interval(low, high) if low < high else "")
        rows.append([Cell(label, which), Cell(f"{solved:,}"), multiple, Cell(number(mean))])
    columns = ["choice", "settings", "solved", "geometric_mean", "ratio", "low", "high"]
    return Table(
        name,
        f"The best setting of {sweep.name} on held-out runs",
        f"The instances, or else the repetitions, are dealt into {len(picks)} folds. Each takes "
        "the runs of the setting that is cheapest on the others. That first row is what tuning can "
        f"be expected to give on new runs of these {count(len(picked.relative), 'problem')}. A "
        "multiple covers the problems that both solve, with a 95% bootstrap interval over "
        "functions. In the last column, failures count at their imputed cost.",
        ["Choice", "Solved", "Multiple of the first row", f"Geometric-mean {view.cost_name}"],
        rows,
        pd.DataFrame(records, columns=columns),
    )

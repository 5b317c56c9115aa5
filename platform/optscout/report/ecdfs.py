"""Runtime ECDFs with simulated restarts, for each dimension, group and function."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.formats.reference import best_of_2009
from optscout.performance.ert import restart_ecdfs
from optscout.performance.runs import is_relative
from optscout.report import curves
from optscout.report.grid import Grid, Scale
from optscout.report.plot import Plot
from optscout.report.view import View
from optscout.report.words import count, plain


def plots(view: View) -> Iterator[Plot]:
    """Parts whose targets are all relative have their data profiles instead."""
    for part, runs in curves.comparable_runs(view):
        if is_relative(runs).all():
            continue
        targets = view.targets(part)
        caption = (
            "How much each optimizer has achieved within a budget; higher is better. "
            f"Over {count(len(targets), 'target')} from {plain(targets[0])} down to "
            f"{plain(targets[-1])}, with failed runs restarted by simulation. A curve turns dotted "
            "after the optimizer's longest run, where only those restarts add to it."
        )
        shares = restart_ecdfs(runs, targets, curves.budgets_for(runs, 200, beyond=20))
        longest, groups = curves.lengths(runs), curves.by_group(view, shares)
        yield _grid(view, groups, longest, targets).plot(
            f"ecdf-{part.slug}",
            f"Runtime ECDFs: {part.title}",
            f"{caption} Every function weighs the same; titles count them.",
        )
        if functions := curves.by_function(view, part, shares):
            yield _grid(view, functions, longest, targets).plot(
                f"ecdf-functions-{part.slug}", f"Runtime ECDFs by function: {part.title}", caption
            )


def _grid(
    view: View, groups: dict[str, pd.DataFrame], longest: "pd.Series[float]", targets: Floats
) -> Grid:
    panels = curves.mean_panels(view, groups, longest)
    legend = curves.legend_entries(view, list(longest.index.unique("algorithm")))
    budgets = next(iter(groups.values())).columns.to_numpy(dtype=float)
    for panel, cells in zip(panels, groups.values(), strict=True):
        problems = cells.droplevel("algorithm").index.unique()
        best = [(best_of_2009(s, f, d, targets), d) for s, f, d in problems]
        if len(known := [erts / d for erts, d in best if erts is not None]) == len(best):
            runtimes = np.sort(np.concatenate(known))
            reached = np.searchsorted(runtimes, budgets, side="right") / len(runtimes)
            panel.plot(budgets, reached, curves.REFERENCE)
            if legend[-1][0] != curves.BEST_OF_2009:
                legend.append((curves.BEST_OF_2009, curves.REFERENCE))
    x = Scale.logarithmic(curves.EVALUATIONS, budgets[0], budgets[-1])
    return Grid(panels, x, curves.share_scale("Share of (run, target) pairs hit"), legend)

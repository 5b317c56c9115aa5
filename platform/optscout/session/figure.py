"""A picture of a search: its progress, its stages, and the value against each parameter."""

import math
import os
from importlib.util import find_spec
from itertools import cycle, groupby
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy.optimize import OptimizeResult

from optscout.arrays import Floats
from optscout.core.archive import Trial, points_of
from optscout.core.ranking import Estimate, Ranking
from optscout.core.space import Space
from optscout.errors import InputError, OptscoutError
from optscout.session import arguments, journal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00", "#999999"
_MOST_BORDERS, _MOST_PARAMETERS, _COLUMNS = 60, 12, 4
_REGION = "only failures here"
_NOTHING = "there is nothing to draw: no evaluation has given a value"
_GREY, _RED, _ORANGE = "#666666", "#C00000", "#E07000"
_Run: TypeAlias = tuple[list[Trial], Ranking, list[tuple[int, str]], Space]


def plot(
    source: OptimizeResult | str | os.PathLike[str], path: str | os.PathLike[str] | None = None
) -> "Figure":
    """Draw the progress of a result, or of a journal, which may be in use.

    The Matplotlib figure is returned, and saved if a `path` is given.
    """
    if find_spec("matplotlib") is None:
        raise OptscoutError("plot needs Matplotlib: pip install matplotlib")
    from matplotlib.figure import Figure

    read = _of_result if isinstance(source, dict) else _of_journal
    trials, ranking, stages, space = read(source)
    values = np.array([np.nan if trial.violation else trial.value for trial in trials])
    if np.isnan(values).all():
        raise InputError(_NOTHING)
    shown = np.flatnonzero(space.free)[:_MOST_PARAMETERS].tolist()
    rows = math.ceil(len(shown) / _COLUMNS)
    figure = Figure(figsize=(8, 5.5 + 2 * rows), layout="constrained")
    grid = figure.add_gridspec(2 + rows, height_ratios=(3, 2, *[2] * rows))
    above = figure.add_subplot(grid[0])
    below = figure.add_subplot(grid[1], sharex=above)
    above.tick_params(labelbottom=False)
    records, best = _records(trials, ranking)
    _draw_values(above, below, values, records, np.array([trial.value for trial in trials]))
    _draw_stages(above, below, stages)
    if shown:
        cells, panels = grid[2:].subgridspec(rows, math.ceil(len(shown) / rows)), list["Axes"]()
        for place, i in enumerate(shown):
            panels.append(axes := figure.add_subplot(cells[place], sharey=above))
            axes.tick_params(labelleft=cells[place].is_first_col(), which="both")
            _draw_parameter(axes, space, i, trials, best)
        panels[0].set_ylabel("value")
        for patch in [patch for each in panels for patch in each.patches][1:]:
            patch.set_label(None)
    legend = figure.legend(loc="outside lower center", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    if path is not None:
        try:
            figure.savefig(arguments.path("path", path), dpi=120)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write the figure to {path}: {error}") from None
    return figure


def _of_result(result: Any) -> _Run:
    """The trials, what ranks them, the number and name of each one's stage, and their space."""
    if "history_stages" not in result:
        raise InputError("source must be a result of optscout's, or the path of a journal")
    stages = [(i, result.stages[i]["optimizer"]) for i in result.history_stages.tolist()]
    return result.history.trials, result.history.ranking, stages, result.history.explanation.space


def _of_journal(source: object) -> _Run:
    if (found := journal.read(arguments.path("source", source))) is None:
        raise InputError(_NOTHING)
    question, archive, stages = found
    named = [(n, name or "stage not recorded") for n, name in stages]
    return archive.told, archive.ranking, named, question.space


def _records(trials: list[Trial], like: Ranking) -> tuple[Floats, Estimate]:
    """The best value after each trial, as the result would have had it, and the last best point."""
    ranking, records = Ranking(like.limits, like.noisy), []
    ranking.sizes = like.sizes
    for trial in trials:
        ranking.add(trial, [])
        records.append(ranking.record)
    assert ranking.best is not None
    return np.where(np.isfinite(records), records, np.nan), ranking.best


def _draw_parameter(
    axes: "Axes", space: Space, i: int, trials: list[Trial], best: Estimate
) -> None:
    """The values against one parameter. Where all evaluations failed, it is shaded."""
    x, values = points_of(trials, len(space.lower))[:, i], np.array([t.value for t in trials])
    failed, missed = np.isnan(values), np.array([trial.violation > 0 for trial in trials])
    limits, dense = axes.get_ylim(), len(x) > 2000
    axes.plot(x[~missed], values[~missed], ".", color=_GREY, markersize=3, rasterized=dense)
    axes.plot(
        x[missed], values[missed], ".", color=_ORANGE, markersize=3, zorder=1, rasterized=dense
    )
    axes.plot(best.trials[0].x[i], best.value, "o", color="black", markerfacecolor="none")
    if failed.any():
        top = axes.get_xaxis_transform()
        axes.plot(
            x[failed], np.full(failed.sum(), 0.96), "x", color=_RED, markersize=3, transform=top
        )
        # The stretches between working values that hold many of the failures, and nothing else.
        stretches = np.searchsorted(works := np.unique(x[~failed]), alone := np.setdiff1d(x, works))
        for stretch in np.unique(stretches):
            low, high = alone[stretches == stretch][[0, -1]]
            if ((low <= x) & (x <= high)).sum() >= max(4, failed.sum() / 3):
                pad = 0.4 * space.whole[i]
                axes.axvspan(low - pad, high + pad, color=(_RED, 0.12), linewidth=0, label=_REGION)
    axes.set(xscale="log" if space.log[i] else "linear", ylim=limits)
    axes.set_xlabel(space.names[i] if space.names else f"x[{i}]", parse_math=False)
    axes.tick_params(axis="x", which="both", labelsize=8)
    if i in space.choices:
        names = [str(each)[:14] for each in space.choices[i]]
        axes.set_xticks(range(len(names)), names, parse_math=False, rotation=30, ha="right")
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif space.log[i]:
        axes.tick_params(axis="x", which="minor", labelbottom=bool(x.max() < 3 * x.min()))
    else:
        axes.locator_params(axis="x", nbins=4, integer=bool(space.whole[i]))


def _draw_values(above: "Axes", below: "Axes", values: Floats, best: Floats, every: Floats) -> None:
    """`every` also holds the values of the trials that miss a limit."""
    counts, failed = np.arange(1, len(values) + 1), np.isnan(every)
    least = np.nanmin(values) if np.isnan(best[-1]) else best[-1]
    above.plot(counts, values, ".", color=_GREY, markersize=3, label="evaluation")
    above.step(counts, best, where="post", color="black", label="best so far")
    if failed.any():
        above.plot(
            counts[failed], np.full(failed.sum(), 0.97), "x", color=_RED, markersize=4,
            transform=above.get_xaxis_transform(), label="failed",
        )  # fmt: skip
    top = max(np.nanquantile(values, 0.9), np.fmax.reduce(best))
    least_seen = np.nanmin(values)
    if least_seen > 0 and np.nanmax(values) > 100 * least:
        above.set_yscale("log")
    elif top > least and np.nanmax(values) - least > 3 * (top - least):
        above.set_ylim(least_seen - 0.05 * (top - least), top + 0.1 * (top - least))
    title = f"Best value {least:.8g}, at evaluation {(best == least).argmax() + 1} of {len(values)}"
    above.set(title=title, ylabel="value")
    if (missed := np.isnan(values) & ~failed).any():
        above.plot(
            counts[missed], every[missed], ".", color=_ORANGE, markersize=3, zorder=1,
            label="misses a limit",
        )  # fmt: skip
        if (under := missed & (every < above.get_ylim()[0])).any():
            above.plot(
                counts[under], np.full(under.sum(), 0.02), "v", color=_ORANGE, markersize=3,
                transform=above.get_xaxis_transform(),
            )  # fmt: skip
    gaps = np.where(values > least, values - least, np.nan)
    below.plot(counts, gaps, ".", color=_GREY, markersize=3)
    below.step(counts, np.where(best > least, best - least, np.nan), where="post", color="black")
    below.set(xlabel="evaluations", ylabel="above the best value", xlim=(0.5, len(values) + 0.5))
    below.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if not np.isnan(gaps).all():
        below.set_yscale("log")


def _draw_stages(above: "Axes", below: "Axes", stages: list[tuple[int, str]]) -> None:
    """A band for each stretch of one stage, in the colour of its optimizer."""
    spans: dict[str, list[tuple[float, float]]] = {}
    left = 0.5
    for (_, name), stretch in groupby(stages):
        spans.setdefault(name, []).append((left, width := len(list(stretch))))
        left += width
    border = float(sum(map(len, spans.values())) <= _MOST_BORDERS)
    for (name, bands), colour in zip(spans.items(), cycle(_COLOURS)):
        for axes, label in ((above, name), (below, None)):
            axes.broken_barh(
                bands, (0, 1), transform=axes.get_xaxis_transform(), facecolor=(colour, 0.3),
                edgecolor="white", linewidth=border, zorder=0, label=label,
            )  # fmt: skip

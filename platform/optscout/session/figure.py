"""A picture of a search: its values, its progress and its stages."""

import os
from importlib.util import find_spec
from itertools import cycle, groupby
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import OptimizeResult

from optscout.arrays import Floats
from optscout.core.archive import Trial
from optscout.core.ranking import Ranking
from optscout.errors import InputError, OptscoutError
from optscout.session import arguments, journal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00", "#999999"
_MOST_BORDERS = 60


def plot(
    source: OptimizeResult | str | os.PathLike[str], path: str | os.PathLike[str] | None = None
) -> "Figure":
    """Draw the progress of a result, or of a journal, which may be in use.

    The Matplotlib figure is returned, and saved if a `path` is given.
    """
    if find_spec("matplotlib") is None:
        raise OptscoutError("plot needs Matplotlib: pip install matplotlib")
    from matplotlib.figure import Figure

    trials, ranking, stages = (
        _of_result(source) if isinstance(source, dict) else _of_journal(source)
    )
    values = np.array([np.nan if trial.violation else trial.value for trial in trials])
    if np.isnan(values).all():
        raise InputError("there is nothing to draw: no evaluation has given a value")
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    _draw_values(above, below, values, _records(trials, ranking))
    _draw_stages(above, below, stages)
    legend = figure.legend(loc="outside lower center", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    if path is not None:
        try:
            figure.savefig(arguments.path("path", path), dpi=120)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write the figure to {path}: {error}") from None
    return figure


def _of_result(result: OptimizeResult) -> tuple[list[Trial], Ranking, list[tuple[int, str]]]:
    """The trials, what ranks them, and the number and name of each one's stage."""
    if "history_stages" not in result:
        raise InputError("source must be a result of optscout's, or the path of a journal")
    stages = [(i, result.stages[i]["optimizer"]) for i in result.history_stages.tolist()]
    return result.history.trials, result.history.ranking, stages


def _of_journal(source: object) -> tuple[list[Trial], Ranking, list[tuple[int, str]]]:
    if (found := journal.read(arguments.path("source", source))) is None:
        return [], Ranking(), []
    _, archive, stages = found
    return archive.told, archive.ranking, [(n, name or "stage not recorded") for n, name in stages]


def _records(trials: list[Trial], like: Ranking) -> Floats:
    """The best value after each trial, as the result would have had it."""
    ranking, records = Ranking(like.limits, like.noisy), []
    ranking.sizes = like.sizes
    for trial in trials:
        ranking.add(trial, [])
        records.append(ranking.record)
    return np.where(np.isfinite(records), records, np.nan)


def _draw_values(above: "Axes", below: "Axes", values: Floats, best: Floats) -> None:
    counts, failed = np.arange(1, len(values) + 1), np.isnan(values)
    least = np.nanmin(values) if np.isnan(best[-1]) else best[-1]
    above.plot(counts, values, ".", color="#666666", markersize=3, label="evaluation")
    above.step(counts, best, where="post", color="black", label="best so far")
    if failed.any():
        above.plot(
            counts[failed], np.full(failed.sum(), 0.97), "x", color="#C00000", markersize=4,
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
    gaps = np.where(values > least, values - least, np.nan)
    below.plot(counts, gaps, ".", color="#666666", markersize=3)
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

"""What one earlier problem has to teach, from its journal or from a workspace's runs."""

import math
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from optscout.arrays import Floats
from optscout.catalog import KINDS
from optscout.core.archive import points_of
from optscout.optimizers.local.axes import HUGE
from optscout.session import journal
from optscout.session.learn.curvature import hessian

_NEARLY = 1e-4  # Of the way from the first values to the best: a stage that gets so close has paid.
_POPULATIONS = {"gp-cma-es", "saacm-es", "l-shade"}
_LOCAL_FAMILIES = {"quasi-newton", "trust-region", "line-search", "portfolio"}


@dataclass(frozen=True, eq=False)
class Earlier:
    """One problem.

    Attributes
    ----------
    x, value : ndarray of shape (d,), float
        Its best evaluation.
    solver : str
        The stage or optimizer that got there, if that is known.
    by_population : bool
        Whether that one samples a population, rather than descends.
    curvature : ndarray of shape (d, d), optional
        The Hessian at `x`.
    reach : float
        The rise from `value` up to which the Hessian describes the function.
    """

    source: str
    evaluations: int
    x: Floats
    value: float
    solver: str
    by_population: bool
    curvature: Floats | None = None
    reach: float = 0.0


def from_journal(path: Path) -> Earlier | None:
    """None if no feasible evaluation worked. It takes no lock, so the run may still be going on."""
    if (found := journal.read(path)) is None:
        return None
    question, archive, stages = found
    best, trials = archive.ranking.best, archive.told
    if best is None or best.violation or not abs(best.value) < HUGE:
        return None
    works = [t for t in trials if abs(t.value) < HUGE and not t.violation]
    x, value = best.trials[0].x, best.value
    points, values = points_of(works, len(x)), np.array([trial.value for trial in works])
    offsets, rises = points - x, values - value
    near = rises <= _NEARLY * np.median(rises[: 2 * len(x) + 1])
    solver = stages[works[int(near.argmax())].id][1]
    # Whole numbers are held near the best point, and so is a coordinate that presses on a bound.
    whole = (points == np.rint(points)).all(axis=0)
    pressed = (x == points.min(axis=0)) | (x == points.max(axis=0))
    rounding = archive.precision.epsilon * abs(value)
    h = None if question.noisy else hessian(offsets, rises, rounding, ~whole & ~pressed)
    reach = 0.0 if h is None else _reach(h, offsets, rises)
    return Earlier(str(path), len(trials), x, value, solver, _is_population(solver), h, reach)


def from_workspace(location: str) -> list[Earlier]:
    """Each problem's best run. A workspace keeps no other points, so the curvature is unknown."""
    runs, found = import_module("optscout").load(location, allow_incomplete=True).runs, []
    runs = runs[runs["best_x"].notna() & (runs["trace_values"].str.len() > 0)]
    for problem, rows in runs.groupby(["suite", "function", "dimension", "instance"], dropna=False):
        ends = np.array([trace[-1] for trace in rows["trace_values"]])
        value, best = float(ends.min()), rows.iloc[int(ends.argmin())]
        goal = value + _NEARLY * (np.median([trace[0] for trace in rows["trace_values"]]) - value)
        spent = [
            run.trace_evaluations[int(np.argmax(run.trace_values <= goal))]
            if end <= goal
            else run.budget
            for run, end in zip(rows.itertuples(), ends, strict=True)
        ]
        totals = rows.assign(spent=spent, hit=ends <= goal).groupby("algorithm")[["spent", "hit"]]
        solver = (totals.sum()["spent"] / totals.sum()["hit"]).idxmin()  # The least ERT.
        kind = rows.loc[rows["algorithm"] == solver, "optimizer"].iloc[0]
        source = "{}: {} {} in {}-D, instance {}".format(location, *problem)
        evaluations, x = int(rows["evaluations"].sum()), np.array(best["best_x"], dtype=float)
        if abs(value) < HUGE:
            found.append(Earlier(source, evaluations, x, value, solver, _is_population(kind)))
    return found


def _is_population(name: str) -> bool:
    return name in _POPULATIONS or (name in KINDS and KINDS[name].family not in _LOCAL_FAMILIES)


def _reach(h: Floats, offsets: Floats, rises: Floats) -> float:
    """The least predicted rise from which several points in a row lie far below the prediction."""
    predicted = np.einsum("ij,jk,ik->i", offsets, h, offsets) / 2
    order = np.flatnonzero(predicted > 1e-6 * np.median(rises[: 2 * len(h) + 1]))
    order = order[np.argsort(predicted[order])]
    low = np.convolve(rises[order] < 0.3 * predicted[order], np.ones(5)) >= 3
    return (
        float(predicted[order[min(int(low.argmax()), len(order) - 1)]]) if low.any() else math.inf
    )

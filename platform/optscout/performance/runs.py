"""The frame of run records, and what follows from one run's trace.

A *runs* frame has one row per run and the columns `RUN_COLUMNS`. `trace_evaluations` and
`trace_values` hold the run's strict improvements. `optimum` is NaN where it is unknown.

Targets apply to a value's *gap*, ``value - optimum``. Where a run has a `start_value`, a column
that may be absent, they are relative: the gap is divided by ``start_value - optimum``.
"""

import math
import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from optscout.arrays import Bools, Floats, Ints
from optscout.problems.problem import span

PROBLEM = ["suite", "function", "dimension"]
CELL = ["algorithm", *PROBLEM]
RUN_COLUMNS = [
    *CELL,
    "instance",
    "repetition",
    "evaluations",
    "optimum",
    "trace_evaluations",
    "trace_values",
]
ERT_COLUMNS = [*CELL, "target", "ert", "successes", "runs", "spent"]

#: COCO's 51 targets, five a decade from 1e2 down to 1e-8. Whole decades equal their literals.
TARGETS: Floats = np.array([float(f"1e{k // 5}") * 10 ** (k % 5 / 5) for k in range(10, -41, -1)])
TARGETS.flags.writeable = False

# Traces are laid end to end this many runs at a time, which bounds the memory needed.
_RUNS_PER_BLOCK = 2048
_RUNS_PER_SLICE = 20_000


def hit_times(runs: pd.DataFrame, targets: ArrayLike) -> Floats:
    """The evaluation at which each run first had a gap of at most the target.

    Parameters
    ----------
    runs : DataFrame
        n runs.
    targets : array_like of shape (t,)
        In any order.

    Returns
    -------
    ndarray of shape (n, t)
        Infinite where the run never hit the target.
    """
    ascending, column = np.unique(np.asarray(targets, dtype=float), return_inverse=True)
    first = np.full((len(runs), len(ascending) + 1), np.inf)
    for run, evaluations, gap in _improvements(runs):
        hardest_hit = np.searchsorted(ascending, gap)
        np.minimum.at(first.reshape(-1), run * first.shape[1] + hardest_hit, evaluations)
    # To hit a target is to hit every easier one too.
    return np.minimum.accumulate(first, axis=1, out=first)[:, column]


def in_slices(runs: pd.DataFrame) -> Iterator[tuple[slice, pd.DataFrame]]:
    """Some runs at a time, with their `optima`, for work that takes many numbers for each."""
    runs = runs.assign(optimum=optima(runs))
    for start in range(0, max(len(runs), 1), _RUNS_PER_SLICE):
        rows = slice(start, start + _RUNS_PER_SLICE)
        yield rows, runs.iloc[rows]


def cell_sums(
    runs: pd.DataFrame, cell: Ints, of: Callable[[slice, pd.DataFrame], Floats]
) -> Floats:
    """For each of the `cells`, the sums of the columns that `of` gives for `in_slices` of runs."""
    parts = (pd.DataFrame(of(rows, own)).groupby(cell[rows]).sum() for rows, own in in_slices(runs))
    return pd.concat(parts).groupby(level=0).sum().to_numpy(dtype=float)


def gaps_at(runs: pd.DataFrame, budgets: Floats) -> Floats:
    """Each run's least gap within its entry of `budgets`, both of shape (n,).

    The gap is infinite for a run that had seen no finite value by then.
    """
    gaps = np.full(len(runs), np.inf)
    for run, evaluations, gap in _improvements(runs):
        in_time = evaluations <= budgets[run]
        np.fmin.at(gaps, run[in_time], gap[in_time])
    return gaps


def gap_curves(runs: pd.DataFrame, budgets: Floats) -> Floats:
    """`gaps_at` each of b ascending budgets per dimension, as an array of shape (n, b)."""
    dimension = runs["dimension"].to_numpy()
    gaps = np.full((len(runs), len(budgets) + 1), np.inf)
    for run, evaluations, gap in _improvements(runs):
        first = np.searchsorted(budgets, evaluations / dimension[run])
        np.fmin.at(gaps, (run, first), gap)
    return np.minimum.accumulate(gaps, axis=1)[:, :-1]


def optima(runs: pd.DataFrame) -> Floats:
    """Each run's optimum or, if unknown, the best value that any run saw on its instance.

    Take this before splitting runs by algorithm, or each would be measured against itself.
    """
    optimum = runs["optimum"].to_numpy(dtype=float, copy=True)
    is_unknown = np.isnan(optimum)
    if is_unknown.any():
        rest = runs[is_unknown]
        last = [values[-1] if len(values) else np.nan for values in rest["trace_values"]]
        by_instance = rest.assign(best=last).groupby([*PROBLEM, "instance"])
        optimum[is_unknown] = by_instance["best"].transform("min")
    return optimum


def is_relative(runs: pd.DataFrame) -> Bools:
    """Which runs have relative targets."""
    return ~np.isnan(_start_values(runs))


def targets_down_to(precision: float) -> Floats:
    """Those of `TARGETS` that a run stopped at `precision` could pursue, and `precision` itself.

    Nothing finer than COCO's last target is returned.
    """
    finest = max(precision, float(TARGETS[-1]))
    return np.append(TARGETS[finest * (1 + 1e-9) < TARGETS], finest)


def cells(runs: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """The distinct (algorithm, problem) pairs in reading order, and each row's place among them."""
    code = runs.groupby(CELL, sort=False).ngroup().to_numpy()
    distinct = in_reading_order(runs[CELL].drop_duplicates().reset_index(drop=True))
    return distinct.reset_index(drop=True), np.argsort(distinct.index.to_numpy())[code]


def weights(runs: pd.DataFrame) -> Floats:
    """Each run's weight, so that a cell's instances count alike however often each was run.

    This is cocopp's `balance_instances`. A cell's weights add up to its number of runs.
    """
    instances = runs.groupby(CELL)["instance"]
    usual = instances.transform("size") / instances.transform("nunique")
    return (usual / runs.groupby([*CELL, "instance"])["instance"].transform("size")).to_numpy(float)


def balanced(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, each repeated in proportion to its weight, for methods that take no weights."""
    if (weights(runs) == 1).all():
        return runs
    repeats = runs.groupby([*CELL, "instance"])["instance"].transform("size")
    common = repeats.groupby([runs[column] for column in CELL]).transform(
        # The least common multiple can be huge, and then a near one will do.
        lambda counts: min(math.lcm(*set(counts)), 20 * counts.max())
    )
    return runs.iloc[np.arange(len(runs)).repeat((common / repeats).round().astype(int))]


def in_reading_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Sort by algorithm as first listed, then suite, function ("2" before "10") and dimension."""

    def rank(column: "pd.Series[str]") -> "pd.Series[int]":
        names = list(column.unique())
        if column.name != "algorithm":
            names.sort(key=natural_key)
        return column.map({name: place for place, name in enumerate(names)})

    return frame.sort_values([c for c in CELL if c in frame], key=rank, kind="stable")


def natural_key(name: object) -> list[str | int]:
    """A sort key under which runs of digits compare as numbers."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _start_values(runs: pd.DataFrame) -> Floats:
    return runs.reindex(columns=["start_value"]).to_numpy(dtype=float)[:, 0]


def _improvements(runs: pd.DataFrame) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Every improvement as (row of its run, evaluation, gap), in blocks."""
    optimum = optima(runs)
    unit = span(_start_values(runs), optimum)
    evaluations, values = runs["trace_evaluations"].tolist(), runs["trace_values"].tolist()
    for start in range(0, len(runs), _RUNS_PER_BLOCK):
        block = slice(start, start + _RUNS_PER_BLOCK)
        lengths = [len(trace) for trace in values[block]]
        run = np.repeat(np.arange(start, start + len(lengths)), lengths)
        with np.errstate(over="ignore"):
            gap = (np.concatenate(values[block], dtype=float) - optimum[run]) / unit[run]
        yield run, np.concatenate(evaluations[block], dtype=float), gap

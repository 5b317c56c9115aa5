"""Progress against the budget: runtime ECDFs (Hansen et al., 2022), convergence, data profiles.

A data profile (Moré and Wild, 2009) is a runtime ECDF over relative targets. Ours count evaluations
per dimension, where the paper's divide by d + 1.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.performance.bootstrap import Estimate, estimate
from optscout.performance.runs import (
    CELL,
    PROBLEM,
    cell_sums,
    cells,
    gap_curves,
    hit_times,
    weights,
)
from optscout.problems.suites import kin

BUDGETS = (10, 25, 100, 1000)  # Evaluations per dimension.
INSTANCE = [*PROBLEM, "instance"]

_TOLERANCES = np.array([1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7])


def runtime_ecdfs(runs: pd.DataFrame, hits: Floats, budgets: Floats) -> pd.DataFrame:
    """The share of (run, target) pairs that each algorithm hit within each budget.

    Every problem weighs the same, however many runs it has. Unlike in `restart_ecdfs`, a
    target that a run missed stays missed.

    Parameters
    ----------
    runs : DataFrame
        n runs. Their traces are not needed.
    hits : ndarray of shape (n, t)
        From `hit_times`. It is passed in so that subsets of a study share their targets.
    budgets : ndarray of shape (b,)
        Evaluations per dimension, ascending.

    Returns
    -------
    DataFrame of shape (b, algorithms)
    """
    first_budget = np.searchsorted(budgets, hits / runs["dimension"].to_numpy()[:, None])
    weight = weights(runs) / runs.groupby(CELL)["algorithm"].transform("size").to_numpy(dtype=float)
    curves = {}
    for algorithm, rows in runs.groupby("algorithm", sort=False).indices.items():
        pairs = np.repeat(weight[rows], hits.shape[1])
        gained = np.bincount(first_budget[rows].ravel(), pairs, minlength=len(budgets) + 1)
        curves[algorithm] = np.cumsum(gained[:-1]) / gained.sum()
    return pd.DataFrame(curves, index=pd.Index(budgets, name="evaluations_per_dimension"))


def log_gaps(runs: pd.DataFrame, budgets: Floats, floor: float) -> pd.DataFrame:
    """The mean log gap of each algorithm on each problem, with a column for each budget.

    A run counts as no closer than `floor`. The mean is infinite until all runs have a finite value.
    """
    (table, cell), weight = cells(runs), weights(runs)[:, None]

    def logs(rows: slice, own: pd.DataFrame) -> Floats:
        return weight[rows] * np.log(np.maximum(gap_curves(own, budgets), floor))

    means = cell_sums(runs, cell, logs) / np.bincount(cell)[:, None]
    return pd.DataFrame(means, pd.MultiIndex.from_frame(table), budgets)


def tolerances(precision: float) -> Floats:
    """Those of τ = 1e-1 … 1e-7 that runs stopped at `precision` pursued, or else that alone."""
    pursued = _TOLERANCES[precision <= _TOLERANCES]
    return pursued if len(pursued) else np.array([precision])


def shares(runs: pd.DataFrame, targets: Floats, budget: float) -> pd.DataFrame:
    """The share of `targets` hit within `budget` evaluations per dimension. See `by_instance`."""
    allowed = budget * runs["dimension"].to_numpy()[:, None]
    return by_instance(runs, (hit_times(runs, targets) <= allowed).mean(axis=1))


def by_instance(runs: pd.DataFrame, scores: Floats) -> pd.DataFrame:
    """Instances by algorithms: the mean of the runs' `scores`, on the instances that all ran."""
    means = runs.assign(score=scores).groupby([*INSTANCE, "algorithm"])["score"].mean()
    return pd.DataFrame(means.unstack(), columns=runs["algorithm"].unique()).dropna()


def families(scores: pd.DataFrame) -> list[str]:
    """The family of each row of a table from `by_instance`."""
    return [kin(suite, function)[0] for suite, function, *_ in scores.index]


def lead(scores: pd.DataFrame, of: str, over: Sequence[str]) -> Estimate:
    """How far one column's mean lies above the highest mean among others.

    Each resample draws whole families, and finds its own best rival.
    """
    columns = scores[[of, *over]]
    return estimate(columns, families(scores), lambda means: means[:, 0] - means[:, 1:].max(axis=1))

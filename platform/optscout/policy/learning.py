"""Learning a policy from a study's runs of candidate schedules.

A schedule never learns its budget, so one long run shows how it does at every shorter one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from optscout.errors import InputError
from optscout.performance.ecdf import runtime_ecdfs
from optscout.performance.runs import PROBLEM, hit_times, targets_down_to
from optscout.policy.policy import Policy, Rule
from optscout.policy.schedule import Schedule

_BUDGETS = (10, 25, 50, 100, 300, 1000, 3000, 10_000)
# A cell's few runs are noisy, so a cell this far away, in natural logarithms, counts 0.6 as much.
_NEIGHBOURHOOD = 0.7


def learn(
    runs: pd.DataFrame,
    schedules: Mapping[str, Schedule],
    budget: float,
    precision: float,
    provenance: dict[str, Any],
) -> Policy:
    """Pick, for each dimension and budget, the schedule that hit the most targets around there.

    Parameters
    ----------
    runs : DataFrame
        Runs of the algorithms that `schedules` names. Others only help to estimate unknown optima.
    budget : float
        The evaluations per dimension that every schedule was allowed.
    """
    hits = hit_times(runs, targets_down_to(precision))
    runs = runs.reset_index(drop=True)
    ours = runs[runs["algorithm"].isin(list(schedules))]
    shared = ours[ours.groupby(PROBLEM)["algorithm"].transform("nunique") == len(schedules)]
    if shared.empty:
        raise InputError("no problem has runs of every schedule")

    levels = np.array([*(b for b in _BUDGETS if b < budget / 1.5), budget], dtype=float)
    tables = {}
    for dimension in sorted(shared["dimension"].unique().tolist()):
        rows = shared[shared["dimension"] == dimension]
        tables[dimension] = runtime_ecdfs(rows, hits[rows.index.to_numpy()], levels)
    shares = pd.concat(tables)[list(schedules)]

    cells = np.log(np.array(shares.index.tolist()))
    distances = np.linalg.norm(cells[:, None] - cells, axis=2) / _NEIGHBOURHOOD
    winners = (np.exp(-(distances**2) / 2) @ shares.to_numpy()).argmax(axis=1)
    names = list(schedules)
    rules = [
        Rule(dimension=d, budget_per_dimension=b, schedule=names[k], share=round(row[k], 3))
        for (d, b), row, k in zip(shares.index, shares.to_numpy(), winners, strict=True)
    ]
    return Policy(
        optscout_policy=1,
        provenance=provenance | {"runs": len(shared)},
        schedules=dict(schedules),
        fixed=str(shares.mean().idxmax()),
        rules=rules,
    )

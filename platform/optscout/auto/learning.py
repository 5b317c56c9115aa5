"""Learning a policy from a study's runs of candidate schedules.

A schedule never learns its budget, so one long run shows how it does at every shorter one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.auto.policy import Policy, Rule
from optscout.auto.schedule import Schedule
from optscout.errors import InputError
from optscout.performance.runs import PROBLEM, hit_times, targets_down_to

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

    The best schedule overall keeps every cell in which none leads it by a standard error.

    Parameters
    ----------
    runs : DataFrame
        Runs of the algorithms that `schedules` names. Others only help to estimate unknown optima.
    budget : float
        The evaluations per dimension that every schedule was allowed.
    """
    names = list(schedules)
    levels = np.array([*(b for b in _BUDGETS if b < budget / 1.5), budget], dtype=float)
    shares = _shares(runs, names, levels, precision)
    fixed = int(np.mean([each.mean(axis=(0, 1)) for each in shares.values()], axis=0).argmax())

    rules = []
    for dimension, own in shares.items():
        for place, level in enumerate(levels):
            lead, variance = np.zeros((2, len(names)))
            for other, theirs in shares.items():
                squares = np.log(other / dimension) ** 2 + np.log(levels / level) ** 2
                weights = np.exp(-squares / (2 * _NEIGHBOURHOOD**2))
                leads = weights @ (theirs - theirs[:, :, [fixed]])
                lead += leads.mean(axis=0)
                variance += leads.var(axis=0) / max(len(leads) - 1, 1)
            clear = lead > np.sqrt(variance)
            winner = int(np.where(clear, lead, 0).argmax()) if clear.any() else fixed
            share = round(float(own[:, place, winner].mean()), 3)
            rules.append(
                Rule(
                    dimension=dimension,
                    budget_per_dimension=level,
                    schedule=names[winner],
                    share=share,
                )
            )
    return Policy(
        optscout_policy=1,
        provenance=provenance | {"runs": len(names) * sum(map(len, shares.values()))},
        schedules=dict(schedules),
        fixed=names[fixed],
        rules=rules,
    )


def _shares(
    runs: pd.DataFrame, names: list[str], levels: Floats, precision: float
) -> dict[int, Floats]:
    """By dimension, the shares of targets hit, of shape (trials, levels, schedules).

    A trial is a repetition on an instance, and counts only if every schedule made it.
    """
    hits = hit_times(runs, targets_down_to(precision)) / runs["dimension"].to_numpy()[:, None]
    index = pd.MultiIndex.from_frame(runs[[*PROBLEM, "instance", "repetition", "algorithm"]])
    reached = pd.DataFrame((hits[:, :, None] <= levels).mean(axis=1), index)
    columns = pd.MultiIndex.from_product([range(len(levels)), names])
    trials = pd.DataFrame(reached.unstack("algorithm")).reindex(columns=columns).dropna()
    if trials.empty:
        raise InputError("no problem has runs of every schedule")
    dimensions = trials.index.get_level_values("dimension")
    table = trials.to_numpy().reshape(len(trials), len(levels), len(names))
    return {int(d): table[dimensions == d] for d in sorted(set(dimensions))}

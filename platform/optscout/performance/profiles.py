"""What data profiles (Moré and Wild, 2009) show at one budget, with intervals over families.

A data profile is a runtime ECDF over relative targets. Ours count evaluations per dimension, where
the paper's divide by d + 1.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.performance.bootstrap import Estimate, estimate
from optscout.performance.runs import PROBLEM, hit_times
from optscout.problems.suites import kin

BUDGETS = (10, 25, 100, 1000)  # Evaluations per dimension.
INSTANCE = [*PROBLEM, "instance"]

_TOLERANCES = np.array([1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7])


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

"""A study's runs, costs and feature samples, read back from its workspace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from optscout.errors import OptscoutError
from optscout.formats.text import some
from optscout.performance.costs import CostMatrix, cost_matrix, cost_table
from optscout.performance.ert import ert_intervals, ert_table
from optscout.performance.runs import RUN_COLUMNS, gaps_at, is_relative, optima
from optscout.study.imports import PROBLEM, stored_imports
from optscout.study.plan import Plan
from optscout.study.spec import Study
from optscout.workspace.workspace import Workspace

INCOMPLETE = "run the study again, or pass --allow-incomplete (to `load`, allow_incomplete=True)"


@dataclass(frozen=True, eq=False)
class Measurements:
    """All that selectors learn from. `Findings` describes most attributes.

    Attributes
    ----------
    samples : DataFrame
        One row per feature sample, with the workspace's columns. Its maps are dictionaries.
    """

    runs: pd.DataFrame
    ert: pd.DataFrame
    costs: CostMatrix | None
    samples: pd.DataFrame
    notes: tuple[str, ...]
    complete: bool

    @property
    def features(self) -> pd.DataFrame:
        """Each sample's identity, then its normalised features."""
        samples = self.samples
        values = pd.DataFrame(samples["normalized"].tolist(), index=samples.index, dtype=float)
        return samples[[*PROBLEM, "instance", "sample"]].join(values)


def own_runs(
    workspace: Workspace, plan: Plan, *, allow_incomplete: bool, more: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The runs that the study made, with `more` columns, and a note if any are missing."""
    keys, count = (unit.key for unit in plan.runs()), plan.run_count
    own = workspace.frame("runs", keys, [*RUN_COLUMNS, "start_value", *more])
    return own, _missing(count - len(own), count, "runs", allow_incomplete)


def load_runs(
    workspace: Workspace, plan: Plan, *, allow_incomplete: bool
) -> tuple[pd.DataFrame, list[pd.DataFrame], list[str]]:
    """The study's own and imported runs, its imported ERT tables, and notes on what is missing."""
    own, notes = own_runs(workspace, plan, allow_incomplete=allow_incomplete)
    imported = list(stored_imports(workspace, plan))
    frames = [frame.reindex(columns=own.columns) for frame in imported if "ert" not in frame]
    runs = pd.concat([own, *frames], ignore_index=True)
    return runs, [frame for frame in imported if "ert" in frame], notes


def load_measurements(workspace: Workspace, plan: Plan, *, allow_incomplete: bool) -> Measurements:
    """Read only what the plan names, so that old revisions are never pooled with new."""
    study = plan.study
    runs, tables, notes = load_runs(workspace, plan, allow_incomplete=allow_incomplete)
    keys = [unit.key for unit in plan.features()]
    samples = workspace.read("features", keys).to_pandas(maps_as_pydicts="strict")
    notes += _missing(len(keys) - len(samples), len(keys), "feature samples", allow_incomplete)
    complete = not notes
    if dropped := int(samples["dropped"].sum()):
        notes.append(f"{dropped:,} sampled points had no finite value, and were left out.")

    ert = pd.concat([ert_intervals(runs, study.target, study.seed), *tables], ignore_index=True)
    measure, budget = study.costs.measure, study.costs.budget_per_dimension
    notes += _beaten(runs, study)
    common = on_common_instances(runs, study)
    if len(common) < len(runs):
        notes.append(
            "Relative costs leave out the instances that some optimizers lack. ERTs and runtime "
            "curves pool all that each one ran."
        )
    if measure != "ert":
        costs = cost_table(common, measure, study.target, budget)
    elif len(common) < len(runs):
        costs = pd.concat([ert_table(common, study.target), *tables], ignore_index=True)
    else:
        costs = ert
    costs = costs.rename(columns={"ert": "cost"})
    shared = costs.groupby(PROBLEM)["algorithm"].transform("size") == costs["algorithm"].nunique()
    if not shared.all():
        count = len(costs.loc[~shared, PROBLEM].drop_duplicates())
        notes.append(f"Relative costs leave out {count} problems that some optimizers lack.")
    matrix = cost_matrix(costs[shared], imputation=study.costs.imputation) if shared.any() else None
    solved = matrix if matrix is not None and len(matrix.relative) else None
    return Measurements(runs, ert, solved, samples, tuple(notes), complete)


def on_common_instances(runs: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Without the instances that an optimizer's entry excludes, on the problems that it ran."""
    kept = np.full(len(runs), True)
    for entry in study.settings:
        if entry.instances:
            ran = runs.assign(ran=runs["algorithm"] == entry.shown).groupby(PROBLEM)["ran"]
            kept &= (~ran.transform("any") | runs["instance"].isin(entry.instances)).to_numpy()
    return runs if kept.all() else runs.assign(optimum=optima(runs))[kept]


def _beaten(runs: pd.DataFrame, study: Study) -> list[str]:
    """A note on the runs that got further below a best known value than they must get to it."""
    runs = runs[is_relative(runs)]
    runs = runs[gaps_at(runs, np.full(len(runs), np.inf)) < -study.stop_precision]
    if runs.empty:
        return []
    return [
        f"Runs beat the best known value of {some(runs['function'].unique().tolist())}. Targets "
        "still count from that value, and a run ends on passing it, so gains beyond it do not show."
    ]


def _missing(missing: int, planned: int, what: str, allowed: bool) -> list[str]:
    if not missing:
        return []
    fact = f"{missing:,} of {planned:,} {what} are missing"
    if not allowed:
        raise OptscoutError(f"{fact}; {INCOMPLETE}")
    return [f"The study is incomplete: {fact}, which may bias every figure."]

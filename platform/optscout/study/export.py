"""A study's data in the formats of other tools."""

import warnings
from pathlib import Path

import pandas as pd

from optscout.errors import DataWarning, InputError
from optscout.formats.aslib_export import write_scenario
from optscout.formats.coco import write_coco
from optscout.formats.tables import write_tidy
from optscout.selection.folds import FOLDS, deal
from optscout.selection.scenario import Scenario
from optscout.selection.settings import Settings
from optscout.study import history
from optscout.study.experiments.selector.design import Recipe
from optscout.study.experiments.selector.one_pick import dataset
from optscout.study.imports import PROBLEM
from optscout.study.measurements import Measurements, load_measurements
from optscout.study.plan import Plan
from optscout.workspace.workspace import Workspace


def export_study(workspace: Workspace, to: str, folder: Path, *, allow_incomplete: bool) -> None:
    """Write the workspace's latest study as "coco", "aslib" or "csv"."""
    plan = history.latest(workspace).plan()
    measured = load_measurements(workspace, plan, allow_incomplete=allow_incomplete)
    if to == "coco":
        write_coco(measured.runs, folder)
        if left_out := sorted(set(measured.ert["algorithm"]) - set(measured.runs["algorithm"])):
            message = f"left out {', '.join(left_out)}: an ERT table holds no runs to export"
            warnings.warn(message, DataWarning, stacklevel=2)
    elif to == "aslib":
        write_scenario(_scenario(plan, measured), folder)
    else:
        write_tidy(measured.runs, measured.ert, measured.features, folder)


def _scenario(plan: Plan, measured: Measurements) -> Scenario:
    """An instance per feature sample, in folds that keep each function's samples together."""
    study = plan.study
    if study.features is None:
        raise InputError("an ASlib scenario needs features, and the study has no [features] table")
    data = dataset(plan, measured, Recipe("all", tuple(study.features.names), None, Settings()))
    assert measured.costs is not None
    problems = pd.MultiIndex.from_frame(measured.samples[PROBLEM])
    solved = problems.isin(measured.costs.reference.index)
    reference = measured.costs.reference[problems[solved]].to_numpy()
    names = [
        f"{row.suite}_{row.function}_d{row.dimension}_i{row.instance}_s{row.sample}"
        for row in measured.samples[solved].itertuples()
    ]
    folds = 1 + deal(data.groups, FOLDS, study.seed)
    return Scenario(
        name=study.name,
        instances=tuple(names),
        algorithms=data.algorithms,
        feature_names=data.feature_names,
        features=data.features,
        costs=data.costs * reference[:, None],
        maximize=False,
        measure=study.costs.measure,
        cutoff=None,
        feature_costs=(data.charge * reference).round(),
        folds=folds[None],
        groups=tuple(data.groups.tolist()),
        failed=~measured.costs.solved.loc[problems[solved], list(data.algorithms)].to_numpy(),
    )

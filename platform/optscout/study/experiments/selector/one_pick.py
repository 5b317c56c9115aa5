"""A selector that makes one pick from a sample, as in the paper: its dataset, fits and summary."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from optscout.errors import InputError
from optscout.selection.dataset import Dataset
from optscout.selection.probes import Step
from optscout.selection.selector import Member, Selector, Turn
from optscout.selection.settings import Settings
from optscout.selection.storage import to_bytes
from optscout.selection.validation import Validation, fit_final, fit_fold, folds, summarise
from optscout.study import migrations
from optscout.study.experiments.selector import design
from optscout.study.experiments.selector.design import Recipe
from optscout.study.imports import PROBLEM
from optscout.study.measurements import Measurements
from optscout.study.plan import Plan
from optscout.study.units import FINAL, Row, Unit, fingerprint


@dataclass(frozen=True)
class PickFit(Unit):
    """All the fits of one outer fold, or the final one, which is saved with `notes`."""

    kind = "fits"
    feature_set: str
    dataset: Dataset
    settings: Settings
    fold: str
    notes: dict[str, Any]
    members: dict[str, Member]

    def __str__(self) -> str:
        return f"{self.settings.protocol} fit on {self.feature_set} features, fold {self.fold}"

    @property
    def libraries(self) -> tuple[str, ...]:
        return (*super().libraries, "scikit-learn", "cvxopt")

    def compute(self) -> Row:
        """In the final result, "unsaved" says why there is no file."""
        settings, model = self.settings, None
        if self.fold == FINAL:
            selector = self.selector()
            result = {"parameters": selector.notes["chosen"], "metrics": {}}
            try:
                model = to_bytes(selector)
            except InputError as error:
                result["unsaved"] = str(error)
        else:
            result = fit_fold(self.dataset, settings, self.fold)
        columns = {"feature_set": self.feature_set, "holdout": settings.holdout, "fold": self.fold}
        return columns | {
            "protocol": settings.protocol,
            "result": json.dumps(result),
            "model": model,
        }

    def selector(self) -> Selector:
        ranker, chosen = fit_final(self.dataset, self.settings)
        notes = self.notes | {"functions": self.dataset.functions.tolist(), "chosen": chosen}
        points, blocks = self.notes["points_per_dimension"], self.notes.get("blocks", Step.blocks)
        step = Step("sample", points, tuple(self.notes["groups"]), self.notes["design"], blocks)
        members = {name: self.members.get(name, Member(name, {})) for name in ranker.algorithms}
        turn = Turn(steps=(step,), ranker=0)
        return Selector((turn,), ranker.algorithms, (ranker,), members, notes=notes)


@dataclass(frozen=True, eq=False)
class Trial:
    """One validation, with a unit for each of its folds, and a trial for each of its `models`."""

    recipe: Recipe
    dataset: Dataset
    units: list[PickFit]
    models: dict[str, "Trial"] = field(default_factory=dict)

    @property
    def all_units(self) -> list[PickFit]:
        return [unit for each in (self, *self.models.values()) for unit in each.units]

    def summarise(self, results: Mapping[str, str]) -> Validation:
        """Score the folds, given each unit's stored result by key."""
        fitted = {unit.fold: json.loads(results[unit.key]) for unit in self.units}
        return summarise(self.dataset, self.recipe.settings, fitted)

    def score(self, fits: Mapping[str, Row]) -> float:
        summary = self.summarise({key: row["result"] for key, row in fits.items()}).summary
        return float(summary.set_index("selector")["geometric_mean"]["model-charged"])


def trial(plan: Plan, measured: Measurements, recipe: Recipe) -> Trial:
    """Raises `InputError` if the measurements are too few, or lack what the recipe needs."""
    data = dataset(plan, measured, recipe)
    names = folds(data, recipe.settings)

    def units(each: Recipe) -> list[PickFit]:
        return [_unit(plan, each, data, fold) for fold in names]

    models = {label: Trial(each, data, units(each)) for label, each in recipe.singly().items()}
    return Trial(recipe, data, units(recipe), models)


def final_unit(plan: Plan, measured: Measurements, recipe: Recipe) -> PickFit:
    """The fit on all data, with notes that tell its user how to compute its features."""
    study = plan.study
    assert study.features is not None
    notes = {
        "study": study.name,
        "target": study.target,
        "measure": study.costs.measure,
        "groups": list(recipe.groups),
        "normalized": True,
        "design": study.features.design,
        **study.features.model_dump(include={"blocks"}, exclude_defaults=True),
        "points_per_dimension": study.features.points_per_dimension,
        "dimensions": sorted({problem.dimension for problem in plan.problems}),
    }
    return _unit(plan, recipe, dataset(plan, measured, recipe), FINAL, notes)


def dataset(plan: Plan, measured: Measurements, recipe: Recipe) -> Dataset:
    """An observation for each feature sample of a problem that has relative costs."""
    if measured.costs is None:
        raise InputError("no problem was solved")
    relative = measured.costs.relative
    algorithms = list(recipe.algorithms or relative.columns)
    problems = pd.MultiIndex.from_frame(measured.samples[PROBLEM])
    known = problems.isin(relative.index)
    samples, problems = measured.samples[known], problems[known]
    if samples.empty:
        raise InputError("no solved problem has a feature sample")
    sampled = samples["evaluations"].iloc[0]
    lacking = [name for name in algorithms if name not in relative]
    if lacking := lacking + [group for group in recipe.groups if group not in sampled]:
        raise InputError(f"the study has no results for {', '.join(lacking)}")

    # Raw features let a model recognise a function by its scale, as the paper's could.
    view = "raw" if recipe.settings.protocol == "paper" else "normalized"
    features = pd.DataFrame(samples[view].tolist(), dtype=float).sort_index(axis="columns")
    features = features[[name for name in features if str(name).split(".")[0] in recipe.groups]]
    if samples["dimension"].nunique() > 1:
        features["dimension"] = samples["dimension"].to_numpy(dtype=float)

    probes = [sum(spent[group] for group in recipe.groups) for spent in samples["evaluations"]]
    charge = (samples["points"] + probes).to_numpy() / measured.costs.reference[problems].to_numpy()
    if plan.study.costs.measure == "fixed-budget":
        charge = np.zeros(len(samples))  # That measure is a value, not a count of evaluations.
    label = design.function_label(plan)
    functions = list(zip(samples["suite"], samples["function"], strict=True))
    family_of = {(p.suite, p.function): design.kin_of(p)[0] for p in plan.problems}
    families = [label(*family_of[each].split("/", 1)) for each in functions]
    return Dataset(
        features.to_numpy(),
        tuple(features.columns),
        relative.loc[problems, algorithms].to_numpy(),
        tuple(algorithms),
        charge,
        np.array(list(starmap(label, functions))),
        samples["instance"].to_numpy(),
        np.array(families) if migrations.holds_out_families(plan.revisions) else None,
    )


def _unit(
    plan: Plan, recipe: Recipe, data: Dataset, fold: str, notes: dict[str, Any] | None = None
) -> PickFit:
    revision = plan.revisions["selector"]
    key = fingerprint("fit", revision, data.digest(), recipe.settings.to_record(), fold, notes)
    members = design.optimizers(plan.study) if notes else {}
    return PickFit(key, recipe.feature_set, data, recipe.settings, fold, notes or {}, members)

"""From stored measurements to a selector's fits, its tests and its champion."""

import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from optscout.errors import InputError
from optscout.selection.picking import trainer
from optscout.study import champions
from optscout.study.experiments.base import Followup, Stage
from optscout.study.experiments.selector import design, one_pick
from optscout.study.experiments.selector.design import Recipe
from optscout.study.experiments.selector.plans import PlanTrial, Rows
from optscout.study.findings import PlanFindings, Validated
from optscout.study.measurements import Measurements
from optscout.study.plan import Plan
from optscout.study.units import Unit
from optscout.workspace.workspace import Workspace


class SelectorAnalysis(Followup):
    def __init__(self, workspace: Workspace, plan: Plan, measured: Measurements) -> None:
        super().__init__(workspace, plan, measured)
        self._picks: list[one_pick.Trial] = []
        self._plan: PlanTrial | None = None
        try:
            if design.PLAN in plan.revisions:
                recipe = design.recipe(plan.study, "function", "nested", plan=True)
                self._plan, self.planned = PlanTrial(workspace, plan, measured, recipe), False
            self._picks = [one_pick.trial(plan, measured, r) for r in design.one_pick_recipes(plan)]
        except InputError as error:
            what = "compare single picks" if self._plan else "train a selector"
            self.notes.append(f"Too little was solved to {what}: {error}.")
        if design.table(plan.study).plan and (why := design.why_one_pick(plan.study)):
            self.notes.append(f"The selector is one pick from a sample, since {why}.")

    def stages(self) -> Iterator[Stage]:
        yield "Selector fits", self._units
        if (runs := self._real_runs()) is not None:
            self.planned = True
            yield "Selector runs", runs

    def finished(self) -> bool:
        if self._plan is not None and self._stored_runs() is None:
            return False
        return all(self._has(each.all_units) for each in self._picks)

    def findings(self) -> dict[str, Any]:
        fits = self._fits()
        results = {key: row["result"] for key, row in fits.items()}
        final = json.loads(results.get(self._final.key, "{}")) if self._final else {}
        if "unsaved" in final:
            note = f"The selector was validated but cannot be saved: {final['unsaved']}."
            self.notes += [] if note in self.notes else [note]
        validations = (
            Validated(
                each.recipe.feature_set,
                each.dataset,
                each.summarise(results),
                {label: model.summarise(results) for label, model in each.models.items()},
                final.get("parameters", {}) if each.recipe == self._recipe else {},
            )
            for each in self._picks
            if self._has(each.all_units)
        )
        found: dict[str, Any] = {"validations": tuple(validations)}
        if self._plan is not None and (runs := self._stored_runs()) is not None:
            found["plan"] = PlanFindings(
                tuple(self._plan.tests(fits, runs)),
                final["parameters"]["plan"],
                json.loads(results[self._plan.schedule.key])["parameters"]["plan"],
                final["features"],
                tuple(final.get("rules", ())),
                self._plan.left_out,
                self.plan.study.seed,
            )
        return found

    def keep(self) -> str | None:
        """Save the final selector, promote it if it validates no worse, and return its key."""
        if self._final is None or self._recipe is None or not self.measured.complete:
            return None
        workspace, name, key = self.workspace, self.plan.study.name, self._final.key
        if not (model := self._fits().get(key, {}).get("model")):
            return None
        workspace.store.write(champions.LATEST, model)
        if all(each.key != key for each in champions.candidates(workspace, name)):
            score, rival = self._score(self._plan or self._picks[0]), self._score(self._rival)
            no_worse = score is not None and rival is not None and score <= rival
            promoted, record = no_worse or self._reigning is None, self._recipe.to_record()
            candidate = champions.Candidate(key, name, time.time(), record, score, rival, promoted)
            champions.save(workspace, candidate, model)
        return key

    @cached_property
    def _recipe(self) -> Recipe | None:
        """That of the final selector."""
        if self._plan or not self._picks:
            return self._plan.recipe if self._plan else None
        first = self._picks[0].recipe
        return design.recipe(self.plan.study, first.settings.holdout, "nested", first.feature_set)

    @cached_property
    def _final(self) -> Unit | None:
        if self._plan:
            return self._plan.final
        recipe = self._recipe
        return one_pick.final_unit(self.plan, self.measured, recipe) if recipe else None

    @cached_property
    def _reigning(self) -> Recipe | None:
        """The champion's recipe. One of another kind cannot be compared, and so yields."""
        champion = champions.champion(self.workspace, self.plan.study.name)
        if champion is None or "settings" not in champion.recipe:
            return None
        recipe = Recipe.from_record(champion.recipe)
        return recipe if recipe.plan == bool(self._plan) else None

    @cached_property
    def _rival(self) -> PlanTrial | one_pick.Trial | None:
        """The champion has seen every function, so its recipe is validated anew on today's data."""
        old, today = self._reigning, self._recipe
        if old is None or today is None or not (self._plan or today == self._picks[0].recipe):
            return None
        settings = replace(old.settings, holdout=today.settings.holdout, seed=today.settings.seed)
        try:
            trainer(settings)
            old = replace(old, settings=settings)
            if self._plan is None:
                return replace(one_pick.trial(self.plan, self.measured, old), models={})
            if old == today:
                return self._plan
            return PlanTrial(self.workspace, self.plan, self.measured, old, self._plan)
        except InputError as error:
            self.notes.append(f"The champion stays, since it cannot be compared: {error}.")
            return None

    @cached_property
    def _units(self) -> list[Unit]:
        """Every fit, each once."""
        trials = (self._plan, *self._picks, self._rival)
        units: list[Unit] = [unit for each in trials if each for unit in each.all_units]
        units += [self._plan.schedule] if self._plan else []
        units += [self._final] if self._final else []
        return list({unit.key: unit for unit in units}.values())

    def _read(self, kind: str, units: Iterable[Unit]) -> Rows:
        rows = self.workspace.read(kind, dict.fromkeys(unit.key for unit in units)).to_pylist()
        return {row["key"]: row for row in rows}

    _whole: Rows | None = None

    def _fits(self) -> Rows:
        fits = self._whole or self._read("fits", self._units)
        self._whole = fits if len(fits) == len(self._units) else None
        return fits

    def _has(self, units: Iterable[Unit]) -> bool:
        return self._fits().keys() >= {unit.key for unit in units}

    def _real_runs(self) -> list[Unit] | None:
        plan = self._plan
        if plan is None or not self._has([*plan.all_units, plan.final, plan.schedule]):
            return None
        return list({unit.key: unit for unit in plan.real_runs(self._fits()).values()}.values())

    def _stored_runs(self) -> Rows | None:
        units = self._real_runs()
        rows = self._read("runs", units or ())
        return rows if units is not None and len(rows) == len(units) else None

    def _score(self, each: PlanTrial | one_pick.Trial | None) -> float | None:
        fair = each and each.recipe.settings.protocol == "nested" and self._has(each.all_units)
        return each.score(self._fits()) if each and fair else None

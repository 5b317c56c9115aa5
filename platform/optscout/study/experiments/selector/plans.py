"""A study's plan: its episodes, its fit in each fold, its real runs, and how it fared."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from optscout.arrays import Bools, Floats
from optscout.errors import InputError
from optscout.performance.runs import PROBLEM, hit_times, optima
from optscout.selection import planning
from optscout.selection.episodes import Episodes
from optscout.selection.folds import FOLDS, family_splits, strangers
from optscout.selection.probes import Step
from optscout.selection.scoring import ORACLE, PLAN, SCHEDULE, SINGLE_BEST, single_best
from optscout.selection.selector import Member, Selector, Turn
from optscout.selection.settings import Settings
from optscout.selection.storage import to_bytes
from optscout.selection.verdict import FEWEST_GROUPS
from optscout.study.experiments.selector import design, one_pick
from optscout.study.experiments.selector.units import SelectorRun, StepsUnit, measurements
from optscout.study.findings import PlanTest
from optscout.study.measurements import Measurements
from optscout.study.plan import Plan
from optscout.study.units import FINAL, Row, Unit, digest, fingerprint
from optscout.workspace.workspace import Workspace

AUTO = "auto"
_EPISODE = [*PROBLEM, "instance", "repetition"]

Rows = Mapping[str, Row]  # Stored ones, by key.


@dataclass(frozen=True)
class PlanFit(Unit):
    """The plan or the schedule of one fold, and its replay on the rows that the fold scores.

    `sample` gives the final one a model that ranks from the study's own sample, for `predict`.
    """

    kind = "fits"
    purpose: str
    holdout: str
    fold: str
    episodes: Episodes
    training: Bools
    scored: Bools
    settings: Settings
    steps: list[Step]
    members: dict[str, Member]
    notes: dict[str, Any]
    sample: one_pick.PickFit | None = None

    def __str__(self) -> str:
        return f"the fit of the {self.purpose}, fold {self.fold}"

    def compute(self) -> Row:
        training = self.episodes.rows(self.training)
        train = planning.train if self.purpose == PLAN else planning.best_schedule
        draft = train(training, self.settings)
        members = {
            name: self.members[name]
            for name in np.array(training.algorithms, object)[draft.portfolio]
        }
        selector = draft.selector(training, self.steps, members=members, notes=self.notes)
        result = {"digest": selector.digest, "features": draft.model is not None, "metrics": {}}
        result["parameters"] = {"plan": str(selector), **getattr(draft.model, "tuned_", {})}
        if self.scored.any():
            result |= self._replayed(draft, training, self.episodes.rows(self.scored))
        if self.fold == FINAL and draft.model is not None:
            result["rules"] = planning.explained(draft, training, selector, self.settings)
        if self.sample is not None:
            advisor = self.sample.selector()
            rankers, notes = selector.rankers + advisor.rankers, advisor.notes | self.notes
            selector = replace(selector, rankers=rankers, notes=notes)
        columns = {"feature_set": self.purpose, "holdout": self.holdout, "protocol": "nested"}
        return columns | {
            "fold": self.fold,
            "result": json.dumps(result),
            "model": to_bytes(selector),
        }

    def _replayed(self, draft: planning.Draft, training: Episodes, scored: Episodes) -> Row:
        order, rng = draft.order(scored), np.random.default_rng(self.settings.seed)
        others = draft.order(training.rows(rng.integers(len(training), size=len(scored))))
        replay, shuffled = draft.replay(scored, order), draft.replay(scored, others)
        return {
            "picks": [scored.algorithms[j] for j in draft.picks(order)],
            "replay": np.vstack(replay).tolist(),
            "shuffled": np.vstack(shuffled).tolist(),
            "metrics": {"replayed_cost": float(np.exp(_relative_logs(scored, *replay).mean()))},
        }


class PlanTrial:
    """A recipe applied to a study's stored runs. Raises `InputError` if too little was solved.

    It has the episodes of `like`, if that is given, and else those of the problems that it solves.
    """

    episodes: Episodes
    _units: list[StepsUnit]

    def __init__(
        self,
        workspace: Workspace,
        plan: Plan,
        measured: Measurements,
        recipe: design.Recipe,
        like: "PlanTrial | None" = None,
    ) -> None:
        self.plan, self.recipe, self._measured = plan, recipe, measured
        study, self._steps = plan.study, design.affordable_steps(plan)
        run = [entry.shown for entry in study.settings]
        self._names = list(recipe.algorithms or run)
        if lacking := [name for name in self._names if name not in run]:
            raise InputError(f"the study has no results for {', '.join(lacking)}")
        runs = measured.runs.assign(optimum=optima(measured.runs))
        runs = runs.assign(time=hit_times(runs, [study.target])[:, 0])
        self._runs = runs[runs["algorithm"].isin(run)].set_index([*_EPISODE, "algorithm"])
        times = self._runs["time"].unstack().reindex(columns=self._names).dropna()
        solved = np.isfinite(times.min(axis=1)).groupby(level=PROBLEM).transform("any")
        self.left_out = len({key[:3] for key in solved.index[~solved]})
        wanted = set(map(_episode, like._units) if like else solved.index[solved])
        if not wanted.issubset(times.index):
            raise InputError("its optimizers were not run on all the problems")
        self._reference = like.episodes if like else None
        units = [u for u in measurements(plan) if _episode(u) in wanted]
        rows = {r["key"]: r for r in workspace.read("features", (u.key for u in units)).to_pylist()}
        self._units = [unit for unit in units if unit.key in rows]
        if not self._units:
            raise InputError("no problem was solved")
        label = design.function_label(plan)
        self._labels = pd.DataFrame(map(_episode, self._units), columns=_EPISODE)
        self._functions = np.array(
            [label(u.problem.suite, u.problem.function) for u in self._units]
        )
        kins = (design.kin_of(unit.problem) for unit in self._units)
        self._kin = dict(zip(self._functions.tolist(), kins, strict=True))
        self._families = np.array([self._kin[function][0] for function in self._functions])
        member_of = design.members(unit.problem for unit in self._units)
        self._members = np.array([member_of[str(unit.problem)] for unit in self._units])
        self._sealed = self._labels["suite"].isin(design.table(study).tests).to_numpy()
        self._splits = dict(self._held_out())
        if not self._splits:
            raise InputError(f"fewer than {design.FEWEST} families or instances were solved")
        self.episodes = self._episodes([rows[unit.key] for unit in self._units])

    @cached_property
    def all_units(self) -> list[PlanFit]:
        return [self._fit(PLAN, *key, *rows) for key, rows in self._splits.items()]

    @cached_property
    def final(self) -> PlanFit:
        """It is also tested on the sealed functions whose family it never met."""
        functions = (dict.fromkeys(self._functions[rows]) for rows in (~self._sealed, self._sealed))
        tested = np.isin(self._functions, strangers(self._kin, *map(list, functions)).scored)
        sample = None
        if self.plan.study.features and self._measured.costs is not None:
            samples = self._measured.samples
            unsealed = samples[~samples["suite"].isin(design.table(self.plan.study).tests)]
            one = replace(self.recipe, algorithms=tuple(self._names))
            with suppress(InputError):  # Then `predict` goes by the plan's own model.
                sample = one_pick.final_unit(
                    self.plan, replace(self._measured, samples=unsealed), one
                )
        return self._fit(PLAN, "function", FINAL, ~self._sealed, tested, sample)

    @cached_property
    def schedule(self) -> PlanFit:
        """Like the single best solver, it is one for all folds, or chance alone would beat it."""
        return self._fit(SCHEDULE, "function", FINAL, ~self._sealed, np.zeros_like(self._sealed))

    def score(self, fits: Rows) -> float:
        """The geometric mean relative cost of its folds' replays."""
        logs = []
        for holdout in dict.fromkeys(unit.holdout for unit in self.all_units):
            rows, outcomes = self._gathered(holdout, fits, "replay")
            episodes = (self._reference or self.episodes).rows(rows)
            logs.append(_relative_logs(episodes, *_pair(outcomes[:, rows])).mean())
        return float(np.exp(np.mean(logs)))

    def real_runs(self, fits: Rows) -> dict[tuple[str, int], SelectorRun]:
        """By what is tested, which is a holdout or a baseline, and by episode."""
        found: dict[tuple[str, int], SelectorRun] = {}
        every = np.full(len(self.episodes), False)
        for unit in (*self.all_units, self.final):
            every |= unit.scored
            found |= self._runs_of(unit.holdout, "selector", fits[unit.key], unit.scored)
        found |= self._runs_of(SCHEDULE, SCHEDULE, fits[self.schedule.key], every)
        if "plan:auto" in self.plan.revisions and self._auto is None:
            alone = Selector((Turn(algorithm=AUTO),), (AUTO,), members={AUTO: Member(AUTO, {})})
            made = {"result": json.dumps({"digest": AUTO}), "model": to_bytes(alone)}
            found |= self._runs_of(AUTO, AUTO, made, every)
        return found

    def tests(self, fits: Rows, runs: Rows) -> Iterator[PlanTest]:
        """The sealed suites, then new instances, then unseen families."""
        n, real = len(self.episodes), self.real_runs(fits)
        frame = pd.DataFrame([runs[unit.key] for unit in real.values()])
        at = np.array([i for _, i in real])
        # Where the optimum is unknown, the target stays the one that the optimizers had.
        frame["optimum"] = self._column("optimum", self._names[:1])[at, 0]
        times = hit_times(frame, [self.plan.study.target])[:, 0]
        outcomes = {name: np.zeros((2, n)) for name, _ in real}
        for (name, i), time, spent in zip(real, times, frame["evaluations"], strict=True):
            outcomes[name][:, i] = min(time, spent), time < np.inf
        if self._auto is not None:
            time, spent = (
                self._column(name, [self._auto])[:, 0] for name in ("time", "evaluations")
            )
            outcomes[AUTO] = np.array([np.minimum(time, spent), time < np.inf])
        parts: list[tuple[str, str, Any]] = [
            (suite, "function", self._labels["suite"] == suite)
            for suite in dict.fromkeys(design.table(self.plan.study).tests)
        ]
        parts += [(holdout, holdout, ~self._sealed) for holdout in reversed(design.HOLDOUTS)]
        for name, holdout, within in parts:
            rows, shuffled = self._gathered(holdout, fits, "shuffled", self.final)
            if (rows := rows & np.asarray(within)).any():
                mine = {"shuffled-features": shuffled, PLAN: outcomes[holdout]}
                mine |= {key: outcomes[key] for key in (SCHEDULE, AUTO) if key in outcomes}
                yield self._test(name, holdout, rows, mine, fits)

    def _test(
        self, name: str, holdout: str, rows: Bools, outcomes: dict[str, Floats], fits: Rows
    ) -> PlanTest:
        episodes = self.episodes.rows(rows)
        alone, best = episodes.alone, single_best(np.log(episodes.alone))
        costs = {ORACLE: alone.min(axis=1), SINGLE_BEST: alone[:, best]}
        costs["random"] = np.exp(np.log(alone).mean(axis=1))
        costs |= {key: episodes.costs(*_pair(each[:, rows]))[0] for key, each in outcomes.items()}
        if (rivals := self.plan.study.costs.rival_oracle) and set(rivals) <= set(self._names):
            costs["rival"] = alone[:, list(map(self._names.index, rivals))].min(axis=1)
        relative = pd.DataFrame(costs).div(costs[ORACLE], axis=0)
        first = np.unique(episodes.pool, return_index=True)[1]
        groups = (self._functions if holdout == "instance" else self._families)[rows][first]
        picks, plans = np.full(len(rows), "", object), []
        for unit in (*self.all_units, self.final):
            if unit.holdout == holdout and (unit.scored & rows).any():
                result = json.loads(fits[unit.key]["result"])
                picks[unit.scored] = result["picks"]
                plans.append(result["parameters"]["plan"])
        spent, solved = outcomes[PLAN][:, rows]
        observations = self._labels[rows].drop(columns="suite").reset_index(drop=True)
        observations = observations.assign(
            function=self._functions[rows],
            pick=picks[rows],
            evaluations=spent.astype(int),
            solved=solved > 0,
        ).join(relative.iloc[episodes.pool].reset_index(drop=True))
        single = episodes.algorithms[best]
        return PlanTest(name, relative, groups, single, observations, tuple(plans))

    def _gathered(
        self, holdout: str, fits: Rows, what: str, *more: PlanFit
    ) -> tuple[Bools, Floats]:
        """The episodes that a holdout scores, and one kind of their stored outcomes (2, n)."""
        rows, outcomes = np.full(len(self.episodes), False), np.zeros((2, len(self.episodes)))
        for unit in (*self.all_units, *more):
            if unit.holdout == holdout and unit.scored.any():
                rows |= unit.scored
                outcomes[:, unit.scored] = json.loads(fits[unit.key]["result"])[what]
        return rows, outcomes

    def _held_out(self) -> Iterator[tuple[tuple[str, str], tuple[Bools, Bools]]]:
        """By holdout and fold, the episodes to train on and those to score."""
        holdouts, free = self.plan.study.validation.holdouts or design.HOLDOUTS, ~self._sealed
        training = list(dict.fromkeys(self._functions[free].tolist()))
        if "function" in holdouts and len(set(self._families[free])) >= design.FEWEST:
            for i, split in enumerate(family_splits(self._kin, training, self._kin, FOLDS), 1):
                name = split.scored[0] if len(split.scored) == 1 else f"fold-{i}"
                learn, score = (np.isin(self._functions, each) for each in split)
                yield ("function", name), (learn, score)
        sizes = pd.Series(self._members).where(free).groupby(self._families).transform("nunique")
        known = free & (sizes >= design.FEWEST).to_numpy()
        fold_of = np.unique(self._members, return_inverse=True)[1] % design.INSTANCE_FOLDS
        for fold in np.unique(fold_of[known]).tolist() if "instance" in holdouts else ():
            if (learn := free & (fold_of != fold)).any():
                yield ("instance", f"fold-{fold + 1}"), (learn, known & (fold_of == fold))

    def _episodes(self, rows: list[Row]) -> Episodes:
        plan, steps, labels = self.plan, self._steps, self._labels
        found = pd.DataFrame([dict(row["normalized"]) for row in rows], dtype=float)
        own = [
            [c for c in sorted(found.columns) if c.startswith(f"{step.name}.")] for step in steps
        ]
        free = ["dimension"] * (labels["dimension"].nunique() > 1)
        features = pd.concat([labels[free], *(found[columns] for columns in own)], axis=1)
        dimension, most = labels["dimension"].to_numpy(), design.budget(plan.study)
        budget = np.array([plan.budget(most, d) for d in dimension.tolist()], float)
        time, length = (self._column(name, self._names) for name in ("time", "evaluations"))
        traces = None
        # Under noise or constraints, a stored trace is not what a run would see.
        if all(unit.problem.plain for unit in self._units):
            traces = np.empty(time.shape, object)
            parts = (
                self._column(f"trace_{part}", self._names) for part in ("evaluations", "values")
            )
            for at, *trace in zip(np.ndindex(time.shape), *(p.flat for p in parts), strict=True):
                traces[at] = np.array(trace, float)
        # Training holds out what the study does. A few families say too little to go by.
        holdouts = {holdout for holdout, _ in self._splits}
        enough = len(set(self._families[~self._sealed])) >= FEWEST_GROUPS or len(holdouts) == 1
        groups = [pd.factorize(self._families)[0]] * ("function" in holdouts and enough)
        groups += [self._members] * ("instance" in holdouts)
        fees = [[dict(row["evaluations"])[step.name] for step in steps] for row in rows]
        return Episodes(
            tuple(self._names),
            tuple(step.name for step in steps),
            tuple(features.columns),
            optimizers=True,
            needs=np.eye(len(steps), dtype=bool),
            step_of=np.array([-1] * len(free) + [s for s, c in enumerate(own) for _ in c], int),
            time=time.astype(float),
            length=length.astype(float),
            budget=budget,
            unit=dimension.astype(float),
            problem=np.array(labels.groupby(PROBLEM, sort=False).ngroup(), int),
            folds=np.column_stack(groups),
            features=features.to_numpy(dtype=float),
            fees=np.array(fees, float),
            presolved=np.full((len(rows), len(steps)), np.inf),
            traces=traces,
        )

    def _column(self, name: str, algorithms: list[str]) -> Any:
        """One column of the stored runs, as episodes by algorithms."""
        wanted = [(*_episode(unit), each) for unit in self._units for each in algorithms]
        return self._runs[name].reindex(wanted).to_numpy().reshape(-1, len(algorithms))

    @cached_property
    def _auto(self) -> str | None:
        """The label under which the study itself ran plain `auto`, if it did so throughout."""
        study = self.plan.study
        for entry in study.settings:
            plain = (entry.name, entry.options, study.budget_of(entry)) == (
                AUTO,
                {},
                design.budget(study),
            )
            if plain and not np.isnan(self._column("time", [entry.shown])).any():
                return entry.shown
        return None

    def _fit(
        self, purpose: str, holdout: str, fold: str, training: Bools, scored: Bools,
        sample: one_pick.PickFit | None = None,
    ) -> PlanFit:  # fmt: skip
        study, settings = self.plan.study, self.recipe.settings
        members = {name: design.optimizers(study)[name] for name in self._names}
        notes = {"study": study.name, "target": study.target, "measure": "ert", "plan": True}
        notes["dimensions"] = sorted(set(self._labels["dimension"][training].tolist()))
        rows = digest(np.packbits([training, scored]).tobytes().hex())
        recipe = settings.to_record(), members, list(map(asdict, self._steps)), notes
        stem = self.plan.revisions["selector"], self.episodes.digest, purpose, holdout, fold, rows
        key = fingerprint("plan", *stem, recipe, sample and sample.key)
        given = self.episodes, training, scored, settings, self._steps, members, notes, sample
        return PlanFit(key, purpose, holdout, fold, *given)

    def _runs_of(
        self, name: str, label: str, fit: Row, rows: Bools
    ) -> dict[tuple[str, int], SelectorRun]:
        """Folds that arrive at the same plan share their runs, and so does the schedule."""
        plan, study, found = self.plan, self.plan.study, {}
        own = json.loads(fit["result"])["digest"]
        kinds = ("plan:auto",) if name == AUTO else ("optimizer:", "features:")
        parts = {k: v for k, v in plan.revisions.items() if k.startswith(kinds) or k == design.PLAN}
        code = {k: v for k, v in plan.code.items() if k.startswith(kinds)}
        stem = f"selector run {study.seed} {own} {fingerprint(parts)} {study.target!r}"
        for i in np.flatnonzero(rows).tolist():
            problem, n = self._units[i].problem, self._units[i].repetition
            budget = int(self.episodes.budget[i])
            key = digest(f"{stem} {plan.identity(problem)} {budget} {n}")
            given = study.seed, problem, n, own, budget, study.target, label, fit["model"]
            found[name, i] = SelectorRun(key, *given, study, code)
        return found


def _episode(unit: Any) -> tuple[Any, ...]:
    return (*unit.problem.columns.values(), unit.repetition)


def _pair(outcomes: Floats) -> tuple[Floats, Bools]:
    return outcomes[:1], outcomes[1:] > 0


def _relative_logs(episodes: Episodes, spent: Floats, solved: Bools) -> Floats:
    return np.asarray(np.log(episodes.costs(spent, solved)[0] / episodes.alone.min(axis=1)))

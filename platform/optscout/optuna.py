"""A sampler for Optuna: `optuna.create_study(sampler=OptscoutSampler())`.

The study is the search's journal. Every trial asks for a point, in the order of their numbers, and
notes before which trial it ended. So any process can replay the one search, and go on with it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from optscout.errors import InputError
from optscout.session.session import Session

try:
    from optuna import Study
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
    from optuna.samplers import BaseSampler, TPESampler
    from optuna.search_space import intersection_search_space
    from optuna.study import StudyDirection
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("optscout.optuna needs Optuna: pip install optuna") from error

Point = dict[str, Any]

_TRIALS_PER_PARAMETER = 100
_SEED, _ENDED = "optscout:seed", "optscout:ended"  # Notes among a trial's system attributes.
_SETTLED = 5  # A range that has changed is searched again once so many trials have had it.
_PATIENCE = 10  # A trial is given up once every other worker could have made so many more.


class OptscoutSampler(BaseSampler):
    """Searches the parameters that all complete trials share, as `minimize` does.

    Parameters
    ----------
    seed : int, optional
        A study keeps the seed of the first such sampler that it had.
    n_trials : int, optional
        The trials to plan for; 100 for each parameter by default. A study may run more or fewer.
    method, batch_size
        As for `minimize`.
    independent_sampler : optuna.samplers.BaseSampler, optional
        Samples until a trial is complete, and then conditional parameters; TPE by default.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        n_trials: int | None = None,
        method: str = "auto",
        batch_size: int = 1,
        independent_sampler: BaseSampler | None = None,
    ) -> None:
        self._n_trials = n_trials
        self._options: dict[str, Any] = {"method": method, "batch_size": batch_size}
        Session([(0, 1)], 1 if n_trials is None else n_trials, seed=seed, **self._options).close()
        self._seed = int(np.random.default_rng(seed).integers(2**32))
        self._independent = independent_sampler or TPESampler(seed=self._seed)
        self._own_independent = independent_sampler is None
        self._lock = Lock()
        self._search: _Search | None = None

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        _check_objectives(study)
        complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return {
            name: d
            for name, d in intersection_search_space(complete[-_SETTLED:]).items()
            if not d.single() and all(name in each.params for each in complete)
        }

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        fixed = _fixed(trial, search_space)
        if not (space := {name: d for name, d in search_space.items() if name not in fixed}):
            return {}
        with self._lock:
            trials = study.get_trials(deepcopy=False)
            complete = [each for each in trials if each.state == TrialState.COMPLETE]
            seeds = (each.system_attrs[_SEED] for each in trials if _SEED in each.system_attrs)
            question = _Question(
                study.study_name,
                -1 if study.direction == StudyDirection.MAXIMIZE else 1,
                space,
                fixed,
                sorted({name for each in complete for name in each.constraints}),
                next(seeds, self._seed),
            )
            events, search = _events(trials, search_space, fixed), self._search
            if not (search and search.question == question and search.agrees_with(events)):
                budget = self._n_trials or _TRIALS_PER_PARAMETER * len(space)
                self._search = search = _Search(question, budget, self._options)
            point = search.point_for(trial.number, events, {each.number: each for each in trials})
        if not point:  # Every point has been tried, or no trial is complete and feasible.
            return {n: self.sample_independent(study, trial, n, d) for n, d in space.items()}
        return {name: _outward(space[name], value) for name, value in point.items()}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        _check_objectives(study)
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        study._storage.set_trial_system_attr(trial._trial_id, _SEED, self._seed)
        if self._own_independent:  # Or samplers that were made with one seed would draw alike.
            seed = np.random.default_rng([self._seed, trial.number]).integers(2**32)
            self._independent = TPESampler(seed=int(seed), multivariate=False)
        self._independent.before_trial(study, trial)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._independent.after_trial(study, trial, state, values)
        value = values[0] if values and math.isfinite(values[0]) else None
        with self._lock:  # Or another thread could ask between the count and the note.
            begun = [each.number for each in study.get_trials(deepcopy=False) if _asks(each)]
            note = [max([trial.number, *begun]) + 1, value, state == TrialState.COMPLETE]
            study._storage.set_trial_system_attr(trial._trial_id, _ENDED, note)

    def reseed_rng(self) -> None:
        """Workers share one search, which hands out no point twice."""
        self._independent.reseed_rng()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_search": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())


class _Question(NamedTuple):
    """Enqueued trials that fix the same parameters have a search of their own, for the others."""

    study: str
    sign: int
    space: dict[str, BaseDistribution]
    fixed: dict[str, Any]
    constraints: list[str]
    seed: int


class _Event(NamedTuple):
    """Trial `number` asks, or ends. Those that end before a trial are told before it asks."""

    before: int
    asks: bool
    number: int


@dataclass
class _Search:
    """A session that follows from the events alone. It starts anew when it has no point to give."""

    question: _Question
    budget: int
    options: dict[str, Any]
    session: Session | None = None
    replayed: list[_Event] = field(default_factory=list)
    given: dict[int, Point] = field(default_factory=dict)
    under_way: dict[int, Point] = field(default_factory=dict)
    unused: list[Point] = field(default_factory=list)  # Handed to trials that took other values.
    points: list[Point] = field(default_factory=list)
    outputs: list[dict[str, float]] = field(default_factory=list)
    complete: list[dict[str, float]] = field(default_factory=list)
    best: float = math.inf
    exhausted: bool = False

    def agrees_with(self, events: list[_Event]) -> bool:
        return events[: len(self.replayed)] == self.replayed

    def point_for(self, number: int, events: list[_Event], trials: dict[int, FrozenTrial]) -> Point:
        for event in events[len(self.replayed) :]:
            if event.before > number:
                break
            if not event.asks:
                self._tell(trials[event.number])
            elif self.complete and (point := self._ask(event.number)):
                self.given[event.number] = self.under_way[event.number] = point
            self.replayed.append(event)
        return self.given.get(number, {})

    def _ask(self, number: int) -> Point | None:
        if self.best == math.inf and number % 2:
            return None  # A constraint that is a count or a flag shows no way to where it holds.
        if lost := [n for n in self.under_way if number - n > _PATIENCE * len(self.under_way)]:
            for each in lost:  # Its worker was killed, or is slow. The search must not wait.
                del self.under_way[each]
            self.session = None
        while not self.exhausted:
            fresh, self.session = self.session is None, self.session or self._begin(number)
            while self.unused or self.session.room:
                point = self.unused.pop() if self.unused else self.session.ask()
                if point not in self.under_way.values():
                    return point
            self.session, self.exhausted = None, fresh
        return None

    def _begin(self, number: int) -> Session:
        question, self.unused = self.question, []
        left = self.budget - number if number < self.budget else self.budget
        return Session(
            {name: _parameter(d) for name, d in question.space.items()},
            left + len(self.under_way),
            seed=np.random.default_rng([question.seed, number]),
            data=(self.points, self.outputs),
            objective="value",
            limits={f"constraint {name}": (None, 0) for name in question.constraints},
            **self.options,
        )

    def _tell(self, trial: FrozenTrial) -> None:
        space, asked = self.question.space, self.under_way.pop(trial.number, None)
        taken = {n: _inward(d, trial.params[n]) for n, d in space.items() if _has(trial, n, d)}
        # A trial may end before it has all its parameters, and machines round differently.
        followed = asked is not None and all(
            math.isclose(taken.get(name, math.nan), asked[name], rel_tol=1e-12)
            for name in space.keys() & trial.params.keys()
        )
        if asked is not None and not followed and asked not in self.unused + self.points:
            self.unused.append(asked)
        point = asked if asked is not None and followed else taken
        if len(point) < len(space):
            return
        outputs = self._outputs(trial)
        self.unused = [each for each in self.unused if each != point]
        self.points.append(point)
        self.outputs.append(outputs)
        value, *constraints = outputs.values()
        if value < self.best and all(each <= 0 for each in constraints):
            self.best = value
            self.session = self.session if followed else None  # A new one starts from here.
        if self.session is not None:
            self.session.tell(point, outputs)

    def _outputs(self, trial: FrozenTrial) -> dict[str, float]:
        """A pruned trial's last report is not its value, so it counts as no better than most."""
        usual = None, trial.value, trial.state == TrialState.COMPLETE
        _, value, complete = trial.system_attrs.get(_ENDED, usual)
        set_ = {f"constraint {name}": each for name, each in trial.constraints.items()}
        outputs = {"value": math.nan if value is None else self.question.sign * value}
        outputs |= {(key := f"constraint {n}"): set_.get(key, 0) for n in self.question.constraints}
        if not all(map(math.isfinite, outputs.values())) or not (complete or self.complete):
            return dict.fromkeys(outputs, math.nan)
        if complete:
            self.complete.append(outputs)
            return outputs
        medians = {key: float(np.median([each[key] for each in self.complete])) for key in outputs}
        medians["value"] = max(medians["value"], outputs["value"])
        return {key: set_.get(key, median) for key, median in medians.items()}


def _events(
    trials: list[FrozenTrial], space: dict[str, BaseDistribution], fixed: dict[str, Any]
) -> list[_Event]:
    events = []
    for trial in trials:
        notes, number = trial.system_attrs, trial.number
        if asks := _asks(trial) and _fixed(trial, space) == fixed:
            events.append(_Event(number, True, number))
        if asks or all(trial.params.get(name) == value for name, value in fixed.items()):
            if _ENDED in notes:
                events.append(_Event(notes[_ENDED][0], False, number))
            elif trial.state.is_finished() and _SEED not in notes:  # Added, or another sampler's.
                events.append(_Event(number + 1, False, number))
    return sorted(events)


def _asks(trial: FrozenTrial) -> bool:
    """Whether it is this sampler's, or so new that it may turn out to be."""
    return _SEED in trial.system_attrs or (trial.state == TrialState.RUNNING and not trial.params)


def _fixed(trial: FrozenTrial, space: dict[str, BaseDistribution]) -> dict[str, Any]:
    return {n: v for n, v in trial.system_attrs.get("fixed_params", {}).items() if n in space}


def _check_objectives(study: Study) -> None:
    if len(study.directions) > 1:
        raise InputError("OptscoutSampler takes one objective")


def _has(trial: FrozenTrial, name: str, d: BaseDistribution) -> bool:
    """An enqueued value, or one from before the range was changed, may lie outside it."""
    return name in trial.params and d._contains(d.to_internal_repr(trial.params[name]))


def _parameter(d: Any) -> dict[str, Any]:
    if isinstance(d, CategoricalDistribution):
        return {"choices": sorted({_inward(d, each) for each in d.choices})}  # False is 0 there.
    ends = _inward(d, d.low), _inward(d, d.high)
    return {"bounds": ends, "log": d.log, "integer": d.step is not None}


def _inward(d: Any, value: Any) -> float:
    """A choice becomes its position, and a parameter with a step the steps from its low end."""
    if isinstance(d, CategoricalDistribution):
        return int(d.to_internal_repr(value))
    return float(value if d.step is None or d.log else round((value - d.low) / d.step))


def _outward(d: Any, x: float) -> Any:
    if isinstance(d, CategoricalDistribution):
        return d.choices[int(x)]
    if isinstance(d, IntDistribution):
        return int(x) if d.log else d.low + int(x) * d.step
    return x if d.step is None else float(min(d.low + x * d.step, d.high))

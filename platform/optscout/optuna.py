"""A sampler for Optuna: `optuna.create_study(sampler=OptscoutSampler())`."""

import math
from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from optscout.arrays import Floats
from optscout.errors import InputError, OptscoutError
from optscout.session import arguments
from optscout.session.session import Session

try:
    from optuna import Study
    from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
    from optuna.samplers import BaseSampler, TPESampler
    from optuna.search_space import intersection_search_space
    from optuna.study import StudyDirection
    from optuna.trial import FrozenTrial, TrialState
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("optscout.optuna needs Optuna: pip install optuna") from error

Numeric = FloatDistribution | IntDistribution

_TRIALS_PER_PARAMETER = 100


class OptscoutSampler(BaseSampler):
    """Searches the float and integer parameters that all complete trials share, as `minimize` does.

    Parameters
    ----------
    seed : int, optional
    n_trials : int, optional
        The trials to plan for; 100 for each parameter by default. A study may run more or fewer.
    method, batch_size
        As for `minimize`. Set `batch_size` to `n_jobs`.
    independent_sampler : optuna.samplers.BaseSampler, optional
        Samples the first trial, and categorical and conditional parameters; TPE by default.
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
        arguments.method(method, None, arguments.count("batch_size", batch_size))
        self._entropy = int(arguments.generator(seed).integers(2**32))
        self._n_trials = None if n_trials is None else arguments.count("n_trials", n_trials)
        self._options: dict[str, Any] = {"method": method, "batch_size": batch_size}
        self._independent = independent_sampler or TPESampler(seed=self._entropy)
        self._lock = Lock()
        self._search: _Search | None = None

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        _check_objectives(study)
        shared = intersection_search_space(study.get_trials(deepcopy=False))
        return {n: d for n, d in shared.items() if isinstance(d, Numeric) and not d.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        space = {name: d for name, d in search_space.items() if isinstance(d, Numeric)}
        if not space:
            return {}
        with self._lock:
            search = self._search
            if search is None or not search.follows(study, space):
                if search is not None:
                    search.session.close()
                budget = self._n_trials or _TRIALS_PER_PARAMETER * len(space)
                budget -= trial.number if trial.number < budget else 0
                seed = np.random.default_rng([self._entropy, trial.number])
                self._search = search = _Search(study, space, budget, seed=seed, **self._options)
            return search.ask(trial.number)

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
        self._independent.before_trial(study, trial)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._independent.after_trial(study, trial, state, values)

    def reseed_rng(self) -> None:
        """Threads share one search, which never hands out a point twice."""
        self._independent.reseed_rng()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_search": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())


class _Search:
    """A session on one search space. It reads values from the study, where all trials end up."""

    def __init__(
        self, study: Study, space: dict[str, Numeric], budget: int, **options: Any
    ) -> None:
        self._study, self._space = (study.study_name, study.direction), space
        self._sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        self._read: set[int] = set()
        self._complete: list[float] = []
        self._asked: dict[int, Floats] = {}
        self._unused: list[Floats] = []  # Those that an enqueued trial's values displaced.
        known = [(x, y) for _, x, y in self._news(study) if x is not None]
        ends = [[_inward(d, d.low), _inward(d, d.high)] for d in space.values()]
        self.session = Session(
            Bounds(*np.transpose(ends)),
            budget,
            integrality=[d.step is not None for d in space.values()],
            log_scale=[d.log for d in space.values()],
            data=([x for x, _ in known], [y for _, y in known]) if known else None,
            **options,
        )

    def follows(self, study: Study, space: dict[str, Numeric]) -> bool:
        """Tell what has finished, and say whether this search is still the one to go on with."""
        if (study.study_name, study.direction) != self._study or space != self._space:
            return False
        best = min(self._complete, default=math.inf)
        for trial, x, value in self._news(study):
            if (asked := self._asked.pop(trial.number, None)) is not None:
                if all(trial.params.get(n, v) == v for n, v in self._params(asked).items()):
                    self.session.tell(asked, value)
                    continue
                self._unused.append(asked)
            if x is not None:
                if value < best:  # Only a new search would learn from it.
                    return False
                self.session.tell(x, value)
        return bool(self._unused or self.session.room)

    def ask(self, number: int) -> dict[str, Any]:
        """A trial's parameters, or none if no point is left."""
        try:
            x = self._unused.pop() if self._unused else self.session.ask()
        except OptscoutError:
            if self.session.room:
                raise
            return {}
        self._asked[number] = x
        return self._params(x)

    def _news(self, study: Study) -> list[tuple[FrozenTrial, Floats | None, float]]:
        """The trials that have finished since the last call, with their points and values."""
        news = []
        for trial in study.get_trials(deepcopy=False):
            if trial.state.is_finished() and trial.number not in self._read:
                self._read.add(trial.number)
                news.append((trial, self._point(trial), self._value(trial)))
        return news

    def _point(self, trial: FrozenTrial) -> Floats | None:
        for name, d in self._space.items():
            if trial.distributions.get(name) != d or not d.low <= trial.params[name] <= d.high:
                return None
        return np.array([_inward(d, trial.params[name]) for name, d in self._space.items()])

    def _value(self, trial: FrozenTrial) -> float:
        """A pruned trial's last report is not its value, so it counts as no better than most."""
        if trial.value is None or not math.isfinite(value := self._sign * trial.value):
            return math.nan
        if trial.state == TrialState.COMPLETE:
            self._complete.append(value)
            return value
        return max(value, float(np.median(self._complete))) if self._complete else math.nan

    def _params(self, x: Floats) -> dict[str, Any]:
        pairs = zip(self._space.items(), x.tolist(), strict=True)
        return {name: _outward(d, value) for (name, d), value in pairs}


def _check_objectives(study: Study) -> None:
    if len(study.directions) > 1:
        raise InputError("OptscoutSampler takes one objective")


def _inward(d: Numeric, value: float) -> float:
    """A parameter with a step becomes the number of steps from its low end."""
    return float(value if d.step is None or d.log else round((value - d.low) / d.step))


def _outward(d: Numeric, x: float) -> float:
    if isinstance(d, IntDistribution):
        return int(x) if d.log else d.low + int(x) * d.step
    return x if d.step is None else min(d.low + x * d.step, d.high)

"""The race: in each round, some settings meet on the same new tasks.

A task is a problem with a seed. The leader runs each task a round ahead, so that the others can be
cut short by its time. Afterwards a model drops the settings that are unlikely to beat the leader,
and fills their seats with new ones. The rounds follow from the seed and the results alone, and
not from how many runs are allowed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from optscout.arrays import Floats, Ints
from optscout.problems.problem import span
from optscout.study.experiments.tuning.model import Model, Results
from optscout.study.experiments.tuning.parameters import Parameters, Setting
from optscout.study.units import Row
from optscout.study.units.run import CRASHED

SLACK = 3  # A run is cut short at so many times the leader's evaluations.
GROWTH = 6  # A round has at least a sixth as many runs as all before it.
_MOST_DECADES = 18  # A run that ends further from the target, or with no value, counts as this.


class Trace(NamedTuple):
    """A run's improvements, and its problem's optimum and start value, or NaN."""

    times: Floats
    values: Floats
    optimum: float
    start_value: float = math.nan


def trace_of(row: Row) -> Trace | None:
    """That of a stored run, or None if it crashed."""
    if row["stop_reason"].startswith(CRASHED):
        return None
    columns = ("trace_evaluations", "trace_values", "optimum", "start_value")
    times, values, optimum, start = (np.array(row[name], dtype=float) for name in columns)
    return Trace(times, values, float(optimum), float(start))


@dataclass(frozen=True)
class Measure:
    """The study's `costs.measure` and `target`, applied to single runs."""

    name: str
    target: float

    def log_cost(self, trace: Trace, budget: int, cap: float = math.inf) -> float:
        """The logarithm of the cost of a run, which may have been cut short at `cap`.

        Under the ERT and SP1, a miss costs twice the evaluations allowed, and as many again for
        each decade left to the target. So a race can rank settings that solve nothing yet.
        """
        gaps, worst = _gaps(trace), self.target * 10.0**_MOST_DECADES
        last = min(max(gaps[-1], self.target), worst) if len(gaps) else worst
        if self.name == "fixed-budget":
            return math.log(last)
        if self.name == "ecdf-area":
            from optscout.performance.runs import targets_down_to

            targets = targets_down_to(self.target)
            if not math.isnan(trace.start_value):  # The start meets a relative target of 1.
                targets = targets[(targets < 1) | (targets == targets[-1])]
            times = np.append(trace.times, min(budget, 2 * cap))
            return float(np.log(times[np.searchsorted(-gaps, -targets)]).mean())
        if last > self.target:
            return math.log(min(budget, cap) * (2 + math.log10(last / self.target)))
        return math.log(self.time(trace))

    def time(self, trace: Trace) -> float:
        """When the run reached the target. Infinite if it did not, or if that cannot be known."""
        return float(min(trace.times[_gaps(trace) <= self.target], default=math.inf))


def _gaps(trace: Trace) -> Floats:
    with np.errstate(over="ignore"):
        return (trace.values - trace.optimum) / span(trace.start_value, trace.optimum)


class Task(NamedTuple):
    """A training problem and its function, by their places, and which of its seeds."""

    problem: int
    function: int
    repetition: int


class Entry(NamedTuple):
    """A run to make, of the race's setting at this place. It ends after `cap` evaluations."""

    setting: int
    task: Task
    cap: int


@dataclass
class Round:
    """Each setting's runs on `tasks`, with None for a crash. `pilot` is the one that runs ahead."""

    tasks: list[Task]
    pilot: int
    caps: list[int]
    traces: dict[int, list[Trace | None]] = field(default_factory=dict)
    costs: Floats = field(default_factory=lambda: np.empty(0))  # (settings, tasks)


@dataclass
class Race:
    """Tunes one optimizer. Setting 0 is its default, which need not lie within `parameters`.

    Attributes
    ----------
    functions, budgets : sequence of int
        For each training problem, its function's number from 0, and a run's evaluations.
    members : int
        The settings wanted. The rounds take turns to improve each on those before it.
    leaders : list of int
        The best settings so far: fewer than `members` if no other would add anything.
    """

    parameters: Parameters
    default: Setting
    functions: Sequence[int]
    budgets: Sequence[int]
    measure: Measure
    seed: int
    members: int = 1
    least_round: int = 16

    def __post_init__(self) -> None:
        point, self.default_inside = self.parameters.nearest(self.default)
        self.points = point[None]
        self.rounds: list[Round] = []
        self.leaders, self.crashed, self.runs = [0], set[int](), 0
        self.model: Model | None = None
        self._rng, self._tasks = np.random.default_rng(self.seed), self._deal()
        self._shares = np.bincount(self.functions) / len(self.functions)
        self._lowest = np.full(len(self.functions), np.inf)
        space = self.parameters.space
        widths = [len(space.choices.get(i, [0])) for i in range(len(space.names))]
        self._owners = np.append(np.repeat(np.arange(len(widths)), widths), len(widths))

    def setting(self, place: int) -> Setting:
        return self.parameters.setting(self.points[place])

    def run(
        self, execute: Callable[[list[Entry]], list[Trace | None]], runs: int
    ) -> Iterator[None]:
        """Make at most so many runs, and pause after each round."""
        current: Round | None = None
        seated: list[int] = []
        for turn in count():
            size = max(self.least_round, self.runs // GROWTH)
            seats = min(max(8, math.isqrt(2 * size)), 32)
            if current:
                seated = self._seat(current.pilot, seats, (turn - 1) % self.members)
            tasks = list(islice(self._tasks, max(2, size // seats)))
            pilot = self.leaders[min(turn % self.members, len(self.leaders) - 1)]
            coming = Round(tasks, pilot, [self.budgets[task.problem] for task in tasks])
            heats = [(current, setting) for setting in seated if current] + [(coming, pilot)]
            ends = np.cumsum([len(each.tasks) for each, _ in heats])
            taken = heats[: np.searchsorted(ends, runs - self.runs, "right")]
            entries = [
                Entry(setting, *pair)
                for each, setting in taken
                for pair in zip(each.tasks, each.caps, strict=True)
            ]
            traces, self.runs = iter(execute(entries)), self.runs + len(entries)
            for each, setting in taken:
                each.traces[setting] = list(islice(traces, len(each.tasks)))
                if any(trace is None for trace in each.traces[setting]):
                    self.crashed.add(setting)
            if current and len(current.traces) > 1:
                self.rounds.append(current)
                self._learn()
                yield
            if len(taken) < len(heats) or (current and not seated):
                return
            for i, trace in enumerate(coming.traces[pilot]):
                if trace and self.measure.name != "fixed-budget":
                    allowed = SLACK * max(self.measure.time(trace), 10)
                    coming.caps[i] = int(min(allowed, coming.caps[i]))
            current = coming

    def costs(self) -> Floats:
        """Each setting's cost by the last model, as a multiple of the default's."""
        logs = self.model.mean(self.known) if self.model else np.zeros(len(self.points))
        return np.asarray(np.exp(logs - logs[0]))

    def effects(self) -> list[dict[str, Any]]:
        """By the model, the factors by which each `parameter` changes the cost.

        `anywhere` is the root mean square, on the log scale, of drawing it anew in a random
        setting, and `reset` is that of giving the leader the default's value. That is None if the
        default has none within the range.
        """
        if self.model is None:
            return []
        parameters, best, found = self.parameters, self.points[self.leaders[:1]], []
        # With the bowl, a parameter that does nothing would seem to matter.
        model = Model(self.known, self._owners, self._results, bowl=0)
        draws = np.random.default_rng(0).random((2, 500, self.points.shape[1]))
        points, others = map(parameters.values, draws)
        default = parameters.space.shown(self.points[0])
        for i, name in enumerate(parameters.names):
            before, after = np.vstack([best, points]), np.vstack([best, points])
            after[:, i] = np.append(self.points[0, i], others[:, i])
            change = model.mean(self.features(after)) - model.mean(self.features(before))
            reset = math.exp(change[0]) if self.default.get(name) == default[name] else None
            anywhere = math.exp(np.sqrt(np.mean(change[1:] ** 2)))
            values = {"default": self.default.get(name), "anywhere": anywhere, "reset": reset}
            found.append({"parameter": name} | values)
        return sorted(found, key=lambda effect: -effect["anywhere"])

    def features(self, points: Floats) -> Floats:
        """Shares, with a column for each category, and a last one that marks an odd default."""
        shares, choices = self.parameters.shares(points), self.parameters.space.choices
        active = self.parameters.active(points)
        columns = [
            0.5 * (points[:, [i]] == np.arange(len(choices[i]))) * active[:, [i]]
            if i in choices
            else shares[:, [i]]
            for i in range(points.shape[1])
        ]
        return np.hstack([*columns, np.zeros((len(points), 1))])

    @property
    def known(self) -> Floats:
        """The features of the settings so far."""
        features = self.features(self.points)
        features[0, -1] = not self.default_inside
        return features

    def _deal(self) -> Iterator[Task]:
        """Every problem once before any comes again, and the functions in turn."""
        rng, functions = self._rng.spawn(1)[0], np.array(self.functions)
        for repetition in count(1):
            order = rng.permutation(len(functions))
            hands: dict[int, list[int]] = {}
            for problem in order.tolist():
                hands.setdefault(self.functions[problem], []).append(problem)
            for problems in zip_longest(*hands.values()):
                yield from (
                    Task(p, self.functions[p], repetition) for p in problems if p is not None
                )

    def _learn(self) -> None:
        """Score the last round, fit the model, and find the leaders."""
        last, before = self.rounds[-1], self._lowest.copy()
        for traces in last.traces.values():
            for task, trace in zip(last.tasks, traces, strict=True):
                if trace and math.isnan(trace.optimum) and len(trace.values):
                    self._lowest[task.problem] = min(self._lowest[task.problem], trace.values[-1])
        moved = self._lowest < before  # Where the optimum is unknown, the best value stands in.
        rows = []
        for place, each in enumerate(self.rounds):
            if each is last or any(moved[task.problem] for task in each.tasks):
                each.costs = self._costs(each)
            functions = [task.function for task in each.tasks]
            mix = np.bincount(functions, minlength=len(self._shares)) / len(functions)
            for setting, costs in zip(each.traces, each.costs, strict=True):
                rows.append((setting, place, len(costs), mix - self._shares, costs.mean()))
        known = self.known
        self._results = Results(*map(np.array, zip(*rows, strict=True)))
        self.model = Model(known, self._owners, self._results)
        raced = np.array(sorted({0} | {row[0] for row in rows} - self.crashed))
        doubt = 0.5 * _doubts(self.model.covariance(known[raced]), self.model.mean(known[raced]))
        self.leaders = []
        while len(self.leaders) < self.members:
            scores = self._scores(known[raced], len(self.leaders))
            # A complement must help on some function, or its score is no guide.
            scores = (
                np.where(scores < 0, scores + doubt / 2, np.inf) if self.leaders else scores + doubt
            )
            scores[0] -= 1e-3  # The default wins a tie.
            scores[np.isin(raced, self.leaders)] = np.inf
            if scores.min() == np.inf:
                return
            self.leaders.append(int(raced[scores.argmin()]))

    def _costs(self, played: Round) -> Floats:
        """A crash counts as a little worse than the task's worst run."""
        costs = np.full((len(played.traces), len(played.tasks)), np.nan)
        for row, traces in zip(costs, played.traces.values(), strict=True):
            for i, (task, trace) in enumerate(zip(played.tasks, traces, strict=True)):
                if trace and math.isnan(trace.optimum):
                    trace = trace._replace(optimum=self._lowest[task.problem])
                if trace:
                    row[i] = self.measure.log_cost(
                        trace, self.budgets[task.problem], played.caps[i]
                    )
        return np.where(np.isnan(costs), np.nan_to_num(np.fmax.reduce(costs)) + 0.5, costs)

    def _scores(self, x: Floats, member: int) -> Floats:
        """Predicted log costs or, for a later member, what each saves beside those before it.

        That is Hydra's score (Xu, Hoos and Leyton-Brown, 2010), with the model's cost on each
        function in place of single runs, of which the luckier would always seem to complement.
        """
        assert self.model is not None
        if not member:
            return self.model.mean(x)
        known, results = self.known, dict[int, dict[int, list[float]]]()
        for each in self.rounds:
            for setting, costs in zip(each.traces, each.costs.tolist(), strict=True):
                for task, cost in zip(each.tasks, costs, strict=True):
                    results.setdefault(task.function, {}).setdefault(setting, []).append(cost)
        x = np.vstack([x, known[self.leaders[:member]]])
        overall, scores = self.model.mean(x), np.zeros(len(x) - member)
        for function, ran in results.items():
            runs, sums = np.array([(len(costs), sum(costs)) for costs in ran.values()]).T
            costs = overall + self.model.on_function(x, known[list(ran)], runs, sums / runs)
            scores += self._shares[function] * np.minimum(
                costs[:-member] - costs[-member:].min(), 0
            )
        return scores

    def _seat(self, pilot: int, seats: int, member: int) -> list[int]:
        """Who joins the pilot: the leader, those that may still beat it, and newcomers."""
        member = min(member, len(self.leaders))
        seated = [pilot, *self.leaders[member : member + 1]]
        drawn, places = self._candidates(member, seats)
        if self.model is None:
            return self._enter(drawn[places < 0][: 2 * seats - 1])
        known = self.known
        alive = [i for i in range(len(known)) if i not in self.crashed]
        scores = self._scores(np.vstack([known[alive], self.features(drawn)]), member)
        scores, promise = scores[: len(alive)], scores[len(alive) :]
        hopes = scores - _doubts(self.model.covariance(known[alive]), scores)
        rivals = [alive[i] for i in np.argsort(hopes) if hopes[i] <= scores.min() + 1e-9]
        seated = list(dict.fromkeys([*seated, *rivals]))[: 3 * seats // 8]

        if (places < 0).any():
            # A dropped setting may come back, since it can be the only one of its kind.
            best = np.argsort(promise, kind="stable")
            best = best[~np.isin(places[best], [*seated, *self.crashed])]
            pool = np.r_[best[:40], best[40 :: max(1, len(best) // 80)]]
            x = np.vstack([self.features(drawn[pool]), known[alive][scores.argmin()]])
            covariance = self.model.covariance(x)
            spread = np.linalg.cholesky(covariance + 1e-8 * self.model.unit**2 * np.eye(len(x)))
            promise, chosen = promise[pool], []
            for draw in range(min(seats - len(seated), len(pool))):  # Thompson sampling.
                luck = (spread @ self._rng.standard_normal(len(x)))[:-1] * (draw > 0)
                chosen.append((promise + luck).argmin())
                promise[chosen[-1]] = np.inf
            for i in pool[chosen]:
                seated += self._enter(drawn[[i]]) if places[i] < 0 else [int(places[i])]
        else:  # All settings have been tried.
            runners_up = [alive[i] for i in np.argsort(hopes)[:2]]
            seated = list(dict.fromkeys([*seated, *rivals, *runners_up]))[:seats]
        return seated[1:]

    def _candidates(self, member: int, seats: int) -> tuple[Floats, Ints]:
        """Distinct settings, anywhere and near the leader, with their places, or -1 if new."""
        parameters, rng, d = self.parameters, self._rng, self.points.shape[1]
        shares = rng.random((500, d))
        if self.model is None:  # A Latin hypercube comes first.
            strata = rng.permuted(np.tile(np.arange(2 * seats - 1), (d, 1)), axis=1).T
            shares[: len(strata)] = (strata + shares[: len(strata)]) / len(strata)
        else:
            centre = parameters.shares(
                self.points[[self.leaders[min(member, len(self.leaders) - 1)]]]
            )
            steps = rng.choice([0.05, 0.1, 0.25], (350, 1)) * rng.standard_normal((350, d))
            anew = rng.random((350, d)) < np.where(parameters.space.discrete, 0.7, 0.3) / d
            shares[:350] = np.where(anew, shares[:350], centre + steps)
        points = parameters.values(shares)
        features = self.features(points)
        first = np.sort(np.unique(features, axis=0, return_index=True)[1])
        places = {row.tobytes(): place for place, row in enumerate(self.known)}
        return points[first], np.array([places.get(row.tobytes(), -1) for row in features[first]])

    def _enter(self, points: Floats) -> list[int]:
        self.points = np.vstack([self.points, points])
        return list(range(len(self.points) - len(points), len(self.points)))


def _doubts(covariance: Floats, scores: Floats) -> Floats:
    """The standard error of each setting's distance from the mean of the best few."""
    best: Ints = np.argsort(scores)[:5]
    variances = covariance.diagonal() - 2 * covariance[:, best].mean(axis=1)
    return np.asarray(np.sqrt(np.maximum(variances + covariance[np.ix_(best, best)].mean(), 0)))

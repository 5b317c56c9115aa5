"""Carrying out a selector's plan. The objective counts every evaluation, the features' too."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optscout.arrays import Floats
from optscout.catalog import KINDS, build
from optscout.errors import InputError
from optscout.features.catalog import GROUPS
from optscout.optimizers.base import Optimizer
from optscout.problems.objective import Objective, RunEnded
from optscout.selection.probes import progress
from optscout.selection.selector import Selector, Turn

Streams = Callable[[str], np.random.Generator]  # By the name of an optimizer or a step.

_FIRST, _NEXT = "the plan opens with it", "the plan gives it the next turn"
_PICK = "it is the pick: problems that looked like this one cost least with it"
_SECOND = "it is the second choice, and the pick has had its share"
_LEFT = "it is the most promising that has not given up"


def run(selector: Selector, objective: Objective, streams: Streams) -> str:
    """Take the turns in order. An optimizer that gets another goes on where it was paused.

    Optimizers share no points. Starting from the best so far did no better, and it would make
    training's replays inexact.
    """
    optimizers, own = _parts(selector, objective)
    d, lanes = objective.dimension, {}
    for label in optimizers:
        member = selector.members[label]
        limit = math.ceil(member.limit * d) if member.limit else math.inf
        lanes[label] = _Lane(objective, streams(member.name), limit)

    features, ranking = {"dimension": float(d)}, list(selector.algorithms)
    turns, again, reason = deque(selector.turns), Turn(ranker=selector.turns[-1].ranker), _FIRST
    while (ended := {label for label, lane in lanes.items() if lane.ended}) != lanes.keys():
        turn = turns.popleft() if turns else again
        for step in turn.steps:
            objective.announce(step.name, f"the plan makes {step}, to pick by")
            features |= step.measure(objective.batch, objective.box, streams(step.name), own)
        if turn.ranker is not None:
            traces = {label: (lane.times, lane.values) for label, lane in lanes.items()}
            fared = progress(traces, {label: lane.spent for label, lane in lanes.items()})
            ranker, reason = selector.rankers[turn.ranker], _PICK
            order = ranker.order(features | fared, ended)
            if ranker.endings:
                turns, again = deque(ranker.endings[order[0]]), Turn()
                continue
            ranking = [ranker.algorithms[j] for j in order]
        left = lanes.keys() - ended
        waiting = (name for name in (*ranking[turn.rank :], *ranking, *lanes) if name in left)
        if (label := turn.algorithm or next(waiting)) in ended:
            continue
        objective.announce(label, _LEFT if turn is again else reason)
        reason = _SECOND if reason == _PICK else _NEXT
        lanes[label].advance(optimizers[label], turn.length * d)
    return "every optimizer gave up"


def _parts(selector: Selector, objective: Objective) -> tuple[dict[str, Optimizer], dict[str, Any]]:
    """Its optimizers and the user's features. What is missing is named before any evaluation.

    One that has no turn, and would only follow when the others give up, is left out if need be.
    """
    if not selector.members:
        raise InputError(
            "this selector ranks algorithms by a table of features, and cannot run them; "
            "use its `schedules` or `predict`"
        )
    code, optimizers, missing = selector.code, dict[str, Optimizer](), dict[str, str]()
    needed = _in_turns(selector)
    for label, (name, options, _) in selector.members.items():
        short = name.rpartition(":")[2]
        if (mine := code.get(label) or code.get(name) or code.get(short)) is not None:
            # A credential was masked when the selector was saved, so the function must bring it.
            known = {key: value for key, value in options.items() if "***" not in repr(value)}
            optimizers[label] = partial(_afresh, mine, known)
        elif name not in KINDS:
            missing |= {short: "optimizer"} if label in needed else {}
        elif (built := build(name, options)).takes_constraints or not objective.constrained:
            optimizers[label] = built
        elif label in needed:
            raise InputError(f"this selector runs {label}, which cannot take constraints")
    groups = (group for turn in selector.turns for step in turn.steps for group in step.groups)
    own = {group: code.get(group) for group in groups if group not in GROUPS}
    if missing := missing | {name: "features" for name, mine in own.items() if mine is None}:
        raise InputError(
            "this selector needs your own "
            + " and ".join(f"{kind} {name!r}" for name, kind in missing.items())
            + ", and its file holds no code; "
            + f"use load_selector(path, {{{min(missing)!r}: function}})"
        )
    return optimizers, own


def _in_turns(selector: Selector) -> set[str]:
    """The optimizers that a turn names or may pick."""
    found: set[str] = set()
    for turn in selector.turns:
        endings = () if turn.ranker is None else selector.rankers[turn.ranker].endings
        for each in chain.from_iterable(endings) if endings else [turn]:
            found.update([each.algorithm] if each.algorithm else selector.members)
    return found


def _afresh(optimizer: Callable[..., object], options: dict[str, Any], *given: Any) -> object:
    """No state may pass from one call into the next."""
    return copy.deepcopy(optimizer)(*given, **copy.deepcopy(options))


class _TurnOver(RunEnded):
    """Ends an optimizer's call, but not the run."""


class _Lane:
    """The objective as one optimizer sees it.

    Any optimizer can be paused, even inside a population. Its call is ended, and its next turn
    calls it again with the same random stream, and answers from memory what it has asked before.
    """

    def __init__(self, objective: Objective, rng: np.random.Generator, limit: float) -> None:
        self._objective, self._rng, self._limit = objective, rng, limit
        self._log: list[tuple[tuple[str, bytes], Any]] = []
        self.spent, self.ended = 0, False
        self.times: list[int] = []
        self.values: list[float] = []

    def advance(self, optimizer: Optimizer, evaluations: float) -> None:
        if not self.spent:
            left = self._objective.budget - self._objective.evaluations
            self.budget = int(min(self._limit, left))
        self._stop = min(self.spent + math.ceil(min(evaluations, 1e18)), self._limit)
        self._resumes = evaluations < math.inf
        self._memory: defaultdict[tuple[str, bytes], list[Any]] = defaultdict(list)
        for key, answer in reversed(self._log):
            self._memory[key].append(answer)
        self.evaluations = self.constraint_evaluations = 0
        self.ended = True
        try:
            optimizer(self, copy.deepcopy(self._rng))  # type: ignore[arg-type]
        except _TurnOver:
            self.ended = self.spent >= self._limit

    def __call__(self, x: ArrayLike) -> float:
        return float(self._ask("__call__", x))

    def evaluate(self, x: ArrayLike) -> Any:
        return copy.deepcopy(self._ask("evaluate", x))

    def constraint(self, x: ArrayLike) -> Floats:
        return np.array(self._ask("constraint", x)) if self.constrained else np.empty(0)

    def batch(self, points: ArrayLike) -> Floats:
        rows, values = np.asarray(points, dtype=float), list[float]()
        while len(values) < len(rows):
            rest = rows[len(values) :]
            if self.spent >= self._stop or self._memory.get(("__call__", rest[0].tobytes())):
                values.append(self(rest[0]))
                continue
            rest = rest[: int(min(len(rest), self._stop - self.spent))]
            new = self._objective.batch(rest).tolist()
            for x, value in zip(rest, new, strict=True):
                self._note("__call__", x, value)
            self.evaluations += len(new)
            values += new
        return np.array(values)

    def announce(self, optimizer: str, reason: str) -> None:
        """The plan names the stages."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._objective, name)

    def __deepcopy__(self, memo: object) -> "_Lane":
        return self

    def _ask(self, method: str, x: ArrayLike) -> Any:
        point = np.array(x, dtype=float)
        if answers := self._memory.get((method, point.tobytes())):
            answer = answers.pop()
        elif self.spent >= self._stop:
            raise _TurnOver("budget")
        else:
            self._note(method, point, answer := getattr(self._objective, method)(point))
        self.evaluations += method != "constraint"
        self.constraint_evaluations += method == "constraint"
        return answer

    def _note(self, method: str, x: Floats, answer: Any) -> None:
        self.spent += 1
        if self._resumes:
            self._log.append(((method, x.tobytes()), answer))
        if method != "constraint":
            value = answer[0] if method == "evaluate" else answer
            if -math.inf < value < (self.values[-1] if self.values else math.inf):
                self.times.append(self.spent)
                self.values.append(value)

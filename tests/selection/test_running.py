"""A selector as an optimizer."""

from dataclasses import replace

import numpy as np
import pytest

import optscout
from optscout.catalog import build
from optscout.errors import InputError
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem
from optscout.selection.probes import Step
from optscout.selection.running import run
from optscout.selection.selector import Member, Selector, Turn
from optscout.selection.storage import from_bytes, to_bytes


def visited(optimize, budget, **problem):
    points = []

    def function(x):
        points.append(x.copy())
        return float(np.sum(x**2 - np.cos(7 * x)) + x[0] * x[1])

    box = Box(np.full(3, -2.0), np.full(3, 3.0), hard=True)
    Objective(Problem(function, box, **problem), budget).record(optimize)
    return np.array(points)


def walk(objective, rng, step=1.0):
    while True:
        objective(np.clip(step * rng.normal(size=3), -2, 2))


def planned(selector, budget, **problem):
    streams = lambda name: np.random.default_rng(0)  # noqa: E731
    return visited(lambda objective: run(selector, objective, streams), budget, **problem)


@pytest.mark.parametrize("name", ["cma-es", "bfgs", "nelder-mead", "differential-evolution"])
def test_a_paused_optimizer_goes_on_exactly_as_it_would_have(name):
    turns = Turn(3, "it"), Turn(2, "mine"), Turn(5, "it"), Turn(1, "mine"), Turn(algorithm="it")
    members = {"it": Member(name, {}), "mine": Member("file.py:walk", {"step": 0.5})}
    points = planned(Selector(turns, ("it", "mine"), members=members, code={"walk": walk}), 69)
    mine = np.r_[9:15, 30:33]
    alone = visited(lambda objective: build(name, {})(objective, np.random.default_rng(0)), 69)
    np.testing.assert_array_equal(np.delete(points, mine, axis=0), alone[:60])
    walked = visited(lambda objective: walk(objective, np.random.default_rng(0), 0.5), 9)
    np.testing.assert_array_equal(points[mine], walked)


def test_an_optimizer_that_cannot_be_repeated_still_gets_its_turns_and_no_more():
    noise = np.random.default_rng(1)
    turns = Turn(2, "a"), Turn(2, "cma-es"), Turn(2, "a"), Turn(algorithm="cma-es")
    members = {"a": Member("a", {}), "cma-es": Member("cma-es", {})}
    code = {"a": lambda objective, rng: walk(objective, noise, 1e-9)}
    points = planned(Selector(turns, tuple(members), members=members, code=code), 40)
    assert np.flatnonzero(abs(points).max(axis=1) < 1e-6).tolist() == [*range(6), *range(12, 18)]


def test_each_stage_is_announced_and_a_limit_hands_over_to_the_next(monkeypatch):
    stages = []
    monkeypatch.setattr(
        Objective, "announce", lambda o, name, _: stages.append((name, o.evaluations))
    )
    members = {"cma-es": Member("cma-es", {}, 10), "bfgs": Member("bfgs", {})}
    turns = Turn(2, "bfgs"), Turn(algorithm="cma-es", steps=(Step("separability"),))
    assert len(planned(Selector(turns, tuple(members), members=members), 99)) == 99
    assert stages == [("bfgs", 0), ("separability", 6), ("cma-es", 18), ("bfgs", 48)]


def test_missing_code_is_named_before_any_evaluation_and_is_never_saved():
    members = {"mine (step=2)": Member("os:walk", {"step": 2})}
    turn = Turn(steps=(Step("sample", 5, ("ela_meta", "spread")),))
    code = {"walk": walk, "spread": lambda X, y: float(np.std(y))}
    whole = Selector((turn,), tuple(members), members=members, code=code)
    loaded = from_bytes(to_bytes(whole))
    with pytest.raises(InputError, match="own optimizer 'walk' and features 'spread'"):
        loaded(Objective(Problem(pytest.fail, Box.cube(0, 1, 2)), 9), np.random.default_rng(0))
    np.testing.assert_array_equal(planned(loaded.using(code), 30), planned(whole, 30))
    assert loaded.digest == whole.digest != replace(whole, turns=(Turn(),)).digest


def test_constraints_are_refused_unless_every_optimizer_heeds_them():
    def plan(name):
        members = {"slsqp": Member("slsqp", {}), name: Member(name, {})}
        return Selector((Turn(2, "slsqp"), Turn(2, name), Turn()), tuple(members), members=members)

    given = {"constraints": lambda x: [1 - x[0]]}
    with pytest.raises(InputError, match="bfgs, which cannot take constraints"):
        planned(plan("bfgs"), 50, **given)
    assert planned(plan("cobyqa"), 200, **given)[-1, 0] > 0.99


def test_an_optimizer_without_a_turn_is_not_needed(tmp_path):
    members = {"mine": Member("walk", {}), "bfgs": Member("bfgs", {}), "a": Member("slsqp", {}, 5)}
    plan = Selector((Turn(algorithm="a"),), tuple(members), members=members)
    assert len(planned(plan, 99)) == 99
    assert len(planned(plan, 99, constraints=lambda x: [1 - x[0]])) <= 15
    plan.save(file := tmp_path / "plan.npz")
    found = optscout.minimize(lambda x: x @ x, [(-1, 2)] * 2, 40, method=file, seed=0)
    assert [stage["optimizer"] for stage in found.stages] == ["a", "bfgs"]

"""The designs and simulations: their best points, and how a returned point is scored."""

import numpy as np
import pytest

from optscout import minimize
from optscout.auto.optimizer import Auto
from optscout.problems import designs, simulations
from optscout.problems.objective import Objective, Simulated


@pytest.mark.parametrize("name", designs.DESIGNS)
def test_a_designs_best_point_is_feasible_and_beats_its_neighbours(name):
    design, problem = designs.DESIGNS[name], designs.problem(name)
    x, rng = design.space.point("x", design.best_point), np.random.default_rng(0)
    assert problem.function(x) == 1
    assert problem.constraints(x).max() < 1e-9
    steps = rng.standard_normal((200, len(x))) * 10 ** rng.uniform(-3, 0, (200, 1))
    near = design.space.snap(x + problem.box.width * steps)
    values = problem.evaluate(near)
    assert not any(problem.constraints(each).max() <= 0 for each in near[values < 1 - 1e-9])
    anywhere = rng.uniform(problem.box.lower, problem.box.upper, (300, len(x)))
    assert 0 < np.isnan(problem.evaluate(anywhere)).mean() < 0.9


@pytest.mark.parametrize("name", simulations.SIMULATIONS)
def test_single_runs_average_to_the_truth_and_follow_their_seed(name):
    design, problem = simulations.SIMULATIONS[name], simulations.problem(name, None)
    x = design.space.point("x", design.best_point)
    values = np.array([problem.simulation(x, seed)[0] for seed in range(40)])
    assert 0 < abs(values.mean() - 1) < 4 * values.std() / 40**0.5
    assert problem.simulation(x, 7)[0] == values[7]
    assert problem.constraints(x).max(initial=0) < 1e-3


def test_only_the_true_value_of_the_answer_scores():
    problem = simulations.problem("inventory", np.random.default_rng(0))
    good, poor = np.array([0, 120.0, 74]), np.array([2, 300.0, 300])

    def visit(objective, answer):
        objective(good), objective(poor)
        if answer is not None:
            objective.recommend(answer)

    for answer, scored in ((None, good), (poor, poor)):
        run = Simulated(problem, 9).record(lambda objective: visit(objective, answer))  # noqa: B023
        assert (run.evaluations, *run.trace_values) == (2, problem.function(scored))


def test_a_study_runs_auto_as_minimize_does():
    design, problem = designs.DESIGNS["spring"], designs.problem("spring")

    def spring(parameters):
        x = design.space.point("x", parameters)
        return {"cost": problem.function(x), "excess": problem.constraints(x)}

    limits = {"excess": (None, 0)}
    called = minimize(spring, design.parameters, 60, objective="cost", limits=limits, seed=0)
    assert called.fun < 2
    run = Objective(problem, 60).record(lambda f: Auto()(f, np.random.default_rng(0)))
    assert run.trace_values[-1] < 2
    assert design.space.holds(run.best_x)

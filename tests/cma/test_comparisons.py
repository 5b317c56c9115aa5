"""Small versions of the comparisons in docs/results.md."""

import numpy as np
import pytest

from optscout.optimizers.base import Start, drive
from optscout.optimizers.catalog import build
from optscout.optimizers.cma.acm import ACMES
from optscout.optimizers.cma.cma_es import CMAES
from optscout.optimizers.cma.saacm import SAACMES
from optscout.problems.bbob import bbob
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem
from optscout.problems.slides import slides
from optscout.problems.suites import SUITES

ACTIVE = CMAES(active=True, restarts=9)


def runs(optimizer, problem_of, count, target, budget=30_000):
    """`problem_of` takes an instance from 1, and a source of noise."""
    for instance in range(1, count + 1):
        rng = np.random.default_rng(instance)
        objective = Objective(problem_of(instance, rng), budget, target)
        yield objective.record(lambda f, rng=rng: optimizer(f, rng))


def solved(*arguments):
    return (run.evaluations for run in runs(*arguments) if run.stop_reason == "target")


def ert(optimizer, function, count, dimension=5, suite="bbob", target=1e-8):
    def problem_of(instance, rng):
        return SUITES[suite].build(str(function), dimension, instance, rng)

    done = list(runs(optimizer, problem_of, count, target))
    return sum(run.evaluations for run in done) / sum(run.stop_reason == "target" for run in done)


@pytest.mark.parametrize(
    ("function", "training_factor", "their_cma", "their_acm"),
    [
        ("schwefel", 30, 2667, 801),
        ("schwefel-fourth-root", 30, 7220, 1774),
        ("rosenbrock", 70, 7669, 2059),
        ("noisy-sphere", 30, 2058, 766),
        ("ackley", 30, 3641, 892),
        ("ellipsoid", 70, 6211, 1628),
    ],
)
def test_10d_counts_match_the_slides(function, training_factor, their_cma, their_acm):
    def problem_of(_, rng):
        return slides(function, 10, rng)

    acm = ACMES(training_factor=training_factor, restarts=0, step_tolerance=0)
    plain = list(solved(CMAES(step_tolerance=0), problem_of, 9, 1e-10))
    assert np.mean(plain) == pytest.approx(their_cma, rel=0.25)
    assert next(solved(acm, problem_of, 3, 1e-10), np.inf) < 1.25 * their_acm


@pytest.mark.parametrize("screening", [True, False])
def test_acm_es_solves_rastrigin(screening):
    acm = ACMES(population_size=140, evaluated_share=0.5, restarts=0, screening=screening)
    assert any(solved(acm, lambda _, rng: slides("rastrigin", 5, rng), 30, 1e-10, 7000))


@pytest.mark.parametrize("function", [2, 10, 11, 13])
def test_saacm_es_halves_the_evaluations_on_ill_conditioned_functions(function):
    assert ert(SAACMES(), function, 5) < 0.5 * ert(ACTIVE, function, 5)


def test_saacm_es_loses_little_on_the_attractive_sector():
    assert ert(SAACMES(), 6, 10) < 1.3 * ert(ACTIVE, 6, 10)


def test_saacm_es_stops_trusting_a_model_of_noise():
    """Generations on such a model would shrink the steps. Random selection alone does not."""

    def final_spread(optimizer, seed):
        rng = np.random.default_rng(seed)
        search = optimizer.search(Box.cube(-5, 5, 5), rng)
        asked = next(search)
        for _ in range(80):
            asked = search.send(rng.random(len(asked)))
        return np.log10(asked.std(axis=0).mean())

    ours, plain = ([final_spread(o, seed) for seed in range(15)] for o in (SAACMES(), ACTIVE))
    assert np.mean(ours) == pytest.approx(np.mean(plain), abs=0.3)


def test_with_a_large_population_saacm_es_is_active_cma_es():
    ours, plain = (
        next(runs(kind(population_size=40, active=True), lambda i, _: bbob(15, 5, i), 1, 1e-8, 999))
        for kind in (SAACMES, CMAES)
    )
    np.testing.assert_array_equal(ours.trace_values, plain.trace_values)


def test_saacm_es_learns_from_the_archive_of_its_start():
    problem = Problem(lambda x: float(x @ x), Box.cube(-5, 5, 10), 0.0)

    def evaluations(seed, informed):
        rng = np.random.default_rng(seed)
        points = 1 + rng.standard_normal((200, 10))
        values = np.where(np.arange(200) % 20, (points**2).sum(axis=1), np.nan)
        start = Start(np.ones(10), *((points, values) if informed else ()), step=np.ones(10))
        search = SAACMES().search(problem.box, rng, start)
        return Objective(problem, 2000, 0.1).record(lambda f: drive(search, f)).evaluations

    informed, blind = (sum(evaluations(seed, i) for seed in range(5)) for i in (True, False))
    assert informed < 0.7 * blind


def test_a_fourth_root_takes_away_the_lead_of_lq_cma_es_on_the_sphere():
    pytest.importorskip("cma")
    lq, root = build("lq-cma-es", {}), {"suite": "bbob-fourth-root", "target": 1e-2}
    ours = ert(SAACMES(), 1, 2)
    assert ert(SAACMES(), 1, 2, **root) == ours
    assert ert(lq, 1, 2) < ours / 5 < ours / 2 < ert(lq, 1, 2, **root)

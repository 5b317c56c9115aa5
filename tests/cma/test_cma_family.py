"""What every member of the CMA family guarantees."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optscout.errors import InputError
from optscout.optimizers.base import Start
from optscout.optimizers.cma.acm import ACMES
from optscout.optimizers.cma.cma_es import CMAES
from optscout.optimizers.cma.folding import Folding
from optscout.optimizers.cma.restarts import BipopCMAES
from optscout.optimizers.cma.saacm import SAACMES
from optscout.problems.problem import Box

RANK_ONLY = [
    CMAES(restarts=9),
    CMAES(restarts=9, active=True),
    ACMES(training_factor=20),
    SAACMES(),
]
FAMILY = [*RANK_ONLY, BipopCMAES()]
SOFT = Box.cube(-5, 5, 3)
HARD = Box(SOFT.lower, SOFT.upper, hard=True)


def label(optimizer):
    return type(optimizer).__name__


def visit(optimizer, function, box, budget, start=None, seed=0):
    """The points asked for, their values, and the reason if the search stopped by itself."""
    search = optimizer.search(box, np.random.default_rng(seed), start)
    asked, values, reason = [next(search)], [], None
    try:
        while True:
            values.extend(told := function(asked[-1]))
            if len(values) >= budget:
                break
            asked.append(search.send(told))
    except StopIteration as stop:
        reason = stop.value
    return np.vstack(asked), np.array(values), reason


def valley(x):
    return ((x - 1).cumsum(axis=1) ** 2) @ np.logspace(0, 2, x.shape[1])


@pytest.mark.parametrize("box", [SOFT, HARD], ids=["soft", "hard"])
@pytest.mark.parametrize("transform", [lambda y: y**0.25, lambda y: -1 / y, lambda y: 1e-30 * y])
@pytest.mark.parametrize("optimizer", RANK_ONLY, ids=label)
def test_a_strictly_increasing_transformation_changes_no_point(optimizer, transform, box):
    plain, *_ = visit(optimizer, valley, box, 400)
    transformed, *_ = visit(optimizer, lambda x: transform(valley(x)), box, 400)
    np.testing.assert_array_equal(plain, transformed)


@pytest.mark.parametrize("optimizer", RANK_ONLY, ids=label)
def test_invariance_holds_across_restarts(optimizer):
    def terraces(x):
        return np.floor(valley(x))

    _, first_run, reason = visit(replace(optimizer, restarts=0), terraces, SOFT, 800)
    assert reason
    assert len(first_run) < 700
    plain, *_ = visit(optimizer, terraces, SOFT, 800)
    transformed, *_ = visit(optimizer, lambda x: 1e-20 * np.sqrt(terraces(x)), SOFT, 800)
    np.testing.assert_array_equal(plain, transformed)


def test_bipop_is_invariant_until_its_tolerance_on_values_applies():
    plain, *_ = visit(BipopCMAES(), valley, SOFT, 600)
    transformed, *_ = visit(BipopCMAES(), lambda x: np.log(valley(x)), SOFT, 600)
    np.testing.assert_array_equal(plain, transformed)


@pytest.mark.parametrize("optimizer", FAMILY, ids=label)
def test_finds_an_optimum_on_the_faces_of_a_hard_box_of_mixed_scales(optimizer):
    box = Box(np.array([1e-6, -3e6, 1e4]), np.array([3e-6, 7e6, 1e4 + 1]), hard=True)

    def outside(x):
        return (((x - box.lower) / box.width - [-1, 0.3, 2]) ** 2).sum(axis=1)

    points, values, _ = visit(optimizer, outside, box, 1200)
    assert ((box.lower <= points) & (points <= box.upper)).all()
    assert values.min() == pytest.approx(2, abs=1e-8)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.floats(-1e3, 1e3))
def test_folding_stays_in_the_box_and_unfolding_undoes_it(lower, width, place):
    box = Box(np.array([lower]), np.array([lower + width]), hard=True)
    space = Folding(box)
    folded = space.fold(lower + width * (place + np.linspace(0, 3, 200))[:, None])
    assert ((box.lower <= folded) & (folded <= box.upper)).all()
    np.testing.assert_allclose(space.fold(space.unfold(folded)), folded, atol=1e-6 * width, rtol=0)


@pytest.mark.parametrize("optimizer", FAMILY, ids=label)
def test_solves_one_dimension(optimizer):
    _, values, _ = visit(optimizer, valley, Box.cube(-5, 5, 1), 400)
    assert values.min() < 1e-10


@pytest.mark.parametrize("optimizer", FAMILY, ids=label)
def test_steers_away_from_failed_evaluations(optimizer):
    def mostly_failing(x):
        return np.where((x[:, :2] > 0.5).all(axis=1), valley(x), np.inf)

    points, values, _ = visit(optimizer, mostly_failing, HARD, 1500)
    assert np.isinf(values).any()
    assert np.isfinite(points).all()
    assert values.min() < 1e-8


@pytest.mark.parametrize(
    ("function", "reasons"),
    [
        (valley, {"step tolerance"}),
        (lambda x: 100 + valley(x), {"equal values"}),
        (lambda x: np.zeros(len(x)), {"equal values"}),
        (lambda x: np.full(len(x), np.inf), {"stagnation"}),
        (lambda x: x[:, 0], {"divergence", "ill-conditioning"}),
        (lambda x: x[:, 0] ** 2, {"ill-conditioning"}),
    ],
)
@pytest.mark.parametrize("optimizer", [CMAES(), ACMES(restarts=0), SAACMES(restarts=0)], ids=label)
def test_a_run_with_nothing_to_gain_stops_and_says_why(optimizer, function, reasons):
    points, _, reason = visit(optimizer, function, SOFT, 5000)
    assert reason in reasons
    assert np.isfinite(points).all()


@pytest.mark.parametrize("optimizer", FAMILY, ids=label)
def test_a_warm_start_samples_from_the_given_distribution(optimizer):
    mean = np.array([1.0, -2.0, 3.0])
    start = Start(mean, step=np.array([1e-3, 0.2, 1e-7]))
    first = [next(optimizer.search(HARD, np.random.default_rng(s), start)) for s in range(150)]
    whitened = ((np.vstack(first) - mean) / start.step).T
    np.testing.assert_allclose(whitened.mean(axis=1), 0, atol=0.15)
    np.testing.assert_allclose(np.cov(whitened), np.eye(3), atol=0.15)


def test_a_start_in_a_corner_is_usable():
    _, values, _ = visit(CMAES(), valley, HARD, 3000, Start(HARD.upper))
    assert values.min() < 1e-10


@pytest.mark.parametrize(("step", "reach", "deviation"), [(None, 4, 2), (0.5, 5, 0.5)])
def test_the_default_start(step, reach, deviation):
    space, rng = Folding(Box.cube(-5, 5, 2000, step)), np.random.default_rng(0)
    start = space.random_start(rng)
    assert reach - 0.05 < np.abs(start.mean).max() <= reach
    np.testing.assert_allclose(start.deviations, deviation)


@pytest.mark.parametrize(
    ("start", "named"),
    [
        (Start(np.zeros(2)), "x must have shape"),
        (Start(np.full(3, np.nan)), "x must be finite"),
        (Start(np.zeros(3), points=np.zeros((4, 3)), values=np.zeros(5)), "points must have shape"),
    ],
)
def test_a_bad_start_is_named(start, named):
    with pytest.raises(InputError, match=named):
        next(ACMES().search(SOFT, np.random.default_rng(0), start))


@pytest.mark.parametrize(
    "option",
    [
        {"population_size": 3},
        {"population_size": 10.5},
        {"restarts": -1},
        {"step_tolerance": float("nan")},
        {"evaluated_share": 0},
        {"training_factor": 1e9},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        ACMES(**option)


def test_configuring_an_optimizer_loads_no_compiler():
    modules = ", ".join(sorted({type(optimizer).__module__ for optimizer in FAMILY}))
    code = f"import sys, {modules}; assert not {{'numba', 'scipy'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

"""What `auto` reads from a landscape, and what it does about it."""

import math

import numpy as np
import pytest
from scipy.optimize import approx_fprime, rosen
from scipy.stats import ortho_group

from optscout import minimize
from optscout.optimizers.base import drive
from optscout.optimizers.cma.folding import Folding
from optscout.optimizers.gp.coordinates import ModelCoordinates
from optscout.optimizers.gp.model import GPModel
from optscout.optimizers.population.dycors import dycors
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem

pytestmark = pytest.mark.filterwarnings("error")

BOX = [(-3, 7)] * 4
AXES = ortho_group.rvs(4, random_state=0) * np.logspace(0, 2, 4)


def ellipsoid(x):
    return float(np.sum(((x - 1.3) @ AXES) ** 2))


def rastrigin(x):
    return float(np.sum((x - 1.3) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1.3))))


def rippled(x):
    return ellipsoid(x) * (9 + math.sin(1e4 * x.prod()))


def median_run(*arguments, **keywords):
    """Ripples trap about one run in ten, and a processor's rounding decides which."""
    results = [minimize(*arguments, seed=seed, **keywords) for seed in range(5)]
    return sorted(results, key=lambda result: result.fun)[2]


def optimizers(result):
    return [stage["optimizer"] for stage in result.stages]


@pytest.mark.parametrize(("power", "budget"), [(1, 100), (0.5, 250), (2, 300)])
def test_the_model_solves_a_warped_ellipsoid_long_before_cma_es(power, budget):
    def warped(x):
        return ellipsoid(x) ** power

    assert ellipsoid(minimize(warped, BOX, budget, seed=0).x) < 1e-8
    assert ellipsoid(minimize(warped, BOX, 2 * budget, seed=0, method="cma-es").x) > 1e-4


def test_a_separable_function_is_searched_along_its_axes():
    result = minimize(rastrigin, BOX, 500, seed=0)
    assert optimizers(result)[2:4] == ["separability-test", "brent-step"]
    assert result.fun < 1e-9
    assert "brent-step" not in optimizers(minimize(ellipsoid, BOX, 48, seed=0))


@pytest.mark.parametrize("pair", [None, *((i, j) for i in range(6) for j in range(i))])
def test_the_separability_test_finds_any_one_interaction(pair):
    def fun(x):
        return 1e3 + rastrigin(x) + (1e-4 * x[pair[0]] * x[pair[1]] if pair else 0)

    assert ("brent-step" in optimizers(minimize(fun, [(-5, 5)] * 6, 72, seed=0))) == (pair is None)


def test_a_descent_suffices_on_a_smooth_function_and_gives_way_on_steps_and_ripples():
    stages = minimize(rosen, [(-2, 2)] * 4, 200, seed=0).stages
    smooth = next(stage for stage in stages if stage["outcome"] == "converged")
    assert smooth["optimizer"] == "trust-region"
    assert "dycors" not in [stage["optimizer"] for stage in stages]
    assert smooth["best"] < 1e-15

    stepped = minimize(lambda x: math.floor(ellipsoid(x)), BOX, 400, seed=0)
    for result in (stepped, median_run(rippled, BOX, 600)):
        assert "gp-cma-es" in optimizers(result)
        assert result.fun < 1e-3


def wells(x):
    """Two narrow wells in a shallow bowl. The deeper is at 5, and the other at −1."""
    dips = [depth / (1 + np.square(x - at).sum()) for depth, at in ((2, 5), (1, -1))]
    return 3 + 1e-3 * np.square(x - 2).sum() - sum(dips)


def test_a_descent_that_stops_paying_gives_way_to_a_search_of_the_whole_box():
    result = median_run(wells, BOX, 200, x0=[-2, -2, -1, 0])
    assert optimizers(result).index("dycors") > optimizers(result).index("convexity-test")
    np.testing.assert_allclose(result.x, 5, atol=0.05)


def test_a_start_that_is_far_better_than_chance_is_polished_first():
    result = minimize(wells, BOX, 60, seed=0, x0=[5.05, 5, 4.95, 5])
    assert "dycors" not in optimizers(result)
    np.testing.assert_allclose(approx_fprime(result.x, wells), 0, atol=1e-4)


def test_an_x0_that_the_centre_beats_still_has_its_turn():
    def fun(x):
        """Only the descent from x0 leads to the least value, in a corner that is hard to hit."""
        bowl = 1 + np.square(x - 2).sum() + np.square(np.diff(x)).sum()
        return min(bowl, 100 * np.square(x + 2.5).sum() - 1)

    result = minimize(fun, BOX, 300, seed=0, x0=[-2.3] * 4)
    assert result.stages[1]["outcome"] == "the centre is better"
    assert result.fun < 0


def test_dycors_heeds_only_ranks_and_beats_chance():
    def run(transform):
        box, rng = Box(np.full(4, -3.0), np.full(4, 7.0), hard=True), np.random.default_rng(0)
        objective = Objective(Problem(lambda x: transform(wells(x)), box), 100)
        points = rng.uniform(box.lower, box.upper, (5, 4))
        return objective.record(lambda f: drive(dycors(box, rng, points, f.batch(points), 90), f))

    best = run(float).best_x
    np.testing.assert_array_equal(best, run(lambda value: math.exp(20 * value)).best_x)
    assert wells(best) < min(map(wells, np.random.default_rng(0).uniform(-3, 7, (1000, 4))))


@pytest.mark.parametrize("limit", [2, 2e3, 1e30, 1e150, math.inf])
def test_x0_is_trusted_however_wide_the_box(limit):
    x0 = [0.5, -0.3, 0, 1.5]
    assert minimize(rosen, [(-limit, limit)] * 4, 250, seed=0, x0=x0).fun < 1e-10


def test_a_rugged_function_is_searched_around_x0_in_a_huge_box():
    assert median_run(rippled, [(-1e30, 1e30)] * 4, 800, x0=[2, 1, 0, 3]).fun < 1e-2


@pytest.mark.parametrize("fun", [lambda x: math.exp(min(ellipsoid(x) / 100, 700)), ellipsoid])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_values_may_span_many_orders_of_magnitude(fun, scale):
    assert ellipsoid(minimize(lambda x: scale * fun(x), BOX, 100, seed=0).x) < 1e-6


def test_values_whose_squares_overflow():
    assert ellipsoid(minimize(lambda x: 1e200 * ellipsoid(x), BOX, 200, seed=0).x) < 1e-6


def test_hundreds_of_dimensions_with_many_evaluations_or_few():
    weights = np.linspace(1, 10, 300)

    def bowl(x):
        return float(weights @ (x - 1) ** 2 + np.diff(x) @ np.diff(x))

    assert minimize(bowl, [(-5, 5)] * 300, 4000, seed=0).fun < 1e-3
    few = minimize(bowl, [(-5, 5)] * 300, 70, seed=0)
    assert few.fun < 0.99 * few.history.values[0]


def test_cliffs_at_every_scale_do_not_stop_the_search():
    def scrambled(x):  # Ordered like the ellipsoid, with cliffs at every scale.
        level = 3 * math.log(ellipsoid(x) + 1e-300)
        return math.floor(level) + 1e-6 * (level % 1)

    result = minimize(scrambled, BOX, 600, seed=0)
    assert ellipsoid(result.x) < 1e-5 * ellipsoid(result.history.points[0])


def test_restarts_find_a_narrower_and_deeper_basin():
    def basins(x):
        return min(1 + 0.1 * np.linalg.norm(x - 4), np.linalg.norm(x + 1) / 2)

    for seed in range(3):
        assert minimize(basins, BOX[:2], 1000, seed=seed, x0=[4, 4]).fun < 0.5


@pytest.mark.parametrize(
    "works",
    [
        pytest.param(lambda x, rng: x.sum() < 5.5, id="beside the optimum"),
        pytest.param(lambda x, rng: np.abs(x - 1).max() < 1.6, id="almost everywhere"),
        pytest.param(lambda x, rng: rng.random() < 0.7, id="at random"),
    ],
)
def test_converges_though_evaluations_fail(works):
    rng = np.random.default_rng(0)
    result = minimize(lambda x: ellipsoid(x) if works(x, rng) else math.nan, BOX, 700, seed=0)
    assert result.fun < 1e-8


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: 1.0,
        lambda x: math.copysign(1.7e308, x[0] * x[1]),
        lambda x: 1e308 if x[0] > 2 else ellipsoid(x),
        lambda x: 1e-310 * ellipsoid(x),
        lambda x: float(np.sum(np.floor(x))),
        lambda x: -math.inf if x[0] > 2 else -float(x @ x),
    ],
)
def test_awkward_values_raise_no_warning(fun):
    result = minimize(fun, BOX, 400, seed=0)
    assert (result.success, result.nfev, result.fun) == (True, 400, fun(result.x))


def test_the_scale_of_the_values_and_the_units_of_the_box_do_not_matter():
    units = 2.0 ** np.array([-30, 0, 12, 40])
    plain = minimize(ellipsoid, BOX, 60, seed=0)
    assert "trust-region" in optimizers(plain)
    scaled = minimize(lambda x: 2**20 * ellipsoid(x / units), units[:, None] * BOX, 60, seed=0)
    np.testing.assert_allclose(scaled.x / units, plain.x, rtol=1e-6)


def test_the_models_curvature_and_minimum_agree_with_its_predictions():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((40, 3))
    values = np.sum(np.cosh(points - 0.2), axis=1) + np.sin(points[:, 0] * points[:, 1]) / 4
    model = GPModel(40, points, values)
    coordinates = ModelCoordinates(Folding(Box.cube(-5, 5, 3)), np.zeros(3), np.ones(3))
    assert model.fit(coordinates, np.zeros(3), np.diag([1.0, 0.8, 1.3]), rng)

    def gradient(x):
        return (model.predict(x + 1e-3 * np.eye(3)) - model.predict(x - 1e-3 * np.eye(3))) / 2e-3

    x = np.array([0.3, -0.4, 0.1])
    numerical = approx_fprime(x, gradient, 1e-4)
    np.testing.assert_allclose(model.curvature(x, np.eye(3)), numerical, atol=1e-3)
    np.testing.assert_allclose(gradient(model.lowest(x, 3.0)), 0, atol=1e-3)

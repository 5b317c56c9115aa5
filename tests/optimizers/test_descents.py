"""The trust region and the quasi-Newton method, against SciPy and the mathematics."""

import math

import numpy as np
import pytest
from scipy.optimize import lsq_linear, minimize, rosen
from scipy.stats import ortho_group

import optscout
from optscout.optimizers.base import Start, drive
from optscout.optimizers.local.multistart import TrustRegion
from optscout.optimizers.local.trust_region.model import interpolate
from optscout.optimizers.local.trust_region.step import Limits, lowest, wall
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("seed", range(20))
def test_the_step_is_as_low_as_slsqps(seed):
    rng = np.random.default_rng(seed)
    root, g, normals = rng.normal(size=(4, 4)), 2 * rng.normal(size=4), rng.normal(size=(4, 4))
    normals /= np.linalg.norm(normals, axis=0)
    low, high = -rng.choice([0, 0.2, 5], 4), rng.choice([0.1, 5], 4)

    def model(z):
        return g @ z + np.sum((root @ z) ** 2) / 2

    def room(z):
        return np.r_[1 - z @ z, z @ normals - low, high - z @ normals]

    z = lowest(g, root.T @ root, Limits(normals, low, high))
    peer = minimize(model, np.zeros(4), constraints={"type": "ineq", "fun": room}, tol=1e-12)
    assert room(z)[0] > -0.05
    assert room(z)[1:].min() > -1e-12
    assert model(z) <= peer.fun + 1e-6


def test_the_step_leaves_a_saddle():
    wide = Limits(np.eye(2), np.full(2, -9.0), np.full(2, 9.0))
    assert np.abs(lowest(np.zeros(2), np.diag([1.0, -1.0]), wide)) == pytest.approx([0, 1])


def test_the_model_recovers_each_outputs_quadratic():
    rng = np.random.default_rng(0)
    z, root, g = rng.normal(size=(14, 3)), np.eye(3) + 0.3 * rng.random((3, 3)), rng.random(3) / 9
    y = np.outer(z @ g + ((z @ root) ** 2).sum(axis=1) / 2, [1, -3])
    models = interpolate(z, np.zeros(2), y, (1.5, 1e6), {1000.0}, 0.0, None).models
    np.testing.assert_allclose(models.slopes, np.outer(g, [1, -3]), atol=1e-4)
    np.testing.assert_allclose(models.hessian(np.array([1.0, 0])), root @ root.T, atol=1e-4)


def test_a_wall_parts_failures_from_the_rest_unless_they_mingle():
    z = np.random.default_rng(0).normal(size=(200, 2))
    normal, distance = wall(z[z[:, 0] < 0.5], z[z[:, 0] > 0.5])
    assert [*normal, distance] == pytest.approx([1, 0, 0.5], abs=0.1)
    assert wall(z[::2], z[1::2]) is None


@pytest.mark.parametrize(("method", "d"), [("trust-region", 8), ("quasi-newton", 40)])
def test_finds_the_bounded_least_squares_solution(method, d):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2 * d, d)), 6 * rng.normal(size=2 * d)
    exact = lsq_linear(a, b, (-0.5, 0.5), method="bvls")
    assert 2 <= np.count_nonzero(exact.active_mask) < d
    found = optscout.minimize(
        lambda x: np.sum((a @ x - b) ** 2) / 2, [(-0.5, 0.5)] * d, 25 * d, method=method, seed=0
    )
    assert found.fun == pytest.approx(exact.cost, rel=1e-8)


def test_slides_along_the_edge_of_a_region_that_fails():
    def fun(x):  # The least value that works is 1/3, where the plane is nearest to (1, 1, 1).
        return float(np.sum((x - 1) ** 2)) if x.sum() < 2 else math.nan

    found = optscout.minimize(fun, [(-3, 3)] * 3, 150, method="trust-region", x0=[-2, 2, 0], seed=0)
    assert found.fun == pytest.approx(1 / 3, abs=1e-3)


def test_a_known_shape_or_earlier_points_save_evaluations():
    axes = ortho_group.rvs(6, random_state=0) * np.logspace(0, 2, 6)
    box, x = Box(np.full(6, -5.0), np.full(6, 5.0), hard=True), np.full(6, 0.05)

    def fun(x):
        return float(np.sum((x @ axes) ** 2))

    def cost(start):
        objective = Objective(Problem(fun, box, 0.0), 500, 1e-6)
        search = TrustRegion().search(box, np.random.default_rng(0), start)
        return objective.record(lambda f: drive(search, f)).evaluations

    points = x + 0.01 * np.random.default_rng(0).normal(size=(40, 6))
    values = np.array([fun(point) for point in points])
    cold = cost(Start(x))
    assert cost(Start(points[values.argmin()], points, values)) < 0.7 * cold


@pytest.mark.parametrize("method", ["trust-region", "quasi-newton"])
def test_converges_on_float32_values(method):
    found = optscout.minimize(
        lambda x: np.float32(1 + rosen(x)), [(-2, 2)] * 3, 400, method=method, x0=[0, 0, 0], seed=0
    )
    assert rosen(found.x) < 1e-2

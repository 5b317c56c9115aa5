import math

import numpy as np
import pytest
from scipy import optimize

from optscout.optimizers.base import drive
from optscout.optimizers.cma.folding import Folding
from optscout.optimizers.local.descent import Descent, _update
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem

pytestmark = pytest.mark.filterwarnings("error")

BOX = Box(np.full(3, -2.0), np.full(3, 2.0), hard=True)
START = np.array([-1.2, 1.0, 0.5])


def descend(fun):
    seen = []

    def noted(x):
        seen.append((fun(x), x.copy()))
        return seen[-1][0]

    search = Descent(Folding(BOX), START, fun(START), 0.1 * np.eye(3)).search()
    outcome = drive(search, Objective(Problem(noted, BOX), 5000))
    return outcome, min(seen, key=lambda pair: pair[0])[1], len(seen)


def test_the_update_is_that_of_scipys_bfgs():
    rng = np.random.default_rng(0)
    s, root = rng.standard_normal(5), rng.standard_normal((5, 5))
    y = (np.eye(5) + root @ root.T) @ s
    peer = optimize.BFGS(init_scale=1.0)
    peer.initialize(5, "inv_hess")
    peer.update(s, y)
    change = _update(s, y, first=False)
    np.testing.assert_allclose(change.T @ change, peer.get_matrix(), atol=1e-12)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 100), (1e-40, 0), (1e40, 0)])
def test_follows_rosenbrocks_valley_at_any_scale(scale, offset):
    outcome, x, _ = descend(lambda x: scale * optimize.rosen(x) + offset)
    assert outcome == "converged"
    np.testing.assert_allclose(x, 1, atol=1e-4)


def test_finds_the_minimum_on_a_face_that_bounded_least_squares_finds():
    matrix, data = np.random.default_rng(0).standard_normal((6, 3)), np.arange(6.0) * 3
    expected = optimize.lsq_linear(matrix, data, (-2, 2), tol=1e-14).x
    assert np.isclose(np.abs(expected), 2).any()
    _, x, _ = descend(lambda x: float(np.sum((matrix @ x - data) ** 2)))
    np.testing.assert_allclose(x, expected, atol=1e-5)


def test_noise_is_not_taken_for_convergence():
    rng = np.random.default_rng(0)
    outcome, _, spent = descend(lambda x: optimize.rosen(x) + rng.normal(0, 0.1))
    assert outcome != "converged"
    assert spent < 100


@pytest.mark.parametrize("beyond", [math.nan, 1.7e308, -1.7e308])
def test_a_wall_of_awkward_values_ends_it_without_a_warning(beyond):
    _, x, spent = descend(lambda x: beyond if x[0] > 0 else float(np.sum((x - 1) ** 2)))
    assert x[0] > START[0]
    assert spent < 1000

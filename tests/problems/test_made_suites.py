import dataclasses
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from optscout.errors import InputError
from optscout.problems import fits, generated, mixtures, textbook
from optscout.problems.suites import SUITES, kin


def around(solution, rng):
    """Points from a hair's breadth to far outside the box."""
    return solution + rng.standard_normal((60, len(solution))) * np.logspace(-6, 2, 60)[:, None]


@pytest.mark.parametrize("dimension", [2, 5, 40])
def test_generated_functions_are_least_at_their_optimum(dimension):
    rng = np.random.default_rng(0)
    for function in range(1, 201):
        problem, solution = generated.with_solution(function, dimension, 1)
        points = around(solution, rng)
        values = problem.evaluate(points)
        assert problem.function(solution) == problem.optimum
        assert np.isfinite(values).all()
        assert (values >= problem.optimum).all()
        assert values[-1] > problem.optimum
        assert values[30] == problem.function(points[30])


def test_traits_vary_independently():
    table = pd.DataFrame([dataclasses.asdict(generated.traits(n)) for n in range(1, 2001)])
    ranks = table.apply(lambda column: column.rank())
    assert (table.nunique() > 1).all()
    assert (ranks.corr().abs() - np.eye(table.shape[1])).max().max() < 0.09  # Four sigma.
    assert set(Counter(table["family"]).values()) == {200}


def test_only_unrotated_quadratics_are_sums_over_coordinates():
    seen = set()
    for function in range(1, 2000, 10):
        t = generated.traits(function)
        if (t.funnels, t.texture, t.terrace, t.power) != (1, "smooth", 1, 1) or t.condition < 10:
            continue
        f = generated.generated(function, 2, 1).evaluate
        a, b, c, d = f(np.array([[1.0, 2], [3, -1], [1, -1], [3, 2]]))
        assert (abs(a + b - c - d) < 1e-9 * (abs(a) + abs(b))) == (t.rotation == "none")
        seen.add(t.rotation)
    assert len(seen) == 3


def test_instances_differ_and_repeat():
    x = np.ones(5)
    first, again, second = (generated.generated(7, 5, i).function(x) for i in (1, 1, 2))
    assert first == again != second


@pytest.mark.parametrize("name", textbook.FUNCTIONS)
def test_textbook_functions_are_least_at_their_optimum(name):
    rng = np.random.default_rng(0)
    for dimension in (2, 5, 10):
        problem, solution = textbook.with_solution(name, dimension, 1)
        assert problem.function(solution) == pytest.approx(problem.optimum, abs=1e-9)
        values = problem.evaluate(around(solution, rng))
        assert (values >= problem.optimum - 1e-9).all()
        assert values.max() > problem.optimum + 0.1


@pytest.mark.parametrize("dimension", [2, 3, 7, 40])
def test_fits_are_least_at_their_true_parameters(dimension):
    rng = np.random.default_rng(0)
    for function in range(1, 31):
        problem, solution = fits.with_solution(function, dimension, 1)
        box = problem.box
        assert ((box.lower <= solution) & (solution <= box.upper)).all()
        assert problem.function(solution) == problem.optimum
        corners = np.where(rng.random((5, dimension)) < 0.5, box.lower, box.upper)
        values = problem.evaluate(corners)
        assert (np.isfinite(values) & (values > problem.optimum)).all()


def test_mixtures_know_their_parts_and_their_optimum():
    pytest.importorskip("ioh")
    rng = np.random.default_rng(0)
    for function in range(1, 6):
        assert sum(mixtures.weights(function).values()) == pytest.approx(1)
        assert len(set(kin("ma-bbob", str(function)))) in (2, 3)
        problem = mixtures.mixture(function, 2, 1)
        gaps = problem.evaluate(rng.uniform(-5, 5, (2000, 2))) - problem.optimum
        assert 0 < gaps.min() < np.median(gaps) / 5


@pytest.mark.parametrize(
    ("suite", "function"), [("generated", "1"), ("textbook", "levy"), ("ma-bbob", "1")]
)
def test_a_dimension_out_of_range_is_refused(suite, function):
    with pytest.raises(InputError, match="dimension 41"):
        SUITES[suite].build(function, 41, 1, np.random.default_rng(0))

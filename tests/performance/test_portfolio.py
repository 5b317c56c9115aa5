from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest

from optscout.errors import InputError
from optscout.performance.portfolio import best_portfolio, contributions


@pytest.mark.parametrize("kind", ["spread", "ties", "negative", "imputed"])
def test_the_search_agrees_with_enumeration(kind):
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.integers(1, 14), rng.integers(1, 10)
        costs = {
            "spread": np.exp(rng.normal(0, 3, shape)),
            "ties": rng.integers(1, 4, shape).astype(float),
            "negative": rng.normal(0, 3, shape),
            "imputed": np.where(rng.random(shape) < 0.6, 1e6, rng.uniform(1, 2, shape)),
        }[kind]
        costs = costs[rng.integers(0, len(costs), 2 * len(costs))]
        size = int(rng.integers(1, shape[1] + 1))
        oracles = (costs[:, list(c)].min(axis=1) for c in combinations(range(shape[1]), size))
        worst, mean = min((oracle.max(), oracle.mean()) for oracle in oracles)
        members = best_portfolio(costs, size)
        oracle = costs[:, list(members)].min(axis=1)
        assert len(set(members)) == size
        assert (oracle.max(), oracle.mean()) == (worst, pytest.approx(mean, rel=1e-11))


@pytest.mark.parametrize(
    ("costs", "size"), [([[1, 2]], 0), ([[1, 2]], 3), ([[1, np.inf]], 1), (np.ones((0, 2)), 1)]
)
def test_impossible_portfolios_are_refused(costs, size):
    with pytest.raises(InputError):
        best_portfolio(costs, size)


def test_contributions_follow_their_definitions():
    costs = np.exp(np.random.default_rng(1).integers(0, 5, (9, 4)))
    found = contributions(pd.DataFrame(costs))
    shapley = np.zeros(4)
    for order in permutations(range(4)):
        oracle = costs.max(axis=1)
        for j in order:
            shapley[j] += np.log(oracle / np.minimum(oracle, costs[:, j])).mean()
            oracle = np.minimum(oracle, costs[:, j])
    np.testing.assert_allclose(found["shapley"], shapley / shapley.sum())
    for j in range(4):
        without = np.delete(costs, j, axis=1).min(axis=1)
        assert found["maximum_without"][j] == pytest.approx(without.max())
        assert found["marginal"][j] ** 9 == pytest.approx(np.prod(without / costs.min(axis=1)))

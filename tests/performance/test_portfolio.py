from itertools import combinations

import numpy as np
import pytest

from optscout.errors import InputError
from optscout.performance.portfolio import best_portfolio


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

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from optscout.selection.forest import Forest, grow, rules


def grow_forest(X, costs, *options):
    return grow(X, costs, costs, *options)


def data(seed, n=400):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 4))
    return X, np.column_stack([X[:, 0], X[:, 1] ** 2]) + 0.05 * rng.standard_normal((n, 2))


def test_a_fully_grown_tree_returns_its_training_costs_whatever_the_features_hold():
    X, costs = data(0)
    X[:50, 0], X[50:200, 1], X[:, 2] = np.nan, 0.5, np.exp(600 * X[:, 2])
    mean, spread = grow_forest(X, costs, 3, 1, 0).predict(X)
    np.testing.assert_allclose(mean, costs, atol=2e-3)
    np.testing.assert_allclose(spread, 0, atol=2e-3)


def test_it_is_as_accurate_as_scikit_learns_forest():
    (X, costs), (new, truth) = data(0), data(1)
    peer = ExtraTreesRegressor(40, min_samples_leaf=5, max_features=0.5, random_state=0)
    ours = grow_forest(X, costs, 40, 5, 0).predict(new)[0]
    assert np.std(ours - truth) < 1.15 * np.std(peer.fit(X, costs).predict(new) - truth)


def test_rules_follow_the_cost_and_not_the_count_of_mistakes():
    # The first algorithm wins narrowly on most rows of the right half, and loses badly on the rest.
    x = np.linspace(0, 1, 400)
    first = np.where(x < 0.5, -1, np.where(np.arange(400) % 4, -0.1, 5))
    found = rules(x[:, None], np.column_stack([first, 0 * x]), ["x"], ["first", "second"], 1)
    assert found == ["if x ≤ 0.5: first", "else: second"]


@pytest.mark.parametrize(("name", "value"), [("children", 0), ("feature", 4), ("roots", 10**6)])
def test_trees_that_point_astray_are_refused(name, value):
    arrays = grow_forest(*data(0), 2, 20, 0).to_arrays("")
    Forest.from_arrays(arrays, "", 4, 2)
    arrays[name][0] = value
    with pytest.raises(ValueError, match="point outside"):
        Forest.from_arrays(arrays, "", 4, 2)

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from optscout.errors import InputError
from optscout.selection.settings import MAX_OBSERVATIONS
from optscout.selection.svr.estimator import OneSidedSVRSelector

RULED_OUT = {
    "check_fit_score_takes_y": "the second argument is a cost matrix, and is named so",
    "check_n_features_in_after_fitting": "it passes the costs to score as y=; see the test below",
}


@parametrize_with_checks([OneSidedSVRSelector()], expected_failed_checks=lambda _: RULED_OUT)
def test_scikit_learn_accepts_the_estimator(estimator, check):
    check(estimator)


def test_another_number_of_features_is_refused(task):
    X, costs, *_ = task
    fitted = OneSidedSVRSelector().fit(X, costs)
    assert fitted.n_features_in_ == 3
    for method in (fitted.predict, fitted.predict_costs, lambda few: fitted.score(few, costs)):
        with pytest.raises(InputError, match="X has 1 features"):
            method(X[:, :1])


@pytest.fixture
def task():
    """Three algorithms, each best in a third of the first feature's range."""
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    costs = np.exp(8 * np.abs(X[:, :1] - [1 / 6, 1 / 2, 5 / 6]))
    return X[:200], costs[:200], X[200:], costs[200:].argmin(axis=1)


@pytest.mark.parametrize(
    "restate",
    [
        lambda costs: costs,
        lambda costs: np.log(costs) - 5,
        lambda costs: costs - costs.min(axis=1, keepdims=True),
        lambda costs: costs > costs.min(axis=1, keepdims=True),
    ],
    ids=["runtimes", "negative", "regrets", "zero-one"],
)
def test_defaults_learn_from_costs_as_people_state_them(task, restate):
    X, costs, queries, best = task
    assert np.mean(OneSidedSVRSelector().fit(X, restate(costs)).predict(queries) == best) > 0.9


def test_units_of_features_and_of_each_row_of_costs_do_not_matter(task):
    X, costs, queries, _ = task
    expected = OneSidedSVRSelector().fit(X, costs).predict_costs(queries)
    hardness = 10.0 ** np.linspace(-9, 9, len(X))[:, None]
    warped = OneSidedSVRSelector().fit(np.exp(600 * X), costs * hardness)
    np.testing.assert_allclose(warped.predict_costs(np.exp(600 * queries)), expected, rtol=1e-4)


def test_differences_are_predicted_in_the_unit_of_the_costs(task):
    X, costs, queries, _ = task
    selector = OneSidedSVRSelector(log_costs=False)
    seconds = selector.fit(X, costs).predict_costs(queries)
    nanoseconds = selector.fit(X, 1e9 * costs).predict_costs(queries)
    np.testing.assert_allclose(nanoseconds / 1e9, seconds, atol=1e-4)


def test_predicted_costs_are_relative_to_the_pick(task):
    X, costs, queries, _ = task
    selector = OneSidedSVRSelector().fit(X, costs)
    predicted = selector.predict_costs(queries)
    assert np.array_equal(predicted.argmin(axis=1), selector.predict(queries))
    assert np.all(predicted.min(axis=1) == 1)


def test_features_that_training_never_saw_vary_are_ignored(task):
    X, costs, queries, _ = task
    expected = OneSidedSVRSelector().fit(X, costs).predict_costs(queries)
    padded = OneSidedSVRSelector().fit(np.hstack([X, np.tile([np.nan, 7], (200, 1))]), costs)
    np.testing.assert_allclose(padded.predict_costs(np.hstack([queries, queries[:, :2]])), expected)


def test_a_missing_feature_is_the_median_and_an_infinite_one_the_extreme(task):
    X, costs, _, _ = task
    selector = OneSidedSVRSelector().fit(X, costs)
    odd = selector.predict_costs([[np.inf, np.nan, -np.inf]])
    assert np.array_equal(odd, selector.predict_costs([[2, np.median(X[:, 1]), -1]]))


def test_data_frames_give_names(task):
    X, costs, queries, best = task
    names = np.array(["bfgs", "cma", "step"])
    selector = OneSidedSVRSelector()
    selector.fit(pd.DataFrame(X, columns=[*"abc"]), pd.DataFrame(costs, columns=names))
    picks = selector.predict(pd.DataFrame(queries, columns=[*"abc"]))
    assert np.mean(selector.algorithms_[picks] == names[best]) > 0.9
    with pytest.raises(InputError, match="same order"):
        selector.predict(pd.DataFrame(queries, columns=[*"cba"]))


def test_grid_search_over_a_pipeline_prefers_a_kernel_that_generalises(task):
    X, costs, _, _ = task
    pipeline = make_pipeline(StandardScaler(), OneSidedSVRSelector())
    search = GridSearchCV(pipeline, {"onesidedsvrselector__sigma": [1e6, 2]}, cv=GroupKFold(3))
    search.fit(X, costs, groups=np.arange(len(X)) // 10)
    assert search.best_params_ == {"onesidedsvrselector__sigma": 2}


@pytest.mark.parametrize(
    ("options", "costs", "message"),
    [
        ({}, [0, 1], "one column per algorithm"),
        ({}, [[1, 2]], "2 rows, but costs have 1"),
        ({}, [[1, 2], [np.inf, 1]], "row 1, column 0 is inf"),
        ({}, [["fast", 2], [3, 1]], "table of numbers"),
        ({"log_costs": True}, [[-1, 2], [3, 1]], "negative costs"),
        ({"regularization": 0}, [[1, 2], [3, 1]], "regularization"),
        ({"sigma": "scale"}, [[1, 2], [3, 1]], "sigma"),
        ({"solver": "cvxpot"}, [[1, 2], [3, 1]], "did you mean 'cvxopt'"),
    ],
)
def test_bad_input_is_named(options, costs, message):
    with pytest.raises(InputError, match=message):
        OneSidedSVRSelector(**options).fit([[0], [1]], costs)


def test_too_many_rows_are_refused():
    rows = np.ones((MAX_OBSERVATIONS + 1, 2))
    with pytest.raises(InputError, match="at most 10,000"):
        OneSidedSVRSelector().fit(rows, rows)


def test_labelled_rows_and_columns_meet_by_label():
    X = pd.DataFrame({"x": np.arange(12.0)}, index=list("abcdefghijkl"))
    costs = pd.DataFrame({"low": 1 + X["x"], "high": 12 - X["x"]})
    selector = OneSidedSVRSelector().fit(X, costs[::-1])
    assert selector.predict(X.iloc[[0, -1]]).tolist() == [0, 1]
    assert selector.score(X, costs.iloc[::-1, ::-1]) == selector.score(X, costs) > -0.1
    numbered = OneSidedSVRSelector().fit(X.reset_index(drop=True), costs)
    assert numbered.score(X, costs) == selector.score(X, costs)
    with pytest.raises(InputError, match="only one table has 'a'"):
        selector.fit(X, costs.rename({"a": "z"}))
    with pytest.raises(InputError, match="labels repeat"):
        selector.fit(X.rename({"a": "b"}), costs.rename({"a": "b"})[::-1])

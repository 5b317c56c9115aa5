import numpy as np
import pandas as pd
import pytest

from optscout.errors import InputError
from optscout.performance.costs import cost_matrix, cost_table
from optscout.performance.ert import ert_table
from optscout.performance.profiles import runtime_ecdfs
from optscout.performance.runs import hit_times, targets_down_to


def table(*rows):
    frame = pd.DataFrame(rows, columns=["algorithm", "function", "cost", "spent"])
    return frame.assign(suite="bbob", dimension=2)


def test_the_ert_measure_is_the_ert_table(random_runs):
    costs, erts = cost_table(random_runs, "ert", 1e-3), ert_table(random_runs, [1e-3])
    pd.testing.assert_frame_equal(costs, erts.rename(columns={"ert": "cost"})[costs.columns])


def test_sp1_ignores_the_length_of_failures(frame_of):
    runs = frame_of(
        ("a", 1, 10, {10: 0.0}), ("a", 1, 30, {30: 0.0}), ("a", 1, 999, {}), ("b", 1, 9, {})
    )
    assert list(cost_table(runs, "sp1", 1e-3)["cost"]) == [20 * 3 / 2, np.inf]


def test_a_budget_cuts_the_runs_short(frame_of):
    runs = frame_of(("a", 1, 10, {10: 0.0}), ("a", 1, 30, {30: 0.0}))
    assert cost_table(runs, "ert", 1e-3, budget_per_dimension=10)["cost"].item() == 10 + 20


def test_ecdf_area_is_the_area_above_the_curve(random_runs):
    runs = random_runs.query("function == '1'")
    log_evaluations = np.linspace(0, np.log(600), 20_001)
    hits = hit_times(runs, targets_down_to(1e-3))
    curves = runtime_ecdfs(runs, hits, np.exp(log_evaluations) / 2)
    costs = cost_table(runs, "ecdf-area", 1e-3).set_index("algorithm")["cost"]
    for algorithm, cost in costs.items():
        area = np.trapezoid(1 - curves[algorithm], log_evaluations)
        assert np.log(cost) == pytest.approx(area, abs=1e-3)


def test_under_ecdf_area_giving_up_early_earns_nothing(frame_of):
    runs = frame_of(("quits", 1, 5, {}), ("tries", 1, 500, {400: 50.0}), ("quits", 2, 5, {}))
    quits, hopeless, tries = cost_table(runs, "ecdf-area", 1e-3)["cost"]
    assert tries < quits == pytest.approx(500)
    assert hopeless == np.inf


def test_fixed_budget_is_the_geometric_mean_gap_floored_at_the_target(frame_of):
    runs = frame_of(
        ("a", 1, 99, {1: 50.0, 20: 10.0, 21: 0.0}), ("a", 1, 5, {5: 0.0}), ("b", 1, 99, {21: 0.0})
    )
    costs = cost_table(runs, "fixed-budget", 1e-3, budget_per_dimension=10)["cost"]
    assert list(costs) == [pytest.approx(0.1), np.inf]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("sp", 1), "did you mean 'sp1'"),
        (("fixed-budget", 1), "needs a budget"),
        (("fixed-budget", 0, 10), "positive target"),
        (("ert", 1, 0), "must be positive"),
    ],
)
def test_bad_measures_are_refused(random_runs, arguments, cause):
    with pytest.raises(InputError, match=cause):
        cost_table(random_runs, *arguments)


def test_failures_cost_the_same_whatever_their_budget_and_more_than_any_success():
    costs = table(
        ("fast", "1", 100, 1500), ("frugal", "1", np.inf, 30), ("lavish", "1", np.inf, 70_000),
        ("fast", "2", 100, 1500), ("frugal", "2", np.inf, 30), ("lavish", "2", 400, 90_000),
    )  # fmt: skip
    matrix = cost_matrix(costs, imputation="spent")
    assert matrix.relative.to_numpy().tolist() == [[1, 700, 700], [1, 40, 4]]
    assert matrix.solved.to_numpy().tolist() == [[True, False, False], [True, False, True]]
    for unknown in (costs.assign(spent=np.nan), costs.drop(columns="spent")):
        relative = cost_matrix(unknown, imputation="spent").relative
        assert relative.to_numpy().tolist() == [[1, 10, 10], [1, 40, 4]]
    # The paper looks at winners only, and "lavish" is none.
    assert cost_matrix(costs, imputation="paper").relative.iloc[1].tolist() == [1, 10, 4]


def test_problems_that_nothing_solved_are_left_out():
    costs = table(("a", "1", np.inf, 9), ("a", "2", 5, 9))
    matrix = cost_matrix(costs, imputation="spent")
    assert matrix.left_out == [("bbob", "1", 2)]
    assert matrix.reference.to_dict() == {("bbob", "2", 2): 5}
    assert cost_matrix(costs[:1], imputation="paper").relative.empty


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("b", "2", 1, 1)], "no result for 'b' on bbob function 1 in 2-D, 'a' on bbob function 2"),
        ([("b", "1", np.nan, 1)], "no result for 'b' on bbob function 1"),
        ([("a", "1", 2, 1)], "more than one cost for 'a'"),
        ([("b", "1", 0, 1)], "positive, but are not for 'b'"),
    ],
)
def test_a_missing_cell_is_not_an_unsolved_one(rows, cause):
    with pytest.raises(InputError, match=cause):
        cost_matrix(table(("a", "1", 1, 1), *rows), imputation="spent")

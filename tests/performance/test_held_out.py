from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from optscout.performance.costs import MEASURES, cost_matrix, cost_table
from optscout.performance.held_out import Folds
from optscout.performance.runs import RUN_COLUMNS


def folded(times, by="instance"):
    """Each algorithm's evaluations by function and run. From 1000 on, a run fails."""
    rows = [
        (name, "bbob", str(f), 2, turn, 1, time, 0.0, [time], [float(time >= 1000)])
        for name, functions in times.items()
        for f, each in enumerate(np.atleast_2d(functions))
        for turn, time in enumerate(each)
    ]
    runs = pd.DataFrame(rows, columns=RUN_COLUMNS)
    if by == "repetition":
        runs = runs.assign(repetition=runs["instance"], instance=1)
    study = cost_matrix(cost_table(runs, "ert", 0.1), imputation="spent")
    return Folds.of(runs, study, "ert", 0.1)


def drawn(rng, means, functions=24, runs=5):
    """`means` has each algorithm's mean on every function, or on each."""
    return {
        name: 1 + (np.reshape(mean, (-1, 1)) * rng.gamma(9, 1 / 9, (functions, runs))).astype(int)
        for name, mean in zip("abcd", means, strict=False)
    }


@pytest.mark.parametrize("by", ["instance", "repetition"])
def test_a_run_has_no_say_in_its_own_pick(by):
    folds = folded({"a": [10, 90], "b": [100, 20]}, by)
    picks, choice = folds.best_overall(["a", "b"])
    assert picks == ["b", "a"]
    for each in (choice, folds.oracle(["a", "b"]), folds.portfolio(1)):
        assert each.relative.item() == pytest.approx((100 + 90) / (10 + 90))


def test_picks_that_all_fail_cost_more_than_any_algorithm():
    choice = folded({"a": [10, 1000], "b": [1000, 10]}).oracle(["a", "b"])
    assert (choice.solved.item(), choice.relative.item()) == (False, 10)


def test_one_run_cannot_be_held_out():
    assert folded({"a": [10], "b": [20]}) is None


@pytest.mark.parametrize("measure", MEASURES)
def test_a_choice_of_one_costs_what_that_one_does(random_runs, measure):
    runs = random_runs[random_runs["trace_values"].map(len) > 0]
    study = cost_matrix(cost_table(runs, measure, 1e-3, 200), imputation="spent")
    choice = Folds.of(runs, study, measure, 1e-3, 200).oracle(["b"])
    np.testing.assert_allclose(choice.relative, study.relative["b"])


def test_copies_of_one_algorithm_gain_nothing_from_a_choice():
    rng, ratios, claims = np.random.default_rng(0), [], 0
    for _ in range(20):
        folds = folded(drawn(rng, [100] * 4))
        oracle, one = folds.oracle(list("abcd")), folds.alone("a")
        assert np.log(one.relative).mean() > 0.05  # With hindsight, the oracle costs 1.
        ratios.append(oracle.over(one).value)
        claims += oracle.beats(one) or np.isfinite(folds.shapley(list("abcd"))).any()
    assert np.mean(ratios) == pytest.approx(1, abs=0.02)
    assert claims <= 3


def test_a_real_gain_is_found_and_twins_share_the_credit():
    halves = np.repeat([50, 200], 12)
    folds = folded(drawn(np.random.default_rng(0), [halves, halves, halves[::-1]]))
    oracle, one = folds.oracle(list("abc")), folds.alone("a")
    assert oracle.beats(one)
    assert oracle.over(one).value == pytest.approx(0.5, rel=0.1)
    assert folds.shapley(list("abc")) == pytest.approx([0.25, 0.25, 0.5], abs=0.04)


def test_shapley_shares_follow_their_definition():
    costs = np.exp(np.random.default_rng(1).integers(0, 5, (9, 4)))
    table = pd.DataFrame(costs).rename_axis(index="function", columns="algorithm").stack()
    table = table.reset_index(name="cost").astype({"function": str, "algorithm": str})
    study = cost_matrix(table.assign(suite="bbob", dimension=2), imputation="spent")
    shapley = np.zeros(4)
    for order in permutations(range(4)):
        oracle = costs.max(axis=1)
        for j in order:
            shapley[j] += np.log(oracle / np.minimum(oracle, costs[:, j])).mean()
            oracle = np.minimum(oracle, costs[:, j])
    assert Folds.hindsight(study).shapley(list("0123")) == pytest.approx(shapley / shapley.sum())


def test_a_lone_option_explains_only_what_chance_does_not():
    rng, values = np.random.default_rng(0), pd.Series(list("1234"), list("abcd"))
    idle = [folded(drawn(rng, [100] * 4, 3)).variance_share(values) for _ in range(30)]
    assert np.isfinite(idle).sum() <= 4
    assert 0.8 < folded(drawn(rng, [50, 70, 100, 140], 3)).variance_share(values) < 1

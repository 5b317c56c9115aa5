"""Pairs, from runs whose costs can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from optscout.performance.costs import MEASURES
from optscout.performance.ert import ert_table
from optscout.performance.pairs import Pairs, evidence


def pairs_of(runs, budgets, measure="ert", limit=None):
    return Pairs(runs, ert_table(runs, 1e-3), measure, 1e-3, budgets, limit)


def hits(name, function, *times):
    return [(name, function, time, {time: 0.0}) for time in times]


def test_a_ratio_covers_what_both_solved_and_a_failure_still_counts(frame_of):
    failed = ("b", 3, 200, {})
    runs = frame_of(
        *hits("a", 1, 20), *hits("a", 2, 80), *hits("a", 3, 90),
        *hits("b", 1, 10), *hits("b", 2, 40), failed,
    )  # fmt: skip
    pairs = pairs_of(runs, {"a": 100, "b": 100})
    pair = pairs.of("a", "b")
    assert (pair.ratio, list(pair.solved.sum(axis=1))) == (pytest.approx(0.5), [3, 2])
    assert pairs.of("b", "a").ratio == pytest.approx(2)
    assert pairs.order(["b", "a"]) == ["a", "b"]


@pytest.mark.parametrize("budgets", [{"long": 1000, "short": 50}, {"long": 1000}])
def test_both_are_cut_at_the_smaller_budget_which_an_import_shows_by_failing(frame_of, budgets):
    runs = frame_of(
        *hits("long", 1, 60, 900), *hits("long", 2, 1500, 1600),
        *hits("short", 1, 60), ("short", 1, 100, {}), *[("short", 2, 100, {})] * 2,
    )  # fmt: skip
    pair = pairs_of(runs, budgets).of("long", "short")
    assert (pair.budget, pair.lead, pair.costs.tolist()) == (50, 0, [[160, np.inf]] * 2)


def test_calls_of_constraints_on_top_of_a_budget_are_not_cut(frame_of):
    runs = frame_of(*hits("a", 1, 190), *hits("b", 1, 120))
    assert pairs_of(runs, {"a": 50, "b": 50}).of("a", "b").ratio == pytest.approx(120 / 190)


@pytest.mark.parametrize("optimum", [7.0, np.nan])
@pytest.mark.parametrize("measure", MEASURES)
def test_a_third_has_no_say(random_runs, measure, optimum):
    runs = random_runs[:60].assign(optimum=optimum)
    runs = runs.assign(instance=np.where(runs["algorithm"] == "c", 1, runs.index % 2))
    budgets = {"a": 300, "b": 300, "c": 300}
    two, three = (
        pairs_of(each, budgets, measure, None if measure == "ert" else 250).of("a", "b")
        for each in (runs[runs["algorithm"] != "c"], runs)
    )
    assert two.lead != 0
    np.testing.assert_array_equal(two.costs, three.costs)
    np.testing.assert_array_equal(two.leads, three.leads)


def test_a_published_ert_beyond_all_that_we_could_spend_is_no_win(frame_of):
    runs = frame_of(("ours", 1, 100, {}), ("ours", 2, 100, {}))
    ours = ert_table(runs, 1e-3)
    ert = pd.concat([ours, ours.assign(algorithm="theirs", ert=[90.0, 5000.0])])
    pair = Pairs(runs, ert, "ert", 1e-3, {"ours": 50}).of("theirs", "ours")
    assert list(pair.leads > 0) == [True, False]


@pytest.mark.parametrize(("functions", "runs"), [(24, 1), (2, 8)], ids=["functions", "runs"])
def test_equals_are_seldom_told_apart(frame_of, functions, runs):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(40):
        cells = [(name, f) for name in "abc" for f in range(functions)]
        rows = [row for cell in cells for row in hits(*cell, *rng.integers(1, 999, runs))]
        pairs = pairs_of(frame_of(*rows), dict.fromkeys("abc", 500))
        assert pairs.by_runs == (functions == 2)
        alarms += min(pairs.tests(pairs.names, []).values()) < 0.05
    assert alarms <= 5


def test_a_real_family_counts_once():
    problems = [("more-wild", "meyer", 3), ("cutest", "MGH10LS", 3), ("bbob", "1", 2)]
    assert len(set(evidence([*problems, ("bbob", "1", 5), ("bbob", "2", 5)]))) == 3

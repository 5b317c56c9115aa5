import numpy as np
import pandas as pd
import pytest
from scipy import stats

from optscout.performance.costs import cost_table
from optscout.performance.ert import ert_intervals, ert_table, runtime_percentiles
from optscout.performance.profiles import log_gaps, runtime_ecdfs
from optscout.performance.runs import ERT_COLUMNS, TARGETS, hit_times, targets_down_to


def test_targets_are_cocos_and_decades_equal_their_literals():
    np.testing.assert_allclose(TARGETS, np.logspace(2, -8, 51), rtol=1e-13)
    assert list(TARGETS[::5]) == [1e2, 1e1, 1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8]


@pytest.mark.parametrize(
    ("precision", "count", "last"),
    [(1e-8, 51, 1e-8), (0.0, 51, 1e-8), (1e-3, 26, 1e-3), (0.5, 13, 0.5), (500.0, 1, 500.0)],
)
def test_only_targets_that_runs_could_pursue_are_used(precision, count, last):
    targets = targets_down_to(precision)
    assert (len(targets), targets[-1]) == (count, last)


def test_hit_times_follow_the_definition(random_runs):
    targets = [1e-3, 10.0, 1e-8, 10.0, 0.5]
    expected = [
        [
            min(run.trace_evaluations[run.trace_values - 7 <= target], default=np.inf)
            for target in targets
        ]
        for run in random_runs.itertuples()
    ]
    np.testing.assert_array_equal(hit_times(random_runs, targets), expected)


def test_runs_taken_a_few_at_a_time_give_the_same_tables(random_runs, monkeypatch):
    unknown = random_runs.assign(optimum=np.nan)

    def tables():
        gaps = log_gaps(unknown, np.geomspace(1, 1000, 5), 1e-8)
        return ert_table(unknown, [1, 1e-3]), gaps, cost_table(unknown, "ecdf-area", 1e-3)

    whole = tables()
    monkeypatch.setattr("optscout.performance.runs._RUNS_PER_SLICE", 7)
    for sliced, expected in zip(tables(), whole, strict=True):
        pd.testing.assert_frame_equal(sliced, expected)


def test_restarts_of_many_runs_with_one_success_take_an_exponential_time(frame_of):
    runs = frame_of(("a", 1, 10, {10: 0.0}), *[("a", 1, 10, {1: 9.0})] * 20_000).assign(instance=1)
    expected = stats.expon(scale=ert_table(runs, 1e-3)["ert"].item()).ppf([0.1, 0.9])
    np.testing.assert_allclose(runtime_percentiles(runs, np.array([1e-3])).ravel(), expected, 0.15)


def test_a_value_equal_to_the_target_hits_it(frame_of):
    assert hit_times(frame_of(("a", 1, 9, {2: 1.0, 5: 1e-3})), [1e-3]) == 5


def test_the_best_value_on_an_instance_stands_in_for_an_unknown_optimum(frame_of):
    runs = frame_of(
        ("a", 1, 50, {1: 9.0, 10: -4.0}),
        ("b", 1, 50, {1: -3.5}),
        ("b", 1, 50, {7: 100.0}),
        ("b", 2, 50, {}),
        optimum=np.nan,
    ).assign(instance=[1, 1, 2, 1])
    expected = [[10, 10], [1, np.inf], [7, 7], [np.inf, np.inf]]
    np.testing.assert_array_equal(hit_times(runs, [1, 0]), expected)


def test_ert_charges_failures_in_full_and_successes_up_to_the_hit(frame_of):
    runs = frame_of(("a", 1, 90, {10: 0.5}), ("a", 1, 90, {30: 0.01}), ("a", 1, 200, {1: 5.0}))
    table = ert_table(runs, [1, 0.1, 1e-3])
    assert list(table.columns) == ERT_COLUMNS
    assert list(table["ert"]) == [120, 320, np.inf]
    assert list(table["spent"]) == [240, 320, 380]
    assert list(table["successes"]) == [2, 1, 0]


def test_ert_is_the_mean_runtime_of_restarting_until_success(random_runs):
    runs = random_runs.query("algorithm == 'a' and function == '2'")
    hits = hit_times(runs, [1e-3])[:, 0]
    drawn = np.random.default_rng(1).choice(hits, 400_000)
    simulated = np.where(np.isfinite(drawn), drawn, 600).sum() / np.isfinite(drawn).sum()
    row = ert_table(random_runs, [1e-3]).query("algorithm == 'a' and function == '2'")
    assert row["ert"].item() == pytest.approx(simulated, rel=0.01)


def test_functions_sort_as_numbers(random_runs):
    assert list(ert_table(random_runs, [1])["function"][:4]) == ["1", "2", "10", "21"]


def test_no_runs_give_empty_tables(frame_of):
    assert list(ert_table(frame_of(), [1]).columns) == ERT_COLUMNS
    assert ert_intervals(frame_of(), 1, seed=0).empty


def test_intervals_agree_with_scipys_bootstrap(random_runs):
    runs = random_runs.query("algorithm == 'b' and function == '10'")
    hits = hit_times(runs, [1e-3])[:, 0]
    peer = stats.bootstrap(
        (np.minimum(hits, 600), np.isfinite(hits)),
        lambda spent, hit, axis: spent.sum(axis) / hit.sum(axis),
        paired=True,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    alone = ert_intervals(runs, 1e-3, seed=0)
    np.testing.assert_allclose(alone[["low", "high"]].iloc[0], peer, rtol=0.03)
    among = ert_intervals(random_runs[::-1], 1e-3, seed=0)
    pd.testing.assert_frame_equal(among.merge(alone[["algorithm", "function"]]), alone)


def test_intervals_claim_nothing_that_the_runs_cannot_show(frame_of):
    hit, miss = {10: 0.0}, {1: 9.0}
    runs = frame_of(
        ("once", 1, 10, hit), *[("never", 1, 99, miss)] * 3,
        ("rarely", 1, 10, hit), *[("rarely", 1, 99, miss)] * 9,
    )  # fmt: skip
    table = ert_intervals(runs, 1e-3, seed=0).set_index("algorithm")
    assert table.loc[["once", "never"], ["low", "high"]].isna().all(axis=None)
    assert table.loc["rarely", "low"] < table.loc["rarely", "ert"] < table.loc["rarely", "high"]
    assert table.loc["rarely", "high"] == np.inf


def test_ecdf_weighs_problems_equally_and_counts_budgets_per_dimension(frame_of):
    runs = frame_of(("a", 1, 40, {4: 0.5, 40: 0.0}), *[("a", 2, 80, {20: 0.5})] * 3)
    curves = runtime_ecdfs(runs, hit_times(runs, [1, 0.1]), np.array([1.0, 2, 10, 20, 1e6]))
    np.testing.assert_allclose(curves["a"], [0, 0.25, 0.5, 0.75, 0.75])


def test_intervals_of_three_runs_cover_the_ert(frame_of):
    times = np.random.default_rng(0).gamma(9, 1000 / 9, (400, 3)).astype(int)
    runs = frame_of(*[("a", f, t, {t: 0.0}) for f, each in enumerate(times) for t in each])
    table = ert_intervals(runs, 1e-3, seed=0)
    assert 0.92 < ((table["low"] < 1000) & (table["high"] > 1000)).mean() < 0.99


def test_one_lucky_run_does_not_take_an_interval_down_to_nothing(frame_of):
    runs = frame_of(("a", 1, 41, {41: 0.0}), *[("a", 1, 1000, {1: 9.0})] * 2)
    assert 10 < ert_intervals(runs, 1e-3, seed=0)["low"][0] <= 41

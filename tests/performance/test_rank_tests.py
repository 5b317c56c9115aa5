import numpy as np
import pandas as pd
import pytest
from scipy import stats

from optscout.performance.rank_tests import holm, pairwise_tests, winner_tests


def test_holm_on_a_worked_example():
    adjusted = holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6, 0.7]))
    np.testing.assert_allclose(adjusted, [0.05, 0.12, 0.12, 0.03, 1, 1])


@pytest.mark.parametrize(("n", "decimals"), [(24, 9), (8, 0), (80, 1)])
def test_signed_ranks_agree_with_scipy(n, decimals):
    lead = np.random.default_rng(n).normal(1, 2, n).round(decimals)
    (row,) = pairwise_tests(pd.DataFrame({"slow": np.exp(lead), "fast": 1.0})).itertuples()
    assert row.p == pytest.approx(stats.wilcoxon(lead[lead != 0]).pvalue)
    fast_leads = stats.wilcoxon(lead[lead != 0], alternative="greater").pvalue < 0.5
    expected = ("fast", sum(lead > 0)) if fast_leads else ("slow", sum(lead < 0))
    assert (row.first, row.wins) == expected


def test_equal_algorithms_are_rarely_told_apart():
    rng = np.random.default_rng(0)
    studies = (pd.DataFrame(np.exp(rng.normal(size=(24, 4)))) for _ in range(150))
    alarms = [pairwise_tests(costs)[["p", "p_holm"]].min() < 0.05 for costs in studies]
    uncorrected, corrected = np.mean(alarms, axis=0)
    assert corrected < 0.08 < 0.15 < uncorrected


def test_identical_algorithms_tie():
    (row,) = pairwise_tests(pd.DataFrame(np.ones((5, 2)))).itertuples()
    assert (row.ties, row.p_holm) == (5, 1)


def test_a_winner_must_beat_its_closest_rival(frame_of):
    times = {"a": range(10, 20), "b": range(15, 27), "c": range(100, 110)}
    runs = frame_of(*[(name, 1, t, {t: 0.0}) for name, ts in times.items() for t in ts])
    (row,) = winner_tests(runs, 1e-3).itertuples()
    peer = stats.mannwhitneyu(times["a"], times["b"], method="asymptotic")
    assert (row.algorithm, row.p) == ("a", pytest.approx(peer.pvalue))


@pytest.mark.parametrize(("rival_budget", "significant"), [(50, False), (500, True)])
def test_a_larger_budget_wins_no_test(frame_of, rival_budget, significant):
    runs = frame_of(
        *[("a", 1, t, {t: 0.0}) for t in range(100, 110)],
        *[("b", 1, rival_budget, {})] * 10,
        *[(name, 2, 50, {}) for name in "ab"],
    )
    assert (winner_tests(runs, 1e-3)["p_holm"].item() < 0.05) == significant

import numpy as np
import pytest
from scipy import stats

from optscout.performance.rank_tests import holm, signed_rank_p, stratified_p, winner_tests


def test_holm_on_a_worked_example():
    adjusted = holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6, 0.7]))
    np.testing.assert_allclose(adjusted, [0.05, 0.12, 0.12, 0.03, 1, 1])


@pytest.mark.parametrize(("n", "decimals"), [(24, 9), (8, 0), (80, 1)])
def test_signed_ranks_agree_with_scipy(n, decimals):
    lead = np.random.default_rng(n).normal(1, 2, n).round(decimals)
    assert min(signed_rank_p(lead), signed_rank_p(-lead)) == pytest.approx(
        stats.wilcoxon(lead[lead != 0]).pvalue
    )
    assert signed_rank_p(-np.abs(lead)) == signed_rank_p(0 * lead) == 1


def test_on_one_problem_the_stratified_test_is_scipys_rank_sum_test():
    score = np.random.default_rng(0).normal(np.repeat([0, 1], [9, 12])).round()
    first, same = np.arange(21) < 9, np.zeros(21, dtype=int)
    theirs = stats.mannwhitneyu(score[first], score[~first], method="asymptotic").pvalue
    assert stratified_p(same, first, same > 0, score) == pytest.approx(theirs)
    assert stratified_p(same, ~first, same > 0, score) == 1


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

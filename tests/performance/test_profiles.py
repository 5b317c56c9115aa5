"""Relative targets and data profiles, against cases worked by hand."""

import numpy as np
import pandas as pd
import pytest

from optscout.performance import profiles
from optscout.performance.bootstrap import widening
from optscout.performance.costs import cost_table
from optscout.performance.ert import ert_table
from optscout.performance.profiles import runtime_ecdfs
from optscout.performance.runs import gaps_at, hit_times

TAU = np.array([1e-1, 1e-2, 1e-3])


@pytest.fixture
def runs(frame_of):
    """In 2-D, with f* = 10. On f1 the targets are 110, 20 and 11; on f2, 10.2, 10.02 and 10.002."""
    frame = frame_of(
        ("a", 1, 60, {1: 1010, 8: 100, 20: 15, 50: 10.5}),
        ("a", 2, 60, {1: 12, 21: 10.1}),
        ("b", 1, 60, {1: 1010, 30: 19}),
        ("b", 2, 4, {1: 12, 4: 9}),
        optimum=10.0,
    )
    return frame.assign(start_value=[1010.0, 12.0] * 2)


def test_a_data_profile(runs):
    hits = hit_times(runs, TAU)
    never = np.inf
    assert hits.tolist() == [[8, 20, 50], [21, never, never], [30, 30, never], [4, 4, 4]]
    curves = runtime_ecdfs(runs, hits, np.array([2, 10, 25]))
    np.testing.assert_allclose(6 * curves, [[0, 3], [2, 3], [4, 5]])
    np.testing.assert_allclose(3 * profiles.shares(runs, TAU, 10), [[2, 0], [0, 3]])


def test_ert_and_costs_are_relative_only_where_there_is_a_start_value(runs):
    assert ert_table(runs, 1e-2)["ert"].tolist() == [20, np.inf, 30, 4]
    mixed = runs.assign(start_value=[np.nan, 12.0] * 2)
    np.testing.assert_allclose(gaps_at(mixed, np.full(4, 25)), [5, 0.05, 1000, -0.5])
    # The five targets from 10^-0.2 down to 0.1 count. Those from 100 down to 1 would be free.
    assert cost_table(runs, "ecdf-area", 0.1)["cost"].tolist() == pytest.approx([8, 21, 30, 4])


def test_a_start_that_is_already_best_leaves_one_target(frame_of):
    runs = frame_of(("a", 1, 9, {1: 3.0, 5: 1e-12, 7: 0.0})).assign(start_value=0.0)
    assert hit_times(runs, TAU).tolist() == [[7, 7, 7]]


def scores(functions, **columns):
    problems = [("cutest", function, 2, 1) for function in functions]
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(problems, names=profiles.INSTANCE))


def test_the_lead_resamples_whole_families():
    # Three fits of one family count once: a quarter of all resamples hold them alone.
    table = scores(["RAT42LS", "RAT43LS", "WEEDS", "YFIT"], a=[1, 1, 1, 0], b=0.5, c=[0, 0, 0, 1])
    lead, *ends = profiles.lead(table, "a", ["b", "c"])
    assert (lead, *(lead + (np.array(ends) - lead) / widening(2))) == pytest.approx((0.25, -1, 0.5))
    np.testing.assert_array_equal(profiles.lead(table[:3], "a", ["b"]), [0.5, np.nan, np.nan])


@pytest.mark.parametrize(("precision", "last", "n"), [(1e-8, 1e-7, 7), (1e-3, 1e-3, 3), (2, 2, 1)])
def test_only_the_tolerances_that_runs_pursued_count(precision, last, n):
    found = profiles.tolerances(precision)
    assert (found[-1], len(found)) == (last, n)

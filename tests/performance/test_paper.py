"""Bischl et al. (2012), section 4.1, from the published BBOB-2009 and 2010 ERTs."""

import pandas as pd
import pytest

from optscout.performance.costs import cost_matrix, summarise_costs
from optscout.performance.portfolio import best_portfolio

# Best on these functions, median relERT, maximum relERT.
TABLE_2 = {
    "AVGNEWUOA": ([8], 29.67, 58731.09),
    "BFGS": ([1, 10], 31.55, 58731.09),
    "BIPOP-CMA-ES": ([17], 3.83, 5873.11),
    "DE-F-AUC": ([18], 41.13, 11867.07),
    "FULLNEWUOA": ([6], 39.36, 58731.09),
    "GLOBAL": ([12, 21, 22], 22.60, 58731.09),
    "iAMALGAM": ([23], 10.02, 2287.43),
    "IPOP-ACTCMA-ES": ([7, 11, 13], 3.72, 2655.55),
    "IPOP-CMA-ES": ([15, 16, 19], 3.40, 5743.86),
    "LSfminbnd": ([2], 172.23, 58731.09),
    "LSstep": ([3, 4], 417.47, 13494.28),
    "MCS": ([5, 9], 39.55, 58731.09),
    "MOS": ([20, 24], 4.27, 1186.71),
    "NEWUOA": ([14], 28.01, 58731.09),
}
# Functions solved, median relERT on those, and the unit of that figure's last digit.
TABLE_3 = {
    "BFGS": (13, 2.70, 0.01),
    "BIPOP-CMA-ES": (23, 3.81, 0.01),
    "LSfminbnd": (9, 51.8, 0.1),
    "LSstep": (6, 86.4, 0.1),
}


@pytest.fixture(scope="module")
def costs(reference_data):
    table = pd.read_csv(reference_data / "bbob-published-ert.csv", dtype={"function": str})
    table = table.query("dimension == 10 and target == 1e-3").rename(columns={"ert": "cost"})
    return cost_matrix(table.assign(suite="bbob"), imputation="paper")


def test_table_2(costs):
    summary = summarise_costs(costs)
    assert set(costs.winners) == set(TABLE_2)
    for name, (functions, median, maximum) in TABLE_2.items():
        best_on = costs.relative.index[costs.relative[name] == 1].get_level_values("function")
        assert list(map(int, best_on)) == functions
        assert summary.loc[name, "median"] == pytest.approx(median, abs=0.01)
        assert summary.loc[name, "maximum"] == pytest.approx(maximum, abs=0.01)


def test_table_3(costs):
    summary = summarise_costs(costs)
    for name, (solved, median, digit) in TABLE_3.items():
        assert summary.loc[name, "solved"] == solved
        assert summary.loc[name, "median_solved"] == pytest.approx(median, abs=digit / 2)


def test_the_portfolio_and_its_oracle(costs):
    members = costs.relative.iloc[:, list(best_portfolio(costs.relative.to_numpy(), 4))]
    oracle = members.min(axis=1)
    assert set(members) == set(TABLE_3)
    assert (round(oracle.median(), 3), round(oracle.max(), 3)) == (1.454, 4.169)
    assert round(members.loc[("bbob", "3", 10), "BFGS"], 2) == 58731.09


@pytest.mark.parametrize(
    ("size", "worst"), [(1, 1186.707), (2, 11.849), (3, 9.055), (5, 3.649), (6, 1.902)]
)
def test_other_sizes_match_an_exhaustive_search(costs, size, worst):
    relative = costs.relative.to_numpy()
    assert round(relative[:, best_portfolio(relative, size)].min(axis=1).max(), 3) == worst

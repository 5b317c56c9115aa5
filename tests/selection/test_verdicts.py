"""A verdict is a statistical test, and the same one for every kind of selector."""

import numpy as np
import pytest
from scipy.stats import permutation_test

from optscout.selection.dataset import Dataset
from optscout.selection.evaluate import USUAL, evaluate
from optscout.selection.scenario import Scenario
from optscout.selection.settings import MODELS, Settings
from optscout.selection.validation import fit_fold, folds, summarise
from optscout.selection.verdict import judge

NEAREST = """
from types import SimpleNamespace

def train(data, settings):
    def predict_costs(features):
        return data.costs[((features[:, None] - data.features) ** 2).sum(axis=2).argmin(axis=1)]

    return SimpleNamespace(predict_costs=predict_costs)
"""
N = 16
TIED = np.array([[1, 4], [3.9, 1]])


@pytest.fixture
def nearest(tmp_path, monkeypatch):
    """A new kind of selector: one file, and one line in the table."""
    (tmp_path / "nearest_neighbour.py").write_text(NEAREST)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(MODELS, "nearest", "nearest_neighbour:train")
    return Settings(model="nearest")


def trial(seed, signal):
    rng = np.random.default_rng(seed)
    winner = rng.permutation(N) % 2
    features = rng.normal(size=(N, 1)) + signal * winner[:, None]
    return Dataset(features, ("x",), TIED[winner], ("a", "b"), [0] * N, range(N), [1] * N)


def answer(data, settings):
    fitted = {fold: fit_fold(data, settings, fold) for fold in folds(data, settings)}
    return summarise(data, settings, fitted).verdict.answer


def test_noise_gets_a_yes_once_in_twenty_at_most_and_a_signal_gets_it(nearest):
    on_noise = [answer(trial(seed, 0), nearest) for seed in range(60)]
    assert on_noise.count("Yes") <= 3
    assert on_noise.count("Not shown") > 10  # Chance does put it ahead.
    assert [answer(trial(seed, 6), nearest) for seed in range(5)] == ["Yes"] * 5


def test_evaluate_takes_a_new_kind_of_selector_too(nearest):
    data = trial(0, 10)
    names = "toy", tuple(data.functions), data.algorithms, data.feature_names
    toy = Scenario(*names, data.features, data.costs, False, "time", None, data.charge, None)
    row = evaluate(toy, models=["nearest"], skip=USUAL).summary.iloc[-1]
    assert row[["selector", "mean_cost", "verdict"]].tolist() == ["nearest", 1, "Yes"]


def test_blind_picks_that_miss_a_rare_ruin_are_no_evidence():
    """They lead on every function where they differ, in about one trial in four."""
    losses = np.log([[2, 1]] * 21 + [[1, 140]] * 3)
    rng, rows, without, with_picks = np.random.default_rng(0), np.arange(24), 0, 0
    for _ in range(60):
        picks = (rng.random(24) < 0.35).astype(int)
        without += judge(losses[rows, picks], losses, rows, 0).answer == "Yes"
        with_picks += judge(losses[rows, picks], losses, rows, 0, picks).answer == "Yes"
    assert with_picks <= 3 < without


def test_p_agrees_with_scipys_exact_randomisation_test():
    saved = np.array([3.0, 2, 2.5, 1, 4, -0.5, 1.5, 2, -1, 3])
    exact = permutation_test((saved,), np.sum, permutation_type="samples").pvalue
    assert judge(-saved, np.zeros((10, 1)), np.arange(10), 0).p == pytest.approx(exact)


@pytest.mark.parametrize(("groups", "expected"), [(5, "Not shown"), (6, "Yes")])
def test_more_rows_of_the_same_groups_are_no_more_evidence(groups, expected):
    labels = np.arange(600) % groups
    assert judge(np.zeros(600), np.ones((600, 1)), labels, 0).answer == expected

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from optscout.errors import InputError, OptscoutError
from optscout.selection.scoring import summary_table
from optscout.selection.settings import Settings
from optscout.selection.svr.estimator import OneSidedSVRSelector
from optscout.selection.validation import fit_final, fit_fold, folds, summarise

NESTED = Settings(exponents=(-4, 0, 3), inner_folds=3)
PAPER = replace(NESTED, protocol="paper")
TREE = replace(NESTED, model="sklearn.tree:ExtraTreeRegressor")


def validate(dataset, settings):
    fitted = {fold: fit_fold(dataset, settings, fold) for fold in folds(dataset, settings)}
    stored = json.dumps(fitted, allow_nan=False, sort_keys=True)
    return summarise(dataset, settings, json.loads(stored))


def picks_for_f1_as_its_costs_change(dataset, settings):
    held_out, picks = dataset.functions == "f1", set()
    for favourite in range(len(dataset.algorithms)):
        costs = dataset.costs.copy()
        costs[held_out] = 1e30
        costs[held_out, favourite] = 1
        observations = validate(replace(dataset, costs=costs), settings).observations
        picks.add(tuple(observations["pick"][held_out]))
    return picks


@pytest.mark.parametrize("settings", [NESTED, replace(NESTED, portfolio_size=2), TREE])
def test_a_held_out_functions_costs_change_no_nested_pick_for_it(make_dataset, settings):
    assert len(picks_for_f1_as_its_costs_change(make_dataset(functions=5), settings)) == 1


@pytest.mark.parametrize("settings", [PAPER, replace(PAPER, portfolio_size=2, exponents=(0,))])
def test_they_do_change_picks_under_the_papers_protocol(make_dataset, settings):
    assert len(picks_for_f1_as_its_costs_change(make_dataset(functions=5), settings)) > 1


def test_nested_choices_ignore_the_test_folds_costs_and_features(make_dataset):
    dataset, settings = make_dataset(algorithms=5), replace(NESTED, portfolio_size=3)
    held_out = (dataset.functions == "f1")[:, None]
    other = replace(
        dataset,
        costs=np.where(held_out, [1e30, 1e30, 1e30, 1e30, 1], dataset.costs),
        features=np.where(held_out, 1e9, dataset.features),
    )
    before, after = fit_fold(dataset, settings, "f1"), fit_fold(other, settings, "f1")
    assert before["parameters"] | {"single_best": ""} == after["parameters"] | {"single_best": ""}
    assert before["metrics"] != after["metrics"]


@pytest.mark.parametrize(
    "settings",
    [
        NESTED,
        PAPER,
        TREE,
        replace(NESTED, holdout="instance"),
        replace(NESTED, holdout="instance", solver="cvxopt", exponents=(0,)),
        replace(NESTED, model="sklearn.svm:SVR"),
        replace(NESTED, holdout="instance", model="extra-trees"),
        replace(NESTED, model="sklearn.linear_model:LogisticRegression", model_options={"C": 9}),
        replace(PAPER, model="sklearn.neighbors:KNeighborsClassifier"),
    ],
    ids=lambda settings: f"{settings.protocol}-{settings.holdout}-{settings.model}",
)
def test_informative_features_close_the_gap_and_shuffled_ones_do_not(make_dataset, settings):
    summary = validate(make_dataset(), settings).summary.set_index("selector")
    assert summary.gap_closed["model"] > 0.8
    assert summary.gap_low["model"] > 0.5
    assert summary.gap_closed["shuffled-features"] < 0.5
    assert ("model-charged" in summary.index) == (settings.protocol == "nested")


def test_recognising_functions_is_no_help_on_unseen_ones(make_dataset):
    dataset = make_dataset(functions=24)
    rng, function = np.random.default_rng(1), np.arange(144) // 6
    dataset = replace(dataset, features=rng.random((24, 3))[function])
    gaps = [
        validate(dataset, replace(TREE, holdout=holdout)).summary.set_index("selector").gap_closed
        for holdout in ("instance", "function")
    ]
    assert gaps[0]["model"] == pytest.approx(1)
    assert gaps[1]["model"] < 0.5


@pytest.mark.parametrize("settings", [TREE, replace(TREE, protocol="paper", portfolio_size=1)])
def test_the_single_best_solver_is_one_for_all_folds_even_in_old_fits(make_dataset, settings):
    dataset = make_dataset(functions=6, samples=1)
    b_wins = np.isin(dataset.functions, ["f1", "f2", "f3"])[:, None]
    dataset = replace(dataset, costs=np.where(b_wins, [3.9, 1, 2.5], [1, 4, 2.5]))
    fitted = {fold: fit_fold(dataset, settings, fold) for fold in folds(dataset, settings)}
    assert {fit["parameters"]["single_best"] for fit in fitted.values()} == {"solver 0"}
    # The first release stored each training fold's own best: the worst on its test fold.
    old = {fold: fit | {"single-best": int(fold > "f3")} for fold, fit in fitted.items()}
    result = summarise(dataset, settings, old)
    assert result.single_best == "solver 0"
    assert result.summary["geometric_mean"][1] == pytest.approx(3.9**0.5)


def test_observations_keep_their_order_and_costs(make_dataset):
    dataset = make_dataset()
    table = validate(dataset, replace(NESTED, holdout="instance")).observations
    columns = [dataset.algorithms.index(name) for name in table["pick"]]
    assert np.array_equal(table["function"], dataset.functions)
    assert np.array_equal(table["model"], dataset.costs[np.arange(len(table)), columns])
    assert np.array_equal(table["model-charged"], table["model"] + dataset.charge)
    assert np.array_equal(table["oracle"], dataset.costs.min(axis=1))


def test_the_oracle_has_only_its_folds_portfolio(make_dataset):
    dataset = make_dataset(functions=7, algorithms=4)
    costs = dataset.costs.copy()
    costs[:, 3] = 1e6
    costs[dataset.functions == "f1"] = 1e4, 1e4, 1e4, 1  # Only f1 needs the last algorithm.
    dataset = replace(dataset, costs=costs)
    nested = validate(dataset, replace(TREE, portfolio_size=3)).observations
    paper = validate(dataset, replace(TREE, portfolio_size=3, protocol="paper")).observations
    assert (nested["oracle"][0], paper["oracle"][0]) == (1e4, 1)
    assert np.all(nested["oracle"] <= nested[["model", "random", "shuffled-features"]].min(axis=1))


def test_the_papers_protocol_reports_the_best_single_grid_point(make_dataset):
    dataset = make_dataset(functions=5)
    dataset = replace(dataset, costs=dataset.costs / dataset.costs.min(axis=1, keepdims=True))
    scores = {}
    for point in [(a, b) for a in PAPER.exponents for b in PAPER.exponents]:
        paid = []
        for test in (dataset.functions == fold for fold in folds(dataset, PAPER)):
            selector = OneSidedSVRSelector(*np.exp2(point))
            selector.fit(dataset.features[~test], dataset.costs[~test])
            paid.extend(dataset.costs[test][0, selector.predict(dataset.features[test])])
        scores[point] = np.median(paid), np.exp(np.log(paid).mean())
    result = validate(dataset, PAPER)
    model = result.summary.set_index("selector").loc["model"]
    assert len(set(scores.values())) > 2
    assert (model["median"], model["geometric_mean"]) == pytest.approx(min(scores.values()))
    assert scores[result.chosen["log2_lambda"], result.chosen["log2_sigma"]] == min(scores.values())


def test_repeating_observations_does_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    costs = pd.DataFrame({"oracle": 1.0, "single-best": 9.0, "model": rng.uniform(1, 9, 40)})
    once = summary_table(costs, pd.Series(range(40)), seed=0)
    repeated = pd.concat([costs] * 25, ignore_index=True)
    pd.testing.assert_frame_equal(summary_table(repeated, pd.Series([*range(40)] * 25), 0), once)

    shares, model = 1 - np.log(costs["model"]) / np.log(9), once.iloc[2]
    assert model.gap_closed == pytest.approx(shares.mean())
    assert model.gap_high - model.gap_low == pytest.approx(2 * 1.96 * shares.sem(), rel=0.1)


def test_there_is_no_gap_when_one_algorithm_always_wins(make_dataset):
    dataset = make_dataset(functions=3)
    result = validate(replace(dataset, costs=np.tile([5.0, 1, 2], (18, 1))), NESTED)
    assert result.single_best == "solver 1"
    assert set(result.observations["pick"]) == {"solver 1"}
    assert result.summary[["gap_closed", "gap_low", "gap_high"]].isna().all(axis=None)


def test_many_functions_share_ten_folds_and_none_is_split(make_dataset):
    dataset = make_dataset(functions=40, instances=1, samples=7)
    sizes = [len(fit_fold(dataset, TREE, fold)["random"]) for fold in folds(dataset, TREE)]
    assert sizes == [4 * 7] * 10


def test_a_fit_is_repeatable(make_dataset):
    assert fit_fold(make_dataset(), TREE, "f2") == fit_fold(make_dataset(), TREE, "f2")


def test_the_final_selector_names_its_portfolio(make_dataset):
    dataset = make_dataset(algorithms=5)
    dataset = replace(dataset, costs=dataset.costs[:, ::-1], algorithms=dataset.algorithms[::-1])
    final = fit_final(dataset, replace(NESTED, portfolio_size=3))[0]
    picks = [final.algorithms[column] for column in final.model.predict(np.eye(3))]
    assert picks == ["solver 0", "solver 1", "solver 2"]


def test_the_digest_follows_the_data(make_dataset):
    dataset = make_dataset()
    changed = [
        replace(dataset, **{name: getattr(dataset, name)[::-1]})
        for name in ("features", "costs", "charge", "functions", "instances", "algorithms")
    ]
    assert len({other.digest() for other in [dataset, make_dataset(), *changed]}) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": "functions"}, "did you mean 'function'"),
        ({"model": "jungle"}, "import path"),
        ({"exponents": (40,)}, "from -16 to 16"),
        ({"model": "sklearn.tree:Oak"}, "cannot build"),
        ({"model": "sklearn.cluster:KMeans"}, "no scikit-learn regressor or classifier"),
        ({"model": "sklearn.svm:SVC", "model_options": {"depth": 1}}, "depth"),
        ({"model": "sklearn.svm:SVC", "model_options": {"C": -1}}, "'C' parameter"),
    ],
)
def test_bad_settings_are_named(make_dataset, options, message):
    with pytest.raises(InputError, match=message):
        fit_fold(make_dataset(), Settings(**options), "f1")


def test_impossible_requests_are_refused(make_dataset):
    with pytest.raises(InputError, match="at least 3 of them, not 2"):
        folds(make_dataset(functions=2), NESTED)
    with pytest.raises(OptscoutError, match="not been fitted: f1, f2"):
        summarise(make_dataset(), NESTED, {})

"""Choosing models and features is part of training, and whatever is chosen can be saved."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from optscout.errors import InputError
from optscout.selection import storage
from optscout.selection.dataset import Dataset
from optscout.selection.picking import Training, trainer
from optscout.selection.selector import Member, Selector, Turn
from optscout.selection.settings import MODELS, PAIRWISE, Contender, Settings
from optscout.selection.validation import fit_final, fit_fold, folds, summarise

RIDGE, STUMP = "sklearn.linear_model:Ridge", "sklearn.tree:DecisionTreeRegressor"
BLIND = Contender("blind", "sklearn.dummy:DummyRegressor")


class Lookup:
    """A quick kind of selector: the costs of the nearest row, by one feature or by all."""

    def __init__(self, data, settings):
        self.data, self.seen = data, slice(None)
        if settings.model != "lookup":
            self.seen = [int(settings.model.removeprefix("lookup"))]

    def predict_costs(self, features):
        apart = (features[:, None] - self.data.features)[..., self.seen]
        return self.data.costs[(apart**2).sum(axis=2).argmin(axis=1)]


@pytest.fixture
def lookups(monkeypatch):
    """The best of eight models, and forward selection among as many features."""
    names = [f"lookup{column}" for column in range(8)]
    for name in ("lookup", *names):
        monkeypatch.setitem(MODELS, name, f"{__name__}:Lookup")
    several = Settings(models=tuple(Contender(name, name) for name in names), inner_folds=3)
    return several, Settings(model="lookup", forward_selection=2, inner_folds=3)


def toy(features, winner, algorithms=2):
    n, p = features.shape
    costs = 4 - 3 * np.eye(algorithms)[winner]
    names = tuple(f"x{j}" for j in range(p)), costs, tuple("abcd"[:algorithms])
    return Dataset(features, *names, [0] * n, range(n), [1] * n)


def noise(seed, signal=0.0):
    rng = np.random.default_rng(seed)
    winner = rng.permutation(12) % 2
    return toy(rng.normal(size=(12, 8)) + signal * np.outer(winner, np.arange(8) == 5), winner)


def validate(data, settings):
    fitted = {fold: fit_fold(data, settings, fold) for fold in folds(data, settings)}
    return summarise(data, settings, fitted)


def saved(data, settings):
    ranker = fit_final(data, settings)[0]
    return ranker.model, file_of(ranker)


def file_of(ranker):
    members = {name: Member(name, {}) for name in ranker.algorithms}
    return storage.to_bytes(Selector((Turn(ranker=0),), ranker.algorithms, (ranker,), members))


def test_forward_selection_keeps_the_planted_features_and_no_others():
    """x2 and x6 name one of four winners between them."""
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(80, 2))
    features = rng.normal(size=(80, 8))
    features[:, [2, 6]] += 8 * bits
    data = toy(features, bits @ [1, 2], algorithms=4)
    settings = Settings(model=RIDGE, forward_selection=5, inner_folds=2)
    loaded = storage.from_bytes(saved(data, settings)[1])
    assert sorted(loaded.feature_names) == ["x2", "x6"]
    assert loaded.predict({"x2": [0, 8, 0, 8], "x6": [0, 0, 8, 8]}) == list("abcd")
    assert len(fit_final(data, replace(settings, forward_selection=1))[0].feature_names) == 1


def test_every_fold_finds_the_one_model_that_sees_the_signal(lookups):
    result = validate(noise(0, signal=10), lookups[0])
    assert {each["best_model"] for each in result.choices} == {"lookup5"}
    assert result.verdict.answer == "Yes"


def test_a_held_out_row_has_no_say_in_what_its_fold_chooses(lookups):
    for settings in lookups:
        data, swayed = noise(1), 0
        for row, fold in enumerate(data.functions):
            costs, features = data.costs.copy(), data.features.copy()
            costs[row], features[row] = costs[row, ::-1] ** 20, -features[row]
            before, other = fit_fold(data, settings, fold), replace(data, costs=costs)
            assert fit_fold(other, settings, fold)["model"] == before["model"]
            other = replace(other, features=features)
            assert fit_fold(other, settings, fold)["chosen"] == before["chosen"]
            swayed += fit_final(other, settings)[1] != fit_final(data, settings)[1]
        assert swayed  # In training, the same change does move the choice.


def test_on_noise_the_best_of_eight_gains_nothing_except_in_hindsight(lookups):
    def gap(result):
        return result.summary.set_index("selector")["gap_closed"]["model"]

    several, forward = lookups
    trials = [noise(seed) for seed in range(8)]
    for settings in (several, replace(forward, forward_selection=1)):
        results = [validate(data, settings) for data in trials]
        assert "Yes" not in [each.verdict.answer for each in results]
        assert np.mean([gap(each) for each in results]) < 0.15
    alone = several.singly().values()
    assert np.mean([max(gap(validate(data, each)) for each in alone) for data in trials[:4]]) > 0.15


def test_pairwise_differences_of_a_linear_model_add_up_to_its_costs():
    rng = np.random.default_rng(0)
    data = Training(rng.random((20, 3)), 1 + rng.random((20, 4)), np.arange(20))
    settings = Settings(model=PAIRWISE, model_options={"regressor": RIDGE, "alpha": 0.3})
    ranks = (data.features.argsort(axis=0).argsort(axis=0) + 0.5) / 20
    logs = Ridge(alpha=0.3).fit(ranks, np.log(data.costs)).predict(ranks)
    selector = trainer(settings)(data, settings)
    assert len(selector.model.estimators_) == 6
    expected = np.exp(logs - logs.min(axis=1, keepdims=True))
    np.testing.assert_allclose(selector.predict_ratios(data.features), expected)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("classification", {}),
        (PAIRWISE, {"n_estimators": 5}),
        ("sklearn.svm:SVR", {}),
        ("sklearn.neighbors:KNeighborsRegressor", {}),
        ("sklearn.gaussian_process:GaussianProcessRegressor", {"alpha": 0.1}),
        ("sklearn.ensemble:HistGradientBoostingRegressor", {"max_iter": 3, "min_samples_leaf": 5}),
        ("one-sided-svr", {}),
    ],
)
def test_the_best_model_is_saved_without_a_pickle(make_dataset, monkeypatch, model, options):
    contenders = BLIND, Contender("good", model, options)
    settings = Settings(models=contenders, exponents=(0,), inner_folds=2)
    data = make_dataset(functions=18, instances=1)
    selector, file = saved(data, settings)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(f"pickle.{name}")
    loaded = storage.from_bytes(file)
    kinds = pd.DataFrame(np.eye(3), columns=list("abc"))
    assert loaded.predict(kinds) == ["solver 0", "solver 1", "solver 2"]
    assert np.diag(loaded.predict_costs(kinds)).tolist() == [1, 1, 1]
    expected = selector.predict_costs(data.features)
    assert np.array_equal(loaded.rankers[0].model.predict_costs(data.features), expected)


class HomeMade(KNeighborsRegressor):
    pass


def test_an_unknown_type_is_neither_saved_nor_loaded(make_dataset):
    import skops.io

    with pytest.raises(InputError, match=r"does not load: .*HomeMade"):
        saved(make_dataset(), Settings(model=f"{__name__}:HomeMade"))
    arrays = dict(np.load(io.BytesIO(saved(make_dataset(), Settings(model=RIDGE))[1])))
    foreign = skops.io.dumps(HomeMade())
    for content, message in ((foreign, r"does not load: .*HomeMade"), (foreign[:99], "damaged")):
        np.savez(buffer := io.BytesIO(), **arrays | {"0.model": np.frombuffer(content, np.uint8)})
        with pytest.raises(InputError, match=message):
            storage.from_bytes(buffer.getvalue())


@pytest.mark.parametrize("field", ["children_left", "feature"])
def test_a_damaged_tree_is_refused(make_dataset, field):
    ranker = fit_final(make_dataset(), Settings(model=STUMP))[0]
    getattr(ranker.model.model.tree_, field)[0] = 10**6
    with pytest.raises(InputError, match="point outside"):
        file_of(ranker)


@pytest.mark.parametrize("inner_folds", [2, 5])
def test_the_fewest_functions_that_are_accepted_suffice(make_dataset, inner_folds):
    svr = Contender("svr", "one-sided-svr", forward_selection=1)
    settings = Settings(models=(svr, BLIND), exponents=(0,), inner_folds=inner_folds)
    fewest = {2: 9, 5: 5}[inner_folds]
    assert fit_fold(make_dataset(fewest, instances=1), settings, "f1")["chosen"]["best_model"]
    with pytest.raises(InputError, match=f"at least {fewest} of them"):
        folds(make_dataset(fewest - 1), settings)

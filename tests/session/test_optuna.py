import math
import pickle

import pytest

optuna = pytest.importorskip("optuna")

from optuna.testing import pytest_samplers as cases  # noqa: E402

from optscout.optuna import OptscoutSampler  # noqa: E402


class TestOptunasOwnCases(
    cases.BasicSamplerTestCase, cases.RelativeSamplerTestCase, cases.SingleOnlySamplerTestCase
):
    @pytest.fixture
    def sampler(self):
        random = optuna.samplers.RandomSampler  # The default, TPE, takes ten times as long.
        return lambda: OptscoutSampler(seed=0, independent_sampler=random(0))


def loss(trial):
    rate, size = (
        trial.suggest_float("rate", 1e-6, 1, log=True),
        trial.suggest_int("size", 10, 90, step=10),
    )
    share = trial.suggest_float("share", 0.1, 0.9, step=0.2)
    colour = trial.suggest_categorical("colour", ["red", None, 1.5])
    return (
        (colour is not None)
        + math.log10(rate / 1e-3) ** 2
        + (size / 10 - 3) ** 2
        + 9 * (share - 0.7) ** 2
    )


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_optimum_past_failed_and_pruned_trials(direction, sign):
    def objective(trial):
        value = sign * loss(trial)
        if trial.params["size"] == 90:
            raise ArithmeticError
        if trial.params["size"] == 80:
            trial.report(-99 * sign, 0)
            raise optuna.TrialPruned
        return value

    study = optuna.create_study(direction=direction, sampler=OptscoutSampler(seed=0))
    for size in (90, 80, 70):
        study.enqueue_trial({"size": size})
    study.optimize(objective, 60, catch=ArithmeticError)
    assert abs(study.best_value) < 1e-4


def test_threads_and_a_reloaded_study_repeat_no_trial_until_none_is_left():
    def objective(trial):
        return trial.suggest_int("a", 0, 4) + trial.suggest_int("b", 1, 4, log=True)

    study = optuna.create_study(sampler=OptscoutSampler(seed=0))
    study.optimize(objective, 1)
    study.optimize(objective, 7, n_jobs=3)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(objective, 6)
    study.sampler = OptscoutSampler(seed=0, n_trials=2)
    study.optimize(objective, 8)
    assert len({tuple(trial.params.values()) for trial in study.trials[:20]}) == 20


def valley(trial):
    x, y = trial.suggest_float("x", -4, 4), trial.suggest_float("y", -4, 4)
    return (x + y - 1) ** 2 + 10 * (x - 2 * y) ** 2


@pytest.fixture
def load():
    shared = {"storage": optuna.storages.InMemoryStorage(), "study_name": "s"}
    optuna.create_study(**shared)
    return lambda seed: optuna.load_study(sampler=OptscoutSampler(seed=seed), **shared)


def test_a_study_that_is_reloaded_for_every_trial_runs_as_if_it_were_not(load):
    whole = optuna.create_study(sampler=OptscoutSampler(seed=0))
    whole.optimize(valley, 20)
    for seed in range(20):
        load(seed).optimize(valley, 1)
    assert [trial.params for trial in load(0).trials] == [trial.params for trial in whole.trials]


def test_workers_share_one_search_though_they_share_a_seed_and_one_is_killed(load):
    workers, under_way = [load(0) for _ in range(4)], []
    for turn in range(70):
        if len(under_way) == 4:
            study, trial, value = under_way.pop(turn % 3)
            if turn != 9:
                study.tell(trial, value)
        under_way.append((study := workers[turn % 4], trial := study.ask(), valley(trial)))
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 70
    assert study.best_value < 1e-6


def test_enqueued_trials_that_fix_one_parameter_search_the_rest(load):
    study = load(0)
    study.optimize(valley, 8)
    for _ in range(12):
        study.enqueue_trial({"x": 4.0})
    study.optimize(valley, 12)
    assert min(trial.value for trial in study.trials[8:]) == pytest.approx(1000 / 41, rel=1e-4)
    study.optimize(valley, 20)
    assert study.best_value < 1e-6


def test_a_trials_constraints_steer_the_search(load):
    def objective(trial):
        x, y = trial.suggest_float("x", -4, 4), trial.suggest_float("y", -4, 4)
        trial.set_constraint("value", x * x + y * y - 2)
        return x + y

    (study := load(0)).optimize(objective, 40)
    assert -2 <= study.best_value < -1.99


def test_it_goes_on_from_another_samplers_trials(load):
    study = load(0)
    ours, study.sampler = study.sampler, optuna.samplers.RandomSampler(0)
    study.optimize(valley, 10)
    study.sampler = ours
    study.optimize(valley, 25)
    assert study.best_value < 1e-6


def test_a_widened_range_is_searched_and_equal_choices_are_one(load):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1 if trial.number < 8 else 10)
        return (x - 7) ** 2 + (trial.suggest_categorical("kind", [0, False, "on"]) != "on")

    (study := load(0)).optimize(objective, 35)
    assert study.best_value < 1e-9
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 35


@pytest.mark.parametrize("seed", range(3))
def test_a_constraint_that_is_a_flag_is_soon_met(load, seed):
    def objective(trial):
        value = valley(trial)
        trial.set_constraint("crashed", float(trial.params["x"] + trial.params["y"] < 2))
        return value

    (study := load(seed)).optimize(objective, 20)
    assert any(trial.constraints["crashed"] == 0 for trial in study.trials)

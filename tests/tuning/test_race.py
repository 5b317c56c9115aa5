"""The race on made-up costs, whose best settings are known."""

import math

import numpy as np
import pytest
from scipy.optimize import check_grad

from optscout.errors import InputError
from optscout.study.experiments.tuning import model
from optscout.study.experiments.tuning.findings import judge
from optscout.study.experiments.tuning.parameters import Parameters
from optscout.study.experiments.tuning.race import Measure, Race, Trace

BUDGET = 10**6
SPACE = {
    "rate": {"bounds": [1e-4, 1], "log": True},
    "idle": [0, 1],
    "mode": {"choices": ["plain", "deep"]},
    "depth": {"bounds": [1, 9], "integer": True, "when": {"mode": "deep"}},
}
DEFAULT = {"rate": 1, "idle": 0.5, "mode": "plain"}


def bowl(setting, function=0):
    depth = abs(setting["depth"] - 7) / 6 if setting["mode"] == "deep" else 1
    return (math.log10(setting["rate"]) + 2.5) ** 2 / 2 + depth


def race(log_cost, runs, seed=0, space=SPACE, default=DEFAULT, **more):
    """A run takes 100·exp(log_cost) evaluations, give or take a third. None is a crash."""
    measure, made = Measure("ert", 1e-3), []
    tuner = Race(Parameters(space), default, range(4), [BUDGET] * 4, measure, seed, **more)

    def execute(entries):
        made.extend((tuner.setting(i), task, cap) for i, task, cap in entries)
        return [trace(*each) for each in entries]

    def trace(setting, task, cap):
        if (cost := log_cost(tuner.setting(setting), task.function)) is None:
            return None
        noise = np.random.default_rng([seed, setting, *task]).normal(0, 0.3)
        time = math.ceil(100 * math.exp(cost + task.function + noise))
        steps = np.array([[1, 1.0], [time, 0]][: 1 + (time <= cap)])
        return Trace(*steps.T, 0.0)

    list(tuner.run(execute, runs))
    return tuner, made


def test_it_finds_the_best_setting_and_what_matters():
    tuners = [race(bowl, 200, seed)[0] for seed in range(3)]
    # The default is 4.1 above the best, and one random setting in 20 is within 0.3.
    assert np.median([bowl(each.setting(each.leaders[0])) for each in tuners]) < 0.3
    assert [each.effects()[0]["parameter"] for each in tuners] == ["rate"] * 3


def test_more_runs_go_on_from_fewer_and_losers_get_few():
    (_, few), (tuner, many) = race(bowl, 70), race(bowl, 150)
    assert 66 < len(few) <= 70
    assert many[: len(few)] == few
    assert sum(bowl(setting) > 2 for setting, _, _ in many[75:]) < 15
    assert np.median([cap for _, _, cap in many]) < BUDGET / 10
    assert all(len(each.traces) > 1 for each in tuner.rounds)


def test_a_setting_that_crashes_never_leads():
    def fragile(setting, function):
        return None if setting["rate"] < 0.01 else bowl(setting)

    tuner, _ = race(fragile, 150)
    assert tuner.crashed
    assert 0.01 <= tuner.setting(tuner.leaders[0])["rate"] < 0.2


def test_a_portfolio_holds_a_specialist_for_each_kind_of_function():
    def two_kinds(setting, function):
        return 3 * abs(setting["x"] - (0.9 if function == 3 else 0.2))

    tuner, _ = race(two_kinds, 200, space={"x": [0, 1]}, default={"x": 0.5}, members=2)
    found = [tuner.setting(each)["x"] for each in tuner.leaders]
    assert found == pytest.approx([0.2, 0.9], abs=0.15)


def test_runners_up_are_tried_again_before_hopeless_newcomers():
    space = {"mode": {"choices": list("abcdefghz")}, "x": {"bounds": [0, 1], "when": {"mode": "z"}}}
    _, made = race(lambda s, _: 2 * (s["mode"] == "z"), 200, 0, space, {"mode": "a"})
    assert sum(setting["mode"] == "z" for setting, _, _ in made[100:]) < 15


def test_the_best_setting_may_lie_in_a_corner():
    space = {name: [0, 1] for name in "abc"}
    tuner, _ = race(lambda s, _: 2 * sum(s.values()), 150, 0, space, dict.fromkeys(space, 0.5))
    assert max(tuner.setting(tuner.leaders[0]).values()) < 0.1


@pytest.mark.parametrize("default", [{"on": False}, {}])
def test_a_space_of_two_settings(default):
    space = {"on": {"choices": [False, True]}}
    tuner, made = race(lambda s, _: -s["on"], 60, space=space, default=default)
    assert tuner.setting(tuner.leaders[0]) == {"on": True}
    assert len(made) > 50


def test_the_models_gradient():
    rng = np.random.default_rng(0)
    x, mix = rng.random((2, 12, 1)), rng.normal(size=(12, 3))
    data = (x - x.mT) ** 2, mix @ mix.T, np.ones((12, 12)), np.full(12, 2.0), x[0, :, 0], np.ones(5)
    value, gradient = (lambda logs, i=i: model._misfit(logs, *data)[i] for i in (0, 1))
    assert check_grad(value, gradient, rng.normal(size=5)) < 1e-4


@pytest.mark.parametrize(("groups", "each"), [(2, 1), (3, 10), (20, 2)])
def test_an_option_that_does_nothing_rarely_gets_a_yes(groups, each):
    """Two runs differ by a hit or a miss, so that groups often agree exactly."""
    rng, names = np.random.default_rng(0), list(map(str, range(groups))) * each
    draws = np.diff(rng.random((200, groups * each, 2)) < 0.5, axis=2)[..., 0]
    excess = draws * rng.choice([-1.0, 1.0], draws.shape)
    assert sum(judge(row, names, 0)[1] == "Yes" for row in excess) <= 10


def test_the_interval_is_students():
    from scipy.stats import ttest_1samp

    excess = np.random.default_rng(0).normal(-1, 0.5, (8, 3))
    ratio, answer = judge(excess.ravel(), [str(i // 3) for i in range(24)], 0)
    assert answer == "Yes"
    assert np.log(ratio[1:]) == pytest.approx(ttest_1samp(excess.mean(1), 0).confidence_interval())
    assert judge(-excess[0], ["a", "b", "c"], 0)[1] == "No"
    assert judge(excess.ravel(), ["a"] * 24, 0)[1] == "Not shown"


def test_the_cost_of_a_run():
    trace = Trace(np.array([1.0, 40]), np.array([1007.0, 7.1]), 7.0)
    assert math.exp(Measure("ert", 1).log_cost(trace, 100)) == pytest.approx(40)
    assert math.exp(Measure("ert", 1e-3).log_cost(trace, 100)) == pytest.approx(400)
    assert math.exp(Measure("fixed-budget", 1e-3).log_cost(trace, 100)) == pytest.approx(0.1)
    assert 40 < math.exp(Measure("ecdf-area", 1e-3).log_cost(trace, 100)) < 100


@pytest.mark.parametrize("bounds", [[1e9, 1e9 + 1], [-1e-12, 1e-12], [1e-30, 1e30], [0, 1]])
def test_values_are_short_and_spread_at_any_scale(bounds):
    parameters = Parameters({"x": {"bounds": bounds, "log": bounds[1] == 1e30}})
    shares = np.random.default_rng(0).random((200, 1))
    values = parameters.values(shares)
    assert ((bounds[0] <= values) & (values <= bounds[1])).all()
    assert parameters.shares(values) == pytest.approx(shares, abs=0.005)
    assert max(len(repr(value)) for value in values[:, 0].tolist()) < 20


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": {"bounds": [0, 1], "when": {"b": 1}}}, "tuned parameter 'b'"),
        ({"a": {"bounds": [0, 1], "when": {"b": 1}}, "b": [0, 2]}, "b needs `choices`"),
        ({"a": {"bounds": [0, 1], "when": {"b": "z"}}, "b": {"choices": ["x"]}}, "never 'z'"),
        ({"a": {"choices": [1, 2], "when": {"a": 1}}}, "circle"),
        ({"a": [2, 1]}, r"tune\['a'\] has its low limit"),
        ({"a": [0, math.inf]}, "finite"),
        ({"a": [1, 1]}, "just one value"),
    ],
)
def test_a_wrong_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        Parameters(table)

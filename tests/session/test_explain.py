import pickle
import re

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import LinearConstraint, curve_fit, rosen

from optscout import minimize, plot

TIMES, BOUNDS = np.linspace(0, 8, 30), [(0, 10), (0.05, 5), (-2, 2)]


def decay(t, a, rate, c):
    return a * np.exp(-rate * t) + c


def measured(seed=0):
    return decay(TIMES, 3, 0.7, 0.5) + np.random.default_rng(seed).normal(0, 0.05, len(TIMES))


def fit(model, bounds=BOUNDS, budget=80, data=None, **keywords):
    data = measured() if data is None else data
    return minimize(lambda x: model(x) - data, bounds, budget, residuals=True, seed=0, **keywords)


def test_the_standard_errors_of_danwood_are_those_that_nist_certifies():
    """Daniel and Wood (1980), from NIST's Statistical Reference Datasets."""
    x = np.array([1.309, 1.471, 1.490, 1.565, 1.611, 1.680])
    y = np.array([2.138, 3.421, 3.597, 4.340, 4.882, 5.660])
    run = fit(lambda b: b[0] * x ** b[1], [(None, None)] * 2, data=y, x0=[0.7, 4], tol=1e-8)
    np.testing.assert_allclose(run.errors, [1.8281973860e-02, 5.1726610913e-02], rtol=1e-5)


@pytest.mark.parametrize(
    ("keywords", "units", "digits"),
    [
        ({}, 1, None),
        ({"log_scale": [0, 1, 0], "tol": 1e-6}, np.array([1e9, 1e-9, 1]), None),
        ({"method": "nelder-mead", "budget": 300}, 1, None),
        ({"batch_size": 4}, 1, 5),
    ],
)
def test_jac_and_covariance_are_scipys(keywords, units, digits):
    def model(x):
        y = decay(TIMES, *x / units)
        return y if digits is None else y.round(digits)

    run = fit(model, (np.transpose(BOUNDS) * units).T, **keywords)
    (a, rate, _), covariance = curve_fit(decay, TIMES, measured(), [3, 1, 0])
    jac = np.column_stack([fall := np.exp(-rate * TIMES), -a * TIMES * fall, 1 + 0 * fall])
    np.testing.assert_allclose(run.jac * units, jac, atol=1e-2)
    np.testing.assert_allclose(run.covariance / np.outer(units, units), covariance, rtol=2e-2)
    assert run.notes == {}


def test_the_intervals_cover_as_often_as_they_should():
    runs = [
        fit(lambda x: decay(TIMES, *x), budget=10, data=measured(seed), x0=[3, 0.7, 0.5])
        for seed in range(30)
    ]
    scores = np.array([(run.x - [3, 0.7, 0.5]) / run.errors for run in runs])
    assert stats.kstest(scores[:, 1], "t", (27,)).pvalue > 0.01
    assert 0.88 < (np.abs(scores) < stats.t.ppf(0.975, 27)).mean() < 1


def test_parameters_at_a_bound_or_that_cannot_be_told_apart_are_named():
    space = {"a": (0.5, 3), "b": (0.5, 3), "rate": (0.05, 5), "c": (0.6, 2), "idle": (0, 1)}
    run = fit(lambda p: decay(TIMES, p["a"] * p["b"], p["rate"], p["c"]), space, 150)
    covariance = curve_fit(lambda t, a, k: decay(t, a, k, 0.6), TIMES, measured(), [3, 1])[1]
    assert run.errors["a"] == run.errors["b"] == np.inf
    assert not np.isfinite(run.errors["idle"])
    assert np.isnan(run.errors["c"])
    assert run.errors["rate"] == pytest.approx(covariance[1, 1] ** 0.5, rel=0.05)
    assert re.match(r"c(, idle are| is) at a bound", run.notes["covariance"])
    assert "do not determine a, b" in run.notes["covariance"]
    assert len(run.minima) == 1


@pytest.mark.parametrize("keywords", [{"budget": 3}, {"budget": 20, "method": "l-shade"}])
def test_too_few_evaluations_give_no_numbers(keywords):
    run = fit(lambda x: decay(TIMES, *x), **keywords)
    assert np.isnan(run.covariance).all()
    assert run.minima == []
    assert "too few" in run.notes["covariance"]
    assert "unknown" in repr(run)


def test_the_four_minima_of_himmelblaus_function_are_found_once_each():
    def tilted(x):
        return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2 + 1e-3 * x[0]

    run = minimize(tilted, [(-5, 5)] * 2, 500, method="trust-region", seed=0)
    known = [(-3.7793, -3.2832), (-2.8051, 3.1313), (3, 2), (3.5844, -1.8481)]
    np.testing.assert_allclose([each.x for each in run.minima], known, atol=1e-3)


@pytest.mark.parametrize("budget", [40, 400])
def test_a_curved_valley_holds_no_false_minimum(budget):
    run = minimize(rosen, [(-2, 2)] * 2, budget, x0=[-1.2, 1], seed=0)
    assert [each.fun < 1e-9 for each in run.minima] == [True] * (budget == 400)


def test_sensitivity_is_the_change_for_a_hundredth_of_the_range_or_one_step():
    space = {"a": (-5, 5), "b": (0, 100), "n": {"bounds": (0, 9), "integer": True}}
    run = minimize(
        lambda p: 7 * (p["a"] - 1) ** 2 + (p["b"] - 30) ** 2 / 500 + 3 * (p["n"] - 4) ** 2,
        space, 200, tol=1e-8, seed=0,
    )  # fmt: skip
    assert run.sensitivity.parameters == pytest.approx({"a": 0.07, "b": 0.002, "n": 3}, rel=1e-2)
    assert run.sensitivity.limits == {}


def test_relaxing_a_limit_gains_what_its_multiplier_says():
    def solve(stress=2.0, top=1.0, total=4.0):
        def design(x):
            mass = x[0] + 2 * x[1] - x[2] + (x[3] - 3) ** 2
            return {"mass": mass, "stress": 1 / x[0] + 1 / x[1], "sag": x[0]}

        return minimize(
            design, [(0.1, 5), (0.1, 5), (0, top), (0, 5)], 200, objective="mass", seed=0, tol=1e-8,
            limits={"stress": (None, stress), "sag": (None, 4)},
            constraints=LinearConstraint([1, 0, 0, 1], ub=total),
        )  # fmt: skip

    run = solve()
    relaxed = {
        "bounds[2]": solve(top=1.001),
        "linear[0]": solve(total=4.001),
        "stress": solve(2.001),
    }
    gains = {name: (run.fun - each.fun) / 0.001 for name, each in relaxed.items()}
    assert run.sensitivity.limits == pytest.approx(gains, rel=0.01)
    assert "At its limit: stress" in repr(run)


def test_explaining_is_free_until_it_is_asked_for_and_survives_pickling():
    calls = []
    run = fit(lambda x: calls.append(1) or decay(TIMES, *x), budget=30)
    assert not {"_trials", "_local"} & vars(run.history.explanation).keys()
    assert np.array_equal(pickle.loads(pickle.dumps(run))["covariance"], run.covariance)
    assert len(calls) == 30
    assert not hasattr(minimize(rosen, BOUNDS, 3), "jac")
    assert "No value after 2" in repr(minimize(lambda x: np.nan, BOUNDS, 2))


def test_names_stay_text_in_the_summary_and_the_plot(tmp_path):
    space = {"<b>$\\x$": (0, 1), "kind": {"choices": ["$\\y$", "<i>"]}}
    run = minimize(lambda p: np.nan if (v := p["<b>$\\x$"]) > 0.5 else -v, space, 30, seed=0)
    assert "&lt;b&gt;" in run._repr_html_()
    assert "<b>" not in run._repr_html_()
    first, second = plot(run, tmp_path / "run.png").axes[2:]
    assert (first.get_xlabel(), second.get_xlabel()) == tuple(space)
    assert [patch.get_x() > 0.5 for patch in first.patches + second.patches] == [True]

"""Residuals, constraints and noise, against known solutions."""

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen

from optscout import InputError, Session, Stop, minimize

# Hock and Schittkowski's problem 71, and its published solution.
HS71 = {"bounds": [(1, 5)] * 4, "x0": [1, 5, 5, 1], "seed": 0}
LIMITS = [NonlinearConstraint(np.prod, 25, np.inf), {"type": "eq", "fun": lambda x: x @ x - 40}]
SOLUTION, LEAST = [1, 4.7429994, 3.8211503, 1.3794082], 17.0140173
T = np.linspace(0, 4, 30)
DATA = 3 * np.exp(-1.3 * T) + 0.5 + 0.05 * np.sin(17 * T)


def hs71(x):
    return x[0] * x[3] * x[:3].sum() + x[2]


def misfit(x):
    return x[0] * np.exp(-x[1] * T) + x[2] - DATA


def bowl(x):
    return 1 + (x - 0.3) ** 2 @ [1, 10, 3]


def test_residuals_reach_scipys_fit_in_half_the_evaluations_of_their_sum():
    theirs = optimize.least_squares(misfit, [1, 1, 1], xtol=1e-14, ftol=1e-14)
    given = {"x0": [1, 1, 1], "seed": 0, "target": 2 * theirs.cost * (1 + 1e-8)}
    ours = minimize(misfit, [(0, 10)] * 3, 300, residuals=True, **given)
    scalar = minimize(lambda x: misfit(x) @ misfit(x), [(0, 10)] * 3, 300, **given)
    np.testing.assert_allclose(ours.x, theirs.x, rtol=1e-3)
    np.testing.assert_array_equal(ours.residuals, misfit(ours.x))
    assert ours.nfev <= scalar.nfev / 2


def test_hs71_is_solved_and_each_constraint_is_called_once_for_a_point():
    called = []
    counted = NonlinearConstraint(lambda x: called.append(x) or np.prod(x), 25, np.inf)
    result = minimize(hs71, budget=100, constraints=[counted, LIMITS[1]], tol=1e-9, **HS71)
    assert (result.success, result.stop) == (True, Stop.TOL)
    assert result.fun == pytest.approx(LEAST, abs=1e-5)
    assert np.prod(result.x) >= 25
    assert result.maxcv <= 1e-6
    np.testing.assert_allclose(result.x, SOLUTION, atol=2e-3)
    np.testing.assert_array_equal(called, result.history.points)


def test_it_takes_constraints_as_a_method_of_scipys():
    result = optimize.minimize(
        hs71, HS71["x0"], method=minimize, bounds=HS71["bounds"], constraints=LIMITS,
        options={"budget": 60},
    )  # fmt: skip
    assert result.fun == pytest.approx(LEAST, abs=1e-4)


@pytest.mark.parametrize("method", ["auto", "cma-es", "slsqp"])
def test_linear_constraints_hold_at_every_point_even_from_a_start_that_breaks_them(method):
    linear = LinearConstraint([[1, 1, 1], [1, -1, 0]], [2, 0.2], [2, np.inf])
    apart = [LinearConstraint([1, 1, 1], 2, 2), LinearConstraint([1, -1, 0], 0.2)]
    theirs = optimize.minimize(rosen, [1, 0.5, 0.5], constraints=apart, tol=1e-12)
    result = minimize(
        rosen, [(0, 2)] * 3, 300, x0=[2] * 3, constraints=linear, method=method, seed=0
    )
    x = result.history.points
    np.testing.assert_allclose(x.sum(axis=1), 2, atol=1e-10)
    assert (x[:, 0] - x[:, 1] >= 0.2 - 1e-10).all()
    assert result.fun == pytest.approx(theirs.fun, rel=1e-7 if method == "auto" else 0.1)


def test_without_a_feasible_point_there_is_no_success_and_no_target():
    far = NonlinearConstraint(lambda x: x @ x, 9, np.inf)
    result = minimize(rosen, [(0, 1)] * 2, 40, constraints=far, target=1e9, seed=0)
    assert (result.success, result.stop) == (False, Stop.BUDGET)
    assert result.maxcv == pytest.approx(7)
    assert "No point met the constraints" in result.message


def test_a_session_takes_the_constraints_values_in_place_of_calling_them():
    never = [NonlinearConstraint(pytest.fail, 25, np.inf), {"type": "eq", "fun": pytest.fail}]
    with Session(budget=40, constraints=never, **HS71) as session:
        while not session.done:
            session.tell(x := session.ask(), hs71(x), [np.prod(x), x @ x - 40])
    called = minimize(hs71, budget=40, constraints=LIMITS, **HS71)
    np.testing.assert_array_equal(session.result().history.points, called.history.points)


def test_a_journal_is_not_resumed_with_other_outputs(tmp_path):
    journal = tmp_path / "run.jsonl"
    minimize(hs71, budget=5, journal=journal, **HS71)
    kept = journal.read_bytes()
    with pytest.raises(InputError, match="other residuals or constraints"):
        minimize(hs71, budget=9, journal=journal, constraints=LIMITS, **HS71)
    assert journal.read_bytes() == kept


@pytest.mark.parametrize(
    ("fun", "keywords", "message"),
    [
        (lambda x: np.ones(1 + (x[0] > 1)), {"residuals": True}, "numbers of residuals"),
        (lambda x: None, {"residuals": True}, "the residuals"),
        (hs71, {"constraints": LinearConstraint([[1] * 4], 30)}, "no point within the bounds"),
        (hs71, {"constraints": LinearConstraint([[1] * 3], 0)}, "a column for each of the 4"),
        (hs71, {"constraints": {"type": "less", "fun": sum}}, "'eq' or 'ineq'"),
        (hs71, {"constraints": sum}, "must be SciPy's"),
        (hs71, {"noisy": "yes"}, "noisy must be True or False"),
    ],
)
def test_bad_input_names_its_cause(fun, keywords, message):
    with pytest.raises(InputError, match=message):
        minimize(fun, budget=20, **HS71, **keywords)


def test_a_noisy_result_is_unbiased_and_its_error_is_honest():
    rng, scores, gaps, plain = np.random.default_rng(0), [], [], []

    def measured(x):
        return bowl(x) * (1 + 0.1 * rng.standard_normal())

    for seed in range(8):
        result = minimize(measured, [(-2, 2)] * 3, 160, noisy=True, seed=seed)
        scores.append((result.fun - bowl(result.x)) / result.fun_error)
        gaps.append(bowl(result.x) - 1)
        plain.append(bowl(result.history.points[result.history.values.argmin()]) - 1)
    assert abs(np.mean(scores)) < 1.1  # Three standard errors.
    assert 0.4 < np.std(scores) < 2
    assert np.median(gaps) < min(np.median(plain), 0.02)


def test_spare_points_leave_a_noisy_session_its_repeats():
    with Session([(-2, 2)] * 3, 200, noisy=True, seed=0) as session:
        while not session.done:
            for x in [session.ask() for _ in range(min(3, session.room))]:
                session.tell(x, bowl(x))
    result = session.result()
    assert (result.fun, result.fun_error) == pytest.approx((bowl(result.x), 0))


def test_eight_workers_solve_in_a_third_of_the_rounds_of_one():
    def rounds(workers):
        session, count = Session([(-2, 2)] * 4, 3000, x0=[0.0] * 4, target=1e-6, seed=0), 0
        while not session.done:
            count += 1
            for x in [session.ask() for _ in range(workers)]:
                session.tell(x, rosen(x))
        return count

    assert rounds(8) < rounds(1) / 3


AWKWARD = {
    "constant": lambda x: np.ones(2),
    "failing": lambda x: np.full(2, np.nan),
    "half failing": lambda x: np.array([x.sum() - 1, np.nan if x[0] > 0.4 else x[0]]),
    "huge": lambda x: 1e120 * np.array([x.sum() - 1, x[0]]),
    "tiny": lambda x: 1e-120 * np.array([x.sum() - 1, x[0]]),
    "steps": lambda x: np.floor([3 * x.sum(), x[0]]),
    "float32": lambda x: np.array([x.sum() - 1, x[0] ** 2 + 1], dtype=np.float32),
}


@pytest.mark.parametrize("kind", ["residuals", "constraints", "noisy", "spares"])
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize(
    ("d", "width", "budget"), [(1, 1, 40), (3, 1, 80), (2, 1e9, 50), (4, 1, 2)]
)
def test_awkward_functions_get_their_budget_and_no_warning(kind, name, d, width, budget, recwarn):
    vector, keywords = AWKWARD[name], {kind: True} if kind in ("residuals", "noisy") else {}
    if kind == "constraints":
        curved = NonlinearConstraint(lambda x: vector(x[::-1])[1], -np.inf, 1e130)
        keywords = {"constraints": [curved, LinearConstraint(np.ones(d), -np.inf, 0.7)]}
    with Session([(-width, width)] * d, budget, seed=0, **keywords) as session:
        while not session.done:
            for x in [
                session.ask() for _ in range(min(session.room, 5 if kind == "spares" else 1))
            ]:
                session.tell(x, vector(x) if kind == "residuals" else vector(x) @ vector(x))
    result = session.result()
    assert result.nfev == budget
    assert result.success == np.isfinite(result.history.values).any()
    assert not recwarn

"""Training a plan, and replaying it."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest

from optscout.selection import planning
from optscout.selection.episodes import PICK, SECOND, Episodes, Slot
from optscout.selection.probes import Step
from optscout.selection.settings import Settings

FOREST = Settings(model="forest", inner_folds=3)


def episodes(time, features=None, fees=(10,), optimizers=True, budget=1000):
    """Each column of `features` is a step of its own."""
    time = np.array(time, float)
    (n, k), s = time.shape, len(fees)
    names = tuple(f"x{j}" for j in range(s))
    return Episodes(
        tuple("abcd"[:k]), names, names, optimizers, np.eye(s, dtype=bool), np.arange(s),
        time, np.where(time < inf, inf, budget), np.full(n, float(budget)), np.ones(n),
        np.arange(n), np.arange(n)[:, None], np.zeros((n, s)) if features is None else features,
        np.tile(np.array(fees, float), (n, 1)), np.full((n, s), inf),
    )  # fmt: skip


def planted(seed, fees=(10, 10), n=45, **options):
    """ "a" soon solves a third. x1 says which of two others solves the rest; x0 is noise."""
    rng, kind = np.random.default_rng(seed), np.arange(n) % 3
    time = np.where(np.eye(3)[kind] > 0, [4, 600, 600] * rng.uniform(0.8, 1.2, (n, 3)), inf)
    features = rng.normal(size=(n, 2)) + np.outer(kind == 2, [0, 9])
    return episodes(time, features, fees, **options)


def outcome(data, *slots, **options):
    spent, solved = data.replay([[Slot(*each) for each in slots]], np.arange(2), **options)
    return spent.item(), solved.item()


def test_an_optimizer_goes_on_where_it_was_paused_and_a_solver_begins_anew():
    paused, turns = episodes([[50, inf]]), [(0, 30), (1, 100), (0, inf)]
    assert outcome(paused, *turns) == (30 + 100 + 20, True)
    assert outcome(replace(paused, optimizers=False), *turns) == (30 + 100 + 50, True)


def test_features_are_paid_for_once_and_only_if_the_presolver_fails():
    data = episodes([[50, 7]])
    assert outcome(data, (1, 10), (PICK, inf), steps=[0]) == (7, True)
    assert outcome(data, (1, 5), (PICK, 20), (SECOND, inf), steps=[0]) == (5 + 10 + 20 + 2, True)
    presolved = replace(data, presolved=np.array([[3.0]]))
    assert outcome(presolved, (1, 5), (PICK, inf), steps=[0]) == (5 + 3, True)


def test_what_an_optimizer_leaves_goes_to_the_next_and_the_budget_holds():
    data = replace(episodes([[inf, 700]]), length=np.array([[200.0, inf]]))
    assert outcome(data, (0, inf)) == (900, True)
    assert outcome(replace(data, length=np.array([[400.0, inf]])), (0, inf)) == (1000, False)


def test_a_problems_cost_is_its_ert_and_at_most_ten_budgets():
    data = replace(episodes([[100, inf], [inf, inf], [300, inf]]), problem=np.zeros(3, int))
    assert data.alone.tolist() == [[(100 + 1000 + 300) / 2, 10_000]]
    assert replace(data, optimizers=False).alone.tolist() == [[10_400 / 3, 10_000]]


def test_it_finds_the_presolver_and_the_step_that_tells():
    draft, fresh = planning.train(planted(0), FOREST), planted(1)
    assert [slot.who for slot in draft.opening] == [0]
    assert 1 in draft.steps
    spent, solved = draft.replay(fresh)
    assert solved.all()
    assert (spent[0] <= fresh.time.min(axis=1) + 50).all()
    selector = draft.selector(fresh, [Step("x0"), Step("x1")])
    rules = planning.explained(draft, planted(0), selector, FOREST)
    assert rules[0].startswith("if x1 ≤")
    assert "run b" in rules[0]


@pytest.mark.parametrize("optimizers", [True, False])
def test_a_step_that_costs_more_than_it_saves_is_not_bought(optimizers):
    assert 1 in planning.train(planted(0, optimizers=optimizers), FOREST).steps
    assert 1 not in planning.train(planted(0, (10, 700), optimizers=optimizers), FOREST).steps


@pytest.mark.parametrize("optimizers", [True, False])
def test_the_single_best_solver_wins_ties(optimizers):
    rng = np.random.default_rng(0)
    time = rng.uniform(50, 100, (30, 1)) * [2, 1, 1]
    data = episodes(time, rng.normal(size=(30, 1)), (0,), optimizers)
    draft = planning.train(data, FOREST)
    assert (draft.slots, draft.steps, draft.model) == (((1, inf),), (), None)


def test_the_best_schedule_hedges_and_the_portfolio_keeps_to_its_size():
    data = episodes([[10, inf, 900], [inf, 300, 900]] * 10)
    first, second = planning.best_schedule(data, FOREST).slots
    assert (first.who, second) == (0, (1, inf))
    assert 10 <= first.length <= 50
    assert len(planning.train(planted(0), replace(FOREST, portfolio_size=2)).portfolio) == 2


@pytest.mark.parametrize("model", ["one-sided-svr", "sklearn.linear_model:Ridge"])
def test_another_model_can_make_the_pick(model):
    draft = planning.train(planted(0), replace(FOREST, model=model, exponents=(0,)))
    assert type(draft.model).__name__ != "Forest"
    assert draft.replay(planted(1))[1].mean() > 0.85

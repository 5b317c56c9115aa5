"""What every built-in optimizer promises."""

import dataclasses
import math
import random
import re
import subprocess
import sys

import numpy as np
import pytest

from optscout.catalog import KINDS, build
from optscout.errors import InputError
from optscout.optimizers.base import Resumable, Start
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem

pytestmark = pytest.mark.filterwarnings("error")

SOFT = Box.cube(-5, 5, 2)
# Neither its centres nor its widths are exact in binary, so careless rounding leaves it.
HARD = Box(np.array([0.1, -3e5, 1e-7]), np.array([0.7, 1e6 / 3, 3e-7]), hard=True)
RESUMABLES = [name for name, kind in KINDS.items() if issubclass(kind, Resumable)]


@pytest.fixture(params=KINDS)
def optimizer(request):
    try:
        return build(request.param, {})
    except InputError as missing:
        pytest.skip(str(missing))


def bumpy(x):
    return float(np.sum((x - 1) ** 2 + np.sin(3 * x)) + x[0] * x[-1] / 2)


def visit(optimizer, function=bumpy, box=SOFT, budget=100, seed=0, **limits):
    """Run, and return the record with every point that the function saw."""
    points = []

    def watched(x):
        points.append(x.copy())
        return function(x)

    objective = Objective(Problem(watched, box, limits.get("optimum")), budget, limits.get("gap"))
    run = objective.record(lambda f: optimizer(f, np.random.default_rng(seed)))
    return run, np.array(points)


@pytest.mark.parametrize("budget", [1, 3, 41])
def test_spends_its_budget_and_no_more(optimizer, budget):
    run, points = visit(optimizer, budget=budget)
    assert run.evaluations == len(points) == budget
    assert run.stop_reason == "budget"
    assert run.trace_values[-1] == min(map(bumpy, points)) == bumpy(run.best_x)


def test_seed_zero_reproduces_and_a_longer_run_extends_a_shorter(optimizer):
    _, short = visit(optimizer, budget=70)
    _, long = visit(optimizer, budget=100)
    _, other = visit(optimizer, budget=70, seed=1)
    np.testing.assert_array_equal(long[:70], short)
    assert not np.array_equal(other, short)


def test_leaves_no_trace(optimizer, tmp_path, monkeypatch, capfd):
    def global_state():
        return random.getstate(), np.random.get_state(legacy=False), np.geterr()  # noqa: NPY002

    monkeypatch.chdir(tmp_path)
    before = global_state()
    visit(optimizer)
    visit(optimizer, box=Box(np.zeros(1), np.ones(1), hard=True), budget=40)
    np.testing.assert_equal(global_state(), before)
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("failure", [math.nan, math.inf, -math.inf])
def test_failures_consume_budget(optimizer, failure):
    run, points = visit(optimizer, lambda x: failure, budget=60)
    assert run.evaluations == len(points) > 1
    assert run.best_x is None
    assert np.isfinite(points).all()


def test_searches_around_a_region_that_fails(optimizer):
    def holed(x):
        fails = x[0] < -1 or x[1] > 3 or (0.3 < x[0] < 0.8 and x[1] < 0.9)
        return math.nan if fails else float(np.sum((x - 1) ** 2))

    run, points = visit(optimizer, holed, budget=3000, seed=3, optimum=0.0, gap=1e-4)
    assert any(math.isnan(holed(x)) for x in points)
    assert run.stop_reason == "target"


def test_reaches_a_face_of_a_hard_box_without_leaving_it(optimizer):
    def beyond(x):
        return float(np.sum(((x - HARD.lower) / HARD.width - [1.5, 0.4, -0.5]) ** 2))

    run, points = visit(optimizer, beyond, HARD, 3000, optimum=0.5, gap=1e-4)
    assert run.stop_reason == "target"
    assert (points >= HARD.lower).all()
    assert (points <= HARD.upper).all()


@pytest.mark.parametrize("hard", [False, True])
def test_solves_one_dimension(optimizer, hard):
    box = Box(np.array([2.0]), np.array([9.0]), hard)
    run, _ = visit(optimizer, lambda x: (x[0] - math.pi) ** 2, box, 1000, optimum=0.0, gap=1e-6)
    assert run.stop_reason == "target"


@pytest.mark.parametrize("kind", [ValueError, StopIteration])
def test_an_exception_from_the_function_propagates_unchanged(optimizer, kind):
    error, calls = kind("the simulator broke"), []

    def breaking(x):
        calls.append(x)
        if len(calls) == 9:
            raise error
        return bumpy(x)

    with pytest.raises(kind) as caught:
        visit(optimizer, breaking)
    assert caught.value is error
    assert len(calls) == 9


def test_describes_itself(optimizer):
    assert re.fullmatch(r"[a-z]+(-[a-z]+)*", optimizer.family)
    assert re.search(r"\(\d{4}\)", optimizer.citation)
    assert optimizer.revision >= 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        optimizer.revision = 0


def answer(asked):
    return bumpy(asked) if asked.ndim == 1 else np.array([bumpy(x) for x in asked])


@pytest.mark.parametrize("name", RESUMABLES)
def test_a_paused_search_continues_as_if_undisturbed(name):
    optimizer = build(name, {})
    _, straight = visit(optimizer, budget=150)
    search = optimizer.search(SOFT, np.random.default_rng(0))
    asks = [next(search)]
    while len(np.vstack(asks)) < 150:
        if len(asks) % 10 == 0:
            visit(optimizer, budget=20, seed=len(asks))
        asks.append(search.send(answer(asks[-1])))
    # Stacked only now, so that a search which reused an array it had yielded would fail.
    np.testing.assert_array_equal(np.vstack(asks)[:150], straight)


@pytest.mark.parametrize("name", RESUMABLES)
@pytest.mark.parametrize("hard", [False, True])
def test_begins_at_a_given_start(name, hard):
    x = np.array([2.5, -1.5])
    start = Start(x.copy(), step=np.full(2, 1e-4))
    box = dataclasses.replace(SOFT, hard=hard)
    search = build(name, {}).search(box, np.random.default_rng(0), start)
    asked = next(search)
    # L-SHADE spreads the rest of its population over the box.
    assert np.abs((asked[0] if name == "l-shade" else asked) - x).max() < 1e-3
    for _ in range(20):
        asked = search.send(answer(asked))
    np.testing.assert_array_equal(start.x, x)


def test_building_from_the_catalog_imports_nothing_heavy():
    script = """
import sys
from optscout.errors import InputError
from optscout.catalog import KINDS, build
for name in KINDS:
    try:
        build(name, {})
    except InputError:
        pass
print(sorted({"cma", "numba", "pandas", "scipy", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"

"""What every executor promises. Both face the same units, and Ray is started once."""

import os
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import psutil
import pytest

from optscout.errors import OptscoutError
from optscout.study.executor import Failed, InlineExecutor
from optscout.study.loading import study_of
from optscout.study.prepare import prepare
from optscout.study.spec import Execution
from optscout.study.units import Unit
from optscout_workers.executor import RayExecutor

CELL = """
import random
from dataclasses import dataclass
import numpy as np
from shipped_with_it import SHIFT, scaled

calls = []

@dataclass
class Bowl:
    weight: float
    def __call__(self, x):
        return self.weight * float(np.sum(scaled(x - SHIFT) ** 2))

def search(f, rng):
    calls.append(1)  # No run may see another's.
    for _ in range(5 * len(calls)):
        f(rng.uniform(f.lower, f.upper))
"""


@pytest.fixture(scope="module", params=["inline", "ray"])
def executor(request):
    with closing(InlineExecutor() if request.param == "inline" else RayExecutor(None, 1)) as made:
        yield made


@pytest.fixture
def toy():
    @dataclass(frozen=True)
    class Toy(Unit):  # Defined here, so that it travels by value.
        kind = "runs"
        act: object = dict

        def compute(self):
            return self.act()

    return Toy


def attempts_at(executor, units, **limits):
    stream = executor.run(iter(units), len(units), Execution(**limits))
    return [attempt for ended in stream for attempt in ended]


def test_each_unit_ends_once_with_its_own_row(executor, toy):
    units = [toy(str(i), lambda i=i: {"square": i * i}) for i in range(600)]
    ended = attempts_at(executor, units)
    assert all(each.final and each.unit.key == each.outcome["key"] for each in ended)
    assert sorted(each.outcome["square"] for each in ended) == [i * i for i in range(600)]


def test_a_failure_is_tried_again_up_to_the_limit_and_harms_no_other_unit(executor, toy, tmp_path):
    def leaves():
        raise SystemExit(3)

    def fails_once():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise OSError("the licence server is busy")
        return {}

    acts = {"raises": lambda: 1 / 0, "leaves": leaves, "once": fails_once, "sound": dict}
    ended = attempts_at(executor, [toy(*each) for each in acts.items()])
    assert Counter(each.unit.key for each in ended) == {
        "raises": 3,
        "leaves": 3,
        "once": 2,
        "sound": 1,
    }
    final = {each.unit.key: each.outcome for each in ended if each.final}
    assert sum(each.final for each in ended) == len(final) == 4
    failed = {key: each.cause for key, each in final.items() if isinstance(each, Failed)}
    assert failed == {"raises": "ZeroDivisionError: division by zero", "leaves": "SystemExit: 3"}
    assert "in leaves" in final["leaves"].traceback


def test_units_get_one_blas_thread(executor, toy):
    def threads():
        import scipy.linalg  # noqa: F401
        from threadpoolctl import threadpool_info

        return {"threads": {pool["num_threads"] for pool in threadpool_info()}}

    from threadpoolctl import threadpool_limits

    with threadpool_limits(2):
        assert attempts_at(executor, [toy("blas", threads)])[0].outcome["threads"] == {1}


@pytest.mark.parametrize("executor", ["ray"], indirect=True)
def test_units_get_the_resources_that_the_study_asks_for(executor, toy):
    def granted():
        import ray

        return ray.get_runtime_context().get_assigned_resources()

    (row,) = (each.outcome for each in attempts_at(executor, [toy("a", granted)], memory_gb=0.1))
    assert (row["CPU"], row["memory"]) == (1, 1e8)


def test_a_notebooks_functions_give_the_rows_of_direct_calls(
    executor, notebook, tmp_path, monkeypatch
):
    (tmp_path / "shipped_with_it.py").write_text("SHIFT = 0.25\ndef scaled(x): return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    scope = notebook(CELL)
    bowl = scope["Bowl"](3.0)
    study = {
        "budget_per_dimension": 20,
        "repetitions": 2,
        "optimizers": [scope["search"], "ls-step"],
        "own_problems": {"objective": bowl, "bounds": [-1, 1], "dimensions": 2},
        "features": {"groups": "ela_distr"},
    }
    plan, _ = prepare(study_of(study))
    for units in (list(plan.runs()), list(plan.features())):
        for attempt in attempts_at(executor, units):
            row, direct = attempt.outcome, attempt.unit.execute()
            np.testing.assert_equal(row | {"cpu_seconds": 0}, direct | {"cpu_seconds": 0})
            if row.get("algorithm") == "search":
                assert row["evaluations"] == 5
                assert row["trace_values"][-1] == bowl(row["best_x"])
    assert scope["calls"] == []


def test_units_are_drawn_lazily_and_closing_the_stream_ends_the_work(executor, toy):
    units = (toy(str(i), lambda: {"pid": os.getpid()}) for i in range(100_000))
    with closing(executor.run(units, 100_000, Execution())) as stream:
        first = next(ended for ended in stream if ended)[0]
    assert int(next(units).key) < 1000
    if (pid := first.outcome["pid"]) != os.getpid() and psutil.pid_exists(pid):
        psutil.Process(pid).wait(20)


@pytest.mark.parametrize("executor", ["ray"], indirect=True)
def test_a_private_ray_refuses_units_that_would_wait_for_ever(executor, toy):
    with pytest.raises(OptscoutError, match="no node has the 2 CPUs, 0 GPUs"):
        attempts_at(executor, [toy("a")], cpus=2)

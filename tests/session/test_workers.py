"""What a script really holds reaches the workers, and other libraries' executors serve."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Future
from types import ModuleType

import numpy as np
import pytest
from scipy.optimize import rosen

from optscout import InputError, OptscoutError, minimize
from optscout.session.workers import LostError

SQUARE = [(-2, 2)] * 2

SCRIPT = """
import copy, dataclasses, enum, functools, logging, random
import numpy as np
from numpy.random import normal
from optscout import minimize

@functools.lru_cache(maxsize=64)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

@functools.singledispatch
def twice(value):
    return 2 * value

Kind = enum.Enum("Kind", "one")
root = functools.cache(np.sqrt)

@dataclasses.dataclass(frozen=True)
class Model:
    kind: Kind

    @functools.cached_property
    def offset(self):
        return twice(self.kind.value)

    @functools.cache
    def scale(self):
        return root(9)

log, folds = logging.getLogger("model"), np.random.RandomState(0)
draws = [np.random.default_rng(0).normal, random.Random(0).random, normal]

def fun(x, model):
    log.debug("called")
    print(*(draw() for draw in draws), copy.deepcopy(folds).rand(), end=";", file=open(NOTES, "a"))
    time.sleep(0.05)
    return fibonacci(10) + model.offset * model.scale() + x[0] / 2

import tempfile, time
with tempfile.NamedTemporaryFile("r") as notes:
    NOTES = notes.name
    result = minimize(fun, [(0, 1)] * 2, 24, args=(Model(Kind.one),), method="cma-es", workers=2)
    print(result.fun, notes.read(), sep=";")
"""


def test_a_scripts_caches_travel_and_its_workers_draw_different_noise():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    value, *rows, _ = printed.split(";")
    *noises, fold = np.array([row.split() for row in rows]).T
    assert int(float(value)) == 55 + 2 * 3
    assert all(len(set(noise)) >= 23 for noise in noises)  # The first draw is the script's own.
    assert len(set(fold)) == 1


def test_a_module_that_workers_cannot_import_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "by_path", module := ModuleType("by_path"))
    exec("def fun(x): return 0", vars(module))
    with pytest.raises(InputError, match=r"cannot be sent to worker processes.*by_path"):
        minimize(module.fun, SQUARE, 2, method="bfgs", workers=2)


def test_a_lost_process_costs_one_evaluation_and_a_deadly_point_fails(tmp_path, caplog):
    def fun(x):
        with (tmp_path / "calls").open("a") as calls:
            print(x["n"], file=calls)
        if x["n"] == 0 or (x["n"] == 1 and (tmp_path / "calls").read_text().count("1") == 1):
            os.kill(os.getpid(), signal.SIGKILL)
        return x["n"]

    result = minimize(fun, {"n": {"values": [0, 1, 2, 3]}}, 9, workers=2, seed=0)
    assert (result.x, result.nfev, np.isnan(result.history.values).sum()) == ({"n": 1}, 4, 1)
    assert sorted((tmp_path / "calls").read_text().split()) == [*"0001123"]
    assert (caplog.text.count("SIGKILL"), caplog.text.count("counts as failed")) == (4, 1)


def test_a_search_whose_every_worker_dies_ends_early():
    class Doomed:
        def submit(self, *_):
            (future := Future()).set_exception(LostError("no memory"))
            return future

    with pytest.raises(OptscoutError, match="every worker dies: no memory"):
        minimize(rosen, SQUARE, 1000, executor=Doomed(), workers=2)


def test_dask_serves_as_executor_and_as_map():
    distributed = pytest.importorskip("distributed")
    options = {"method": "cma-es", "seed": 0}
    local = {"processes": False, "n_workers": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with distributed.Client(dashboard_address=None, threads_per_worker=2, **local) as client:
        for how in ({"executor": client, "workers": 2}, {"workers": client.map}):
            points, values = minimize(rosen, SQUARE, 12, **options, **how).history
            assert values.tolist() == [rosen(x) for x in points]
            assert len(values) == 12
        with pytest.raises(ZeroDivisionError):
            minimize(lambda x: 1 / 0, SQUARE, 12, executor=client, workers=2, **options)

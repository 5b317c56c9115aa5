import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import rosen

from optscout import InputError, OptscoutError, Session, minimize
from optscout.errors import DataWarning
from optscout.optimizers.cma.cma_es import CMAES

pytestmark = pytest.mark.filterwarnings("error")

CUBE = [(-2, 2)] * 3


def entries(journal):
    lines = map(json.loads, journal.read_text().splitlines())
    return [tuple(line["x"]) for line in lines if "x" in line]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_call_resumes_as_if_undisturbed(journal, simulator):
    script = f"""
import math, os, signal, sys
from scipy.optimize import rosen
from optscout import minimize
calls = 0
def fun(x):
    global calls
    calls += 1
    if calls == 48:
        os.kill(os.getpid(), signal.SIGKILL)
    return math.nan if x[0] < -1 else rosen(x)
minimize(fun, {CUBE}, 90, method="cma-es", seed=5, journal=sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, journal]).returncode == -signal.SIGKILL
    straight, resumed = simulator(), simulator()
    expected = minimize(straight, CUBE, 90, method="cma-es", seed=5)
    with pytest.warns(DataWarning, match="fun's code"):
        result = minimize(resumed, CUBE, 90, method="cma-es", seed=5, journal=journal)
    assert resumed.calls == straight.calls[47:]
    assert entries(journal) == straight.calls
    np.testing.assert_equal(dict(result), dict(expected))


@pytest.mark.parametrize("method", ["auto", "bfgs", "saacm-es", "slsqp"])
@pytest.mark.parametrize("x0", [None, [0, 0, 0]])
def test_resumes_after_an_exception_without_a_seed(journal, simulator, method, x0):
    first, second, third = simulator(breaks_at=23), simulator(), simulator()
    with pytest.raises(RuntimeError, match="licence"):
        minimize(first, CUBE, 50, method=method, x0=x0, journal=journal)
    result = minimize(second, CUBE, 50, method=method, x0=x0, journal=journal)
    assert second.calls[0] == first.calls[-1]
    assert entries(journal) == first.calls[:-1] + second.calls
    assert result.nfev == len(entries(journal)) == 50

    finished = minimize(third, CUBE, 50, method=method, x0=x0, journal=journal)
    assert not third.calls
    np.testing.assert_equal(dict(finished), dict(result))


def test_an_exception_in_a_worker_loses_none_of_the_batchs_other_values(journal, simulator):
    call = {"method": "cma-es", "seed": 0, "journal": journal, "workers": lambda f, x: [*map(f, x)]}
    first, second = simulator(breaks_at=9), simulator()
    with pytest.raises(RuntimeError, match="licence"):
        minimize(first, CUBE, 30, **call)
    assert len(first.calls) == 14  # Two populations of seven.
    assert entries(journal) == first.calls[:8] + first.calls[9:]
    minimize(second, CUBE, 30, **call)
    assert set(first.calls) & set(second.calls) == {first.calls[8]}
    assert len(second.calls) == 17


@pytest.mark.parametrize("change", [{"seed": 1}, {"method": "slsqp"}, {}])
def test_a_different_call_builds_on_the_journal(journal, simulator, change):
    first, second = simulator(), simulator()
    call = {"method": "bfgs", "seed": 0, "journal": journal}
    before = minimize(first, CUBE, 100, **call)
    after = minimize(second, CUBE, 400, **call | change)
    assert len(second.calls) == 300
    assert not set(first.calls) & set(second.calls)
    assert after.fun < 1e-6 * before.fun
    assert sum(stage["evaluations"] for stage in after.stages) == after.nfev == 400


def test_a_line_cut_short_is_evaluated_again(journal, simulator):
    minimize(simulator(), CUBE, 20, method="bfgs", seed=0, journal=journal)
    whole = journal.read_bytes()
    journal.write_bytes(whole[:-9])
    again = simulator()
    minimize(again, CUBE, 20, method="bfgs", seed=0, journal=journal)
    assert len(again.calls) == 1
    assert journal.read_bytes() == whole


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "my notes", "not a journal"),
        (lambda text: text.replace("-2.0", "-3.0", 1), "other bounds"),
        (lambda text: text.replace('journal": 2', 'journal": 3'), "newer optscout"),
        (lambda text: text.replace('"y"', "y", 1), "line 2 of the journal"),
    ],
)
def test_a_wrong_file_is_refused_and_left_alone(journal, edit, message):
    minimize(rosen, CUBE, 3, method="bfgs", journal=journal)
    text = edit(journal.read_text())
    journal.write_text(text)
    with pytest.raises(InputError, match=message):
        minimize(rosen, CUBE, 5, journal=journal)
    assert journal.read_text() == text


RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize(
    ("written_by", "method"), [("auto", "auto"), ("auto", "cma-es"), ("nelder-mead", "nelder-mead")]
)
def test_a_journal_of_the_first_release_goes_on_however_often_it_is_resumed(
    tmp_path, simulator, written_by, method
):
    calm, troubled = (
        shutil.copy(RELEASED / f"{written_by}.jsonl", tmp_path / name) for name in ("a", "b")
    )
    old, call = entries(calm), {"method": method, "seed": 0, "x0": [-0.9, 0, 0]}
    straight = simulator()
    expected = minimize(straight, CUBE, 60, journal=calm, **call)
    assert len(straight.calls) == 60 - len(old)
    assert not set(old) & set(straight.calls)
    assert list(map(tuple, expected.history.points)) == entries(calm) == old + straight.calls

    for breaks_at in (1, 6, 11):
        with pytest.raises(RuntimeError, match="licence"):
            minimize(simulator(breaks_at), CUBE, 60, journal=troubled, **call)
    for _ in range(2):
        result = minimize(simulator(), CUBE, 60, journal=troubled, **call)
        np.testing.assert_equal(dict(result), dict(expected))
        assert troubled.read_bytes() == calm.read_bytes()


def test_a_float32_objective_resumes_as_if_undisturbed(journal):
    call = {"method": "slsqp", "seed": 0, "x0": [0, 0, 0]}
    expected = minimize(lambda x: np.float32(rosen(x)), CUBE, 20, **call)
    for budget in (1, 20):
        result = minimize(lambda x: np.float32(rosen(x)), CUBE, budget, journal=journal, **call)
    np.testing.assert_equal(dict(result), dict(expected))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text + b"\n  \n",
        lambda text: b"\n" + text.replace(b"\n", b"\n\n"),
        lambda text: text.rstrip(),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r").replace(b" ", b""),
    ],
)
def test_a_journal_as_editors_save_it(journal, simulator, save):
    fun, call = simulator(), {"method": "bfgs", "seed": 0}
    minimize(fun, CUBE, 10, journal=journal, **call)
    journal.write_bytes(save(journal.read_bytes()))
    for budget in (15, 20):
        result = minimize(fun, CUBE, budget, journal=journal, **call)
    assert len(fun.calls) == 20
    np.testing.assert_equal(dict(result), dict(minimize(simulator(), CUBE, 20, **call)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_one_call_at_a_time_writes_a_journal(journal):
    call = {"method": "bfgs", "journal": journal}
    first = Session(CUBE, 1, **call)
    x, before = first.ask(), journal.read_bytes()
    with pytest.raises(OptscoutError, match="in use"):
        minimize(rosen, CUBE, 5, **call)
    assert journal.read_bytes() == before
    first.tell(x, rosen(x))
    assert minimize(rosen, CUBE, 5, **call).nfev == 5
    with pytest.raises(OptscoutError, match="another call has added"):
        first.tell([0, 0, 0], 2)


def test_a_search_that_departs_from_a_journal_is_given_its_evaluations(journal, monkeypatch):
    shutil.copy(RELEASED / "auto.jsonl", journal)
    starts, search = [], CMAES.search

    def watched(self, box, rng, start=None):
        starts.append(start)
        return search(self, box, rng, start)

    monkeypatch.setattr(CMAES, "search", watched)
    old = entries(journal)
    minimize(rosen, CUBE, len(old) + 1, method="cma-es", x0=[-0.9, 0, 0], step=0.1, journal=journal)
    values = [math.inf if x[0] < -1 else rosen(x) for x in old]
    np.testing.assert_array_equal(starts[-1].points, old)
    np.testing.assert_allclose(starts[-1].values, values)
    np.testing.assert_array_equal(starts[-1].x, old[np.argmin(values)])
    np.testing.assert_array_equal(starts[-1].step, [0.1] * 3)

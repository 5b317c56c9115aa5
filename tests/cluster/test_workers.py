"""Nodes that come and go, workers that die, and optimizers that misbehave."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from .lab import INLINE
from .servers import family, is_alive, wait_for

FAULTS = {
    "raise": "ValueError: no descent direction",
    "hang": "no result after 10 s",
    "exit": "SystemExit: 3",
    "segfault": "Segmentation fault",
}


@pytest.mark.usefixtures("on_ray")
def test_a_killed_actor_costs_only_its_own_units(lab, undisturbed):
    lab.steer(hold_after=0)
    command = lab.start("--workers=1")
    (alone,) = lab.held(command, 1)  # A worker's first call has one unit, and later ones several.
    os.kill(alone.pid, signal.SIGKILL)
    lab.steer(hold_after=4)
    os.kill(lab.held(command, 2)[1].pid, signal.SIGKILL)
    lab.steer()

    assert command.finish().counts["failed"] == 0
    killed = {run.token for run in lab.events("held")[:2]}
    tokens = {row["key"]: row["stop_reason"] for row in lab.rows("runs")}
    blamed = {tokens[row["key"]] for row in lab.rows("failures")}
    assert {alone.token} <= blamed <= killed
    lab.assert_mirrored()
    assert lab.results() == undisturbed(lab.study)


@pytest.mark.usefixtures("on_ray")
def test_optimizers_that_go_wrong_fail_alone(lab, undisturbed):
    healthy = (lab.files / lab.study).read_text()
    entry = '[[optimizers]]\nname = "own.py:fragile"\nlabel = "{0}"\noptions.fault = "{0}"\n'
    problem = "functions = [1]\n"
    (lab.files / lab.study).write_text(healthy + "".join(entry.format(f) + problem for f in FAULTS))
    lab.steer(**{"break": True})
    limits = {"execution__unit_time_limit": 10, "execution__attempts": 2}

    command = lab.run(status=1, problems__instances=1, **limits)
    assert command.counts["stored"] == 3
    failures = {each["unit"].split()[0]: each for each in lab.status()["failures"]}
    assert failures.keys() == FAULTS.keys()
    for fault, cause in FAULTS.items():
        assert cause in failures[fault]["cause"]
        assert cause in command.log
        assert failures[fault]["attempts"] == (1 if fault == "hang" else 2)
    traces = {row["unit"].split()[0]: row["traceback"] for row in lab.rows("failures")}
    assert "in fragile" in traces["raise"]
    assert "in fragile" in traces["segfault"]
    assert not lab.read("report")
    (parent,) = lab.tracked("parent")
    assert (parent.info.status, parent.data.metrics["units.failed"]) == ("FAILED", 4)

    (lab.files / lab.study).write_text(healthy)
    assert lab.run(INLINE).counts["executed"] == 21
    lab.assert_mirrored()
    assert lab.results() == undisturbed(lab.study)


def test_a_private_ray_that_fails_to_start_is_started_again(lab):
    command = lab.start("--workers=1", problems__instances=1)

    def raylets():
        with suppress(psutil.NoSuchProcess):
            return [each for each in family(command.process) if each.name() == "raylet"]

    raylet = command.until(raylets, "Ray is starting")[0]
    first_try = raylet.parent().children(recursive=True)
    raylet.kill()  # So it ends when a busy machine misses its deadline.
    command.until(lambda: command.warnings, "the start has failed")
    wait_for(lambda: not any(map(is_alive, first_try)), "the first try's processes end")
    assert command.finish().counts["complete"]
    assert command.warnings == ["warning: Ray did not start in time; trying again"]

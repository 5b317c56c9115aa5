"""What an operator relies on: `compare`, a tick's answer, `status` and the estimate of `plan`."""

import json
import time
from dataclasses import asdict, replace
from itertools import permutations
from threading import Event, Thread

import pytest
from typer.testing import CliRunner

from optscout.study import heartbeat, history
from optscout.study.changes import changes
from optscout.workspace.workspace import Workspace
from optscout_jobs.cli import app
from optscout_jobs.commands import workspaces

CODE = """
def search(f, rng, waste=0, only=None):
    centre = rng.uniform(f.lower, f.upper)
    if only in (None, f.dimension):
        f.batch([centre] * waste * 30 if waste else [centre])
    f.batch(rng.uniform(f.lower, f.upper, (400, f.dimension)))
"""
STUDY = """
target = 3
repetitions = 2
budget_per_dimension = 300
optimizers = [{name = "own.py:search", label = "a"}, {name = "own.py:search", label = "b"}]
problems = {functions = "1, 14, 21", dimensions = [2], instances = "1-5"}
"""


@pytest.fixture
def run(run_inline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(CODE)
    (tmp_path / "study.toml").write_text(STUDY)
    return lambda *arguments, **options: run_inline("study.toml", *arguments, **options)


def command(*arguments, status=0):
    done = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return json.loads(done.stdout)


def answers(*arguments, status=0):
    return [each["answer"] for each in command("compare", *arguments, status=status)]


def test_compare_names_the_optimizer_that_changed_and_fails_only_if_it_got_worse(run):
    run("old")
    run("new", "seed=1", "optimizers.a.options.waste=10")
    worse, same = command("compare", "old", "new", status=1)
    assert (worse["answer"], same["answer"]) == ("worse", "no different")
    assert worse["ratio"] > 3
    assert "bbob/1/d2" in worse["worse_on"]
    assert answers("new", "old") == ["better", "no different"]

    run("old", "optimizers.a.options.waste=10")
    assert (
        answers("old", status=1) == answers("old@1", "old@-1", status=1) == ["worse", "same runs"]
    )


def test_a_loss_in_one_dimension_is_found_among_many_problems_that_are_as_before(run):
    wide = "problems.dimensions=2-5", "target=60", "problems.functions=21-22"
    run("old", *wide)
    run("new", *wide, "seed=1", "optimizers.a.options={waste=20, only=5}", "target=10")
    worse, _ = command("compare", "old", "new", status=1)
    assert {place[-2:] for place in worse["worse_on"]} == {"d5"}


def test_a_change_of_seed_alone_is_seldom_a_regression(run):
    done = [run(f"w{seed}", f"seed={seed}") for seed in range(5)]
    sides = permutations([(each.workspace, each.invocation) for each in done], 2)
    assert sum(any(c.answer == "worse" for c in changes(*pair)) for pair in sides) <= 1


def test_a_tick_fails_on_a_regression_that_a_run_by_hand_has_seen_first(run, unreported):
    def tick(label, *more, status=0):
        options = ["--workspace=w", "--workers=0", f"--tick={label}"]
        return command("run", "study.toml", "--add-repetitions=1", *options, *more, status=status)

    assert "changes" not in tick("monday")
    assert tick("tuesday")["regressions"] == 0
    run("w", slower := "optimizers.a.options.waste=10")
    for _ in range(2):  # A job that is tried again gives the same answer.
        assert tick("wednesday", f"--set={slower}", status=1)["changes"][0].startswith("a: worse")


def test_status_follows_a_study_from_running_to_finished(run, monkeypatch):
    monkeypatch.setattr(heartbeat, "INTERVAL", 0.02)
    monkeypatch.setattr(workspaces, "WATCH_INTERVAL", 0.05)
    monkeypatch.setenv("OPTSCOUT_USER", "ada")
    held, release, begun = Event(), Event(), []

    def hold(unit):
        begun.append(unit)
        if len(begun) == 5:
            time.sleep(0.3)
            held.set()
            release.wait(60)

    (study := Thread(target=run, args=["w"], kwargs={"before": hold})).start()
    assert held.wait(60)
    found = command("status", "w")
    assert (found["state"], found["user"], found["stage"]) == ("running", "ada", "Optimizer runs")
    left = found["planned"] - found["stored"]
    assert found["seconds_left"] == pytest.approx(60 * left / found["units_per_minute"])
    with monkeypatch.context() as impatient:
        impatient.setattr(heartbeat, "PATIENCE", 0)
        impatient.setattr(heartbeat, "PATIENCE_FACTOR", 0)
        assert command("status", "w")["state"] == "stalled"

    release.set()
    assert "study: finished, complete" in CliRunner().invoke(app, ["status", "w", "--watch"]).stdout
    study.join()


def test_a_coordinator_that_has_died_is_stopped_at_once_here_and_after_a_silence_elsewhere(run):
    def interrupt(unit):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("w", before=interrupt)
    workspace, now = Workspace("w"), time.time()
    alive = heartbeat.Beat("far away", 2**22 + 1, now, "Optimizer runs", now, now)
    for beat, state in [
        (alive, "running"),
        (replace(alive, time=now - 100), "stopped"),
        (replace(alive, place=heartbeat._place()), "stopped"),
    ]:
        workspace.write_record(f"heartbeats/{history.latest(workspace).id}.json", asdict(beat))
        assert command("status", "w")["state"] == state


def test_plan_estimates_cpu_time_from_stored_runs(run):
    assert command("plan", "study.toml", "--workspace=w")["cpu_hours"] is None
    spent = sum(run("w").workspace.table("runs", ["cpu_seconds"])["cpu_seconds"].to_pylist())
    found = command("plan", "study.toml", "--workspace=w", "--set=repetitions=6")
    assert (found["estimated"], found["cpu_hours"]) == (120, pytest.approx(2 * spent / 3600))

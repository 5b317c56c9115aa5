"""One small study through every stage, on real Ray, cocoex and MLflow."""

import io
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import cocoex
import numpy as np
import pandas as pd
import psutil
import pytest

from optscout import run as run_study

STUDY = """\
target = 1e-2
budget_per_dimension = 300
optimizers = ["gated.py:search", "bfgs", "bipop-cma-es", "ls-step"]

[problems]
functions = [1, 2, 7, 8]
dimensions = [2]
instances = "1-3"

[features]
groups = ["ela_distr", "ela_meta", "ela_conv"]

[selector]
plan = false
"""
# From its fifth run in a process on, it waits for as long as the file named by GATE exists.
GATED = """\
import itertools, os, time
from pathlib import Path

runs = itertools.count()

def search(f, rng):
    if gate := os.environ.get("GATE"):
        time.sleep(0.3)  # So that a worker hands back the first runs.
        if next(runs) >= 4:
            Path(gate).write_text("waiting")
            while os.path.exists(gate):
                time.sleep(0.1)
    f.batch(rng.uniform(f.lower, f.upper, (f.budget, f.dimension)))
"""
UNITS = {"runs": 48, "features": 12, "fits": 5}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "small.toml").write_text(STUDY)
    (folder / "gated.py").write_text(GATED)
    return folder


def surroundings():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    loggers = [list(logging.getLogger(name).handlers) for name in ("", "optscout")]
    running = set(psutil.Process().children()), set(threading.enumerate())
    return handlers, loggers, running, dict(os.environ), Path.cwd(), list(sys.path)


@pytest.fixture(scope="module")
def first(folder, no_figures):
    """The study, called as from a notebook, but not even on the main thread."""
    import sklearn  # noqa: F401  It sets variables when it is imported.

    arguments = run_study, folder / "small.toml", folder / "workspaces" / "small"
    out, err, before = io.StringIO(), io.StringIO(), surroundings()
    with redirect_stdout(out), redirect_stderr(err), ThreadPoolExecutor(1) as pool:
        results = pool.submit(*arguments, workers=2).result()
    return SimpleNamespace(results=results, out=out, err=err, before=before, after=surroundings())


@pytest.fixture
def workspace(folder, first):
    return folder / "workspaces" / "small"


def stored(workspace, kind):
    table = pd.read_parquet(workspace / kind).set_index("key").sort_index()
    return table.drop(columns=["invocation", "finished", "cpu_seconds"])


def test_every_unit_runs_once_and_the_verdict_answers_the_question(first, workspace):
    assert {kind: len(stored(workspace, kind)) for kind in UNITS} == UNITS
    assert not (workspace / "failures").exists()
    assert "single best solver" in " ".join(first.results.verdict)
    assert "bipop-cma-es" in (workspace / "report" / "report.html").read_text()


def test_the_callers_process_is_left_as_it_was(first):
    assert first.after == first.before
    assert first.out.getvalue() == ""
    assert "Optimizer runs: 48/48" in first.err.getvalue()


def test_a_second_invocation_executes_nothing_and_stores_no_report(cli, folder, first):
    def reports():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("report.html")}

    before = reports()
    with chdir(folder):
        second = json.loads(cli("run", "small.toml", "--json"))
    total = sum(UNITS.values())
    counts = {"planned": total, "stored": total, "failed": 0, "executed": 0}
    assert second == counts | {"complete": True, "verdict": first.results.verdict}
    assert any("mlflow" in path.parts for path in before)
    assert reports() == before


def test_status(cli, workspace):
    found = json.loads(cli("status", workspace, "--json"))
    assert (found["stored"], found["failed"], found["complete"]) == (sum(UNITS.values()), 0, True)


def test_stored_values_are_cocos_own(workspace):
    for run in stored(workspace, "runs").itertuples():
        problem = cocoex.BareProblem("bbob", int(run.function), run.dimension, run.instance)
        assert problem(np.array(run.best_x)) == run.trace_values[-1]


def test_ert_follows_its_definition(cli, workspace):
    runs = stored(workspace, "runs")
    hits = [
        run.trace_evaluations[run.trace_values - run.optimum <= 0.1] for run in runs.itertuples()
    ]
    runs["solved"] = [len(hit) > 0 for hit in hits]
    runs["spent"] = [[*hit, all_][0] for hit, all_ in zip(hits, runs["evaluations"], strict=True)]
    totals = runs.groupby(["algorithm", "function"])[["solved", "spent"]].sum()
    rows = json.loads(cli("ert", workspace, "--target", 0.1, "--json"))
    assert len(rows) == 16
    for row in rows:
        solved, spent = totals.loc[row["algorithm"], str(row["function"])]
        assert row["successes"] == solved
        assert row["ert"] == (pytest.approx(spent / solved) if solved else None)


def test_mlflow_holds_each_unit_and_can_filter_and_sort(workspace):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    experiments = [client.get_experiment_by_name("small").experiment_id]
    children = client.search_runs(experiments, "tags.`optscout.role` = 'child'")
    keys = [key for kind in UNITS for key in stored(workspace, kind).index]
    assert sorted(run.data.tags["optscout.key"] for run in children) == sorted(keys)

    query = "params.optimizer = 'bfgs' and params.function = '8' and params.dimension = '2'"
    found = client.search_runs(experiments, query, order_by=["metrics.evaluations"])
    expected = stored(workspace, "runs").query("algorithm == 'bfgs' and function == '8'")
    assert [run.data.metrics["evaluations"] for run in found] == sorted(expected["evaluations"])


@pytest.mark.parametrize(("stop", "workers"), [(signal.SIGINT, 1), (signal.SIGHUP, 0)])
def test_a_signal_then_an_inline_resume_stores_what_two_workers_did(
    run_inline, folder, workspace, tmp_path, stop, workers
):
    gate, other = tmp_path / "gate", tmp_path / "interrupted"
    gate.touch()
    arguments = ["run", "small.toml", "--workspace", str(other), "--workers", str(workers)]
    process = subprocess.Popen(
        [Path(sys.executable).with_name("optscout"), *arguments],
        cwd=folder,
        env=os.environ | {"GATE": str(gate)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    )
    try:
        while process.poll() is None and not gate.read_text():
            time.sleep(0.1)
        started = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, stop)  # As a terminal does.
        assert process.wait(120) == 130
    finally:
        gate.unlink()
        process.kill()
    _, alive = psutil.wait_procs(started, timeout=20)
    assert len(started) > 3 * workers
    assert [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []

    kept = len(stored(other, "runs"))
    assert 0 < kept < UNITS["runs"]
    assert run_inline(folder / "small.toml", other).counts["executed"] == sum(UNITS.values()) - kept
    for kind in UNITS:
        ours, theirs = (stored(each, kind).map(repr_in_full) for each in (other, workspace))
        pd.testing.assert_frame_equal(ours, theirs)


def test_accented_names(optscout, tmp_path):
    study = (
        'optimizers = ["détour.py:échec", "ls-step"]\nproblems = {functions = 1, dimensions = 2}'
    )
    (tmp_path / "étude.toml").write_text(study)
    (tmp_path / "détour.py").write_text("def échec(f, rng): raise ValueError('désolé')")
    done = optscout("run", "étude.toml", "--workers", 0, cwd=tmp_path, status=1)
    assert "échec on bbob/1/d2/i1, repetition 1: ValueError: désolé" in done.stderr
    assert stored(tmp_path / "workspaces" / "étude", "runs")["algorithm"].tolist() == ["ls-step"]


def repr_in_full(cell):
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)

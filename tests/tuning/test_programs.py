"""Optimizers that are programs."""

import sys

import numpy as np
import psutil
import pytest

from optscout.errors import InputError, OptscoutError
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem
from optscout.study.own_code.program import ProgramCode

HEADER = "read sizes; read lower; read upper; read start\n"


@pytest.fixture
def run(tmp_path):
    def run(script, budget=5, constraints=None, shell=("sh",), **options):
        (tmp_path / "my script").write_text(script)
        code = ProgramCode.gather([*shell, "my script"], tmp_path, [])
        problem = Problem(lambda x: x @ x, Box.cube(-1, 2, 2), constraints=constraints)
        rng = np.random.default_rng(0)
        return Objective(problem, budget).record(lambda f: code.load()(f, rng, **options))

    return run


def test_all_that_a_program_is_told(run, tmp_path):
    script = f"""{HEADER}
        printf '# hello\\n\\n0.1, 1e0\\r\\n'; read value
        printf '%s\\n' "$sizes" "$lower" "$upper" "$start" "$value" "$@" > {tmp_path}/told
    """
    made = run(script, constraints=lambda x: [-x[0], -3], name="a b; $(c)", on=True)
    sizes, *told = (tmp_path / "told").read_text().splitlines()
    assert sizes.split()[:2] == ["2", "5"]
    assert told[:4] == ["-1.0 -1.0", "2.0 2.0", "nan nan", "1.01 -0.1 -3.0"]
    assert told[4:] == ["--name", "a b; $(c)", "--on", "true"]
    assert (made.evaluations, made.stop_reason, made.best_x.tolist()) == (1, "returned", [0.1, 1])


def test_neither_a_forgotten_flush_nor_a_large_batch_is_a_deadlock(run):
    script = """
for _ in range(4): input()
for i in range(6000): print(1 / 3, 1 / 7)
for i in range(6000): value = input()
print(value, 0); input()
"""
    made = run(script, budget=10_000, shell=(sys.executable, "-SE"))
    assert made.evaluations == 6001
    assert made.best_x[0] == 1 / 9 + 1 / 49


def test_a_program_that_never_stops_is_ended_with_its_children(run, tmp_path):
    made = run(f"sleep 60 & echo $! > {tmp_path}/pid; while :; do echo 1 1; done")
    assert (made.evaluations, made.stop_reason) == (5, "budget")
    pid = int((tmp_path / "pid").read_text())
    for child in (each for each in psutil.process_iter() if each.pid == pid):
        assert psutil.wait_procs([child], 0.5)[0] or child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo Starting", "expected a point of 2 numbers, not 'Starting'"),
        ("echo 1 2 3", "expected a point of 2"),
        ("echo 1 1; echo no licence >&2; exit 3", "status 3.*no licence"),
        ("echo 1 1; kill -SEGV $$", "signal 11"),
        ("true", "asked for no value"),
    ],
)
def test_a_fault_is_named(run, script, message):
    with pytest.raises(OptscoutError, match=message):
        run(script)


def test_an_edit_changes_the_revision_and_a_missing_program_is_refused(tmp_path):
    revisions = set()
    for text in "ab":
        (tmp_path / "es").write_text(text)
        revisions.add(ProgramCode.gather(["sh", "es"], tmp_path, []).revision)
    assert len(revisions) == 2
    with pytest.raises(InputError, match=r"write \./es"):
        ProgramCode.gather(["es"], tmp_path, [])

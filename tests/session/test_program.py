"""`optscout minimize` and `optscout plot`, with real programs."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from optscout import InputError, OptscoutError
from optscout_jobs.cli import app


def main(arguments):
    try:
        return app(arguments, standalone_mode=False) or 0
    except OptscoutError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1


FILE = """
command = ["sh", "simulate.sh", "{n}", "--rate={rate}", "$(touch never); {other}"]
budget = 12
seed = 0
method = "nelder-mead"
[parameters]
n = { bounds = [1, 4], integer = true, start = 2 }
rate = { bounds = [1e-3, 1e-3], log = true, start = 1e-3 }
"""


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Leave pytest its handlers.

    def run(script, text=FILE, *more):
        (tmp_path / "simulate.sh").write_text(script)
        (tmp_path / "job.toml").write_text(text)
        return main(["minimize", str(tmp_path / "job.toml"), "--json", *more]), *capsys.readouterr()

    return run


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_values_travel_as_arguments_and_failures_keep_their_output(run, tmp_path):
    script = """printf '%s|' "$@" >> calls; echo >> calls
    case $1 in
        1) echo 0; echo no licence >&2; exit 3;;
        2) echo diverged;;
        3) echo "step 1"; echo " 1.5D+01 "; echo;;
        4) echo meshing; sleep 60 & echo $! > child; wait;;
    esac"""
    text = FILE.replace("nelder-mead", "auto")
    status, out, err = run(script, text, "--timeout=1", "--workers=2")
    expected = {"parameters": {"n": 3, "rate": 0.001}, "evaluations": 4, "failed": 3}
    assert (status, json.loads(out)) == (0, {"value": 15, "stop": "exhausted", **expected})
    assert "4/12" in err
    assert "3|--rate=0.001|$(touch never); {other}|" in (tmp_path / "calls").read_text()
    assert not (tmp_path / "never").exists()
    kept = "".join(path.read_text() for path in (tmp_path / "job-failures").iterdir())
    for words in ("status 3", "no licence", "'diverged' is not a number", "timeout", "meshing"):
        assert words in kept
    soon(lambda: has_ended(int((tmp_path / "child").read_text())))
    assert run("exit 1", text)[:2] == (0, out)
    assert main(["plot", str(tmp_path / "job.jsonl")]) == 0
    assert (tmp_path / "job.png").read_bytes().startswith(b"\x89PNG")


def test_a_pattern_takes_its_last_match(run):
    text = "pattern = 'mass = (\\S+)'" + FILE
    _, out, _ = run("echo mass = 9 kg; echo mass = -$1 kg; echo done", text, "--budget=1")
    assert json.loads(out)["value"] == -2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget = 12", "", "give a budget"),
        ("budget", "buget", "did you mean 'budget'"),
        ("= 12", '= "12"', "budget: should be a valid number"),
        ('"sh"', '"no-such-program"', "'no-such-program' is not found"),
        ("{n}", "{m}", "no argument in command holds {n}"),
        ("[1, 4]", "[4, 1]", "parameters.n.bounds has its low limit 4.0 above"),
        ("[1e-3,", "[0,", "log needs positive limits in parameters.rate.bounds"),
        ("start = 2", "start = 2.5", "parameters.n.start is 2.5, but integer needs"),
        (", start = 2", "", "n lacks it"),
        ("seed = 0", "pattern = 'mass'", "pattern: it needs one pair of parentheses"),
        ("seed = 0", "seed =", "line 4"),
    ],
)
def test_a_mistake_is_named_before_any_run(run, tmp_path, old, new, message):
    status, _, err = run("touch ran", FILE.replace(old, new))
    assert (status, message in err, (tmp_path / "ran").exists()) == (2, True, False), err


def test_ctrl_c_leaves_no_child_and_the_same_command_resumes(run, tmp_path):
    script = "echo $1 >> calls; if [ $1 != 2 ]; then sleep 60 & echo $! > child; wait; fi; echo $1"
    (tmp_path / "simulate.sh").write_text(script)
    (tmp_path / "job.toml").write_text(FILE)
    # A shell's background job inherits SIGINT as ignored.
    start = "import signal; signal.signal(2, signal.default_int_handler); "
    start += "from optscout_jobs.cli import main; main()"
    child = tmp_path / "child"
    with subprocess.Popen(
        [sys.executable, "-c", start, "minimize", "job.toml"], cwd=tmp_path
    ) as job:
        soon(lambda: child.exists() and child.read_text())
        job.send_signal(signal.SIGINT)
        assert job.wait(30) == 130
    soon(lambda: has_ended(int(child.read_text())))
    found = json.loads(run("echo $1 >> calls; echo $1")[1])
    assert (found["value"], found["failed"]) == (1, 0)
    assert (tmp_path / "calls").read_text().split().count("2") == 1

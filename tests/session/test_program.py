"""`optscout minimize` and `optscout plot`, with real programs."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from optscout import InputError, OptscoutError, load_selector
from optscout.session.program import folders
from optscout.session.program.file import ProgramFile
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
    monkeypatch.setenv("NOTES", str(tmp_path))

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


def test_values_travel_as_arguments_and_failures_keep_their_folders(run, tmp_path):
    script = """printf '%s|' "$@" | tee arguments >> $NOTES/calls; echo >> $NOTES/calls
    case $1 in
        1) echo 0; echo no licence >&2; exit 3;;
        2) echo diverged;;
        3) echo "step 1"; echo " 1.5D+01 "; echo;;
        4) echo meshing; sleep 60 & echo $! > $NOTES/child; wait;;
    esac"""
    text = FILE.replace("nelder-mead", "auto")
    status, out, err = run(script, text, "--timeout=1", "--workers=2")
    best = tmp_path / "job-runs" / "best"
    expected = {"parameters": {"n": 3, "rate": 0.001}, "evaluations": 4, "failed": 3}
    expected |= {"value": 15, "stop": "exhausted", "folder": str(best)}
    assert (status, json.loads(out)) == (0, expected)
    assert "4/12" in err
    assert (best / "arguments").read_text() == "3|--rate=0.001|$(touch never); {other}|"
    assert not [*tmp_path.rglob("never"), *tmp_path.glob("job-*/*/simulate.sh")]
    kept = "".join(path.read_text() for path in tmp_path.glob("job-failures/*/*"))
    for words in ("status 3", "no licence", "'diverged' is not a number", "timeout", "meshing"):
        assert words in kept
    soon(lambda: has_ended(int((tmp_path / "child").read_text())))
    assert run(script, text)[:2] == (0, out)
    assert len((tmp_path / "calls").read_text().splitlines()) == 4


def records(folder):
    return [json.loads(path.read_text()) for path in folder.glob("job-runs/0*/optscout.json")]


def test_runs_see_the_folder_and_its_ancestors_but_not_each_other(run, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_MOST_BYTES", 1000)
    (tmp_path / "out").mkdir()
    for name in ("stale", "out/stale", "large", "mesh"):
        (tmp_path / name).write_text("7" + "\n" * 2000 * (name in ("large", "mesh")))
    script = f"""for name in new stale out/new out/stale large; do echo $1 > $name; done; sleep 0.1
    cat new stale out/new out/stale large mesh ../../{"/".join(tmp_path.parts[-2:])}/stale |
    awk '{{ sum += $1 }} END {{ print sum }}'"""
    text = "keep_all = true\nworkers = 4" + FILE.replace("[1, 4]", "[1, 40]")
    assert run(script, text.replace("nelder-mead", "cma-es"))[0] == 0
    found = [(each["parameters"]["n"], each["outputs"]["value"]) for each in records(tmp_path)]
    assert len(found) > 4
    assert all(value == 5 * n + 14 for n, value in found)
    assert not [*tmp_path.glob("new"), *tmp_path.glob("out/new"), *tmp_path.glob("job-runs/_")]


SIMULATOR = """
command = ["./job.sh", "{seed}"]
templates.job.sh = "simulate.sh"
objective = "cost"
limits.size = [2.5, inf]
context.price = 3
noisy = true
budget = 30
seed = 0
[parameters]
n = { values = [1, 2, 3, 4.5] }
kind = { choices = ["dear", "cheap"] }
[outputs]
cost = {}
size = { file = "out/size" }
note = 'note (\\S+)'
"""


def test_templates_outputs_limits_and_seeds_combine(run, tmp_path):
    script = """#!/bin/sh
    [ {kind} = dear ] && extra=5; [ {n} = 1 ] || echo {n:8.2f} > out/size
    awk "BEGIN { print \\"cost:\\", {price} * {n} + ${extra:-0} + $1 % 7 / 100 }" """
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "size").write_text("99")  # From a run by hand. It must not be read.
    (tmp_path / "simulate.sh").touch(0o755)
    status, out, err = run(script, SIMULATOR)
    found = json.loads(out)
    assert (status, found["parameters"]) == (0, {"n": 3, "kind": "cheap"}), err
    assert found["outputs"] == {"cost": pytest.approx(9.03, abs=0.03), "size": 3, "note": None}
    assert (tmp_path / "job-runs/best/out/size").read_text() == "3.00\n"
    assert [each["parameters"] for each in records(tmp_path)] == [found["parameters"]]


def test_under_noise_a_former_best_keeps_its_folder(tmp_path):
    file = ProgramFile(command=["true"], parameters={"n": [0, 9]})
    (source := tmp_path / "source").mkdir()
    kept = folders.Folders(source, source / "job.jsonl", [], file, noisy=True)
    for n, best in enumerate([0, 1, 1, 1, 1, 0]):
        kept.keep(kept.new(), {"parameters": {"n": n}})
        link = kept.note_best({"n": best}, final=n == 5)
    kept.close()
    assert records(source) == [json.loads((link / "optscout.json").read_text())]
    assert records(source) == [{"parameters": {"n": 0}}]


def test_residuals_linear_constraints_and_earlier_runs(run, tmp_path):
    text = """command = ["sh", "simulate.sh", "{a}", "{b}"]
    parameters = { a = [-1e-4, 1e-4], b = [-1e-4, 1e-4] }
    constraints = [{ coefficients = { b = -1, a = 1 }, bounds = [2e-5, inf] }]
    budget = 15
    seed = 0
    """
    script = 'case "$1 $2" in *-*e-*e*|-*e*" "*) exit 1;; esac; echo $1; echo $2'
    found = json.loads(run(script, text + "residuals = true\nobjective = 'r'")[1])
    assert found["outputs"] == {"r": [*found["parameters"].values()]}
    assert found["parameters"] == pytest.approx({"a": 1e-5, "b": -1e-5}, rel=1e-3)
    (tmp_path / "old.csv").write_text("b;value;a\n-0,00005;-3;0\n\na;b;value\n0;-0,00006;\n")
    found = json.loads(run(script, text + 'data = "old.csv"\njournal = "new.jsonl"')[1])
    assert (found["value"], found["parameters"]) == (-3, {"a": 0, "b": -5e-5})


@pytest.mark.parametrize(
    ("script", "old", "new", "name"),
    [
        ("echo $1", "--rate", "--speed", "command"),
        ("echo $1", "seed = 0", "seed = 0\npattern = '(.+)'", "pattern"),
        ("echo $1 # Tidied.", "", "", "simulate.sh"),
    ],
)
def test_a_changed_program_is_refused_by_name_until_accepted(run, script, old, new, name):
    assert run("echo $1", FILE, "--budget=1")[0] == 0
    status, _, err = run(script, changed := FILE.replace(old, new))
    assert (status, name in err, "--accept-changes" in err) == (2, True, True), err
    assert run(script, changed, "--accept-changes", "--budget=1")[0] == 0
    assert json.loads(run(script, changed)[1])["value"] == 1


def test_a_file_that_runs_read_is_watched_and_others_are_not(run, tmp_path):
    for name in ("measured", "notes", "scratch"):
        (tmp_path / name).write_text("5")
    os.utime(tmp_path / "notes", (0, 1))
    if not ((tmp_path / "notes").read_text() and (tmp_path / "notes").stat().st_atime):
        pytest.skip("this file system records no access times")
    script = "echo $(($1 + $(cat measured))) > scratch; cat scratch"
    assert run(script, FILE, "--budget=1")[0] == 0
    for name in ("notes", "scratch"):
        (tmp_path / name).write_text("6")
    assert json.loads(run(script)[1])["value"] == 6
    (tmp_path / "measured").write_text("6")
    status, _, err = run(script)
    assert (status, "the file measured has changed" in err) == (2, True), err


def test_a_named_file_elsewhere_is_watched_unless_runs_write_to_it(run, tmp_path_factory):
    data, log = (tmp_path_factory.mktemp("outside") / "file" for _ in range(2))
    data.write_text("5")
    log.touch()
    script, text = "echo $1 >> $4; cat $3", FILE.replace('"$(', f'"{data}", "{log}", "$(')
    assert run(script, text, "--budget=1")[0] == run(script, text)[0] == 0
    data.write_text("6")
    assert f"the file {data} has changed" in run(script, text)[2]


def test_a_run_that_is_killed_from_outside_gets_one_more_try(run, tmp_path):
    script = """cd $NOTES; echo $1 >> calls
    [ $1 = 1 ] || [ $(grep -c $1 calls) = 1 ] && kill $$; echo $1"""
    found = json.loads(run(script, FILE.replace("nelder-mead", "auto"))[1])
    assert (found["value"], found["failed"]) == (2, 1)
    assert sorted((tmp_path / "calls").read_text().split()) == [*"11223344"]


def test_the_method_may_be_a_selector_or_code_beside_the_file(run, tmp_path):
    saved = Path(__file__).parents[1] / "study/released/selectors/scout"
    load_selector(saved).save(tmp_path / "plan.npz")
    (tmp_path / "own.py").write_text("def last(objective, rng): objective([0.25, 0.5])")
    text = 'command = ["sh", "simulate.sh", "{a}", "{b}"]\nparameters = {a = [0, 1], b = [0, 1]}\n'
    for method, evaluations in (("plan.npz", 9), ("own.py:last", 1)):
        options = "--budget=9", f"--journal={tmp_path}/{evaluations}.jsonl"
        _, out, err = run("echo $1", f"{text}method = {method!r}", *options)
        assert json.loads(out)["evaluations"] == evaluations, err


def test_the_shells_own_variables_stay(run):
    text = """command = ["sh", "-c", "seed=2; . ./job; echo $((n + ${seed}))"]
    templates.job = "simulate.sh"
    budget = 1
    parameters.n.values = [3]"""
    assert json.loads(run("n={n}; n=$((${n} * 10))", text)[1])["value"] == 32


def test_the_first_releases_file_and_journal_go_on_even_if_reordered_later(run, tmp_path):
    released = Path(__file__).parent / "released"
    text, old = ((released / f"spring.{kind}").read_text() for kind in ("toml", "jsonl"))
    (tmp_path / "job.jsonl").write_text(old)
    (tmp_path / "job-failures").mkdir()
    (tmp_path / "job-failures" / "k2j9.txt").write_text("Failed")
    stored = [line for line in map(json.loads, old.splitlines()) if line.get("y") is not None]
    best = min(stored, key=lambda line: line["y"])
    found = json.loads(run("", text)[1])
    assert (found["value"], [*found["parameters"].values()]) == (best["y"], best["x"])
    assert run("", text, "--budget=9")[0] == 0
    *head, a, b = text.splitlines()
    found = json.loads(run("", "\n".join([*head, b, a]), "--budget=20")[1])
    assert found["parameters"] == pytest.approx({"a": 0.2, "b": 0.7}, abs=1e-3)
    assert (tmp_path / "job.jsonl").read_text().startswith(old)
    assert (tmp_path / "job-failures" / "k2j9.txt").exists()


@pytest.mark.parametrize("page", ["programs.md", "optuna.md"])
def test_the_manuals_examples(page, run, tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    for kind, name, code in re.findall(r'(?ms)^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text):
        if name:
            Path(name).write_text(code)
        elif kind == "sh":
            assert not any(main(line.split()[1:]) for line in code.splitlines())
        elif pytest.importorskip("optuna"):
            exec(code, {})
    if page == "programs.md":
        assert Path("gearbox.png").read_bytes().startswith(b"\x89PNG")
        best = json.loads(Path("beam-runs/best/optscout.json").read_text())
        lightest = 4430 * 6 * 5000 / 235e6 / 0.08
        assert best["outputs"]["mass"] == pytest.approx(lightest, rel=1e-2)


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
        ("seed = 0", "seeded = true", "holds {seed}"),
        ("seed = 0", "limits.a = [0, 1]", "objective must name"),
        ("seed = 0", "limits.a = 3", "limits.a: should be [low, high]"),
        ("seed = 0", "outputs.a.file = '../a'", "within the run's folder"),
        ("seed = 0", "templates = ['absent']", "cannot read"),
        ("seed = 0", "templates = ['simulate.sh']", "holds no {NAME}"),
        ("seed = 0", "watch = ['absent']", "watch: absent"),
        ("seed = 0", "pattern = 'mass'", "pattern: it needs one pair of parentheses"),
        ("seed = 0", "seed =", "line 4"),
    ],
)
def test_a_mistake_is_named_before_any_run(run, tmp_path, old, new, message):
    status, _, err = run("touch $NOTES/ran", FILE.replace(old, new))
    assert (status, message in err, (tmp_path / "ran").exists()) == (2, True, False), err


def test_ctrl_c_leaves_no_child_and_the_same_command_resumes(run, tmp_path):
    script = """cd $NOTES; echo $1 >> calls
    if [ $1 != 2 ] && [ ! -e child ]; then sleep 60 & echo $! > child; wait; fi; echo $1"""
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
    found = json.loads(run(script)[1])
    assert (found["value"], found["failed"]) == (1, 0)
    assert (tmp_path / "calls").read_text().split().count("2") == 1

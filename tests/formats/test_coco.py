import json
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest

from optscout.errors import DataWarning, InputError
from optscout.formats.sources import read_source
from optscout.performance.runs import gaps_at

pytestmark = pytest.mark.filterwarnings("error::optscout.errors.DataWarning")

TARGETS = [10, 1, 0.1, 0.01, 1e-8]

# Random search under COCO's own logger. It prints every gap, and can die in its last run.
EXPERIMENT = """
import json, os, sys
import cocoex, numpy as np

rng, runs = np.random.default_rng(1), []
observer = cocoex.Observer("bbob", "result_folder: rs algorithm_name: RS")
for problem in cocoex.Suite("bbob", "instances: 1-4", "function_indices: 1 dimensions: 2"):
    problem.observe_with(observer)
    optimum = cocoex.BareProblem("bbob", 1, 2, problem.id_instance).best_value()
    points = rng.uniform(-5, 5, (300, 2))
    if sys.argv[1] == "descend":
        points = np.linspace(9, 7, 300)[:, None] * [1, 1]
    runs.append([problem(x) - optimum for x in points])
    if len(runs) == 4:
        print(json.dumps(runs), file=sys.stderr, flush=True)
        if sys.argv[1] == "die":
            os._exit(0)
    problem.free()
"""

HEADER = "funcId = 3, DIM = 2, Precision = 1.000e-008, algId = 'old'\n% a comment, with commas\n"
BLOCK = "% function evaluation | noise-free fitness - Fopt | best noise-free fitness - Fopt\n"
SOLVED = BLOCK + "1 +5.0e+001 +5.0e+001 0\n40 +1.0e-009 +1.0e-009 0\n"
FAILED = BLOCK + "1 +7.0e+001 +7.0e+001 0\n9 +3.0e+000 +3.0e+000 0\n"
INDEX = HEADER + "data_f3\\Exp_f3_DIM2.dat, 1:45|-9.0e-009, 1:100|3.0e+000"
DATA = "data_f3/exp_f3_DIM2.dat"


def experiment(folder, ending):
    command = [sys.executable, "-c", EXPERIMENT, ending]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return json.loads(done.stderr)


def test_todays_logger_gives_the_erts_of_what_was_evaluated(tmp_path, erts, erts_by_definition):
    runs = experiment(tmp_path, "finish")
    assert erts(tmp_path, TARGETS) == erts_by_definition(runs, TARGETS)


def test_names_that_look_equal_are_one_algorithm(write, tmp_path):
    for folder, name in (("a", "my \xe9s"), ("b", "my\xa0e\u0301s")):
        write(f"{folder}/f3.info", INDEX.replace("old", name))
        write(f"{folder}/{DATA}", SOLVED + FAILED.replace("\n9 ", f"\n{ord(folder)} "))
    assert list(read_source(tmp_path)["algorithm"]) == ["my \xe9s"] * 4


def test_a_killed_experiment_yields_what_it_has_with_a_warning(
    tmp_path, optscout, erts_by_definition
):
    runs = experiment(tmp_path, "die")
    done = optscout("ert", tmp_path, "--target=10", "--json")
    [row] = json.loads(done.stdout)
    assert "warning:" in done.stderr
    assert row["runs"] >= 3
    assert [row["ert"]] == erts_by_definition(runs[: row["runs"]], [10])


def test_a_failed_run_of_2009_is_as_long_as_its_index_says(write, tmp_path, erts):
    write("f3.info", INDEX.replace("\n", "\r\n"))
    write(DATA, (SOLVED + FAILED).replace("\n", "\r\n"))
    for stray in ("f3.info~", "f3.info:Zone.Identifier", "._f3.info"):
        write(stray, INDEX)
    assert erts(tmp_path, [10, 1e-8]) == [(40 + 9) / 2, 40 + 100]
    assert read_source(tmp_path)["repetition"].tolist() == [1, 2]


def test_a_restart_may_begin_in_the_middle_of_a_line(write, tmp_path, erts):
    write("f3.info", f"{HEADER}{DATA}, 1:45|-9.0e-009{HEADER}{DATA}, 2:100|3.0e+000")
    write(DATA, SOLVED + FAILED)
    assert erts(tmp_path, [1e-8]) == [140]


@pytest.mark.parametrize(
    ("items", "data", "ert", "warning"),
    [
        ("1:45|-9e-9, 2", SOLVED + FAILED, 40 + 9, "interrupted"),
        ("1:45|-9e-9, 2:100|3e0", SOLVED, 40, "only the index"),
        ("1:45|-9e-9", SOLVED + FAILED, 40, "only the data file"),
        ("2:45|-9e-9", FAILED + SOLVED, 40, "only the data file"),
        ("1:100|3e0, 2:45|-9e-9", SOLVED, 40, "only the index"),
        ("1:45|-9e-9, 2:100|3e0", SOLVED + FAILED + "12 +1.0e-009 +1", 140, "unfinished lines"),
    ],
    ids=["unfinished", "no block", "no item", "no first item", "no first block", "cut line"],
)
def test_disagreeing_files_never_lend_a_run_anothers_length(
    items, data, ert, warning, write, tmp_path, erts
):
    write("f3.info", f"{HEADER}{DATA}, {items}")
    write(DATA, data)
    with pytest.warns(DataWarning) as caught:
        assert erts(tmp_path, [1e-8]) == [ert]
    assert any(warning in str(one.message) for one in caught)


def test_an_index_that_was_never_written_is_noticed(write, tmp_path, erts):
    write("f3.info", INDEX)
    write(DATA, SOLVED + FAILED)
    write("f4.info", "")
    write("data_f4/exp_f4_DIM2.dat", SOLVED)
    with pytest.warns(DataWarning, match="no index lists.*f4_DIM2"):
        assert erts(tmp_path, [1e-8]) == [140]


def test_batches_are_pooled_but_copies_are_not(write, tmp_path, erts):
    write("a/f3.info", INDEX)
    write(f"a/{DATA}", SOLVED + FAILED)
    write("b/f3.info", f"{HEADER}{DATA}, 2:60|3.0e+000")
    write(f"b/{DATA}", FAILED)
    shutil.copytree(tmp_path / "a", tmp_path / "a copy")
    with pytest.warns(DataWarning, match="copies"):
        assert erts(tmp_path, [1e-8]) == [40 + 100 + 2 * 60]  # Instances weigh the same.


def test_nameless_rivals_take_their_folders_names(write, tmp_path):
    for folder in ("first", "second"):
        write(f"{folder}/f3.info", INDEX.replace("'old'", "'PUT ALGORITHM NAME'"))
        write(f"{folder}/{DATA}", SOLVED + FAILED)
    with pytest.warns(DataWarning, match="without a name"):
        assert set(read_source(tmp_path)["algorithm"]) == {"first", "second"}


def test_constraint_evaluations_count_as_in_cocopp(write, tmp_path, erts):
    write("f3.info", f"suite = 'bbob-constrained', {HEADER}{DATA}, 1:40|1e-9, 2:20|3e0")
    block = "% f evaluations | g evaluations | best noise-free fitness - Fopt\n"
    write(DATA, f"{block}40 7 1e-9 0\n{block}9 2 3.0 0\n")
    write(DATA.replace(".dat", ".tdat"), f"{block}40 7 1e-9 0\n{block}20 30 3.0 0\n")
    assert erts(tmp_path, [1e-8]) == [47 + 50]


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (INDEX, "data file is missing"),
        ("suite = 'bbob-biobj', algorithm = 'a', indicator = 'hyp'\n", "multi-objective"),
        ("something else", "holds no COCO or IOHprofiler runs"),
    ],
)
def test_unusable_folders_are_refused_with_the_cause(index, cause, write, tmp_path):
    write("f3.info", index)
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path)


def test_values_that_are_not_finite_are_no_improvement(write, tmp_path):
    write("f3.info", f"{HEADER}{DATA}, 1:9|2e0")
    write(DATA, BLOCK + "1 nan nan 0\n2 inf inf 0\n5 2.0 2.0 0\n")
    run = read_source(tmp_path).iloc[0]
    np.testing.assert_array_equal([run["trace_evaluations"], run["trace_values"]], [[5], [2]])


def log(write, folder, instances, name="ALG", function=3):
    """One solved run on each instance."""
    items = ", ".join(f"{instance}:45|-9e-9" for instance in instances)
    header = HEADER.replace("old", name).replace("funcId = 3", f"funcId = {function}")
    write(f"logs/{folder}/f3.info", f"{header}{DATA}, {items}")
    return write(f"logs/{folder}/{DATA}", SOLVED * len(instances))


@pytest.mark.parametrize(
    ("folders", "runs"),
    [
        ({"ALG": [1, 2], "ALG-001": [3]}, {"logs": 3}),
        ({"x_batch001of2": [1, 2], "x_batch002of2": [2, 3]}, {"logs": 4}),
        ({"a/mon": [1], "a/tue": [2], "b/mon": [1], "b/tue": [2]}, {"a": 2, "b": 2}),
        ({"a_batch1of2": [1], "a_batch2of2": [2], "b_batch1of1": [1, 2]}, {"a": 2, "b": 2}),
        ({"a": [1, 2], "b": [2, 3]}, {"a": 2, "b": 2}),
        ({"a/out": [1], "b/out": [1]}, {"a/out": 1, "b/out": 1}),
    ],
)
def test_unnamed_batches_are_one_algorithm_and_unnamed_rivals_two(folders, runs, write, tmp_path):
    for folder, instances in folders.items():
        log(write, folder, instances)
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = read_source(tmp_path / "logs")
    assert found["algorithm"].value_counts().to_dict() == runs
    assert bool(caught) == ("x_batch001of2" not in folders)  # Only these say what they are.


def test_unnamed_batches_stay_together_beside_a_named_rival(write, tmp_path):
    log(write, "mine/1", [1])
    log(write, "mine/2", [1], function=4)
    log(write, "theirs", [1], name="BFGS")
    with pytest.warns(DataWarning, match="without a name.*'mine'"):
        found = read_source(tmp_path / "logs")
    assert found["algorithm"].value_counts().to_dict() == {"mine": 2, "BFGS": 1}


def test_values_at_a_budget_are_those_that_were_seen(tmp_path):
    """On a slow descent few steps cross a target, so the `.dat` file alone lags behind."""
    gaps = np.minimum.accumulate(experiment(tmp_path, "descend"), axis=1)
    runs = read_source(tmp_path, at_budgets=True)
    for budget in (10, 20, 100, 200):
        expected = pytest.approx(gaps[:, budget - 1], rel=1e-8)
        assert gaps_at(runs, np.full(4, budget)) == expected

    for timed in tmp_path.rglob("*.tdat"):
        timed.unlink()
    with pytest.warns(DataWarning, match="too high"):
        assert (
            gaps_at(read_source(tmp_path, at_budgets=True), np.full(4, 200)) > gaps[:, 199]
        ).any()


def test_a_run_never_gets_anothers_timed_rows(write, tmp_path):
    write("f3.info", INDEX)
    write(DATA, SOLVED + FAILED)
    write(DATA.replace(".dat", ".tdat"), FAILED + "20 2.5 2.5 0\n")
    assert gaps_at(read_source(tmp_path), np.full(2, 20)).tolist() == [50, 2.5]


def test_sbox_cost_is_bbob_boxed(write, tmp_path):
    write("f1.info", "suite = 'sbox-cost', funcId = 1, DIM = 2, algId = 'a'\n%\nf1.dat, 1:9|0\n")
    write("f1.dat", "%\n1 9 9 0\n9 1e-9 1e-9 0\n")
    assert read_source(tmp_path)["suite"].tolist() == ["bbob-boxed"]

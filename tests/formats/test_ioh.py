import json

import ioh
import numpy as np
import pytest

from optscout.errors import DataWarning
from optscout.formats.sources import read_source
from optscout.performance.runs import gaps_at
from optscout.study.sources import ert_of

pytestmark = pytest.mark.filterwarnings("error::optscout.errors.DataWarning")

TARGETS = [10, 1, 0.1, 0.01, 1e-8]


def search(folder, name="RS", *, bits=False, **options):
    """Log three runs of random search with the ioh package, and return all that each saw."""
    rng, runs = np.random.default_rng(1), []
    logger = ioh.logger.Analyzer(root=str(folder), algorithm_name=name, **options)
    for instance in (1, 1, 1) if bits else (1, 2, 2):
        kind = ioh.ProblemClass.PBO if bits else ioh.ProblemClass.BBOB
        problem = ioh.get_problem(1, instance, 12 if bits else 2, kind)
        problem.attach_logger(logger)
        points = rng.integers(0, 2, (50, 12)) if bits else rng.uniform(-5, 5, (300, 2))
        runs.append([problem(x.tolist()) - (0 if bits else problem.optimum.y) for x in points])
        problem.reset()
        problem.detach_logger()
    logger.close()
    return runs


@pytest.mark.parametrize(
    "options",
    [{}, {"store_positions": True}, {"triggers": [ioh.logger.trigger.ALWAYS]}],
    ids=["improvements", "positions", "every evaluation"],
)
def test_the_ioh_package_gives_the_erts_of_what_was_evaluated(
    options, tmp_path, erts, erts_by_definition
):
    runs = search(tmp_path, **options)
    twice = [runs[0], *runs]  # Instance 1 weighs as much as the two runs of instance 2.
    assert erts(tmp_path, TARGETS) == erts_by_definition(twice, TARGETS)
    found = read_source(tmp_path)[["suite", "function", "dimension", "instance", "evaluations"]]
    assert found.to_numpy().tolist() == [["bbob", "1", 2, i, 300] for i in (1, 2, 2)]


def test_a_maximised_problem_is_measured_from_the_best_value_seen(tmp_path, erts_by_definition):
    values = np.array(search(tmp_path, bits=True))
    with pytest.warns(DataWarning, match="give no optimum"):
        table = ert_of([str(tmp_path)], [2, 0], allow_incomplete=False)
    assert table["ert"].tolist() == erts_by_definition(values.max() - values, [2, 0])


@pytest.mark.parametrize("name", ["<b>", "=1+1", "(1+1)_ES", 'the "best" one', "μ,λ"])
def test_names_are_kept_even_where_the_logger_writes_invalid_json(name, tmp_path):
    search(tmp_path, name)
    assert set(read_source(tmp_path)["algorithm"]) == {name}


@pytest.mark.parametrize("kept", [0, 200], ids=["absent", "cut short"])
def test_runs_outlive_their_json(kept, tmp_path, erts, erts_by_definition):
    runs = search(tmp_path)
    [index] = tmp_path.rglob("*.json")
    index.write_bytes(index.read_bytes()[:kept])
    if not kept:
        index.unlink()
    with pytest.warns(DataWarning, match="JSON"):
        assert erts(tmp_path, TARGETS) == erts_by_definition(runs, TARGETS)


def test_a_run_that_the_json_lacks_counts_up_to_its_last_row(tmp_path, erts, erts_by_definition):
    runs = search(tmp_path)
    [data] = tmp_path.rglob("*.dat")
    data.write_text(data.read_text() + "evaluations raw_y\n1 50.0\n3 20.0\n4 0.")
    weighted = [runs[0], *runs, *[[50, 50, 20]] * 2]  # Each instance weighs two runs.
    with pytest.warns(DataWarning, match="interrupted|unfinished"):
        assert erts(tmp_path, TARGETS) == erts_by_definition(weighted, TARGETS)


def test_old_logs_maximise_and_may_name_their_functions(write, tmp_path):
    write("IOHprofiler_fknap.info", "funcId = knap, DIM = 9, algId = 'EA'\n%\nk.dat, 1:50|8e0")
    write("k.dat", '"function evaluation" "current f(x)" "best-so-far f(x)"\n1 3 3\n7 8 8\n')
    run = read_source(tmp_path).iloc[0]
    assert (run["suite"], run["function"], run["evaluations"]) == ("ioh", "knap", 50)
    assert run["trace_values"].tolist() == [-3, -8]


def test_rivals_get_the_same_targets_in_one_source_or_two(write, tmp_path):
    for name, best in (("good", 9), ("poor", 8)):
        write(f"{name}/k.info", f"funcId = knap, DIM = 9, algId = '{name}'\n%\nk.dat, 1:50|{best}")
        write(f"{name}/k.dat", f'"function evaluation" "f" "best"\n1 3 3\n7 {best} {best}\n')
    for sources in ([tmp_path], [tmp_path / "good", tmp_path / "poor"]):
        with pytest.warns(DataWarning, match="give no optimum"):
            table = ert_of(list(map(str, sources)), [0.5], allow_incomplete=False)
        assert table.set_index("algorithm")["ert"].to_dict() == {"good": 7, "poor": np.inf}


def test_values_at_a_budget_are_those_that_were_seen(tmp_path):
    best = np.minimum.accumulate(search(tmp_path), axis=1)
    runs = read_source(tmp_path, at_budgets=True)
    for budget in (1, 17, 300):
        assert gaps_at(runs, np.full(3, budget)) == pytest.approx(best[:, budget - 1], abs=1e-9)


@pytest.mark.parametrize("typed", ["bbob.", "ＢＢＯＢ", " 'BBOB'; ", "bbob\u200b", "ｂｂｏｂ。"])
def test_a_suite_is_read_however_it_was_typed(typed, tmp_path):
    search(tmp_path)
    clean = read_source(tmp_path)[["suite", "optimum"]]
    (index,) = tmp_path.rglob("*.json")
    edited = json.loads(index.read_text()) | {"suite": typed}
    index.write_text(json.dumps(edited, ensure_ascii=False), encoding="utf-8")
    assert read_source(tmp_path)[["suite", "optimum"]].equals(clean)

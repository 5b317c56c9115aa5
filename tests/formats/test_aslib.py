from dataclasses import asdict, replace

import arff
import numpy as np
import pytest

from optscout.errors import DataWarning, InputError
from optscout.formats.aslib import read_scenario
from optscout.formats.aslib_export import write_scenario

pytestmark = pytest.mark.filterwarnings("error::optscout.errors.DataWarning")

KEYS = "@RELATION r\n@ATTRIBUTE instance_id STRING\n@ATTRIBUTE\trepetition NUMERIC\n"
FILES = {
    "description.txt": """scenario_id: toy
performance_measures: runtime
maximize: false
performance_type: [runtime]
algorithm_cutoff_time: 100
algorithm_cutoff_memory: '?'
default_steps: [second]
feature_steps:
  first: {provides: [on]}
  second: {provides: size, requires: first}
  dear: {provides: [probe]}
""",
    "algorithm_runs.arff": KEYS
    + """@ATTRIBUTE algorithm STRING
@ATTRIBUTE runtime NUMERIC
@ATTRIBUTE runstatus {ok, timeout, crash}
@DATA
'p, 1',1,a,0,ok
'p, 1',1,b,100,timeout
q,1,a,2,crash
q,1,b,10,ok
q,2,b,20,ok
%
""",
    "feature_values.arff": KEYS
    + "@ATTRIBUTE on NUMERIC\n@ATTRIBUTE size NUMERIC\n@ATTRIBUTE probe NUMERIC\n"
    + "@DATA\nq,1,3,?,9\n'p, 1',1,1,2,9\n",
    "feature_costs.arff": KEYS
    + "@ATTRIBUTE first NUMERIC\n@ATTRIBUTE second NUMERIC\n@ATTRIBUTE dear NUMERIC\n"
    + "@DATA\n'p, 1',1,1,2,50\nq,1,4,?,50\n",
    "cv.arff": KEYS + "@ATTRIBUTE fold NUMERIC\n@DATA\nq,1,1\n'p, 1',1,2\n",
}


@pytest.fixture
def read(write, tmp_path):
    """Reads the toy scenario, after replacing pieces of its text."""

    def read(*changes):
        for name, text in FILES.items():
            for old, new in changes:
                text = text.replace(old, new)
            write(f"toy/{name}", text.replace("\n", "\r\n"))
        return read_scenario(tmp_path / "toy")

    return read


def test_runtimes_become_par10_and_only_default_features_are_used_and_charged(read):
    scenario = read()
    assert (scenario.instances, scenario.algorithms) == (("p, 1", "q"), ("a", "b"))
    assert scenario.costs.tolist() == [[0, 1000], [1000, 15]]
    assert scenario.feature_names == ("on", "size")
    np.testing.assert_array_equal(scenario.features, [[1, 2], [3, np.nan]])
    assert scenario.feature_costs.tolist() == [3, 4]
    assert scenario.folds.tolist() == [[2, 1]]


@pytest.mark.parametrize("measure", ["ERT", "relERT", "n_evals"])
def test_evaluation_counts_never_get_par10(measure, read):
    with pytest.warns(DataWarning, match="1 failed runs count as the worst"):
        scenario = read(("s: runtime", f"s: {measure}"), ("E runtime", f"E {measure}"))
    assert scenario.cutoff is None
    assert scenario.costs.tolist() == [[0, 100], [20, 15]]


def test_a_quality_is_negated_if_maximised_and_pays_no_seconds(read):
    scenario = read(("[runtime]", "solution_quality"), ("false", "true"))
    assert scenario.costs.tolist() == [[0, -100], [-2, -15]]
    assert not scenario.feature_costs.any()


def test_each_repeated_run_is_kept_and_one_past_the_cutoff_is_a_timeout(read):
    scenario = read(("q,2,b,20,ok", "q,2,b,101,ok"))
    np.testing.assert_array_equal(scenario.repeats[1], [[1000, np.nan], [10, 1000]])
    assert scenario.costs[1].tolist() == [1000, 505]


def test_a_missing_run_is_a_timeout(read):
    with pytest.warns(DataWarning, match="1 runs are missing"):
        assert read(("'p, 1',1,a,0,ok\n", "")).costs[0, 0] == 1000


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("maximize: false\n", ""), "does not give maximize"),
        (("[second]", "[second"), "not valid YAML"),
        (("[second]", "[secnod]"), "did you mean 'second'"),
        (("E runtime", "E seconds"), "no attribute 'runtime'"),
        (("q,2,b", "q,1,b"), "two different rows"),
        (("q,1,b,10,ok", "q,1,b"), "not valid ARFF"),
        (("q,1,1\n", ""), "no fold to 'q'"),
    ],
)
def test_a_faulty_scenario_is_refused_with_the_cause(change, cause, read):
    with pytest.raises(InputError, match=cause):
        read(change)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"algorithms": ("=1+1", "(1+1)_ES"), "instances": ("<b>", "it's {50%}, \\ ?")},
        {"groups": ("f 1", "2")},
        {"algorithms": ("?", "1.0"), "feature_names": ("no", "a b")},
        {"measure": "ert", "cutoff": None, "folds": None},
        {"measure": "accuracy", "cutoff": None, "maximize": True, "feature_costs": np.zeros(2)},
    ],
)
def test_an_export_reads_back_equal(changes, read, tmp_path):
    scenario = replace(read(), **changes)
    write_scenario(scenario, tmp_path / "out")
    back = read_scenario(tmp_path / "out")  # It has the default features alone, as one step.
    np.testing.assert_array_equal(back.table, scenario.features)
    np.testing.assert_equal(*(asdict(replace(s, steps=(), crashes=None)) for s in (back, scenario)))


def test_an_export_records_timeouts_as_aslib_does(read, tmp_path):
    write_scenario(read(), tmp_path / "out")
    runs = arff.loads((tmp_path / "out" / "algorithm_runs.arff").read_text())["data"]
    assert runs[:2] == [["p, 1", 1, "a", 0, "ok"], ["p, 1", 1, "b", 100, "timeout"]]


def test_an_export_without_a_cutoff_marks_failures_and_keeps_their_penalty(read, tmp_path):
    scenario = replace(read(), measure="ert", cutoff=None, failed=np.eye(2, dtype=bool)[::-1])
    write_scenario(scenario, tmp_path / "out")
    runs = arff.loads((tmp_path / "out" / "algorithm_runs.arff").read_text())["data"]
    assert [run[3:] for run in runs[:3]] == [[0, "ok"], [1000, "timeout"], [1000, "timeout"]]
    np.testing.assert_array_equal(read_scenario(tmp_path / "out").costs, scenario.costs)


@pytest.mark.parametrize(
    "change",
    [
        ("NUMERIC\n", "NUMERIC % it's in {seconds}\n"),
        ("NUMERIC\n", "numeric% glued\n"),
        ("crash}", "crash}\t% status"),
        ("@RELATION r", "@RELATION r % toy"),
        ("@DATA", "@DATA % rows"),
        ("a,0,ok", "a,0,ok % fast, isn't it"),
        ("1,3,?,9", "1,3,?,9% last"),
    ],
)
def test_a_comment_may_follow_any_line(read, change):
    np.testing.assert_equal(asdict(read(change)), asdict(read()))


def test_a_percent_sign_in_a_name_is_no_comment(read):
    assert set(read(("p, 1", "p % 1"), ("q,1", "q%20,1"), ("q,2", "q%20,2")).instances) == {
        "p % 1",
        "q%20",
    }

import pandas as pd
import pytest

import optscout
from optscout.errors import DataWarning, InputError
from optscout.formats.sources import read_source
from optscout.study.export import export_study
from optscout.study.sources import as_shown, ert_of

# The optimum of BBOB's f1 in its first instance is 79.48. Run a hits at 30, and b fails after 100.
TRACES = """function,dimension,instance,run,evaluation,value
f1,2,1,a,1,90.5
f1,2,1,b,100,85.5
f1,2,1,a,30,79.4801
f1,2,1,b,1,80.5
f1,2,1,a,31,nan
"""


def sphere(x):
    return x @ x + 3


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "mine.csv").write_text(text)
        return tmp_path / "mine.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [TRACES, TRACES.replace("value", "Gap").replace("79.4801", "1e-4")],
    ids=["value", "gap"],
)
def test_the_ert_of_traces(saved, text):
    (row,) = as_shown(ert_of([str(saved(text))], [1e-3], allow_incomplete=False)).to_dict("records")
    assert (row["algorithm"], row["function"], row["ert"], row["runs"]) == ("mine", 1, 130, 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("run,", "note,", "line 5: repeats the run and evaluation"),
        ("instance", "note", "depends on its instance"),
        ("79.4801", "1e-4", "call their column `gap`"),
        ("f1", "f25", "no bbob function 25"),
        (",30,", ",-3,", "line 4.*whole number"),
        ("value", "y", "value or gap"),
    ],
)
def test_traces_that_cannot_be_right(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        read_source(saved(TRACES.replace(old, new)))


def test_runs_without_an_end_are_pointed_out(saved):
    with pytest.warns(DataWarning, match="every row is an improvement"):
        runs = read_source(saved("function,dimension,evaluation,gap\n1,2,0,5\n1,2,9,1\n"))
    assert runs["trace_evaluations"][0].tolist() == [1, 10]


def test_exported_traces_come_back_the_same_also_without_their_optima(tmp_path):
    own = {"objective": sphere, "bounds": [[-5, 5]] * 2, "optimum": 3, "start": 4}
    study = {
        "problems": {"functions": [1, 24], "dimensions": 2, "instances": "1-2"},
        "own_problems": own | {"relative_targets": True},
        "budget_per_dimension": 20,
        "optimizers": "bfgs",
    }
    quiet = {"workers": 0, "report": False, "track": False}
    first = optscout.run(study, tmp_path / "w", **quiet)
    export_study(first._workspace, "csv", tmp_path / "out", allow_incomplete=False)
    whole = tmp_path / "out" / "improvements.csv"
    table = pd.read_csv(whole, dtype=str).drop(columns=["suite", "optimum", "start_value"])
    table.to_csv(tmp_path / "bare.csv", index=False)
    study["data"] = [{"path": p, "label": p.stem} for p in (whole, tmp_path / "bare.csv")]
    ert = optscout.run(study, tmp_path / "w", **quiet).ert([1e-1, 1e-3]).set_index("algorithm")
    for name in ("improvements", "bare"):
        assert ert.loc[name].to_numpy().tolist() == ert.loc["bfgs"].to_numpy().tolist()

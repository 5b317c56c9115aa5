"""`optscout.run`, `optscout.load` and `Results`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import optscout
from optscout import InputError, OptscoutError

CELL = """
DRAWS = 300
def search(f, rng):
    f.batch(rng.uniform(f.lower, f.upper, (DRAWS, f.dimension)))
"""
HOSTILE = "<img src=x onerror=alert(1)>"
SMALL = {"optimizers": "ls-step", "problems": {"functions": 1, "dimensions": 2}}


def study(search):
    return {
        "name": HOSTILE,
        "target": np.float64(0.1),
        "budget_per_dimension": 200,
        "optimizers": (search, "bfgs", "ls-step"),
        "problems": {
            "functions": np.array([1, 2, 5, 8]),
            "dimensions": 2,
            "instances": range(1, 3),
        },
        "features": {"groups": "ela_distr", "points_per_dimension": 10},
        "selector": {"plan": False, "exponents": [0]},
    }


@pytest.fixture(scope="module")
def workspace(notebook, tmp_path_factory):
    from optscout.study.executor import InlineExecutor
    from optscout.study.loading import study_of
    from optscout_jobs.coordinator import Options, open_study, run_study

    folder = tmp_path_factory.mktemp("workspace")
    opened = open_study(study_of(study(notebook(CELL)["search"])), str(folder))
    run_study(*opened, InlineExecutor(), Options(report=False, track=False))
    return folder


def test_results_hold_what_the_workspace_and_the_commands_do(workspace, cli, no_figures):
    results = optscout.load(workspace)
    assert sorted(results.runs["key"]) == sorted(pd.read_parquet(workspace / "runs")["key"])
    assert results.runs.groupby("algorithm").size().to_dict() == dict.fromkeys(
        ["search", "bfgs", "ls-step"], 8
    )
    printed = json.loads(cli("ert", workspace, "--json", "--target", 1, "--target", 1e-4))
    expected = pd.DataFrame(printed).fillna(np.inf)
    pd.testing.assert_frame_equal(results.ert([1, 1e-4]), expected, check_dtype=False)

    ert = results.ert().pivot_table("ert", "function", "algorithm")[results.costs.columns]
    relative = ert.div(ert.min(axis=1), axis=0).to_numpy()
    solved = np.isfinite(relative)
    np.testing.assert_allclose(results.costs.to_numpy()[solved], relative[solved])

    assert len(results.features) == len(results.picks) == 8
    assert set(results.picks["pick"]) <= set(results.costs.columns)
    assert len(results.selector.predict(results.features)) == 8
    assert cli("report", workspace).splitlines()[:-2] == results.verdict
    assert results.report() == workspace / "report" / "report.html"


def test_a_notebook_shows_the_verdict_a_table_a_figure_and_a_link(
    workspace, no_figures, monkeypatch
):
    results = optscout.load(workspace)
    assert results.verdict[0] in repr(results)
    results.report()
    monkeypatch.chdir(workspace)
    html = results._repr_html_()
    assert "&lt;img src=x" in html
    assert "<td>ls-step</td>" in html
    assert html.count("<img") == html.count('<img src="data:image/png') == 1
    assert '<a href="report/report.html"' in html


def test_older_results_leave_a_newer_report_alone(tmp_path, unreported, no_figures):
    old = optscout.run(SMALL, tmp_path, workers=0)
    page = optscout.run(SMALL | {"optimizers": "bfgs"}, tmp_path, workers=0).report()
    newer = page.read_text()
    assert "ls-step reaches" in old.report().read_text()
    assert page.read_text() == newer
    assert "<a href" not in old._repr_html_()


def test_another_process_loads_it_without_the_function_or_ray_or_mlflow(workspace):
    program = (
        "import sys, optscout; results = optscout.load(sys.argv[1]);"
        "print(len(results.runs), results.verdict[0], {'ray', 'mlflow'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, workspace], text=True)
    assert printed == f"24 {optscout.load(workspace).verdict[0]} set()\n"
    stored = [path for path in workspace.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"cloudpickle" in path.read_bytes()]


def test_an_edit_reruns_that_functions_runs_alone(notebook, unreported, tmp_path):
    def run(cell):
        entries = [notebook(cell)["search"], "ls-step"]
        results = optscout.run(SMALL | {"optimizers": entries}, tmp_path, workers=0)
        return results.runs.set_index("algorithm")[["invocation", "evaluations"]]

    first, again, edited = run(CELL), run("\n" + CELL), run(CELL.replace("300", "30"))
    pd.testing.assert_frame_equal(again, first)
    assert edited.loc["ls-step"].equals(first.loc["ls-step"])
    assert (first["evaluations"]["search"], edited["evaluations"]["search"]) == (300, 30)


def test_a_study_without_a_selector_or_a_solved_problem(unreported, tmp_path):
    own = {"objective": lambda x: 1.0, "bounds": np.array([[0, 1]] * 2), "optimum": 0}
    study = {"optimizers": "bfgs", "budget_per_dimension": 5, "own_problems": own}
    results = optscout.run(study, tmp_path, workers=0)
    assert results.selector is None
    assert [len(each) for each in (results.costs, results.picks, results.features)] == [0, 0, 0]
    assert results.ert()[["function", "ert"]].to_numpy().tolist() == [["<lambda>", np.inf]]


def test_a_failure_is_raised_from_its_cause_and_the_rest_is_kept(unreported, tmp_path):
    with pytest.raises(OptscoutError, match="ZeroDivisionError") as raised:
        optscout.run(SMALL | {"optimizers": [lambda f, rng: 1 / 0, "bfgs"]}, tmp_path, workers=0)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    results = optscout.load(tmp_path)
    assert results.runs["algorithm"].tolist() == ["bfgs"]
    assert "1 of 2 runs are missing" in repr(results)
    with pytest.raises(OptscoutError, match="allow_incomplete"):
        results.ert()
    assert len(optscout.load(tmp_path, allow_incomplete=True).ert()) == 1


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        (SMALL, {"workers": -1}, "workers must be"),
        (SMALL, {"workers": 1.5}, "workers must be"),
        (SMALL, {"workers": 0, "address": "auto"}, "takes no address"),
        (print, {}, "a name, a path or a mapping"),
        (SMALL | {"taget": 1}, {}, "did you mean 'target'"),
        (SMALL | {"optimizers": lambda f: 0}, {}, r"optimizers.0: cannot be called as <lambda>\("),
        (SMALL | {"optimizers": [lambda f, rng: 0] * 2}, {}, "its own `label`"),
        (SMALL | {"optimizers": "<python>:search"}, {}, "was a function in memory"),
        (SMALL | {"problems": {"dimensions": range(10**12)}}, {}, "past the limit"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(study, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        optscout.run(study, tmp_path / "workspace", **options)
    assert not list(tmp_path.iterdir())


def test_a_report_deletes_only_its_own_files(tmp_path, unreported, no_figures):
    study = {"optimizers": ["bfgs"], "problems": {"functions": 1, "dimensions": 2}}
    folder = optscout.run(study, tmp_path, workers=0).report().parent
    (folder / "figures" / "mine.pdf").write_text("mine")
    optscout.run(
        study | {"problems": {"functions": 1, "dimensions": 3}}, tmp_path, workers=0
    ).report()
    assert (folder / "figures" / "mine.pdf").exists()
    assert [path.name for path in folder.glob("tables/ert-*.csv")] == ["ert-bbob-3d.csv"]

"""Studies of the real problems, and of users' problems with relative targets."""

import sys

import numpy as np
import pytest

import optscout
from optscout.errors import InputError
from optscout.problems.real import constrained
from optscout.problems.real.sources import source
from optscout.problems.real.suite import references
from optscout.report import data_profiles
from optscout.report.view import View
from optscout.study.analysis import Analysis
from optscout.study.loading import load_study
from optscout.study.plan import Plan
from optscout.tracking.children import child

STUDY = """
precision = 1e-7
budget_per_dimension = 100
optimizers = [
  "slsqp",
  { name = "nelder-mead", budget_per_dimension = 25 },
  { name = "bfgs", instances = 1 },
]

[problems]
suite = "CUTEst"
functions = ["rat42ls", "Hatfldb", "DANIWOODLS"]
instances = "1-2"
"""
OWN = """
optimizers = ["nelder-mead"]
precision = 1e-4
[[own_problems]]
objective = "own.py:bowl"
bounds = [-5, 5]
dimensions = [2]
optimum = 3
"""
RELATIVE = ("own_problems.start=[3, 4]", "own_problems.relative_targets=true")


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "own.py").write_text("def bowl(x):\n    return 3 + 1e6 * (x @ x)\n")
        (tmp_path / "study.toml").write_text(text)
        return str(tmp_path / "study.toml")

    return save


@pytest.fixture
def cutest():
    pytest.importorskip("optiprofiler")


def stored(done):
    return done.workspace.read("runs", [unit.key for unit in done.plan.runs()]).to_pylist()


def picked(saved, keys):
    study = load_study(saved(f'optimizers = ["bfgs"]\n[problems]\n{keys}'), []).study
    return {(each.function, each.dimension) for each in Plan(study, "", {}).problems}


def test_functions_are_picked_by_name_dimension_split_and_ruggedness(saved):
    assert picked(saved, 'suite = "cutest"\nfunctions = "mccormck-50"') == {("MCCORMCK-50", 50)}
    large = picked(saved, 'suite = "more-wild"\ndimensions = "50-100"')
    assert large == {("brown_almost_linear_medium", 100)}
    training = 'suite = "cec2011"\nsplit = "Training"\n'
    assert picked(saved, training + "rugged = true") == {("2", 30), ("5", 30), ("6", 30)}
    assert picked(saved, training + "rugged = false") == {("3", 1)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('suite = "cutest"\nsplit = "train"', "problems.split: .* did you mean 'training'"),
        ('suite = "cutest"\nfunctions = "rat44ls"', "unknown function .* did you mean 'RAT4"),
        ('suite = "cec2011"\nfunctions = 9', "cec2011 has no function 9; choose from 1, 2, 3"),
        ('suite = "cutest"\ninstances = 101', "cutest has no instance 101; use 1 to 100"),
        ('suite = "cec2011"\ndimensions = 50', "no function of cec2011 matches"),
        ("dimensions = 2\nrugged = false", "`rugged` belong to the suites .*more-wild"),
        ('suite = "bbob"', "problems.dimensions: this key is required"),
    ],
)
def test_a_mistake_is_named(saved, keys, message):
    with pytest.raises(InputError, match=message):
        picked(saved, keys)


def test_a_missing_package_is_named_when_planning(planned, monkeypatch):
    monkeypatch.setitem(sys.modules, "optiprofiler", None)
    with pytest.raises(InputError, match=r"cutest needs optiprofiler: .* extra `real`"):
        planned(STUDY)


def test_one_relative_target_holds_everywhere(cutest, saved, run_inline, tmp_path):
    done = run_inline(saved(STUDY), tmp_path / "workspace")
    results = optscout.load(tmp_path / "workspace")
    rows, hits = stored(done), []
    assert len(rows) == 3 * 5
    for row in rows:
        left = np.array(row["trace_values"]) - row["optimum"]
        fall = row["start_value"] - row["optimum"]
        assert (left[:-1] > 1e-7 * fall).all()
        assert (left[-1] <= 1e-7 * fall) == (row["stop_reason"] == "target")
        assert row["instance"] == 2 or left[0] == fall
        hit = next(iter(np.array(row["trace_evaluations"])[left <= 1e-3 * fall]), None)
        assert child("runs", row, 1e-3).metrics.get("evaluations_to_target") == hit
        if (row["function"], row["instance"]) == ("DANIWOODLS", 1):
            hits.append((row["algorithm"], hit))

    # bfgs ran the first setting alone, so costs compare all three there.
    hits = dict(hits)
    costs = results.costs.loc["cutest", "DANIWOODLS", 2]
    assert costs.to_dict() == pytest.approx({k: v / min(hits.values()) for k, v in hits.items()})
    ert = results.ert().set_index(["algorithm", "function"])["ert"]
    assert ert["bfgs", "DANIWOODLS"] == hits["bfgs"]
    assert "the relative target 0.001" in results.verdict[0]

    *_, table = data_profiles.blocks(View(Analysis(done.workspace, done.invocation).findings()))
    budgets = table.data.groupby("algorithm")["budget"].max()
    assert budgets.to_dict() == {"slsqp": 100, "nelder-mead": 25, "bfgs": 100}
    assert set(table.data["setting"][table.data["algorithm"] == "bfgs"]) == {"Standard start"}


def test_beating_a_stored_value_is_noted(cutest, saved, run_in_process, tmp_path, monkeypatch):
    monkeypatch.setitem(references()["cutest/DANIWOODLS"]["whole"], "best", 10.0)
    done = run_in_process(saved(STUDY), tmp_path / "workspace", "problems.functions=daniwoodls")
    assert any(
        "beat the best known value of 'DANIWOODLS'" in n for n in done.analysis.measured.notes
    )


def test_an_own_problem_may_have_a_start_and_relative_targets(saved, run_inline, tmp_path):
    def run(*overrides):
        done = run_inline(saved(OWN), tmp_path / "workspace", *overrides)
        assert done.counts["executed"] == 1  # Each has a key of its own.
        return stored(done)[0]

    plain, started, relative = run(), run(RELATIVE[0]), run(*RELATIVE)
    assert plain["start_value"] is started["start_value"] is None
    assert started["trace_values"][0] == relative["start_value"] == 3 + 25e6
    assert started["trace_values"][-1] <= 3 + 1e-4
    assert relative["trace_values"][-1] <= 3 + 2500 < relative["trace_values"][-2]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (RELATIVE[1], "`start`, which is missing"),
        ("own_problems.start=[1, 2, 3]", "a number for each coordinate"),
        ("own_problems.start=[1, 6]", "outside `bounds`"),
    ],
)
def test_a_bad_start_is_refused(saved, override, message):
    with pytest.raises(InputError, match=message):
        load_study(saved(OWN), [override])


def test_relative_targets_need_a_start_above_the_optimum(saved, run_inline, tmp_path):
    overrides = ("own_problems.start=0", RELATIVE[1], "execution.attempts=1")
    done = run_inline(saved(OWN), tmp_path / "workspace", *overrides)
    assert "bowl has 3.0 there" in done.failure.traceback


def on_own(folder, objective, optimizers, **keys):
    problem = {"objective": objective, "bounds": [[-3, 3]] * 2, **keys}
    study = {"own_problems": problem, "optimizers": optimizers, "budget_per_dimension": 40}
    return optscout.run(study, folder, workers=0).runs.set_index("algorithm")


@pytest.mark.usefixtures("unreported")
def test_own_problems_may_have_residuals_constraints_or_whole_numbers(tmp_path):
    def valley(x):
        return [10 * (x[1] - x[0] ** 2), 1 - x[0]]

    def in_disc(x):
        return x.sum(), x @ x - 2

    both = ["auto", {"name": "auto", "label": "gauss-newton", "options": {"residuals": True}}]
    runs = on_own(tmp_path / "a", valley, both, returns="residuals", optimum=0)
    assert runs["evaluations"]["gauss-newton"] < runs["evaluations"]["auto"] / 2
    np.testing.assert_allclose(runs["best_x"]["gauss-newton"], 1, atol=1e-3)

    runs = on_own(tmp_path / "b", in_disc, "auto", returns="value-and-constraints")
    assert -2 <= runs["trace_values"]["auto"][-1] < -2 + 1e-6
    with pytest.raises(InputError, match="cma-es cannot take the constraints of in_disc"):
        on_own(tmp_path / "b", in_disc, "cma-es", returns="value-and-constraints")

    runs = on_own(tmp_path / "c", lambda x: abs(x - 1.4).sum(), "auto", integrality=True)
    assert runs["trace_values"]["auto"][-1] == pytest.approx(0.8)
    both = {"integrality": True, "returns": "value-and-constraints"}
    runs = on_own(tmp_path / "d", lambda x: (abs(x - 1.4).sum(), [x[0] - 0.5]), "auto", **both)
    assert runs["trace_values"]["auto"][-1] == pytest.approx(1.8)
    with pytest.raises(InputError, match="needs whole `bounds`"):
        on_own(tmp_path / "c", in_disc, "auto", integrality=True, bounds=[[0, 1.5]])


def test_cutests_constraints_are_s2mpjs_own_and_each_best_point_meets_them():
    pytest.importorskip("optiprofiler")
    for name, stored in constrained.references().items():
        made, formula = constrained.problem(name), source("cutest", name).formula
        best = np.array(stored["x"])
        assert made.function(best) == pytest.approx(made.optimum, rel=1e-9, abs=1e-12), name
        assert made.constraints(best).max() <= 0, name
        x = best + 0.1 * (made.box.start - best)
        theirs, (matrix, low, high) = formula._source, formula.linear
        c = theirs.cx(formula._filled(x)[:, None]).ravel()
        missed = np.maximum(theirs.clower.ravel() - c, c - theirs.cupper.ravel())
        c = np.append(formula.constraints(x), matrix @ x)
        ours = np.maximum(np.append(formula.low, low) - c, c - np.append(formula.high, high))
        np.testing.assert_allclose(np.sort(ours), np.sort(missed), 1e-8, 1e-8, err_msg=name)
    # Hock and Schittkowski's published values.
    published = {"HS71": 17.0140173, "HS113": 24.3062091, "HS43": -44, "HS83": -30665.53867}
    assert {n: constrained.references()[n]["best"] for n in published} == pytest.approx(published)

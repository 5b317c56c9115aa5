"""Outside data in a study, and a study's data in other tools."""

import json

import numpy as np
import pandas as pd
import pytest

from optscout.errors import DataWarning, InputError, OptscoutError
from optscout.formats.aslib import read_scenario
from optscout.formats.coco import write_coco
from optscout.formats.sources import read_source
from optscout.performance.ert import ert_table
from optscout.performance.runs import gaps_at
from optscout.study import history
from optscout.study.export import export_study
from optscout.study.loading import load_study
from optscout.study.measurements import load_measurements, load_runs
from optscout.study.prepare import prepare
from optscout.study.sources import ert_of
from optscout.workspace.workspace import Workspace

NAMES = ["=1+1", "(1+1)_ES", "<b>, 'μ' = 5%"]
TARGETS = [10, 0.1, 1e-3, 1e-8]
KEY = ["algorithm", "function", "dimension", "target"]
PROBLEMS = "[problems]\nfunctions = [1, 3, 8]\ndimensions = [2]\ninstances = '1-3'\n"
STUDY = f"""
budget_per_dimension = 200
repetitions = 2
optimizers = [
    {{ name = "bfgs", label = "{NAMES[0]}" }},
    {{ name = "ls-step", label = "{NAMES[1]}" }},
    {{ name = "ls-fminbnd", label = "{NAMES[2]}" }},
]
{PROBLEMS}
[features]
groups = ["ela_meta"]
"""
TABLE = "algorithm,function,dimension,target,ert\nA,1,2,1e-3,5\nA,2,2,1e-3,6\nB,1,2,1e-3,7\n"

COCOPP = """
import json, sys
import cocopp

targets, rows = json.loads(sys.argv[1]), []
for folder in sys.argv[2:]:
    for data in cocopp.pproc.DataSetList(folder):
        for target, ert in zip(targets, data.detERT(targets)):
            rows.append([data.algId, str(data.funcId), data.dim, target, float(ert)])
print(json.dumps(rows))
"""


@pytest.fixture(scope="module")
def run(run_inline):
    def run(study):
        run_inline(str(study), study.with_suffix(""))
        return study.with_suffix("")

    return run


def erts(source, targets=TARGETS):
    table = ert_of([str(source)], targets, allow_incomplete=False)
    return table.set_index(KEY)["ert"].to_dict()


@pytest.fixture(scope="module")
def workspace(run, tmp_path_factory):
    study = tmp_path_factory.mktemp("export") / "study.toml"
    study.write_text(STUDY, encoding="utf-8")
    return run(study)


@pytest.fixture(scope="module")
def coco(workspace):
    folder = workspace.with_name("coco")
    export_study(Workspace(str(workspace)), "coco", folder, allow_incomplete=False)
    return folder


def test_cocopp_reads_our_export_to_the_same_erts(workspace, coco, with_cocopp):
    # cocopp calls an algorithm by its folder.
    names = dict(zip(["1+1", "(1+1)_ES", "b_μ_5"], NAMES, strict=True))
    rows = with_cocopp(COCOPP, json.dumps(TARGETS), *coco.iterdir())
    theirs = {(names[folder], *key): ert for folder, *key, ert in rows}
    assert theirs == pytest.approx(erts(workspace), rel=1e-12)
    assert set(np.isfinite(list(theirs.values()))) == {True, False}


def test_we_read_our_coco_export_to_the_same_erts(workspace, coco):
    assert erts(coco) == erts(workspace)


def test_our_coco_export_keeps_the_value_at_every_budget(workspace, coco):
    stored = Workspace(str(workspace))
    own, _, _ = load_runs(stored, history.latest(stored).plan(), allow_incomplete=False)
    order = ["algorithm", "function", "instance", "repetition"]
    own, exported = own.sort_values(order), read_source(coco).sort_values(order)
    for budget in (1, 7, 33, 400):
        budgets = np.full(len(own), budget)
        np.testing.assert_array_equal(gaps_at(exported, budgets), gaps_at(own, budgets))


def test_a_stored_import_stands_until_the_study_is_run_again(run, write):
    write("Läufe/f1.info", "funcId = 1, DIM = 2, algId = 'ALG'\n%\nf1.dat, 1:200|3e-1")
    write("Läufe/f1.dat", "%\n1 50 50 0\n40 0.6 0.6 0\n150 0.3 0.3 0\n")
    costs = "[costs]\nmeasure = 'fixed-budget'\nbudget_per_dimension = 50\n"
    study = write("study.toml", f"{PROBLEMS}{costs}[[data]]\npath = 'Läufe'")

    def cost():
        stored = Workspace(str(study.with_suffix("")))
        measured = load_measurements(stored, history.latest(stored).plan(), allow_incomplete=False)
        assert measured.costs.winners == ["Läufe"]
        return measured.costs.reference.item()

    with pytest.warns(DataWarning, match="values at a budget come out too high"):
        run(study)
    write("Läufe/f1.tdat", "%\n1 50 50 0\n100 0.5 0.5 0\n200 0.3 0.3 0\n")
    assert cost() == pytest.approx(0.6)
    run(study)
    assert cost() == pytest.approx(0.5)


def test_accented_names_reach_files_and_come_back(coco, tmp_path):
    [folder] = write_coco(read_source(coco).assign(algorithm="Größe"), tmp_path)
    for index in folder.glob("*.info"):
        index.write_bytes(index.read_bytes().replace("Größe".encode(), b"ALG"))
    assert set(read_source(folder)["algorithm"]) == {folder.name} == {"Größe"}


def test_coco_folders_are_distinct_and_stay_inside(coco, tmp_path):
    names = ["../a", "A", "a?"]
    runs = read_source(coco)
    runs["algorithm"] = runs["algorithm"].map(dict(zip(NAMES, names, strict=True)))
    folders = write_coco(runs, tmp_path / "out")
    assert {folder.parent for folder in folders} == {tmp_path / "out"}
    assert len({folder.name.lower() for folder in folders}) == 3
    assert set(read_source(tmp_path / "out")["algorithm"]) == set(names)


def test_coco_holds_only_its_own_suites(coco, tmp_path):
    runs = read_source(coco)
    with pytest.raises(InputError, match="export to CSV instead"):
        write_coco(runs.assign(suite="own"), tmp_path)
    with pytest.warns(DataWarning, match="18 runs are left out"):
        write_coco(runs.assign(suite=np.where(runs["function"] == "1", "own", "bbob")), tmp_path)


def test_the_aslib_export_holds_the_erts_and_keeps_functions_together(workspace, tmp_path):
    export_study(Workspace(str(workspace)), "aslib", tmp_path, allow_incomplete=False)
    scenario, expected = read_scenario(tmp_path), erts(workspace)
    assert (scenario.algorithms, scenario.measure, scenario.cutoff) == (tuple(NAMES), "ert", None)
    functions = [name.split("_")[1] for name in scenario.instances]
    ert = np.array([[expected[name, f, 2, 1e-3] for name in NAMES] for f in functions])
    solved = np.isfinite(ert)
    np.testing.assert_allclose(scenario.costs[solved], ert[solved])
    assert set(scenario.feature_costs) == {100}
    folds = scenario.folds[0]
    assert len(set(zip(functions, folds, strict=True))) == len(set(folds)) == len(set(functions))


def test_the_csv_export_is_enough_to_recompute_its_erts(workspace, tmp_path):
    export_study(Workspace(str(workspace)), "csv", tmp_path, allow_incomplete=False)
    assert erts(tmp_path / "ert.csv", [1e-3]) == erts(workspace, [1e-3])

    runs, steps, table = (
        pd.read_csv(tmp_path / f"{n}.csv") for n in ("runs", "improvements", "ert")
    )
    assert set(runs["algorithm"]) == {"'=1+1", *NAMES[1:]}
    key = ["algorithm", "function", "instance", "repetition"]
    hits = steps.merge(runs).query("value - optimum <= 1e-3").groupby(key)["evaluation"].min()
    runs = runs.join(hits, on=key)
    cells = runs.assign(spent=runs["evaluation"].fillna(runs["evaluations"])).groupby(key[:2])
    recomputed = cells["spent"].sum() / cells["evaluation"].count()
    assert recomputed.to_dict() == pytest.approx(table.set_index(key[:2])["ert"].to_dict())
    assert len(pd.read_csv(tmp_path / "features.csv")) == 9


def test_a_workspace_keeps_its_own_copy_of_outside_data(run, coco, write, tmp_path):
    table = write("table.csv", TABLE)
    data = f"""
        [[data]]
        path = '{coco}'
        algorithms = ["=1+1"]
        label = "last year"
        [[data]]
        path = "table.csv"
    """
    workspace = run(write("study.toml", PROBLEMS + data))
    table.unlink()

    source = ert_table(read_source(coco), [1e-3]).query("algorithm == '=1+1'")
    expected = {("last year", r.function, 2, 1e-3): r.ert for r in source.itertuples()}
    expected |= {("A", "1", 2, 1e-3): 5, ("B", "1", 2, 1e-3): 7}
    assert erts(workspace, None) == expected
    for copy in (workspace / "imports").iterdir():
        copy.unlink()
    with pytest.raises(OptscoutError, match="missing or damaged"):
        erts(workspace, None)


def test_a_study_may_consist_of_a_table(run, write):
    write("table.csv", TABLE)
    workspace = run(write("study.toml", f"{PROBLEMS}[[data]]\npath = 'table.csv'"))
    assert list(erts(workspace, None).values()) == [5, 7]


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("data.algorithms=C", "unknown algorithm 'C'"),
        ("data.label=both", "needs one algorithm"),
        ("target=0.1", "no ERTs for the target 0.1"),
        ("problems.dimensions=5", "none of the study's problems"),
        ("costs.measure=sp1", "cannot give the measure 'sp1'"),
        ("data.path=absent.tgz", "does not exist"),
    ],
)
def test_unusable_data_is_refused_before_any_work(override, cause, write):
    write("table.csv", TABLE)
    study = write("study.toml", f"{PROBLEMS}[[data]]\npath = 'table.csv'")
    with pytest.raises(InputError, match=rf"data\.0: .*{cause}"):
        prepare(load_study(str(study), [override]))

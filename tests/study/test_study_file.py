import json
import subprocess
import sys
from contextlib import chdir

import pytest

from optscout import InputError
from optscout.study.loading import load_study, shipped_studies
from optscout.study.prepare import prepare

STUDY = """\
target = 1e-2
optimizers = ["bfgs", "ls-step"]

[problems]
functions = "1-4"
dimensions = [2]
instances = [1, 2]

[features]

[selector]
plan = false
"""


def keys(plan):
    return {unit.key for units in (plan.runs(), plan.features()) for unit in units}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("repetitons=2", "unknown key 'repetitons'; did you mean 'repetitions'"),
        ("problems.dimension=2", "problems: unknown key 'dimension'; did you mean 'dimensions'"),
        ('optimizers=["bfgs", "bipop-cmaes"]', "optimizers.1: .* did you mean 'bipop-cma-es'"),
        ("optimizers.bfgs.options.start=2", "optimizers.0: .* did you mean 'starts'"),
        ("problems.functions=[1, 25]", "problems.functions: bbob has no function 25"),
        ("problems.dimensions=60", "problems.dimensions: bbob has no dimension 60"),
        ("problems.instances=0", "problems.instances: should be greater than 0"),
        ("problems.instances=5-1", "problems.instances: .* runs backwards"),
        ("problems.functions=[1, 2, 2]", "problems.functions: '2' is listed twice"),
        ("budget_per_dimension=0", "budget_per_dimension: should be greater than 0"),
        ("budget_per_dimension=true", "budget_per_dimension: expected a number"),
        ("target=nan", "target: should be a finite number"),
        ("precision=1", "precision: runs would stop before"),
        ("problems.functions=1-2", "problems.functions: validating a selector needs at least 3"),
        ("validation.holdouts=instance", "problems.instances: holding out instances needs"),
        ('optimizers=["bfgs"]', "optimizers: a selector needs at least two"),
        ("features.groups=ela_metta", "features.groups: .* did you mean 'ela_meta'"),
        ("selector.model=sklearn.svm:Nothing", "selector: .*Nothing"),
        ("repetitions=1000000", "past the limit of 1,000,000"),
        ("problems.instances=1-2000000000", "past the limit of 1,000,000"),
        ("data.path=absent.csv", "data.0: .*absent.csv"),
        ("target", "expected KEY=VALUE"),
    ],
)
def test_a_mistake_is_refused_with_its_key(planned, override, message):
    with pytest.raises(InputError, match=message):
        planned(STUDY, override)


@pytest.mark.parametrize(
    "saved",
    [
        STUDY.encode("utf-8-sig"),
        STUDY.replace("\n", "\r\n"),
        STUDY.replace("\n", "  \n\n"),
        STUDY.upper().replace("FALSE", "false"),
        STUDY.replace('"1-4"', '["f1", "f02", "3–4"]').replace("[2]", "2"),
    ],
    ids=["byte-order mark", "CRLF", "blank lines", "capitals", "other spellings"],
)
def test_a_file_as_people_save_it_plans_the_same_work(planned, saved):
    assert keys(planned(saved)) == keys(planned(STUDY))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (STUDY.encode("utf-16"), "not UTF-8"),
        ("My study\n" + STUDY, "not valid TOML.*line 1"),
        ("", "problems: the study names none"),
        (STUDY + "#" * 1_000_000, "limit of 1,000,000 bytes"),
    ],
    ids=["UTF-16", "title", "empty", "huge"],
)
def test_an_unreadable_file_is_refused_with_the_cause(planned, saved, message):
    with pytest.raises(InputError, match=message):
        planned(saved)


def test_an_extension_keeps_the_old_units_and_a_new_budget_replaces_only_its_own(planned):
    before = planned(STUDY)
    for more in (
        "repetitions=2",
        "problems.instances=1-3",
        "problems.dimensions=[2, 3]",
        'optimizers=["cma-es", "ls-step", "bfgs"]',
    ):
        assert keys(before) < keys(planned(STUDY, more))
    for change in ("budget_per_dimension=7", "revision=2", "options.starts=3"):
        lost = keys(before) - keys(planned(STUDY, f"optimizers.bfgs.{change}"))
        assert lost == {unit.key for unit in before.runs() if unit.optimizer.name == "bfgs"}


@pytest.mark.parametrize("name", sorted(shipped_studies().keys() - {"selection-published"}))
def test_shipped_studies_are_valid_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan, _ = prepare(load_study(name))
    assert plan.study.name == name
    assert next(plan.runs()).budget > 0


def test_the_published_study_asks_for_its_table():
    with pytest.raises(InputError, match=r"--set data\.path=VALUE"):
        load_study("selection-published")


def test_bad_input_exits_with_2_and_writes_nothing(optscout, tmp_path):
    done = optscout("run", "quickstart", "--set", "problems.functions=25", cwd=tmp_path, status=2)
    assert "problems.functions" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_plan_counts_units_and_evaluations_and_writes_nothing(cli, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    with chdir(tmp_path):
        kinds = json.loads(cli("plan", "study.toml", "--json"))["kinds"]
    found = {row["units"]: (row["to_do"], row["most_evaluations"]) for row in kinds}
    assert found == {"runs": (16, 16 * 2000), "features": (8, 8 * 100), "fits": (4 + 1, 0)}
    assert [path.name for path in tmp_path.iterdir()] == ["study.toml"]


def test_planning_loads_no_heavy_library(tmp_path):
    program = (
        "import sys; from optscout_jobs.cli import app;"
        "app(['plan', 'quickstart'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert not {"ray", "mlflow", "numba", "pandas", "scipy", "sklearn"} & set(loaded.split())

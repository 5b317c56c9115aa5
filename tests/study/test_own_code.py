import sys

import numpy as np
import pytest

from optscout import InputError, OptscoutError

STUDY = """\
budget_per_dimension = 25
optimizers = ["mine.py:search", "bfgs"]

[problems]
functions = [1, 2]
dimensions = [2]
"""
RANDOM_SEARCH = """\
from my_sampler import draw

def search(f, rng):
    while True:
        try:
            f(draw(f, rng))
        except Exception:
            pass
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(RANDOM_SEARCH)
    (tmp_path / "my_sampler.py").write_text("draw = lambda f, rng: rng.uniform(f.lower, f.upper)\n")
    return tmp_path


def own_units(plan):
    return [unit for unit in plan.runs() if unit.code]


def test_an_optimizer_that_ignores_its_budget_is_stopped_and_seed_0_reproduces(folder, planned):
    first, again, other = (
        own_units(planned(STUDY, f"seed={seed}"))[0].execute() for seed in (0, 0, 1)
    )
    assert (first["evaluations"], first["stop_reason"]) == (50, "budget")
    assert first["trace_values"].tolist() == again["trace_values"].tolist()
    assert first["trace_values"].tolist() != other["trace_values"].tolist()


def test_a_longer_run_extends_a_shorter_one(folder, planned):
    short, long = (
        own_units(planned(STUDY, f"budget_per_dimension={budget}"))[0].execute()["trace_values"]
        for budget in (25, 2500)
    )
    assert len(long) > len(short)
    assert long[: len(short)].tolist() == short.tolist()


@pytest.mark.parametrize("edited", ["mine.py", "my_sampler.py"])
def test_an_edit_reruns_just_that_optimizers_units(folder, planned, edited):
    before = planned(STUDY)
    (folder / edited).write_text((folder / edited).read_text() + "EDITED = True\n")
    lost = {unit.key for unit in before.runs()} - {unit.key for unit in planned(STUDY).runs()}
    assert lost == {unit.key for unit in own_units(before)}


def test_evaluating_in_a_subprocess_is_an_error(folder, planned):
    (folder / "mine.py").write_text(
        "from multiprocessing import Pool\n"
        "def search(f, rng):\n"
        "    with Pool(1) as pool:\n"
        "        pool.map(f, [f.lower])\n"
    )
    with pytest.raises(OptscoutError, match="another process"):
        own_units(planned(STUDY))[0].execute()


def test_an_own_problem_has_its_own_box_and_its_nan_consumes_budget(folder, planned):
    (folder / "valley.py").write_text(
        "def cost(x):\n"
        "    assert 10 <= x[0] <= 20 and 0 <= x[1] <= 1e-3\n"
        "    return float('nan') if x[0] < 15 else x[0]\n"
    )
    own = '[[own_problems]]\nobjective = "valley.py:cost"\nbounds = [[10, 20], [0, 1e-3]]\n'
    rows = [unit.execute() for unit in planned(STUDY + own).runs() if unit.problem.own]
    assert [(row["evaluations"], row["optimum"]) for row in rows] == [(50, None)] * 2
    assert all(np.all(row["trace_values"] >= 15) for row in rows)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def search(f, rng)\n", r"mine\.py, line 1"),
        ("def search(f): ...\n", r"cannot be called as search\(objective, rng\)"),
        ("def other(f, rng): ...\n", "no attribute 'search'"),
        ("import not_installed\n", "No module named 'not_installed'"),
        ("raise SystemExit(3)\n", "SystemExit"),
    ],
)
def test_broken_code_is_refused_before_any_work(folder, planned, source, message):
    (folder / "mine.py").write_text(source)
    with pytest.raises(InputError, match=f"optimizers.0: .*{message}"):
        planned(STUDY)


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_helpers_of_one_name_stay_apart(tmp_path, planned):
    files = {
        "method/helper.py": "POINT = 0.5",
        "method/mine.py": "def search(f, rng):\n import helper\n f([helper.POINT])",
        "model/helper.py": "POINT = 3",
        "model/cost.py": "def cost(x):\n import helper\n return helper.POINT - x[0]",
    }
    save(tmp_path, files)
    plan = planned(
        'optimizers = ["method/mine.py:search"]\n'
        'own_problems = { objective = "model/cost.py:cost", bounds = [0, 4] }'
    )
    assert next(plan.runs()).execute()["trace_values"].tolist() == [2.5]
    assert "helper" not in sys.modules


def test_a_helper_beside_the_study_is_watched_for_code_in_a_subfolder(tmp_path, planned):
    save(tmp_path, {"sub/mine.py": "from start import X\ndef search(f, rng): f(X)"})
    rows = []
    for x in (1, 2):
        save(tmp_path, {"start.py": f"X = [{x}, 0]"})
        rows.append(own_units(planned(STUDY.replace("mine.py", "sub/mine.py")))[0].execute())
    assert rows[0]["key"] != rows[1]["key"]
    assert [row["best_x"][0] for row in rows] == [1, 2]


def test_a_listed_program_stays_executable(tmp_path, planned):
    code = "import subprocess\ndef search(f, rng):\n"
    code += " f([float(subprocess.check_output(__file__.replace('mine.py', 'bin/start')))] * 2)"
    save(tmp_path, {"mine.py": code, "bin/start": "#!/bin/sh\necho 0.5\n"})
    (tmp_path / "bin/start").chmod(0o755)
    plan = planned(
        STUDY.replace('"mine.py:search"', '{name="mine.py:search", files=["bin/start"]}')
    )
    assert own_units(plan)[0].execute()["best_x"].tolist() == [0.5, 0.5]


def test_an_edit_anywhere_in_an_installed_package_reruns_its_units(tmp_path, planned, monkeypatch):
    files = {"__init__.py": "", "es.py": "from .step import X\ndef search(f, rng): f([X, 0])"}
    (site := tmp_path / "site").mkdir()
    save(site, {f"my_package/{name}": text for name, text in files.items()})
    monkeypatch.syspath_prepend(site)
    keys = set()
    for x in (1, 2, 1):
        save(site, {"my_package/step.py": f"X = {x}"})
        keys.add(own_units(planned(STUDY.replace("mine.py", "my_package.es")))[0].key)
    assert len(keys) == 2

"""The light wheel: what it holds, and what works with only the packages that it requires."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]

SAVED = ROOT / "tests/study/released/selectors/scout"

# Leaves the interpreter only the wheel, the standard library and the wheel's requirements.
SCRIPT = """
import importlib.metadata as metadata, sys
from packaging.requirements import Requirement

sys.path.insert(0, sys.argv[1])
needed, waiting = set(), ["optscout-light"]
while waiting:
    needed.add((found := metadata.distribution(waiting.pop())).name)
    requirements = map(Requirement, found.requires or ())
    waiting += [r.name for r in requirements if not r.marker or r.marker.evaluate({"extra": ""})]
for module, owners in metadata.packages_distributions().items():
    if not needed & set(owners) and module not in sys.stdlib_module_names:
        sys.modules[module] = None
everything = metadata.distributions
metadata.distributions = lambda **query: (d for d in everything(**query) if d.name in needed)

import importlib, pkgutil, numpy as np, optscout, optscout.features, optscout.optimizers

assert optscout.__file__.startswith(sys.argv[1])
first = lambda x: print("numba" in sys.modules) or 0.0
optscout.minimize(first, [(0, 1)] * 3, 300, callback=lambda _: True, progress=True)
optscout.Session([(0, 1)], 5, method="slsqp").ask()
X = np.random.default_rng(0).random((30, 2))
optscout.compute_features(X, X[:, 0], groups="pca")
for package in (optscout.features, optscout.optimizers):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)

light = {"InputError", "OptscoutError", "Session", "Stop", "compute_features", "minimize", "plot"}
light |= {"learn", "Selector", "load_selector"}
plan = optscout.load_selector(sys.argv[2])
stages = optscout.minimize(sum, [(0, 1)] * 3, 99, method=plan).stages
assert "separability" in [stage["optimizer"] for stage in stages]
for statement in [
    *(f"from optscout import {name}" for name in set(optscout.__all__) - light),
    *(f"optscout.minimize(sum, [(0, 1)], 5, {key}='auto')" for key in ("ray", "mlflow")),
]:
    try:
        exec(statement)
    except optscout.OptscoutError as error:
        assert "pip install" in str(error)
    else:
        raise AssertionError(statement)
(command,) = metadata.distribution("optscout-light").entry_points
open("sum.toml", "w").write('command = ["echo", "{n}"]\\nparameters.n={bounds=[3,4],integer=true}')
for line in ("--version", "minimize sum.toml --budget=5", "learn sum.jsonl", "plot sum.jsonl"):
    sys.argv[1:] = line.split()
    try:
        command.load()()
    except SystemExit as ended:
        print(ended.code)
sys.argv[1:] = ["run", "quickstart"]
command.load()()
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    (built,) = WheelBuilder(str(ROOT / "light")).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(built) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_it_is_the_same_package_with_fewer_requirements(wheel):
    full, light = (
        tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
        for folder in (ROOT, ROOT / "light")
    )
    assert all(light[key] == full[key] for key in ("version", "requires-python", "license"))
    assert set(light["dependencies"]) < set(full["dependencies"])
    assert not any(name.startswith(("ray", "mlflow", "pandas")) for name in light["dependencies"])

    def files(root):
        found = (path for path in root.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(root) for path in found if path.is_file()}

    assert files(wheel / "optscout") == files(ROOT / "platform" / "optscout")


def test_it_does_its_jobs_and_the_rest_says_what_to_install(wheel):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, wheel, SAVED], capture_output=True, text=True, check=False,
        cwd=wheel.parent,
    )  # fmt: skip
    assert "`optscout run` needs the full optscout" in done.stderr, done.stderr
    assert "error: plot needs Matplotlib" in done.stderr
    first, *_, learned, plotted = done.stdout.splitlines()
    assert (done.returncode, first, learned, plotted) == (1, "False", "0", "1")
    assert "\n0.2.0\n0\n" in done.stdout
    assert "n = 3\n0\nLearned from 1 problem" in done.stdout

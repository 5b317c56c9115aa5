import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# A contributor's own cluster and tracking server are no place for tests.
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share servers and kernels, so one xdist worker takes them all.

    The coordinators' tests mostly wait, and would make their folder the last to end.
    """
    for item in items:
        apart = item.path.name == "test_coordinators.py"
        item.add_marker(pytest.mark.xdist_group(item.path.stem if apart else item.path.parent.name))


@pytest.fixture(scope="session")
def reference_data():
    """Third-party reference files, which are not ours to distribute."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("OPTSCOUT_REFERENCE_DATA", beside))
    if not folder.is_dir():
        pytest.skip("the reference data is absent; set OPTSCOUT_REFERENCE_DATA")
    return folder


@pytest.fixture(scope="session")
def optscout():
    """Runs the command line as a user does, and checks its exit status."""

    def run(*arguments, cwd=None, status=0, env=None):
        command = [Path(sys.executable).with_name("optscout"), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def program():
    """Finds a program on the PATH or in .tools/bin. Without it, a test skips; in CI, fails."""

    def find(name):
        tools = Path(__file__).parents[1] / ".tools" / "bin"
        if found := shutil.which(name, path=f"{tools}{os.pathsep}{os.environ['PATH']}"):
            return Path(found)
        stop = pytest.fail if os.environ.get("OPTSCOUT_REQUIRE_SERVICES") == "1" else pytest.skip
        return stop(f"{name} is neither on the PATH nor in .tools/bin")

    return find

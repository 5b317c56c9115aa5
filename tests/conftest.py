import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from hypothesis import settings

from optscout.study.analysis import Analysis
from optscout.study.executor import InlineExecutor
from optscout.study.loading import load_study
from optscout_jobs import api, coordinator
from optscout_jobs.coordinator import Options, open_study, run_study

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# A contributor's own cluster and tracking server are no place for tests.
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share servers and kernels, so one xdist worker takes them all."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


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


@pytest.fixture(scope="session")
def with_cocopp(tmp_path_factory):
    """Runs a script that imports cocopp, and returns the JSON of its last line."""
    cache = tmp_path_factory.mktemp("cache")
    # With listings in its cache, cocopp does not download them on import.
    suites = ("noisy", "biobj", "largescale", "mixint", "constrained", "boxed")
    for folder in ("", "/bbob", *(f"/bbob-{suite}" for suite in suites)):
        url = f"https://numbbo.github.io/data-archive/data-archive{folder}"
        (place := cache / f"cocopp/das/da{folder}").mkdir(parents=True)
        (place / "coco_archive_definition.txt").write_text(repr([("_url_", url)]))

    def run(script, *arguments):
        done = subprocess.run(
            [sys.executable, "-c", script, *arguments], cwd=cache, capture_output=True, text=True,
            env=os.environ | {"XDG_CACHE_HOME": str(cache)},
        )  # fmt: skip
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


class Watched(InlineExecutor):
    """Calls `before` ahead of each attempt at a unit, so that a test can make it go wrong."""

    def __init__(self, before):
        self.before = before

    def run(self, units, count, limits):
        def rigged(unit):
            def execute():
                self.before(unit)
                return unit.execute()

            return SimpleNamespace(key=unit.key, kind=unit.kind, execute=execute, unit=unit)

        for attempts in super().run(map(rigged, units), count, limits):
            yield [replace(attempt, unit=attempt.unit.unit) for attempt in attempts]


@pytest.fixture(scope="session")
def run_inline():
    """Runs a study as `optscout run --workers 0` does, but in this process.

    There is neither report nor MLflow unless `report` or `track` asks for it. Other keywords are
    the coordinator's `Options`. `before(unit)` may raise: an `Exception` is the unit's crash, and
    `KeyboardInterrupt` stops the study.
    """

    def run(study, folder, *overrides, before=lambda unit: None, **options):
        workspace, plan, imports = open_study(load_study(study, overrides), str(folder))
        chosen = Options(**{"report": False, "track": False} | options)
        ending = run_study(workspace, plan, imports, Watched(before), chosen)
        return SimpleNamespace(
            **vars(ending), workspace=workspace, plan=plan, counts=ending.outcome.counts
        )

    return run


@pytest.fixture(scope="session")
def run_in_process(run_inline):
    """Adds the study's analysis, each later stage's `units`, and how many of them it `executed`."""

    def run(study, folder, *overrides):
        new = set()
        done = run_inline(study, folder, *overrides, before=lambda unit: new.add(unit.key))
        assert not done.failure, done.failure.traceback
        done.analysis = Analysis(done.workspace, done.invocation)
        done.units = dict(done.analysis.stages())
        done.executed = {
            stage: len(new & {unit.key for unit in units}) for stage, units in done.units.items()
        }
        return done

    return run


@pytest.fixture
def unreported(monkeypatch):
    """`optscout.run` and the command, called in this process, leave out the report and MLflow."""

    def without(*arguments, **options):
        return replace(Options(*arguments, **options), report=False, track=False)

    for module in (api, coordinator):
        monkeypatch.setattr(module, "Options", without)


@pytest.fixture(scope="module")
def no_figures():
    """From here to the module's end, reports that this process writes have blank figures."""
    from optscout.report.plot import Plot

    def blank(plot, *arguments, save=Plot.save):
        plot.figure.clear()
        plot.figure.set_size_inches(0.1, 0.1)
        return save(plot, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Plot, "save", blank)
        patch.setattr(Plot, "for_phone", lambda plot: b"")
        yield


@pytest.fixture
def coco_archive(tmp_path, monkeypatch):
    """A local stand-in for COCO's archive, and an empty cache. `add` publishes a bbob entry."""
    root, listed, requests = tmp_path / "served", [("_url_", "unused")], []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_message(self, *_):
            pass

    def add(name, content):
        (root / "bbob" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "bbob" / name).write_bytes(content)
        listed.append((name, hashlib.sha256(content).hexdigest(), len(content) // 1000))
        (root / "bbob" / "coco_archive_definition.txt").write_text(repr(listed))

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        monkeypatch.setenv("OPTSCOUT_COCO_ARCHIVE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01]).start()
        cache = tmp_path / "cache" / "optscout" / "coco-archive" / "bbob"
        yield SimpleNamespace(add=add, requests=requests, served=root / "bbob", cache=cache)
        server.shutdown()


@pytest.fixture(scope="session")
def coco_entry():
    """Makes an archive in which every run, in 2-D, reaches 1e-8 after `evaluations`."""

    def make(evaluations, functions=(1,), instances=(1,)):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for f in functions:
                runs = ", ".join(f"{i}:{evaluations}|0" for i in instances)
                index = f"funcId = {f}, DIM = 2, algId = 'x'\n%\nf{f}.dat, {runs}\n"
                archive.writestr(f"f{f}.info", index)
                run = f"%\n1 9 9 0\n{evaluations} 1e-9 1e-9 0\n"
                archive.writestr(f"f{f}.dat", run * len(instances))
        return content.getvalue()

    return make

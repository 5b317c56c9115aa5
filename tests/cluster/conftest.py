"""The servers that this folder's tests share. None of them makes an outward request."""

import json
import os
import secrets
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from . import servers
from .lab import BIN, Lab


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These tests often wait, so those that need the Ray cluster get an xdist worker of their own.

    Without xdist they come last in this folder, since even an idle Ray takes CPU time.
    """
    places = [at for at, item in enumerate(items) if item.path.parent == Path(__file__).parent]
    ordered = sorted((items[at] for at in places), key=lambda item: "cluster" in item.fixturenames)
    for at, item in zip(places, ordered, strict=True):
        items[at] = item
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("ray"))


@pytest.fixture(scope="package")
def credentials():
    names = ["RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"]
    return {name: secrets.token_hex(16) for name in [*names, "MLFLOW_TRACKING_PASSWORD"]}


@pytest.fixture(scope="package")
def environment(credentials):
    """That of every server and command, without the developer's own settings and keys."""
    ours = ("AWS_", "MLFLOW_", "PG", "RAY_", "WEED_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    with TemporaryDirectory(prefix="home") as home:  # Short, since Ray's sockets go under it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        for name in ("ray", "steering"):
            Path(home, name).mkdir()
        yield (kept | credentials) | {
            "HOME": home,
            "MPLCONFIGDIR": os.environ.get("MPLCONFIGDIR", f"{Path.home()}/.cache/matplotlib"),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "STEERING": f"{home}/steering",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_TRACKING_USERNAME": "tester",
            "OMP_NUM_THREADS": "1",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_agent_register_timeout_ms": "600000",
            "RAY_enable_metrics_collection": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_worker_niceness": "0",
        }


@pytest.fixture(scope="package")
def cluster(environment):
    with ExitStack() as stack:
        for tries_left in (2, 1, 0):
            try:
                started = stack.enter_context(servers.ray_cluster(environment))
                break
            except json.JSONDecodeError:  # A busy machine can miss Ray's deadline.
                assert tries_left, "Ray does not start"
        yield started


@pytest.fixture(scope="package")
def database(program, credentials):
    with servers.postgres(program("initdb").resolve().parent, credentials["PGPASSWORD"]) as uri:
        yield uri


@pytest.fixture(scope="package")
def artifacts(tmp_path_factory):
    return tmp_path_factory.mktemp("artifacts")


@pytest.fixture(scope="package")
def mlflow_port(request, environment, artifacts, tmp_path_factory):
    """On PostgreSQL. Without it, tests that do not ask for `database` still run, on SQLite."""
    try:
        uri = request.getfixturevalue("database").replace(":", "+psycopg2:", 1)
    except pytest.skip.Exception:
        uri = f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
    with servers.mlflow_server(uri, artifacts, environment) as port:
        yield port


@pytest.fixture(scope="package")
def store(program, environment, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with servers.seaweedfs(
            program("weed"), tmp_path_factory.mktemp("s3"), environment
        ) as found:
            yield found


@pytest.fixture(scope="package")
def warm(environment):
    with servers.helper("warm.py", environment) as ask:
        yield ask


@pytest.fixture(scope="package")
def new_lab(environment, warm, mlflow_port, tmp_path_factory):
    from mlflow import MlflowClient

    url = f"http://127.0.0.1:{mlflow_port}"
    tracked, client = environment | {"MLFLOW_TRACKING_URI": url}, MlflowClient(url, url)
    return lambda name: Lab(tmp_path_factory.mktemp("lab"), name, tracked, client, warm)


@pytest.fixture(scope="package")
def undisturbed(new_lab):
    """A study's results without a fault, inline. It resets the journal: call it last."""

    @cache
    def results(study, **settings):
        with new_lab(f"undisturbed {study}") as lab:
            lab.study = study
            lab.run(**settings)
            return lab.results()

    return results


@pytest.fixture
def lab(new_lab, request):
    with new_lab(request.node.name) as made:
        yield made


@pytest.fixture
def on_ray(lab, cluster):
    """Puts the lab's commands on the cluster, unless they ask for `INLINE`."""
    lab.environment |= {"RAY_ADDRESS": cluster.address, "RAY_API_SERVER_ADDRESS": cluster.jobs_url}


@pytest.fixture
def store_gate(lab, store):
    """Moves the lab's workspace to the object store, behind a gate."""
    port, client = store
    lab.keep_in(client, f"optscout/{lab.folder.name}", "s3://")
    with closing(servers.Gate(port)) as gate:
        lab.environment["AWS_ENDPOINT_URL"] = gate.url
        yield gate


@pytest.fixture
def mlflow_gate(lab, mlflow_port):
    with closing(servers.Gate(mlflow_port)) as gate:
        lab.environment["MLFLOW_TRACKING_URI"] = gate.url
        yield gate

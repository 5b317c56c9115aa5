"""Where a study is tracked: the embedded database, and the settings that keep MLflow private."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

from optscout.errors import OptscoutError
from optscout.workspace.workspace import Workspace

URI_VARIABLE = "MLFLOW_TRACKING_URI"

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # The server would download a price list of language models.
    "MLFLOW_UV_AUTO_DETECT": "false",  # Models would carry whatever project the user stands in.
    # Left alone, each call to a dead server backs off for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}

# MLflow stores the place of artifacts as absolute URIs, in these columns.
_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def environment() -> dict[str, str]:
    """The environment for a process that imports MLflow. The user's own settings win."""
    return _DEFAULTS | dict(os.environ)


def database(workspace: Workspace) -> Path | None:
    """The embedded tracking database. Only a local workspace can hold one."""
    folder = workspace.store.folder
    return folder / "mlflow" / "mlflow.db" if folder else None


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def artifact_root(path: Path) -> str:
    return (path.parent / "artifacts").as_uri()


def runs_page(path: Path, study: str) -> str:
    """Where MLflow's UI has a study's table of runs. Its start page is for language models."""
    with closing(sqlite3.connect(path, timeout=30)) as connection:
        query = "SELECT experiment_id FROM experiments WHERE name = ?"
        found = connection.execute(query, [study]).fetchone()
    page = f"experiments/{found[0]}/runs" if found else "experiments"
    return f"/#/{page}?workflowType=machine_learning"


def prepare(path: Path) -> None:
    """Create the database if need be, and point it at its artifacts if the workspace has moved."""
    if not path.exists():
        create(path)
    try:
        _relocate(path)
    except sqlite3.Error as error:
        raise OptscoutError(f"cannot use {path}: {error}") from error


def follow_move(workspace: Workspace) -> None:
    """Let MLflow find the models and reports of a moved or copied workspace, if it is writable."""
    if (path := database(workspace)) and path.exists():
        with suppress(sqlite3.Error):
            _relocate(path)


def _relocate(path: Path) -> None:
    root = artifact_root(path)
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        old = connection.execute(query).fetchone()[0].removesuffix("/0")
        if old == root:
            return
        for table, column in _LOCATIONS.items():
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": root},
            )


def create(path: Path) -> None:
    """Concurrent first opens fail, and a kill can leave half a schema, so build it aside."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.db")
    try:
        store = SqlAlchemyStore(sqlite_uri(draft), artifact_root(path))  # type: ignore[no-untyped-call]
        store.engine.dispose()
        with suppress(FileExistsError):
            os.link(draft, path)  # Unlike a rename, this never overwrites.
    finally:
        draft.unlink(missing_ok=True)

"""Commands that take a workspace. They concern the study that was run there last."""

import logging
import os
import socket
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optscout.errors import InputError
from optscout_jobs.output import AsJson, print_json, print_rows

if TYPE_CHECKING:
    from optscout.workspace.workspace import Workspace

Location = Annotated[str, typer.Argument(metavar="WORKSPACE", help="A folder or URI.")]
AllowIncomplete = Annotated[
    bool, typer.Option("--allow-incomplete", help="Use what is stored, though units are missing.")
]

log = logging.getLogger(__name__)


class Format(StrEnum):
    coco = "coco"
    aslib = "aslib"
    csv = "csv"
    policy = "policy"


def status(location: Location, as_json: AsJson = False) -> None:
    """Show a study's progress and failures."""
    from dataclasses import asdict

    from optscout.study import history
    from optscout.study.status import status as study_status

    workspace = _open(location)
    invocation = history.latest(workspace)
    found = study_status(workspace, invocation.plan())
    if as_json:
        details = {
            "study": invocation.name,
            "complete": not found.missing(),
            "failures": [asdict(failure) for failure in found.failures],
        }
        print_json(found.counts | details)
        return
    print(f"{invocation.name}: {'incomplete' if found.missing() else 'complete'}\n")
    rows = [{"units": k, "planned": n, "stored": found.stored[k]} for k, n in found.planned.items()]
    print_rows(rows, as_json)
    if found.failures:
        print(f"\n{found.describe_failures()}")


def report(location: Location, allow_incomplete: AllowIncomplete = False) -> None:
    """Write the report again, and print the verdict."""
    from optscout_jobs.api import load

    results = load(location, allow_incomplete=allow_incomplete)
    print(*results.verdict, "", f"Report: {results.report()}", sep="\n")


def ui(
    location: Location,
    port: Annotated[int, typer.Option(min=1, max=65535, help="A port on 127.0.0.1.")] = 5000,
) -> None:
    """Browse a workspace's runs in MLflow."""
    from optscout.study import history
    from optscout.tracking.location import (
        database,
        environment,
        prepare,
        runs_page,
    )

    workspace = _open(location)
    path = database(workspace)
    if path is None or not path.exists():
        raise InputError(
            f"{location} holds no MLflow database; if MLFLOW_TRACKING_URI was set, open that server"
        )
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"cannot use port {port} ({error.strerror}); choose one with --port"
        ) from error
    prepare(path)
    page = runs_page(path, history.latest(workspace).name)
    log.info("MLflow is starting at http://127.0.0.1:%d%s (Ctrl-C ends it)", port, page)
    command = [sys.executable, "-P", "-m", "optscout.tracking.ui", str(path), str(port)]
    os.execve(
        sys.executable, command, environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    )


def export(
    location: Location,
    to: Annotated[Format, typer.Option(case_sensitive=False, help="The format to write.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Write a study's data as COCO files, an ASlib scenario, tidy CSV or a policy for `auto`."""
    from optscout.study.export import export_study

    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} is not empty; give a new or empty folder")
    export_study(_open(location), to.value, output, allow_incomplete=allow_incomplete)
    print(output)


def _open(location: str) -> "Workspace":
    from optscout.tracking.location import follow_move
    from optscout.workspace.workspace import Workspace

    follow_move(workspace := Workspace(location))
    return workspace

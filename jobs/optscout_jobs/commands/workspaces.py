"""Commands that take a workspace. They concern the study that was run there last."""

import logging
import os
import re
import socket
import sys
import time
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optscout.errors import InputError
from optscout_jobs.output import AsJson, print_json, print_rows

if TYPE_CHECKING:
    from optscout.study.history import Invocation
    from optscout.study.status import Status
    from optscout.workspace.workspace import Workspace

WATCH_INTERVAL = 10  # Seconds.

Location = Annotated[str, typer.Argument(metavar="WORKSPACE", help="A folder or URI.")]
AllowIncomplete = Annotated[
    bool, typer.Option("--allow-incomplete", help="Use what is stored, though units are missing.")
]

log = logging.getLogger(__name__)


class Format(StrEnum):
    coco = "coco"
    aslib = "aslib"
    csv = "csv"


def status(
    location: Location,
    watch: Annotated[bool, typer.Option("--watch", help="Follow it until it ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show whether a study is running, stalled, stopped or finished, and its failures."""
    workspace = _open(location)
    while True:
        facts, found = _standing(workspace)
        goes_on = watch and facts["state"] in ("running", "stalled")
        if as_json:
            print_json(found.counts | facts | {"failures": [asdict(f) for f in found.failures]})
        elif goes_on:
            print("{stored:,} of {planned:,} units.".format(**found.counts), _activity(facts))
        else:
            extent = "complete" if facts["complete"] else "incomplete"
            print(f"{facts['study']}: {facts['state']}, {extent}", _activity(facts), "", sep="\n")
            counts = ((kind, n, found.stored[kind]) for kind, n in found.planned.items())
            print_rows([{"units": k, "planned": n, "stored": s} for k, n, s in counts], False)
            if found.failures:
                print(f"\n{found.describe_failures()}")
        if not goes_on:
            return
        sys.stdout.flush()
        time.sleep(WATCH_INTERVAL)


def compare(
    old: Annotated[
        str, typer.Argument(help="A workspace, or WORKSPACE@N for its Nth run; -1 is the last.")
    ],
    new: Annotated[
        str | None, typer.Argument(help="Likewise. Without it, OLD is set against its run before.")
    ] = None,
    allow_incomplete: AllowIncomplete = False,
    as_json: AsJson = False,
) -> None:
    """Say whether each optimizer got better or worse, and exit with 1 if any got worse."""
    from optscout.study import history
    from optscout.study.changes import changes

    first, second = _invocation(old), _invocation(new or old)
    if new is None:
        if not (earlier := history.before(*second)):
            raise InputError(f"{old} holds no earlier complete run of this study to compare with")
        first = second[0], earlier
    found = changes(first, second, allow_incomplete=allow_incomplete)
    if as_json:
        print_json([asdict(each) for each in found])
    else:
        print(*found, sep="\n")
    if any(each.answer == "worse" for each in found):
        raise typer.Exit(1)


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
    """Write a study's data as COCO files, an ASlib scenario or tidy CSV."""
    from optscout.study.export import export_study

    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} is not empty; give a new or empty folder")
    export_study(_open(location), to.value, output, allow_incomplete=allow_incomplete)
    print(output)


def _invocation(given: str) -> "tuple[Workspace, Invocation]":
    """A workspace's last, or else one by its place or its id, after an @."""
    from optscout.study import history

    named = re.fullmatch(r"(.+)@(-?\d+|\d{8}T[\w.-]+)", given)
    if not named or Path(given).exists():
        return (workspace := _open(given)), history.latest(workspace)
    workspace = _open(named[1])
    ids = history.invocation_ids(workspace)
    places = {str(n): name for i, name in enumerate(ids) for n in (i + 1, i - len(ids))}
    if not (found := history.read_invocation(workspace, places.get(named[2], named[2]))):
        raise InputError(f"{named[1]} has no run {named[2]}; it has 1 to {len(ids)}")
    return workspace, found


def _standing(workspace: "Workspace") -> "tuple[dict[str, Any], Status]":
    from optscout.study import history
    from optscout.study.heartbeat import last_beat
    from optscout.study.status import status

    invocation = history.latest(workspace)
    beat = last_beat(workspace, invocation.id)  # First, as it may end while the shards are read.
    found = status(workspace, invocation.plan())
    if beat and beat.state == "stopped":
        beat = None
    ended = not found.missing() and history.read_outcome(workspace, invocation.id)
    pace = beat.pace if beat else None
    return {
        "study": invocation.name,
        "complete": not found.missing(),
        "state": beat.state if beat else "finished" if ended else "stopped",
        "user": invocation.user,
        "host": invocation.host,
        "started": f"{datetime.fromtimestamp(invocation.started, UTC):%F %T} UTC",
        "stage": beat and beat.stage,
        "seconds_idle": beat and max(time.time() - beat.progressed, 0),
        "units_per_minute": pace and 60 * pace,
        "seconds_left": pace and found.missing() / pace,
    }, found


def _activity(facts: dict[str, Any]) -> str:
    who = " by {user} on {host}".format(**facts) if facts["user"] else ""
    text = f"Started {facts['started']}{who}."
    if facts["state"] == "stalled":
        idle = timedelta(seconds=round(facts["seconds_idle"]))
        return f"{text} {facts['stage']}: stalled, with nothing finished for {idle}."
    if facts["units_per_minute"]:
        left, pace = timedelta(seconds=round(facts["seconds_left"])), facts["units_per_minute"]
        return f"{text} {facts['stage']}: {pace:,.1f} units a minute, {left} left at this pace."
    return f"{text} {facts['stage']}." if facts["stage"] else text


def _open(location: str) -> "Workspace":
    from optscout.tracking.location import follow_move
    from optscout.workspace.workspace import Workspace

    follow_move(workspace := Workspace(location))
    return workspace

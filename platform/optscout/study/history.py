"""The record of each invocation: what it set out to do, and how it ended."""

import os
import socket
import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeAlias

import psutil

from optscout.errors import InputError
from optscout.study import migrations
from optscout.study.plan import Plan
from optscout.study.spec import Study
from optscout.study.versions import installed
from optscout.workspace.secrets import masked, redact
from optscout.workspace.workspace import Workspace, unique_name

State: TypeAlias = Literal["complete", "failed", "stopped"]

KEY_FORMAT = 2

_LIBRARIES = (
    *("python", "optscout", "cma", "coco-experiment", "cvxopt", "ioh", "mlflow", "numba", "numpy"),
    *("pandas", "pyarrow", "ray", "scikit-learn", "scipy"),
)


@dataclass(frozen=True)
class Invocation:
    """One `optscout run`.

    Attributes
    ----------
    missing : int
        The units that it found still to do.
    key_format : int
        1 if its revisions say nothing of what the code rests on; see `revisions.py`.
    tick : str, optional
        Names the scheduled occasion, which a retried job shares with its first try. It is empty
        for one that has no name, and None unless the invocation was scheduled.
    """

    id: str
    started: float
    study: dict[str, Any]
    text: str
    revisions: dict[str, str]
    versions: dict[str, str]
    missing: int
    key_format: int = 1
    tick: str | None = None
    user: str | None = None
    host: str | None = None

    @property
    def name(self) -> str:
        return str(self.study["name"])

    def plan(self) -> Plan:
        study, retired = migrations.stored_study(self.study)
        return Plan(Study.model_validate(study), self.text, self.revisions, retired=retired)


@dataclass(frozen=True)
class Summary:
    """What a study found, in brief. `selector` is the key of its final selector."""

    verdict: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    selector: str | None = None
    optimizers: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """How an invocation ended. One that was killed has none.

    A scheduled one has its `changes` since the last, of which `regressions` are for the worse.
    """

    state: State
    ended: float
    counts: dict[str, int]
    summary: Summary
    changes: list[str] = field(default_factory=list)
    regressions: int = 0


def begin(workspace: Workspace, plan: Plan, missing: int, tick: str | None = None) -> Invocation:
    invocation = Invocation(
        unique_name(),
        time.time(),
        _as_stored(plan.study),
        redact(plan.text),
        dict(plan.revisions),
        installed(_LIBRARIES),
        missing,
        KEY_FORMAT,
        tick,
        os.environ.get("OPTSCOUT_USER") or psutil.Process().username(),
        socket.gethostname(),
    )
    workspace.write_record(f"invocations/{invocation.id}.json", asdict(invocation))
    return invocation


def amend(workspace: Workspace, invocation: Invocation, plan: Plan) -> Invocation:
    """Record the optimizers that a race has added to the invocation's plan."""
    invocation = replace(invocation, study=_as_stored(plan.study), revisions=dict(plan.revisions))
    workspace.write_record(f"invocations/{invocation.id}.json", asdict(invocation))
    return invocation


def end(workspace: Workspace, invocation: Invocation, outcome: Outcome) -> None:
    workspace.write_record(f"outcomes/{invocation.id}.json", asdict(outcome))


def invocation_ids(workspace: Workspace) -> list[str]:
    """Oldest first."""
    return _ids(workspace, "invocations")


def ended_ids(workspace: Workspace) -> list[str]:
    """The invocations that have an outcome."""
    return _ids(workspace, "outcomes")


def read_invocation(workspace: Workspace, invocation_id: str) -> Invocation | None:
    name = f"invocations/{invocation_id}.json"
    found: Invocation | None = workspace.read_record(name, Invocation)
    return found


def read_outcome(workspace: Workspace, invocation_id: str) -> Outcome | None:
    found: Outcome | None = workspace.read_record(f"outcomes/{invocation_id}.json", Outcome)
    return found


def find_latest(
    workspace: Workspace, name: str | None = None, *, scheduled: bool = False
) -> Invocation | None:
    """The newest invocation or `scheduled` one, of the study called `name` if one is given."""
    for invocation_id in reversed(invocation_ids(workspace)):
        invocation = read_invocation(workspace, invocation_id)
        if (
            invocation
            and name in (None, invocation.name)
            and not (scheduled and invocation.tick is None)
        ):
            return invocation
    return None


def before(workspace: Workspace, invocation: Invocation) -> Invocation | None:
    """The study's last complete invocation before this one, but for other tries of its tick.

    A tick gets the last tick, if there is one, so that a run by hand in between hides no change.
    """
    by_hand = None
    for name in reversed([name for name in ended_ids(workspace) if name < invocation.id]):
        other, outcome = read_invocation(workspace, name), read_outcome(workspace, name)
        if not (other and outcome and outcome.state == "complete"):
            continue
        if other.name != invocation.name or (other.tick and other.tick == invocation.tick):
            continue
        if invocation.tick is None or other.tick is not None:
            return other
        by_hand = by_hand or other
    return by_hand


def latest(workspace: Workspace) -> Invocation:
    if (invocation := find_latest(workspace)) is None:
        raise InputError(f"no study has been run in {workspace.store.location}")
    return invocation


def _as_stored(study: Study) -> dict[str, Any]:
    keys = study.model_dump(mode="json")
    for entry in keys["optimizers"]:
        entry["options"] = masked(entry["options"])
    return keys


def _ids(workspace: Workspace, folder: str) -> list[str]:
    names = workspace.store.names(folder)
    return [name.removeprefix(f"{folder}/").removesuffix(".json") for name in names]

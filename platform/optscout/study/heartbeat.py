"""Whether an invocation is alive and getting anywhere, as told through its workspace."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Event, Thread
from typing import Literal, Self

import psutil

from optscout.workspace.store import StoreError
from optscout.workspace.workspace import Workspace

INTERVAL = 10.0  # Seconds between beats.
SILENCE = 90.0  # Seconds without one, after which the coordinator is taken to be gone.
# A stage has stalled once no unit has ended for so many seconds, and so many of its longest waits.
PATIENCE, PATIENCE_FACTOR = 600.0, 3


@dataclass(frozen=True)
class Beat:
    """What a coordinator last said. Times are seconds since the epoch, by its own clock.

    Attributes
    ----------
    place : str
        Where `pid` means this process; see `_place`.
    done : int
        The units that have ended in this stage, since `began`. The last ended at `progressed`.
    longest_wait : float
        The most seconds that this invocation has waited for a unit.
    """

    place: str
    pid: int
    time: float
    stage: str
    began: float
    progressed: float
    done: int = 0
    longest_wait: float = 0.0

    @property
    def pace(self) -> float | None:
        """Units a second."""
        return self.done / max(self.time - self.began, 1e-3) if self.done else None

    @property
    def state(self) -> Literal["running", "stalled", "stopped"]:
        is_here, is_silent = self.place == _place(), time.time() - self.time > SILENCE
        if not _is_alive(self.pid, self.time) if is_here else is_silent:
            return "stopped"
        patience = max(PATIENCE, PATIENCE_FACTOR * self.longest_wait)
        return "stalled" if is_silent or self.time - self.progressed > patience else "running"


class Heartbeat:
    """Keeps an invocation's `Beat` in the workspace for as long as the context lasts."""

    def __init__(self, workspace: Workspace, invocation: str) -> None:
        self._workspace, self._name, self._closed = workspace, _name(invocation), Event()
        now = time.time()
        self._beat = Beat(_place(), os.getpid(), now, "Starting", now, now)
        self._thread = Thread(target=self._work, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(1)  # A store that is down must not hold up a job that was stopped.

    def begin(self, stage: str) -> None:
        now = time.time()
        self._beat = replace(self._beat, stage=stage, began=now, progressed=now, done=0)

    def advance(self, units: int) -> None:
        if units:
            beat, now = self._beat, time.time()
            wait = max(beat.longest_wait, now - beat.progressed)
            self._beat = replace(beat, done=beat.done + units, progressed=now, longest_wait=wait)

    def _work(self) -> None:
        while not self._closed.is_set():
            with suppress(StoreError):  # The writer of results reports that.
                beat = replace(self._beat, time=time.time())
                self._workspace.write_record(self._name, asdict(beat), patient=False)
            self._closed.wait(INTERVAL)
        with suppress(StoreError):
            self._workspace.store.delete(self._name, patient=False)


def last_beat(workspace: Workspace, invocation: str) -> Beat | None:
    """None if the invocation ended in good order."""
    beat: Beat | None = workspace.read_record(_name(invocation), Beat)
    return beat


def _name(invocation: str) -> str:
    return f"heartbeats/{invocation}.json"


def _place() -> str:
    """Containers can share a host's name but not its processes, and users can be hidden too."""
    namespace = Path("/proc/self/ns/pid")
    number = namespace.stat().st_ino if namespace.exists() else ""
    return f"{psutil.Process().username()}@{socket.gethostname()}/{number}"


def _is_alive(pid: int, then: float) -> bool:
    """A process that began later has only been given the same number."""
    try:
        process = psutil.Process(pid)
        return bool(process.status() != psutil.STATUS_ZOMBIE and process.create_time() < then + 5)
    except psutil.NoSuchProcess:
        return False

"""The coordinator's handle on tracking, which runs in a process of its own.

So MLflow's cost per run never delays dispatch, and nothing that goes wrong in it fails a study.
"""

import logging
import os
import subprocess
import sys
import time
from contextlib import suppress
from threading import Thread
from typing import Self

from optscout.study.history import Invocation
from optscout.tracking.location import URI_VARIABLE, database, environment
from optscout.workspace.workspace import Workspace

FINISH, FAULT, WARNING = "finish", "fault: ", "warning: "
SILENCE = 120  # Seconds without a sign of life after which the mirror is given up.

log = logging.getLogger(__name__)


class Tracker:
    """Mirrors the workspace from `start` until the context ends."""

    def __init__(self, workspace: Workspace, invocation: Invocation) -> None:
        self._arguments = [workspace.store.location, invocation.id]
        self._process: subprocess.Popen[str] | None = None
        self._heard = time.monotonic()
        self._warned = False
        self._has_place = bool(os.environ.get(URI_VARIABLE) or database(workspace))
        if not self._has_place:
            log.warning("not tracking: set %s for a workspace in an object store", URI_VARIABLE)

    def start(self) -> None:
        if self._process or not self._has_place:
            return
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__, *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment(),
            text=True,
            process_group=0,  # Ctrl-C is for the coordinator, which then ends this in good order.
        )
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if process := self._process:
            with suppress(subprocess.TimeoutExpired, BrokenPipeError):
                assert process.stdin is not None
                process.stdin.close()  # The mirror closes its parent run, and exits.
                process.wait(2)
            process.kill()
            process.wait()

    def finish(self, deadline: float) -> None:
        """Wait until MLflow holds all that the workspace does, or has failed, or time is up."""
        self.start()
        if not (process := self._process):
            return
        with suppress(BrokenPipeError):
            print(FINISH, file=process.stdin, flush=True)
        self._heard = time.monotonic()
        self._listener.join(3)
        if self._listener.is_alive():
            log.info("Logging to MLflow")
        while self._listener.is_alive() and time.monotonic() < min(self._heard + SILENCE, deadline):
            self._listener.join(0.5)
        if self._listener.is_alive():
            late = time.monotonic() >= deadline
            self._warn("the time limit has passed" if late else f"no answer for {SILENCE} s")
        elif process.wait():
            self._warn(f"the tracking process exited with status {process.returncode}")

    def _listen(self) -> None:
        assert self._process is not None
        for line in self._process.stdout or ():
            self._heard = time.monotonic()
            if line.startswith(FAULT):
                self._warn(line.removeprefix(FAULT).strip())
            elif line.startswith(WARNING):
                log.warning("%s", line.removeprefix(WARNING).strip())

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("cannot log to MLflow; the next run catches up (%s)", cause)

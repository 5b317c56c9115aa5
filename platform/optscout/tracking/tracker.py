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
from optscout.study.workspace import Workspace
from optscout.tracking.location import URI_VARIABLE, database, environment

FINISH, FAULT = "finish", "fault: "
SILENCE = 120  # Seconds without a sign of life after which the mirror is given up.

log = logging.getLogger(__name__)


class Tracker:
    """Mirrors the workspace for as long as the context lasts."""

    def __init__(self, workspace: Workspace, invocation: Invocation) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._heard = time.monotonic()
        self._warned = False
        if not (os.environ.get(URI_VARIABLE) or database(workspace)):
            log.warning("not tracking: set %s for a workspace in an object store", URI_VARIABLE)
            return
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__, workspace.store.location, invocation.id],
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

    def finish(self) -> None:
        """Wait until MLflow holds all that the workspace does, or has failed."""
        if not (process := self._process):
            return
        with suppress(BrokenPipeError):
            print(FINISH, file=process.stdin, flush=True)
        self._heard = time.monotonic()
        while self._listener.is_alive() and time.monotonic() < self._heard + SILENCE:
            self._listener.join(0.5)
        if self._listener.is_alive():
            self._warn(f"no answer for {SILENCE} s")
        elif process.wait():
            self._warn(f"the tracking process exited with status {process.returncode}")

    def _listen(self) -> None:
        assert self._process is not None
        for line in self._process.stdout or ():
            self._heard = time.monotonic()
            if line.startswith(FAULT):
                self._warn(line.removeprefix(FAULT).strip())

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("MLflow is unavailable; the next run will catch up (%s)", cause)

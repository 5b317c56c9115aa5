"""The executor that uses Ray. Ray's driver is a child process, with `driver.py` as its program.

Ray allows a process one cluster, and changes its environment, signal handlers and logging. So the
caller never imports it, and may be a notebook, a thread, or a program with a Ray of its own.
"""

import logging
import os
import pickle
import secrets
import socket
import subprocess
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import cloudpickle

from optscout.errors import InputError, OptscoutError
from optscout.study.executor import Attempt, Executor
from optscout.study.own_code import OwnCode
from optscout.study.spec import Execution
from optscout.study.units import Unit

CHUNK = 250  # Units that are sent to the driver at a time.
PATIENCE = 60  # Seconds that the driver has to shut Ray down.

# Ray reads these when it is imported. Its hook for `uv run` would ship the current directory.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listen on loopback only.
    # Workers started in advance lack our environment, and would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # On a busy machine, Ray's processes can take minutes to start.
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_worker_register_timeout_seconds": "600",
}

log = logging.getLogger("optscout.workers")


class Channel:
    """One end of the socket pair between the executor and its driver."""

    def __init__(self, end: socket.socket) -> None:
        self._socket, self._reader = end, end.makefile("rb")

    def send(self, *message: object) -> None:
        self._socket.sendall(cloudpickle.dumps(message))

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def close(self) -> None:
        with self._socket, self._reader, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # A fork of the caller may hold it too.


class RayExecutor(Executor):
    """Uses the cluster at `address` or `RAY_ADDRESS`, or else a private one, on `workers` CPUs."""

    def __init__(self, address: str | None = None, workers: int | None = None) -> None:
        self._address, self._workers = address or os.environ.get("RAY_ADDRESS") or None, workers
        self._driver: subprocess.Popen[bytes] | None = None
        if self._address and "://" in self._address:
            raise InputError(
                f"cannot attach to Ray at {self._address}: on a node of the cluster, pass "
                "--address with `auto` or the head's HOST:PORT; from elsewhere, use "
                "`ray job submit`; for a private Ray, unset RAY_ADDRESS"
            )

    def check(self, code: OwnCode) -> None:
        cloudpickle.dumps(code)

    def start(self) -> None:
        if self._driver:
            return
        log.info("Connecting to Ray")
        private = {} if self._address else PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        with theirs:
            self._driver = subprocess.Popen(
                [sys.executable, "-P", "-m", "optscout_workers.driver", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Ray's notices would spoil --json.
                env=os.environ | QUIET | private | path,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the caller, which then ends this in good order.
            )
        try:
            self._send(self._address, self._workers)
            self._receive()
        except BaseException:
            if self._driver.poll() is None:
                self._driver.terminate()  # It does not listen while Ray is starting.
            self.close()
            raise

    def close(self) -> None:
        driver, self._driver = self._driver, None
        if driver:
            self._channel.close()  # As happens when the caller is killed.
            with suppress(subprocess.TimeoutExpired):
                driver.wait(PATIENCE)
            driver.kill()
            driver.wait()

    def run(self, units: Iterable[Unit], count: int, limits: Execution) -> Generator[list[Attempt]]:
        self.start()
        waiting = iter(units)
        sent: dict[str, Unit] = {}
        try:
            self._send(count, limits)
            while (message := self._receive()) != ("done",):
                if message == ("more",):
                    chunk = list(islice(waiting, CHUNK))
                    sent |= {unit.key: unit for unit in chunk}
                    self._send(*chunk)
                    continue
                _, self.busy, ended = message
                yield [
                    Attempt(sent.pop(key) if final else sent[key], outcome, final)
                    for key, outcome, final in ended
                ]
        except BaseException:
            self.close()
            raise

    def _send(self, *message: object) -> None:
        with suppress(ConnectionError):  # The next `_receive` says why.
            self._channel.send(*message)

    def _receive(self) -> Any:
        while True:
            try:
                message = self._channel.receive()
            except (EOFError, ConnectionError, pickle.UnpicklingError):
                raise OptscoutError("the process that drives Ray has died") from None
            if message[0] == "fault":
                raise OptscoutError(message[1])
            if message[0] != "warning":
                return message
            log.warning("%s", message[1])

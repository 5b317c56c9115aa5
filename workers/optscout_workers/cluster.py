"""Attaching to a Ray cluster, or starting a private one that talks to this machine alone."""

import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._private import services
from tenacity import Retrying, retry_if_exception_message, stop_after_attempt

from optscout.errors import OptscoutError

ATTEMPTS = 3
_AGENT_PORTS = (
    *("dashboard_agent_listen_port", "runtime_env_agent_port"),
    *("metrics_agent_port", "metrics_export_port"),
)


@contextmanager
def connect(
    address: str | None, workers: int | None, warn: Callable[[str], None]
) -> Iterator[None]:
    """Use the cluster at `address`, or else start one of `workers` CPUs."""
    # Ray's parts wait a fixed time for each other, which a busy machine can exceed.
    patiently = Retrying(
        retry=retry_if_exception_message(match=".*timed out during startup"),
        stop=stop_after_attempt(ATTEMPTS),
        before_sleep=lambda _: warn("Ray did not start in time; trying again"),
        reraise=True,
    )
    with ExitStack() as stack:
        # Ray looks for the provider file after start-up too, so the folder outlives Ray.
        home = "" if address else stack.enter_context(TemporaryDirectory(prefix="optscout-"))
        stack.callback(ray.shutdown)
        stack.callback(signal.signal, signal.SIGTERM, signal.SIG_IGN)  # It is stopping already.
        try:
            if address:
                _knock(address)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            else:
                for attempt in patiently:
                    is_first = attempt.retry_state.attempt_number == 1
                    with attempt, nullcontext() if is_first else unhurried_agents():
                        _start(Path(home), workers)
        except Exception as error:
            where = f"reach Ray at {address}" if address else "start Ray"
            advice = (
                ". Finished work is stored. If the machine is busy, run the same command later, or "
                "pass --workers 0 (in Python, workers=0), which needs no Ray"
            )
            cause = str(error) if address else str(error).rstrip(". ") + advice
            raise OptscoutError(f"cannot {where}: {cause}") from error
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has put in its own.
        yield


def _knock(address: str) -> None:
    """Ray would keep trying a wrong address for over ten minutes."""
    host, _, port = address.rpartition(":")
    if port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=30).close()


def _start(home: Path, workers: int | None) -> None:
    try:
        with _own_home(home) as real_home:
            ray.init(
                "local",
                num_cpus=workers,
                include_dashboard=False,
                object_store_memory=500_000_000,
                runtime_env={"env_vars": {"HOME": real_home}},
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
    except BaseException:
        # `ray.shutdown` knows nothing of a cluster that did not finish starting.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        raise


@contextmanager
def unhurried_agents() -> Iterator[None]:
    """Choose the ports of a node's agents, which otherwise get a fixed 15 s to report their own.

    Another process may take such a port first, so this is for second tries.
    """
    start = services.start_raylet

    def start_raylet(*arguments: Any, **options: Any) -> Any:
        with ExitStack() as held:
            for name in _AGENT_PORTS:
                free = held.enter_context(socket.create_server(("127.0.0.1", 0)))
                options[name] = options[name] or free.getsockname()[1]
        # The node looks for this one in a file, even if it was given.
        given, name = signature(start).bind(*arguments, **options).arguments, _AGENT_PORTS[0]
        Path(given["session_dir"], f"{name}_{given['node_id']}").write_text(str(given[name]))
        return start(*arguments, **options)

    with patch.object(services, "start_raylet", start_raylet):
        yield


@contextmanager
def _own_home(home: Path) -> Iterator[str]:
    """Unless its home names a provider, Ray asks cloud metadata addresses where it runs."""
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    real_home = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        yield real_home
    finally:
        os.environ["HOME"] = real_home

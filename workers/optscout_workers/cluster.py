"""Attaching to a Ray cluster, or starting a private one that talks to this machine alone."""

import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from tenacity import retry, retry_if_exception_message, stop_after_attempt

from optscout.errors import InputError, OptscoutError

# Ray reads these when it is imported. Its hook for `uv run` would ship the current directory.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listen on loopback only.
    # Workers started in advance lack our environment, and would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}

# Ray keeps the first token that it sees, so each private cluster of this process has the same.
_TOKEN = secrets.token_hex(32)

log = logging.getLogger("optscout.workers")


def cluster_address(address: str | None) -> str | None:
    """The cluster to attach to, if `address` or `RAY_ADDRESS` names one."""
    address = address or os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise InputError(
            f"cannot attach to Ray at {address}: on a node of the cluster, pass --address with "
            "`auto` or the head's HOST:PORT; from elsewhere, use `ray job submit`; "
            "for a private Ray, unset RAY_ADDRESS"
        )
    return address or None


@contextmanager
def connect(address: str | None, workers: int | None) -> Iterator[None]:
    """Use the cluster at `address`, or else start one of `workers` CPUs."""
    os.environ.update(QUIET)
    if not address:
        os.environ.update(PRIVATE, RAY_AUTH_TOKEN=_TOKEN)
    import ray

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray's notices would spoil --json.
        on_termination = signal.getsignal(signal.SIGTERM)
        # Ray looks for the provider file after start-up too, so the folder outlives Ray.
        home = "" if address else stack.enter_context(TemporaryDirectory(prefix="optscout-"))
        stack.callback(ray.shutdown)
        try:
            if address:
                _knock(address)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            else:
                _start(Path(home), workers)
        except Exception as error:
            where = f"reach Ray at {address}" if address else "start Ray"
            raise OptscoutError(f"cannot {where}: {error}") from error
        signal.signal(signal.SIGTERM, on_termination)  # Ray has put in its own.
        yield


def _knock(address: str) -> None:
    """Ray would keep trying a wrong address for over ten minutes."""
    host, _, port = address.rpartition(":")
    if port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=30).close()


@retry(
    retry=retry_if_exception_message(match=".*timed out during startup"),
    stop=stop_after_attempt(3),
    before_sleep=lambda _: log.warning("Ray did not start in time; trying again"),
    reraise=True,
)
def _start(home: Path, workers: int | None) -> None:
    """Ray's parts wait a fixed time for each other, which a busy machine can exceed."""
    import ray

    earlier = set(psutil.Process().children(recursive=True))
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
        for process in set(psutil.Process().children(recursive=True)) - earlier:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        raise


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

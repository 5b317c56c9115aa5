"""Attaching to a Ray cluster, or starting a private one that talks to this machine alone."""

import logging
import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from optscout.errors import OptscoutError

# Ray reads these when it is imported. Its hook for `uv run` would ship the current directory.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def connect(address: str | None, workers: int | None) -> Iterator[None]:
    """Use the cluster at `address` or in `RAY_ADDRESS`, or else start one of `workers` CPUs."""
    address = address or os.environ.get("RAY_ADDRESS")
    os.environ.update(QUIET)
    if not address:
        os.environ.update(LOOPBACK, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    with ExitStack() as stack:
        on_termination = signal.getsignal(signal.SIGTERM)
        # Ray looks for the provider file after start-up too, so the folder outlives Ray.
        home = None if address else stack.enter_context(TemporaryDirectory(prefix="optscout-"))
        stack.callback(ray.shutdown)
        try:
            if home is None:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            else:
                with _own_home(Path(home)) as real_home:
                    ray.init(
                        "local",
                        num_cpus=workers,
                        include_dashboard=False,
                        object_store_memory=500_000_000,
                        runtime_env={"env_vars": {"HOME": real_home}},
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                    )
        except Exception as error:
            where = f"reach Ray at {address}" if address else "start Ray"
            raise OptscoutError(f"cannot {where}: {error}") from error
        signal.signal(signal.SIGTERM, on_termination)  # Ray has put in its own.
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

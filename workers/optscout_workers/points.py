"""Ray's driver for `minimize`. It evaluates the points that it is sent, each in a task."""

import os
import pickle
import secrets
import signal
import sys
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from typing import Any

import cloudpickle

from optscout.errors import OptscoutError
from optscout.workspace.secrets import redact
from optscout_workers.executor import PRIVATE, QUIET


def serve(connection: Connection) -> None:
    lock = Lock()

    def send(*message: object) -> None:
        with lock, suppress(OSError):
            connection.send(message)

    def report(number: int, ended: Future[bytes]) -> None:
        if (error := ended.exception()) is None:  # The objective's own errors are values.
            send("ended", number, ended.result())
        elif isinstance(error, ray.exceptions.RayTaskError):
            send("fault", f"Ray's workers need this version of optscout: {redact(str(error))}")
        else:
            send("lost", number, redact(str(error)).partition("\n")[0].partition(". ")[0])

    address, needs = connection.recv()
    private = address == "local"
    os.environ.update(
        QUIET | (PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)} if private else {})
    )

    import ray

    from optscout_workers.cluster import connect

    try:
        # `minimize` decides what a lost worker means, so Ray does not try again by itself.
        task = ray.remote(max_retries=0, **needs)(_evaluate)
        with connect(None if private else address, None, partial(send, "warning")):
            if not (room := _room(ray.nodes(), needs)):  # type: ignore[no-untyped-call]
                lack = f"no node has what an evaluation needs, {needs or 'a CPU'}"
                if private:
                    raise OptscoutError(lack)
                send("warning", f"{lack}; waiting for one")
            send("ended", 0, pickle.dumps(room))
            if message := connection.recv():
                sent = [ray.put(message)]  # In a list, so that Ray leaves the fetching to us.
                while message := connection.recv():
                    ended = task.remote(sent, message[1]).future()
                    ended.add_done_callback(partial(report, message[0]))
    except (OptscoutError, ValueError, TypeError) as error:
        send("fault", redact(str(error)).partition(". Finished work")[0])


def _room(nodes: list[dict[str, Any]], needs: dict[str, Any]) -> int:
    """How many evaluations the nodes hold at once."""
    asked = {"CPU": needs.get("num_cpus", 1), "GPU": needs.get("num_gpus")}
    asked |= {"memory": needs.get("memory")} | needs.get("resources", {})
    return sum(
        int(min((node["Resources"].get(name, 0) / n for name, n in asked.items() if n), default=1))
        for node in nodes
        if node["Alive"]
    )


def _evaluate(sent: list[Any], job: Any) -> bytes:
    """On a worker. One that lacks any of the caller's modules, as they are now, gets copies."""
    import ray

    from optscout.session import workers

    if not workers.received:
        workers.received, modules, path, folder = ray.get(sent[0])
        with suppress(OSError):
            os.chdir(folder)
        sys.path[:0] = path
        if not all(
            os.access(p, os.R_OK) and p.read_bytes() == text for p, text in modules.values()
        ):
            context = ray.get_runtime_context()
            home = mkdtemp(dir=Path(context.get_temp_dir(), context.get_session_name()))
            for name, (_, text) in modules.items():
                Path(home, name).parent.mkdir(parents=True, exist_ok=True)
                Path(home, name).write_bytes(text)
            sys.path.insert(0, home)
    try:
        return bytes(cloudpickle.dumps(workers.in_worker(job)))
    except BaseException as error:  # `sys.exit` would end the worker, and pass for its loss.
        return pickle.dumps(workers.Failure(error))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        serve(Connection(int(sys.argv[1])))

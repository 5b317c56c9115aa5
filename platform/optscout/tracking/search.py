"""The process that logs a search of `minimize` as one MLflow run. It catches up after an outage."""

import math
import os
import re
import sys
import time
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Event, Thread
from typing import Any

INTERVAL, RETRY_INTERVAL = 3, 30  # Seconds.


class Run:
    """Keeps what it is told until MLflow has taken it. Numbers are metrics, and texts are tags."""

    def __init__(self, experiment: str, name: str, settings: dict[str, Any]) -> None:
        self._experiment, self._name, self._settings = experiment, name, settings
        self._id, self._began = "", round(1000 * time.time())
        self._points: list[tuple[str, Any, float, int]] = []
        self._latest: dict[str, tuple[str, Any, float, int]] = {}
        self._parameters: list[Any] = []
        self._status = "KILLED"

    def note(
        self, step: int, at: float, curves: dict[str, Any], latest: dict[str, Any], status: str
    ) -> None:
        """Of `latest`, only the last value before each flush is logged."""
        self._points += [(key, value, at, step) for key, value in curves.items()]
        self._latest |= {key: (key, value, at, step) for key, value in latest.items()}
        self._status = status or self._status

    def flush(self, last: bool) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Metric, RunTag

        from optscout.workspace.secrets import redact

        if not self._id:
            self._create()
        client, metrics, tags = MlflowClient(), [], []
        for key, value, at, step in [*self._points, *self._latest.values()]:
            if isinstance(value, str):
                tags.append(RunTag(_key(key), redact(value)[:5000]))
            elif value is not None and math.isfinite(value):
                metrics.append(Metric(_key(key), value, round(1000 * at), step))
        client.log_batch(self._id, metrics, self._parameters, tags)
        self._points, self._latest, self._parameters = [], {}, []
        if last:
            client.set_terminated(self._id, self._status)

    def _create(self) -> None:
        import mlflow
        from mlflow.entities import Param

        from optscout.tracking.location import URI_VARIABLE, create, sqlite_uri
        from optscout.workspace.secrets import redact

        if not os.environ.get(URI_VARIABLE):  # Where `mlflow ui` looks.
            if not (path := Path("mlflow.db").absolute()).exists():
                create(path)
            mlflow.set_tracking_uri(sqlite_uri(path))
        client = mlflow.MlflowClient()
        if client.get_experiment_by_name(self._experiment) is None:
            with suppress(mlflow.MlflowException):  # Another search may have been first.
                kind = {"mlflow.experimentKind": "custom_model_development"}
                client.create_experiment(self._experiment, tags=kind)
        found = mlflow.set_experiment(self._experiment).experiment_id
        self._parameters = [Param(_key(k), redact(str(v))) for k, v in self._settings.items()]
        self._id = client.create_run(found, self._began, run_name=self._name).info.run_id


def _key(name: str) -> str:
    """MLflow takes few characters in a key. The others are spelled out, so no two keys merge."""
    return re.sub(r"[^\w .-]", lambda found: f"_{ord(found[0]):x}", name)[:250]


def main(connection: Connection) -> None:
    run, messages, ended = Run(*connection.recv()), deque[Any](), Event()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while message := connection.recv():
                messages.append(message)
        ended.set()

    Thread(target=listen, daemon=True).start()  # Before any slow import, or the search would wait.

    from optscout.tracking.location import environment
    from optscout.workspace.secrets import redact

    os.environ.update({"MLFLOW_LOGGING_LEVEL": "ERROR"} | environment())
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    failing = last = False
    while not last:
        last = ended.is_set()
        while messages:
            run.note(*messages.popleft())
        try:
            run.flush(last)
            failing = False
        except Exception as error:
            if last or not failing:
                cause = " ".join(redact(f"{type(error).__name__}: {error}").split())[:300]
                outlook = "giving up" if last else "the search goes on"
                with suppress(OSError):
                    connection.send(("warning", f"cannot log to MLflow; {outlook} ({cause})"))
            failing = True
        ended.wait(RETRY_INTERVAL if failing else INTERVAL)


if __name__ == "__main__":
    with suppress(EOFError):
        main(Connection(int(sys.argv[1])))

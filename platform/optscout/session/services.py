"""Ray and MLflow for `minimize`. Each is used through a process of its own.

So the caller imports neither, and keeps its own signal handlers, logging, Ray and MLflow run.
"""

import logging
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import count
from multiprocessing import Pipe
from numbers import Real
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from scipy.optimize import OptimizeResult

from optscout.core.archive import Archive
from optscout.core.fingerprint import is_library, is_library_file
from optscout.core.ranking import Ranking
from optscout.core.space import Space
from optscout.errors import InputError, OptscoutError, unknown
from optscout.installation import require_full
from optscout.session.session import Session
from optscout.session.workers import Job, LostError, Submit, WithArguments, pickled

_PATIENCE = 60  # Seconds that a process has to finish its work and end.
_NEEDS = ("num_cpus", "num_gpus", "memory", "resources")  # Ray's words for what a task takes.

log = logging.getLogger(__name__)


class _Service:
    """Runs a module as a program, which ends when the connection closes or the caller dies."""

    def __init__(self, module: str) -> None:
        self._connection, theirs = Pipe()
        self._listener = Thread(target=self._listen, daemon=True)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the caller, which then ends this in good order.
            )
        self._listener.start()

    def send(self, *message: object) -> None:
        with suppress(OSError):  # The listener says why.
            self._connection.send(message)

    def close(self) -> None:
        self.send()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_PATIENCE)
        finally:
            self._process.kill()
            self._process.wait()
            self._listener.join(1)
            self._connection.close()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                kind, *content = self._connection.recv()
                if kind == "warning":
                    log.warning("%s", *content)
                else:
                    self._heard(kind, *content)
        self._heard("gone")

    def _heard(self, kind: str, *content: Any) -> None:
        """A message other than a warning."""


class Cluster(_Service):
    """A connection to Ray, which is made at once. `room` says how many evaluations fit on it."""

    def __init__(self, given: object) -> None:
        needs = dict(given) if isinstance(given, Mapping) else {"address": given}
        address = needs.pop("address", "auto")
        if not isinstance(address, str) or not address or "://" in address:
            raise InputError(
                f"ray must be 'auto', the head's HOST:PORT or 'local', got {address!r}; "
                "from outside the cluster, start the script with `ray job submit`"
            )
        for key in needs.keys() - set(_NEEDS):
            raise InputError(unknown("key of ray", str(key), ("address", *_NEEDS)))
        require_full("minimize with ray")
        ready: Future[int] = Future()
        self._waiting, self._numbers, self._lock = {0: ready}, count(1), Lock()
        self._fault = ""
        super().__init__("optscout_workers.points")
        try:
            self.send(address, needs)
            self.room = ready.result()
        except BaseException:
            self._process.terminate()  # It does not listen while Ray is starting.
            self.close()
            raise

    def submitter(self, fun: WithArguments) -> Submit:
        path = [place for place in map(os.path.abspath, sys.path) if not is_library_file(place)]
        self.send(pickled(fun), _own_modules(), path, Path.cwd())
        return self._submit

    def _submit(self, job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # Closing ends it.
        with self._lock:
            if self._fault:
                raise OptscoutError(self._fault)
            self._waiting[number := next(self._numbers)] = future
        self.send(number, job)
        return future

    def _heard(self, kind: str, *content: Any) -> None:
        if kind in ("fault", "gone"):
            with self._lock:
                self._fault = self._fault or (*content, "the process that drives Ray has died")[0]
            while self._waiting:
                self._waiting.popitem()[1].set_exception(OptscoutError(self._fault))
        elif future := self._waiting.pop(content[0], None):
            try:
                if kind == "lost":
                    raise LostError(content[1])
                future.set_result(pickle.loads(content[1]))
            except Exception as error:
                future.set_exception(error)


def _own_modules() -> dict[str, tuple[Path, bytes]]:
    """The user's modules that have been imported, by their file's name within a folder."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        own = file.endswith(".py") and not (is_library_file(file) or is_library(name))
        if own and name not in ("__main__", "__mp_main__"):
            place = name.replace(".", "/") + "/__init__" * file.endswith("__init__.py") + ".py"
            with suppress(OSError):
                found[place] = Path(file).absolute(), Path(file).read_bytes()
    return found


class Tracker(_Service):
    """One MLflow run, with all evaluations so far. Nothing that goes wrong in it ends a search."""

    def __init__(self, experiment: str, name: str, settings: dict[str, Any], space: Space) -> None:
        self._space, self._seen, self._failures = space, 0, 0
        self._ranking: Ranking | None = None
        self._best: object = None
        super().__init__("optscout.tracking.search")
        self.send(experiment, name, settings)

    def follow(self, archive: Archive) -> None:
        """Log the new evaluations: the first thousand, and then those at three-digit steps."""
        ranking = self._ranking = self._ranking or Ranking(noisy=archive.ranking.noisy)
        ranking.limits, ranking.sizes = archive.ranking.limits, archive.ranking.sizes
        for trial in archive.told[self._seen :]:
            ranking.add(trial, [])
            self._seen += 1
            if (step := self._seen - archive.given) < 1:
                continue
            self._failures += math.isnan(trial.value)
            if step % 10 ** max(len(str(step)) - 3, 0) == 0:
                curves = {"value": trial.value, "best_value": ranking.record}
                best, point = ranking.best, {}
                if best is not None and best.trials[0].key != self._best:
                    self._best = best.trials[0].key
                    point = _named("x", self._space.shown(best.trials[0].x))
                self.send(step, time.time(), curves | {"failures": self._failures}, point, None)

    def finish(self, result: OptimizeResult) -> None:
        last = {"evaluations": result.nfev, "failures": self._failures, "stop": str(result.stop)}
        last |= {"best_value" if result.success else "nearest_value": result.fun}
        last |= {"standard_error": result.get("fun_error"), "violation": result.get("maxcv")}
        last |= _named("x", result.x) | _named("output", result.get("outputs", {}))
        last["mlflow.note.content"] = result.message
        self.send(result.nfev, time.time(), {}, last, "FINISHED" if result.success else "FAILED")

    def _heard(self, kind: str, *content: Any) -> None:
        if self._process.wait():
            log.warning("MLflow has not taken all of the search")


@contextmanager
def tracking(
    experiment: str, fun: object, session: Session, settings: dict[str, Any]
) -> Iterator[Tracker]:
    """A search that is cut short leaves a run that says so."""
    question, named = session._question, getattr(fun, "func", fun)
    settings = {k: v for k, v in settings.items() if isinstance(v, Real | str | os.PathLike)}
    settings |= {"method": session._method.name, "budget": session._budget}
    settings |= {key: getattr(question, key) for key in ("residuals", "noisy", "seeded")}
    settings |= {"objective": question.objective} if question.objective else {}
    settings |= {f"limit.{e.name}": [e.low.tolist(), e.high.tolist()] for e in question.limits}
    settings |= _named("context", question.context)
    name = getattr(named, "__name__", type(named).__name__)
    tracker = Tracker(experiment, name, {k: str(v) for k, v in settings.items()}, question.space)
    try:
        tracker.follow(session._archive)
        session._follower = tracker.follow
        yield tracker
    except Exception as error:
        tracker.send(0, time.time(), {}, {"error": type(error).__name__}, "FAILED")
        raise
    finally:
        tracker.close()


def experiment_name(given: object) -> str:
    if not isinstance(given, str) or not given.strip() or "://" in given:
        raise InputError("mlflow must name an experiment; MLFLOW_TRACKING_URI names the server")
    require_full("minimize with mlflow")
    return given


def _named(prefix: str, values: Any) -> dict[str, float | str]:
    """Numbers and labels. Arrays are left out."""
    pairs = values.items() if isinstance(values, Mapping) else enumerate(values.tolist())
    return {
        f"{prefix}.{name}": value if type(value) in (int, float) else str(value)
        for name, value in pairs
        if not getattr(value, "ndim", 0)
    }

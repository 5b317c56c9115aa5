"""Ways to evaluate several points at once: in processes, or by the caller's map or executor."""

import io
import os
import pickle
import random
import re
import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from numbers import Integral
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np

from optscout.arrays import Floats
from optscout.core.archive import Reading
from optscout.errors import InputError, OptscoutError
from optscout.session import arguments
from optscout.session.question import Question

Job: TypeAlias = Floats | tuple[Floats, int]  # A point, and its seed if it takes one.
Map: TypeAlias = Callable[[Callable[[Job], Any], list[Job]], Iterable[Any]]
# Starts an evaluation, whose result is a value or a `Failure`.
Submit: TypeAlias = Callable[[Job], Future[Any]]

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
received = b""  # In a worker process, the pickled objective.


@dataclass(frozen=True)
class WithArguments:
    """The objective with its `args`, and the constraints. Each may change its copy of the point."""

    fun: Callable[..., object]
    args: tuple[Any, ...]
    question: Question

    def __call__(self, job: Job) -> float | Reading:
        x, seed = (job[0], {"seed": job[1]}) if isinstance(job, tuple) else (job, {})
        returned = self.fun(self.question.space.shown(x), *self.args, **seed)
        return self.question.read(x, returned, "the objective must return")


@dataclass(frozen=True)
class Failure:
    """An exception that is returned rather than raised, so that the batch's other values arrive."""

    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        """Many exceptions cannot be pickled, or come back with another message or not at all."""
        error, kind = self.error, type(self.error)
        where = f"In a worker:\n{''.join(traceback.format_tb(error.__traceback__))}"
        forms: list[Any] = [(error,), (kind, error.args, vars(error)), (kind, (str(error),), {})]
        for form in forms:
            for dumps in (pickle.dumps, cloudpickle.dumps):
                with suppress(Exception):
                    if str(_rebuilt(sent := dumps(form), "").error) == str(error):
                        return _rebuilt, (sent, where)
        return _rebuilt, (pickle.dumps((RuntimeError(f"{kind.__name__}: {error}"),)), where)


def _rebuilt(sent: bytes, note: str) -> Failure:
    error, *parts = pickle.loads(sent)
    if parts:  # Made without its constructor, whose parameters need not be its `args`.
        error = error.__new__(error)
        error.args, error.__dict__ = parts
    error.add_note(note)
    return Failure(error)


class LostError(OptscoutError):
    """A worker died during an evaluation, which another worker may well finish."""


@contextmanager
def submitter(fun: WithArguments, workers: int, executor: Executor | None) -> Iterator[Submit]:
    """Starts evaluations in the caller's executor, or in processes that end with the block."""
    if executor is not None:
        yield lambda x: _as_future(executor.submit(_task(fun), x))
        return

    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    share = str(max(cpu_count() // workers, 1))
    limits = {name: os.environ.get(name, share) for name in _THREAD_LIMITS}
    start = {"initializer": _serve, "initargs": (pickled(fun), os.getpid()), "env": limits}
    # Each process has a pool of its own, since one death ends all the work of a pool.
    pools: list[Any] = []
    idle: deque[Any] = deque()

    def relay(pool: Any, future: Future[Any], ended: Future[Any]) -> None:
        if isinstance(error := ended.exception(), TerminatedWorkerError):
            code = re.search(r"exit codes of the workers are {(.+?)}", str(error))
            return future.set_exception(LostError(f"it ended with {code[1] if code else error}"))
        idle.append(pool)
        return future.set_result(ended.result() if error is None else Failure(error))

    def submit(job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        if not (used := bool(idle)):
            pools.append(ProcessPoolExecutor(1, **start))
        pool = idle.popleft() if used else pools[-1]
        try:
            pool.submit(in_worker, job).add_done_callback(partial(relay, pool, future))
        except TerminatedWorkerError:  # It died while it was idle.
            return submit(job)
        return future

    try:
        yield submit
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def pickled(fun: WithArguments) -> bytes:
    """For `in_worker`, which finds it in `received`."""
    pickler = _Pickler(stream := io.BytesIO())
    try:
        pickler.dump(fun)
        pickler.dump(pickler.generators.copy())
    except Exception as error:
        raise _cannot_travel(error) from error
    return stream.getvalue()


def checked(workers: int | Map, executor: object, asynchronous: object) -> int | Map:
    """`workers` as a map or a positive number."""
    count = int(workers) if isinstance(workers, Integral) else 0
    if not (callable(workers) or count > 0 or count == -1):
        raise InputError(
            f"workers must be a number of processes, -1 for all CPUs, or a map; got {workers!r}"
        )
    if isinstance(executor, type) or not (executor is None or hasattr(executor, "submit")):
        raise InputError(f"executor must be one of concurrent.futures, got {executor!r}")
    arguments.switch("asynchronous", asynchronous)
    if callable(workers) and (asynchronous or executor is not None):
        raise InputError(
            "with asynchronous or executor, workers must be the number of points to keep under "
            "way, not a map"
        )
    if count == -1:
        from joblib import cpu_count

        return int(cpu_count())
    return workers if callable(workers) else count


def mapped(map_: Map, objective: WithArguments, points: list[Job]) -> Iterator[Any]:
    """Each point's value or its `Failure`, as soon as the map gives that."""
    outcomes, missing = iter(map_(_task(objective), list(points))), object()
    for x in [*points, None]:
        outcome: Any = next(outcomes, missing)
        if (outcome is missing) != (x is None):
            raise InputError(f"workers must return one value for each of its {len(points)} points")
        if x is not None:
            # Dask's map gives futures.
            yield outcome.result() if hasattr(outcome, "add_done_callback") else outcome


def _task(fun: WithArguments) -> Callable[[Job], object]:
    """Dask answers a call that it has seen from memory, so no two tasks are alike."""
    return partial(_guarded, fun, nonce=uuid.uuid4().hex)


def _as_future(job: Any) -> Future[Any]:
    """Dask's futures, like submitit's jobs, are not those that `concurrent.futures` waits for."""
    if isinstance(job, Future):
        return job
    if not callable(getattr(job, "result", None)):
        raise InputError(f"executor.submit must return a future, got {job!r}")
    future: Future[Any] = Future()
    future.add_done_callback(lambda _: future.cancelled() and job.cancel())

    def relay() -> None:
        try:
            settle = partial(future.set_result, job.result())
        except BaseException as error:
            settle = partial(future.set_exception, error)
        if future.set_running_or_notify_cancel():
            settle()

    threading.Thread(target=relay, daemon=True).start()
    return future


def _guarded(fun: Callable[[Job], object], x: Job, nonce: str = "") -> object:
    try:
        return fun(x)
    except Exception as error:
        return Failure(error)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also sends a script's caches, empty, and lists the random generators that it copies."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.generators: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.random.BitGenerator | np.random.RandomState | random.Random):
            self.generators.append(value)
        elif type(value) is cached_property:  # It holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        elif type(value) is WeakKeyDictionary:  # The cache of `singledispatch`.
            return WeakKeyDictionary, (dict(value),)
        elif type(value) is type(_objective) and not _importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _importable(function: Any) -> bool:
    with suppress(pickle.PicklingError, AttributeError):
        return function.__module__ != "__main__" and bool(pickle.dumps(function))
    return False


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _cannot_travel(error: Exception) -> InputError:
    return InputError(
        f"fun and args cannot be sent to worker processes, with any constraints: {error}; "
        "make that inside fun, or pass a ThreadPoolExecutor as executor"
    )


def _serve(sent: bytes, parent: int) -> None:
    """Prepare a worker process, which must not outlive a caller that is killed."""
    global received
    received = sent

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def in_worker(x: Job) -> object:
    """A generator that `fun` draws from gets a stream of its own, or all workers' noise is one.

    One that `fun` only copies, as scikit-learn does, is part of the function and stays as it is.
    """
    fun, untouched = _objective()
    outcome = _guarded(fun, x)
    for generator in [each for each, state in untouched.items() if pickle.dumps(each) != state]:
        del untouched[generator]
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)().state
        else:  # These also hold their next normal deviate.
            generator.seed()
    return outcome


@cache
def _objective() -> tuple[Any, dict[Any, bytes]]:
    """The objective, and its generators' states. Unlike `_serve`, this can report an error."""
    unpickler = pickle.Unpickler(io.BytesIO(received))
    try:
        return unpickler.load(), {each: pickle.dumps(each) for each in unpickler.load()}
    except Exception as error:
        raise _cannot_travel(error) from error

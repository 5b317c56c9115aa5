"""The loop that keeps Ray's workers busy, and decides what a lost worker means.

Ray's own retries and restarts are off: they would rerun a crashing unit unseen, and fail the next,
innocent call along with it.
"""

import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from optscout.errors import OptscoutError
from optscout.study.execute import Row
from optscout.study.secrets import redact
from optscout.study.units import Unit
from optscout_workers import remote
from optscout_workers.queue import UnitQueue
from optscout_workers.remote import Failed, Whereabouts

MAX_FAILED_STARTS = 10

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_ONE_CORE: dict[str, Any] = {
    "num_cpus": 1,
    "runtime_env": {"env_vars": dict.fromkeys(_THREADS, "1")},
    "scheduling_strategy": "SPREAD",
}
_runner: Any = ray.remote(**_ONE_CORE, max_restarts=0, max_task_retries=0)(remote.Runner)
_task: Any = ray.remote(**_ONE_CORE, max_retries=0)(remote.work)
_read_crash: Any = ray.remote(num_cpus=0, max_retries=0)(remote.read_crash)


@dataclass(frozen=True)
class Attempt:
    """One try at a unit. It is `final` unless the unit has been queued again."""

    unit: Unit
    outcome: Row | Failed
    final: bool = True


@dataclass
class _Call:
    """A batch in flight. A new actor's first one is empty, and only shows that it has a CPU."""

    units: list[Unit]
    actor: Any = None
    started: float | None = None
    where: Whereabouts | None = None


class Dispatcher:
    """Works off a queue, on actors or in tasks, using at most `workers` CPUs."""

    def __init__(
        self, queue: UnitQueue, *, actors: bool, workers: int | None, time_limit: float
    ) -> None:
        self._queue, self._actors = queue, actors
        self._workers, self._time_limit = workers, time_limit
        self._calls: dict[Any, _Call] = {}
        self._failed_starts = 0
        self._wanted, self._counted = 1, -float("inf")

    def run(self) -> Generator[list[Attempt]]:
        """Yield attempts as they end, and at least twice a second. Closing frees every worker."""
        try:
            while self._queue or any(call.units for call in self._calls.values()):
                self._grow()
                streams = list(self._calls)
                ray.wait(streams, timeout=0.5)
                ready, _ = ray.wait(streams, num_returns=len(streams), timeout=0)
                attempts = [attempt for stream in ready for attempt in self._receive(stream)]
                yield attempts + self._end_overdue()
        finally:
            for stream in list(self._calls):
                self._abandon(stream)

    def _grow(self) -> None:
        if time.monotonic() > self._counted + 2:
            # Asking for twice the cluster leaves requests pending. They take up any node that
            # joins, tell an autoscaler to add one, and vanish if the coordinator dies.
            cpus = int(ray.cluster_resources().get("CPU", 0))
            self._wanted = min(self._workers or 2 * cpus + 1, 2 * cpus + 1)
            self._counted = time.monotonic()
        starting = sum(not call.units for call in self._calls.values())
        while len(self._calls) < self._wanted and len(self._queue) > starting:
            if self._actors:
                self._send([], _runner.remote())
                starting += 1
            else:
                self._send(self._queue.take(self._wanted))

    def _send(self, units: list[Unit], actor: Any = None) -> None:
        self._calls[(actor.work if actor else _task).remote(units)] = _Call(units, actor)

    def _receive(self, stream: Any) -> list[Attempt]:
        call = self._calls[stream]
        try:
            message = ray.get(next(stream))
        except RayError as error:
            self._abandon(stream)
            return self._lost(call, str(error))
        if isinstance(message, Whereabouts):
            call.started, call.where = time.monotonic(), message
            self._failed_starts = 0
            return []

        del self._calls[stream]
        if call.units and call.started:
            slices = (time.monotonic() - call.started) / remote.SLICE
            self._queue.settle(call.units, len(message), slices)
        attempts = [
            Attempt(unit, outcome, not (isinstance(outcome, Failed) and self._queue.retry(unit)))
            for unit, outcome in zip(call.units, message, strict=False)
        ]
        if call.actor and self._queue:
            self._send(self._queue.take(self._wanted), call.actor)
        elif call.actor:
            ray.kill(call.actor)
        return attempts

    def _lost(self, call: _Call, explanation: str) -> list[Attempt]:
        explanation = redact(explanation)
        if not call.units:
            self._failed_starts += 1
            if self._failed_starts > MAX_FAILED_STARTS + self._wanted:
                raise OptscoutError(f"Ray's workers do not start: {explanation}")
        if len(call.units) != 1:
            self._queue.suspect(call.units)
            return []
        trace = self._crash_trace(call.where)
        cause = trace.partition("\n")[0] or "it exited or was killed, or its node was lost"
        failure = Failed(f"the worker process died: {cause}", f"{trace}\n{explanation}".strip())
        return [Attempt(call.units[0], failure, not self._queue.retry(call.units[0]))]

    def _crash_trace(self, where: Whereabouts | None) -> str:
        if where is None:
            return ""
        there = NodeAffinitySchedulingStrategy(where.node, soft=False)
        reading = _read_crash.options(scheduling_strategy=there).remote(where.crash_file)
        try:
            return str(ray.get(reading, timeout=15))
        except RayError:
            return ""

    def _end_overdue(self) -> list[Attempt]:
        attempts = []
        for stream, call in list(self._calls.items()):
            if call.started and time.monotonic() - call.started > self._time_limit + remote.SLICE:
                self._abandon(stream)
                if len(call.units) == 1:  # Trying again would only take as long.
                    cause = f"no result after {self._time_limit:g} s (execution.unit_time_limit)"
                    attempts.append(Attempt(call.units[0], Failed(cause)))
                else:
                    self._queue.suspect(call.units)
        return attempts

    def _abandon(self, stream: Any) -> None:
        actor = self._calls.pop(stream).actor
        if actor:
            ray.kill(actor)  # Cancelling cannot stop a busy actor.
        else:
            ray.cancel(stream, force=True)

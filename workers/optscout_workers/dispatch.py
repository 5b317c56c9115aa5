"""The loop that keeps Ray's workers busy, and decides what a lost worker means.

Ray's own retries and restarts are off: they would rerun a crashing unit unseen, and fail the next,
innocent call along with it.
"""

import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from optscout.errors import OptscoutError
from optscout.study.executor import Attempt, Failed
from optscout.study.spec import Execution
from optscout.study.units import Unit
from optscout.workspace.secrets import redact
from optscout_workers import remote
from optscout_workers.remote import Whereabouts

MAX_FAILED_STARTS = 10
MAX_NODE_LOSSES = 10  # Per unit. Beyond this, the unit may be what brings its nodes down.

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_runner: Any = ray.remote(max_restarts=0, max_task_retries=0)(remote.Runner)
_task: Any = ray.remote(max_retries=0)(remote.work)
_read_crash: Any = ray.remote(num_cpus=0, max_retries=0)(remote.read_crash)
MAX_BATCH = 500


@dataclass
class _Call:
    """A batch in flight. A new actor's first one is empty, and only shows that it has a CPU."""

    units: list[Unit]
    actor: Any = None
    where: Whereabouts | None = None
    started: float | None = None


def shortfall(limits: Execution) -> str | None:
    """What a study asks for each unit, if no node has that much. One CPU may be on its way."""
    asked = {"CPU": limits.cpus, "GPU": limits.gpus, "memory": 1e9 * limits.memory_gb}
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    fits = any(all(node.get(name, 0) >= n for name, n in asked.items()) for node in nodes)
    if fits or list(asked.values()) == [1, 0, 0]:
        return None
    return (
        f"no node has the {limits.cpus} CPUs, {limits.gpus:g} GPUs and {limits.memory_gb:g} GB "
        "that each unit needs"
    )


class UnitQueue:
    """Draws lazily from `units`, of which there are `count`."""

    def __init__(self, units: Iterable[Unit], count: int, attempts: int) -> None:
        self._fresh = iter(units)
        self._fresh_count = count
        self._returned: deque[Unit] = deque()
        self._suspects: deque[Unit] = deque()  # Run alone, so that a crash has one culprit.
        self._failures: Counter[str] = Counter()
        self._attempts = attempts
        self._batch = 1

    def __len__(self) -> int:
        return self._fresh_count + len(self._returned) + len(self._suspects)

    def peek(self) -> Unit:
        """The next unit, which stays queued. Call it before any has been taken."""
        self._returned.extend(self.take(workers=1))
        return self._returned[0]

    def take(self, workers: int) -> list[Unit]:
        """The next batch. Near the end it shrinks, so that all `workers` finish together."""
        if self._suspects:
            return [self._suspects.popleft()]
        size = max(1, min(self._batch, len(self) // (2 * workers)))
        batch = [self._returned.popleft() for _ in range(min(size, len(self._returned)))]
        fresh = list(islice(self._fresh, size - len(batch)))
        self._fresh_count -= len(fresh)
        return batch + fresh

    def settle(self, batch: Sequence[Unit], done: int, slices: float) -> None:
        """A call did `done` units in so many time slices. Take back the rest, and keep the pace."""
        self._returned.extendleft(reversed(batch[done:]))
        self._batch = max(1, min(MAX_BATCH, 4 * done, round(done / max(slices, 1e-3))))

    def suspect(self, batch: Sequence[Unit]) -> None:
        """A batch was lost, and none of its units can be blamed yet."""
        self._suspects.extend(batch)

    def retry(self, unit: Unit) -> bool:
        """Queue a failed unit again, unless it has had all its attempts."""
        self._failures[unit.key] += 1
        if self._failures[unit.key] >= self._attempts:
            return False
        self._suspects.append(unit)
        return True


class Dispatcher:
    """Works off a queue on at most `workers` CPUs: runs on actors, and other units in tasks.

    A race's rounds are shorter than an actor's start, so they hand their actors on in `spare`.
    """

    def __init__(
        self, queue: UnitQueue, workers: int | None, limits: Execution, spare: deque[Any]
    ) -> None:
        self._queue, self._workers, self._time_limit = queue, workers, limits.unit_time_limit
        self._cpus = limits.cpus
        needs = {
            "num_cpus": limits.cpus,
            "num_gpus": limits.gpus or None,
            "memory": int(1e9 * limits.memory_gb) or None,
            "runtime_env": {"env_vars": dict.fromkeys(_THREADS, str(limits.cpus))},
            "scheduling_strategy": "SPREAD",
        }
        self._runner, self._task = _runner.options(**needs), _task.options(**needs)
        self._actors = bool(queue) and queue.peek().kind == "runs"
        self._spare, self._keeps = spare, self._actors and queue.peek().recurring
        self._calls: dict[Any, _Call] = {}
        self._inquests: dict[Any, tuple[Unit, str]] = {}  # Crash traces being fetched.
        self._node_losses: Counter[str] = Counter()
        self._failed_starts = 0
        self._wanted, self._counted = 1, -float("inf")

    @property
    def busy(self) -> int:
        """The CPUs that are working on units."""
        return self._cpus * sum(bool(call.units and call.where) for call in self._calls.values())

    def run(self) -> Generator[list[Attempt]]:
        """Yield attempts as they end, and at least twice a second. Closing frees every worker."""
        try:
            while self._queue or self._inquests or any(c.units for c in self._calls.values()):
                self._resize()
                pending = [*self._calls, *self._inquests]
                ray.wait(pending, timeout=0.5)
                attempts = []
                for ready in ray.wait(pending, num_returns=len(pending), timeout=0)[0]:
                    attempts += self._receive(ready) if ready in self._calls else self._judge(ready)
                yield attempts + self._end_overdue()
        finally:
            for stream in list(self._calls):
                self._release(stream)

    def _resize(self) -> None:
        if time.monotonic() > self._counted + 2:
            # Asking for twice the cluster leaves requests pending. They take up any node that
            # joins, tell an autoscaler to add one, and vanish if the coordinator dies.
            cpus = int(ray.cluster_resources().get("CPU", 0))
            most = 2 * cpus // self._cpus + 1
            self._wanted = max(1, min(self._workers // self._cpus, most)) if self._workers else most
            self._counted = time.monotonic()
        starting = [stream for stream, call in self._calls.items() if not call.units]
        while len(starting) > len(self._queue):  # An autoscaler would add nodes for these.
            self._release(starting.pop())
        while len(self._calls) < self._wanted and len(self._queue) > len(starting):
            if self._actors:
                actor = self._spare.pop() if self._spare else self._runner.remote()
                starting.append(self._send(_Call([], actor)))
            else:
                self._send(_Call(self._queue.take(self._wanted)))
        while self._spare and not self._keeps:
            ray.kill(self._spare.pop())

    def _send(self, call: _Call) -> Any:
        stream = (call.actor.work if call.actor else self._task).remote(call.units)
        self._calls[stream] = call
        return stream

    def _receive(self, stream: Any) -> list[Attempt]:
        call = self._calls[stream]
        try:
            message = ray.get(next(stream))
        except RayError as error:
            self._abandon(stream)
            self._lost(call, redact(str(error)))
            return []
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
            self._send(_Call(self._queue.take(self._wanted), call.actor, call.where))
        elif self._keeps:
            self._spare.append(call.actor)
        elif call.actor:
            ray.kill(call.actor)
        return attempts

    def _lost(self, call: _Call, explanation: str) -> None:
        if call.where is None:
            self._failed_starts += 1
            if self._failed_starts > MAX_FAILED_STARTS + self._wanted:
                raise OptscoutError(f"Ray's workers do not start: {explanation}")
        if call.where is None or len(call.units) != 1:
            self._queue.suspect(call.units)
            return
        there = NodeAffinitySchedulingStrategy(call.where.node, soft=False)
        inquest = _read_crash.options(scheduling_strategy=there).remote(call.where.crash_file)
        self._inquests[inquest] = (call.units[0], explanation)

    def _judge(self, inquest: Any) -> list[Attempt]:
        """A worker died over one unit. That counts against the unit if its node still answers."""
        unit, explanation = self._inquests.pop(inquest)
        try:
            trace = ray.get(inquest)
        except RayError:
            self._node_losses[unit.key] += 1
            if self._node_losses[unit.key] < MAX_NODE_LOSSES:
                self._queue.suspect([unit])
                return []
            cause = f"its node was lost {MAX_NODE_LOSSES} times"
            return [Attempt(unit, Failed(cause, explanation))]
        cause = trace.partition("\n")[0] or "it exited or was killed, perhaps for lack of memory"
        failure = Failed(f"the worker process died: {cause}", f"{trace}\n{explanation}".strip())
        return [Attempt(unit, failure, not self._queue.retry(unit))]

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

    def _release(self, stream: Any) -> None:
        """An actor that may still be waiting for a CPU is the last to be used again."""
        if self._keeps and not self._calls[stream].units:
            self._spare.appendleft(self._calls.pop(stream).actor)
        else:
            self._abandon(stream)

    def _abandon(self, stream: Any) -> None:
        actor = self._calls.pop(stream).actor
        if actor:
            ray.kill(actor)  # Cancelling cannot stop a busy actor.
        else:
            ray.cancel(stream, force=True)

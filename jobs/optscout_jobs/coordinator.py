"""One invocation of a study: do what is planned and not yet stored, then report."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from optscout.errors import InputError, OptscoutError
from optscout.report.publish import publish, published
from optscout.session.progress import Say, progress_bar
from optscout.study import history
from optscout.study.executor import Executor, Failed, InlineExecutor
from optscout.study.experiments import experiments
from optscout.study.fields import MAX_UNITS
from optscout.study.heartbeat import Heartbeat
from optscout.study.history import Invocation, Outcome, Summary
from optscout.study.loading import StudyFile
from optscout.study.plan import Plan
from optscout.study.prepare import prepare
from optscout.study.revisions import inherit
from optscout.study.status import FIRST, Status, status
from optscout.study.units import Row, Unit
from optscout.tracking.tracker import Tracker
from optscout.workspace.workspace import Workspace
from optscout.workspace.writer import ShardWriter, merge_shards
from optscout_workers.executor import RayExecutor

TRACKING_GRACE = 30  # Seconds past a time limit in which MLflow may still catch up.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """How to run a study. None of these changes a unit's result."""

    time_limit: float | None = None
    add_repetitions: int = 0
    tick: str | None = None
    allow_incomplete: bool = False
    report: bool = True
    track: bool = True
    say: Say = log.info


@dataclass(frozen=True)
class Ending:
    """How an invocation went. `failure` is that of the first unit to use up its attempts."""

    invocation: Invocation
    outcome: Outcome
    status: Status
    failure: Failed | None


class _Stuck(Exception):
    """A run has failed that a race cannot go on without."""


class _OutOfTime(Exception):
    """The time limit has passed."""


def choose_executor(workers: int | None, address: str | None) -> Executor:
    if workers != 0:
        return RayExecutor(address, workers)
    if address:
        raise InputError("with 0 workers a study runs in this process, so it takes no address")
    return InlineExecutor()


def open_study(file: StudyFile, location: str | None) -> tuple[Workspace, Plan, dict[str, bytes]]:
    """A study's workspace, its plan there, and the outside data to store. Nothing is written."""
    plan, imports = prepare(file)
    folder = re.sub(r"[^\w-]+", "_", plan.study.name)
    workspace = Workspace(location or f"workspaces/{folder}", must_exist=False)
    plan = inherit(workspace, plan)
    for experiment in experiments(plan):
        plan = replace(experiment, plan=plan).settle(workspace)
    return workspace, plan, imports


def run_study(
    workspace: Workspace,
    plan: Plan,
    imports: dict[str, bytes],
    executor: Executor,
    options: Options,
) -> Ending:
    """Run a plan in a workspace, which is created if need be."""
    deadline = time.monotonic() + (options.time_limit or float("inf"))
    for code in plan.code.values():
        executor.check(code)
    workspace.create()
    merge_shards(workspace)
    for name, content in imports.items():
        workspace.store.write(name, content)
    if options.add_repetitions:
        plan = _extended(workspace, plan, options.add_repetitions, options.tick)
    before = status(workspace, plan)
    workspace.set_aside_damaged()
    tick = options.tick or ("" if options.add_repetitions else None)
    invocation = history.begin(workspace, plan, before.missing(), tick)

    with Tracker(workspace, invocation) as tracker, Heartbeat(workspace, invocation.id) as heart:
        coordinator = _Coordinator(
            workspace, plan, invocation, executor, options, deadline, tracker, heart
        )
        summary = Summary()
        try:
            summary = coordinator.complete(before)
        except _OutOfTime:
            options.say("Stopped at the time limit. The same command resumes.")
        except _Stuck:
            pass
        finally:
            executor.close()
        plan, invocation = coordinator.plan, coordinator.invocation
        after = status(workspace, plan) if coordinator.has_written else before
        counts = after.counts | {"executed": coordinator.executed}
        state: history.State = "stopped" if after.missing() else "complete"
        outcome = Outcome("failed" if coordinator.failure else state, time.time(), counts, summary)
        if outcome.state == "complete" and tick is not None:
            outcome = _with_changes(workspace, invocation, outcome)
        history.end(workspace, invocation, outcome)
        if options.track:
            heart.begin("Logging to MLflow")
            tracker.finish(max(deadline, time.monotonic()) + TRACKING_GRACE)
    merge_shards(workspace)
    return Ending(invocation, outcome, after, coordinator.failure)


def _with_changes(workspace: Workspace, invocation: Invocation, outcome: Outcome) -> Outcome:
    """Compare a scheduled invocation with the last."""
    from optscout.study.changes import changes

    if not (last := history.before(workspace, invocation)):
        return outcome
    try:
        found = changes((workspace, last), (workspace, invocation), allow_incomplete=True)
    except InputError as error:
        return replace(outcome, changes=[str(error)])
    worse = sum(each.answer == "worse" for each in found)
    return replace(outcome, changes=list(map(str, found)), regressions=worse)


def _extended(workspace: Workspace, plan: Plan, more: int, tick: str | None) -> Plan:
    """Go on from the last tick's repetitions, and add some if only failed units are left."""
    last = history.find_latest(workspace, plan.study.name)
    earlier = last, history.find_latest(workspace, plan.study.name, scheduled=True)
    repetitions = max(
        [plan.study.repetitions, *(each.study["repetitions"] for each in earlier if each)]
    )
    found = status(workspace, plan.with_repetitions(repetitions))
    # Fits wait for their inputs, so behind a failed unit they do not count as work to finish.
    left = found.missing("runs", "features") if found.failures else found.missing()
    # A job that is tried again must not add them a second time.
    retried = last and (
        (tick and last.tick == tick) or not history.read_outcome(workspace, last.id)
    )
    if left <= len(found.failures) and not retried:
        added = found.planned["runs"] // repetitions * more
        if found.planned["runs"] + found.planned["features"] + added > MAX_UNITS:
            log.warning("adding no repetitions: a study may have %s units", f"{MAX_UNITS:,}")
        else:
            repetitions += more
    elif last and not retried:
        log.info("Adding no repetitions yet, since %s units are new or unfinished.", f"{left:,}")
    # The report shows this text, from which the study can be run again.
    text = f"{plan.text}\n# --set repetitions={repetitions}"
    return replace(plan.with_repetitions(repetitions), text=text)


@dataclass
class _Coordinator:
    workspace: Workspace
    plan: Plan
    invocation: Invocation
    executor: Executor
    options: Options
    deadline: float
    tracker: Tracker
    heart: Heartbeat
    has_written: bool = False
    executed: int = 0
    failure: Failed | None = None

    def complete(self, found: Status) -> Summary:
        """Take the study from where it stands to its report."""
        workspace, stored = self.workspace, found.keys
        if not found.missing() and (summary := published(workspace, self.invocation)):
            return summary
        if found.to_do[FIRST]:
            self._settle(stored)
            found = status(workspace, self.plan)
        for experiment in experiments(self.plan):
            for stage, units in experiment.stages():
                self._execute(stage, (u for u in units if u.key not in stored), found.to_do[stage])
        if self.failure and not self.options.allow_incomplete:
            return Summary()
        try:
            return self._analyse(stored)
        except OptscoutError:
            # Damage inside a shard shows only when all of it is read.
            if not workspace.set_aside_damaged():
                raise
        return self.complete(status(workspace, self.plan))

    def _settle(self, stored: set[str]) -> None:
        """Make the races, each of whose rounds follows from the last, and add their winners."""
        study, done, self.has_written = self.plan.study, 0, True
        self.heart.begin("Tuning")
        total = study.tuning.runs * sum(bool(entry.tune) for entry in study.optimizers)
        with progress_bar(total, 0, "Tuning", self.options.say, self._has_bar) as update:

            def execute(units: Sequence[Unit]) -> list[Row]:
                nonlocal done
                old = [unit.key for unit in units if unit.key in stored]
                found = self.workspace.read("runs", old).to_pylist() if old else []
                rows = {row["key"]: row for row in found}
                new = [unit for unit in units if unit.key not in rows]
                done += len(rows)
                if new:
                    self._start()
                    self._work(new, len(new), lambda n, cpus: update(done + n, cpus=cpus), rows)
                if self.failure:
                    raise _Stuck
                update(done := done + len(new))
                return [rows[unit.key] for unit in units]

            for experiment in experiments(self.plan):
                self.plan = replace(experiment, plan=self.plan).settle(self.workspace, execute)
        self.invocation = history.amend(self.workspace, self.invocation, self.plan)

    def _analyse(self, stored: set[str]) -> Summary:
        from optscout.study.analysis import Analysis

        allowed = self.options.allow_incomplete
        analysis = Analysis(
            self.workspace, self.invocation, allow_incomplete=allowed, plan=self.plan
        )
        self.has_written = True
        for stage, units in analysis.stages():
            new = {unit.key: unit for unit in units if unit.key not in stored}
            self._execute(stage, new.values(), len(new))
            stored = stored | new.keys()  # A later stage may name them again.
        self.executor.close()
        if self.failure and not allowed:
            return Summary()
        if not self.options.report:
            return Summary(selector=analysis.keep_selector())
        self.options.say("Writing the report")
        self.heart.begin("Writing the report")
        findings = analysis.findings()
        return publish(self.workspace, self.invocation, findings, analysis.keep_selector())

    @property
    def _has_bar(self) -> bool:
        """A bar would write over a debugger's prompt."""
        return not isinstance(self.executor, InlineExecutor)

    def _execute(self, stage: str, units: Iterable[Unit], count: int) -> None:
        """Do `count` units. The executor starts only if there are any."""
        if count:
            self._start()
            self.heart.begin(stage)
            with progress_bar(count, 0, stage, self.options.say, self._has_bar) as update:
                self._work(units, count, lambda done, cpus: update(done, cpus=cpus))

    def _start(self) -> None:
        if time.monotonic() > self.deadline:
            raise _OutOfTime
        self.has_written = True
        self.executor.start()
        if self.options.track:
            self.tracker.start()  # Not before: Ray's start has a deadline, and needs the CPU.

    def _work(
        self,
        units: Iterable[Unit],
        count: int,
        update: Callable[[int, int], None],
        rows: dict[str, Row] | None = None,
    ) -> None:
        """Store each unit's row, and put it into `rows` too."""
        executor, done = self.executor, 0
        # The writer is the first to close: a stopped job has 3 seconds to store its work.
        with (
            closing(executor.run(units, count, self.plan.study.execution)) as stream,
            ShardWriter(self.workspace, self.invocation.id) as writer,
        ):
            for attempts in stream:
                for attempt in attempts:
                    unit, outcome = attempt.unit, attempt.outcome
                    if isinstance(outcome, Failed):
                        why = {"cause": outcome.cause, "traceback": outcome.traceback}
                        writer.add("failures", {"key": unit.key, "unit": str(unit)} | why)
                        outcome = (attempt.final and unit.salvage(outcome.cause)) or outcome
                    if isinstance(outcome, Failed):
                        self.failure = self.failure or (outcome if attempt.final else None)
                        continue
                    writer.add(unit.kind, outcome)
                    self.executed += 1
                    if rows is not None:
                        rows[unit.key] = outcome
                writer.tick()
                self.heart.advance(sum(attempt.final for attempt in attempts))
                done += sum(attempt.final for attempt in attempts)
                update(done, executor.busy)
                if done < count and time.monotonic() > self.deadline:
                    raise _OutOfTime

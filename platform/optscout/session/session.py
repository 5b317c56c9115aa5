"""Ask and tell: a search that hands out points, and takes their values whenever they come."""

import math
import os
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from threading import RLock
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from optscout.arrays import Floats
from optscout.auto.loop import Brief, Loop, Stage, Stop
from optscout.core.archive import Archive, Reading, Trial, key_of, points_of
from optscout.core.values import SINGLE
from optscout.errors import InputError, OptscoutError
from optscout.optimizers.base import Optimizer
from optscout.session import arguments, result
from optscout.session.journal import Entry, Journal, restore
from optscout.session.learn.learn import policy_for
from optscout.session.progress import progress_bar
from optscout.session.question import Question

_COARSEST = 0.0501  # Of a coordinate's width: the most that dropping digits is taken to move it.


class Session:
    """A minimisation whose evaluations the caller makes: `ask` for a point, and `tell` its value.

    Several points may be under way, and their values may come in any order, from any thread or,
    with a journal, in another process. The arguments are those of `minimize`, less those about
    calling `fun`. Leaving a `with` block closes the session, as does dropping it.
    """

    _watched: Mapping[str, Any] = {}  # The function and its arguments, where `minimize` has them.
    _follower: Callable[[Archive], None] | None = None  # Is shown each evaluation, to log it.

    def __init__(
        self,
        bounds: ArrayLike | Bounds | Mapping[str, Any],
        budget: int,
        *,
        method: str | Optimizer = "auto",
        seed: int | np.random.Generator | None = None,
        x0: Any = None,
        step: Any = None,
        integrality: ArrayLike | None = None,
        log_scale: ArrayLike | None = None,
        constraints: Any = (),
        objective: str | None = None,
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        residuals: bool = False,
        noisy: bool = False,
        seeded: bool = False,
        context: Mapping[str, float] | None = None,
        target: float | None = None,
        time_limit: float | None = None,
        tol: float | None = None,
        data: tuple[Any, Any] | None = None,
        journal: str | os.PathLike[str] | None = None,
        callback: Callable[[OptimizeResult], object] | None = None,
        progress: bool = False,
        batch_size: int = 1,
        policy: str | os.PathLike[str] | None = None,
    ) -> None:
        space, start, steps = arguments.space(bounds, x0, step, data, integrality, log_scale)
        self._budget = arguments.count("budget", budget)
        self._batch_size = arguments.count("batch_size", batch_size)
        self._method = arguments.method(method, policy, self._batch_size)
        if callback is not None:
            arguments.function("callback", callback)
        self._seconds = arguments.number("time_limit", time_limit, 0)
        self._question = question = Question.checked(
            space, start, constraints, limits, objective, context,
            residuals=residuals, noisy=noisy, seeded=seeded,
        )  # fmt: skip
        self._space = space = question.space
        self._brief = Brief(
            space,
            None if start is None else space.nearest(start),
            steps,
            question.structured,
            question.seeded,
            arguments.number("target", target),
            arguments.number("tol", tol, 0),
            None if policy is None else policy_for(policy, space, journal, question.context),
            question.context,
        )
        self._rng, self._data = arguments.generator(seed), arguments.data(data, question)
        self._callback, self._lock, self._process = callback, RLock(), os.getpid()
        self._closed = self._begun = self._rounds = self._has_asked = False
        self._called_off: Stop | None = None
        self._pending: dict[bytes, list[Trial]] = {}
        self._under_way = 0
        self._echoes: list[tuple[Floats, float | Reading]] = []
        self._loops: list[Loop] = []
        with ExitStack() as held:
            held.callback(_end, self._loops)
            self._journal = None
            if journal is not None:
                self._journal = Journal(
                    arguments.path("journal", journal), question, dict(self._watched)
                )
                held.callback(self._journal.close)
                self._rng = arguments.generator(self._journal.seed) if seed is None else self._rng
            self._rng, self._entropy = deepcopy(self._rng), int(self._rng.integers(2**63))
            if self._journal is not None and self._journal.contents is not None:
                self._resume(self._journal)
            else:
                self._restart([])
            self._held, self._began = held, (time.monotonic(), self._archive.paid)
            bar = progress_bar(self._budget, self._archive.paid)
            self._draw = held.enter_context(bar) if progress and not self.done else None
            self._held = held.pop_all()
        weakref.finalize(self, _close_in, self._process, self._held)

    def ask(self) -> Any:
        """A point to evaluate. It holds its place in the budget until it is told.

        Raises
        ------
        OptscoutError
            If the session is done, or the points under way use up the rest of the budget.
        """
        with self._lock:
            self._check_open()
            if (stop := self._stop()) is not None:  # Not by the clock, which `done` has just read.
                why = result.ending(stop, self._loop.outcome)
                raise OptscoutError(f"there is no point to ask for: {why}")
            if self._archive.paid + self._under_way >= self._budget:
                raise OptscoutError(
                    f"the budget of {self._budget} is used up by {self._archive.paid} evaluations "
                    f"and {self._under_way} points under way; tell their values, or NaN if lost"
                )
            if (trial := self._take(True)) is None:
                if self._loop.vary() is None:
                    raise OptscoutError("every point within the bounds is evaluated or under way")
                self._record(Entry(self._loop.queue[-1].x))
                trial = self._hand_out(self._loop.queue.pop())
            return self._space.shown(trial.x)

    def seed_of(self, x: Any) -> int:
        """Under `seeded`, the seed with which to evaluate a point, as it was last handed out."""
        with self._lock:
            trials = self._pending.get(key_of(self._space.point("x", x)))
            if not trials or trials[-1].seed is None:
                raise InputError(
                    "only a point that is under way has a seed, and only if seeded=True"
                )
            return trials[-1].seed

    def tell(
        self, x: Any, value: object, constraints: list[Any] | None = None, seed: int | None = None
    ) -> None:
        """Record what the function returned for any `x`, or NaN for a failure.

        `constraints` holds what each nonlinear constraint returned. Without it, they are called.
        `seed` tells apart repeats of a point that are under way together.
        """
        intact = type(x) is np.ndarray and x.dtype == float and x.shape == self._space.lower.shape
        if not (intact and key_of(x) in self._pending):
            x = self._space.point("x", x)
        outcome = self._question.read(x, value, "the objective's value must be", constraints)
        with self._lock:
            self._check_open()
            if isinstance(outcome, Reading):
                self._archive.ranking.check(outcome, "this point")
            if (trial := self._answered(x, outcome, seed)) is not None:
                self._finish(trial, outcome, x)
            elif not self._is_known(x, outcome, seed):
                self._add(x, outcome, seed)

    @property
    def done(self) -> bool:
        """Whether the search has ended."""
        return self.stop is not None

    @property
    def stop(self) -> Stop | None:
        """Why the search has ended, or None."""
        with self._lock:
            if self._seconds is not None and not self._closed:
                self._read_clock(self._seconds)
            return self._stop()

    @property
    def ready(self) -> int:
        """How many points the method names at once, before it learns from their values."""
        with self._lock:
            if room := self.room:
                self._fill()
            return min(room, self._loop.ready)

    @property
    def room(self) -> int:
        """How many points are worth asking for now."""
        with self._lock:
            if self.done or self._loop.stop:
                return 0
            archive = self._archive
            unknown = math.inf if self._question.noisy else self._space.size - archive.visited
            return max(int(min(self._budget - archive.paid, unknown)) - self._under_way, 0)

    @property
    def pending(self) -> Any:
        """The points (n, d), or dicts, that this object has handed out and that are not told."""
        with self._lock:
            points = points_of(self._handed_out(), len(self._space.lower))
            return [self._space.shown(x) for x in points] if self._space.names else points

    def result(self) -> OptimizeResult:
        """The best point so far, with all else that `minimize` returns."""
        return self._result(as_asked=False)

    def close(self) -> None:
        """Unlock the journal and end any thread. `result` still works."""
        with self._lock:
            self._closed = True
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _result(self, as_asked: bool) -> OptimizeResult:
        with self._lock:
            stop = self.stop
            return result.in_full(self._loop, self._method.name, stop, self._earlier, as_asked)

    def _take(self, beyond: bool) -> Trial | None:
        """The round's next trial or, `beyond` the round, one more."""
        self._begun = True
        self._fill()
        loop = self._loop
        if not loop.queue and beyond and not loop.stop:
            self._record(Entry())
            self._searching(loop.more)
        if not loop.queue or loop.stop or not (beyond or loop.queue[0].id < loop.edge):
            return None
        return self._hand_out(loop.queue.popleft())

    def _hand_out(self, trial: Trial) -> Trial:
        self._pending.setdefault(trial.key, []).append(trial)
        self._under_way, self._has_asked = self._under_way + 1, True
        return trial

    def _finish(self, trial: Trial, outcome: float | Reading, x: Floats | None = None) -> None:
        """Record the outcome of a trial, whose point may have been rounded to `x`."""
        if isinstance(outcome, Reading):
            self._archive.ranking.check(outcome, "this point")
        x = None if x is None or key_of(x) == trial.key else x
        if self._journal is not None:
            stage = "extra" if trial.stage < 0 else self._loop.stages[trial.stage].optimizer
            point, asked = (trial.x, None) if x is None else (x, trial.x)
            self._record(
                Entry(point, outcome, asked, stage, trial.seed, trial.fresh, turn=trial.stage)
            )
        self._settle(trial, outcome, x)
        self._announce()

    def _settle(self, trial: Trial, outcome: float | Reading, rounded: Floats | None) -> None:
        if trial in (trials := self._pending.get(trial.key, [])):
            self._under_way -= 1
            trials.remove(trial)
            if not trials:
                del self._pending[trial.key]
        else:
            self._loop.queue.remove(trial)
        if rounded is not None:
            trial.key, self._rounds = key_of(rounded), True
            self._archive.at.setdefault(trial.key, trial)
        self._begun = True
        self._loop.tell(trial, outcome)

    def _add(self, x: Floats, outcome: float | Reading, seed: int | None) -> None:
        """Record a point that was not asked for. Before any `ask`, the search begins with it."""
        if not self._space.holds(x):
            raise InputError(f"x breaks the linear constraints: {x.tolist()}")
        entry = Entry(x, outcome, None, "extra" if self._begun else "told", seed, unasked=True)
        self._record(entry)
        self._add_unasked(entry)
        self._announce()

    def _add_unasked(self, entry: Entry) -> None:
        if entry.stage != "told":
            return restore(self._archive, self._space, entry)
        while not self._under_way and len(self._archive.trials) > len(self._archive.told):
            self._archive.withdraw()  # `ready` began a search, whose points nobody has seen.
        restore(self._archive, self._space, entry)
        return self._begin("told", "they were told before the first ask, so they serve as data")

    def _answered(self, x: Floats, outcome: float | Reading, seed: int | None) -> Trial | None:
        """The trial that was asked for at `x`, or of whose point `x` is a rounded copy."""
        key, resumed = key_of(x), self._journal is not None and self._journal.contents is not None
        found = self._pending.get(key, [])
        if not found:
            if self._begun or resumed:
                self._fill()
            found = [trial for trial in self._loop.queue if trial.key == key]
        echo = self._is_known(x, outcome, seed)
        if found:
            # A retry would pass for a repeat that has not been asked for yet. Equal values are no
            # sign of one if the seeds are known, or if the asking is done elsewhere.
            retry = echo and self._has_asked and key not in self._pending
            if seed is not None:
                retry = echo and seed not in [trial.seed for trial in found]
            return None if retry else next((t for t in found if t.seed == seed), found[0])
        trial = self._rounded_to(x, resumed and (self._rounds or not echo))
        if trial is None or not echo or (self._rounds and not self._has_asked):
            return trial
        # Either a retry, or a finite difference that rounding has swallowed. It is the latter if
        # the caller goes on without telling that point as it was asked for.
        if self._rounds or (np.float32(x) == x).all() or all(len(repr(v)) < 16 for v in x.tolist()):
            self._echoes.append((x.copy(), outcome))
        return None

    def _rounded_to(self, x: Floats, queued: bool) -> Trial | None:
        """The nearest trial under way, or also `queued`, that rounding could have moved to `x`."""
        if not (trials := self._handed_out() + list(self._loop.queue) * queued):
            return None
        errors = np.abs(points_of(trials, len(x)) - x) / np.maximum(self._rounding(x), 1e-300)
        return trials[int(errors.max(axis=1).argmin())] if errors.max(axis=1).min() <= 1 else None

    def _handed_out(self) -> list[Trial]:
        return [trial for each in self._pending.values() for trial in each]

    def _rounding(self, x: Floats) -> Floats:
        """How far each coordinate may be from the one that was rounded to it."""
        space, digits = self._space, (np.format_float_scientific(v).partition("e") for v in x)
        units = [10.0 ** (int(e) - len(m.rstrip("0").partition(".")[2])) for m, _, e in digits]
        width = np.where(space.log | space.endless, np.abs(x), space.upper - space.lower)
        dropped = np.minimum(0.501 * np.where(x == 0, np.inf, units), _COARSEST * width)
        dropped *= ~space.discrete
        return np.asarray(np.maximum(np.maximum(space.slack(x), dropped), SINGLE * np.abs(x)))

    def _is_known(self, x: Floats, outcome: float | Reading, seed: int | None) -> bool:
        """Whether this is the same news again, as after a retry."""
        key, value = key_of(x), outcome.value if isinstance(outcome, Reading) else outcome
        if (first := self._archive.at.get(key)) is None:
            return False
        return any(
            t.value == value or (math.isnan(t.value) and not math.isfinite(value))
            for t in self._archive.ranking.repeats.get(key, [first])
            if t.told and seed in (None, t.seed)
        )

    def _stop(self) -> Stop | None:
        while self._echoes:
            x, outcome = self._echoes.pop()
            if not self._closed and (trial := self._rounded_to(x, False)) is not None:
                self._finish(trial, outcome, x)
        archive, brief, noisy = self._archive, self._brief, self._question.noisy
        if brief.target is not None and not noisy and archive.ranking.record <= brief.target:
            stop = Stop.TARGET
        elif self._called_off:
            stop = self._called_off
        elif archive.visited >= self._space.size and not noisy:
            stop = Stop.EXHAUSTED
        elif archive.paid >= self._budget:
            stop = Stop.BUDGET
        else:
            if self._begun:
                self._fill()
            if self._loop.stop is None or self._pending:
                return None
            stop = self._called_off = self._loop.stop
            if stop in (Stop.TOL, Stop.TARGET) and self._journal is not None and not self._closed:
                self._journal.note(**{stop.value: getattr(brief, stop.value)})
        self._release()
        return stop

    def _fill(self) -> None:
        idle = self._loop.unfinished or self._called_off or self._closed
        if not idle and self._archive.paid < self._budget:
            self._searching(self._loop.fill)

    def _searching(self, advance: Callable[[], object]) -> None:
        self._check_open()
        try:
            advance()
        except BaseException:  # Such as Ctrl-C, which kills a generator.
            pending = self._handed_out()
            self._restart([
                Entry(t.x, t.reading or t.value, seed=t.seed, fresh=t.fresh)
                for t in self._archive.told[self._archive.given :]
            ])  # fmt: skip
            if self._journal is not None:
                self._journal.begin()
            for trial in pending:
                self._hand_out(self._archive.add(trial.key)).seed = trial.seed
                self._record(Entry(trial.x))
            raise

    def _read_clock(self, seconds: float) -> None:
        """One evaluation is always made, so that there is a result."""
        elapsed, made = time.monotonic() - self._began[0], self._archive.paid - self._began[1]
        if self._archive.told and elapsed >= seconds:
            self._called_off = self._stop() or Stop.TIME_LIMIT
        elif self._question.noisy and made and elapsed > 0:  # It must leave time for its repeats.
            expected = self._began[1] + int(0.97 * made * seconds / elapsed)
            self._loop.budget = min(self._budget, max(expected, 20))

    def _restart(self, entries: list[Entry]) -> None:
        """Begin a search that takes these evaluations as data."""
        self._archive = archive = Archive(self._question.ranking())
        archive.given, self._pending, self._under_way = len(self._data), {}, 0
        for entry in [*(Entry(*pair) for pair in self._data), *entries]:
            if entry.outcome is not None:
                restore(archive, self._space, entry)
        self._begin("journal", "the journal came from a different call, so it serves as data")

    def _begin(self, name: str, reason: str) -> None:
        _end(self._loops)
        paid = self._archive.paid
        self._earlier = Stage(name, reason, paid, self._archive.ranking.record, "read")
        # A later search must not depend on how far an earlier one had drawn from the stream.
        rng = np.random.default_rng([self._entropy, paid]) if paid else deepcopy(self._rng)
        self._loop = Loop(
            self._method, self._brief, self._archive, rng, self._budget, self._batch_size
        )
        self._loops[:] = [self._loop]

    def _resume(self, journal: Journal) -> None:
        """Replay the journal's last search. If that departs from it, all of it serves as data."""
        contents = journal.contents
        assert contents is not None
        entries, contents.entries = contents.entries, []
        self._restart(entries[: contents.first])
        if journal.changed or not all(
            self._replayed(e, journal) for e in entries[contents.first :]
        ):
            self._restart(entries)
            self._begun = False
            journal.begin()
        if journal.doubted and "fun" in self._watched and not self._question.noisy:
            self._check_constraints()
        for stop in (Stop.TOL, Stop.TARGET):
            if self._begun and stop.value in contents.notes:
                self._loop.fill()  # The last stage comes to its end.
            met, wanted = contents.notes.get(stop.value), getattr(self._brief, stop.value)
            if met is not None and wanted is not None and met <= wanted and not journal.changed:
                self._called_off = stop if wanted or stop is Stop.TARGET else None

    def _replayed(self, entry: Entry, journal: Journal) -> bool:
        loop, archive = self._loop, self._archive
        if entry.stage != "told" and (self._begun or entry.outcome is not None or entry.x is None):
            self._begun = True
            loop.fill()
        if entry.x is None:
            return loop.more() or loop.stop is not None
        if entry.outcome is None:
            loop.queue.append(archive.add(key_of(entry.x)))
        elif entry.unasked:
            self._add_unasked(entry)
        else:
            key = key_of(entry.x if entry.asked is None else entry.asked)
            same = (
                t for t in loop.queue if (t.key, t.seed, t.fresh) == (key, entry.seed, entry.fresh)
            )
            if (trial := next(same, None)) is None:
                return False
            self._settle(trial, entry.outcome, None if entry.asked is None else entry.x)
            journal.stage = trial.stage, entry.stage
        return True

    def _check_constraints(self) -> None:
        """Call constraints that may have changed, at the best point, since `x` must meet them."""
        if (best := self._archive.ranking.lowest) is not None and best.reading is not None:
            for each, stored in zip(self._question.constraints, best.reading.limited, strict=False):
                assert each.fun is not None
                now = each.read(each.fun(self._space.shown(best.x), *each.args))
                size = np.abs(np.nan_to_num([each.low, each.high], posinf=0, neginf=0)).max()
                if now.shape == stored.shape and not np.allclose(now, stored, 1e-9, 1e-12 * size):
                    raise InputError(
                        f"{each.name} gives {now.tolist()} at the journal's best point, where it "
                        f"gave {stored.tolist()}; restore it and its limits, or name a new file"
                    )

    def _record(self, entry: Entry) -> None:
        if self._journal is not None:
            self._journal.record(entry)

    def _announce(self) -> None:
        archive = self._archive
        if self._draw is not None:
            record = archive.ranking.record
            self._draw(archive.paid, record if record < math.inf else math.nan)
        if self._follower is not None:
            self._follower(archive)
        if self._callback is not None and not self._called_off:
            try:
                answer = self._callback(result.so_far(archive, self._space))
            except StopIteration:
                answer = True
            if answer is True or answer is np.True_:
                self._called_off = Stop.CALLBACK
        if self._called_off or archive.paid >= self._budget:
            self._release()

    def _release(self) -> None:
        if os.getpid() == self._process:
            self._held.close()
            if self._journal is not None:  # A late value has taken the lock again.
                self._journal.release()

    def _check_open(self) -> None:
        if self._closed:
            raise OptscoutError("the session is closed; with a journal, a new one goes on from it")
        if os.getpid() != self._process:
            raise OptscoutError(
                "this session belongs to the process that made it, and this is a fork of that; "
                "ask and tell there, or make the session here"
            )


def _end(loops: list[Loop]) -> None:
    for loop in loops:
        loop.end()


def _close_in(process: int, held: ExitStack) -> None:
    if os.getpid() == process:
        held.close()

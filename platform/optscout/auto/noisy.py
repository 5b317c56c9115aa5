"""Any method under noise: it finds a basin, a response surface its minimum, and repeats confirm it.

Before that, the surface's minimum races the points that seemed best, so that a model which is wrong
does not decide.
"""

import itertools
import math
from collections import deque
from collections.abc import Generator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from optscout.arrays import Floats
from optscout.auto.loop import Stop, Task
from optscout.auto.thompson import Thompson
from optscout.auto.view import View
from optscout.core.archive import Trial
from optscout.optimizers.local.trust_region.noisy import NoisyRun, first_frame

T = TypeVar("T")
Waiting: TypeAlias = Generator[Sequence[Trial], None, T]

# Shares of the budget. The first is tuned.
_SMOOTH_SHARE, _OTHER_SHARE, _LONG_SHARE = 0.2, 0.4, 0.6
_RACE, _LATTICE_RACE, _MOST_RACING = 0.06, 0.25, 200
_REPEATS, _LEAST_REPEATS, _MOST_REPEATS = 0.05, 4, 100
_MOST_COORDINATES = 100  # For a surface.
_MOST_FOR_KRIGING = 12
_TRIAL, _LONGEST = 10, 500  # Its evaluations: for each coordinate before it is judged, and in all.
_QUIET, _GAINING = 50.0, 20.0  # Deviations of the noise: gained in all, and of late.
_SPIKE = 8.0  # Ranges of the latest values, by which one must exceed them to be repeated.
_CHECK_EVERY = 8  # Evaluations of the surface for each one of its centre.
_CLEARLY = 4.0  # Deviations of the noise, by which one value outweighs the surface's opinion.
_TRUST = 1.0  # Standard errors by which a rival must beat the surface's minimum.


class NoisySearch:
    """`usual` is the method's own search. Only a `native` one is helped by kriging."""

    def __init__(self, view: View, usual: Task, native: bool) -> None:
        self._view, self._loop, self._ranking = view, view.loop, view.loop.archive.ranking
        self._archive, self._spike = view.loop.archive, 0.0
        self._usual, self._converged, planes = usual, False, view.space.polytope
        self._share = _SMOOTH_SHARE if native and not view.discrete.any() else _OTHER_SHARE
        self._wide = native and view.box.dimension <= _MOST_FOR_KRIGING
        self._wide &= planes is None or not len(planes.levels)
        self._seeds = itertools.count((view.loop.seed or 0) + 1)
        self._lattice = bool(view.discrete.all())
        self._surfaces = 0 < np.count_nonzero(~view.categorical) <= _MOST_COORDINATES

    def search(self) -> Task:
        """The search, with a test of the best point whenever it seems to meet the target."""
        loop, target, due, task = self._loop, self._loop.brief.target, 0.0, self._search()
        try:
            while True:
                yield next(task)
                best = None if target is None else self._ranking.best
                if target is None or best is None or best.violation or best.value > target:
                    continue
                if loop.archive.paid < due or loop.left < _LEAST_REPEATS + self._reserve():
                    continue
                yield [self._repeat(best.trials[0].x, True) for _ in range(_LEAST_REPEATS)]
                due, best = 1.2 * loop.archive.paid + 10, self._ranking.best
                assert best is not None
                if not best.violation and best.value + 1.96 * self._ranking.error(best) <= target:
                    loop.stop = Stop.TARGET
        except StopIteration as end:
            return str(end.value)
        finally:
            task.close()
            self._usual.close()

    def _search(self) -> Task:
        loop, view, best = self._loop, self._view, self._ranking.best
        if best and best.trials[0].fresh and not best.violation and loop.left <= self._reserve():
            return (yield from self._confirm([best.trials[0].x]))  # A journal's answer stands.
        # A policy is trusted, and so is a start if a descent can make use of it.
        trusted = bool(loop.brief.policy) or (view.origin is not None and not view.discrete.any())
        answers = [] if trusted else (yield from self._sample(_TRIAL))
        if not answers:
            yield from self._explore()
            if not (trusted and self._is_quiet()):
                answers = yield from self._sample(_TRIAL if trusted else 0)
        if answers:
            return (yield from self._confirm(answers))
        if view.best is None:
            return "no evaluation has worked"
        advised: list[Floats] = []
        if self._surfaces and loop.left > self._reserve():
            reason, start = "a model of many values sees through the noise", view.best
            if view.categorical.any():
                start = (yield from self._race([], self._seemingly_best(True), loop.left // 8))[0]
            loop.open("response-surface", reason)
            advised = yield from self._refine(start)
            if self._spike and (answers := (yield from self._sample(0))):
                return (yield from self._confirm(answers))
        count = self._reserve() - self._repeats()
        count = (
            min(count, loop.left - self._repeats())
            if self._converged
            else loop.left - self._repeats()
        )
        ranked = yield from self._race(advised, self._seemingly_best(False), count)
        return (yield from self._confirm([trial.x for trial in ranked]))

    def _budget(self) -> int:
        return self._loop.archive.paid if self._converged else self._loop.budget

    def _repeats(self) -> int:
        wanted = min(max(round(_REPEATS * self._budget()), _LEAST_REPEATS), _MOST_REPEATS)
        return min(wanted, max(self._budget() // 3, min(self._budget() - 1, 2)))

    def _reserve(self) -> int:
        """What the race and the repeats need."""
        budget = self._budget()
        racing = min(max((_LATTICE_RACE if self._lattice else _RACE) * budget, 6), budget // 4)
        return self._repeats() + round(racing if self._lattice else min(racing, _MOST_RACING))

    def _repeat(self, x: Floats, fresh: bool, seed: int | None = None) -> Trial:
        seed = next(self._seeds) if seed is None else seed
        return self._loop.repeat(x, seed if self._loop.brief.seeded else None, fresh)

    def _explore(self) -> Waiting[None]:
        """The usual search, and now and then its best point again, for an honest value so far."""
        loop, view, brief, due = self._loop, self._view, self._loop.brief, 6.0
        longest = (30 if brief.tol else math.inf if brief.target is None else 100) * (
            view.box.dimension + 1
        )

        whole, mark, gaining = loop.left, math.inf, False

        def kept() -> float:
            if view.best is None:
                return 0
            share = max(self._share, _LONG_SHARE * (view.rank[0] > 0 or gaining))
            share = share if self._surfaces else 1.0
            return max(whole - min(share * whole, longest), self._reserve())

        while loop.left > kept():
            before = len(loop.queue)
            if (waiting := next(self._usual, None)) is None:
                loop.stop = None
                break
            if (excess := math.ceil(kept() - loop.left)) > 0:
                loop.withdraw(min(excess, len(loop.queue) - before))
                yield loop.archive.trials[-loop.width :]
                break
            yield waiting
            if view.best is not None and loop.archive.paid >= due and loop.left > self._reserve():
                due, noise = 1.4 * loop.archive.paid, self._ranking.deviations()
                gaining = noise is None or mark - view.value > _GAINING * noise[0]
                mark = view.value
                self._repeat(view.best.x, True)
                yield []
        self._usual.close()
        if view.best is None:
            yield [trial for trial in loop.archive.trials[-loop.width :] if not trial.told]
        loop.spare = lambda: None

    def _is_quiet(self) -> bool:
        """Whether the search has gained far more than the noise."""
        values = [trial.value for trial in self._view.trials if trial.works]
        noise = self._ranking.deviations()
        return noise is not None and bool(values and values[0] - min(values) > _QUIET * noise[0])

    def _sample(self, patience: int) -> Waiting[list[Floats]]:
        """Thompson sampling, and its answers.

        It has none if, after `patience` evaluations for each coordinate, its models are coarser
        than the noise. A descent and a response surface then do better.
        """
        loop, view, d, told = self._loop, self._view, self._view.box.dimension, self._archive.told
        repeats = self._reserve() if self._ranking.limits else self._repeats()
        if not self._wide or loop.left < repeats + 3 * d + 6:
            return []
        loop.open("kriging", "a model of the whole region sees past the noise")
        sampler, seed, first = Thompson(view, repeats, self._spike), next(self._seeds), loop.left
        if patience:
            yield [self._repeat(x, False, seed) for x in view.outward(sampler.design(2 * d + 4))]
        while sum(t.works and not t.fresh for t in told) < d + 2 and loop.left > repeats:
            self._repeat(view.outward(sampler.design(1))[0], False)
            yield []
        due, learned, block = len(told), 0, 2 * d + 4
        while loop.left > repeats and not self._ranking.sizes[2]:
            if len(told) >= learned + min(d // 2 + 1, 1 + learned // 20):
                for x in sampler.doubts()[: loop.left - repeats - 1]:
                    self._repeat(x, False)
                sampler.learn()
                picks, learned = sampler.picks(), len(told)
            seed = (
                next(self._seeds)
                if (count := first - loop.left) % block == 0 or sampler.spiky
                else seed
            )
            long = count >= _LONGEST and loop.left > repeats + count / 2
            if long or (len(told) >= due and count >= patience * d and sampler.is_coarse()):
                return []
            self._repeat(view.outward(next(picks)[None])[0], False, seed)
            if len(told) >= due and loop.left > repeats + 2:
                due, x = round(1.4 * len(told)), view.outward(sampler.x[None])[0]
                for _ in range(2):
                    self._repeat(x, True)
            yield []
        if not learned:
            return []
        sampler.learn()
        self._ranking.least_noise = sampler.hidden_noise
        return [*view.outward(sampler.answers()), *self._seemingly_best(False)[:1]]

    def _refine(self, start: Trial) -> Waiting[list[Floats]]:
        """The points that the surface advises, the best first."""
        loop, space = self._loop, self._view.space
        known = [trial for trial in loop.archive.trials[-600:] if trial.told]
        view = View(loop).part(space.holding(start.x, space.categorical), known, False)
        mixed = bool(view.discrete.any() and not view.discrete.all())
        spare = (loop.left - self._reserve()) // 3 * mixed
        run, centres = yield from self._surface(view, start, spare)
        advised = [run.x, *view.points(self._fallback(centres))]
        if self._spike:
            return []
        if view.discrete.any():
            rng, d = loop.rng, view.box.dimension
            cloud = (
                run.x + view.gaps(run.x) * rng.uniform(-1, 1, (24, d)) * rng.random((24, 1)) ** 0.3
            )
            corners = view.snap(np.clip(np.vstack([run.x, cloud]), view.box.lower, view.box.upper))
            corners = np.unique(np.where(view.discrete, corners, run.x), axis=0)
            found = sorted(
                (run.advise(x, view.discrete) for x in corners), key=lambda each: each[:2]
            )
            advised = [x for *_, x in found[: 2 if mixed else 6]]
        points = list(view.outward(np.array(advised)))
        if mixed and loop.left > self._reserve():
            yield [trial := self._repeat(points[0], True)]
            lead = _CLEARLY * (0.0 if (noise := self._ranking.deviations()) is None else noise[0])
            if not start.violation and not trial.value < start.value + lead:
                trial = start  # Whole steps are too long for a quadratic here.
            if trial.works:
                view = View(loop).part(space.holding(trial.x, space.discrete), known, False)
                run, _ = yield from self._surface(view, trial, 0, run.frame)
                points[0] = view.outward(run.x[None])[0]
        if any(self._ranking.sizes[1:]) and not view.discrete.any():
            points[:1] = yield from self._feasible(view, run)
        return points

    def _fallback(self, centres: list[Trial]) -> list[Trial]:
        """The centre before the last, or an earlier one if the surface has clearly strayed."""
        noise, earlier = self._ranking.deviations(), centres[-2:-1]
        feasible = [trial for trial in centres[1:] if not trial.violation]
        if noise is None or not feasible:
            return earlier
        lead = _CLEARLY * noise[0]
        least = min(trial.value for trial in feasible)
        good = [trial for trial in feasible if trial.value <= least + lead]
        return earlier if centres[-1].value <= least + lead else good[-1:]

    def _surface(
        self, view: View, start: Trial, spare: int, wider: Floats | None = None
    ) -> Waiting[tuple[NoisyRun, list[Trial]]]:
        """A response surface from a trial, and those of its centres that worked."""
        loop, ranking, d, tol = self._loop, self._ranking, view.box.dimension, self._loop.brief.tol
        x, y = view.inward(start.x), view.vectors([start])[0]
        ranked = sorted(view.trials, key=view.merit) or [start]
        frame = first_frame(view.points(ranked), x, view.box.width)
        if wider is not None:
            frame = np.diag(
                np.linalg.norm(wider, axis=0)[~self._view.discrete[~self._view.categorical]]
            )
        run = NoisyRun(view.box, x, y, frame, ranking.sizes, True, view.planes)
        run.prepare(view.gaps(x) * math.sqrt(d) * 0.7, self._repeats())
        trials, own = view.trials or [start], list[Trial]()
        centres, aims = [start], deque[Floats](maxlen=8 * d + 20)
        seen, cliffs = deque((t.value for t in trials if t.works), maxlen=12), 0
        size, asked, self._converged = 2 * math.ceil(d / 4), 0, False
        while len(run.frame) and loop.left > self._reserve() + spare and not self._converged:
            if trials:
                blocks = np.array([trial.seed or 0 for trial in trials], dtype=float)
                run.observe(view.points(trials), view.vectors(trials), blocks)
                for trial in (trial for trial in trials if trial.fresh):
                    centres += [trial] * trial.works
                    run.x = run.x if trial.works else view.inward(centres[-1].x)
                run.update()
                aims.append(view.snap(run.aim[None])[0])
                sizes = np.linalg.norm(run.frame, axis=0) + 1e-300
                spread = (np.ptp(aims, axis=0) / sizes).max() / (
                    np.abs(run.x / sizes).max() + 1e-300
                )
                self._converged = bool(tol and len(aims) == aims.maxlen and spread <= tol)
            seed = next(self._seeds)
            for _ in range(max(size, 4 * loop.brief.seeded) // 2):
                for point in view.outward(run.design(loop.rng))[
                    : max(loop.left - self._reserve(), 0)
                ]:
                    own.append(self._repeat(point, False, seed))
                    asked += 1
            if asked >= _CHECK_EVERY and loop.left > self._reserve():
                own.append(self._repeat(view.outward(run.x[None])[0], True, seed))
                asked = 0
            yield []
            trials, own = [t for t in own if t.told], [t for t in own if not t.told]
            if self._wide and loop.left > 2 * self._reserve() and len(seen) >= 4 and cliffs < 3:
                top, spread = max(seen), max(seen) - min(seen)
                for trial in [t for t in trials if t.value > top + _SPIKE * spread][:1]:
                    yield [again := self._repeat(trial.x, False)]
                    cliffs += 1
                    if again.value <= top + spread:  # A surface would soon forget so rare a cost.
                        self._spike = trial.value - again.value
                        return run, centres
            seen.extend(trial.value for trial in trials if trial.works)
        return run, centres

    def _feasible(self, view: View, run: NoisyRun) -> Waiting[list[Floats]]:
        """The centre, moved to meet constraints that have no noise, and a safer point beside it."""
        noise, x = self._ranking.deviations(), run.x
        noisy = noise is not None and noise[1:].any()
        exact = noise is None or not noise[1:].all()
        for _ in range(min(6, self._loop.left - self._repeats()) * exact):
            yield [trial := self._repeat(view.outward(x[None])[0], False)]
            if trial.excess is None or trial.y is None:
                break
            quiet = np.ones(len(trial.excess), dtype=bool) if noise is None else noise[1:] == 0
            if not trial.excess[quiet].any():
                break
            y = np.where(np.append(np.zeros(len(run.y) - len(quiet)), quiet), trial.y, run.y)
            x = run.mended(view.inward(trial.x), y)
        safer = [run.advise(x, view.discrete, 2.5)[2]] * bool(noisy)
        return list(view.outward(np.array([x, *safer])))

    def _seemingly_best(self, by_category: bool) -> list[Floats]:
        """The points of the best single trials: all, or each combination of categories' best."""
        ranked = sorted((t for t in self._loop.archive.told if t.works), key=lambda t: t.rank)
        some = self._view.space.categorical if by_category else slice(None)
        found: dict[bytes, Floats] = {}
        for trial in itertools.takewhile(lambda _: len(found) < 12, ranked):
            found.setdefault(trial.x[some].tobytes(), trial.x)
        return list(found.values())

    def _race(self, advised: list[Floats], seen: list[Floats], count: int) -> Waiting[list[Trial]]:
        """Successive halving, on common seeds. Returns a trial of each, the winner's first."""
        loop, ranking = self._loop, self._ranking
        most = min(max(count // 3, len(advised) + 2), 12, max(count, 1))
        rivals = [*advised[: max(most - 1, 1)], *seen]
        rivals = list({x.tobytes(): x for x in rivals}.values())[:most]
        if len(rivals) < 2:
            known = [t for x in rivals if (t := loop.archive.at.get(x.tobytes())) is not None]
            assert ranking.lowest is not None
            return known or [ranking.lowest]
        loop.open("race", "repeats show which of the points that seem best is so")
        groups: list[list[Trial]] = [[] for _ in rivals]
        alive, out, last = list(range(len(rivals))), list[int](), loop.left - count
        loop.spare = lambda: self._repeat(rivals[alive[0]], False)

        def score(i: int) -> tuple[float, float]:
            trusted = i < len(advised)
            found = ranking.estimate(groups[i], noise, -1.0 if trusted else 2.5)
            if found is None:
                return math.inf, math.inf
            error = 0.0 if noise is None or loop.brief.seeded else noise[0] / len(groups[i]) ** 0.5
            return found.violation, found.value - _TRUST * error * math.sqrt(2) * (
                trusted and not i
            )

        while len(alive) > 1 and (left := loop.left - last) >= len(alive):
            rounds = math.ceil(math.log2(len(alive)))
            for seed in itertools.islice(self._seeds, max(left // (len(alive) * rounds), 1)):
                for i in alive:
                    groups[i].append(self._repeat(rivals[i], False, seed))
            yield [trial for i in alive for trial in groups[i]]
            noise = ranking.deviations()
            alive.sort(key=score)
            kept = (len(alive) + 1) // 2
            alive, out = alive[:kept], alive[kept:] + out
        return [groups[i][0] for i in alive + out]

    def _confirm(self, ranked: list[Floats]) -> Task:
        """Repeat the winner. If it turns out to fail or to be infeasible, the next takes over."""
        loop, trials = self._loop, list[Trial]()
        loop.open("repeats", "values that had no part in the choice are unbiased")
        last = max(loop.left - self._repeats(), 0) if self._converged else 0
        while loop.left > last:
            told = [trial for trial in trials[:_MOST_REPEATS] if trial.told]
            if len(told) >= 3 and len(ranked) > 1 and loop.left - last >= 3:
                doubt = -1.5 * (1 - 3 / (loop.left - last))  # Early repeats must be clear.
                found = self._ranking.estimate(told, self._ranking.deviations(), doubt)
                if found is None or found.violation:
                    ranked, trials = ranked[1:], []
            trials.append(self._repeat(ranked[0], True))
            yield []
        loop.stop = Stop.TOL if self._converged else None
        yield []
        while True:  # A time limit has left more than was expected.
            self._repeat(ranked[0], True)
            yield []

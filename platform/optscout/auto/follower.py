"""A trust region's descent, fed from the archive."""

from collections.abc import Callable

from optscout.arrays import Floats
from optscout.auto.loop import Task
from optscout.auto.view import View
from optscout.core.archive import Trial
from optscout.optimizers.base import CONVERGED
from optscout.optimizers.local.trust_region.run import Step, TrustRegionRun


class Follower:
    """Feeds a trust region from the archive. A `shared` one also learns from others' trials."""

    def __init__(self, view: View, run: TrustRegionRun, shared: bool) -> None:
        self.run, self._view, self._shared = run, view, shared
        self._steps: list[tuple[Trial, Step | None]] = []
        self._cursor = len(view.trials)

    @classmethod
    def at(cls, view: View, trial: Trial, frame: Floats, known: list[Trial]) -> "Follower":
        """From a trial that worked, with those `known`. It is shared if there are any."""
        sizes, linear = view.loop.archive.ranking.sizes, view.planes
        x, y = view.points([trial])[0], view.vectors([trial])[0]
        run = TrustRegionRun(view.box, x, y, frame, sizes, not trial.violation, linear)
        others = [each for each in known if each is not trial]
        run.learn(view.points(others), view.vectors(others))
        return cls(view, run, bool(known))

    def propose(self) -> bool:
        """Submit the next step, unless the descent has ended."""
        view, trials = self._view, self._view.trials
        own = {trial.id for trial, _ in self._steps}
        self._steps += [
            (t, None) for t in trials[self._cursor :] if self._shared and t.id not in own
        ]
        news = [pair for pair in self._steps if pair[0].told]
        self._steps, self._cursor = [p for p in self._steps if not p[0].told], len(trials)
        ranking = view.loop.archive.ranking
        wanted = news and ranking.noisy and view.structured
        if wanted and (noise := ranking.deviations()) is not None:
            self.run.noise = float(noise[0])  # A plain value would turn rough, and be handed on.
        for trial, step in news:
            self.run.tell(view.inward(trial.x), view.vectors([trial])[0], not trial.violation, step)
        if (step := self.run.ask(view.loop.rng)) is not None:
            self._steps.append((view.submit(step.x)[0], step))
        return step is not None

    def descend(self, judge: Callable[[], str]) -> Task:
        """Until it ends, or `judge` gives a reason."""
        self._view.descending = True
        while not (outcome := judge()) and self.propose():
            yield []
        self._view.descending = False
        return (yield from self._back_inside()) or outcome or self.run.outcome

    def _back_inside(self) -> Task:
        """From an end just outside the constraints, as at a cusp, step towards a feasible point."""
        view, run = self._view, self.run
        if run.feasible or view.rank[0] or view.loop.archive.ranking.sizes[2]:
            return ""
        inside = view.x
        for share in (1e-9, 1e-6, 1e-3, 0.03, 0.3) if run.value < view.value else ():
            yield (trials := view.submit(run.x + share * (inside - run.x)))
            if trials[0].rank[0] == 0:
                run.x, run.y, run.feasible = view.inward(trials[0].x), view.vectors(trials)[0], True
                return CONVERGED if share <= 1e-6 and run.outcome else ""
        return ""

"""The opening that a learned policy gives `auto`: a forecast, then steps on a learned model."""

from collections.abc import Generator, Sequence

from optscout.auto.loop import Task
from optscout.auto.prior.descent import UNLIKE, Descent
from optscout.auto.prior.file import Prior
from optscout.auto.prior.forecast import basins_of
from optscout.auto.view import View
from optscout.core.archive import Trial
from optscout.optimizers.base import CONVERGED
from optscout.optimizers.local import multistart

REVISION = 3
_MOST_BASINS, _MOST_DESCENTS = 12, 4
_FAR_AHEAD = 0.1  # Of the centre's height above the earlier values.


def opening(view: View, prior: Prior) -> Generator[Sequence[Trial], None, View]:
    """Returns the view in which the usual search goes on, with advice on its first steps."""
    loop, outcomes = view.loop, dict[Descent, str]()
    yield from view.start()
    given, (basins, sure) = list(view.trials), basins_of(prior, loop.brief.context)
    descents = [Descent(view, prior, basin) for basin in basins[:_MOST_BASINS]]
    for group in filter(None, (descents[:1], descents[1:]) if sure else (descents,)):
        reason = f"the policy forecasts the answer by {group[0].basin.guess.method}"
        yield from view.stage("forecast", reason, _forecast(group, given))
        for each in sorted(group, key=lambda each: each.centre.rank)[:_MOST_DESCENTS]:
            reason = "the earlier problems are a model of this one"
            outcomes[each] = yield from view.stage("learned-descent", reason, each.descend())
    best = min(outcomes, key=lambda each: each.centre.rank)
    if outcomes[best] == UNLIKE:
        return (yield from _afresh(view, given, min(each.value for each in best.basin.problems)))
    if view.best is best.centre or loop.archive.ranking.noisy:
        best.advise()
        if outcomes[best] == CONVERGED and not view.discrete.any():
            yield from view.refuted()
    return view


def _forecast(descents: list[Descent], given: list[Trial]) -> Task:
    yield [each.begin(each.basin.guess.u, given) for each in descents]
    yield [each.begin(each.basin.solutions[-1], given) for each in descents if not each.works]
    return "evaluated"


def _afresh(view: View, given: list[Trial], usual: float) -> Generator[Sequence[Trial], None, View]:
    """Begin as if there were no policy, unless its best point is far better than that start."""
    loop, best, first = view.loop, view.best, min(given, key=lambda t: t.rank, default=None)
    if first is None:
        loop.open("first-point", f"{UNLIKE}, so it begins again near the centre")
        yield (given := view.submit(multistart.near_centre(view.box, loop.rng)))
        loop.close("evaluated")
        first = given[0]
    kept = best and best.rank[:2] < (0, usual + _FAR_AHEAD * (first.value - usual))
    if not (kept or (best and first.rank[0] > best.rank[0] == 0)):
        view = view.part(view.space, given, True)
    if view.step is None and loop.brief.x0 is None and not view.discrete.any():
        view.step = 2 * multistart.WIDE_STEP * view.box.width
    return view

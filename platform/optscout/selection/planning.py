"""Training a plan: pre-solvers, features that pay for themselves, a pick and a second choice.

Every part is chosen by replaying stored runs against out-of-fold picks, as in SATzilla (Xu et al.,
2008) and ASAP (Gonard et al., 2017). Nothing here sees more than the episodes that it is given.

A solver that is stopped loses its work, so its pick and second choice are the first two of a
ranking. Optimizers are paused, and which should go first depends on which follows. So there the
model chooses among whole *endings*: a pick, its share, and who takes over.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import permutations, product
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from optscout.arrays import Bools, Floats, Ints
from optscout.selection.episodes import PICK, SECOND, Episodes, Slot, Slots
from optscout.selection.folds import deal
from optscout.selection.picking import Model, Training, train_forest, trainer
from optscout.selection.probes import FARED, PROGRESS, Step
from optscout.selection.selector import Selector, Turn, as_ranker
from optscout.selection.settings import FOREST, Settings

_MOST_ALGORITHMS, _MOST_TURNS, _ENDINGS = 40, 5, 16
# These were set on BBOB's instances 11 to 13, and on the ten development scenarios.
_TURN_PRICE = 0.02  # A turn must save this share of the gap,
_MARGIN = 0.25  # and an opening or a step of features so many standard errors.
_MOST_OPENING = 0.15  # Of a solver's cutoff.
_BLUR, _COPIES, _BLURRED_ROWS = 0.4, 4, 1200
_QUICK_TREES = 16  # Enough to compare plans by.

Fit: TypeAlias = Callable[[Training], Model]


@dataclass(frozen=True, eq=False)
class Draft:
    """A plan in the terms of its episodes.

    Attributes
    ----------
    portfolio : ndarray
        The algorithms that it may run, the best first.
    endings : tuple
        What may take the place of the last slot. These, or else the portfolio, are the model's
        columns.
    """

    slots: Slots
    portfolio: Ints
    steps: tuple[int, ...] = ()
    endings: tuple[Slots, ...] = ()
    model: Model | None = None

    @property
    def opening(self) -> Slots:
        """The turns before the pick."""
        picks = (t for t, slot in enumerate(self.slots) if slot.who < 0)
        return self.slots[: next(picks, len(self.slots))]

    def features(self, episodes: Episodes) -> tuple[Floats, list[str]]:
        """All that its pick may depend on, and the columns' names."""
        known = np.flatnonzero(np.isin(episodes.step_of, [-1, *self.steps]))
        table, names = episodes.features[:, known], [episodes.feature_names[j] for j in known]
        if episodes.traces is None or not self.opening:
            return table, names
        ((who, length),) = self.opening
        more = [f"{PROGRESS}.{episodes.algorithms[who]}.{what}" for what in FARED[1:]]
        return np.hstack([table, episodes.progress(who, length)]), names + more

    def order(self, episodes: Episodes) -> Ints:
        """The model's columns for each episode, from the most promising."""
        if self.model is None:
            return np.tile(np.arange(len(self.portfolio)), (len(episodes), 1))
        return self.model.predict_costs(self.features(episodes)[0]).argsort(axis=1, kind="stable")

    def picks(self, order: Ints) -> Ints:
        """The algorithm that is picked under each row of `order`, or the last of a schedule."""
        if self.endings:
            return np.array([ending[0].who for ending in self.endings])[order[:, 0]]
        fixed = np.full(len(order), self.slots[-1].who)
        return fixed if self.opening == self.slots else self.portfolio[order[:, 0]]

    def replay(self, episodes: Episodes, order: Ints | None = None) -> tuple[Floats, Bools]:
        """What it spends on each episode, and whether it succeeds, of shape (1, n)."""
        order = self.order(episodes) if order is None else order
        if not self.endings:
            return episodes.replay([self.slots], self.portfolio[order], self.steps)
        spent, solved = self.replay_endings(episodes)
        return np.take_along_axis(spent, order.T[:1], 0), np.take_along_axis(solved, order.T[:1], 0)

    def replay_endings(self, episodes: Episodes) -> tuple[Floats, Bools]:
        plans = [self.opening + ending for ending in self.endings]
        return episodes.replay(plans, self.portfolio, self.steps, len(self.opening))

    def selector(self, episodes: Episodes, steps: Sequence[Step], **fields: Any) -> Selector:
        """The plan by names. `steps` stands for those of the episodes."""
        names = episodes.algorithms

        def named(slots: Slots) -> tuple[Turn, ...]:
            return tuple(Turn(t, names[j]) if j >= 0 else Turn(t, rank=~j) for j, t in slots)

        turns, rankers = list(named(self.slots)), []
        if self.model is not None:
            at, paid = len(self.opening), tuple(steps[s] for s in self.steps)
            turns[at] = replace(turns[at], steps=paid, ranker=0)
            columns = [names[j] for j in [e[0].who for e in self.endings] or self.portfolio]
            ranker = as_ranker(self.model, columns, self.features(episodes)[1])
            rankers.append(replace(ranker, endings=tuple(map(named, self.endings))))
        portfolio = tuple(names[j] for j in self.portfolio)
        return Selector(tuple(turns), portfolio, tuple(rankers), **fields)


def train(episodes: Episodes, settings: Settings) -> Draft:
    """The best plan. The single best solver and the best fixed schedule are plans, and win ties."""
    return _Planner(episodes, settings).plan()


def best_schedule(episodes: Episodes, settings: Settings) -> Draft:
    """The best plan that uses no features."""
    return _Planner(episodes, settings).schedule().draft


def explained(
    draft: Draft, episodes: Episodes, selector: Selector, settings: Settings
) -> list[str]:
    """A small tree that picks roughly as a trained plan does, in words."""
    from optscout.selection.forest import rules

    data, reached = _Planner(episodes, settings).training(draft)
    choices = list(map(selector.in_words, selector.rankers[0].endings))
    return rules(data.features[reached], data.losses[reached], draft.features(episodes)[1], choices)


class _Scored(NamedTuple):
    """A draft, and each problem's loss under picks that were made without sight of it."""

    draft: Draft
    losses: Floats


class _Planner:
    def __init__(self, episodes: Episodes, settings: Settings) -> None:
        self._episodes, self._settings = episodes, settings
        alone = episodes.losses(episodes.alone)
        self._useful = _greedy(alone, settings.portfolio_size or _MOST_ALGORITHMS)
        self._portfolio = np.array(sorted(self._useful, key=lambda j: alone[:, j].mean()))
        self._oracle = alone.min(axis=1)
        self._gap = alone[:, self._useful[0]].mean() - self._oracle.mean()
        self._lengths, self._blurred = _lengths(episodes), _blurred(episodes, settings.seed)
        dealt = (deal(groups, settings.inner_folds, settings.seed) for groups in episodes.folds.T)
        self._folds = [fold_of for fold_of in dealt if fold_of.max() > 0]
        self._endings = cache(self._choose_endings)

    def schedule(self) -> _Scored:
        draft = alone = Draft((Slot(int(self._portfolio[0]), inf),), self._portfolio)
        if self._episodes.optimizers:
            losses = self._losses(*self._blurred.replay(self._pool, self._portfolio)).mean(axis=1)
            draft = replace(draft, slots=self._pool[(losses + self._prices(self._pool)).argmin()])
        best = self._improved(draft, [draft.order(self._episodes)])
        # Blurring must not decide which algorithm is the best alone.
        return best if best.draft.slots[1:] else best._replace(draft=alone)

    def plan(self) -> Draft:
        settings, schedule = self._settings, self.schedule()
        if not self._folds or len(self._portfolio) < 2 or not self._gap > 0:
            return schedule.draft
        quick: Fit = partial(train_forest, settings=settings, trees=_QUICK_TREES)
        best: _Scored | None = None
        for opening in self._openings():
            found = self._with_steps(Draft((*opening, Slot(PICK, inf)), self._portfolio), quick)
            best = found if found and (best is None or self._pays(found, best)) else best
        if best is None:
            return schedule.draft

        def fit(data: Training) -> Model:
            return trainer(settings)(data, settings)

        if settings.model != FOREST or settings.models or settings.forward_selection:
            best = self._tried(best.draft, fit)
        data, reached = self.training(best.draft)
        if not (self._pays(best, schedule, 0) and self._suffices(data.groups[reached])):
            return schedule.draft
        return replace(best.draft, model=fit(data.rows(reached)))

    def training(self, draft: Draft) -> tuple[Training, Bools]:
        """What each of the model's columns costs in this plan, and the episodes to learn from."""
        episodes = self._episodes
        costs, reached = episodes.alone[:, draft.portfolio], np.full(len(episodes), True)
        if draft.endings:
            costs = np.exp(self._losses(*draft.replay_endings(self._blurred)).T)
            reached = ~episodes.replay([draft.opening], draft.portfolio, then=False)[1][0]
        costs, groups = costs[episodes.pool], episodes.folds[:, 0]
        if len(np.unique(groups)) < 2 * self._settings.fewest_groups:  # For a model's own tuning.
            groups = episodes.pool
        data = Training(draft.features(episodes)[0], costs, groups, episodes.optimizers)
        return data, reached & (np.ptp(costs, axis=1) > 0)

    def _openings(self) -> Iterator[Slots]:
        """None, and the optimizers that end most problems in a short turn.

        A solver's failure tells nothing more, so `_improved` adds pre-solvers to a pick later.
        """
        yield ()
        episodes = self._episodes
        times = episodes.time[:, self._portfolio] / episodes.unit[:, None]
        for length in self._lengths[1:4:2] if episodes.optimizers else ():
            if (solved := (times <= length).sum(axis=0)).any():
                yield (Slot(int(self._portfolio[solved.argmax()]), length),)

    def _with_steps(self, draft: Draft, fit: Fit) -> _Scored | None:
        """Take the steps from the cheapest on, and keep those that pay."""
        if self._episodes.optimizers:
            draft = replace(draft, endings=self._endings(draft.opening))
        best = (
            self._tried(draft, fit) if draft.opening and self._episodes.traces is not None else None
        )
        for steps in self._bundles():
            base = best.draft if best else draft
            more = replace(base, steps=tuple(dict.fromkeys(base.steps + steps)))
            if more.features(self._episodes.rows([0]))[1]:
                tried = self._tried(more, fit)
                best = tried if best is None or self._pays(tried, best) else best
        return best

    def _bundles(self) -> list[tuple[int, ...]]:
        """Steps with those that they need. A scenario's many go together, by order of cost."""
        episodes = self._episodes
        fees = (episodes.fees / episodes.unit[:, None]).mean(axis=0)
        level = np.argsort(np.argsort(episodes.needs @ fees, kind="stable"))
        if not episodes.optimizers:
            level = np.ceil(np.log10(np.maximum(episodes.needs @ fees / (2e-3 * self._gap), 1)))
        order = np.lexsort((fees, episodes.needs.sum(axis=1)))
        needed = (episodes.needs[level == each].any(axis=0) for each in np.unique(level))
        return [tuple(order[each[order]].tolist()) for each in needed]

    def _tried(self, draft: Draft, fit: Fit) -> _Scored:
        data, reached = self.training(draft)
        orders = np.tile(np.arange(data.costs.shape[1]), (len(self._folds), len(reached), 1))
        for order, fold_of in zip(orders, self._folds, strict=True):
            for test in fold_of == np.unique(fold_of)[:, None]:
                if self._suffices(data.groups[rows := reached & ~test]):
                    losses = fit(data.rows(rows)).predict_costs(data.features[test])
                    order[test] = losses.argsort(axis=1, kind="stable")
        if not draft.endings:
            return self._improved(draft, list(orders))
        outcomes = (draft.replay(self._blurred, self._tiled(order)) for order in orders)
        return _Scored(draft, np.mean([self._losses(*each)[0] for each in outcomes], axis=0))

    @cached_property
    def _pool(self) -> list[Slots]:
        """Every optimizer alone, and the most useful in twos and threes."""
        pool: list[Slots] = [(Slot(j, inf),) for j in self._portfolio.tolist()]
        for size, lengths in ((2, self._lengths), (3, self._lengths[-5:])):
            for whos in permutations(self._useful[:5], size):
                spans = product(lengths, repeat=size - 1)
                pool += [tuple(map(Slot, whos, (*each, inf))) for each in spans]
        return pool

    def _choose_endings(self, opening: Slots) -> tuple[Slots, ...]:
        """The best overall, and those that serve best where the model narrows it down to a few."""
        plans = [opening + ending for ending in self._pool]
        losses = self._losses(*self._blurred.replay(plans, self._portfolio)).T
        rng, n = np.random.default_rng(self._settings.seed), len(losses)
        mixtures = [losses[rng.integers(n, size=(100, size))].mean(axis=1) for size in (1, 2, 3, 6)]
        priced = (np.vstack(mixtures) + self._prices(self._pool)).astype(np.float32)
        best = int((losses.mean(axis=0) + self._prices(self._pool)).argmin())
        return tuple(self._pool[c] for c in _greedy(priced, _ENDINGS, best))

    def _improved(self, draft: Draft, orders: list[Ints]) -> _Scored:
        """Change one turn at a time, while that is worth its price."""
        rankings = [draft.portfolio[self._tiled(order)] for order in orders]
        near, best = [draft.slots], None
        while True:
            outcomes = (self._blurred.replay(near, each, draft.steps) for each in rankings)
            losses = np.mean([self._losses(*each) for each in outcomes], axis=0)
            priced = losses.mean(axis=1) + self._prices(near)
            at = int(priced.argmin())
            if best is not None and priced[at] >= priced[0] - _TURN_PRICE * self._gap / 4:
                return best
            best = _Scored(replace(draft, slots=near[at]), losses[at])
            near = list(dict.fromkeys([near[at], *self._near(best)]))

    def _near(self, scored: _Scored) -> Iterator[Slots]:
        """The plans with one turn changed, dropped or added."""
        (draft, losses), episodes, lengths = scored, self._episodes, self._lengths
        slots, picks = draft.slots, draft.opening != draft.slots
        # For each length, the algorithms that end within it where the plan loses most.
        regret, new = (losses - self._oracle)[episodes.pool], {}
        times = episodes.time[:, draft.portfolio] / episodes.unit[:, None]
        for length in (*lengths, inf):
            order = np.argsort(-regret @ ((times <= length) & (times < inf)), kind="stable")
            whos = draft.portfolio[order[:3]].tolist() + [PICK, SECOND] * picks
            new[length] = [Slot(who, length) for who in whos]
        found: list[Slots] = []
        for t, (who, length) in enumerate(slots):
            before, after = slots[:t], slots[t + 1 :]
            found += [(*before, other, *after) for other in new[length]]
            if after:
                found += [(*before, Slot(who, n), *after) for n in lengths] + [before + after]
            elif before:
                found.append((*before[:-1], Slot(before[-1].who, inf)))
            for n in lengths if len(slots) < _MOST_TURNS else ():
                found += [(*before, other, *slots[t:]) for other in new[n]]
                found += [(*before, Slot(who, n), other) for other in new[inf] if not after]
        longest = _MOST_OPENING * episodes.budget.max()
        for each in found:
            head = replace(draft, slots=each).opening
            tail = [slot.who for slot in each[len(head) :]]
            short = sum(slot.length for slot in head) <= longest
            if not picks or (short and tail in ([PICK], [PICK, SECOND], [PICK, SECOND, PICK])):
                yield each

    def _suffices(self, groups: Ints) -> bool:
        tunes = self._settings.model != FOREST or self._settings.fewest_groups > 3
        return len(np.unique(groups)) >= (self._settings.fewest_groups - 1 if tunes else 1)

    def _tiled(self, order: Ints) -> Ints:
        return np.tile(order, (len(self._blurred) // len(order), 1))

    def _losses(self, spent: Floats, solved: Bools) -> Floats:
        """Each plan's on each problem, from outcomes on the blurred episodes."""
        losses = self._blurred.losses(self._blurred.costs(spent, solved))
        return np.asarray(losses.reshape(len(spent), -1, len(self._oracle)).mean(axis=1))

    def _prices(self, plans: Sequence[Slots]) -> Floats:
        return np.array([_TURN_PRICE * self._gap * len(slots) for slots in plans])

    def _pays(self, new: _Scored, old: _Scored, margin: float = _MARGIN) -> bool:
        saved = old.losses - new.losses
        if not self._episodes.optimizers:
            saved += np.subtract(*self._prices([old.draft.slots, new.draft.slots]))
        return bool(saved.mean() > margin * saved.std() / np.sqrt(len(saved)))


def _greedy(losses: Floats, size: int, first: int | None = None) -> list[int]:
    """The column of the least mean, and then those that add most to a perfect choice."""
    means = losses.mean(axis=0)
    chosen = [int(means.argmin()) if first is None else first]
    while len(chosen) < min(size, len(means)):
        together = np.minimum(losses, losses[:, chosen].min(axis=1, keepdims=True)).mean(axis=0)
        together[chosen] = inf
        chosen.append(int(np.lexsort((means, together))[0]))
    return chosen


def _lengths(episodes: Episodes) -> list[float]:
    """Round lengths of turns, from the quickest successes up to most of the budget."""
    budget = float((episodes.budget / episodes.unit).max())
    quickest = episodes.time.min(axis=1) / episodes.unit
    quickest = quickest[np.isfinite(quickest) & (quickest > 0)]
    if budget == inf or not len(quickest):
        return []
    least = max(float(np.quantile(quickest, 0.02)), budget / 2000 * (not episodes.optimizers))
    scale = [float(f"{m}e{e}") for e in range(int(np.log10(least)) - 1, 16) for m in (1, 2, 5)]
    lengths = [each for each in scale if least <= each <= budget / 2]
    return lengths if episodes.optimizers else [*lengths, 0.7 * budget, 0.9 * budget]


def _blurred(episodes: Episodes, seed: int) -> Episodes:
    """Copies in which each algorithm is somewhat faster or slower on each problem.

    Otherwise a turn would end just after the last success that training happened to see.
    """
    problems, copies = episodes.pool.max() + 1, min(_COPIES, _BLURRED_ROWS // len(episodes))
    if copies <= 1 or np.isinf(episodes.budget).any():
        return episodes
    many = episodes.rows(np.tile(np.arange(len(episodes)), copies))
    problem = (episodes.pool + problems * np.arange(copies)[:, None]).ravel()
    shape = problems * copies, len(episodes.algorithms)
    noise = np.random.default_rng(seed).normal(0, _BLUR, shape)
    noise[:problems] = 0
    time = many.time * np.exp(noise[problem])
    return replace(many, problem=problem, time=time, length=np.where(time < inf, inf, many.length))

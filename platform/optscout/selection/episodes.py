"""What a plan learns from: every algorithm's stored run on each instance, and their replay."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from optscout.arrays import Bools, Floats, Ints
from optscout.compiled import kernel
from optscout.selection.probes import FARED, PROGRESS, progress

PENALTY = 10  # A failure costs this many budgets or cutoffs: PAR10.


class Slot(NamedTuple):
    """A turn, as training sees it. `who` is an algorithm, or ~r for the one of rank r, from 0."""

    who: int
    length: float


Slots = tuple[Slot, ...]
PICK, SECOND = ~0, ~1


@dataclass(frozen=True, eq=False)
class Episodes:
    """n episodes: one run of each of k algorithms on one instance, and s steps of features.

    Attributes
    ----------
    optimizers : bool
        Optimizers can be paused, and are scored by their mean log ERT. Other algorithms begin anew
        in each turn, and are scored by their mean cost.
    needs : ndarray of shape (s, s)
        The steps that each one requires, itself included.
    step_of : ndarray of shape (p,)
        The step that provides each feature, or −1 if it is free.
    time, length : ndarray of shape (n, k)
        When a run succeeded, which is infinite if it did not, and when it ended.
    budget, unit : ndarray of shape (n,)
        Turns are multiples of `unit`. Without a budget, `time` may be any cost.
    problem : ndarray of shape (n,)
        The episodes of a problem are pooled into one cost.
    folds : ndarray of shape (n, h)
        For each of h ways to hold episodes out, the groups that stay together.
    fees, presolved : ndarray of shape (n, s)
        What a step costs, and when in its course it solved the instance, if ever.
    traces : ndarray of shape (n, k), optional
        Each run's improvements, as an array with a row of times and a row of values.
    """

    algorithms: tuple[str, ...]
    steps: tuple[str, ...]
    feature_names: tuple[str, ...]
    optimizers: bool
    needs: Bools
    step_of: Ints
    time: Floats
    length: Floats
    budget: Floats
    unit: Floats
    problem: Ints
    folds: Ints
    features: Floats
    fees: Floats
    presolved: Floats
    traces: Any = None

    def __len__(self) -> int:
        return len(self.time)

    def rows(self, kept: Any) -> Self:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)[6:]}
        return replace(self, **{name: a[kept] for name, a in arrays.items() if a is not None})

    @cached_property
    def digest(self) -> str:
        """A hash of everything here, for the keys of stored fits."""
        parts = [getattr(self, each.name) for each in fields(self)]
        digest = hashlib.sha256(repr(parts[:4]).encode())
        for array in (*parts[4:-1], *(() if self.traces is None else self.traces.flat)):
            # NaN has many bit patterns, and storage need not keep them.
            digest.update(np.where(np.isnan(array), np.nan, array).tobytes())
        return digest.hexdigest()

    @cached_property
    def pool(self) -> Ints:
        """`problem`, numbered from 0 without gaps."""
        return np.unique(self.problem, return_inverse=True)[1]

    @cached_property
    def alone(self) -> Floats:
        """Each algorithm's cost on each problem, of shape (problems, k)."""
        spent, solved = np.minimum(self.time, self.length), np.isfinite(self.time)
        return self.costs(spent.T, solved.T).T

    def progress(self, who: int, length: float) -> Floats:
        """How an optimizer would have fared after one turn, as `FARED` less its share."""
        if (who, length) not in self._fared:
            spent = np.minimum(self.length[:, who], np.ceil(length * self.unit))
            found = (
                progress({"": t}, {"": n}) for t, n in zip(self.traces[:, who], spent, strict=True)
            )
            rows = [
                [each.get(f"{PROGRESS}..{what}", np.nan) for what in FARED[1:]] for each in found
            ]
            self._fared[who, length] = np.array(rows)
        return self._fared[who, length]

    @cached_property
    def _fared(self) -> dict[tuple[int, float], Floats]:
        return {}

    def losses(self, costs: Floats) -> Floats:
        """Costs on the scale on which they are averaged."""
        return np.log(costs) if self.optimizers else costs

    def costs(self, spent: Floats, solved: Bools) -> Floats:
        """Each problem's cost, of shape (c, problems), from outcomes of shape (c, n)."""
        order = np.argsort(self.pool, kind="stable")
        sizes = np.bincount(self.pool)
        starts, failure = sizes.cumsum() - sizes, PENALTY * self.budget

        def sums(values: Floats) -> Floats:
            return np.add.reduceat(values[:, order], starts, axis=1)

        if not self.optimizers:
            return np.asarray(sums(np.where(solved, spent, failure)) / sizes)
        with np.errstate(divide="ignore"):
            erts = sums(spent) / sums(solved.astype(float))
        return np.asarray(np.minimum(erts, failure[order][starts]))

    def replay(
        self,
        plans: Sequence[Slots],
        ranking: Ints,
        steps: Sequence[int] = (),
        at: int = -1,
        then: bool = True,
    ) -> tuple[Floats, Bools]:
        """What each of c plans would have spent on each episode, and whether it would solve it.

        `ranking`, of shape (n, r) or (r,), lists algorithms from the most promising. The `steps`
        are paid for before turn `at`, or before the first that goes by it. With `then`, what
        optimizers leave of the budget after the last turn goes down the ranking.
        """
        who = np.zeros((len(plans), max(1, *map(len, plans))), np.int64)
        lengths = np.zeros(who.shape)
        for c, slots in enumerate(plans):
            for t, slot in enumerate(slots):
                who[c, t], lengths[c, t] = slot
        fees = self.fees[:, list(steps)]
        hit = (fees.cumsum(axis=1) - fees + self.presolved[:, list(steps)]).min(1, initial=np.inf)
        ranking = np.broadcast_to(ranking, (len(self), ranking.shape[-1])).copy()
        spent, solved = np.zeros((len(plans), len(self))), np.zeros((len(plans), len(self)), bool)
        then &= self.optimizers
        given = (self.time, self.length, self.budget, self.unit, fees.sum(axis=1), hit)
        time, length, budget, unit, fee, hit = (np.array(a, float, order="C") for a in given)
        arrays = who, lengths, ranking, time, length, budget, unit, fee, hit
        _replay(*arrays, at, self.optimizers, then, spent, solved)
        return spent, solved


@kernel()
def _replay(
    who: Ints, lengths: Floats, ranking: Ints, time: Floats, length: Floats, budget: Floats,
    unit: Floats, fee: Floats, hit: Floats, at: int, pauses: bool, then: bool,
    spent: Floats, solved: Bools,
) -> None:  # fmt: skip
    (n, k), turns, ranked = time.shape, who.shape[1], ranking.shape[1]
    used = np.empty(k)  # Infinite once an algorithm has given up.
    for i in range(n):
        for c in range(len(who)):
            for j in range(k):
                used[j] = 0.0
            clock, paid, done, last = 0.0, False, False, -1
            for t in range(turns + ranked * then):
                j, turn = (who[c, t], lengths[c, t] * unit[i]) if t < turns else (PICK, np.inf)
                if turn == 0:
                    continue
                if t < turns and not (paid or done) and (j < 0 or t == at):
                    paid, done, last = True, hit[i] < np.inf, -1
                    clock += min(fee[i], hit[i])
                if j < 0:
                    first, j = ~j, -1
                    for r in range(ranked):
                        if used[ranking[i, (first + r) % ranked]] < np.inf:
                            j = ranking[i, (first + r) % ranked]
                            break
                if done or j < 0 or clock >= budget[i]:
                    break
                if used[j] == np.inf:
                    continue
                before = used[j] if pauses or j == last else 0.0
                end = min(time[i, j], length[i, j])
                reached = min(end, before + (np.ceil(turn) if pauses else turn))
                clock += reached - before
                done, last = reached == time[i, j], j
                used[j] = np.inf if pauses and reached == end else reached
            spent[c, i], solved[c, i] = min(clock, budget[i]), done and clock <= budget[i]

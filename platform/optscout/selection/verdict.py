"""Whether a selector beats the single best solver, as a statistical test over groups.

No one test is enough. Costs have heavy tails: where an algorithm is a little cheaper on most
functions and ruinous on a few, blind picks often miss those few, and then lead on every function
where they differ. So a lead must pass three tests, and its p-value is the largest of theirs.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optscout.arrays import Floats, Ints
from optscout.performance.bootstrap import batches, resample
from optscout.performance.rank_tests import LEVEL
from optscout.selection.scoring import single_best

#: To lead on all of n groups has the two-sided chance 2 / 2ⁿ, which falls below `LEVEL` here.
FEWEST_GROUPS = 6

_ROUNDING = 1e-9  # Sums that differ by less than this share of their terms are equal.
_MOST_EXACT = 14  # Groups. Up to here, every pattern of signs is tried.


@dataclass(frozen=True)
class Verdict:
    """Whether the selector is `ahead` over so many `groups`, and the lead's two-sided `p`."""

    ahead: bool
    p: float
    groups: int

    @property
    def answer(self) -> Literal["Yes", "Not shown", "No"]:
        return "No" if not self.ahead else "Yes" if self.p < LEVEL else "Not shown"


def judge(
    paid: Floats, losses: Floats, groups: ArrayLike, seed: int, picks: Ints | None = None
) -> Verdict:
    """Test a selector against the single best solver.

    Parameters
    ----------
    paid : ndarray of shape (n,)
        The selector's loss on each held-out row, with all its charges.
    losses : ndarray of shape (n, k)
        Each algorithm's own.
    groups : array_like of shape (n,)
    picks : ndarray of shape (n,), optional
        The columns picked. A plan that runs several has none, and is spared the third test.
    """
    group_of = np.unique(np.asarray(groups), return_inverse=True)[1]
    saved = np.bincount(group_of, losses[:, single_best(losses)] - paid).astype(float)
    if not saved.sum() > _ROUNDING * np.abs(saved).sum():
        return Verdict(False, 1.0, len(saved))
    rng = np.random.default_rng(seed)
    tails = [_flipped(saved, rng), _tail(resample(saved, seed) <= 0)]
    if picks is not None:
        tails.append(_shuffled(picks, losses, group_of, rng))
    return Verdict(True, min(1.0, 2 * max(tails)), len(saved))


def _flipped(saved: Floats, rng: np.random.Generator) -> float:
    """Fisher's randomisation test: the chance of such a lead if each group could go either way."""
    saved = saved[saved != 0]
    lead, n = saved.sum() - _ROUNDING * np.abs(saved).sum(), len(saved)
    if n <= _MOST_EXACT:
        return float(np.mean(np.array(list(product([-1, 1], repeat=n))) @ saved >= lead))
    leads = [rng.choice([-1.0, 1.0], (size, n)) @ saved for size in batches()]
    return _tail(np.concatenate(leads) >= lead)


def _shuffled(picks: Ints, losses: Floats, group_of: Ints, rng: np.random.Generator) -> float:
    """The chance of so low a loss if every group were given another's picks.

    A group's rows with equal losses are samples of one problem, and move as one. Its problems,
    such as a function's dimensions, take the other group's in turn, from a random start.
    """
    problems, problem_of, rows = np.unique(
        np.column_stack([group_of, losses]), axis=0, return_inverse=True, return_counts=True
    )
    group, totals = problems[:, 0].astype(int), problems[:, 1:] * rows[:, None]
    totals -= totals.min(axis=1, keepdims=True)
    shares = np.zeros(totals.shape)
    np.add.at(shares, (problem_of, picks), 1 / rows[problem_of])
    sizes = np.bincount(group)
    starts = np.cumsum(sizes) - sizes
    place = np.arange(len(group)) - starts[group]
    paid = []
    for size in batches():
        donors = rng.permuted(np.tile(np.arange(len(sizes)), (size, 1)), axis=1)
        turned = place + rng.integers(sizes[donors])[:, group]
        taken = starts[donors][:, group] + turned % sizes[donors][:, group]
        paid += [np.vdot(shares[each], totals) for each in taken]
    return _tail(np.array(paid) <= np.vdot(shares, totals) + _ROUNDING * totals.sum())


def _tail(as_extreme: NDArray[Any]) -> float:
    """A p-value from random draws. What was observed counts as one of them."""
    return float((as_extreme.sum() + 1) / (len(as_extreme) + 1))

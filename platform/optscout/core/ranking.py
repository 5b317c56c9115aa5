"""The one judge of better and best: feasible first, and by estimate under noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from optscout.arrays import Floats
from optscout.core.archive import Reading, Trial, points_of
from optscout.errors import InputError

# An equality is met within `_LEVEL`, kept between these shares of its own scale.
_LEVEL, _LEAST_SHARE, _MOST_SHARE = 1e-6, 1e-9, 1e-6
_NEIGHBOURS = 200  # The earlier trials that show that scale.
_CONFIRMED = 3  # Repeats, from which their mean speaks for itself.
_CLEARLY = 4.0  # Deviations of the noise, by which one value outweighs a search's opinion.


@dataclass(frozen=True, eq=False)
class Estimate:
    """A point by the mean of some of its trials, which all worked."""

    trials: list[Trial]
    value: float
    violation: float


class Ranking:
    """`limits` holds the lows and highs for each of a reading's `limited` values, with `names`.

    Attributes
    ----------
    sizes : tuple of int
        The numbers of residuals, inequalities and equalities, once an evaluation has shown them.
        A trial's `y` holds the residuals or else the value, then g ≤ 0, then h = 0.
    lowest : Trial, optional
        The best single evaluation. Under noise, that is the luckiest.
    repeats : dict
        Under noise, the trials of each point.
    least_noise : float
        The deviation that the search has seen near its answer, where repeats may show less.
    """

    def __init__(
        self,
        limits: Sequence[tuple[Floats, Floats]] = (),
        noisy: bool = False,
        names: Sequence[str] = (),
    ) -> None:
        self.limits, self.noisy, self.names, self.sizes = limits, noisy, names, (0, 0, 0)
        self.lowest: Trial | None = None
        self.least_noise = 0.0
        self.repeats: dict[bytes, list[Trial]] = {}
        self._shape: tuple[int, ...] | None = None
        self._nominated: dict[bytes, None] = {}
        self._repeated: dict[bytes, None] = {}

    def check(self, reading: Reading, where: str) -> None:
        """Refuse a reading with other numbers of residuals or constraints than those before."""
        if not math.isfinite(reading.value):
            return
        residuals = 0 if reading.residuals is None else len(reading.residuals)
        shape = residuals, *map(len, reading.limited)
        if self._shape is None:
            self._low, self._high = (
                np.concatenate([[], *map(np.broadcast_to, side, shape[1:])])
                for side in ([low for low, _ in self.limits], [high for _, high in self.limits])
            )
            self._equal = self._low == self._high
            self._below = ~self._equal & (self._low > -np.inf)
            self._above = ~self._equal & (self._high < np.inf)
            sides = int(self._below.sum() + self._above.sum())
            self._shape, self.sizes = shape, (residuals, sides, int(self._equal.sum()))
        if (residuals, sum(shape)) != (self._shape[0], sum(self._shape)):
            raise InputError(
                f"the numbers of residuals and of each constraint's values were {self._shape}, "
                f"but {where} has {shape}"
            )

    def add(self, trial: Trial, trials: list[Trial]) -> None:
        reading = trial.reading
        if reading and trial.y is None and (reading.limited or reading.residuals is not None):
            self._judge(trial, reading, trials)
        lowest = self.lowest
        likely = lowest is None or lowest.violation or trial.value <= lowest.value
        if likely and trial.works and (lowest is None or trial.rank < lowest.rank):
            self.lowest = trial
        if self.noisy:
            (group := self.repeats.setdefault(trial.key, [])).append(trial)
            group.sort(key=lambda each: each.id)
            for keys, belongs in ((self._nominated, trial.fresh), (self._repeated, len(group) > 1)):
                if belongs:
                    keys[trial.key] = keys.pop(trial.key, None)

    @property
    def record(self) -> float:
        """The best point's value, or infinity unless that is feasible."""
        best = self.best if self.noisy else self.lowest
        return math.inf if best is None or best.violation else best.value

    @property
    def best(self) -> Estimate | None:
        """Under noise, the point that was last taken for the best and has not been refuted."""
        if (lowest := self.lowest) is None:
            return None
        if not self.noisy:
            return Estimate([lowest], lowest.value, lowest.violation)
        noise, found = self.deviations(), list[Estimate]()
        for group in self._latest(self._nominated, 20):
            fresh = [trial for trial in group if trial.fresh]
            if estimate := self.estimate(fresh, noise):
                if not found and len(estimate.trials) >= _CONFIRMED and not estimate.violation:
                    return estimate
                found.append(estimate)
        if single := self.estimate(self.repeats[lowest.key], noise):
            found.append(single)
        if feasible := [each for each in found if not each.violation]:
            least = min(each.value for each in feasible)
            margin = math.inf if noise is None else _CLEARLY * noise[0]
            return next(each for each in feasible if each.value <= least + margin)
        return found[0] if found else Estimate([lowest], lowest.value, lowest.violation)

    def estimate(
        self, trials: list[Trial], noise: Floats | None, caution: float | None = None
    ) -> Estimate | None:
        """From trials of one point, unless most failed.

        The mean must clear the limits by `caution` standard errors: by default two, if few.
        """
        working = [trial for trial in trials if trial.works]
        if not working or 2 * len(working) < len(trials):
            return None
        means, n = _table(working).mean(axis=0), len(working)
        violation = working[0].violation
        if noise is not None and working[0].excess is not None:
            c, errors = means[1:], noise[1:] / math.sqrt(n)
            equal = np.arange(len(c)) >= self.sizes[1]
            caution = 2.0 * (n < _CONFIRMED) if caution is None else caution
            excess = np.where(equal, np.abs(c) - 3 * errors, c + caution * errors)
            violation = np.where(errors > 0, excess, working[0].excess).max(initial=0.0)
        return Estimate(working, float(means[0]), float(violation))

    def deviations(self) -> Floats | None:
        """The noise of the value and of each constraint, as the latest repeats show it."""
        squares = freedom = np.zeros(1)
        for group in self._latest(self._repeated, 10):
            if freedom.min() < 20 and len(working := [t for t in group if t.works]) > 1:
                table = _table(working) - _table(working[:1])
                more, count = np.square(table - table.mean(axis=0)).sum(axis=0), len(table) - 1
                # An earlier point with far more noise lies elsewhere.
                alike = (freedom < 2) | (squares == 0) | (more * freedom <= 25 * squares * count)
                squares, freedom = squares + np.where(alike, more, 0), freedom + alike * count
        return np.sqrt(squares / freedom) if freedom.any() else None

    def error(self, estimate: Estimate) -> float:
        """Its standard error, widened by Student's t so that ±1.96 of it is a 95% interval."""
        from scipy.special import stdtrit

        values = [each.value for each in self.repeats[estimate.trials[0].key] if each.works]
        if not estimate.trials[0].fresh or len(values) < 2:
            return math.nan
        n, mean = len(values), math.fsum(values) / len(values)
        deviation = math.hypot(*(value - mean for value in values)) / math.sqrt(n - 1)
        deviation = max(deviation, self.least_noise)
        return float(stdtrit(n - 1, 0.975)) / 1.96 * deviation / math.sqrt(len(estimate.trials))

    def _latest(self, keys: dict[bytes, None], count: int) -> list[list[Trial]]:
        """Their trials, the point that was proposed last first, whenever the values came."""
        groups = [self.repeats[key] for key in islice(reversed(keys), 10 * count)]
        return sorted(groups, key=lambda group: -group[-1].id)[:count]

    def _judge(self, trial: Trial, reading: Reading, trials: list[Trial]) -> None:
        self.check(reading, "this point")
        if not trial.works:
            return
        c = np.concatenate([[], *reading.limited])
        g = np.append((self._low - c)[self._below], (c - self._high)[self._above])
        h = (c - self._low)[self._equal]
        head = [reading.value] if reading.residuals is None else reading.residuals
        trial.y = np.concatenate([head, g, h])
        if h.any():
            h = np.where(np.abs(h) <= self._tolerances(trial, trials), 0.0, h)
        trial.excess = np.append(np.maximum(g, 0), np.abs(h))
        trial.violation = float(trial.excess.max(initial=0.0))

    def _tolerances(self, trial: Trial, trials: list[Trial]) -> Floats:
        """An equality's scale is its change when x changes by its own size, or its level if less.

        Only trials that were known when this one was proposed count, so the order in which workers
        finish does not.
        """
        assert trial.y is not None
        assert trial.reading is not None
        x, k, level = trial.x, self.sizes[2], np.abs(self._low[self._equal])
        earlier = trials[max(trial.id - _NEIGHBOURS, 0) : trial.id]
        earlier = [each for each in earlier if each.y is not None and each.order < trial.known]
        scale = level
        if earlier:
            points = points_of(earlier, len(x))
            sizes = np.abs(x) + np.median(np.abs(points[-4 * len(x) - 4 :]), axis=0) + 1e-200
            distances = np.abs((points - x) / sizes).max(axis=1, keepdims=True)
            changes = np.abs(np.array([each.y[-k:] for each in earlier]) - trial.y[-k:])  # type: ignore[index]
            near = (changes < 1e200) & (distances <= 1)
            slope = (changes * near / np.maximum(distances, 1e-4)).max(axis=0)
            scale = np.where(level > 0, np.clip(level, 1e-6 * slope, slope), slope)
            scale = np.where(slope > 0, scale, level)
        return np.asarray(np.clip(_LEVEL, _LEAST_SHARE * scale, _MOST_SHARE * scale))


def _table(trials: list[Trial]) -> Floats:
    """A row for each: its value, then its constraints."""
    values, excess = np.array([[trial.value] for trial in trials]), trials[0].excess
    if excess is None or not len(excess):
        return values
    return np.hstack([values, np.array([trial.y for trial in trials])[:, -len(excess) :]])

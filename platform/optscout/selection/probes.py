"""What a selector measures while it runs. Nothing depends on the scale or offset of the values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.features.catalog import BLOCKS, GROUPS
from optscout.features.design import DEFAULT_DESIGN, DESIGNS
from optscout.problems.problem import Box

Evaluate = Callable[[Floats], Floats]

REVISION = 1  # Raised whenever a step would give other values.
PROBES = {"separability": 12, "roughness": 21}  # And their evaluations.
PROGRESS = "progress"  # Read from the optimizers' own improvements, so it costs nothing.
FARED = (
    *("share", "idle", "longest_idle", "settled", "improvements"),
    *("last_half", "last_quarter", "trend", "behind", "lag"),
)

_SPLITS = 3
_LINE_POINTS = 7
_STEPS = {"coarse": 0.1, "medium": 0.01, "fine": 0.0005}  # In widths of the box.
_FLOOR = 1e-12


@dataclass(frozen=True)
class Step:
    """Features that are paid for together: one of `PROBES`, a sample, or a step of a scenario.

    Attributes
    ----------
    points : int
        A sample's, per dimension.
    groups : tuple of str
        A sample's groups of features, built in or the user's.
    prefix : str
        What the names of a sample's features begin with.
    """

    name: str
    points: int = 0
    groups: tuple[str, ...] = ()
    design: str = DEFAULT_DESIGN
    blocks: int = BLOCKS
    prefix: str = ""

    def __str__(self) -> str:
        if self.name in PROBES:
            return f"a probe of {self.name} (up to {PROBES[self.name]} evaluations)"
        more = "".join(
            f" with {g}" for g in self.groups if g in GROUPS and GROUPS[g].needs_function
        )
        return f"a sample of {self.points:,}·d points{more}" if self.points else self.name

    def most_evaluations(self, d: int) -> int:
        n = self.points * d
        more = (GROUPS[group].most_evaluations(n, d) for group in self.groups if group in GROUPS)
        return PROBES.get(self.name, n + sum(more))

    def measure(
        self,
        evaluate: Evaluate,
        box: Box,
        rng: np.random.Generator,
        own: Mapping[str, Callable[..., Any]],
    ) -> dict[str, float]:
        """Its features, from points inside the box. Undefined ones are NaN or absent."""

        def in_unit_cube(points: Floats) -> Floats:
            return evaluate(np.clip(box.lower + points * box.width, box.lower, box.upper))

        if self.points:
            prefix, found = self.prefix, self._sample(evaluate, box, rng, own)
        else:
            test = _separability if self.name == "separability" else _roughness
            with np.errstate(all="ignore"):
                prefix, found = f"{self.name}.", test(in_unit_cube, box.dimension, rng)
        return {prefix + k: float(v) if math.isfinite(v) else math.nan for k, v in found.items()}

    def _sample(
        self,
        evaluate: Evaluate,
        box: Box,
        rng: np.random.Generator,
        own: Mapping[str, Callable[..., Any]],
    ) -> dict[str, float]:
        """Normalised features of a design, and how well polynomials fit its ranks."""
        from optscout.features.compute import describe
        from optscout.features.inputs import checked_sample

        X = DESIGNS[self.design](box, self.points * box.dimension, rng)
        y = evaluate(X.copy())  # A user's function may write to its argument.
        ranks = np.where(np.isfinite(y), np.searchsorted(np.sort(y), y), np.nan)
        bounds = np.column_stack([box.lower, box.upper])
        try:
            sample, ranked = (checked_sample(X, each, bounds, True)[0] for each in (y, ranks))
        except InputError:  # Too few values were finite.
            return {}
        groups = [name for name in self.groups if name in GROUPS]
        mine = {name: own[name] for name in self.groups if name not in GROUPS}
        (found,) = describe(sample, groups, [True], 0, evaluate, 0, blocks=self.blocks, own=mine)
        (fits,) = describe(ranked, ["ela_meta"] * ("ela_meta" in groups), [True], 0, None, 0)
        return dict(found) | {f"ranks.{k}": v for k, v in fits.items() if k.endswith("adj_r2")}


def progress(traces: Mapping[str, Sequence[Any]], spent: Mapping[str, float]) -> dict[str, float]:
    """How each optimizer has fared in the evaluations that it has `spent`. The manual explains.

    A trace holds the times and the values of a run's improvements. Later ones are not read.
    """
    found, seen = {}, {}
    for name, t in spent.items():
        times, values = map(np.asarray, traces[name])
        found[f"{PROGRESS}.{name}.share"] = t / max(sum(spent.values()), 1)
        if count := times.searchsorted(t, "right"):
            seen[name] = t, times[:count], values[:count].tolist()
    leader = min((values[-1] for *_, values in seen.values()), default=math.inf)
    for name, (t, times, values) in seen.items():
        half, quarter = (times.searchsorted([t // 2, t - t // 4], "right") - 1).clip(0).tolist()
        best, gain = values[-1], values[0] - values[-1]
        fared = (
            (t - times[-1]) / t,
            (times[1:] - times[:-1]).max(initial=t - times[-1]) / t,
            times[sum(value - best > 1e-4 * gain for value in values)] / t,
            2 * (len(values) - 1 - half) / t,
            _log_share(values[half] - best, gain),
            _log_share(values[quarter] - best, gain),
            _log_share(values[quarter] - best, values[half] - values[quarter]),
            _log_share(best - leader, gain),
            _log_share(best - leader, values[half] - best),
        )
        found |= {f"{PROGRESS}.{name}.{k}": v for k, v in zip(FARED[1:], fared, strict=True)}
    return found


def _log_share(part: float, whole: float) -> float:
    ratio = 0.0 if part <= 0 else part / whole if whole else math.inf
    return math.log10(min(max(ratio, _FLOOR), 1 / _FLOOR))


def _separability(evaluate: Evaluate, d: int, rng: np.random.Generator) -> dict[str, float]:
    """Swap some coordinates between two points, and see whether the effects add up.

    A sum over coordinates keeps f(a) + f(b). An increasing function of such a sum does not, but it
    keeps the ratio of two slopes when only other coordinates move.
    """
    a, b = rng.uniform(0.05, 0.95, (2, d))
    kept = [rng.permutation(d) < (d + 1) // 2 for _ in range(_SPLITS)]
    swapped = [np.where(mask, *pair) for mask in kept for pair in ((a, b), (b, a))]
    steps = 1e-6 * np.eye(d)[np.flatnonzero(kept[0])[[0, -1]]]
    y = evaluate(np.vstack([a, b, *swapped, a + steps, swapped[0] + steps]))
    corners = y[: 2 + 2 * _SPLITS]
    sums = corners.reshape(-1, 2).sum(axis=1)
    first, second = (y[-2:] - y[2]) / (y[-4:-2] - y[0])
    return {
        "interaction": _decades(np.abs(sums[1:] - sums[0]).max() / np.ptp(corners), -8),
        "slope_change": _decades(abs(first - second) / (abs(first) + abs(second)), -4),
    }


def _roughness(evaluate: Evaluate, d: int, rng: np.random.Generator) -> dict[str, float]:
    """Walk three lines with ever shorter steps, and see how far each is from a low polynomial."""
    offsets = np.arange(_LINE_POINTS)[:, None] - _LINE_POINTS // 2
    lines = []
    for step in _STEPS.values():
        direction = rng.standard_normal(d)
        lines.append(
            rng.uniform(0.3, 0.7, d) + step * offsets * direction / np.hypot.reduce(direction)
        )
    found = {}
    for scale, y in zip(_STEPS, evaluate(np.vstack(lines)).reshape(len(_STEPS), -1), strict=True):
        bends, wiggles = np.diff(y, 2), np.diff(y, 4)
        found[f"{scale}.wiggle"] = _decades(np.abs(wiggles).mean() / np.abs(bends).mean(), -4)
        found[f"{scale}.convexity"] = bends.mean() / np.abs(bends).mean()
    return found


def _decades(ratio: float, least: int) -> float:
    """The logarithm of a ratio, floored where rounding error would take over."""
    return float(np.log10(np.maximum(ratio, 10.0**least)))

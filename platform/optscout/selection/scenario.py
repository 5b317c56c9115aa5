"""An algorithm selection problem from any field, as ASlib (Bischl et al., 2016) describes one."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from optscout.arrays import Bools, Floats, Ints
from optscout.errors import InputError
from optscout.selection.episodes import Episodes

if TYPE_CHECKING:
    import pandas as pd

_MOST_REPEATS = 4  # Times the longest series, to weigh the runs of uneven ones equally.


class FeatureStep(NamedTuple):
    """Features that are computed together, at a cost, on each of n instances.

    Attributes
    ----------
    needs : tuple of str
        The steps that must come before it, however indirectly.
    default : bool
        Whether the scenario's own `features` include it.
    values : ndarray of shape (n, len(feature_names))
    fees, presolved : ndarray of shape (n,)
        What it costs, and whether it solves the instance by itself.
    """

    name: str
    needs: tuple[str, ...]
    default: bool
    feature_names: tuple[str, ...]
    values: Floats
    fees: Floats
    presolved: Bools


@dataclass(frozen=True, eq=False)
class Scenario:
    """n instances with p features, and the costs of k algorithms on each.

    Attributes
    ----------
    features : ndarray of shape (n, p)
        NaN where missing.
    costs : ndarray of shape (n, k)
        Finite, in the scenario's measure, and lower is better: a maximised measure is negated,
        and an unsolved run has ten times the cutoff.
    cutoff : float or None
        The time limit, for runtimes alone.
    feature_costs : ndarray of shape (n,)
        What a selector pays on top of its pick, in the unit of `costs`.
    folds : ndarray of shape (repetitions, n), or None
        Each instance's test fold, where the scenario prescribes them.
    groups : tuple of str, optional
        Instances of one group are held out together, and count once as evidence.
    repeats : ndarray of shape (n, k, r), optional
        The single runs whose means are `costs`, padded with NaN.
    failed : ndarray of shape (n, k), optional
        Where a cost is the penalty of a failure, in a scenario without a cutoff.
    steps : tuple of FeatureStep
        All that a plan may pay for. Without any, the features are one step.
    crashes : ndarray of shape (n, k, r), optional
        When a run gave up before the cutoff, and otherwise NaN.
    """

    name: str
    instances: tuple[str, ...]
    algorithms: tuple[str, ...]
    feature_names: tuple[str, ...]
    features: Floats
    costs: Floats
    maximize: bool
    measure: str
    cutoff: float | None
    feature_costs: Floats
    folds: Ints | None
    groups: tuple[str, ...] | None = None
    repeats: Floats | None = None
    failed: Bools | None = None
    steps: tuple[FeatureStep, ...] = ()
    crashes: Floats | None = None

    @property
    def runs(self) -> Floats:
        """`repeats`, or else one run for each cost."""
        return self.costs[..., None] if self.repeats is None else self.repeats

    @property
    def feature_steps(self) -> tuple[FeatureStep, ...]:
        never = np.zeros(len(self.instances), bool)
        own = self.feature_names, self.features, self.feature_costs, never
        return self.steps or (FeatureStep("all", (), True, *own),)

    @property
    def table(self) -> "pd.DataFrame":
        """The features of every step, with a row for each instance."""
        import pandas as pd

        steps = self.feature_steps
        names = [name for step in steps for name in step.feature_names]
        table = pd.DataFrame(np.hstack([step.values for step in steps]), self.instances, names)
        return table.loc[:, ~table.columns.duplicated()]

    def episodes(self) -> Episodes:
        """An episode for each instance and repetition. Shorter series of runs begin again."""
        counts, steps = (~np.isnan(self.runs)).sum(axis=2), self.feature_steps
        repeats = min(math.lcm(*np.unique(counts).tolist()), _MOST_REPEATS * int(counts.max()))
        rows, k = np.repeat(np.arange(len(counts)), repeats), len(self.algorithms)
        turn = np.tile(np.arange(repeats), len(counts))[:, None] % counts[rows]
        at, cutoff = (rows[:, None], np.arange(k), turn), self.cutoff or math.inf
        time = np.where(self.runs[at] <= cutoff, self.runs[at], np.inf)
        crashes = np.full(time.shape, np.nan) if self.crashes is None else self.crashes[at]
        fees = np.column_stack([step.fees for step in steps])[rows]
        presolved = np.column_stack([step.presolved for step in steps])[rows]
        return Episodes(
            self.algorithms,
            tuple(step.name for step in steps),
            tuple(name for step in steps for name in step.feature_names),
            optimizers=False,
            needs=np.array([[s is t or t.name in s.needs for t in steps] for s in steps]),
            step_of=np.array([i for i, s in enumerate(steps) for _ in s.feature_names], int),
            time=time,
            length=np.where(time < np.inf, np.inf, np.fmin(crashes, cutoff)),
            budget=np.full(len(rows), cutoff),
            unit=np.ones(len(rows)),
            problem=rows,
            folds=self.group_of[rows, None],
            features=np.hstack([step.values for step in steps])[rows],
            fees=fees,
            presolved=np.where(presolved, fees, np.inf),
        )

    @property
    def group_of(self) -> Ints:
        return np.unique(self.groups or range(len(self.instances)), return_inverse=True)[1]

    def __post_init__(self) -> None:
        n = len(self.instances)
        shapes = {
            "features": (n, len(self.feature_names)),
            "costs": (n, len(self.algorithms)),
            "feature_costs": (n,),
        }
        if self.folds is not None:
            shapes["folds"] = (max(len(self.folds), 1), n)
        for name, shape in shapes.items():
            if (found := np.shape(getattr(self, name))) != shape:
                raise InputError(f"{self.name}: {name} must have shape {shape}, not {found}")
        for row, column in np.argwhere(~np.isfinite(self.costs))[:1]:
            raise InputError(
                f"{self.name}: {self.algorithms[column]!r} has no finite cost "
                f"on {self.instances[row]!r}"
            )
        if not np.all(np.isfinite(self.feature_costs)):
            raise InputError(f"{self.name}: feature costs must be finite")

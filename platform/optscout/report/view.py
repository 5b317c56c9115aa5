"""What a report shows of a study: which optimizers are featured, and how problems are split."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from optscout.arrays import Bools, Floats
from optscout.performance.costs import CostMatrix, summarise_costs
from optscout.performance.pairs import Pairs
from optscout.performance.rank_tests import LEVEL
from optscout.performance.runs import PROBLEM, in_reading_order, is_relative, targets_down_to
from optscout.report.words import RELATIVE_COST, count, function_name, plain
from optscout.study.findings import Findings, Validated

#: More optimizers than this cannot be told apart by colour and marker.
MOST_FEATURED = 10
#: With more functions than this, they do not each get a panel or their own rows.
MOST_FUNCTIONS = 54
_MOST_DIMENSIONS = 8
_MOST_UNGROUPED = 8
# Hansen et al. (2009), "Real-parameter black-box optimization benchmarking 2009".
_BBOB_GROUPS = {
    "Separable": range(1, 6),
    "Moderate conditioning": range(6, 10),
    "Ill-conditioned": range(10, 15),
    "Multimodal, structured": range(15, 20),
    "Multimodal, weak structure": range(20, 25),
}


def slug(title: str) -> str:
    """A title as part of a file's name."""
    return re.sub(r"[^a-z0-9]+", "-", title.lower())[:40].strip("-")


@dataclass(frozen=True)
class Part:
    """Problems that share a table or a figure: one suite, in one dimension or else in all."""

    suite: str
    dimension: int | None
    slug: str

    @property
    def title(self) -> str:
        size = f"{self.dimension}-D" if self.dimension else "all dimensions"
        return f"{self.suite_title}, {size}"

    @property
    def suite_title(self) -> str:
        return {"bbob": "BBOB", "own": "own problems"}.get(self.suite, self.suite)

    @property
    def suite_slug(self) -> str:
        return self.slug.replace(f"-{self.dimension}d", "")

    def holds(self, frame: pd.DataFrame) -> Bools:
        """Which rows belong here, in a frame with the problem in its columns or its index."""
        keys = frame.index.to_frame() if isinstance(frame.index, pd.MultiIndex) else frame
        in_dimension = self.dimension is None or keys["dimension"] == self.dimension
        return ((keys["suite"] == self.suite) & in_dimension).to_numpy(dtype=bool)

    def label(self, function: str, dimension: int, *, full: bool = False) -> str:
        """A problem's name within this part. If `full`, a BBOB function has its name too."""
        return function_name(function, self.suite * full) + (
            "" if self.dimension else f" ({dimension}-D)"
        )


@dataclass(frozen=True, eq=False)
class View:
    """A study's results, with the choices that all its tables and figures share."""

    results: Findings

    @property
    def cost_name(self) -> str:
        return RELATIVE_COST[self.results.measure]

    @cached_property
    def target_name(self) -> str:
        """The study's target, as it follows "the" in a sentence."""
        relative, target = is_relative(self.results.runs), f"target {plain(self.results.target)}"
        if not relative.any():
            return target
        return f"relative {target}" if relative.all() else f"{target} (relative on some problems)"

    @cached_property
    def costs(self) -> CostMatrix | None:
        """The cost matrix, if it has any rows."""
        costs = self.results.costs
        return None if costs is None or costs.relative.empty else costs

    @cached_property
    def algorithms(self) -> list[str]:
        return list(self.results.ert["algorithm"].unique())

    @cached_property
    def problems(self) -> pd.DataFrame:
        return in_reading_order(self.results.ert[PROBLEM].drop_duplicates())

    @cached_property
    def summary(self) -> pd.DataFrame:
        """`summarise_costs`, best geometric mean first, counting as solved what hit the target."""
        if self.costs is None:
            return pd.DataFrame()
        summary = summarise_costs(self.costs).assign(solved=pd.Series(self.solved))
        return summary.sort_values("geometric_mean", kind="stable")

    @cached_property
    def solved(self) -> dict[Hashable, int]:
        """On how many problems each optimizer hit the target."""
        ert = self.results.ert
        return (ert["ert"] < np.inf).astype(int).groupby(ert["algorithm"]).sum().to_dict()

    @cached_property
    def ran(self) -> dict[Hashable, int]:
        return self.results.ert["algorithm"].value_counts().to_dict()

    @cached_property
    def pairs(self) -> Pairs:
        it = self.results
        return Pairs(it.runs, it.ert, it.measure, it.target, it.budgets, it.cost_budget)

    @cached_property
    def tests(self) -> dict[frozenset[str], float]:
        """The corrected p-values of all the pairs that the page speaks of."""
        return self.pairs.tests(self.leaders, [self.by_merit[0], *self.best_settings])

    def differ(self, first: str, second: str) -> bool:
        """The one test of what is tied."""
        return self.tests[frozenset((first, second))] < LEVEL

    @cached_property
    def best_settings(self) -> list[str]:
        """Of each sweep."""
        swept = [set(sweep.values.index) for sweep in self.results.sweeps]
        first = self._winner
        return [
            first if first in each else self.pairs.best([n for n in self._by_cost if n in each])
            for each in swept
        ]

    @cached_property
    def drawn(self) -> list[str]:
        """The optimizers in figures: all, but the lesser settings of a sweep that asks for that."""
        sweeps = [sweep for sweep in self.results.sweeps if sweep.best_only]
        hidden = {name for sweep in sweeps for name in sweep.values.index}
        return [n for n in self.algorithms if n not in hidden or n in self.best_settings]

    @cached_property
    def featured(self) -> list[str]:
        """The optimizers that get a colour and a column, in the study's order."""
        return [name for name in self.algorithms if name in self.by_prominence]

    @cached_property
    def by_prominence(self) -> list[str]:
        """The featured optimizers, in the order in which they get the clearest colours.

        From too many come the winner, each sweep's best, the optimizers that were set against a
        crowd, the portfolio and the rival oracle; then by turns the next cheapest and the one that
        is best most often.
        """
        if len(self.drawn) <= MOST_FEATURED:
            return self.drawn
        results, ranked = self.results, [name for name in self._by_cost if name in self.drawn]
        swept = [set(sweep.values.index) for sweep in results.sweeps]
        single = [name for name in ranked if not any(name in each for each in swept)]
        own = [name for name in single if name in results.budgets]
        imported = [name for name in single if name not in results.budgets]
        named = [
            self._winner,
            *self.best_settings,
            *(name for few in (own, imported) if len(few) < MOST_FEATURED - 2 for name in few),
            *results.portfolio,
            *results.rival_oracle,
        ]
        asked_for = [name for name in dict.fromkeys(named) if name in self.drawn]
        frequent = ranked
        if self.costs is not None:
            frequent = list(
                self.summary["best_on"].sort_values(ascending=False, kind="stable").index
            )
        by_turns = [name for pair in zip(ranked, frequent, strict=False) for name in pair]
        by_turns = [name for name in by_turns if name in self.drawn]
        room = min(max(len(asked_for), MOST_FEATURED - 2), MOST_FEATURED)
        return list(dict.fromkeys([*asked_for, *by_turns]))[:room]

    @cached_property
    def leaders(self) -> list[str]:
        """The featured optimizers, in the order of their pairwise comparisons."""
        order = self.pairs.order(self.featured)
        return sorted(order, key=lambda name: name != self._winner)

    @cached_property
    def by_merit(self) -> list[str]:
        """All optimizers: the `leaders`, and then the others by their relative cost."""
        return list(dict.fromkeys([*self.leaders, *self._by_cost]))

    @cached_property
    def _winner(self) -> str:
        few = len(self.algorithms) <= MOST_FEATURED
        return self.pairs.order(self.algorithms)[0] if few else self.pairs.best(self._by_cost)

    @cached_property
    def _by_cost(self) -> list[str]:
        return list(dict.fromkeys([*self.summary.index, *self.algorithms]))

    def targets(self, part: Part) -> Floats:
        """COCO's, down to where runs were stopped. For constrained problems they end at 1e-6."""
        finest = 1e-6 if part.suite == "bbob-constrained" else 0
        return targets_down_to(max(finest, self.results.precision))

    def heading(self, what: str, targets: Floats | None = None) -> str:
        """For a figure that must stand alone in a paper: its problems, and its targets."""
        if targets is None:
            return f"{what}; {self.target_name}"
        return f"{what}; {count(len(targets), 'target')}, {targets[0]:.3g} to {plain(targets[-1])}"

    def brief(self, algorithm: str) -> str:
        """A name for tight places: a sweep's setting has its values without their options."""
        for sweep in self.results.sweeps:
            if algorithm in sweep.values.index and len(sweep.values.columns) > 1:
                return f"{sweep.name} ({', '.join(sweep.values.T[algorithm])})"
        return algorithm

    @property
    def is_crowded(self) -> bool:
        return len(self.featured) < len(self.drawn)

    @cached_property
    def parts(self) -> list[Part]:
        """A part for each suite and dimension, unless a suite's problems differ in size anyway."""
        parts: list[Part] = []
        for suite, problems in self.problems.groupby("suite", sort=False):
            dimensions = sorted(problems["dimension"].unique().tolist())
            scalable = len(dimensions) == 1 or problems["function"].duplicated().any()
            stem = slug(str(suite)) or "suite"
            for d in dimensions if scalable and len(dimensions) <= _MOST_DIMENSIONS else [None]:
                name = f"{stem}-{d}d" if d else stem
                if any(part.slug == name for part in parts):
                    name += f"-{len(parts)}"
                parts.append(Part(str(suite), d, name))
        return parts

    def function_groups(self, frame: pd.DataFrame) -> dict[str, Bools]:
        """Which rows hold all functions, and which each BBOB group or other suite.

        A few functions that make up one group are each a group of their own.
        """
        suite, function = frame["suite"].to_numpy(), frame["function"]
        groups = {
            title: (suite == "bbob") & function.isin(map(str, numbers)).to_numpy()
            for title, numbers in _BBOB_GROUPS.items()
        }
        groups |= {p.suite_title: suite == p.suite for p in self.parts if p.suite != "bbob"}
        groups = {title: rows for title, rows in groups.items() if rows.any()}
        if len(groups) < 2 and len(names := function.unique()) <= _MOST_UNGROUPED:
            groups = {function_name(name): (function == name).to_numpy() for name in names}
        return {"All functions": np.full(len(frame), True), **(groups if len(groups) > 1 else {})}

    @cached_property
    def validations(self) -> list[Validated]:
        """The validations, led by the one that says most about new problems."""

        def flattery(validated: Validated) -> tuple[bool, bool]:
            settings = validated.validation.settings
            return settings.protocol != "nested", settings.holdout != "function"

        return sorted(self.results.validations, key=flattery)

"""Comparing optimizers. Every study does, and other experiments learn from its measurements."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from optscout.catalog import KINDS
from optscout.errors import InputError, unknown
from optscout.features.catalog import GROUPS
from optscout.study.experiments.base import Coverage, Experiment, Followup, Stage
from optscout.study.fields import as_typed
from optscout.study.spec import Study

if TYPE_CHECKING:
    from optscout.study.findings import Sweep
    from optscout.study.measurements import Measurements
    from optscout.workspace.workspace import Workspace


class Comparison(Experiment):
    def check(self, coverage: Coverage) -> None:
        check_names("costs.rival_oracle", self.plan.study.costs.rival_oracle, coverage)

    def revisions(self) -> dict[str, str]:
        design, own = self.plan.study.features, bool(self.plan.study.own_problems)
        return {f"features:{g}": GROUPS[g].version(own) for g in design.groups} if design else {}

    def stages(self) -> Iterator[Stage]:
        yield "Optimizer runs", self.plan.runs()
        yield "Feature samples", self.plan.features()

    def follow_up(self, workspace: "Workspace", measured: "Measurements") -> Followup:
        return _Ranking(workspace, self.plan, measured)


class _Ranking(Followup):
    def findings(self) -> dict[str, Any]:
        keys, spent = {unit.key for unit in self.plan.runs()}, ["evaluations", "cpu_seconds"]
        runs = self.workspace.table("runs", ["algorithm", "dimension", *spent], keys).to_pandas()
        timing = runs.groupby(["algorithm", "dimension"])[spent].sum().reset_index()
        setup = {"timing": timing, "sources": self._sources()}
        return compare(self.plan.study, self.measured) | setup

    def _sources(self) -> dict[str, str]:
        from optscout.study.imports import stored_imports

        study, found = self.plan.study, {}
        for entry in study.settings:
            found[entry.shown] = entry.citation or getattr(KINDS.get(entry.name), "citation", "")
        for source, frame in zip(
            study.data, stored_imports(self.workspace, self.plan), strict=True
        ):
            origin = f"COCO's data archive, {source.published}"
            origin = origin if source.published else PurePath(source.origin).name
            found |= dict.fromkeys(frame["algorithm"].unique(), source.citation or origin)
        return found


def compare(study: Study, measured: "Measurements") -> dict[str, Any]:
    """The fields of `Findings` that follow from some measurements."""
    from optscout.performance.held_out import Folds
    from optscout.performance.portfolio import best_portfolio
    from optscout.study.measurements import on_common_instances

    portfolio: tuple[str, ...] = ()
    measure, folds = study.costs.measure, None
    budget = None if measure == "ert" else study.costs.budget_per_dimension
    if measured.costs is not None:
        relative = measured.costs.relative
        size = min(study.costs.portfolio_size, relative.shape[1])
        portfolio = tuple(relative.columns[list(best_portfolio(relative.to_numpy(), size))])
        runs = on_common_instances(measured.runs, study)
        folds = Folds.of(runs, measured.costs, measure, study.target, budget)
    return {
        "runs": measured.runs,
        "ert": measured.ert,
        "costs": measured.costs,
        "features": measured.features,
        "portfolio": portfolio,
        "budgets": study.budgets,
        "sweeps": tuple(_sweeps(study, measured)),
        "folds": folds,
        "cost_budget": budget,
        "rival_oracle": tuple(study.costs.rival_oracle or ()),
    }


def _sweeps(study: Study, measured: "Measurements") -> Iterator["Sweep"]:
    """Every sweep of which at least two settings have costs."""
    import pandas as pd

    from optscout.study.findings import Sweep

    for entry in study.optimizers:
        values = {
            each.shown: {option: as_typed(each.options[option]) for option in entry.sweep}
            for each in entry.settings
            if measured.costs and each.shown in measured.costs.relative
        }
        if len(values) > 1:
            table = pd.DataFrame.from_dict(values, orient="index")
            yield Sweep(entry.shown, table, entry.show_best_only)


def check_names(key: str, names: list[str] | None, coverage: Coverage) -> None:
    for name in names or ():
        if name not in coverage:
            raise InputError(f"{key}: {unknown('optimizer', name, coverage)}")

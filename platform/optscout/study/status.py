"""How far a study has come: the units planned, against those stored and those that failed."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain

from optscout.study.experiments import experiments
from optscout.study.plan import Plan
from optscout.workspace.workspace import Workspace

KINDS = ("runs", "features", "fits")
FIRST = "unplanned"  # In `to_do`: the most runs that races have yet to plan.


@dataclass(frozen=True)
class Failure:
    """The last failed attempt at a unit that has no result."""

    unit: str
    cause: str
    attempts: int


@dataclass(frozen=True)
class Status:
    """Counts by kind of unit. Until their inputs are complete, the planned fits are a maximum."""

    planned: dict[str, int]
    stored: dict[str, int]
    failures: list[Failure]
    keys: set[str]  # Of everything stored, whether planned or not.
    to_do: Counter[str]  # By the name of each stage that needs no data.

    @property
    def counts(self) -> dict[str, int]:
        return {
            "planned": sum(self.planned.values()),
            "stored": sum(self.stored.values()),
            "failed": len(self.failures),
        }

    def missing(self, *kinds: str) -> int:
        """The units left to do, of the given kinds or of all."""
        return sum(self.planned[kind] - self.stored[kind] for kind in kinds or self.planned)

    def describe_failures(self, most: int = 10) -> str:
        failures = self.failures
        lines = [f"{len(failures):,} units failed; failures/ in the workspace has the tracebacks"]
        lines += [f"  {failure.unit}: {failure.cause}" for failure in failures[:most]]
        return "\n".join(lines + ["  ..."] * (len(failures) > most))


def status(workspace: Workspace, plan: Plan) -> Status:
    present = {kind: workspace.keys(kind) for kind in KINDS}
    needed: dict[str, set[str]] = {kind: set() for kind in KINDS}
    to_do: Counter[str] = Counter()
    for experiment in experiments(plan):
        first, unplanned = experiment.first_runs(workspace)
        needed["runs"].update(first)
        to_do[FIRST] += unplanned
        for stage, units in experiment.stages():
            for unit in units:
                needed[unit.kind].add(unit.key)
                to_do[stage] += unit.key not in present[unit.kind]
    later = later_keys(workspace, plan)
    for key in later or ():  # A selector's runs count as fits until they are stored.
        needed[next((kind for kind in KINDS if key in present[kind]), "fits")].add(key)
    planned = {kind: len(needed[kind]) for kind in KINDS}
    stored = {kind: len(needed[kind] & present[kind]) for kind in KINDS}
    planned["runs"] += to_do[FIRST]
    if later is None:
        planned["fits"] += _most_later_units(plan)

    absent = {key for kind in KINDS for key in needed[kind] - present[kind]}
    failed = absent and absent & workspace.keys("failures")
    failures: dict[str, Failure] = {}
    for row in workspace.table("failures", ["unit", "cause"], failed).to_pylist() if failed else ():
        before = failures[row["key"]].attempts if row["key"] in failures else 0
        failures[row["key"]] = Failure(row["unit"], row["cause"], before + 1)
    return Status(planned, stored, list(failures.values()), set().union(*present.values()), to_do)


def cpu_seconds_left(workspace: Workspace, plan: Plan, found: Status) -> tuple[float, int]:
    """An estimate for the runs and samples to do that are like a stored one, and their number.

    Each costs what those of its optimizer did in the nearest dimension, in proportion to its size.
    """
    if not found.keys:
        return 0, 0
    rates: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for kind, names in (("runs", ["budget", "optimizer"]), ("features", ["points"])):
        rows = workspace.table(kind, ["dimension", "cpu_seconds", *names])
        totals = rows.group_by(["dimension", *names[1:]]).aggregate(
            [("cpu_seconds", "sum"), (names[0], "sum")]
        )
        for row in totals.to_pylist():
            rates[row.get("optimizer", "")][row["dimension"]] = (
                row["cpu_seconds_sum"] / row[f"{names[0]}_sum"]
            )
    runs = ((u, u.optimizer.name, u.budget) for u in plan.runs())
    estimates = []
    for unit, name, size in chain(runs, ((u, "", u.points) for u in plan.features())):
        if unit.key not in found.keys and (known := rates.get(name)):
            dimension = unit.problem.dimension
            estimates.append(size * known[min(known, key=lambda d: abs(math.log(d / dimension)))])
    return sum(estimates), len(estimates)


def later_keys(workspace: Workspace, plan: Plan) -> list[str] | None:
    """Those of the units that depend on data, if they have been planned."""
    keys: list[str] | None = workspace.read_record(_record(plan), list[str])
    return keys


def record_later_units(workspace: Workspace, plan: Plan, keys: list[str], *, whole: bool) -> None:
    """Note the keys that cannot be derived without loading all of a plan's data.

    Unless they are `whole`, stand-ins for the stages to come keep the study unfinished.
    """
    unplanned = 0 if whole else max(1, _most_later_units(plan) - len(keys))
    workspace.write_record(_record(plan), keys + [f"later {i}" for i in range(unplanned)])


def _record(plan: Plan) -> str:
    return f"plans/{plan.fingerprint}.json"


def _most_later_units(plan: Plan) -> int:
    return sum(experiment.most_later_units() for experiment in experiments(plan))

"""What each stored unit looks like as an MLflow child run."""

import json
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from optscout.problems.problem import span
from optscout.study.fields import as_typed
from optscout.study.units import digest, fingerprint
from optscout.workspace.secrets import masked, redact

# An invocation with more units than this gets a child per group of units. At about 25 ms a run,
# single children would cost more than many studies do.
MAX_CHILDREN = 5000
MAX_GROUPS = 1000

BY_TARGET = ("solved", "evaluations_to_target", "ert")  # These change with the target.

_PROBLEM = ("suite", "function", "dimension", "instance")
_LISTED = ("evaluations", "evaluations_to_target", "best_value", "cpu_seconds")


@dataclass(frozen=True, slots=True)
class Child:
    """A child run. `curve` is f − f_opt at each step, and `members` lists a group's units."""

    key: str
    name: str
    finished: float
    params: dict[str, object]
    metrics: dict[str, float]
    curve: list[tuple[int, float]] = field(default_factory=list)
    members: list[dict[str, object]] = field(default_factory=list)


def child(kind: str, row: dict[str, Any], target: float) -> Child:
    """The child for one row of the table `kind`."""
    if kind == "runs":
        return _run(row, target)
    if kind == "features":
        params = {name: row[name] for name in (*_PROBLEM, "sample", "points")}
        spent = {f"evaluations.{group}": count for group, count in row["evaluations"]}
        metrics = dict(row["raw"]) | spent | {"evaluations": row["points"] + sum(spent.values())}
        name = f"features {_place(row)} #{row['sample']}"
        return _child(row, name, {"kind": "features"} | params, metrics)
    result = json.loads(row["result"])
    params = {name: row[name] for name in ("feature_set", "holdout", "protocol", "fold")}
    name = f"fit {row['protocol']} {row['feature_set']} {row['fold']}"
    return _child(row, name, {"kind": "fit"} | result["parameters"] | params, result["metrics"])


def summaries(optimizers: dict[str, dict[str, float]], finished: float) -> Iterator[Child]:
    """A child for each optimizer, with figures from which no failed run drops out."""
    for name, metrics in optimizers.items():
        params: dict[str, object] = {"kind": "optimizer", "optimizer": name}
        yield Child(fingerprint(name, metrics), f"{name} (summary)", finished, params, metrics)


def grouped(children: Iterable[Child]) -> Iterator[Child]:
    """One child per optimizer, function and dimension; per optimizer and dimension if need be."""
    groups: defaultdict[tuple[tuple[str, object], ...], list[Child]] = defaultdict(list)
    for each in children:
        if each.params["kind"] == "fit":
            yield each
            continue
        names = ("kind", "optimizer", "suite", "dimension", "function")
        each.curve.clear()
        groups[tuple((name, each.params[name]) for name in names if name in each.params)] += [each]
    if len(groups) > MAX_GROUPS:
        fine, groups = groups, defaultdict(list)
        for shared, members in fine.items():
            groups[shared[:-1]] += members
    for shared, members in groups.items():
        yield _group(dict(shared), members)


def _run(row: dict[str, Any], target: float) -> Child:
    names = (*_PROBLEM, "repetition", "budget", "options", "revision", "stop_reason")
    params = {"kind": "run", "optimizer": row["algorithm"]} | {name: row[name] for name in names}
    # Earlier releases stored these unmasked.
    params |= {name: redact(row[name]) for name in ("options", "stop_reason")}
    params |= {f"option.{k}": as_typed(v) for k, v in masked(json.loads(row["options"])).items()}
    metrics = {"evaluations": row["evaluations"]}
    times, values, curve = row["trace_evaluations"], row["trace_values"], []
    if values:
        metrics["best_value"] = values[-1]
    if row["start_value"] is not None:
        metrics["start_value"] = row["start_value"]
    if row["optimum"] is not None:
        unit = float(span(row["start_value"], row["optimum"]))
        gaps = [(value - row["optimum"]) / unit for value in values]
        hit = next((time for time, gap in zip(times, gaps, strict=True) if gap <= target), None)
        metrics["solved"] = hit is not None
        if hit is not None:
            metrics["evaluations_to_target"] = hit
        steps = _steps(max(round(row["budget"] / row["dimension"]), 1))
        latest = [bisect_right(times, step * row["dimension"]) for step in steps[:-1]]
        curve = [(s, gaps[n - 1]) for s, n in zip(steps, [*latest, len(gaps)], strict=True) if n]
    name = f"{row['algorithm']} {_place(row)} #{row['repetition']}"
    return _child(row, name, params, metrics, curve)


def _steps(last: int) -> list[int]:
    """Evaluations per dimension. MLflow averages a group's curves only at steps that they share."""
    rounded = (digit * 10**power for power in range(len(str(last))) for digit in (1, 2, 5))
    return [*(step for step in rounded if step < last), last]


def _child(
    row: dict[str, Any],
    name: str,
    params: dict[str, Any],
    metrics: dict[str, Any],
    curve: list[tuple[int, float]] | None = None,
) -> Child:
    # MLflow would store infinity as a huge number, and sort it among real ones.
    finite = {k: float(v) for k, v in metrics.items() if v is not None and math.isfinite(v)}
    finite["cpu_seconds"] = row["cpu_seconds"]
    return Child(row["key"], name, row["finished"], params, finite, curve or [])


def _group(params: dict[str, object], members: list[Child]) -> Child:
    metrics = {
        name: sum(each.metrics.get(name, 0.0) for each in members)
        for name in ("evaluations", "cpu_seconds")
    }
    metrics["units"] = len(members)
    if all("solved" in each.metrics for each in members):
        metrics["solved"] = sum(each.metrics["solved"] for each in members) / len(members)
    if hits := [hit for each in members if (hit := each.metrics.get("evaluations_to_target"))]:
        spent = (m.metrics.get("evaluations_to_target", m.metrics["evaluations"]) for m in members)
        metrics["ert"] = sum(spent) / len(hits)
    rows = [
        {"key": each.key, **each.params, **{name: each.metrics.get(name) for name in _LISTED}}
        for each in members
    ]
    options = {k: v for k, v in members[0].params.items() if k.startswith("option.")}
    key = digest(" ".join(sorted(each.key for each in members)))
    name = f"{params.get('optimizer', 'features')} {_place(params)} ({len(members)} units)"
    return Child(
        key, name, max(each.finished for each in members), params | options, metrics, [], rows
    )


def _place(row: dict[str, Any]) -> str:
    function = row.get("function", "")
    parts = [f"f{function}" if function.isdigit() else function, f"{row['dimension']}-D"]
    parts += [f"i{row['instance']}"] if "instance" in row else []
    return " ".join(parts).strip()

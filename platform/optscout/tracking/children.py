"""What each stored unit looks like as an MLflow child run."""

import json
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

import pandas as pd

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
_SHARED = ("kind", "optimizer", "suite", "dimension", "function")
_LISTED = ("solved", "evaluations", "evaluations_to_target", "best_value", "cpu_seconds")


@dataclass(frozen=True, slots=True)
class Child:
    """A child run. `curve` is f − f_opt at each step, and `members` lists a group's units."""

    key: str
    name: str
    finished: float
    params: dict[str, object]
    metrics: dict[str, float]
    curve: list[tuple[int, float]] = field(default_factory=list)
    members: pd.DataFrame | None = None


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
    parts, waiting = defaultdict(list), iter(children)
    while some := list(islice(waiting, 10_000)):  # As frames, a million fit into memory.
        yield from (each for each in some if each.params["kind"] == "fit")
        for kind in ("run", "features"):
            if rows := [_as_member(each) for each in some if each.params["kind"] == kind]:
                parts[kind].append(pd.DataFrame(rows).astype(dict.fromkeys(_LISTED, float)))
    frames = [pd.concat(parts.pop(kind), ignore_index=True) for kind in list(parts)]
    shared = [[name for name in _SHARED if name in frame] for frame in frames]
    groups = sum(frame.groupby(by).ngroups for frame, by in zip(frames, shared, strict=True))
    for frame, by in zip(frames, shared, strict=True):
        by = by[:-1] if groups > MAX_GROUPS else by
        for values, members in frame.groupby(by, sort=False):
            yield _group(dict(zip(by, values, strict=True)), members)


def _run(row: dict[str, Any], target: float) -> Child:
    names = (*_PROBLEM, "repetition", "budget", "options", "revision", "stop_reason")
    params = {"kind": "run", "optimizer": row["algorithm"]} | {name: row[name] for name in names}
    params |= _texts(row["options"], row["stop_reason"])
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


@lru_cache(1000)
def _texts(options: str, stop_reason: str) -> dict[str, str]:
    """Earlier releases stored these unmasked."""
    each = {f"option.{name}": as_typed(v) for name, v in masked(json.loads(options)).items()}
    return {"options": redact(options), "stop_reason": redact(stop_reason)} | each


@lru_cache(1000)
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


def _as_member(child: Child) -> dict[str, object]:
    listed = {name: child.metrics.get(name) for name in _LISTED}
    return {"key": child.key, "finished": child.finished} | child.params | listed


def _group(params: dict[str, object], members: pd.DataFrame) -> Child:
    metrics = {name: float(members[name].sum()) for name in ("evaluations", "cpu_seconds")}
    metrics["units"], hits = len(members), members["evaluations_to_target"]
    if members["solved"].notna().all():
        metrics["solved"] = float(members["solved"].mean())
    if hits.count():
        metrics["ert"] = float(hits.fillna(members["evaluations"]).sum() / hits.count())
    first = members.iloc[0].dropna()
    options = {str(k): value for k, value in first.items() if str(k).startswith("option.")}
    key = digest(" ".join(sorted(members["key"])))
    name = f"{params.get('optimizer', 'features')} {_place(params)} ({len(members)} units)"
    finished, listed = members["finished"].max(), members.drop(columns="finished")
    return Child(key, name, finished, params | options, metrics, [], listed)


def _place(row: dict[str, Any]) -> str:
    function = row.get("function", "")
    parts = [f"f{function}" if function.isdigit() else function, f"{row['dimension']}-D"]
    parts += [f"i{row['instance']}"] if "instance" in row else []
    return " ".join(parts).strip()

"""Chooses the problems of `cutest-constrained`, and writes their boxes and best known points.

    python -m benchmarks.constrained_references

Of CUTEst's problems with 2 to 10 variables and up to 15 constraints, it takes the first of each
family, orders them by the SHA-256 of their names, and deals the first 120 that SLSQP can make
feasible to training and test in turn. A stored choice is kept, a best point only gives way to a
better one, and a box only grows. After any change to the file, raise the suite's revision.
"""

import csv
import hashlib
import json
import re
import time
import warnings
import zlib
from functools import lru_cache
from importlib.resources import files
from itertools import takewhile
from pathlib import Path

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, minimize

from benchmarks.real_references import box_around, widened
from optscout.problems.real.constrained import excess, outputs
from optscout.problems.real.sources import source

FILE = Path(str(files("optscout.problems.real"))) / "constrained.json"
COUNT, RESTARTS, MOST_SECONDS = 120, 30, 10


def candidates():
    table = files("optiprofiler") / "problem_libs/s2mpj/probinfo_python.csv"
    found = {}
    for row in csv.DictReader(table.read_text("utf-8").splitlines()):
        small = row["ptype"] in "ln" and 2 <= int(row["dim"]) <= 10 and int(row["mcon"]) <= 15
        if small and row["xtype"] == "r" and row["isfeasibility"] == "0":
            name = row["problem_name"]  # Hock and Schittkowski's numbers are families of their own.
            found.setdefault(re.match(r"HS\d+|\d*[A-Z]+", name)[0], name)
    return sorted(found.values(), key=lambda name: hashlib.sha256(name.encode()).digest())


def descend(stated, x, lower, upper, scale=1.0):
    """The value and the point at which SLSQP ends, begun twice. The value is inf if infeasible."""
    matrix, low, high = stated.formula.linear
    # SLSQP stops at once where equalities are redundant, as in HS55.
    equal = np.flatnonzero(low == high)
    rank = [np.linalg.matrix_rank(matrix[equal[: i + 1]]) for i in range(len(equal))]
    kept = np.setdiff1d(np.arange(len(low)), equal[np.diff(rank, prepend=0) == 0])
    curved = lru_cache(32)(lambda point: outputs(stated, np.frombuffer(point) * scale))
    _, inequalities, equalities = outputs(stated, x).sizes
    constraints = [LinearConstraint(matrix[kept] * scale, low[kept], high[kept])] * bool(len(kept))
    if inequalities:
        constraints.append({"type": "ineq", "fun": lambda z: -curved(z.tobytes()).inequalities})
    if equalities:
        constraints.append({"type": "eq", "fun": lambda z: curved(z.tobytes()).equalities})
    best = np.inf, x
    for _ in range(2):
        unit = max(abs(stated(x)), 1.0)
        z = minimize(
            lambda z, unit=unit: stated(z * scale) / unit, x / scale, method="SLSQP", tol=1e-13,
            bounds=Bounds(lower / scale, upper / scale), constraints=constraints,
            options={"maxiter": 80},
        ).x  # fmt: skip
        x = (z * scale).clip(lower, upper)
        if not np.isfinite(x).all():
            break
        if excess(stated, x).max() <= 1e-8 and stated(x) < best[0]:
            best = stated(x), x
    return best


def choose():
    stored = {}
    for name in candidates():
        stated, rng = source("cutest", name), np.random.default_rng(zlib.crc32(name.encode()))
        best, x = descend(stated, stated.start, stated.lower, stated.upper)
        if len(x) < 2 or not np.isfinite([best, stated(stated.start)]).all() or abs(x).max() > 1e8:
            continue
        lower, upper = box_around(stated, stated.start, x, rng)
        box = {"lower": lower.tolist(), "upper": upper.tolist(), "x": x.tolist(), "best": best}
        stored[name] = {"split": ("training", "test")[len(stored) % 2], **box}
        if len(stored) == COUNT:
            break
    return stored


def improve(name, entry):
    """Restart from uniform points and near the best one, in plain and in scaled coordinates."""
    stated, rng = source("cutest", name), np.random.default_rng(zlib.crc32(name.encode()))
    lower, upper = np.array(entry["lower"]), np.array(entry["upper"])
    end = time.process_time() + MOST_SECONDS
    for restart in takewhile(lambda _: time.process_time() < end, range(RESTARTS)):
        best = np.array(entry["x"])
        scale = np.minimum(upper - lower, 10 * np.maximum(np.abs(best), 1))
        near = best + scale * 10 ** rng.uniform(-2, 0) * rng.uniform(-1, 1, len(best))
        start = near.clip(lower, upper) if restart % 2 else rng.uniform(lower, upper)
        value, x = descend(stated, start, lower, upper, scale if restart % 3 else 1.0)
        # A smaller gain comes from the tolerance on the constraints.
        if value < entry["best"] - 1e-7 * max(1, abs(value)):
            print(name, entry["best"], "->", value, flush=True)
            entry |= {"x": x.tolist(), "best": value}
    # A best point on a face that the source does not state is no minimum of the source's problem.
    x = np.array(entry["x"])
    invented = np.isclose(x, lower) & (lower > stated.lower)
    if (invented | (np.isclose(x, upper) & (upper < stated.upper))).any():
        value, x = descend(stated, x, stated.lower, stated.upper)
        if value < entry["best"] - 1e-7 * max(1, abs(value)) and abs(x).max() < 1e8:
            print(name, entry["best"], "->", value, "outside the box", flush=True)
            entry |= widened(entry, stated, stated.start, x, rng) | {"x": x.tolist(), "best": value}


def main():
    stored = json.loads(FILE.read_bytes()) if FILE.exists() else choose()
    for name, entry in stored.items():
        improve(name, entry)
    lines = (f"{json.dumps(key)}: {json.dumps(stored[key])}" for key in sorted(stored))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()

"""Writes the real problems' boxes and best known points to `references.json`.

    python -m benchmarks.real_references [--optimizers NAME[:EVALUATIONS_PER_DIMENSION] ...]
        [--seconds CPU_SECONDS_OF_RESTARTS_IN_EACH_BOX] [--only REGEX]

A stored box only grows, and a stored best point only gives way to a better one. After any
change to the file, raise the suites' revision.
"""

import argparse
import json
import re
import time
import warnings
import zlib
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.optimize import least_squares, minimize

from optscout.catalog import build
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem
from optscout.problems.real import suite
from optscout.problems.real.cutest import Cutest
from optscout.problems.real.sources import COLLECTIONS, data_set, source

FILE = Path(str(files("optscout.problems.real"))) / "references.json"
OPTIMIZERS = ["slsqp:1000", "subplex:300", "bobyqa:100", "cma-es:1000", "l-shade:3000", "auto:100"]
OPTIMIZERS += ["trust-region:60"]
# The source's optimum lies beyond the local minimum that the box was drawn round.
CERTIFIED_OUTSIDE = ("cutest/ECKERLE4LS", "cutest/HEART6LS")


def main(optimizers, seconds, only):
    stored = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    for collection in COLLECTIONS:
        for function, family in suite.families(collection).items():
            if not re.search(only, name := f"{collection}/{function}"):
                continue
            stated = source(collection, function)
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            entry = stored.setdefault(name, {})
            if stated.start is None and "start" not in entry:
                entry["start"] = rng.uniform(stated.lower, stated.upper).tolist()
            start = np.array(entry.get("start", stated.start))
            if "whole" not in entry:
                entry["whole"] = whole_box(stated, start, rng)
            improve(entry["whole"], stated, start, optimizers, family.rugged)
            if stated.best is not None and stated.best < entry["whole"]["best"]:
                entry["whole"]["best"] = stated.best
            if "cut" not in entry:
                entry["cut"] = cut_box(entry["whole"], stated, start)
            improve(entry["cut"], stated, start, optimizers, False)
            offer(entry, stated, start, np.array(entry["cut"]["x"]))
            for x in lloyd(function, stated, rng) if collection == "clustering" else ():
                offer(entry, stated, start, x)
            for key in ("whole", "cut", "wide"):
                for x in restarts(entry, key, stated, start, rng, seconds):
                    offer(entry, stated, start, x)
            if name in CERTIFIED_OUTSIDE and "wide" in entry:
                x = np.array(entry["wide"]["x"])
                entry["whole"] |= widened(entry["whole"], stated, start, x, rng) | entry.pop("wide")
            lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items())
            FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
            print(name, entry["whole"]["best"], stated(np.array(entry["whole"]["x"])), flush=True)


def limits(entry, key, stated, start):
    box = entry["cut" if key == "cut" else "whole"]
    lower, upper = np.array(box["lower"]), np.array(box["upper"])
    return suite.widened(lower, upper, start, stated) if key == "wide" else (lower, upper)


def offer(entry, stated, start, x):
    """Store the point for each box in which it is the best. Rounding errors are no gain."""
    value = stated(x)
    for key in ("whole", "cut", "wide"):
        lower, upper = limits(entry, key, stated, start)
        best = min(entry.get(key, entry["whole"])["best"], entry["cut"]["best"])
        best = min(best, entry["whole"]["best"]) if key == "wide" else best
        margin = 1e-10 * max(stated(start) - best, abs(best))
        # BRATU1D falls without bound far from its minimum, which would make targets meaningless.
        floor = best - 1000 * (stated(start) - best) if key == "wide" else -np.inf
        if ((lower <= x) & (x <= upper)).all() and floor < value < best - margin:
            entry[key] = entry.get(key, {}) | {"x": x.tolist(), "best": value}
    if entry["cut"]["best"] < entry["whole"]["best"]:
        entry["whole"] |= {key: entry["cut"][key] for key in ("x", "best")}
    if "wide" in entry and entry["whole"]["best"] <= entry["wide"]["best"]:
        del entry["wide"]


def restarts(entry, key, stated, start, rng, seconds):
    """Local minima from the best point, and then from uniform points and from its neighbours."""
    lower, upper = limits(entry, key, stated, start)
    near, far = limits(entry, "cut" if key == "cut" else "whole", stated, start)
    end, x = time.process_time() + seconds, np.array(entry.get(key, entry["whole"])["x"])
    residuals = residuals_of(stated, start)
    if residuals and stated(x) < 1e-14 * stated(start):
        return  # A sum of squares goes no lower.
    if key == "wide" and (lower == near).all() and (upper == far).all():
        return
    while time.process_time() < end:
        yield descend(stated, residuals, x, lower, upper, far - near)
        best, moved = entry.get(key, entry["whole"])["x"], rng.random(len(x)) < rng.random() + 0.3
        x = np.where(moved, rng.uniform(near, far), best)


def lloyd(name, stated, rng, count=1500):
    """Minima of the k-means error, each from the best so far with one or all centres drawn anew."""
    points, k = data_set(name.rpartition("-")[0]), len(stated.lower) // 2
    best = points[rng.choice(len(points), k, replace=False)]
    for _ in range(count):
        centres, moved = best.copy(), rng.permutation(k)[: rng.choice([1, 1, 2, k])]
        centres[moved] = points[rng.choice(len(points), len(moved), replace=False)]
        centres = kmeans2(points, centres, iter=25, minit="matrix")[0]
        if stated(centres.ravel()) < stated(best.ravel()):
            yield (best := centres).ravel()


def residuals_of(stated, start):
    """Where f is a sum of terms that are not negative, their roots serve Gauss-Newton steps."""
    formula = stated.formula
    if not isinstance(formula, Cutest) or formula._quadratic is not None:
        return stated.residuals

    def roots(x):
        terms = formula._terms(formula._objective, formula._filled(x))
        return np.sqrt([np.asarray(term).item() for term in terms])

    found = roots(start)
    return roots if len(found) >= len(start) and np.isfinite(found).all() else None


def descend(stated, residuals, x, lower, upper, width):
    try:
        if residuals:
            tight = {"ftol": 1e-13, "xtol": 1e-13, "gtol": 1e-15, "max_nfev": 150}
            return least_squares(residuals, x, bounds=(lower, upper), x_scale="jac", **tight).x
        unit, width = abs(stated(x)) or 1.0, np.minimum(width, 10 * np.maximum(np.abs(x), 1))
        z = minimize(
            lambda z: min(1e100, stated(z * width) / unit), x / width, method="SLSQP", tol=1e-14,
            bounds=np.column_stack([lower, upper]) / width[:, None], options={"maxiter": 150},
        ).x  # fmt: skip
        return np.clip(z * width, lower, upper)
    except (ArithmeticError, ValueError):  # The formula overflows there.
        return x


def whole_box(stated, start, rng):
    bounded = np.isfinite(stated.upper - stated.lower).all()
    minimum = start if bounded else stated.solution
    if minimum is None:
        minimum = local_minimum(stated, start)
    return part(*box_around(stated, start, minimum, rng), minimum, stated)


def box_around(stated, start, minimum, rng):
    """Where a bound is missing: the hull of the start and a minimum, with a random margin."""
    size = np.maximum(np.abs(start), np.abs(minimum))
    size[(start == 0) & (size < 1e-6)] = 1.0
    below, above = size * 0.3 * 10 ** rng.random((2, len(start)))
    lower = [float(f"{limit:.3g}") for limit in np.minimum(start, minimum) - below]
    upper = [float(f"{limit:.3g}") for limit in np.maximum(start, minimum) + above]
    lower = np.where(np.isfinite(stated.lower), stated.lower, lower)
    return lower, np.where(np.isfinite(stated.upper), stated.upper, upper)


def widened(box, stated, start, minimum, rng):
    """The faces that shut a minimum out are moved beyond it."""
    lower, upper = box_around(stated, start, minimum, rng)
    return {
        "lower": np.where(minimum <= box["lower"], lower, box["lower"]).tolist(),
        "upper": np.where(minimum >= box["upper"], upper, box["upper"]).tolist(),
    }


def cut_box(whole, stated, start):
    """Shuts the best point out, in every other coordinate in which the start differs from it."""
    lower, upper, x = (np.array(whole[key]) for key in ("lower", "upper", "x"))
    cut = np.flatnonzero(np.abs(start - x) > 1e-3 * np.maximum(np.abs(start), np.abs(x)))[::2]
    face = x + 0.2 * (start - x)
    lower[cut] = np.where(start > x, face, lower)[cut]
    upper[cut] = np.where(start < x, face, upper)[cut]
    return part(lower, upper, np.clip(x, lower, upper), stated)


def part(lower, upper, x, stated):
    best = stated(x)
    found = {"lower": lower.tolist(), "upper": upper.tolist(), "x": x.tolist()}
    return found | {"best": best if np.isfinite(best) else 1e300}


def local_minimum(stated, start):
    """Two methods in turn, in coordinates scaled afresh, within 1,000 times the start's size."""
    reach = 1000 * np.maximum(np.abs(start), 1.0)
    limits = np.maximum(stated.lower, start - reach), np.minimum(stated.upper, start + reach)
    x, d = start, len(start)
    for method in ["L-BFGS-B", "SLSQP", "Nelder-Mead" if d <= 12 else "L-BFGS-B"] * 4:
        scale = np.where(np.abs(x) > 1e-10, np.maximum(np.abs(x), 1e-3 * np.abs(start)), 1.0)
        unit = abs(stated(x)) or 1.0

        def scaled(z, scale=scale, unit=unit):
            return min(1e100, stated(z * scale) / unit)

        bounds = np.column_stack(limits) / scale[:, None]
        options = {"maxiter": 500 * d if method == "Nelder-Mead" else 200}
        with warnings.catch_warnings(action="ignore"):
            z = minimize(
                scaled, x / scale, method=method, bounds=bounds, tol=1e-14, options=options
            ).x
        found = np.clip(z * scale, *limits)
        if stated(found) < stated(x) - 1e-12 * (stated(start) - stated(x)):
            x = found
    return x


def improve(known, stated, start, optimizers, rugged):
    """Run each optimizer from the start and from the best point; if rugged, five times as long."""
    lower, upper, d = np.array(known["lower"]), np.array(known["upper"]), len(start)
    for entry in optimizers:
        name, _, length = entry.partition(":")
        if d > 30 and name not in ("slsqp", "quasi-newton"):
            continue
        budget = int(length or 1000) * min(d, 30) * (5 if rugged else 1)
        for x0, evaluations in ((start, budget), (None, budget // 3)):
            box = Box(lower, upper, hard=True, start=np.array(known["x"]) if x0 is None else x0)
            optimizer, rng = build(name, {}), np.random.default_rng(2011)
            objective = Objective(Problem(stated, box), evaluations)
            run = objective.record(lambda f, optimizer=optimizer, rng=rng: optimizer(f, rng))
            if run.best_x is not None and not stated(run.best_x) >= stated(np.array(known["x"])):
                known["x"], known["best"] = (
                    run.best_x.tolist(),
                    min(known["best"], stated(run.best_x)),
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--optimizers", nargs="*", default=OPTIMIZERS)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--only", default="")
    with warnings.catch_warnings(action="ignore"):
        main(**vars(parser.parse_args()))

"""Each collection's problems as their package states them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from optscout.arrays import Floats
from optscout.problems.outputs import NO_OUTPUTS, Outputs
from optscout.problems.real import calibration, photonics
from optscout.problems.real.cutest import Cutest


@dataclass(frozen=True, eq=False)
class Source:
    """A function with what its collection says of it. The bounds may be infinite."""

    formula: Callable[[Floats], float]
    lower: Floats
    upper: Floats
    start: Floats | None = None
    best: float | None = None
    solution: Floats | None = None
    residuals: Callable[[Floats], Floats] | None = None

    def __call__(self, x: Floats) -> float:
        """Far from the start many formulas overflow, which is a failed evaluation."""
        try:
            with np.errstate(all="ignore"):
                return self.formula(x)
        except ArithmeticError:
            return math.nan

    def outputs(self, x: Floats) -> Outputs:
        with np.errstate(all="ignore"):
            return Outputs(np.asarray(self.residuals(x), float)) if self.residuals else NO_OUTPUTS


def _more_wild(name: str) -> Source:
    from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS

    entry = MORE_WILD_PROBLEMS[name]
    start, residuals = np.array(entry["start_x"], dtype=float), entry["fun"]
    limit = np.full(len(start), np.inf)
    best = float(entry["solution_criterion"])
    solution = None if entry["solution_x"] is None else np.array(entry["solution_x"], dtype=float)

    def squares(x: Floats) -> float:
        return float(np.square(residuals(x)).sum())

    return Source(squares, -limit, limit, start, best, solution, residuals)


def _cutest(name: str) -> Source:
    problem = Cutest(name)
    return Source(problem, problem.lower, problem.upper, problem.start)


def _cec2011(number: str) -> Source:
    from minionpy import CEC2011Functions

    problem = CEC2011Functions(int(number))
    lower, upper = np.array(problem.get_bounds(), dtype=float).T.copy()
    return Source(lambda x: float(problem.evaluate(x)[0]), lower, upper)


def data_set(name: str) -> Floats:
    """One of IOHClustering's (n, 2), scaled to the unit square."""
    file = next(f for f in files("iohclustering.static").iterdir() if f.name.startswith(f"{name}_"))
    points = np.loadtxt(file.read_text().splitlines(), delimiter=",")
    return np.asarray((points - points.min(axis=0)) / np.ptp(points, axis=0))


def _clustering(name: str) -> Source:
    """The k-means error of k centres."""
    data, _, k = name.rpartition("-")
    u, v = data_set(data).T.copy()

    def error(x: Floats) -> float:
        return float(((x[::2, None] - u) ** 2 + (x[1::2, None] - v) ** 2).min(axis=0).mean())

    return Source(error, np.zeros(2 * int(k)), np.ones(2 * int(k)))


def _photonics(name: str) -> Source:
    kind, d = name.split("-")
    ranges = [photonics.PERMITTIVITIES] * (kind == "bragg") + [photonics.THICKNESSES]
    lower, upper = np.repeat(ranges, int(d) // len(ranges), axis=0).T.copy()
    return Source(getattr(photonics, kind), lower, upper, (lower + upper) / 2)


def _calibration(name: str) -> Source:
    formula, lower, upper = calibration.MODELS[name]
    return Source(formula, np.array(lower, dtype=float), np.array(upper, dtype=float))


# The package that holds each collection, and how to read it.
COLLECTIONS = {
    "more-wild": ("optimagic", _more_wild),
    "cutest": ("optiprofiler", _cutest),
    "cec2011": ("minionpy", _cec2011),
    "clustering": ("iohclustering", _clustering),
    "photonics": ("numpy", _photonics),
    "calibration": ("scipy", _calibration),
}


@cache
def source(collection: str, name: str) -> Source:
    return COLLECTIONS[collection][1](name)

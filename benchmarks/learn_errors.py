"""A fit's standard errors against NIST's certified ones, and their coverage by simulation.

python -m benchmarks.learn_errors nist FOLDER
python -m benchmarks.learn_errors coverage [FITS]

FOLDER holds the files `*.dat` of NIST's Statistical Reference Datasets for nonlinear regression.
"""

import re
import sys
from pathlib import Path

import numpy as np
from scipy import optimize, stats

import optscout
from benchmarks.learn_families import TEST, member


def read(path):
    """The residuals, NIST's second start, and the certified values and standard errors."""
    head, table = re.split(r"Data: +y +x.*\n", path.read_text())
    formula = re.search(r"^ *(?:y|log\[y\]) += (.*?)\+ +e\s", head, re.MULTILINE | re.DOTALL)[1]
    formula = " ".join(formula.replace("[", "(").replace("]", ")").split())
    y, *x = np.loadtxt(table.splitlines()).T
    y = np.log(y) if "log[y]" in head else y
    names = {name: getattr(np, name) for name in ("exp", "sin", "cos", "arctan", "pi")}
    names |= {"x": x[0], "x1": x[0], "x2": x[-1], "__builtins__": {}}
    code = compile(formula, path.name, "eval")

    def residuals(b):
        return eval(code, names | {f"b{i}": each for i, each in enumerate(b, 1)}) - y

    return residuals, *np.loadtxt(re.findall(r"b\d+ += (.*)", head)).T[1:]


def nist(folder):
    print("| Data set | Evaluations | Greatest relative error of a standard error | Notes |")
    for path in sorted(Path(folder).glob("*.dat")):
        residuals, start, certified, errors = read(path)
        d = len(start)
        run = optscout.minimize(
            residuals, [(None, None)] * d, 200 * d, x0=start, residuals=True, tol=1e-8, seed=0
        )
        solved = (np.abs(run.x - certified) < 0.05 * errors + 1e-6 * np.abs(certified)).all()
        off = f"{np.abs(run.errors / errors - 1).max():.1e}" if solved else "another point"
        print(f"| {path.stem} | {run.nfev} | {off} | {run.notes.get('covariance', '')} |")


def coverage(fits="100"):
    """Of 95% intervals, on the test families' fits. SciPy's errors are for the same data."""
    print("| Family | Intervals | Not given | Covered | With SciPy's Jacobian |")
    for name, draw in TEST.items():
        found = []
        for day in range(int(fits) if draw.returns == "residuals" else 0):
            problem = member(draw, day % 20, repeat=1 + day)
            truth, d = problem.starts[0], len(draw.bounds)
            run = optscout.minimize(
                problem.fun, draw.bounds, 6 * d, x0=1.03 * truth, residuals=True, seed=day
            )
            peer = optimize.least_squares(problem.fun, truth, bounds=draw.bounds.T, x_scale="jac")
            freedom = len(peer.fun) - d
            theirs = np.sqrt(
                np.linalg.inv(peer.jac.T @ peer.jac).diagonal() * 2 * peer.cost / freedom
            )
            found += [*np.abs([(run.x - truth) / run.errors, (peer.x - truth) / theirs]).T]
        if found:
            given = np.array(found)[~np.isnan(found)[:, 0]]
            ours, theirs = (given <= stats.t.ppf(0.975, freedom)).mean(axis=0)
            print(
                f"| {name} | {len(found)} | {len(found) - len(given)} | {ours:.1%} | {theirs:.1%} |"
            )


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        {"nist": nist, "coverage": coverage}[sys.argv[1]](*sys.argv[2:])

"""The best known points of the suites `designs` and `simulations`, by SciPy alone.

    python -m benchmarks.design_references [NAME ...]

Differential evolution runs several times, and SLSQP polishes the continuous parameters of each
design that it ends with. It also prints how often a random point fails, and is feasible.
"""

import sys
from functools import partial

import numpy as np
from scipy import optimize

from optscout.problems.designs import DESIGNS
from optscout.problems.simulations import SIMULATIONS, truth


def solve(name):
    design = (DESIGNS | SIMULATIONS)[name]
    exact, space = name in DESIGNS, design.space
    model = (lambda p: design.model(**p)) if exact else partial(truth, design)
    lower, upper = space.lower.copy(), space.upper.copy()
    for i, values in space.values.items():
        lower[i], upper[i] = 0, len(values) - 1

    def shown(u):
        x = np.where(space.discrete, np.rint(u), np.clip(u, lower, upper))
        for i, values in space.values.items():
            x[i] = values[int(x[i])]
        return space.shown(x)

    def outputs(u):
        found = model(shown(u))
        return None if found is None or np.isnan(found[0]) else np.array(found, dtype=float)

    def merit(u):
        y = outputs(u)
        return 1e9 if y is None else np.log(y[0]) + 5 * np.log(np.maximum(y[1:], 1)).sum()

    def polished(u):
        free, width, first = ~space.discrete, upper - lower, outputs(u)

        def at(v):
            y = outputs(np.where(free, lower + width * v, u))
            return 2 * first + 2 if y is None else y

        v = optimize.minimize(
            lambda v: at(v)[0] / first[0], (u - lower) / width, method="SLSQP", tol=1e-14,
            bounds=[(0, 1)] * len(u),
            constraints={"type": "ineq", "fun": lambda v: np.append(1 - 1e-10 - at(v)[1:], 1)},
        ).x  # fmt: skip
        return np.where(free, lower + width * v, u)

    ends = [
        optimize.differential_evolution(
            merit, optimize.Bounds(lower, upper), integrality=space.discrete, rng=seed, tol=0,
            atol=1e-4, popsize=12 if exact else 6, maxiter=120 if exact else 45, polish=False,
            strategy=["randtobest1bin", "best1bin"][seed % 2],
        ).x
        for seed in range(4 if exact else 1)
    ]  # fmt: skip
    ends += [u for u in map(polished, ends * exact) if outputs(u) is not None]
    best = min((u for u in ends if not exact or (outputs(u)[1:] <= 1).all()), key=merit)
    sample = [outputs(u) for u in np.random.default_rng(0).uniform(lower, upper, (100, len(lower)))]
    feasible = sum(y is not None and (y[1:] <= 1).all() for y in sample)
    print(
        name, tuple(shown(best).values()), outputs(best).round(3), np.round([*map(merit, ends)], 3)
    )
    print(f"  {sum(y is None for y in sample)}% fail, {feasible}% are feasible", flush=True)


if __name__ == "__main__":
    for each in sys.argv[1:] or DESIGNS | SIMULATIONS:
        solve(each)

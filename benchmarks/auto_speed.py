"""What `minimize` adds to each evaluation, beside pycma, and how that grows with the budget.

python -m benchmarks.auto_speed [overhead] [pycma] [growth]
"""

import resource
import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import rosen

from benchmarks.timing import Comparison, cpu_seconds
from optscout import minimize

SIZES = {5: 500, 10: 1000, 20: 2000, 100: 2000, 1000: 5000}  # A budget for each dimension.


def rastrigin(x):
    z = x + 0.5 * np.roll(x, 1) - 1
    return float(z @ z + 10 * (1 - np.cos(2 * np.pi * z)).sum())


def cheap(x):
    return float(x @ x - 3 * np.cos(5 * x).sum())


def measure() -> Iterator[Comparison]:
    """Whole calls of BIPOP-CMA-ES in 10-D, with the same bounds and the function's own time."""
    import cma

    budget, counts = 20_000, []

    def theirs():
        options = {"bounds": [-5, 5], "maxfevals": budget, "verbose": -10, "seed": 1}
        calls = []
        cma.fmin2(
            lambda x: calls.append(0) or cheap(x), [1] * 10, 2, options, restarts=9, bipop=True
        )
        counts.append(len(calls))

    ours = partial(minimize, cheap, [(-5, 5)] * 10, budget, method="bipop-cma-es", seed=1)
    times = cpu_seconds(ours, 3) / budget, cpu_seconds(theirs, 2) / counts[0]
    yield Comparison("minimize with bipop-cma-es, an evaluation in 10-D", "pycma", *times, 3)


def pycma():
    for each in measure():
        print(f"{1e6 * each.ours:.1f} µs, {each.speed_up:.2f} times pycma's evaluations a second")


def overhead():
    for d, budget in SIZES.items():
        calls = [partial(minimize, f, [(-5, 5)] * d, budget, seed=0) for f in (rosen, rastrigin)]
        times = [f"{1e3 * cpu_seconds(call, 1 + (d == 5)) / budget:.2f}" for call in calls]
        print(f"{d}-D: {' and '.join(times)} ms an evaluation", flush=True)


def growth():
    """CPU time and peak memory along one run."""
    start, calls = time.process_time(), iter(range(1, 10**9))

    def watched(x):
        if (count := next(calls)) % 20_000 == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{count}: {time.process_time() - start:.1f} s, {peak:.0f} MB", flush=True)
        return rastrigin(x)

    minimize(watched, [(-5, 5)] * 10, 100_000, seed=0)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("overhead", "pycma", "growth"):
        {"overhead": overhead, "pycma": pycma, "growth": growth}[name]()

"""What `minimize` adds to each evaluation."""

from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Comparison, cpu_seconds
from optscout import minimize
from optscout.problems.bbob import bbob

ALLOWED = 5e-3  # Seconds an evaluation.
BUDGET = 1000


def measure() -> Iterator[Comparison]:
    """Whole calls in 10-D, the function's own few microseconds included."""
    for number, name in ((8, "Rosenbrock"), (10, "ellipsoid"), (15, "Rastrigin")):
        call = partial(minimize, bbob(number, 10, 1).function, [(-5, 5)] * 10, BUDGET, seed=0)
        work = f"minimize per evaluation, 10-D {name}"
        yield Comparison(work, "an allowance of 5 ms", cpu_seconds(call) / BUDGET, ALLOWED, 1)


if __name__ == "__main__":
    for comparison in measure():
        print(f"{comparison.work}: {1e3 * comparison.ours:.2f} ms")

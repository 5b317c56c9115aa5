"""What the speed comparisons share: a clock and a row of the result."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """Seconds that optscout and a peer took for the same work."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float  # The least speed-up aimed for.

    @property
    def speed_up(self) -> float:
        return self.theirs / self.ours


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several calls. The first one pays for imports and compilation."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def use_one_thread() -> None:
    """Limit BLAS, here and in child processes. It must come before NumPy's import."""
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"


def duration(seconds: float) -> str:
    """Three significant digits, in a unit that suits."""
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"

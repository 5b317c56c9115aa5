"""What the speed comparisons share: a clock and a row of the result."""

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

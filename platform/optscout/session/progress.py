"""Progress on standard error: a bar in a terminal or a notebook, and periodic lines in a log."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

Say = Callable[[str], object]

_CELLS, _COLUMNS = 12, 79
_BAR_INTERVAL, _LINE_INTERVAL = 0.25, 15  # The least seconds between two showings.
_PACE_PERIOD = 120  # Seconds that the time left is estimated from. Units differ widely in length.


class Update(Protocol):
    def __call__(self, done: int, best: float = math.nan, cpus: int | None = None) -> None: ...


def to_stderr(line: str) -> None:
    """Print a line, in place of any bar."""
    print(("\r\x1b[K" if sys.stderr.isatty() else "") + line, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(
    total: int, done: int = 0, label: str = "Evaluations", say: Say = to_stderr, bar: bool = True
) -> Iterator[Update]:
    """Gives the function to tell the count so far, and the best value or the busy CPUs.

    Without `bar`, lines go to `say` even in a terminal.
    """
    bar = bar and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    interval = _BAR_INTERVAL if bar else _LINE_INTERVAL
    began = now = time.monotonic()
    shown = deque([(now, done)], maxlen=round(_PACE_PERIOD / interval))
    latest = done, math.nan

    def show(more: str = "", end: str = "") -> None:
        count, best = latest
        line = f"{count}/{total}" + ("" if math.isnan(best) else f", best {best:.8g}") + more
        if bar:
            line = f"{label} [{'#' * (_CELLS * min(count, total) // (total or 1)):{_CELLS}}] {line}"
            print(f"\r{line:{_COLUMNS}.{_COLUMNS}}", end=end, file=sys.stderr, flush=True)
        else:
            say(f"{label}: {line}")

    def update(done: int, best: float = math.nan, cpus: int | None = None) -> None:
        nonlocal latest, now
        latest, now = (done, best), time.monotonic()
        if done >= total or now <= shown[-1][0] + interval:
            return
        more = ""
        if cpus is not None:
            more = f", {cpus} CPU{'s' * (cpus > 1)} busy" if cpus else ", waiting for a CPU"
        pace = (done - shown[0][1]) / (now - shown[0][0])
        if pace > 0 and (left := (total - done) / pace) < 1e9:
            more += f", {timedelta(seconds=round(left))} left" + " at this pace" * (not bar)
        shown.append((now, done))
        show(more)

    show()
    try:
        yield update
    finally:
        if bar or latest[0] > done:
            show(f" in {timedelta(seconds=round(now - began))}", end="\n")

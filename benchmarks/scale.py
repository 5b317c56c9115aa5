"""Time and memory of whole studies of short units, on a private Ray with the embedded MLflow.

Run as `python -m benchmarks.scale [UNITS ...]`. Linux only.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import psutil

UNITS_PER_REPETITION = 1000
STUDY = """
target = 10
budget_per_dimension = 10
optimizers = ["ls-fminbnd", "ls-step"]
problems = {functions = "1-20", dimensions = [2], instances = "1-25"}
"""

TRACKER = "optscout.tracking"
OPTSCOUT = "from optscout_jobs.cli import main; main()"
# Long units travel one to a call. This makes short ones do so too.
UNBATCHED = f"import optscout_workers.queue as queue; queue.MAX_BATCH = 1; {OPTSCOUT}"


@dataclass
class Usage:
    """What a command took. `dispatch` is its own CPU time while the optimizers ran."""

    wall: float = 0.0
    dispatch: float = 0.0
    cpu: dict[str, float] = field(default_factory=dict)
    memory: dict[str, float] = field(default_factory=dict)


def measure(program: str, *arguments: object) -> Usage:
    """Run a command, and sample its own process and the tracker's ten times a second."""
    usage, start = Usage(), time.monotonic()
    command = [sys.executable, "-c", program, *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    log: list[str] = []

    def follow() -> None:
        marks = []
        for line in process.stderr:
            log.append(line)
            if line.startswith("Optimizer runs"):
                marks.append(sum(process.cpu_times()[:2]))
                usage.dispatch = marks[-1] - marks[0]

    reader = Thread(target=follow)
    reader.start()
    trackers: list[psutil.Process] = []
    while True:
        # An ended process still shows its CPU time until it is waited for.
        ended = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)
        with suppress(psutil.Error):
            _sample(usage, "coordinator", process)
            trackers = trackers or [c for c in process.children() if TRACKER in c.cmdline()]
            for tracker in trackers:
                _sample(usage, "tracker", tracker)
        if ended:
            break
        time.sleep(0.1)
    usage.wall = time.monotonic() - start
    reader.join()
    if process.wait() or any("cannot log to MLflow" in line for line in log):
        raise SystemExit("".join(log))
    return usage


def _sample(usage: Usage, name: str, process: psutil.Process) -> None:
    usage.cpu[name] = sum(process.cpu_times()[:2])
    usage.memory[name] = max(usage.memory.get(name, 0), process.memory_info().rss / 1e6)


def _show(units: int, what: str, usage: Usage) -> None:
    parts = [
        f"{name} {usage.cpu[name]:.1f} s CPU, {usage.memory[name]:.0f} MB" for name in usage.cpu
    ]
    if usage.dispatch:
        parts.append(f"dispatch {1000 * usage.dispatch / units:.3f} ms per unit")
    print(f"{units:>9,} {what:<10} {usage.wall:6.1f} s wall; {'; '.join(parts)}", flush=True)


def main(sizes: list[int]) -> None:
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    with TemporaryDirectory() as folder:
        study = Path(folder, "scale.toml")
        study.write_text(STUDY)
        for units in sizes:
            workspace, repetitions = Path(folder, str(units)), units // UNITS_PER_REPETITION
            run = ["run", study, "--workspace", workspace, "--set", f"repetitions={repetitions}"]
            _show(units, "run", measure(OPTSCOUT, *run))
            _show(units, "status", measure(OPTSCOUT, "status", workspace))
            _show(units, "resume", measure(OPTSCOUT, *run))
        single = ["run", study, "--workspace", Path(folder, "single"), "--set", "repetitions=6"]
        _show(6 * UNITS_PER_REPETITION, "unbatched", measure(UNBATCHED, *single))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 100_000])

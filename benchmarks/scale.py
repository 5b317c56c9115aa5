"""How large a study one coordinator can run, on a private Ray. Linux only.

    python -m benchmarks.scale workers [N]   how busy N workers are, with runs that sleep for 1 s
    python -m benchmarks.scale units [N]     time and memory of N short runs, with report and MLflow

Each worker takes about 100 MB.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

OPTSCOUT = [sys.executable, "-c", "from optscout_jobs.cli import main; main()"]
PARTS = {"Ray's driver": "optscout_workers.driver", "MLflow's mirror": "optscout.tracking"}
SHORT = """
target = 10
budget_per_dimension = 4
optimizers = ["ls-fminbnd", "ls-step"]
problems = {functions = "1-20", dimensions = [2], instances = "1-25"}
"""
SLEEPY = """
optimizers = ["sleepy.py:search"]
problems = {functions = "1-20", dimensions = [2], instances = "1-5"}
"""
SLEEP = """
import os, time

def search(f, rng):
    start = time.time()
    f(f.lower)
    time.sleep(1)
    return f"{os.getpid()} {start}"
"""
WINDOW = 60  # Seconds.


def workers(folder: Path, count: int = 100) -> None:
    """Count a minute's runs, from when the last worker has begun. Each is 1 s of work."""
    (folder / "sleepy.py").write_text(SLEEP)
    (folder / "study.toml").write_text(SLEEPY)
    run = ["run", "study.toml", "--workspace=w", f"--workers={count}", "--set=repetitions=5000"]
    with subprocess.Popen([*OPTSCOUT, *run], cwd=folder) as study:
        while study.poll() is None:
            time.sleep(20)
            with suppress(OSError, ValueError):  # No shard yet, or one was merged meanwhile.
                stamps = pd.read_parquet(folder / "w/runs", columns=["stop_reason"])["stop_reason"]
                worker, start = stamps.str.split(expand=True).to_numpy(dtype=float).T
                first = pd.Series(start).groupby(worker).min()
                if len(first) >= count and start.max() > first.max() + WINDOW + 10:
                    study.terminate()
    if study.returncode != 130:
        raise SystemExit("the study failed")
    slept = np.diff(np.clip([start, start + 1], first.max(), first.max() + WINDOW), axis=0).sum()
    print(f"{count} workers were {slept / count / WINDOW:.1%} busy; load {os.getloadavg()[0]:.1f}")


def units(folder: Path, count: int = 1_000_000) -> None:
    (folder / "study.toml").write_text(SHORT)
    run = [
        "run",
        "study.toml",
        "--workspace=w",
        "--workers=1",
        f"--set=repetitions={count // 1000}",
    ]
    measure(folder, "run", run)
    measure(folder, "status", ["status", "w"])


def measure(folder: Path, title: str, arguments: list[str]) -> None:
    """Print the CPU time and the kernel's mark of peak memory for each of a command's parts."""
    start, seen, peak = time.monotonic(), {}, 0
    command = psutil.Popen([*OPTSCOUT, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            children = command.children()
            parts = {
                name: c for name, word in PARTS.items() for c in children if word in c.cmdline()
            }
            for name, process in ({"coordinator": command} | parts).items():
                status = Path(f"/proc/{process.pid}/status").read_text()
                most = int(status.split("VmHWM:")[1].split()[0]) * 1024
                seen[name] = f"{sum(process.cpu_times()[:2]):.0f} s CPU, {most / 1e6:,.0f} MB"
            peak = max(peak, sum(each.memory_info().rss for each in (command, *parts.values())))
        time.sleep(0.25)
    if command.returncode:
        raise SystemExit(f"{title} failed")
    print(f"{title}: {time.monotonic() - start:.0f} s, {peak / 1e6:,.0f} MB at once; {seen}")


if __name__ == "__main__":
    for variable in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
        os.environ.pop(variable, None)
    with TemporaryDirectory() as scratch:
        {"workers": workers, "units": units}[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))

"""The time of `optscout status` on the same rows, as they lie in few shards or in many.

Run as `python -m benchmarks.shards [ROWS]`.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from optscout.study.executor import InlineExecutor
from optscout.study.loading import load_study
from optscout.workspace.workspace import Workspace
from optscout.workspace.writer import merge_shards
from optscout_jobs.coordinator import Options, open_study, run_study

from .scale import OPTSCOUT, STUDY, UNITS_PER_REPETITION

NIGHTS = 100


def status_seconds(folder: Path) -> float:
    """The CPU time of the whole command."""
    command = [sys.executable, "-c", OPTSCOUT, "status", folder]
    before = sum(os.times()[2:4])
    assert ": complete" in subprocess.check_output(command, text=True)
    return sum(os.times()[2:4]) - before


def main(count: int) -> None:
    with TemporaryDirectory() as scratch:
        (file := Path(scratch, "shards.toml")).write_text(STUDY)
        study = load_study(str(file), [f"repetitions={count // UNITS_PER_REPETITION}"])

        def run(folder: Path) -> None:
            options = Options(report=False, track=False)
            run_study(*open_study(study, str(folder)), InlineExecutor(), options)

        run(source := Path(scratch, "source"))
        rows = [r for each in Workspace(str(source)).shards("runs") for r in each.rows.to_pylist()]
        shutil.rmtree(source / "runs")

        def lay_out(name: str, per_shard: int, per_tick: int = 0) -> None:
            workspace = Workspace(str(shutil.copytree(source, Path(scratch, name))))
            for start in range(0, count, per_shard):
                workspace.append("runs", rows[start : start + per_shard])
                if per_tick and (start + per_shard) % per_tick == 0:
                    merge_shards(workspace)

        names = ["ten shards", "never merged", f"merged over {NIGHTS} nights", "merged by one run"]
        lay_out(names[0], count // 10)
        lay_out(names[1], 1)
        lay_out(names[2], 1, count // NIGHTS)
        aged = shutil.copytree(Path(scratch, names[1]), Path(scratch, names[3]))
        start = time.process_time()
        run(aged)
        print(f"The run that merged {count:,} shards took {time.process_time() - start:.1f} s.")

        rounds = [[status_seconds(Path(scratch, name)) for name in names] for _ in range(3)]
        least = [min(times) for times in zip(*rounds, strict=True)]
        for name, seconds in zip(names, least, strict=True):
            files = len(list(Path(scratch, name, "runs").iterdir()))
            print(f"{name:<24}{files:>7,} files {seconds:6.2f} s {seconds / least[0]:6.2f}×")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)

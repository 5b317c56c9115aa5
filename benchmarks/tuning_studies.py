"""Tuning as whole studies: `python -m benchmarks.tuning_studies QUESTION FOLDER [SEED]`.

The questions are `own-time`, `tiny`, `idle`, `portfolio-de` and `portfolio-toolbox`. Workspaces
stay in the folder, so the last three resume. docs/results.md has the method and the results.
"""

import os
import resource
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import optscout
from benchmarks import tunable
from optscout.study.results import Results

RUN_SECONDS = 0.1
TRIALS = 100
TINY = """
problems = { functions = 1, dimensions = 2, instances = "1-4" }
budget_per_dimension = 50
repetitions = 1
tuning.runs = 32
optimizers = [{ name = "mine.py:search", tune.step = [0.01, 1] }]
"""
SEARCH = """
def search(f, rng, step=1.0, salt=0):
    rng = rng.spawn(salt + 1)[salt]  # Other random numbers, and no better ones.
    x = rng.uniform(f.lower, f.upper)
    y = f(x)
    while True:
        trial = x + step * rng.standard_normal(f.dimension)
        x, y, step = (trial, v, 2 * step) if (v := f(trial)) < y else (x, y, 0.84 * step)
"""


def run(study: Any, workspace: Path) -> Results:
    return optscout.run(study, workspace, workers=0, report=False, track=False)


def textbook(name: str, seed: int, **table: Any) -> dict[str, Any]:
    """A study that tunes one of `tunable` on BBOB. Each seed has other instances."""
    first, space = 1 + 100 * seed, tunable.SPACES.get(name, tunable.TOOLBOX)
    return table | {
        "seed": seed,
        "target": 1e-3,
        "precision": 1e-3,
        "problems": {"dimensions": 2, "instances": f"{first}-{first + 19}"},
        "optimizers": [{"name": f"benchmarks/tunable.py:{name}", "tune": space}],
    }


def own_time(folder: Path, seed: int) -> None:
    """All the process's CPU time that is not in a run, beside what runs of 0.1 s would take."""
    for runs in (200, 1000):
        start = time.process_time()
        study = textbook("es", seed, budget_per_dimension=50, tuning={"runs": runs})
        results = run(study, folder / f"own-time-{runs}-{time.time_ns()}")
        made = pd.concat([results.races, results.runs])
        own = time.process_time() - start - made["cpu_seconds"].sum()
        print(f"{runs} runs: {own:.1f} s, {own / (own + RUN_SECONDS * len(made)):.1%} of the study")


def tiny(folder: Path, _: int) -> None:
    """The whole command, Python's start included."""
    (folder / "mine.py").write_text(SEARCH)
    (folder / "tiny.toml").write_text(TINY)
    for _ in range(3):
        start, before = time.time(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        words = f"optscout run tiny.toml --workspace {time.time_ns()} --workers 0"
        command = [*words.split(), "--no-report", "--no-track"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{cpu:.2f} s of CPU, {time.time() - start:.2f} s on the clock")


def idle(folder: Path, seed: int) -> None:
    """The verdicts on an option that only changes the random numbers."""
    (folder / "mine.py").write_text(SEARCH)
    os.chdir(folder)  # The seeds follow from the name, so it must not hold the folder.
    salt = {"salt": {"choices": list(range(8))}}
    answers = Counter[str]()
    for trial in range(TRIALS * seed, TRIALS * (seed + 1)):
        study = {
            "seed": trial,
            "target": 0.1,
            "precision": 0.1,
            "budget_per_dimension": 30,
            "repetitions": 1,
            "problems": {"functions": [1, 14, 21], "dimensions": 2, "instances": "1-14"},
            "optimizers": [{"name": "mine.py:search", "tune": salt}],
            "tuning": {"runs": 48},
        }
        line = run(study, folder / f"idle-{trial}").verdict[0]
        answers["No, the default won" if "found no" in line else line.partition(":")[0]] += 1
    print(dict(answers))


def portfolio(name: str, folder: Path, seed: int) -> None:
    """Three settings and their selector, beside one setting that had as many runs to itself."""
    table = {"budget_per_dimension": 500, "repetitions": 1}
    one = run(textbook(name, seed, **table, tuning={"runs": 900}), folder / f"{name}-one-{seed}")
    table |= {"selector": {"against_auto": False}, "validation": {"holdouts": "instance"}}
    study = textbook(name, seed, **table, tuning={"runs": 900, "portfolio": 3})
    three = run(study, folder / f"{name}-three-{seed}")
    print(*one.verdict, *three.verdict, three.tuned, sep="\n")
    alone = one.runs[one.runs["algorithm"] == one.runs["algorithm"].max()]
    alone = alone.assign(function="f" + alone["function"], solved=alone["stop_reason"] == "target")
    sums = [t.groupby("function")[["evaluations", "solved"]].sum() for t in (three.picks, alone)]
    # A function that was never solved counts as half a success.
    ours, single = (np.log(s["evaluations"] / s["solved"].clip(lower=0.5)) for s in sums)
    excess = (ours - single).dropna()
    low, high = np.exp(stats.ttest_1samp(excess, 0).confidence_interval())
    print(
        f"ERT over the single setting's on {len(excess)} functions: "
        f"{np.exp(excess.mean()):.3f} ({low:.3f} to {high:.3f})"
    )


if __name__ == "__main__":
    question, place, *rest = sys.argv[1:]
    Path(place).mkdir(parents=True, exist_ok=True)
    questions: dict[str, Any] = {"own-time": own_time, "tiny": tiny, "idle": idle} | {
        f"portfolio-{name}": partial(portfolio, name) for name in ("de", "toolbox")
    }
    questions[question](Path(place).resolve(), int(rest[0]) if rest else 0)

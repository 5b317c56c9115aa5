"""What the studies of `minimize`'s settings found.

    python -m benchmarks.structure_tables WORKSPACE...

They are least-squares, constrained, mixed-integer, designs, simulations and noise.
"""

import sys

import numpy as np

from benchmarks.auto_tables import TOLERANCES, read, shares, shown, side_by_side
from optscout.performance import profiles
from optscout.performance.runs import TARGETS, hit_times

SOLVED = np.array([1e-5])
COARSE = 10 ** -np.arange(0.5, 2.6, 0.5)  # From 32% to 0.3% above the best: noise hides the rest.
WORKERS = 8
# By suite: the targets, the budgets per dimension, and what has a table of its own.
KINDS = {
    "more-wild": (TOLERANCES, (10, 25, 100), None),
    "cutest-constrained": (SOLVED, (10, 25, 100), None),
    "bbob-mixint": (TARGETS, (25, 100), "dimension"),
    "designs": (TOLERANCES, (25, 100), None),
    "simulations": (COARSE, (50,), None),
    "more-wild-noisy": (TOLERANCES, (100,), "instance"),
}


def speed_ups(runs, targets):
    """How many times sooner eight workers meet the targets, by the clock of `auto`'s `workers`.

    Their k-th evaluation ends at k/8 + 0.39 on average. A target that is not met counts as twice
    one worker's whole budget.
    """
    hits, missed = hit_times(runs, targets), 2 * (runs["budget"] * runs["dimension"]).to_numpy()
    many = runs["algorithm"].str.endswith("-workers").to_numpy()[:, None]
    times = np.minimum(np.where(many, hits / WORKERS + 0.39, hits), missed[:, None])
    scores = profiles.by_instance(runs, -np.log(times).mean(axis=1))
    for name in scores.filter(like="-workers"):
        one = name.removesuffix(f"-{WORKERS}-workers")
        print(f"{name} over {one}:", shown(np.exp(profiles.lead(scores, name, [one])), ".2f"))


def main(path):
    runs = read(path, allow_incomplete=False, finest=SOLVED[0]).reset_index(drop=True)
    targets, budgets, apart = next(KINDS[suite] for suite in KINDS if suite in set(runs["suite"]))
    for key, rows in runs.groupby(apart) if apart else [("", runs)]:
        table = side_by_side({f"{b}·d": shares(rows, targets, b, "auto") for b in budgets})
        print(f"\n{path} {apart or ''} {key}\n{table.to_string(na_rep='')}")
    speed_ups(runs[runs["algorithm"].str.startswith("auto")], targets)
    if targets is COARSE:
        ends = [values[-1] if len(values) else np.inf for values in runs["trace_values"]]
        worst = runs.assign(end=ends).groupby(["function", "algorithm"])["end"]
        print(worst.agg(["median", "max"]).unstack(0).round(2).to_string())


if __name__ == "__main__":
    for each in sys.argv[1:]:
        main(each)

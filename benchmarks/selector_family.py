"""A selector for a family of three kinds, on fresh members: `python -m benchmarks.selector_family`.

A study trains it on 30 members. `minimize` then solves 30 others with it, with each of its
optimizers alone, and with `auto`. A run that fails counts as its budget, and no more.
"""

from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import optscout
from optscout.selection.scoring import ratios

D, BUDGET, TARGET = 4, 4000, 1e-2
BOUNDS, OPTIMIZERS = [(-4, 4)] * D, ["bfgs", "bipop-cma-es", "ls-step"]
KINDS = ("valley", "ripples", "terraces")


def member(number):
    rng = np.random.default_rng(number)
    centre, turn = rng.uniform(-2, 2, D), np.linalg.qr(rng.normal(size=(D, D)))[0]
    weights, period = np.logspace(0, rng.uniform(2, 4), D), rng.uniform(4, 8)

    def valley(x):
        return float((turn @ (x - centre)) ** 2 @ weights)

    def ripples(x):
        return float(np.sum((x - centre) ** 2 + 10 - 10 * np.cos(period * (x - centre))))

    def terraces(x):
        return float(np.abs(np.round(period * (turn @ (x - centre)))) @ weights**0.25)

    return (valley, ripples, terraces)[number % 3]


def main():
    known = {"bounds": BOUNDS, "optimum": 0}
    study = {
        "target": TARGET,
        "precision": TARGET,
        "budget_per_dimension": BUDGET // D,
        "optimizers": OPTIMIZERS,
        "own_problems": [
            {"objective": member(n), "label": f"p{n}", "family": KINDS[n % 3], **known}
            for n in range(30)
        ],
        "selector": {"against_auto": False},
        "validation": {"holdouts": "instance"},
    }
    with TemporaryDirectory() as folder:
        results = optscout.run(study, folder, workers=0, report=False, track=False)
        print(*results.verdict, sep="\n")
        methods = {"selector": results.selector} | {name: name for name in [*OPTIMIZERS, "auto"]}
    found = {
        name: [
            optscout.minimize(member(n), BOUNDS, BUDGET, method=method, target=TARGET, seed=n)
            for n in range(300, 330)
        ]
        for name, method in methods.items()
    }
    solved = pd.DataFrame(found).map(lambda result: result.fun <= TARGET)
    spent = pd.DataFrame(found).map(lambda result: result.nfev).where(solved, BUDGET)
    table = {
        "solved": solved.sum(),
        "mean": spent.mean(),
        "geometric": np.exp(np.log(spent).mean()),
    }
    print(pd.DataFrame(table).round(1))
    for rival in spent.columns[1:]:
        ratio = ratios(spent[["selector"]], spent[rival].to_numpy(), spent.index, 0).iloc[0]
        print(f"selector over {rival}:", ratio.round(2).tolist())


if __name__ == "__main__":
    main()

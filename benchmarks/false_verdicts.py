"""How often features are said to help, with and without cause.

    python -m benchmarks.false_verdicts {plan,pick} [TRIALS]

Every trial draws costs and features for 24 functions, and validates a plan, or one pick by the SVR,
as a study does. Features are free, which favours a "Yes".
"""

import sys
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from optscout.arrays import Floats
from optscout.report.plan import against
from optscout.selection import planning
from optscout.selection.dataset import Dataset
from optscout.selection.episodes import Episodes
from optscout.selection.folds import FOLDS
from optscout.selection.scoring import PLAN, SCHEDULE
from optscout.selection.settings import FOREST, Settings
from optscout.selection.validation import fit_fold, folds, summarise
from optscout.study.findings import PlanTest

FUNCTIONS, INSTANCES, FEATURES = 24, 2, 4
TRIALS, ANSWERS = 60, ("Yes", "Not shown", "No")

Costs = Callable[[np.random.Generator], Floats]


def two_tied(rng: np.random.Generator) -> Floats:
    """Each wins half of the functions, by a factor of about 4."""
    return np.array([[1, 4], [3.9, 1]])[rng.permutation(FUNCTIONS) % 2]


def five_tied(rng: np.random.Generator) -> Floats:
    """Log-normal costs, with one geometric mean for all."""
    logs = rng.normal(size=(FUNCTIONS, 5))
    return np.asarray(np.exp(logs - logs.mean(axis=0)))


def rare_ruin(rng: np.random.Generator) -> Floats:
    """The second is twice as fast, but 140 times slower on three functions."""
    return np.array([[2.0, 1], [1, 140]])[(rng.permutation(FUNCTIONS) < 3).astype(int)]


def pick_answer(draw: Costs, signal: float, seed: int) -> str:
    """The first feature is noise of unit variance, plus `signal` times the winner's index."""
    rng = np.random.default_rng(seed)
    costs = draw(rng)
    centres = rng.normal(size=(FUNCTIONS, FEATURES))
    centres[:, 0] += signal * costs.argmin(axis=1)
    function, instance = np.divmod(np.arange(FUNCTIONS * INSTANCES), INSTANCES)
    data = Dataset(
        centres[function] + rng.normal(0, 0.1, (len(function), FEATURES)),
        tuple(map(str, range(FEATURES))),
        costs[function],
        tuple(map(str, range(costs.shape[1]))),
        np.zeros(len(function)),
        function.astype(str),
        instance,
    )
    settings = Settings(seed=seed)
    fitted = {fold: fit_fold(data, settings, fold) for fold in folds(data, settings)}
    return summarise(data, settings, fitted).verdict.answer


def plan_answer(draw: Costs, signal: float, seed: int) -> str:
    """Each run has features of its own. Noise that a function kept would tell which it is."""
    rng, n = np.random.default_rng(seed), FUNCTIONS * 3
    costs, (function, instance) = draw(rng), np.divmod(np.arange(n), 3)
    features = rng.normal(size=(n, FEATURES))
    features[:, 0] += signal * costs.argmin(axis=1)[function]
    time = np.ceil(100 * costs[function] * rng.lognormal(0, 0.3, (n, costs.shape[1])))
    episodes = Episodes(
        tuple("abcde"[: costs.shape[1]]), ("all",), tuple(map(str, range(FEATURES))), True,
        np.eye(1, dtype=bool), np.zeros(FEATURES, int), time, time + np.inf, np.full(n, 5e4),
        np.ones(n), function, np.column_stack([function, instance]), features, np.zeros((n, 1)),
        np.full((n, 1), np.inf),
    )  # fmt: skip
    settings, tests = Settings(model=FOREST, seed=seed), []
    if planning.train(episodes, settings).model is None:
        return "No"
    schedule = episodes.costs(*planning.best_schedule(episodes, settings).replay(episodes))[0]
    for name, fold_of in (("instance", instance), ("function", function % FOLDS)):
        spent, solved = np.zeros((1, n)), np.zeros((1, n), bool)
        for test in fold_of == np.unique(fold_of)[:, None]:
            draft = planning.train(episodes.rows(~test), settings)
            spent[:, test], solved[:, test] = draft.replay(episodes.rows(test))
        table = pd.DataFrame({PLAN: episodes.costs(spent, solved)[0], SCHEDULE: schedule})
        tests.append(PlanTest(name, table, np.arange(FUNCTIONS), "", table, ()))
    answers = [against(test, SCHEDULE, seed, len(tests)).answer for test in tests]
    return min(answers, key=ANSWERS.index)


def main(kind: str, trials: int) -> None:
    answer = {"plan": plan_answer, "pick": pick_answer}[kind]
    print("costs", "signal", *ANSWERS, sep="\t")
    for draw, signal in (two_tied, 0), (five_tied, 0), (rare_ruin, 0), (two_tied, 4):
        with threadpool_limits(1):
            tally = Counter(
                answer(draw, signal, seed) for seed in range(trials // (6 if signal else 1))
            )
        counts = (tally[each] for each in ANSWERS)
        print(draw.__name__, signal, *counts, sep="\t", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else TRIALS)

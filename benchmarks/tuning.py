"""Our tuner beside SMAC3, Optuna's TPE and random search, by the held-out cost of their settings.

    python -m benchmarks.tuning results.jsonl default race race-half smac tpe random

Each tuning is one line of the file, and is not made twice. SMAC3 needs `pip install smac`.
docs/results.md has the method and the results.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from inspect import signature
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import tunable
from optscout.problems.objective import Objective
from optscout.problems.problem import Problem
from optscout.problems.suites import SUITES
from optscout.study.experiments.tuning.parameters import Parameters
from optscout.study.experiments.tuning.race import Entry, Measure, Race, Trace

Setting = dict[str, Any]
Place = tuple[str, int, int]  # A function, a dimension and an instance.

TASKS_PER_TRIAL = 12  # For TPE and random search, which need one value for each setting.


@dataclass(frozen=True)
class Scenario:
    suite: str
    training: list[Place]
    test: list[Place]
    budget_per_dimension: int
    target: float
    evaluations: int  # Of the problems, for one tuning.


def _more_wild(*splits: str) -> list[Place]:
    suite = SUITES["more-wild"]
    assert suite.families is not None
    assert suite.dimension_of is not None
    sizes = {f: suite.dimension_of(f) for f, kin in suite.families.items() if kin.split in splits}
    return [(f, d, setting) for f, d in sizes.items() if d <= 4 for setting in (2, 5)]


def _grid(functions: range, dimension: int, instances: range) -> list[Place]:
    return [(str(f), dimension, i) for f in functions for i in instances]


SCENARIOS = {
    "bbob": Scenario(
        "bbob", _grid(range(1, 25), 2, range(1, 4)), _grid(range(1, 25), 2, range(4, 7)),
        200, 1e-1, 80_000,
    ),
    "real": Scenario(
        "more-wild", _more_wild("training", "development"), _more_wild("test") * 5,
        100, 1e-5, 60_000,
    ),
}  # fmt: skip


@cache
def _problem(suite: str, place: Place) -> Problem:
    return SUITES[suite].build(*place, np.random.default_rng(0))


@lru_cache(2000)  # The race with half the evaluations repeats the first half of the whole one.
def _run(
    suite: str, place: Place, target: float, name: str, setting: str, seeds: Any, cap: int
) -> tuple[Trace, int]:
    problem, rng = _problem(suite, place), np.random.default_rng(seeds)
    search = partial(getattr(tunable, name), rng=rng, **json.loads(setting))
    run = Objective(problem, cap, target).record(search)
    known = np.array([problem.optimum, problem.start_value], dtype=float)
    return Trace(run.trace_evaluations.astype(float), run.trace_values, *known), run.evaluations


@dataclass
class Bench:
    """Runs one optimizer for a tuner, and counts what that costs."""

    scenario: Scenario
    optimizer: str
    seed: int
    evaluations: int = 0
    runs: int = 0
    seconds: float = 0.0
    space: dict[str, Setting] = field(init=False)
    default: Setting = field(init=False)

    def __post_init__(self) -> None:
        self.space = tunable.SPACES[self.optimizer]
        known = signature(getattr(tunable, self.optimizer)).parameters
        self.default = {name: known[name].default for name in self.space}

    @property
    def spent(self) -> bool:
        return self.evaluations >= self.scenario.evaluations

    def budget(self, place: Place) -> int:
        return self.scenario.budget_per_dimension * place[1]

    def trace(self, setting: Setting, place: Place, seed: int, cap: int) -> Trace:
        start, scenario = time.process_time(), self.scenario
        options = json.dumps(setting, default=lambda number: number.item())
        trace, evaluations = _run(
            scenario.suite, place, scenario.target, self.optimizer, options, (self.seed, seed), cap
        )
        self.evaluations, self.runs = self.evaluations + evaluations, self.runs + 1
        self.seconds += time.process_time() - start
        return trace

    def cost(self, setting: Setting, place: Place, seed: int) -> float:
        trace = self.trace(setting, place, seed, self.budget(place))
        return Measure("ert", self.scenario.target).log_cost(trace, self.budget(place))

    def held_out(self, setting: Setting) -> float:
        places = enumerate(self.scenario.test, start=2**32)
        return float(np.mean([self.cost(setting, place, seed) for seed, place in places]))


def race(bench: Bench, share: float) -> Setting:
    """The leader after the last round that ended within a share of the evaluations."""
    places, measure = bench.scenario.training, Measure("ert", bench.scenario.target)
    functions = np.unique([place[0] for place in places], return_inverse=True)[1].tolist()
    budgets = list(map(bench.budget, places))
    tuner = Race(Parameters(bench.space), bench.default, functions, budgets, measure, bench.seed)

    def execute(entries: list[Entry]) -> list[Trace | None]:
        return [
            bench.trace(tuner.setting(i), places[p], p + len(places) * repetition, cap)
            for i, (p, _, repetition), cap in entries
        ]

    best, spent = bench.default, (0, 0)
    for _ in tuner.run(execute, 10**6):
        if bench.evaluations > share * bench.scenario.evaluations:
            break
        best, spent = tuner.setting(tuner.leaders[0]), (bench.evaluations, bench.runs)
    bench.evaluations, bench.runs = spent
    return best


def smac(bench: Bench) -> Setting:
    """Its facade for algorithm configuration, which is told each instance's function."""
    import ConfigSpace as cs
    from smac import AlgorithmConfigurationFacade, Scenario
    from smac.acquisition.maximizer import LocalAndSortedRandomSearch
    from smac.model.random_forest.random_forest import EPMRandomForest
    from smac.runhistory.dataclasses import TrialValue

    EPMRandomForest.predict_marginalized_over_instances_batch = _tree_means
    space = cs.ConfigurationSpace(seed=bench.seed)
    for name, each in bench.space.items():
        default = bench.default[name]
        if "choices" in each:
            space.add(cs.Categorical(name, each["choices"], default=default))
        else:
            kind = cs.Integer if each.get("integer") else cs.Float
            space.add(kind(name, tuple(each["bounds"]), default=default, log="log" in each))
        for parent, value in each.get("when", {}).items():
            space.add(cs.EqualsCondition(space[name], space[parent], value))
    places = {str(place): place for place in bench.scenario.training}
    # The default's cost on a function is the most telling feature, and SMAC gets it free.
    free = Bench(bench.scenario, bench.optimizer, bench.seed)
    hardness = {
        p[0]: free.cost(bench.default, p, 0) for p in {p[0]: p for p in places.values()}.values()
    }
    features = {name: [list(hardness).index(p[0]), hardness[p[0]]] for name, p in places.items()}
    with TemporaryDirectory() as folder:
        scenario = Scenario(
            space, output_directory=Path(folder), n_trials=10**6, seed=bench.seed,
            instances=list(places), instance_features=features,
        )  # fmt: skip
        model = AlgorithmConfigurationFacade.get_model(scenario)
        model._rf_opts |= {"n_jobs": 1, "max_leaf_nodes": None}  # Not 2²⁰, all allocated.
        # A tenth of its 5,000 random candidates, and 3 of its 10 local searches, to save time.
        search = LocalAndSortedRandomSearch(
            space, challengers=500, local_search_iterations=3, seed=bench.seed
        )
        intensifier = AlgorithmConfigurationFacade.get_intensifier(scenario, max_config_calls=144)
        tuner = AlgorithmConfigurationFacade(
            scenario, "", model=model, acquisition_maximizer=search, logging_level=False,
            intensifier=intensifier,
            overwrite=True,
        )  # fmt: skip
        while not bench.spent:
            trial = tuner.ask()
            cost = bench.cost(dict(trial.config), places[trial.instance], trial.seed)
            tuner.tell(trial, TrialValue(cost), save=False)
        best = dict(tuner.intensifier.get_incumbents()[0])
    return {name: np.asarray(value).item() for name, value in best.items()}


def _tree_means(forest: Any, settings: Any, features: Any, _: bool) -> Any:
    """What SMAC's forest computes with a call for each tree and instance, but much faster."""
    features, counts = np.unique(features, axis=0, return_counts=True)
    pairs = [settings.repeat(len(features), axis=0), np.tile(features, (len(settings), 1))]
    rows = np.hstack(pairs, dtype=np.float32)
    means = [tree.tree_.predict(rows).reshape(len(settings), -1) for tree in forest.estimators_]
    return (np.array(means) @ counts / counts.sum()).T


def optuna(bench: Bench, *, model: bool) -> Setting:
    """TPE or random search, with the pruner that Optuna has for means over instances."""
    import optuna

    # With ties, SciPy would try every permutation, at up to a second a test.
    tests = SimpleNamespace(wilcoxon=partial(stats.wilcoxon, method="asymptotic"))
    optuna.pruners._wilcoxon.ss = tests  # type: ignore[attr-defined]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng, samplers = np.random.default_rng(bench.seed), optuna.samplers
    study = optuna.create_study(
        sampler=samplers.TPESampler(seed=bench.seed, multivariate=True, group=True)
        if model
        else samplers.RandomSampler(bench.seed),
        pruner=optuna.pruners.WilcoxonPruner(p_threshold=0.1),
    )
    shuffled = [bench.scenario.training[i] for i in rng.permutation(len(bench.scenario.training))]
    distinct = list({place[0]: place for place in shuffled}.values())
    tasks = [*distinct, *shuffled][:TASKS_PER_TRIAL]
    study.enqueue_trial(bench.default)
    best, least = bench.default, np.inf
    while not bench.spent:
        trial, setting, costs = study.ask(), {}, []
        for name, each in bench.space.items():
            if any(setting[parent] != value for parent, value in each.get("when", {}).items()):
                continue
            if "choices" in each:
                setting[name] = trial.suggest_categorical(name, each["choices"])
            else:
                suggest = trial.suggest_int if each.get("integer") else trial.suggest_float
                setting[name] = suggest(name, *each["bounds"], log="log" in each)
        for task in rng.permutation(len(tasks)).tolist():
            costs.append(bench.cost(setting, tasks[task], task))
            trial.report(costs[-1], task)
            if len(costs) < len(tasks) and trial.should_prune():
                # So that TPE learns from it: the best's cost, plus what this lost to it so far.
                rival, own = (
                    study.best_trial.intermediate_values,
                    study.trials[-1].intermediate_values,
                )
                study.tell(trial, least + max(np.mean([own[t] - rival[t] for t in own]), 1e-6))
                break
        else:
            study.tell(trial, np.mean(costs))
            if np.mean(costs) < least:
                best, least = setting, np.mean(costs)
    return best


TUNERS: dict[str, Callable[[Bench], Setting]] = {
    "default": lambda bench: bench.default,
    "race": partial(race, share=1),
    "race-half": partial(race, share=0.5),
    "smac": smac,
    "tpe": partial(optuna, model=True),
    "random": partial(optuna, model=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("tuners", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    asked = parser.parse_args()
    asked.file.touch()
    done = [json.loads(line)["case"] for line in asked.file.read_text().splitlines()]
    for case in product(range(asked.seeds), SCENARIOS, tunable.SPACES, asked.tuners):
        if list(case) not in done:
            seed, scenario, optimizer, tuner = case
            bench, start = Bench(SCENARIOS[scenario], optimizer, seed), time.process_time()
            setting = TUNERS[tuner](bench)
            row = {"case": case, "evaluations": bench.evaluations, "runs": bench.runs}
            row["own_seconds"] = time.process_time() - start - bench.seconds
            with asked.file.open("a") as file:
                print(
                    json.dumps(row | {"cost": bench.held_out(setting), "setting": setting}),
                    file=file,
                )
    summarise(pd.read_json(asked.file, lines=True))


def summarise(rows: pd.DataFrame) -> None:
    """Geometric means, with Student's 95% intervals over the seeds."""
    rows[["seed", "scenario", "optimizer", "tuner"]] = rows["case"].tolist()
    print(rows.groupby("tuner")[["runs", "evaluations", "own_seconds"]].mean().round(2))
    costs = rows.pivot(index=["scenario", "optimizer", "seed"], columns="tuner", values="cost")
    costs = costs.dropna()
    ratios = costs.sub(costs["default"], axis=0)
    print(np.exp(ratios.groupby(["scenario", "optimizer"]).mean()).round(3))
    print(np.exp(ratios.mean()).round(3))
    for ours, rival in product(("race-half", "race"), ("smac", "tpe", "random")):
        if {ours, rival} <= set(costs):
            excess = (costs[ours] - costs[rival]).groupby("seed").mean()
            low, high = np.exp(stats.ttest_1samp(excess, 0).confidence_interval())
            print(f"{ours} / {rival}: {np.exp(excess.mean()):.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()

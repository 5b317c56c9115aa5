from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from optscout.performance.costs import cost_matrix, cost_table
from optscout.performance.ert import ert_intervals
from optscout.performance.held_out import Folds
from optscout.performance.portfolio import best_portfolio
from optscout.performance.runs import PROBLEM, RUN_COLUMNS
from optscout.report.page import write_report
from optscout.selection.dataset import Dataset
from optscout.selection.settings import Settings
from optscout.selection.validation import fit_fold, folds, summarise
from optscout.study.findings import Findings, Validated

TARGET = 1e-3


@pytest.fixture(scope="session")
def make_results():
    return simulated_results


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A written report with every section, in which all that a user can name is awkward."""
    algorithms = ("<b>", "=1+1", "(1+1)_ES", r"_$\bad$ & 5%", r"[μ]\input{x}")
    functions = ["@SUM(A1)", '"><i>', "$x^$", "*a,b;c", "{{ 7 * 7 }}", "#~|"]
    results = simulated_results(
        algorithms,
        functions,
        suites=("../../<i>",),
        validations=[("function", "nested")],
        rival_oracle=algorithms[:2],
    )
    results = replace(
        results,
        name="</title><script>console.log(1)</script>",
        study_text="# </pre><b>\n",
        notes=("<i>a note</i>",),
        budgets=results.budgets | {"<b>": 500},
        validations=(replace(results.validations[0], feature_set="<b>$_$"),),
    )
    folder = tmp_path_factory.mktemp("hostile") / "report"
    page = write_report(results, folder)
    return SimpleNamespace(results=results, folder=folder, page=page)


def simulated_results(
    algorithms=("a", "b", "c"),
    functions=12,
    *,
    dimensions=(2,),
    suites=("bbob",),
    instances=3,
    budget=2000,
    measure="ert",
    optimum=0.0,
    validations=(),
    signal=1.0,
    sample=20,
    rival_oracle=(),
    from_table=False,
):
    """Simulate a study in which functions are of as many kinds as there are algorithms.

    Each algorithm is quick on its own kind. Features reveal the kind, in proportion to `signal`.
    """
    rng = np.random.default_rng(0)
    names = [str(f + 1) for f in range(functions)] if isinstance(functions, int) else functions
    runs, samples = [], []
    for problem in [(s, f, d) for s in suites for f in names for d in dimensions]:
        d, kind = problem[2], names.index(problem[1]) % len(algorithms)
        slowdown = np.exp(rng.uniform(1.5, 4.5, len(algorithms)))
        slowdown[kind] = 1
        needs = 15 * d**1.3 * np.exp(rng.uniform(0, 2)) * slowdown
        centre = signal * np.sin((kind + 1) * np.arange(1, 7)) + rng.normal(0, 0.15, 6)
        for instance in range(1, instances + 1):
            samples.append((*problem, instance, 0, *rng.normal(centre, 0.05)))
            for algorithm, need in zip(algorithms, needs, strict=True):
                times = np.unique(
                    (need * rng.lognormal(0, 0.4) * np.arange(21) / 20).astype(int) + 1
                )
                values, kept = np.geomspace(50, TARGET, len(times)), times <= budget * d
                length = min(times[-1], budget * d)
                runs.append(
                    (algorithm, *problem, instance, 0, length, optimum, times[kept], values[kept])
                )
    runs = pd.DataFrame(runs, columns=RUN_COLUMNS)
    features = pd.DataFrame(samples, columns=[*PROBLEM, "instance", "sample", *"uvwxyz"])
    ert = ert_intervals(runs, TARGET, seed=0)
    costs = cost_matrix(cost_table(runs, measure, TARGET, budget), imputation="spent")
    portfolio = ()
    if len(costs.relative):
        members = best_portfolio(costs.relative.to_numpy(), min(4, len(algorithms)))
        portfolio = tuple(algorithms[j] for j in members)
    return Findings(
        name="simulated",
        study_text='name = "simulated"\n',
        target=TARGET,
        precision=TARGET,
        measure=measure,
        runs=runs[:0] if from_table else runs,
        ert=ert.assign(low=np.nan, high=np.nan, spent=np.nan) if from_table else ert,
        budgets={} if from_table else dict.fromkeys(algorithms, budget),
        costs=costs if portfolio else None,
        portfolio=portfolio,
        rival_oracle=rival_oracle,
        validations=tuple(validate(features, costs, sample, *how) for how in validations),
        features=features if validations else features[:0],
        notes=(),
        versions={"numpy": np.__version__},
        folds=None
        if from_table or not portfolio
        else Folds.of(runs, costs, measure, TARGET, budget),
        cost_budget=None if measure == "ert" else budget,
    )


def validate(features, costs, sample, holdout, protocol, **options):
    features = features.merge(costs.reference.rename("reference").reset_index())
    only_bbob = set(features["suite"]) == {"bbob"}
    dataset = Dataset(
        features=features.filter(regex=r"^[u-z]$|\.").to_numpy(),
        feature_names=tuple(features.filter(regex=r"^[u-z]$|\.")),
        costs=costs.relative.loc[pd.MultiIndex.from_frame(features[PROBLEM])].to_numpy(),
        algorithms=tuple(costs.relative),
        charge=(sample / features["reference"]).to_numpy(),
        functions=(("f" if only_bbob else features["suite"] + "/") + features["function"]).tolist(),
        instances=features["instance"].to_numpy(),
    )
    settings = Settings(holdout, protocol, exponents=(-2,), inner_folds=2, **options)
    fits = {fold: fit_fold(dataset, settings, fold) for fold in folds(dataset, settings)}
    return Validated("cheap", dataset, summarise(dataset, settings, fits))

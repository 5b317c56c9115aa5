"""The gap that the plan leaves on ASlib scenarios, beside published selectors and those of asf.

    python -m benchmarks.aslib FOLDER {development,test} [--asf | --svr]

FOLDER holds the scenarios of github.com/coseal/aslib_data. Each one's figures are kept there, so a
run resumes. Names of scenarios may stand in place of a split. The plan was tuned on the development
scenarios alone. `--svr` takes the one-sided SVR apart, to see which part loses to the forest.

"Their rules" are those of Tornede et al. (2023): every feature step is paid for on every instance,
none presolves, the single best solver is the training fold's, and the folds' gaps are averaged
without the two best and the two worst.
"""

import json
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from optscout.formats.aslib import read_scenario
from optscout.selection.episodes import Slot
from optscout.selection.evaluate import fit, held_out
from optscout.selection.picking import Training
from optscout.selection.scaling import rank_scale
from optscout.selection.settings import FOREST, Settings
from optscout.selection.svr import tuning

SPLITS = {
    "development": "ASP-POTASSCO CPMP-2015 CSP-2010 GLUHACK-2018 MAXSAT-PMS-2016 MAXSAT12-PMS "
    "QBF-2011 SAT11-HAND SAT11-INDU SAT12-HAND",
    "test": "BNSL-2016 CSP-Minizinc-Time-2016 MAXSAT-WPMS-2016 MAXSAT15-PMS-INDU QBF-2014 "
    "QBF-2016 SAT11-RAND SAT12-INDU SAT15-INDU SAT18-EXP",
}


def ours(scenario, training, scored):
    """The held-out costs of one fold, by what is scored."""
    plan = fit(scenario, training, "plan", 0)
    every = replace(scenario, steps=tuple(s._replace(default=True) for s in scenario.steps))
    fee = scored.fees.sum(axis=1)
    prepaid = replace(
        scored,
        budget=scored.budget - fee,
        fees=0 * scored.fees,
        presolved=scored.presolved + np.inf,
    )

    def by_their_rules(draft):
        spent, solved = draft.replay(prepaid)
        return scored.costs(spent + fee, solved)[0]

    return {
        "plan": scored.costs(*plan.replay(scored))[0],
        "plan, their rules": by_their_rules(plan),
        "one pick, their rules": by_their_rules(fit(every, training, "forest", 0)),
    }


def theirs(scenario, training, scored):
    """asf's selectors on the default steps, alone and after its ASAP pre-solver.

    Their schedules are replayed by the plan's rules. Its pairwise selectors, and its forest for
    each solver, would take hours.
    """
    from asf.presolving import ASAPv2
    from asf.selectors import SUNNY, MultiClassClassifier, PerformanceModel, SATzilla

    steps = [s for s, step in enumerate(scenario.feature_steps) if step.default]
    steps.sort(key=lambda s: training.needs[s].sum())
    X, new = (e.features[:, np.isin(e.step_of, steps)] for e in (training, scored))
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(X)
    X, new = (pd.DataFrame(scaler.transform(each)).add_prefix("f") for each in (X, new))
    names = [f"a{j}" for j in range(len(scenario.algorithms))]
    costs, found = pd.DataFrame(training.alone[training.pool], columns=names), {}
    size = 3 if len(names) < 20 else 2  # It tries every tuple of so many solvers.
    presolver = ASAPv2(presolver_budget=scenario.cutoff / 10, size_preschedule=size)
    presolver.fit(X, costs)
    kinds = {SUNNY: {}, SATzilla: {}, MultiClassClassifier: {}}
    for kind, options in (kinds | {PerformanceModel: {"use_multi_target": True}}).items():
        selector = kind(budget=scenario.cutoff, random_state=0, **options)
        selector.fit(X, costs)
        schedules = {int(row): schedule for row, schedule in selector.predict(new).items()}
        for suffix, opening in (("", []), (" + ASAP", list(presolver.predict()))):
            outcomes = []
            for row in range(len(scored)):
                *turns, (last, _) = opening + schedules[row]
                slots = [Slot(names.index(name), time) for name, time in [*turns, (last, np.inf)]]
                one = scored.rows([row])
                outcomes.append(one.replay([slots], np.arange(1), steps, at=len(opening)))
            spent, solved = map(np.hstack, zip(*outcomes, strict=True))
            found[kind.__name__ + suffix] = scored.costs(spent, solved)[0]
    return found


def svr_parts(scenario, training, scored):
    """One pick by the SVR, by the SVR with one part changed, and by the forest."""
    forest = fit(scenario, training, FOREST, 0)
    X, new = (forest.features(each)[0] for each in (training, scored))
    costs, settings = training.alone[training.pool], Settings()
    ranks, new_ranks = rank_scale(X, X), rank_scale(new, X)
    centred = (costs - costs.mean(axis=1, keepdims=True)) / costs.std()

    def svr(columns):
        data = Training(X[:, columns], costs, training.pool, False)
        return tuning.train(data, settings).predict_costs(new[:, columns])

    grid = {"alpha": [0.1, 1, 10], "gamma": [2.0**e for e in (-4, -2, 0, 2)]}
    folds = KFold(5, shuffle=True, random_state=0)
    ridge = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=folds).fit(ranks, centred)
    trees = ExtraTreesRegressor(30, min_samples_leaf=3, max_features=1 / 3, random_state=0)
    telling = trees.fit(ranks, centred).feature_importances_.argsort()[-10:]
    predicted = {
        "SVR": svr(slice(None)),
        "SVR on ten features": svr(telling),
        "its kernel with squared loss": ridge.predict(new_ranks),
        "forest": forest.model.predict_costs(new),
    }
    return {
        name: scored.costs(*forest.replay(scored, each.argsort(axis=1)))[0]
        for name, each in predicted.items()
    }


def figures(scenario, contenders):
    episodes, costs, folds = scenario.episodes(), scenario.costs, []
    for test in held_out(scenario, 0):
        is_test = np.isin(episodes.problem, test)
        paid = contenders(scenario, episodes.rows(~is_test), episodes.rows(is_test))
        paid["single best"] = costs[test, costs.mean(axis=0).argmin()]
        paid["fold's best"] = costs[test, np.delete(costs, test, 0).mean(axis=0).argmin()]
        folds.append({k: float((v - costs[test].min(axis=1)).sum()) for k, v in paid.items()})
    regret = pd.DataFrame(folds)
    return {
        name: np.sort(regret[name] / regret["fold's best"])[2:-2].mean()
        if "their rules" in name
        else regret[name].sum() / regret["single best"].sum()
        for name in regret.columns[:-2]
    }


def main(folder, split, option=None):
    warnings.simplefilter("ignore")
    contenders, rows = {"--asf": theirs, "--svr": svr_parts, None: ours}[option], {}
    for name in SPLITS.get(split, split).split():
        kept = Path(folder, name, f"{contenders.__name__}.json")
        if not kept.exists():
            kept.write_text(json.dumps(figures(read_scenario(kept.parent), contenders)))
        rows[name] = json.loads(kept.read_text())
        print(name, rows[name], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])

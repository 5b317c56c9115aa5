"""The gap that the plan leaves on ASlib scenarios, beside published selectors and those of asf.

    python -m benchmarks.aslib FOLDER {development,test} [--asf]

FOLDER holds the scenarios of github.com/coseal/aslib_data. Each one's figures are kept there, so a
run resumes. The plan was tuned on the development scenarios alone.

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
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from optscout.formats.aslib import read_scenario
from optscout.selection.episodes import Slot
from optscout.selection.evaluate import fit, held_out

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
    """asf's selectors on the default steps. Their schedules are replayed by the plan's rules."""
    from asf.selectors import SUNNY, PairwiseClassifier, PerformanceModel, SATzilla

    steps = [s for s, step in enumerate(scenario.feature_steps) if step.default]
    steps.sort(key=lambda s: training.needs[s].sum())
    X, new = (e.features[:, np.isin(e.step_of, steps)] for e in (training, scored))
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(X)
    X, new = (pd.DataFrame(scaler.transform(each)).add_prefix("f") for each in (X, new))
    names = [f"a{j}" for j in range(len(scenario.algorithms))]
    costs, found = pd.DataFrame(training.alone[training.pool], columns=names), {}
    for kind in (SUNNY, PerformanceModel, SATzilla, PairwiseClassifier):
        selector = kind(budget=scenario.cutoff)
        selector.fit(X, costs)
        outcomes = []
        for row, schedule in selector.predict(new).items():
            slots = [Slot(names.index(name), time) for name, time in schedule]
            outcomes.append(scored.rows([int(row)]).replay([slots], np.arange(1), steps, at=0))
        found[kind.__name__] = scored.costs(*map(np.hstack, zip(*outcomes, strict=True)))[0]
    return found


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


def main(folder, split, *options):
    warnings.simplefilter("ignore")
    contenders, rows = theirs if "--asf" in options else ours, {}
    for name in SPLITS[split].split():
        kept = Path(folder, name, f"{contenders.__name__}.json")
        if not kept.exists():
            kept.write_text(json.dumps(figures(read_scenario(kept.parent), contenders)))
        rows[name] = json.loads(kept.read_text())
        print(name, rows[name], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])

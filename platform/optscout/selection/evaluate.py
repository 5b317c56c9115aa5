"""The plan beside its baselines on a scenario, scored as ASlib (Bischl et al., 2016) does."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from optscout.arrays import Ints
from optscout.errors import InputError, unknown
from optscout.performance.rank_tests import holm
from optscout.selection import planning
from optscout.selection.episodes import PICK, Episodes, Slot
from optscout.selection.folds import FOLDS, deal
from optscout.selection.picking import Training, trainer
from optscout.selection.planning import Draft
from optscout.selection.probes import Step
from optscout.selection.scenario import Scenario
from optscout.selection.scoring import ORACLE, PLAN, SCHEDULE, SINGLE_BEST, gaps, single_best
from optscout.selection.selector import Selector
from optscout.selection.settings import FOREST, SVR, Settings
from optscout.selection.verdict import judge

USUAL = (PLAN, SCHEDULE, SVR, "random-forest", "extra-trees")
# The SVR's time grows faster than n², so it learns from a random sample of larger training folds.
_MOST_ROWS = {SVR: 2000}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What cross-validation found.

    Attributes
    ----------
    summary : DataFrame
        A row per `selector`. `mean_cost` is in the scenario's measure and sign, and `gap_closed`,
        from `gap_low` to `gap_high`, runs from 0 for "single-best" to 1 for "virtual-best".
        With a cutoff, `solved` is the share of runs within it, and the row "schedule" is the best
        plan without features. `verdict` and `p`,
        corrected for the number of rows, are None for the two baselines.
    picks : DataFrame
        A row per selector and held-out instance: its `fold`, `pick`, `schedule`, `cost`, and the
        share `solved`.
    """

    summary: pd.DataFrame
    picks: pd.DataFrame


def train_selector(scenario: Scenario, seed: int = 0, model: str = PLAN) -> Selector:
    """Train on all of a scenario, just as `evaluate` trains its row `model` on each fold."""
    episodes = scenario.episodes()
    return _selector(scenario, episodes, fit(scenario, episodes, model, seed))


def evaluate(
    scenario: Scenario,
    seed: int = 0,
    *,
    models: Sequence[str] = (),
    skip: Sequence[str] = (),
    track: Callable[[list[Any]], Iterable[Any]] = iter,
) -> Evaluation:
    """Cross-validate on the scenario's own folds, or else on ten random ones.

    Selectors pay for their features, and the two baselines do not.

    Parameters
    ----------
    models : sequence of str
        More rows of one pick, by a model's name, or by "package.module:Class" of scikit-learn's.
    skip : sequence of str
        Those of the `USUAL` rows to leave out.
    track : callable
        Yields each of a list of fits, and may show the progress.
    """
    for name in set(skip) - set(USUAL):
        raise InputError(unknown("row to skip", name, USUAL))
    left_out = {*skip} if scenario.cutoff else {*skip, SCHEDULE}
    names = list(dict.fromkeys([*(name for name in USUAL if name not in left_out), *models]))
    if not names:
        raise InputError("every selector is skipped, so there is nothing to evaluate")
    for name in set(names) - {PLAN, SCHEDULE}:
        trainer(Settings(model=name))
    episodes, tests = scenario.episodes(), held_out(scenario, seed)

    found: dict[str, list[pd.DataFrame]] = {name: [] for name in names}
    for (fold, test), name in track(list(product(enumerate(tests, 1), names))):
        is_test = np.isin(episodes.problem, test)
        draft, scored = fit(scenario, episodes.rows(~is_test), name, seed), episodes.rows(is_test)
        order = draft.order(scored)
        spent, solved = draft.replay(scored, order)
        first = np.unique(scored.pool, return_index=True)[1]
        rankings = np.array(scenario.algorithms, object)[draft.portfolio[order[first]]]
        schedules = map(_selector(scenario, scored, draft).schedule, rankings.tolist())
        columns = {
            "instance": np.array(scenario.instances, object)[test],
            "fold": fold,
            "pick": np.array(scenario.algorithms, object)[draft.picks(order[first])],
            "schedule": list(map(in_words, schedules)),
            "cost": scored.costs(spent, solved)[0],
            "solved": np.bincount(scored.pool, solved[0]) / np.bincount(scored.pool),
        }
        found[name].append(pd.DataFrame(columns))
    picks = {name: pd.concat(frames, ignore_index=True) for name, frames in found.items()}
    summary = _summary(scenario, np.concatenate(tests), picks, seed)
    whole = pd.concat(picks, names=["selector"]).reset_index(level=0).reset_index(drop=True)
    whole["cost"] *= -1 if scenario.maximize else 1
    if scenario.cutoff is None:
        summary, whole = summary.drop(columns="solved"), whole.drop(columns="solved")
    return Evaluation(summary, whole)


def in_words(schedule: list[tuple[str, float]]) -> str:
    return ", then ".join(f"{a} for {t:g} s" if t < inf else a for a, t in schedule)


def fit(scenario: Scenario, episodes: Episodes, model: str, seed: int) -> Draft:
    """The plan, the best fixed schedule, or one pick by a `model` from the default features."""
    if not episodes.feature_names:
        raise InputError(f"{scenario.name} has no features to select by")
    if model in (PLAN, SCHEDULE):
        train = planning.train if model == PLAN else planning.best_schedule
        return train(episodes, Settings(model=FOREST, seed=seed))
    steps = [s for s, step in enumerate(scenario.feature_steps) if step.default]
    steps.sort(key=lambda s: episodes.needs[s].sum())
    draft = Draft((Slot(PICK, inf),), np.arange(len(scenario.algorithms)), tuple(steps))
    first = np.unique(episodes.pool, return_index=True)[1]
    # The score is a mean, so differences of costs matter here, and not their ratios.
    data = Training(
        draft.features(episodes)[0][first], episodes.alone, episodes.folds[first, 0], False
    )
    if model in _MOST_ROWS:
        data = data.rows(np.random.default_rng(seed).permutation(len(first))[: _MOST_ROWS[model]])
    settings = Settings(model=model, seed=seed)
    return replace(draft, model=trainer(settings)(data, settings))


def held_out(scenario: Scenario, seed: int) -> list[Ints]:
    """The instances of each test fold."""
    groups = scenario.group_of
    repetitions = [deal(groups, FOLDS, seed)] if scenario.folds is None else scenario.folds
    tests = [np.flatnonzero(row == fold) for row in repetitions for fold in np.unique(row)]
    if min((len(np.unique(np.delete(groups, test))) for test in tests), default=0) < 2:
        what = "groups" if scenario.groups else "instances"
        raise InputError(f"{scenario.name}: every fold must leave 2 or more {what} to train on")
    return tests


def _selector(scenario: Scenario, episodes: Episodes, draft: Draft) -> Selector:
    notes = {"scenario": scenario.name, "measure": scenario.measure, "cutoff": scenario.cutoff}
    return draft.selector(episodes, list(map(Step, episodes.steps)), notes=notes)


def _summary(
    scenario: Scenario, scored: Ints, picks: dict[str, pd.DataFrame], seed: int
) -> pd.DataFrame:
    costs, groups = scenario.costs[scored], scenario.group_of[scored]
    runs, best = scenario.runs[scored], single_best(costs)
    solved = np.mean(runs <= (scenario.cutoff or inf), axis=2, where=~np.isnan(runs))
    paid = {name: each["cost"].to_numpy() for name, each in picks.items()}
    losses = pd.DataFrame({ORACLE: costs.min(axis=1), SINGLE_BEST: costs[:, best], **paid})
    verdicts = []
    for name, each in picks.items():
        single = (each["schedule"] == each["pick"]).all()
        columns = np.array(list(map(scenario.algorithms.index, each["pick"]))) if single else None
        verdicts.append(judge(paid[name], costs, groups, seed, columns))
    corrected = holm(np.array([each.p for each in verdicts])).tolist()
    answers = [replace(each, p=p).answer for each, p in zip(verdicts, corrected, strict=True)]
    table = gaps(losses, groups, seed).rename({ORACLE: "virtual-best"})
    table.insert(0, "mean_cost", losses.mean().to_numpy() * (-1 if scenario.maximize else 1))
    shares = [solved.max(axis=1), solved[:, best], *(each["solved"] for each in picks.values())]
    table.insert(1, "solved", [each.mean() for each in shares])
    for column, values in (("p", corrected), ("verdict", answers)):
        table[column] = pd.Series([None, None, *values], table.index, dtype=object)
    return table.rename_axis("selector").reset_index()

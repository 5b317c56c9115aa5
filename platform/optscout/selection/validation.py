"""Cross-validation of a single pick, one independent fold at a time.

Under the nested protocol, a fold's picks depend on its training rows and its test rows' features,
and on nothing else. Under the paper's, a fold reports its picks at every grid point, and
`summarise` keeps the point that did best on the test folds.
"""

import json
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optscout.arrays import Floats, Ints
from optscout.errors import InputError, OptscoutError, unknown
from optscout.performance.portfolio import best_portfolio
from optscout.selection.dataset import Dataset
from optscout.selection.folds import FOLDS, deal
from optscout.selection.picking import Training, pick, trainer
from optscout.selection.scoring import ORACLE, SINGLE_BEST, single_best, summary_table
from optscout.selection.selector import Ranker, as_ranker
from optscout.selection.settings import SVR, Settings
from optscout.selection.svr import tuning
from optscout.selection.verdict import Verdict, judge

# Up to this many groups are left out one at a time. More are dealt into FOLDS folds.
MAX_FOLDS = 30


@dataclass(frozen=True, eq=False)
class Validation:
    """How a selector and its baselines did on held-out observations.

    "oracle" picks perfectly from the portfolio that the selector had in the same fold, and "random"
    picks blindly from it. "single-best" is the one algorithm with the least mean log cost on all
    observations. "shuffled-features" is the model, tuned afresh on training rows whose features
    were shuffled. "model-charged", under the nested protocol, also pays for its features.

    Attributes
    ----------
    summary : DataFrame
        A row per `selector`: median, geometric_mean, mean, maximum, gap_closed, gap_low, gap_high.
    observations : DataFrame
        A row per observation: function, instance, the model's pick, and each selector's cost.
    single_best : str
    chosen : dict
        The model's hyper-parameters; where folds differ, the most frequent.
    verdict : Verdict
        Of the last row of `summary`. Under the paper's protocol, its p-value is too low.
    choices : tuple of dict
        What each fold chose: hyper-parameters, and perhaps its "best_model" and its "features".
    """

    settings: Settings
    summary: pd.DataFrame
    observations: pd.DataFrame
    single_best: str
    chosen: dict[str, Any]
    verdict: Verdict
    choices: tuple[dict[str, Any], ...] = ()


def folds(dataset: Dataset, settings: Settings) -> list[str]:
    """The folds' names: a function's, an instance's such as "i3", or "fold-1" for several."""
    return list(dict.fromkeys(_fold_of(dataset, settings).tolist()))


def fit_fold(dataset: Dataset, settings: Settings, fold: str) -> dict[str, Any]:
    """Train without one fold, and pick for its observations.

    The result is plain JSON, the same on every call. Its "parameters" and "metrics" are for
    tracking. The rest is for `summarise`, with algorithms as columns of `dataset.costs`.
    """
    test = _fold_of(dataset, settings) == fold
    if not test.any():
        raise InputError(unknown("fold", fold, folds(dataset, settings)))
    portfolio = _portfolio(dataset.costs[~test if settings.protocol == "nested" else ...], settings)
    best = single_best(np.log(dataset.costs))  # For tracking alone: no pick depends on it.

    rng = np.random.default_rng([settings.seed, zlib.crc32(fold.encode())])
    data, queries = _training(dataset, settings, portfolio, ~test), dataset.features[test]
    picks, chosen = _fit(data, queries, settings)
    chosen = _named(chosen, dataset)
    control, _ = _fit(data._replace(features=rng.permutation(data.features)), queries, settings)
    # Every algorithm gets its share of the random picks, which steadies this baseline.
    blind = rng.permutation(np.resize(rng.permutation(portfolio), len(queries)))

    return {
        "parameters": {
            "model": ", ".join(settings.singly()) or settings.model,
            "protocol": settings.protocol,
            "holdout": settings.holdout,
            "fold": fold,
            "portfolio": ", ".join(dataset.algorithms[j] for j in portfolio),
            "single_best": dataset.algorithms[best],
            **chosen,
        },
        "metrics": _metrics(dataset.costs[test], portfolio[picks], portfolio, best),
        "chosen": chosen,
        "portfolio": portfolio.tolist(),
        "random": blind.tolist(),
        "model": _pack(portfolio[picks]),
        "shuffled-features": _pack(portfolio[control]),
    }


def summarise(
    dataset: Dataset, settings: Settings, fitted: Mapping[str, Mapping[str, Any]]
) -> Validation:
    """Join what `fit_fold` returned for each of `folds`, and score it."""
    fold_of, names = _fold_of(dataset, settings), folds(dataset, settings)
    if missing := [name for name in names if name not in fitted]:
        raise OptscoutError(f"these folds have not been fitted: {', '.join(missing)}")
    tests = [np.flatnonzero(fold_of == name) for name in names]
    results = [fitted[name] for name in names]

    logs = np.log(dataset.costs)
    best = single_best(logs)
    by_fold = [_candidates(logs[test], fit, best) for test, fit in zip(tests, results, strict=True)]
    rows, in_order = np.arange(len(fold_of)), np.argsort(np.concatenate(tests))
    picks, winners = {}, {}
    for selector in by_fold[0]:
        candidates = np.hstack([fold[selector] for fold in by_fold])[:, in_order]
        winners[selector] = _best_on_test(dataset.costs[rows, candidates])
        picks[selector] = candidates[winners[selector]]

    costs = pd.DataFrame({name: dataset.costs[rows, columns] for name, columns in picks.items()})
    if settings.protocol == "nested":
        costs["model-charged"] = costs["model"] + dataset.charge
    labels = pd.DataFrame(
        {
            "function": dataset.functions,
            "instance": dataset.instances,
            "pick": np.array(dataset.algorithms)[picks["model"]],
        }
    )
    if _tunes_on_test(settings):
        chosen = tuning.grid_point(winners["model"], settings.exponents)
    else:
        tally = Counter(json.dumps(fit["chosen"]) for fit in results)
        chosen = json.loads(tally.most_common(1)[0][0])
    paid = np.log(costs.iloc[:, -1].to_numpy())
    return Validation(
        settings,
        summary_table(costs, dataset.groups, settings.seed),
        labels.join(costs),
        dataset.algorithms[best],
        chosen,
        judge(paid, logs, dataset.groups, settings.seed, picks["model"]),
        tuple(fit["chosen"] for fit in results),
    )


def fit_final(dataset: Dataset, settings: Settings) -> tuple[Ranker, dict[str, Any]]:
    """The model to keep, trained as in a fold but on all observations, and what it chose."""
    portfolio = _portfolio(dataset.costs, settings)
    model = trainer(settings)(_training(dataset, settings, portfolio), settings)
    names = [dataset.algorithms[j] for j in portfolio]
    ranker = as_ranker(model, names, dataset.feature_names, dataset.features)
    return ranker, _named(getattr(model, "tuned_", {}), dataset)


def _named(chosen: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    if "features" not in chosen:
        return chosen
    return chosen | {"features": [dataset.feature_names[column] for column in chosen["features"]]}


def _training(dataset: Dataset, settings: Settings, portfolio: Ints, rows: Any = ...) -> Training:
    groups = _groups(dataset, settings)[rows]
    return Training(dataset.features[rows], dataset.costs[rows][:, portfolio], groups)


def _groups(dataset: Dataset, settings: Settings) -> NDArray[Any]:
    by_function = settings.holdout == "function"
    groups = dataset.groups if by_function else np.char.add("i", dataset.instances.astype(str))
    fewest, found = settings.fewest_groups, len(np.unique(groups))
    if found < fewest:
        raise InputError(
            f"holding out {settings.holdout}s needs at least {fewest} of them, not {found}"
        )
    return groups


def _fold_of(dataset: Dataset, settings: Settings) -> NDArray[Any]:
    groups = _groups(dataset, settings)
    if len(np.unique(groups)) <= MAX_FOLDS:
        return groups
    return np.char.add("fold-", (1 + deal(groups, FOLDS, settings.seed)).astype(str))


def _portfolio(costs: Floats, settings: Settings) -> Ints:
    if settings.portfolio_size is None or settings.portfolio_size >= costs.shape[1]:
        return np.arange(costs.shape[1])
    # A problem's samples all repeat its row of costs.
    return np.array(sorted(best_portfolio(np.unique(costs, axis=0), settings.portfolio_size)))


def _fit(data: Training, queries: Floats, settings: Settings) -> tuple[Ints, dict[str, Any]]:
    """Picks of shape (candidates, m), and the hyper-parameters if there is only one candidate."""
    if _tunes_on_test(settings):
        # The paper regresses log relERT itself. The estimator first divides by each row's least.
        grid = settings.exponents, settings.solver
        picks = tuning.grid_picks(data.features, data.losses, queries, *grid)
        return picks.reshape(-1, len(queries)), {}
    selector = trainer(settings)(data, settings)
    return pick(selector, queries)[None], getattr(selector, "tuned_", {})


def _tunes_on_test(settings: Settings) -> bool:
    return settings.protocol == "paper" and settings.model == SVR


def _metrics(costs: Floats, picks: Ints, portfolio: Ints, best: int) -> dict[str, float]:
    """Geometric mean costs on one test fold."""
    logs = np.log(costs)
    means = {
        "oracle": logs[:, portfolio].min(axis=1).mean(),
        "single_best": logs[:, best].mean(),
    }
    by_candidate = logs[np.arange(len(logs)), picks].mean(axis=1)
    means["model" if len(picks) == 1 else "best_grid_point"] = by_candidate.min()
    return {f"{name}_cost": float(np.exp(mean)) for name, mean in means.items()}


def _pack(picks: Ints) -> dict[str, Any]:
    """Most grid points pick alike, so each distinct row of picks is stored once."""
    rows, row_of = np.unique(picks, axis=0, return_inverse=True)
    return {"rows": rows.tolist(), "row_of": row_of.ravel().tolist()}


def _candidates(costs: Floats, fit: Mapping[str, Any], best: int) -> dict[str, Ints]:
    """Each selector's picks on one test fold, of shape (candidates, m)."""
    portfolio = np.array(fit["portfolio"])
    return {
        ORACLE: portfolio[costs[:, portfolio].argmin(axis=1)][None],
        SINGLE_BEST: np.full((1, len(costs)), best),
        "random": np.array([fit["random"]]),
        **{
            selector: np.array(fit[selector]["rows"])[fit[selector]["row_of"]]
            for selector in ("shuffled-features", "model")
        },
    }


def _best_on_test(costs: Floats) -> int:
    """The row with the least median, with ties going to the least geometric mean."""
    return int(np.lexsort((np.log(costs).mean(axis=1), np.median(costs, axis=1)))[0])

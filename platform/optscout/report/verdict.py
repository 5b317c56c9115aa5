"""A study's outcome in a few plain lines."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.report.rival import against_rival
from optscout.report.view import View
from optscout.report.words import (
    HOLDOUTS,
    charges_features,
    count,
    listing,
    number,
    percent,
    plain,
)
from optscout.study.results import Results, Validated

# Geometric means closer than this differ by rounding alone.
_TIE = 1e-9


def verdict(results: Results) -> list[str]:
    """Say whether the selector beats the single best solver, or else which optimizer is best.

    The first line is the answer. It is "Yes" only under nested tuning on unseen functions, and
    only if the interval for the gap closed lies above zero.

    Returns
    -------
    list of str
        Plain text, in which the user's names appear unescaped.
    """
    view = View(results)
    if view.costs is None:
        return [
            f"No optimizer reached the target {plain(results.target)} on any problem, so there "
            "are no relative costs and no selector.",
            "Raise the budgets or loosen the target.",
        ]
    lines = [*_selector(view, view.validations[0]), *_rival(view)] if view.validations else []
    lines += _optimizers(view)
    if view.costs.left_out:
        lines.append(
            f"No optimizer solved {len(view.costs.left_out):,} of the {len(view.problems):,} "
            f"problems; every {view.cost_name} figure leaves those out."
        )
    return lines


def _selector(view: View, headline: Validated) -> Iterator[str]:
    validation = headline.validation
    settings = validation.settings
    summary = validation.summary.set_index("selector")
    charged = charges_features(headline)
    row = summary.loc["model-charged" if charged else "model"].to_dict()
    means = summary["geometric_mean"].to_dict()
    ratio = row["geometric_mean"] / means["single-best"]

    if row["gap_low"] > 0:
        answer, outcome = "Yes", "beats"
    elif ratio < 1 - _TIE:
        answer, outcome = "Not shown", "is ahead, but within chance, of"
    else:
        answer, outcome = "No", "does not beat"
    finding = (
        f"{HOLDOUTS[settings.holdout]} the selector {outcome} the single best solver "
        f"({validation.single_best})"
    )
    if settings.protocol == "paper":
        yield (
            "No fair test was run: the paper's protocol tunes on the test folds and takes "
            "features as free, which flatters the selector."
        )
        yield f"Under that protocol, on {finding}."
    elif settings.holdout == "instance":
        yield "Unseen functions were not tested: holding out instances measures recognition only."
        yield f"On {finding}."
    else:
        yield f"{answer}: on {finding}."

    yield (
        f"With features {'charged' if charged else 'not charged'}, it costs {number(ratio, 3)} "
        f"times as much: geometric-mean {view.cost_name} {number(row['geometric_mean'], 3)} "
        f"against {number(means['single-best'], 3)}, where a perfect choice has "
        f"{number(means['oracle'], 3)}."
    )
    if not math.isfinite(row["gap_closed"]):
        yield "The single best solver is as good as a perfect choice, so there is no gap to close."
        return
    n = validation.observations["function"].nunique()
    free = summary.loc["model"].to_dict()
    yield (
        f"It closes {percent(row['gap_closed'])} of that gap ({_interval(row)}, over "
        f"{count(n, 'function')})."
        + (
            f" With features free it would close {percent(free['gap_closed'])} ({_interval(free)})."
            if charged
            else ""
        )
    )

    # When two optimizers nearly tie, holding a function out tips the choice to the one that is
    # worse on it. A selector can beat that baseline and still lose to either optimizer alone.
    dataset = headline.dataset
    alone = pd.Series(np.exp(np.log(dataset.costs).mean(axis=0)), dataset.algorithms)
    if ratio < 1 - _TIE and alone.min() <= row["geometric_mean"]:
        yield (
            "The single best solver was chosen without the held-out data. In hindsight, always "
            f"running {alone.idxmin()} ({number(alone.min(), 3)}) does as well as the selector "
            "or better."
        )


def _interval(row: dict[object, float]) -> str:
    low, high = row["gap_low"], row["gap_high"]
    if math.isnan(low) or math.isnan(high):
        return "no interval"
    zero = ", which includes zero" if low <= 0 <= high else ""
    return f"95% interval {percent(low)} to {percent(high)}{zero}"


def _rival(view: View) -> Iterator[str]:
    rival = against_rival(view)
    if not rival.empty:
        row = rival.iloc[int(charges_features(view.validations[0]))]
        yield (
            f"Against a perfect choice among {listing(view.results.rival_oracle)}, the selector "
            f"costs {number(row['ratio'], 3)} times as much (95% interval "
            f"{number(row['low'], 3)} to {number(row['high'], 3)})."
        )


def _optimizers(view: View) -> Iterator[str]:
    summary = view.summary
    names, means = list(summary.index), summary["geometric_mean"].tolist()
    solves = (
        f"reaches the target {plain(view.results.target)} on {summary['solved'].iloc[0]:,} of "
        f"{count(len(view.problems), 'problem')}"
    )
    if len(names) == 1:
        yield f"{names[0]} {solves}. There is no other optimizer to compare it with."
        return
    tied = [name for name, mean in zip(names, means, strict=True) if mean < means[0] * (1 + _TIE)]
    if len(tied) > 1:
        lead = f"{listing(tied)} tie for the lowest geometric-mean {view.cost_name}"
        yield f"{lead}, {number(means[0], 3)}."
    else:
        yield (
            f"Of {len(names)} optimizers, {names[0]} has the lowest geometric-mean "
            f"{view.cost_name} ({number(means[0], 3)}; next is {names[1]} with "
            f"{number(means[1], 3)}) and {solves}."
        )
    if not view.validations and means[0] > 1 + _TIE:
        yield (
            f"Picking the best optimizer for each problem would be {number(means[0], 3)} times "
            "cheaper. No selector was trained."
        )

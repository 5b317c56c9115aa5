"""A study's outcome in a few plain lines."""

import math
from collections.abc import Iterator
from typing import Any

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
from optscout.selection.settings import Settings
from optscout.study.results import Results, Validated

# Geometric means closer than this differ by rounding alone.
_TIE = 1e-9
# With fewer, a selector no better than its baseline wins on all of them more than 2.5% of the
# time, and no bootstrap interval can show that.
_FEWEST_FUNCTIONS = 6


def verdict(results: Results) -> list[str]:
    """Say whether the selector beats the single best solver, or else which optimizer is best.

    The first line is the answer. It is "Yes" only under nested tuning on unseen functions, and
    only if the interval for the gap closed lies above zero, at least six functions were tested,
    and no single optimizer did as well in hindsight.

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
    lines += _optimizers(view, view.costs.relative)
    if view.costs.left_out:
        lines.append(
            f"No optimizer solved {len(view.costs.left_out):,} of the {len(view.problems):,} "
            f"problems; every {view.cost_name} figure leaves those out."
        )
    return lines


def _selector(view: View, headline: Validated) -> Iterator[str]:
    validation, dataset = headline.validation, headline.dataset
    summary = validation.summary.set_index("selector")
    charged = charges_features(headline)
    row = summary.loc["model-charged" if charged else "model"].to_dict()
    means = summary["geometric_mean"].to_dict()
    ratio = row["geometric_mean"] / means["single-best"]
    n = validation.observations["function"].nunique()
    # When two optimizers nearly tie, holding a function out tips the choice to the one that is
    # worse on it. A selector can beat that baseline and still lose to either optimizer alone.
    alone = pd.Series(np.exp(np.log(dataset.costs).mean(axis=0)), dataset.algorithms)
    hindsight = row["geometric_mean"] / alone.min()

    rival = f"the single best solver ({validation.single_best})"
    if ratio > 1 - _TIE:
        answer, outcome = "No", f"does not beat {rival}"
    elif hindsight > 1 - _TIE:
        answer, outcome = "No", f"does not beat always running {alone.idxmin()}"
    elif not row["gap_low"] > 0:
        answer, outcome = "Not shown", f"is ahead of {rival}, but that may be chance"
    elif n < _FEWEST_FUNCTIONS:
        answer, outcome = "Not shown", f"is ahead of {rival}, but {n} functions are too few to tell"
    else:
        answer, outcome = "Yes", f"beats {rival}"
    yield from _answer(validation.settings, answer, outcome)

    yield (
        f"With features {'charged' if charged else 'not charged'}, it costs {number(ratio, 3)} "
        f"times as much as the single best solver: geometric-mean {view.cost_name} "
        f"{number(row['geometric_mean'], 3)} against {number(means['single-best'], 3)}, where a "
        f"perfect choice has {number(means['oracle'], 3)}."
    )
    if math.isfinite(row["gap_closed"]):
        line = f"Over {count(n, 'function')}, the share of that gap closed is {_gap(row)}."
        free = f" With features free it is {_gap(summary.loc['model'].to_dict())}."
        yield line + (free if charged else "")
    else:
        yield "A perfect choice does not beat the single best solver, so there is no gap to close."
    if means["single-best"] > alone.min() * (1 + _TIE):
        yield (
            "The single best solver was chosen fold by fold. Against the best optimizer in "
            f"hindsight ({alone.idxmin()}), the selector costs {number(hindsight, 3)} times as much."
        )


def _answer(settings: Settings, answer: str, outcome: str) -> Iterator[str]:
    finding = f"{HOLDOUTS[settings.holdout]} the selector {outcome}."
    if settings.protocol == "paper":
        yield (
            "No fair test was run: the paper's protocol tunes on the test folds and takes "
            "features as free, which flatters the selector."
        )
        yield f"Under that protocol, on {finding}"
    elif settings.holdout == "instance":
        yield "Unseen functions were not tested: holding out instances measures recognition only."
        yield f"On {finding}"
    else:
        yield f"{answer}: on {finding}"


def _gap(row: dict[Any, float]) -> str:
    low, high = row["gap_low"], row["gap_high"]
    zero = ", which includes zero" if low <= 0 <= high else ""
    return f"{percent(row['gap_closed'])} (95% interval {percent(low)} to {percent(high)}{zero})"


def _rival(view: View) -> Iterator[str]:
    rival = against_rival(view)
    if not rival.empty:
        row = rival.iloc[int(charges_features(view.validations[0]))]
        yield (
            f"Against a perfect choice among {listing(view.results.rival_oracle)}, the selector "
            f"costs {number(row['ratio'], 3)} times as much (95% interval "
            f"{number(row['low'], 3)} to {number(row['high'], 3)})."
        )


def _optimizers(view: View, relative: pd.DataFrame) -> Iterator[str]:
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
        yield (
            f"{listing(tied)} tie for the lowest geometric-mean {view.cost_name}, "
            f"{number(means[0], 3)}."
        )
    else:
        yield (
            f"Of {len(names)} optimizers, {names[0]} has the lowest geometric-mean "
            f"{view.cost_name} ({number(means[0], 3)}; next is {names[1]} with "
            f"{number(means[1], 3)}) and {solves}."
        )
    if view.validations:
        return
    lead = relative[names[1]] - relative[names[0]]
    yield (
        f"{names[0]} is cheaper than {names[1]} on {count((lead > 0).sum(), 'problem')} and "
        f"dearer on {(lead < 0).sum():,}."
    )
    if means[0] > 1 + _TIE:
        yield (
            f"Picking the best optimizer for each problem would be {number(means[0], 3)} times "
            "cheaper. No selector was trained."
        )

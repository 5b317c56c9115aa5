"""A study's outcome in a few plain lines."""

import math
from collections.abc import Iterator

from optscout.report import plan, selector_choices, tuning, winner
from optscout.report.rival import against_rival
from optscout.report.view import View
from optscout.report.words import (
    HOLDOUTS,
    charges_features,
    count,
    interval,
    listing,
    number,
    outcome,
    percent,
)
from optscout.selection.scoring import ORACLE, SINGLE_BEST, ratios
from optscout.selection.settings import Settings
from optscout.selection.verdict import Verdict
from optscout.study.findings import Findings


def verdict(results: Findings) -> list[str]:
    """Say whether the selector beats the single best solver, and then which optimizer is best.

    An answer is "Yes" only if no test problem had a say in training, and the lead passes the tests
    of `selection.verdict`.

    Returns
    -------
    list of str
        Plain text, in which the user's names appear unescaped.
    """
    view = View(results)
    compared = view.algorithms or not results.recorded
    answers = [*tuning.lines(view), *selector_lines(view)]
    return [*answers, *(winner.lines(view) if compared else ())]


def selector_lines(view: View) -> list[str]:
    """Whether a selector helps, if the study has one."""
    return [*view.results.recorded, *plan.lines(view)] or [*_selector(view), *_rival(view)]


def _selector(view: View) -> Iterator[str]:
    if not view.validations:
        return
    headline = view.validations[0]
    validation, charged = headline.validation, charges_features(headline)
    settings, observed = validation.settings, validation.observations
    yield from _answer(settings, validation.verdict, validation.single_best)

    judged, rival = "model-charged" if charged else "model", observed[SINGLE_BEST].to_numpy()
    columns = observed[list(dict.fromkeys([judged, "model", ORACLE]))]
    over = ratios(columns, rival, headline.dataset.groups, settings.seed).to_dict("index")
    several = len({each.feature_set for each in view.validations}) > 1
    features = f'its features (the set "{headline.feature_set}")' if several else "its features"
    free = f"or {number(over['model']['ratio'], 3)} times if {features} were free"
    yield (
        f"It costs {number(over[judged]['ratio'], 3)} times as much as that solver (95% interval "
        f"{interval(over[judged]['low'], over[judged]['high'])}, "
        f"{count(validation.verdict.groups, 'function')}), "
        f"{free if charged else f'not counting {features}'}."
    )
    share = validation.summary.set_index("selector")["gap_closed"][judged]
    if math.isfinite(share):
        effect = "closes {} of the gap" if share >= 0 else "widens the gap by {}"
        yield (
            f"A perfect choice would cost {number(over[ORACLE]['ratio'], 3)} times as much, so "
            f"the selector {effect.format(percent(abs(share)))}."
        )
    else:
        yield "A perfect choice does not beat the single best solver, so there is no gap to close."
    yield from selector_choices.lines(headline)


def _answer(settings: Settings, found: Verdict, single_best: str) -> Iterator[str]:
    finding = f"{HOLDOUTS[settings.holdout]} the selector {outcome(found, single_best)}."
    if settings.protocol == "paper":
        yield (
            "No fair test was run: the paper's protocol tunes on the test folds and takes "
            "features as free, which flatters the selector."
        )
        # Tuning on the test folds voids the p-value.
        lead = "is ahead of" if found.ahead else "does not beat"
        yield (
            f"Under that protocol, on {HOLDOUTS[settings.holdout]} the selector {lead} the single "
            f"best solver ({single_best})."
        )
    elif settings.holdout == "instance":
        yield "Unseen functions were not tested: holding out instances measures recognition only."
        yield f"On {finding}"
    else:
        yield f"{found.answer}: on {finding}"


def _rival(view: View) -> Iterator[str]:
    rival = against_rival(view)
    if not rival.empty:
        row = rival.iloc[int(charges_features(view.validations[0]))]
        yield (
            f"Against a perfect choice among {listing(view.results.rival_oracle)}, the selector "
            f"costs {number(row['ratio'], 3)} times as much (95% interval "
            f"{interval(row['low'], row['high'])})."
        )

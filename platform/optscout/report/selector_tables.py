"""Tables that set the selector against its baselines."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from optscout.report.relative_costs import STATISTICS
from optscout.report.rival import against_rival
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import (
    ABSENT,
    HOLDOUTS,
    SELECTORS,
    charges_features,
    count,
    gap_interval,
    interval,
    listing,
    number,
    percent,
    validation_name,
)
from optscout.study.findings import Validated

_SYMBOLS = {"log2_lambda": "log2 λ", "log2_sigma": "log2 σ"}
_ONLY_FOR_THE_PAPER = (
    " The paper's protocol tunes on the test folds. Its rows serve only to compare with Tables 4 "
    "(instances) and 5 (functions) of Bischl et al. (2012)."
)
_CAVEATS = {
    "nested": "The selector made every choice on the training folds.",
    "paper": "The paper's protocol: the grid point was picked on the test folds and features are "
    "free, so these figures flatter the selector.",
    "function": "",
    "instance": " Each function was seen in training, so this measures recognition only.",
}


def validation_tables(view: View) -> Iterator[Table]:
    """For each validation, the selector beside every baseline."""
    for place, validated in enumerate(view.validations, start=1):
        validation = validated.validation
        settings, observed = validation.settings, validation.observations
        summary = _summary(validated)
        details = {
            "single-best": validation.single_best,
            "model": ", ".join(
                f"{_SYMBOLS.get(name, name)} = {value}".replace("= -", "= −")
                for name, value in validation.chosen.items()
                if not settings.models and name != "features"
            ),
        }
        rows = [
            [
                Cell(SELECTORS[name], details.get(name, ""), strong=name == list(summary)[-1]),
                *(Cell(number(row[column])) for column in STATISTICS),
                gap_cell(row, with_interval=name not in ("oracle", "single-best")),
            ]
            for name, row in summary.items()
        ]
        yield Table(
            f"selector-{place}-{settings.holdout}-{settings.protocol}",
            validation_name(validated),
            f"The {view.cost_name} on {count(len(observed), 'held-out sample')} of "
            f"{count(observed['function'].nunique(), 'function')}. "
            "Below each gap is its 95% bootstrap interval over functions. Shuffled features show "
            f"what chance gives. {_CAVEATS[settings.protocol]}{_CAVEATS[settings.holdout]}",
            ["Choice", *STATISTICS.values(), "Gap closed"],
            rows,
            validation.summary,
        )


def overview_table(view: View) -> Iterator[Table]:
    """All validations side by side, as in the paper's Tables 4 and 5."""
    if len(view.validations) < 2:
        return
    rows, frames = [], []
    for validated in view.validations:
        settings, summary = validated.validation.settings, _summary(validated)
        free, charged = summary["model"], summary.get("model-charged")
        rows.append(
            [
                Cell(HOLDOUTS[settings.holdout].capitalize()),
                Cell("Nested") if settings.protocol == "nested" else Cell("Paper's", "optimistic"),
                Cell(validated.feature_set),
                *(Cell(number(free[column])) for column in ("median", "maximum", "geometric_mean")),
                gap_cell(free),
                gap_cell(charged) if charged else Cell(ABSENT),
            ]
        )
        frames.append(
            validated.validation.summary.assign(
                holdout=settings.holdout,
                protocol=settings.protocol,
                features=validated.feature_set,
                model=", ".join(settings.singly()) or settings.model,
            )
        )
    data = pd.concat(frames, ignore_index=True)
    yield Table(
        "selector-overview",
        "Every validation",
        f"The selector's {view.cost_name} with features free, and the gap that it closes without "
        "and with their cost."
        + (_ONLY_FOR_THE_PAPER if (data["protocol"] == "paper").any() else ""),
        [
            *("Tested on", "Protocol", "Features", "Median", "Maximum", "Geometric mean"),
            *("Gap closed, free", "Gap closed, charged"),
        ],
        rows,
        data,
        labels=3,
    )


def rival_table(view: View) -> Iterator[Table]:
    """The selector against the oracle that the study names as its rival."""
    data = against_rival(view)
    if data.empty:
        return
    rival = data.iloc[0]
    rows = [
        [
            Cell(row["validation"], SELECTORS[row["selector"]]),
            Cell(number(row["median"]), strong=row["median"] < row["rival_median"]),
            Cell(number(row["geometric_mean"]), strong=row["ratio"] < 1),
            Cell(number(row["ratio"], 3), interval(row["low"], row["high"])),
        ]
        for row in data.to_dict("records")
    ]
    figures = (Cell(number(rival[f"rival_{name}"])) for name in ("median", "geometric_mean"))
    yield Table(
        "selector-rival",
        f"Against a perfect choice among {listing(view.results.rival_oracle)}",
        f"Bold {view.cost_name} figures are lower than the rival oracle's. The ratio is that of "
        "the geometric means, with a 95% bootstrap interval over functions; below 1, the selector "
        "is cheaper.",
        ["Choice", "Median", "Geometric mean", "Ratio to the rival"],
        [[Cell("The rival oracle"), *figures, Cell(ABSENT)], *rows],
        data,
    )


def _summary(validated: Validated) -> dict[str, dict[Any, Any]]:
    """The rows to show, by selector. A charge of nothing would only repeat the row above."""
    rows = {row["selector"]: row for row in validated.validation.summary.to_dict("records")}
    if not charges_features(validated):
        rows.pop("model-charged", None)
    return {name: rows[name] for name in SELECTORS if name in rows}


def gap_cell(row: dict[Any, Any], with_interval: bool = True) -> Cell:
    shown = with_interval and not math.isnan(row["gap_low"])
    return Cell(percent(row["gap_closed"]), gap_interval(row) if shown else "")

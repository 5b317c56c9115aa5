"""How the verdict, the tables and the figures name things and write numbers."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from optscout.problems.suites import SUITES, kin
from optscout.selection.settings import SVR
from optscout.selection.verdict import FEWEST_GROUPS, Verdict
from optscout.study.findings import Validated

COST = {
    "ert": "ERT",
    "sp1": "SP1",
    "ecdf-area": "Geometric-mean runtime",
    "fixed-budget": "Error at the budget",
}
COST_IN_WORDS = {
    "ert": "the expected number of evaluations to reach the target (ERT)",
    "sp1": "the expected number of evaluations to reach the target (SP1)",
    "ecdf-area": "the typical number of evaluations to reach a target",
    "fixed-budget": "the distance from the optimal value at a fixed budget",
}
RELATIVE_COST = {
    "ert": "relERT",
    "sp1": "relative SP1",
    "ecdf-area": "relative runtime",
    "fixed-budget": "relative error",
}
SELECTORS = {
    "oracle": "Oracle",
    "single-best": "Single best solver",
    "random": "Random pick",
    "shuffled-features": "Selector on shuffled features",
    "model": "Selector, features free",
    "model-charged": "Selector, features charged",
}
HOLDOUTS = {"function": "unseen functions", "instance": "new instances of known functions"}
PROTOCOLS = {"nested": "nested tuning", "paper": "paper's protocol"}

_BBOB = (
    "Sphere; Ellipsoid separable; Rastrigin separable; Büche-Rastrigin; Linear slope; "
    "Attractive sector; Step ellipsoid; Rosenbrock; Rosenbrock rotated; Ellipsoid; Discus; "
    "Bent cigar; Sharp ridge; Different powers; Rastrigin; Weierstrass; Schaffer F7; "
    "Schaffer F7 ill-conditioned; Griewank-Rosenbrock; Schwefel; Gallagher 101 peaks; "
    "Gallagher 21 peaks; Katsuura; Lunacek bi-Rastrigin"
)
_BBOB_NAMES = {f"bbob/{number}": name for number, name in enumerate(_BBOB.split("; "), 1)}

ABSENT = "–"


def number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only for extreme values."""
    if math.isnan(value):
        return ABSENT
    if math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif value and not 1e-3 <= abs(value) < 1e7:
        mantissa, exponent = f"{value:.{min(digits, 2)}e}".split("e")
        return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    else:
        magnitude = int(f"{value:.{digits - 1}e}".split("e")[1])
        text = f"{value:,.{max(0, digits - 1 - magnitude)}f}"
    return text.replace("-", "−")


def plain(value: float) -> str:
    """A setting, such as a target or a budget, without trailing zeros."""
    return f"{value:,.10g}".replace("e-0", "e-")


def percent(share: float) -> str:
    """A share as a whole percentage."""
    if not math.isfinite(share):
        return number(share)
    return f"{round(100 * share):,}%".replace("-", "−")


def count(n: int, noun: str) -> str:
    """A number with its noun, in the singular or the plural."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names as in "a, b and c", cut short after `most` names."""
    items = list(names)
    if len(items) > most + 1:
        items[most:] = [f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def function_name(function: str, suite: str = "") -> str:
    """Numbered functions are "f1", and with a suite that is made from BBOB, "f1 Sphere"."""
    if not function.isdigit():
        return function
    is_bbob = suite.startswith(("bbob", "sbox")) and suite in SUITES
    family = kin(suite, function)[0] if is_bbob and function in SUITES[suite].functions else ""
    return f"f{function} {_BBOB_NAMES.get(family, '')}".strip()


def validation_name(validated: Validated) -> str:
    """What was held out, how tuning was done, and on which features."""
    settings = validated.validation.settings
    model = "" if settings.model == SVR else f", {settings.model.rpartition(':')[2]}"
    if settings.models:
        model = f", best of {len(settings.models)} models"
    return (
        f"{HOLDOUTS[settings.holdout].capitalize()}, {PROTOCOLS[settings.protocol]}, "
        f"{validated.feature_set} features{model}"
    )


def charges_features(validated: Validated) -> bool:
    """Whether the validation has figures that include the evaluations spent on features."""
    has_row = "model-charged" in validated.validation.observations
    return has_row and bool(validated.dataset.charge.any())


def interval(low: float, high: float) -> str:
    """The ends of a ratio's interval."""
    return f"{number(low, 3)} to {number(high, 3)}"


def gap_interval(row: Mapping[Any, float]) -> str:
    return f"{percent(row['gap_low'])} to {percent(row['gap_high'])}"


def outcome(verdict: Verdict, single_best: str) -> str:
    """What follows "the selector" in a headline."""
    rival = f"the single best solver ({single_best})"
    p = "p < 0.001" if verdict.p < 0.001 else f"p = {number(verdict.p, 2)}"
    if verdict.answer == "No":
        return f"does not beat {rival}"
    if verdict.answer == "Yes":
        return f"beats {rival}, {p}"
    if verdict.groups < FEWEST_GROUPS:
        return (
            f"is ahead of {rival}, but {count(verdict.groups, 'function')} cannot rule out chance"
        )
    return f"is ahead of {rival}, but that may be chance ({p})"

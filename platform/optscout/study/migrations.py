"""Studies of earlier releases, as today's."""

from collections.abc import Iterable, Mapping
from typing import Any

from optscout.errors import InputError

# The tables of selectors that are no longer trained, with their defaults.
_RETIRED: dict[str, dict[str, Any]] = {
    "scout": {
        "tests": [],
        "groups": ["progress", "separability", "roughness", "small-sample", "large-sample"],
        "turns": [3, 12, 32, 64, 128, 256, 512, 1024],
        "folds": 5,
        "inner_folds": 2,
        "population": 8,
        "generations": 4,
        "ablation": False,
    },
    "switching": {"tests": [], "seeds": 4, "folds": 5},
}


def study_file(table: dict[str, Any]) -> dict[str, Any]:
    """A study that is about to be run. A [scout] becomes a [selector] with its tests and probes."""
    spelled = {key.strip().lower(): key for key in table}
    if "switching" in spelled:
        raise InputError(
            "switching: auto no longer consults a trained forest. List optimizers, replace this "
            "table by [selector], and run the result with minimize(method=results.selector)"
        )
    if "scout" not in spelled:
        return table
    table = dict(table)
    if not isinstance(given := table.pop(spelled["scout"]), dict) or "selector" in spelled:
        raise InputError("scout: this table is now [selector]; keep that one alone")
    scout = {key.strip().lower().replace("-", "_"): value for key, value in given.items()}
    # Its other keys belonged to its search. Unknown ones pass on, to be refused by name.
    selector = {k: v for k, v in scout.items() if k == "tests" or k not in _RETIRED["scout"]}
    if "groups" in scout:
        named = str(scout["groups"]).lower()
        selector["probes"] = [name for name in ("separability", "roughness") if name in named]
    return table | {"selector": selector}


def stored_study(table: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A recorded study, and what its fingerprint knows of its retired tables.

    A record spells out every key, so one that held the default of its day gets today's.
    """
    study = {key: value for key, value in table.items() if key not in _RETIRED}
    if "plan" not in (selector := study.get("selector") or {}) and selector:
        study["selector"] = {
            k: v for k, v in selector.items() if (k, v) != ("model", "one-sided-svr")
        }
    if "plan" not in selector:
        held = study.get("validation", {}).items()
        study["validation"] = {k: v for k, v in held if (k, v) != ("holdouts", ["function"])}
    retired = {
        name: {key: value for key, value in table[name].items() if value != defaults[key]}
        for name, defaults in _RETIRED.items()
        if table.get(name)
    }
    return study, retired


def recorded_verdict(lines: Iterable[str]) -> tuple[str, ...]:
    """Those lines of an outcome that speak of a retired table's selector."""
    return tuple(line for line in lines if line.startswith(("Yes:", "No:", "Not shown:", "On ")))


def holds_out_families(revisions: Mapping[str, str]) -> bool:
    """The first revision of fits held out functions, and its folds are known only so."""
    return revisions.get("selector", "").partition("+")[0] != "1"

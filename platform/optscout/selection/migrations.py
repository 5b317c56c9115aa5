"""The headers of formats 1 and 2, as today's. Their arrays are read as they are."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from optscout.features.catalog import BLOCKS
from optscout.features.design import DEFAULT_DESIGN
from optscout.selection.probes import FARED, PROGRESS, Step

_DOUBT = 0.15
_SAMPLED = ("ela_distr", "ela_meta", "nbc", "disp")
# A scout's probes, each with the evaluations per dimension that it waited for.
_PROBES = {
    Step("separability"): 1,
    Step("roughness"): 16,
    Step("small-sample", 10, _SAMPLED, prefix="small-sample."): 64,
    Step("large-sample", 50, _SAMPLED, prefix="large-sample."): 256,
}


def file_in(workspace: Path, name: str) -> Path:
    """A workspace's selector. A scout's study left its plan under another name."""
    scout, usual = workspace / "scout.npz", workspace / name
    if not scout.exists():
        return usual
    from optscout.selection.storage import load_selector

    return usual if usual.exists() and "plan" in load_selector(usual).notes else scout


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    plan = _scout(header) if header.get("kind") == "scout" else _one_pick(header)
    members: dict[str, Any] = {  # The optimizer `schedule` is gone.
        label: ("auto", {}) if member[0] == "schedule" else member
        for label, member in plan["members"].items()
    }
    return plan | {"members": members, "notes": header["notes"]}


def _one_pick(header: dict[str, Any]) -> dict[str, Any]:
    """It kept its optimizers' labels alone, which are their names unless a study said otherwise."""
    notes, algorithms, steps = header["notes"], header["algorithms"], []
    if "groups" in notes:
        design = notes.get("design", DEFAULT_DESIGN), notes.get("blocks", BLOCKS)
        sizes = notes.get("points_per_dimension", 50)
        points = max(sizes) if isinstance(sizes, list) else sizes
        steps = [Step("sample", points, notes["groups"], *design)]
    return {
        "turns": [_turn(None, steps, 0)],
        "algorithms": algorithms,
        "rankers": [{"kind": "svr", "prefix": "", "doubt": 0, "safe": 0} | header],
        "members": {name: (name, {}) for name in algorithms if steps},
    }


def _scout(header: dict[str, Any]) -> dict[str, Any]:
    """Before each of its turns, a forest of its own ranked the optimizers."""
    design, optimizers = header["design"], header["design"]["optimizers"]
    ends = design["turns"] if design["second_choice"] else design["turns"][: design["presolver"]]
    watched = optimizers if PROGRESS in design["groups"] else ()
    free = ["dimension", *(f"{PROGRESS}.{name}.{what}" for name in watched for what in FARED)]
    waiting = [step for step in _PROBES if step.name in design["groups"]]
    turns, rankers = [], []
    for i, (start, end) in enumerate(zip([0, *ends], [*ends, None], strict=True)):
        due = [s for s in waiting if _PROBES[s] <= start or not (end and design["presolver"])]
        waiting = [step for step in waiting if step not in due]
        paid = set(design["groups"]) - {step.name for step in waiting}
        probed = [name for name in header["probe_features"] if name.partition(".")[0] in paid]
        turns.append(_turn(end and end - start, due, i))
        rankers.append(
            {"kind": "forest", "prefix": f"{i}.", "algorithms": optimizers}
            | {"feature_names": free + probed, "doubt": _DOUBT * design["fallback"]}
            | {"safe": header["single_best"]}
        )
    members = {label: header["notes"]["optimizers"][label] for label in optimizers}
    return {"turns": turns, "algorithms": optimizers, "rankers": rankers, "members": members}


def _turn(length: float | None, steps: list[Step], ranker: int) -> dict[str, Any]:
    return {"length": length, "steps": list(map(asdict, steps)), "ranker": ranker}

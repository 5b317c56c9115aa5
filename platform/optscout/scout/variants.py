"""The designs that a scout is compared with."""

from dataclasses import replace

from optscout.scout.design import PROBES, PROGRESS, SCHEDULE, Design

RULES, SHUFFLED, WHOLE, ADVISOR = "rules", "shuffled features", "everything on", "advisor"


def controls(whole: Design) -> dict[str, Design]:
    """Those that every study trains."""
    return {
        SCHEDULE: replace(whole, model="schedule", groups=(), fallback=False),
        RULES: replace(whole, model="rules", fallback=False),
        SHUFFLED: replace(whole, model="shuffled"),
    }


def ablations(whole: Design, functions: int) -> dict[str, Design]:
    """`whole`, then with one thing taken away, then two simpler kinds of selector."""
    probes = tuple(group for group in whole.groups if group in PROBES)
    fewer = {f"{n} functions": replace(whole, functions=n) for n in (24, 100, 300) if n < functions}
    return {
        WHOLE: whole,
        **fewer,
        "no probes": replace(whole, groups=tuple(set(whole.groups) & {PROGRESS})),
        "no progress features": replace(whole, groups=probes),
        "no pre-solver": replace(whole, presolver=False),
        "no fall-back": replace(whole, fallback=False),
        "no second choice": replace(whole, second_choice=False),
        "sample, then one pick": replace(
            whole, groups=("small-sample",), presolver=False, second_choice=False
        ),
        "pre-solver, probes, two picks": replace(
            whole, groups=("separability", "roughness"), turns=(32, 256)
        ),
    }

"""The commands that read a table of evaluated points."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optscout.errors import InputError
from optscout_jobs.output import AsJson, print_json, print_rows

if TYPE_CHECKING:
    from optscout.selection.selector import Selector

log = logging.getLogger(__name__)

Sample = Annotated[Path, typer.Argument(help="A table: x columns, then y.")]
XColumns = Annotated[
    list[str] | None,
    typer.Option("--x", metavar="NAME,...", help="The coordinates' columns, or a pattern: 'p_*'."),
]
YColumn = Annotated[str | None, typer.Option("--y", metavar="NAME", help="The values' column.")]
Maximize = Annotated[bool, typer.Option("--maximize", help="Higher values are better.")]


def features(
    sample: Sample,
    x: XColumns = None,
    y: YColumn = None,
    maximize: Maximize = False,
    groups: Annotated[
        str | None, typer.Option(metavar="G,...", help="[default: the seven cheap ones]")
    ] = None,
    normalize: Annotated[
        bool, typer.Option("--normalize", help="Scale y and the box first, as selectors expect.")
    ] = False,
    drop_nonfinite: Annotated[
        bool, typer.Option("--drop-nonfinite", help="Leave out rows whose y is NaN or infinite.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For ela_level's folds.")] = 0,
    blocks: Annotated[int, typer.Option(min=1, help="Cells per coordinate, for cell mapping.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Compute landscape features of a sample."""
    from optscout.features.catalog import CHEAP
    from optscout.features.compute import compute_features
    from optscout.formats.samples import read_sample

    names = CHEAP if groups is None else groups.lower().replace(",", " ").split()
    found = compute_features(
        *read_sample(sample, x or (), y, maximize),
        groups=names,
        seed=seed,
        blocks=blocks,
        normalize=normalize,
        drop_nonfinite=drop_nonfinite,
    )
    if found.dropped:
        log.warning("left out %d rows whose y is not finite", found.dropped)
    undefined = defaultdict(list)
    for name, reason in found.reasons.items():
        undefined[reason].append(name)
    for reason, affected in undefined.items():
        log.warning("undefined, since %s: %s", reason, ", ".join(affected))
    if as_json:
        print_json(found)
    else:
        print_rows([{"feature": name, "value": value} for name, value in found.items()], as_json)


def recommend(
    table: Annotated[
        Path, typer.Argument(help="Features by instance, an ASlib folder, or a sample of points.")
    ],
    x: XColumns = None,
    y: YColumn = None,
    maximize: Maximize = False,
    selector: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A saved selector, or its workspace."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give each instance in a table its schedule, or rank optimizers for a sample."""
    from optscout.formats.samples import read_sample
    from optscout.selection import recommendation
    from optscout.selection.storage import load_selector

    if selector is None:
        raise InputError(
            "recommend needs --selector, since none ships any more: save one with `optscout "
            "evaluate --save` or a study's [selector], or give the sample to minimize(data=...)"
        )
    loaded = load_selector(selector)
    if "scenario" in loaded.notes:
        _schedules(table, loaded, as_json)
        return
    if not loaded.notes.get("groups") and Path(selector, "selector.npz").is_file():
        loaded = load_selector(Path(selector, "selector.npz"))  # Beside an earlier release's plan.
    found = recommendation.recommend(*read_sample(table, x or (), y, maximize), loaded)
    for warning in found.warnings:
        log.warning("%s", warning)
    ranking = [{"optimizer": name, "predicted_cost": cost} for name, cost in found.costs.items()]
    nearest = [neighbour._asdict() for neighbour in found.nearest]
    if as_json:
        print_json({"ranking": ranking, "nearest": nearest, "warnings": found.warnings})
        return
    print("Predicted cost, as a multiple of the best one's:")
    print_rows(
        [row | {"predicted_cost": float(f"{row['predicted_cost']:.3g}")} for row in ranking], False
    )
    if nearest:
        print("\nThe nearest known functions:")
        print_rows([row | {"distance": round(row["distance"], 2)} for row in nearest], False)


def _schedules(table: Path, selector: "Selector", as_json: bool) -> None:
    from optscout.formats import aslib, table_pair
    from optscout.selection.evaluate import in_words

    features = (aslib if table.is_dir() else table_pair).read_features(table)
    rows = [
        {
            "instance": instance,
            "schedule": [{"algorithm": name, "seconds": most} for name, most in schedule]
            if as_json
            else in_words(schedule),
        }
        for instance, schedule in zip(features.index, selector.schedules(features), strict=True)
    ]
    print_rows(rows, as_json)

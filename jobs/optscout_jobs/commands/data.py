"""Commands that analyse data from anywhere."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from optscout.errors import InputError
from optscout_jobs.commands.workspaces import AllowIncomplete
from optscout_jobs.output import AsJson, print_rows

log = logging.getLogger(__name__)


def ert(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="A workspace, COCO archive, IOHprofiler folder or ERT table."
        ),
    ],
    targets: Annotated[
        list[float] | None,
        typer.Option("--target", help="f − f_opt to reach.  [default: the study's, or 1e-3]"),
    ] = None,
    allow_incomplete: AllowIncomplete = False,
    as_json: AsJson = False,
) -> None:
    """Show expected running times."""
    from optscout.study.sources import as_shown, ert_of

    table = as_shown(ert_of(sources, targets, allow_incomplete=allow_incomplete))
    rows: list[Any] = table.to_dict("records")
    print_rows(rows, as_json)


def evaluate(
    scenario: Annotated[Path, typer.Argument(help="An ASlib folder, or a table of features.")],
    costs: Annotated[
        Path | None, typer.Argument(help="With a table of features: a table of costs.")
    ] = None,
    cutoff: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The table's costs are runtimes, with this limit."),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model", metavar="MODEL", help="Add one pick by a model, or by MODULE:CLASS."
        ),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="ROW", help="Leave a row out, such as a slow model.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Train the plan on everything, and save it.")
    ] = None,
    picks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the held-out picks as CSV.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For models, and folds if none are given.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare the plan and single picks with the single and the virtual best solver."""
    from optscout.formats.table_pair import load_scenario
    from optscout.formats.tables import write_csv
    from optscout.selection.evaluate import evaluate as compare
    from optscout.selection.evaluate import train_selector
    from optscout.session.progress import progress_bar

    def track(fits: list[Any]) -> Iterator[Any]:
        with progress_bar(len(fits), label="Selector fits") as update:
            for done, fit in enumerate(fits, 1):
                yield fit
                update(done)

    for output in filter(None, (save, picks)):  # Before the work, which may take minutes.
        if output.is_dir() or not output.parent.is_dir():
            raise InputError(f"cannot write {output}: it is a folder, or its folder does not exist")
        if output.exists() and any(
            map(output.samefile, filter(Path.exists, filter(None, (scenario, costs))))
        ):
            raise InputError(f"{output} is one of the inputs; name another file")
    log.info("Reading %s", scenario)
    data = load_scenario(scenario, costs, cutoff)
    measure = data.measure if data.cutoff is None else "PAR10"
    log.info("Cross-validating on %d instances, by mean %s", len(data.instances), measure)
    if data.groups:
        log.info("Holding out %d groups, each as a whole", len(set(data.groups)))
    if data.feature_costs.any():
        log.info("The default features cost %.4g, on average", data.feature_costs.mean())
    found = compare(data, seed=seed, models=models or (), skip=skip or (), track=track)
    rows: list[Any] = found.summary.to_dict("records")
    print_rows(rows, as_json)
    if picks:
        write_csv(found.picks, picks)
    if save:
        (selector := train_selector(data, seed)).save(save)
        log.info("Saved the plan as %s: %s", save, selector)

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
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODEL", help="Add a model, by name or MODULE:CLASS."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For models, and folds if none are given.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare selectors with the single and the virtual best solver."""
    from optscout.formats.aslib import read_scenario
    from optscout.formats.table_pair import read_tables
    from optscout.selection.evaluate import evaluate as compare
    from optscout.session.progress import progress_bar

    def track(fits: list[Any]) -> Iterator[Any]:
        with progress_bar(len(fits), label="Selector fits") as update:
            for done, fit in enumerate(fits, 1):
                yield fit
                update(done)

    if costs is None and scenario.is_file():
        raise InputError(
            f"{scenario} is a file; give an ASlib folder, or FEATURES and COSTS tables"
        )
    log.info("Reading %s", scenario)
    data = read_scenario(scenario) if costs is None else read_tables(scenario, costs)
    measure = data.measure if data.cutoff is None else "PAR10"
    log.info("Cross-validating on %d instances, by mean %s", len(data.instances), measure)
    if data.groups:
        log.info("Holding out %d groups, each as a whole", len(set(data.groups)))
    if data.feature_costs.any():
        log.info("Selectors pay %.4g for features, on average", data.feature_costs.mean())
    rows: list[Any] = compare(data, seed=seed, models=models or (), track=track).to_dict("records")
    print_rows(rows, as_json)

"""Commands that analyse data from anywhere."""

import logging
import math
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from optscout.errors import InputError
from optscout_jobs.commands.workspaces import AllowIncomplete
from optscout_jobs.output import AsJson, print_json, print_rows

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
    from optscout.study.sources import ert_of

    for target in targets or ():
        if not 0 <= target < math.inf:
            raise InputError(f"--target must be finite and not negative, not {target}")
    table = ert_of(sources, targets, allow_incomplete=allow_incomplete)
    columns = ["algorithm", "function", "dimension", "target", "ert", "successes", "runs"]
    if table["suite"].nunique() > 1:
        columns.insert(1, "suite")
    rows: list[Any] = table[columns].to_dict("records")
    for row in rows:
        if row["function"].isdecimal():
            row["function"] = int(row["function"])
    print_rows(rows, as_json)


def features(
    sample: Annotated[Path, typer.Argument(help="A table: x columns, then y.")],
    groups: Annotated[
        str | None, typer.Option(metavar="G,...", help="[default: all that need no evaluations]")
    ] = None,
    normalize: Annotated[
        bool, typer.Option("--normalize", help="Scale y and the box first, as selectors expect.")
    ] = False,
    drop_nonfinite: Annotated[
        bool, typer.Option("--drop-nonfinite", help="Leave out rows whose y is NaN or infinite.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For ela_level's folds.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Compute landscape features of a sample."""
    from optscout.features.catalog import CHEAP
    from optscout.features.compute import compute_features
    from optscout.formats.tables import read_sample

    names = CHEAP if groups is None else groups.lower().replace(",", " ").split()
    found = compute_features(
        *read_sample(sample),
        groups=names,
        seed=seed,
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


def evaluate(
    scenario: Annotated[Path, typer.Argument(help="An ASlib folder, or a table of features.")],
    costs: Annotated[
        Path | None, typer.Argument(help="With a table of features: a table of costs.")
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODULE:CLASS", help="Add a scikit-learn model."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For models, and folds if none are given.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare selectors with the single and the virtual best solver."""
    from optscout.formats.aslib import read_scenario
    from optscout.formats.table_pair import read_tables
    from optscout.selection.evaluate import evaluate as compare

    if costs is None and scenario.is_file():
        raise InputError(
            f"{scenario} is a file; give an ASlib folder, or FEATURES and COSTS tables"
        )
    data = read_scenario(scenario) if costs is None else read_tables(scenario, costs)
    measure = data.measure if data.cutoff is None else "PAR10"
    log.info("Cross-validating on %d instances, by mean %s", len(data.instances), measure)
    if data.feature_costs.any():
        log.info("Selectors pay %.4g for features, on average", data.feature_costs.mean())
    rows: list[Any] = compare(data, seed=seed, models=models or ()).to_dict("records")
    print_rows(rows, as_json)

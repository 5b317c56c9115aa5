"""Commands that take a study."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from optscout.errors import InputError
from optscout_jobs.output import AsJson, print_json, print_rows

Study = Annotated[str, typer.Argument(help="A TOML file, or the name of a shipped study.")]
Location = Annotated[
    str | None,
    typer.Option(
        "--workspace", metavar="DIR", help="A folder or URI.  [default: workspaces/STUDY]"
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the study file."),
]

log = logging.getLogger(__name__)


def run(
    study: Study,
    location: Location = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster.  [default: RAY_ADDRESS, or a private one]")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=0, help="CPUs to use, or 0 for this process alone.  [default: all]"),
    ] = None,
    overrides: Overrides = None,
    time_limit: Annotated[
        float | None, typer.Option(min=1, metavar="SECONDS", help="Stop cleanly after this long.")
    ] = None,
    add_repetitions: Annotated[
        int, typer.Option(min=0, metavar="N", help="Once all runs are stored, add N repetitions.")
    ] = 0,
    tick: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Name a scheduled run, for its retries.")
    ] = None,
    allow_incomplete: Annotated[
        bool, typer.Option("--allow-incomplete", help="Report even if some units fail.")
    ] = False,
    report: Annotated[bool, typer.Option(help="Write the report, and print the verdict.")] = True,
    track: Annotated[bool, typer.Option(help="Log to MLflow.")] = True,
    as_json: AsJson = False,
) -> None:
    """Run a study, or what is left of it."""
    from optscout.report.publish import PAGE
    from optscout.study.loading import load_study
    from optscout_jobs.coordinator import Options, choose_executor, open_study, run_study

    in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    if in_job:
        _refuse_vanishing_paths(location)
    executor = choose_executor(workers, address)
    workspace, planned, imports = open_study(load_study(study, overrides or ()), location)
    if in_job:
        os.chdir("/")  # A second node on this machine replaces the job's folder with its own copy.
    options = Options(time_limit, add_repetitions, tick, allow_incomplete, report, track)
    try:
        ending = run_study(workspace, planned, imports, executor, options)
    except KeyboardInterrupt:
        log.info("Interrupted. Finished work is stored, and the same command resumes.")
        raise

    counts, summary, found = ending.outcome.counts, ending.outcome.summary, ending.status
    changes, regressions = ending.outcome.changes, ending.outcome.regressions
    if as_json:
        since = {"changes": changes, "regressions": regressions} if changes else {}
        print_json(counts | {"complete": not found.missing(), "verdict": summary.verdict} | since)
    else:
        print("{stored:,} of {planned:,} units stored, {executed:,} of them new.".format(**counts))
        if summary.verdict:
            print("", *summary.verdict, "", f"Report: {workspace.store.locate(PAGE)}", sep="\n")
        if changes:
            print("", "Since the last tick:", *changes, sep="\n")
    if regressions:
        log.error("worse than at the last tick: %d of the optimizers", regressions)
        raise typer.Exit(1)
    if ending.failure:
        if ending.failure.error:  # It ran inline, which is how code is debugged.
            log.info("%s", ending.failure.traceback)
        log.error("%s", found.describe_failures())
        raise typer.Exit(1)


def plan(
    study: Study, location: Location = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Show the units left to do, the most evaluations that they can cost, and their CPU time."""
    from optscout.study.experiments import experiments
    from optscout.study.loading import load_study
    from optscout.study.status import cpu_seconds_left, status
    from optscout_jobs.coordinator import open_study

    workspace, planned, _ = open_study(load_study(study, overrides or ()), location)
    found = status(workspace, planned)
    evaluations = dict.fromkeys(found.planned, 0)
    for experiment in experiments(planned):
        for unit in (unit for _, units in experiment.stages() for unit in units):
            evaluations[unit.kind] += unit.cost if unit.key not in found.keys else 0
        evaluations["runs"] += experiment.most_first_evaluations()
        evaluations["fits"] += experiment.most_later_evaluations() if found.missing("fits") else 0
    rows = [
        {
            "units": kind,
            "planned": found.planned[kind],
            "stored": found.stored[kind],
            "to_do": found.missing(kind),
            "most_evaluations": most,
        }
        for kind, most in evaluations.items()
    ]
    seconds, estimated = cpu_seconds_left(workspace, planned, found)
    if as_json:
        totals = {"to_do": found.missing(), "most_evaluations": sum(evaluations.values())}
        timed = {"cpu_hours": seconds / 3600 if estimated else None, "estimated": estimated}
        print_json(found.counts | totals | timed | {"kinds": rows})
        return
    print_rows(rows, as_json)
    if estimated:
        time = (
            f"{seconds / 3600:,.1f} CPU-hours" if seconds > 1800 else f"{seconds:,.0f} CPU-seconds"
        )
        print(
            f"\nJudging by stored units, {estimated:,} of the {found.missing():,} to do take about "
            f"{time}."
        )


def _refuse_vanishing_paths(location: str | None) -> None:
    """A Ray job starts in a temporary copy of its working directory."""
    if not location or ("://" not in location and not Path(location).is_absolute()):
        raise InputError(
            "in a Ray job, a relative workspace would vanish with the job; "
            "pass --workspace with a URI or an absolute path"
        )
    tracking = os.environ.get("MLFLOW_TRACKING_URI", "").removeprefix("sqlite:///")
    if tracking and "://" not in tracking and not Path(tracking).is_absolute():
        raise InputError("in a Ray job, a relative MLFLOW_TRACKING_URI would vanish with the job")

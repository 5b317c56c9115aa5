"""`optscout.run` and `optscout.load`. The commands `run` and `report` take the same steps."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from optscout.errors import InputError, OptscoutError
from optscout.report.publish import PAGE, is_outdated, publish, published, store_report
from optscout.report.verdict import verdict
from optscout.selection.selector import Code
from optscout.study import history
from optscout.study.experiments.selector.design import own_code
from optscout.study.findings import Findings
from optscout.study.loading import StudyFile, load_study, study_of
from optscout.study.results import Results
from optscout.tracking.location import follow_move
from optscout.workspace.workspace import Workspace
from optscout_jobs.coordinator import Options, choose_executor, open_study, run_study


def run(
    study: str | os.PathLike[str] | Mapping[str, Any],
    workspace: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    address: str | None = None,
    report: bool = True,
    track: bool = True,
) -> Results:
    """Run a study, or what is left of it, and write its report. Progress goes to standard error.

    Parameters
    ----------
    study : str, path or mapping
        A shipped study's name, a study file, or a mapping with its keys. In a mapping, a function
        may stand wherever the file names one.
    workspace : str or path, optional
        A folder or URI; `workspaces/NAME` by default.
    workers : int, optional
        The CPUs to use; all by default. With 0, the study runs in this thread, without Ray.
    address : str, optional
        A Ray cluster. Without it or `RAY_ADDRESS`, a private one is started and stopped.
    report, track : bool
        Whether to write the report, and to log to MLflow. A later call catches up on both.

    Raises
    ------
    InputError
        If the study or an argument is wrong.
    OptscoutError
        If units fail. Finished work is stored, as it is after `KeyboardInterrupt`.
    """
    whole = hasattr(workers, "__index__") and not isinstance(workers, bool)
    if workers is not None and not (whole and workers >= 0):
        raise InputError(f"workers must be a whole number from 0, or None, not {workers!r}")
    executor = choose_executor(workers and int(workers), address)
    location = None if workspace is None else os.fspath(workspace)
    opened, plan, imports = open_study(_read(study), location)
    options = Options(
        report=report, track=track, say=lambda line: print(line, file=sys.stderr, flush=True)
    )
    ending = run_study(opened, plan, imports, executor, options)
    if failure := ending.failure:
        error = OptscoutError(ending.status.describe_failures())
        if failure.traceback and not failure.error:
            error.add_note(f"The first, on its worker:\n{failure.traceback}")
        raise error from failure.error
    return _results(opened, ending.invocation, code=own_code(plan.study, plan.code))


def load(workspace: str | os.PathLike[str], *, allow_incomplete: bool = False) -> Results:
    """The results of the study that was last run in a workspace. It needs none of its code.

    With `allow_incomplete`, what is stored is analysed though units are missing.
    """
    follow_move(opened := Workspace(os.fspath(workspace)))
    return _results(opened, history.latest(opened), allow_incomplete)


def _read(study: object) -> StudyFile:
    if isinstance(study, Mapping):
        return study_of(study)
    if isinstance(study, str | os.PathLike):
        return load_study(study)
    raise InputError(f"study must be a name, a path or a mapping, not {type(study).__name__}")


def _results(
    workspace: Workspace,
    invocation: history.Invocation,
    allow_incomplete: bool = False,
    code: Code | None = None,
) -> Results:
    """`Results` lies below the report, so it is handed what it needs of that."""

    def write(findings: Findings, keep_selector: Callable[[], str | None]) -> str:
        if is_outdated(workspace, invocation, findings):
            page = store_report(workspace, findings, f"earlier-reports/{invocation.id}")
            return workspace.store.locate(page)
        publish(workspace, invocation, findings, keep_selector())
        return workspace.store.locate(PAGE)

    def show(findings: Findings) -> str:
        from optscout.report.page import glance

        is_written = published(workspace, invocation) is not None
        return glance(findings, workspace.store.locate(PAGE) if is_written else None)

    return Results(
        workspace, invocation, verdict, write, show, allow_incomplete=allow_incomplete, code=code
    )

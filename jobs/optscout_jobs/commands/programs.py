"""The commands round `minimize`, which the light wheel has too."""

import logging
import math
import re
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from optscout.errors import DataWarning, InputError, OptscoutError
from optscout_jobs.output import AsJson, print_json

log = logging.getLogger(__name__)

_OVERRIDE = typer.Option(help="Overrides the file.")


def minimize(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="A TOML file with the command and parameters.")
    ],
    budget: Annotated[float | None, _OVERRIDE] = None,
    workers: Annotated[int | None, _OVERRIDE] = None,
    timeout: Annotated[float | None, _OVERRIDE] = None,
    time_limit: Annotated[float | None, _OVERRIDE] = None,
    seed: Annotated[int | None, _OVERRIDE] = None,
    journal: Annotated[Path | None, typer.Option(help="[default: FILE with .jsonl]")] = None,
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Resume, though the program has changed.")
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
    as_json: AsJson = False,
) -> None:
    """Minimise what a program computes. The same command resumes."""
    import numpy as np

    from optscout.session.minimize import minimize
    from optscout.session.program.file import read
    from optscout.session.program.runner import Program

    given = {
        "budget": budget,
        "workers": workers,
        "timeout": timeout,
        "time_limit": time_limit,
        "seed": seed,
    }
    overrides = {key: value for key, value in given.items() if value is not None}
    file, folder = read(path, overrides), path.parent
    if file.budget is None:
        raise InputError(f"{path}: give a budget, there or by --budget")
    journal = journal or folder / (file.journal or f"{path.stem}.jsonl")
    program, keywords = Program(file, path, journal), file.keywords(folder)
    folders, program.accept_changes = program.folders, accept_changes
    _unwind_on_signals()
    try:
        with closing(folders):
            with ThreadPoolExecutor(file.workers) as threads, closing(program):
                result = minimize(
                    program, journal=journal, seeded=program.seeded, executor=threads,
                    callback=lambda best: folders.note_best(best.x), progress=not quiet, **keywords,
                )  # fmt: skip
            kept = folders.note_best(result.x, final=True)
    except KeyboardInterrupt:
        log.info("Interrupted. The same command resumes.")
        raise
    except InputError as error:
        raise InputError(_in_the_files_words(str(error))) from None

    failed = sum(map(math.isnan, result.history[1]))
    if math.isnan(result.fun):
        raise OptscoutError(
            f"all {result.nfev} evaluations failed; see {folders.failures}. "
            f"Once that is mended, delete {journal}"
        )
    found = {"value": result.fun, "parameters": result.x}
    if file.objective:
        outputs = {name: np.asarray(each).tolist() for name, each in result.outputs.items()}
        found |= {"outputs": outputs, "feasible": result.success}
    found |= {
        "evaluations": result.nfev,
        "failed": failed,
        "stop": result.stop,
        "folder": kept and str(kept),
    }
    if math.isfinite(result.get("fun_error", math.nan)):
        found["standard_error"] = result.fun_error
    if as_json:
        print_json(found)
    else:
        _describe(found, result.message)
    if not result.success:
        raise OptscoutError("no run met the limits; this one came nearest")


def _describe(found: dict[str, Any], ending: str) -> None:
    error = f" ± {found['standard_error']:.2g}" if "standard_error" in found else ""
    counts = f"of {found['evaluations']} evaluations ({found['failed']} failed)"
    print(f"Best value {found['value']!r}{error}, {counts}. {ending}")
    for name, value in found["parameters"].items():
        print(f"{name} = {value!r}")
    for name, value in found.get("outputs", {}).items():
        if isinstance(value, float):
            print(f"Output {name}: {'no number was found' if math.isnan(value) else value}")
    if found["folder"]:
        log.info("That run's files are in %s", found["folder"])


def learn(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Journals, folders of them, or workspaces."),
    ],
    output: Annotated[Path, typer.Option(metavar="FILE")] = Path("policy.json"),
) -> None:
    """Learn from earlier problems of one kind how to solve the next."""
    import optscout

    with warnings.catch_warnings(action="ignore", category=DataWarning):  # The report says it.
        policy = optscout.learn(sources)
    policy.save(output)
    print(policy.report, f"Saved as {output}.", sep="\n")


def plot(
    journal: Path,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: JOURNAL with .png]")
    ] = None,
) -> None:
    """Draw a journal's progress, with its stages."""
    import optscout

    output = output or journal.parent / f"{journal.stem}.png"
    optscout.plot(journal, output)
    print(output)


def _unwind_on_signals() -> None:
    """The first signal unwinds as Ctrl-C does. A second must not cut that short."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # nohup

    def unwind(*_: object) -> None:
        for number in heeded:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in heeded:
        signal.signal(number, unwind)


def _in_the_files_words(message: str) -> str:
    """An error of `minimize` names its keywords, which the file spells in another way."""
    keys = {"bounds": "bounds", "x0": "start", "integrality": "integer", "log_scale": "log"}
    for old, new in (
        (r"\b(bounds|x0)\['(.+?)']", lambda m: f"parameters.{m[2]}.{keys[m[1]]}"),
        (r"(?<!\S)(x0|integrality|log_scale)(?=[ ;])", lambda m: keys[m[1]]),
        (r", and pass the old evaluations as `data`", ""),
        (
            r"^(the journal .*) was made with other (.*); restore that, .*",
            r"the \2 has changed since \1 was made; restore it, name a new --journal or, if "
            r"the values are not affected, pass --accept-changes",
        ),
    ):
        message = re.sub(old, new, message)
    return message

"""The commands round `minimize`, which the light wheel has too."""

import logging
import math
import re
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Annotated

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
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
    as_json: AsJson = False,
) -> None:
    """Minimise what a program computes. The same command resumes."""
    from scipy.optimize import Bounds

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
    failures = journal.parent / f"{journal.stem}-failures"
    program = Program(file, folder, failures)
    bounds = Bounds(*zip(*(p.bounds for p in file.parameters.values()), strict=True))
    settings = file.model_dump(exclude={"command", "parameters", "pattern", "timeout", "journal"})
    settings["policy"] = folder / file.policy if file.policy else None
    _unwind_on_signals()
    try:
        with ThreadPoolExecutor(file.workers) as threads, closing(program):
            result = minimize(
                program, bounds, x0=file.column("start"), step=file.column("step"),
                integrality=file.column("integer"), log_scale=file.column("log"), journal=journal,
                executor=threads, progress=not quiet, **settings,
            )  # fmt: skip
    except KeyboardInterrupt:
        log.info("Interrupted. The same command resumes.")
        raise
    except InputError as error:
        raise InputError(_in_the_files_words(str(error), list(file.parameters))) from None
    if not result.success:
        raise OptscoutError(
            f"all {result.nfev} evaluations failed; see {failures}. "
            f"Once the program is mended, delete {journal}"
        )
    failed, best = sum(map(math.isnan, result.history.values)), program.named(result.x)
    if as_json:
        counts = {"evaluations": result.nfev, "failed": failed, "stop": result.stop}
        if math.isfinite(result.get("fun_error", math.nan)):
            counts["standard_error"] = result.fun_error
        print_json({"value": result.fun, "parameters": best, **counts})
        return
    print(f"Best value {result.fun!r}, of {result.nfev} evaluations ({failed} failed).", end=" ")
    print(result.message, *(f"{name} = {value!r}" for name, value in best.items()), sep="\n")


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


def _in_the_files_words(message: str, names: list[str]) -> str:
    keys = {"bounds": "bounds", "x0": "start", "integrality": "integer", "log_scale": "log"}
    message = re.sub(
        r"\b(bounds|x0)\[(\d+)]", lambda m: f"parameters.{names[int(m[2])]}.{keys[m[1]]}", message
    )
    message = re.sub(r"(?<!\S)(x0|integrality|log_scale)(?=[ ;])", lambda m: keys[m[1]], message)
    return message.replace(", and pass the old evaluations as `data`", "").replace(" or data", "")

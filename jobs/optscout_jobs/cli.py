"""The `optscout` command: status 0 is success, 1 failed work and 2 bad input."""

import io
import logging
import os
import signal
import stat
import sys
import warnings
from importlib.metadata import distributions
from typing import Annotated

import typer

from optscout.errors import DataWarning, InputError, OptscoutError
from optscout.installation import require_full
from optscout.session.progress import to_stderr
from optscout.workspace.secrets import redact
from optscout_jobs.commands import data, programs, samples, studies, workspaces

log = logging.getLogger("optscout")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
LIGHT = (programs.minimize, programs.learn, programs.plot)  # All that the light wheel can run.
for command in (
    *LIGHT,
    *(
        studies.run,
        studies.plan,
        workspaces.status,
        workspaces.compare,
        workspaces.report,
        workspaces.ui,
    ),
    *(data.ert, samples.features, data.evaluate, samples.recommend, workspaces.export),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print([*distributions(name="optscout"), *distributions(name="optscout-light")][0].version)
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Measure which black-box optimizer wins where, and learn to pick it."""
    if context.invoked_subcommand not in [command.__name__ for command in LIGHT]:
        require_full(f"`optscout {context.invoked_subcommand}`")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        to_stderr(redact(label + record.getMessage()))


def _hang_up(*_: object) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The shell and the terminal each send one.
    for descriptor in (1, 2):
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):  # Writing to a closed terminal fails.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("optscout", "optscout_jobs"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [_Messages()], False
        logger.setLevel(logging.INFO)
    warnings.simplefilter("always", DataWarning)
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
    # Schedulers stop a job with SIGTERM. Unwind as for Ctrl-C, which stores finished work.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _hang_up)
    try:
        app()
    except OptscoutError as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)

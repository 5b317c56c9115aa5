"""An optimizer that is a program, and asks for values on its standard streams.

docs/tuning.md describes the protocol.
"""

import os
import select
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import numpy as np

from optscout.errors import InputError, OptscoutError
from optscout.problems.objective import Objective
from optscout.study.fields import as_typed
from optscout.study.own_code.files import data_files, digest
from optscout.study.own_code.modules import Source
from optscout.study.units import fingerprint

_LONGEST_LINE = 10_000_000


@dataclass(frozen=True, eq=False)
class ProgramCode:
    """A command, and the files that it finds in its working folder."""

    command: list[str]
    revision: str
    files: Mapping[str, Source]

    @classmethod
    def gather(cls, command: list[str], folder: Path, extra: Sequence[str]) -> "ProgramCode":
        """Words of the command that name files in `folder` travel. Other files are only watched."""
        program = command[0]
        if shutil.which(folder / program if os.sep in program else program) is None:
            hint = f"; write ./{program}" if (folder / program).is_file() else ""
            hint = "" if os.sep in program else hint
            raise InputError(f"command: {program!r} is not found, or may not be executed{hint}")
        named = [word for word in command if len(word) < 250 and (folder / word).is_file()]
        outside = {word: Source(Path(word).read_bytes(), word) for word in named if word[0] == "/"}
        files = data_files([*(word for word in named if word not in outside), *extra], [folder])
        return cls(command, fingerprint(command, digest(files | outside)), files)

    def load(self, *, fresh: bool = False) -> Callable[..., Any]:
        return self._run

    def _run(self, objective: Objective, rng: np.random.Generator, /, **options: Any) -> None:
        import pty
        import tty

        command = self.command + [w for k, v in options.items() for w in (f"--{k}", as_typed(v))]
        with TemporaryDirectory() as folder, TemporaryFile() as errors, ExitStack() as stack:
            for name, source in self.files.items():
                (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(source.content)
                path.chmod(0o700)
            # On a terminal, most languages flush each line, so a forgotten flush is no deadlock.
            # The shell reopens it as the controlling one, so that if we die, the program does.
            ours, theirs = pty.openpty()
            stack.callback(os.close, ours)
            with os.fdopen(theirs, "wb") as terminal:
                tty.setraw(theirs)
                process = subprocess.Popen(
                    ["/bin/sh", "-c", 'exec "$@" >"$0"', os.ttyname(theirs), *command],
                    cwd=folder, stdin=subprocess.PIPE, stdout=terminal, stderr=errors, bufsize=0,
                    start_new_session=True,
                )  # fmt: skip
            stack.enter_context(process)
            stack.callback(_kill, process)
            assert process.stdin is not None
            try:
                _converse(objective, rng, ours, process.stdin)
                if status := process.wait():
                    how = f"signal {-status}" if status < 0 else f"status {status}"
                    raise OptscoutError(f"it ended with {how}")
                if not objective.evaluations:
                    raise OptscoutError("it asked for no value")
            except OptscoutError as error:
                errors.seek(max(errors.seek(0, os.SEEK_END) - 1000, 0))
                said = errors.read().decode(errors="replace").strip()
                said = said and f"; its standard error ends: {said}"
                raise OptscoutError(f"{shlex.join(command)}: {error}{said}") from None


def _converse(objective: Objective, rng: np.random.Generator, heard: int, told: IO[bytes]) -> None:
    start = np.full(objective.dimension, np.nan) if objective.x0 is None else objective.x0
    sizes = [objective.dimension, objective.budget, int(rng.integers(2**31))]
    header = sizes, objective.lower.tolist(), objective.upper.tolist(), start.tolist()
    unsent = bytearray(b"".join(map(_line, header)))
    for line in _lines(heard, told.fileno(), unsent):
        if not (words := line.replace(b",", b" ").split()) or words[0].startswith(b"#"):
            continue
        try:
            x = np.array([float(word) for word in words]).reshape(objective.dimension)
        except ValueError:
            raise OptscoutError(
                f"expected a point of {objective.dimension} numbers, not "
                f"{line[:100].decode(errors='replace')!r}; print anything else after a #, or on "
                "standard error"
            ) from None
        constraints = objective.constraint(x).tolist()
        unsent += _line([float(objective(x)), *constraints])


def _line(numbers: Sequence[float]) -> bytes:
    return " ".join(map(repr, numbers)).encode() + b"\n"


def _lines(heard: int, told: int, unsent: bytearray) -> Iterator[bytes]:
    """What the program prints. It may ask for any number of values before it reads one."""
    os.set_blocking(told, False)
    rest = b""
    while True:
        try:
            del unsent[: os.write(told, unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            unsent.clear()
        if unsent and not select.select([heard], [told], [])[0]:
            continue
        chunk = b""
        with suppress(OSError):  # As a terminal says that it was closed.
            chunk = os.read(heard, 65536)
        *whole, rest = (rest + chunk).split(b"\n")
        yield from whole
        if not chunk or len(rest) > _LONGEST_LINE:
            yield rest
            return


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)

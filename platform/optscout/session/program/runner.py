"""Runs the program for a point, in a folder of its own, and reads its outputs."""

import hashlib
import logging
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from optscout.errors import InputError, OptscoutError
from optscout.session.journal import Identified
from optscout.session.program.file import Output, ProgramFile
from optscout.session.program.folders import STARTING, Folders, RunFolder, stamp
from optscout.session.program.reading import UnreadableError, value_in

_TAIL = 1_000_000  # The last bytes of standard output, in which a value is looked for.
_LARGEST_OUTPUT = 100_000_000
_STDOUT, _STDERR = "optscout.out", "optscout.err"
_FORMAT = r"[<>^]?[+ ]?\d*(?:\.\d+)?[deEfFgGs]"
_SCRIPTS = {".awk", ".bash", ".jar", ".jl", ".js", ".lua", ".m", ".pl", ".py", ".r", ".rb", ".sh"}

log = logging.getLogger(__name__)


class Program(Identified):
    """An objective that threads may call at once. Each run has a process group of its own."""

    def __init__(self, file: ProgramFile, path: Path, journal: Path) -> None:
        super().__init__()
        folder = path.parent
        self._file, self._folder = file, folder.absolute()
        self.__name__ = journal.stem  # That of its run in MLflow.
        self._templates = {name: self._template(name) for name in file.templates}
        self._outputs = file.wanted()
        names = "|".join(map(re.escape, [*file.parameters, *file.context, "seed"]))
        # `${name}` is the shell's, but a command may need a parameter there, as awk's column.
        own = "|".join(map(re.escape, file.parameters))
        self._in_command = re.compile(rf"(?:(?<!\$)|(?=\{{(?:{own})}}))\{{({names})()}}")
        self._in_template = re.compile(rf"(?<!\$)\{{({names})(?::({_FORMAT}))?}}")
        self.seeded = self._check_placeholders()
        name = file.command[0]
        filled = file.templates.get(os.path.normpath(name), name)
        if shutil.which(self._folder / filled if os.sep in name else name) is None:
            hint = f"; write ./{name}" if os.sep not in name and (folder / name).is_file() else ""
            raise InputError(f"command: {name!r} is not found, or may not be executed{hint}")
        fresh = [*file.templates, *(each.file for each in self._outputs.values() if each.file)]
        self.folders = Folders(
            folder, journal, [*fresh, _STDOUT, _STDERR], file, file.noisy or self.seeded
        )
        self._unwatched = {*fresh, path.name, os.path.relpath(journal, folder)}
        self._named_outside: dict[str, object] = {}
        self.identity = self._identity()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = self._warned = False

    def __call__(self, point: Mapping[str, Any], seed: int | None = None) -> Any:
        values = ({} if seed is None else {"seed": seed}) | self._file.context | dict(point)
        name, *rest = self._file.command
        command = [name, *(self._filled(argument, values, in_command=True) for argument in rest)]
        record: dict[str, Any] = {"parameters": dict(point), "command": shlex.join(command)}
        try:
            run, fault = self._attempt(command, values)
            spare = 1  # A scheduler or a lack of memory may have ended it, whatever the point.
            while not self._closed and (
                self.folders.was_disturbed(run) or (fault in _KILLED and (spare := spare - 1) == 0)
            ):
                self.folders.discard(run)
                run, fault = self._attempt(command, values)
            if self._closed:
                raise OptscoutError("the run was called off")
            try:
                record |= {"failed": fault} if fault else {"outputs": self._read(run.path)}
            except UnreadableError as error:
                record["failed"] = str(error)
            self._watch(run)
            kept = self.folders.keep(run, record)
        except OSError as error:  # Such as a full disk, which says nothing about the point.
            raise OptscoutError(f"cannot run {record['command']}: {error}") from None
        if "failed" not in record:
            return record["outputs"] if self._file.objective else record["outputs"]["value"]
        if not self._warned:
            self._warned = True
            log.warning("a run failed: %s. Failed runs are kept, like %s", record["failed"], kept)
        return math.nan

    def recall(self, recorded: Iterable[str]) -> None:
        """Watch the files that the journal's runs read."""
        for key in set(recorded) - self.identity.keys():
            if key.startswith("file ") and (name := key[5:]) not in self._unwatched:
                path = self._folder / name
                self.identity[key] = _digest(path) if os.access(path, os.R_OK) else None

    def close(self) -> None:
        """End every run under way, and start no other."""
        with STARTING:
            self._closed = True
            for process in self._running:
                _kill(process)

    def _attempt(self, command: list[str], values: dict[str, Any]) -> tuple[RunFolder, str]:
        """The run's folder, and what went wrong, if anything."""
        run, timeout = self.folders.new(), self._file.timeout
        # Files rather than pipes, which the program's own children could hold open.
        with (
            (run.path / _STDOUT).open("wb") as out,
            (run.path / _STDERR).open("wb") as err,
            STARTING,
        ):
            if self._closed:
                return run, "it was called off"
            for name, text in self._templates.items():
                (run.path / name).write_bytes(
                    self._filled(text, values).encode(errors="surrogateescape")
                )
                mode = (self._folder / self._file.templates[name]).stat().st_mode
                (run.path / name).chmod(mode | 0o200)
            process = subprocess.Popen(
                command, cwd=run.path, env=os.environ | {"PWD": str(run.path)},
                stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True,
            )  # fmt: skip
            self._running.add(process)
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return run, f"it ran past the timeout of {timeout:g} s"
        finally:
            with STARTING:
                _kill(process)
                self._running.discard(process)
            process.wait()
        return run, _ending(status)

    def _watch(self, run: RunFolder) -> None:
        """Files that the run read, and those that the command names and no run has written to."""
        files = {str(name): run.path / name for name in run.was_read()}
        for name, old in self._named_outside.items():
            if stamp(self._folder / name) == old:
                files[name] = self._folder / name
        for name in files.keys() - self._unwatched:
            if f"file {name}" not in self.identity:
                with suppress(PermissionError):
                    self.identity[f"file {name}"] = _digest(files[name])

    def _read(self, folder: Path) -> dict[str, Any]:
        """Only the objective and what has limits are needed. Any other output may be NaN."""
        file, outputs = self._file, {}
        for name, output in self._outputs.items():
            is_objective = name == (file.objective or "value")
            vector = file.residuals and is_objective
            try:
                text = _text(folder, output, vector)
                outputs[name] = value_in(text, file.objective and name, output.pattern, vector)
            except UnreadableError as error:
                if is_objective or name in file.limits:
                    where = f"{name} in " * bool(file.objective) + (output.file or "its output")
                    raise UnreadableError(f"{where}: {error}") from None
                outputs[name] = math.nan
        return outputs

    def _filled(self, text: str, values: Mapping[str, Any], in_command: bool = False) -> str:
        def spelled(match: re.Match[str]) -> str:
            if match[1] not in values:
                return match[0]
            value = values[match[1]]
            if isinstance(value, bool):
                value = str(value).lower()
            if match[2] or not isinstance(value, float):
                return format(value, match[2] or "")
            # Option parsers take -3e-05 for an option, and -0.00003 for a number.
            if in_command and value < 0 and text[: match.start()][-1:] in " \t\n'\"":
                return np.format_float_positional(value, trim="0")
            return re.sub(r"^(-?\d)e", r"\1.0e", repr(float(value)))  # YAML needs the point.

        return (self._in_command if in_command else self._in_template).sub(spelled, text)

    def _template(self, name: str) -> str:
        path = self._folder / self._file.templates[name]
        try:
            return path.read_bytes().decode(errors="surrogateescape")
        except OSError as error:
            raise InputError(f"templates: cannot read {path}: {error.strerror}") from None

    def _check_placeholders(self) -> bool:
        """Every parameter must reach the program. Returns whether a seed does."""
        file = self._file
        used = {m[1] for a in file.command[1:] for m in self._in_command.finditer(a)}
        examples = {name: [value] for name, value in ({"seed": 0} | file.context).items()}
        examples |= {name: parameter.examples() for name, parameter in file.parameters.items()}
        for template, text in self._templates.items():
            if not (found := list(self._in_template.finditer(text))):
                raise InputError(
                    f"templates: {file.templates[template]} holds no {{NAME}}, in UTF-8"
                )
            for match in found:
                used.add(match[1])
                try:
                    for value in examples[match[1]]:
                        self._filled(match[0], {match[1]: value})
                except ValueError:
                    raise InputError(f"{template}: {match[0]} cannot write {value!r}") from None
        for name in [*file.parameters, *["seed"] * bool(file.seeded)]:
            if name not in used:
                where = "no argument in command" + " and no template" * bool(file.templates)
                raise InputError(f"{where} holds {{{name}}}")
        return "seed" in used - {*file.parameters, *file.context} and file.seeded is not False

    def _identity(self) -> dict[str, Any]:
        """Files outside the folder may be logs that runs add to, so those wait for a run."""
        file = self._file
        identity: dict[str, Any] = {
            "command": file.command,
            "list of templates": sorted(file.templates),
        }
        for name, output in self._outputs.items():
            identity[f"output {name}" if file.objective else "pattern"] = [
                output.file,
                output.pattern,
            ]
        for name, source in file.templates.items():
            identity[f"template {source}"] = _digest(self._folder / source)
            identity[f"source of {name}"] = source
        words = {
            word for each in file.command for word in [each, *re.split(r"""[\s=;<|&'"]""", each)]
        }
        for name in sorted(
            {os.path.normpath(word) for word in [*words, *file.watch]} - self._unwatched
        ):
            path, inside = self._folder / name, not name.startswith((os.sep, os.pardir))
            with suppress(OSError, ValueError):
                is_program = path.suffix.lower() in _SCRIPTS or os.access(path, os.X_OK)
                if path.is_file() and (
                    inside or is_program or name in map(os.path.normpath, file.watch)
                ):
                    identity[f"file {name}"] = _digest(path)
                elif path.is_file() and not name.startswith(("/dev/", "/proc/", "/sys/")):
                    self._named_outside[name] = stamp(path)
        for name in file.watch:
            if f"file {os.path.normpath(name)}" not in identity:
                raise InputError(f"watch: {name} is no file that can be read")
        return identity


def _ending(status: int) -> str:
    if status < 0:
        return f"signal {-status} ended it"
    return f"it exited with status {status}" if status else ""


# SIGHUP, SIGKILL and SIGTERM, also as a shell reports them.
_KILLED = {_ending(status) for number in (1, 9, 15) for status in (-number, 128 + number)}


def _text(folder: Path, output: Output, whole: bool) -> str:
    try:
        with (folder / (output.file or _STDOUT)).open("rb") as stream:
            size = stream.seek(0, os.SEEK_END)
            stream.seek(0 if whole or output.file else max(size - _TAIL, 0))
            if stream.tell():
                stream.readline()  # It may begin within a number.
            elif size > _LARGEST_OUTPUT:
                raise UnreadableError(f"it is larger than {_LARGEST_OUTPUT:,} bytes")
            return stream.read().decode("utf-8-sig", errors="replace")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise UnreadableError("the run left no such file") from None


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)

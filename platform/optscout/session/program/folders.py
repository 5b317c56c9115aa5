"""A folder for each run, which looks to the program like the one that its file is in.

Small files are copied, so that no run sees what another writes. The rest are linked and watched.
The folder lies at the foot of a ladder of links to its original's ancestors, so `../data` works.
"""

import glob
import json
import os
import shutil
import stat
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from optscout.errors import InputError
from optscout.session.program.file import ProgramFile

_MOST_ENTRIES, _MOST_BYTES = 1000, 16_000_000  # That are copied for a run, unless it writes more.
_MARK, _RECORD, _RUNG = ".optscout", "optscout.json", "_"
# A folder with one of these is a Python environment, or one of ours. Runs share it.
_SHARED = {"pyvenv.cfg", "conda-meta", _MARK}

# A process that starts while a program is being copied holds it open, and it cannot be executed.
STARTING = Lock()


@dataclass
class RunFolder:
    """`copies` and `links` have each file's size and time, from before the run."""

    path: Path
    folders: list[Path] = field(default_factory=list)
    copies: dict[Path, object] = field(default_factory=dict)
    links: dict[Path, object] = field(default_factory=dict)

    def was_read(self) -> list[Path]:
        """The copies that were read and not written, if the file system records access times."""
        read = []
        for name, old in self.copies.items():
            if stamp(path := self.path / name) == old and name.suffix != ".jsonl":
                # Python does not open a module that it has compiled before.
                compiled = (path.parent / "__pycache__").glob(f"{glob.escape(name.stem)}.*.pyc")
                if path.stat().st_atime or (name.suffix == ".py" and any(compiled)):
                    read.append(name)
        return read


class Folders:
    """Makes the runs' folders, and keeps those of the best run and of failures beside the journal.

    It touches nothing before the first run or result, by when the journal is locked.
    """

    def __init__(
        self, source: Path, journal: Path, fresh: Iterable[str], file: ProgramFile, noisy: bool
    ) -> None:
        """`fresh` names the files that a run must not inherit: outputs and filled templates."""
        self._source, self._journal = source.resolve(), journal.resolve()
        self.runs, self.failures = (
            journal.parent / f"{journal.stem}-{kind}" for kind in ("runs", "failures")
        )
        if self.runs.exists() and not (self.runs / _MARK).exists() and _listing(self.runs) != []:
            raise InputError(f"{self.runs} is in the way of the runs' folders; move it")
        self._fresh = {Path(os.path.normpath(name)) for name in fresh}
        self._written = {folder for name in self._fresh for folder in name.parents}
        self._workers, self._keep_all, self._lock = file.workers, file.keep_all, Lock()
        # Under noise, a point that was the best may become so again.
        self._bests: deque[object] = deque(maxlen=20 if noisy else 1)
        self._foot: Path | None = None
        self._number = self._started = self._told = 0
        # A finished run's record, and how many values are told before its own surely has been.
        self._kept: dict[Path, tuple[dict[str, Any], int]] = {}

    def new(self) -> RunFolder:
        with self._lock:
            foot = self._open()
            self._number, self._started = self._number + 1, self._started + 1
            while os.path.lexists(foot / f"{self._number:04}"):
                self._number += 1
            run, written = RunFolder(foot / f"{self._number:04}"), self._written.copy()
        run.folders, entries = self._survey(written)
        for folder in run.folders:
            (run.path / folder).mkdir()
        room = _MOST_BYTES
        for name in sorted(entries, key=lambda name: entries[name].st_size):
            source, target, mode = self._source / name, run.path / name, entries[name].st_mode
            room -= entries[name].st_size * (small := stat.S_ISREG(mode))
            if name in written or (small and room >= 0):
                with (
                    suppress(FileNotFoundError, PermissionError),
                    STARTING if mode & 0o111 else Lock(),
                ):
                    shutil.copy2(source, target)
                    os.utime(target, ns=(0, entries[name].st_mtime_ns))
                    run.copies[name] = stamp(target)
            else:
                target.symlink_to(source)
                run.links[name] = stamp(source)
        for name in self._fresh:
            (run.path / name).parent.mkdir(parents=True, exist_ok=True)
        return run

    def was_disturbed(self, run: RunFolder) -> bool:
        """Whether another run may have written through one of its links. Later runs get a copy."""
        changed = {name for name, old in run.links.items() if stamp(self._source / name) != old}
        changed = {name for name in changed if not _is_shared(self._source / name)}
        with self._lock:
            self._written |= changed | {folder for name in changed for folder in name.parents}
        return bool(changed) and self._workers > 1

    def discard(self, run: RunFolder) -> None:
        with self._lock:
            self._started -= 1
        shutil.rmtree(run.path, ignore_errors=True)

    def keep(self, run: RunFolder, record: dict[str, Any]) -> Path:
        """Put away what the run made or changed."""
        for name in run.links:
            if (link := run.path / name).is_symlink() and link.readlink() == self._source / name:
                link.unlink()
        for name, old in run.copies.items():
            if stamp(run.path / name) == old:
                (run.path / name).unlink()
        for folder in reversed(run.folders[1:]):
            with suppress(OSError):
                (run.path / folder).rmdir()
        record = record | {"keep": True} if self._keep_all else record
        run.path.mkdir(exist_ok=True)
        (run.path / _RECORD).write_text(json.dumps(record, indent=1), "utf-8")
        home = _marked(self.failures) if "failed" in record else self.runs
        with self._lock:
            kept = Path(shutil.move(run.path, home / run.path.name))
            if home == self.runs:
                self._kept[kept] = record, self._started + self._workers
        return kept

    def note_best(self, point: object, final: bool = False) -> Path | None:
        """After each value is told: link `best` to that point's latest run, and drop the rest."""
        with self._lock:
            self._open()
            self._told += 1
            point = dict(point) if isinstance(point, Mapping) else None
            with suppress(ValueError):
                self._bests.remove(point)
            self._bests.append(point)
            runs = [(path, record["parameters"]) for path, (record, _) in self._kept.items()]
            latest = [next((p for p, x in runs[::-1] if x == each), None) for each in self._bests]
            best, link = latest[-1], self.runs / "best"
            if not (best and link.is_symlink() and link.readlink().name == best.name):
                link.unlink(missing_ok=True)
                if best:
                    link.symlink_to(best.name)
            for path, (record, due) in list(self._kept.items()):
                if path != best and (final or (due <= self._told and path not in latest)):
                    del self._kept[path]
                    if not (record.get("keep") or self._keep_all):
                        shutil.rmtree(path, ignore_errors=True)
        return link if best else None

    def close(self) -> None:
        if self._foot is not None:
            self._dismantle()

    def _open(self) -> Path:
        """Take over what an earlier call left, and build the ladder."""
        if self._foot is None:
            _marked(self.runs)
            homes = [self.runs, self.failures, *self._rungs()]
            numbered = [home / n for home in homes for n in _listing(home) or () if n.isdecimal()]
            numbered = [path for path in numbered if not path.is_symlink()]
            self._number = max((int(path.name) for path in numbered), default=0)
            for path in sorted(numbered, key=lambda path: int(path.name)):
                with suppress(OSError, ValueError):
                    record = json.loads((path / _RECORD).read_bytes())
                    if path.parent == self.runs and "parameters" in record:
                        self._kept[path] = record, self._workers
                        self._bests.append(record["parameters"])
            self._dismantle()
            foot = self.runs.absolute()
            for ancestor in reversed(self._source.parents):
                (foot := foot / _RUNG).mkdir(exist_ok=True)
                for name in set(_listing(ancestor) or ()) - {_RUNG}:
                    with suppress(FileExistsError):
                        (foot / name).symlink_to(ancestor / name)
            self._foot = foot
        return self._foot

    def _rungs(self) -> list[Path]:
        rungs = [self.runs]
        while (rungs[-1] / _RUNG).is_dir():
            rungs.append(rungs[-1] / _RUNG)
        return rungs[1:]

    def _dismantle(self) -> None:
        """Remove the ladder and unfinished runs, but no file that a program put into `..`."""
        for rung in reversed(self._rungs()):
            for entry in rung.iterdir():
                if entry.is_symlink():
                    entry.unlink()
                elif entry.name.isdecimal():
                    shutil.rmtree(entry, ignore_errors=True)
            with suppress(OSError):
                rung.rmdir()

    def _survey(self, written: set[Path]) -> tuple[list[Path], dict[Path, os.stat_result]]:
        """The folders to make, nearest and smallest first, and all else that is in them."""
        folders: list[Path] = []
        entries: dict[Path, os.stat_result] = {}
        level = {Path(): _listing(self._source) or []}
        while level:
            inner = {}
            for folder, names in sorted(level.items(), key=lambda item: len(item[1])):
                room = _MOST_ENTRIES - len(entries) - len(folders)
                if (
                    folders
                    and folder not in written
                    and len(names) > max(room, 10 * (len(folder.parts) == 1))
                ):
                    continue
                folders.append(folder)
                entries.pop(folder, None)
                for name in (folder / name for name in names):
                    path = self._source / name
                    if name in self._fresh or path == self._journal:
                        continue
                    with suppress(FileNotFoundError, PermissionError):
                        entries[name] = path.lstat()
                        own = stat.S_ISDIR(entries[name].st_mode) and not _is_shared(path)
                        if (own or name in written) and (listed := _listing(path)) is not None:
                            inner[name] = listed
            level = inner
        return folders, entries


def _marked(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / _MARK).touch()
    return folder


def _listing(folder: Path) -> list[str] | None:
    try:
        return [path.name for path in folder.iterdir()]
    except OSError:
        return None


def _is_shared(path: Path) -> bool:
    if not path.is_dir():
        return not path.is_file()  # A pipe or a device.
    hidden = path.name.startswith(".") or path.name == "__pycache__"
    return hidden or any(os.path.lexists(path / name) for name in _SHARED)


def stamp(path: Path) -> object:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns

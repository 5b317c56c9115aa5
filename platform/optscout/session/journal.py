"""A file of evaluations that survives a kill: one line of JSON each, after a header."""

import json
import math
import os
import secrets
import sys
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from optscout.arrays import Floats
from optscout.core.values import DOUBLE
from optscout.errors import InputError, OptscoutError
from optscout.problems.outputs import NO_OUTPUTS, Outputs

_FORMAT = 1
_OUTPUTS = ("residuals", "inequalities", "equalities")
_OPENING = b'{"optscout_journal": '


@dataclass(frozen=True, eq=False)
class Entry:
    """One line: an evaluation or, without `x`, a spare point that was handed out.

    Attributes
    ----------
    asked : ndarray of shape (d,), optional
        The point that was asked for, where that is not `x`.
    epsilon : float
        The machine epsilon of the type in which `y` came.
    origin : int
        How many of the journal's first evaluations the running search was started with.
    extra : bool
        Whether the search did not ask for it.
    stage : str
        The optimizer whose stage begins with this evaluation, if one does.
    """

    x: Floats | None
    y: float = math.nan
    asked: Floats | None = None
    epsilon: float = DOUBLE
    origin: int = 0
    extra: bool = False
    stage: str = ""
    outputs: Outputs = NO_OUTPUTS


class Journal:
    """Opens or creates the file, and locks it. Only a last line that a kill cut short is removed.

    Attributes
    ----------
    seed : int
        Drawn when the file was made, for calls that give no seed and must still repeat themselves.
    entries : list of Entry
        What the file held when it was opened.
    resumed : bool
        Whether it had been opened before.
    """

    def __init__(self, path: Path, lower: Floats, upper: Floats) -> None:
        self._path = path.absolute()  # The objective may change the current folder.
        self._lower, self._upper = lower, upper
        self._held: IO[bytes] | None = None
        file = self._hold()
        try:
            self._read(file)
        except BaseException:
            self.release()
            raise

    def record(self, entry: Entry) -> None:
        """Return once the entry is on the disk."""
        line: dict[str, Any] = {}
        if entry.x is not None:
            line = {"x": entry.x.tolist(), "y": entry.y if math.isfinite(entry.y) else None}
        if entry.asked is not None:
            line["asked"] = entry.asked.tolist()
        for name in ("epsilon", "origin", "extra", "stage"):
            if getattr(entry, name) != getattr(Entry, name):
                line[name] = getattr(entry, name)
        for name in _OUTPUTS:
            if len(vector := getattr(entry.outputs, name)):
                line[name] = vector.tolist()
        self._write(line)

    def release(self) -> None:
        """Let other calls open the file. If none adds to it, this one may still do so."""
        if self._held is not None:
            self._size = os.fstat(self._held.fileno()).st_size
            if sys.platform != "win32" and self._locker == os.getpid():
                import fcntl

                fcntl.flock(self._held, fcntl.LOCK_UN)  # A forked process would keep it locked.
            self._held.close()
            self._held = None

    def _hold(self) -> IO[bytes]:
        try:
            file = self._path.open("a+b")
        except OSError as error:
            raise InputError(f"cannot open the journal {self._path}: {error.strerror}") from error
        self._locker = None
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._locker = os.getpid()
            except BlockingIOError:
                file.close()
                raise OptscoutError(
                    f"the journal {self._path} is in use by another call or Session; "
                    "let that finish or close it, or name another file"
                ) from None
            except OSError:  # Some network file systems have no locks.
                pass
        self._held = file
        return file

    def _write(self, line: dict[str, Any]) -> None:
        if self._held is None:
            if self._path.stat().st_size != self._size:
                raise OptscoutError(f"another call has added to {self._path}; open a new Session")
            self._hold()
        # By name, since an editor that saves the file replaces it.
        with self._path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            unended = file.read(1) not in b"\n"
            file.write(b"\n" * unended + json.dumps(line).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def _read(self, file: IO[bytes]) -> None:
        file.seek(0)
        bounds = np.column_stack([self._lower, self._upper]).tolist()
        seed, self.entries, cut = parse(self._path, file.read(), bounds)
        if cut:
            file.truncate(file.tell() - cut)
        self.resumed = seed is not None
        self.seed = secrets.randbits(52) if seed is None else seed
        if not self.resumed:
            self._write({"optscout_journal": _FORMAT, "bounds": bounds, "seed": self.seed})


def parse(
    path: Path, content: bytes, bounds: list[list[float]] | None = None
) -> tuple[int | None, list[Entry], int]:
    """A journal's seed, if it has begun, its entries, and the length of a last line cut short."""
    entries: list[Entry] = []
    seed, limits = None, np.empty((2, 0))
    for number, line in enumerate(content.removeprefix(BOM_UTF8).splitlines(True), start=1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line.decode())
        except ValueError:
            fields = None
            ours = seed is not None or _OPENING.startswith(line[: len(_OPENING)])
            if ours and not line.endswith((b"\n", b"\r")):
                return seed, entries, len(line)
        try:
            if seed is not None:
                entries.append(_entry(fields, *limits))
            elif b'"optscout_journal"' in line:
                _check_header(path, fields, bounds)
                seed, limits = int(fields["seed"]), np.array(fields["bounds"], dtype=float).T
            else:
                advice = "; name a new file" if bounds else ""
                raise InputError(f"{path} is not a journal of optscout's, or not in UTF-8{advice}")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            raise InputError(
                f"line {number} of the journal {path} is damaged; mend or delete it"
            ) from None
    return seed, entries, 0


def _check_header(path: Path, header: Any, bounds: list[list[float]] | None) -> None:
    if (stated := header["optscout_journal"]) != _FORMAT:
        if type(stated) is int and stated > _FORMAT:
            raise InputError(f"the journal {path} needs a newer optscout")
        raise InputError(
            f"the journal {path} gives its format as {json.dumps(stated)}; "
            f'"optscout_journal" must be the number {_FORMAT}, without quotes'
        )
    if not all(type(limit) in (int, float) for pair in header["bounds"] for limit in pair):
        raise InputError(f'the "bounds" of the journal {path} must be numbers, without quotes')
    if bounds is not None and header["bounds"] != bounds:
        raise InputError(
            f"the journal {path} was made with other bounds, {header['bounds']}; "
            "name a new file, and pass the old evaluations as `data`"
        )


def _entry(fields: Any, lower: Floats, upper: Floats) -> Entry:
    asked = _point(fields["asked"], lower, upper) if "asked" in fields else None
    epsilon, origin = float(fields.get("epsilon", DOUBLE)), int(fields.get("origin", 0))
    if not (DOUBLE <= epsilon < 1 and origin >= 0):
        raise ValueError
    if asked is not None and "x" not in fields:
        return Entry(None, asked=asked, origin=origin)
    x, y = _point(fields["x"], lower, upper), math.nan if fields["y"] is None else fields["y"]
    extra, stage = bool(fields.get("extra")), str(fields.get("stage", ""))
    outputs = NO_OUTPUTS
    if fields.keys() & _OUTPUTS:
        vectors = [np.array(fields.get(name, []), dtype=float) for name in _OUTPUTS]
        if not all(vector.ndim == 1 and np.isfinite(vector).all() for vector in vectors):
            raise ValueError
        outputs = Outputs(*vectors)
    return Entry(x, float(y), asked, epsilon, origin, extra, stage, outputs)


def _point(given: Any, lower: Floats, upper: Floats) -> Floats:
    x = np.array(given, dtype=float)
    if x.shape != lower.shape or not ((lower <= x) & (x <= upper)).all():
        raise ValueError
    return x

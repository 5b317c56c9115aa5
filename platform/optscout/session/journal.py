"""A file of evaluations that survives a kill: one line of JSON for each event.

A header says what the question was, and begins a search that takes all lines above it as data.
"""

import json
import math
import os
import re
import reprlib
import secrets
import sys
import time
import warnings
from codecs import BOM_UTF8
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import numpy as np

from optscout.arrays import Floats
from optscout.core.archive import Archive, Reading, key_of
from optscout.core.fingerprint import Fingerprint
from optscout.core.space import Space
from optscout.core.values import DOUBLE
from optscout.errors import DataWarning, InputError, OptscoutError
from optscout.session import migrations
from optscout.session.question import Limit, Question

_FORMAT, _KEY = 2, "optscout_journal"
_OPENING = b'{"optscout_journal": '
_ADVICE = "name a new file"


@dataclass(frozen=True, eq=False)
class Entry:
    """An evaluation or, without an `outcome`, a request for a point beyond those that were ready.

    Attributes
    ----------
    asked : ndarray of shape (d,), optional
        The point that was asked for, where that is not `x`.
    stage, turn : str, int
        The optimizer that asked for it, or else "told" or "extra", and a number for its stage.
    """

    x: Floats | None = None
    outcome: float | Reading | None = None
    asked: Floats | None = None
    stage: str = ""
    seed: int | None = None
    fresh: bool = False
    unasked: bool = False
    turn: int = -1


@dataclass
class Contents:
    """What a file holds, read as answers to `question`.

    Attributes
    ----------
    header : dict
        The last one.
    first : int
        The entry with which its search begins.
    notes : dict
        What was noted since the last evaluation, such as the `tol` that was met.
    """

    question: Question
    header: dict[str, Any]
    entries: list[Entry] = field(default_factory=list)
    first: int = 0
    notes: dict[str, Any] = field(default_factory=dict)


def read(path: Path) -> tuple[Question, Archive, list[tuple[int, str]]] | None:
    """The question, the trials and the number and name of each one's stage.

    It takes no lock, so the run may go on.
    """
    try:
        lines = _lines(path, path.read_bytes(), "")[0]
    except OSError as error:
        raise InputError(f"cannot read the journal {path}: {error.strerror}") from error
    if not lines:
        return None
    contents = _contents(path, lines, None)
    archive = Archive(contents.question.ranking())
    entries = [entry for entry in contents.entries if entry.outcome is not None]
    for entry in entries:
        restore(archive, contents.question.space, entry)
    return contents.question, archive, [(entry.turn, entry.stage) for entry in entries]


def began(path: Path) -> float:
    """When its run began or, if the file does not say, when it was last written."""
    with suppress(OSError):
        with path.open("rb") as file:
            stated = re.search(rb'"began"\s*:\s*(\d+(?:\.\d+)?)', file.readline())
        return float(stated[1]) if stated else path.stat().st_mtime
    return math.inf


def restore(archive: Archive, space: Space, entry: Entry) -> None:
    """Add an earlier evaluation. One that today's linear constraints rule out takes no part."""
    assert entry.x is not None
    assert entry.outcome is not None
    trial = archive.add(key_of(entry.x))
    trial.seed, trial.fresh = entry.seed, entry.fresh
    if space.polytope and not space.holds(entry.x if entry.asked is None else entry.asked):
        trial.violation = math.inf
    archive.tell(trial, entry.outcome)


class Identified:
    """An objective that says itself what its answers depend on, as a program does.

    Attributes
    ----------
    identity : dict
        By name, all that makes it the function it is. It may gain entries as it is called.
    accept_changes : bool
        Whether a journal with another identity serves all the same.
    """

    def __init__(self) -> None:
        self.identity: dict[str, Any] = {}
        self.accept_changes = False

    def recall(self, recorded: Iterable[str]) -> None:
        """Add today's value of each entry that an earlier call had gained."""


class Journal:
    """Opens or creates the file, and locks it. Only a last line that a kill cut short is removed.

    `watched` holds what the answers depend on: `fun` and its `args`, if the session knows them.

    Attributes
    ----------
    seed : int
        Drawn when the file was made, for calls that give no seed and must still repeat themselves.
    contents : Contents, optional
        What the file held, if it had been opened before.
    changed, doubted : bool
        Whether the limits have changed since, and whether the constraints' code may have.
    """

    def __init__(self, path: Path, question: Question, watched: dict[str, Any]) -> None:
        self._path = path.absolute()  # The objective may change the current folder.
        self._question, self._watched = question, watched
        self._fun = fun if isinstance(fun := watched.get("fun"), Identified) else Identified()
        self._held: IO[bytes] | None = None
        self.stage: tuple[int, str] | None = None  # That of the last evaluation.
        self._due = self._wrote = self.changed = self.doubted = False
        self.contents: Contents | None = None
        file = self._hold()
        try:
            file.seek(0)
            self._content = bytearray(file.read())
            lines, cut = _lines(path, bytes(self._content), f"; {_ADVICE}")
            self.seed, self._digests = secrets.randbits(52), self._digested()
            self._known = [self._digests]
            if lines:
                self.contents = _contents(path, lines, question)
                self._compare(self.contents)
            if cut:
                del self._content[-cut:]
                file.truncate(len(self._content))
            if not lines:
                self._write(self._header() | {"began": time.time()})
        except BaseException:
            self.release()
            raise

    def begin(self) -> None:
        """Say that the next line is the first of a new search."""
        self._due, self.stage = True, None

    def record(self, entry: Entry) -> None:
        """Return once the entry is on the disk."""
        line: dict[str, Any] = {"ask": True if entry.x is None else entry.x}
        if (outcome := entry.outcome) is not None:
            reading = outcome if isinstance(outcome, Reading) else Reading(outcome)
            line = {"x": entry.x, "y": reading.value if math.isfinite(reading.value) else None}
            more = {
                "asked": entry.asked,
                "stage": entry.stage if (entry.turn, entry.stage) != self.stage else None,
                "extra": entry.unasked or None,
                "seed": entry.seed,
                "fresh": entry.fresh or None,
                "epsilon": reading.epsilon if reading.epsilon != DOUBLE else None,
                "residuals": None if self._question.objective else reading.residuals,
                "constraints": reading.limited[: len(self._question.constraints)] or None,
                "outputs": reading.outputs or None,
            }
            line |= {name: value for name, value in more.items() if value is not None}
        grown = {k: v for k, v in self._fun.identity.copy().items() if k not in self._digests}
        notes = [{"note": {"digests": grown}}] * bool(grown)
        self._write(*[self._header()] * self._due, *notes, line)
        self._wrote, self._digests = True, self._digests | grown
        self._known += [grown] * bool(grown)
        if self._due:
            self._known = [self._digests]
        self._due, self.stage = False, self.stage if outcome is None else (entry.turn, entry.stage)

    def note(self, **notes: Any) -> None:
        self._write(*[self._header()] * self._due, {"note": notes})
        self._due = False

    def close(self) -> None:
        """A function that keeps count of its calls has changed by now, and is still the same."""
        with suppress(OptscoutError):
            if self._held and self._wrote and self._unknown(digests := self._digested()):
                self._write({"note": {"digests": digests}})
        self.release()

    def release(self) -> None:
        """Let other calls open the file. If none adds to it, this one may still do so."""
        if self._held is not None:
            self._size = os.fstat(self._held.fileno()).st_size
            self._held.close()
            self._held = None

    def _hold(self) -> IO[bytes]:
        try:
            file = self._path.open("a+b", buffering=0)
        except OSError as error:
            raise InputError(f"cannot open the journal {self._path}: {error.strerror}") from error
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                raise OptscoutError(
                    f"the journal {self._path} is in use by another call or Session; "
                    "let that finish or close it, or name another file"
                ) from None
            except OSError:  # Some network file systems have no locks.
                pass
        self._held = file
        _OPEN.add(self)
        return file

    def _write(self, *lines: dict[str, Any]) -> None:
        text = b"".join(json.dumps(line, default=_as_json).encode() + b"\n" for line in lines)
        try:
            file = self._in_place()
            size, whole = os.fstat(file.fileno()).st_size, text
            file.seek(max(size - 1, 0))
            if not size:  # It was moved, deleted or emptied, so it is written anew.
                whole = bytes(self._content).rstrip() + b"\n" * bool(self._content) + text
            elif file.read(1) not in b"\r\n":
                whole = b"\n" + text
            try:
                while whole:
                    whole = whole[file.write(whole) :]
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(size)
                raise
        except OSError as error:
            raise OptscoutError(
                f"cannot write the journal {self._path}: {error.strerror}"
            ) from error
        self._content += b"\n" * (self._content[-1:] not in b"\r\n") + text

    def _in_place(self) -> IO[bytes]:
        """The file that now has the journal's name. An editor that saves it replaces it."""
        released = self._held is None
        with suppress(FileNotFoundError):
            if self._held and os.path.samestat(os.fstat(self._held.fileno()), self._path.stat()):
                return self._held
        self.release()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        (file := self._hold()).seek(0)
        found = file.read()
        if found and (len(found) != self._size if released else b"%d" % self.seed not in found):
            file.close()
            self._held = None
            raise OptscoutError(f"another call has added to {self._path}; open a new Session")
        return file

    def _digested(self) -> dict[str, Any]:
        """By name, what the answers depend on. Only a change of code may be harmless."""
        fun, constraints = self._watched.get("fun"), self._question.constraints
        found = self._fun.identity.copy()
        parts: dict[str, object] = {f"{each.name}'s code": each.fun for each in constraints}
        parts |= {f"{each.name}'s args": each.args for each in constraints}
        if fun is not None and not found:
            parts |= {"fun's code": fun, "args": self._watched["args"]}
        for name, part in parts.items():
            with suppress(RecursionError):
                found[name.replace("constraints'", "constraints[0]'")] = Fingerprint(
                    part, streams=False
                ).digest
        return dict(json.loads(json.dumps(found, default=_as_json)))

    def _unknown(self, digests: dict[str, Any]) -> list[str]:
        return [k for k, v in digests.items() if all(each.get(k) != v for each in self._known)]

    def _header(self) -> dict[str, Any]:
        return {
            _KEY: _FORMAT,
            "seed": self.seed,
            **_described(self._question),
            "digests": self._digests,
        }

    def _compare(self, contents: Contents) -> None:
        """Refuse a file that answers another question. A limit may change."""
        then, now = contents.header, json.loads(json.dumps(self._header(), default=_as_json))
        self.seed, name = int(then["seed"]), f"the journal {self._path}"
        for key in ("objective", "residuals", "seeded", "context"):
            if then.get(key, now[key]) != now[key]:
                raise InputError(f"{name} was made with {key}={then[key]!r}; {_ADVICE}")
        if then.get("noisy") and not now["noisy"]:
            raise InputError(
                f"{name} was made with noisy=True, and its least value is luck; {_ADVICE}"
            )
        self._known = [then.get("digests", {}), *contents.notes.get("all digests", [])]
        recorded = dict(ChainMap(*self._known))
        self._fun.recall(recorded)
        self._digests |= self._fun.identity
        self.doubted = any(key not in recorded for key in self._digests if key.startswith("constr"))
        changes = recorded.keys() & self._unknown(self._digests)
        for key in sorted(changes, key=lambda key: key.endswith("code")):
            if self._fun.accept_changes:
                self._wrote = True  # So that closing notes the new digests.
                break
            if not key.endswith("'s code"):
                raise InputError(f"{name} was made with other {key}; restore that, or {_ADVICE}")
            self.doubted |= key.startswith("constraints")
            warnings.warn(
                f"{key}, or a value that it uses, has changed since {name} was made. "
                f"If its results have too, {_ADVICE}",
                DataWarning,
                stacklevel=5,
            )
        self._digests = recorded | self._digests
        self.changed = any(then.get(key) != now[key] for key in now.keys() - {"digests", "seed"})


def _described(question: Question) -> dict[str, Any]:
    space, polytope = question.space, question.space.polytope

    def pair(limit: Limit) -> list[list[float | None]]:
        return [
            [each if math.isfinite(each) else None for each in side.tolist()]
            for side in (limit.low, limit.high)
        ]

    return {
        "bounds": np.column_stack([space.lower, space.upper]),
        "names": space.names,
        "integer": space.whole,
        "log": space.log,
        "values": {space.names[i]: values for i, values in space.values.items()},
        "choices": {space.names[i]: [*map(label, each)] for i, each in space.choices.items()},
        "linear": polytope and [polytope.matrix, *pair(Limit("", polytope.low, polytope.high))],
        "constraints": [pair(each) for each in question.constraints],
        "limits": {each.name: pair(each) for each in question.limits},
    } | {
        key: getattr(question, key)
        for key in ("objective", "residuals", "noisy", "seeded", "context")
    }


def label(choice: object) -> object:
    """A category in a form that is the same in every process."""
    if choice is None or isinstance(choice, str | int | float):
        return choice
    return f"{type(choice).__name__} {Fingerprint(choice, streams=False).digest[:12]}"


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _question_of(header: dict[str, Any]) -> Question:
    """As far as a file tells it, which is without the constraints' functions."""

    def limit(name: str, pair: list[list[float | None]]) -> Limit:
        low, high = np.array(pair, dtype=float)
        return Limit(
            name, np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        )

    (lower, upper), names = np.array(header["bounds"], dtype=float).T.copy(), tuple(header["names"])
    values, choices = (
        {names.index(k): tuple(v) for k, v in header[key].items()} for key in ("values", "choices")
    )
    whole, log = np.array([header["integer"], header["log"]], dtype=bool)
    space = Space(lower, upper, whole, log, names, values, choices)
    if header["linear"]:
        sides = limit("", header["linear"][1:])
        space = space.constrained(
            np.array(header["linear"][0], dtype=float), sides.low, sides.high, None
        )
    return Question(
        space,
        tuple(limit(f"constraints[{i}]", pair) for i, pair in enumerate(header["constraints"])),
        tuple(limit(name, pair) for name, pair in header["limits"].items()),
        **{
            key: header[key]
            for key in ("objective", "residuals", "noisy", "seeded", "context")
            if key in header
        },
    )


def _lines(path: Path, content: bytes, advice: str) -> tuple[list[tuple[int, Any]], int]:
    """Each object with its line's number, and the length of a last line that was cut short."""
    lines: list[tuple[int, Any]] = []
    texts = content.removeprefix(BOM_UTF8).splitlines(True)
    for number, text in enumerate(texts, start=1):
        if not text.strip():
            continue
        if not (lines or f'"{_KEY}"'.encode() in text or _OPENING.startswith(text)):
            raise InputError(f"{path} is not a journal of optscout's, or not in UTF-8{advice}")
        try:
            lines.append((number, json.loads(text.decode())))
        except ValueError:
            if not text.endswith((b"\n", b"\r")):
                return lines, len(text)
            if not (number < len(texts) and texts[number].startswith(text.rstrip())):  # A retry.
                lines.append((number, None))
    return lines, 0


def _contents(path: Path, lines: list[tuple[int, Any]], question: Question | None) -> Contents:
    """The lines as answers to `question`, or else to the last that the file states."""
    headers = [(n, line) for n, line in lines if isinstance(line, dict) and _KEY in line]
    for number, header in headers:
        with _blaming_line(path, number):
            _check_header(path, header)
    with _blaming_line(path, lines[0][0]):
        if lines[0][1][_KEY] == 1:
            later = [header for _, header in headers[1:]]
            lines = migrations.from_first(
                path, lines, later[0] if later else _described(question) if question else None
            )
            headers[0] = lines[0]
    with _blaming_line(path, headers[-1][0]):
        contents = Contents(question or _question_of(headers[-1][1]), headers[-1][1])
    order, stage, turn = np.empty(0, dtype=int), "", -1
    for number, line in lines:
        with _blaming_line(path, number):
            if _KEY in line:
                order, contents.first = _order(path, line, contents.question), len(contents.entries)
                contents.notes = {}
            elif "note" in line:
                contents.notes.setdefault("all digests", []).append(line["note"].get("digests", {}))
                contents.notes |= line["note"]
            elif "ask" in line:
                x = None if line["ask"] is True else np.array(line["ask"], dtype=float)[order]
                contents.entries.append(Entry(x))
            else:
                stage, turn = (str(line["stage"]), number) if "stage" in line else (stage, turn)
                contents.entries.append(
                    replace(_entry(path, line, order, contents.question), stage=stage, turn=turn)
                )
                contents.notes.pop("tol", None)
    return contents


@contextmanager
def _blaming_line(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise InputError(
            f"line {number} of the journal {path} is damaged; mend or delete it"
        ) from None


def _check_header(path: Path, header: dict[str, Any]) -> None:
    if (stated := header[_KEY]) not in (1, _FORMAT):
        if type(stated) is int and stated > _FORMAT:
            raise InputError(f"the journal {path} needs a newer optscout")
        raise InputError(
            f"the journal {path} gives its format as {json.dumps(stated)}; "
            f'"{_KEY}" must be the number {_FORMAT}, without quotes'
        )
    if not all(type(limit) in (int, float) for pair in header["bounds"] for limit in pair):
        raise InputError(f'the "bounds" of the journal {path} must be numbers, without quotes')
    int(header["seed"])


def _order(path: Path, header: dict[str, Any], question: Question) -> Any:
    """Where each of today's parameters stands in the points below a header."""
    now = json.loads(json.dumps(_described(question), default=_as_json))
    names, order = header["names"], np.arange(len(header["bounds"]))
    if names and now["names"]:
        if sorted(names) != sorted(now["names"]):
            raise InputError(f"the journal {path} has the parameters {names}; {_ADVICE}")
        order = np.array([names.index(name) for name in now["names"]])
    if [header["bounds"][i] for i in order] != now["bounds"]:
        raise InputError(
            f"the journal {path} was made with other bounds, {reprlib.repr(header['bounds'])}; "
            f"{_ADVICE}, and pass the old evaluations as `data`"
        )
    for key in ("values", "choices"):
        if header[key] != now[key]:
            raise InputError(
                f"the journal {path} was made with other {key}, {header[key]}; {_ADVICE}"
            )
    if len(header["constraints"]) != len(now["constraints"]) or (
        header.get("residuals", now["residuals"]) != now["residuals"]
    ):
        raise InputError(
            f"the journal {path} was made with other residuals or constraints; {_ADVICE}"
        )
    if header.get("objective", now["objective"]) != now["objective"]:
        raise InputError(
            f"the journal {path} was made with objective={header['objective']!r}; {_ADVICE}"
        )
    return order


def _entry(path: Path, line: dict[str, Any], order: Any, question: Question) -> Entry:
    space = question.space
    x, asked = (np.array(line.get(key, line["x"]), dtype=float) for key in ("x", "asked"))
    epsilon = float(line.get("epsilon", DOUBLE))
    if not (x.shape == asked.shape == order.shape and DOUBLE <= epsilon < 1):
        raise ValueError
    x, asked = x[order], asked[order]
    if not ((space.lower <= x) & (x <= space.upper)).all():
        raise ValueError
    if space.discrete.any() and (space.snap(x) != x).any():
        raise InputError(
            f"the journal holds the point {x.tolist()}, which integrality rules out; {_ADVICE}"
        )
    value = math.nan if line["y"] is None else float(line["y"])
    outcome: float | Reading = value
    if math.isfinite(value) and (question.structured or question.objective):
        returned = line["residuals"] if question.residuals and "outputs" not in line else value
        if question.objective is not None:
            returned = line.get("outputs") or {question.objective: returned}
        try:
            outcome = question.read(x, returned, "it must hold", line.get("constraints", []))
        except InputError as error:
            raise InputError(
                f"the journal {path} cannot answer this call: {error}; {_ADVICE}"
            ) from None
    if epsilon != DOUBLE:
        outcome = replace(
            outcome if isinstance(outcome, Reading) else Reading(outcome), epsilon=epsilon
        )
    seed, flags = line.get("seed"), (bool(line.get("fresh")), bool(line.get("extra")))
    return Entry(x, outcome, asked if "asked" in line else None, "", seed and int(seed), *flags)


def _let_go_in_child() -> None:
    """A forked process would keep the files locked, even after its parent was killed."""
    for journal in _OPEN:
        journal.release()


_OPEN: WeakSet[Journal] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)

"""COCO's published results: the entries of its data archive, and its "best of 2009".

An entry is downloaded once, checked and kept. A suite's folder in the archive has a listing: a
Python literal of (path, SHA-256, size) tuples. The best of 2009 is read from cocopp's files where
that is installed. Importing cocopp would download listings.
"""

import ast
import hashlib
import logging
import os
import re
import tarfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError, OptscoutError, unknown
from optscout.formats.bundle import ARCHIVE_SUFFIX
from optscout.formats.logs import COCO_SUITES, suite_name
from optscout.formats.text import some

ADDRESS = "https://numbbo.github.io/data-archive/data-archive"
LISTING = "coco_archive_definition.txt"
MAX_BYTES, MAX_LISTING_BYTES = 2**30, 2**20
_TIMEOUT = 30

log = logging.getLogger(__name__)

_REFERENCE_FILES = {"bbob": "best2009-bbob.tar.gz", "bbob-noisy": "best2009-bbob-noisy.tar.gz"}
WITH_REFERENCE = tuple(_REFERENCE_FILES)
_MEMBER = re.compile(r"_f0*(\d+)_d0*(\d+)\.dat$")


class _Unreachable(OptscoutError):
    pass


class _NotListed(InputError):
    pass


def fetch(name: str, *wanted: str) -> Path:
    """The file of an entry such as "2009/BFGS", from the first of these suites that has it.

    The name may begin with another suite's folder.
    """
    name, suites = name.strip().strip("/"), [suite for suite in wanted if suite in COCO_SUITES]
    if folder := re.match(r"(bbob[a-z-]*|sbox-cost)/(.+)", name, re.IGNORECASE):
        suites, name = [suite_name(folder[1])], folder[2]
    *first, last = dict.fromkeys(suites or ["bbob"])
    for suite in first:
        with suppress(_NotListed):
            return _fetch(name, suite)
    return _fetch(name, last)


def _fetch(name: str, suite: str) -> Path:
    listing = _cached(suite, LISTING)
    entries = _entries(listing) if listing.exists() else {}
    if not _matches(name, entries):
        try:  # The archive grows, so a listing from earlier may lack the name.
            _download(suite, LISTING, MAX_LISTING_BYTES, _entries)
        except _Unreachable as error:
            if not entries:
                raise
            raise _NotListed(f"{_not_listed(name, entries)} If it is new: {error}") from error
        entries = _entries(listing)
    found = _matches(name, entries)
    if not found:
        raise _NotListed(_not_listed(name, entries))
    if found[1:]:
        raise InputError(f"{name!r} fits several entries; name one of {some(found)}")

    def check(file: Path) -> None:
        with file.open("rb") as content:
            if hashlib.file_digest(content, "sha256").hexdigest() != entries[found[0]]:
                raise InputError(
                    f"{found[0]} does not have the SHA-256 that {listing} gives it; delete that "
                    f"listing and any {path}, and try again"
                )

    if (path := _cached(suite, found[0])).exists():
        check(path)
    else:
        _download(suite, found[0], MAX_BYTES, check)
    return path


def _matches(name: str, entries: dict[str, str]) -> list[str]:
    """Entries are YEAR/ALGORITHM_AUTHOR_….tgz. A name may leave out the year, or parts from "_"."""
    wanted = re.escape(ARCHIVE_SUFFIX.sub("", name))
    for ending in ("$", "_"):
        pattern = re.compile(f"(^|/){wanted}{ending}", re.IGNORECASE)
        if found := [path for path in entries if pattern.search(ARCHIVE_SUFFIX.sub("", path))]:
            return found
    return []


def _not_listed(name: str, entries: dict[str, str]) -> str:
    message = unknown("published entry", name, {path.partition("_")[0] for path in entries})
    return message if message.endswith("?") else f"{message}."


def _entries(listing: Path) -> dict[str, str]:
    """The SHA-256 of each path that stays inside the archive."""
    try:
        rows = ast.literal_eval(listing.read_text(encoding="utf-8-sig").strip())
        return {
            path: digest.lower()
            for path, digest, *_ in rows
            if ARCHIVE_SUFFIX.search(path) and not {"", ".."} & set(path.split("/"))
        }
    except (ValueError, SyntaxError, TypeError, AttributeError, MemoryError, RecursionError):
        raise InputError(
            f"the {LISTING} for {listing.parent} is not a listing of COCO's archive; delete any "
            "copy there, and check what its address serves"
        ) from None


def _cached(suite: str, path: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "optscout", "coco-archive", suite, path)


def _download(suite: str, path: str, limit: int, check: Callable[[Path], object]) -> None:
    """Put a file into the cache, only once it is whole and has passed `check`."""
    address = (os.environ.get("OPTSCOUT_COCO_ARCHIVE") or ADDRESS).rstrip("/")
    url, target = f"{address}/{suite}/{quote(path)}", _cached(suite, path)
    partial = target.with_name(f".{uuid.uuid4().hex}")
    log.info("Downloading %s", url)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with urlopen(url, timeout=_TIMEOUT) as response, partial.open("wb") as file:
            while chunk := response.read(2**20):
                if file.write(chunk) and file.tell() > limit:
                    raise InputError(f"{url} is larger than the limit of {limit // 2**20:,} MiB")
        check(partial)
        partial.replace(target)
    except InputError:
        raise
    except (OSError, HTTPException, ValueError) as error:
        sequel = " It names the entry's own file, which is needed next." if path == LISTING else ""
        raise _Unreachable(
            f"cannot download {url} ({getattr(error, 'reason', error)}). Fetch it elsewhere, and "
            f"save it as {target}.{sequel}"
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def best_of_2009(suite: str, function: str, dimension: int, targets: Floats) -> Floats | None:
    """The ERT at each target, or None if cocopp is not installed or lacks the problem."""
    rows = _reference_rows(suite).get((function, dimension))
    if rows is None:
        return None
    # Targets descend, and those with equal ERTs share the row of the finest. They have 16 digits.
    row = np.searchsorted(-rows[:, 1], -targets * (1 + 1e-12))
    return np.append(rows[:, 0], np.inf)[row]


def has_cocopp() -> bool:
    return find_spec("cocopp") is not None


@cache
def _reference_rows(suite: str) -> dict[tuple[str, int], Floats]:
    """Rows of (ERT, target), by function and dimension."""
    package = find_spec("cocopp")
    if suite not in _REFERENCE_FILES or package is None or package.origin is None:
        return {}
    path = Path(package.origin).with_name("refalgs") / _REFERENCE_FILES[suite]
    if not path.is_file():
        return {}
    found = {}
    with tarfile.open(path) as archive:
        for member in archive:
            is_data = "/._" not in member.name and (name := _MEMBER.search(member.name))
            if is_data and name and (file := archive.extractfile(member)):
                rows = [line.split()[:2] for line in file if line[:1].isdigit()]
                found[name[1], int(name[2])] = np.array(rows, dtype=float)
    return found

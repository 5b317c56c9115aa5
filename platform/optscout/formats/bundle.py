"""The log files in a folder or an archive. Nothing is ever unpacked to disk."""

import io
import lzma
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from optscout.errors import InputError

MAX_UNPACKED_BYTES = 2**30
MAX_MEMBERS = 100_000
MAX_LOG_BYTES = 256 * 2**20

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tbz2?|txz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
_LOG_SUFFIXES = (".info", ".json", ".dat", ".tdat")
# RuntimeError is how zipfile reports a password or an unknown compression.
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


class Bundle:
    """Log files by their path within a source, with forward slashes.

    Only files that were listed can be read, so a path inside a log leads nowhere else.
    `archives` lists the archives within, which stay closed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._readers: dict[str, Callable[[], bytes]] = {}
        self._spellings: dict[str, str] = {}
        self.archives: list[str] = []
        self._members = 0
        self._unpacked = 0

    @property
    def name(self) -> str:
        """The source's own name, without an archive's suffix."""
        return ARCHIVE_SUFFIX.sub("", _normal(self.path.resolve().name))

    def names(self, suffix: str) -> list[str]:
        """List the files with this suffix."""
        return sorted(name for name in self._readers if name.lower().endswith(suffix))

    def beside(self, name: str, reference: str) -> str | None:
        """Find the file that the file `name` refers to, in any letter case as Windows would."""
        wanted = _normal(posixpath.join(posixpath.dirname(name), reference))
        return wanted if wanted in self._readers else self._spellings.get(wanted.lower())

    def text(self, name: str) -> str:
        """Read a file. Old comments come in any encoding, and only numbers must be exact."""
        with _reading(self.path):
            return io.TextIOWrapper(
                io.BytesIO(self._readers[name]()), "utf-8-sig", "replace"
            ).read()

    def _count(self, unpacked: int) -> None:
        self._members += 1
        self._unpacked += unpacked
        if self._members > MAX_MEMBERS:
            raise InputError(f"{self.path} holds more than the limit of {MAX_MEMBERS:,} files")
        if self._unpacked > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{self.path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB; "
                "if you trust it, unpack it and give the folder"
            )

    def _wants(self, name: str, size: int) -> bool:
        name = _normal(name)
        if posixpath.basename(name).startswith("._"):  # macOS adds such a twin to every file.
            return False
        if ARCHIVE_SUFFIX.search(name):
            self.archives.append(name)
        if not name.lower().endswith(_LOG_SUFFIXES):
            return False
        if size > MAX_LOG_BYTES:
            limit = MAX_LOG_BYTES // 2**20
            raise InputError(f"{self.path}: {name} is larger than the limit of {limit} MiB")
        return True

    def _add(self, name: str, read: Callable[[], bytes]) -> None:
        name = _normal(name)
        self._readers[name] = read
        self._spellings[name.lower()] = name

    def _list_folder(self) -> None:
        for parent, folders, files in os.walk(self.path):
            folders[:] = [folder for folder in folders if not folder.startswith(".")]
            for file in (Path(parent, name) for name in files):
                self._count(0)
                name = file.relative_to(self.path).as_posix()
                if file.is_file() and self._wants(name, file.stat().st_size):
                    self._add(name, file.read_bytes)

    def _list_zip(self, archive: zipfile.ZipFile) -> None:
        def read(member: zipfile.ZipInfo) -> bytes:
            # Asking for the declared size bounds the work, should the declaration be false.
            with archive.open(member) as file:
                return file.read(member.file_size)

        for member in archive.infolist():
            self._count(member.file_size)
            if self._wants(member.filename, member.file_size):
                self._add(member.filename, partial(read, member))

    def _load_tar(self) -> None:
        # A compressed tar can only be read from start to end, so its logs are kept in memory.
        with tarfile.open(self.path) as archive:
            for member in archive:
                self._count(member.size)
                wanted = member.isfile() and self._wants(member.name, member.size)
                if wanted and (file := archive.extractfile(member)):
                    self._add(member.name, partial(bytes, file.read()))
            # tarfile takes a damaged header for the end, and stops short of the checksum.
            while rest := cast(IO[bytes], archive.fileobj).read(2**20):
                self._count(len(rest))
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("data follows the last readable file")


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Open a folder, or a zip or tar archive whatever its suffix claims."""
    bundle = Bundle(path)
    with ExitStack() as stack:
        with _reading(path):
            if path.is_dir():
                bundle._list_folder()
            elif tarfile.is_tarfile(path):  # First, as a tar that ends in a zip passes for one.
                bundle._load_tar()
            elif zipfile.is_zipfile(path):
                bundle._list_zip(stack.enter_context(zipfile.ZipFile(path)))
            else:
                raise InputError(f"{path} is not a zip or tar archive, or was cut short")
        yield bundle


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or cannot be read: {error}") from error


def _normal(name: str) -> str:
    """Old archives hold names in any encoding, and Parquet takes only UTF-8."""
    text = name.encode(errors="surrogateescape").decode(errors="replace")
    return posixpath.normpath(text.replace("\\", "/"))

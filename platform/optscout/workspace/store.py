"""Files in a folder or an object store, each visible whole or not at all."""

import errno
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from optscout.errors import InputError, OptscoutError
from optscout.workspace.secrets import holds_credentials, redact

PATIENCE = 60  # Seconds for which a failing remote store is retried.

_REFUSALS = ("ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH", "NO_SUCH_BUCKET")

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class StoreError(OptscoutError):
    """The workspace's storage cannot be read or written."""


class Store:
    """The files under one folder or URI, by relative name."""

    def __init__(self, location: str) -> None:
        if "://" not in location:
            self._fs, self._root = fs.LocalFileSystem(), Path(location).expanduser().as_posix()
        elif holds_credentials(location):
            raise InputError(
                "the workspace URI holds credentials; set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY in the environment instead"
            )
        else:
            try:
                self._fs, self._root = fs.FileSystem.from_uri(location)
            except (pa.ArrowException, OSError) as error:
                raise InputError(redact(f"cannot use the workspace {location}: {error}")) from None
        self.folder = Path(self._root).resolve() if self._fs.type_name == "local" else None
        self._root = self.folder.as_posix() if self.folder else self._root.rstrip("/")
        self.location = str(self.folder or location)

    def names(self, folder: str = "", *, recursive: bool = False) -> list[str]:
        """Sorted names of the files in a folder, or of all beneath it. Hidden ones are left out."""
        return sorted(name for name, info in self.entries(folder, recursive) if info.is_file)

    def entries(self, folder: str = "", recursive: bool = False) -> list[tuple[str, fs.FileInfo]]:
        """The files and folders in a folder, in no order."""
        select = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=recursive)
        found = self._patiently("list", lambda: self._fs.get_file_info(select))
        named = ((info.path.removeprefix(self._root).lstrip("/"), info) for info in found)
        return [pair for pair in named if not pair[0].rpartition("/")[2].startswith(".")]

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""

        def read() -> bytes | None:
            try:
                with self._fs.open_input_stream(self._path(name), compression=None) as stream:
                    return bytes(stream.read())
            except FileNotFoundError:
                return None

        return self._patiently("read", read)

    def open(self, name: str) -> Any:
        """A seekable file, for reading a part. Errors are the caller's to judge."""
        return self._fs.open_input_file(self._path(name))

    def write(
        self, name: str, content: bytes, *, durable: bool = False, patient: bool = True
    ) -> None:
        """With `durable`, the file survives a loss of power from the moment that this returns."""
        self._patiently("write to", lambda: self._write(name, content, durable), patient)

    def delete(self, name: str, *, patient: bool = True) -> None:
        def delete() -> None:
            with suppress(FileNotFoundError):
                self._fs.delete_file(self._path(name))

        self._patiently("write to", delete, patient)

    def locate(self, name: str) -> str:
        """A file's path or URI, to show to the user."""
        if self.folder:
            return str(self.folder / name)
        base, mark, query = self.location.partition("?")
        return f"{base.rstrip('/')}/{name}{mark}{query}"

    def _write(self, name: str, content: bytes, durable: bool) -> None:
        """Write under a hidden name: even on S3, an interrupted stream publishes what it has."""
        path = self._path(name)
        parent = path.rpartition("/")[0]
        hidden = f"{parent}/.{uuid4().hex}"
        if self.folder:
            self._fs.create_dir(parent)
        try:
            with self._fs.open_output_stream(hidden, compression=None) as stream:
                stream.write(content)
            if durable and self.folder:
                _sync(hidden)
            self._fs.move(hidden, path)
        except BaseException:
            with suppress(OSError):
                self._fs.delete_file(hidden)
            raise
        if durable and self.folder:
            _sync(parent)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def _patiently(self, verb: str, action: Callable[[], Result], patient: bool = True) -> Result:
        def announce(state: Any) -> None:
            if state.attempt_number == 1:
                log.warning("cannot %s the workspace; retrying for up to %d s", verb, PATIENCE)

        retrying = Retrying(
            retry=retry_if_exception(self._may_pass),
            stop=stop_after_delay(PATIENCE * patient),
            wait=wait_exponential(0.5, max=5),
            before_sleep=announce,
            reraise=True,
        )
        try:
            return retrying(action)
        except OSError as error:
            cause = "the disk is full" if error.errno == errno.ENOSPC else error
            raise StoreError(redact(f"cannot {verb} {self.location}: {cause}")) from None

    def _may_pass(self, error: BaseException) -> bool:
        lasting = any(code in str(error) for code in _REFUSALS)
        return self.folder is None and isinstance(error, OSError) and not lasting


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""A workspace: a manifest, immutable Parquet shards and small JSON records. It needs no locks."""

import json
import logging
import re
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter, ValidationError

from optscout.errors import InputError
from optscout.workspace.shards import SCHEMAS, STAMP, Shard, earliest, parse, to_parquet
from optscout.workspace.store import Store

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
MANIFEST = "optscout.json"

_FIRST_MANIFEST = b'{\n "format": 1\n}'
_OUR_NAMES = re.compile(r"\w+/(\d{8}T\d{6}[\w.-]*|(0-merged-)?[0-9a-f]{32})\.(parquet|json)")
_adapter = cache(TypeAdapter)

log = logging.getLogger(__name__)


def unique_name() -> str:
    """A name that no other writer makes, and that sorts by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid4().hex[:8]}"


def is_ours(name: str) -> bool:
    """Whether a shard or record has a name that we give. No other is ever moved or deleted."""
    return _OUR_NAMES.fullmatch(name) is not None


class Workspace:
    """The stored state of a study. Opening one writes nothing."""

    def __init__(self, location: str, *, must_exist: bool = True) -> None:
        self.store = Store(location)
        self._unreadable: set[str] = set()
        if self.store.folder and self.store.folder.is_file():
            raise InputError(f"{location} is a file, not a workspace")
        # Listing comes first, since another process may be creating the workspace right now.
        names = {name for name, _ in self.store.entries()}
        self._has_manifest = MANIFEST in names and self._check_manifest()
        if MANIFEST not in names and must_exist:
            raise InputError(f"there is no workspace at {location}")
        if MANIFEST not in names and names - {"lost+found"}:
            raise InputError(f"{location} holds other files; give a new or empty folder")

    def create(self) -> None:
        if not self._has_manifest:
            self.write_record(MANIFEST, {"format": FORMAT})
            self._has_manifest = True

    def write_record(self, name: str, record: object, *, patient: bool = True) -> None:
        content = json.dumps(record, indent=1, allow_nan=False).encode()
        self.store.write(name, content, patient=patient)

    def read_record(self, name: str, shape: Any = Any) -> Any:
        """A JSON record as a `shape`, such as a dataclass, or None if it is absent or no such."""
        content = self.store.read(name)
        try:
            if content is None:
                return None
            # Only Python's parser takes all that it writes, such as a path that is not UTF-8.
            return _adapter(shape).validate_python(json.loads(content))
        except ValidationError as error:
            first = error.errors()[0]
            self._pass_over(name, " ".join([*map(str, first["loc"]), first["msg"].lower()]))
        except (ValueError, RecursionError) as error:
            self._pass_over(name, error)
        return None

    def append(self, kind: str, rows: Sequence[dict[str, Any]]) -> None:
        """Add one shard."""
        table = pa.Table.from_pylist(rows, SCHEMAS[kind])
        self.store.write(f"{kind}/{unique_name()}.parquet", to_parquet(table))

    def keys(self, kind: str) -> set[str]:
        """The keys of all stored units of one kind."""
        return {key for each in self.shards(kind, ["key"]) for key in each.rows["key"].to_pylist()}

    def read(self, kind: str, keys: Iterable[str]) -> pa.Table:
        """The rows of those `keys` that are stored: each once, and in the order given."""
        table, rows = self._find(kind, keys, SCHEMAS[kind].names)
        return table.take(rows)

    def frame(self, kind: str, keys: Iterable[str], columns: Sequence[str]) -> "pd.DataFrame":
        """Some columns of `read`. Its lists are never copied, since they can fill the memory."""
        import pandas as pd

        table, rows = self._find(kind, keys, columns)
        pa.default_memory_pool().release_unused()
        table = table.select(columns)
        parts = [batch.to_pandas() for batch in table.to_batches() or [table]]
        frame: pd.DataFrame = pd.concat(parts, ignore_index=True)
        return frame.take(np.asarray(rows)).reset_index(drop=True)

    def table(
        self, kind: str, columns: Sequence[str] = (), keys: Container[str] | None = None
    ) -> pa.Table:
        """Each stored result or failed attempt once, oldest first: its stamp and `columns`."""
        table = self._gather(kind, [*STAMP, *(c for c in columns if c not in STAMP)], keys)
        return table.take(earliest(kind, table))

    def shards(
        self,
        kind: str,
        columns: Sequence[str] | None = None,
        keys: Container[str] | None = None,
        seen: set[str] | None = None,
    ) -> Iterator[Shard]:
        """The readable shards, cut down to `columns` and `keys`. A row may come more than once.

        Shards that are named in `seen` are left out, and the others are added to it.
        """
        seen = set() if seen is None else seen
        # A merge writes before it deletes, so what one listing misses, the next has in a new shard.
        listings = 2
        while listings:
            listings -= 1
            names = [n for n in self.store.names(kind) if n.endswith(".parquet") and n not in seen]
            seen.update(names)
            for name, shard in zip(names, self.load(names, columns, keys), strict=True):
                if shard:
                    yield shard
                elif name not in self._unreadable:
                    listings = 1

    def load(
        self,
        names: Sequence[str],
        columns: Sequence[str] | None = None,
        keys: Container[str] | None = None,
    ) -> Iterator[Shard | None]:
        """The named shards, with None for each that is gone or unreadable."""
        if self.store.folder:
            yield from (self._load(name, columns, keys) for name in names)
            return
        with ThreadPoolExecutor(16) as pool:
            for start in range(0, len(names), 16):  # A few at a time, to bound memory.
                some = names[start : start + 16]
                yield from pool.map(lambda name: self._load(name, columns, keys), some)

    def set_aside_damaged(self) -> Collection[str]:
        """Move damaged files out of the way, so that their units are planned again."""
        moved = set(filter(is_ours, self._unreadable))
        self._unreadable -= moved
        for name in moved:
            if (content := self.store.read(name)) is not None:
                self.store.write(f"damaged/{name}", content)
                self.store.delete(name)
                log.warning("set %s aside in damaged/; its work will be redone", name)
        return moved

    def _find(
        self, kind: str, keys: Iterable[str], columns: Sequence[str]
    ) -> tuple[pa.Table, pa.Array]:
        order = dict.fromkeys(keys)
        table = self._gather(kind, list(dict.fromkeys([*STAMP, *columns])), order)
        counted = pa.array(earliest(kind, table))
        places = pc.index_in(pa.array(order, pa.string()), table["key"].take(counted))
        return table, counted.take(places.drop_null())

    def _gather(self, kind: str, columns: Sequence[str], keys: Container[str] | None) -> pa.Table:
        empty = pa.Table.from_batches([], SCHEMAS[kind]).select(columns)
        return pa.concat_tables([empty, *(each.rows for each in self.shards(kind, columns, keys))])

    def _load(
        self, name: str, columns: Sequence[str] | None, keys: Container[str] | None
    ) -> Shard | None:
        if name in self._unreadable:
            return None
        try:
            return parse(name, self.store.open(name), columns, keys)
        except (OSError, ValueError, pa.ArrowException):
            # A store that is down raises the same errors. Only a whole copy can show damage.
            content = self.store.read(name)
        try:
            return None if content is None else parse(name, pa.BufferReader(content), columns, keys)
        except (OSError, ValueError, pa.ArrowException) as error:
            self._pass_over(name, error)
            return None

    def _pass_over(self, name: str, cause: object) -> None:
        if name not in self._unreadable:
            self._unreadable.add(name)
            message = "%s is damaged: %s" if is_ours(name) else "passing over %s: %s"
            log.warning(message, name, str(cause).partition("\n")[0])

    def _check_manifest(self) -> bool:
        """Say whether it is whole. The first release could leave it empty, or cut short."""
        content = self.store.read(MANIFEST) or b""
        if _FIRST_MANIFEST.startswith(content):
            return content == _FIRST_MANIFEST
        version = (self.read_record(MANIFEST, dict) or {}).get("format")
        if not isinstance(version, int):
            raise InputError(f"{self.store.locate(MANIFEST)} does not state a workspace format")
        if version > FORMAT:
            raise InputError(
                f"{self.store.location} has workspace format {version}, and this release reads "
                f"formats up to {FORMAT}; upgrade optscout"
            )
        return True

"""Storing results as they arrive, without making dispatch wait, and merging shards without locks.

A merge deletes shards only once it has written all their units to new ones. The new names derive
from the old, so no shard can come to replace one that replaced it, and the last holder of a unit is
never deleted, wherever merges are killed or overlap. They can leave a row in two shards. Readers
count it once, and the next merge removes the copy.
"""

import hashlib
import logging
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread
from typing import Any, Self

import numpy as np
import pyarrow as pa

from optscout.workspace.shards import SCHEMAS, STAMP, Shard, earliest, to_parquet
from optscout.workspace.store import StoreError
from optscout.workspace.workspace import Workspace, is_ours

INTERVAL = 2.0  # Seconds between shards, and so about the most finished work that a kill loses.
MERGE_AFTER = 100  # Shards. Otherwise a stage that lasts a day would pile up 43,000.

MANY = 16  # Up to so many small shards of one kind cost a reader next to nothing.
SMALL = 4_000_000  # Bytes on disk. Larger shards are not rewritten night after night.
FULL = 64_000_000  # Bytes in memory, at which a merged shard is written and another begun.

log = logging.getLogger(__name__)


class ShardWriter:
    """Gathers rows into shards, even while its caller is busy. Leaving stores whatever is left."""

    def __init__(self, workspace: Workspace, invocation: str) -> None:
        self._workspace, self._invocation = workspace, invocation
        self._rows: deque[tuple[str, dict[str, Any]]] = deque()
        self._closed, self._unmerged = Event(), 0
        self._error: BaseException | None = None
        # A daemon, since Ctrl-C can come between its start and the context that would end it.
        self._writing = Thread(target=self._work, daemon=True)
        self._merging: Thread | None = None

    def __enter__(self) -> Self:
        self._writing.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._writing.join()
        if self._merging:
            self._merging.join()
        self.tick()

    def add(self, kind: str, row: dict[str, Any]) -> None:
        self._rows.append((kind, row | {"invocation": self._invocation, "finished": time.time()}))

    def tick(self) -> None:
        """Raises if a write has failed."""
        if self._error:
            raise self._error

    def _work(self) -> None:
        try:
            while not self._closed.wait(INTERVAL):
                self._write()
                busy = self._merging and self._merging.is_alive()
                if self._unmerged >= MERGE_AFTER and not busy:
                    self._unmerged = 0
                    self._merging = Thread(target=merge_shards, args=[self._workspace])
                    self._merging.start()
            self._write()
        except BaseException as error:
            self._error = error

    def _write(self) -> None:
        rows = defaultdict(list)
        for kind, row in [self._rows.popleft() for _ in range(len(self._rows))]:
            rows[kind].append(row)
        for kind, of_kind in rows.items():
            self._workspace.append(kind, of_kind)
            self._unmerged += 1


def merge_shards(workspace: Workspace) -> None:
    """Leave few shards of each kind, and no row twice. A study can do without, if this fails."""
    try:
        for kind in SCHEMAS:
            while not _merge(workspace, kind):
                pass
    except StoreError as error:
        log.warning("the shards stay unmerged: %s", error)


def _merge(workspace: Workspace, kind: str) -> bool:
    """Returns False to start over: a shard proved damaged, or another merge took it."""
    store, schema = workspace.store, SCHEMAS[kind]
    sizes = {name: info.size for name, info in store.entries(kind) if info.is_file}
    names = sorted(name for name in sizes if is_ours(name) and name.endswith(".parquet"))
    # A later release's columns would be lost.
    shards = [s for s in workspace.load(names, STAMP) if s and s.columns <= set(schema.names)]
    if len(shards) < 2:
        return True
    counted = _counted(kind, shards)
    small = [each for each in shards if sizes[each.name] < SMALL]
    # pandas takes its columns from the first file, and merged shards come first.
    if len(small) <= MANY and all(each.columns <= shards[0].columns for each in shards):
        small = []
    # A row that does not count is dropped only together with a new copy of the one that does.
    twice = {k for s in shards for k in s.rows["key"].filter(~counted[s.name]).to_pylist()}
    sharing = [s for s in shards if twice and not twice.isdisjoint(s.rows["key"].to_pylist())]
    names = sorted({each.name for each in small + sharing})

    parts: list[pa.Table] = []
    held = 0
    for name, shard in zip(names, workspace.load(names), strict=True):
        if shard is None:
            return False
        parts.append(shard.rows if counted[name].all() else shard.rows.filter(counted[name]))
        held += parts[-1].nbytes
        if held >= FULL or (name == names[-1] and held):
            content = to_parquet(pa.concat_tables(parts).combine_chunks())
            digest = hashlib.sha256(" ".join(names).encode() + content).hexdigest()[:32]
            store.write(f"{kind}/0-merged-{digest}.parquet", content, durable=True)
            parts, held = [], 0
    with ThreadPoolExecutor(1 if store.folder else 16) as pool:
        list(pool.map(store.delete, names))
    return True


def _counted(kind: str, shards: list[Shard]) -> dict[str, np.ndarray]:
    """For each shard, which of its rows count."""
    stamps = pa.concat_tables(each.rows for each in shards)
    mask = np.zeros(len(stamps), bool)
    mask[earliest(kind, stamps)] = True
    masks = np.split(mask, np.cumsum([len(each.rows) for each in shards[:-1]]))
    return dict(zip((each.name for each in shards), masks, strict=True))

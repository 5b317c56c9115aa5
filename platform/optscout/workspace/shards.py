"""The columns of a workspace's tables, their Parquet, and which of a unit's rows counts."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from optscout.arrays import Ints

_TEXT, _INTEGER, _REAL = pa.string(), pa.int64(), pa.float64()
_STAMP = [("key", _TEXT), ("invocation", _TEXT), ("finished", _REAL)]
_COST = [("cpu_seconds", _REAL)]
_VERSIONS = [("versions", _TEXT)]  # Of the libraries that made a row, as a JSON object.
_PROBLEM = [("suite", _TEXT), ("function", _TEXT), ("dimension", _INTEGER), ("instance", _INTEGER)]

SCHEMAS = {
    "runs": pa.schema(
        [
            *_STAMP,
            *_COST,
            ("algorithm", _TEXT),
            ("optimizer", _TEXT),
            ("options", _TEXT),
            ("revision", _TEXT),
            *_PROBLEM,
            ("repetition", _INTEGER),
            ("budget", _INTEGER),
            ("evaluations", _INTEGER),
            ("stop_reason", _TEXT),
            ("optimum", _REAL),
            ("best_x", pa.list_(_REAL)),
            ("trace_evaluations", pa.list_(_INTEGER)),
            ("trace_values", pa.list_(_REAL)),
            *_VERSIONS,
            ("start_value", _REAL),
            ("constraint_evaluations", _INTEGER),
        ]
    ),
    "features": pa.schema(
        [
            *_STAMP,
            *_COST,
            *_PROBLEM,
            ("sample", _INTEGER),
            ("points", _INTEGER),
            ("dropped", _INTEGER),
            ("evaluations", pa.map_(_TEXT, _INTEGER)),
            ("raw", pa.map_(_TEXT, _REAL)),
            ("normalized", pa.map_(_TEXT, _REAL)),
            ("reasons", pa.map_(_TEXT, _TEXT)),
            *_VERSIONS,
        ]
    ),
    "fits": pa.schema(
        [
            *_STAMP,
            *_COST,
            ("feature_set", _TEXT),
            ("holdout", _TEXT),
            ("protocol", _TEXT),
            ("fold", _TEXT),
            ("result", _TEXT),
            ("model", pa.binary()),
            *_VERSIONS,
        ]
    ),
    "failures": pa.schema([*_STAMP, ("unit", _TEXT), ("cause", _TEXT), ("traceback", _TEXT)]),
}

# The columns that earlier releases did not write. In their shards, these read as null.
ADDED = {"versions", "start_value", "constraint_evaluations"}

STAMP = ("key", "invocation", "finished")
ROW_GROUP = 4096  # Rows. A reader skips each group that has none of the keys that it wants.


@dataclass(frozen=True)
class Shard:
    """Rows of one file, in today's types. `columns` are all those that the file has."""

    name: str
    columns: frozenset[str]
    rows: pa.Table


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    options = {"compression": "zstd", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(table, sink, ROW_GROUP, **options)
    return bytes(sink.getvalue())


def parse(
    name: str, source: Any, columns: Sequence[str] | None, keys: Container[str] | None
) -> Shard:
    """Read some columns of the rows with some keys. Raises unless the file is a shard."""
    kind = name.partition("/")[0]
    schema = SCHEMAS[kind]
    with source:
        file = pq.ParquetFile(source, page_checksum_verification=True)
        stored = file.schema_arrow
        present = frozenset(stored.names)
        if absent := set(schema.names) - present - ADDED:
            raise ValueError(f"it lacks columns that {kind} have, such as {min(absent)!r}")
        pa.unify_schemas([schema, stored], promote_options="permissive")  # Checks the types.
        wanted = pa.schema(map(schema.field, columns or schema.names))
        parts = []
        for group in range(file.num_row_groups):
            mask = None
            if keys is not None:
                found = file.read_row_group(group, ["key"], use_threads=False)["key"]
                if not any(mask := [key in keys for key in found.to_pylist()]):
                    continue
            rows = file.read_row_group(group, wanted.names, use_threads=False)
            parts.append(_conform(rows if mask is None or all(mask) else rows.filter(mask), wanted))
    return Shard(name, present, pa.concat_tables(parts or [pa.Table.from_batches([], wanted)]))


def earliest(kind: str, table: pa.Table) -> Ints:
    """The positions of the rows that count, oldest first, however they are split into shards.

    A unit's result is the first to have finished. Each of its failed attempts counts, once.
    """
    order = np.asarray(pc.sort_indices(table["finished"].fill_null(0)))
    codes = [
        np.asarray(pc.rank(table[column], tiebreaker="dense"))[order]
        for column in (STAMP if kind == "failures" else ["key"])
    ]
    first = np.unique(np.column_stack(codes), axis=0, return_index=True)[1]
    return order[np.sort(first)].astype(np.int64)


def _conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    if rows.schema == schema:
        return rows
    present = rows.column_names
    columns = [rows[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)

"""Merges that are killed, that overlap, and that run under a reader, at every step of each."""

import shutil
from itertools import count

import pyarrow.parquet as pq
import pytest

from optscout.workspace import writer
from optscout.workspace.store import Store
from optscout.workspace.workspace import Workspace
from optscout.workspace.writer import merge_shards

STAMP = ["key", "finished"]
KEYS = [f"unit {i}" for i in range(5)]


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    """So that a few shards merge, and into more than one."""
    monkeypatch.setattr(writer, "MANY", 2)
    monkeypatch.setattr(writer, "FULL", 300)


@pytest.fixture
def copies(tmp_path):
    """Makes workspaces in which a second coordinator redid two units, and finished one first."""
    workspace = Workspace(str(tmp_path / "original"), must_exist=False)
    workspace.create()
    for at, key in enumerate(KEYS):
        workspace.append("runs", [{"key": key, "invocation": "a", "finished": at + 1.0}])
    twice = [{"key": KEYS[0], "finished": 1.5}, {"key": KEYS[4], "finished": 4.5}]
    workspace.append("runs", [row | {"invocation": "b"} for row in twice])
    for at in range(3):
        workspace.append("failures", [{"key": "bad", "invocation": "a", "finished": float(at)}])
    numbers = count()
    return lambda: shutil.copytree(tmp_path / "original", tmp_path / str(next(numbers)))


def assert_whole(workspace):
    assert workspace.table("runs")["invocation"].to_pylist() == list("aaaab")
    assert workspace.table("failures")["finished"].to_pylist() == [0, 1, 2]


def assert_heals(folder):
    """It reads whole as it is, and after one more merge it holds each row just once."""
    assert_whole(workspace := Workspace(str(folder)))
    merge_shards(workspace)
    runs, failures = (pq.read_table(folder / kind, columns=STAMP) for kind in ("runs", "failures"))
    assert runs.sort_by("key")["finished"].to_pylist() == [1, 2, 3, 4, 4.5]
    assert sorted(failures["finished"].to_pylist()) == [0, 1, 2]


def interrupted(folder, step, action, operations=("entries", "open", "write", "delete")):
    """A workspace that calls `action` before its `step`th operation, and a list that says so."""
    workspace, steps, happened = Workspace(str(folder)), count(), []

    def wrap(operation):
        def wrapped(*arguments, **options):
            if next(steps) == step:
                happened.append(True)
                action()
            if happened and action is kill:  # A killed process cleans nothing up.
                raise Killed
            return operation(*arguments, **options)

        return wrapped

    for name in operations:
        setattr(workspace.store, name, wrap(getattr(workspace.store, name)))
    return workspace, happened


def kill():
    raise Killed


def merge_until_killed(folder, step):
    try:
        merge_shards(interrupted(folder, step, kill, ["write", "delete"])[0])
    except Killed:
        return True
    return False


def test_a_merge_leaves_fewer_shards_and_then_rests(copies, monkeypatch):
    monkeypatch.setattr(writer, "FULL", 10**6)
    assert_heals(folder := copies())
    files = sorted(folder.rglob("*.parquet"))
    assert [path.parent.name for path in files] == ["failures", "runs"]
    monkeypatch.setattr(Store, "write", None)
    merge_shards(Workspace(str(folder)))
    assert sorted(folder.rglob("*.parquet")) == files


def test_a_kill_at_any_step_loses_and_doubles_nothing(copies):
    for step in count():
        killed = merge_until_killed(folder := copies(), step)
        assert_heals(folder)
        if not killed:
            break
    assert step > 10


@pytest.mark.parametrize("other_killed_at", [3, None])
def test_another_coordinator_stores_and_merges_at_any_step(copies, other_killed_at):
    for step in count():
        folder = copies()

        def other(folder=folder):
            late = {"key": KEYS[2], "invocation": "c", "finished": 9.0}
            Workspace(str(folder)).append("runs", [late])
            merge_until_killed(folder, other_killed_at)

        workspace, happened = interrupted(folder, step, other)
        merge_shards(workspace)
        assert_heals(folder)
        if not happened:
            break
    assert step > 30


def test_a_reader_misses_nothing_whenever_a_merge_comes(copies, caplog):
    for step in count():
        folder = copies()
        reader, happened = interrupted(folder, step, lambda f=folder: merge_until_killed(f, None))
        assert reader.read("runs", KEYS)["invocation"].to_pylist() == list("aaaab")
        assert_whole(reader)
        if not happened:
            break
    assert step > 20
    assert not caplog.messages


def test_a_listing_that_a_merge_overtakes_is_repeated(copies):
    """It can pass the new shard's place before that is written, and the old ones' too late."""
    reader = Workspace(str(copies()))
    entries, calls = reader.store.entries, count()
    reader.store.entries = lambda *arguments: entries(*arguments) if next(calls) else []
    assert reader.keys("runs") == set(KEYS)


def test_a_shard_with_damage_inside_is_not_merged(copies):
    folder = copies()
    workspace = Workspace(str(folder))
    workspace.append("runs", [{"key": "long", "trace_values": [1 / i for i in range(1, 9000)]}])
    shard = max(folder.glob("runs/*"))
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    assert "long" in workspace.keys("runs")

    merge_shards(workspace)
    assert workspace.set_aside_damaged() == {f"runs/{shard.name}"}
    assert (folder / "damaged/runs" / shard.name).read_bytes() == content
    assert_heals(folder)

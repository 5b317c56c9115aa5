import time

import pytest

from optscout.workspace import writer
from optscout.workspace.store import StoreError
from optscout.workspace.workspace import Workspace
from optscout.workspace.writer import ShardWriter


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "INTERVAL", 0.001)
    (made := Workspace(str(tmp_path), must_exist=False)).create()
    return made


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_a_long_stage_is_stored_and_merged_while_it_runs(workspace, monkeypatch):
    monkeypatch.setattr(writer, "MERGE_AFTER", 4)
    monkeypatch.setattr(writer, "MANY", 2)
    keys = [str(key) for key in range(20)]
    with ShardWriter(workspace, "only") as storing:
        for key in keys:  # Each row gets a shard of its own.
            storing.add("runs", {"key": key})
            wait_until(lambda key=key: key in workspace.keys("runs"))
        wait_until(lambda: any("merged" in name for name in workspace.store.names("runs")))
        storing.add("runs", {"key": "last"})
    stored = [key for shard in workspace.shards("runs") for key in shard.rows["key"].to_pylist()]
    assert sorted(stored) == sorted([*keys, "last"])


def test_a_failed_write_reaches_the_caller(workspace, tmp_path):
    (tmp_path / "runs").write_text("in the way")
    storing = ShardWriter(workspace, "only").__enter__()
    storing.add("runs", {"key": "a"})
    with pytest.raises(StoreError, match="cannot write to"):
        wait_until(storing.tick)
    with pytest.raises(StoreError, match="cannot write to"):
        storing.__exit__()

"""MLflow and the workspace's storage go down, fill up, or damage a file."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from pyarrow import fs

from optscout.workspace.workspace import MANIFEST, Workspace
from optscout.workspace.writer import MANY, merge_shards

from .lab import BIN


def test_mlflow_is_down_at_the_start_and_then_midway(lab, mlflow_gate, credentials, undisturbed):
    password = credentials["MLFLOW_TRACKING_PASSWORD"][::-1]
    lab.environment["MLFLOW_TRACKING_URI"] = mlflow_gate.url.replace("//", f"//me:{password}@")
    mlflow_gate.shut()
    command = lab.run(problems__instances="1-2")
    (warning,) = command.warnings
    assert "MLflow" in warning
    assert password not in command.log
    assert not lab.tracked("parent")

    mlflow_gate.open()
    lab.steer(hold_after=12)
    command = lab.start()
    command.until(lambda: len(lab.tracked("child")) > 6, "MLflow catches up, and follows")
    mlflow_gate.shut()
    lab.steer()
    assert command.finish().counts["complete"]
    assert len(command.warnings) == 1
    assert len(lab.tracked("child")) < 24

    mlflow_gate.open()
    command = lab.run()
    assert (command.counts["executed"], command.warnings) == (0, [])
    lab.assert_mirrored()
    assert [run.info.status for run in lab.tracked("parent")] == ["FINISHED"] * 3
    assert lab.results() == undisturbed(lab.study)


def test_the_store_is_briefly_down(lab, store_gate, undisturbed):
    lab.steer(hold_after=6)
    command = lab.start()
    lab.held(command, 1)
    store_gate.shut()
    lab.steer()
    command.until(lambda: "retrying" in command.log, "the coordinator notices")
    assert len(lab.rows("runs")) < 24
    store_gate.open()

    assert command.finish().counts["executed"] == 24
    assert len(lab.rows("runs")) == 24
    lab.assert_mirrored()
    assert lab.results() == undisturbed(lab.study)


@pytest.fixture
def bucket(store, environment, monkeypatch, tmp_path):
    """A new workspace on S3, opened in this process, and a way to list its objects' sizes."""
    (port, client), root = store, f"optscout/{tmp_path.name}"
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, environment[name])
    uri = f"s3://{root}?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"

    def sizes():
        found = client.get_file_info(fs.FileSelector(root, True, True))
        return {info.path.removeprefix(f"{root}/"): info.size for info in found if info.is_file}

    return Workspace(uri, must_exist=False), sizes


@pytest.mark.parametrize("share", [0, 0.5])
def test_an_interrupted_upload_publishes_nothing(bucket, monkeypatch, share):
    workspace, sizes = bucket
    workspace.write_record("plans/kept.json", ["whole"])
    before, real = sizes(), workspace.store._fs

    @contextmanager
    def open_output_stream(*arguments, **options):
        def write(content):
            stream.write(content[: int(share * len(content))])
            raise KeyboardInterrupt

        with real.open_output_stream(*arguments, **options) as stream:
            yield SimpleNamespace(write=write)

    with monkeypatch.context() as patch:
        patch.setattr(
            workspace.store, "_fs", Mock(wraps=real, open_output_stream=open_output_stream)
        )
        for write in (
            workspace.create,
            lambda: workspace.write_record("plans/kept.json", ["another"]),
            lambda: workspace.append("runs", [{"key": "a"}]),
        ):
            with pytest.raises(KeyboardInterrupt):
                write()
    assert sizes() == before
    assert workspace.read_record("plans/kept.json") == ["whole"]


def test_a_bucket_with_an_empty_manifest_recovers_and_merges(bucket):
    workspace, sizes = bucket
    workspace.store.write(MANIFEST, b"")
    keys = [str(key) for key in range(MANY + 1)]
    for key in keys:
        workspace.append("runs", [{"key": key}])

    workspace = Workspace(workspace.store.location)
    workspace.create()
    merge_shards(workspace)
    assert workspace.read_record(MANIFEST) == {"format": 1}
    assert len(sizes()) == 2
    assert workspace.read("runs", keys)["key"].to_pylist() == keys


def test_wrong_keys_stop_at_once(lab, store_gate):
    lab.environment["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
    log = lab.run(status=1).log
    assert log.startswith(f"error: cannot list {lab.workspace}")
    assert "not-the-secret" not in log


def test_the_disk_is_full(lab, undisturbed):
    workspace, copy = Path(lab.workspace), lab.folder / "copy"
    workspace.mkdir()
    own_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=256k tmpfs {workspace}"
    if not shutil.which("unshare") or subprocess.run([*own_mounts, mount]).returncode:
        pytest.skip("cannot mount a small disk in a private namespace")

    lab.steer(hold_after=6)
    script = f'{mount} && "$@"; status=$?; cp -r {workspace} {copy}; exit $status'
    command = lab.launch(*own_mounts, script, "sh", BIN / "optscout", *lab.arguments())
    inside = Path(f"/proc/{command.process.pid}/root{workspace}")
    command.until(lambda: list(inside.glob("runs/*.parquet")), "a shard is stored")
    # One block stays free, so the next shard is cut off midway.
    (inside / ".filler").write_bytes(bytes(shutil.disk_usage(inside).free - 4096))
    lab.steer()
    assert command.finish(1).log.endswith(f"error: cannot write to {workspace}: the disk is full\n")

    (copy / ".filler").unlink()
    copy.replace(workspace)
    assert not list(workspace.rglob(".*"))
    kept = len(lab.rows("runs"))
    assert lab.run().counts["executed"] == 24 - kept < 24
    lab.assert_mirrored()
    assert lab.results() == undisturbed(lab.study)


def test_a_truncated_shard_is_set_aside_and_recomputed(lab, undisturbed):
    lab.run(problems__instances="1-4")
    lab.run()
    shard = max(Path(lab.workspace).glob("runs/*"))
    remains = shard.read_bytes()[:-100]
    shard.unlink()
    lost = 24 - len(lab.rows("runs"))
    shard.write_bytes(remains)

    command = lab.run()
    assert f"runs/{shard.name} is damaged" in command.warnings[0]
    assert lab.read("damaged") == {f"damaged/runs/{shard.name}": remains}
    assert command.counts["executed"] == lost > 0
    lab.assert_mirrored()
    assert lab.results() == undisturbed(lab.study)

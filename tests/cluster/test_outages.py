"""MLflow and the workspace's storage go down, fill up, or damage a file."""

import shutil
import subprocess
from pathlib import Path

import pytest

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
    lab.held(command, 2)
    store_gate.shut()
    lab.steer()
    command.until(lambda: "retrying" in command.log, "the coordinator notices")
    assert len(lab.rows("runs")) < 24
    store_gate.open()

    assert command.finish().counts["executed"] == 24
    assert len(lab.rows("runs")) == 24
    lab.assert_mirrored()
    assert lab.results() == undisturbed(lab.study)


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


@pytest.mark.slow
def test_a_truncated_shard_is_set_aside_and_recomputed(lab, undisturbed):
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

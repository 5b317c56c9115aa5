"""Ray on hosts that share nothing but a network, which itself has no route out.

Each host is a network namespace, and a mount namespace in which its own folder hides the others'.
"""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

from .lab import BIN
from .servers import running, wait_for

HEAD = "10.77.0.1"
# A node is given up after half a minute of silence.
HEALTH = {"health_check_period_ms": 100, "health_check_timeout_ms": 6000}
RAY = sys.executable, "-P", Path(__file__).with_name("ray_nodes.py")


class Host(ExitStack):
    def __init__(self, root, number, environment):
        super().__init__()
        self.address, self.link, self.disk = f"10.77.0.{number}", f"to{number}", root / str(number)
        (self.disk / "ray").mkdir(parents=True)
        (self.disk / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        (self.disk / "journal").touch()
        self.steer()
        folders = dict.fromkeys(("HOME", "RAY_TMPDIR", "STEERING", "TMPDIR"), str(root))
        self.environment = environment | folders | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        hold = 'mount --bind "$0" "$1" && ip link set lo up && echo && exec sleep infinity'
        command = ["unshare", "--net", "--mount", "sh", "-c", hold, self.disk, root]
        holder = self.enter_context(running(command, stdout=subprocess.PIPE))
        assert holder.stdout.readline()
        self.pid, self.ray = holder.pid, self.enter_context(ExitStack())

    def inside(self, *command):
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", *command]

    def ip(self, *commands):
        subprocess.run(
            self.inside("ip", "-batch", "-"), input="\n".join(commands), text=True, check=True
        )

    def start_ray(self, *options):
        fixed = f"--node-ip-address={self.address}", "--object-store-memory=80000000"
        command = self.inside(
            *RAY, "start", "--block", "--include-log-monitor=false", *fixed, *options
        )
        self.node = self.ray.enter_context(running(command, env=self.environment))

    def steer(self, **orders):
        (draft := self.disk / "draft").write_text(json.dumps(orders))
        draft.replace(self.disk / "orders.json")

    def tokens(self, event):
        lines = map(str.split, (self.disk / "journal").read_text().split("\n")[:-1])
        return [token for kind, token, *_ in lines if kind == event]


@pytest.fixture
def new_host(environment):
    if not shutil.which("ip") or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        pytest.skip("it needs iproute2, and the right to make namespaces")
    with TemporaryDirectory(prefix="h") as root, ExitStack() as stack:  # Short, for Ray's sockets.
        shutil.copytree(Path(__file__).with_name("study"), Path(root, "study"))
        yield lambda number: stack.enter_context(Host(Path(root), number, environment))


def test_a_submitted_study_outlives_a_cut_link_and_a_lost_node_and_takes_up_a_new_one(
    new_host, run_inline, tmp_path, monkeypatch
):
    head = new_host(1)
    head.ip("link add hub type bridge", f"address add {HEAD}/24 dev hub", "link set hub up")
    head.start_ray(
        "--head", "--num-cpus=0", "--no-monitor", f"--system-config={json.dumps(HEALTH)}"
    )
    knock = head.inside("bash", "-c", f"exec 2>&- 3<>/dev/tcp/{HEAD}/52365")  # The jobs' agent.
    wait_for(lambda: not subprocess.run(knock).returncode, "the head is up", head.node)

    def join(number, **orders):
        host = new_host(number)
        pair = f"link add {host.link} type veth peer name eth0 netns {host.pid}"
        head.ip(pair, f"link set {host.link} master hub up")
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        host.steer(**orders)
        host.start_ray(f"--address={HEAD}:6379", "--num-cpus=1")
        return host

    cut, lost = join(2, hold_after=1), join(3, hold_after=1)
    files, workspace = head.disk.with_name("study"), head.disk.with_name("workspace")
    settings = "problems.instances=1-16", "execution.attempts=1"  # Any blame would fail the study.
    study = [
        "optscout",
        "run",
        "plain.toml",
        f"--workspace={workspace}",
        "--no-report",
        "--no-track",
    ]
    submit = [BIN / "ray", "job", "submit", "--address=http://127.0.0.1:8265", "--working-dir=."]
    client = ["nsenter", f"--target={head.pid}", "--net"]  # It alone sees the study's files.
    command = [*client, *submit, "--", *study, *(f"--set={each}" for each in settings)]
    environment = head.environment | dict.fromkeys(["HOME", "TMPDIR"], str(head.disk))
    with running(command, cwd=files, env=environment) as job:
        for host in (cut, lost):
            wait_for(lambda h=host: h.tokens("held") or job.poll(), "it is at work", host.node)
            assert job.poll() is None

        head.ip(f"link set {cut.link} down")
        cut.steer(hold_after=10)
        lost.steer(hold_after=10)
        wait_for(lambda: lost.tokens("held")[1:], "the other host goes on", job)
        assert 1 < len(cut.tokens("ended")) < 10  # It has results to report, and gets no more work.
        head.ip(f"link set {cut.link} up")
        wait_for(lambda: cut.tokens("held")[1:], "the healed host goes on", job)

        head.ip(f"link set {lost.link} down")  # As in a loss of power, nothing says goodbye.
        lost.ray.close()
        added = join(4)
        wait_for(lambda: lost.tokens("held")[-1] in added.tokens("ended"), "its run is redone", job)
        cut.steer()
        assert job.wait() == 0

    assert not (head.disk / "workspace" / "failures").exists()
    monkeypatch.setenv("STEERING", str(added.disk))
    run_inline(files / "plain.toml", tmp_path, *settings)
    disturbed, undisturbed = (
        pd.read_parquet(folder / "runs").set_index("key").sort_index()
        .drop(columns=["invocation", "finished", "cpu_seconds"])
        for folder in (head.disk / "workspace", tmp_path)
    )  # fmt: skip
    assert len(disturbed) == 48
    pd.testing.assert_frame_equal(disturbed, undisturbed, check_exact=True)

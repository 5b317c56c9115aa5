"""The queue and the guards, which need no server."""

import socket
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optscout.errors import InputError
from optscout.workspace.store import Store
from optscout_workers.dispatch import MAX_BATCH, UnitQueue


@given(st.integers(1, 2000), st.integers(1, 8), st.randoms(use_true_random=True))
def test_the_queue_ends_each_unit_once_whatever_befalls_its_batches(count, workers, rng):
    queue = UnitQueue((SimpleNamespace(key=key) for key in range(count)), count, attempts=3)
    ended, failures, suspects = [], Counter(), set()
    while queue:
        batch = queue.take(workers)
        assert 1 <= len(batch) <= (1 if suspects & {unit.key for unit in batch} else MAX_BATCH)
        if rng.random() < 0.1:
            queue.suspect(batch)
            suspects |= {unit.key for unit in batch}
            continue
        done = rng.randint(1, len(batch))
        queue.settle(batch, done, slices=rng.random())
        for unit in batch[:done]:
            broken = unit.key % 50 == 0
            failures[unit.key] += broken
            if not (broken and queue.retry(unit)):
                ended.append(unit.key)
    assert sorted(ended) == list(range(count))
    assert +failures == dict.fromkeys(range(0, count, 50), 3)


@pytest.mark.parametrize(
    "uri",
    [
        "s3://name:hunter2@bucket/study",
        "s3://name:hunter2/more@bucket/study",
        "s3://bucket/study?secret_key=hunter2",
    ],
)
def test_a_workspace_uri_may_not_hold_credentials(uri):
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as caught:
        Store(uri + "&?"["?" not in uri] + "region=us-east-1")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "environment", "complaint"),
    [
        (["--address", "http://127.0.0.1"], {}, "use `ray job submit`"),
        (["--set", "repetitions=100000"], {}, "past the limit of 1,000,000"),
        (
            [],
            {"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}", "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"},
            "relative MLFLOW_TRACKING_URI",
        ),
    ],
)
def test_refusals_come_before_any_work(optscout, tmp_path, arguments, environment, complaint):
    command = ["run", "quickstart", "--workspace", tmp_path / "workspace", *arguments]
    assert complaint in optscout(*command, cwd=tmp_path, env=environment, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_an_address_without_a_cluster_fails_at_once(optscout, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = optscout("run", "quickstart", "--address", address, cwd=tmp_path, status=1)
    assert f"error: cannot reach Ray at {address}" in done.stderr

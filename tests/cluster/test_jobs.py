"""`ray job submit`, with the workspace on SeaweedFS and MLflow on PostgreSQL."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from .lab import BIN, INLINE, KINDS
from .servers import wait_for

LOAD_CHAMPION = """
import json, sys, mlflow, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
picks = model.predict(pandas.DataFrame(json.loads(sys.argv[2])))
print(json.dumps({"picks": list(picks), "code": sys.modules["optscout"].__file__}))
"""


def submit(lab, arguments, *options):
    """Addresses go with the job. Credentials are in the head's environment."""
    names = {"AWS_ENDPOINT_URL", "MLFLOW_TRACKING_URI"} & lab.environment.keys()
    addresses = json.dumps({"env_vars": {name: lab.environment[name] for name in names}})
    options = ["--working-dir=.", f"--runtime-env-json={addresses}", *options]
    return lab.launch(BIN / "ray", "job", "submit", *options, "--", "optscout", *arguments)


@pytest.mark.usefixtures("on_ray")
def test_a_submitted_study_on_shared_services(
    lab, store_gate, database, artifacts, credentials, program
):
    lab.study = "selector.toml"
    with (lab.files / lab.study).open("a") as study:
        study.write('\n[[optimizers]]\nname = "own.py:indiscreet"\n')
    lab.steer(hold_after=0)
    job = submit(lab, lab.arguments())
    assert len({run.node for run in lab.held(job, 2)}) == 2
    assert lab.status()["state"] == "running"
    lab.steer()
    log = job.finish().output

    assert re.search(r"^Optimizer runs: 32/32 in ", log, re.M)
    assert "warning" not in log
    assert "45 of 45 units stored" in log
    assert lab.status()["complete"]
    lab.assert_mirrored()
    labels = {run.data.params.get("optimizer") for run in lab.tracked("child")}
    assert {"(1+1)_ES <b>", "=1+1"} < labels

    # The champion, loaded back through MLflow with the code that it carries, is the saved selector.
    from optscout.selection.storage import from_bytes

    samples = [dict(row["normalized"]) for row in lab.rows("features")]
    champion = f"models:/{lab.name}@champion"
    loaded = lab.launch(sys.executable, "-c", LOAD_CHAMPION, champion, json.dumps(samples))
    found = loaded.finish().counts
    saved = from_bytes(lab.read()["selector.npz"])
    assert found["picks"] == [saved.predict(sample)[0] for sample in samples]
    assert Path(found["code"]).parents[1].name == "code"

    # An optimizer quoted its environment in an error. Nothing printed or stored has a credential.
    failures = lab.rows("failures")
    assert "'RAY_AUTH_TOKEN': '***'" in failures[0]["cause"]
    dump = subprocess.run(
        [program("initdb").resolve().with_name("pg_dump"), database],
        env=os.environ | credentials,
        capture_output=True,
        check=True,
    ).stdout
    assert lab.name.encode() in dump
    everything = [
        *(dump, log.encode(), job.log.encode(), *lab.read().values()),
        repr([lab.rows(kind) for kind in (*KINDS, "failures")]).encode(),
        *(path.read_bytes() for path in artifacts.rglob("*") if path.is_file()),
    ]
    for name, value in credentials.items():
        assert not any(value.encode() in content for content in everything), name


def test_the_jobs_api_wants_the_token(cluster):
    with pytest.raises(HTTPError, match="401"):
        urlopen(f"{cluster.jobs_url}/api/jobs/")


@pytest.mark.usefixtures("on_ray")
def test_a_job_refuses_a_workspace_that_would_vanish(lab):
    job = submit(lab, ["run", lab.study, "--workspace", "results"]).finish(1)
    assert "a relative workspace would vanish with the job" in job.output
    assert "exit code 2" in job.output


@pytest.mark.usefixtures("on_ray")
def test_a_stopped_job_keeps_its_finished_work(lab, cluster, undisturbed):
    lab.steer(hold_after=4, pause=0.6)  # So long that each run is a call of its own.
    job = submit(lab, lab.arguments(), "--submission-id=to-stop")
    lab.held(job, 2)
    job.until(lambda: cluster.ask("demand") >= 2, "the autoscaler is asked for more CPUs")
    lab.launch(BIN / "ray", "job", "stop", "to-stop").finish()
    job.finish()
    wait_for(lambda: cluster.ask("demand") == 0, "the demand is withdrawn")

    finished = {run.token for run in lab.events("ended")}
    assert {row["stop_reason"] for row in lab.rows("runs")} == finished
    assert "stopped, incomplete" in lab.optscout("status", lab.workspace).finish().output

    lab.steer()
    assert lab.run(INLINE).counts["executed"] == 24 - len(finished)
    lab.assert_mirrored()
    assert [run.info.status for run in lab.tracked("parent")] == ["KILLED", "FINISHED"]
    assert lab.results() == undisturbed(lab.study)

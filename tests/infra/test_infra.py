"""The deployment files, checked offline by the tools and schemas of their makers."""

import json
import os
import re
import shutil
import subprocess
import time
import tomllib
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml
from kubernetes import client
from packaging.requirements import Requirement
from packaging.version import Version
from pydantic import ValidationError

from optscout_jobs.cli import app

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def render(name):
    """A study's objects by kind, with the RayJob that its CronJob creates."""
    text = run(INFRA / "kubernetes/render.sh", name, check=True).stdout
    objects = {each["kind"]: each for each in yaml.safe_load_all(text)}
    return objects | {"RayJob": yaml.safe_load(objects["ConfigMap"]["data"]["rayjob.yaml"])}


OBJECTS = render("demo")
RAYJOB = OBJECTS.pop("RayJob")


def parse(command):
    """The options that `optscout` gets from a shell."""
    words = run("bash", "-c", f"printf '%s\\n' {command}", check=True).stdout.splitlines()
    name, subcommand, *arguments = words
    return typer.main.get_command(app).commands[subcommand].make_context(name, arguments).params


@pytest.fixture
def compose(tmp_path, program):
    """Renders a copy of the stack, without the developer's own environment."""
    shutil.copytree(INFRA, tmp_path / "infra", ignore=shutil.ignore_patterns(".env"))
    command = [program("docker-compose"), "--file", tmp_path / "infra/compose.yaml", "config"]
    return lambda: run(*command, "--format", "json", env={"HOME": str(tmp_path)})


def test_the_stack_has_no_default_password(compose, tmp_path):
    assert "run infra/make-env.sh" in compose().stderr

    script, file = tmp_path / "infra/make-env.sh", tmp_path / "infra/.env"
    run(script, check=True)
    made = file.read_text()
    secrets = {line.partition("=")[2] for line in made.splitlines()}
    assert len(secrets) == 5
    assert min(map(len, secrets)) >= 32
    assert file.stat().st_mode & 0o077 == 0
    assert run(script).returncode == 1
    assert file.read_text() == made

    used = {
        value
        for service in json.loads(compose().stdout)["services"].values()
        for name, value in service["environment"].items()
        if re.search("PASSWORD|TOKEN|KEY", name)
    }
    assert used == secrets


def test_the_stack_publishes_ports_on_loopback_only(compose, tmp_path):
    run(tmp_path / "infra/make-env.sh", check=True)
    services = json.loads(compose().stdout)["services"].values()
    assert {port["host_ip"] for each in services for port in each.get("ports", ())} == {"127.0.0.1"}


def test_the_image_copies_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [*wheel["packages"], *wheel["force-include"], project["project"]["readme"]]
    dockerfile = (INFRA / "Dockerfile").read_text()
    copied = {
        name for line in re.findall(r"^COPY (.*) ", dockerfile, re.M) for name in line.split()
    }
    assert {path.split("/")[0] for path in needed} <= copied
    assert all((ROOT / name).exists() for name in copied)
    assert copied == set(
        re.findall("^!(.*)", (INFRA / "Dockerfile.dockerignore").read_text(), re.M)
    )
    extras = re.search(r"/source\[(.*)\]", dockerfile)[1].split(",")
    assert set(extras) <= project["project"]["optional-dependencies"].keys()


def test_the_shell_scripts_pass_shellcheck(program):
    scripts = [*INFRA.rglob("*.sh"), INFRA / "slurm/study.sbatch", *(ROOT / ".ci").iterdir()]
    done = run(program("shellcheck"), *scripts)
    assert done.returncode == 0, done.stdout


def test_systemd_accepts_the_units(program, tmp_path):
    units = [
        shutil.copy(unit, tmp_path / unit.name.replace("@", "@demo"))
        for unit in (INFRA / "systemd").iterdir()
    ]
    # Without this flag, a misspelt key is only a warning.
    done = run(program("systemd-analyze"), "verify", "--recursive-errors=no", *units)
    assert (done.returncode, done.stderr) == (0, "")


def test_kubernetes_objects_match_the_api():
    for kind, document in OBJECTS.items():
        getattr(client, f"V1{kind}").model_validate(document)


def test_two_teams_share_no_object_pod_workspace_or_experiment():
    def claims(name):
        objects = render(name)
        job = parse(objects["RayJob"]["spec"]["entrypoint"])
        text = json.dumps(objects)
        mentioned = re.findall(
            r'"rayjob/([\w-]+)|(?:Ref|Map)": {"name": "(.+?)"|"app": "(.+?)"', text
        )
        names = {each["metadata"]["name"] for each in objects.values()}
        return {*names, *map("".join, mentioned), job["location"], *job["overrides"]}

    assert "s3://optscout/red" in claims("red")
    assert not claims("red") & claims("blue")
    assert run(INFRA / "kubernetes/render.sh", "Red/Team").returncode == 2


def test_the_rayjob_has_valid_pods_and_a_token():
    cluster = RAYJOB["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        client.V1PodTemplateSpec.model_validate(group["template"])
    with pytest.raises(ValidationError):  # The models do look inside.
        client.V1PodTemplateSpec.model_validate({"spec": {"containers": [{"name": "a", "x": 1}]}})
    assert cluster["authOptions"] == {"mode": "token"}
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()


def test_the_rayjob_matches_kuberays_definition():
    if not (path := os.environ.get("OPTSCOUT_RAYJOB_CRD")):
        pytest.skip("no package has KubeRay's ray.io_rayjobs.yaml; set OPTSCOUT_RAYJOB_CRD")
    versions = yaml.load(Path(path).read_text(), yaml.CSafeLoader)["spec"]["versions"]
    schema = next(each for each in versions if each["name"] == "v1")["schema"]["openAPIV3Schema"]

    def closed(node):
        if not isinstance(node, dict):
            return node
        node = {key: closed(value) for key, value in node.items()}
        return {"additionalProperties": False} | node if "properties" in node else node

    jsonschema.validate(RAYJOB, closed(schema), jsonschema.Draft7Validator)


@pytest.mark.parametrize(
    "command",
    [
        RAYJOB["spec"]["entrypoint"],
        (INFRA / "systemd/optscout-study@.service").read_text().splitlines()[-1],
    ],
    ids=["kubernetes", "systemd"],
)
def test_scheduled_commands_parse(command):
    parsed = parse(command)
    assert parsed["add_repetitions"] == 1
    assert parsed["time_limit"] < RAYJOB["spec"]["activeDeadlineSeconds"]


def test_all_tries_of_a_nights_rayjob_share_a_tick():
    job, before = RAYJOB["spec"], time.strftime("%F", time.gmtime())
    assert parse(job["entrypoint"])["tick"] in (before, time.strftime("%F", time.gmtime()))

    cron = OBJECTS["CronJob"]["spec"]
    minute, hour = map(int, cron["schedule"].split()[:2])
    latest_start = 3600 * hour + 60 * minute + cron["startingDeadlineSeconds"]
    assert cron["timeZone"] == "Etc/UTC"
    assert latest_start + (1 + job["backoffLimit"]) * job["activeDeadlineSeconds"] < 24 * 3600


@pytest.mark.parametrize("own", [None, "provider: {type: aws}\n"])
def test_the_slurm_script_names_a_provider_before_ray_starts(tmp_path, own):
    """Slurm and Ray are stand-ins here. The head is up once it has seen its home."""
    stand_ins = {
        "srun": "cp ~/ray_bootstrap_config.yaml ~/draft; touch ~/draft; mv ~/draft ~/seen",
        "ray": "until [ -e ~/seen ]; do sleep 0.05; done",
        "optscout": 'echo optscout "$@"',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    if own:
        (tmp_path / "ray_bootstrap_config.yaml").write_text(own)
    slurm = {"SLURMD_NODENAME": "localhost", "SLURM_JOB_NUM_NODES": "1", "SLURM_JOB_ID": "41"}
    environment = slurm | {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.defpath}"}
    done = run("bash", INFRA / "slurm/study.sbatch", "study.toml", env=environment, check=True)

    assert (tmp_path / "seen").read_text() == (own or "provider: {type: local}\n")
    assert parse(done.stdout)["tick"] == "41"


def test_the_libraries_whose_internals_we_use_are_capped():
    needed = map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    allowed = {each.name: each.specifier for each in needed}
    for name in ("mlflow", "ray"):
        tested = Version(version(name))
        assert tested in allowed[name]
        assert f"{tested.major}.{tested.minor + 1}" not in allowed[name]

"""Final selectors as MLflow models, their registered versions, and the `champion` alias."""

from contextlib import nullcontext
from pathlib import Path
from shutil import copytree, ignore_patterns
from tempfile import TemporaryDirectory

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from optscout.study import champions
from optscout.study.history import Invocation
from optscout.study.versions import installed
from optscout.tracking.experiment import Experiment, plain
from optscout.workspace.workspace import Workspace

ALIAS, SELECTOR, MODEL = "champion", "optscout.selector", "optscout.model_uri"
_NEEDED = ("mlflow", "numba", "numpy", "pandas", "pydantic", "scikit-learn", "scipy", "skops")


def follow_champion(
    experiment: Experiment, workspace: Workspace, invocation: Invocation
) -> str | None:
    """Give the study's champion its alias, or say why not. A deleted version is made again."""
    if not (reigning := champions.champion(workspace, invocation.name)):
        return None
    client, name = experiment.client, plain(invocation.name)
    version = register(experiment, workspace, invocation, reigning.key)
    if holder := client.get_registered_model(name).aliases.get(ALIAS):
        key = client.get_model_version(name, holder).tags.get(SELECTOR)
        if key and key not in {
            each.key for each in champions.candidates(workspace, invocation.name)
        }:
            return (
                f"models:/{name}@{ALIAS} belongs to another workspace, and stays as it is. This "
                f"one's champion is version {version}. Rename the study, or delete that alias."
            )
    client.set_registered_model_alias(name, ALIAS, version)
    return None


def register(
    experiment: Experiment,
    workspace: Workspace,
    invocation: Invocation,
    key: str,
    run_id: str | None = None,
) -> str:
    """The version that holds a selector, made if need be. The run is told of it."""
    client, name = experiment.client, plain(invocation.name)
    if (version := _version(client, name, key)) is None:
        tags = {SELECTOR: key}
        for candidate in champions.candidates(workspace, invocation.name):
            if candidate.key == key:
                scores = {"score": candidate.score, "champion_score": candidate.champion_score}
                tags |= {k: f"{v:.6g}" for k, v in scores.items() if v is not None}
        with mlflow.start_run(run_id) if run_id else nullcontext():
            uri = _log_model(workspace, invocation, key)
        made = mlflow.register_model(uri, name, tags=tags)
        version = _version(client, name, key) or str(made.version)
    if run_id:
        client.set_tag(run_id, MODEL, f"models:/{name}/{version}")
    return version


def _log_model(workspace: Workspace, invocation: Invocation, key: str) -> str:
    from optscout.selection.storage import from_bytes

    content = workspace.store.read(champions.model_name(key)) or b""
    features = [ColSpec("double", name) for name in from_bytes(content).feature_names]
    package, versions = (
        Path(__file__).parents[1],
        installed(["pydantic", "skops"]) | invocation.versions,
    )
    with TemporaryDirectory() as folder:
        (selector := Path(folder, "selector.npz")).write_bytes(content)
        # The model carries our code, so that it loads where optscout is not installed.
        code = copytree(package, Path(folder, package.name), ignore=ignore_patterns("__pycache__"))
        logged = mlflow.pyfunc.log_model(
            name="selector",
            python_model=str(Path(__file__).with_name("selector_model.py")),
            artifacts={"selector": str(selector)},
            code_paths=[str(code)],
            signature=ModelSignature(
                Schema([*features]) if features else None, Schema([ColSpec("string", "optimizer")])
            ),
            pip_requirements=[f"{name}=={versions[name]}" for name in _NEEDED],
        )
    return str(logged.model_uri)


def _version(client: mlflow.MlflowClient, name: str, key: str) -> str | None:
    """The version that holds a selector. Overlapping coordinators may each have made one."""
    numbers = []
    for found in client.search_model_versions(f"name = '{name}' and tags.`{SELECTOR}` = '{key}'"):
        try:
            client.get_logged_model(str(found.source).removeprefix("models:/"))
            numbers.append(int(found.version))
        except MlflowException as error:  # The user may have deleted the model behind it.
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    for duplicate in sorted(numbers)[1:]:
        client.delete_model_version(name, str(duplicate))
    return str(min(numbers)) if numbers else None

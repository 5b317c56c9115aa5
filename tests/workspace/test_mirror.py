"""A released workspace, mirrored in this process into its embedded MLflow."""

import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import mlflow
import pandas as pd
import pyarrow.parquet as pq
import pytest

from optscout.report.publish import PAGE
from optscout.selection.storage import from_bytes
from optscout.study import history
from optscout.tracking import location, mirror, parents
from optscout.tracking.location import environment, sqlite_uri
from optscout.tracking.mirror import Mirror
from optscout.workspace import writer
from optscout.workspace.workspace import Workspace, unique_name

RELEASED = Path(__file__).parents[1] / "study/released/format-1"
pytestmark = pytest.mark.filterwarnings("ignore:.*An input example", "ignore:The ``noload``")
AWKWARD = "why?not #1 my%20résumé's &;"


class Study:
    def __init__(self, folder):
        self.folder, self.workspace = folder, Workspace(str(folder))
        self.first = history.invocation_ids(self.workspace)[0]
        self.name = history.latest(self.workspace).name
        self.uri = sqlite_uri(folder / "mlflow/mlflow.db")

    @property
    def client(self):
        return mlflow.MlflowClient(self.uri, self.uri)

    def mirror(self, invocation, pulse=lambda: None):
        mlflow.set_tracking_uri(None)
        return Mirror(self.workspace, invocation, pulse)

    def begin(self, **settings):
        record = self.workspace.read_record(f"invocations/{self.first}.json")
        record |= {"id": (name := unique_name()), "study": record["study"] | settings}
        self.workspace.write_record(f"invocations/{name}.json", record)
        return name

    def rerun(self, pulse=lambda: None, **settings):
        """As an invocation that finds nothing to do."""
        name = self.begin(**settings)
        outcome = self.workspace.read_record(f"outcomes/{self.first}.json")
        self.workspace.write_record(f"outcomes/{name}.json", outcome)
        self.mirror(name, pulse).catch_up()

    def runs(self, query):
        experiment = self.client.get_experiment_by_name(self.name)
        return self.client.search_runs([experiment.experiment_id], query)

    def children(self):
        return Counter(
            run.data.tags["optscout.key"] for run in self.runs("tags.`optscout.role` = 'child'")
        )

    def keys(self):
        kinds = ("runs", "features", "fits")
        return Counter({k for kind in kinds for k in pd.read_parquet(self.folder / kind)["key"]})

    def assert_champion_picks(self, **options):
        mlflow.set_tracking_uri(self.uri)
        with pytest.MonkeyPatch.context() as patch:
            # MLflow would swap our modules for the copies that the model carries.
            patch.setattr(
                mlflow.pyfunc, "_add_code_from_conf_to_system_path", lambda *_, **__: None
            )
            model = mlflow.pyfunc.load_model(f"models:/{self.name}@champion", **options)
        samples = pd.DataFrame(map(dict, pd.read_parquet(self.folder / "features")["normalized"]))
        saved = from_bytes((self.folder / "selector.npz").read_bytes())
        assert model.predict(samples) == saved.predict(samples)
        assert model.metadata.get_input_schema().input_names() == list(saved.feature_names)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = shutil.copytree(RELEASED, tmp_path_factory.mktemp("mirror") / AWKWARD)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment().items():
            patch.setenv(name, value)
        patch.setattr(sys, "path", list(sys.path))
        patch.chdir(folder.parent)
        study = Study(folder)
        study.mirror(study.first).catch_up()
        yield study
    mlflow.set_tracking_uri(None)


@pytest.fixture
def study(original, tmp_path):
    return Study(shutil.copytree(original.folder, tmp_path / "copy"))


def test_a_path_is_plain_text(original, tmp_path):
    assert [path.name for path in original.folder.parent.iterdir()] == [AWKWARD]
    assert original.children() == original.keys()
    assert len(list(original.folder.glob("mlflow/artifacts/*/*/artifacts/study.toml"))) == 1
    original.assert_champion_picks(dst_path=tmp_path)  # In place, MLflow would decode %20.


def test_the_model_knows_its_version(original):
    client = original.client
    version = client.get_model_version_by_alias(original.name, "champion")
    model = client.get_logged_model(version.source.removeprefix("models:/"))
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": original.name, "version": 1}]
    assert version.run_id == original.runs("params.kind = 'study'")[0].info.run_id


def test_the_champion_of_a_copy_and_of_a_moved_copy_loads(study, tmp_path):
    location.follow_move(study.workspace)
    study.assert_champion_picks()
    moved = Study(study.folder.rename(tmp_path / "moved? #2, 100%"))
    location.follow_move(moved.workspace)
    moved.assert_champion_picks()


def test_convergence_is_also_logged_on_a_log_scale(original):
    runs = pd.read_parquet(original.folder / "runs").set_index("key")
    for run in original.runs("params.kind = 'run'"):
        row = runs.loc[run.data.tags["optscout.key"]]
        gap = max(row.trace_values[-1] - row.optimum, 1e-12)
        assert 10 ** run.data.metrics["log10_distance_to_optimum"] == pytest.approx(gap, 1e-9, 0)


def solved_by_definition(study, target):
    runs = pd.read_parquet(study.folder / "runs")
    hits = {
        r.key: r.trace_evaluations[r.trace_values - r.optimum <= target] for r in runs.itertuples()
    }
    return {key: (1, hit[0]) if len(hit) else (0, None) for key, hit in hits.items()}


def solved_in_mlflow(study):
    return {
        run.data.tags["optscout.key"]: tuple(
            map(run.data.metrics.get, ("solved", "evaluations_to_target"))
        )
        for run in study.runs("params.kind = 'run'")
    }


def test_solved_follows_the_target_even_through_a_kill(study):
    first = solved_in_mlflow(study)
    study.rerun(target=1e-30)
    assert solved_in_mlflow(study) == solved_by_definition(study, 1e-30) != first

    def kill():
        if solved_in_mlflow(study) != solved_by_definition(study, 1e-30):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.rerun(kill, target=1e9)
    study.rerun(target=1e-30)
    assert solved_in_mlflow(study) == solved_by_definition(study, 1e-30)
    assert study.children() == study.keys()


def test_a_groups_share_of_solved_runs_follows_the_target(study, monkeypatch):
    monkeypatch.setattr(mirror, "MAX_CHILDREN", 0)
    shutil.rmtree(study.folder / "selectors")
    (study.folder / f"outcomes/{study.first}.json").unlink()
    study.client.rename_experiment(study.runs("")[0].info.experiment_id, "single children")
    for target in (1e9, 1e-30):
        study.mirror(study.begin(target=target)).catch_up()
        groups = [run.data.metrics for run in study.runs("params.kind = 'run'")]
        solved = sum(hit for hit, _ in solved_by_definition(study, target).values())
        assert sum(each["solved"] * each["units"] for each in groups) == solved


def test_a_deleted_experiment_is_logged_anew(study):
    deleted = study.client.get_experiment_by_name(study.name).experiment_id
    study.client.delete_experiment(deleted)
    study.rerun()
    assert study.client.get_experiment(deleted).lifecycle_stage == "deleted"
    assert len(study.runs("params.kind = 'study'")) == 2
    assert study.children() == study.keys()
    study.assert_champion_picks()


def test_deleted_runs_stay_deleted_and_the_rest_follow_the_target(study):
    (parent,), child = study.runs("params.kind = 'study'"), study.runs("params.kind = 'run'")[0]
    for run in (parent, child):
        study.client.delete_run(run.info.run_id)
    study.rerun(target=1e9)
    assert [run.data.params["target"] for run in study.runs("params.kind = 'study'")] == [str(1e9)]
    expected = solved_by_definition(study, 1e9)
    del expected[child.data.tags["optscout.key"]]
    assert solved_in_mlflow(study) == expected


@pytest.mark.parametrize("what", ["registered", "logged"])
def test_a_deleted_champion_is_registered_again(study, what):
    client = study.client
    if what == "registered":
        client.delete_registered_model(study.name)
    else:
        client.delete_logged_model(client.get_model_version(study.name, 1).source[8:])
    study.mirror(study.begin()).catch_up()  # It made no selector.
    study.assert_champion_picks()
    client.get_logged_model(client.get_model_version_by_alias(study.name, "champion").source[8:])


def test_the_champion_of_another_workspace_with_the_same_name_keeps_its_alias(study):
    client = study.client
    theirs = client.create_model_version(study.name, "theirs", tags={"optscout.selector": "other"})
    client.set_registered_model_alias(study.name, "champion", theirs.version)
    assert "belongs to another workspace" in study.mirror(study.begin()).catch_up()
    assert client.get_model_version_by_alias(study.name, "champion").version == theirs.version

    client.delete_registered_model_alias(study.name, "champion")
    assert study.mirror(study.begin()).catch_up() is None
    study.assert_champion_picks()


def test_a_report_is_stored_once(study, monkeypatch):
    summary = history.read_outcome(study.workspace, study.first).summary
    monkeypatch.setattr(parents, "published", lambda *_: summary)
    for page in (b"first", b"first", b"second"):
        study.workspace.store.write(PAGE, page)
        study.rerun()
    folder = study.folder / "mlflow/artifacts"
    assert len(list(folder.glob("*/*/artifacts/report.html"))) == 2
    reruns = sorted(
        study.runs("params.kind = 'study'"), key=lambda run: run.data.tags["optscout.key"]
    )
    holders = [run.data.tags["optscout.report_run"] for run in reruns[1:]]
    pages = [next(folder.glob(f"*/{run}/artifacts/report.html")).read_text() for run in holders]
    assert pages == ["first", "first", "second"]


def test_merges_under_the_mirror_lose_and_double_no_child(study, monkeypatch):
    monkeypatch.setattr(writer, "MANY", 1)
    name, other = study.begin(), study.begin()
    template = pq.read_table(min(study.folder.glob("runs/*"))).to_pylist()[0]

    def store(key, invocation, finished):
        stamp = {"key": key, "invocation": invocation, "finished": finished}
        study.workspace.append("runs", [template | stamp])

    following = study.mirror(name, lambda: writer.merge_shards(study.workspace))
    store("alone", name, 1e9)
    following.follow()
    store("contested", name, 3e9)
    store("late", name, 3e9)
    following.follow()
    store("contested", other, 2e9)
    following.follow()
    following.catch_up()

    assert len(list(study.folder.glob("runs/*"))) == 1
    assert study.children() == study.keys()
    (contested,) = study.runs("tags.`optscout.key` = 'contested'")
    assert contested.data.tags["optscout.invocation"] == other

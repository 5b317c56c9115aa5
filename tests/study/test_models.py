"""Studies whose selector is a scikit-learn model, or the best of several."""

from pathlib import Path

import pytest

import optscout
from optscout.errors import InputError
from optscout.report import publish, selector_choices
from optscout.report.view import View
from optscout.selection.storage import from_bytes
from optscout.study import champions

STUDY = """\
target = 1e-2
budget_per_dimension = 1000
optimizers = ["bfgs", "ls-step"]
problems = { functions = [1, 3, 4, 8, 9], dimensions = 2 }
features = { points_per_dimension = 10, groups = "ela_distr" }

[selector]
plan = false
"""
TREE = '"sklearn.tree:DecisionTreeRegressor"'


@pytest.fixture
def study(tmp_path):
    (path := tmp_path / "models.toml").write_text(STUDY)
    return path


def test_a_comparison_reuses_a_models_fits_and_challenges_it(run_in_process, study, tmp_path):
    alone = run_in_process(study, tmp_path / "w", f"selector.model={TREE}")
    first = alone.analysis.keep_selector()
    assert from_bytes((tmp_path / "w" / "selector.npz").read_bytes()).algorithms[0] == "bfgs"

    few = f'{{name = {TREE}, label = "few", forward_selection = 1}}'
    both = run_in_process(study, tmp_path / "w", f"selector.models=[{few}, {TREE}]")
    assert both.executed == {"Selector fits": 5 + 5 + 1}
    both.analysis.keep_selector()
    old, new = champions.candidates(both.workspace, "models")
    assert (old.key, old.score) == (first, new.champion_score)

    view = View(both.analysis.findings())
    models, features = selector_choices.tables(view, view.validations[0], 1)
    assert models.data["geometric_mean"][[0, 2]].tolist() == [new.score, old.score]
    assert features.data["folds"].sum() == models.data["folds"][1]
    chosen = optscout.load(tmp_path / "w").selector.notes["chosen"]
    assert chosen["best_model"] == view.validations[0].final["best_model"]


def test_a_model_that_cannot_be_saved_is_still_validated(run_in_process, study, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("optscout.selection.model_files._PARTS", ())
        done = run_in_process(study, tmp_path / "w", f"selector.model={TREE}")
    assert done.analysis.keep_selector() is None
    found = done.analysis.findings()
    assert found.validations
    assert "cannot be saved: the model holds types" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"models = [{TREE}, {TREE}]", "listed twice"),
        (f'models = [{TREE}]\nmodel = "extra-trees"', "replaces `model`"),
        (f'models = [{TREE}, "sklearn.svm:Nothing"]', "cannot build"),
        ('forward_selection = 2\n[validation]\nprotocols = "paper"', "nested protocol"),
        ("forward_selection = 2\n[validation]\nholdouts = 'instance'", "at least 4, not 1"),
    ],
)
def test_a_comparison_that_cannot_work_is_refused_when_planned(planned, keys, message):
    with pytest.raises(InputError, match=message):
        planned(STUDY + keys)


def test_an_idle_run_replaces_the_report_of_an_older_release(run_inline, tmp_path, monkeypatch):
    def write_report(results, folder):
        Path(folder, "report.html").write_text(str(next(pages)))

    def page():
        run_inline(study, tmp_path / "w", report=True)
        return (tmp_path / "w" / publish.PAGE).read_text()

    pages = iter(range(9))
    (study := tmp_path / "plain.toml").write_text(STUDY.partition("features")[0])
    monkeypatch.setattr("optscout.report.page.write_report", write_report)
    with monkeypatch.context() as older:
        older.setattr(publish, "_REVISION", publish._REVISION - 1)
        assert [page(), page()] == ["0", "0"]
    assert [page(), page()] == ["1", "1"]

"""A study that trains a plan."""

import json
from functools import partial

import numpy as np
import pytest

import optscout
from optscout.errors import InputError
from optscout.report.verdict import verdict
from optscout.study import champions
from optscout.study.experiments.selector.plans import PlanFit
from optscout.study.loading import study_of
from optscout.study.prepare import prepare

STUDY = """
target = 1e-1
precision = 1e-1
budget_per_dimension = 1000
optimizers = ["bfgs", { name = "ls-step", budget_per_dimension = 800 }]
problems = [
  { functions = [1, 3, 4, 10, 14], dimensions = 2, instances = "1-3" },
  { suite = "bbob-hard", functions = [3, 8], dimensions = 2 },
]
features = { points_per_dimension = 10, groups = "ela_distr" }
selector = { tests = "bbob-hard", probes = "separability", against_auto = false }
validation = { inner_folds = 2 }
"""
BOUNDS = [(-4, 4)] * 2


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("plan") / "plan.toml").write_text(STUDY)
    return file


@pytest.fixture(scope="module")
def done(run_in_process, study_file):
    return run_in_process(study_file, study_file.with_name("workspace"))


def fits(done):
    return [u for u in done.units["Selector fits"] if isinstance(u, PlanFit) and u.scored.any()]


def test_no_fold_learns_from_what_it_scores_or_from_a_sealed_suite(done):
    units = [u for u in done.plan.problems if u.suite == "bbob-hard"]
    for fit in fits(done):
        family, member = fit.episodes.problem, np.arange(len(fit.episodes))
        held = family if fit.holdout == "function" else member
        assert not set(held[fit.training]) & set(held[fit.scored])
        assert not fit.training[-len(units) :].any()
    # The hard f3 is kin to f3, so the fold that never met f3 scores it. The hard f8 is a stranger.
    by_fold = {fit.fold: fit for fit in fits(done) if fit.scored[-2:].any()}
    assert {name: fit.scored[-2:].tolist() for name, fit in by_fold.items()} == {
        "fold-4": [True, False],
        "final": [False, True],
    }
    assert (by_fold["fold-4"].scored.sum(), by_fold["fold-4"].training.sum()) == (4, 12)


def test_real_runs_end_as_their_replays_do(done):
    tests = {test.name: test for test in done.analysis.findings().plan.tests}
    replayed = np.zeros((2, 17))
    for fit in (fit for fit in fits(done) if fit.holdout == "instance"):
        (row,) = done.workspace.read("fits", [fit.key]).to_pylist()
        replayed[:, fit.scored] = json.loads(row["result"])["replay"]
    real = tests["instance"].observations[["evaluations", "solved"]].to_numpy(float)
    np.testing.assert_array_equal(real.T, replayed[:, :15])


def test_the_verdict_answers_each_question_apart(done):
    sealed, known, unseen, plan, *_ = verdict(done.analysis.findings())
    assert "on the sealed suite bbob-hard" in sealed
    assert "on new instances of known functions" in known
    assert "on unseen functions" in unseen
    assert (
        plan.lower() == f"the plan: {optscout.load_selector(done.workspace.store.folder)}".lower()
    )


def test_results_keep_the_optimizers_runs_apart_and_still_predict(done):
    results = optscout.load(done.workspace.store.folder)
    assert results.runs["algorithm"].value_counts().tolist() == [17, 17]
    assert results.picks["holdout"].value_counts().to_dict() == {
        "instance": 15,
        "function": 15,
        "bbob-hard": 2,
    }
    assert set(results.selector.predict(results.features)) == {"bfgs", "ls-step"}
    assert results.selector.members["ls-step"].limit == 800


def test_it_resumes_with_nothing_to_do_and_a_worse_recipe_is_no_champion(
    done, run_in_process, study_file
):
    folder = done.workspace.store.folder
    assert not any(run_in_process(study_file, folder).executed.values())
    run_in_process(study_file, folder, "selector.portfolio_size=1")
    first, second = champions.candidates(done.workspace, "plan")
    assert (first.promoted, second.promoted) == (True, False)
    assert second.champion_score == first.score < second.score


def member(number):
    centre = np.random.default_rng(number).uniform(-2, 2, 2)
    if number % 2:
        return lambda x: float(np.sum((x - centre) ** 2 + 10 - 10 * np.cos(6 * (x - centre))))
    return lambda x: float(np.sum(x - centre) ** 2 * 900 + np.ptp(x - centre) ** 2)


def descend(objective, rng, token):
    from optscout.catalog import build

    assert token == "hunter2-hunter2"
    return build("bfgs", {})(objective, rng)


def own_study(**changes):
    problems = [
        {
            "objective": member(n),
            "label": f"p{n}",
            "family": "ab"[n % 2],
            "bounds": BOUNDS,
            "optimum": 0,
        }
        for n in range(12)
    ]
    optimizers = [{"name": descend, "options": {"token": "hunter2-hunter2"}}, "ls-step"]
    study = {"target": 1e-2, "budget_per_dimension": 1000, "own_problems": problems}
    return study | {"optimizers": optimizers, "selector": {}} | changes


def test_a_users_family_and_optimizer(tmp_path, unreported):
    results = optscout.run(own_study(), tmp_path, workers=0)
    assert results.verdict[0].startswith("Yes: on new instances")
    assert "Not tested: unseen functions. That needs three families." in results.verdict
    assert any(line.startswith("Against auto") for line in results.verdict)
    for number in (100, 101):
        found = optscout.minimize(
            member(number), BOUNDS, 2000, method=results.selector, seed=0, target=1e-2
        )
        assert found.fun < 1e-2
    assert found.stages[-1]["optimizer"] == "ls-step"

    saved = optscout.load_selector(tmp_path)
    assert saved.members["descend"].options == {"token": "***"}
    with pytest.raises(InputError, match="your own optimizer 'descend'"):
        optscout.minimize(member(0), BOUNDS, 9, method=saved)
    whole = saved.using({"descend": partial(descend, token="hunter2-hunter2")})
    call = {"method": whole, "seed": 0, "target": 1e-2, "journal": tmp_path / "run.jsonl"}
    optscout.minimize(member(101), BOUNDS, 100, **call)
    resumed = optscout.minimize(member(101), BOUNDS, 2000, **call)
    assert (resumed.nfev, resumed.fun, resumed.stages) == (found.nfev, found.fun, found.stages)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"validation": {"holdouts": "function"}}, "at least 3 functions .* not 2"),
        ({"selector": {"tests": "textbook"}}, "unknown suite of this study"),
        ({"selector": {"plan": False}}, "features: one pick needs this table"),
        ({"selector": {"probes": "rough"}}, "did you mean 'roughness'"),
    ],
)
def test_what_cannot_be_tested_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        prepare(study_of(own_study(**changes)))


def test_one_pick_holds_out_families_too(tmp_path, unreported):
    study = own_study(features={"points_per_dimension": 5, "groups": "ela_distr"})
    for n, problem in enumerate(study["own_problems"]):
        problem["family"] = "abc"[n % 3]
    study["selector"] = {"plan": False, "model": "forest"}
    (validated,) = optscout.run(study, tmp_path, workers=0)._findings.validations
    assert (validated.validation.verdict.groups, len(validated.validation.choices)) == (3, 3)

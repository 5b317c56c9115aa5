import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import optscout
from optscout.errors import InputError
from optscout.formats.aslib import read_scenario
from optscout.selection import models
from optscout.selection.evaluate import USUAL, evaluate, train_selector
from optscout.selection.scenario import FeatureStep, Scenario

N = 40


@pytest.fixture
def scenario(monkeypatch):
    """One feature tells whether "a" takes 0 s or times out. "b" takes 100 s or 90 s."""
    monkeypatch.setitem(models._REGRESSION_FOREST[1], "n_estimators", 10)  # Ample for one feature.
    odd = np.arange(N) % 2
    features = np.column_stack([odd, np.full(N, 7), np.full(N, np.nan)])
    return Scenario(
        name="toy",
        instances=tuple(map(str, range(N))),
        algorithms=("a", "b"),
        feature_names=("telling", "constant", "missing"),
        features=features,
        costs=np.array([[0.0, 100.0], [1000.0, 90.0]])[odd],
        maximize=False,
        measure="PAR10",
        cutoff=100.0,
        feature_costs=np.zeros(N),
        folds=np.arange(N)[None] // 20,
    )


def one_picks(scenario, **options):
    return evaluate(scenario, skip=["plan", "schedule"], **options).summary


def costs_of(scenario, **options):
    return one_picks(scenario, **options).set_index("selector")["mean_cost"]


def test_selectors_pay_for_features_and_baselines_do_not(scenario):
    model = "sklearn.tree:DecisionTreeClassifier"
    table = one_picks(replace(scenario, feature_costs=np.full(N, 10.0)), models=[model])
    assert table[["selector", "mean_cost", "gap_closed"]].to_numpy().tolist() == [
        ["virtual-best", 45, 1],
        ["single-best", 95, 0],
        *([name, 55, 0.8] for name in ("one-sided-svr", "random-forest", "extra-trees", model)),
    ]


def test_repeated_runs_time_out_one_by_one(scenario):
    repeats = np.tile([[5, 5, 95, 1000], [1000, np.nan, np.nan, np.nan]], (N, 1, 1))
    repeated = replace(scenario, costs=np.nanmean(repeats, axis=2), repeats=repeats)
    assert set(costs_of(repeated)) == {1105 / 4}
    assert set(costs_of(replace(repeated, feature_costs=np.full(N, 6.0))).iloc[2:]) == {2022 / 4}


def test_the_single_best_is_one_algorithm_whatever_the_folds(scenario):
    # Each training fold favours the algorithm that is worse on its test fold.
    costs = np.array([[10.0, 31.0], [30.0, 10.0]])[np.arange(N) // 20]
    table = one_picks(replace(scenario, costs=costs)).set_index("selector")
    assert table["mean_cost"]["single-best"] == 20
    assert set(table["verdict"].iloc[2:]) == {"No"}


def test_a_group_is_held_out_whole_and_counts_once(scenario):
    group = np.arange(N) // 4
    # The feature names the group, and neighbouring groups have different winners.
    costs = np.array([[10.0, 31.0], [30.0, 10.0]])[group % 2]
    named = replace(scenario, features=np.tile(group, (3, 1)).T * 1.0, costs=costs, folds=None)
    assert one_picks(named)["verdict"].iloc[-1] == "Yes"
    grouped = replace(named, groups=tuple(map(str, group)))
    assert one_picks(grouped)["gap_closed"].iloc[2:].max() <= 0
    few = replace(scenario, groups=tuple(map(str, np.arange(N) // 10)))
    assert one_picks(few)[["gap_closed", "verdict"]].iloc[-1].tolist() == [1, "Not shown"]


def test_features_can_push_a_run_past_the_cutoff(scenario):
    costs = costs_of(replace(scenario, feature_costs=np.full(N, 11.0)))
    assert costs["one-sided-svr"] == (11 + 1000) / 2


def test_without_a_cutoff_nothing_times_out(scenario):
    costs = costs_of(replace(scenario, cutoff=None, feature_costs=np.full(N, 11.0)))
    assert costs["one-sided-svr"] == 45 + 11


def test_a_maximised_measure_keeps_its_sign(scenario):
    accuracy = replace(scenario, costs=-scenario.costs / 1000, maximize=True, cutoff=None)
    table = one_picks(replace(accuracy, folds=None))
    np.testing.assert_allclose(table["mean_cost"], [0.55, 0.5, 0.55, 0.55, 0.55])
    np.testing.assert_allclose(table["gap_closed"], [1, 0, 1, 1, 1])


def test_every_repetition_counts_and_nothing_is_learned_from_its_test_fold(scenario):
    # The second repetition trains on one kind of instance and tests on the other.
    costs = costs_of(replace(scenario, folds=np.vstack([scenario.folds, np.arange(N) % 2])))
    assert costs["single-best"] == 95
    assert set(costs.iloc[2:]) == {(45 + 550) / 2}


def test_unusable_scenarios_are_refused(scenario):
    with pytest.raises(InputError, match="2 or more instances"):
        evaluate(replace(scenario, folds=np.ones((1, N), dtype=int)))
    with pytest.raises(InputError, match="2 or more groups"):
        evaluate(replace(scenario, folds=None, groups=("a", "b") * (N // 2)))
    with pytest.raises(InputError, match="no features"):
        evaluate(replace(scenario, feature_names=(), features=np.empty((N, 0))))
    with pytest.raises(InputError, match="'a' has no finite cost on '1'"):
        replace(scenario, costs=np.where(scenario.costs > 100, np.inf, scenario.costs))


def test_maxsat_matches_aslibs_baselines_and_selectors_close_most_of_the_gap(reference_data):
    maxsat = read_scenario(reference_data / "aslib" / "MAXSAT12-PMS")
    costs = costs_of(replace(maxsat, folds=maxsat.folds % 2))  # Two folds keep this quick.
    assert costs["virtual-best"] == pytest.approx(3127.236, abs=1e-3)
    assert costs["single-best"] == pytest.approx(4893.141, abs=1e-3)
    assert costs.iloc[2:].max() < 3743.18  # ASlib's random forest classifier, on ten folds.


def test_a_step_that_solves_an_instance_ends_it(scenario):
    step = FeatureStep(
        "all",
        (),
        True,
        scenario.feature_names,
        scenario.features,
        np.full(N, 5.0),
        np.arange(N) % 2 > 0,
    )
    assert set(costs_of(replace(scenario, steps=(step,))).iloc[2:]) == {5}


def test_the_plan_that_is_trained_is_the_one_that_was_evaluated(reference_data):
    maxsat = read_scenario(reference_data / "aslib" / "MAXSAT12-PMS")
    halves = maxsat.folds % 2
    found, test = evaluate(replace(maxsat, folds=halves), skip=USUAL[1:]), halves[0] == 0
    assert found.summary["mean_cost"].iloc[-1] < 3500

    def part(array):
        return array[~test]

    training = replace(
        maxsat,
        instances=tuple(part(np.array(maxsat.instances))),
        steps=tuple(
            s._replace(values=part(s.values), fees=part(s.fees), presolved=part(s.presolved))
            for s in maxsat.steps
        ),
        folds=None,
        **{
            n: part(getattr(maxsat, n))
            for n in ("features", "costs", "feature_costs", "repeats", "crashes")
        },
    )
    selector = train_selector(training)
    paid = []
    for row, schedule in zip(
        np.flatnonzero(test), selector.schedules(maxsat.table[test]), strict=True
    ):
        clock, cost, fee = 0, 21000, maxsat.feature_costs[row]
        for place, (name, most) in enumerate(schedule):  # A second replay, from the schedule alone.
            time = maxsat.costs[row, maxsat.algorithms.index(name)]
            clock += fee * (selector.turns[place].ranker is not None) + min(time, most)
            if time <= most:
                cost = clock if clock <= 2100 else cost
                break
        paid.append(cost)
    np.testing.assert_allclose(found.picks.query("fold == 1")["cost"], paid)


def test_the_commands_save_a_plan_and_schedule_new_instances(optscout_command, tmp_path):
    size = np.arange(30)
    names = pd.Index([f"i{n}" for n in size], name="instance")
    pd.DataFrame({"size": size, "other": size % 3}, names).to_csv(tmp_path / "f.csv")
    pd.DataFrame({"small": size, "large": 29 - size}, names)[::-1].to_csv(tmp_path / "c.csv")
    skip = (f"--skip={name}" for name in USUAL[1:])
    optscout_command("evaluate", "f.csv", "c.csv", *skip, "--save=s.npz", "--picks=p.csv")
    picks = pd.read_csv(tmp_path / "p.csv", index_col="instance")
    assert picks["pick"][["i0", "i29"]].tolist() == ["small", "large"]
    (tmp_path / "new.csv").write_text("other,instance,size\n0,big,99\n1,tiny,-5\n")
    found = json.loads(optscout_command("recommend", "new.csv", "--selector=s.npz", "--json"))
    assert [(row["instance"], row["schedule"][0]["algorithm"]) for row in found] == [
        ("big", "large"),
        ("tiny", "small"),
    ]
    with pytest.raises(InputError, match="cannot run them"):
        optscout.minimize(sum, [(0, 1)], 5, method=optscout.load_selector(tmp_path / "s.npz"))


def test_runtimes_in_a_table_get_a_schedule_under_their_cutoff(optscout_command, tmp_path):
    """The feature says nothing. Each solver takes 1 s on its half, and times out on the other."""
    rows = [f"i{n}," + ("1,", "60,1", "1,inf", "75,1")[n % 4] for n in range(40)]
    (tmp_path / "c.csv").write_text("\n".join(["instance,a,b", *rows]))
    (tmp_path / "f.csv").write_text("\n".join(["instance,x", *(f"i{n},0" for n in range(40))]))
    skip = (f"--skip={name}" for name in USUAL[2:])
    found = json.loads(
        optscout_command("evaluate", "f.csv", "c.csv", "--cutoff=60", *skip, "--json")
    )
    best, single, plan, schedule = found
    assert (best["mean_cost"], single["mean_cost"], single["solved"]) == (1, 601 / 2, 0.5)
    assert (plan["solved"], plan["verdict"]) == (1, "Yes")
    assert max(plan["mean_cost"], schedule["mean_cost"]) < 5
    with pytest.raises(InputError, match="must be finite"):
        optscout.load_scenario(tmp_path / "f.csv", tmp_path / "c.csv")

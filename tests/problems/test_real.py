"""The real problems, against their packages' own values and NIST's certified ones."""

import tomllib
from collections import Counter
from importlib.resources import files

import numpy as np
import pytest

from optscout.problems.real import constrained
from optscout.problems.real.sources import COLLECTIONS, source
from optscout.problems.real.suite import SPLITS, Setting, families, problem, references
from optscout.problems.suites import SUITES, kin

# Residual sums of squares from NIST's Statistical Reference Datasets for nonlinear regression.
CERTIFIED = {
    "cutest/DANIWOODLS": 4.3173084083e-03,
    "cutest/ECKERLE4LS": 1.4635887487e-03,
    "cutest/MGH09LS": 3.0750560385e-04,
    "cutest/MGH10LS": 8.7945855171e01,
    "cutest/MGH17LS": 5.4648946975e-05,
    "cutest/RAT42LS": 8.0565229338e00,
    "cutest/RAT43LS": 8.7864049080e03,
    "more-wild/meyer": 8.7945855171e01,
    "more-wild/osborne_one": 5.4648946975e-05,
}
# The optima of Hock and Schittkowski's problems.
CONSTRAINED = {"HS33": 2**0.5 - 6, "HS54": -np.exp(-27 / 280), "HS55": 19 / 3, "HS71": 17.0140173}


@pytest.fixture(params=COLLECTIONS)
def collection(request):
    pytest.importorskip(COLLECTIONS[request.param][0])
    return request.param


def test_each_function_has_one_family_and_each_family_one_split():
    listed = tomllib.loads((files("optscout.problems.real") / "families.toml").read_text("utf-8"))
    members = Counter(
        f"{name}/{function}"
        for entry in listed.values()
        for name in COLLECTIONS
        for function in entry.get(name, ())
    )
    assert set(members.values()) == {1}
    assert members.keys() == references().keys()
    assert len({name.lower() for name in members}) == len(members)
    assert {entry["split"] for entry in listed.values()} == set(SPLITS)
    assert kin("more-wild", "meyer") == kin("cutest", "MGH10LS") != kin("cutest", "MGH17LS")


def test_each_best_point_lies_in_its_box_and_has_its_value(collection):
    for function in families(collection):
        stored = references()[f"{collection}/{function}"]
        for setting in Setting:
            made = problem(collection, function, setting)
            x = np.array(stored["cut" if setting == Setting.OPTIMUM_ON_A_BOUND else "whole"]["x"])
            box, which = made.box, (function, setting)
            assert box.hard
            assert (box.start is None) == (setting == Setting.NO_START)
            for point in (x, x if box.start is None else box.start):
                assert ((box.lower <= point) & (point <= box.upper)).all(), which
            assert made.optimum <= made.start_value < np.inf, which
            if setting in (Setting.STANDARD_START, Setting.OPTIMUM_ON_A_BOUND):
                assert abs(made.function(x) - made.optimum) <= 1e-8 * made.span, which


@pytest.mark.parametrize(("name", "least"), CONSTRAINED.items())
def test_constrained_best_values_are_the_sources(name, least):
    assert constrained.references()[name]["best"] == pytest.approx(least, rel=1e-6)


def test_each_constrained_best_point_is_feasible_and_has_its_value():
    pytest.importorskip("optiprofiler")
    for name, stored in constrained.references().items():
        made, x = constrained.problem(name), np.array(stored["x"])
        assert ((made.box.lower <= x) & (x <= made.box.upper)).all(), name
        assert (made.constraints(x) <= 0).all(), name
        assert made.function(x) == pytest.approx(made.optimum, rel=1e-9, abs=1e-12), name


def test_the_ten_atom_cluster_has_its_known_energy():
    """Hoare and Pal's, for the Lennard-Jones potential."""
    assert references()["cec2011/2"]["whole"]["best"] == pytest.approx(-28.422532)


def test_clustering_is_iohclusterings_and_no_worse_than_its_k_means():
    package, rng = pytest.importorskip("iohclustering"), np.random.default_rng(0)
    baseline = package.get_kmeans_pp_baseline().to_numpy()
    for number, name in package.CLUSTER_BASELINE_DATASETS.items():
        for k in (5, 10):
            made, x = problem("clustering", f"{name.split('_')[0]}-{k}", 1), rng.random(2 * k)
            assert made.function(x) == pytest.approx(package.get_problem(number, k=k)[0](x))
            theirs = baseline[(baseline[:, 0] == number) & (baseline[:, 1] == k), 2]
            assert made.optimum <= theirs.item() * (1 + 1e-9), (name, k)


def test_the_best_bragg_mirror_is_a_stack_of_quarter_waves():
    """Five layers, with the high index first and last, by the textbook formula."""
    admittance = (3 / 2) ** 2 * 3 / 3**0.5
    least = 1 - ((1 - admittance) / (1 + admittance)) ** 2
    assert problem("photonics", "bragg-10", 1).optimum == pytest.approx(least, rel=1e-9)


def test_the_chirped_mirror_has_nevergrads_value():
    assert source("photonics", "chirped-8")(np.linspace(40, 170, 8)) == pytest.approx(
        0.9031028891939019
    )


def test_pinene_has_its_published_minimum():
    assert problem("calibration", "pinene", 1).optimum == pytest.approx(19.8721, rel=1e-5)


def test_random_starts_differ_and_are_reproducible():
    first, again, other = (problem("calibration", "lynx-and-hare", n) for n in (6, 6, 7))
    assert (first.box.start == again.box.start).all()
    assert (first.box.start != other.box.start).all()
    assert first.start_value == first.function(first.box.start)


def test_our_sum_is_s2mpjs_own():
    pytest.importorskip("optiprofiler")
    rng = np.random.default_rng(0)
    for function in families("cutest"):
        made, ours = problem("cutest", function, 1), source("cutest", function).formula
        best = np.array(references()[f"cutest/{function}"]["whole"]["x"])
        x = best + rng.random(len(best)) * (made.box.start - best)
        whole = ours._whole.copy()
        whole[ours._free] = x
        assert ours(x) == pytest.approx(ours._source.fx(whole[:, None]), rel=1e-9), function


def test_start_values_are_optimagics():
    more_wild = pytest.importorskip("optimagic.benchmarking.more_wild")
    assert more_wild.MORE_WILD_PROBLEMS.keys() == families("more-wild").keys()
    for function, entry in more_wild.MORE_WILD_PROBLEMS.items():
        first = problem("more-wild", function, 1).start_value
        assert first == pytest.approx(entry["start_criterion"], rel=1e-5), function


@pytest.mark.parametrize(("name", "certified"), CERTIFIED.items())
def test_best_values_are_nists(name, certified):
    assert references()[name]["whole"]["best"] == pytest.approx(certified, rel=1e-6)


def test_a_fit_has_nists_value_at_nists_point():
    pytest.importorskip("optiprofiler")
    certified = np.array([5.6096364710e-03, 6.1813463463e03, 3.4522363462e02])
    assert source("cutest", "MGH10LS")(certified) == pytest.approx(8.7945855171e01)


def test_hard_bbob_is_bbob_in_a_hard_box():
    rng = np.random.default_rng(0)
    soft, hard = (SUITES[name].build("8", 3, 2, rng) for name in ("bbob", "bbob-hard"))
    points = rng.uniform(-5, 5, (4, 3))
    np.testing.assert_array_equal(soft.evaluate(points), hard.evaluate(points))
    assert (soft.box.hard, hard.box.hard, hard.optimum) == (False, True, soft.optimum)
    assert kin("bbob-hard", "8") == kin("bbob", "8")

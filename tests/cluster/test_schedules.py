"""One workspace, tick after tick."""

from collections import Counter
from pathlib import Path

import pytest

from .lab import INLINE


def test_a_tick_does_only_new_work(lab):
    def tick(**settings):
        """The runs that it adds, by optimizer."""
        before = Counter(row["algorithm"] for row in lab.rows("runs"))
        executed = lab.run(problems__functions=1, **settings).counts["executed"]
        added = Counter(row["algorithm"] for row in lab.rows("runs")) - before
        assert added.total() == executed
        return added

    assert tick(problems__instances=1) == {"search": 1}
    with (lab.files / lab.study).open("a") as study:
        study.write('\n[[optimizers]]\nname = "bfgs"\n')
    grown = {"problems__instances": "1-3", "problems__dimensions": "2-3"}
    assert tick(**grown) == {"search": 5, "bfgs": 6}
    (lab.files / "points.txt").write_text("30")
    assert tick(**grown) == {"search": 6}
    assert lab.status()["stored"] == 12  # The old revision's runs do not count.
    lab.assert_mirrored()


@pytest.mark.usefixtures("on_ray")
def test_ticks_add_repetitions_and_stop_at_the_time_limit(lab):
    def tick(*more):
        counts = lab.run("--add-repetitions=2", *more, problems__instances=1).counts
        return counts["planned"], counts["complete"]

    assert tick(INLINE) == (3, True)
    lab.steer(hold_after=5)
    assert tick("--time-limit=4") == (9, False)
    lab.steer()
    assert tick(INLINE) == (9, True)  # It finishes the last tick's work before it adds any.

    runs = lab.rows("runs")
    assert Counter(row["repetition"] for row in runs) == {1: 3, 2: 3, 3: 3}
    assert len({tuple(row["best_x"]) for row in runs}) == 9
    lab.assert_mirrored()
    assert [run.info.status for run in lab.tracked("parent")] == ["FINISHED", "KILLED", "FINISHED"]


def test_a_retried_tick_adds_its_repetitions_once(lab):
    def tick(label):
        options = ["--add-repetitions=1", *[f"--tick={label}"] * bool(label)]
        return lab.run(*options, problems__instances=1).counts["planned"] // 3

    assert [tick("monday"), tick("monday"), tick("tuesday"), tick("tuesday")] == [1, 1, 2, 2]
    max(Path(lab.workspace).glob("outcomes/*")).unlink()  # As if killed while writing the report.
    assert [tick(None), tick(None)] == [2, 3]


def test_the_champion_moves_only_to_a_selector_that_is_no_worse(lab):
    lab.study = "selector.toml"
    good, poor = '["bfgs", "=1+1"]', '["(1+1)_ES <b>", "=1+1"]'

    def tick(algorithms, **settings):
        """The versions' tags, and the champion's number."""
        lab.run(selector__algorithms=algorithms, **settings)
        versions = lab.tracking.search_model_versions(f"name = '{lab.name}'")
        champion = lab.tracking.get_model_version_by_alias(lab.name, "champion")
        return {int(each.version): each.tags for each in versions}, int(champion.version)

    first = tick(good)
    assert (first[0].keys(), first[1]) == ({1}, 1)
    assert tick(good) == first

    versions, champion = tick(poor)
    assert float(versions[2]["score"]) > float(versions[2]["champion_score"])
    assert champion == 1

    versions, champion = tick(good, problems__instances="1-3")
    assert versions[3]["score"] == versions[3]["champion_score"] != versions[1]["score"]
    assert champion == 3

    costs = [f"{run.data.metrics['selector_cost']:.6g}" for run in lab.tracked("parent")]
    assert costs == [versions[number]["score"] for number in (1, 1, 2, 3)]


def test_a_run_by_hand_does_not_undo_the_ticks_repetitions(lab):
    def planned(*options):
        return lab.run(*options, problems__instances=1).counts["planned"] // 3

    tick = "--add-repetitions=1"
    assert [planned(tick), planned(tick), planned(), planned(tick)] == [1, 2, 1, 3]

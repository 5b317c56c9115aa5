"""A journal under changed calls and failing disks, and the journals that releases wrote."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint, rosen

from optscout import InputError, OptscoutError, Session, minimize
from optscout.errors import DataWarning

RELEASED = Path(__file__).parent / "released"
BOX = [(-2, 2)] * 2


def bowl(x, centre=1.0):
    return float(np.square(x - centre).sum())


def beam(p):
    return {"mass": p["depth"] + p["width"], "stress": 8 / (p["width"] * p["depth"] ** 2)}


def test_a_changed_limit_is_applied_to_what_is_stored(journal):
    call = {"objective": "mass", "journal": journal, "seed": 0}
    space = {"depth": (0.5, 9), "width": (0.5, 9)}
    first = minimize(beam, space, 50, limits={"stress": (None, 2)}, **call)
    assert first.fun == pytest.approx(3, abs=1e-4)
    stricter = minimize(beam, space, 50, limits={"stress": (None, 0.25)}, **call)
    assert not stricter.success or beam(stricter.x)["stress"] <= 0.25
    backwards = dict(reversed(space.items()))
    later = minimize(beam, backwards, 100, limits={"stress": (None, 0.25)}, **call)
    assert later.x == pytest.approx({"depth": 4, "width": 2}, abs=0.02)
    assert later.history.points[:50] == first.history.points


def test_other_arguments_are_refused_and_other_code_is_warned_of(journal):
    minimize(bowl, BOX, 9, args=(1.0,), journal=journal)
    kept = journal.read_bytes()
    with pytest.raises(InputError, match="other args"):
        minimize(bowl, BOX, 12, args=(-1.0,), journal=journal)
    assert journal.read_bytes() == kept
    with pytest.warns(DataWarning, match="fun's code"):
        minimize(lambda x, centre: bowl(x, centre), BOX, 12, args=(1.0,), journal=journal)


def test_a_limit_that_changes_within_a_constraints_code_is_refused(journal):
    def within(radius):
        return {"type": "ineq", "fun": lambda x: radius - np.hypot(*x)}

    minimize(bowl, BOX, 20, constraints=within(1.0), journal=journal)
    with pytest.warns(DataWarning), pytest.raises(InputError, match="journal's best point"):
        minimize(bowl, BOX, 30, constraints=within(0.5), journal=journal)


@pytest.mark.parametrize("method", ["auto", "cma-es"])
def test_telling_everything_twice_changes_nothing(method):
    with Session(BOX, 40, method=method, seed=0) as session:
        while not session.done:
            x = session.ask()
            for _ in range(2):
                session.tell(x, rosen(x))
    once = minimize(rosen, BOX, 40, method=method, seed=0)
    np.testing.assert_array_equal(session.result().history.points, once.history.points)


@pytest.mark.parametrize("digits", ["%.6g", "%.3f"])
def test_points_that_lose_digits_on_the_way_still_spend_the_budget(digits):
    with Session([(1000, 1004), (-2, 2)], 50, seed=0) as session:
        for _ in range(200):
            if not session.done:
                x = np.array([float(digits % each) for each in session.ask()])
                session.tell(x, bowl(x - [1001, 0]))
    assert session.done
    assert session.result().fun < 1e-3


def test_a_fork_is_told_that_the_session_is_not_its_own():
    with Session(BOX, 9, method="nelder-mead") as session:
        session.tell(x := session.ask(), rosen(x))
        if not (child := os.fork()):
            signal.alarm(20)
            try:
                session.ask()
            except OptscoutError as error:
                os._exit("fork" in str(error))
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


@pytest.mark.parametrize("mishap", ["full", "moved"])
def test_a_mishap_on_the_disk_loses_nothing(journal, mishap):
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Session(BOX, 20, seed=0, journal=journal) as session:
        for count in range(10):
            x = session.ask()
            if count == 5 and mishap == "moved":
                journal.rename(journal.with_suffix(".old"))
            elif count == 5:
                resource.setrlimit(resource.RLIMIT_FSIZE, (journal.stat().st_size + 9, limit[1]))
                try:
                    with pytest.raises(OptscoutError, match="cannot write the journal"):
                        session.tell(x, rosen(x))
                finally:
                    resource.setrlimit(resource.RLIMIT_FSIZE, limit)
            session.tell(x, rosen(x))
    resumed = minimize(rosen, BOX, 20, seed=0, journal=journal)
    np.testing.assert_array_equal(
        resumed.history.points, minimize(rosen, BOX, 20, seed=0).history.points
    )


def stored(name, journal):
    shutil.copy(RELEASED / f"b959d75-{name}.jsonl", journal)
    return [line for line in map(json.loads, journal.read_text().splitlines()) if "y" in line]


@pytest.mark.parametrize(
    ("name", "fun", "keywords", "least"),
    [
        ("residuals", lambda x: [x[0] - 1, 3 * (x[1] - x[0] ** 2), 0.5], {"residuals": True}, 0.25),
        ("constrained", bowl, {"constraints": NonlinearConstraint(np.sum, -1, 1)}, 0.5),
    ],
)
def test_a_released_journal_goes_on_and_nothing_is_paid_twice(name, fun, keywords, least, journal):
    lines, calls = stored(name, journal), []
    result = minimize(lambda x: calls.append(x) or fun(x), BOX, 40, journal=journal, **keywords)
    assert len(calls) == 40 - len(lines) > 0
    assert result.history.points[: len(lines)].tolist() == [line["x"] for line in lines]
    assert len(np.unique(result.history.points, axis=0)) == 40
    assert result.fun == pytest.approx(least, abs=1e-6)


def test_a_released_noisy_journal_keeps_its_estimate(journal):
    lines = stored("noisy", journal)
    result = minimize(pytest.fail, BOX, len(lines), noisy=True, journal=journal)
    first = next(i for i, line in enumerate(lines) if line.get("stage") == "repeats")
    assert result.fun == pytest.approx(np.mean([line["y"] for line in lines[first:]]))
    assert result.fun > min(line["y"] for line in lines)


@pytest.mark.parametrize("kind", ["rounded", "seeded", "coin"])
def test_every_tell_counts_when_asking_and_telling_are_separate_processes(kind, journal):
    rng, flags = np.random.default_rng(0), {"noisy": kind == "coin", "seeded": kind == "seeded"}

    def opened():
        return Session([(20, 90), (2, 11)], 40, journal=journal, batch_size=4, seed=0, **flags)

    for _ in range(10):
        with opened() as session:
            jobs = [
                (x := session.ask(), session.seed_of(x) if flags["seeded"] else None)
                for _ in range(4)
            ]
        with opened() as session:
            for x, seed in jobs[::-1]:
                x = np.array([float(f"{each:.3g}") for each in x]) if kind == "rounded" else x
                value = bowl(x / [60, 7])
                session.tell(x, float(rng.random() < value) if kind == "coin" else value, seed=seed)
    assert session.result().nfev == 40

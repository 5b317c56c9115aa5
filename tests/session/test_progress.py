import sys
from types import SimpleNamespace

import pytest

from optscout.session import progress


@pytest.fixture
def clock(monkeypatch):
    def set_to(times):
        times = iter(times)
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(times)))

    return set_to


def test_a_log_gets_a_plain_line_now_and_then(clock):
    clock([0, 1, 16, 20, 32, 40])
    with progress.progress_bar(100, 0, "Runs", (lines := []).append) as update:
        for done, cpus in [(0, 0), (0, 0), (10, 4), (80, 4), (100, 0)]:
            update(done, cpus=cpus)
    assert lines == [
        "Runs: 0/100",
        "Runs: 0/100, waiting for a CPU",
        "Runs: 80/100, 4 CPUs busy, 0:00:08 left at this pace",
        "Runs: 100/100 in 0:00:40",
    ]


def test_the_time_left_follows_the_recent_pace(clock):
    clock(range(0, 1000, 20))
    with progress.progress_bar(1000, 0, "Runs", (lines := []).append) as update:
        for done in range(900, 911):
            update(done, cpus=1)
        assert lines[-1] == "Runs: 910/1000, 1 CPU busy, 0:30:00 left at this pace"


def test_a_terminal_gets_one_line_that_is_redrawn(clock, capsys, monkeypatch):
    clock([0, 10, 12])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.progress_bar(40, 10) as update:
        update(20, 2.5)
        update(40, 1.5)
    assert [line.rstrip(" ") for line in capsys.readouterr().err.split("\r")[1:3]] == [
        "Evaluations [###         ] 10/40",
        "Evaluations [######      ] 20/40, best 2.5, 0:00:20 left",
    ]

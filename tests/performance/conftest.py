import numpy as np
import pandas as pd
import pytest

from optscout.performance.runs import RUN_COLUMNS


@pytest.fixture(scope="session")
def frame_of():
    """Build a runs frame from (algorithm, function, length, {evaluation: value}) tuples."""

    def build(*runs, optimum=0.0, dimension=2):
        rows = [
            (
                *(algorithm, "bbob", str(function), dimension, 1, repetition, length, optimum),
                np.array(list(trace), dtype=np.int64),
                np.array(list(trace.values()), dtype=float),
            )
            for repetition, (algorithm, function, length, trace) in enumerate(runs)
        ]
        return pd.DataFrame(rows, columns=RUN_COLUMNS)

    return build


@pytest.fixture(scope="session")
def random_runs(frame_of):
    """Runs of three algorithms on four functions, shuffled, some of them with empty traces."""
    rng = np.random.default_rng(0)
    runs = []
    for _ in range(2100):
        steps = rng.integers(0, 12)
        evaluations = np.cumsum(rng.integers(1, 50, steps))
        values = 7 + 10 ** (3 - np.cumsum(rng.exponential(1.2, steps)).clip(max=15))
        trace = dict(zip(evaluations, values, strict=True))
        runs.append((str(rng.choice(["c", "a", "b"])), rng.choice([1, 2, 10, 21]), 600, trace))
    return frame_of(*runs, optimum=7.0)

import numpy as np
import pytest
from typer.testing import CliRunner

from optscout.selection.dataset import Dataset
from optscout_jobs.cli import app


@pytest.fixture(scope="session")
def make_dataset():
    """Functions of three kinds, each kind with its own best algorithm, told apart by features."""

    def make(functions=9, instances=3, samples=2, algorithms=3, seed=0):
        rng = np.random.default_rng(seed)
        kind = np.arange(functions) % 3
        costs = np.exp(rng.uniform(2, 5, (functions, algorithms)))
        costs[np.arange(functions), kind] = rng.uniform(1, 2, functions)
        centres = np.eye(3)[kind] + 0.05 * rng.normal(size=(functions, 3))
        function = np.repeat(np.arange(functions), instances * samples)
        features = centres[function] + 0.05 * rng.normal(size=(len(function), 3))
        features[::11, 0] = np.nan
        return Dataset(
            features,
            ("a", "b", "c"),
            costs[function],
            tuple(f"solver {j}" for j in range(algorithms)),
            rng.uniform(0, 1, len(function)),
            np.array([f"f{f + 1}" for f in function]),
            np.tile(np.repeat(np.arange(1, instances + 1), samples), functions),
        )

    return make


@pytest.fixture
def optscout_command(tmp_path, monkeypatch):
    """Runs a command in this process and in `tmp_path`, and returns what it prints."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: (
        CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout
    )

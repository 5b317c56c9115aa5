import pytest

from optscout.study.loading import load_study
from optscout.study.prepare import prepare


@pytest.fixture
def planned(tmp_path):
    """Saves a study file, and plans it."""

    def plan(text, *overrides):
        path = tmp_path / "study.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return prepare(load_study(str(path), overrides))[0]

    return plan

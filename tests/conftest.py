import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """Third-party reference files, which are not ours to distribute."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("OPTSCOUT_REFERENCE_DATA", beside))
    if not folder.is_dir():
        pytest.skip("the reference data is absent; set OPTSCOUT_REFERENCE_DATA")
    return folder

import math

import pytest
from scipy.optimize import rosen

from optscout.catalog import KINDS, build
from optscout.errors import InputError


# PyBADS is slow, and meets a session through the same adapter as the other peers.
@pytest.fixture(params=[name for name in KINDS if name != "pybads"])
def method(request):
    try:
        build(request.param, {})
    except InputError as missing:
        pytest.skip(str(missing))
    return request.param


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run.jsonl"


class Simulator:
    """Fails in a corner of the box, and breaks down on one call."""

    def __init__(self, breaks_at=None):
        self.calls, self.breaks_at = [], breaks_at

    def __reduce__(self):  # Its records are no part of the function that a journal watches.
        return Simulator, ()

    def __call__(self, x):
        self.calls.append(tuple(x))
        if len(self.calls) == self.breaks_at:
            raise RuntimeError("the licence expired")
        return math.nan if x[0] < -1 else rosen(x)


@pytest.fixture
def simulator():
    return Simulator

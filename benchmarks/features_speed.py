"""Feature computation against pflacco and orivex, each in an environment of its own.

Every timing starts from plain arrays, so checking the input counts on both sides. optscout
computes more than either peer: pflacco has no MDA, and orivex's largest meta-model has 66
coefficients to our 211.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import features_peers as peers
from benchmarks.timing import Comparison, cpu_seconds
from optscout.arrays import Floats
from optscout.features.compute import compute_features
from optscout.features.distribution import moments
from optscout.features.inputs import checked_sample

ROOT = Path(__file__).parents[1]
PEERS = {"pflacco": "1.2.2", "orivex": "0.1.0"}
PEER_PYTHON = "3.11"  # The last for which pflacco's NumPy 1.24 has wheels.


def measure() -> Iterator[Comparison]:
    yield from _against_pflacco()
    yield from _against_orivex()


def _against_pflacco() -> Iterator[Comparison]:
    theirs = _time_peer("pflacco")
    for n, target in ((5000, 50), (500, 40)):
        ours = cpu_seconds(partial(compute_features, *peers.sample(n)), peers.REPEATS)
        yield Comparison(
            f"All cheap groups, 10-D, n = {n:,}", "pflacco", ours, theirs[f"cheap {n}"], target
        )

    probe = partial(
        compute_features, *peers.sample(500), groups=("ela_conv", "ela_local"), bounds=peers.BOX
    )
    ours = min(peers.seconds_around_objective(lambda fun: probe(fun=fun)) for _ in range(2))
    work = "Convexity and local search, 10-D, objective time excluded"
    yield Comparison(work, "pflacco", ours, theirs["probing"], 10)


def _against_orivex() -> Iterator[Comparison]:
    theirs = _time_peer("orivex")
    for n in peers.SIZES:
        for group in peers.ORIVEX_GROUPS:
            # orivex does not count peaks.
            only_moments = group == "ela_distr"
            work = _moments if only_moments else partial(compute_features, groups=group)
            ours = cpu_seconds(partial(work, *peers.sample(n)), peers.REPEATS)
            name = f"{group}{' moments' * only_moments}, 10-D, n = {n:,}"
            yield Comparison(name, "orivex", ours, theirs[f"{group} {n}"], 1.5)


def _moments(X: Floats, y: Floats) -> object:
    return moments(checked_sample(X, y, None, False)[0])


def _time_peer(name: str) -> dict[str, float]:
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    command = [_environment(name), "-m", "benchmarks.features_peers", name]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | one_thread)
    return dict(json.loads(output))


def _environment(name: str) -> str:
    """The Python of an environment that holds the peer, made on first use."""
    search = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    uv = shutil.which("uv", path=search)
    if uv is None:
        raise SystemExit("uv builds the peers' environments; install it with `pip install uv`")
    folder = ROOT / "benchmarks" / ".envs" / name
    python = str(folder / "bin" / "python")
    if not folder.exists():
        subprocess.run([uv, "venv", "-q", "--python", PEER_PYTHON, str(folder)], check=True)
    packages = [f"{name}=={PEERS[name]}", "coco-experiment==2.8.2"]
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *packages], check=True)
    return python

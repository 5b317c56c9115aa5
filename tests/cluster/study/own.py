"""A user's optimizers. They must reach the workers with the module and the file beside them."""

import ctypes
import os
import sys
import time
from pathlib import Path

import steering


def search(objective, rng):
    """Random search. Its stop reason is a token by which the journal knows the run."""
    token = rng.bytes(8).hex()
    points = int(Path(__file__).with_name("points.txt").read_text())
    with steering.steered(token):
        objective.batch(
            rng.uniform(objective.lower, objective.upper, (points, objective.dimension))
        )
    return token


def fragile(objective, rng, fault):
    """Goes wrong for as long as the orders say so."""
    objective(rng.uniform(objective.lower, objective.upper))
    if not steering.orders().get("break"):
        return
    if fault == "raise":
        raise ValueError("no descent direction")
    if fault == "hang":
        time.sleep(3600)
    if fault == "exit":
        sys.exit(3)
    if fault == "segfault":
        ctypes.string_at(0)


def indiscreet(objective, rng):
    """Fails once on each node, quoting its whole environment."""
    if steering.is_first_on_node():
        raise RuntimeError(f"cannot go on in {dict(os.environ)}")
    objective(rng.uniform(objective.lower, objective.upper))

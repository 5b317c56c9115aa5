"""The peers of mixed-integer.toml. Each is told which coordinates are whole numbers."""

import numpy as np


def tpe(objective, rng):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=int(rng.integers(2**31))))
    ranges = list(zip(objective.lower, objective.upper, objective.box.whole, strict=True))
    while True:
        trial = study.ask()
        x = [
            trial.suggest_int(f"x{i}", int(low), int(high))
            if whole
            else trial.suggest_float(f"x{i}", low, high)
            for i, (low, high, whole) in enumerate(ranges)
        ]
        study.tell(trial, objective(x))


def cma_es_with_margin(objective, rng):
    """In the unit cube, from its centre, and restarted with a doubled population."""
    from cmaes import CMAwM

    lower, width, d = objective.lower, objective.upper - objective.lower, objective.dimension
    steps = np.where(objective.box.whole, 1 / width, 0)
    mean, size, value = np.full(d, 0.5), None, _remembering(objective)
    while True:
        es = CMAwM(
            mean, 0.2, np.tile([0.0, 1.0], (d, 1)), steps,
            population_size=size, seed=int(rng.integers(2**31)),
        )  # fmt: skip
        idle = 0
        while not es.should_stop() and idle < 30:  # The margin may leave it among known points.
            spent = objective.evaluations
            asked = [es.ask() for _ in range(es.population_size)]
            es.tell([(raw, value(lower + width * point)) for point, raw in asked])
            idle = idle + 1 if objective.evaluations == spent else 0
        mean, size = rng.random(d), 2 * es.population_size


def differential_evolution(objective, rng, popsize=15):
    from scipy.optimize import Bounds, differential_evolution

    value = _remembering(objective)
    while True:
        differential_evolution(
            value, Bounds(objective.lower, objective.upper), popsize=popsize, tol=1e-15, atol=1e-11,
            polish=False, rng=rng, integrality=objective.box.whole,
        )  # fmt: skip


def _remembering(objective):
    """As with `auto`, a point that is asked for again costs nothing."""
    known = {}

    def value(x):
        x = np.clip(objective.box.rounded(x), objective.lower, objective.upper)
        if (key := x.tobytes()) not in known:
            known[key] = objective(x)
        return known[key]

    return value

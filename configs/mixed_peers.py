"""The peers of mixed-integer.toml, designs.toml, simulations.toml and noise.toml.

Each is told which coordinates are whole numbers, lists or categories, and gets the constraints'
values. Under noise, each names its answer as its own documentation advises.
"""

import contextlib
import io
import logging
import math
import threading
import warnings

import numpy as np


class _Cells:
    """The problem with each list as its positions, and each logarithmic scale as its logarithm.

    Without noise, a point that is asked for again costs nothing, as with `auto`.
    """

    def __init__(self, objective):
        space, d, whole = objective.box.space, objective.dimension, objective.box.whole
        self._objective, self._known, self._worst = objective, {}, 0.0
        self._lists = space.values if space else {}
        self._log = space.log & ~space.discrete if space else np.zeros(d, bool)
        self.whole = space.discrete if space else np.zeros(d, bool) if whole is None else whole
        self.unordered = space.categorical if space else np.zeros(d, bool)
        self.lower, self.upper = (
            np.log(x, out=x.copy(), where=self._log) for x in (objective.lower, objective.upper)
        )
        for i, values in self._lists.items():
            self.lower[i], self.upper[i] = 0, len(values) - 1
        self.width = self.upper - self.lower
        self.start = (self.lower + self.upper) / 2 if objective.x0 is None else objective.x0
        self.start = np.where(self.whole, np.rint(self.start), self.start)

    @property
    def left(self):
        return self._objective.budget - self._objective.evaluations

    def point(self, u):
        x = np.clip(np.where(self.whole, np.rint(u), u), self.lower, self.upper)
        for i, values in self._lists.items():
            x[i] = values[int(x[i])]
        return np.clip(
            np.exp(x, out=x, where=self._log), self._objective.lower, self._objective.upper
        )

    def outputs(self, u):
        """The value and the constraints g <= 0, or None for a failure."""
        if (key := (x := self.point(u)).tobytes()) not in self._known or self._objective.noisy:
            value, outputs = self._objective.evaluate(x)
            self._known[key] = (value, outputs.inequalities) if abs(value) < 1e100 else None
        return self._known[key]

    def violation(self, u):
        return math.inf if (found := self.outputs(u)) is None else found[1].max(initial=0.0)

    def __call__(self, u):
        """With an exact penalty. A failure counts as worse than every value so far."""
        if (found := self.outputs(u)) is None:
            return 2 * self._worst or 1e6
        value = found[0] + 5 * np.maximum(found[1], 0).sum()
        self._worst = max(self._worst, value)
        return value

    def recommend(self, u):
        self._objective.recommend(self.point(u))


def tpe(objective, rng):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    f, sampler = _Cells(objective), optuna.samplers.TPESampler(seed=int(rng.integers(2**31)))
    study = optuna.create_study(sampler=sampler)

    def suggest(trial, i):
        low, high = f.lower[i], f.upper[i]
        if f.unordered[i]:
            return trial.suggest_categorical(f"x{i}", range(int(high) + 1))
        if f.whole[i]:
            return trial.suggest_int(f"x{i}", int(low), int(high))
        return trial.suggest_float(f"x{i}", low, high)

    if objective.x0 is not None:
        study.enqueue_trial({f"x{i}": x for i, x in enumerate(objective.x0.tolist())})
    for _ in range(5 * objective.budget):
        trial = study.ask()
        found = f.outputs([suggest(trial, i) for i in range(objective.dimension)])
        if objective.constrained:  # A trial that is only marked as failed would teach it nothing.
            trial.set_constraint("g", 1e6 if found is None else found[1].max(initial=0.0))
        study.tell(trial, math.inf if found is None else found[0])


def cma_es_with_margin(objective, rng):
    """In the unit cube, from its centre, and restarted with a doubled population."""
    from cmaes import CMAwM

    f, d = _Cells(objective), objective.dimension
    mean, size = np.full(d, 0.5), None
    while True:
        es = CMAwM(
            mean, 0.2, np.tile([0.0, 1.0], (d, 1)), np.where(f.whole, 1 / f.width, 0),
            population_size=size, seed=int(rng.integers(2**31)),
        )  # fmt: skip
        idle = 0
        while not es.should_stop() and idle < 30:  # The margin may leave it among known points.
            spent = objective.evaluations
            asked = [es.ask() for _ in range(es.population_size)]
            es.tell([(raw, f(f.lower + f.width * point)) for point, raw in asked])
            idle = idle + 1 if objective.evaluations == spent else 0
        mean, size = rng.random(d), 2 * es.population_size


def differential_evolution(objective, rng, popsize=15):
    """With its own rule for constraints, unless they are noisy and each look would cost a run."""
    from scipy.optimize import Bounds, NonlinearConstraint, differential_evolution

    f, exact = _Cells(objective), objective.constrained and not objective.noisy
    while True:
        with np.errstate(all="ignore"):
            differential_evolution(
                f, Bounds(f.lower, f.upper), popsize=popsize, tol=1e-15, atol=1e-11, polish=False,
                rng=rng, integrality=f.whole,
                constraints=[NonlinearConstraint(f.violation, -np.inf, 0)] * exact,
            )  # fmt: skip


def nomad(objective, rng):
    """With the progressive barrier, from a point that works, and restarted until the end."""
    import PyNomad

    f, raised = _Cells(objective), []

    def evaluate(point):
        try:
            found = f.outputs([point.get_coord(i) for i in range(objective.dimension)])
        except BaseException as error:  # It cannot pass through NOMAD's C++.
            found, raised[:] = None, [error]
        if found is not None:
            point.setBBO(" ".join(map(repr, np.append(*found).tolist())).encode())
        return int(found is not None)

    start = f.start
    while not raised and f.left:
        if (found := f.outputs(start)) is not None:
            options = [
                f"BB_INPUT_TYPE ({' '.join('RI'[int(whole)] for whole in f.whole)})",
                "BB_OUTPUT_TYPE OBJ" + " PB" * len(found[1]),
                *("DISPLAY_DEGREE 0", f"MAX_BB_EVAL {f.left + 1}", f"SEED {rng.integers(1000)}"),
            ]
            PyNomad.optimize(evaluate, start.tolist(), f.lower.tolist(), f.upper.tolist(), options)
        start = rng.uniform(f.lower, f.upper)
        start = np.where(f.whole, np.rint(start), start)
    if raised:
        raise raised[0]


def nevergrad(objective, rng):
    import nevergrad as ng
    from nevergrad.optimization import metamodel, recaster

    metamodel.float = lambda array: np.asarray(array).item()  # NumPy 2.4 refuses float([1.0]).
    f = _Cells(objective)

    def parameter(i):
        if f.unordered[i]:
            return ng.p.Choice(range(int(f.upper[i]) + 1))
        scalar = ng.p.Scalar(init=f.start[i], lower=f.lower[i], upper=f.upper[i])
        return scalar.set_integer_casting() if f.whole[i] else scalar

    with warnings.catch_warnings(action="ignore"):
        space = ng.p.Tuple(*map(parameter, range(objective.dimension)))
        space.random_state = np.random.RandomState(rng.integers(2**31))
        space.function.deterministic = not objective.noisy
        optimizer = ng.optimizers.NgIohTuned(space, budget=f.left)
        try:
            for _ in range(5 * objective.budget):
                candidate = optimizer.ask()
                optimizer.tell(candidate, f(np.array(candidate.value, dtype=float)))
        finally:  # Its threads would keep the process from ending.
            f.recommend(np.array(optimizer.provide_recommendation().value, dtype=float))
            for thread in threading.enumerate():
                if isinstance(thread, recaster._MessagingThread):
                    thread.stop()


def pycma(objective, rng):
    """Its answer is its mean."""
    import cma

    f = _Cells(objective)
    options = {
        "bounds": [f.lower - 0.499 * f.whole, f.upper + 0.499 * f.whole],
        "CMA_stds": f.width,
        "integer_variables": np.flatnonzero(f.whole).tolist(),
        "seed": int(rng.integers(1, 2**31)),
        "verbose": -10,
    }
    es = cma.CMAEvolutionStrategy(f.start, 0.25 if objective.x0 is None else 0.1, options)
    while True:
        es.tell(asked := es.ask(), [f(u) for u in asked])
        f.recommend(es.result.xfavorite)


def py_bobyqa(objective, rng):
    import pybobyqa

    f, d = _Cells(objective), objective.dimension
    np.random.seed(rng.integers(2**31))  # noqa: NPY002
    found = pybobyqa.solve(
        lambda z: f(f.lower + f.width * z), (f.start - f.lower) / f.width, maxfun=f.left,
        bounds=(np.zeros(d), np.ones(d)), rhobeg=0.1, objfun_has_noise=True, do_logging=False,
    )  # fmt: skip
    f.recommend(f.lower + f.width * found.x)


def pybads(objective, rng):
    from pybads import BADS

    f, cube = _Cells(objective), (np.zeros(objective.dimension), np.ones(objective.dimension))
    options = {"uncertainty_handling": True, "max_fun_evals": f.left - 2, "display": "off"}
    logging.disable()
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        found = BADS(
            lambda z: f(f.lower + f.width * np.ravel(z)), (f.start - f.lower) / f.width, *cube,
            *cube, options=options | {"random_seed": int(rng.integers(2**31))},
        ).optimize()  # fmt: skip
    logging.disable(logging.NOTSET)
    f.recommend(f.lower + f.width * np.ravel(found["x"]))

"""The peers of auto-rugged.toml. Each works in the unit cube, from the problem's start."""

import math
import threading
import warnings

import numpy as np


class _Cube:
    """The objective on the unit cube. A failure counts as worse than every value so far."""

    def __init__(self, objective):
        self._objective, self._width = objective, objective.upper - objective.lower
        self._least, self._greatest = math.inf, -math.inf
        self.d = objective.dimension
        self.start = np.full(self.d, 0.5)
        if objective.x0 is not None:
            self.start = (objective.x0 - objective.lower) / self._width

    @property
    def left(self):
        return self._objective.budget - self._objective.evaluations

    def __call__(self, u):
        lower, upper = self._objective.lower, self._objective.upper
        value = self._objective(np.clip(lower + self._width * np.asarray(u), lower, upper))
        if not abs(value) < 1e100:
            return 2 * self._greatest - self._least + 1 if self._least < math.inf else 1e100
        self._least, self._greatest = min(self._least, value), max(self._greatest, value)
        return value


def nevergrad(objective, rng, method="NgIohTuned"):
    import nevergrad as ng
    from nevergrad.optimization import metamodel, recaster

    metamodel.float = lambda array: np.asarray(array).item()  # NumPy 2.4 refuses float([1.0]).
    f = _Cube(objective)
    space = ng.p.Array(init=f.start, lower=0.0, upper=1.0).set_mutation(sigma=1 / 6)
    space.random_state = np.random.RandomState(rng.integers(2**31))
    with warnings.catch_warnings(action="ignore"):
        optimizer = ng.optimizers.registry[method](space, budget=f.left)
        optimizer.suggest(f.start)
        try:
            while True:
                candidate = optimizer.ask()
                optimizer.tell(candidate, f(candidate.value))
        finally:  # Its threads would keep the process from ending.
            for thread in threading.enumerate():
                if isinstance(thread, recaster._MessagingThread):
                    thread.stop()


def nomad(objective, rng):
    """With its defaults, restarted from a random point whenever its mesh has converged."""
    import PyNomad

    f, raised = _Cube(objective), []

    def evaluate(point):
        try:
            value = f([point.get_coord(i) for i in range(f.d)])
        except BaseException as error:  # It cannot pass through NOMAD's C++.
            raised.append(error)
            return 0
        point.setBBO(repr(value).encode())
        return 1

    start = f.start
    while not raised and f.left:
        options = ["BB_OUTPUT_TYPE OBJ", "DISPLAY_DEGREE 0", f"MAX_BB_EVAL {f.left}"]
        options.append(f"SEED {rng.integers(1000)}")  # It draws so many numbers to get there.
        PyNomad.optimize(evaluate, start.tolist(), [0.0] * f.d, [1.0] * f.d, options)
        start = rng.random(f.d)
    if raised:
        raise raised[0]


def dlib(objective, rng):
    """The search behind `find_min_global`: a Lipschitz bound and a trust region, in turn."""
    import dlib

    f = _Cube(objective)
    first = dlib.function_evaluation(f.start.tolist(), -f(f.start))
    cube = dlib.function_spec([0.0] * f.d, [1.0] * f.d)
    search = dlib.global_function_search([cube], [[first]], 0.001)
    search.set_seed(int(rng.integers(2**31)))
    while True:
        request = search.get_next_x()
        request.set(-f(list(request.x)))


def egobox(objective, rng):
    """Bayesian optimization with its defaults, after the start and a Latin hypercube."""
    import egobox as egx
    from scipy.stats.qmc import LatinHypercube

    f = _Cube(objective)
    points = np.vstack([f.start, LatinHypercube(f.d, rng=rng).random(max(f.d, 4))])
    values, egor = [f(u) for u in points], egx.Egor([[0.0, 1.0]] * f.d)
    while True:
        u = egor.suggest(points, np.array(values)[:, None], seed=int(rng.integers(2**31)))[0]
        points, values = np.vstack([points, u]), [*values, f(u)]


def tpe(objective, rng):
    import optuna

    f = _Cube(objective)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=int(rng.integers(2**31))))
    study.enqueue_trial({f"u{i}": u for i, u in enumerate(f.start.tolist())})
    while True:
        trial = study.ask()
        study.tell(trial, f([trial.suggest_float(f"u{i}", 0, 1) for i in range(f.d)]))

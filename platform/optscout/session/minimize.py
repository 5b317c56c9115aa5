"""One call that minimises a function within bounds and a budget: a loop over a `Session`."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from optscout.core.archive import Trial
from optscout.errors import InputError, OptscoutError
from optscout.optimizers.base import Optimizer
from optscout.session import arguments, services
from optscout.session.scipy_protocol import also_a_scipy_method
from optscout.session.session import Session
from optscout.session.workers import (
    Failure,
    Job,
    LostError,
    Map,
    Submit,
    WithArguments,
    checked,
    mapped,
    submitter,
)

_ATTEMPTS = 3  # A point that loses so many workers is taken to be what kills them.
_HOPELESS = 5  # So many such points, before any value, end the search.

log = logging.getLogger(__name__)


@also_a_scipy_method
def minimize(
    fun: Callable[..., Any],
    bounds: ArrayLike | Bounds | Mapping[str, Any],
    budget: int,
    *,
    args: Any = (),
    method: str | Optimizer = "auto",
    seed: int | np.random.Generator | None = None,
    x0: Any = None,
    step: Any = None,
    integrality: ArrayLike | None = None,
    log_scale: ArrayLike | None = None,
    constraints: Any = (),
    objective: str | None = None,
    limits: Mapping[str, tuple[float | None, float | None]] | None = None,
    residuals: bool = False,
    noisy: bool = False,
    seeded: bool = False,
    context: Mapping[str, float] | None = None,
    target: float | None = None,
    time_limit: float | None = None,
    tol: float | None = None,
    data: tuple[Any, Any] | None = None,
    journal: str | os.PathLike[str] | None = None,
    callback: Callable[[OptimizeResult], object] | None = None,
    progress: bool = False,
    mlflow: str | None = None,
    workers: int | Map | None = None,
    executor: Executor | None = None,
    ray: str | Mapping[str, Any] | None = None,
    asynchronous: bool = False,
    batch_size: int = 1,
    policy: str | os.PathLike[str] | None = None,
) -> OptimizeResult:
    """Minimise `fun` within `bounds`, calling it at most `budget` times.

    This function may also be given as the `method` of `scipy.optimize.minimize`, with `budget` and
    the other keywords in its `options`.

    Parameters
    ----------
    fun : callable
        Maps a point of shape (d,) to a number. NaN, infinity and masked values are failed
        evaluations, which consume budget while the search goes on. An exception propagates.
    bounds : sequence of d (low, high) pairs, scipy.optimize.Bounds, or mapping
        Limits that no evaluation leaves. Equal ones fix a coordinate. Infinite ones need `x0`.
        A mapping gives each name a pair, or a dict of `bounds` with `integer` and `log`, of ordered
        `values` or of unordered `choices`. Every point is then a dict.
    budget : int
        The most evaluations, those already in the journal included.
    args : tuple
        Passed on, as `fun(x, *args)`.
    method : str or callable
        "auto", which picks and switches optimizers as it goes, a built-in optimizer's name, a
        trained selector, or your own `optimizer(objective, rng)`, also as "file.py:function".
    seed : int or numpy.random.Generator, optional
        Equal seeds give equal runs.
    x0 : array_like of shape (d,), optional
        Evaluated first, unless `data` holds it. The search starts there, or at a better point of
        `data`.
    step : float or array_like of shape (d,), optional
        How far from the start the answer may be expected. It needs `x0` or `data`.
    integrality, log_scale : bool, or a flag for each coordinate
        Where `fun` sees only whole numbers, and where the search moves by factors.
    constraints : LinearConstraint, NonlinearConstraint or dict of SciPy's, or a list of them
        Linear ones hold at every point. The others are called once for a point, after `fun`.
    objective : str, optional
        `fun` returns a mapping of outputs, of which this one is minimised.
    limits : mapping, optional
        A (low, high) pair for any other output, with None for no limit. They bound a noisy mean.
    residuals : bool
        Whether `fun` returns a vector, whose sum of squares is to be minimised.
    noisy : bool
        Whether values vary by chance. The result's `x` is then the best by estimate, and `fun` the
        mean of fresh evaluations there, with the standard error `fun_error`.
    seeded : bool
        Whether the noise follows from a keyword `seed` of `fun`. Rivals then meet on equal seeds.
    context : mapping, optional
        Numbers that describe this problem, which the journal keeps for `learn`.
    target : float, optional
        Stop at a value this low.
    time_limit : float, optional
        Start no evaluation after so many seconds.
    tol : float, optional
        Stop once a local search has converged to this relative precision.
    data : pair, optional
        Earlier points and what `fun` returned. They cost no budget. Those outside the bounds are
        ignored.
    journal : path, optional
        A file that records each evaluation as it happens. The same call resumes from it.
    callback : callable, optional
        Given an `OptimizeResult` with `x`, `fun` and `nfev` after each call of `fun`. It ends the
        search by returning True or raising `StopIteration`.
    progress : bool
        Whether to show a progress bar on standard error.
    mlflow : str, optional
        Log the progress as a run of this experiment, at `MLFLOW_TRACKING_URI` or in `mlflow.db`.
    workers : int or map-like callable, optional
        Evaluate in this many processes (-1 for all CPUs), or as `workers(fun, points)`. "auto"
        keeps that many busy, in rounds that are the same whichever ends first. A point whose
        process dies is tried again, and has failed once it has lost three.
    executor : concurrent.futures.Executor, optional
        Evaluate there, `workers` points at a time. It is left open.
    ray : str or mapping, optional
        Evaluate on the Ray cluster at this address, or "auto". `workers` is then as many as fit on
        it, up to a tenth of the budget, unless given. A mapping has the `address`, and what each
        evaluation needs: `num_cpus`, `num_gpus`, `memory` and `resources`.
    asynchronous : bool
        Give a free worker a point at once, rather than wait for the batch. The points then depend
        on the order in which evaluations end.
    batch_size : int
        The size of the rounds of "auto", where that is not `workers`, as with a map.
    policy : path, optional
        For "auto": a file from `learn` or `optscout export --to policy`.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x` and `fun` are the best point and its value, and `nfev` counts evaluations. `success`
        means that some value was finite, not that a minimum was reached; without one, `x` and
        `fun` are NaN. `stop` and `message` say why the search ended. `history` holds all points
        and values. `stages` lists the optimizers that ran, each as a dict of `optimizer`,
        `reason`, `evaluations`, `best` and `outcome`. With `constraints`, `x` is the best feasible
        point, `success` is false without one, and `maxcv` is the greatest violation at `x`.

    Raises
    ------
    InputError
        If an argument is wrong, or `fun` returns anything but one real number.
    """
    arguments.function("fun", fun)
    asked, workers = workers, checked(1 if workers is None else workers, executor, asynchronous)
    experiment = None if mlflow is None else services.experiment_name(mlflow)
    args = args if isinstance(args, tuple) else (args,)
    with ExitStack() as held:
        cluster = None
        if ray is not None:
            if callable(workers) or executor is not None:
                raise InputError("ray says where to evaluate, so it takes no executor and no map")
            most = math.inf if asked == -1 else arguments.count("budget", budget) // 10
            cluster = held.enter_context(closing(services.Cluster(ray)))
            workers = max(int(min(cluster.room, most)), 1) if asked in (None, -1) else workers
        if (
            batch_size == 1
            and not (callable(workers) or asynchronous)
            and str(method).lower() == "auto"
        ):
            batch_size = workers
        session = Session.__new__(Session)
        session._watched = {"fun": fun, "args": args}
        Session.__init__(
            session, bounds, budget, method=method, seed=seed, x0=x0, step=step,
            integrality=integrality, log_scale=log_scale, constraints=constraints,
            objective=objective, limits=limits, residuals=residuals, noisy=noisy, seeded=seeded,
            context=context, target=target, time_limit=time_limit, tol=tol, data=data,
            journal=journal, callback=callback, progress=progress, batch_size=batch_size,
            policy=policy,
        )  # fmt: skip
        held.enter_context(session)
        if experiment is not None:
            settings = {"seed": seed, "journal": journal, "workers": workers, "tol": tol}
            settings |= {"target": target, "time_limit": time_limit}
            tracker = held.enter_context(services.tracking(experiment, fun, session, settings))
        evaluate, errors = WithArguments(fun, args, session._question), list[BaseException]()
        if callable(workers):
            while not errors and (trials := [*iter(lambda: _next(session, False), None)]):
                outcomes = mapped(workers, evaluate, [*map(_job, trials)])
                for outcome, trial in zip(outcomes, trials, strict=True):
                    _finish(session, trial, outcome, errors)
        elif cluster is not None:
            _keep_busy(session, cluster.submitter(evaluate), workers, asynchronous, errors)
        elif workers == 1 and executor is None:
            for trial in iter(lambda: _next(session, False), None):
                session._finish(trial, evaluate(_job(trial)))
        else:
            with submitter(evaluate, workers, executor) as submit:
                _keep_busy(session, submit, workers, asynchronous, errors)
        if errors:  # It has waited until the other points under way were told.
            raise errors[0]
        result = session._result(as_asked=not asynchronous)
        if experiment is not None:
            tracker.finish(result)
        return result


def _job(trial: Trial) -> Job:
    return trial.x if trial.seed is None else (trial.x, trial.seed)


def _next(session: Session, beyond: bool) -> Trial | None:
    if session.stop is None and session._archive.paid + session._under_way < session._budget:
        return session._take(beyond)
    return None


def _keep_busy(
    session: Session, submit: Submit, workers: int, asynchronous: bool, errors: list[BaseException]
) -> None:
    """Keep `workers` points under way: those of the round and, if asynchronous, any more."""
    running: dict[Future[Any], Trial] = {}
    losses, given_up, before = Counter[Trial](), 0, session._archive.paid
    try:
        while True:
            while len(running) < workers and not errors and (trial := _next(session, asynchronous)):
                running[submit(_job(trial))] = trial
            if not running:
                break
            ended = wait(running, return_when=FIRST_COMPLETED).done
            for future in [future for future in running if future in ended]:
                trial, error = running.pop(future), future.exception()
                outcome = future.result() if error is None else Failure(error)
                if isinstance(error, LostError):
                    losses[trial] += 1
                    again = losses[trial] < _ATTEMPTS
                    fate = "it is tried again" if again else "it counts as failed"
                    x = session._space.shown(trial.x)
                    log.warning("a worker was lost (%s) at the point %s; %s", error, x, fate)
                    if again:
                        running[submit(_job(trial))] = trial
                        continue
                    outcome, given_up = math.nan, given_up + 1
                    if session._archive.paid - before < given_up >= _HOPELESS:
                        outcome = Failure(OptscoutError(f"every worker dies: {error}"))
                _finish(session, trial, outcome, errors)
    finally:
        for future in running:
            future.cancel()


def _finish(session: Session, trial: Trial, outcome: Any, errors: list[BaseException]) -> None:
    if isinstance(outcome, Failure):
        errors.append(outcome.error)
    else:
        session._finish(trial, outcome)

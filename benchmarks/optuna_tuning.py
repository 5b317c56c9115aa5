"""OptscoutSampler against TPE and random search, on tuning small scikit-learn models.

python -m benchmarks.optuna_tuning [--seeds N]

A trial's value is the loss on a fixed validation split, which is all that a sampler sees.
Four workers each have their own sampler, and the trial that began first ends first.
"""

import argparse
import time
import warnings
from collections import deque
from itertools import cycle, islice, product

import numpy as np
import optuna
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import ElasticNet, SGDClassifier
from sklearn.metrics import hinge_loss, log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

from optscout.optuna import OptscoutSampler

TRIALS = (20, 60)
SAMPLERS = {
    "optscout": OptscoutSampler,
    "tpe": optuna.samplers.TPESampler,
    "random": optuna.samplers.RandomSampler,
}


def split(X, y):
    return train_test_split(scale(X), y, test_size=0.5, random_state=0)


X, y = datasets.load_diabetes(return_X_y=True)
DIABETES = split(X, scale(y))
X, y = datasets.make_friedman1(300, 7, noise=1, random_state=0)
FRIEDMAN = split(X, scale(y))
CANCER = split(*datasets.load_breast_cancer(return_X_y=True))


def squared_error(model, data):
    X, held, y, truth = data
    return mean_squared_error(truth, model.fit(X, y).predict(held))


def svc(trial):
    X, held, y, truth = CANCER
    model = SVC(
        C=trial.suggest_float("C", 1e-3, 1e3, log=True),
        gamma=trial.suggest_float("gamma", 1e-5, 10, log=True),
    )
    return hinge_loss(truth, model.fit(X, y).decision_function(held))


def svr(trial):
    model = SVR(
        C=trial.suggest_float("C", 1e-2, 1e2, log=True),
        gamma=trial.suggest_float("gamma", 1e-4, 10, log=True),
        epsilon=trial.suggest_float("epsilon", 1e-3, 1, log=True),
    )
    return squared_error(model, FRIEDMAN)


def sgd(trial):
    X, held, y, truth = CANCER
    model = SGDClassifier(
        "log_loss", penalty="elasticnet", learning_rate="constant", tol=None, random_state=0,
        alpha=trial.suggest_float("alpha", 1e-6, 1, log=True),
        eta0=trial.suggest_float("eta0", 1e-4, 1, log=True),
        l1_ratio=trial.suggest_float("l1_ratio", 0, 1),
        max_iter=trial.suggest_int("epochs", 1, 50, log=True),
    )  # fmt: skip
    return log_loss(truth, model.fit(X, y).predict_proba(held))


def neighbours(trial):
    k, p = trial.suggest_int("k", 1, 100, log=True), trial.suggest_float("p", 1, 4)
    return squared_error(KNeighborsRegressor(k, p=p, weights="distance"), DIABETES)


def tree(trial):
    model = DecisionTreeRegressor(
        max_depth=trial.suggest_int("depth", 1, 15),
        min_samples_leaf=trial.suggest_int("leaf", 1, 60, log=True),
        ccp_alpha=trial.suggest_float("alpha", 1e-5, 0.1, log=True),
        random_state=0,
    )
    return squared_error(model, DIABETES)


def boosting(trial):
    model = GradientBoostingRegressor(
        n_estimators=trial.suggest_int("trees", 3, 25),
        learning_rate=trial.suggest_float("rate", 0.01, 1, log=True),
        max_depth=trial.suggest_int("depth", 1, 5),
        min_samples_leaf=trial.suggest_int("leaf", 1, 40, log=True),
        subsample=trial.suggest_float("subsample", 0.3, 1),
        random_state=0,
    )
    return squared_error(model, FRIEDMAN)


def kernels(trial):
    model = SVR(
        kernel=trial.suggest_categorical("kernel", ["sigmoid", "rbf", "poly"]),
        C=trial.suggest_float("C", 1e-2, 1e2, log=True),
        gamma=trial.suggest_float("gamma", 1e-4, 1, log=True),
        max_iter=5000,
    )
    return squared_error(model, DIABETES)


def losses(trial):
    X, held, y, truth = CANCER
    model = SGDClassifier(
        trial.suggest_categorical("loss", ["hinge", "log_loss", "modified_huber", "perceptron"]),
        penalty=trial.suggest_categorical("penalty", ["l1", "l2", "elasticnet"]),
        learning_rate=trial.suggest_categorical("schedule", ["constant", "invscaling"]),
        alpha=trial.suggest_float("alpha", 1e-6, 1, log=True),
        eta0=trial.suggest_float("eta0", 1e-4, 1, log=True),
        max_iter=10, tol=None, random_state=0,
    )  # fmt: skip
    return hinge_loss(truth, model.fit(X, y).decision_function(held))


def few_vectors(trial):
    model = SVR(
        C=trial.suggest_float("C", 1e-2, 1e2, log=True),
        gamma=trial.suggest_float("gamma", 1e-4, 10, log=True),
        epsilon=trial.suggest_float("epsilon", 1e-2, 3, log=True),
    )
    loss = squared_error(model, FRIEDMAN)
    trial.set_constraint("vectors", len(model.support_) - 50)
    return loss


def few_weights(trial):
    model = ElasticNet(
        trial.suggest_float("alpha", 1e-4, 10, log=True),
        l1_ratio=trial.suggest_float("l1_ratio", 0.01, 1),
    )
    loss = squared_error(model, DIABETES)
    trial.set_constraint("size", np.abs(model.coef_).sum() - 0.7)
    return loss


KINDS = {
    "numbers": (svc, svr, sgd, neighbours, tree, boosting),
    "categories": (kernels, losses),
    "a constraint": (few_vectors, few_weights),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    report(measure(SAMPLERS, range(parser.parse_args().seeds)))
    print(f"\n{time.process_time():.0f} s of CPU")


def measure(samplers: dict, seeds: range) -> pd.DataFrame:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    tasks, rows = [(kind, task) for kind in KINDS for task in KINDS[kind]], []
    for (kind, task), name, workers, seed in product(tasks, samplers, (1, 4), seeds):
        best = tune(task, [samplers[name](seed=4 * seed + i) for i in range(workers)])
        rows += [(workers, n, kind, task.__name__, name, seed, best[n - 1]) for n in TRIALS]
    names = ["workers", "trials", "kind", "task", "sampler", "seed", "loss"]
    return pd.DataFrame(rows, columns=names)


def tune(task, samplers: list) -> np.ndarray:
    """The least feasible loss after each trial."""
    shared = {"storage": optuna.storages.InMemoryStorage(), "study_name": "s"}
    studies = [optuna.create_study(sampler=s, load_if_exists=True, **shared) for s in samplers]
    under_way, losses = deque(), []
    for study in islice(cycle(studies), max(TRIALS)):
        if len(under_way) == len(studies):
            study.tell(*under_way.popleft())
        under_way.append((trial := study.ask(), loss := task(trial)))
        losses.append(loss if max(trial.constraints.values(), default=0) <= 0 else np.inf)
    return np.fmin.accumulate(losses)


def report(runs: pd.DataFrame) -> None:
    runs["excess"] = 100 * (runs["loss"] / runs.groupby("task")["loss"].transform("min") - 1)
    runs["rank"] = runs.groupby(["workers", "trials", "task", "seed"])["loss"].rank()
    print("The median loss, in per cent above the least that any run found:")
    print(runs.pivot_table("excess", ["workers", "trials", "task"], "sampler", "median").round(1))
    print("\nThe mean rank, by kind of task:")
    print(runs.pivot_table("rank", ["workers", "trials", "kind"], "sampler").round(2))
    print("\nOver all tasks, with its standard error:")
    ranks = runs.pivot_table("rank", ["workers", "trials", "task"], "sampler")
    print(ranks.groupby(["workers", "trials"]).agg(["mean", "sem"]).round(2).to_string())


if __name__ == "__main__":
    main()

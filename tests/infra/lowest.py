"""What `make lowest` runs with the oldest dependencies, in an empty folder."""

import subprocess
import sys
from pathlib import Path

import boto3  # noqa: F401
import mlflow
import pandas as pd
import psycopg2  # noqa: F401

import optscout
from optscout.workspace import writer
from optscout.workspace.workspace import Workspace

STUDY = """
target = 1e-2
budget_per_dimension = 100
optimizers = ["bfgs", "nelder-mead", "pycma", "bipop-cma-es"]
problems = [
    {functions = "1, 2, 8", dimensions = [2], instances = "1-2"},
    {suite = "ma-bbob", functions = [1], dimensions = [2], instances = "1-2"},
]
features = {}
selector = {exponents = [0]}
"""


def call(*arguments):
    command = [Path(sys.executable).with_name("optscout"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "cannot log to MLflow" not in done.stderr, done.stderr
    return done.stdout


if __name__ == "__main__":
    found = optscout.minimize(lambda x: sum((x - 1) ** 2), [(-5, 5)] * 3, budget=300, seed=0)
    assert found.fun < 1e-6, found

    assert "--workspace" in call("run", "--help")
    Path("tiny.toml").write_text(STUDY)
    print(call("run", "tiny.toml", "--workspace", "why?", "--workers", "1"))
    assert list(Path("why?/report/figures").glob("*.pdf"))
    writer.MANY = 1
    writer.merge_shards(Workspace("why?"))
    assert "tiny: complete" in call("status", "why?")
    for kind in ("coco", "aslib", "csv"):
        call("export", "why?", "--to", kind, "--output", kind)
    call("ert", "coco")

    mlflow.set_tracking_uri("sqlite:///why%3F/mlflow/mlflow.db")
    samples = pd.DataFrame(map(dict, pd.read_parquet("why?/features")["normalized"]))
    assert len(mlflow.pyfunc.load_model("models:/tiny@champion").predict(samples)) == 8
    print("The oldest dependencies work.")

"""`minimize` on a Ray cluster, and with its progress in MLflow."""

import math
import shutil
import sys
from contextlib import closing

import numpy as np
import pytest

from optscout import InputError, minimize

from .servers import Gate, wait_for

MODEL = """
import os, signal
from pathlib import Path

def simulate(x, notes):
    with Path(notes).open("a") as calls:
        print(x.tolist(), file=calls)
    if len(Path(notes).read_text().splitlines()) >= 7 and not os.path.exists(f"{notes}.killed"):
        Path(f"{notes}.killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return float(((x - 0.3) ** 2).sum())
"""


@pytest.fixture
def settings(environment, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("settings")
def test_a_lost_worker_costs_one_evaluation(cluster, tmp_path, monkeypatch, caplog):
    (folder := tmp_path / "code").mkdir()
    (folder / "wing_model.py").write_text(MODEL)
    monkeypatch.syspath_prepend(folder)
    import wing_model

    monkeypatch.setitem(sys.modules, "wing_model", sys.modules.pop("wing_model"))

    def vanish(_):  # The worker that replaces the lost one finds the module on no disk.
        shutil.rmtree(folder, ignore_errors=True)

    call = {"bounds": [(0, 1)] * 2, "budget": 24, "seed": 0}
    result = minimize(
        wing_model.simulate, args=tmp_path / "calls", ray=cluster.address, callback=vanish, **call
    )
    alone = minimize(lambda x: ((x - 0.3) ** 2).sum(), batch_size=2, **call)
    assert result.history.points.tolist() == alone.history.points.tolist()
    assert result.history.values.tolist() == alone.history.values.tolist()
    lost = caplog.text.count("is tried again")  # Two workers may both have seen no mark.
    assert lost in (1, 2)
    assert len((tmp_path / "calls").read_text().splitlines()) == 24 + lost


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ray": "ray://head:10001"}, "ray job submit"),
        ({"ray": True}, "must be 'auto'"),
        ({"ray": {"gpus": 1}}, "did you mean 'num_gpus'"),
        ({"ray": "auto", "workers": map}, "no map"),
        ({"mlflow": "http://user:secret@host"}, "MLFLOW_TRACKING_URI names the server$"),
    ],
)
def test_a_mistake_is_named(keywords, message):
    with pytest.raises(InputError, match=message):
        minimize(sum, [(0, 1)], 5, **keywords)


def beam(x):
    mass = x["width (m)"] * {"steel": 8, "oak": 1}[x["material"]]
    return math.nan if x["width (m)"] > 0.6 else {"mass": mass, "sag": 0.2 / x["width (m)"]}


@pytest.mark.usefixtures("settings")
def test_mlflow_gets_a_resumed_search_whole_after_an_outage(
    mlflow_port, tmp_path, monkeypatch, caplog
):
    from mlflow import MlflowClient

    space = {"width (m)": (0.1, 1), "material": {"choices": ["steel", "oak"]}}
    call = {"objective": "mass", "limits": {"sag": (None, 1)}, "seed": 0}
    call |= {"journal": tmp_path / "beam.jsonl"}
    records = []
    minimize(beam, space, 10, callback=lambda best: records.append(best.fun), **call)

    def mend(best):
        wait_for(lambda: "cannot log to MLflow; the search goes on" in caplog.text, "a warning")
        gate.open()
        records.append(best.fun)

    with closing(Gate(mlflow_port)) as gate:
        gate.shut()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", gate.url)
        result = minimize(beam, space, 30, mlflow="beams", callback=mend, **call)

    client = MlflowClient(f"http://127.0.0.1:{mlflow_port}")
    (run,) = client.search_runs([client.get_experiment_by_name("beams").experiment_id])

    def curve(key):
        return {m.step: m.value for m in client.get_metric_history(run.info.run_id, key)}

    values = dict(enumerate(result.history.values.tolist(), 1))
    assert curve("value") == {step: v for step, v in values.items() if not math.isnan(v)}
    first = np.argmax(result.history_feasible)
    assert curve("best_value") == dict(enumerate(records[first:], first + 1))
    assert (run.info.status, run.info.run_name) == ("FINISHED", "beam")
    assert (run.data.params["budget"], run.data.tags["x.material"]) == ("30", "oak")
    assert run.data.metrics["x.width _28m_29"] == result.x["width (m)"]
    assert run.data.metrics["output.sag"] == result.outputs["sag"]
    assert run.data.metrics["failures"] == np.isnan(result.history.values).sum() > 0

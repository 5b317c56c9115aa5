import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from optscout.errors import InputError
from optscout.selection import storage
from optscout.selection.selector import Member, Ranker, Selector, Turn
from optscout.selection.svr.estimator import OneSidedSVRSelector


@pytest.fixture
def dataset(make_dataset):
    return make_dataset()


@pytest.fixture
def selector(dataset):
    return OneSidedSVRSelector().fit(dataset.features, dataset.costs)


@pytest.fixture
def data(dataset, selector):
    names, ranker = dataset.algorithms, Ranker(selector, dataset.algorithms, dataset.feature_names)
    members = {name: Member(name, {}) for name in names}
    return storage.to_bytes(
        Selector((Turn(ranker=0),), names, (ranker,), members, {"target": 1e-3})
    )


def rewritten(data, **arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **{**np.load(io.BytesIO(data), allow_pickle=False), **arrays})
    return buffer.getvalue()


def test_a_saved_selector_predicts_the_same_and_finds_features_by_name(dataset, selector, data):
    saved = storage.from_bytes(data)
    frame = pd.DataFrame(dataset.features, columns=dataset.feature_names).assign(note="text")
    predicted = saved.predict_costs(frame[["c", "note", "a", "b"]])
    assert np.array_equal(predicted, selector.predict_costs(dataset.features))
    assert saved.predict(frame) == list(predicted.idxmin(axis=1))
    assert saved.predict({"c": 1.0, "b": 0.0, "a": 0.0, "d": 5.0}) == ["solver 2"]
    assert saved.notes == {"target": 1e-3}
    columns = {
        "a": frame["a"],
        "b": frame["b"][::-1],
        "c": frame["c"].sample(frac=1, random_state=0),
    }
    assert saved.predict(columns) == saved.predict(frame)  # Rows meet by label.
    with pytest.raises(InputError, match="absent: b, c"):
        saved.predict({"a": 1.0})


def test_the_bytes_depend_on_the_selector_alone(data):
    saved = storage.from_bytes(data)
    again = storage.to_bytes(saved)
    assert again == data
    assert {entry.date_time[0] for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()} == {1980}


def test_format_1_stays_readable():
    header = {"format": 1, "algorithms": ["x", "y"], "feature_names": ["a"], "notes": {}}
    header |= {"regularization": 1.0, "sigma": 4.0, "log_costs": True}
    arrays = {"X_fit_": [[10], [20]], "dual_coef_": [[-1, 1], [0, 0]], "intercept_": [0, 2]}
    np.savez(buffer := io.BytesIO(), header=json.dumps(header), **arrays)
    costs = storage.from_bytes(buffer.getvalue()).predict_costs({"a": 10})
    # The ranks are ¼ and ¾, so the kernel between the two rows is 1/e.
    np.testing.assert_allclose(costs, [[1, np.exp(2 - (-1 + 1 / np.e))]])


def test_a_newer_format_is_refused(data):
    newer = rewritten(data, header=json.dumps({"format": storage.FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade optscout"):
        storage.from_bytes(newer)


def test_pickled_and_damaged_files_are_refused(data):
    pickled = rewritten(data, **{"0.intercept_": np.zeros(3, dtype=object)})
    for bad in (
        pickled,
        rewritten(data, **{"0.intercept_": np.zeros(2)}),
        data[:-40],
        b"",
        b"a,b\n",
    ):
        with pytest.raises(InputError, match="not a saved selector"):
            storage.from_bytes(bad)


def test_a_file_past_the_size_limit_is_refused(data, monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="at most 1 MiB"):
        storage.from_bytes(rewritten(data, padding=np.zeros(2**18)))

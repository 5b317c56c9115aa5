"""Which columns of a sample are taken."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import RandomizedSearchCV

from optscout import InputError
from optscout.errors import DataWarning
from optscout.formats import samples, sheet
from optscout.formats.samples import read_sample

pytestmark = pytest.mark.filterwarnings("error::optscout.errors.DataWarning")

N = 60
RNG = np.random.default_rng(0)
X = RNG.random((N, 2))
Y = ((X - 0.3) ** 2).sum(axis=1) + 0.1 * np.sin(9 * X.prod(axis=1))
COLUMNS = {
    "A": X[:, 0],
    "B": X[:, 1],
    "Y": Y,
    "count": np.arange(N),
    "shuffled": RNG.permutation(N) + 1,
    "sparse": np.cumsum(RNG.integers(1, 9, N)),
    "tens": np.arange(N) // 10,
    "noise": RNG.random(N),
    "rising": np.cumsum(RNG.random(N)),
    "epoch": 1.7e9 + 1e4 * RNG.random(N),
    "date": pd.date_range("2024-01-01", periods=N, freq="min"),
    "label": [f"a1f_{i:05}" for i in range(N)],
    "word": "COMPLETE",
    "blank": "",
}


@pytest.fixture
def table(tmp_path):
    """Writes columns given as `name=content`, with the contents of `COLUMNS`."""

    def table(columns, **options):
        pairs = (column.split("=") for column in columns.split())
        frame = pd.DataFrame({name: COLUMNS[content] for name, content in pairs})
        frame.to_csv(tmp_path / "s.csv", **{"index": False} | options)
        return tmp_path / "s.csv"

    return table


def assert_right(sample):
    np.testing.assert_array_equal(np.column_stack(sample), np.column_stack((X, Y)))


OPTUNA = "number=count value=Y datetime_start=date duration=noise params_a=A params_b=B state=word"
TUNE = "loss=Y timestamp=epoch trial_id=label time_total_s=noise config/a=A config/b=B"
AX = "trial_index=count arm_name=label trial_status=word branin=Y a=A b=B"
WANDB = "Name=label State=word Notes=blank Created=date Runtime=noise a=A b=B val_loss=Y"
MLFLOW = "run_id=label start_time=date metrics.rmse=Y params.a=A params.b=B"


@pytest.mark.parametrize(
    "columns",
    [
        "p1=A p2=B c=Y",
        "a=A b=B f=Y",
        "y=Y a=A b=B",
        "cost=A gamma=B loss=Y",
        "loss_scale=A mach_number=B y=Y",
        "param_a=A b=B y=Y",
        "fitness=Y x1=A x2=B",
        "x1=A x2=B y=Y anything=noise",
        "a=A b=B y=Y seconds=noise remark=word",
        "X=count x1=A x2=B y=Y",
        "Trial=shuffled a=A b=B y=Y",
        "id=sparse a=A b=B y=Y",
        "runId=label a=A b=B y=Y",
        "iteration=count y=Y a=A b=B",
        "a=A evaluation=count b=B f=Y",
        "a=A b=B f=Y trial_number=count",
        OPTUNA,
        MLFLOW,
    ],
)
def test_a_table_with_one_reading_is_read(table, columns):
    assert_right(read_sample(table(columns)))
    assert_right(read_sample(table(columns, index=True)))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("target=Y a=A b=B", "'target' or 'b'"),
        ("Val-Loss=Y a=A b=B", "'Val-Loss' or 'b'"),
        ("drag=Y a=A b=B", "'drag' or 'b'"),
        ("temperature=A time=B strength=Y", "'temperature' or 'strength'"),
        ("a=A b=B drag=Y seconds=noise", "or 'seconds'"),
        ("x1=A x2=B drag=Y seed=tens", "'drag' or 'seed'"),
        ("a=A b=B loss=Y accuracy=noise", "'loss' or 'accuracy'"),
        ("drag=Y x1=A x2=B", "'drag' or 'x2'"),
        ("x1=A x2=B drag=Y mass=noise", "'drag' or 'mass'"),
        ("drag=Y x=A y=B", "y could be a coordinate"),
        ("x=A y=B z=Y", "'y' or 'z'"),
        ("a=A y=Y b=B", "'b' follows y"),
        ("x1=A y=Y x2=B", "'x2' follows y"),
        ("k=count a=A b=B y=Y", "'k' counts the rows"),
        ("a=A b=B k=shuffled y=Y", "'k' counts the rows"),
        ("calls=sparse a=A b=B y=Y", "'calls' counts the rows"),
        ("generation=tens a=A b=B y=Y", "'generation' could be a record"),
        ("when=epoch a=A b=B y=Y", "'when' could be a record"),
        ("t=rising a=A b=B y=Y", "'t' could be a record"),
        ("x1=A x2=B time=noise y=Y", "'time' could be a record"),
        ("y=Y a=A b=B wall_time=noise", "'wall_time' could be a record"),
        ("a=A b=B train_loss=noise y=Y", "'train_loss' could be a result"),
        ("created=date a=A b=B y=Y", "'created' holds no numbers"),
        (OPTUNA + " params_kernel=word", "'params_kernel' holds no numbers"),
        (TUNE, "'loss' or"),
        (AX, "'branin' or 'b'"),
        (WANDB, "'Name' holds no numbers"),
    ],
)
def test_a_table_with_two_readings_names_both_and_the_options(table, columns, cause):
    path = table(columns)
    with pytest.raises(InputError, match=cause) as refusal:
        read_sample(path)
    assert {"--x", "--y"} <= set(str(refusal.value).split())
    names = {content: name for name, content in (column.split("=") for column in columns.split())}
    assert_right(read_sample(path, [f"{names['A']},{names['B']}"], names["Y"]))


def test_the_suggested_options_work(table):
    path = table("generation=tens a(m)=A b=B y=Y")
    with pytest.raises(InputError) as refusal:
        read_sample(path)
    _, x, _, y = shlex.split(re.search("--x .*", str(refusal.value))[0])
    assert_right(read_sample(path, [x], y))


def test_one_option_is_enough_where_it_settles_the_rest(table):
    assert_right(read_sample(table(TUNE), y="LOSS"))
    assert_right(read_sample(table("loss=Y x=A y=B"), y="loss"))
    assert_right(read_sample(table("loss=Y x=A y=B"), x=["x", "y"]))
    assert_right(read_sample(table("p[1]=A p[2]=B q=Y"), x=["p[1]", "p[2]"]))
    assert_right(read_sample(table("q=Y p1=A p2=B"), x=["p*"]))


def test_without_a_header_columns_go_by_position(table):
    path = table("v=Y a=A b=B", header=False)
    assert_right(read_sample(path, y="1"))
    assert_right(read_sample(table("a=A b=B v=Y", header=False)))


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [(["rat"], None, "did you mean 'rate'"), (["*"], "y", "both"), ([], "*", "one column")],
)
def test_wrong_options_are_refused(table, x, y, cause):
    with pytest.raises(InputError, match=cause):
        read_sample(table("rate=A b=B y=Y"), x, y)


def test_scikit_learns_search_results(tmp_path):
    grid = {"alpha": np.linspace(0.01, 0.02, 9), "l1_ratio": np.linspace(0.1, 0.9, 9)}
    search = RandomizedSearchCV(ElasticNet(), grid, cv=2, random_state=0).fit(X, Y)
    results = pd.DataFrame(search.cv_results_)
    results.to_csv(path := tmp_path / "s.csv")
    with pytest.raises(InputError, match="--y mean_test_score"):
        read_sample(path)
    with pytest.warns(DataWarning, match="pass --maximize"):
        read_sample(path, y="mean_test_score")
    points, values = read_sample(path, y="mean_test_score", maximize=True)
    assert points.tolist() == results.filter(like="param_").to_numpy().tolist()
    assert values.tolist() == (-results["mean_test_score"]).tolist()


def test_what_may_be_a_slip_is_pointed_out(table):
    with pytest.warns(DataWarning, match="'x3' is read as the value"):
        assert_right(read_sample(table("x1=A x2=B x3=Y")))


def test_trials_that_were_cut_short_are_left_out(write):
    path = write("s.csv", "value,params_a,state\n1.5,1,COMPLETE\n0.1,2,PRUNED\n,3,RUNNING\n")
    with pytest.warns(DataWarning, match="2 unfinished trials"):
        assert read_sample(path)[1].tolist() == [1.5]


def test_an_oversized_sample_is_refused_before_its_end_is_read(write, monkeypatch):
    monkeypatch.setattr(samples, "MAX_POINTS", 50)
    assert len(read_sample(write("s.csv", "Title\nx1,y\n" + "0.5,1.5\n" * 50))[1]) == 50
    made, Row = [], sheet.Row
    monkeypatch.setattr(sheet, "Row", lambda *row: made.append(1) or Row(*row))
    for rows in (51, 100_000):
        with pytest.raises(InputError, match="limit of 50 rows"):
            read_sample(write("s.csv", "x1,y\n" + "0.5,1.5\n" * rows))
    assert len(made) < 2000

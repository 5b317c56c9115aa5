import csv
import re

import numpy as np
import pandas as pd
import pytest

from optscout.errors import DataWarning, InputError
from optscout.formats.samples import read_sample
from optscout.formats.sources import read_source
from optscout.formats.table_pair import read_tables
from optscout.formats.tables import write_csv
from optscout.study.sources import ert_of

pytestmark = pytest.mark.filterwarnings("error::optscout.errors.DataWarning")

SAMPLE = "x1,x2,y\n0.5,-1.25,3.5\n1.5,2.0,1e-05\n-4.0,0.25,1200.75\n"
ERTS = (
    "algorithm,function,dimension,target,ert\n"
    "BFGS,1,2,0.001,7.5\nBFGS,3,2,0.001,inf\nNelder Mead,1,2,0.001,1200.25\n"
)
FEATURES = "instance,density,size\np 1,0.5,10\np 2,NA,20\np 10,-0.25,30\n"
COSTS = "instance,fast,slow\np 1,1.5,2\np 2,3,4.5\np 10,6,0\n"


def indexed(text, name, label):
    header, *rows = text.splitlines()
    return "\n".join([name + header, *(f"{label(i)},{row}" for i, row in enumerate(rows))])


def quoted(text):
    return re.sub(r"[^,\n]+", r'"\g<0>"', text)


SAVED_AS = {
    "clean": lambda text: text,
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: quoted(text).replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "padded": lambda text: text.replace(",", " , "),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "Excel's hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "upper-case header": lambda text: re.sub(r".*", lambda m: m[0].upper(), text, count=1),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "title": lambda text: "Results, May 2024\n\n" + text,
    "padded title": lambda text: "Results" + "," * text.split()[0].count(",") + "\n" + text,
    "pandas index": lambda text: indexed(text, ",", str),
    "pandas index read again": lambda text: indexed(text, "Unnamed: 0,", str),
    "R's write.csv": lambda text: indexed(quoted(text), '"",', lambda i: f'"{i + 1}"'),
    "R's write.table": lambda text: indexed(quoted(text), "", lambda i: f'"{i + 1}"'),
    "no-break spaces": lambda text: text.replace(" ", "\xa0", 1),
    "Unicode minus": lambda text: text.replace("-", "−"),
}
however_saved = pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)


@however_saved
def test_a_sample(save, write):
    X, y = read_sample(write("s.csv", save(SAMPLE)))
    assert X.tolist() == [[0.5, -1.25], [1.5, 2], [-4, 0.25]]
    assert y.tolist() == [3.5, 1e-5, 1200.75]


@however_saved
def test_an_ert_table(save, write):
    assert read_source(write("e.csv", save(ERTS))).iloc[:, :6].to_numpy().tolist() == [
        ["BFGS", "bbob", "1", 2, 0.001, 7.5],
        ["BFGS", "bbob", "3", 2, 0.001, np.inf],
        ["Nelder Mead", "bbob", "1", 2, 0.001, 1200.25],
    ]


@however_saved
@pytest.mark.parametrize("changed", ["features", "costs"])
def test_a_pair_of_tables(save, changed, write):
    texts = {"features": FEATURES, "costs": COSTS}
    texts[changed] = save(texts[changed])
    scenario = read_tables(*(write(name, text) for name, text in texts.items()))
    assert scenario.instances == ("p 1", "p 2", "p 10")
    np.testing.assert_array_equal(scenario.features, [[0.5, 10], [np.nan, 20], [-0.25, 30]])
    assert scenario.costs.tolist() == [[1.5, 2], [3, 4.5], [6, 0]]


@pytest.mark.parametrize("options", [{}, {"header": "x1 x2 y"}, {"delimiter": ","}])
def test_a_sample_from_numpy(options, tmp_path):
    table = np.random.default_rng(0).normal(size=(5, 3))
    np.savetxt(tmp_path / "s.txt", table, **options)
    np.testing.assert_array_equal(np.column_stack(read_sample(tmp_path / "s.txt")), table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x1,x2,y\n", "no rows below its header"),
        (SAMPLE.encode("utf-16"), "save it as UTF-8"),
        (SAMPLE.replace("2.0", "#DIV/0!"), "line 3: column 'x2' holds '#DIV/0!'"),
        (SAMPLE.replace("2.0", ""), "line 3: column 'x2' is empty"),
        (SAMPLE.replace("2.0", "2,0"), "line 3: .* has 4 cells"),
        (SAMPLE.replace("1200.75", '"1,200.75"'), "without thousands separators"),
        ("x1;y\n1;1.200\n2;15\n", "could mean 1200 or 1.200"),
        (SAMPLE + "Total,1,2\n", "row of totals"),
        ("1,0.5,2.5\n2,0.1,3.5\n3,0.7,1.5\n", "could be an index"),
    ],
)
def test_a_faulty_or_ambiguous_sample_is_refused_with_the_cause(text, cause, write):
    with pytest.raises(InputError, match=cause):
        read_sample(write("s.csv", text))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",ert", ",cost", "needs the columns ert"),
        ("7.5", "", "an ERT is positive, or inf"),
        ("BFGS,3", "BFGS,f01", "line 3: repeats .* of line 2"),
        ("3,2,", "3,2.5,", "a whole number"),
    ],
)
def test_a_faulty_ert_table_is_refused_with_the_cause(old, new, cause, write):
    with pytest.raises(InputError, match=cause):
        read_source(write("e.csv", ERTS.replace(old, new)))


def test_a_name_spelled_two_ways_is_pointed_out(write):
    with pytest.warns(DataWarning, match="'BFGS' and 'bfgs'"):
        read_source(write("e.csv", ERTS.replace("BFGS,3", "bfgs,3")))


def test_a_table_shows_its_own_targets_unless_others_are_asked_for(write):
    sources = [str(write("e.csv", ERTS.replace("0.001", "0.1")))]
    assert ert_of(sources, None, allow_incomplete=False)["target"].tolist() == [0.1] * 3
    with pytest.raises(InputError, match=r"only for 0\.1"):
        ert_of(sources, [1e-3], allow_incomplete=False)


def test_costs_may_be_long_and_in_any_order(write):
    features = write("f.csv", FEATURES)
    wide = read_tables(features, write("wide.csv", COSTS))
    rows = pd.read_csv(features.with_name("wide.csv")).melt("instance", var_name="algorithm")
    long = read_tables(features, write("long.csv", rows[::-1].to_csv()))
    assert (long.instances, long.algorithms) == (wide.instances, wide.algorithms)
    np.testing.assert_array_equal(long.costs, wide.costs)


def test_a_column_of_remarks_is_left_out_with_a_warning(write):
    features = FEATURES.replace("\n", ",checked\n").replace("checked", "remark", 1)
    with pytest.warns(DataWarning, match="left out: 'remark'"):
        scenario = read_tables(write("f.csv", features), write("c.csv", COSTS))
    assert scenario.feature_names == ("density", "size")


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (COSTS.replace("p 2", "p 3"), "'p 2' only in .*'p 3' only in"),
        (COSTS.replace("p 2", "p 1"), "repeats the instance"),
        (COSTS.replace("4.5", "inf"), "give failures a penalty"),
        (COSTS.replace("4.5", "timeout"), "holds 'timeout'"),
        ("instance,algorithm,cost\np 1,a,1\np 1,b,2\np 2,a,3\n", "no cost for 'b' on 'p 2'"),
        ("algorithm,cost\na,1\nb,2\n", "needs a column named 'instance'"),
    ],
)
def test_faulty_costs_are_refused_with_the_cause(costs, cause, write):
    with pytest.raises(InputError, match=cause):
        read_tables(write("f.csv", FEATURES), write("c.csv", costs))


def test_names_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path):
    formulas = ["=1+1", "+a", "-a", "@SUM(A1)", "'=quoted"]
    names = [*formulas, "<b>", "(1+1)_ES", 'a "b", c; d', "two\nlines", "NA", "1e3", "μ/λ"]
    columns = {"algorithm": names, "function": 1, "dimension": 2, "target": 0.1, "ert": 1 / 3}
    write_csv(pd.DataFrame(columns), tmp_path / "e.csv")

    with (tmp_path / "e.csv").open(encoding="utf-8", newline="") as file:
        cells = [row["algorithm"] for row in csv.DictReader(file)]
    assert cells == [f"'{name}" if name in formulas else name for name in names]
    table = read_source(tmp_path / "e.csv")
    assert table["algorithm"].tolist() == names
    assert set(table["ert"]) == {1 / 3}


def test_the_evaluate_command_reads_a_pair_of_tables(command, write):
    features = "instance,odd\n" + "".join(f"p{i},{i % 2}\n" for i in range(20))
    costs = "instance,a,b\n" + "".join(f"p{i},{1 + 8 * (i % 2)},3\n" for i in range(20))
    rows = command("evaluate", write("f.csv", features), write("c.csv", costs))
    found = {row["selector"]: row["mean_cost"] for row in rows}
    assert (found["virtual-best"], found["single-best"], found["one-sided-svr"]) == (2, 3, 2)

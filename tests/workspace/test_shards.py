"""Shards of several releases, files that are not ours, and writes that are cut short."""

import json
import shutil
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from optscout.errors import InputError
from optscout.workspace.shards import ADDED, SCHEMAS
from optscout.workspace.workspace import MANIFEST, Workspace, unique_name
from optscout.workspace.writer import MANY, merge_shards


@pytest.fixture
def workspace(tmp_path):
    made = Workspace(str(tmp_path), must_exist=False)
    made.create()
    return made


def row(key, **more):
    return {"key": key, "invocation": "first", "finished": 1.0, "evaluations": 7} | more


def runs(*rows):
    return pa.Table.from_pylist(list(rows), SCHEMAS["runs"])


def test_shards_that_lack_a_new_column_are_read_with_the_rest(workspace, tmp_path):
    (tmp_path / "runs").mkdir()
    old = runs(row("old")).drop_columns(list(ADDED))
    pq.write_table(old, tmp_path / f"runs/{unique_name()}.parquet")
    workspace.append("runs", [row("new", versions='{"scipy": "1.15"}')])

    versions = workspace.read("runs", ["new", "old"])["versions"].to_pylist()
    assert versions == ['{"scipy": "1.15"}', None]
    assert list(pd.read_parquet(tmp_path / "runs")["key"]) == ["old", "new"]
    merge_shards(workspace)
    frame = pd.read_parquet(tmp_path / "runs").set_index("key")
    assert frame["versions"].dropna().to_dict() == {"new": '{"scipy": "1.15"}'}
    assert list(frame.index) == ["old", "new"]


def test_a_later_releases_column_is_kept(workspace, tmp_path):
    for key in range(MANY + 1):
        workspace.append("runs", [row(str(key))])
    later = tmp_path / f"runs/{unique_name()}.parquet"
    pq.write_table(runs(row("later")).append_column("novel", [[3]]), later)
    merge_shards(workspace)
    assert pq.read_table(later)["novel"].to_pylist() == [3]
    assert len(workspace.read("runs", ["later", "0"])) == 2


FOREIGN = {
    "other columns": lambda path: pd.DataFrame({"remark": ["check f1"]}).to_parquet(path),
    "only a key": lambda path: pd.DataFrame({"key": ["b"]}).to_parquet(path),
    "no columns": lambda path: pq.write_table(pa.table({}), path),
    "numeric keys": lambda path: pq.write_table(runs(row("b")).set_column(0, "key", [[1]]), path),
    "text for numbers": lambda path: pq.write_table(
        runs(row("b")).drop_columns("budget").append_column("budget", [["many"]]), path
    ),
    "a column twice": lambda path: pq.write_table(
        runs(row("b")).append_column("key", [["c"]]), path
    ),
    "text": lambda path: path.write_text("key\nb\n"),
    "empty": lambda path: path.touch(),
}


@pytest.mark.parametrize("kind", FOREIGN)
@pytest.mark.parametrize("name", ["notes.parquet", "20270101T000000.000000-0badf00d.parquet"])
def test_a_foreign_file_is_named_once_and_kept(workspace, tmp_path, caplog, kind, name):
    for _ in range(2):
        workspace.append("runs", [row("a")])
    FOREIGN[kind](tmp_path / "runs" / name)
    content = (tmp_path / "runs" / name).read_bytes()

    assert workspace.keys("runs") == {"a"}
    assert workspace.read("runs", ["a", "b"])["key"].to_pylist() == ["a"]
    merge_shards(workspace)
    assert [name in message for message in caplog.messages] == [True]
    workspace.set_aside_damaged()
    place = "runs" if name == "notes.parquet" else "damaged/runs"
    assert (tmp_path / place / name).read_bytes() == content


def test_a_users_copy_of_a_shard_and_a_folder_stay(workspace, tmp_path):
    for key in range(MANY + 1):
        workspace.append("runs", [row(str(key))])
    shutil.copy(min(tmp_path.glob("runs/*")), tmp_path / "runs/backup.parquet")
    frame = runs(row("more")).to_pandas(types_mapper=pd.ArrowDtype)
    frame.astype({"key": pd.ArrowDtype(pa.large_string())}).to_parquet(tmp_path / "runs/my.parquet")
    (tmp_path / "runs/spark.parquet").mkdir()
    merge_shards(workspace)
    names = sorted(path.stem for path in tmp_path.glob("runs/*"))
    assert names[1:] == ["backup", "my", "spark"]
    assert len(workspace.table("runs")) == MANY + 2


@dataclass
class Record:
    count: int
    names: list[str]


@pytest.mark.parametrize(
    "content",
    [b"", b"[1]", b"null", b"{}", b'{"count": "x", "names": []}', b"\xff\x00\x01", b"[" * 100_000],
    ids=range(7),
)
def test_a_record_of_another_shape_is_passed_over(workspace, caplog, content):
    workspace.write_record("outcomes/good.json", {"count": 1, "names": ["\udcff"], "later": 0})
    workspace.store.write("outcomes/notes.json", content)
    assert workspace.read_record("outcomes/good.json", Record) == Record(1, ["\udcff"])
    assert workspace.read_record("outcomes/notes.json", Record) is None
    assert "outcomes/notes.json" in caplog.text
    assert not workspace.set_aside_damaged()


@pytest.mark.parametrize("remains", ["", '{\n "form'])
def test_a_manifest_that_was_cut_short_is_written_again(workspace, tmp_path, remains):
    workspace.append("runs", [row("a")])
    (tmp_path / MANIFEST).write_text(remains)
    opened = Workspace(str(tmp_path))
    assert opened.keys("runs") == {"a"}
    assert (tmp_path / MANIFEST).read_text() == remains
    opened.create()
    assert json.loads((tmp_path / MANIFEST).read_text()) == {"format": 1}


@pytest.mark.parametrize("content", ["[1]", '{"format": "one"}', '{"theme": "dark"}', "theme"])
def test_a_foreign_manifest_is_refused(tmp_path, content):
    (tmp_path / MANIFEST).write_text(content)
    with pytest.raises(InputError, match="does not state a workspace format"):
        Workspace(str(tmp_path), must_exist=False)


def test_a_question_mark_in_a_folder_starts_no_query(tmp_path):
    store = Workspace(str(tmp_path / "why?not"), must_exist=False).store
    assert store.locate("report/report.html") == str(tmp_path / "why?not/report/report.html")

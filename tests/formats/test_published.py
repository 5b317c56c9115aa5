import re
import shutil

import pytest

import optscout
from optscout.errors import InputError, OptscoutError
from optscout.formats import published
from optscout.formats.published import LISTING, fetch
from optscout.study.loading import study_of
from optscout.study.prepare import prepare

BFGS = "2009/BFGS_ros_noiseless.zip"
STUDY = {"problems": {"functions": 1, "dimensions": 2}, "optimizers": ["bfgs"]}


@pytest.fixture
def archive(coco_archive, coco_entry):
    coco_archive.add(BFGS, coco_entry(70))
    coco_archive.add("2019/BFGS-P-09_blelly.zip", coco_entry(80))
    coco_archive.add("2009/NELDER_hansen_noiseless.zip", coco_entry(90))
    coco_archive.add("2012/NELDER_other.zip", coco_entry(95))
    return coco_archive


def test_a_rival_is_downloaded_only_when_listed_and_only_once(archive, tmp_path, unreported):
    prepare(study_of(STUDY))
    assert archive.requests == []
    study = STUDY | {"data": [{"published": "2009/BFGS"}]}
    for _ in range(2):
        optscout.run(study, tmp_path / "workspace", workers=0)
    assert archive.requests == [f"/bbob/{LISTING}", f"/bbob/{BFGS}"]
    shutil.rmtree(archive.cache)
    ert = optscout.load(tmp_path / "workspace").ert().set_index("algorithm")["ert"]
    assert (ert["BFGS"], len(archive.requests)) == (70, 2)


@pytest.mark.parametrize("name", ["bfgs", " 2009/BFGS_ros", f"bbob/{BFGS}", BFGS[5:-4]])
def test_a_name_may_be_short_or_full(archive, name):
    assert fetch(name, "bbob") == archive.cache / BFGS


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("NELDER", "fits several.*2009/NELDER_hansen.*2012/NELDER_other"),
        ("2009/BGFS", "did you mean '2009/BFGS'"),
        ("outside", "unknown published entry"),
    ],
)
def test_a_doubtful_name_downloads_no_entry(archive, name, cause):
    archive.add("../outside.zip", b"")
    with pytest.raises(InputError, match=cause):
        fetch(name, "bbob")
    assert archive.requests == [f"/bbob/{LISTING}"]


def test_a_newer_entry_renews_the_listing(archive):
    fetch("BFGS", "bbob")
    archive.add("2030/NEW_someone.zip", b"new")
    assert fetch("NEW", "bbob").read_bytes() == b"new"


@pytest.mark.parametrize(("name", "cause"), [(BFGS, "SHA-256"), (LISTING, "not a listing")])
def test_a_wrong_download_is_not_kept(archive, name, cause):
    (archive.served / name).write_text("<html>Sign in to this network</html>")
    with pytest.raises(InputError, match=cause):
        fetch("BFGS", "bbob")
    assert {path.name for path in archive.cache.rglob("*") if path.is_file()} == {LISTING} - {name}


def test_a_damaged_copy_and_an_oversized_download_are_refused(archive, monkeypatch):
    fetch("BFGS", "bbob").write_bytes(b"cut")
    with pytest.raises(InputError, match=f"SHA-256.*{re.escape(BFGS)}"):
        fetch("BFGS", "bbob")
    monkeypatch.setattr(published, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        fetch("2012/NELDER", "bbob")


def test_offline_it_says_which_file_to_put_where(archive, tmp_path):
    elsewhere = archive.served.rename(tmp_path / "elsewhere")
    for _ in range(2):
        with pytest.raises(OptscoutError) as refusal:
            fetch("2009/BFGS", "bbob")
        told = re.search(r"download \S+/bbob/(\S+) .*save it as (\S+)\.( |$)", str(refusal.value))
        shutil.copy(elsewhere / told[1], told[2])
    assert fetch("2009/BFGS", "bbob").read_bytes() == (elsewhere / BFGS).read_bytes()


@pytest.mark.parametrize("source", [{}, {"path": "a.tgz", "published": "BFGS"}])
def test_data_has_one_origin(source):
    with pytest.raises(InputError, match="`path` or `published`"):
        study_of(STUDY | {"data": [source]})


@pytest.mark.parametrize("suites", [["bbob-hard"], ["bbob-fourth-root", "bbob-hard", "bbob"]])
def test_bbob_in_a_hard_box_takes_bbobs_rivals(archive, tmp_path, unreported, suites):
    problems = [STUDY["problems"] | {"suite": suite} for suite in suites]
    study = {"problems": problems, "data": [{"published": "2009/BFGS"}]}
    runs = optscout.run(study, tmp_path / "workspace", workers=0).runs
    assert set(runs["suite"]) == set(suites) - {"bbob-fourth-root"}


def test_each_of_a_studys_suites_is_searched(archive):
    (archive.served.parent / "bbob-noisy").mkdir()
    (archive.served.parent / "bbob-noisy" / LISTING).write_text("[]")
    assert fetch("2009/BFGS", "bbob-noisy", "bbob") == archive.cache / BFGS

import pytest

import optscout
from optscout.errors import InputError
from optscout.study.loading import study_of
from optscout.study.prepare import prepare
from optscout.workspace.secrets import masked, redact

PROBLEMS = {"functions": 1, "dimensions": 2}


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:HUSH@db/x",
        "redis://:HUSH@db:6379",
        "could not reach 'postgresql+psycopg://me:a/HUSH@HUSH?#HUSH@db/x'",
        "amqp://me:HUSH HUSH@broker",
        "https://HUSH@git.example/repo",
        "https://h/api?page=2&access_token=HUSH&x=1",
        "https://h/blob?sv=1&sig=HUSH",
        "https://h/o?X-Amz-Credential=HUSH&X-Amz-Signature=HUSH",
        "jdbc:sqlserver://h;user=me;password=HUSH;x=1",
        "host=db user=me password=HUSH",
        'options = { db_password = "HUSH \\" HUSH" }',
        "{'api_key': 'HUSH', 'Authorization': 'Basic HUSH'}",
        "Authorization: Bearer HUSH.HUSH",
        "# --set optimizers.0.options.token=HUSH",
    ],
)
def test_credentials_are_masked(text):
    assert "HUSH" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "s3://bucket/a@b?region=x",
        "see http://h:80 or write to a@b",
        "max_tokens = 5",
        "bad token: )",
    ],
)
def test_other_text_is_kept(text):
    assert redact(text) == text


def test_options_are_masked_by_name_and_by_form():
    options = {"db": {"password": 1234, "hosts": ["x://a:b@c"]}, "tokens": 9}
    assert masked(options) == {"db": {"password": "***", "hosts": ["x://***@c"]}, "tokens": 9}


def test_a_secret_reaches_the_optimizer_and_no_file(tmp_path, run_inline, no_figures):
    (tmp_path / "own.py").write_text(
        "def good(f, rng, dsn):\n    f(f.lower)\n    return dsn if 'HU' + 'SH' in dsn else 1/0\n"
        "def bad(f, rng, dsn):\n    raise OSError(dsn)\n"
    )
    options = 'options = { dsn = "postgresql://me:a/HUSH@db" }'
    (study := tmp_path / "s.toml").write_text(
        "problems = { functions = [1], dimensions = [2] }\n"
        f'optimizers = [{{ name = "own.py:good", {options} }}, {{name="own.py:bad", {options} }}]'
    )
    done = run_inline(study, tmp_path / "w", report=True, track=True, allow_incomplete=True)
    files = [path for path in (tmp_path / "w").rglob("*") if path.is_file()]
    assert {"report.html", "mlflow.db", "failures.csv"} <= {path.name for path in files}
    assert [path.name for path in files if b"HUSH" in path.read_bytes()] == []
    # Its keys are still known, and another value is another optimizer.
    runs = optscout.load(tmp_path / "w").runs
    assert len(runs) == 1
    assert "HUSH" not in runs.to_json()
    assert done.invocation.plan().fingerprint == done.plan.fingerprint
    study.write_text(study.read_text().replace("a/HUSH", "b/HUSH"))
    assert run_inline(study, tmp_path / "w").counts["executed"] == 1


def test_credentials_that_would_be_part_of_a_name_are_refused():
    entry = {"name": lambda f, rng, dsn: None, "sweep": {"dsn": ["x://me:HUSH@a", "x://b"]}}
    with pytest.raises(InputError, match=r"^optimizers.0.sweep.dsn.0: .*environment$"):
        prepare(study_of({"problems": PROBLEMS, "optimizers": [entry]}))

"""`plancast train`, outside a project folder."""

import stat

import pytest
from psycopg2.extensions import make_dsn

from plancast.datasets.formats import Frame
from plancast.postgres.connection import writable

PASSWORD, LITERAL, VALUE, DROPPED = "pw-4f1c", "literal9d2e", "value77ab", "dropped31f0"
SCHEMA = f"""
CREATE SCHEMA clinic;
CREATE TABLE clinic.patients AS
    SELECT n AS id, '{VALUE}' || n % 7 AS name, n % 90 AS age FROM generate_series(1, 500) n;
CREATE TABLE clinic.visits AS
    SELECT n AS id, n % 500 + 1 AS patient_id, n % 40 AS fee FROM generate_series(1, 2000) n;
ALTER TABLE clinic.patients ADD PRIMARY KEY (id);
ANALYZE;
CREATE ROLE clinic_reader LOGIN;
GRANT USAGE ON SCHEMA clinic TO clinic_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA clinic TO clinic_reader;
ALTER ROLE clinic_reader SET search_path = clinic;
"""
FILTERS = [f"name = '{LITERAL}'", "age > 3", "p.id = 4", f"age = 1 AND name < '{LITERAL}'"]
SOURCES = ["patients p", "patients p JOIN visits v ON v.id = p.id", "patients p, visits v"]
STATEMENTS = [
    *(f"SELECT p.* FROM {source} WHERE {test}" for source in SOURCES for test in FILTERS),
    f"SELECT * FROM patients WHERE age = '{LITERAL}'",
    f"ALTER ROLE somebody PASSWORD '{DROPPED}'",
]


@pytest.fixture(scope="module")
def trained(server, program, tmp_path_factory):
    with writable(server) as connection:
        connection.autocommit = True
        connection.cursor().execute("CREATE DATABASE clinic")
    with writable(make_dsn(server, dbname="clinic")) as connection:
        connection.cursor().execute(SCHEMA)
        connection.commit()
    folder = tmp_path_factory.mktemp("anywhere")
    (folder / "queries.sql").write_text(";\n".join(STATEMENTS))
    dsn = make_dsn(server, dbname="clinic", user="clinic_reader", password=PASSWORD)
    tiny = "enrichment.graph.count=30,enrichment.graph.max_tables=3,graph.max_epochs=2"
    arguments = ("--dsn", dsn, "--queries", "queries.sql", "--out", "model", "--params", tiny)
    return folder, program(folder, "plancast", "train", *arguments)


def holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path.relative_to(folder).parts[0] for path in files if text.encode() in path.read_bytes()
    }


def test_it_reports_links_dropped_statements_and_accuracy(trained):
    _, printed = trained
    assert "visits.patient_id -> patients.id (inferred)" in printed
    assert "Left out: ALTER (1)" in printed and "Rejected 1 of 13" in printed
    assert "rule" in printed and "operator_impl  graph" in printed


def test_the_model_predicts(trained, program):
    folder, _ = trained
    (folder / "one.sql").write_text("SELECT * FROM visits WHERE fee = 3")
    assert "Seq Scan on visits" in program(
        folder, "plancast", "predict", "--model=model", "one.sql"
    )


def test_only_the_owner_can_read_what_it_wrote(trained):
    model = trained[0] / "model"
    for path in (model, *model.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_no_secret_goes_where_it_should_not(trained):
    folder, printed = trained
    model = folder / "model"
    assert (model / "mlflow.db").exists() and any((model / "mlruns").iterdir())
    assert not any(secret in printed for secret in (PASSWORD, LITERAL, VALUE, DROPPED))
    assert holding(model, PASSWORD) == holding(model, DROPPED) == set()
    assert holding(model, VALUE) == {"data", "predictor"}
    assert holding(model, LITERAL) <= {"data"}


def test_previews_show_no_literal_or_value(trained):
    from kedro.io import Version

    paths = [path for path in (trained[0] / "model/data").rglob("*.parquet") if path.is_dir()]
    frames = [Frame(str(path), Version(None, None)) for path in paths]
    stored = "".join(frame.load().to_csv() for frame in frames)
    previews = "".join(str(frame.preview()) for frame in frames)
    assert LITERAL in stored and "patients.name" in previews
    assert not any(secret in previews for secret in (LITERAL, VALUE))
    assert DROPPED not in stored

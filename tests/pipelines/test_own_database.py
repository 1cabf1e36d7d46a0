"""`plancast train`, outside a project folder."""

import json
import stat

import pandas as pd
import pytest
from psycopg2.extensions import make_dsn

from plancast.errors import PlancastError
from plancast.runtime.stored import Stored

PASSWORD, LITERAL, VALUE, DROPPED = "pw-4f1c", "literal9d2e", "value77ab", "dropped31f0"
SCHEMA = f"""
CREATE SCHEMA clinic;
CREATE TABLE clinic.patients AS
    SELECT n AS id, '{VALUE}' || n % 7 AS name, n % 90 AS age FROM generate_series(1, 500) n;
CREATE TABLE clinic.visits AS
    SELECT n AS id, n % 500 + 1 AS patient_id, n % 40 AS fee FROM generate_series(1, 2000) n;
ALTER TABLE clinic.patients ADD PRIMARY KEY (id);
CREATE TABLE clinic.bills (visit_id int, year int) PARTITION BY LIST (year);
CREATE TABLE clinic.paid PARTITION OF clinic.bills FOR VALUES IN (2023);
CREATE TABLE clinic.due PARTITION OF clinic.bills DEFAULT;
INSERT INTO clinic.bills SELECT id, 2023 + id % 2 FROM clinic.visits;
CREATE VIEW clinic.late AS SELECT * FROM clinic.bills WHERE year > 2023;
CREATE TABLE clinic.notes AS SELECT generate_series(1, 9) AS patient_id;
ALTER TABLE clinic.notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON clinic.notes USING (patient_id IN (SELECT id FROM clinic.patients));
ANALYZE;
CREATE TABLE clinic."new\x1b[2J" AS SELECT 1 AS n;
CREATE ROLE clinic_reader LOGIN;
GRANT USAGE ON SCHEMA clinic TO clinic_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA clinic TO clinic_reader;
CREATE TABLE clinic.wages (amount int);
ALTER ROLE clinic_reader SET search_path = clinic;
"""
FILTERS = [f"name = '{LITERAL}'", "age > 3", "p.id = 4", f"age = 1 AND name < '{LITERAL}'"]
SOURCES = ["patients p", "patients p JOIN visits v ON v.id = p.id", "patients p, visits v"]
STATEMENTS = [
    *(f"SELECT p.* FROM {source} WHERE {test}" for source in SOURCES for test in FILTERS),
    f"SELECT * FROM patients WHERE age = '{LITERAL}'",
    "SELECT * FROM late JOIN visits ON id = visit_id",
    "SELECT * FROM notes WHERE patient_id = 1",
    "SELECT * FROM wages",
    "SELECT * FROM pg_class",
    f"ALTER ROLE somebody PASSWORD '{DROPPED}'",
]


@pytest.fixture(scope="module")
def trained(new_database, program, tmp_path_factory):
    clinic = new_database("clinic", SCHEMA)
    folder = tmp_path_factory.mktemp("anywhere")
    (folder / "queries.sql").write_text(";\n".join(STATEMENTS))
    dsn = make_dsn(clinic, user="clinic_reader", password=PASSWORD)
    tiny = "enrichment.graph.count=30,enrichment.graph.max_tables=3,graph.max_epochs=2"
    tiny += ",measure.generated=25,tree_conv.steps=15,tree_conv.rounds=0,tree_conv.trees=2"
    arguments = ("--dsn", dsn, "--queries", "queries.sql", "--out", "model", "--params", tiny)
    return folder, program(folder, "plancast", "train", *arguments, "--measure=10m")


def holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path.relative_to(folder).parts[0] for path in files if text.encode() in path.read_bytes()
    }


def test_it_reports_links_dropped_statements_and_accuracy(trained):
    _, printed = trained
    assert "visits.patient_id -> patients.id (inferred)" in printed
    assert "Left out: ALTER (1)" in printed and "Rejected 2 of 17" in printed
    assert "rule" in printed and "operator_impl  graph" in printed


def test_it_names_what_it_could_not_use(trained):
    _, printed = trained
    assert "clinic.new\\x1b[2J. Run ANALYZE" in printed and "\x1b[2J" not in printed
    assert "Row-level security applies to this role on: clinic.notes" in printed
    assert "insufficient privilege (1, such as: permission denied for table wages)" in printed
    assert 'full_plan leaves out 1: unknown table "pg_class"' in printed


def test_the_model_predicts(trained, program):
    folder, _ = trained
    (folder / "some.sql").write_text("SELECT * FROM visits WHERE fee = 3; TABLE late; TABLE notes")
    printed = program(folder, "plancast", "predict", "--model=model", "some.sql")
    assert "Seq Scan on visits" in printed and "Seq Scan on due bills" in printed
    assert printed.count("Confidence: unknown") == 1 and printed.count("Expected time") == 3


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
    assert holding(model, LITERAL) <= {"data", "predictor"}
    assert holding(model / "predictor", LITERAL) == {"timings.json"}


def test_the_logged_model_reads_its_statistics_from_outside_mlflow(trained, logged_model):
    folder = trained[0] / "model"
    (summary,) = folder.glob("data/*/full_plan/graph/run.json/*/run.json")
    run_id = json.loads(summary.read_text())["run_id"]
    model = logged_model(folder, run_id)
    found = model.predict(pd.DataFrame({"sql": ["SELECT * FROM visits WHERE fee = 3"]}))
    assert found["prediction"][0] == "seq scan, table scan visits.fee"
    assert 0 < found["confidence"][0] <= 1 and not model.predict(model.input_example)["error"][0]
    with pytest.raises(PlancastError, match="model_config"):
        logged_model(folder, run_id, model_config={"catalog": str(folder / "gone")})


def test_previews_show_no_literal_or_value(trained):
    from kedro.io import Version

    paths = [path for path in (trained[0] / "model/data").rglob("*.parquet") if path.is_dir()]
    parquet = {"type": "pandas.ParquetDataset"}
    frames = [Stored(str(path), Version(None, None), parquet, preview="rows") for path in paths]
    stored = "".join(frame.load().to_csv() for frame in frames)
    previews = "".join(str(frame.preview()) for frame in frames)
    assert LITERAL in stored and "patients.name" in previews
    assert not any(secret in previews for secret in (LITERAL, VALUE))
    assert DROPPED not in stored

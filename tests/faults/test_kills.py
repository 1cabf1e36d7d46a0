"""Commands that are stopped, each time a little later, and run again."""

import json
import os
import sqlite3
import tempfile
import threading
from contextlib import closing
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM

import pytest

import plancast
from plancast.runtime.project import create_project

TINY = (
    "generator.count=40,generator.max_tables=3,enrichment.graph.count=10,graph.max_epochs=1,"
    "enrichment.graph.max_tables=3,seq2seq.operator_impl.max_epochs=1,"
    "seq2seq.operator_impl.units=4,seq2seq.operator_impl.layers=1"
)


def saving(dataset):
    """Its files are in place, and its manifest is not."""
    return f"*/{dataset}/*/manifest.json.part"


def versions(folder, dataset):
    return len(list(folder.glob(f"data/**/{dataset}/*/manifest.json")))


def statuses(folder):
    """Each MLflow run's status, and whether it has metrics."""
    with closing(sqlite3.connect(folder / "mlflow.db")) as store:
        measured = "run_uuid IN (SELECT run_uuid FROM metrics)"
        return store.execute(f"SELECT status, {measured} FROM runs ORDER BY end_time").fetchall()


@pytest.fixture
def vanishing_mlflow():
    """The variables that name a server which answers a run's first request, and is then gone."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"experiment": {"experiment_id": "1", "lifecycle_stage": "active"}}')

    def serve():
        with server:
            server.handle_request()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=serve, daemon=True).start()
    uri = f"http://127.0.0.1:{server.server_port}"
    return {"MLFLOW_TRACKING_URI": uri, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}


def test_train_goes_on_after_each_failure(tmp_path, database, command, vanishing_mlflow):
    def train(**options):
        arguments = ["plancast", "train", "--dsn", database.dsn, "--out=out", "--params", TINY]
        return command(tmp_path, arguments, **options)

    out = tmp_path / "out"
    (temporary := tmp_path / "temporary").mkdir()
    train(pause_at=saving("statistics.json"), TMPDIR=str(temporary)).stop(SIGKILL)
    assert not any(temporary.iterdir())
    assert (versions(out, "tables"), versions(out, "statistics.json")) == (1, 0)

    train(pause_at=saving("splits.parquet")).stop(SIGINT)
    assert not any(out.glob("data/*/splits.parquet/*"))

    printed = train(**vanishing_mlflow).end(1)
    assert "Reusing the stored plans" in printed and "Training the graph model" in printed
    assert f"MLflow at {vanishing_mlflow['MLFLOW_TRACKING_URI']}: Connection refused" in printed

    train(pause_at="*/mlruns/*/artifacts/*.png").stop(SIGKILL)
    assert statuses(out) == [("KILLED", False)] and not versions(out, "run.json")

    printed = train().end()
    assert "Reusing the stored model (`graph_model`)" in printed and "Training" not in printed
    assert statuses(out) == [("KILLED", False), ("FINISHED", True), ("FINISHED", True)]
    assert plancast.load(out).predict("SELECT * FROM a").plan


def test_kedro_goes_on_after_each_signal(tmp_path, database, command):
    def run(**options):
        arguments = ["kedro", "run", "--env=source", "--params", TINY, "--pipelines=operator_impl"]
        goal = "--to-outputs=operator_impl/bow/model"
        return command(tmp_path, [*arguments, goal], PLANCAST_SOURCE_DSN=database.dsn, **options)

    create_project(tmp_path)
    run(pause_at=saving("plans.parquet")).stop(SIGHUP)
    assert "Reusing" not in run(pause_at=saving("vectorizer")).stop(SIGTERM)
    assert "Reusing the stored plans" in run().end()
    assert "Reusing the stored model" in run(pause_at=saving("model")).stop(SIGINT)
    assert versions(tmp_path, "model") == 1


@pytest.fixture
def parallel(tmp_path, command):
    create_project(tmp_path)
    arguments = ["kedro", "run", "--pipelines=ingestion", "--runner=ParallelRunner"]
    return partial(command, tmp_path, arguments, KEDRO_MP_CONTEXT="fork")  # Forks pause too.


@pytest.mark.parametrize("number", [SIGKILL, SIGINT])
def test_no_worker_or_private_cluster_outlives_its_run(parallel, until, number):
    # Short and open to all, or the cluster would go elsewhere.
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        Path(temporary).chmod(0o1777)
        run = parallel(pause_at=saving("statistics.json"), waits=False, TMPDIR=temporary)
        (cluster,) = until(lambda: list(Path(temporary).glob("plancast-*")))
        until((cluster / "data/.s.PGSQL.5432").exists)
        run.stop(number)
        until(lambda: not cluster.exists())  # It is removed once the server has stopped.


def test_a_killed_worker_is_explained(parallel):
    run = parallel(pause_at=saving("tables"))
    os.kill(run.paused_pid, SIGKILL)
    assert "A worker process was killed" in run.end(1)


def test_tune_goes_on_after_each_failure(tmp_path, database, misplanned, command, until):
    def tune(**options):
        arguments = ["plancast", "tune", "--dsn", database.dsn, "--queries", misplanned]
        return command(tmp_path, [*arguments, "--out=out", "--params=tune.patience=3"], **options)

    def trials():
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return [line for line in lines if json.loads(line)["type"] == "trial"]

    journal = tmp_path / "out/measurements.jsonl"
    tune(pause_at="*/.draft/report.html").stop(SIGKILL)
    measured = journal.read_bytes()
    assert trials() and not (tmp_path / "out/advice.jsonl").exists()

    # While MLflow builds its tables.
    tune(pause_at="*/db_migrations/versions/*add_run_link*").stop(SIGKILL)
    assert not (tmp_path / "out/mlflow.db").exists()

    assert "Reusing the outcome" in tune().end()
    assert journal.read_bytes() == measured
    assert json.loads((tmp_path / "out/advice.jsonl").read_text())["advice"]
    assert statuses(tmp_path / "out") == [("FINISHED", True)]
    assert not (tmp_path / "out/.draft").exists()

    # That run has ended, so the next one measures again.
    assert "Reusing" not in tune(pause_at="*/.draft/report.html").stop(SIGTERM)


@pytest.mark.parametrize("number", [SIGKILL, SIGTERM, SIGINT])
def test_no_query_of_tune_is_left_running(tmp_path, database, command, until, number):
    def running():
        timed = "state = 'active' AND query LIKE 'EXPLAIN (ANALYZE%'"
        return database.run(f"SELECT pid FROM pg_stat_activity WHERE {timed}")

    (tmp_path / "q.sql").write_text("SELECT count(*) FROM a, b, c, c AS again")
    arguments = ["plancast", "tune", "--dsn", database.dsn, "--queries=q.sql", "--out=out"]
    run = command(tmp_path, [*arguments, "--budget=10h", "--timeout=1h"])
    until(running)
    run.stop(number)
    until(lambda: not running())

"""A store that is out of reach, full, moved, or in PostgreSQL."""

import shutil
import socket
import time
from pathlib import Path

import pytest
from kedro.io import Version
from psycopg2.extensions import parse_dsn

from plancast.errors import PlancastError
from plancast.runtime.mlflow_run import Report, TrackedRun
from plancast.runtime.mlflow_store import Tracker


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    for name in ("TRACKING_URI", "HTTP_REQUEST_MAX_RETRIES", "HTTP_REQUEST_TIMEOUT"):
        monkeypatch.delenv(f"MLFLOW_{name}", raising=False)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return str(tmp_path_factory.mktemp("store") / "mlflow.db")


@pytest.fixture
def address(monkeypatch):
    """A port of ours that nothing answers on. MLflow may not wait to try it again."""
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("It is tried again."))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port, f"127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:hunter2@{}",
        "postgresql://me:hunter2@{}/runs",
        "postgresql+psycopg2://me@{}/runs?password=hunter2",
    ],
)
def test_a_server_that_is_down_is_named_at_once(store, address, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(address[1]))
    with pytest.raises(PlancastError, match=rf"(?s){address[1]}.*refused.*TRACKING_URI") as refusal:
        Tracker(store).check()
    assert "hunter2" not in str(refusal.value)


def test_a_silent_server_is_given_up_on(store, address, monkeypatch):
    address[0].listen()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{address[1]}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with pytest.raises(PlancastError, match="it does not answer"):
        Tracker(store).check()


def test_a_full_disk_leaves_no_half_made_store(tmp_path, full_disk):
    with (
        pytest.raises(PlancastError, match=r"(?s)mlflow\.db.*free space"),
        full_disk(50_000),
        Tracker(str(tmp_path / "mlflow.db")).opened(),
    ):
        pass
    assert [path.name for path in tmp_path.iterdir()] == [".draft.lock"]


@pytest.mark.parametrize("is_async", ["false", "true"])
def test_a_run_that_is_refused_in_part_has_failed(tmp_path, store, monkeypatch, is_async):
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", is_async)
    dataset = TrackedRun(
        {"path": store}, filepath=str(tmp_path / "run"), version=Version(None, "1")
    )
    dataset.will_be_made({"workload.name": "lahman"}, {})
    report = Report(is_async, "bow", {}, {"no>name": 1}, [], {}, lambda _: None)
    with pytest.raises(PlancastError, match="Cannot record runs"):
        dataset.save(report)
    assert not any(tmp_path.rglob("manifest.json"))
    with dataset.tracker.opened() as (client, experiment):
        (found,) = client.search_runs([experiment], f"run_name = '{is_async} bow, lahman'")
    assert found.info.status == "FAILED"


def note(store, text):
    with Tracker(str(store)).opened() as (client, experiment):
        client.log_text(client.create_run(experiment).info.run_id, text, "note.txt")
        return client


def test_a_copied_store_keeps_its_runs_and_writes_nothing_to_the_original(tmp_path, store):
    note(store, "old")
    copy = shutil.copytree(Path(store).parent, tmp_path / "50% [moved]?")
    client = note(copy / "mlflow.db", "new")
    assert {path.read_text() for path in copy.rglob("note.txt")} == {"old", "new"}
    assert len([*Path(store).parent.rglob("note.txt")]) == 1
    (old,) = client.search_experiments(filter_string="name LIKE '%with files at%'")
    assert client.search_runs([old.experiment_id])


def test_the_store_may_be_in_postgresql(tmp_path, database, monkeypatch):
    database.run("CREATE DATABASE runs")
    uri = "postgresql://{user}:hunter2@/runs?host={host}".format(**parse_dsn(database.dsn))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    path, version = str(tmp_path / "mlflow.db"), Version(None, "1")
    dataset = TrackedRun({"path": path}, filepath=str(tmp_path / "run"), version=version)
    dataset.will_be_made({"workload.name": "lahman"}, {})
    dataset.tracker.check()
    dataset.save(Report("task", "bow", {}, {"score": 0.5}, [], {"a.txt": b""}, lambda _: None))
    with dataset.tracker.opened() as (client, _):
        assert client.get_run(dataset.load()["run_id"]).data.metrics == {"score": 0.5}
    files = [each for each in tmp_path.rglob("*") if each.is_file()]
    assert {each.name for each in files} == {"a.txt", "run", "manifest.json"}
    assert not any(b"hunter2" in each.read_bytes() for each in files)

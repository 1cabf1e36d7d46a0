"""A store that is out of reach, full, or holds what a dead process left."""

import shutil
import socket
import time
from pathlib import Path

import pytest
from kedro.io import Version

from plancast.errors import PlancastError
from plancast.runtime import mlflow_store as tracking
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
        "postgresql+psycopg2://me:hunter2@{}/runs",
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
    monkeypatch.setitem(tracking._CHECKING, "MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with pytest.raises(PlancastError, match="it does not answer"):
        Tracker(store).check()


def test_a_full_disk_leaves_no_half_made_store(tmp_path, full_disk):
    with (
        pytest.raises(PlancastError, match=r"(?s)mlflow\.db.*free space"),
        full_disk(50_000),
        Tracker(str(tmp_path / "mlflow.db")).run("never"),
    ):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["mlflow.db.lock"]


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
    with dataset.tracker.run("next") as (client, run):
        (found,) = client.search_runs([run.experiment_id], f"run_name = '{is_async} bow'")
    assert found.info.status == "FAILED"


def test_a_store_that_has_moved_keeps_its_files_beside_it(tmp_path, store):
    with Tracker(store).run("before") as (client, before):
        client.log_text(before.run_id, "kept", "note.txt")
    moved = shutil.copytree(Path(store).parent, tmp_path / "50% [moved]?")
    with Tracker(str(moved / "mlflow.db")).run("after") as (client, after):
        client.log_text(after.run_id, "new", "note.txt")
        assert client.get_run(before.run_id).info.artifact_uri.startswith(moved.as_uri())
    assert {path.read_text() for path in moved.rglob("note.txt")} == {"kept", "new"}
    assert len([*Path(store).parent.rglob("note.txt")]) == 1


def test_only_our_own_abandoned_runs_are_ended(store):
    with Tracker(store).run("first") as (client, first):
        ours = client.get_run(first.run_id).data.tags
    runs = [
        client.create_run(first.experiment_id, started, tags).info.run_id
        for started, tags in ((1, ours), (None, ours), (1, {}))
    ]
    with Tracker(store).run("next"):
        assert [client.get_run(run).info.status for run in runs] == ["KILLED", "RUNNING", "RUNNING"]
    assert client.get_run(first.run_id).info.status == "FINISHED"

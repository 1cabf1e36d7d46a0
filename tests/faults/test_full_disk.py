"""Each kind of save, with a limit on the size of files in place of a full disk."""

import errno
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from kedro.io import Version

from plancast.advice.pinning import Advice
from plancast.advice.stored import Entry
from plancast.cli import cli
from plancast.errors import PlancastError
from plancast.failures import explained
from plancast.models.graph.model import GraphModel, Metadata
from plancast.models.graph.ranking import Calibration
from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import ServerError
from plancast.postgres.statistics import read_catalog
from plancast.prediction.folder import load_model, save_model
from plancast.runtime.stored import Stored as Dataset
from plancast.tuning.export import export
from plancast.tuning.journal import FILE, Trial, open_journal
from plancast.tuning.outcomes import Outcome, Tuned


@pytest.fixture
def catalog(database):
    return read_catalog(database.dsn)


def model(size):
    return GraphModel(Metadata({}, Calibration(), []), bytes(size), [np.zeros(1)])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_dataset_explains_itself_even_from_a_worker(tmp_path, full_disk):
    def save(version):
        folder = {"type": "plancast.runtime.formats.Folder", "holds": ""}
        Dataset(str(tmp_path / "model"), Version(None, version), folder).save(model(5000))

    save("1")
    before = contents(tmp_path)
    with pytest.raises(PlancastError) as refusal, full_disk(1000):
        save("2")
    with pytest.raises(PlancastError, match=r"Cannot save .*model/2: File too large"), explained():
        raise pickle.loads(pickle.dumps(refusal.value))
    assert contents(tmp_path) == before


@pytest.mark.parametrize("room", [0, 100, 3000])
def test_the_earlier_model_stays(tmp_path, catalog, full_disk, room):
    save_model(tmp_path, model(1), catalog)
    before = contents(tmp_path)
    with pytest.raises(PlancastError, match=f"model in {tmp_path}.*free space"), full_disk(room):
        save_model(tmp_path, model(2), catalog)
    assert contents(tmp_path) == before


def test_the_earlier_model_serves_until_the_new_one_is_in_place(tmp_path, catalog, monkeypatch):
    def rename(path, target):
        if path.name == ".draft":
            raise KeyboardInterrupt
        os.replace(path, target)  # noqa: PTH105

    save_model(tmp_path, model(1), catalog)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename)
        save_model(tmp_path, model(2), catalog)
    assert len(load_model(tmp_path)[0].exported) == 1
    save_model(tmp_path, model(3), catalog)
    assert len(load_model(tmp_path)[0].exported) == 3
    assert [each.name for each in tmp_path.iterdir() if each.is_dir()] == ["predictor"]


def test_the_journal_keeps_each_whole_line(tmp_path, catalog, full_disk):
    def trial(number):
        return Trial("target", "SELECT 1", {}, str(number), 1.0, True)

    with open_journal(tmp_path, catalog) as journal:
        journal.add(trial(0))
    with (
        pytest.raises(PlancastError, match=f"{FILE}.*free space"),
        full_disk((tmp_path / FILE).stat().st_size + 20),
        open_journal(tmp_path, catalog) as journal,
    ):
        journal.add(trial(1))
    with open_journal(tmp_path, catalog) as journal:
        journal.add(trial(2))
    with open_journal(tmp_path, catalog) as journal:
        assert [each.signature for each in journal.trials["target"]] == ["0", "2"]


def test_advice_is_replaced_whole_or_not_at_all(tmp_path, catalog, full_disk):
    def tuned(*queries):
        plan = {"Node Type": "Result", "Total Cost": 1, "Plan Rows": 1}
        times = {"default_ms": 2.0, "advised_ms": 1.0, "plan": plan, "default_plan": plan}
        entries = [Entry(sql, advice=Advice(sql, {}, ""), **times) for sql in queries]
        return Tuned(list(map(Outcome, entries)), 1.0, 0.0, catalog.server_version)

    export(tmp_path, tuned("SELECT 1", "SELECT 2"), catalog)
    before = contents(tmp_path)
    room = (tmp_path / "advice.jsonl").stat().st_size  # but none for the report
    with pytest.raises(PlancastError, match=f"{tmp_path}.*free space"), full_disk(room):
        export(tmp_path, tuned("SELECT 3"), catalog)
    assert contents(tmp_path) == before

    export(tmp_path, tuned("SELECT 3"), catalog)
    assert json.loads((tmp_path / "advice.jsonl").read_text())["query"] == "SELECT 3"
    assert [path.name for path in tmp_path.glob("sql/*")] == ["query_001.sql"]


def test_a_cluster_that_cannot_start_leaves_nothing(full_disk):
    with (
        pytest.raises(PlancastError, match=r"(?s)did not start.*free space") as refusal,
        full_disk(20_000),
        private_cluster(),
    ):
        pass
    folders = [word for word in str(refusal.value).split('"') if "/plancast-" in word]
    assert folders and not any(Path(each).exists() for each in folders)


def test_a_server_that_runs_short_is_not_said_to_lack_rights(database):
    with pytest.raises(ServerError, match="Check its free space"):
        database.run("SET temp_file_limit = 0; SET work_mem = 64; SELECT * FROM a, c ORDER BY k")


@pytest.mark.parametrize("under_kedro", [False, True])
def test_any_other_write_is_explained(tmp_path, monkeypatch, under_kedro):
    from kedro.framework.cli.utils import CommandCollection

    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device", "/some/cache")

    monkeypatch.setattr("plancast.runtime.project.create_project", fail)
    commands = CommandCollection(("Project", [cli])) if under_kedro else cli
    result = CliRunner().invoke(commands, ["init", str(tmp_path)])
    assert result.exit_code == 1 and "Cannot write /some/cache: No space left" in result.output

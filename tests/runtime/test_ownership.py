"""`init`, `package`, the catalog and MLflow's store leave other people's files as they are."""

import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import fsspec
import pytest
from click.testing import CliRunner
from fsspec.implementations.memory import MemoryFileSystem
from kedro.io import DatasetError, Version

from plancast.cli import cli
from plancast.errors import PlancastError
from plancast.runtime.ownership import refuse_foreign_store
from plancast.runtime.project import create_project
from plancast.runtime.stored import Stored

RELEASED = Path(__file__).parents[1] / "released"
JSON = {"type": "json.JSONDataset"}
NO_SERVER = "--dsn=host=/nowhere"


def plant(path, content=b"mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def store_with(path, experiment, runs=1):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE experiments AS SELECT ? AS name", [experiment])
        database.execute("CREATE TABLE runs AS SELECT 'a' AS run_uuid LIMIT ?", [runs])
    return path


def train(folder):
    command = [Path(sys.executable).with_name("plancast"), "train", NO_SERVER, "--out=."]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    "name",
    [
        *("pyproject.toml", ".gitignore", "conf/base/catalog.yml", "notebooks/one_query.ipynb"),
        *("data", "conf/local", "notebooks"),
    ],
)
def test_init_names_a_file_in_its_way_and_writes_nothing(tmp_path, name):
    mine, before = plant(tmp_path / name), contents(tmp_path)
    result = CliRunner().invoke(cli, ["init", str(tmp_path)])
    assert result.exit_code == 1 and f"{mine} " in result.output
    assert contents(tmp_path) == before


def test_init_writes_through_no_link_and_completes_its_own_project(tmp_path):
    (link := tmp_path / ".telemetry").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(PlancastError, match=r"\.telemetry would be replaced"):
        create_project(tmp_path)
    link.unlink()
    plant(tmp_path / "notebooks/mine.ipynb")
    create_project(tmp_path)
    ignored = tmp_path / ".gitignore"
    ignored.write_text(ignored.read_text().replace("/.draft*", "/mine"))
    whole = contents(tmp_path)
    shutil.rmtree(tmp_path / "conf")
    create_project(tmp_path)
    assert contents(tmp_path) == whole and whole[tmp_path / "notebooks/mine.ipynb"] == b"mine"


def test_package_replaces_only_an_archive_of_its_own(tmp_path, monkeypatch):
    def is_refused():
        before = contents(tmp_path)
        result = CliRunner().invoke(cli, ["package"])
        return f"{path} would be replaced" in result.output and contents(tmp_path) == before

    create_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    path = plant(tmp_path / "dist/conf-plancast.tar.gz")
    assert is_refused()
    with tarfile.open(path, "w:gz") as backup:
        backup.add("conf")
    assert is_refused()
    plant(path, (RELEASED / path.name).read_bytes())
    for _ in range(2):
        assert CliRunner().invoke(cli, ["package"]).exit_code == 0
    with tarfile.open(path) as archive:
        assert "conf/base/catalog_models.yml" in archive.getnames()


@pytest.mark.parametrize("name", ["mlflow.db", "data/06_models"])
def test_train_names_a_file_in_its_way_before_it_connects(tmp_path, name):
    mine, before = plant(tmp_path / name), contents(tmp_path)
    assert f"{mine} " in train(tmp_path) and contents(tmp_path) == before


def test_train_leaves_another_kedro_project_alone(tmp_path):
    plant(tmp_path / "pyproject.toml", b'[tool.kedro]\npackage_name = "other"\n')
    for name in (
        ".viz/stats.json",
        ".viz/kedro_pipeline_events.json",
        "data/02_intermediate/tables/a",
    ):
        plant(tmp_path / name)
    before = contents(tmp_path)
    assert "/nowhere" in train(tmp_path) and before.items() < contents(tmp_path).items()


def test_whose_store_it_is(tmp_path):
    refuse_foreign_store(store_with(tmp_path / "ours?.db", "plancast"), in_project=False)
    refuse_foreign_store(store_with(tmp_path / "unused.db", "Default", runs=0), in_project=False)
    refuse_foreign_store(theirs := store_with(tmp_path / "theirs.db", "Default"), in_project=True)
    with pytest.raises(PlancastError, match=r"theirs\.db"):
        refuse_foreign_store(theirs, in_project=False)
    with closing(sqlite3.connect(other := tmp_path / "lab.db")) as database:
        database.execute("CREATE TABLE experiments (name)")
    with pytest.raises(PlancastError, match=r"lab\.db"):
        refuse_foreign_store(other, in_project=True)
    plant(tmp_path / "mlruns")
    with pytest.raises(PlancastError, match="mlruns is in the way"):
        refuse_foreign_store(tmp_path / "new.db", in_project=True)


def test_a_save_neither_enters_nor_removes_a_folder_that_is_there(tmp_path):
    plant(tmp_path / "s/1/notes.txt")
    before = contents(tmp_path)
    with pytest.raises(DatasetError, match="s/1 is already there"):
        Stored(str(tmp_path / "s"), Version(None, "1"), JSON).save(object())
    assert contents(tmp_path) == before


class Buckets(MemoryFileSystem):
    """As on S3, a path starts with its bucket, and making a folder makes the bucket."""

    protocol, root_marker = "buckets", ""
    store, pseudo_dirs = {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("buckets://").strip("/")


def test_a_missing_bucket_is_an_error_and_is_not_made():
    fsspec.register_implementation("buckets", Buckets, clobber=True)
    Buckets().mkdir("study")
    with pytest.raises(PlancastError, match="no bucket `stdy`"):
        Stored("buckets://stdy/data/s", Version(None, "1"), JSON).files.check()
    dataset = Stored("buckets://study/data/s", Version(None, "1"), JSON)
    dataset.files.check()
    dataset.save([1])
    assert dataset.load() == [1] and not Buckets().exists("stdy")

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pyarrow as pa
import pytest

from plancast.errors import PlancastError
from plancast.postgres.explain import explain_queries
from plancast.postgres.load import load_tables
from plancast.postgres.statistics import read_catalog
from plancast.workloads import cosql
from plancast.workloads.cosql import read_cosql
from plancast.workloads.tables import KeyReference, Keys

DIRTY = """
PRAGMA journal_mode = wal;
CREATE TABLE Keepers (Id INTEGER PRIMARY KEY AUTOINCREMENT, Name TEXT UNIQUE, Wage REAL NOT NULL);
INSERT INTO Keepers VALUES (1, CAST(x'4ae900' AS TEXT), ''), (2, 'Bo', 2.5), (3, 'Cy', 'n/a');
CREATE TABLE "Order" (
    Code INT PRIMARY KEY, Keeper INT REFERENCES KEEPERS, Label TEXT REFERENCES Keepers (id),
    Gone INT REFERENCES Nowhere (id), Wage REAL REFERENCES Keepers (Wage), Size INT, Day DATETIME
);
INSERT INTO "Order" VALUES
    (1, 9, '1', 1, 1, 'big', '2020-01-02'), ('', 1, '2', 5000000000, 1, 'small', NULL);
CREATE INDEX by_size ON "Order" (Size, Keeper);
CREATE INDEX by_expression ON "Order" (lower(Label));
CREATE TABLE Twins (Name TEXT PRIMARY KEY, Amount DECIMAL(5, 2));
INSERT INTO Twins (Name) VALUES (CAST(x'e8' AS TEXT)), (CAST(x'e9' AS TEXT));
"""


def dialogue(database, *queries):
    turns = [{"utterance": "?", "query": query} for query in queries]
    return {"database_id": database, "interaction": turns, "final": {"query": "SELECT 'goal'"}}


@pytest.fixture
def release(tmp_path):
    root = tmp_path / "cosql_dataset"
    (root / "database" / "Zoo").mkdir(parents=True)
    with closing(sqlite3.connect(root / "database" / "Zoo" / "Zoo.sqlite")) as connection:
        connection.executescript(DIRTY)
    parts = {
        "train": [dialogue("Zoo", 'SELECT * FROM "Order" WHERE size = "big"', "SELECT FROM (")],
        "dev": [dialogue("absent", "SELECT 1"), dialogue("Zoo", "SELECT count ( * ) FROM Twins")],
    }
    (root / "sql_state_tracking").mkdir()
    for part, dialogues in parts.items():
        (root / "sql_state_tracking" / f"cosql_{part}.json").write_text(json.dumps(dialogues))
    return root


def zipped(release):
    return shutil.make_archive(str(release), "zip", release.parent, release.name)


def test_turns_are_read_loaded_and_planned(release, server):
    tables, queries = read_cosql(release)
    catalog = read_catalog(server, load_tables(server, tables))
    plans, rejects = explain_queries(server, catalog, queries, 10)
    assert plans.query_id.tolist() == ["train-0000-00", "dev-0001-00"]
    assert rejects.reason.tolist() == ["syntax error", "the database is missing: absent"]


def test_dirty_rows_get_the_types_and_keys_that_they_have(release):
    keepers, order, twins = read_cosql(release)[0].databases["Zoo"]
    assert keepers.rows.to_pydict() == {
        "id": [1, 2, 3],
        "name": ["J\ufffd\ufffd", "Bo", "Cy"],
        "wage": [None, 2.5, None],
    }
    assert keepers.keys == Keys(("id",), unique=(("name",),))
    types = dict(zip(order.rows.schema.names, order.rows.schema.types, strict=True))
    assert [types[name] for name in ("code", "gone", "size", "day")] == [
        pa.int32(),
        pa.int64(),
        pa.string(),
        pa.string(),
    ]
    assert order.keys == Keys(
        unique=(("code",),),
        foreign=(KeyReference(("keeper",), "keepers", ("id",)),),
        indexes=(("size", "keeper"),),
    )
    assert twins.keys == Keys(indexes=(("name",),))


def test_the_zip_the_folder_and_its_parent_are_the_same(release):
    tables, queries = read_cosql(release)
    train = release / "sql_state_tracking" / "cosql_train.json"
    train.write_text(train.read_text(), encoding="utf-8-sig")
    for path in (zipped(release), release.parent):
        other_tables, other_queries = read_cosql(path)
        assert other_tables.fingerprint == tables.fingerprint
        assert other_queries.equals(queries)


@pytest.mark.parametrize("name", ["../out.txt", "/out.txt", "a\\..\\..\\out.txt", "C:/out.txt"])
def test_a_zip_with_a_path_that_escapes_is_refused(release, name):
    path = zipped(release)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(name, "")
    with pytest.raises(PlancastError, match="escapes"):
        read_cosql(path)


def test_a_file_past_the_limit_is_refused(release, monkeypatch):
    monkeypatch.setattr(cosql, "MAX_FILE_BYTES", 2000)
    with pytest.raises(PlancastError, match=r"Zoo.sqlite is larger"):
        read_cosql(zipped(release))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("database/Zoo/Zoo.sqlite", b"not a database, though long enough", "Zoo.sqlite"),
        ("database/Zoo/Zoo.sqlite", None, "no database"),
        ("sql_state_tracking/cosql_dev.json", b'[{"database_id": 1}]', "cosql_dev.json is not"),
        ("sql_state_tracking/cosql_dev.json", None, "has no sql_state_tracking/cosql_dev.json"),
    ],
)
def test_a_damaged_release_names_the_file(release, name, content, message):
    (release / name).unlink()
    if content:
        (release / name).write_bytes(content)
    with pytest.raises(PlancastError, match=message):
        read_cosql(release)


def test_a_missing_or_unfinished_download_says_where_to_get_it(tmp_path):
    (tmp_path / "half.zip").write_bytes(b"PK\3\4")
    for name in ("absent", "half.zip"):
        with pytest.raises(PlancastError, match=r"yale-lily\.github\.io/cosql"):
            read_cosql(tmp_path / name)

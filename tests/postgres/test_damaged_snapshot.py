"""A lock, or a value that cannot be decoded, costs the snapshot only what it touches."""

import pytest
from msgspec import structs
from psycopg2.extensions import make_dsn

from plancast.postgres import statistics
from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog

SCHEMA = """
CREATE TABLE busy (id int PRIMARY KEY, word text CHECK (word <> '')) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF busy DEFAULT;
INSERT INTO busy SELECT n, 'w' FROM generate_series(1, 300) n;
CREATE INDEX lowered ON part (lower(word)); CREATE INDEX few ON part (word) WHERE id < 5;
CREATE STATISTICS pairs ON id, lower(word) FROM part;
CREATE VIEW seen AS TABLE part;
CREATE FUNCTION counted() RETURNS bigint RETURN (SELECT count(*) FROM part);
CREATE TABLE calm AS SELECT 1 AS id; CREATE INDEX ON calm ((id + 1));
CREATE POLICY own ON calm USING (id IN (SELECT id FROM part));
ANALYZE busy, calm
"""


@pytest.fixture(scope="module")
def database(database_with):
    return database_with(SCHEMA)


@pytest.mark.parametrize("lock", ["LOCK busy", "REINDEX INDEX few", "LOCK part -- too late to see"])
def test_a_locked_table_is_read_from_the_catalog_alone(database, lock, monkeypatch):
    whole, warnings = read_catalog(database.dsn), []
    if "too late" in lock:
        looks = [statistics.locked_relations, lambda *_: {}]
        monkeypatch.setattr(statistics, "locked_relations", lambda *given: looks.pop()(*given))
    with writable(database.dsn) as other:
        other.cursor().execute(lock)
        hurried = make_dsn(database.dsn, options="-c lock_timeout=20")
        catalog = read_catalog(hurried, None, warnings.append)
    part = whole.find("part")
    plain = tuple(each for each in part.indexes if each.primary)
    assert catalog.find("part") == structs.replace(part, indexes=plain)
    assert catalog.find("busy") == whole.find("busy") and catalog.find("busy").rows == 300
    assert catalog.find("calm") == whole.find("calm")
    assert catalog.find("seen") is None and catalog.digest != whole.digest
    assert ["public.part, public.seen" in each for each in warnings] == [True]


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "WIN1252"])
def test_an_undecodable_value_costs_only_its_column_s_values(server, at, encoding):
    at(server).run(f"CREATE DATABASE {encoding} TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
    database, warnings = at(make_dsn(server, dbname=encoding.lower())), []
    database.run(
        "CREATE TABLE old AS SELECT 7 AS id, chr(129) AS word FROM generate_series(1, 9);"
        "CREATE TABLE new AS SELECT 'fine' AS word FROM generate_series(1, 9);"
        "CREATE STATISTICS pairs ON id, word FROM old; ANALYZE old, new"
    )
    catalog = read_catalog(database.dsn, None, warnings.append)
    values = [each.statistics.common_values for table in catalog.tables for each in table.columns]
    assert values == [("fine",), ("7",), ()]
    assert catalog.find("old").column["word"].statistics.width == 2
    assert ["in public.old.word." in each for each in warnings] == [True]

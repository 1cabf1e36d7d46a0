"""Stored plans are reused while the snapshot is the same, so it must show every change."""

from psycopg2.extensions import make_dsn

from plancast.postgres.statistics import read_catalog

SCHEMA = """
CREATE TABLE t WITH (autovacuum_enabled = off) AS
    SELECT n AS id, n % 10 AS a, n % 10 AS b, 'x'::varchar(9) AS name FROM generate_series(1, 99) n;
CREATE INDEX i ON t (a) WHERE b > 1;
CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
ANALYZE t
"""
CHANGES = [
    "UPDATE t SET b = 1; ANALYZE t",
    "ALTER TABLE t ADD c int",
    "DROP INDEX i; CREATE INDEX i ON t (a) WHERE b > 2",
    "DROP INDEX i; CREATE INDEX i ON t (a DESC) WHERE b > 2",
    "CREATE STATISTICS s ON a, b FROM t",
    "ANALYZE t",
    "ALTER TABLE t ADD CHECK (a < 10)",
    "ALTER TABLE t SET (parallel_workers = 2)",
    "ALTER TABLE t ALTER name TYPE varchar(99); ANALYZE t",
    "CREATE POLICY p ON t USING (a = 1)",
    "ALTER POLICY p ON t USING (a = 2)",
    "CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1 + 1",
    "ALTER FUNCTION f COST 9999",
]


def test_each_change_that_can_move_a_plan_changes_the_snapshot(database_with):
    database = database_with(SCHEMA)
    before = read_catalog(database.dsn)
    assert read_catalog(database.dsn) == before
    for change in CHANGES:
        database.run(change)
        assert before != (before := read_catalog(database.dsn)), change
    assert read_catalog(make_dsn(database.dsn, options="-c random_page_cost=2")) != before


def test_a_reader_sees_new_extended_statistics_and_rights_to_a_column(database_with):
    database = database_with(
        "CREATE TABLE t AS SELECT 1 AS a, 2 AS b; ANALYZE t; CREATE STATISTICS s ON a, b FROM t;"
        "CREATE TABLE u (a int); CREATE ROLE digest_reader LOGIN; GRANT SELECT ON t TO PUBLIC"
    )
    dsn = make_dsn(database.dsn, user="digest_reader")
    before = read_catalog(dsn)
    for change in ("ANALYZE t", "GRANT SELECT (a) ON u TO digest_reader"):
        database.run(change)
        assert before != (before := read_catalog(dsn)), change


def test_equal_databases_have_equal_digests(database_with):
    assert len({read_catalog(database_with(SCHEMA).dsn).digest for _ in range(2)}) == 1

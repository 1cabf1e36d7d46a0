import msgspec
import pytest
from psycopg2.extensions import make_dsn

from plancast.postgres.drift import find_drift
from plancast.postgres.statistics import read_catalog
from plancast.sql.catalog import Catalog, ForeignKey

SCHEMA = """
CREATE SCHEMA app;
CREATE DOMAIN code AS varchar(9);
CREATE DOMAIN short_code AS code;
CREATE TABLE app.people (
    id int PRIMARY KEY, dropped int, name short_code NOT NULL, born timestamptz, tags text[],
    badge int UNIQUE DEFERRABLE
);
ALTER TABLE app.people DROP dropped;
INSERT INTO app.people
SELECT n, 'a,"' || n % 2, '2020-03-04 05:00+00', '{x,y}', n FROM generate_series(1, 1000) n;
CREATE INDEX mixed ON app.people (lower(name), born) INCLUDE (id) WHERE id > 5;
CREATE TABLE people (id int);

CREATE TABLE events (id int PRIMARY KEY, person int REFERENCES app.people) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (500);
CREATE TABLE late PARTITION OF events DEFAULT PARTITION BY HASH (id);
CREATE TABLE late_all PARTITION OF late FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO events SELECT n, n FROM generate_series(1, 1000) n;
CREATE TABLE notes (event int REFERENCES events);

CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1);
CREATE TABLE guarded AS SELECT 'secret' AS word FROM generate_series(1, 9);
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE TABLE grown (n int);
CREATE VIEW named AS SELECT id FROM app.people;
CREATE MATERIALIZED VIEW kept AS SELECT 1 AS one;
CREATE FUNCTION dice() RETURNS SETOF int LANGUAGE sql AS 'SELECT 4';
INSERT INTO grown SELECT generate_series(1, 2260);
ANALYZE app.people, events, parent, child, guarded, grown;
INSERT INTO grown SELECT generate_series(1, 2260);
CREATE TABLE fresh AS SELECT 1 AS n;

CREATE ROLE reader LOGIN;
GRANT USAGE ON SCHEMA app TO reader;
GRANT SELECT ON app.people, guarded, named TO reader;
ALTER ROLE reader SET search_path = app, absent, public;
ALTER ROLE reader SET random_page_cost = 1.1;
ALTER ROLE reader SET DateStyle = German;
ALTER ROLE reader SET TimeZone = 'Asia/Tokyo';
"""


@pytest.fixture(scope="module")
def database(database_with):
    return database_with(SCHEMA)


@pytest.fixture(scope="module")
def catalog(database):
    return read_catalog(database.dsn, None)


def test_columns_and_their_statistics(catalog):
    people = catalog.find("people", "app")
    assert [(column.name, column.type, column.not_null) for column in people.columns] == [
        ("id", "int4", True),
        ("name", "varchar", True),
        ("born", "timestamptz", False),
        ("tags", "_text", False),
        ("badge", "int4", False),
    ]
    name = people.column["name"].statistics
    assert (name.common_values, name.common_frequencies) == (('a,"0', 'a,"1'), (0.5, 0.5))
    assert people.column["tags"].statistics.common_values == ("{x,y}",)
    assert people.column["id"].statistics.histogram[-1] == "1000"


def test_indexes(catalog):
    indexes = {index.name: index for index in catalog.find("people", "app").indexes}
    mixed = indexes["mixed"]
    assert (mixed.columns, mixed.included, mixed.partial) == ((None, "born"), ("id",), True)
    assert indexes["people_pkey"].primary and indexes["people_pkey"].unique
    assert not indexes["people_badge_key"].unique


def test_rows_follow_the_present_size_as_the_planner_does(database, catalog):
    [([explained],)] = database.run("EXPLAIN (FORMAT JSON) SELECT * FROM grown")
    assert catalog.find("grown").rows == explained["Plan"]["Plan Rows"] == 4520


def test_a_table_never_analyzed(catalog):
    fresh = catalog.find("fresh")
    assert (fresh.rows, fresh.pages, fresh.columns[0].statistics) == (-1, 1, None)


def test_a_partitioned_table_adds_up_its_leaves(catalog):
    events, leaves = catalog.find("events"), [catalog.find("early"), catalog.find("late_all")]
    assert (events.kind, events.children, events.rows) == (
        "partitioned",
        ("early", "late_all"),
        1000,
    )
    assert events.pages == sum(leaf.pages for leaf in leaves)
    assert events.indexes[0].pages == sum(leaf.indexes[0].pages for leaf in leaves)
    assert events.foreign_keys == (ForeignKey(("person",), "app", "people", ("id",), True),)
    assert [key.table for key in catalog.find("notes").foreign_keys] == ["events"]


def test_inheritance_voids_a_key(catalog):
    parent = catalog.find("parent")
    assert (parent.rows, parent.children, parent.indexes[0].unique) == (2, ("child",), False)
    assert parent.columns[0].statistics.common_values == ("1",)


def test_views_and_functions(catalog):
    assert catalog.find("named").definition.endswith("FROM app.people")
    assert catalog.find("kept").kind == "materialized"
    dice = catalog.functions["dice"]
    assert dice.volatile and dice.returns_set and dice.user_defined
    assert catalog.functions["sum"].aggregate and not catalog.functions["lower"].volatile


def test_a_role_with_select_rights_sees_its_own_settings(database):
    catalog = read_catalog(make_dsn(database.dsn, user="reader"), None)
    assert catalog.search_path == ("app", "public")
    assert catalog.settings["random_page_cost"] == "1.1"
    assert catalog.settings["lc_collate"] == "C"
    assert {"enable_hashjoin", "work_mem", "join_collapse_limit", "geqo"} <= set(catalog.settings)
    born = catalog.find("people").column["born"].statistics
    assert born.common_values == ("2020-03-04 05:00:00+00",)
    assert catalog.find("guarded").row_security
    assert catalog.find("guarded").columns[0].statistics is None
    assert catalog.find("named").readable and not catalog.find("grown").readable


def test_values_whose_arrays_are_not_divided_by_commas_are_left_out(database_with):
    database = database_with(
        """
        CREATE TYPE shape;
        CREATE FUNCTION shape_in(cstring) RETURNS shape LANGUAGE internal STRICT AS 'int4in';
        CREATE FUNCTION shape_out(shape) RETURNS cstring LANGUAGE internal STRICT AS 'int4out';
        CREATE TYPE shape (INPUT = shape_in, OUTPUT = shape_out, LIKE = int, DELIMITER = ':');
        CREATE CAST (shape AS int) WITHOUT FUNCTION AS IMPLICIT;
        CREATE TABLE t AS SELECT (n % 5)::text::shape AS area FROM generate_series(1, 500) n;
        ANALYZE t
        """
    )
    catalog = read_catalog(database.dsn)
    statistics = catalog.find("t").column["area"].statistics
    assert (statistics.distinct, statistics.common_values) == (5, ())
    assert find_drift(catalog, catalog) == []


def test_the_catalog_survives_json(catalog):
    assert msgspec.json.decode(msgspec.json.encode(catalog), type=Catalog) == catalog


def test_drift_names_each_change_and_no_value(database_with):
    database = database_with(
        """
        CREATE TABLE a AS SELECT n, 'secret' AS word, n AS m FROM generate_series(1, 500) n;
        CREATE TABLE b AS SELECT generate_series(1, 500) AS n;
        CREATE TABLE c ();
        CREATE INDEX first ON a (n); CREATE INDEX ON b (n); ANALYZE a, b
        """
    )
    stored = read_catalog(database.dsn, None)
    database.run("ALTER INDEX first RENAME TO second; INSERT INTO b VALUES (0); ANALYZE a, b")
    assert find_drift(stored, read_catalog(database.dsn, None)) == []

    database.run(
        """
        UPDATE a SET word = 'hidden', m = NULL; ALTER TABLE a ALTER n TYPE bigint, ADD extra int;
        INSERT INTO b SELECT generate_series(1, 999); DROP INDEX b_n_idx;
        ALTER TABLE c RENAME TO d; ANALYZE a, b
        """
    )
    fresh = read_catalog(make_dsn(database.dsn, options="-c work_mem=64"), None)
    assert find_drift(stored, fresh) == [
        "setting work_mem was 4096, and is now 64",
        "table public.c is gone",
        "table public.d is new",
        "table public.a: column extra is new",
        "table public.a: column n was int4, and is now int8",
        "table public.a: column word has other common values",
        "table public.a: column m was 0% null, and is now 100%",
        "table public.a: column m had 500 distinct values, and now has 0",
        "table public.b: index btree on (n) is gone",
        "table public.b: it had 500 rows, and now has 1,500",
    ]


def test_drift_of_the_server():
    stored = Catalog((), {"live": ("public",)}, 150_004)
    assert find_drift(stored, Catalog((), {"copy": ("public",)}, 150_009)) == []
    assert find_drift(stored, Catalog((), {"live": ("app", "public")}, 180_000)) == [
        "PostgreSQL was version 15, and is now 18",
        "search_path was public, and is now app, public",
    ]

"""Near misses that need more than the harness's schema has."""

import pytest

from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog
from plancast.rewrites.drop_distinct import drop_distinct
from plancast.rewrites.fewer_group_keys import fewer_group_keys
from plancast.rewrites.remove_join import remove_join
from plancast.rewrites.rewrite import CannotRewrite, changed, changes_by
from plancast.rewrites.set_to_join import set_to_join
from plancast.rewrites.skip_scan import skip_scan
from plancast.sql.binder import bind
from plancast.sql.properties import Facts

SCHEMA = """
CREATE TABLE base (id int PRIMARY KEY, flag "char", code varchar(3));
CREATE TABLE reading (at timestamp PRIMARY KEY, size int, code char(3), note text);
CREATE TABLE heir () INHERITS (base); CREATE INDEX ON heir (id);
CREATE TABLE term (id int4range, days daterange, PRIMARY KEY (id, days {overlaps}));
CREATE TABLE stay (id int4range, days daterange, FOREIGN KEY (id, {period} days) REFERENCES term)
"""


@pytest.fixture(scope="module")
def catalog(new_database):
    with writable(dsn := new_database("odd_schemas")) as connection:
        has = connection.server_version >= 18_00_00
        schema = SCHEMA.format(overlaps="WITHOUT OVERLAPS" * has, period="PERIOD" * has)
        connection.cursor().execute(schema)
        connection.commit()
    return read_catalog(dsn)


def changes(rule, sql, catalog):
    return [*changes_by(rule, Facts(bind(sql, catalog)))]


@pytest.mark.parametrize(("shown", "count"), [("min(code)", 1), ("min(flag)", 0), ("code", 0)])
def test_a_skip_scan_needs_the_aggregates_own_order_and_no_ungrouped_column(catalog, shown, count):
    assert len(changes(skip_scan, f"SELECT id, {shown} FROM heir GROUP BY id", catalog)) == count


def test_a_foreign_key_with_a_period_removes_no_join(catalog):
    found = changes(remove_join, "SELECT count(*) FROM stay NATURAL JOIN term", catalog)
    assert bool(found) == (catalog.server_version < 18_00_00)


@pytest.mark.parametrize(
    ("rule", "sql", "kind"),
    [
        # As the clocks go forward, two timestamps equal one timestamptz.
        (drop_distinct, "SELECT DISTINCT size FROM reading WHERE at = $1{}", "timestamp"),
        (set_to_join, "SELECT id FROM base EXCEPT SELECT size * $1{} FROM reading", "int"),
        (fewer_group_keys, "SELECT id, coalesce($1{}, id) FROM base GROUP BY 1, 2", "int"),
    ],
)
def test_a_placeholder_with_no_cast_may_be_sent_any_type(catalog, rule, sql, kind):
    assert changes(rule, sql.format(f"::{kind}"), catalog)
    assert not changes(rule, sql.format(""), catalog)


def test_a_literal_keeps_its_type_in_a_set_operation(catalog):
    def without_distinct(other):
        sql = f"SELECT DISTINCT at, 'a ' FROM reading UNION SELECT at, {other} FROM reading"
        query = bind(sql, catalog)
        return changed(query, changes_by(drop_distinct, Facts(query))).root.left

    assert without_distinct("note").distinct is None
    with pytest.raises(CannotRewrite, match="would change its type"):
        without_distinct("code")  # 'a ' would become a char(3), and equal 'a'.


def test_no_placeholder_is_lost(catalog):
    query = bind("SELECT DISTINCT base.id FROM base LEFT JOIN heir ON heir.id = $1", catalog)
    with pytest.raises(CannotRewrite, match="placeholder would be lost"):
        changed(query, changes_by(remove_join, Facts(query)))

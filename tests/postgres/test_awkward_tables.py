"""Partitions, views, policies and missing rights: the search against the server's own plans."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg2.extensions import make_dsn

from plancast.planner.blind_spots import blind_spot, statistics_warnings
from plancast.planner.candidates import CandidatePlan
from plancast.planner.planner import Planner
from plancast.plans.examples import encode_example
from plancast.plans.tree import read_plan
from plancast.postgres.connection import read_only
from plancast.postgres.explain import explain
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.printer import explainable
from plancast.vectorizers.graph import vectorize

# `orders` itself is not analyzed, as under autovacuum. Its partitions' names are out of order.
SCHEMA = """
SET TimeZone = 'Asia/Tokyo';
CREATE SCHEMA old;
CREATE TABLE clients AS SELECT n AS id, 'c' || n AS name FROM generate_series(1, 2000) n;
ALTER TABLE clients ADD PRIMARY KEY (id);
CREATE TABLE orders (day int, client int, total int) PARTITION BY RANGE (day);
CREATE TABLE old.z PARTITION OF orders FOR VALUES FROM (MINVALUE) TO (-5);
CREATE TABLE y PARTITION OF orders FOR VALUES FROM (-5) TO (100);
CREATE TABLE x PARTITION OF orders FOR VALUES FROM (100) TO (300);
INSERT INTO orders SELECT n / 50 - 100, n * 7 % 2000, n % 97 FROM generate_series(0, 19999) n;
CREATE INDEX ON orders (day);
CREATE INDEX ON old.z (client); CREATE INDEX ON y (client); CREATE INDEX ON x (client);

CREATE TABLE grid (a int, b int) PARTITION BY RANGE (a);
CREATE TABLE grid_low PARTITION OF grid FOR VALUES FROM (1) TO (3);
CREATE TABLE grid_top PARTITION OF grid FOR VALUES FROM (6) TO (8);
CREATE TABLE grid_rest PARTITION OF grid DEFAULT;
CREATE TABLE grid_mid PARTITION OF grid FOR VALUES FROM (3) TO (5) PARTITION BY LIST (b);
CREATE TABLE grid_odd PARTITION OF grid_mid FOR VALUES IN (5, 1, NULL);
CREATE TABLE grid_even PARTITION OF grid_mid FOR VALUES IN (2, 4);

CREATE TABLE visits (at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE january PARTITION OF visits FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE TABLE february PARTITION OF visits FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
CREATE TABLE items (id int) PARTITION BY HASH (id);
CREATE TABLE items_0 PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE items_1 PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO items SELECT generate_series(1, 3000);
CREATE INDEX ON items (id);

CREATE TABLE tickets AS TABLE clients;
ALTER TABLE tickets ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON tickets USING (id IN (SELECT id FROM clients WHERE name = current_user));
CREATE TABLE wages AS SELECT id, id % 9 AS grade, id AS amount FROM clients;
CREATE TABLE parent (id int); CREATE TABLE child () INHERITS (parent);
CREATE VIEW spent AS SELECT client, sum(total) FROM orders GROUP BY 1;
CREATE VIEW amounts AS SELECT amount FROM wages;
CREATE VIEW keys AS SELECT id FROM clients UNION ALL SELECT client FROM x;
CREATE FUNCTION named(text) RETURNS SETOF clients LANGUAGE sql STABLE
    AS 'SELECT * FROM clients WHERE name = $1';
ANALYZE clients, old.z, y, x, items, tickets, wages, parent;
CREATE TABLE fresh AS TABLE clients;

CREATE ROLE clerk LOGIN;
ALTER ROLE clerk SET TimeZone = 'Asia/Tokyo';
GRANT USAGE ON SCHEMA old TO clerk;
GRANT SELECT ON ALL TABLES IN SCHEMA public, old TO clerk;
REVOKE SELECT ON wages FROM clerk;
GRANT SELECT (id, grade) ON wages TO clerk;
"""


@pytest.fixture(scope="module")
def dsn(database_with):
    return make_dsn(database_with(SCHEMA).dsn, user="clerk")


@pytest.fixture(scope="module")
def catalog(dsn):
    return read_catalog(dsn)


@pytest.fixture(scope="module")
def plans(dsn, catalog):
    """Ours and the server's."""
    with read_only(dsn) as connection:

        def both(sql):
            query = bind(sql, catalog)
            ours = CandidatePlan(Planner(catalog).search(query).cheapest, {}).plan()
            return ours, read_plan(explain(connection, explainable(query), {}))

        yield both


def outline(plan):
    return [(node.type, node.parallel, node.table, node.alias) for node in plan.postorder()]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM orders WHERE total < 9",
        "SELECT * FROM orders o WHERE day = 7",
        "SELECT * FROM orders WHERE day >= -5 AND day < 300 AND client = 4",
        "SELECT * FROM orders WHERE day > 999",
        "SELECT * FROM ONLY orders",
        "SELECT * FROM orders ORDER BY day DESC LIMIT 3",
        "SELECT * FROM orders ORDER BY client LIMIT 3",
        "SELECT max(day) FROM orders",
        "SELECT * FROM clients c JOIN orders ON client = c.id WHERE name = 'c7'",
        "SELECT * FROM clients c JOIN orders ON day = c.id WHERE c.id = 150",
        "SELECT * FROM visits WHERE at >= '2024-01-01' AND at < '2024-02-01'",
        "SELECT * FROM spent WHERE client = 3",
        "SELECT * FROM keys WHERE id = 3",
        "SELECT * FROM fresh f JOIN clients USING (id) WHERE f.name = 'c1'",
        "SELECT id FROM wages WHERE grade = 3",
    ],
)
def test_the_plan_is_the_servers(plans, catalog, sql):
    ours, theirs = plans(sql)
    assert outline(ours) == outline(theirs)
    assert ours.cost == pytest.approx(theirs.cost, rel=0.05, abs=0.1)
    assert blind_spot(bind(sql, catalog)) is None


def test_a_hash_leaves_one_partition_which_is_not_named(plans):
    ours, theirs = plans("SELECT * FROM items WHERE id = 5")
    assert (ours.type, ours.alias) == (theirs.type, theirs.alias)
    assert (ours.table, ours.index) == ("items", "items_id_idx")


def test_small_partitions_are_read_in_parallel_together(dsn):
    cheap = make_dsn(dsn, options="-c parallel_setup_cost=10")
    catalog, sql = read_catalog(cheap), "SELECT count(*) FROM orders WHERE total > 5"
    ours = CandidatePlan(Planner(catalog).search(bind(sql, catalog)).cheapest, {}).plan()
    with read_only(cheap) as connection:
        assert outline(ours) == outline(read_plan(explain(connection, sql, {})))
    assert ("Append", True, None, None) in outline(ours)


def condition(column, test, one, other):
    return f"{column} {test.format(one, other)}"


FORMS = ["= {}", "<> {}", "< {}", "<= {}", "> {}", ">= {}", "IN ({}, {})", "IS NULL", "IS NOT NULL"]
VALUES = st.integers(0, 9)
CONDITIONS = st.builds(condition, st.sampled_from("ab"), st.sampled_from(FORMS), VALUES, VALUES)


@settings(max_examples=150)
@given(CONDITIONS, st.sampled_from(["AND", "OR"]), CONDITIONS)
def test_the_partitions_that_the_server_reads_are_read_in_its_order(plans, one, word, other):
    ours, theirs = (
        [node.table for node in plan.postorder() if node.table]
        for plan in plans(f"SELECT * FROM grid WHERE {one} {word} {other}")
    )
    assert [table for table in ours if table in theirs] == theirs
    # The server also sees that some pairs of conditions on one column contradict each other.
    assert ours == theirs or (word == "AND" and one[0] == other[0])


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT * FROM tickets", 'row-level security of "tickets"'),
        ("SELECT * FROM amounts WHERE amount = 3", 'statistics of "wages" are hidden; grant'),
        ("SELECT * FROM parent", 'inherit from "parent"'),
        ("SELECT * FROM named('c1')", "function named()"),
        ("SELECT * FROM visits WHERE at > now() - interval '1 day'", 'partitions of "visits"'),
    ],
)
def test_what_cannot_be_seen_is_named(catalog, sql, reason):
    assert reason in blind_spot(bind(sql, catalog))


SEEDS = [
    "SELECT max ( day ) FROM orders WHERE day BETWEEN 1 AND 150 OR NOT client IN ( 1 , NULL )",
    "SELECT * FROM grid JOIN keys ON id = a WHERE b <> 1e999 AND id > true ORDER BY a LIMIT $1",
    "SELECT * FROM visits LEFT JOIN items ON id = 'x' WHERE at < date '2024-01-09' + interval '1'",
    "SELECT pg_catalog.count ( * ) FROM spent , tickets WHERE name LIKE '%' AND client IS NULL",
]
WORDS = st.sampled_from(sorted({word for seed in SEEDS for word in seed.split()} | {""}))


@settings(max_examples=500)
@given(st.sampled_from(SEEDS), st.integers(0, 24), st.integers(0, 3), WORDS)
def test_a_damaged_query_gets_a_plan_or_a_query_error(catalog, seed, position, removed, word):
    words = seed.split()
    words[position : position + removed] = [word]
    try:
        query = bind(" ".join(words), catalog)
        plan = vectorize(Planner(catalog), query).candidates[0].plan()
    except QueryError:
        assert removed or word
    else:
        assert plan.to_dict()["Total Cost"] >= 0


def test_the_user_is_warned_of_what_spoils_plans(catalog):
    unanalyzed, guarded, unreadable = statistics_warnings(catalog)
    assert "public.fresh, public.orders. Run ANALYZE" in unanalyzed
    assert "on: public.tickets." in guarded and "on: public.wages." in unreadable


def labels(dsn, catalog, sql):
    with read_only(dsn) as connection:
        plan = explain(connection, explainable(bind(sql, catalog)), {})
    return encode_example(sql, json.dumps(plan), catalog, "operator_impl", False).target


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM tickets WHERE name = 'c1'", "seq_scan"),
        (
            "SELECT * FROM orders WHERE total = (SELECT sum(total) FROM orders WHERE day = 7)",
            "seq_scan index_scan",
        ),
        (
            "SELECT * FROM orders, spent WHERE day = 7 AND total = sum",
            "hash_join index_scan seq_scan",
        ),
    ],
)
def test_each_scan_is_credited_to_its_own_table(dsn, catalog, sql, expected):
    assert labels(dsn, catalog, sql) == expected


def test_a_plan_that_cannot_be_aligned_gives_no_labels(dsn, catalog):
    with pytest.raises(QueryError, match="cannot tell apart"):
        labels(dsn, catalog, "SELECT * FROM spent a JOIN spent b USING (sum)")

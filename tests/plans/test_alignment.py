import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.plans.alignment import NO_NODE, Alignment
from plancast.plans.examples import encode_example
from plancast.plans.operators import operators_of
from plancast.plans.render import render_tree
from plancast.plans.tree import read_plan
from plancast.postgres.connection import writable
from plancast.postgres.explain import explain_queries
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.printer import sql_of
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings

SCHEMA = """
CREATE SCHEMA aligned; SET search_path = aligned;
CREATE TABLE addresses AS
    SELECT i AS address_id, 'c' || i % 5 AS country FROM generate_series(1, 50) i;
CREATE TABLE students AS
    SELECT 'n' || i AS first_name, i % 50 AS permanent_address_id FROM generate_series(1, 200) i;
CREATE TABLE big AS
    SELECT i AS id, i % 500 AS k, i * 7919 % 20011 AS r FROM generate_series(1, 20000) i;
ALTER TABLE big ADD PRIMARY KEY (id); CREATE INDEX ON big (k); CREATE INDEX ON big (r);
CREATE TABLE parts (id int, v int) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (50);
CREATE TABLE parts_high PARTITION OF parts FOR VALUES FROM (50) TO (999);
INSERT INTO parts SELECT i, i FROM generate_series(1, 100) i;
CREATE VIEW homes AS SELECT * FROM students s JOIN addresses a ON permanent_address_id = address_id;
ANALYZE addresses, students, big, parts;
"""
THESIS = (
    "select t1.first_name from students as t1 join addresses as t2 on "
    "t1.permanent_address_id = t2.address_id where t2.country = 'haiti'"
)


def plan_of(dsn, catalog, sql):
    (database,) = catalog.databases
    row = {"query_id": "q", "database": database, "sql": sql, "weight": 1.0, "problem": None}
    plans, rejects = explain_queries(dsn, catalog, pd.DataFrame([row]), 10)
    assert list(rejects["reason"]) == []
    return plans["plan"][0]


@pytest.fixture(scope="module")
def small(server):
    with writable(server) as connection:
        connection.cursor().execute(SCHEMA)
        connection.commit()
    return server, read_catalog(server, {"small": ("aligned",)})


def example(database, sql, task, all_operators=False):
    return encode_example(sql, plan_of(*database, sql), database[1], task, all_operators)


def test_the_thesis_example(small):
    implementation = example(small, THESIS, "operator_impl")
    assert implementation.input == (
        "join students.permanent_address_id-addresses.address_id scan addresses.country"
    )
    assert implementation.target == "hash_join seq_scan"
    order = example(small, THESIS, "operator_order")
    assert order.input.split()[::2] == ["join_1", "scan_1"]
    assert order.target == "scan_1 join_1"
    assert example(small, THESIS, "full_plan").target == (
        "inner hash join students.permanent_address_id-addresses.address_id, "
        "seq scan students, hash, seq scan, table scan addresses.country"
    )
    raw = example(small, THESIS, "raw_plan").target
    assert raw.startswith('{"Node Type":"Hash Join","Join Type":"Inner","Hash Cond":')
    assert "Cost" not in raw


@pytest.mark.parametrize(
    ("sql", "labels"),
    [
        ("SELECT * FROM big WHERE id = 3", "index_scan"),
        ("SELECT * FROM big WHERE k = 3 OR r = 4", "bitmap_scan"),
        ("SELECT * FROM big ORDER BY id LIMIT 2", "index_scan index_order limit"),
        ("SELECT * FROM big ORDER BY r, k LIMIT 2", "index_scan incremental_sort limit"),
        ("SELECT DISTINCT country FROM addresses ORDER BY 1", "seq_scan hashed_distinct full_sort"),
        ("SELECT country, count(*) FROM addresses GROUP BY 1", "seq_scan hashed_aggregate"),
        (
            "SELECT count(DISTINCT address_id) FROM addresses GROUP BY country",
            "seq_scan sorted_aggregate",
        ),
        ("SELECT s.* FROM students s LEFT JOIN big ON id = permanent_address_id", NO_NODE),
        ("SELECT * FROM big WHERE id = 1 AND false", NO_NODE),
        ("SELECT * FROM parts WHERE v > 3", "seq_scan"),
        ("SELECT * FROM parts p JOIN addresses ON v = address_id", "hash_join"),
        ("SELECT * FROM homes s", f"{NO_NODE} hash_join"),
        (
            "SELECT * FROM addresses WHERE address_id NOT IN (SELECT k FROM big WHERE id = 7)",
            "subplan seq_scan index_scan",
        ),
        (
            "SELECT k FROM big t WHERE id = 1 UNION ALL SELECT k FROM big t UNION ALL "
            "SELECT k FROM big t WHERE k = 3 AND r > 0",
            "append append index_scan seq_scan bitmap_scan",
        ),
        (
            "SELECT count(*) FROM (SELECT country FROM addresses GROUP BY 1 LIMIT 2) g",
            f"{NO_NODE} plain_aggregate seq_scan hashed_aggregate limit",
        ),
        (
            "WITH w AS MATERIALIZED (SELECT * FROM students) "
            "SELECT * FROM w JOIN addresses ON permanent_address_id = address_id "
            "WHERE first_name > ''",
            "hash_join cte_scan seq_scan",
        ),
        (
            "SELECT country FROM addresses EXCEPT SELECT first_name FROM students",
            "hashed_setop seq_scan seq_scan",
        ),
    ],
)
def test_labels(small, sql, labels):
    assert example(small, sql, "operator_impl", all_operators=True).target == labels


def test_operators_without_a_node_come_last(small):
    sql = "SELECT 1 FROM addresses LEFT JOIN big ON id = address_id WHERE country > ''"
    assert example(small, sql, "operator_order").target == "scan_1 join_1"
    assert example(small, "SELECT * FROM big", "operator_order") is None


def test_a_plan_of_another_query_is_refused(small):
    with pytest.raises(QueryError, match="does not name"):
        encode_example(THESIS, plan_of(*small, "TABLE big"), small[1], "operator_impl", False)


def test_a_plan_survives_being_written_and_read(small):
    plan = read_plan(plan_of(*small, "SELECT (SELECT max(k) FROM big), * FROM homes"))
    assert render_tree(read_plan(plan.to_dict())) == render_tree(plan)
    assert "InitPlan: " in render_tree(plan)


def generated(catalog, seed):
    shape = {"min_tables": 1, "max_tables": 6, "size_decay": 0.8, "join_on_share": 0.5}
    return generate_queries(catalog, GeneratorSettings(count=1, advanced_share=0.7, **shape), seed)[
        "sql"
    ][0]


def readers(query, of):
    source = query.source(query.relations[of])
    blocks = list(query.blocks(source)) if source else []
    inside = [each for each, select in query.select_of.items() if select in blocks]
    return {of}.union(*(readers(query, each) for each in inside))


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_each_operator_aligns_to_a_node_that_holds_its_relations(lahman, seed):
    sql = generated(lahman[1], seed)
    query = bind(sql, lahman[1])
    alignment = Alignment(query, read_plan(plan_of(*lahman, sql)))
    scanned = alignment.holds[alignment.plan]
    for operator in operators_of(query, all_operators=False):
        node, label = alignment.place(operator)
        if node is None:
            assert label == NO_NODE and not scanned >= set(operator.relations)
            continue
        assert all(
            readers(query, relation) & alignment.holds[node] for relation in operator.relations
        )
        if operator.kind == "join":
            assert label in ("hash_join", "merge_join", "nested_loop", "subplan")
            assert not any(
                set(operator.relations) <= alignment.holds[each] for each in node.children
            )


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_renaming_aliases_changes_no_label(lahman, seed):
    sql = generated(lahman[1], seed)
    query = bind(sql, lahman[1])
    for i, relation in enumerate(reversed(query.relations)):
        relation.name = f"Ω_{i}"
    renamed = sql_of(query.with_root(query.root))
    assert "Ω_0" in renamed
    for task in ("operator_impl", "operator_order", "full_plan"):
        assert example(lahman, renamed, task, True) == example(lahman, sql, task, True)

import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec import structs
from pydantic import ValidationError

from plancast.errors import PlancastError
from plancast.postgres.connection import read_only, writable
from plancast.postgres.explain import explain_queries
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.tree import Scan
from plancast.sql.walk import equality_of
from plancast.workloads.generator.foreign_keys import find_links
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings

PARAMETERS = Path(__file__).parents[2] / "conf/base/parameters_generator.yml"
DEMO = yaml.safe_load(PARAMETERS.read_text())["generator"]

AWKWARD = r"""
CREATE SCHEMA "Odd one";
SET LOCAL search_path = "Odd one";
CREATE TYPE mood AS ENUM ('so;so', 'it''s fine');
CREATE TYPE pair AS (a int, b int);
CREATE TABLE "order" (id int PRIMARY KEY, "user" text, "a""b; --" float8, count numeric, m mood,
    doc json, p pair, tags int[], at timestamptz, ok bool, u uuid);
CREATE TABLE "Étape" (id int PRIMARY KEY, order_id int8 REFERENCES "order", "%s" varchar(9), m int);
CREATE TABLE w1 (id int, day date, took interval, spot point);
CREATE TABLE only_json (doc json);
INSERT INTO "order" SELECT n, (ARRAY['it''s', 'a\', '50%_', '$1;'])[n % 5],
    (ARRAY['NaN', '-Infinity', '-1e-9', '2'])[n % 5]::float8, n / 7.0,
    (enum_range(NULL::mood))[n % 3], '{}', ROW(n, n)::pair, ARRAY[n % 4], '2020-01-01'::date + n,
    n % 2 = 0, md5(n::text)::uuid FROM generate_series(1, 30) n;
INSERT INTO "Étape" SELECT n, n % 20 + 1, '№' || n % 7, n FROM generate_series(1, 40) n;
ANALYZE "order", "Étape";
"""


def settings(**changes):
    return GeneratorSettings(**DEMO | changes)


def table_counts(queries, catalog):
    found = (bind(sql, catalog).relations.values() for sql in queries["sql"])
    return [sum(isinstance(each, Scan) for each in relations) for relations in found]


def node_types(node):
    yield node["Node Type"]
    for child in node.get("Plans", ()):
        yield from node_types(child)


def test_the_demo_has_every_join_and_scan(lahman):
    dsn, catalog = lahman
    queries = generate_queries(catalog, settings(count=500), 0)
    plans, rejects = explain_queries(dsn, catalog, queries, 10)
    assert rejects.empty
    assert set(table_counts(queries, catalog)) == set(range(1, 9))
    seen = Counter(name for plan in plans["plan"] for name in node_types(json.loads(plan)))
    joins = ("Hash Join", "Merge Join", "Nested Loop")
    scans = ("Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Heap Scan")
    assert min(seen[name] for name in joins + scans) >= 10


def test_every_construct_is_written_and_plans(lahman):
    dsn, catalog = lahman
    queries = generate_queries(catalog, settings(count=500, advanced_share=1, size_decay=0.9), 0)
    assert explain_queries(dsn, catalog, queries, 10)[1].empty
    text = "\n".join(queries["sql"])
    expected = (
        "FROM (SELECT| IN (SELECT|NOT IN (|NOT EXISTS|> (SELECT|, (SELECT|WITH |UNION ALL|INTERSECT"
        "|EXCEPT|LEFT JOIN|RIGHT JOIN|FULL JOIN|LATERAL|USING (|NATURAL| OVER (|№| OR |HAVING"
        "|SELECT DISTINCT|SELECT *|ORDER BY|LIMIT|BETWEEN|LIKE|IS NULL|<>"
    )
    assert [part for part in expected.split("|") if part not in text] == []


@pytest.fixture
def awkward(server):
    with writable(server) as connection, connection.cursor() as cursor:
        cursor.execute(AWKWARD)
        connection.commit()
        yield read_catalog(server, {"odd": ("Odd one",)})
        cursor.execute('DROP SCHEMA "Odd one" CASCADE')
        connection.commit()


def test_awkward_names_types_and_values_run(server, awkward):
    catalog = awkward
    queries = generate_queries(catalog, settings(count=600, max_tables=4, advanced_share=0.8), 0)
    assert all(1 <= count <= 4 for count in table_counts(queries, catalog))
    with read_only(server) as connection, connection.cursor() as cursor:
        cursor.execute('SET LOCAL search_path = "Odd one"; SET LOCAL jit = off')
        answered = 0
        for sql in queries["sql"]:
            cursor.execute(sql)
            answered += cursor.rowcount > 0
    assert answered > 200
    assert all(queries["sql"].str.contains(v, regex=False).any() for v in ("'it''s fine'", "NaN"))


@hypothesis_settings(max_examples=25)
@given(seed=st.integers(0, 10**6), sizes=st.tuples(st.integers(1, 20), st.integers(1, 20)))
def test_queries_keep_to_the_sizes_and_resolve(lahman, seed, sizes):
    _, catalog = lahman
    low, high = sorted(sizes)
    wanted = settings(count=10, min_tables=low, max_tables=high, advanced_share=0.8, size_decay=1)
    queries = generate_queries(catalog, wanted, seed)
    assert queries["query_id"].nunique() == 10
    assert all(low <= count <= high for count in table_counts(queries, catalog))


def test_wide_comma_joins_are_connected(lahman):
    _, catalog = lahman
    wide = settings(count=30, min_tables=12, max_tables=18, advanced_share=0, join_on_share=0)
    for sql in generate_queries(catalog, wide, 0)["sql"]:
        query = bind(sql, catalog)
        equalities = filter(None, map(equality_of, query.root.where))
        pairs = [{column.range for column in pair} for pair in equalities]
        reached = {query.root.from_items[0].range}
        for _ in pairs:
            reached = reached.union(*(pair for pair in pairs if pair & reached))
        assert all(isinstance(each, Scan) for each in query.root.from_items)
        assert reached == set(query.relations)


def test_the_seed_decides(lahman):
    first, again, other = (generate_queries(lahman[1], settings(count=50), n) for n in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_most_queries_resemble_the_examples_and_complex_ones_more(lahman):
    _, catalog = lahman
    sqls = [
        "SELECT DISTINCT playerid FROM batting WHERE hr > 40",
        "SELECT b.yearid FROM batting b JOIN people p USING (playerid) WHERE hr > 40"
        " INTERSECT SELECT yearid FROM teams WHERE w > 100",
    ]
    examples = pd.DataFrame({"database": "lahman", "sql": sqls})
    written = generate_queries(catalog, settings(count=400, advanced_share=0), 0, examples)["sql"]
    assert 0.45 < written.str.contains("INTERSECT").mean() < 0.6
    assert 0.12 < written.str.startswith("SELECT DISTINCT").mean() < 0.3


def test_only_the_named_databases_are_touched(lahman):
    _, catalog = lahman
    path = catalog.search_path
    two = structs.replace(catalog, databases={"seen": path, "unseen": path})
    examples = pd.DataFrame({"database": ["unseen"], "sql": ["SELECT * FROM people"]})
    queries = generate_queries(two, settings(count=40), 0, examples, ["seen"])
    assert set(queries["database"]) == {"seen"}


def test_inference_finds_the_declared_keys_that_names_give_away(lahman):
    _, catalog = lahman
    bare = tuple(structs.replace(table, foreign_keys=()) for table in catalog.tables)
    declared = {link[:2] for link in find_links(catalog) if link.origin == "declared"}
    inferred = {link[:2] for link in find_links(structs.replace(catalog, tables=bare))}
    assert {pair for pair in declared if pair[0].columns == pair[1].columns} <= inferred
    assert {pair for pair in inferred if len(pair[0].columns) == 1} <= declared


def test_impossible_requests_are_refused():
    with pytest.raises(ValidationError, match="min_tables is above max_tables"):
        settings(min_tables=9)
    with pytest.raises(PlancastError, match="no table"):
        generate_queries(Catalog((), {"db": ("public",)}), settings(), 0)

"""A statement that is bound and printed means to PostgreSQL what it did before."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plancast.planner.planner import Planner
from plancast.plans.examples import target_text
from plancast.plans.operators import operators_of
from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.printer import sql_of
from plancast.vectorizers.graph import vectorize

HERE = Path(__file__).parent
STATEMENTS = (HERE / "statements.sql").read_text().splitlines()
# EXPLAIN shows how these were written.
RESPELT = ("(k, l)", "OVERLAPS", "WINDOW w", "ORDER BY column1")
NEWER = [  # than PostgreSQL 15
    "SELECT json_arrayagg(a + 1 ORDER BY b) FILTER (WHERE c), json_objectagg(b : a) FROM t",
    "SELECT json_object('k' : a), json_array(SELECT a FROM u), (b IS JSON) = c FROM t",
    "SELECT json_value(j, '$.a' RETURNING int DEFAULT 1 ON EMPTY), json_exists(j, '$') FROM t",
    "SELECT k FROM t, json_table(j, '$' COLUMNS (k int PATH '$.k')) x, (SELECT 1)",
]


@pytest.fixture(scope="module")
def dsn(new_database):
    return new_database("syntax", (HERE / "schema.sql").read_text())


@pytest.fixture(scope="module")
def catalog(dsn):
    return read_catalog(dsn)


@pytest.fixture(scope="module")
def meaning(dsn):
    """The result's names and types, and the plan with all its expressions."""

    def find(sql):
        with connection, connection.cursor() as cursor:
            cursor.execute(f"EXPLAIN (VERBOSE, COSTS OFF) {sql}")
            plan = "\n".join(line for (line,) in cursor)
            cursor.execute(sql)
            return [each[:2] for each in cursor.description], plan

    with writable(dsn) as connection:
        yield find


@pytest.mark.parametrize("sql", STATEMENTS)
def test_the_printed_text_has_the_same_columns_and_plan(catalog, meaning, sql):
    query = bind(sql, catalog)
    (names, plan), (our_names, our_plan) = meaning(sql), meaning(sql_of(query))
    assert our_names == names
    if any(each in sql for each in RESPELT) or any(
        each.name != alias for each, alias in query.aliases.items()
    ):
        plan, our_plan = (
            [line.split()[:2] for line in p.splitlines() if "->" in line] for p in (plan, our_plan)
        )
    assert our_plan == plan
    if "*" not in query.root.names:
        assert list(query.root.names) == [name for name, _ in names]


@pytest.mark.parametrize("sql", STATEMENTS + NEWER)
def test_every_statement_is_planned_and_encoded(catalog, sql):
    query = bind(sql, catalog)
    plan = vectorize(Planner(catalog), query).candidates[0].plan()
    assert {node.table for node in plan.postorder()} <= {None, *(t.name for t in catalog.tables)}
    assert target_text(query, operators_of(query, True), plan, "full_plan")


@pytest.mark.parametrize("sql", NEWER)
def test_newer_syntax_is_printed_for_any_server(catalog, meaning, sql):
    printed = sql_of(bind(sql, catalog))
    assert sql_of(bind(printed, catalog)) == printed
    if catalog.server_version >= 170_000:
        assert meaning(printed) == meaning(sql)


SHAPES = [
    *(
        f"({{}}) {op} ({{}})"
        for op in [
            "+",
            "-",
            "*",
            "%",
            "^",
            "||",
            "=",
            "<",
            "<>",
            "AND",
            "OR",
            "LIKE",
            "~",
            "@>",
            "OPERATOR(other.+)",
        ]
    ),
    *(f"{op} ({{}})" for op in ["-", "+", "NOT", "@", "~"]),
    *("({}) IS NULL", "({}) IS NOT TRUE", "({}) IS DISTINCT FROM ({})", "({})::int", "({})[1]"),
    *("({}) BETWEEN ({}) AND ({})", "({}) NOT IN ({})", "({}) = ANY ({})", '({}) COLLATE "C"'),
    *("({}) AT TIME ZONE ({})", "({}) IN (SELECT 1)", "({}) LIKE ALL ({})", "({}) IS JSON"),
    *("position(({}) IN ({}))", "({}) < ALL (SELECT 1)", "({}).f", "({}) IS DOCUMENT"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "-1", "2", "$1", "'x'"]),
    lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner, inner),
    max_leaves=20,
)


@given(EXPRESSIONS)
def test_any_nesting_of_operators_is_printed(catalog, expression):
    query = bind(f"SELECT {expression} AS x FROM t", catalog)
    assert len(sql_of(query)) > len("SELECT FROM t")  # It raises unless the text parses back.


def test_every_pair_of_operators_is_printed(catalog):
    for outer in SHAPES:
        inners = [each.format("a", "-1", "b") for each in SHAPES]
        sql = f"SELECT {', '.join(outer.format(each, each, each) for each in inners)} FROM t"
        assert len(bind(sql_of(bind(sql, catalog)), catalog).root.outputs) == len(SHAPES)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a %% 2, '%%'\nFROM t\nWHERE b LIKE %s\n  AND a = %s\nLIMIT %s",
        "SELECT %(b)s::text AS b\nFROM t\nWHERE a IN (%(a)s, %(b)s)",
        "SELECT n[1:a] AS n\nFROM t\nWHERE a = :a\n  AND j ? :key",
        "SELECT *\nFROM t\nWHERE a BETWEEN ? AND ? + 1\n  AND j ? 'k'",
        'SELECT x.*, u.e, x."Odd name"\nFROM t x\nLEFT JOIN u ON u.a = x.a AND u.e > $2',
    ],
)
def test_placeholders_aliases_and_joins_are_printed_as_they_were(catalog, sql):
    assert sql_of(bind(sql, catalog)) == sql


@pytest.mark.parametrize("join", ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
@pytest.mark.parametrize(
    "sides",
    [("(SELECT 1 AS e) s", "u"), ("(SELECT '1'::varchar AS e) s", "(SELECT text '1' AS e) r")],
)
def test_using_shows_the_value_and_type_that_the_server_does(dsn, catalog, join, sides):
    with writable(dsn) as connection, connection.cursor() as cursor:
        cursor.execute("INSERT INTO u (id, e) VALUES (1, 1)")
        for left, right in (sides, sides[::-1]):
            sql = f"SELECT e::text, pg_typeof(e) FROM {left} {join} {right} USING (e)"
            cursor.execute(sql)
            expected = cursor.fetchall()
            cursor.execute(sql_of(bind(sql, catalog)))
            assert cursor.fetchall() == expected
        connection.rollback()

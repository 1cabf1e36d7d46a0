import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from plancast.queries.operators import input_text, operator_set_key, operators_of

from plancast.queries.aliases import with_unique_aliases
from plancast.queries.build import MAX_RELATIONS, build_graph
from plancast.queries.catalog import Catalog, Column, Function, Table
from plancast.queries.errors import QueryError
from plancast.queries.parse import MAX_CHARACTERS
from plancast.search.planner import Planner
from plancast.vectorizers.graph import vectorize


def table(name, columns, schema="public", **more):
    return Table(schema, name, tuple(Column(each, "int4") for each in columns.split()), **more)


CATALOG = Catalog(
    (
        table("a", "id x"),
        table("b", "id a_id y"),
        table("c", "id b_id z"),
        table("a", "id w", schema="other"),
        table("Größe", "Wert"),
        table("v", "id y", kind="view", definition="SELECT a.id, y FROM a, b WHERE a.id = a_id"),
    ),
    {"db": ("public",)},
)


def encoded(sql, all_operators=False):
    return input_text(operators_of(build_graph(sql, CATALOG), all_operators))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM a", "scan a"),
        ("SELECT 1 FROM A WHERE X > 1 AND x < 5 AND id = 2", "scan a.x,a.id"),
        ("SELECT 1 FROM a, b WHERE a.id = a_id AND x = y", "join a.id-b.a_id,a.x-b.y"),
        ("SELECT 1 FROM a, b WHERE a.id = a_id AND y = x", "join a.id-b.a_id,a.x-b.y"),
        ("SELECT id FROM a JOIN b USING (id)", "join a.id-b.id"),
        ("SELECT id FROM a NATURAL JOIN b WHERE id = 1", "join a.id-b.id scan a.id"),
        ("SELECT 1 FROM a p, a q WHERE p.id < q.x", "join a.id-a.x"),
        ("SELECT 1 FROM a, b WHERE x = 1 OR y = 2", "join a.x-b.y"),
        ("SELECT 1 FROM a, other.a WHERE public.a.id = other.a.w", "join a.id-other.a.w"),
        ('SELECT 1 FROM "Größe" WHERE "Wert" = 1', "scan Größe.Wert"),
        ("SELECT 1 FROM a t(k, l) WHERE l = 1", "scan a.x"),
        ("SELECT 1 FROM a WHERE id IN (SELECT a_id FROM b)", "join a.id-b.a_id scan a scan b"),
        (
            "SELECT 1 FROM a WHERE EXISTS (SELECT FROM b WHERE a_id = a.id AND y = 1)",
            "scan a join b.a_id-a.id scan b.y",
        ),
        ("SELECT 1 FROM a WHERE x > (SELECT max(y) FROM b)", "scan a.x scan b"),
        (
            "WITH w(k) AS (SELECT a_id FROM b) SELECT 1 FROM a JOIN w ON k = id",
            "join b.a_id-a.id scan b",
        ),
        ("SELECT 1 FROM a, LATERAL (SELECT 1 FROM b WHERE y = x) l", "join b.y-a.x scan b"),
        ("SELECT 1 FROM v WHERE y = 1", "scan v.y join a.id-b.a_id"),
        ("SELECT 1 FROM a WHERE x IN ($1,$2)", "scan a.x"),
    ],
)
def test_input_encoding(sql, expected):
    assert encoded(sql) == expected


def test_all_operators_follow_the_joins_and_scans():
    sql = (
        "SELECT DISTINCT x, count(*) FROM a GROUP BY 1 UNION SELECT id, y FROM b ORDER BY 2 LIMIT 3"
    )
    assert encoded(sql, True) == "union sort limit scan a aggregate a.x distinct a.x scan b"


def test_a_window_is_no_aggregate():
    assert encoded("SELECT sum(x) OVER () FROM a", True) == "scan a"
    assert encoded("SELECT sum(sum(x)) OVER () FROM a", True) == "scan a aggregate"


def test_key_ignores_order_aliases_and_literals():
    def key(sql):
        return operator_set_key(operators_of(build_graph(sql, CATALOG), False))

    first = key("SELECT 1 FROM a JOIN b ON a.id = b.a_id WHERE x = 1 AND y = 2")
    assert first == key("SELECT * FROM b p, a q WHERE p.y > 7 AND p.a_id = q.id AND q.x < 0")
    assert first != key("SELECT 1 FROM a JOIN b ON a.id = b.a_id WHERE x = 1")


def test_repeated_aliases_are_numbered_and_nothing_else_changes():
    sql = "SELECT t.x, 't.x' FROM a t, b WHERE t.id IN (SELECT T.id FROM c t, b WHERE b.y = t.z)"
    assert with_unique_aliases(build_graph(sql, CATALOG)) == (
        "SELECT t.x, 't.x' FROM a t, b WHERE t.id IN "
        '(SELECT "t_1".id FROM c "t_1", b AS "b_1" WHERE "b_1".y = "t_1".z)'
    )


@pytest.mark.parametrize(
    ("sql", "problem", "at"),
    [
        ("SELECT 1 FROM a, nope", 'unknown table "nope"', "nope"),
        ("SELECT q FROM a", 'no column "q"', "q FROM"),
        ("SELECT id FROM a, b", "ambiguous", "id FROM"),
        ("SELECT z.id FROM a", 'no table "z"', "z.id"),
        ("SELECT 1 FROM a WHERE x = = 1", "syntax error", "= 1"),
        ("DELETE FROM a", "not a SELECT", "DELETE"),
        ("WITH d AS (DELETE FROM a RETURNING id) SELECT * FROM d", "writes", "a RET"),
    ],
)
def test_errors_name_the_place(sql, problem, at):
    with pytest.raises(QueryError, match=problem) as caught:
        build_graph(sql, CATALOG)
    assert sql[caught.value.offset :].startswith(at)


def doubling(ending, times=12):
    return ", ".join(
        f"w{i + 1} AS NOT MATERIALIZED (SELECT p.id FROM w{i} p, w{i} q {ending})"
        for i in range(times)
    )


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT 1; DROP TABLE a", "more than one"),
        ("SELECT 1" + " " * MAX_CHARACTERS, "longer than"),
        ("SELECT " + "(" * 50_000 + "1" + ")" * 50_000, "nested"),
        ("SELECT " + "NOT " * 50_000 + "true", "nested"),
        ("SELECT 1 FROM " + ", ".join(f"a t{i}" for i in range(MAX_RELATIONS + 1)), "tables"),
        ("SELECT 1 FROM a " + "JOIN b " * 40, "lack its ON"),
        ("SELECT " + "array[" * 90 + "1" + "]" * 90, "too ambiguous"),
        ("SELECT 1 FROM a WHERE x = " + "+".join("1" * 5000), "nested"),
        (f"WITH w0 AS (TABLE a), {doubling('LIMIT 1')} TABLE w12", "subqueries"),
        (f"WITH w0 AS (TABLE a), {doubling('')} TABLE w12", "250 tables"),
        (f"WITH w0 AS (TABLE a), {doubling('', 60)} TABLE w60", "20,000 tables"),
        ("SELECT *, * FROM (" * 40 + "TABLE a" + ") s" * 40, "1,664 columns"),
        ("SELECT " + ", ".join(f"rank() OVER (ORDER BY {n} + 1)" for n in range(400)), "deep"),
        ("SELECT '\ud800'", "Unicode"),
        ("SELECT E'a'\n'\\''; DROP TABLE a --'", "backslash"),
        (" UNION ".join(["SELECT 1"] * 5000), "nested"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_limits(sql, problem):
    with pytest.raises(QueryError, match=problem):
        Planner(CATALOG).search(build_graph(sql, CATALOG))


def test_an_aggregate_of_the_users_own_is_planned():
    catalog = structs.replace(CATALOG, functions={"median": Function(aggregate=True)})
    graph = build_graph("SELECT median(x + 1) FROM a", catalog)
    assert Planner(catalog).search(graph).cheapest.type == "Aggregate"


SEEDS = [
    "SELECT a.x , count ( * ) FROM a LEFT JOIN b ON a.id = b.a_id WHERE y IN ( 1 , 2 ) "
    "GROUP BY 1 HAVING min ( y ) > 1 ORDER BY 2 DESC LIMIT 5",
    "WITH RECURSIVE r ( n ) AS ( SELECT 1 UNION ALL SELECT n + 1 FROM r ) SELECT * FROM r , v",
    "SELECT DISTINCT rank ( ) OVER ( PARTITION BY x ) FROM a WHERE NOT EXISTS "
    "( SELECT 1 FROM b FULL JOIN c USING ( id ) WHERE y = x ) EXCEPT VALUES ( 1 )",
    "SELECT * FROM a , LATERAL ( SELECT max ( z ) FROM c WHERE z BETWEEN x AND 9 ) l , "
    "generate_series ( 1 , 2 ) g WHERE x = ANY ( SELECT y FROM b ) OR x :: text LIKE 'a%'",
]
WORDS = sorted({word for seed in SEEDS for word in seed.split()})


@settings(max_examples=600)
@given(
    st.sampled_from(SEEDS),
    st.lists(
        st.tuples(st.integers(0, 60), st.integers(0, 3), st.sampled_from(["", *WORDS])), max_size=2
    ),
)
def test_a_damaged_query_gets_a_plan_or_a_query_error(seed, edits):
    words = seed.split()
    for position, removed, word in edits:
        words[position : position + removed] = [word]
    try:
        choice = vectorize(Planner(CATALOG), build_graph(" ".join(words), CATALOG))
    except QueryError:
        assert edits
    else:
        assert choice.candidates[0].plan().cost >= 0

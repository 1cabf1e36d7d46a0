import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from plancast.sql.binder import bind
from plancast.sql.catalog import Attribute, Catalog, Table
from plancast.sql.errors import QueryError
from plancast.sql.parser import MAX_CHARACTERS
from plancast.sql.printer import CannotPrint, sql_of
from plancast.sql.relations import MAX_RELATIONS
from plancast.sql.tree import Param
from plancast.sql.walk import substituted

TABLES = {"a": "id x", "b": "id a_id y", "c": "id b_id z"}
CATALOG = Catalog(
    tuple(
        Table("public", name, tuple(Attribute(each, "int4") for each in columns.split()))
        for name, columns in TABLES.items()
    ),
    {"db": ("public",)},
)


def test_repeated_aliases_are_numbered():
    sql = "SELECT t.x, 't.x' FROM a t, b WHERE t.id IN (SELECT T.id FROM c t, b WHERE b.y = t.z)"
    assert " ".join(sql_of(bind(sql, CATALOG)).split()) == (
        "SELECT t.x, 't.x' FROM a t, b WHERE t.id IN"
        " (SELECT t_1.id FROM c t_1, b b_1 WHERE b_1.y = t_1.z)"
    )


@pytest.mark.parametrize(
    ("sql", "problem", "at"),
    [
        ("SELECT 'é' FROM a, nope", 'unknown table "nope"', "nope"),
        ("SELECT q FROM a", 'no column "q"', "q FROM"),
        ("SELECT id FROM a, b", "ambiguous", "id FROM"),
        ("SELECT z.id FROM a", 'no table "z"', "z.id"),
        ("SELECT 'é' FROM a WHERE x = = 1", "syntax error", "= 1"),
        ("DELETE FROM a", "not a SELECT", "DELETE"),
        ("WITH d AS (DELETE FROM a RETURNING id) SELECT * FROM d", "writes", "d AS"),
    ],
)
def test_errors_name_the_place(sql, problem, at):
    with pytest.raises(QueryError, match=problem) as caught:
        bind(sql, CATALOG)
    assert sql[caught.value.offset :].startswith(at)


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT 1; DROP TABLE a", "more than one"),
        ("SELECT * INTO d FROM a", "writes"),
        ("SELECT 1" + " " * MAX_CHARACTERS, "longer than"),
        ("SELECT " + "(" * 50_000 + "1" + ")" * 50_000, "nested"),
        ("SELECT " + "NOT " * 50_000 + "true", "nested"),
        ("SELECT 1" + "+1" * 400_000, "nested"),
        ("SELECT 1" + "+1" * 990, "nested"),
        ("SELECT 1" + "::int" * 150_000, "nested"),
        ("SELECT " + "(" * 90 + "1" + ("+1" * 1900 + ")") * 90, "nested"),
        ("SELECT 1 FROM a" + " CROSS JOIN b" * 50_000, "nested"),
        (" UNION ".join(["SELECT 1, 2"] * 50_000), "nested"),
        ("SELECT 1 FROM " + ", ".join(f"a t{i}" for i in range(MAX_RELATIONS + 1)), "tables"),
        ("SELECT *, * FROM (" * 40 + "TABLE a" + ") s" * 40, "1,664 columns"),
        ("SELECT '\ud800'", "Unicode"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_limits(sql, problem):
    with pytest.raises(QueryError, match=problem):
        bind(sql, CATALOG)


def test_long_chains_within_the_limits_are_bound_and_printed():
    joins = "".join(f" JOIN a t{i} ON t{i}.id = a.x" for i in range(100))
    listed = ", ".join(["1"] * 20_000)
    sql = f"SELECT {' + '.join(['a.x'] * 100)} FROM a{joins} WHERE a.id IN ({listed})"
    assert sql_of(bind(sql, CATALOG)).count("JOIN") == 100


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT (SELECT x FROM mine(1) f) FROM a",
        "SELECT k FROM mine(1) f, mine(2) g",
        "SELECT lower(k) AS k FROM mine(1) f GROUP BY k",
        "SELECT j FROM (a JOIN b ON true) j",
        "SELECT 1 FROM a NATURAL JOIN mine(1)",
        "SELECT (SELECT x FROM unnest(mine(1)) f) FROM a",
        "SELECT (SELECT x FROM mine(1) f (k)) FROM a",
        "SELECT 1 AS k FROM unnest(mine(1)) f GROUP BY k",
        "SELECT 1 AS ctid FROM a GROUP BY ctid",
        "SELECT (SELECT xmin FROM a CROSS JOIN (SELECT) e) FROM (SELECT 5 AS xmin) s",
        "SELECT x AS k, x AS l FROM a GROUP BY ROLLUP (k, l)",
        "SELECT (mine(id)).* FROM a ORDER BY x",
        "SELECT (mine(id)).* FROM a ORDER BY k",
        "SELECT f.* FROM a, mine(1) f ORDER BY x",
        "SELECT l FROM (SELECT (mine(id)).*, x FROM a) s (k, l)",
        "WITH s (k, l) AS (SELECT (mine(id)).*, x FROM a) SELECT l FROM s",
        "SELECT (mine(id)).*, x FROM a UNION SELECT * FROM b",
        "SELECT v.* FROM a, LATERAL (VALUES (a.*)) v",
        "SELECT 1 FROM a WINDOW w AS (ORDER BY count(*))",
        "SELECT xmlforest(k) FROM a t (k)",
        "SELECT x FROM a ORDER BY $1",
        "SELECT system_user FROM (SELECT 1 AS system_user) s",
        "SELECT * FROM (SELECT 'k'::char id) s RIGHT JOIN (SELECT 'k'::varchar id) r USING (id)",
    ],
)
def test_a_name_that_may_mean_something_else_is_in_doubt(sql):
    assert bind(sql, CATALOG).doubt


def test_text_that_would_mean_something_else_is_never_given():
    def swapped(marks):
        query = bind("SELECT 1 FROM a WHERE x > {} AND id < {}".format(*marks), CATALOG)
        return query.with_root(substituted(query.root, {Param(1): Param(2), Param(2): Param(1)}))

    assert sql_of(swapped([":p", ":q"])).endswith("x > :q\n  AND id < :p")
    with pytest.raises(CannotPrint, match="change places"):
        sql_of(swapped(["%s", "%s"]))
    query = bind("WITH b AS (SELECT 1 AS y) SELECT 1 FROM public.b, b AS own", CATALOG)
    table, cte = query.root.from_items
    shadowed = (structs.replace(table, qualified=False), cte)
    with pytest.raises(CannotPrint):
        sql_of(query.with_root(structs.replace(query.root, from_items=shadowed)))


SEEDS = [
    "SELECT a.x , count ( * ) FROM a LEFT JOIN b ON a.id = b.a_id WHERE y IN ( 1 , 2 ) "
    "GROUP BY 1 HAVING min ( y ) > 1 ORDER BY 2 DESC LIMIT 5",
    "WITH RECURSIVE r ( n ) AS ( SELECT 1 UNION ALL SELECT n + 1 FROM r ) SELECT * FROM r , b",
    "SELECT DISTINCT rank ( ) OVER ( PARTITION BY x ) FROM a WHERE NOT EXISTS "
    "( SELECT 1 FROM b FULL JOIN c USING ( id ) WHERE y = x ) EXCEPT VALUES ( 1 )",
    "SELECT * FROM a , LATERAL ( SELECT max ( z ) FROM c WHERE z BETWEEN x AND ? ) l , "
    "generate_series ( 1 , 2 ) g WHERE x = ANY ( SELECT y FROM b ) OR x :: text LIKE 'a%'",
]
WORDS = sorted({word for seed in SEEDS for word in seed.split()})
EDITS = st.tuples(st.integers(0, 60), st.integers(0, 3), st.sampled_from(["", *WORDS]))


@settings(max_examples=600)
@given(st.sampled_from(SEEDS), st.lists(EDITS, max_size=2))
def test_a_damaged_query_is_printed_or_gets_a_query_error(seed, edits):
    words = seed.split()
    for position, removed, word in edits:
        words[position : position + removed] = [word]
    try:
        printed = sql_of(bind(" ".join(words), CATALOG))
    except QueryError:
        assert edits
    else:
        assert sql_of(bind(printed, CATALOG)) == printed

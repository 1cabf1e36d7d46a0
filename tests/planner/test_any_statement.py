"""Whatever the statement, the planner gives a plan or a clear error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from plancast.planner.planner import Planner
from plancast.sql.binder import bind
from plancast.sql.catalog import Attribute, Catalog, Function, Table
from plancast.sql.errors import QueryError
from plancast.vectorizers.graph import vectorize


def table(name, columns, **more):
    return Table("public", name, tuple(Attribute(each, "int4") for each in columns.split()), **more)


CATALOG = Catalog(
    (
        table("a", "id x"),
        table("b", "id a_id y"),
        table("c", "id b_id z"),
        table("v", "id y", kind="view", definition="SELECT a.id, y FROM a, b WHERE a.id = a_id"),
    ),
    {"db": ("public",)},
)


def doubling(ending, times=12):
    return ", ".join(
        f"w{i + 1} AS NOT MATERIALIZED (SELECT p.id FROM w{i} p, w{i} q {ending})"
        for i in range(times)
    )


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        (f"WITH w0 AS (TABLE a), {doubling('LIMIT 1')} TABLE w12", "subqueries"),
        (f"WITH w0 AS (TABLE a), {doubling('')} TABLE w12", "250 tables"),
        ("SELECT " + ", ".join(f"rank() OVER (ORDER BY {n} + 1)" for n in range(400)), "deep"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_limits(sql, problem):
    with pytest.raises(QueryError, match=problem):
        Planner(CATALOG).search(bind(sql, CATALOG))


def test_an_aggregate_of_the_users_own_is_planned():
    catalog = structs.replace(CATALOG, functions={"median": Function(aggregate=True)})
    query = bind("SELECT median(x + 1) FROM a", catalog)
    assert Planner(catalog).search(query).cheapest.type == "Aggregate"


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
        choice = vectorize(Planner(CATALOG), bind(" ".join(words), CATALOG))
    except QueryError:
        assert edits
    else:
        assert choice.candidates[0].plan().cost >= 0

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.advice.pinning import CannotPin, pin
from plancast.advice.safety import why_unsafe
from plancast.planner.candidates import candidates
from plancast.planner.planner import Planner
from plancast.plans.join_tree import JoinTree
from plancast.plans.tree import PlanNode, read_plan
from plancast.postgres.connection import read_only
from plancast.postgres.explain import explain
from plancast.sql.binder import bind
from plancast.sql.printer import explainable
from plancast.sql.walk import joins_of
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings

CHAIN = """FROM city t JOIN client c ON c.city_id = t.city_id
    JOIN sale s ON s.client_id = c.client_id JOIN item i ON i.item_id = s.item_id"""

MOVABLE = [
    f"SELECT * {CHAIN}",
    f"SELECT DISTINCT i.*, *, 1 {CHAIN} WHERE price > 5 OR size = 1; -- the end",
    "SELECT * FROM city t, client AS c(id), ONLY advice.sale s, item"
    " WHERE t.city_id = c.city_id AND id = s.client_id AND item.item_id = s.item_id",
    "SELECT * FROM sale JOIN client USING (client_id) JOIN city USING (city_id) NATURAL JOIN item",
    "SELECT item_id, client_id, count(*) FROM sale JOIN client USING (client_id)"
    " LEFT JOIN item USING (item_id) WHERE client_id > 2 GROUP BY item_id, client_id",
    "SELECT s.day FROM sale s JOIN client c ON s.client_id = c.client_id AND name > 'client 2'"
    " JOIN city t ON t.city_id = c.city_id OR c.left = 2",
    "SELECT * /* a, b */ FROM -- first\n city t /* JOIN */ JOIN client c ON c.city_id -- why\n"
    " = t.city_id -- done\n INNER JOIN sale s ON left(c.name, 1) = 'c' AND s.client_id ="
    " ANY (ARRAY[c.client_id, 1]) -- last",
    "SELECT * FROM (city t JOIN (client c JOIN sale s ON s.client_id = c.client_id)"
    " ON c.city_id = t.city_id) CROSS JOIN item i WHERE i.size IS DISTINCT FROM c.left",
    "SELECT * FROM city t JOIN client c JOIN sale s ON s.client_id = c.client_id"
    " ON c.city_id = t.city_id",
    "SELECT * FROM client c LEFT JOIN sale s ON s.client_id = c.client_id AND name > 'client 3'"
    " LEFT JOIN item i ON i.item_id = s.item_id JOIN city t ON t.city_id = c.city_id"
    " AND i.size IS NULL",
    "SELECT * FROM city t FULL JOIN client c ON c.city_id = t.city_id"
    " JOIN sale s ON s.item_id = coalesce(c.left, 1) LEFT JOIN (item i JOIN item j"
    " ON i.size = j.item_id) ON i.item_id = s.item_id",
    f"WITH w AS (SELECT t.name, i.size {CHAIN}) SELECT * FROM item j, w, (SELECT * FROM item a,"
    " item b JOIN item d ON d.size = b.item_id WHERE a.size = b.size) x(n), (VALUES (1), (2)) v(k)"
    " WHERE j.item_id = w.size AND n = k AND j.item_id = k",
    "SELECT name FROM city o WHERE EXISTS (SELECT FROM sale a JOIN item b"
    " ON a.item_id = b.item_id AND city_id = b.size JOIN client d ON d.client_id = a.client_id)",
    f"SELECT t.name {CHAIN} UNION ALL SELECT label FROM item x, cheap y, generate_series(1, 3) g"
    " WHERE x.item_id = y.item_id AND g = x.size",
]


def plan_of(tree, query):
    if isinstance(tree, tuple):
        return PlanNode("Hash Join", [plan_of(side, query) for side in tree])
    own = next(each for each, alias in query.aliases.items() if alias == tree)
    table = own.table.name if own.table and not own.table.definition else None
    return PlanNode("Seq Scan", alias=tree, table=table)


def run(connection, sql, settings, values=None, path="advice"):
    with connection.cursor() as cursor:
        for name, value in {"search_path": path, "jit": "off", **settings}.items():
            cursor.execute("SELECT set_config(%s, %s, true)", (name, value))
        try:
            cursor.execute(sql, values)
            return [column[:2] for column in cursor.description], list(map(repr, cursor))
        finally:
            connection.rollback()


def groups(query, plan):
    return {outer | inner for outer, inner in JoinTree(query, plan).joins}


@pytest.mark.parametrize("sql", MOVABLE)
@settings(max_examples=12)
@given(random=st.randoms(use_true_random=True))
def test_any_join_tree_gives_the_same_result(shop, sql, random):
    connection, catalog = shop
    query = bind(sql, catalog)
    trees = list(query.aliases.values())
    while len(trees) > 1:
        random.shuffle(trees)
        trees.append((trees.pop(), trees.pop()))
    advice = pin(query, plan_of(trees[0], query), exact=False)
    assert advice.sql.count("JOIN") >= 2 and advice.sql not in sql
    columns, rows = run(connection, sql, {})
    new_columns, new_rows = run(connection, advice.sql, advice.settings)
    assert rows and new_columns == columns and Counter(new_rows) == Counter(rows)


def test_the_server_follows_a_bushy_tree(shop):
    connection, catalog = shop
    query = bind(f"SELECT * {CHAIN}", catalog)
    asked = plan_of((("i", "s"), ("c", "t")), query)
    advice = pin(query, asked)
    got = explain(connection, advice.sql, {"search_path": "advice", **advice.settings})
    assert groups(query, read_plan(got)) == groups(query, asked)
    assert advice.hints.startswith("/*+ Leading(((i s) (c t)))")
    assert "HashJoin(i s c t)" in advice.hints and "Set(geqo off)" in advice.hints


@pytest.mark.parametrize(
    "tree",
    [
        ((("c", "t"), "s"), "i"),
        ((("c", "s"), "t"), "i"),
        ((("c", "s"), "i"), "t"),
        (("s", "i"), ("c", "t")),
    ],
)
@pytest.mark.parametrize(
    "test",
    [
        "c.city_id IN (SELECT city_id FROM city t)",
        "NOT EXISTS (SELECT FROM city t WHERE t.city_id = c.left)",
    ],
)
def test_the_server_joins_a_subquery_where_the_plan_does(shop, tree, test):
    connection, catalog = shop
    sql = "SELECT * FROM client c JOIN sale s USING (client_id) JOIN item i USING (item_id)"
    sql += f" WHERE {test}"
    advice = pin(query := bind(sql, catalog), asked := plan_of(tree, query))
    got = explain(connection, advice.sql, {"search_path": "advice", **advice.settings})
    assert groups(query, read_plan(got)) == groups(query, asked)
    assert sorted(run(connection, advice.sql, advice.settings)[1]) == sorted(
        run(connection, sql, {})[1]
    )


def test_placeholders_keep_their_places(shop):
    connection, catalog = shop
    sql = (
        "SELECT %s, s.sale_id FROM client c JOIN sale s ON s.client_id = c.client_id AND price > %s"
        " JOIN item i ON i.item_id = s.item_id AND label LIKE 'item%%' AND size = %s"
        " WHERE c.name > %s ORDER BY s.sale_id"
    )
    query, values = bind(sql, catalog), ("x", 3, 1, "client 1")
    advice = pin(query, plan_of((("i", "s"), "c"), query))
    expected = run(connection, sql, {}, values)
    assert expected[1] and run(connection, advice.sql, advice.settings, values) == expected


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("client c, LATERAL (SELECT c.left) s, item i", "LATERAL"),
        ("client c LEFT JOIN sale s ON s.client_id = c.client_id, item i", "outer join"),
        ("client c FULL JOIN sale s USING (client_id), item i", "outer join"),
        ("(SELECT * FROM client c WHERE name = %s) c2, (SELECT %s) s, item i", "placeholders"),
        ("(SELECT * FROM client c WHERE name = ?) c2, (SELECT ?) s, item i", "placeholders"),
        (
            "client c JOIN sale s ON price = $1 JOIN (SELECT FROM item WHERE size = $1) i ON true",
            "its type",
        ),
    ],
)
def test_what_the_text_cannot_express_is_refused(shop, sql, reason):
    query = bind(f"SELECT 1 FROM {sql}", shop[1])
    with pytest.raises(CannotPin, match=reason):
        pin(query, plan_of((("i", "s"), "c"), query))


def test_an_alias_cannot_end_the_hint_comment(shop):
    connection, catalog = shop
    evil = "*/ SELECT 2 --"
    query = bind(f'SELECT 1 FROM item "{evil}", city "A ""b", client c LIMIT 1', catalog)
    advice = pin(query, plan_of((('A "b', "c"), evil), query))
    assert advice.hints.count("*/") == 1 and 'HashJoin("A ""b" c)' in advice.hints
    assert run(connection, f"{advice.hints} {advice.sql}", {})[1] == ["(1,)"]


def test_generated_queries_keep_their_results_and_get_the_grouping(lahman):
    dsn, catalog = lahman
    shape = GeneratorSettings(
        count=50, min_tables=3, max_tables=6, size_decay=1, advanced_share=0.4, join_on_share=0.5
    )
    path, planner, compared = catalog.search_path[0], Planner(catalog), 0
    with read_only(dsn) as connection:
        for written in generate_queries(catalog, shape, seed=0)["sql"]:
            sql = explainable(bind(written, catalog))
            query = bind(sql, catalog)
            asked = candidates(planner.search(query, any_order=True).cheapest, 3)[-1].plan()
            if why_unsafe(query) or asked.cost > 3000:
                continue
            advice = pin(query, asked, exact=False)
            columns, rows = run(connection, sql, {}, path=path)
            new_columns, new_rows = run(connection, advice.sql, advice.settings, path=path)
            assert new_columns == columns and Counter(new_rows) == Counter(rows), sql
            if sql.count("SELECT") == 1 and all(
                j.kind == "inner" for j in joins_of(*query.root.from_items)
            ):
                got = explain(connection, advice.sql, {"search_path": path, **advice.settings})
                found, wanted = groups(query, read_plan(got)), groups(query, asked)
                # From version 18 the server drops a table that is joined to itself on a key.
                is_shortened = connection.server_version >= 180_000 and len(found) < len(wanted)
                assert found == wanted or is_shortened, sql
            compared += 1
    assert compared >= 15

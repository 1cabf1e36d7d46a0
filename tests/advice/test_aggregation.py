from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.advice.pinning import laid_out
from plancast.advice.safety import why_unsafe
from plancast.rewrites.layouts import Layout, Layouts
from plancast.rewrites.rewrite import changed
from plancast.sql.binder import bind
from plancast.sql.printer import sql_of
from plancast.sql.properties import Facts
from plancast.workloads.generator.generate import generate_queries
from plancast.workloads.generator.settings import GeneratorSettings

STAR = """FROM client c, sale a, sale b, item i
    WHERE a.client_id = c.client_id AND b.client_id = c.client_id AND i.item_id = b.item_id"""
NOTED = "FROM note n, item i WHERE n.size = i.size"

EQUIVALENT = [
    "SELECT count(*), sum(s.price) FROM client c LEFT JOIN sale s ON s.client_id = c.client_id",
    f"SELECT count(*) {STAR}",
    f"SELECT count(*), count(c.name), sum(a.price), avg(size), max(label) {STAR} AND a.price < 0",
    f"SELECT COUNT( 1 ), count(city_id), count(ALL a.day), sum(2), min(a.weight) {STAR}; -- end",
    f"SELECT sum(a.item_id), sum(size), avg(a.item_id), avg(b.price), avg(city_id) {STAR}",
    f"SELECT sum(a.price * b.price), sum(a.item_id * size), avg(a.item_id - b.item_id) {STAR}",
    f"SELECT sum(CASE WHEN a.day > b.day AND size > 0 THEN 1 END), sum(6 / c.client_id) {STAR}",
    f"SELECT sum(6 / (b.item_id - 10)), sum(6 / b.item_id), count((a.day, city_id)) {STAR}",
    "SELECT count(*) FILTER (WHERE a.price > 3), avg(b.price) FILTER (WHERE b.item_id > 4),"
    f" sum(a.item_id) FILTER (WHERE size > 0), bool_and(a.price < 8), bool_or(size = 1) {STAR}",
    f"SELECT count(DISTINCT a.day), sum(DISTINCT size), count(*) {STAR}",
    f"SELECT name, (label), count(*)::text, -count(*), a.price {STAR} GROUP BY 1, label, a.price",
    f"SELECT c.name, c.left, count(*) {STAR} GROUP BY c.client_id HAVING sum(b.price) > 20",
    f"SELECT upper(label) AS name, count(*) {STAR} GROUP BY upper(label) ORDER BY count, name",
    "SELECT CASE WHEN size > 1 THEN 0 ELSE count(*) END, sum(count(*)) OVER (), grouping(size)"
    f" {STAR} GROUP BY ROLLUP (size, a.day)",
    f"SELECT DISTINCT size, count(*) {STAR} GROUP BY size, name ORDER BY count, size LIMIT 4",
    f"SELECT DISTINCT ON (size) size, name {STAR} GROUP BY 1, 2 ORDER BY 1, count(*), 2",
    f"SELECT DISTINCT name, b.day {STAR}",
    f"SELECT FROM (SELECT {STAR} GROUP BY label) x",
    f"SELECT count(*) {STAR} AND a.day BETWEEN '2020-01-03' AND b.day AND (size = 1 OR c.left = 2)"
    " AND (NOT a.item_id = 3 AND (CASE WHEN size > 0 AND size < 9 THEN 1 END = 1)) AND 1 = 1",
    f"SELECT count(*) {STAR} AND a.item_id = a.client_id AND city_id = city_id AND size = c.left",
    f"SELECT count(*) {STAR} AND name <> 'part1\n  key1' AND EXISTS"
    " (SELECT FROM city t WHERE t.city_id = c.city_id AND t.city_id > size)",
    "SELECT client_id, city.name, count(*) FROM sale JOIN client USING (client_id)"
    " JOIN city USING (city_id) NATURAL JOIN item GROUP BY client_id, city.name",
    "SELECT count(*) AS rows1 FROM sale s JOIN client c ON s.client_id = c.client_id AND name > 'c'"
    " JOIN city part1 ON part1.city_id = c.city_id OR c.left = 2 CROSS JOIN item",
    "SELECT count(*), sum(advice.sale.price) FROM advice.sale, sale b(id, who), cheap"
    " WHERE sale.price = b.price AND who = cheap.client_id",
    "WITH w AS (SELECT * FROM sale) SELECT n FROM (SELECT count(*) n, x.size FROM w, client c,"
    " (SELECT item_id, size FROM item) x WHERE w.item_id = x.item_id AND c.left = x.size"
    " GROUP BY x.size) y",
    f"SELECT count(body -> 0), count(note_id::oid) {NOTED} AND coalesce(body -> 0, '2') = '1'",
    f"SELECT count(*) {NOTED} AND length(unit || 'a\rb\u2028c') = 11",
    f"SELECT unit, count(*) {NOTED} GROUP BY note_id::int",
    "SELECT count(*) FROM note a, item, note b WHERE a.unit = label AND label = b.key",
    'SELECT"label"x,count(*)n FROM(note CROSS JOIN item)WHERE(note_id=item_id)GROUP BY"label"',
    # ORDER BY means the output.
    f"SELECT CASE WHEN size > 0 THEN 'z' ELSE name END {STAR} GROUP BY size, name"
    " ORDER BY name LIMIT 3",
    f"SELECT (-item_id)::text {NOTED.replace('item i', 'item i(item_id, text)')}"
    " GROUP BY item_id, i.text ORDER BY text LIMIT 3",
    f"SELECT DISTINCT sum(size) {STAR} GROUP BY name ORDER BY sum(i.size)",
    f"SELECT DISTINCT ON (1) sum(size) {STAR} GROUP BY name ORDER BY sum(i.size)",
    f"SELECT +count(*) {STAR}",
    f"SELECT max(interval - 1) {NOTED}",
    f"SELECT count(*) {NOTED} AND EXISTS (SELECT n.* FROM city)",
    f"SELECT count(*) {NOTED} AND EXISTS (SELECT FROM (city CROSS JOIN sale) n WHERE key = code)",
    "SELECT sum(x.size) FROM (SELECT size FROM note JOIN item USING (size)) x, item"
    " WHERE item_id = x.size",
    "SELECT count(*) FROM note asof JOIN item ON note_id = item_id",
    "SELECT price::text, count(*) FROM note JOIN sale USING (price) GROUP BY 1",
    f"SELECT count(*) {NOTED} AND EXISTS (SELECT FROM jsonb_each('{{}}') WHERE key = 'a')",
]

LEFT_ALONE = [
    f"SELECT DISTINCT sum(size) {STAR} GROUP BY name ORDER BY sum(size::bigint)",
    f"SELECT name {STAR}",
    f"SELECT sum(a.weight) {STAR}",
    f"SELECT stddev(size) {STAR}",
    f"SELECT bit_xor(size) {STAR}",
    f"SELECT every(size > 0), string_agg(name, ',' ORDER BY name) {STAR}",
    f"SELECT json_object_agg(name, size) {STAR} GROUP BY label",
    f"SELECT xmlagg(name::xml) {STAR} GROUP BY label",
    f"SELECT mode() WITHIN GROUP (ORDER BY size) {STAR}",
    f"SELECT count(a.*) {STAR}",
    f"SELECT DISTINCT name, count(*) OVER () {STAR}",
    f"SELECT (SELECT count(a.day)), max(size) {STAR}",
    f"SELECT count(*) {STAR} HAVING {' AND '.join(f'avg(size + {n}) > 0' for n in range(900))}",
    "SELECT count(*) FROM client c FULL JOIN sale s ON s.client_id = c.client_id",
    "SELECT count(*) FROM client c, LATERAL (SELECT FROM sale WHERE item_id = c.left) s",
]


def layouts_of(sql, catalog):
    return Layouts(Facts(bind(sql, catalog)))


def block_of(sql, catalog):
    return layouts_of(sql, catalog).aggregating


def can_aggregate_the_first(sql, catalog):
    block = block_of(sql, catalog)
    return bool(block and block.keys(next(iter(block.graph.parts))))


def any_rewrite(layouts, random):
    parts, joins = list(layouts.aggregating.graph.parts), []
    while len(parts) > 1:
        random.shuffle(parts)
        joins.append((parts.pop(), parts.pop()))
        parts.append(joins[-1][0] | joins[-1][1])
    places = frozenset(side for side in layouts.sides(joins) if random.random() < 0.7)
    changes = layouts.changes(Layout(joins, places))
    return sql_of(changed(layouts.facts.query, changes))


def result(connection, sql):
    """As text, so that the digits after a point count too."""
    with connection, connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL search_path = advice; {sql}")
        described = [(each.name, each.type_code) for each in cursor.description]
        return described, Counter(map(repr, cursor))


@pytest.mark.parametrize("sql", EQUIVALENT)
def test_any_order_and_any_places_give_the_same_result(shop, sql):
    connection, catalog = shop
    layouts, expected, random = layouts_of(sql, catalog), result(connection, sql), Random(0)
    rewrites = {any_rewrite(layouts, random) for _ in range(15)}
    assert any(") part" in each for each in rewrites)
    for rewritten in rewrites:
        assert result(connection, rewritten) == expected, rewritten


@pytest.mark.parametrize("sql", LEFT_ALONE, ids=lambda sql: sql[:200])
def test_what_needs_every_row_is_left_alone(shop, sql):
    assert block_of(sql, shop[1]) is None


@pytest.mark.parametrize(
    "rest",
    [
        "FROM sale s, item i WHERE s.price::text = i.label",  # 1.0 and 1.00
        "FROM sale s, item i WHERE s.weight = i.size",
        "FROM city s, item i WHERE s.tag = i.label",
        "FROM sale s, item i",
    ],
)
def test_equal_values_that_differ_are_not_merged(shop, rest):
    assert not can_aggregate_the_first(f"SELECT count(*) {rest}", shop[1])


@pytest.mark.parametrize(
    ("rest", "aggregates"),
    [
        ("max(l.fee) {} GROUP BY l.state", True),
        ("max(l.term) {}", False),
        ("min(l.rate)::text {}", False),
        ("sum(l.nick) {}", False),
        ("count(*) {} GROUP BY l.loose", False),
        ("count(*) {} WHERE l.rate::text = c.name", False),
    ],
)
def test_nor_are_they_by_an_aggregate_or_a_shown_key(shop, rest, aggregates):
    sql = f"SELECT {rest.format('FROM lease l JOIN client c USING (client_id)')}"
    assert can_aggregate_the_first(sql, shop[1]) == aggregates


def test_a_placeholder_keeps_its_place_and_its_type(shop):
    def text(condition):
        layouts = layouts_of(f"SELECT count(*) {STAR} AND {condition}", shop[1])
        joins = layouts.aggregating.graph.written
        return laid_out(layouts, Layout(joins, frozenset(layouts.sides(joins))))[1]

    assert "part1" in text("name = %s AND size = %s") and "part1" in text("size = $2 AND name = $1")
    assert "part1" not in text("size = %s AND name = %s")
    assert "JOIN" in (ordered := text("size = $1 AND a.price > $1")) and "part1" not in ordered


def test_it_aggregates_where_keys_repeat(shop):
    layouts = layouts_of(f"SELECT count(*) {STAR}", shop[1])
    client, a, b, item = layouts.aggregating.graph.parts
    joins = [(item, b), (item | b, client), (item | b | client, a)]
    assert layouts.places(joins, "tables") == {a: pytest.approx(60 / 16)}
    assert layouts.places(joins, "results").keys() == {item | b}


@given(seed=st.integers(0, 10_000))
@settings(max_examples=3)
def test_generated_queries_give_the_same_result(shop, seed):
    connection, catalog = shop
    shape = GeneratorSettings(
        count=60, min_tables=2, max_tables=5, size_decay=1, advanced_share=0.3, join_on_share=0.5
    )
    random, compared = Random(seed), 0
    for sql in generate_queries(catalog, shape, seed)["sql"]:
        if not why_unsafe(bind(sql, catalog)) and (layouts := layouts_of(sql, catalog)).aggregating:
            assert result(connection, any_rewrite(layouts, random)) == result(connection, sql), sql
            compared += 1
    assert compared

import pytest

from plancast.advice.safety import Hazard, risks, why_unsafe
from plancast.queries.build import build_graph

JOINED = "FROM sale s JOIN client c ON c.client_id = s.client_id"
LEFT = "FROM client c LEFT JOIN city t ON t.city_id = c.city_id"

SAFE = [
    f"SELECT * {JOINED} ORDER BY c.name",
    f"SELECT * {JOINED} ORDER BY s.price, s.sale_id LIMIT 3 OFFSET 2",
    f"SELECT c.name, s.price + 1 {JOINED} ORDER BY 1, s.price + 1 LIMIT 3",
    f"SELECT c.name {JOINED} WHERE s.sale_id = $1 LIMIT 1",
    f"SELECT * {LEFT} ORDER BY c.client_id LIMIT 3",
    f"SELECT count(*), sum(s.price), avg(s.item_id), max(s.weight) {JOINED} LIMIT 1",
    f"SELECT c.name, count(*) n {JOINED} GROUP BY 1 ORDER BY n DESC, c.name LIMIT 3",
    f"SELECT * {JOINED} ORDER BY s.price FETCH FIRST 3 ROWS WITH TIES",
    f"SELECT DISTINCT ON (c.name) * {JOINED} ORDER BY c.name, s.sale_id",
    f"SELECT string_agg(c.name, ',' ORDER BY s.sale_id) {JOINED}",
    f"SELECT array_agg(DISTINCT c.name ORDER BY c.name) {JOINED}",
    f"SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY s.price) {JOINED}",
    f"SELECT rank() OVER (ORDER BY price), sum(price) OVER (ORDER BY day) {JOINED}",
    f"SELECT row_number() OVER w {JOINED} WINDOW w AS (PARTITION BY name ORDER BY sale_id)",
    f"SELECT 1 / s.item_id, twice(s.item_id), now(), c.name::int {JOINED}",
    f"SELECT 1 {JOINED} WHERE day > date '2020-01-01' + interval '1 day' AND price * 2 > $1::int",
    f"SELECT 1 {JOINED} WHERE lower(name) LIKE 'a%' AND extract(year FROM day) IN (1, 2)",
    f"SELECT 1 {JOINED} WHERE s.item_id = ANY ($1) AND s.item_id % 2 = 0",
    f"SELECT 1 {JOINED} WHERE EXISTS (SELECT FROM item i WHERE i.size = s.item_id LIMIT 1)",
    f"SELECT 1 {JOINED} WHERE price > (SELECT 0.2 * avg(size) FROM item WHERE size = c.left)",
    f"SELECT 1 {JOINED} WHERE name = (SELECT label FROM item i WHERE i.item_id = s.item_id)",
    "SELECT * FROM client c, (SELECT client_id, sum(price) FROM sale GROUP BY 1) s(id, total)"
    " WHERE s.id = c.client_id ORDER BY c.client_id LIMIT 2",
    "SELECT name FROM city UNION SELECT name FROM client ORDER BY 1 LIMIT 2",
    f"SELECT 1 {JOINED} WHERE date_trunc('Month', day) = '2020-01-01'",
    "SELECT * FROM city WHERE code = 'a' LIMIT 1",
    "SELECT * FROM cheap JOIN item USING (item_id)",
]

UNSAFE = {
    Hazard.EFFECTS: [
        "SELECT * FROM sale FOR UPDATE",
        "SELECT * FROM (SELECT * FROM sale FOR KEY SHARE) s",
        "SELECT * FROM sale TABLESAMPLE system (10)",
        "SELECT * FROM sale ORDER BY RANDOM()",
        "SELECT pg_catalog.nextval('s')",
        "SELECT flatten(1)",
        "SELECT made_later(1)",
        "SELECT * FROM lucky",
    ],
    Hazard.RESULT: [
        f"SELECT * {JOINED} LIMIT 3",
        f"SELECT * {JOINED} ORDER BY c.client_id OFFSET 3",
        "SELECT * FROM city ORDER BY code LIMIT 3",
        "SELECT tag FROM city ORDER BY tag LIMIT 3",
        f"SELECT * {LEFT} ORDER BY t.city_id LIMIT 3",
        "SELECT * FROM city t LEFT JOIN client c ON c.client_id = 1 AND c.city_id = t.city_id"
        " ORDER BY c.name LIMIT 1",
        "SELECT * FROM sale WHERE sale_id = ANY ($1) LIMIT 1",
        "SELECT sale_id, generate_series(1, 3) FROM sale ORDER BY sale_id LIMIT 2",
        f"SELECT c.name, count(*) {JOINED} GROUP BY 1 ORDER BY 2 LIMIT 3",
        "SELECT name, count(*) FROM client GROUP BY ROLLUP (name) ORDER BY name LIMIT 3",
        "SELECT * FROM item WHERE item_id IN (SELECT item_id FROM sale LIMIT 2)",
        f"SELECT DISTINCT ON (c.name) * {JOINED} ORDER BY c.name, s.price",
        f"SELECT string_agg(c.name, ',') {JOINED}",
        f"SELECT array_agg(c.name ORDER BY s.price) {JOINED}",
        f"SELECT glue(c.name) {JOINED}",
        f"SELECT ARRAY(SELECT c.name {JOINED})",
        f"SELECT row_number() OVER (ORDER BY price) {JOINED}",
        f"SELECT sum(price) OVER w {JOINED} WINDOW w AS (ORDER BY day ROWS 1 PRECEDING)",
        "SELECT tag FROM city GROUP BY tag",
        "SELECT min(tag) FROM city",
        "SELECT * FROM (SELECT tag FROM city) t UNION SELECT name FROM client",
        "SELECT day FROM sale GROUP BY day HAVING sum(weight) > 3",
        "SELECT day, sum(weight) w FROM sale GROUP BY day ORDER BY w, day LIMIT 3",
    ],
    Hazard.ERROR: [
        f"SELECT 1 {JOINED} WHERE date_trunc(name, day) = '2020-01-01'",
        "SELECT 1 FROM sale s JOIN client c ON c.name::int = s.client_id",
        f"SELECT 1 {JOINED} WHERE 10 / s.item_id > 1",
        f"SELECT 1 {JOINED} WHERE s.item_id * c.city_id > 1",
        f"SELECT 1 {JOINED} WHERE twice(s.item_id) > 1",
        f"SELECT 1 {JOINED} WHERE 'a' ~ c.name",
        f"SELECT 1 {JOINED} WHERE name = (SELECT label FROM item WHERE size = c.left)",
        "SELECT 1 FROM sale s, (SELECT name::int AS n FROM client) c WHERE n = s.client_id",
        "SELECT 1 FROM sale WHERE item_id IN (SELECT label::int FROM item)",
        f"SELECT name {JOINED} GROUP BY name HAVING name::int > 0",
    ],
    Hazard.ROUNDING: [
        f"SELECT sum(s.weight) {JOINED}",
        "SELECT avg(w) FROM (SELECT price w FROM sale UNION ALL SELECT weight FROM sale) s",
        "SELECT corr(price, item_id) FROM sale",
    ],
    Hazard.VIEW: ["SELECT * FROM bought, item"],
}


@pytest.mark.parametrize("sql", SAFE)
def test_what_is_provably_safe_passes(shop, sql):
    assert why_unsafe(build_graph(sql, shop[1])) is None


@pytest.mark.parametrize(("hazard", "sql"), [(h, sql) for h in UNSAFE for sql in UNSAFE[h]])
def test_each_hazard_is_found_and_named(shop, hazard, sql):
    graph = build_graph(sql, shop[1])
    assert next(risks(graph)).hazard is hazard
    assert why_unsafe(graph)


def test_a_tolerated_hazard_hides_no_other(shop):
    sums = build_graph("SELECT sum(weight) FROM sale", shop[1])
    assert why_unsafe(sums, {Hazard.ROUNDING}) is None
    both = build_graph("SELECT sum(weight), array_agg(day) FROM sale", shop[1])
    assert "array_agg" in why_unsafe(both, {Hazard.ROUNDING})


def test_no_aggregate_of_the_server_goes_unnoticed(shop):
    catalog = shop[1]
    passed = set()
    for name in (name for name, function in catalog.functions.items() if function.aggregate):
        pair = name.startswith(("regr_", "covar_", "corr", "string_agg")) or "object_agg" in name
        sql = f"SELECT {name}({'weight, weight' if pair else 'weight'}) FROM sale"
        if why_unsafe(build_graph(sql, catalog)) is None:
            passed.add(name)
    needs_more_syntax = {"mode", "rank", "dense_rank", "percent_rank", "cume_dist"}
    assert passed - needs_more_syntax == {
        *("count", "min", "max", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor"),
        *("range_agg", "range_intersect_agg", "regr_count"),
    }

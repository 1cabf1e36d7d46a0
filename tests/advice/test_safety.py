import msgspec
import pytest

from plancast.advice.safety import Hazard, risks, why_unsafe
from plancast.postgres.connection import roll_back, writable
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog

JOINED = "FROM sale s JOIN client c ON c.client_id = s.client_id"
LEFT = "FROM client c LEFT JOIN city t ON t.city_id = c.city_id"
ORDERED = "(SELECT * FROM sale ORDER BY sale_id DESC LIMIT 40)"

SAFE = [
    f"SELECT coalesce(json_agg(t), '[]') FROM {ORDERED} t",
    f"WITH s AS {ORDERED} SELECT json_agg(t), count(*) FROM (SELECT * FROM s) t",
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
    f"SELECT * FROM (SELECT sale_id {JOINED} OFFSET 0) s",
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
        "SELECT (sale_id).made_later FROM sale",
        "SELECT * FROM lucky",
        "SELECT (twin).jitter FROM lease",
        "SELECT (SELECT max(s.price)) FROM sale s",
    ],
    Hazard.TIES: [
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
        "SELECT DISTINCT ON (name) name, generate_series(1, 2) FROM city ORDER BY name LIMIT 1",
        "SELECT (tags).unnest FROM lease ORDER BY lease_id LIMIT 1",
        f"SELECT string_agg(c.name, ',') {JOINED}",
        f"SELECT array_agg(c.name ORDER BY s.price) {JOINED}",
        f"SELECT glue(c.name) {JOINED}",
        f"SELECT ARRAY(SELECT c.name {JOINED})",
        f"SELECT row_number() OVER (ORDER BY price) {JOINED}",
        f"SELECT sum(price) OVER w {JOINED} WINDOW w AS (ORDER BY day ROWS 1 PRECEDING)",
        "SELECT tag FROM city GROUP BY tag",
        "SELECT min(tag) FROM city",
        "SELECT * FROM (SELECT tag FROM city) t UNION SELECT name FROM client",
        "SELECT json_agg(t) FROM (SELECT * FROM sale ORDER BY price) t",
        f"SELECT json_agg(t) FROM {ORDERED} t, item",
        f"SELECT json_agg(t) FROM {ORDERED} t GROUP BY day",
        f"SELECT json_agg(t), count(DISTINCT day) FROM {ORDERED} t",
        f"SELECT json_agg(t) FROM {ORDERED} t WHERE item_id = 1 OR price = 1",
        f"SELECT json_agg(t) FROM (SELECT DISTINCT * FROM {ORDERED} s) t",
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
        "SELECT day FROM sale GROUP BY day HAVING sum(weight) > 3",
        "SELECT day, sum(weight) w FROM sale GROUP BY day ORDER BY w, day LIMIT 3",
        "SELECT corr(price, item_id) FROM sale",
    ],
    Hazard.VIEW: ["SELECT * FROM bought, item"],
}


@pytest.mark.parametrize("sql", SAFE)
def test_what_is_provably_safe_passes(shop, sql):
    assert why_unsafe(bind(sql, shop[1])) is None


@pytest.mark.parametrize(("hazard", "sql"), [(h, sql) for h in UNSAFE for sql in UNSAFE[h]])
def test_each_hazard_is_found_and_named(shop, hazard, sql):
    graph = bind(sql, shop[1])
    assert risks(graph)[0].hazard is hazard
    assert why_unsafe(graph)


def hazards(shop, sql):
    """Those of a query that the server accepts."""
    connection, catalog = shop
    try:
        connection.cursor().execute(f"SET LOCAL search_path = advice; EXPLAIN {sql}")
    finally:
        roll_back(connection)
    return {risk.hazard for risk in risks(bind(sql, catalog))}


LEASES = "FROM lease l JOIN client c USING (client_id)"
ALIKE = [
    *("state", "fee", "code", "tags", "during", "host", "stamp::date", "lower(nick)", "rate"),
    *("share", "meta ->> 'a'", "date_trunc('day', stamp)", "initcap(nick)", "fee * 2", "tags[1]"),
    *("extract(year FROM stamp)", "CASE WHEN fee > 1 THEN 'a' ELSE nick END", "term::text"),
]
LOOKALIKES = [
    *("term", "terms", "meta", "meta -> 'a'", "mail", "mails", "loose", "band", "twin", "l"),
    *("stamp - now()", "age(stamp)", "ARRAY[rate]", "coalesce(code, wide)", "nick::interval"),
    "(SELECT min(k.term) FROM lease k)",
]


@pytest.mark.parametrize("value", ALIKE + LOOKALIKES)
def test_equal_values_are_alike_only_where_that_is_known(shop, value):
    for sql in (
        f"SELECT DISTINCT {value} {LEASES}",
        f"SELECT {value}, count(*) {LEASES} GROUP BY 1",
        f"SELECT {value} FROM lease l UNION SELECT {value} FROM lease l",
        f"SELECT {value} {LEASES} ORDER BY 1 LIMIT 1",
        f"SELECT mode() WITHIN GROUP (ORDER BY {value}) {LEASES}",
        f"SELECT DISTINCT v FROM (SELECT {value} AS v FROM lease l) t",
    ):
        found = {risk.hazard for risk in risks(bind(sql, shop[1]))}
        assert (Hazard.TIES in found) == (value in LOOKALIKES), sql


@pytest.mark.parametrize(
    ("sql", "is_safe"),
    [
        (f"SELECT date '2021-02-01' + max(term) {LEASES}", False),
        (f"SELECT max(rate)::text {LEASES}", False),
        (f"SELECT atan2(min(share), -1) {LEASES}", False),
        ("SELECT scale(r) FROM (SELECT DISTINCT rate r FROM lease) t", False),
        ("SELECT to_json(t) FROM (SELECT DISTINCT rate FROM lease) t", False),
        ("SELECT rate::text FROM lease ORDER BY lease.rate LIMIT 1", False),
        ("SELECT rate::text FROM lease WHERE rate = 1 LIMIT 1", False),
        ("SELECT json_agg(rate ORDER BY rate) FROM lease", False),
        ("SELECT code FROM lease UNION SELECT wide FROM lease", False),
        ("SELECT f::text FROM (SELECT fee f FROM lease UNION SELECT 1.0) t", False),
        ("SELECT sum(nick) FROM lease", False),
        ("SELECT * FROM lease WHERE lease_id = SOME ('{1,2}') LIMIT 1", False),
        ("SELECT * FROM lease WHERE lease_id = ALL ('{}') LIMIT 1", False),
        ("SELECT * FROM lease WHERE lease_id = 1e16::float8 LIMIT 1", False),
        (f"SELECT max(fee)::text, min(code), round(max(rate), 2) + 1 {LEASES}", True),
        (f"SELECT lease_id, meta, term, count(*) {LEASES} GROUP BY 1, 2, 3", True),
        (f"SELECT DISTINCT lease_id, meta {LEASES}", True),
        ("SELECT DISTINCT ON (term) term FROM lease ORDER BY term, lease_id", True),
        (f"SELECT count(DISTINCT term), sum(term) {LEASES}", True),
        ("SELECT g, count(*) FROM generate_series(1, 3) g GROUP BY g", True),
        ("SELECT DISTINCT n FROM (VALUES (1), (2)) v(n) JOIN item ON item_id = n", True),
        (
            "WITH RECURSIVE up(id) AS (VALUES (1) UNION SELECT city_id FROM up JOIN client"
            " ON client_id = id) SELECT * FROM up",
            True,
        ),
    ],
)
def test_a_choice_among_equal_values_is_found_wherever_it_shows(shop, sql, is_safe):
    assert hazards(shop, sql) == (set() if is_safe else {Hazard.TIES})


@pytest.mark.parametrize(
    "condition",
    [
        *("meta ? 'a'", "meta ?| ARRAY['a']", "meta -> 'a' ->> 'b' = 'c'", "meta @> '{}'"),
        *("tags <@ ARRAY['a']", "tags && ARRAY[c.name]", "nick = ANY (tags)", "tags[1] = 'a'"),
        *("host << '10.0.0.0/8'", "nick % 'abc'", "mail = 'a'", "state = 'open'", "share < 1.5"),
        *("during @> stamp::date", "fee < share", "term > '1 day'", "code LIKE 'a%'"),
        *("(lease_id, nick) > (1, 'a')", "upper(nick) || lease_id = 'A1'", "state::text = 'a'"),
        *("(l.client_id, nick) IN (SELECT item_id, label FROM item)", "lease_id & 4 = 4"),
        *("lease_id = SOME ('{1}')", "CASE state WHEN 'open' THEN fee END > 1", "doc IS NULL"),
        *("lease_id > ALL (SELECT size FROM item)", "replace(nick, 'a', 'b') = 'c'"),
        *("(stamp AT TIME ZONE 'UTC')::date = '2020-01-01'", "10 / nullif(lease_id, 0) > 1"),
        *("CASE WHEN fee > 0 THEN round(rate / fee, 2) END > 1", "share / nullif(share, 0.0) > 1"),
        "CASE WHEN fee IS NULL OR 0 = lease_id THEN 0 ELSE 10 / lease_id::numeric END > 1",
        "CASE lease_id WHEN 0 THEN NULL ELSE 10 % lease_id END > 1",
    ],
)
def test_what_is_known_never_to_fail_passes(shop, condition):
    assert not hazards(shop, f"SELECT 1 {LEASES} WHERE {condition}")


@pytest.mark.parametrize(
    "condition",
    [
        *("doc ->> 'a' = 'x'", "doc -> 'a' IS NULL", "docs = docs", "twin = twin", "rate = share"),
        *("coalesce(rate, share) > 1", "tags || tags = tags", "flags & B'1' = B'1'", "host = 1"),
        *("host = c.city_id", "host IN (1, 2)", "host <=> 1", "len(nick) = 1", "upper(host) = 1"),
        *("share / 2 > 1", "rate::fee > 1", "nick LIKE 'a\\'", "(l.client_id).twice = 2"),
        *("ARRAY[tags, tags] = tags", "stamp + term > now()", "length(nick::bytea, 'UTF8') = 1"),
        *("CASE WHEN fee >= 0 THEN 1 / fee END > 1", "CASE WHEN fee > 0 THEN 1 / rate END > 1"),
        *("CASE WHEN fee > 0 THEN 1 ELSE 1 / fee END > 1", "1 / nullif(fee, 1) > 1"),
        *("CASE WHEN fee > 0 OR rate > 0 THEN 1 / fee END > 1", "1 / nullif(fee, 0)::int > 1"),
        *("CASE WHEN fee = 0 AND rate = 0 THEN 1 ELSE 1 / fee END > 1", "fee <> 0 AND 1 / fee > 1"),
        "CASE WHEN fee > 0 THEN 1 / fee END > 1 / fee",
        "stamp AT TIME ZONE nick > '2020-01-01'",
    ],
)
def test_anything_else_can_fail(shop, condition):
    assert hazards(shop, f"SELECT 1 {LEASES} WHERE {condition}") == {Hazard.ERROR}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT (s.sale_id).jitter FROM sale s",
        "SELECT g.jitter FROM generate_series(1, 3) g",
        "SELECT day > true FROM sale",
        "SELECT state::int FROM lease",
    ],
)
def test_a_volatile_function_is_found_under_any_spelling(shop, sql):
    assert Hazard.EFFECTS in hazards(shop, sql)


def test_a_virtual_column_can_fail(server, shop):
    """Before PostgreSQL 18 there are only stored ones, which cannot."""
    is_virtual = shop[1].server_version >= 18_00_00
    with writable(server) as connection:
        connection.autocommit = True
        connection.cursor().execute(
            "CREATE SCHEMA computed; CREATE TABLE computed.t (n int, unit int GENERATED ALWAYS AS"
            f" (100 / n) {'VIRTUAL' if is_virtual else 'STORED'})"
        )
        catalog = read_catalog(server, {"computed": ["computed"]})
        connection.cursor().execute("DROP SCHEMA computed CASCADE")
    as_virtual = msgspec.to_builtins(catalog) | {"server_version": 18_00_00}
    as_virtual["tables"][0]["columns"][1]["virtual"] = True
    for each, fails in ((catalog, is_virtual), (msgspec.convert(as_virtual, Catalog), True)):
        for rest in ("WHERE a.unit > 3", "WHERE a.unit = b.n", "JOIN t c ON c IS NULL"):
            graph = bind(f"SELECT 1 FROM t a JOIN t b USING (n) {rest}", each)
            assert bool(why_unsafe(graph)) == fails
        assert not why_unsafe(bind("SELECT a.unit FROM t a JOIN t b USING (n)", each))


def test_a_catalog_of_the_first_release_loads_and_errs_on_the_safe_side():
    stored = """{"tables": [{"schema": "s", "name": "t", "columns": [
        {"name": "n", "type": "int4"}, {"name": "state", "type": "state"}]}],
        "databases": {"d": ["s"]}, "server_version": 150000,
        "functions": {"max": [false, true, false, true], "len": [false, false, false, true]}}"""
    catalog = msgspec.json.decode(stored, type=Catalog)
    assert not why_unsafe(bind("SELECT max(n) FROM t WHERE n > 1 GROUP BY n", catalog))
    assert why_unsafe(bind("SELECT DISTINCT state FROM t", catalog))
    assert why_unsafe(bind("SELECT 1 FROM t WHERE len(n::text) > 1", catalog))


def test_a_tolerated_hazard_hides_no_other(shop):
    sums = bind("SELECT sum(weight) FROM sale", shop[1])
    assert why_unsafe(sums, {Hazard.ROUNDING}) is None
    both = bind("SELECT sum(weight), array_agg(day) FROM sale", shop[1])
    assert "array_agg" in why_unsafe(both, {Hazard.ROUNDING})


def test_no_aggregate_of_the_server_goes_unnoticed(shop):
    catalog = shop[1]
    passed = set()
    for name in (name for name, function in catalog.functions.items() if function.aggregate):
        pair = name.startswith(("regr_", "covar_", "corr", "string_agg")) or "object_agg" in name
        sql = f"SELECT {name}({'weight, weight' if pair else 'weight'}) FROM sale"
        if why_unsafe(bind(sql, catalog)) is None:
            passed.add(name)
    needs_more_syntax = {"mode", "rank", "dense_rank", "percent_rank", "cume_dist"}
    assert passed - needs_more_syntax == {
        *("count", "min", "max", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor"),
        *("range_agg", "range_intersect_agg", "regr_count"),
    }

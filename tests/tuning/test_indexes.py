import math
import subprocess
import sys
from itertools import permutations
from random import Random
from types import SimpleNamespace

import pytest

from plancast.advice.stored import Entry
from plancast.errors import PlancastError
from plancast.postgres.activity import Activity, RowTraffic
from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import writable
from plancast.postgres.programs import find_programs
from plancast.postgres.sandbox import sandbox
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run
from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.tuning.check import Check
from plancast.tuning.export import check_folder, export
from plancast.tuning.indexes.access import accesses_of
from plancast.tuning.indexes.cases import Case, Option, QueryForm
from plancast.tuning.indexes.choice import Allowance, DesignChooser, wider_among
from plancast.tuning.indexes.definition import Definition, Key
from plancast.tuning.indexes.existing import ExistingIndexes
from plancast.tuning.indexes.prices import Prices
from plancast.tuning.indexes.proposals import indexes_for, statistics_for

ODD = '"a""; DROP\n-- :x %s"'
SHOP = f"""
CREATE TABLE orders (
    id int PRIMARY KEY, customer int, state text, placed timestamptz, day date, email varchar(80),
    shipped date, tags int[], extra jsonb, story text, code text, {ODD} int);
INSERT INTO orders SELECT n, n % 4000, CASE WHEN n % 50 = 0 THEN 'it''s open' ELSE 'done' END,
    '2020-01-01'::timestamptz + n * interval '1 min', '2020-01-01'::date + n % 900, 'U' || n,
    CASE WHEN n % 10 > 0 THEN '2020-01-01'::date END, ARRAY[n], jsonb_build_object('k', n),
    repeat('s', 110) || n, 'c' || n, n FROM generate_series(1, 30000) n;
CREATE INDEX ON orders (day, customer);
CREATE INDEX ON orders (lower(code));
CREATE TABLE visits (id int, page int) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF visits FOR VALUES FROM (0) TO (20000);
CREATE TABLE late PARTITION OF visits DEFAULT PARTITION BY HASH (id);
CREATE TABLE "late 0" PARTITION OF late FOR VALUES WITH (modulus 1, remainder 0);
INSERT INTO visits SELECT n, n % 9000 FROM generate_series(1, 40000) n;
CREATE SEQUENCE counter;
ANALYZE
"""
WORKLOAD = [
    f"SELECT id FROM orders WHERE {ODD} = 7",
    "SELECT id FROM orders WHERE upper(email) = 'U7'",
    "SELECT id FROM visits WHERE page = 7",
    "SELECT id FROM orders WHERE lower(code) = 'c7'",
    "SELECT id FROM orders WHERE placed = '2020-01-02' FOR UPDATE SKIP LOCKED",
]
OBJECTS = "SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_extension)"


@pytest.fixture(scope="module")
def shop(new_database):
    return new_database("index_shop", SHOP)


@pytest.fixture(scope="module")
def catalog(shop):
    return read_catalog(shop)


def proposed(catalog, sql):
    existing, accesses = ExistingIndexes(catalog), accesses_of(bind(sql, catalog), "gin_trgm_ops")
    every = (each for access in accesses for each in indexes_for(access) + statistics_for(access))
    return [each for each in every if not existing.covering(each)]


PROPOSALS = {
    "WHERE customer = 1 AND placed > now()": "orders (customer, placed)",
    "WHERE customer = $1 ORDER BY placed DESC LIMIT 1": "orders (customer, placed)",
    "ORDER BY customer DESC, placed LIMIT 1": "orders (customer, placed DESC)",
    "WHERE customer = 1": "orders (customer) INCLUDE (id)",
    "WHERE customer = 1 OR email = 'a'": "orders (email)",
    "WHERE upper(email::text) = upper('a')": "orders ((upper(email::text)))",
    "WHERE extra ->> 'k' = '1'": "orders ((extra ->> 'k'))",
    "WHERE shipped IS NULL AND customer = 1": "orders (customer) WHERE shipped IS NULL",
    "WHERE state = 'it''s open' AND customer = 1": "orders (customer) WHERE state = 'it''s open'",
    "WHERE extra @> '{\"k\": 1}'": "orders USING gin (extra jsonb_path_ops)",
    "WHERE extra ? 'k'": "orders USING gin (extra)",
    "WHERE tags && ARRAY[1]": "orders USING gin (tags)",
    "WHERE code ILIKE '%c1%'": "orders USING gin (code gin_trgm_ops)",
    "WHERE code LIKE 'c1%'": "orders (code text_pattern_ops)",
    "WHERE story = 's'": "orders USING hash (story)",
    "WHERE state = 'done' AND customer = 1": "statistics on orders (customer, state)",
    "WHERE id IN (SELECT page FROM (SELECT * FROM visits) v)": "visits (page)",
}


def test_each_kind_is_proposed_and_can_be_built(shop, catalog):
    with sandbox(shop, catalog.search_path) as box:
        box.create(["CREATE EXTENSION pg_trgm", "TRUNCATE orders, visits"], 10_000)
        for clauses, summary in PROPOSALS.items():
            found = proposed(catalog, f"SELECT id FROM orders {clauses}")
            assert summary in [each.summary for each in found]
            box.create([each.creation("IF NOT EXISTS ") for each in found], 10_000)


@pytest.mark.parametrize(
    "condition",
    [
        "placed::date = '2020-01-01'",  # It depends on the time zone.
        "day::text = '2020-01-01'",
        "(extra ->> 'k')::int = 1",  # A row that failed it could no longer be written.
        "coalesce(customer) = 1",
        "story > 's'",
        "id = 1",
        "day = '2020-01-01'",
        "LOWER(o.code::text) = 'c1'",
    ],
)
def test_no_index_is_proposed_that_is_unsafe_or_that_exists(catalog, condition):
    found = proposed(catalog, f"SELECT * FROM orders o WHERE {condition}")
    assert [each.summary for each in found if each.kind != "statistics"] == []


def test_estimates_only_read_and_their_script_runs_as_it_stands(
    tmp_path, shop, catalog, tune, execute, server
):
    before = execute(shop, OBJECTS)
    tuned = tune(tmp_path, WORKLOAD, dsns=[shop], patience=1)
    assert execute(shop, OBJECTS) == before
    helped = {each.number: each.uses for each in tuned.indexes.helped}
    assert sorted(helped) == [1, 2, 3, 5] and not tuned.indexes.is_measured
    export(tmp_path, tuned, catalog)
    script = tmp_path / "indexes.sql"
    assert "ESTIMATES" in script.read_text()

    execute(server, "CREATE DATABASE index_copy TEMPLATE index_shop")
    copy = f"{shop} dbname=index_copy"
    for _ in range(2):
        command = [find_programs() / "psql", "-Xq", "-vON_ERROR_STOP=1", "-f", script, copy]
        subprocess.run(command, check=True, capture_output=True)
    assert execute(copy, "SELECT count(*) FROM pg_index WHERE NOT indisvalid") == [(0,)]
    for sql in WORKLOAD:
        assert "Seq Scan" not in str(execute(copy, f"EXPLAIN {sql}"))

    first = script.read_bytes()
    export(tmp_path, tuned, catalog)
    assert not list(tmp_path.glob("indexes.earlier*"))
    tuned.indexes.recommended, tuned.indexes.helped = [], []
    export(tmp_path, tuned, catalog)
    assert (tmp_path / "indexes.earlier.1.sql").read_bytes() == first
    assert "is kept in indexes.earlier.1.sql" in script.read_text()

    check_folder(tmp_path, with_model=False)
    script.write_text(f"-- mine\n{script.read_text()}")
    with pytest.raises(PlancastError, match=r"indexes\.sql would be replaced"):
        check_folder(tmp_path, with_model=False)


def test_a_sandbox_measures_within_the_size_and_leaves_nothing(tmp_path, shop, tune, execute):
    before = execute(shop, OBJECTS)
    found = tune(tmp_path, WORKLOAD, dsns=[shop], patience=1, sandbox=True, max_index_size=1800)
    assert execute(shop, OBJECTS) == before
    assert found.indexes.is_measured and found.indexes.helped
    assert 0 < sum(each.bytes for each in found.indexes.recommended) <= 1800 * 1024
    for each in found.indexes.helped:
        assert each.after_ms < each.before_ms and "Index Name" in str(each.plan)


def test_advice_that_needs_an_index_applies_only_once_it_exists(
    tmp_path, new_database, tune, execute, settings
):
    made = "CREATE TABLE m AS SELECT n % 3 AS g, n AS v FROM generate_series(1, 40000) n"
    dsn = new_database("index_groups", f"{made}; ALTER TABLE m ALTER g SET NOT NULL; ANALYZE")
    sql = "SELECT g, max(v) FROM m GROUP BY g"
    tuned = tune(tmp_path, [sql], dsns=[dsn], patience=1, sandbox=True)
    export(tmp_path, tuned, read_catalog(dsn))

    def skips():
        with writable(dsn) as connection, connection.cursor() as cursor:
            Advisor(tmp_path).execute(cursor, sql)
            assert sorted(cursor.fetchall()) == [(0, 39999), (1, 40000), (2, 39998)]
            return b"RECURSIVE" in cursor.query

    assert not skips()
    assert "ONLY once" in (tmp_path / "sql/query_001_with_indexes.sql").read_text()
    for statement in (each for one in tuned.indexes.recommended for each in one.statements):
        execute(dsn, statement)
    assert skips()
    assert [each.state for each in Check(dsn, tmp_path, settings.proof)] == ["holds"]
    assert tune(tmp_path, [sql], dsns=[dsn], patience=1).indexes.recommended == []


def test_a_sandbox_is_refused_while_another_client_writes(tmp_path, shop, tune):
    with writable(shop) as other:
        other.cursor().execute("UPDATE orders SET customer = 0 WHERE id = 1")
        with pytest.raises(PlancastError, match="other clients write"):
            tune(tmp_path, WORKLOAD, dsns=[shop], sandbox=True)


def test_queries_in_a_sandbox_only_read_and_see_what_is_not_hidden(shop, catalog):
    run = Run("SELECT id FROM orders WHERE customer = 1", {})
    with sandbox(shop, catalog.search_path) as box:
        box.create(["CREATE INDEX mine ON orders (customer)"], 10_000)
        with pytest.raises(QueryError):
            box.create(["DROP INDEX mine", "nonsense"], 10_000)
        for hidden in ([], ["mine"], []):
            box.hide(hidden, [])
            with pytest.raises(QueryError, match="read-only"):
                box.analyze(Run("SELECT nextval('counter')", {}), 1000)
            assert ("mine" in str(box.explain(run, 1000))) == (not hidden)


def test_a_kill_leaves_nothing_in_a_sandbox(shop, execute):
    before = execute(shop, OBJECTS)
    program = (
        "import os, sys; from plancast.postgres.sandbox import sandbox\n"
        "with sandbox(sys.argv[1], ['public']) as box:\n"
        "    box.create(['CREATE INDEX ON orders (customer)'], 10000); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, shop]).returncode == -9
    assert execute(shop, f"BEGIN; LOCK orders; END; {OBJECTS}") == before


def test_an_index_costs_more_on_a_table_that_is_written_more(catalog):
    def price(written, lately=0):
        first = Activity({("public", "orders"): RowTraffic(written, 10**6)}, "1", 0)
        latest = Activity({("public", "orders"): RowTraffic(written + lately, 10**6)}, "2", 10)
        index = Definition("public", "orders", "btree", (Key.of("customer"),))
        return Prices([catalog.find("orders")], lambda _: 0, first, latest)(index)

    assert price(0) == price(30_000) < price(35_000) < price(10**6)
    assert price(20_000, lately=10**5) > 10 * price(20_000)


@pytest.mark.parametrize("seed", range(15))
def test_a_choice_fits_is_not_redundant_and_slows_no_query(seed):
    random = Random(seed)
    keys = [tuple(map(Key.of, each)) for size in (1, 2) for each in permutations("abc", size)]
    sizes = {
        Definition("s", table, "btree", k): random.randint(1, 9) for table in "tu" for k in keys
    }
    cases = []
    for number in range(8):
        form = QueryForm(SimpleNamespace(), random.uniform(10, 1000))
        for _ in range(4):
            uses, ratio = (
                frozenset(random.sample([*sizes], random.randint(1, 2))),
                random.uniform(0, 1.2),
            )
            form.options.append(Option(uses, random.random(), ratio * form.ms, is_slower=ratio > 1))
        cases.append(Case(number, SimpleNamespace(), Entry(""), [form]))
    wider, allowance = wider_among(sizes), Allowance(4, random.choice([12, math.inf]))
    chooser = DesignChooser(cases, wider, sizes.get, lambda _: 0.01, allowance)
    design = chooser.best()
    assert 0 < len(design) <= 4 and sum(map(sizes.get, design)) <= allowance.bytes
    assert not any(one.extends(other) for one, other in permutations(design, 2))
    assert not any(each.times(design, wider).is_slower for each in cases)
    assert all(chooser.gain(design) >= chooser.gain(frozenset([each])) - 1e-9 for each in sizes)

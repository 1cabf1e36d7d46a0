"""`Advisor` with each driver and kind of cursor."""

import asyncio
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from decimal import Decimal

import msgspec
import psycopg
import psycopg2
import pytest
from psycopg import rows
from psycopg2 import extras
from psycopg2 import sql as sql2

from plancast.advice.assumptions import assumptions_of
from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.stored import FILE, Entry
from plancast.advice.usable import NeededIndex
from plancast.postgres.advisor import Advisor, Counts
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind

TABLE = """
CREATE TABLE item (id int PRIMARY KEY, name text, day date, price numeric, is_new bool);
INSERT INTO item SELECT n, '5%' || n % 2, date '2024-01-01' + n, n, n > 2
FROM generate_series(1, 6) n
"""
SHOWN = "SELECT id, current_setting('work_mem') AS mem FROM item WHERE "
WRITTEN = SHOWN + "id = ANY ($1) AND name LIKE '5%' AND name <> $2 AND day > $3 ORDER BY id LIMIT 2"
SENT = SHOWN + "id = ANY (%s) AND name LIKE '5%%' AND name <> %s AND day > %s ORDER BY id LIMIT %s"
ADVISED = SHOWN + "day > $3 AND name <> $2 AND id = ANY ($1) AND name LIKE '5%' ORDER BY 1 LIMIT 2"
VALUES = [[1, 2, 3, 5], "it's 5%0", date(2024, 1, 2), 2]
ROWS = [(2, "7MB"), (3, "7MB")]
ONE = SHOWN + "id = %s"
SETTINGS = "SELECT json_object_agg(name, setting)::text FROM pg_settings"

DRIVERS = {
    "psycopg2": psycopg2.connect,
    "bound": psycopg.connect,
    "prepared": lambda dsn: psycopg.connect(dsn, prepare_threshold=0),
    "client": lambda dsn: psycopg.connect(dsn, cursor_factory=psycopg.ClientCursor),
}


@pytest.fixture(scope="module")
def dsn(new_database):
    return new_database("advised", TABLE)


@pytest.fixture(scope="module")
def entry(dsn):
    catalog = read_catalog(dsn)

    def make(query, advised=None, settings=None, **fields):
        advice = Advice(advised or query, settings or {"work_mem": "7MB"}, "")
        return Entry(query, advice=advice, assumes=assumptions_of(bind(query, catalog)), **fields)

    return make


@pytest.fixture
def advising(tmp_path):
    def make(*entries):
        (tmp_path / FILE).write_bytes(msgspec.json.Encoder().encode_lines(entries))
        return Advisor(tmp_path)

    return make


@pytest.fixture(params=DRIVERS)
def connection(request, dsn):
    with closing(DRIVERS[request.param](dsn)) as made:
        yield made


def fetched(connection, sql):
    cursor = connection.cursor()
    cursor.execute(sql)
    return cursor.fetchall()


@pytest.mark.parametrize("autocommit", [False, True])
def test_advice_is_applied_and_leaves_no_setting(connection, advising, entry, autocommit):
    advisor, connection.autocommit = advising(entry(WRITTEN, ADVISED)), autocommit
    cursor, before = connection.cursor(), fetched(connection, SETTINGS)
    status = connection.info.transaction_status
    for _ in range(2):
        assert advisor.execute(cursor, SENT, VALUES) and cursor.fetchall() == ROWS
    assert not advisor.execute(cursor, SENT, [*VALUES[:3], 1]) and cursor.fetchall() == [(2, "4MB")]
    assert fetched(connection, SETTINGS) == before and connection.info.transaction_status == status
    assert advisor.counts == Counts(hits=2, misses=1)


def test_the_callers_own_settings_last_as_long_as_they_would(connection, advising, entry):
    cursor = connection.cursor()
    cursor.execute("SET work_mem = '5MB'")
    cursor.execute("SET LOCAL work_mem = '6MB'")
    assert advising(entry(WRITTEN)).execute(cursor, SENT, VALUES)
    assert fetched(connection, "SHOW work_mem") == [("6MB",)]
    connection.commit()
    assert fetched(connection, "SHOW work_mem") == [("5MB",)]


@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize(
    ("advised", "settings"),
    [(SHOWN + "id / 0 = $1", None), (None, {"work_mem": "7MB", "gone": "on"}), (None, {"\0": ""})],
)
def test_what_fails_falls_back(connection, advising, entry, autocommit, advised, settings):
    advisor = advising(entry(SHOWN + "id = $1", advised, settings))
    connection.autocommit = autocommit
    assert not advisor.execute(cursor := connection.cursor(), ONE, [1])
    assert cursor.fetchall() == [(1, "4MB")] and advisor.counts == Counts(failed=1)


def test_a_fault_in_matching_does_not_fail_the_query(connection, advising, entry, monkeypatch):
    advisor = advising(entry(WRITTEN))
    monkeypatch.setattr(Matcher, "matches", lambda *_: 1 / 0)
    assert not advisor.execute(cursor := connection.cursor(), SENT, VALUES) and cursor.rowcount == 2
    assert advisor.counts == Counts(failed=1)


def test_the_callers_own_errors_are_the_drivers(connection, advising, entry):
    advisor, cursor = advising(entry(SHOWN + "id = $1")), connection.cursor()
    with pytest.raises((TypeError, psycopg.ProgrammingError), match=r"converted|placeholders"):
        advisor.execute(cursor, ONE, [1, 2])
    with pytest.raises(Exception, match="invalid input"):
        advisor.execute(cursor, ONE, ["one"])
    with pytest.raises(Exception, match="transaction is aborted"):
        advisor.execute(cursor, ONE, [1])


def test_another_drivers_statement_runs_as_written(advising, entry, caplog):
    with closing(sqlite3.connect(":memory:")) as own:
        assert not advising(entry(WRITTEN)).execute(cursor := own.cursor(), "SELECT 1")
        assert cursor.fetchall() == [(1,)] and "not one of psycopg2" in caplog.text


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_timeout_is_passed_on(connection, advising, entry, autocommit):
    advisor = advising(entry(SHOWN + "id = $1", "SELECT pg_sleep(9), $1::int"))
    connection.autocommit = autocommit
    assert fetched(connection, "SELECT set_config('statement_timeout', '40', false)")
    with pytest.raises(Exception, match="statement timeout"):
        advisor.execute(connection.cursor(), ONE, [1])
    assert connection.info.transaction_status == (0 if autocommit else 3)


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_named_cursor(connection, advising, entry, autocommit):
    advisor = advising(entry(WRITTEN, ADVISED), entry(SHOWN + "id = $1", "SELECT gone, $1"))
    connection.autocommit = autocommit
    with connection.cursor("one", withhold=autocommit) as cursor:
        assert advisor.execute(cursor, SENT, VALUES) and [row[0] for row in cursor] == [2, 3]
    with connection.cursor("other", withhold=autocommit) as cursor:
        assert not advisor.execute(cursor, ONE, [1]) and cursor.fetchall() == [(1, "4MB")]


def test_composed_sql_named_values_and_other_rows(dsn, advising, entry):
    advisor = advising(entry(SHOWN + "id = $1 AND is_new = true AND price > 1.5"))
    text = SHOWN + "{} = %(id)s AND is_new = %(new)s AND price > %(price)s"
    values = {"price": Decimal("1.5"), "new": True, "id": 3}
    with closing(psycopg2.connect(dsn)) as two, psycopg.connect(dsn) as three:
        for cursor, sql in (
            (two.cursor(cursor_factory=extras.RealDictCursor), sql2),
            (three.cursor(row_factory=rows.dict_row, binary=True), psycopg.sql),
        ):
            for each in (sql.SQL(text).format(sql.SQL("id")), text.format("id").encode()):
                assert advisor.execute(cursor, each, values)
                assert cursor.fetchall() == [{"id": 3, "mem": "7MB"}]
            assert not advisor.execute(cursor, each, values | {"new": False})


def test_a_raw_cursor_and_a_pipeline(dsn, advising, entry):
    advisor = advising(entry(WRITTEN, ADVISED))
    with psycopg.connect(dsn) as connection:
        cursor, sent = psycopg.RawCursor(connection), WRITTEN.replace("LIMIT 2", "LIMIT $4")
        assert advisor.execute(cursor, sent, VALUES, prepare=True) and cursor.fetchall() == ROWS
        with connection.pipeline():
            assert not advisor.execute(cursor, sent, VALUES) and len(cursor.fetchall()) == 2


def test_a_prepared_plan_is_not_shared_with_the_query_as_written(dsn, advising, entry):
    sql = "SELECT id FROM item WHERE id + 0 > 0 GROUP BY name, id"
    advisor = advising(entry(sql, settings={"enable_hashagg": "off"}))
    with psycopg.connect(dsn, prepare_threshold=0) as connection:
        assert advisor.execute(connection.cursor(), sql)
        prepared = fetched(connection, "SELECT statement FROM pg_prepared_statements")
        assert (sql,) not in prepared and any(sql in each for (each,) in prepared)


@pytest.mark.parametrize("factory", [psycopg.AsyncCursor, psycopg.AsyncClientCursor])
@pytest.mark.parametrize("autocommit", [False, True])
def test_tasks_that_share_a_connection(dsn, advising, entry, factory, autocommit):
    advisor = advising(entry(WRITTEN, ADVISED), entry("SELECT 1", "SELECT pg_sleep(9)"))

    async def run(connection, *statement):
        cursor = connection.cursor()
        return await advisor.execute(cursor, *statement), await cursor.fetchall()

    async def main():
        options = {"autocommit": autocommit, "cursor_factory": factory}
        async with await psycopg.AsyncConnection.connect(dsn, **options) as own:
            tasks = [run(own, *each) for each in [(SENT, VALUES), (ONE, [1])] * 3]
            assert await asyncio.gather(*tasks) == [(True, ROWS), (False, [(1, "4MB")])] * 3
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(run(own, "SELECT 1"), 0.1)
            if not autocommit:
                await own.rollback()
            assert await run(own, ONE, [1]) == (False, [(1, "4MB")])

    asyncio.run(main())


def test_threads_that_share_a_connection(connection, advising, entry):
    advisor, connection.autocommit = advising(entry(WRITTEN)), True

    def run(statement):
        return advisor.execute(cursor := connection.cursor(), *statement), cursor.fetchall()

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(run, [(SENT, VALUES), (ONE, [1])] * 10))
    assert results == [(True, ROWS), (False, [(1, "4MB")])] * 10
    assert advisor.counts == Counts(hits=10, misses=10)


def test_a_migration_makes_advice_stale(connection, advising, entry, caplog):
    advisor, cursor = advising(entry(WRITTEN)), connection.cursor()
    cursor.execute("ALTER TABLE item ADD note text")
    assert not advisor.execute(cursor, SENT, VALUES) and "column note" in caplog.text
    assert advisor.counts == Counts(stale=1)


@pytest.mark.parametrize(("settings", "later"), [({"work_mem": "9MB"}, "9MB"), (None, "4MB")])
def test_advice_waits_for_its_index(connection, advising, entry, caplog, settings, later):
    needs = (NeededIndex("public", "item", "any", "btree (name) WHERE (day > '2024-01-02'::date)"),)
    query = SHOWN + "id = $1"
    indexed = entry(query, None, settings, needs=needs) if settings else Entry(query, needs=needs)
    advisor, cursor = advising(entry(query, with_indexes=indexed)), connection.cursor()
    for change, memory in (
        ("CREATE INDEX ON item (name); SET DateStyle = 'SQL, DMY'", "7MB"),
        ("CREATE INDEX i ON item (name) WHERE day > '2024-01-02'", later),
        ("UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'i'::regclass", "7MB"),
    ):
        for each in change.split(";"):
            cursor.execute(each)
        advisor.execute(cursor, ONE, [1])
        assert cursor.fetchall() == [(1, memory)]
    assert not caplog.records and advisor.counts.stale == 0


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_it_imports_only_the_parser_and_the_driver(dsn, advising, entry, tmp_path, driver):
    advising(entry(SHOWN + "id = $1"))
    code = f"""
import sys, {driver}
before = set(sys.modules)
from plancast.postgres.advisor import Advisor
assert Advisor({str(tmp_path)!r}).execute({driver}.connect({dsn!r}).cursor(), {ONE!r}, [1])
import plancast.advice.stored  # which reads older formats
print(*{{each.split(".")[0] for each in set(sys.modules) - before}} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) <= {"plancast", "msgspec", "google", "typing_extensions", driver}


def test_the_schema_is_read_without_compiling(dsn, entry, advising):
    query = SHOWN + "id = 1"
    advisor = advising(entry(query, settings={"jit": "on", "enable_nestloop": "off"}))
    with closing(psycopg2.connect(dsn)) as connection:
        (cursor := connection.cursor()).execute("SET client_min_messages = debug1")
        assert advisor.execute(cursor, query)
        assert not any("JIT" in each for each in connection.notices)

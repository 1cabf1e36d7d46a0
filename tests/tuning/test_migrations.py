"""`Advisor` gives the result of the query as written, whatever has become of the schema."""

import threading
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plancast.advice.assumptions import assumptions_of
from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.stored import Entry, read_entries
from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import writable
from plancast.postgres.schema_check import SchemaCheck
from plancast.postgres.statistics import read_catalog
from plancast.sql.binder import bind
from plancast.tuning.export import export
from plancast.tuning.outcomes import Outcome, Tuned

FEES = "SELECT sum(l.fee) FROM loan l JOIN hold h ON h.reader_id = l.reader_id"
NATURAL = "SELECT count(*) FROM loan NATURAL JOIN hold WHERE fee > 3"
VIEWED = "SELECT count(*), max(doubled(fee)) FROM late JOIN public.reader USING (reader_id)"
VIEWED += ", labels() l, halves(1) h"
LINKED = "SELECT count(*) FROM child JOIN parent ON id = parent_id"
EXTRAS = """
CREATE SCHEMA "odd's"; CREATE TABLE "odd's"."a ""b"" %s" AS SELECT * FROM loan;
ALTER TABLE "odd's"."a ""b"" %s" ADD price numeric(8, 2), ADD code varchar(3);
CREATE TABLE label (name text);
CREATE FUNCTION labels() RETURNS SETOF label STABLE LANGUAGE sql AS 'TABLE label';
CREATE FUNCTION halves(int, OUT a int, OUT b text) IMMUTABLE LANGUAGE sql AS 'SELECT 1, NULL';
CREATE VIEW late AS SELECT id, reader_id, fee FROM "odd's"."a ""b"" %s"
    WHERE now() > '2020-01-01 12:00+00';
CREATE FUNCTION doubled(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1'
"""


@pytest.fixture
def cursor(library):
    with writable(library) as connection:
        yield connection.cursor()


@pytest.fixture(scope="module")
def viewed(tmp_path_factory, library, execute):
    execute(library, EXTRAS)
    folder, catalog = tmp_path_factory.mktemp("advice"), read_catalog(library)
    plan = {"Node Type": "Result", "Total Cost": 1, "Plan Rows": 1}
    entry = Entry(VIEWED, plan, advice=Advice(VIEWED, {"jit": "off"}, ""), default_plan=plan)
    entry.default_ms, entry.advised_ms = 2, 1
    entry.assumes = assumptions_of(bind(VIEWED, catalog), with_foreign_keys=True)
    export(folder, Tuned([Outcome(entry)], 1, 0, catalog.server_version), catalog)
    return folder


def applied(advisor, cursor, sql):
    """Whether advice was applied. The result must be right either way."""
    was_applied = advisor.execute(cursor, sql)
    result = cursor.description, cursor.fetchall()
    cursor.execute(sql)
    assert result == (cursor.description, cursor.fetchall())
    return was_applied


@pytest.mark.parametrize(
    ("sql", "change", "logged"),
    [
        (FEES, "ALTER TABLE loan ALTER fee TYPE numeric USING fee + 0.0001", "is now numeric"),
        (NATURAL, "ALTER TABLE loan ADD n int DEFAULT 1; ALTER TABLE hold ADD n int", "is new"),
        (NATURAL, "ALTER TABLE hold RENAME hold_id TO id", "hold_id of public.hold is gone"),
        (FEES, "ALTER TABLE loan DROP CONSTRAINT loan_pkey", "no longer a key"),
        (FEES, "CREATE TABLE more () INHERITS (loan)", "may be null"),
        (FEES, "CREATE TEMP TABLE loan AS SELECT 1 AS reader_id, 0.5 AS fee", "now means pg_temp"),
        (
            FEES,
            "CREATE SCHEMA b; CREATE TABLE b.loan (LIKE loan); SET search_path = b, public",
            "now means b.loan",
        ),
        (
            FEES,
            "ALTER TABLE loan RENAME TO old; CREATE VIEW loan AS SELECT * FROM old",
            "definition",
        ),
        (VIEWED, "ALTER TABLE reader ALTER name DROP NOT NULL", "may be null"),
        (VIEWED, "CREATE OR REPLACE VIEW late AS SELECT * FROM loan", "definition"),
        (VIEWED, 'ALTER TABLE "odd\'s"."a ""b"" %s" ALTER price TYPE numeric', "numeric(8, 2)"),
        (VIEWED, 'ALTER TABLE reader ALTER name TYPE text COLLATE "POSIX"', "another collation"),
        (VIEWED, "ALTER FUNCTION doubled VOLATILE", "volatile"),
        # A rule may cast to the old length, or round to the old type.
        (VIEWED, 'ALTER TABLE "odd\'s"."a ""b"" %s" ALTER code TYPE varchar(9)', "varchar(3)"),
        (
            VIEWED,
            "DROP FUNCTION doubled; CREATE FUNCTION doubled(int) RETURNS numeric IMMUTABLE"
            " LANGUAGE sql AS 'SELECT 2.5 * $1'",
            "doubled() no longer returns int4",
        ),
        (
            VIEWED,
            "DROP FUNCTION halves; CREATE FUNCTION halves(int, OUT a numeric, OUT b text) IMMUTABLE"
            " LANGUAGE sql AS 'SELECT 1.5, NULL'",
            "record(int4, text)",
        ),
        (VIEWED, "ALTER TABLE label ADD size int", "size of public.label is new"),
    ],
)
def test_a_migration_on_the_same_connection_stops_the_advice(
    released, viewed, cursor, caplog, sql, change, logged
):
    advisor = Advisor(viewed if sql == VIEWED else released)
    assert applied(advisor, cursor, sql)
    cursor.execute(change)
    assert not applied(advisor, cursor, sql) and not applied(advisor, cursor, sql)
    (record,) = caplog.records
    assert logged in record.getMessage()
    cursor.execute("SHOW jit")
    assert cursor.fetchall() == [("on",)]
    cursor.connection.rollback()
    assert applied(advisor, cursor, sql)


@pytest.mark.parametrize(
    "change",
    [
        "CREATE UNIQUE INDEX ON reader (name); ALTER TABLE reader ALTER grace SET NOT NULL",
        "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'ISO, DMY'; ANALYZE reader",
        "CREATE ROLE page; GRANT SELECT ON late, reader, label TO page; SET ROLE page",
    ],
)
def test_a_harmless_change_keeps_the_advice(viewed, cursor, change):
    cursor.execute(change)
    assert applied(Advisor(viewed), cursor, VIEWED)


@pytest.mark.parametrize("autocommit", [False, True])
def test_the_catalog_is_read_only_after_a_commit(viewed, library, cursor, execute, autocommit):
    def reads_the_catalog():
        sent.clear()
        assert applied(advisor, own, VIEWED)
        return any("pg_attribute" in each for each in sent)

    class Recording(type(cursor)):
        def execute(self, sql, values=None):
            sent.append(sql)
            super().execute(sql, values)

    class Connection(type(cursor.connection)):
        def cursor(self, cursor_factory=None):
            return super().cursor(cursor_factory=Recording)

    advisor, sent = Advisor(viewed), []
    with closing(Connection(library)) as connection:
        connection.autocommit = autocommit
        own = connection.cursor()
        assert [reads_the_catalog() for _ in range(3)] == [True, False, False]
        execute(library, "SELECT pg_current_xact_id()")
        assert [reads_the_catalog() for _ in range(3)] == [True, True, False]
        execute(library, "ALTER FUNCTION doubled VOLATILE")
        try:
            assert not applied(advisor, own, VIEWED)
            own.execute("SHOW jit")
            assert own.fetchall() == [("on",)]
        finally:
            execute(library, "ALTER FUNCTION doubled IMMUTABLE")


def test_a_migration_that_is_under_way_is_waited_for(released, library, cursor, execute):
    def commit_once_waited_for():
        while not execute(library, "SELECT 1 FROM pg_locks WHERE NOT granted"):
            time.sleep(0.01)
        other.commit()

    advisor = Advisor(released)
    cursor.connection.autocommit = True
    assert applied(advisor, cursor, NATURAL)
    with writable(library) as other:
        other.cursor().execute("ALTER TABLE hold ADD fee int")
        threading.Thread(target=commit_once_waited_for, daemon=True).start()
        try:
            assert not applied(advisor, cursor, NATURAL)
        finally:
            execute(library, "ALTER TABLE hold DROP fee")


def test_a_migration_after_the_transactions_snapshot_counts(released, library, cursor, execute):
    advisor = Advisor(released)
    cursor.connection.set_session(isolation_level="REPEATABLE READ")
    assert applied(advisor, cursor, NATURAL)
    cursor.connection.rollback()
    cursor.execute("SELECT")
    execute(library, "ALTER TABLE hold ADD fee int")
    try:
        assert not applied(advisor, cursor, NATURAL)
    finally:
        cursor.connection.rollback()
        execute(library, "ALTER TABLE hold DROP fee")


def test_released_advice_without_its_catalog_is_not_applied(released, cursor, caplog):
    (released / "catalog.json").unlink()
    assert not applied(Advisor(released), cursor, FEES) and "no catalog.json" in caplog.text


def test_the_exported_sql_lists_its_assumptions(viewed):
    for kind in ("sql", "hints"):
        text = (viewed / kind / "query_001.sql").read_text()
        assert "--   late is the view public.late" in text and "--     name text NOT NULL" in text
        assert "unique key (reader_id)" in text and "doubled() is not volatile" in text
    assert read_entries(viewed)[0].version == 2


GAPS = st.sampled_from([" ", "\n\t", " /* a, 'b */ ", " -- c */\n", "/**/", "/* /* d */ */"])


@given(gaps=st.lists(GAPS, min_size=9, max_size=9), value=st.sampled_from(["--", "/*", "*/", "é"]))
def test_no_spacing_or_comment_hides_a_statement(gaps, value):
    tuned = 'SELECT "É" FROM t WHERE b = $1'
    words = ["select", '"É"', "From", "T", "where", "b", "=", f"'{value}'", ""]
    sql = "".join(gap + word for gap, word in zip(gaps, words, strict=True))
    (match,) = Matcher([Entry(tuned, advice=Advice(tuned, {}, ""))]).matches(sql)
    assert match.sql.split()[-1] == f"('{value}')"


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE child DROP CONSTRAINT link",
        "ALTER TABLE child ALTER CONSTRAINT link DEFERRABLE",
        "ALTER TABLE parent DISABLE TRIGGER ALL",
        "SET ROLE viewer",
    ],
)
def test_a_foreign_key_that_may_not_hold_stops_the_advice(linked, cursor, caplog, change):
    advisor = Advisor(linked)
    assert applied(advisor, cursor, LINKED)
    cursor.execute(change)
    assert not applied(advisor, cursor, LINKED)
    assert "foreign key (parent_id)" in caplog.text


def test_a_second_table_that_gains_an_heir_stops_the_advice(linked, cursor):
    cursor.execute("CREATE TABLE a () INHERITS (parent); CREATE TABLE b () INHERITS (child)")
    cursor.execute("DROP TABLE a, b")  # pg_class still says that both have heirs.
    check = SchemaCheck(read_entries(linked)[0].assumes)
    stamps = set()
    for change in ("", "CREATE TABLE a () INHERITS (parent)", "CREATE TABLE b () INHERITS (child)"):
        cursor.execute(f"{change}; SELECT {check.stamp}")
        stamps.add(cursor.fetchone())
    assert len(stamps) == 3


@pytest.fixture(scope="module")
def linked(tmp_path_factory, library, execute):
    execute(
        library,
        """CREATE TABLE parent (id int PRIMARY KEY); ALTER TABLE parent ENABLE ROW LEVEL SECURITY;
        CREATE TABLE child (parent_id int NOT NULL CONSTRAINT link REFERENCES parent);
        INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1);
        CREATE ROLE viewer; GRANT SELECT ON parent, child TO viewer""",
    )
    folder, catalog = tmp_path_factory.mktemp("advice"), read_catalog(library)
    plan = {"Node Type": "Result", "Total Cost": 1, "Plan Rows": 1}
    advice = Advice("SELECT count(*) FROM child", {"jit": "off"}, "")
    entry = Entry(LINKED, plan, advice=advice, default_plan=plan)
    entry.default_ms, entry.advised_ms = 2, 1
    entry.assumes = assumptions_of(bind(LINKED, catalog), with_foreign_keys=True)
    export(folder, Tuned([Outcome(entry)], 1, 0, catalog.server_version), catalog)
    return folder

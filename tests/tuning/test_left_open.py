"""Ties, expressions that can fail, and sums of floats: what SQL leaves open."""

import math

import msgspec
import psycopg2
import pytest

from plancast.advice.assumptions import assumptions_of
from plancast.advice.pinning import Advice
from plancast.advice.safety import left_open
from plancast.advice.stored import FILE, Entry, read_entries
from plancast.advice.ties import how_to_settle, settled
from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import Run, stopwatch
from plancast.sql.binder import bind
from plancast.sql.printer import sql_of
from plancast.tuning.check import Check
from plancast.tuning.export import export
from plancast.tuning.moves.proposer import Proposer
from plancast.tuning.proof import Prover
from plancast.tuning.summary import summary

SCHEMA = """
CREATE TABLE note (id int PRIMARY KEY, day int NOT NULL, owner int, wait interval, f float8);
INSERT INTO note SELECT n, n / 10, n % 3,
    CASE n % 2 WHEN 0 THEN interval '1 mon' ELSE '30 days' END, n / 7.0
    FROM generate_series(1, 100) n;
CREATE TABLE loose AS SELECT day, owner, json_build_object('n', id) AS doc FROM note;
CREATE TABLE written (n int);
CREATE FUNCTION pause(ms int) RETURNS bool LANGUAGE plpgsql STABLE
    AS $$ BEGIN PERFORM pg_sleep(ms / 1000.0); RETURN true; END $$;
ANALYZE
"""
BACKWARDS = "(SELECT * FROM note ORDER BY id DESC OFFSET 0) note"
FIRST = "SELECT id FROM {} WHERE (SELECT pause({})) ORDER BY day LIMIT 12".format


@pytest.fixture(scope="module")
def notes(new_database):
    return new_database("notes", SCHEMA)


@pytest.fixture(scope="module")
def catalog(notes):
    return read_catalog(notes)


@pytest.fixture
def prove(notes, catalog, settings):
    with stopwatch(notes, ["public"]) as watch:

        def run(sql, advised, ties="same", values=((),)):
            prover = Prover(watch, settings.proof, lambda: math.inf, ties)
            return prover.prove(bind(sql, catalog), Run(sql, {}), Run(advised, {}), values)

        yield run


@pytest.mark.parametrize(
    ("sql", "order"),
    [
        ("SELECT * FROM note ORDER BY day DESC LIMIT 3", "day DESC, id"),
        ("SELECT owner, count(*) FROM note GROUP BY 1 ORDER BY 2 LIMIT 1", "count, owner"),
        ("SELECT DISTINCT day, owner FROM note ORDER BY day LIMIT 3", "day, owner"),
        ("SELECT DISTINCT ON (owner) f FROM note", "owner, id"),
        ("SELECT row_number() OVER (PARTITION BY owner ORDER BY day) FROM note", "day, id"),
        ("SELECT array_agg(day ORDER BY owner) FROM note", "owner, id"),
        ("SELECT json_agg(t) FROM (SELECT * FROM note ORDER BY day) t", "note.day, note.id"),
        ("SELECT doc FROM loose ORDER BY day OFFSET 3", "day, doc::text"),
        ("SELECT day FROM note UNION ALL SELECT owner FROM note LIMIT 3", "day"),
        ("SELECT a.f, b.f FROM note a JOIN note b ON b.id = a.day LIMIT 3", "a.id"),
    ],
)
def test_the_order_that_is_suggested_settles_the_ties(notes, catalog, execute, sql, order):
    query = bind(sql, catalog)
    assert f"ORDER BY {order} would settle it" in how_to_settle(query)
    text = sql_of(settled(query))
    assert execute(notes, text) and ("loose" in sql or not left_open(bind(text, catalog)))


TIED = [
    "SELECT id FROM {} ORDER BY day LIMIT 12",
    "SELECT id, f FROM {} ORDER BY day DESC LIMIT 5 OFFSET 23",
    "SELECT id FROM {} LIMIT 3",
    "SELECT DISTINCT ON (owner) id FROM {} ORDER BY owner, day",
    "SELECT id, row_number() OVER (ORDER BY day) FROM {}",
    "SELECT owner, string_agg(day::text, ',') FROM {} GROUP BY owner",
    "SELECT sum(id) FROM (SELECT id FROM {} ORDER BY day LIMIT 12) t",
]


@pytest.mark.parametrize("sql", TIED)
def test_other_rows_pass_only_if_any_ties_are_allowed_and_only_ties_differ(prove, sql):
    written, advised = sql.format("note"), sql.format(BACKWARDS)
    verdict = prove(written, advised)
    assert verdict.finding == "tied" and "would settle it" in verdict.problem
    assert prove(written, advised, "any").compared
    shifted = sql.format("(SELECT id + 1000 AS id, day + 1 AS day, owner, f FROM note) note")
    assert not prove(written, shifted, "any").compared


@pytest.mark.parametrize(
    "advised",
    [
        "SELECT id FROM note ORDER BY day LIMIT 11",
        "SELECT id FROM note ORDER BY day LIMIT 12 OFFSET 1",
        "SELECT id FROM note WHERE id <= 13 ORDER BY day DESC, id LIMIT 12",
        "SELECT least(id, 10) AS id FROM note ORDER BY day LIMIT 12",
        "SELECT id FROM note WHERE day <> 1 ORDER BY day LIMIT 12",
    ],
)
def test_a_row_that_is_missing_repeated_or_out_of_place_is_no_tie(prove, advised):
    assert not prove(TIED[0].format("note"), advised, "any").compared


def test_rows_must_agree_for_every_value(prove):
    sql = "SELECT id FROM {} WHERE id < $1 ORDER BY day LIMIT 12".format
    advised = sql(BACKWARDS)
    assert prove(sql("note"), advised, values=[("2",)]).compared
    assert prove(sql("note"), advised, values=[("2",), ("50",)]).finding == "tied"


def test_advice_is_held_to_its_values_if_a_drawn_one_gives_other_rows(prove):
    sql = "SELECT id FROM {} WHERE id < $1 AND (SELECT pause({})) ORDER BY day LIMIT 12".format
    verdict = prove(sql("note", 5), sql(BACKWARDS, 0), values=[("2",)])
    assert verdict.finding == "proven" and verdict.only_for == [{1: "2"}]


def test_advice_that_fails_for_a_drawn_value_is_refuted(prove):
    sql = (
        "SELECT count(*) FROM note WHERE id <= $1 AND (SELECT pause({})) AND {} IS NOT NULL".format
    )
    failing = sql(0, "(SELECT 1 / (id - 5) WHERE id <= $1)")
    verdict = prove(sql(5, "1 / id"), failing, values=[("2",)])
    assert verdict.finding == "refuted" and "division by zero" in verdict.problem


@pytest.mark.parametrize(
    ("column", "factor", "is_same"),
    [("s", 1e-12, True), ("s::numeric", 1e-12, True), ("s", 1e-6, False), ("m", 1e-12, False)],
)
def test_only_what_comes_from_a_float_sum_has_a_tolerance(prove, column, factor, is_same):
    sql = f"SELECT {column} FROM (SELECT sum(f) * {{0}} AS s, max(f) * {{0}} AS m FROM note) t"
    assert prove(sql.format(1), sql.format(1 + factor)).compared == is_same


@pytest.fixture
def tune_first(tmp_path, notes, catalog, tune, monkeypatch):
    """Tune FIRST with just the given texts as its candidates, and export it."""

    def run(*texts, **changes):
        def openings(self, trials):
            written = trials.default.candidate
            return iter([type(written)(bind(sql, catalog), sql, {}) for sql in texts])

        monkeypatch.setattr(Proposer, "openings", openings)
        monkeypatch.setattr(Proposer, "variations", lambda self, trials: iter(()))
        tuned = tune(tmp_path, [FIRST("note", 60)], dsns=[notes], **changes)
        export(tmp_path, tuned, catalog)
        return tuned, read_entries(tmp_path)[0]

    return run


def test_the_search_goes_on_to_a_plan_that_agrees(tmp_path, tune_first):
    agreeing = FIRST("(SELECT * FROM note OFFSET 0) note", 10) + " OFFSET (SELECT 0)"
    _, entry = tune_first(FIRST(BACKWARDS, 0), agreeing)
    assert entry.advice.sql == agreeing and "ties" in entry.rests_on and entry.ties == "same"
    assert "ORDER BY day, id would settle it" in entry.note
    assert (tmp_path / "sql/query_001.sql").read_text().startswith("-- Measured: ")
    for name in ("sql/query_001.sql", "hints/query_001.sql", "report.html"):
        assert "leaves ties open" in (tmp_path / name).read_text()


def test_other_rows_are_exported_only_while_any_ties_are_allowed(
    tmp_path, notes, settings, tune_first
):
    def checked():
        return [each.state for each in Check(notes, tmp_path, settings.proof)]

    tuned, entry = tune_first(advised := FIRST(BACKWARDS, 0))
    assert not entry.advice and "ms against" in entry.note and "--ties any" in entry.note
    assert "ORDER BY day, id" in (tmp_path / "report.html").read_text()
    assert any("--ties any" in line for line in summary(tuned))

    _, entry = tune_first(advised, ties="any")
    assert entry.advice.sql == advised and entry.ties == "any" and checked() == ["holds"]
    assert "--ties any" in (tmp_path / "sql/query_001.sql").read_text()
    stored = (tmp_path / FILE).read_bytes()
    (tmp_path / FILE).write_bytes(stored.replace(b'"ties":"any"', b'"ties":"same"'))
    assert checked() == ["FAILS"]
    (tmp_path / FILE).write_bytes(stored)

    tuned, entry = tune_first(advised)
    assert not entry.advice and tuned.outcomes[0].earlier == "withdrawn"


GUARDED = "SELECT count(*) FROM note WHERE id <> %s AND 10 / (id - %s) > 0"


@pytest.fixture
def advisor(tmp_path, catalog):
    query = bind(GUARDED % ("$1", "$2"), catalog)
    advice = Advice(
        GUARDED.replace("AND", "AND id > 0 AND") % ("$1 + 1000", "$2"), {"jit": "off"}, ""
    )
    entry = Entry(query.sql, advice=advice, assumes=assumptions_of(query), rests_on=("errors",))
    (tmp_path / FILE).write_bytes(msgspec.json.encode(entry))
    return Advisor(tmp_path)


@pytest.mark.parametrize("mode", ["transaction", "autocommit", "BEGIN under autocommit"])
def test_advice_that_fails_falls_back_to_the_query_as_written(notes, advisor, caplog, mode):
    with writable(notes) as connection:
        connection.autocommit = mode != "transaction"
        cursor = connection.cursor()
        cursor.execute(
            f"{'BEGIN;' * ('BEGIN' in mode)}TRUNCATE written; INSERT INTO written SELECT 1"
        )
        status = connection.info.transaction_status
        assert advisor.execute(cursor, GUARDED, [0, 0]) and cursor.fetchall() == [(10,)]
        assert not advisor.execute(cursor, GUARDED, [5, 5]) and cursor.fetchall() == [(10,)]
        assert "DivisionByZero" in caplog.text and connection.info.transaction_status == status
        cursor.execute("SELECT count(*), current_setting('jit') FROM written")
        assert cursor.fetchall() == [(1, "on")]
        with pytest.raises(psycopg2.errors.DivisionByZero):  # The query's own error stays.
            advisor.execute(cursor, GUARDED, [4, 5])


def test_advice_that_passes_a_limit_of_the_servers_falls_back(tmp_path, notes, catalog):
    sql, huge = "SELECT count(*) FROM note", "SELECT array_fill(1, ARRAY[200000000])"
    entry = Entry(sql, advice=Advice(huge, {}, ""), assumes=assumptions_of(bind(sql, catalog)))
    (tmp_path / FILE).write_bytes(msgspec.json.encode(entry))
    with writable(notes) as connection:
        assert not Advisor(tmp_path).execute(cursor := connection.cursor(), sql)
        assert cursor.description[0].name == "count"


def test_a_named_cursor_gets_no_advice_that_can_fail(notes, advisor):
    with writable(notes) as connection:
        connection.autocommit = False
        cursor = connection.cursor("streaming")
        assert not advisor.execute(cursor, GUARDED, [5, 5]) and cursor.fetchall() == [(10,)]


def test_released_advice_that_picks_among_equal_values_is_not_applied(tmp_path, notes, catalog):
    sql = "SELECT max(wait) FROM note"
    line = {"query": sql, "advice": Advice(sql, {}, ""), "version": 1}
    (tmp_path / FILE).write_bytes(msgspec.json.encode(line))
    (tmp_path / "catalog.json").write_bytes(msgspec.json.encode(catalog))
    assert "not safe" in read_entries(tmp_path)[0].note
    with writable(notes) as connection:
        assert not Advisor(tmp_path).execute(connection.cursor(), sql)

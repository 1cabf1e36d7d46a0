from itertools import repeat

import psycopg2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.errors import PlancastError
from plancast.postgres.connection import read_only
from plancast.sql.errors import QueryError
from plancast.sql.parser import parse_select
from plancast.workloads.readers import statements
from plancast.workloads.readers.parameters import filled, read_parameters
from plancast.workloads.readers.statements import split_statements

TRICKY = st.lists(st.sampled_from([*"';\"$\\\n eE1é", "--", "/*", "*/", "$$", "$1"])).map("".join)


@pytest.mark.parametrize(
    "first",
    [
        "SELECT 'a;''b'",
        r"SELECT E'a\';', 'b\'",
        r"SELECT date'\'",
        'SELECT 1 AS "a;""b"',
        "SELECT $$;$$, $x$ $$; $x$",
        "SELECT a$b$c, $1,$2",
        "SELECT /* /* ; */ ' */ 1",
        "SELECT 1 -- it's;\n + 2",
        "SELECT 1 -- a bare return ends it too\r + 2",
        "SELECT E'a' -- goes on\n '\\';'",
        "SELECT ${0}$'${0}$".format("long" * 20),
    ],
)
def test_only_a_bare_semicolon_splits(first):
    assert [s.text for s in split_statements(f"{first}; SELECT 2")] == [first, "SELECT 2"]


def test_no_break_spaces_are_spaces_outside_quotes():
    assert split_statements("SELECT\xa0'a\xa0b'")[0].text == "SELECT 'a\xa0b'"


def test_statements_know_their_place():
    text = "\ufeff\\timing on\n/* a */ SELECT 1 \\g\n;; SELECT\n  x; -- end"
    one, two = split_statements(text)
    assert (one[:3], two[:3]) == (("SELECT 1", 2, 9), ("SELECT\n  x", 3, 4))
    assert two.place(two.text.index("x")) == (4, 3)


@pytest.mark.parametrize("opener", ["'", '"', "$$", "/*", "E'\\'"])
def test_an_open_quote_spares_the_statements_before_it(opener):
    found = split_statements(f"SELECT 1; SELECT {opener} a; b")
    assert [(s.text[:6], s.closed) for s in found] == [("SELECT", True), ("SELECT", False)]


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("((select*from t))", "SELECT"),
        ("VALUES(1)", "SELECT"),
        ("SELECT 'insert into', t.into, 1 AS into FROM t FOR UPDATE", "SELECT"),
        ("WITH a AS (SELECT delete FROM t) SELECT updated, set FROM a FOR UPDATE", "SELECT"),
        ("SELECT 1 INTO t", "SELECT INTO"),
        ("WITH a AS (UPDATE t SET x = 1 RETURNING x) TABLE a", "UPDATE"),
        ("WITH a AS (SELECT 1)INSERT INTO t TABLE a", "INSERT"),
        ("WITH a AS (SELECT 1) DELETE FROM t", "DELETE"),
        ("SELECT 1\nALTER ROLE r PASSWORD 'x'", "ALTER"),
        ("explain select 1", "EXPLAIN"),
        ("hunter2", "unknown"),
    ],
)
def test_kinds(sql, kind):
    assert [statement.kind for statement in split_statements(sql)] == [kind]


@given(TRICKY)
def test_any_text_splits_into_parts_of_itself(text):
    lines = text.split("\n")
    for statement in split_statements(text):
        rest = "\n".join(lines[statement.line - 1 :])[statement.column - 1 :]
        assert statement.text and rest.startswith(statement.text)


@pytest.fixture(scope="module")
def cursor(server):
    with read_only(server) as connection, connection.cursor() as cursor:
        yield cursor


@given(st.lists(st.none() | TRICKY, min_size=2, max_size=2), st.sampled_from(["on", "off"]))
def test_bound_values_reach_the_server_unchanged(cursor, values, conforming):
    logged = ["NULL" if v is None else "'" + v.replace("'", "''") + "'" for v in values]
    read = read_parameters(f"$1 = {logged[0]}, $2 = {logged[1]}")
    sql = filled("SELECT $2,$1::text, '$1' AS a$1 -- $3", read, 10_000)
    assert len(split_statements(sql)) == 1
    cursor.execute(f"SET standard_conforming_strings = {conforming}")
    cursor.execute(sql)
    assert cursor.fetchall() == [(values[1], values[0], "$1")]


LEXEMES = st.lists(
    st.sampled_from([*"'\"\\\n\r a", "E'", "\\'", "''", "--", "/*", "*/", "$$", "$a$"]), max_size=4
).map("".join)


@settings(max_examples=1500)
@given(st.sampled_from(["1 ", "'a'", "E'a'", "E'a'\n'", "1 --"]), LEXEMES, LEXEMES)
def test_a_second_statement_is_seen_where_the_server_sees_one(cursor, start, middle, end):
    sql = f"SELECT {start}{middle};SELECT 2 AS second --{end}"
    cursor.connection.rollback()
    try:
        cursor.execute(sql)
    except psycopg2.Error:
        return
    runs_two = cursor.description[0].name == "second"
    assert len(split_statements(sql)) == 1 + runs_two
    if runs_two:
        with pytest.raises(QueryError):
            parse_select(sql)


def test_a_file_past_the_limit_is_not_read_to_its_end(monkeypatch):
    monkeypatch.setattr(statements, "MAX_FILE_CHARACTERS", 99)
    with pytest.raises(PlancastError, match=r"endless\.sql is longer than 99 characters"):
        statements.read_statements(repeat("SELECT 1;"), "endless.sql")


def test_values_that_cannot_be_filled_in():
    assert read_parameters("$1 = 'cut sho") is None
    assert filled("SELECT $2", ["a"], 100) is None
    assert filled("SELECT $1, $1", ["a" * 60], 100) is None

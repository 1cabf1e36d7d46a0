"""Each query runs on SQLite, and its translation on PostgreSQL. The rows must agree."""

import sqlite3
from collections import Counter
from contextlib import closing
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plancast.postgres.connection import read_only
from plancast.postgres.load import load_tables
from plancast.sql.errors import QueryError
from plancast.workloads.sqlite.database import read_database
from plancast.workloads.sqlite.scope import describe
from plancast.workloads.sqlite.translate import translate
from plancast.workloads.tables import Tables

SCHEMA = r"""
CREATE TABLE Owner (Id INT PRIMARY KEY, Name TEXT NOT NULL, "User" TEXT, Zip TEXT);
INSERT INTO Owner VALUES (1, 'Ann', 'a\b', '01'), (2, 'bob', NULL, '20'), (3, 'Cy', 'c', '3');
CREATE TABLE Pet (Id INT PRIMARY KEY, Owner INT, Kind TEXT, Weight REAL, Tag TEXT, "2nd %" INT);
INSERT INTO Pet VALUES
    (1, 1, 'cat', 4.5, '1', 7), (2, 1, 'dog', 20, '12 kg', 0), (3, 2, 'dog', 9, 'none', NULL),
    (4, NULL, 'eel', NULL, NULL, 2), (5, 2, 'dog', 30, '2.0', 3);
"""

QUERIES = r"""
SELECT Name FROM OWNER WHERE name = "Ann" OR "NAME" = "bob"
SELECT user, "2nd %" FROM owner JOIN pet ON pet.owner = owner.id
SELECT name FROM owner WHERE name LIKE "%B%" OR user LIKE 'a\b'
SELECT id FROM pet WHERE id NOT LIKE '%1%'
SELECT id FROM pet ORDER BY weight
SELECT id FROM pet ORDER BY weight DESC LIMIT 1, 4
SELECT o.id FROM owner o LEFT JOIN pet p ON p.owner = o.id ORDER BY p.id
SELECT id / 2, id / "2nd %", weight / 2 FROM pet
SELECT sum(tag), avg(tag), max(tag + 1) FROM pet
SELECT avg(zip), sum(DISTINCT zip) FROM owner
SELECT p.id FROM pet p JOIN owner o ON p.owner = o.zip
SELECT id FROM owner WHERE id IN (SELECT tag FROM pet)
SELECT id FROM pet WHERE tag NOT IN (SELECT id FROM owner)
SELECT id FROM pet WHERE tag > (SELECT avg(id) FROM owner)
SELECT id FROM pet WHERE tag BETWEEN 1 AND 13 AND id IN ('1', 2, 'x')
SELECT kind FROM pet GROUP BY kind HAVING count(*) > '1'
SELECT name, count(*) FROM owner o JOIN pet p ON p.owner = o.id GROUP BY p.owner
SELECT id, tag, max(weight) FROM pet GROUP BY kind
SELECT id, kind, min(weight) FROM pet
SELECT id, count(*) FROM pet WHERE id > 9
SELECT * FROM pet GROUP BY kind HAVING count(*) = 1
SELECT kind, count(*) AS n FROM pet GROUP BY 1 HAVING n > 1
SELECT weight * 2 AS twice FROM pet WHERE twice > 20 ORDER BY twice
SELECT DISTINCT name FROM owner o JOIN pet p ON p.owner = o.id ORDER BY o.id DESC
SELECT DISTINCT kind FROM pet GROUP BY kind ORDER BY count(*) DESC LIMIT 1
SELECT name FROM owner WHERE id = (SELECT owner FROM pet WHERE kind = "dog" ORDER BY id)
SELECT name FROM owner o WHERE EXISTS (SELECT * FROM pet WHERE tag = o.id AND "zip" = '01')
SELECT count(*) FROM (SELECT kind FROM pet UNION SELECT name FROM owner)
SELECT n FROM (SELECT tag AS n FROM pet) WHERE n = 1
WITH heavy AS (SELECT tag FROM pet WHERE weight > 5) SELECT * FROM heavy WHERE tag > 2
SELECT id FROM pet UNION SELECT id FROM owner INTERSECT SELECT owner FROM pet
SELECT id FROM owner EXCEPT SELECT tag FROM pet
SELECT count(*) FROM owner a JOIN pet p ON p.owner = b.id JOIN owner b ON a.id < b.id
SELECT count(*) FROM owner JOIN pet
"""


@pytest.fixture(scope="module")
def lite():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(SCHEMA)
        yield connection


@pytest.fixture(scope="module")
def tables(lite):
    return read_database(lite.serialize())


@pytest.fixture(scope="module")
def check(lite, tables, server):
    [(path,)] = load_tables(server, Tables({"pets": tables})).values()
    schema = describe(tables)

    def comparable(rows, is_ordered):
        rows = [
            tuple(round(float(v), 9) if isinstance(v, float | Decimal) else v for v in row)
            for row in rows
        ]
        return rows if is_ordered else Counter(rows)

    def same_rows(sql):
        connection.rollback()
        cursor.execute(f"SET search_path = {path}; {translate(sql, schema)}")
        is_ordered = "ORDER BY" in sql
        expected = comparable(lite.execute(sql), is_ordered)
        assert comparable(cursor.fetchall(), is_ordered) == expected, cursor.query

    with read_only(server) as connection, connection.cursor() as cursor:
        yield same_rows


@pytest.mark.parametrize("sql", QUERIES.strip().splitlines())
def test_the_meaning_is_kept(check, sql):
    check(sql)


OPERANDS = ["p.id", "weight", "tag", "zip", "kind", "2", "-1", "4.5", "'2'", '"20"', "'x'", "''"]


@settings(max_examples=200)
@given(
    left=st.sampled_from([*OPERANDS, "p.id + 1", "(SELECT max(zip) FROM owner)"]),
    operator=st.sampled_from(["=", "!=", "<", ">="]),
    right=st.sampled_from(OPERANDS),
)
def test_any_two_types_compare_as_in_sqlite(check, left, operator, right):
    check(f"SELECT p.id, o.id FROM pet p, owner o WHERE {left} {operator} {right}")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "SELECT id FROM pet WHERE id > = 1 AND id < = 2 AND kind ! = '> =' AND '<' = tag",
            "SELECT id FROM pet WHERE id >= 1 AND id <= 2 AND kind <> '> =' AND '<' = tag",
        ),
        ("SELECT name FROM owner GROUP BY id", "SELECT name FROM owner GROUP BY id"),
        ("SELECT id FROM owner ORDER BY name DESC", "SELECT id FROM owner ORDER BY name DESC"),
        ("SELECT (SELECT MAX(id) FROM pet)", "SELECT (SELECT MAX(id) FROM pet)"),
    ],
)
def test_no_more_is_changed_than_must_be(tables, sql, expected):
    assert translate(sql, describe(tables)) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "",
        "DROP TABLE pet",
        "SELECT 1; SELECT 2",
        "SELECT 'a",
        "SELECT",
        "SELECT sum(DISTINCT)",
        "SELECT 1 IN (1 UNION FROM pet)",
    ],
)
def test_anything_but_one_select_is_refused(sql):
    with pytest.raises(QueryError):
        translate(sql, {})


WORDS = sorted(set(QUERIES.replace("(", " ( ").replace(")", " ) ").split()))


@settings(max_examples=300)
@given(sql=st.sampled_from(QUERIES.strip().splitlines()), data=st.data())
def test_a_damaged_query_is_translated_or_refused(tables, sql, data):
    words = sql.replace("(", " ( ").replace(")", " ) ").split()
    place = data.draw(st.integers(0, len(words) - 1))
    words[place : place + 1] = data.draw(st.lists(st.sampled_from(WORDS), max_size=2))
    try:
        assert "SELECT" in translate(" ".join(words), describe(tables))
    except QueryError as error:
        assert str(error) in (
            "syntax error",
            "not a single SELECT statement",
            "PostgreSQL has no equivalent",
        )

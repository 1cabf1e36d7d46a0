"""Advice for other pages, dates and lists gives the rows of the query as written."""

import math

import pytest

from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.spans import Span
from plancast.advice.stored import Entry
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import stopwatch
from plancast.rewrites.date_range import date_range
from plancast.rewrites.limit_branches import limit_branches
from plancast.rewrites.rewrite import changes_by
from plancast.sql.binder import bind
from plancast.sql.properties import Facts
from plancast.tuning.candidate import Candidate
from plancast.tuning.general import advice as general
from plancast.tuning.general.loosening import loosened, roles_in
from plancast.tuning.races import Racer

VISITS = """
CREATE TABLE visit (id int PRIMARY KEY, at timestamp NOT NULL);
INSERT INTO visit
SELECT n, timestamp '2024-01-01' + n * interval '5 h' FROM generate_series(1, 60) n;
ANALYZE
"""
PAGED = "SELECT id FROM visit UNION ALL SELECT -id FROM visit ORDER BY 1 LIMIT {} OFFSET {}".format
DATED = "SELECT id FROM visit WHERE at::date = {} AND id NOT IN ({}) ORDER BY id".format


@pytest.fixture(scope="module")
def visits(new_database):
    return new_database("visits", VISITS)


@pytest.fixture
def generalized(visits, settings):
    def make(sql, rule):
        written = Candidate.written(bind(sql, catalog := read_catalog(visits)))
        made = written.after([next(changes_by(rule, Facts(written.query)))])
        entry = Entry(sql, advice=Advice(made.sql, {}, ""), steps=made.steps)
        entry.default_ms, entry.advised_ms = 1000, 100
        with stopwatch(visits, ["public"]) as watch:
            racer = Racer(watch, settings.proof, lambda: 1e9, leniency=math.inf)
            general.add_general_advice(racer, catalog, [entry])
        return entry

    return make


@pytest.mark.parametrize(
    ("rule", "logged", "others"),
    [
        (limit_branches, PAGED(5, 5), [PAGED(50, 7), PAGED(1, 0)]),
        (
            date_range,
            DATED("date '2024-01-02'", "1, 2"),
            [DATED("'2024-01-09'", "40"), DATED("'2024-01-05 00:00'::timestamp", "1, 2, 21")],
        ),
    ],
)
def test_no_constant_of_the_logged_query_stays(generalized, visits, execute, rule, logged, others):
    matcher = Matcher([entry := generalized(logged, rule)])
    assert [each.sql for each in matcher.matches(logged)] == [entry.advice.sql]
    for sql in others:
        (match,) = matcher.matches(sql)
        assert execute(visits, match.sql) == execute(visits, sql) != []


def test_a_value_past_its_span_runs_as_written(generalized, monkeypatch):
    monkeypatch.setattr(general, "reach", lambda *_, only: {min(only): Span(high="9")})
    matcher = Matcher([generalized(PAGED(5, 5), limit_branches)])
    assert [len([*matcher.matches(PAGED(size, 0))]) for size in (9, 10)] == [1, 0]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a > date '2024-01-01' - 1 FETCH FIRST 5 ROWS ONLY", "a > $1::date - 1 FETCH FIRST $2"),
        ("a = '2024-01-01' OR b = '2024-01-01' LIMIT 5 OFFSET 5", "a = $1 OR b = $1 LIMIT $2 OFF"),
        ("a NOT IN (1.5) AND b = '20240101'", "a <> ALL ($1::numeric[]) AND b = '20240101'"),
        ("a = (SELECT 1 LIMIT 1 OFFSET 0) LIMIT 1", "a = (SELECT 1 LIMIT 1 OFFSET 0) LIMIT $1"),
    ],
)
def test_what_becomes_a_placeholder(written, expected):
    sql = f"SELECT a FROM t WHERE {written}"
    template = loosened(sql, (), roles_in(sql, ())).sql
    assert template.startswith(f"SELECT a FROM t WHERE {expected}")
    assert [*Matcher([Entry(template, advice=Advice(template, {}, ""))]).matches(sql)]

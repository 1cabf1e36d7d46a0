"""A slow log holds only the values that were slow. Advice must not harm the others."""

import pytest

from plancast.advice.matching import Matcher
from plancast.advice.pinning import Advice
from plancast.advice.stored import Entry, read_entries
from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import read_only
from plancast.postgres.statistics import read_catalog
from plancast.postgres.timing import TimedOut, stopwatch
from plancast.sql.binder import bind
from plancast.tuning.export import export
from plancast.tuning.values.others import draw_values

# Ten old users wrote the first events, and ten new ones the last.
EVENTS = """
CREATE TABLE event AS
    SELECT n AS id, n % 10 + 100 * (n > 149000)::int AS user_id, 'K' || n % 3 AS kind
    FROM generate_series(1, 150000) n;
ALTER TABLE event ADD PRIMARY KEY (id);
CREATE INDEX ON event (user_id);
ALTER TABLE event ALTER user_id SET STATISTICS 10, ALTER user_id SET (n_distinct = 11);
ANALYZE
"""
FIRST = "SELECT * FROM event WHERE user_id = {} ORDER BY id LIMIT 1".format


@pytest.fixture(scope="module")
def events(new_database):
    return new_database("events", EVENTS)


def test_the_gain_is_kept_for_the_logged_values_and_the_rest_run_as_written(tmp_path, tune, events):
    logged = list(map(FIRST, range(100, 109)))
    # The search ends by its patience, however busy the machine is.
    tuned = tune(tmp_path, logged, dsns=[events], patience=25, budget=600)
    export(tmp_path, tuned, read_catalog(events))
    (entry,) = read_entries(tmp_path)
    assert sorted(each[1] for each in entry.only_for) == list(map(str, range(100, 109)))
    assert '--   $1 = "108"' in (tmp_path / "sql/query_001.sql").read_text()
    advisor = Advisor(tmp_path)
    with read_only(events) as connection:
        cursor = connection.cursor()
        assert advisor.execute(cursor, FIRST("%s"), [108]) and cursor.fetchone()[0] == 149008
        assert not advisor.execute(cursor, FIRST("%s"), [3]) and cursor.fetchone()[0] == 3


@pytest.mark.parametrize(
    ("rest", "expected", "choosing"),
    [
        ("WHERE kind = $1", {"K0", "K1", "K2"}, {1}),
        ("e WHERE $1::text = lower(e.kind)", {"k0", "k1", "k2"}, {1}),
        ("WHERE kind = ANY ($1)", {'{"K0"}', '{"K1"}', '{"K2"}'}, {1}),
        ("WHERE $1 = '' OR kind ~ $1", {"", "K", "K1"}, {1}),
        ("WHERE kind LIKE $1", {"%", "K1", "K1%"}, {1}),
        ("WHERE kind ^@ $1", {"", "K", "K1"}, {1}),
        ("WHERE kind ~<~ $1", set(), {1}),
        ("WHERE kind IN ($1, 'a') OR $1 IS NULL", {"K0", "K1", "K2"}, {1}),
        ("WHERE (id, kind) > (5, $1)", {"K0", "K1", "K2"}, {1}),
        ("ORDER BY id LIMIT 5 OFFSET $1", {"10", "10000", "1000000"}, {1}),
        ("WHERE $1 > now()", set(), {1}),
        ("GROUP BY id HAVING count(*) > $1", set(), set()),
        ("ORDER BY id * $1", set(), set()),
    ],
)
def test_values_are_drawn_for_what_a_placeholder_is_compared_with(events, rest, expected, choosing):
    query = bind(f"SELECT id FROM event {rest}", read_catalog(events))
    with stopwatch(events, ["public"]) as watch:
        draws = draw_values(query, ("logged",), watch)
    drawn = {each.values[0] for each in draws.sets}
    assert (None in drawn) == bool(expected) and draws.choosing == choosing
    assert drawn - {None} == expected


def test_another_days_log_adds_its_values_to_the_proven_ones(tmp_path, tune, events):
    for users in ((100, 101), (102, 103)):
        tuned = tune(tmp_path, list(map(FIRST, users)), dsns=[events], patience=12)
        export(tmp_path, tuned, read_catalog(events))
    held = [values[1] for each in read_entries(tmp_path) for values in each.only_for]
    assert sorted(held) == ["100", "101", "102", "103"]


def test_a_gain_stands_if_there_is_no_time_for_other_values(tmp_path, tune, events, monkeypatch):
    def late(*_):
        raise TimedOut

    monkeypatch.setattr("plancast.tuning.holding.harms", late)
    (entry,) = tune(tmp_path, [FIRST(100), FIRST(101)], dsns=[events], patience=12).advised
    assert sorted(each[1] for each in entry.only_for) == ["100", "101"]


@pytest.mark.parametrize(
    ("condition", "logged", "sent", "other"),
    [
        ("a > $1", "2024-07-20 00:00:00+00", "'2024-07-20T02:00:00+02:00'::timestamptz", "'2024'"),
        ("a = $1", "1.50", "1.5", "1.51"),
        ("a = $1", "t", "true", "false"),
        ("a = $1", "it's", "'it''s'", "'its'"),
        ("$1::int IS NULL OR a = $1", "-1", "-1", "1"),
        ("$1::int IS NULL OR a = $1", None, "NULL", "'null'"),
    ],
)
def test_a_logged_value_is_known_as_a_driver_spells_it(condition, logged, sent, other):
    sql = f"SELECT 1 WHERE 1 = 1 AND {condition}"
    matcher = Matcher([Entry(sql, advice=Advice(sql, {}, ""), only_for=[{1: logged}])])
    (match,) = matcher.matches(sql.replace("$1", sent))
    assert match.sql == sql.replace("$1::int", f"CAST({sent} AS int)").replace("$1", f"({sent})")
    assert not list(matcher.matches(sql.replace("$1", other)))


@pytest.mark.parametrize(
    ("condition", "sent", "is_served"),
    [
        ("a > $1::numeric AND b", "a > 5 AND b", True),
        ("a > $1::numeric / 2", "a > 5.5 / 2", True),
        ("a > $1::numeric / 2", "a > 5 / 2", False),  # 2, not 2.5
        ("a = $1::numeric", "a = '0.1'", False),  # A real is 0.1 only as a real.
        ("a = $1 AND b IS NULL", "a = 1 and b is null", True),
    ],
)
def test_filling_keeps_the_meaning_of_a_value(condition, sent, is_served):
    sql = f"SELECT 1 FROM t WHERE {condition}"
    matcher = Matcher([Entry(sql, advice=Advice(sql, {}, ""))])
    assert bool(list(matcher.matches(f"SELECT 1 FROM t WHERE {sent}"))) == is_served

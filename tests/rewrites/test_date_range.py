"""The added range must hold every row of its condition, on the days when clocks change."""

from itertools import product

import pytest

from plancast.postgres.connection import writable
from plancast.postgres.statistics import read_catalog
from plancast.rewrites.date_range import date_range
from plancast.rewrites.rewrite import changes_by
from plancast.sql.binder import bind
from plancast.sql.properties import Facts
from plancast.tuning.candidate import Candidate

CHANGES = {
    "America/Havana": "2020-11-01",  # Midnight comes twice.
    "America/St_Johns": "2006-10-29",  # A minute past midnight, it is the day before again.
    "America/Sao_Paulo": "2017-10-15",  # Midnight is skipped.
    "Pacific/Apia": "2011-12-30",  # The whole day is skipped.
    "America/Juneau": "1867-10-19",  # A whole day comes twice.
}
SUBJECTS = (
    "instant::date",
    "instant::timestamp",
    "date(local::timestamptz)",
    "day::timestamptz",
    "date_trunc('hour', instant)",
    "date_trunc('day', instant)",
    "date_trunc('day', instant)::date",
    "date_trunc('month', day)",
    "date_trunc('week', local)",
    "date_trunc('day', instant, 'Pacific/Apia')",
    "(instant AT TIME ZONE 'America/St_Johns')::date",
    "(instant AT TIME ZONE 'UTC')::date",
    "local AT TIME ZONE 'Pacific/Apia'",
    "(instant + interval '1 day')::date",
    "local - interval '90 minutes'",
    "day + 1",
)


@pytest.fixture(scope="module")
def moments(new_database):
    with writable(dsn := new_database("moments")) as connection:
        connection.autocommit = True
        (cursor := connection.cursor()).execute(
            """SET timezone = 'UTC'; SET jit = off;
            CREATE TABLE moment (zone text, instant timestamptz, local timestamp, day date);
            CREATE TABLE given (LIKE moment);
            INSERT INTO moment SELECT zone, t, t, t FROM unnest(%s, %s::date[]) c(zone, day),
                generate_series(day - 1, day + 2, '30 minutes') t;
            INSERT INTO moment SELECT DISTINCT zone, t, t, t
                FROM moment, unnest('{infinity,-infinity}'::timestamptz[]) t;
            INSERT INTO given SELECT * FROM moment WHERE NOT isfinite(local)
                OR local::time IN ('00:00', '02:30', '04:30', '10:00', '23:30')""",
            [list(CHANGES), list(CHANGES.values())],
        )
        yield cursor, read_catalog(dsn)


def rewritten(sql, catalog):
    written = Candidate.written(bind(sql, catalog))
    return written.after([*changes_by(date_range, Facts(written.query))]).sql


@pytest.mark.parametrize("subject", SUBJECTS)
def test_no_row_is_lost_in_any_session_time_zone(moments, subject):
    cursor, catalog = moments
    for operator, value in product(("<=", ">="), ("instant", "local", "day")):
        given = f"(SELECT zone AS z, {value} AS v FROM given) g"
        sql = f"SELECT count(*) FROM moment JOIN {given} ON zone = z WHERE {subject} {operator} v"
        new = rewritten(sql, catalog)
        assert new.count("CASE") == 1
        for zone in CHANGES:
            own = " AND z = current_setting('timezone')"
            cursor.execute(f"SET timezone = '{zone}'; SELECT ({sql}{own}), ({new}{own})")
            before, after = cursor.fetchone()
            assert before == after > 0, (zone, new)


@pytest.mark.parametrize(
    "test",
    [
        "local + interval '1 month' {} '2020-11-30 12:00'",
        "day - interval '13 months -2 days' {} '2019-10-03'",
        "timestamptz '2020-11-03 05:00Z' - instant {} '2 days 1 hour'",
        "local - timestamp '2020-10-01' {} interval '31 days'",
        "date '2020-11-05' - day {} 4",
    ],
)
def test_a_shift_or_a_difference_loses_no_row(moments, test):
    cursor, catalog = moments
    for operator, zone in product(("<=", ">", "="), CHANGES):
        old = f"SELECT count(*) FROM moment WHERE {test.format(operator)}"
        new = rewritten(old, catalog)
        assert " AND " in " ".join(new.split())
        finite = "WITH moment AS MATERIALIZED (SELECT * FROM moment WHERE isfinite(day))"
        cursor.execute(f"SET timezone = '{zone}'; {finite} SELECT ({old}), ({new})")
        before, after = cursor.fetchone()
        assert before == after and (before or operator == "="), (zone, new)


@pytest.mark.parametrize("value", ["2011-12-31", "5874897-12-31", "-infinity", None])
def test_a_placeholder_may_take_any_value(moments, value):
    cursor, catalog = moments
    sql = "SELECT count(*) FROM moment WHERE instant::date <= %(day)s"
    cursor.execute(f"SELECT ({sql}), ({rewritten(sql, catalog)})", {"day": value})
    before, after = cursor.fetchone()
    assert before == after

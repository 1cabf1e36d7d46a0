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


@pytest.mark.parametrize("value", ["2011-12-31", "5874897-12-31", "-infinity", None])
def test_a_placeholder_may_take_any_value(moments, value):
    cursor, catalog = moments
    sql = "SELECT count(*) FROM moment WHERE instant::date <= %(day)s"
    cursor.execute(f"SELECT ({sql}), ({rewritten(sql, catalog)})", {"day": value})
    before, after = cursor.fetchone()
    assert before == after

"""A session's SET search_path, from its log to the advice that the same session gets."""

import json

import pytest

from plancast.postgres.advisor import Advisor
from plancast.postgres.connection import read_only
from plancast.postgres.copies import identified
from plancast.postgres.statistics import read_catalog
from plancast.tuning.export import export
from plancast.tuning.run import tune_workload
from plancast.workloads.readers.workload import read_workload
from plancast.workloads.sessions import as_sent, wide_path, with_schemas

TENANTS = """
CREATE SCHEMA north; CREATE SCHEMA "So uth"; CREATE SCHEMA odd;
CREATE TYPE north.mood AS ENUM ('calm');
CREATE TABLE north.c AS TABLE c; CREATE TABLE "So uth".c AS TABLE c LIMIT 200;
CREATE TABLE odd.t ();
CREATE FUNCTION north.sole() RETURNS int IMMUTABLE RETURN 1;
CREATE FUNCTION north.twin() RETURNS int IMMUTABLE RETURN 1;
CREATE FUNCTION "So uth".twin() RETURNS int IMMUTABLE RETURN 2;
CREATE FUNCTION odd.lower(int) RETURNS int RETURN 2;
ANALYZE north.c
"""


@pytest.fixture(scope="module")
def catalog(dsn, execute):
    execute(dsn, TENANTS)
    yield read_catalog(dsn)
    execute(dsn, 'DROP SCHEMA north, "So uth", odd CASCADE')


def logged(folder, catalog, *entries):
    lines = (f"10:00 [{session}] LOG:  statement: {text}\n" for session, text in entries)
    (folder / "pg.log").write_text("".join(lines))
    return with_schemas(read_workload(folder / "pg.log", "db")[0], catalog)


@pytest.mark.parametrize(
    "expected",
    [
        """SELECT 'é', c.id FROM @C, a, public.c x JOIN ONLY @"c" y USING (id) FOR SHARE OF c""",
        "WITH c AS (TABLE @c), d AS (TABLE c) SELECT (TABLE c) FROM d",
        "WITH RECURSIVE c AS (SELECT 1 UNION TABLE c) TABLE c",
        "SELECT @sole(), @twin(), lower(name) FROM north.c x, @c",
    ],
)
def test_only_what_the_session_finds_elsewhere_is_qualified(tmp_path, catalog, expected):
    sent = expected.replace("@", "")
    queries = logged(tmp_path, catalog, (1, "SET search_path = north, public"), (1, sent))
    assert queries["sql"].tolist() == [expected.replace("@", '"north".')]
    assert as_sent(queries["sql"][0], queries["schemas"].fillna("[]")[0]) == sent


def test_each_session_has_its_own_path_for_as_long_as_it_holds(tmp_path, catalog):
    entries = [
        *((1, "SET search_path TO north"), (2, "BEGIN"), (2, 'SET LOCAL search_path = "So uth"')),
        *((1, "TABLE c"), (2, "TABLE c"), (3, "TABLE c"), (2, "COMMIT"), (2, "TABLE c")),
        *((3, "SELECT set_config('search_path', 'absent, North', false)"), (3, "TABLE c")),
        *((3, "BEGIN"), (3, "RESET ALL"), (3, "ROLLBACK"), (3, "TABLE c")),
        *((1, "DISCARD ALL"), (1, "TABLE c"), (1, "SET SCHEMA 'public'; TABLE c")),
    ]
    queries = logged(tmp_path, catalog, *entries)
    assert dict(queries[["sql", "weight"]].to_numpy()) == {
        'TABLE "north".c': 3,
        'TABLE "So uth".c': 1,
        "TABLE c": 4,
    }


@pytest.mark.parametrize(("path", "sql"), [("north", "SELECT twin()"), ("odd", "SELECT lower(1)")])
def test_a_function_that_no_table_vouches_for_is_not_guessed(tmp_path, catalog, path, sql):
    queries = logged(tmp_path, catalog, (1, f"SET search_path = {path}"), (1, sql))
    assert "add options=-csearch_path" in queries["problem"][0]
    assert wide_path(catalog, ["odd", "$user", "north"]) == ["public", "north"]


def test_advice_serves_the_sessions_that_see_the_same_tables(
    tmp_path, dsn, catalog, settings, slow
):
    sql = slow(1, "count(*), NULL::mood")
    queries = logged(tmp_path, catalog, (1, "SET search_path = north, public"), (1, sql))
    own = settings.model_copy(update={"out": str(tmp_path / "out")})
    own.folder.mkdir()
    export(own.folder, tune_workload([identified(dsn)], catalog, queries, own, None, 0), catalog)
    assert json.loads((own.folder / "advice.jsonl").read_text())["sent"] == sql
    advisor = Advisor(own.folder)
    for path, is_advised in (("north, public", True), ('"So uth", north, public', False)):
        with read_only(dsn) as connection, connection.cursor() as cursor:
            cursor.execute(f"SET search_path = {path}; {sql}")
            rows = cursor.fetchall()
            assert bool(advisor.execute(cursor, sql)) == is_advised
            assert cursor.fetchall() == rows

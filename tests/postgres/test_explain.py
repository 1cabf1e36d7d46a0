import json
import os
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psycopg2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg2.extensions import make_dsn, parse_dsn

from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import ServerError, read_only
from plancast.postgres.explain import explain, explain_queries
from plancast.postgres.programs import find_programs
from plancast.postgres.statement import single_select
from plancast.postgres.statistics import read_catalog
from plancast.sql.errors import QueryError
from plancast.sql.names import quoted

SCHEMA = """
CREATE TABLE t (id int PRIMARY KEY, word text, day date);
INSERT INTO t SELECT n, 'w', '2020-01-01' FROM generate_series(1, 5000) n;
CREATE TABLE parts (n int) PARTITION BY LIST (n);
CREATE TABLE one PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE two PARTITION OF parts FOR VALUES IN (2);
CREATE SEQUENCE counter;
CREATE FUNCTION slow() RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_sleep(60); RETURN 1; END';
CREATE FUNCTION sneaky() RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN nextval(''counter''); END';
CREATE ROLE stranger LOGIN;
ANALYZE t
"""


@pytest.fixture(scope="module")
def database(database_with):
    return database_with(SCHEMA)


@pytest.fixture(scope="module")
def catalog(database):
    return read_catalog(database.dsn, {"db": ["public"]})


def frame(*statements):
    columns = {"query_id": [f"q{n}" for n in range(len(statements))], "database": "db"}
    return pd.DataFrame(columns | {"sql": statements, "weight": 2.0, "problem": None})


@pytest.fixture(scope="module")
def outcome(database, catalog):
    """A statement's plan, or the reason why it has none."""

    def explained(sql, dsn=database.dsn):
        plans, rejects = explain_queries(dsn, catalog, frame(sql), 10)
        return json.loads(plans.plan[0]) if len(plans) else rejects.reason[0]

    return explained


def test_each_query_is_planned_or_rejected(database, catalog):
    queries = frame("TABLE t", "SELECT nope FROM t", "TABLE t", "?", "TABLE t")
    queries.loc[3, "problem"] = "unreadable"
    queries.loc[4, "database"] = "other"
    queries.index = [9, 9, 7, 6, 5]
    steps = []
    plans, rejects = explain_queries(
        database.dsn, catalog, queries, 10, lambda *step: steps.append(step)
    )
    assert plans[["query_id", "weight"]].to_numpy().tolist() == [["q0", 2.0], ["q2", 2.0]]
    assert rejects[["query_id", "stage", "reason"]].to_numpy().tolist() == [
        ["q1", "plan_extraction", 'undefined column: column "nope" does not exist'],
        ["q3", "ingestion", "unreadable"],
        ["q4", "plan_extraction", "the database is missing: other"],
    ]
    assert steps[-1] == (5, 5)


def test_an_empty_workload(database, catalog):
    plans, rejects = explain_queries(database.dsn, catalog, frame("").iloc[:0], 10)
    assert plans.empty and rejects.empty and "plan" in plans and "reason" in rejects


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT 1; DROP TABLE t", "more than one statement"),
        ("SELECT 1; COMMIT; DROP TABLE t", "more than one statement"),
        ("ANALYZE SELECT nextval('counter')", "not a SELECT"),
        ("(ANALYZE) SELECT nextval('counter')", "syntax error"),
        ("DELETE FROM t", "not a SELECT"),
        ("WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone", "writes"),
        ("WITH unread AS (DELETE FROM t) SELECT $1::int", "writes"),
        ("WITH x AS (SELECT 1) UPDATE t SET word = 'x'", "writes"),
        ("SELECT * INTO copied FROM t", "writes"),
        ("SELECT sneaky()", "read-only"),
        ("SELECT 1\0; DROP TABLE t", "NUL"),
    ],
)
def test_nothing_is_written(database, outcome, sql, reason):
    assert reason in outcome(sql)
    state = "SELECT count(*), to_regclass('copied'), (SELECT is_called FROM counter) FROM t"
    assert database.run(f"{state} WHERE word = 'w'") == [(5000, None, False)]


def test_a_server_that_reads_quotes_differently_still_gets_one_statement(database, outcome):
    old_style = make_dsn(database.dsn, options="-c standard_conforming_strings=off")
    outcome(r"SELECT '\''; COMMIT; DROP TABLE t; --'", old_style)
    assert database.run("SELECT count(*) FROM t") == [(5000,)]


def test_nothing_is_executed(outcome):
    assert outcome("SELECT pg_sleep(60), 1 / (id - 1) FROM t;")["Node Type"]


@settings(max_examples=60)
@given(text=st.text(";'\"\\$%-/* \né", min_size=1, max_size=8))
def test_literals_and_names_keep_their_text(database, text):
    plain = "'" + text.replace("'", "''") + "'"
    escaped = "E" + plain.replace("\\", "\\\\")
    sql = f"SELECT {plain} AS {quoted(text)}, -- ;\n{escaped}, $q${text}$q$;"
    statement = single_select(sql)
    assert ";" not in statement.text
    with read_only(database.dsn) as connection, connection.cursor() as cursor:
        cursor.execute(statement.text)
        assert (cursor.description[0].name, *cursor.fetchone()) == (text,) * 4


def test_repeated_aliases_are_told_apart_in_the_order_of_the_text(outcome):
    plan = outcome("SELECT id FROM t WHERE id = (SELECT count(word) FROM t)")
    assert (plan["Alias"], plan["Plans"][0]["Plans"][0]["Alias"]) == ("t", "t_1")


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        ("id = $1", "(id = $1)"),
        ("id IN ($1,$2)", "ARRAY[$1, $2]"),
        ("day > date $1 - interval $2", "($1 - $2)"),
    ],
)
def test_placeholders_get_the_generic_plan(outcome, condition, text):
    assert text in str(outcome(f"SELECT * FROM t WHERE {condition}"))


def test_placeholders_with_no_generic_plan_get_a_reason(outcome, catalog):
    assert outcome("SELECT $1 + $2").startswith("no generic plan")
    pruned = outcome("SELECT * FROM parts WHERE n = $1")
    if catalog.server_version >= 160_000:
        assert len(pruned["Plans"]) == 2
    else:
        assert "partitions" in pruned


def test_the_session_is_left_as_it_was(database):
    with read_only(database.dsn) as connection, connection.cursor() as cursor:
        for sql in ("SELECT * FROM t WHERE id = $1", "SELECT 1 / 0 + $1"):
            with suppress(QueryError):
                explain(connection, sql, {"enable_seqscan": "off"})
        cursor.execute(
            "SELECT current_setting('enable_seqscan'), count(*) FROM pg_prepared_statements"
        )
        assert cursor.fetchall() == [("on", 0)]


def test_a_timeout_rejects_only_its_query_and_repeats_cost_nothing(database, catalog):
    queries = frame(*["SELECT slow()"] * 1000, "SELECT * FROM t", "SELECT 1")
    with closing(psycopg2.connect(database.dsn)) as other:
        other.cursor().execute("LOCK t")
        plans, rejects = explain_queries(database.dsn, catalog, queries, 0.3)
    assert plans.sql.tolist() == ["SELECT 1"]
    assert rejects.reason.str.startswith("timed out").sum() == 1001


def test_a_missing_right_is_a_reject(database, outcome):
    stranger = make_dsn(database.dsn, user="stranger")
    assert outcome("SELECT * FROM t", stranger).startswith("insufficient privilege")


def test_a_query_past_a_limit_does_not_reach_the_server(outcome):
    tables = ", ".join(f"t t{n}" for n in range(251))
    assert outcome(f"SELECT slow() FROM {tables}").startswith("more than 250 tables")


def test_a_lost_server_is_an_error_and_not_a_reject(database, catalog):
    def disconnect(done, total):
        database.run(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name = 'plancast'"
        )

    with pytest.raises(ServerError, match="Lost the connection"):
        explain_queries(database.dsn, catalog, frame("SELECT 1", "SELECT 2"), 10, disconnect)


@pytest.mark.parametrize("limit", [1, 2])
def test_many_queries_are_planned_in_order_whatever_the_connection_limit(database, catalog, limit):
    role = f"at_most_{limit}"
    database.run(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT {limit} IN ROLE pg_read_all_data")
    queries = frame(*(f"SELECT * FROM generate_series(1, {n})" for n in range(2, 200)))
    plans, _ = explain_queries(make_dsn(database.dsn, user=role), catalog, queries, 10)
    assert [json.loads(plan)["Plan Rows"] for plan in plans.plan] == list(range(2, 200))


def test_a_standby_serves_the_catalog_and_plans(at):
    with private_cluster() as dsn:
        data = Path(parse_dsn(dsn)["host"])

        def restart():
            user = data.stat().st_uid if os.geteuid() == 0 else None
            command = [find_programs() / "pg_ctl", "restart", "-D", data, "-l", data / "log"]
            subprocess.run([*command, "-o", options], check=True, user=user, cwd="/")

        options = "-c listen_addresses= -k . -p 5432 -c fsync=off -c wal_level=replica"
        restart()
        at(dsn).run("CREATE TABLE t AS SELECT 1 AS id; CREATE UNLOGGED TABLE passing (id int)")
        at(dsn).run("ALTER SYSTEM SET default_transaction_isolation = serializable")
        (data / "standby.signal").touch()
        restart()
        with read_only(dsn) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT pg_is_in_recovery()")
            assert cursor.fetchall() == [(True,)]
        catalog = read_catalog(dsn, {"db": ["public"]})
        queries = frame("SELECT * FROM t", "SELECT * FROM t WHERE id = $1", "SELECT * FROM passing")
        plans, rejects = explain_queries(dsn, catalog, queries, 10)
    assert (len(plans), len(rejects), catalog.find("t").pages) == (2, 1, 1)

"""The readers against what a real server writes."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal
from psycopg2.extensions import make_dsn, parse_dsn

from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import writable
from plancast.postgres.programs import find_programs
from plancast.workloads.readers.workload import read_workload

SECRET = "hunter2"
BOUND = "SELECT count(*) FROM pg_class WHERE relname = $1 OR relpages = $2"
SIMPLE = "SELECT 'a;\"b\r\n\té\n[7] LOG:  statement: TABLE forged',\n\n  count(*) FROM pg_am"
SETTINGS = {
    "statement": "log_statement=all",
    "statement and duration": "log_statement=all log_duration=on",
    "slow": "log_min_duration_statement=0",
    "plan": "auto_explain.log_min_duration=0",
    "all, text": "log_statement=all log_min_duration_statement=0 auto_explain.log_min_duration=0",
    "all, JSON": "log_min_duration_statement=0 auto_explain.log_min_duration=0"
    " auto_explain.log_format=json",
}
PROGRAMS = find_programs()


def run(program, *arguments, **options):
    command = [PROGRAMS / program, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd="/", **options)


def execute(dsn, *statements):
    with writable(dsn) as connection, connection.cursor() as cursor:
        connection.autocommit = True
        for statement in statements:
            cursor.execute(statement)


@pytest.fixture(scope="module")
def logging_server():
    with private_cluster() as dsn:
        data = Path(parse_dsn(dsn)["host"])
        with (data / "postgresql.auto.conf").open("a") as file:
            file.write(
                "logging_collector = on\nlog_destination = 'stderr,csvlog,jsonlog'\n"
                "log_filename = 'pg'\nlog_line_prefix = '%m [%p] %q%u@%d '\n"
                "shared_preload_libraries = 'auto_explain,pg_stat_statements'\n"
            )
        owner = {"user": data.stat().st_uid} if os.geteuid() == 0 else {}
        start = ("restart", "-w", "-D", data, "-l", data / "start.log")
        run("pg_ctl", *start, **owner)
        yield dsn, data / "log"


def logged(logging_server, folder, setting):
    """The parts of the three logs that a small workload adds under some settings."""
    dsn, logs = logging_server
    files = [logs / "pg", logs / "pg.csv", logs / "pg.json"]
    starts = [file.stat().st_size for file in files]
    dsn = make_dsn(dsn, options=" ".join(f"-c {each}" for each in setting.split()))
    execute(dsn, SIMPLE, SIMPLE, "SELECT 1; SELECT 2", f"ALTER ROLE plancast PASSWORD '{SECRET}'")
    # psycopg2 fills in values itself, so pgbench has to speak the extended protocol.
    script = BOUND.replace("$1", ":name").replace("$2", ":pages") + ";\n"
    values = ("-D", "name=it's", "-D", "pages=7")
    run(
        "pgbench", "-n", "-M", "extended", "-t", "3", *values, "-f", "-", dsn, input=script.encode()
    )
    execute(logging_server[0], "DO $$ BEGIN RAISE LOG 'the end'; END $$")
    for file, start in zip(files, starts, strict=True):
        for _ in range(1000):
            if b"the end" in (added := file.read_bytes()[start:]) and added.endswith(b"\n"):
                break
            time.sleep(0.01)
        (folder / file.name).write_bytes(added)
        yield folder / file.name


@pytest.mark.parametrize("name", SETTINGS)
def test_each_execution_counts_once_and_alike_in_each_format(logging_server, tmp_path, name):
    read = [read_workload(file, "db") for file in logged(logging_server, tmp_path, SETTINGS[name])]
    whole, left_out = read_workload(tmp_path, "db")
    assert sum(count for reason, count in left_out.items() if "is read as csvlog" in reason) == 2
    for queries, dropped in read:
        assert_frame_equal(queries.drop(columns="source"), whole.drop(columns="source"))
        rows = {row.sql: row for row in queries.itertuples()}
        # Alone, auto_explain shows values from PostgreSQL 16 on.
        unfilled = rows.pop(BOUND, None) if name == "plan" else None
        bound = unfilled or rows.pop(BOUND.replace("$1", "'it''s'").replace("$2", "'7'"))
        assert bound.weight == 3
        assert unfilled or (bound.template, json.loads(bound.parameters)) == (BOUND, ["it's", "7"])
        assert {sql: row.weight for sql, row in rows.items()} == {
            SIMPLE: 2,
            "SELECT 1": 1,
            "SELECT 2": 1,
        }
        assert [bound.total_ms > 0, rows[SIMPLE].total_ms > 0] == [name != "statement"] * 2
        assert dropped == ({} if name == "plan" else {"ALTER": 1})
        assert SECRET not in queries.to_csv()


def test_an_export_of_pg_stat_statements(logging_server, tmp_path):
    dsn, _ = logging_server
    execute(dsn, "CREATE EXTENSION pg_stat_statements", f"CREATE ROLE r PASSWORD '{SECRET}'")
    execute(dsn, *(f"SELECT amname FROM pg_am WHERE oid = {number}" for number in range(4)))
    export = tmp_path / "top.csv"
    with writable(dsn) as connection, connection.cursor() as cursor, export.open("w") as file:
        cursor.copy_expert("COPY (TABLE pg_stat_statements) TO STDOUT CSV HEADER", file)
    queries, dropped = read_workload(export, "db")
    row = queries.set_index("sql").loc["SELECT amname FROM pg_am WHERE oid = $1"]
    assert row["weight"] == 4 and row["total_ms"] > 0
    assert dropped["CREATE"] >= 2
    assert SECRET in export.read_text() and SECRET not in queries.to_csv()


@pytest.mark.parametrize(
    "options", ["", "-x", "-P border=2", "-P linestyle=unicode", "-x -P border=2"]
)
def test_psqls_own_tables(server, tmp_path, options):
    texts = ["SELECT a | b, 'é+'", "SELECT 1 +\n  2 -- note\nFROM t"]
    rows = ", ".join(f"($${text}$$)" for text in texts)
    columns = "3 AS calls, query, 1.5 AS total_exec_time, 9 AS rows"
    listing = f"SELECT {columns} FROM (VALUES {rows}) v (query)"
    run("psql", "-X", *options.split(), "-o", tmp_path / "top.txt", "-c", listing, server)
    queries, dropped = read_workload(tmp_path / "top.txt", "db")
    found = queries[["sql", "weight", "total_ms", "total_rows"]].to_numpy().tolist()
    assert (found, dropped) == ([[text, 3, 1.5, 9] for text in texts], {})

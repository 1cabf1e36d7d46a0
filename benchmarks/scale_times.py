"""The commands that time queries or predict their times, at one size and at ten times that."""

from functools import partial

import click
import msgspec
from databases import create_database
from harness import kedro_run, timed
from scale import compare, predict, write_queries
from scale_inputs import MISLEADING, MISPLANNED, create_tables

from plancast.advice.stored import read_entries
from plancast.postgres.cluster import private_cluster

_TABLES, _MEASURING = 30, "5s"


def measure(setup):
    with private_cluster() as server:
        with create_database(server, "shop") as (dsn, cursor):
            create_tables(cursor, _TABLES)
            cursor.execute(MISLEADING)
        compare(setup, "{:,} queries", 200, partial(learning_steps, dsn))
        compare(setup, "{:,} slow queries", 3, partial(advice_steps, dsn))
        compare(setup, "{:,} rows", 100_000, partial(row_steps, dsn))


def learning_steps(dsn, project, count):
    (project / "conf/local/credentials.yml").write_bytes(msgspec.json.encode({"source": dsn}))
    parameters = [f"generator.count={count}", "generator.max_tables=3"]
    parameters.append(f"measure.budget={_MEASURING}")
    yield (
        f"Kedro: `run_time`, measuring for {_MEASURING}",
        kedro_run(project, "run_time", parameters, "--env=source"),
    )
    write_queries(project)
    options = ("--queries=queries.sql", f"--measure={_MEASURING}", "--out=model")
    options += ("--params=enrichment.graph.count=0,graph.max_epochs=1",)
    yield (
        f"`plancast train --measure {_MEASURING}`",
        timed(project, "plancast", "train", "--dsn", dsn, *options),
    )
    yield "`plancast predict`, with run times", predict(project, "queries.sql")
    yield "the same with `--dsn`", predict(project, "queries.sql", "--dsn", dsn)


def advice_steps(dsn, project, count):
    (project / "queries.sql").write_text(";\n".join(map(MISPLANNED.format, range(count))))
    options = ("--queries=queries.sql", "--params=tune.patience=3", "--out=advice")
    cost = timed(project, "plancast", "tune", "--dsn", dsn, *options)
    if sum(bool(each.advice) for each in read_entries(project / "advice")) < count:
        raise click.ClickException("Not every query got advice.")
    yield "`plancast tune`, until three plans in a row gain nothing", cost
    yield "`plancast check`", timed(project, "plancast", "check", "--dsn", dsn, "advice")


def row_steps(dsn, project, rows):
    for name, series in (("old", f"1, {rows}"), ("new", f"{rows}, 1, -1")):
        sql = f"SELECT n, md5(n::text), n / 7.0::float8 FROM generate_series({series}) n"
        (project / f"{name}.sql").write_text(sql)
    files = ("old.sql", "new.sql")
    yield "`plancast compare`", timed(project, "plancast", "compare", "--dsn", dsn, *files)

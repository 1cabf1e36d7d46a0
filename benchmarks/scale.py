"""The time and peak memory of each stage and interface, at the usual size and at ten times that.

Each function of steps yields what it did and what that cost, for one size.
"""

from functools import partial

import click
import msgspec
import pandas as pd
from databases import create_database
from harness import kedro_run, new_project, print_header, print_row, stored, stored_model, timed
from psycopg2.extensions import make_dsn
from scale_inputs import create_tables, write_log

from plancast.pipelines.names import STAGES
from plancast.postgres.cluster import private_cluster
from plancast.postgres.load import load_tables
from plancast.prediction.folder import save_model
from plancast.workloads.lahman import lahman_tables

EXPERIMENT = [
    *("generator.max_tables=3", "enrichment.graph.count=0"),
    *("seq2seq.operator_impl.max_epochs=1", "graph.max_epochs=1"),
    *("enrichment.stats.count=0", "stats.epochs=1", "stats.trees=1"),
]
TRAINING = "generator.count=300,enrichment.graph.count=700,graph.max_epochs=1"
MOST_FOR_A_LOG = 1.0  # GB

PREDICT = """
import pathlib, plancast
plancast.load("model").predict(pathlib.Path("queries.sql").read_text().split(";\\n"))
"""
LOAD = "import plancast; plancast.load('model')"
LINKS = """
import plancast
from plancast.workloads.generator.foreign_keys import find_links
find_links(plancast.load("model").catalog)
"""


def many_queries(setup):
    with private_cluster() as dsn:
        load_tables(dsn, lahman_tables())
        compare(setup, "{:,} queries", 10_000, partial(query_steps, dsn))


def many_tables(setup):
    with private_cluster() as server:
        compare(setup, "{:,} tables", 200, partial(schema_steps, server))


def long_logs(setup):
    peak = compare(setup, "{:,} MB", 100, log_steps)
    if peak > MOST_FOR_A_LOG:
        raise click.ClickException(f"A log took more than {MOST_FOR_A_LOG} GB of memory.")


def compare(setup, unit, usual, steps):
    """Print each step's row as soon as both sizes are measured. Returns the highest peak."""
    sizes = [max(usual // setup.shrink, 1) * factor for factor in (1, 10)]
    runs = [steps(new_project(setup.work / str(size)), size) for size in sizes]
    print_header("", *map(unit.format, sizes), "time grows")
    peak = 0.0
    for (title, small), (_, large) in zip(*runs, strict=True):
        cells = [f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB" for cost in (small, large)]
        print_row(title, *cells, f"{large.seconds / small.seconds:.1f}x")
        peak = max(peak, small.gigabytes, large.gigabytes)
    return peak


def query_steps(dsn, project, count):
    (project / "conf/local/credentials.yml").write_bytes(msgspec.json.encode({"scratch": dsn}))
    parameters = [f"generator.count={count}", *EXPERIMENT]
    for stage in STAGES:
        yield (
            f"Kedro: `{stage}`",
            kedro_run(project, "operator_impl", parameters, f"--tags={stage}"),
        )
    again = kedro_run(project, "ingestion,plan_extraction", parameters)
    if "Reusing the stored plans" not in again.console:
        raise click.ClickException("The second run did not reuse its plans.")
    yield "Kedro: the first two again, reusing the plans", again

    model, catalog = stored_model(project)
    save_model(project / "model", model, catalog)
    write_queries(project)
    yield "`plancast predict`", predict(project, "queries.sql")
    yield "Python: `predict` on a list", timed(project, "python", "-c", PREDICT)
    source = make_dsn(dsn, options=f"-c search_path={catalog.search_path[0]}")
    options = ("--queries=queries.sql", "--budget=1s", "--timeout=1s", "--out=advice")
    yield (
        "`plancast tune --budget 1s`",
        timed(project, "plancast", "tune", "--dsn", source, *options),
    )


def schema_steps(server, project, tables):
    with create_database(server, f"tables_{tables}") as (dsn, cursor):
        create_tables(cursor, tables)
    (project / "conf/local/credentials.yml").write_bytes(msgspec.json.encode({"source": dsn}))
    generated = ["generator.count=10000"]
    yield (
        "Kedro: `ingestion`, with links and 10,000 generated queries",
        kedro_run(project, "ingestion", generated, "--env=source"),
    )
    options = ("--dsn", dsn, "--params", TRAINING, "--out=model")
    yield "`plancast train`, on 1,000 queries", timed(project, "plancast", "train", *options)
    write_queries(project)
    (project / "one.sql").write_text("SELECT * FROM entity2 e JOIN tenant t ON t.id = e.tenant_id")
    yield "`plancast predict`, 1 query", predict(project, "one.sql")
    yield "`plancast predict`, 300 queries", predict(project, "queries.sql")
    yield "Python: `plancast.load`", timed(project, "python", "-c", LOAD)
    yield "Python: the same, and link inference", timed(project, "python", "-c", LINKS)


def log_steps(project, megabytes):
    for title, name, distinct in (
        ("csvlog, 800 distinct queries", "log.csv", 1000),
        ("jsonlog, no query repeated", "log.json", None),
    ):
        write_log(project / name, megabytes * 10**6, distinct)
        options = ("--env=source", "--nodes=ingestion.read_files")
        cost = kedro_run(project, "ingestion", [f"workload.path={name}"], *options)
        (project / name).unlink()
        yield title, cost


def write_queries(project):
    queries = pd.read_parquet(stored(project, "queries.parquet"))
    (project / "queries.sql").write_text(";\n".join(queries["sql"]))


def predict(project, file, *options):
    return timed(project, "plancast", "predict", "--model=model", "--format=json", *options, file)

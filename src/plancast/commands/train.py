import shlex
from pathlib import Path

import click


@click.command()
@click.option(
    "--dsn",
    "dsns",
    multiple=True,
    metavar="DSN",
    help="The database, which is only read. libpq's variables and .pgpass fill in the rest. "
    "Repeat it to share the planning among replicas.",
)
@click.option(
    "--queries",
    type=click.Path(exists=True, path_type=Path),
    help="A .sql file or a folder of them, a csvlog or jsonlog, or a CSV export of "
    "pg_stat_statements. Without it, queries are generated.",
)
@click.option(
    "--out",
    required=True,
    metavar="MODEL",
    type=click.Path(file_okay=False, path_type=Path),
    help="The model's folder.",
)
@click.option("--params", default="", metavar="NAME=VALUE,...", help="As for `kedro run`.")
def train(dsns: tuple[str, ...], queries: Path | None, out: Path, params: str) -> None:
    """Train a model of your own database's plans.

    It runs EXPLAIN on the queries, executes none of them and writes nothing to the database.
    """
    from plancast.prediction.folder import check_model_folder, save_model
    from plancast.runtime.launch import run_on_source

    check_model_folder(out)
    load = run_on_source(["operator_impl", "full_plan"], dsns, queries, out, params, tags=["graph"])
    save_model(out, load("graph_model")[0].ranker, load("statistics"))
    click.echo(f"Model:    plancast predict --model {shlex.quote(str(out))} FILE")

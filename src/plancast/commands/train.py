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
    multiple=True,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
    help="A .sql file, a server's log, an export of pg_stat_statements, a folder of those, or - "
    "for standard input. It may be repeated. Without it, queries are generated.",
)
@click.option("--encoding", metavar="NAME", help="Of --queries, as in cp1252.  [default: utf-8]")
@click.option(
    "--out",
    required=True,
    metavar="MODEL",
    type=click.Path(file_okay=False, path_type=Path),
    help="The model's folder.",
)
@click.option("--params", default="", metavar="NAME=VALUE,...", help="As for `kedro run`.")
def train(
    dsns: tuple[str, ...], queries: tuple[Path, ...], encoding: str | None, out: Path, params: str
) -> None:
    """Train a model of your own database's plans.

    It runs EXPLAIN on the queries, executes none of them and writes nothing to the database.
    """
    from plancast.prediction.folder import check_model_folder, save_model
    from plancast.runtime.launch import run_on_source

    check_model_folder(out)
    given = {"workload.encoding": encoding} if encoding else {}
    load = run_on_source(
        ["operator_impl", "full_plan"], dsns, queries, out, params, ["graph"], given
    )
    save_model(out, load("graph_model")[0].ranker, load("statistics"))
    click.echo(f"Model:    plancast predict --model {shlex.quote(str(out))} FILE")

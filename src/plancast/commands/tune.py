from pathlib import Path

import click


@click.command()
@click.option(
    "--dsn",
    "dsns",
    multiple=True,
    metavar="DSN",
    help="A staging copy or replica. libpq's variables and .pgpass fill in the rest. "
    "Repeat it to share the queries among several servers.",
)
@click.option(
    "--queries",
    multiple=True,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
    help="A .sql file, a server's log, an export of pg_stat_statements, a folder of those, or - "
    "for standard input. It may be repeated. Without it, the costliest statements are taken "
    "from the server's pg_stat_statements.",
)
@click.option("--encoding", metavar="NAME", help="Of --queries, as in cp1252.  [default: utf-8]")
@click.option(
    "--model",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="From `plancast train`. A copy that learns to advise on new queries goes to DIR/model.",
)
@click.option("--budget", metavar="TIME", help="For search, proof and indexes.  [default: 10m]")
@click.option("--timeout", metavar="TIME", help="For any one statement.  [default: 60s]")
@click.option(
    "--max-work-mem", metavar="SIZE", help="Let advice raise work_mem to this, as in 64MB."
)
@click.option(
    "--ties",
    type=click.Choice(["same", "any"]),
    help="Where a query leaves ties open, as LIMIT may, advice must return the same rows as now, "
    "or any that the query allows.  [default: same]",
)
@click.option(
    "--sandbox",
    is_flag=True,
    default=None,
    help="The server is a disposable copy: build indexes and measure them, in a transaction that "
    "is rolled back. It LOCKS the tables. Without it, indexes are only estimated.",
)
@click.option(
    "--max-indexes", type=int, metavar="N", help="To recommend; 0 looks for none.  [default: 10]"
)
@click.option("--max-index-size", metavar="SIZE", help="Of all new indexes together, as in 2GB.")
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the advice, the report and the measurements. A stopped run resumes from it.",
)
@click.option("--params", default="", metavar="NAME=VALUE,...", help="As for `kedro run`.")
def tune(
    dsns: tuple[str, ...],
    queries: tuple[Path, ...],
    encoding: str | None,
    model: Path | None,
    budget: str | None,
    timeout: str | None,
    max_work_mem: str | None,
    ties: str | None,
    sandbox: bool | None,
    max_indexes: int | None,
    max_index_size: str | None,
    out: Path,
    params: str,
) -> None:
    """Find plans that run faster than PostgreSQL's own, and the indexes that are missing.

    It RUNS the queries many times, one at a time on each server, in read-only transactions.
    """
    from plancast.runtime.launch import run_on_source
    from plancast.tuning.export import check_folder

    check_folder(out, with_model=bool(model))
    options = {
        "workload.encoding": encoding,
        "tune.out": str(out.resolve()),
        "tune.model": model and str(model.resolve()),
        "tune.budget": budget,
        "tune.proof.timeout": timeout,
        "tune.max_work_mem": max_work_mem,
        "tune.ties": ties,
        "tune.sandbox": sandbox,
        "tune.max_indexes": max_indexes,
        "tune.max_index_size": max_index_size,
    }
    given = {name: value for name, value in options.items() if value is not None}
    run_on_source(["tune"], dsns, queries, out, params, given=given)

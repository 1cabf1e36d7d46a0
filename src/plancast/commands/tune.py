from pathlib import Path

import click

from plancast.commands.options import (
    dsns_option,
    encoding_option,
    params_option,
    queries_option,
    timeout_option,
)


@click.command()
@dsns_option
@queries_option
@encoding_option
@click.option(
    "--model",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="From `plancast train`. A copy that learns to advise on new queries goes to DIR/model.",
)
@click.option("--budget", metavar="TIME", help="For search, proof and indexes.  [default: 10m]")
@timeout_option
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
@params_option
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
    Give it a staging copy or a replica.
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

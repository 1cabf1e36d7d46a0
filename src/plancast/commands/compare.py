from pathlib import Path
from typing import Literal

import click

from plancast.commands.options import (
    dsn_option,
    proof_params_option,
    timeout_option,
)
from plancast.failures import CommandError, explained

_DIFFERENT, _NOT_COMPARED, _NOT_FASTER = 1, 2, 3
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@dsn_option
@click.option(
    "--bind", "values", multiple=True, metavar="VALUE", help="For $1; repeat it for $2 and on."
)
@timeout_option
@click.option(
    "--ties",
    type=click.Choice(["same", "any"]),
    default="same",
    show_default=True,
    help="Where OLD leaves ties open, NEW must return the same rows, or any that OLD allows.",
)
@click.option("--require-gain", is_flag=True, help="Exit with 3 unless NEW is clearly faster.")
@proof_params_option
@click.argument("old", metavar="OLD.sql", type=_FILE)
@click.argument("new", metavar="NEW.sql", type=_FILE)
def compare(
    dsn: str | None,
    values: tuple[str, ...],
    timeout: str | None,
    ties: Literal["same", "any"],
    require_gain: bool,
    params: str,
    old: Path,
    new: Path,
) -> None:
    """Compare the rows and the times of a query and your own rewrite of it.

    It RUNS both several times, in read-only transactions, and shows equality on this data only.
    Each file holds one SELECT, after any SET of a planner setting.

    Exits with 0 if the results are the same, with 1 if they differ, and with 2 if they could not
    be compared.
    """
    from plancast.plans.render import printable
    from plancast.runtime.launch import source_parameters
    from plancast.tuning.own_rewrite import compare_files

    try:
        with explained():
            params += f",tune.proof.timeout={timeout}" if timeout else ""
            settings = source_parameters(params).tune.proof
            found = compare_files(dsn or "", (old, new), values, settings, ties)
    except CommandError as error:
        error.show()
        raise SystemExit(_NOT_COMPARED) from None
    click.echo("\n".join(map(printable, found.lines)))
    if found.result != "same":
        raise SystemExit(_DIFFERENT)
    if require_gain and not found.is_faster:
        raise SystemExit(_NOT_FASTER)

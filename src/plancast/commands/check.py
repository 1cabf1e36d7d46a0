from collections import Counter
from pathlib import Path

import click

from plancast.commands.options import (
    dsn_option,
    proof_params_option,
)
from plancast.failures import CommandError, explained

_FAILS, _NOT_MEASURED = 1, 2


@click.command()
@dsn_option
@proof_params_option
@click.argument("advice", metavar="DIR", type=click.Path(exists=True, path_type=Path))
def check(dsn: str | None, params: str, advice: Path) -> None:
    """Measure the advice in DIR again.

    Exits with 1 if any no longer holds, and otherwise with 2 if any could not be measured.
    """
    from plancast.plans.render import printable
    from plancast.runtime.launch import source_parameters
    from plancast.tuning.check import Check

    states = Counter[str]()
    try:
        with explained():
            checks = Check(dsn or "", advice, source_parameters(params).tune.proof)
            for number, state, lines in checks:
                states[state] += 1
                click.echo(f"query {number}: {state}: " + "\n    ".join(map(printable, lines)))
    except CommandError as error:
        error.show()
        raise SystemExit(_FAILS if states["FAILS"] else _NOT_MEASURED) from None
    if drift := checks.drift():
        click.echo("\n    ".join(["The database has changed:", *map(printable, drift)]))
    click.echo(f"The advice holds for {states['holds']:,} of {states.total():,} queries.")
    if states["holds"] < states.total():
        raise SystemExit(_FAILS if states["FAILS"] else _NOT_MEASURED)

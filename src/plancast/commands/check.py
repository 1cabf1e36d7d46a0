from pathlib import Path

import click


@click.command()
@click.option("--dsn", metavar="DSN", help="libpq's variables and .pgpass fill in the rest.")
@click.option("--params", default="", metavar="NAME=VALUE,...", help="Those of tune.proof.")
@click.argument("advice", metavar="DIR", type=click.Path(exists=True, path_type=Path))
def check(dsn: str | None, params: str, advice: Path) -> None:
    """Measure the advice in DIR again, and exit with 1 if any no longer holds."""
    from plancast.plans.render import printable
    from plancast.runtime.launch import source_parameters
    from plancast.tuning.check import Check

    proof = source_parameters(params).tune.proof
    # Half the gain that earned the advice keeps it, so that noise does not fail a build.
    halved = {"min_speedup": (1 + proof.min_speedup) / 2, "min_saving_ms": proof.min_saving_ms / 2}
    checks = Check(dsn or "", advice, proof.model_copy(update=halved))
    outcomes = []
    for number, holds, lines in checks:
        outcomes.append(holds)
        verdict = "holds" if holds else "FAILS"
        click.echo(f"query {number}: {verdict}: " + "\n    ".join(map(printable, lines)))
    if drift := checks.drift():
        click.echo("\n    ".join(["The database has changed:", *map(printable, drift)]))
    click.echo(f"The advice holds for {sum(outcomes):,} of {len(outcomes):,} queries.")
    if not all(outcomes):
        raise SystemExit(1)

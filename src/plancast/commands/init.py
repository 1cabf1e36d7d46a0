import shlex
from pathlib import Path

import click


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Make a project folder for `kedro run`, Kedro-Viz and MLflow."""
    from plancast.runtime.project import create_project

    create_project(folder)
    click.echo(f"Made {folder.resolve()}. To run the first experiment:\n")
    click.echo(f"  cd {shlex.quote(str(folder))}\n  kedro run --pipelines=operator_impl")

"""Replaces `kedro package`, which would pack credentials from any file but conf/local/*.yml."""

import subprocess
import sys
import tarfile

import click

from plancast.errors import PlancastError


@click.command()
def package() -> None:
    """Archive a project's conf/ in dist/, without conf/local or credentials.

    In a checkout, also build the wheel.
    """
    from plancast.runtime.project import current_project, shareable_files

    if not (project := current_project()):
        raise PlancastError("This is no project folder. Go to one that `plancast init` made.")
    path = project / "dist/conf-plancast.tar.gz"
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for file in shareable_files(project / "conf"):
            archive.add(project / "conf" / file, f"conf/{file}")
    click.echo(f"Made {path}.")
    if (project / "src/plancast").is_dir():
        sys.exit(subprocess.call([sys.executable, "-m", "build", "--wheel", project]))

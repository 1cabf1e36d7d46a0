"""Replaces `kedro package`, which would pack credentials from any file but conf/local/*.yml."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import click

from plancast.errors import PlancastError


@click.command()
def package() -> None:
    """Archive a project's conf/ in dist/, without conf/local or credentials.

    In a checkout, also build the wheel.
    """
    from plancast.folders import drafting, refuse_foreign
    from plancast.runtime.project import current_project, refuse_blocked, shareable_files

    if not (project := current_project()):
        raise PlancastError("This is no project folder. Go to one that `plancast init` made.")
    path, is_checkout = project / "dist/conf-plancast.tar.gz", (project / "src/plancast").is_dir()
    refuse_blocked(path.parent)
    refuse_foreign([path], _is_our_archive)
    refuse_foreign(path.parent.glob("plancast-*.whl") if is_checkout else [], _is_our_wheel)
    with drafting(path.parent) as draft:
        with tarfile.open(draft / path.name, "w:gz") as archive:
            for file in shareable_files(project / "conf"):
                archive.add(project / "conf" / file, f"conf/{file}")
        (draft / path.name).replace(path)
    click.echo(f"Made {path}.")
    if is_checkout:
        sys.exit(subprocess.call([sys.executable, "-m", "build", "--wheel", project]))


def _is_our_archive(path: Path) -> bool:
    """Whether it holds a project's shareable files alone. `tar` would also list the folders."""
    from plancast.runtime.project import is_shareable

    try:
        with tarfile.open(path, "r:gz") as archive:
            members = {Path(each.name): each.isdir() for each in archive}
    except (tarfile.TarError, EOFError):
        return False
    return Path("conf/base/catalog.yml") in members and all(
        not is_folder and is_shareable(name.relative_to("conf"))
        for name, is_folder in members.items()
    )


def _is_our_wheel(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "plancast/cli.py").exists()

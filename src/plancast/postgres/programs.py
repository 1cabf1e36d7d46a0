"""Where PostgreSQL's server programs are installed."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from plancast.errors import PlancastError

# Client-only packages, such as Homebrew's libpq, have the first two without the third.
_PROGRAMS = ("initdb", "pg_ctl", "postgres")
_USUAL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
)


def find_programs() -> Path:
    """The first folder that holds a whole server."""
    for folder in _candidates():
        if all(shutil.which(folder / program) for program in _PROGRAMS):
            return folder
    beside_python = shlex.quote(str(Path(sys.prefix, "postgres")))
    raise PlancastError(
        "PostgreSQL's server programs (initdb, pg_ctl, postgres) were not found. Install version"
        " 14 or later with one of these; the last needs no root:\n"
        "  sudo apt install postgresql\n"
        "  sudo dnf install postgresql-server\n"
        "  brew install postgresql@18\n"
        f"  conda create -p {beside_python} -c conda-forge postgresql\n"
        "Or put their folder on PATH, or name a `scratch` server in conf/local/credentials.yml."
    )


def _candidates() -> Iterator[Path]:
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        if answer.returncode == 0:
            yield Path(answer.stdout.strip())
    yield Path(sys.prefix, "postgres", "bin")
    for pattern in _USUAL_FOLDERS:
        # Newest first; by length too, since "9.6" would otherwise sort above "18".
        found = Path("/").glob(pattern)
        yield from sorted(found, key=lambda path: (-len(str(path)), path), reverse=True)

"""Where PostgreSQL's server programs are installed."""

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
    raise PlancastError(
        "PostgreSQL's server programs (initdb, pg_ctl, postgres) were not found. Install version"
        " 14 or later (`apt install postgresql`, `brew install postgresql@18` or `conda install"
        " -c conda-forge postgresql`), or name a `scratch` server in conf/local/credentials.yml."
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

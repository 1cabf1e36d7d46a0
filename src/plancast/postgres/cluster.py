"""A private PostgreSQL cluster that lasts no longer than the process that asked for it."""

import atexit
import os
import pwd
import stat
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from psycopg2.extensions import make_dsn

from plancast.errors import PlancastError
from plancast.postgres.programs import find_programs

_ROLE = "plancast"
_PORT = 5432  # It only names the socket file.
_LONGEST_PARENT = 60  # A socket's whole path holds about 100 bytes.

# The planner's settings stay at their defaults.
_SETTINGS = {
    "listen_addresses": "",
    "unix_socket_directories": ".",
    "port": _PORT,
    "autovacuum": "off",
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "max_locks_per_transaction": 256,
    "timezone": "UTC",
}

# One shell starts the server, waits on a pipe from the owner, then cleans up. The pipe closes
# however the owner ends, SIGKILL included, and even if the server is still starting.
_WATCHDOG = """
programs=$1 folder=$2 role=$3 options=$4
trap : HUP INT PIPE TERM
if "$programs/initdb" -D "$folder/data" -U "$role" -A trust -E UTF8 --locale=C --no-sync \
        </dev/null >"$folder/log" 2>&1 &&
    "$programs/pg_ctl" start -D "$folder/data" -l "$folder/log" -o "$options" -w -s \
        </dev/null >>"$folder/log" 2>&1
then
    echo ready
    read -r _
else
    echo failed
    tail -n 8 "$folder/log"
fi
"$programs/pg_ctl" stop -D "$folder/data" -m immediate -w </dev/null >/dev/null 2>&1
rm -rf "$folder"
"""

_lock = threading.Lock()
_shared = ExitStack()
_shared_dsn: str | None = None


@contextmanager
def private_cluster(settings: Mapping[str, str] | None = None) -> Iterator[str]:
    """Start an empty cluster, reachable only through a socket in a private folder."""
    programs = find_programs()
    account = _unprivileged_account() if os.geteuid() == 0 else None
    folder = _private_folder(account)
    options = " ".join(
        f"-c {name}={value}" for name, value in {**_SETTINGS, **(settings or {})}.items()
    )
    identity: dict[str, Any] = (
        {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
    )
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "plancast-cluster", programs, folder, _ROLE, options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        env={name: value for name, value in os.environ.items() if not name.startswith("PG")}
        | {"LC_ALL": "C"},
        start_new_session=True,
        **identity,
    )
    with watchdog:
        assert watchdog.stdin and watchdog.stdout
        try:
            if watchdog.stdout.readline() != b"ready\n":
                log = watchdog.stdout.read().decode(errors="replace").strip()
                raise _not_started(programs, folder, account, log)
            yield _dsn(folder / "data")
        finally:
            # Closing the pipe is not enough while a forked child still holds it.
            with suppress(BrokenPipeError):
                watchdog.stdin.write(b"\n")


def scratch_dsn(configured: str | None) -> str:
    """The configured scratch server, or else this process's private cluster, started on demand."""
    global _shared_dsn
    if configured:
        return configured
    with _lock:
        if _shared_dsn is None:
            _shared_dsn = _shared.enter_context(private_cluster())
        return _shared_dsn


@atexit.register
def stop_private_cluster() -> None:
    """Stop the cluster that `scratch_dsn` started, if any."""
    global _shared_dsn
    with _lock:
        _shared_dsn = None
        _shared.close()


def _dsn(socket_folder: Path) -> str:
    # The settings beyond the address keep PGHOSTADDR, PGOPTIONS and the like, which are meant
    # for the user's own server, from redirecting or changing this connection.
    return make_dsn(
        host=str(socket_folder),
        port=_PORT,
        user=_ROLE,
        dbname="postgres",
        hostaddr="",
        options="",
        sslmode="disable",
        gssencmode="disable",
        channel_binding="disable",
        target_session_attrs="any",
    )


def _unprivileged_account() -> pwd.struct_passwd:
    """PostgreSQL refuses to run as root."""
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise PlancastError(
        "PostgreSQL cannot run as root, and there is no `postgres` or `nobody` account to run it"
        " under. Run plancast as an ordinary user."
    )


def _private_folder(account: pwd.struct_passwd | None) -> Path:
    parent = Path(tempfile.gettempdir()).resolve()
    # libpq splits a host at commas, and pg_ctl hands the path to a shell.
    plain = len(bytes(parent)) <= _LONGEST_PARENT and not set(str(parent)) & set(',"$`\\')
    if not plain or (account and not _open_to_all(parent)):
        parent = Path("/tmp")
    try:
        folder = Path(tempfile.mkdtemp(prefix="plancast-", dir=parent))
    except OSError as error:
        raise PlancastError(
            f"Cannot make a folder for the private cluster in {parent}: {error.strerror}."
            " Set TMPDIR to a short, writable path."
        ) from None
    if account:
        os.chown(folder, account.pw_uid, account.pw_gid)
    return folder


def _open_to_all(folder: Path) -> bool:
    return all(each.stat().st_mode & stat.S_IXOTH for each in (folder, *folder.parents))


def _not_started(
    programs: Path, folder: Path, account: pwd.struct_passwd | None, log: str
) -> PlancastError:
    remedy = f"Check the free space in {folder.parent}"
    if account and not _open_to_all(programs):
        remedy = (
            f"Under root the server runs as `{account.pw_name}`, who cannot reach that folder."
            " Run as an ordinary user, install PostgreSQL from the system's packages"
        )
    return PlancastError(
        f"The private PostgreSQL cluster did not start from {programs}:\n{log}\n"
        f"{remedy}, or name a `scratch` server in conf/local/credentials.yml."
    )

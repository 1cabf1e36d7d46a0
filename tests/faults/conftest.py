import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from psycopg2.extensions import make_dsn, parse_dsn

from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import writable
from plancast.postgres.programs import find_programs

# The planner takes equal columns for independent, and so plans MISPLANNED badly.
TABLES = """
CREATE TABLE a AS
    SELECT n AS id, n % 20 AS x, n % 20 AS y, n % 20 AS z, n % 500 AS k
    FROM generate_series(1, 4000) n;
CREATE TABLE b AS
    SELECT n AS id, n % 500 AS k, n / 150 AS p, n / 150 AS q, n / 150 AS r
    FROM generate_series(1, 3000) n;
CREATE TABLE c AS SELECT n AS id, n % 9 AS a_id FROM generate_series(1, 3000) n;
ALTER TABLE a ADD UNIQUE (id);
ANALYZE
"""
MISPLANNED = (
    "SELECT count(*) FROM a, b, c WHERE a.k = b.k AND b.id = c.id"
    " AND p = 1 AND q = 1 AND r = 1 AND x = 1 AND y = 1 AND z = 1"
)
PATIENCE_SECONDS = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Command:
    """A `kedro` or `plancast` command in a process group of its own, as under a terminal."""

    def __init__(self, folder, arguments, pause_at="", waits=True, **variables):
        inherited = {name: each for name, each in os.environ.items() if "MLFLOW" not in name}
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("pausing.py"), pause_at, *arguments],
            cwd=folder,
            env=inherited | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background job inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.printed = ""
        self.paused_pid = self._wait_for_pause() if pause_at and waits else None

    def _wait_for_pause(self):
        while not (line := self.process.stdout.readline()).startswith("PAUSED"):
            assert line, self.printed
            self.printed += line
        return int(line.split()[1])

    def stop(self, number):
        """Ctrl-C goes to the whole group, and `kill` to one process. Returns what it printed."""
        (os.killpg if number == signal.SIGINT else os.kill)(self.process.pid, number)
        if number == signal.SIGKILL:
            return self.end(-number)
        printed = self.end(128 + number)
        assert printed.count(f"Stopped by {number.name}") == 1 and "same command" in printed
        return printed

    def end(self, status=0):
        """The output ends only once every worker has ended too."""
        try:
            self.printed += self.process.communicate(timeout=PATIENCE_SECONDS)[0]
        except subprocess.TimeoutExpired as late:
            pytest.fail(f"It has not ended: {self.printed}{late.stdout}")
        assert self.process.returncode == status, self.printed
        assert "Traceback" not in self.printed, self.printed
        return self.printed


class Database:
    """A server of its own, which a test may stop."""

    def __init__(self, dsn):
        self.dsn, self._data = dsn, Path(parse_dsn(dsn)["host"])

    def run(self, sql):
        with writable(self.dsn) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def soon(self, sql):
        threading.Timer(0.05, self.run, [sql]).start()

    def stop(self, mode):
        self._control("stop", "-m", mode)

    def start(self):
        if not (self._data / "postmaster.pid").exists():
            self._control("start", "-o", "-c listen_addresses= -k . -p 5432 -c fsync=off")

    def standby(self):
        """A hot standby, which cancels a query as soon as it holds up the replay."""
        self.stop("fast")
        self.start()  # A private cluster starts without the log that a standby needs.
        copy = self._data.with_name("standby")
        self._run("pg_basebackup", "-d", self.dsn, "-D", copy, "-R", "-N", "-c", "fast")
        (copy / ".s.PGSQL.5432.lock").unlink()
        with (copy / "postgresql.conf").open("a") as file:
            file.write("max_standby_streaming_delay = 0\n")
        return Database(make_dsn(self.dsn, host=copy))

    def _control(self, *arguments):
        self._run("pg_ctl", *arguments, "-D", self._data, "-l", self._data / "log")

    def _run(self, program, *arguments):
        user = self._data.stat().st_uid if os.geteuid() == 0 else None
        command = [find_programs() / program, *arguments]
        subprocess.run(command, check=True, user=user, cwd="/", capture_output=True)


@pytest.fixture(scope="package")
def _database():
    with private_cluster() as dsn:
        database = Database(dsn)
        database.run(TABLES)
        yield database


@pytest.fixture
def database(_database):
    _database.start()
    return _database


@pytest.fixture
def standby(database):
    (made := database.standby()).start()
    yield made
    made.stop("immediate")


@pytest.fixture
def misplanned(tmp_path):
    """A file with a query that tuning speeds up."""
    (path := tmp_path / "queries.sql").write_text(MISPLANNED)
    return path


@pytest.fixture
def command():
    started = []

    def start(*arguments, **options):
        started.append(Command(*arguments, **options))
        return started[-1]

    yield start
    for each in started:
        if not each.process.stdout.closed:
            with suppress(ProcessLookupError):
                os.killpg(each.process.pid, signal.SIGKILL)


@pytest.fixture(scope="package")
def until():
    return wait_until


@pytest.fixture(scope="package")
def full_disk():
    """While it lasts, no file of this process grows past a size."""

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited

import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from psycopg2.extensions import parse_dsn

from plancast.errors import PlancastError
from plancast.postgres import cluster, programs
from plancast.postgres.cluster import private_cluster, scratch_dsn, stop_private_cluster
from plancast.postgres.connection import read_only

OWNER = """
import sys
from plancast.postgres.cluster import scratch_dsn
print(scratch_dsn(None), flush=True)
sys.stdin.read()
"""


def folder_of(dsn):
    return Path(parse_dsn(dsn)["host"]).parent


def test_the_cluster_is_private(server, at):
    assert stat.S_IMODE(folder_of(server).stat().st_mode) == 0o700
    assert at(server).run("SHOW listen_addresses") == [("",)]


def test_the_planner_is_at_its_defaults(server, at):
    changed = "SELECT name FROM pg_settings WHERE category ~ 'Query Tuning' AND setting <> boot_val"
    assert at(server).run(changed) == []
    assert at(server).run(
        "SELECT datcollate::text, pg_encoding_to_char(encoding) FROM pg_database WHERE datname ="
        " current_database()"
    ) == [("C", "UTF8")]


def test_variables_meant_for_another_server_change_nothing(server, monkeypatch):
    monkeypatch.setenv("PGHOSTADDR", "not an address")
    monkeypatch.setenv("PGOPTIONS", "-c enable_hashjoin=off")
    monkeypatch.setenv("PGPORT", "1")
    monkeypatch.setenv("PGUSER", "someone")
    with read_only(server) as connection, connection.cursor() as cursor:
        cursor.execute("SHOW enable_hashjoin")
        assert cursor.fetchall() == [("on",)]


def test_the_shared_cluster_starts_once_beside_another_and_stops(server, at):
    assert scratch_dsn(server) == server
    dsn = scratch_dsn(None)
    assert dsn == scratch_dsn(None) != server
    assert at(dsn).run("SELECT 1") == at(server).run("SELECT 1")
    stop_private_cluster()
    assert not folder_of(dsn).exists()


def test_a_killed_owner_in_a_deep_folder_leaves_nothing_behind(tmp_path, at):
    deep = tmp_path / ("a folder, with spaces " * 6)
    deep.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=deep,
        env=os.environ | {"TMPDIR": str(deep)},
    ) as owner:
        dsn = owner.stdout.readline().strip()
        assert dsn, "an empty DSN would mean the default server"
        with read_only(dsn) as connection:
            owner.send_signal(signal.SIGKILL)
            deadline = time.monotonic() + 30
            while folder_of(dsn).exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            assert not folder_of(dsn).exists()
            with pytest.raises(Exception, match=r"terminat|closed"):
                connection.cursor().execute("SELECT 1")


def test_a_failed_start_shows_the_log(monkeypatch):
    monkeypatch.setitem(cluster._SETTINGS, "shared_buffers", "plenty")
    with pytest.raises(PlancastError, match=r"(?s)did not start.*plenty"), private_cluster():
        pass


def test_missing_programs_name_the_remedy(monkeypatch, tmp_path):
    for name in ("initdb", "pg_ctl"):  # a client-only package
        (tmp_path / name).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    monkeypatch.setattr(programs, "_USUAL_FOLDERS", ())
    with pytest.raises(PlancastError, match="apt install postgresql"):
        programs.find_programs()

    beside_python = tmp_path / "venv" / "postgres" / "bin"
    beside_python.mkdir(parents=True)
    for name in ("initdb", "pg_ctl", "postgres"):
        (beside_python / name).touch(mode=0o755)
    assert programs.find_programs() == beside_python

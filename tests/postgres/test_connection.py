import time
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest
from psycopg2.extensions import make_dsn, parse_dsn

from plancast.postgres.connection import ServerError, read_only

PASSWORD = "open sesame"


def failure(dsn):
    """All that a user would see of the error."""
    with pytest.raises(ServerError) as caught, read_only(dsn):
        pass
    return "".join(traceback.format_exception(caught.value))


@pytest.fixture(scope="module")
def guarded(server, at):
    """The DSN, without the password, of a role that needs one."""
    at(server).run(f"CREATE ROLE guarded LOGIN PASSWORD '{PASSWORD}'")
    rules = Path(parse_dsn(server)["host"], "pg_hba.conf")
    rules.write_text("local all guarded scram-sha-256\n" + rules.read_text())
    loaded = at(server).run("SELECT pg_conf_load_time(), pg_reload_conf()")[0][0]
    while at(server).run("SELECT pg_conf_load_time()")[0][0] == loaded:
        time.sleep(0.01)
    return make_dsn(server, user="guarded")


def test_writes_are_refused_in_every_transaction(server):
    with pytest.raises(ServerError, match="read-only"), read_only(server) as connection:
        connection.cursor().execute("SELECT 1")
        connection.rollback()
        connection.cursor().execute("CREATE TABLE written ()")


def test_a_wrong_password_is_named_but_not_shown(guarded):
    message = failure(make_dsn(guarded, password="hunter2"))
    assert "password authentication failed" in message
    assert "hunter2" not in message


def test_libpq_variables_and_the_password_file_work(guarded, monkeypatch, tmp_path):
    passwords = tmp_path / "pgpass"
    passwords.touch(mode=0o600)
    passwords.write_text(f"*:*:*:guarded:{PASSWORD}\n")
    monkeypatch.delenv("PGHOSTADDR", raising=False)
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("PGPASSFILE", str(passwords))
    for name, key in [("HOST", "host"), ("PORT", "port"), ("USER", "user"), ("DATABASE", "dbname")]:
        monkeypatch.setenv(f"PG{name}", parse_dsn(guarded)[key])
    with read_only("") as connection:
        assert connection.info.user == "guarded"
        assert connection.info.used_password


@pytest.mark.parametrize(
    "template",
    [
        "host={host} password=my hunter2",
        "host={host} password='hunter2",
        "host={host} user= password=hunter2",
        "host={host};password=hunter2",
        "host={host} dbname=postgresql://me:hunter2@/db",
        "host={host} password=hunter2\0",
        "postgres:/me:hunter2@{quoted}/db",
        "postgresql+psycopg2://me:hunter2@{quoted}/db",
        "postgresql://me:my@hunter2@{quoted}/db?host={quoted}",
        "postgresql://me:12/hunter2@{quoted}/db?host={quoted}",
        "postgresql://me:100%hunter2@{quoted}/db",
        "postgresql://me:hunter2/db?host={quoted}",
    ],
)
def test_a_malformed_dsn_is_not_shown(template, tmp_path):
    message = failure(template.format(host=tmp_path, quoted=quote(str(tmp_path), safe="")))
    assert "malformed" in message
    assert "hunter2" not in message


def test_a_uri_with_an_escaped_password_connects(guarded):
    host = quote(parse_dsn(guarded)["host"], safe="")
    with read_only(f"postgresql://guarded:{quote(PASSWORD)}@{host}:5432/postgres") as connection:
        assert connection.info.user == "guarded"


def test_a_server_that_is_not_there_is_named(tmp_path):
    message = failure(make_dsn(host=str(tmp_path), hostaddr="", password="hunter2"))
    assert "Cannot connect" in message
    assert "hunter2" not in message

"""Connections whose failures are explained, and never show a password."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import NamedTuple

import psycopg2
from psycopg2.errors import QueryCanceled
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor
from psycopg2.extensions import parse_dsn

from plancast.errors import PlancastError

OLDEST_SERVER = 14
_CONNECT_SECONDS = 10
# A machine that vanishes is noticed in a minute, and not after the system's two hours.
_KEEPALIVES = {
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# What to look at, by an error's class.
_SUSPECTS = {
    "22": "that its text is valid in the database's encoding,",
    "53": "its free space and memory",
    "55": "what holds a lock on its tables",
    "58": "its free space and memory",
}


class ServerError(PlancastError):
    """The server cannot be reached, went away, or refused a step that the work depends on."""


class Limits(NamedTuple):
    """The timeouts that a role's sessions start with, in milliseconds. plancast raises none."""

    statement: float
    transaction: float
    lock_ms: float

    def statement_ms(self, spent_ms: float = 0) -> float:
        """How long a statement may take, in a transaction that has lasted `spent_ms`."""
        # The limit on a transaction ends the whole session, so a statement stops well before it.
        return min(self.statement, 0.9 * self.transaction - spent_ms)


def role_limits(connection: Connection) -> Limits:
    with connection.cursor() as cursor:
        cursor.execute("SELECT name, reset_val FROM pg_settings WHERE name LIKE '%timeout'")
        found = dict(cursor.fetchall())
    connection.rollback()
    kinds = ("statement", "transaction", "lock")
    return Limits(*(float(found.get(f"{kind}_timeout", 0)) or math.inf for kind in kinds))


def read_only(dsn: str) -> AbstractContextManager[Connection]:
    """A connection whose every transaction begins READ ONLY. Nothing is committed.

    What the DSN leaves out comes from libpq's variables, service file and .pgpass.
    """
    return _session(dsn, readonly=True)


def writable(dsn: str) -> AbstractContextManager[Connection]:
    """A connection to a scratch server. The caller commits."""
    return _session(dsn, readonly=False)


def set_local(cursor: Cursor, settings: Mapping[str, str]) -> None:
    """For the rest of the transaction, in one round trip."""
    if settings:
        calls = ", ".join(["set_config(%s, %s, true)"] * len(settings))
        cursor.execute(f"SELECT {calls}", [part for each in settings.items() for part in each])


def roll_back(connection: Connection) -> None:
    try:
        connection.rollback()
    except QueryCanceled:
        # A statement's timeout can fire just after it ends, and hit the ROLLBACK instead.
        connection.rollback()


def server_is_lost(connection: Connection, error: psycopg2.Error) -> bool:
    """Whether an error is about the server, and not about the statement that met it."""
    return bool(connection.closed) or error.pgcode is None or error.pgcode.startswith("57P")


def message_of(error: psycopg2.Error) -> str:
    """The error without its context lines, which quote the statement."""
    return error.diag.message_primary or str(error).strip().partition("\n")[0]


@contextmanager
def _session(dsn: str, readonly: bool) -> Iterator[Connection]:
    with closing(_connect(dsn)) as connection:
        place = f"{connection.info.host}:{connection.info.port}/{connection.info.dbname}"
        if (version := connection.server_version // 10_000) < OLDEST_SERVER:
            raise ServerError(f"{place} runs PostgreSQL {version}; use {OLDEST_SERVER} or later.")
        # A server's default may be SERIALIZABLE, which a standby refuses.
        connection.set_session(isolation_level="READ COMMITTED", readonly=readonly)
        try:
            yield connection
        except psycopg2.Error as error:
            if server_is_lost(connection, error):
                raise ServerError(
                    f"Lost the connection to PostgreSQL at {place}: {message_of(error)}."
                    " Check that the server is running, then run again."
                ) from None
            suspect = _SUSPECTS.get(str(error.pgcode)[:2], "the role's rights")
            raise ServerError(
                f"PostgreSQL at {place} refused: {message_of(error)}."
                f" Check {suspect} and the server's log, then run again."
            ) from None


def _connect(dsn: str) -> Connection:
    parameters = {"fallback_application_name": "plancast"} | _KEEPALIVES
    if "PGCONNECT_TIMEOUT" not in os.environ:
        parameters["connect_timeout"] = str(_CONNECT_SECONDS)
    parameters |= _parameters(dsn) | {"client_encoding": "UTF8"}
    try:
        return psycopg2.connect(psycopg2.extensions.make_dsn(**parameters))
    except psycopg2.Error as error:
        raise ServerError(
            f"Cannot connect to PostgreSQL: {' '.join(str(error).split())}\n"
            "Check the DSN, the PG* variables and ~/.pgpass, and that the server is running."
        ) from None


def _parameters(dsn: str) -> dict[str, str]:
    try:
        parameters: dict[str, str] | None = parse_dsn(dsn)
    except (psycopg2.Error, ValueError):
        parameters = None  # libpq's message quotes the DSN.
    if parameters is None or _password_has_strayed(dsn, parameters):
        raise ServerError(
            "The DSN is malformed (it is not shown, as it may hold a password). Write"
            " `host=HOST dbname=NAME user=USER`, quoting values that hold spaces, or"
            " `postgresql://USER:PASSWORD@HOST/NAME`, with @ as %40, / as %2F and % as %25."
        )
    return parameters


def _password_has_strayed(dsn: str, parameters: dict[str, str]) -> bool:
    """Whether a slip put part of the password in a field that libpq's errors quote."""
    if dsn.startswith(("postgresql://", "postgres://")):
        address = dsn.partition("://")[2].partition("?")[0]
        authority, _, database = address.partition("/")
        if authority.count("@") > 1 or "@" in database:
            return True
    if parameters.get("port", "").strip("0123456789, "):
        return True
    shown = (value.lower() for name, value in parameters.items() if "password" not in name)
    return any("password=" in value or "://" in value for value in shown)

"""Several servers that hold one database: which is which, and how alike they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from plancast.errors import PlancastError
from plancast.postgres.connection import read_only
from plancast.postgres.drift import find_drift
from plancast.postgres.statistics import read_catalog
from plancast.sql.catalog import Catalog

_DIFFERENCES_SHOWN = 5


class Identity(NamedTuple):
    """A server's place outlasts a restart, and its start time is the same at every address."""

    place: str
    started: str

    def is_same_server(self, other: "Identity") -> bool:
        return self.place == other.place or self.started == other.started


@dataclass
class Server:
    dsn: str = field(repr=False)
    identity: Identity
    version: int
    databases: Mapping[str, Sequence[str]] | None  # as `read_catalog` takes them
    database: str = ""  # the one that the DSN leads to

    def __str__(self) -> str:
        return self.identity.place

    @cached_property
    def catalog(self) -> Catalog:
        return read_catalog(self.dsn, self.databases)


def identified(dsn: str, databases: Mapping[str, Sequence[str]] | None = None) -> Server:
    with read_only(dsn) as connection, connection.cursor() as cursor:
        # Replicas share their system identifier, and a tunnel or a container hides the address.
        cursor.execute("SELECT extract(epoch FROM pg_postmaster_start_time())::text")
        ((started,),), info = cursor.fetchall(), connection.info
        identity = Identity(f"{info.host}:{info.port}", started)
        return Server(dsn, identity, connection.server_version, databases, info.dbname)


def distinct_copies(servers: Sequence[Server]) -> list[Server]:
    """Each server once. Refuses one whose database is not like the first's."""
    first, *others = servers
    distinct = [first]
    for number, server in enumerate(others, start=2):
        if differences := find_drift(first.catalog, server.catalog):
            lines = "".join(f"\n  {line}" for line in differences[:_DIFFERENCES_SHOWN])
            raise PlancastError(
                f"DSN {number} ({server}) is no copy of the first ({first}). Going from the first"
                f" to it:{lines}\nLeave it out, or make it a replica of the first."
            )
        if not any(server.identity.is_same_server(each.identity) for each in distinct):
            distinct.append(server)
    return distinct

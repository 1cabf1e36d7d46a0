"""The PostgreSQL servers of a run, as a node's input."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kedro.io import AbstractDataset

if TYPE_CHECKING:
    from plancast.workloads.tables import Tables


@dataclass(frozen=True)
class Servers:
    """It is never stored, and its text shows no DSN."""

    scratch: str = field(repr=False)  # empty: a private cluster
    source: str = field(repr=False)  # empty: what libpq's variables name

    def holding(self, tables: Tables, workload: str) -> tuple[str, dict | None]:
        """A server with the workload's tables, and their schemas if plancast loaded them."""
        from plancast.postgres.cluster import scratch_dsn
        from plancast.postgres.load import load_tables

        if workload == "source":
            return self.source, None
        dsn = scratch_dsn(self.scratch)
        return dsn, load_tables(dsn, tables)


class ServerCredentials(AbstractDataset[None, Servers]):
    def __init__(
        self, scratch: dict[str, str], source: dict[str, str], metadata: dict | None = None
    ) -> None:
        self._servers = Servers(scratch["credentials"], source["credentials"])
        self.metadata = metadata

    def load(self) -> Servers:
        return self._servers

    def save(self, data: None) -> None:
        raise NotImplementedError("Credentials are only read.")

    def _describe(self) -> dict[str, Any]:
        return {}

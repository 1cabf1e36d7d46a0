"""The PostgreSQL servers of a run, as a node's input."""

from __future__ import annotations

import json
import socket
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kedro.io import AbstractDataset
from kedro_datasets._typing import JSONPreview

from plancast.errors import PlancastError
from plancast.runtime.console import say

if TYPE_CHECKING:
    from plancast.postgres.copies import Server
    from plancast.sql.catalog import Catalog
    from plancast.workloads.tables import Tables


@dataclass(frozen=True)
class Servers:
    """The servers of a run. They are never stored, and their text shows no DSN."""

    scratch: tuple[str, ...] = field(repr=False)  # an empty DSN: a private cluster
    source: tuple[str, ...] = field(repr=False)  # an empty DSN: what libpq's variables name

    def holding(self, tables: Tables, workload: str, index: int = 0) -> tuple[str, dict | None]:
        """A server with the workload's tables, and their schemas if plancast loaded them."""
        from plancast.postgres.cluster import scratch_dsn
        from plancast.postgres.load import load_tables

        if workload == "source":
            return self.source[index], None
        dsn = scratch_dsn(self.scratch[index])
        return dsn, load_tables(dsn, tables)

    def copies(self, tables: Tables, workload: str, statistics: Catalog) -> list[Server]:
        """Every server with the workload's tables, each once. `statistics` are the first's."""
        from plancast.postgres.copies import distinct_copies, identified

        dsns = self.source if workload == "source" else self.scratch
        named = [identified(*self.holding(tables, workload, i)) for i in range(len(dsns))]
        first = named[0]
        if workload != "source" and not dsns[0]:
            # Each run's cluster is new, and is the same server in all but its folder.
            first.identity = first.identity._replace(place=f"{socket.gethostname()} (private)")
        then, now = (each // 10_000 for each in (statistics.server_version, first.version))
        if then != now:
            raise PlancastError(
                f"The statistics are from PostgreSQL {then}, but {first} runs {now}. Run the"
                " ingestion stage again."
            )
        distinct = distinct_copies(named)
        if len(distinct) < len(named):
            say(f"{len(named)} DSNs lead to {', '.join(map(str, distinct))}: each is used once.")
        return distinct


class ServerCredentials(AbstractDataset[None, Servers]):
    def __init__(
        self,
        scratch: dict[str, list[str]],
        source: dict[str, list[str]],
        metadata: dict | None = None,
    ) -> None:
        self._servers = Servers(tuple(scratch["credentials"]), tuple(source["credentials"]))
        self.metadata = metadata

    def load(self) -> Servers:
        return self._servers

    def preview(self) -> JSONPreview:
        """How many DSNs of each kind are given."""
        counts = {kind: sum(map(bool, dsns)) for kind, dsns in vars(self._servers).items()}
        absent = {"scratch": "a private cluster", "source": "what libpq's variables name"}
        return JSONPreview(
            json.dumps({k: f"{n} DSN" if n else absent[k] for k, n in counts.items()})
        )

    def save(self, data: None) -> None:
        raise NotImplementedError("Credentials are only read.")

    def _describe(self) -> dict[str, Any]:
        return {}

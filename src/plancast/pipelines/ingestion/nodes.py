from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from plancast.runtime.console import say, step

if TYPE_CHECKING:
    import pandas as pd

    from plancast.runtime.parameters import WorkloadSettings
    from plancast.runtime.servers import Servers
    from plancast.sql.catalog import Catalog
    from plancast.workloads.generator.settings import GeneratorSettings
    from plancast.workloads.tables import Tables

_COSQL_ZIP = Path("data/01_raw/cosql_dataset.zip")
_LINKS_SHOWN = 40


def read_files(workload: WorkloadSettings) -> tuple[Tables, pd.DataFrame, dict[str, int]]:
    """Read the tables to load and any queries that are given, and count those left out."""
    with step(f"Reading the {workload.name} workload") as progress:
        from plancast.workloads.lahman import lahman_tables
        from plancast.workloads.tables import Tables

        if workload.name == "cosql":
            from plancast.workloads.cosql import read_cosql

            path = Path(str(workload.path)).expanduser() if workload.path else None
            unpacked = _COSQL_ZIP.with_suffix("")
            return *read_cosql(path or (unpacked if unpacked.is_dir() else _COSQL_ZIP)), {}
        queries, dropped = _given_queries(workload, progress)
        tables = lahman_tables() if workload.name == "lahman" else Tables({})
    return tables, queries, dropped


def read_statistics(tables: Tables, servers: Servers, workload: str) -> Catalog:
    """Load and analyze any tables, then read all that PostgreSQL's planner knows of them."""
    from plancast.planner.blind_spots import statistics_warnings
    from plancast.postgres.statistics import read_catalog

    warnings: list[str] = []
    with step("Loading and analyzing the tables" if tables.databases else "Reading statistics"):
        catalog = read_catalog(*servers.holding(tables, workload), warnings.append)
    for warning in [*warnings, *statistics_warnings(catalog)] if workload == "source" else ():
        say(warning)
    return catalog


def gather_queries(
    given: pd.DataFrame,
    statistics: Catalog,
    servers: Servers,
    workload: WorkloadSettings,
    generator: GeneratorSettings,
) -> pd.DataFrame:
    """Take the queries that were given, or else the server's own and some generated ones."""
    import pandas as pd

    from plancast.workloads.generator.generate import generate_queries
    from plancast.workloads.repaired import made_plannable
    from plancast.workloads.sessions import with_schemas

    if workload.name == "cosql":
        return given
    (database,) = statistics.databases
    given = with_schemas(given, statistics)
    if workload.name == "source" and not workload.path:
        given = _recorded_queries(servers, statistics, given)
    reads = given[given["write"].isna()] if "write" in given else given
    reads = made_plannable(reads, statistics).reset_index(drop=True).assign(database=database)
    if workload.name == "source":
        _show_inferred_links(statistics, reads)
    if workload.path:
        return reads
    with step(f"Generating {generator.count:,} queries"):
        generated = generate_queries(statistics, generator, workload.seed)
    return pd.concat([reads, generated], ignore_index=True) if len(reads) else generated


def _recorded_queries(servers: Servers, statistics: Catalog, none: pd.DataFrame) -> pd.DataFrame:
    from plancast.postgres.recorded import NotRecorded, read_recorded

    try:
        return read_recorded(servers.source[0], statistics, say)
    except NotRecorded as reason:
        say(f"All queries will be generated. {reason}")
        return none


def _given_queries(
    workload: WorkloadSettings, progress: Callable[[int, int], None]
) -> tuple[pd.DataFrame, dict[str, int]]:
    import pandas as pd

    from plancast.workloads.readers.workload import read_workload

    if not workload.path:
        return pd.DataFrame({"sql": []}), {}
    # Only the server knows what a source database is called.
    queries, dropped = read_workload(
        workload.path, "", progress, workload.encoding or "utf-8", with_writes=True
    )
    if counts := ", ".join(f"{reason} ({count:,})" for reason, count in dropped.items()):
        say(f"Read {len(queries):,} different queries. Left out: {counts}.")
    if writes := queries["write"].count():
        say(f"No write is run. For index advice, {writes:,} count as the SELECT of their rows.")
    return queries, dict(dropped)


def _show_inferred_links(statistics: Catalog, queries: pd.DataFrame) -> None:
    from plancast.workloads.generator.foreign_keys import find_links
    from plancast.workloads.generator.generate import MAX_EXAMPLES

    links = find_links(statistics, queries["sql"].head(MAX_EXAMPLES))
    if inferred := [link for link in links if link.origin == "inferred"]:
        say(f"Generated queries will join along {len(links):,} links. These have no foreign key:")
        for link in inferred[:_LINKS_SHOWN]:
            say(f"  {link}")
        if more := len(inferred[_LINKS_SHOWN:]):
            say(f"  and {more:,} more")

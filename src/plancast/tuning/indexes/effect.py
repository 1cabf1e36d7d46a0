"""Stored advice as it applies to a database on which indexes.sql may have been run."""

from plancast.advice.stored import Entry
from plancast.postgres.indexing import index_definitions


def in_effect(dsn: str, entries: list[Entry]) -> list[Entry]:
    """Each entry, or the one that takes its place since all that it needs exists."""
    found = index_definitions(dsn) if any(each.with_indexes for each in entries) else set()

    def current(entry: Entry) -> Entry:
        later = entry.with_indexes
        needs = {(e.schema, e.table, e.definition) for e in later.needs} if later else None
        return later if later and needs and needs <= found else entry

    return [*map(current, entries)]

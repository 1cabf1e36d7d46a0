"""Advice for a query that ran under a search_path of its session's own."""

import json

from msgspec import structs

from plancast.advice.stored import Entry
from plancast.workloads.sessions import as_sent


def keep_to_session(entry: Entry, schemas: str) -> None:
    """Make it match the text as it is sent, in those sessions alone that find the same tables."""
    entry.sent = as_sent(entry.query, schemas)
    if entry.general:
        entry.general.query = as_sent(entry.general.query, schemas)
    if entry.assumes:
        added = json.loads(schemas)
        relations = tuple(
            structs.replace(each, lookup="session")
            if each.lookup == "qualified" and [each.schema, each.name] in added
            else each
            for each in entry.assumes.relations
        )
        entry.assumes = structs.replace(entry.assumes, relations=relations)
    if entry.with_indexes:
        keep_to_session(entry.with_indexes, schemas)

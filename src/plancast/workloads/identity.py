"""A name for a query that does not depend on where in a workload it stands."""

from hashlib import blake2b


def query_id(database: str, sql: str) -> str:
    return blake2b(f"{database}\0{sql}".encode(), digest_size=8).hexdigest()

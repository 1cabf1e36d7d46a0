"""Names for a query and its template, which do not depend on where in a workload it stands."""

from hashlib import blake2b

from plancast.sql.fingerprint import fingerprint


def query_id(database: str, sql: str) -> str:
    return blake2b(f"{database}\0{sql}".encode(), digest_size=8).hexdigest()


def template_id(sql: str) -> str:
    """A name that queries share if they differ only in their values, or in the length of a list.

    >>> template_id("SELECT a IN (1, 2) FROM t") == template_id("select a in (7) from t")
    True
    """
    words = [word for word in fingerprint(sql).words if word not in (None, ",")]
    return blake2b(repr(words).encode(), digest_size=8).hexdigest()

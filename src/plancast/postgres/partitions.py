"""How each partitioned table divides its rows."""

from collections import defaultdict
from itertools import takewhile
from typing import Any

from psycopg2.extensions import cursor as Cursor

from plancast.sql.catalog import Partition, Partitioning
from plancast.sql.parser import Token, text_of, tokenize

_KEYS = """
SELECT p.partrelid, p.partstrat, ARRAY(
    SELECT a.attname FROM unnest(p.partattrs::int2[]) WITH ORDINALITY AS k (number, place)
    LEFT JOIN pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = k.number ORDER BY k.place)
FROM pg_partitioned_table p
"""

_BOUNDS = """
SELECT i.inhparent, n.nspname, c.relname, pg_get_expr(c.relpartbound, 0)
FROM pg_inherits i
JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relpartbound IS NOT NULL AND NOT i.inhdetachpending
ORDER BY n.nspname, c.relname
"""

_STRATEGIES: dict[str, Any] = {"r": "range", "l": "list", "h": "hash"}


def read_partitionings(cursor: Cursor) -> dict[int, Partitioning]:
    """By the oid of the partitioned table."""
    partitions = defaultdict(list)
    cursor.execute(_BOUNDS)
    for parent, schema, name, bound in cursor.fetchall():
        partitions[parent].append(Partition(schema, name, bound_values(bound)))
    cursor.execute(_KEYS)
    return {
        oid: Partitioning(_STRATEGIES[strategy], tuple(keys), tuple(partitions[oid]))
        for oid, strategy, keys in cursor.fetchall()
    }


def bound_values(bound: str) -> tuple[str | None, ...]:
    """
    >>> bound_values("FOR VALUES FROM (MINVALUE, MINVALUE) TO ('-5', 'a')")
    (None, '-5')
    >>> bound_values("FOR VALUES IN ('it''s', NULL, true)"), bound_values("DEFAULT")
    (("it's", None, 'true'), ())
    >>> bound_values("FOR VALUES WITH (modulus 4, remainder 1)")
    ('4', '1')
    """
    tokens = iter(tokenize(bound))
    lists = [
        list(takewhile(lambda each: each.kind != ")", tokens))
        for token in tokens
        if token.kind == "("
    ]
    if len(lists) == 2:
        return tuple(_value(each[0]) for each in lists)
    return tuple(
        _value(token) for each in lists for token in each if token.kind not in (",", "name")
    )


def _value(token: Token) -> str | None:
    return None if token.word in ("null", "minvalue", "maxvalue") else text_of(token)

"""Queries that ran under a session's own search_path, with their schemas written out.

One catalog and one connection then serve every session of a workload.
"""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.names import quoted
from plancast.sql.parser import MAX_CHARACTERS, parse_select, text_of, tokenize
from plancast.workloads.readers.parameters import filled

if TYPE_CHECKING:
    import pandas as pd


class _Name(NamedTuple):
    location: int  # in bytes
    text: str
    is_table: bool


def with_schemas(queries: "pd.DataFrame", catalog: Catalog) -> "pd.DataFrame":
    """The frame with a column `schemas`: as JSON, the schema and name of what was qualified."""
    if "search_path" not in queries or queries["search_path"].isna().all():
        return queries
    qualify = cache(lambda sql, path: _qualified(sql, json.loads(path) or [], catalog))
    rows = []
    for row in queries[["sql", "template", "problem", "parameters", "search_path"]].to_numpy():
        sql, template, problem, values, path = (x if isinstance(x, str) else None for x in row)
        added: list[tuple[str, str]] = []
        try:
            if path and template and values:
                template, added = qualify(template, path)
                sql = filled(template, json.loads(values), 2 * MAX_CHARACTERS)
            elif path:
                sql, added = qualify(sql, path)
        except QueryError as error:
            problem = str(error)
        rows.append((sql, template, problem, json.dumps(added) if added else None))
    names = ("sql", "template", "problem", "schemas")
    queries = queries.assign(**dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))
    queries = queries.astype(dict.fromkeys(names, "str"))
    # Paths that differ may find the same tables.
    same = queries.groupby(
        ["sql", "schemas", "write", "problem"], dropna=False, sort=False
    ).ngroup()
    sums = queries.select_dtypes("number").groupby(same).transform("sum", min_count=1)
    return queries.assign(**sums)[~same.duplicated()].reset_index(drop=True)


def session_schemas(queries: "pd.DataFrame") -> list[str]:
    paths = queries["search_path"].dropna().unique() if "search_path" in queries else ()
    return [schema for path in paths for schema in json.loads(path) or ()]


def wide_path(catalog: Catalog, schemas: Iterable[str]) -> list[str]:
    """The catalog's search_path, and then sessions' schemas, so that their types are found.

    A schema is left out if it could take over an operator or a function from what was proved safe.
    """
    usual = {"", *catalog.search_path}
    if not (others := [each for each in dict.fromkeys(schemas) if each not in usual]):
        return [*catalog.search_path]
    rivals = {each.schema for overloads in catalog.operators.values() for each in overloads}
    for overloads in catalog.signatures.values():
        homes = {each.schema for each in overloads}
        rivals |= homes if homes & usual else set()
    known = {table.schema for table in catalog.tables} - rivals
    return [*catalog.search_path, *(each for each in others if each in known)]


def _qualified(sql: str, path: list[str], catalog: Catalog) -> tuple[str, list[tuple[str, str]]]:
    """The text with a schema on each name that `path` finds elsewhere than the catalog's does."""
    try:
        names = sorted(_bare_names(parse_select(sql), frozenset()))
    except (QueryError, RecursionError):
        return sql, []
    found = {each: _table_schema(each.text, path, catalog) for each in names if each.is_table}
    pinned = set(found.values())
    for each in (each for each in names if not each.is_table):
        found[each] = _function_schema(each.text, path, pinned, catalog)
    data = sql.encode()
    for each in reversed(names):
        if schema := found[each]:
            data = data[: each.location] + f"{quoted(schema)}.".encode() + data[each.location :]
    return data.decode(), sorted({(schema, each.text) for each, schema in found.items() if schema})


def as_sent(sql: str, schemas: str) -> str:
    """A text without the schemas that `with_schemas` wrote into it."""
    added = {(quoted(schema), name) for schema, name in json.loads(schemas)}
    tokens = tokenize(sql)
    for schema, dot, name in reversed([*zip(tokens, tokens[1:], tokens[2:], strict=False)]):
        own = text_of(name) if name.text.startswith('"') else name.text.encode().lower().decode()
        if dot.kind == "." and (schema.text, own) in added:
            sql = sql[: schema.start] + sql[name.start :]
    return sql


def _table_schema(name: str, path: list[str], catalog: Catalog) -> str | None:
    table = next(filter(None, (catalog.find(name, schema) for schema in path)), None)
    return table.schema if table and table is not catalog.find(name) else None


def _function_schema(name: str, path: list[str], pinned: set[Any], catalog: Catalog) -> str | None:
    """Advice checks which tables a session sees, so among namesakes a table must vouch for it."""
    overloads = catalog.signatures.get(name, ())
    homes = {each.schema for each in overloads}
    if "" in homes:  # An extension overloads PostgreSQL's own functions only for its types.
        homes = {each.schema for each in overloads if not each.extension}
    own, usual = ([s for s in each if s and s in homes] for each in (path, catalog.search_path))
    if not own or own == usual:
        return None
    if "" in homes or own[1:] or (len(homes) > 1 and own[0] not in pinned):
        raise QueryError(
            f"its session's search_path finds another {name}() than this connection's; add"
            " options=-csearch_path=SCHEMAS to the DSN"
        )
    return own[0]


def _bare_names(node: Any, ctes: frozenset[str]) -> Iterator[_Name]:
    """The tables and functions that are written without a schema."""
    if isinstance(node, list):
        for each in node:
            yield from _bare_names(each, ctes)
    if not isinstance(node, dict):
        return
    if "relname" in node and "schemaname" not in node and node["relname"] not in ctes:
        yield _Name(node["location"], node["relname"], True)
    if len(node.get("funcname", ())) == 1 and node.get("funcformat") == "COERCE_EXPLICIT_CALL":
        yield _Name(node["location"], node["funcname"][0]["String"]["sval"], False)
    if clause := node.get("withClause"):
        listed = [each["CommonTableExpr"] for each in clause["ctes"]]
        if clause.get("recursive"):
            ctes |= {each["ctename"] for each in listed}
        for each in listed:
            yield from _bare_names(each["ctequery"], ctes)
            ctes |= {each["ctename"]}
    for field, child in node.items():
        if field not in ("withClause", "lockingClause"):
            yield from _bare_names(child, ctes)

"""Queries that ran under a session's own search_path, with their schemas written out.

One catalog and one connection then serve every session of a workload.
"""

import json
from collections.abc import Iterator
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
    qualify = cache(lambda sql, path: qualified(sql, json.loads(path) or [], catalog))
    texts = []
    for row in queries[["sql", "template", "parameters", "search_path"]].to_numpy():
        sql, template, parameters, path = (each if isinstance(each, str) else None for each in row)
        added = []
        if path and template and parameters:
            template, added = qualify(template, path)
            sql = filled(template, json.loads(parameters), 2 * MAX_CHARACTERS)
        elif path:
            sql, added = qualify(sql, path)
        texts.append((sql, template, json.dumps(added) if added else None))
    names = ("sql", "template", "schemas")
    queries = queries.assign(**dict(zip(names, map(list, zip(*texts, strict=True)), strict=True)))
    queries = queries.astype(dict.fromkeys(names, "str"))
    # Paths that differ may find the same tables.
    same = queries.groupby(["sql", "schemas", "write", "problem"], dropna=False, sort=False).ngroup()
    sums = queries.select_dtypes("number").groupby(same).transform("sum", min_count=1)
    return queries.assign(**sums)[~same.duplicated()].reset_index(drop=True)


def wide_path(queries: "pd.DataFrame", catalog: Catalog) -> list[str]:
    """The catalog's search_path and then the sessions', where types and operators may be."""
    paths = queries["search_path"].dropna().unique() if "search_path" in queries else ()
    own = (schema for path in paths for schema in json.loads(path) or ())
    return [*dict.fromkeys([*catalog.search_path, *filter(_is_name, own)])]


def qualified(sql: str, path: list[str], catalog: Catalog) -> tuple[str, list[tuple[str, str]]]:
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


def _is_name(schema: str) -> bool:
    return schema.isprintable() and schema not in ("", "$user", "pg_catalog", "pg_temp")


def _table_schema(name: str, path: list[str], catalog: Catalog) -> str | None:
    table = next(filter(None, (catalog.find(name, schema) for schema in path)), None)
    return table.schema if table and table is not catalog.find(name) else None


def _function_schema(name: str, path: list[str], pinned: set[Any], catalog: Catalog) -> str | None:
    """Advice checks which tables a session sees, so among namesakes a table must vouch for it."""
    homes = {each.schema for each in catalog.signatures.get(name, ())}
    own, usual = ([s for s in each if s in homes] for each in (path, catalog.search_path))
    if "" in homes or len(own) != 1 or own == usual:
        return None
    return own[0] if len(homes) == 1 or own[0] in pinned else None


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

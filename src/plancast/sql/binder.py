"""A statement's text to its query tree."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from plancast.sql.catalog import Catalog
from plancast.sql.errors import LimitError
from plancast.sql.parser import Syntax, parse_select, too_deep
from plancast.sql.placeholders import numbered
from plancast.sql.query import Query
from plancast.sql.quoting import sql_name
from plancast.sql.relations import FromBinder
from plancast.sql.scope import CommonTable, RangeEntry, Scope
from plancast.sql.syntax import UNNAMED, opened, output_name, strings
from plancast.sql.tree import (
    NULL,
    STAR,
    Block,
    Cast,
    Collate,
    Column,
    Const,
    Cte,
    Expr,
    Form,
    Lock,
    Opaque,
    Output,
    Range,
    Select,
    SetOp,
    Sublink,
    Subquery,
    Values,
    column_keys,
    visible,
)

MAX_COLUMNS = 1664  # PostgreSQL's own limit for a select list

_MATERIALIZED = {"CTEMaterializeAlways": True, "CTEMaterializeNever": False}
_STRENGTHS = {"LCS_FORKEYSHARE": "FOR KEY SHARE", "LCS_FORSHARE": "FOR SHARE"}
_STRENGTHS |= {"LCS_FORNOKEYUPDATE": "FOR NO KEY UPDATE", "LCS_FORUPDATE": "FOR UPDATE"}
_POLICIES = {"LockWaitSkip": "SKIP LOCKED", "LockWaitError": "NOWAIT"}
_GROUPINGS = {"EMPTY": "set", "ROLLUP": "rollup", "CUBE": "cube", "SETS": "grouping sets"}
_ADDED_COLUMNS = (
    ("search_clause", "search_seq_column"),
    ("cycle_clause", "cycle_mark_column"),
    ("cycle_clause", "cycle_path_column"),
)
_WRITES = "not a SELECT statement, or one that writes"


def bind(sql: str, catalog: Catalog) -> Query:
    """Parse one SELECT and resolve its names against one database's catalog."""
    text, spellings = numbered(sql)
    binder = _Binder(text, catalog)
    if "\\" in sql and catalog.settings.get("standard_conforming_strings") == "off":
        binder.doubt = "a backslash may be an escape, since standard_conforming_strings is off"
    try:
        root = binder.block(parse_select(text), None)
        return Query(root, catalog, spellings, binder.doubt, sql)
    except RecursionError:
        raise too_deep() from None


class _Binder(FromBinder):
    def block(self, fields: Syntax, outer: Scope | None, of: CommonTable | None = None) -> Block:
        """Bind a SelectStmt. If it defines the CTE `of`, that learns its columns early."""
        if "intoClause" in fields:
            raise self.error(_WRITES, fields)
        scope = Scope(outer)
        ctes = self._ctes(fields["withClause"], scope) if "withClause" in fields else ()
        if "larg" in fields:
            return self._set_operation(fields, ctes, scope, of)
        if "valuesLists" not in fields:
            return self._select(fields, ctes, scope)
        values = Values(
            tuple([self.exprs(r["List"]["items"], scope) for r in fields["valuesLists"]])
        )
        self._check_count(tuple([STAR for row in values.rows if any(map(_is_star, row))]))
        if not (ctes or fields.keys() & {"sortClause", "limitCount", "limitOffset"}):
            return values
        entry = RangeEntry(Range("*VALUES*"), dict(zip(values.names, values.names, strict=True)))
        scope.items.append(entry)
        outputs, source = tuple(entry.star()), Subquery(entry.range, values, values.names)
        return Select(ctes, (source,), (), outputs, **self._ending(fields, outputs, scope))

    def _select(self, fields: Syntax, ctes: tuple[Cte, ...], scope: Scope) -> Select:
        get = fields.get
        items = self.from_items(get("fromClause", []), scope)
        where = self.conjuncts(get("whereClause"), scope)
        scope.windows = {w["WindowDef"]["name"]: w["WindowDef"] for w in get("windowClause", ())}
        outputs: tuple[Output, ...] = ()
        for target in get("targetList", ()):
            outputs += self._outputs(target["ResTarget"], scope)
            if len(outputs) > MAX_COLUMNS:
                raise LimitError(f"a select list has more than {MAX_COLUMNS:,} columns; shorten it")
        group = tuple(
            [k for n in get("groupClause", ()) for k in self._grouping(n, outputs, scope)]
        )
        having = self.conjuncts(get("havingClause"), scope)
        distinct = None
        if on := get("distinctClause"):
            distinct = tuple([self._key(each, outputs, scope) for each in on if each])
        ending = self._ending(fields, outputs, scope)
        if scope.windows.keys() - scope.used_windows:  # An aggregate in one would still count.
            self.doubt = "it defines a window that it does not use; remove it"
        if any(map(_is_grouping, group)):
            shown = [each.expr for each in outputs]
            if any(shown.count(key) > 1 for key in _grouped(group)):
                self.doubt = "grouping sets may tell two equal outputs apart; show the key once"
        return Select(
            *(ctes, items, where, outputs, group, having, distinct),
            **ending,
            group_distinct="groupDistinct" in fields,
            locks=tuple(
                [self._lock(each["LockingClause"], scope) for each in get("lockingClause", ())]
            ),
        )

    def _set_operation(
        self, fields: Syntax, ctes: tuple[Cte, ...], scope: Scope, of: CommonTable | None
    ) -> SetOp:
        left = self.block(fields["larg"], scope)
        if of:
            of.learn(left.names)
        right, result = self.block(fields["rarg"], scope), Range("")
        if len(left.names) > 1 or len(right.names) > 1:
            self._check_count(left.names + right.names)
        keys = column_keys(left.names)
        outputs = tuple([Output(Column(result, key), visible(key)) for key in keys])
        if STAR in keys:
            scope.items.append(RangeEntry(result, {}, is_complete=False))
        kind: Any = fields["op"].removeprefix("SETOP_").lower()
        ending = self._ending(fields, outputs, scope)
        return SetOp(ctes, kind, "all" in fields, left, right, result, **ending)

    def _ending(self, fields: Syntax, outputs: tuple[Output, ...], scope: Scope) -> dict[str, Any]:
        """ORDER BY, LIMIT and OFFSET."""
        ending: dict[str, Any] = {}
        if order := fields.get("sortClause"):
            ending["order"] = self.sort_keys(order, lambda each: self._key(each, outputs, scope))
        for name, field in (("limit", "limitCount"), ("offset", "limitOffset")):
            if field in fields and (count := self.expr(fields[field], scope)) != NULL:
                ending[name] = count
        if fields["limitOption"] == "LIMIT_OPTION_WITH_TIES":
            ending["with_ties"] = True
        return ending

    def _outputs(self, fields: Syntax, scope: Scope) -> tuple[Output, ...]:
        kind, value = opened(fields["val"])
        if kind == "ColumnRef" and "A_Star" in value["fields"][-1]:
            qualifiers = strings(value["fields"])[-2:-4:-1]
            entry = scope.entry(*qualifiers) if qualifiers else None
            if qualifiers and not entry:
                raise self.error(f'no table "{qualifiers[0]}" in FROM', value)
            return tuple(
                [each for item in ([entry] if entry else scope.items) for each in item.star()]
            )
        expr = self.expr(fields["val"], scope)
        if kind == "A_Indirection" and "A_Star" in value["indirection"][-1]:
            return (Output(expr, STAR),)
        name = fields.get("name") or output_name(fields["val"])
        if not name and (name := _first_name(expr)) == STAR:
            self._check_count((name,))
            name = UNNAMED
        return (Output(expr, name),)

    def _key(
        self, node: Syntax, outputs: tuple[Output, ...], scope: Scope, inputs_first: bool = False
    ) -> Expr:
        """A key of GROUP BY, ORDER BY or DISTINCT ON, which may name or number an output."""
        kind, fields = opened(node)
        if kind == "A_Const" and "ival" in fields:
            position = fields["ival"].get("ival", 0)
            if any(each.name == STAR for each in outputs[:position]):
                self.doubt = "a position counts the columns of a function, which are not known"
                return Const("integer", str(position))
            if not 1 <= position <= len(outputs):
                raise self.error(
                    "a position in GROUP BY or ORDER BY is not in the select list", fields
                )
            return outputs[position - 1].expr
        if kind == "ColumnRef" and len(fields["fields"]) == 1:
            (name,) = strings(fields["fields"])
            named = next((each.expr for each in outputs if each.name == name), None)
            if named is not None and not (inputs_first and scope.find(name)):
                is_own = isinstance(named, Column) and named.name == name
                if inputs_first and not is_own and any(e.unlisted(name) for e in scope.entries()):
                    self.doubt = f'"{name}" may also be a column in FROM; rename it'
                return named
            stars = {each.expr for each in outputs if each.name == STAR}
            if stars and not (inputs_first and scope.find(name)):
                unknown = [e.range for e in scope.entries() if not e.is_complete]
                if scope.find(name) or stars != {Column(each, STAR) for each in unknown}:
                    self.doubt = f'"{name}" may be a column of a `*`; qualify it'
                    return next(iter(scope.find(name)), Const("string", name))
        if kind == "ParamRef":
            self.doubt = "a placeholder in GROUP BY or ORDER BY may be filled with a position"
        return self.expr(node, scope)

    def _grouping(self, node: Syntax, outputs: tuple[Output, ...], scope: Scope) -> list[Expr]:
        """The keys in one entry of GROUP BY. Only in grouping sets do parentheses make a `set`."""
        kind, fields = opened(node)
        if kind == "GroupingSet":
            parts = [self._grouping(each, outputs, scope) for each in fields.get("content", ())]
            args = tuple(part[0] if len(part) == 1 else Form("set", tuple(part)) for part in parts)
            return [Form(_GROUPINGS[fields["kind"].removeprefix("GROUPING_SET_")], args)]
        if kind == "RowExpr" and fields["row_format"] == "COERCE_IMPLICIT_CAST":
            return [key for each in fields["args"] for key in self._grouping(each, outputs, scope)]
        return [self._key(node, outputs, scope, inputs_first=True)]

    def _lock(self, fields: Syntax, scope: Scope) -> Lock:
        entries = [
            scope.entry(each["RangeVar"]["relname"]) for each in fields.get("lockedRels", ())
        ]
        ranges = tuple(each.range for each in entries if isinstance(each, RangeEntry))
        if len(ranges) < len(entries):
            raise self.error("FOR UPDATE names a table that is not in FROM", fields)
        return Lock(_STRENGTHS[fields["strength"]], ranges, _POLICIES.get(fields["waitPolicy"], ""))

    def _ctes(self, fields: Syntax, scope: Scope) -> tuple[Cte, ...]:
        recursive, tables = "recursive" in fields, []
        for each in (node["CommonTableExpr"] for node in fields["ctes"]):
            if "SelectStmt" not in each["ctequery"]:
                raise self.error(_WRITES, each)
            added = [each[c][f] for c, f in _ADDED_COLUMNS if c in each]
            listed = strings(each.get("aliascolnames"))
            common = CommonTable(
                Range(each["ctename"]), listed, added, partial(self._cte, each, recursive, scope)
            )
            if not recursive:
                common.bind(common)
            scope.ctes[common.range.name] = common
            tables.append(common)
        return tuple([each.cte or each.bind(each) for each in tables])

    def _cte(self, fields: Syntax, recursive: bool, scope: Scope, common: CommonTable) -> Cte:
        common.is_begun, before = True, self.unfolded
        outer = Scope(scope.parent, ctes=scope.ctes)
        query = self.block(fields["ctequery"]["SelectStmt"], outer, common)
        common.unfolded, self.unfolded = self.unfolded - before, before
        materialized = _MATERIALIZED.get(fields["ctematerialized"])
        suffix = self._search_and_cycle(fields, outer) if common.added else None
        self._check_count(query.names[: len(common.listed)])
        own = common.learn(query.names)
        common.cte = Cte(common.range, query, own, materialized, recursive, suffix)
        return common.cte

    def _search_and_cycle(self, fields: Syntax, scope: Scope) -> Opaque:
        def names(nodes: list[Syntax]) -> str:
            return ", ".join(map(sql_name, strings(nodes)))

        text = ""
        if search := fields.get("search_clause"):
            text += (
                f" SEARCH {'BREADTH' if search.get('search_breadth_first') else 'DEPTH'} FIRST BY"
            )
            text += (
                f" {names(search['search_col_list'])} SET {sql_name(search['search_seq_column'])}"
            )
        if not (cycle := fields.get("cycle_clause")):
            return Opaque("search", (text,))
        text += (
            f" CYCLE {names(cycle['cycle_col_list'])} SET {sql_name(cycle['cycle_mark_column'])}"
        )
        marks = self.exprs([cycle["cycle_mark_value"], cycle["cycle_mark_default"]], scope)
        using = f" USING {sql_name(cycle['cycle_path_column'])}"
        return Opaque("cycle", (f"{text} TO ", " DEFAULT ", using), marks)


def _is_star(expr: Expr) -> bool:
    if isinstance(expr, Opaque):
        return expr.texts[-1].endswith(".*")
    return isinstance(expr, Column) and expr.name == STAR


def _is_grouping(key: Expr) -> bool:
    return isinstance(key, Form) and key.kind in _GROUPINGS.values()


def _grouped(keys: tuple[Expr, ...]) -> Iterator[Expr]:
    for key in keys:
        yield from _grouped(key.args) if isinstance(key, Form) and _is_grouping(key) else [key]


def _first_name(expr: Expr) -> str:
    """The first column of the subquery that an entry is named after, through casts and ELSE."""
    match expr:
        case Sublink():
            return next(iter(expr.query.names), UNNAMED)
        case Cast(inner) | Collate(inner) | Form(_, (*_, inner)) | Opaque(_, _, (inner, *_)):
            return _first_name(inner)
    return UNNAMED

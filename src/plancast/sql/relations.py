"""Bind a FROM clause of the raw parse tree."""

from itertools import islice
from typing import Any

from plancast.sql import catalog as catalogs
from plancast.sql.catalog import Catalog, Table
from plancast.sql.errors import LimitError, QueryError
from plancast.sql.expressions import ExpressionBinder
from plancast.sql.parser import Syntax, parse_select
from plancast.sql.query import declared
from plancast.sql.quoting import sql_name
from plancast.sql.scope import CommonTable, JoinEntry, RangeEntry, Scope
from plancast.sql.syntax import opened, output_name, strings, type_name
from plancast.sql.tree import (
    STAR,
    TRUE,
    Block,
    Call,
    Column,
    CteRef,
    Expr,
    Form,
    FromItem,
    FunctionScan,
    Join,
    Op,
    Opaque,
    Output,
    Range,
    Scan,
    Subquery,
    column_keys,
)

MAX_RELATIONS = 250
MAX_UNFOLDED = 20_000

_WIDER = ("int2", "int4", "int8", "numeric")

Bound = tuple[FromItem, RangeEntry | JoinEntry]


class FromBinder(ExpressionBinder):
    def __init__(self, sql: str, catalog: Catalog) -> None:
        super().__init__(sql, catalog)
        self.unfolded = 0  # the relations so far, if each use of a CTE were written out
        self._count = 0

    def from_items(self, nodes: list[Syntax], scope: Scope) -> tuple[FromItem, ...]:
        items = []
        for node in nodes:
            item, entry = self._item(node, scope)
            items.append(item)
            scope.items.append(entry)
        return tuple(items)

    def _item(self, node: Syntax, scope: Scope) -> Bound:
        kind, fields = opened(node)
        if kind == "JoinExpr":
            return self._join(fields, scope)
        self._count += 1
        self.unfolded += 1
        if self._count > MAX_RELATIONS:
            raise LimitError(f"more than {MAX_RELATIONS} tables; split the query")
        if kind == "RangeVar":
            item, entry = self._named(fields, scope)
        elif kind == "RangeTableSample":
            item, entry = self._sampled(fields, scope)
        elif kind == "RangeSubselect":
            item, entry = self._subquery(fields, scope)
        else:
            item, entry = self._function(node, scope)
        if self.unfolded > MAX_UNFOLDED:
            raise LimitError(
                f"its WITH queries unfold into more than {MAX_UNFOLDED:,} tables; split it"
            )
        # Tables of one name from two schemas may stand side by side without aliases.
        key = (entry.schema, entry.range.name)
        if key in scope.aliases and (entry.schema or "alias" in fields):
            raise self.error(f'"{entry.range.name}" stands twice in FROM; rename one', fields)
        scope.aliases[key] = entry
        scope.aliases.setdefault((None, entry.range.name), entry)
        return item, entry

    def _named(self, fields: Syntax, scope: Scope) -> tuple[FromItem, RangeEntry]:
        name, schema, alias = fields["relname"], fields.get("schemaname"), fields.get("alias")
        written = alias["aliasname"] if alias else name
        if not schema and (common := scope.cte(name)):
            return self._cte_ref(common, Range(written), fields)
        if not (table := self.catalog.find(name, schema)):
            shown = f"{schema}.{name}" if schema else name
            raise self.error(f'unknown table "{shown}"', fields)
        own = Range(written, table)
        entry = RangeEntry(own, table.names, schema=None if alias else table.schema)
        if alias and "colnames" in alias:
            keys = column_keys(renamed(tuple(table.names), alias))
            entry.columns, entry.is_renamed = dict(zip(keys, table.names, strict=False)), True
        if table.definition:
            return Subquery(own, self._view(table), tuple(table.names), False, bool(schema)), entry
        return Scan(own, bool(schema), "inh" not in fields), entry

    def _view(self, view: Table) -> Block:
        try:
            return self.block(parse_select(view.definition or ""), None)
        except QueryError as error:
            raise type(error)(f'in the view "{view.name}": {error}') from None

    def _cte_ref(
        self, common: CommonTable, own: Range, fields: Syntax
    ) -> tuple[FromItem, RangeEntry]:
        if not common.is_begun:
            common.bind(common)
        if common.columns is None:
            raise self.error(f'"{common.range.name}" reads itself before its UNION', fields)
        self.unfolded += common.unfolded
        columns = self._columns(common.columns, fields.get("alias"))
        if common.cte:
            self._types.sources[own] = columns, common.cte.query
        entry = _entry(own, columns, STAR not in common.columns)
        return CteRef(own, common.range, columns, not common.cte), entry

    def _columns(self, names: tuple[str, ...], alias: Syntax | None) -> tuple[str, ...]:
        self._check_count(names[: len(alias.get("colnames", ())) if alias else 0])
        return column_keys(renamed(names, alias))

    def _check_count(self, counted: tuple[str, ...]) -> None:
        """Doubt a statement that goes by the positions of columns that are not known."""
        if STAR in counted:
            self.doubt = "it counts the columns of a `*` that are not known; write them out"

    def _sampled(self, fields: Syntax, scope: Scope) -> tuple[FromItem, RangeEntry]:
        scan, entry = self._named(fields["relation"]["RangeVar"], scope)
        if not isinstance(scan, Scan):
            raise self.error("TABLESAMPLE takes only a table", fields)
        method = ".".join(map(sql_name, strings(fields["method"])))
        seed = [fields["repeatable"]] if "repeatable" in fields else []
        gaps = [", "] * (len(fields["args"]) - 1) + [") REPEATABLE ("] * len(seed)
        args = self.exprs(fields["args"] + seed, Scope(scope.parent, ctes=scope.ctes))
        sample = Opaque("sample", (f"TABLESAMPLE {method} (", *gaps, ")"), args)
        return Scan(scan.range, scan.qualified, scan.only, sample), entry

    def _subquery(self, fields: Syntax, scope: Scope) -> tuple[FromItem, RangeEntry]:
        alias, lateral = fields.get("alias"), "lateral" in fields
        outer = scope if lateral else Scope(scope.parent, ctes=scope.ctes)
        query = self.block(fields["subquery"]["SelectStmt"], outer)
        own = Range(alias["aliasname"] if alias else "unnamed_subquery")
        columns = self._columns(query.names, alias)
        self._types.sources[own] = columns, query
        return Subquery(own, query, columns, lateral), _entry(own, columns, STAR not in query.names)

    def _function(self, node: Syntax, scope: Scope) -> tuple[FromItem, RangeEntry]:
        kind, fields = opened(node)
        alias, definitions = fields.get("alias") or {}, fields.get("coldeflist")
        if kind == "RangeFunction":
            calls = [each["List"]["items"] for each in fields["functions"]]
            name, call = (
                output_name(calls[0][0]),
                self._calls(calls, "is_rowsfrom" in fields, scope),
            )
        else:
            name = "xmltable" if kind == "RangeTableFunc" else "json_table"
            call = self.opaque(node, scope, in_from=True)
        own, ordinality = Range(alias.get("aliasname", name)), "ordinality" in fields
        listed = strings(alias.get("colnames"))
        if definitions:
            known = tuple(each["ColumnDef"]["colname"] for each in definitions)
        else:
            known = self._result_columns(call, own.name)
        columns = renamed((*known, *["ordinality"] * ordinality) if known else (), alias)
        shown = _definitions(definitions) if definitions else ", ".join(map(sql_name, listed))
        entry = _entry(own, column_keys(columns), bool(known))
        if isinstance(call, Call) and not definitions:
            self._types.sources[own] = tuple(entry.columns), call
        return FunctionScan(own, call, tuple(entry.columns), bool(known), ordinality, shown), entry

    def _calls(self, calls: list[list[Syntax]], is_list: bool, scope: Scope) -> Call | Opaque:
        args = self.exprs([call for call, _ in calls], scope)
        if not is_list and isinstance(args[0], Call):
            return args[0]
        ends = [f" AS ({_definitions(each['List']['items'])})" if each else "" for _, each in calls]
        texts = ("ROWS FROM (", *(f"{end}, " for end in ends[:-1]), f"{ends[-1]})")
        return Opaque("RangeFunction", texts, args)

    def _result_columns(self, call: Call | Opaque, alias: str) -> tuple[str, ...]:
        """The columns that a function returns, or none if they are not known."""
        columns = self._types.result_columns(call) if isinstance(call, Call) else ()
        return tuple(name or alias for name, _ in columns)

    def _join(self, fields: Syntax, scope: Scope) -> Bound:
        first = len(scope.aliases)
        left, left_entry = self._item(fields["larg"], scope)
        scope.items.append(left_entry)  # for a LATERAL on the right
        right, right_entry = self._item(fields["rarg"], scope)
        scope.items.pop()
        kind: Any = fields["jointype"][5:].lower()
        entry = JoinEntry(left_entry, right_entry)
        inside = dict(islice(scope.aliases.items(), first, None)) if first else scope.aliases
        on = self.conjuncts(fields.get("quals"), Scope(scope.parent, [entry], inside, scope.ctes))
        for name in self._shared_names(fields, left_entry, right_entry):
            ours, theirs = (self._only(side, name, fields) for side in (left_entry, right_entry))
            on += (Op("=", (ours, theirs)),)
            entry.own.append(Output(self._merged(kind, ours, theirs), name, True))
        if alias := fields.get("join_using_alias"):
            scope.aliases[None, alias["aliasname"]] = JoinEntry(None, None, entry.own)
        if alias := fields.get("alias"):
            if "colnames" in alias:
                star = entry.star()
                names = renamed(tuple(each.name for each in star), alias)
                own = [
                    Output(each.expr, name, True) for each, name in zip(star, names, strict=False)
                ]
                entry = JoinEntry(None, None, own)
            for key in list(inside):
                del scope.aliases[key]
            scope.aliases[None, alias["aliasname"]] = entry
        return Join(kind, left, right, () if on == (TRUE,) else on), entry

    def _shared_names(self, fields: Syntax, *sides: RangeEntry | JoinEntry) -> list[str]:
        if "isNatural" not in fields and "usingClause" not in fields:
            return []
        if not all(each.is_complete for side in sides for each in side.entries()):
            self.doubt = "USING or NATURAL joins a function whose columns are not known"
        if "isNatural" in fields:
            return [each.name for each in sides[0].star() if sides[1].find(each.name)]
        return strings(fields["usingClause"])

    def _only(self, side: RangeEntry | JoinEntry, name: str, fields: Syntax) -> Expr:
        found = side.find(name) or self._unlisted(list(side.entries()), name, False)
        if len(found) != 1:
            raise self.error(f'each side of the join needs one "{name}"', fields)
        return found[0]

    def _merged(self, kind: str, left: Expr, right: Expr) -> Expr:
        """The one column that USING makes of two, as buildMergedJoinVar does."""
        first, second = (right, left) if kind == "right" else (left, right)
        ours, theirs = self._types.type_of(first), self._types.type_of(second)
        if kind == "inner" and ours == theirs and ours in ("numeric", "bpchar"):
            # Of 1.0 and 1.00 it shows the one that needs no new scale or length.
            own, other = map(self._declared, (first, second))
            if not (own and (other or own.modifier < 0)):
                self.doubt = "USING merges two numbers or chars of unknown width; write it with ON"
            elif other and other.modifier < 0 <= own.modifier:
                return second
        if {ours, theirs} == {"text", "varchar"}:  # It has the type of the left one.
            return left if kind in ("inner", "left") else Form("coalesce", (left, right))
        if kind == "inner" and ours != theirs == "numeric" and ours in (None, *_WIDER):
            if not (ours and (other := self._declared(second))):
                self.doubt = "USING merges two numbers of unknown width; write it with ON"
            elif other.modifier >= 0:  # Both are then converted, and it shows the left one.
                return Form("coalesce", (first, second))
        if kind != "full" and ours and theirs:
            if ours == theirs or (ours in _WIDER and theirs in _WIDER[: _WIDER.index(ours)]):
                return first
            if kind == "inner" and ours in _WIDER and theirs in _WIDER:
                return second
        if kind == "right" and not (ours in _WIDER and theirs in _WIDER):
            self.doubt = "USING merges two types in a RIGHT JOIN; write it with ON"
        # COALESCE finds the same value and the same common type.
        return Form("coalesce", (first, second))

    def _declared(self, expr: Expr) -> catalogs.Attribute | None:
        """The table's column that an expression merely passes on."""
        while isinstance(expr, Column) and not expr.range.table:
            if len(behind := self._types.behind(expr)) != 1:
                return None
            expr = behind[0]
        return declared(expr) if isinstance(expr, Column) else None


def renamed(names: tuple[str, ...], alias: Syntax | None) -> tuple[str, ...]:
    """Column names under an alias's column list."""
    listed = strings(alias.get("colnames")) if alias else []
    return (*listed, *names[len(listed) :])


def _entry(own: Range, columns: tuple[str, ...], is_complete: bool) -> RangeEntry:
    keys = dict(zip(columns, columns, strict=True))
    return RangeEntry(own, keys, is_complete)


def _definitions(nodes: list[Syntax]) -> str:
    parts = []
    for fields in (each["ColumnDef"] for each in nodes):
        collation = strings(fields["collClause"]["collname"]) if "collClause" in fields else []
        collate = f" COLLATE {'.'.join(map(sql_name, collation))}" * bool(collation)
        parts.append(f"{sql_name(fields['colname'])} {type_name(fields['typeName'])[1]}{collate}")
    return ", ".join(parts)

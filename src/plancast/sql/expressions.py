"""Bind the expressions of the raw parse tree."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.parser import Syntax
from plancast.sql.quoting import operator_text, sql_name
from plancast.sql.scope import RangeEntry, Scope
from plancast.sql.syntax import constant, frame, opened, strings, templated, type_name
from plancast.sql.tree import (
    NULL,
    STAR,
    WHOLE_ROW,
    Block,
    Call,
    Cast,
    Collate,
    Column,
    Expr,
    Form,
    Op,
    Opaque,
    Param,
    SortKey,
    Sublink,
    Window,
)
from plancast.sql.types import Types
from plancast.sql.walk import operands, ranges_read

_FORMS = {"RowExpr": "row", "A_ArrayExpr": "array", "CoalesceExpr": "coalesce"}
_FORMS |= {"GroupingFunc": "grouping"}
_OPERATOR_FORMS = {"AEXPR_DISTINCT": "is distinct from", "AEXPR_NULLIF": "nullif"}
_OPERATOR_FORMS |= {"AEXPR_NOT_DISTINCT": "is not distinct from"}
_QUANTIFIERS: dict[str, Any] = {"AEXPR_OP_ANY": "any", "AEXPR_OP_ALL": "all"}
_RARE = (
    *("XmlExpr", "XmlSerialize", "JsonFuncExpr", "JsonIsPredicate", "JsonParseExpr"),
    *("JsonScalarExpr", "JsonSerializeExpr", "JsonObjectConstructor", "JsonArrayConstructor"),
    *("JsonArrayQueryConstructor", "JsonObjectAgg", "JsonArrayAgg"),
)


class ExpressionBinder(ABC):
    def __init__(self, sql: str, catalog: Catalog) -> None:
        self.sql, self.catalog = sql, catalog
        self.doubt: str | None = None
        self._types = Types(catalog)

    @abstractmethod
    def block(self, fields: Syntax, outer: Scope | None) -> Block: ...

    def expr(self, node: Syntax, scope: Scope) -> Expr:
        ((kind, fields),) = node.items()
        if bind := _BINDERS.get(kind):
            return bind(self, fields, scope)
        if kind in _FORMS:
            return Form(
                _FORMS[kind], self.exprs(fields.get("args") or fields.get("elements"), scope)
            )
        if kind in _RARE:
            return self.opaque(node, scope)
        raise self.error("this kind of expression has no place in a SELECT", fields)

    def exprs(self, nodes: Iterable[Syntax] | None, scope: Scope) -> tuple[Expr, ...]:
        return tuple([self.expr(each, scope) for each in nodes or ()])

    def conjuncts(self, node: Syntax | None, scope: Scope) -> tuple[Expr, ...]:
        return operands("and", self.expr(node, scope)) if node else ()

    def opaque(self, node: Syntax, scope: Scope, in_from: bool = False) -> Opaque:
        if any("name" not in each["ResTarget"] for each in opened(node)[1].get("named_args", ())):
            self.doubt = "an XML element or attribute is named after its column; name it with AS"
        return templated(node, in_from, _HOLES, lambda each: self.expr(each, scope))

    def sort_keys(
        self, nodes: list[Syntax] | None, bind: Callable[[Syntax], Expr]
    ) -> tuple[SortKey, ...]:
        keys = []
        for fields in (each["SortBy"] for each in nodes or ()):
            using = _operator(fields.get("useOp"))
            descending = fields["sortby_dir"] == "SORTBY_DESC" or using == ">"
            nulls = fields["sortby_nulls"]
            first = descending if nulls == "SORTBY_NULLS_DEFAULT" else nulls.endswith("FIRST")
            using = "" if using in ("<", ">") else using
            keys.append(SortKey(bind(fields["node"]), descending, first, using))
        return tuple(keys)

    def error(self, problem: str, fields: Syntax) -> QueryError:
        at = fields.get("location", -1)  # in bytes
        return QueryError(
            problem, len(self.sql.encode()[:at].decode(errors="ignore")) if at >= 0 else None
        )

    def _column(self, fields: Syntax, scope: Scope) -> Expr:
        *qualifiers, name = strings(fields["fields"])
        if not qualifiers:
            found = self._unqualified(name, scope)
        elif not (entry := scope.entry(*qualifiers[:-3:-1])):
            raise self.error(f'no table "{qualifiers[-1]}" in FROM', fields)
        elif "A_Star" in fields["fields"][-1]:
            return self._whole_row(entry, STAR)
        elif not (found := entry.find(name)):
            found = self._unlisted(list(entry.entries()), name, isinstance(entry, RangeEntry))
            if found and not all(each.is_complete for each in entry.entries()):
                self._suspect(name)
            if not found and name in self.catalog.functions:  # `t.f` is a way to write `f(t)`.
                return self._classified(Call(name, (self._whole_row(entry, WHOLE_ROW),)), scope)
        if len(found) == 1:
            return found[0]
        problem = f'column "{name}" is ambiguous; qualify it' if found else f'no column "{name}"'
        raise self.error(problem, fields)

    def _unqualified(self, name: str, scope: Scope) -> list[Expr]:
        if found := scope.find(name):
            return found
        passed: list[RangeEntry] = []
        for level in scope.outwards():
            if found := level.find(name):
                if not all(each.is_complete for each in passed):
                    self.doubt = f'"{name}" may be a column of a function in FROM; qualify it'
                    return [
                        Column(c.range, c.name, True) if type(c) is Column else c for c in found
                    ]
                return found
            passed += (entries := level.entries())
            if system := [c for each in entries if each.is_complete and (c := each.unlisted(name))]:
                own = {each.range for each in level.items if isinstance(each, RangeEntry)}
                if direct := [each for each in system if each.range in own]:
                    return list(direct)
                self.doubt = f'a join may hide the system column "{name}"; qualify it'
                return list(system)
        if entry := scope.entry(name):
            return [self._whole_row(entry, WHOLE_ROW)]
        return self._unlisted([each for each in passed if not each.is_complete], name, False)

    def _unlisted(self, entries: list[RangeEntry], name: str, is_sure: bool) -> list[Expr]:
        found = [column for each in entries if (column := each.unlisted(name))]
        if len(found) > 1 and not is_sure:
            self.doubt = f'"{name}" may be a column of several functions in FROM; qualify it'
            return [Column(found[0].range, name, True)]
        return list(found)

    def _whole_row(self, entry: Any, name: str) -> Expr:
        if isinstance(entry, RangeEntry) and not entry.is_renamed:
            return Column(entry.range, name)
        self.doubt = "it reads the whole row of a join, or of a table whose columns are renamed"
        return Form("row", tuple(each.expr for each in entry.star()))

    def _operation(self, fields: Syntax, scope: Scope) -> Expr:
        kind, right = fields["kind"], fields["rexpr"]
        *schema, name = strings(fields["name"])
        left = (self.expr(fields["lexpr"], scope),) if "lexpr" in fields else ()
        if "List" in right:
            args = left + self.exprs(right["List"]["items"], scope)
            return Form({"=": "in", "<>": "not in"}.get(name) or name.lower(), args)
        args = (*left, self.expr(right, scope))
        if kind in _OPERATOR_FORMS:
            return Form(_OPERATOR_FORMS[kind], args)
        return Op(name, args, _QUANTIFIERS.get(kind, ""), schema[-1] if schema else "")

    def _boolean(self, fields: Syntax, scope: Scope) -> Expr:
        kind, args = fields["boolop"][:-5].lower(), self.exprs(fields["args"], scope)
        return Form(kind, args if kind == "not" else operands(kind, *args))

    def _test(self, fields: Syntax, scope: Scope) -> Expr:
        kind = fields.get("nulltesttype") or fields["booltesttype"]
        return Form(kind.lower().replace("_", " "), (self.expr(fields["arg"], scope),))

    def _case(self, fields: Syntax, scope: Scope) -> Expr:
        arms = [each["CaseWhen"][part] for each in fields["args"] for part in ("expr", "result")]
        subject = [fields["arg"]] if "arg" in fields else []
        args = self.exprs(subject + arms, scope)
        default = self.expr(fields["defresult"], scope) if "defresult" in fields else NULL
        return Form("case of" if subject else "case", (*args, default))

    def _call(self, fields: Syntax, scope: Scope) -> Expr:
        *schema, name = strings(fields["funcname"])
        if name == "system_user" and self.catalog.server_version < 160_000:
            self.doubt = "system_user is a keyword only from PostgreSQL 16; put it in quotes"
        given = [each.get("NamedArgExpr") or {"arg": each} for each in fields.get("args", ())]
        args = self.exprs([each["arg"] for each in given], scope)
        order = self.sort_keys(fields.get("agg_order"), lambda each: self.expr(each, scope))
        kept = self.expr(fields["agg_filter"], scope) if "agg_filter" in fields else None
        over = self._window(fields["over"], scope) if "over" in fields else None
        star, distinct = "agg_star" in fields, "agg_distinct" in fields
        call = Call(
            name,
            args,
            schema[-1] if schema else "",
            not over and bool(star or distinct or order or kept),
            star,
            distinct,
            order,
            "agg_within_group" in fields,
            kept,
            over,
            "func_variadic" in fields,
            tuple([each["name"] for each in given if "name" in each]),
        )
        return self._classified(call, scope)

    def _classified(self, call: Call, scope: Scope) -> Call:
        """A call that knows whether it is an aggregate."""
        summary = self.catalog.functions.get(call.name)
        if not (call.is_aggregate or call.over):
            if summary and not summary.user_defined:
                kinds = {summary.aggregate}
            else:
                kinds = {each.kind == "aggregate" for each in self._types.signatures(call)}
            if len(kinds) > 1:
                self.doubt = f"{call.name}() may or may not be an aggregate; cast its arguments"
            call = replace(call, is_aggregate=True) if True in kinds else call
        read = ranges_read(call) if call.is_aggregate and scope.parent else None
        if read and read.isdisjoint(each.range for each in scope.entries()):
            self.doubt = f"{call.name}() reads only outer columns, so it aggregates the outer query"
        return call

    def _window(self, fields: Syntax, scope: Scope) -> Window:
        """A window with the parts that it takes from a named one."""
        base, seen = fields.get("name") or fields.get("refname"), set()
        is_copy = "name" in fields
        while base:
            if base in seen or not (named := scope.windows.get(base)):
                raise self.error(f'no window "{base}"', fields)
            seen.add(base)
            scope.used_windows.add(base)
            fields, base, is_copy = (
                named if is_copy else named | fields,
                named.get("refname"),
                False,
            )
        offsets = [fields[end] for end in ("startOffset", "endOffset") if end in fields]
        return Window(
            self.exprs(fields.get("partitionClause"), scope),
            self.sort_keys(fields.get("orderClause"), lambda each: self.expr(each, scope)),
            frame(fields["frameOptions"]),
            self.exprs(offsets, scope),
        )

    def _sublink(self, fields: Syntax, scope: Scope) -> Expr:
        kind: Any = fields["subLinkType"].removesuffix("_SUBLINK").lower()
        tested = self.expr(fields["testexpr"], scope) if "testexpr" in fields else None
        query = self.block(fields["subselect"]["SelectStmt"], scope)
        operator = _operator(fields.get("operName")) or "=" * (tested is not None)
        return Sublink("scalar" if kind == "expr" else kind, query, tested, operator)

    def _indirection(self, fields: Syntax, scope: Scope) -> Expr:
        texts, args, kind = ["", ""], [self.expr(fields["arg"], scope)], "subscript"
        for step, parts in map(opened, fields["indirection"]):
            is_scalar = texts == ["", ""] and self._types.resolver.category(
                self._types.type_of(args[0])
            )
            if step == "String" and is_scalar:  # `(x).f` is a way to write `f(x)`.
                args = [self._classified(Call(parts["sval"], (args[0],)), scope)]
                continue
            if step == "String":
                self._suspect(parts["sval"])
            if step != "A_Indices":
                texts[-1] += f".{sql_name(parts['sval'])}" if step == "String" else ".*"
                kind = "field"
                continue
            for mark, end in (("[", "lidx"), (":" * ("is_slice" in parts), "uidx")):
                texts[-1] += mark
                if end in parts:
                    args.append(self.expr(parts[end], scope))
                    texts.append("")
            texts[-1] += "]"
        return args[0] if texts == ["", ""] else Opaque(kind, tuple(texts), tuple(args))

    def _suspect(self, field: str) -> None:
        """Doubt a field that is not known to exist, if a call of that name would matter."""
        function = self.catalog.functions.get(field)
        if function and (function.volatile or function.aggregate or function.returns_set):
            self.doubt = f".{field} may be a call; if so, write it as {field}(...)"


def _operator(names: list[Syntax] | None) -> str:
    return operator_text(*strings(names)[:-3:-1]) if names else ""


def _value_function(fields: Syntax) -> Form:
    name = fields["op"].removeprefix("SVFOP_").lower()
    return Form(f"{name[:-2]}({fields.get('typmod', 0)})" if name.endswith("_n") else name)


_BINDERS: dict[str, Callable[[ExpressionBinder, Syntax, Scope], Expr]] = {
    "ColumnRef": ExpressionBinder._column,
    "A_Const": lambda _, fields, __: constant(fields),
    "ParamRef": lambda _, fields, __: Param(fields.get("number", 0)),
    "A_Expr": ExpressionBinder._operation,
    "BoolExpr": ExpressionBinder._boolean,
    "NullTest": ExpressionBinder._test,
    "BooleanTest": ExpressionBinder._test,
    "CaseExpr": ExpressionBinder._case,
    "FuncCall": ExpressionBinder._call,
    "SubLink": ExpressionBinder._sublink,
    "A_Indirection": ExpressionBinder._indirection,
    "TypeCast": lambda b, f, scope: Cast(b.expr(f["arg"], scope), *type_name(f["typeName"])),
    "CollateClause": lambda b, f, scope: Collate(
        b.expr(f["arg"], scope), (*strings(f["collname"]),)
    ),
    "MinMaxExpr": lambda b, f, scope: Form(f["op"][3:].lower(), b.exprs(f["args"], scope)),
    "SQLValueFunction": lambda _, fields, __: _value_function(fields),
}
_HOLES = {*_BINDERS, *_FORMS, *_RARE} - {"A_Const"}

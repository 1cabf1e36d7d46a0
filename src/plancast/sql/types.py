"""The type of each expression, and the functions, operators and casts that it runs."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from plancast.sql.catalog import Catalog
from plancast.sql.query import declared
from plancast.sql.signatures import UNTYPED, ArgumentTypes, Resolver, Signature
from plancast.sql.tree import (
    STAR,
    Block,
    Call,
    Cast,
    Collate,
    Column,
    Const,
    Expr,
    Form,
    Op,
    Opaque,
    Param,
    Range,
    Select,
    SetOp,
    Sublink,
    Values,
    column_keys,
)

COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")

_CONSTANTS = {"numeric": "numeric", "boolean": "bool", "bits": "bit"}
_FORM_TYPES = {"grouping": "int4", "current_date": "date", "current_timestamp": "timestamptz"}
_FORM_TYPES |= {"localtimestamp": "timestamp", "current_time": "timetz", "localtime": "time"}
_FORM_TYPES |= dict.fromkeys(("current_user", "session_user", "user", "current_schema"), "name")
_FORM_TYPES |= dict.fromkeys(("and", "or", "not", "is", "in", "between"), "bool")
_SYSTEM_TYPES = {"ctid": "tid", "tableoid": "oid"}
_FORM_OPERATORS: dict[str, tuple[str, ...]] = {}
_FORM_OPERATORS |= {"in": ("=",), "not in": ("<>",), "nullif": ("=",), "case of": ("=",)}
_FORM_OPERATORS |= dict.fromkeys(("is distinct from", "is not distinct from"), ("=",))
_FORM_OPERATORS |= dict.fromkeys(("between", "between symmetric"), (">=", "<="))
_FORM_OPERATORS |= dict.fromkeys(("not between", "not between symmetric"), ("<", ">"))

Source = tuple[tuple[str, ...], Block | Call]  # a range's columns, and what gives them


class Types:
    """Types in one statement. `sources` must have each range that is not a table's."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.sources: dict[Range, Source] = {}
        self.type_of = cache(self._type_of)
        self.columns = cache(self._columns)

    @cached_property
    def resolver(self) -> Resolver:
        return self.catalog.resolver

    def _columns(self, block: Block) -> tuple[Expr, ...]:
        """An expression for each column of a block's result."""
        if isinstance(block, Select):
            return tuple([each.expr for each in block.outputs])
        own, names = (
            block.range if isinstance(block, SetOp) else Range(""),
            column_keys(block.names),
        )
        self.sources[own] = names, block
        return tuple([Column(own, name) for name in names])

    def behind(self, column: Column) -> Sequence[Expr]:
        """What a column that no table declares stands for: a value for each branch or row."""
        names, source = self.sources.get(column.range, ((), None))
        if source is None or isinstance(source, Call) or column.name not in names:
            return ()
        at = names.index(column.name)
        if isinstance(source, Values):
            return [row[at] for row in source.rows if at < len(row)]
        branches = (source.left, source.right) if isinstance(source, SetOp) else (source,)
        if any(at >= len(each.names) or STAR in each.names[: at + 1] for each in branches):
            return ()
        return [self.columns(each)[at] for each in branches]

    def operations(self, expr: Expr) -> Iterator[Op]:
        """The plain operators that a node applies, with rows taken column by column."""
        match expr:
            case Op(_, args, "") if len(args) == 1 or not is_row(args[0]):
                yield expr
            case Op(name, (left, right), quantifier, schema):
                right = Opaque("subscript", ("", "[1]"), (right,)) if quantifier else right
                yield from self._paired(name, left, right, schema)
            case Form(kind, (subject, *others)) if kind in _FORM_OPERATORS:
                for other in others[:-1:2] if kind == "case of" else others:
                    for name in _FORM_OPERATORS[kind]:
                        yield from self._paired(name, subject, other)
            case Sublink(_, query, tested, operator) if tested is not None:
                columns = self.columns(query)
                right = columns[0] if len(columns) == 1 else Form("row", columns)
                schema, _, name = operator.removeprefix("OPERATOR(").rstrip(")").rpartition(".")
                yield from self._paired(name, tested, right, schema.strip('"'))

    def signatures(self, expr: Call | Op) -> list[Signature]:
        """The overloads that a call or a plain operator may mean. None, if the name is unknown."""
        if isinstance(expr, Op):
            return self.resolver.operator(expr.name, expr.schema, self._argument_types(expr))
        if expr.arg_names or expr.variadic:
            return self.resolver.visible(self.resolver.functions.get(expr.name, ()), expr.schema)
        return self.resolver.function(expr.name, expr.schema, self._argument_types(expr))

    def routines(self, expr: Expr) -> list[Signature]:
        """All that a node itself may run, with the users' casts that are not written."""
        found: list[Signature] = []
        if isinstance(expr, Cast):
            return self.casts(self.type_of(expr.arg), self.type_of(expr))
        for each in [expr] if isinstance(expr, Call) else self.operations(expr):
            found += (signatures := self.signatures(each))
            if self.resolver.has_own_casts:
                types = self._argument_types(each)
                for wanted in (s.parameters_for(len(types)) or () for s in signatures):
                    found += self._implicit(zip(types, wanted, strict=False))
        if self.resolver.has_own_casts and isinstance(expr, Form):
            found += self._implicit((self.type_of(e), self.type_of(expr)) for e in results_of(expr))
        return found

    def is_built_in(self, expr: Expr) -> bool:
        """Whether a node itself runs only PostgreSQL's own code."""
        routines = self.routines(expr)
        is_found = bool(routines) or not isinstance(expr, Call | Op)
        return is_found and not any(each.schema for each in routines)

    def casts(self, source: str | None, target: str | None) -> list[Signature]:
        """The listed casts that may turn one type into another, or an array's elements."""
        if source and target:
            pairs = {(source, target), (source.removeprefix("_"), target.removeprefix("_"))}
            return [cast for pair in pairs if (cast := self.resolver.casts.get(pair))]
        every = self.resolver.casts.items()
        return [cast for (a, b), cast in every if source in (a, None) and target in (b, None)]

    def result_columns(self, call: Call) -> tuple[tuple[str, str | None], ...]:
        """Names and types of a function's columns in FROM, if known. A lone value has no name."""
        found, types = set(), self._argument_types(call)
        for each in self.signatures(call):
            result = self.resolver.result(each, types)
            if len(each.columns) > 1 or (each.columns and not self.resolver.category(result)):
                found.add(tuple((name, self._named(kind)) for name, kind in each.columns))
            elif self.resolver.category(result) not in (None, "P"):
                found.add(((each.columns[0][0] if each.columns else "", result),))
            else:
                return ()
        if len({tuple(name for name, _ in each) for each in found}) != 1:
            return ()
        return tuple((name, kind if len(found) == 1 else None) for name, kind in next(iter(found)))

    def _type_of(self, expr: Expr) -> str | None:
        match expr:
            case Column():
                return self._of_column(expr)
            case Const("integer", value):
                return "int4" if -(2**31) <= int(value) < 2**31 else "int8"
            case Const(kind, value):
                is_whole = kind == "numeric" and value.lstrip("-").isdigit()
                is_bigint = is_whole and len(value) <= 20 and -(2**63) <= int(value) < 2**63
                return "int8" if is_bigint else _CONSTANTS.get(kind, UNTYPED)
            case Param():
                return UNTYPED
            case Cast():
                return self._named(expr.type)
            case Collate(arg):
                return "text" if self.type_of(arg) == UNTYPED else self.type_of(arg)
            case Op(_, args, quantifier) if quantifier or all(map(is_row, args)):
                return "bool"
            case Op() | Call():
                types = self._argument_types(expr)
                results = {self.resolver.result(each, types) for each in self.signatures(expr)}
                return self._named(results.pop() or "") if len(results) == 1 else None
            case Form():
                return self._of_form(expr)
            case Sublink("scalar" | "array" as kind, query):
                first = self._common(self.columns(query)[:1])
                return _array_of(first) if kind == "array" else first
            case Sublink():
                return "bool"
            case Opaque("subscript", texts, (whole, *_)):
                of = self.type_of(whole)
                if of and of.startswith("_"):
                    return of if ":" in "".join(texts) else self._named(of[1:])
                return of if of in ("jsonb", UNTYPED) else None
        return None

    def _of_column(self, column: Column) -> str | None:
        if column.range.table:
            return own.type if (own := declared(column)) else _SYSTEM_TYPES.get(column.name)
        names, source = self.sources.get(column.range, ((), None))
        if isinstance(source, Call):
            types = [kind for _, kind in self.result_columns(source)]
            ordinality = ["int8"] if types else []
            return dict(zip(names, types + ordinality, strict=False)).get(column.name)
        return self._common(self.behind(column))

    def _of_form(self, form: Form) -> str | None:
        if form.kind == "nullif":  # Its first argument is cast as `=` needs.
            types = {each.parameters[0] for each in self.signatures(Op("=", form.args))}
            first = types.pop() if len(types) == 1 else ""
            return self.type_of(form.args[0]) if first.startswith("any") else self._named(first)
        if results := results_of(form):
            # CASE looks at its ELSE first.
            common = self._common(results[-1:] * form.kind.startswith("case") + results)
            return _array_of(common) if form.kind == "array" else common
        return _FORM_TYPES.get(form.kind.partition(" ")[0].partition("(")[0])

    def _common(self, values: Sequence[Expr]) -> str | None:
        return self.resolver.common(map(self.type_of, values)) if values else None

    def _named(self, name: str) -> str | None:
        base = self.resolver.base(name)
        return None if self.resolver.category(base) == "P" else base

    def _argument_types(self, expr: Call | Op) -> ArgumentTypes:
        if isinstance(expr, Call) and expr.within_group:
            return tuple(map(self.type_of, (*expr.args, *(key.expr for key in expr.order))))
        return tuple(map(self.type_of, expr.args))

    def _implicit(self, pairs: Iterator[tuple[str | None, str | None]]) -> list[Signature]:
        casts = (cast for a, b in pairs if a != b for cast in self.casts(a, b))
        return [each for each in casts if each.schema and each.kind == "implicit"]

    def _paired(self, name: str, left: Expr, right: Expr, schema: str = "") -> list[Op]:
        if isinstance(left, Form) and is_row(left):
            if isinstance(right, Sublink) and right.kind == "scalar":
                right = Form("row", self.columns(right.query))
            if isinstance(right, Form) and is_row(right) and len(left.args) == len(right.args):
                return [
                    Op(name, pair, "", schema) for pair in zip(left.args, right.args, strict=True)
                ]
        return [Op(name, (left, right), "", schema)]


def results_of(form: Form) -> tuple[Expr, ...]:
    """The arguments that a form brings to one type, and chooses from or collects."""
    if form.kind in ("case", "case of"):
        return (*form.args[1 + (form.kind == "case of") :: 2], form.args[-1])
    return form.args if form.kind in ("coalesce", "greatest", "least", "array") else ()


def is_row(expr: Expr) -> bool:
    return isinstance(expr, Form) and expr.kind == "row"


def _array_of(element: str | None) -> str | None:
    return element and "_" + element.removeprefix("_")

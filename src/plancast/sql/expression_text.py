"""Print the expressions of a query tree, with the parentheses that PostgreSQL's grammar needs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from plancast.sql.query import Query
from plancast.sql.quoting import operator_text, sql_name, sql_string
from plancast.sql.tree import (
    NULL,
    STAR,
    WHOLE_ROW,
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
    Scan,
    SortKey,
    Sublink,
    Window,
)

# From the loosest binding to the tightest, as in gram.y.
_LEVELS = (
    "or",
    "and",
    "not",
    "is",
    "=",
    "in",
    "other",
    "+",
    "*",
    "^",
    "zone",
    "collate",
    "sign",
    "::",
)
_RANK = {name: rank for rank, name in enumerate((*_LEVELS, "atom"))}
_OPERATORS = dict.fromkeys(("=", "<>", "<", "<=", ">", ">="), "=") | {"^": "^", "+": "+", "-": "+"}
_OPERATORS |= dict.fromkeys("*/%", "*")
_WORDS = {"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE"}
# Functions of pg_catalog that have a syntax of their own, by their number of arguments.
_SYNTAX = {
    ("position", 2): "POSITION({1} IN {0})",
    ("substring", 2): "SUBSTRING({0} FROM {1})",
    ("substring", 3): "SUBSTRING({0} FROM {1} FOR {2})",
    ("btrim", 1): "TRIM({0})",
    ("timezone", 2): "{1} AT TIME ZONE {0}",
}


class ExpressionPrinter(ABC):
    def __init__(self, query: Query) -> None:
        self.query = query
        (first, *others) = query.relations.values() or [None]
        self._is_alone = isinstance(first, Scan) and not others
        self._percent = "%%" if any(each[0] == "%" for each in query.spellings) else "%"

    @abstractmethod
    def nested(self, block: Block) -> str: ...

    def alias(self, own: Range) -> str:
        return sql_name(self.query.aliases.get(own, own.name))

    def listed(self, exprs: Iterable[Expr]) -> str:
        return ", ".join([self.expr(each) for each in exprs])

    def operand(self, expr: Expr, level: str, may_tie: bool = False) -> str:
        """An expression beside an operator, in parentheses unless it binds more tightly."""
        is_tight = _RANK[_level(expr)] + may_tie > _RANK[level]
        return self.expr(expr) if is_tight else f"({self.expr(expr)})"

    def expr(self, expr: Expr) -> str:
        match expr:
            case Column():
                return self.column(expr)
            case Const(kind, value):
                if kind == "bits":
                    return value[0].upper() + sql_string(value[1:])
                return sql_string(value) if kind == "string" else value or "NULL"
            case Op():
                return self._operator(expr)
            case Form():
                return self._form(expr)
            case Call():
                return self._special_call(expr) or self.call(expr)
            case Param(number):
                return self.query.spellings[number - 1] if self.query.spellings else f"${number}"
            case Cast(arg, _, text):
                return f"{self.operand(arg, '::', True)}::{text}"
            case Collate(arg, names):
                return f"{self.operand(arg, 'collate')} COLLATE {'.'.join(map(sql_name, names))}"
            case Sublink():
                return self._sublink(expr)
            case Opaque():
                return self._opaque(expr)

    def column(self, column: Column, is_qualified: bool = False) -> str:
        if column.name == WHOLE_ROW:
            return self.alias(column.range)
        if column.is_guess or (self._is_alone and not is_qualified and column.name != STAR):
            return sql_name(column.name, "column")
        name = STAR if column.name == STAR else sql_name(column.name, "column", "function")
        return f"{self.alias(column.range)}.{name}"

    def sort_key(self, key: SortKey, text: str) -> str:
        direction = f" USING {key.using}" if key.using else " DESC" * key.descending
        if key.using or key.nulls_first != key.descending:
            direction += " NULLS FIRST" if key.nulls_first else " NULLS LAST"
        return text + direction

    def call(self, call: Call) -> str:
        args = [self.expr(each) for each in call.args]
        for i, name in enumerate(call.arg_names, len(args) - len(call.arg_names)):
            args[i] = f"{sql_name(name)} => {args[i]}"
        if call.variadic:
            args[-1] = f"VARIADIC {args[-1]}"
        inside = "DISTINCT " * call.distinct + (", ".join(args) or "*" * call.star)
        order = self._order(call.order)
        name = sql_name(call.name, "function", *["column"] * (call.name == "substring"))
        text = f"{sql_name(call.schema)}." * bool(call.schema) + name
        if call.within_group:
            text += f"({inside}) WITHIN GROUP ({order})"
        else:
            text += f"({inside} {order})" if order else f"({inside})"
        if call.filter:
            text += f" FILTER (WHERE {self.expr(call.filter)})"
        return text + (f" OVER ({self._window(call.over)})" if call.over else "")

    def _special_call(self, call: Call) -> str | None:
        match call:
            case Call("extract", (Const("string", unit), of), "pg_catalog"):
                field = unit if sql_name(unit) == unit else sql_string(unit)
                return f"EXTRACT({field} FROM {self.expr(of)})"
            case Call(name, args, "pg_catalog") if (name, len(args)) in _SYNTAX:
                return _SYNTAX[name, len(args)].format(*(self.operand(a, "sign") for a in args))
        return None

    def _order(self, keys: tuple[SortKey, ...]) -> str:
        texts = [self.sort_key(key, self.expr(key.expr)) for key in keys]
        return f"ORDER BY {', '.join(texts)}" if keys else ""

    def _window(self, window: Window) -> str:
        partition = f"PARTITION BY {self.listed(window.partition)}" * bool(window.partition)
        frame = window.frame.format(*(self.operand(each, "sign") for each in window.offsets))
        return " ".join(filter(None, (partition, self._order(window.order), frame)))

    def _operator(self, op: Op) -> str:
        level = _level(op)
        name = _WORDS[op.name] if _is_like(op) else operator_text(op.name, op.schema)
        name = name.replace("%", self._percent)
        if len(op.args) == 1:
            return f"{name}{' ' * (level != 'sign')}{self.operand(op.args[0], 'sign')}"
        left, right = op.args
        if op.quantifier:
            return f"{self.operand(left, 'in')} {name} {op.quantifier.upper()} ({self.expr(right)})"
        # A prefix operator on the left would take in what follows it.
        may_tie = level not in ("=", "in") and not (isinstance(left, Op) and len(left.args) == 1)
        return f"{self.operand(left, level, may_tie)} {name} {self.operand(right, level)}"

    def _form(self, form: Form) -> str:
        kind, args, level, words = form.kind, form.args, _level(form), form.kind.upper()
        if kind in ("and", "or"):  # AND inside OR needs no parentheses, but reads better with them.
            return f" {words} ".join([self.operand(each, "and") for each in args])
        if kind == "not":
            if isinstance(inner := args[0], Sublink) and (inner.kind, inner.operator) == (
                "any",
                "=",
            ):
                return self._sublink(inner, "NOT IN")
            return f"NOT {self.operand(inner, 'sign')}"
        if level == "is":
            return " ".join(
                [self.operand(args[0], "in"), words, *(self.operand(a, "in") for a in args[1:])]
            )
        if level == "in":
            subject = f"{self.operand(args[0], 'in')} {words} "
            if "between" in kind:
                # The grammar takes no COLLATE or AT TIME ZONE in the lower bound.
                levels = ["sign" if _has_postfix(each) else "other" for each in args[1:]]
                return subject + " AND ".join(map(self.operand, args[1:], levels))
            return f"{subject}({self.listed(args[1:])})"
        if kind.startswith("case"):
            return self._case(form)
        if kind == "array":
            return f"ARRAY[{self.listed(args)}]"
        if kind == "row" and len(args) > 1:
            return f"({self.listed(args)})"
        return f"{words}({self.listed(args)})" if args or kind == "row" else words

    def _case(self, form: Form) -> str:
        *parts, default = [self.expr(each) for each in form.args]
        subject = f" {parts.pop(0)}" if form.kind == "case of" else ""
        arms = "".join(f" WHEN {a} THEN {b}" for a, b in zip(parts[::2], parts[1::2], strict=True))
        return f"CASE{subject}{arms}{f' ELSE {default}' * (form.args[-1] != NULL)} END"

    def _sublink(self, link: Sublink, words: str = "IN") -> str:
        if link.tested is None:
            return {"exists": "EXISTS ", "array": "ARRAY"}.get(link.kind, "") + self.nested(
                link.query
            )
        if (link.kind, link.operator) != ("any", "="):
            words = f"{link.operator.replace('%', self._percent)} {link.kind.upper()}"
        return f"{self.operand(link.tested, 'in')} {words} {self.nested(link.query)}"

    def _opaque(self, opaque: Opaque) -> str:
        texts = [self.operand(each, "::") for each in opaque.args]
        if opaque.kind in ("field", "subscript"):
            first = opaque.args[0]
            is_bare = isinstance(first, Column) and first.name and opaque.texts[1][0] == "["
            texts[0] = self.expr(first) if is_bare else f"({self.expr(first)})"
        elif opaque.kind == "JsonArrayQueryConstructor":
            texts[0] = texts[0][1:-1]
        return "".join(a + b for a, b in zip(opaque.texts, [*texts, ""], strict=True))


def _is_like(op: Op) -> bool:
    return op.name in _WORDS and len(op.args) == 2 and not op.schema


def _has_postfix(expr: Expr) -> bool:
    inner = expr.args if isinstance(expr, Op) else ()
    return _level(expr) in ("zone", "collate") or any(map(_has_postfix, inner))


def _level(expr: Expr) -> str:
    match expr:
        case Op(name, args, quantifier, schema):
            if quantifier:
                return "="
            if len(args) == 1:
                return "sign" if name in ("+", "-") and not schema else "other"
            return "in" if _is_like(expr) else "other" if schema else _OPERATORS.get(name, "other")
        case Form(kind):
            if kind in ("and", "or", "not"):
                return kind
            is_listed = kind in ("in", "not in") or "between" in kind
            return "is" if kind.startswith("is ") else "in" if is_listed else "atom"
        case Const("integer" | "numeric", value) if value.startswith("-"):
            return "sign"
        case Cast():
            return "::"
        case Collate():
            return "collate"
        case Call("timezone", (_, _), "pg_catalog"):
            return "zone"
        case Sublink(tested=tested) if tested is not None:
            return "="
        case Opaque("JsonIsPredicate" | "XmlExpr"):
            return "is"
    return "atom"

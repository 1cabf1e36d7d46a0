"""Spell out the conversions between text and numbers that SQLite makes silently."""

import re

from sqlglot import exp

from plancast.workloads.sqlite.scope import NUMERAL, Kind, SqliteScope, is_block, own_nodes

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)
_NUMBERS = (*_ARITHMETIC, exp.Neg, exp.Count, exp.Sum, exp.Avg, exp.Abs, exp.Length, exp.Round)
_WRAPPERS = (exp.Paren, exp.Alias, exp.Subquery, exp.Min, exp.Max)
_TEXTS = ("text", "numerals")


def convert_mixed_types(select: exp.Select, scope: SqliteScope) -> None:
    """Rewrite one SELECT's own expressions. The queries nested in it must be done already."""
    for node in reversed(list(own_nodes(select))):
        if isinstance(node, _COMPARISONS):
            _compare(node.this, [node.expression], scope)
        elif isinstance(node, exp.Between):
            _compare(node.this, [node.args["low"], node.args["high"]], scope)
        elif isinstance(node, exp.In):
            _compare(node.this, node.expressions or [node.args.get("query") or node.this], scope)
        elif isinstance(node, exp.Like):
            _like(node, scope)
        elif isinstance(node, (*_ARITHMETIC, exp.Sum, exp.Avg, exp.Abs, exp.Neg)):
            operand = node.this.expressions[0] if isinstance(node.this, exp.Distinct) else node.this
            for each in filter(None, (operand, node.args.get("expression"))):
                _to_number(each, scope, NUMERAL, exp.Literal.number(0))
    # A nested query's scope is gone by the time that its parent looks at it.
    for output in select.expressions:
        output.meta["kind"] = kind_of(output, scope)


def keep_types_apart(query: exp.SetOperation) -> None:
    """A set operation may mix text and numbers, which then never match. So it is with jsonb."""
    for outputs in zip(*(select.expressions for select in branches(query)), strict=False):
        kinds = {output.meta.get("kind") for output in outputs}
        if "number" in kinds and not kinds.isdisjoint(_TEXTS):
            for output in outputs:
                value = output.unalias()
                typed = exp.cast(value, "text") if value.is_string else value.copy()
                value.replace(exp.Anonymous(this="to_jsonb", expressions=[typed]))


def kind_of(node: exp.Expr, scope: SqliteScope) -> Kind:
    if isinstance(node, exp.Column):
        found = scope.find(node)
        return found.kind if found else "unknown"
    if isinstance(node, exp.Literal):
        if not node.is_string:
            return "number"
        return "numerals" if re.fullmatch(NUMERAL, node.name) else "text"
    if is_block(node):
        return branches(node)[0].expressions[0].meta.get("kind", "unknown")
    if isinstance(node, _WRAPPERS):
        return kind_of(node.this, scope)
    if isinstance(node, exp.Distinct):
        return kind_of(node.expressions[0], scope)
    return "number" if isinstance(node, _NUMBERS) else "unknown"


def branches(query: exp.Expr) -> list[exp.Expr]:
    """The SELECTs whose rows a query returns."""
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        return branches(query.this) + branches(query.expression)
    return [query]


def _compare(left: exp.Expr, others: list[exp.Expr], scope: SqliteScope) -> None:
    operands = [left, *others]
    kinds = [kind_of(operand, scope) for operand in operands]
    numbers = [each for each, kind in zip(operands, kinds, strict=True) if kind == "number"]
    texts = [each for each, kind in zip(operands, kinds, strict=True) if kind in _TEXTS]
    if not (numbers and texts):
        return
    # Only a column has an affinity. A text column makes text of anything but a number column.
    if any(map(_has_affinity, texts)) and not any(map(_has_affinity, numbers)):
        for number in numbers:
            _to_text(number)
        return
    # A number column makes numbers of numerals. All other text is greater than any number.
    infinity = exp.cast(exp.Literal.string("Infinity"), "double")
    for text in texts:
        if any(map(_has_affinity, numbers)):
            _to_number(text, scope, NUMERAL + "$", infinity)
        else:
            for value in _values(text):
                value.replace(_unless_null(value, infinity))


def _has_affinity(node: exp.Expr) -> bool:
    node = node.unnest()
    if is_block(node):
        node = branches(node)[-1].expressions[0].unalias()
    return isinstance(node, exp.Column)


def _like(node: exp.Like, scope: SqliteScope) -> None:
    """SQLite's LIKE ignores case, takes numbers, and has no escape character unless told."""
    pattern = node.expression
    if pattern.is_string and not isinstance(node.parent, exp.Escape):
        pattern.set("this", pattern.name.replace("\\", "\\\\"))
    for operand in (node.this, pattern):
        if kind_of(operand, scope) == "number":
            _to_text(operand)
    node.replace(exp.ILike(**node.args))


def _to_text(node: exp.Expr) -> None:
    for value in _values(node):
        is_literal = value.is_number
        value.replace(exp.Literal.string(value.sql()) if is_literal else exp.cast(value, "text"))


def _to_number(node: exp.Expr, scope: SqliteScope, pattern: str, otherwise: exp.Expr) -> None:
    """Replace text by the number that `pattern` finds in it."""
    kind = kind_of(node, scope)
    if kind not in _TEXTS:
        return
    for value in _values(node):
        if value.is_string:
            found = re.match(pattern, value.name)
            number = exp.Literal.number(found[0].strip(" +")) if found else otherwise.copy()
        elif kind == "numerals":
            number = exp.cast(value, "double")
        else:
            text = exp.Literal.string(pattern)
            part = exp.cast(exp.Substring(this=value.copy(), start=text), "double")
            number = exp.Coalesce(this=part, expressions=[_unless_null(value, otherwise)])
        value.replace(number)


def _unless_null(value: exp.Expr, result: exp.Expr) -> exp.Expr:
    if value.is_string:
        return result.copy()
    return exp.case().when(value.is_(exp.null()).not_(), result)


def _values(node: exp.Expr) -> list[exp.Expr]:
    """Where a conversion goes: inside the subquery of an IN, which has many rows."""
    if isinstance(node.parent, exp.In) and node.arg_key == "query":
        return [select.expressions[0].unalias() for select in branches(node)]
    return [node]

"""What sqlglot's syntax tree means in PostgreSQL's terms."""

import string
from typing import Literal

from sqlglot import exp

from plancast.queries.names import NAME_BYTES, clipped

_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def name_of(identifier: exp.Expr) -> str:
    """The name that PostgreSQL stores for an identifier: only ASCII letters fold.

    >>> name_of(exp.to_identifier("ÉTat", quoted=False))
    'État'
    """
    name: str = identifier.name
    if not identifier.args.get("quoted"):
        name = name.lower() if name.isascii() else name.translate(_FOLD)
    return name if len(name) <= NAME_BYTES // 4 else clipped(name, NAME_BYTES)


def start_of(node: exp.Expr) -> int | None:
    """Where the first name of an expression stands in the statement's text."""
    starts = (part.meta.get("start") for part in node.find_all(exp.Identifier))
    return min((start for start in starts if start is not None), default=None)


def conjuncts(condition: exp.Expr) -> list[exp.Expr]:
    """
    >>> [part.sql() for part in conjuncts(exp.condition("a AND (b AND (c OR d))"))]
    ['a', 'b', 'c OR d']
    """
    return _flattened(condition, exp.And)


def disjuncts(condition: exp.Expr) -> list[exp.Expr]:
    return _flattened(condition, exp.Or)


def _flattened(condition: exp.Expr, connector: type) -> list[exp.Expr]:
    parts, pending = [], [condition]
    while pending:
        node = pending.pop()
        if type(node) is exp.Paren:
            pending.append(node.this)
        elif type(node) is connector:
            pending += (node.expression, node.this)
        else:
            parts.append(node)
    return parts


def is_comma(join: exp.Expr) -> bool:
    return not any(map(join.args.get, ("on", "kind", "side", "using", "method")))


def is_query(node: exp.Expr) -> bool:
    """Whether parentheses in FROM hold a query, as opposed to joined tables."""
    while isinstance(node, exp.Subquery):
        node = node.this
        if isinstance(node, exp.Subquery) and (node.args.get("alias") or node.args.get("joins")):
            return False
    return isinstance(node, exp.Select | exp.SetOperation | exp.Values)


def row_limit(clause: exp.Expr) -> exp.Expr | None:
    """The count of a LIMIT or FETCH; None for LIMIT ALL."""
    if isinstance(clause, exp.Fetch):
        return clause.args.get("count") or exp.Literal.number(1)
    count = clause.args.get("expression")
    unlimited = isinstance(count, exp.Column | exp.Var) and count.name.lower() == "all"
    return None if unlimited or isinstance(count, exp.Null) else count


def subquery_role(
    query: exp.Expr,
) -> tuple[Literal["exists", "any", "all", "scalar"], exp.Expr | None]:
    """How an expression uses a subquery, and what it compares with the subquery's rows."""
    parent = query.parent
    if isinstance(parent, exp.Exists):
        return "exists", None
    if isinstance(parent, exp.In) and query.arg_key == "query":
        return "any", parent.this
    if isinstance(parent, exp.Any | exp.All) and parent.parent:
        return "any" if isinstance(parent, exp.Any) else "all", parent.parent.this
    return "scalar", None


def window_function(window: exp.Expr) -> exp.Expr:
    call = window.this
    return call.this if isinstance(call, exp.Filter) else call


def function_name(call: exp.Expr) -> str:
    if isinstance(call, exp.Anonymous):
        return name_of(call.this) if isinstance(call.this, exp.Identifier) else call.name.lower()
    if isinstance(call, exp.Func):
        # sqlglot has its own names for functions; written back, a call begins with PostgreSQL's.
        return call.sql("postgres").partition("(")[0].lower()
    return call.key


def output_name(node: exp.Expr) -> str:
    """The name that PostgreSQL gives a select-list entry.

    >>> entries = exp.maybe_parse("SELECT CASE WHEN a THEN b ELSE c[1] END, (a + b)::date, a + b")
    >>> [output_name(each) for each in entries.expressions]
    ['c', 'date', '?column?']
    """
    if name := _own_name(named_after(node)):
        return name
    while isinstance(node, exp.Paren | exp.Collate):
        node = node.this
    if isinstance(node, exp.Cast):
        return node.to.sql("postgres").partition("(")[0].lower()
    return "case" if isinstance(node, exp.Case) else "?column?"


def named_after(node: exp.Expr) -> exp.Expr | None:
    """The part of a select-list entry that gives it its name."""
    while isinstance(node, exp.Paren | exp.Cast | exp.Collate | exp.Bracket | exp.Case):
        if not (inner := node.args.get("default" if isinstance(node, exp.Case) else "this")):
            return None
        node = inner
    return node


def _own_name(node: exp.Expr | None) -> str | None:
    if isinstance(node, exp.Alias):
        return name_of(node.args["alias"])
    if isinstance(node, exp.Column):
        return name_of(node.this)
    if isinstance(node, exp.Identifier):
        return name_of(node)
    if isinstance(node, exp.Dot):
        return _own_name(node.expression)
    if isinstance(node, exp.Window | exp.Filter | exp.WithinGroup):
        return _own_name(node.this)
    if isinstance(node, exp.Count | exp.Sum | exp.Avg | exp.Min | exp.Max):
        return node.key
    if isinstance(node, exp.Subquery) and (inner := node.unnest().expressions):
        return output_name(inner[0])
    # Some operators are functions to sqlglot.
    name = function_name(node) if isinstance(node, exp.Func) else ""
    return name if name.isidentifier() or isinstance(node, exp.Anonymous) else None

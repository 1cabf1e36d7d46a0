"""The one check that another plan for a query gives the same result."""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokens import Token, TokenType

from plancast.advice.expressions import failing_part_of, never_fails
from plancast.advice.kinds import (
    MOMENTS,
    NUMBERS,
    SYMBOLS,
    Value,
    chosen_overloads,
    fitting,
    kind_of,
    outputs_at,
)
from plancast.advice.lookalikes import has_lookalikes
from plancast.advice.ties import Ties, has_grouping_sets
from plancast.queries.graph import Block, QueryGraph, Term
from plancast.queries.names import name_of
from plancast.queries.parse import tokenize
from plancast.queries.syntax import function_name, window_function


class Hazard(Enum):
    EFFECTS = auto()  # running the query may change or lock something
    RESULT = auto()  # another plan may give other rows
    ERROR = auto()  # another plan may meet a row on which an expression fails
    ROUNDING = auto()  # another plan may give other last digits
    VIEW = auto()  # pinning would freeze joins that the text does not show


class Risk(NamedTuple):
    hazard: Hazard
    reason: str


_ANY_ORDER = {
    *("count", "min", "max", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor"),
    *("range_agg", "range_intersect_agg", "regr_count", "grouping"),
}
_SUMS = {"sum", "avg", "stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"}
_FLOAT_SUMS = ("corr", "covar_", "regr_")
_RANKS = {"rank", "dense_rank", "percent_rank", "cume_dist"}
_NEVER_PICK = {*_RANKS, *_ANY_ORDER} - {"min", "max", "range_agg", "range_intersect_agg"}
_EXACT_KINDS = ("integer", "numeric", "interval", "money")
_LOCKS = ("update", "share", "no", "key")
# Written like calls, but part of the grammar.
_SYNTAX = {"row", "grouping", "all", "some", "any", "array"}
_OPERATOR_CHARACTERS = frozenset("+-*/<>=~!@#%^&|`?")
_READ_RIGHTLY = {symbol for symbols in SYMBOLS.values() for symbol in symbols}
_PICKS = "values that may be equal and yet differ"


def why_unsafe(graph: QueryGraph, tolerated: Collection[Hazard] = ()) -> str | None:
    """Why the query's plan must be left alone, or None if any plan gives the same result."""
    return next((risk.reason for risk in risks(graph) if risk.hazard not in tolerated), None)


def risks(graph: QueryGraph) -> Iterator[Risk]:
    """Every reason for doubt. Those about effects come first."""
    views = [relation for relation in graph.relations if relation.kind == "view"]
    texts = [graph.tokens, *(tokenize(v.table.definition or "") for v in views if v.table)]
    called = [
        risk for tokens in texts for risk in (*_effects(graph, tokens), *_operators(graph, tokens))
    ]
    called += _hidden_calls(graph, texts)
    yield from sorted(called, key=lambda risk: risk.hazard is not Hazard.EFFECTS)
    final = set(_final_blocks(graph.root))
    for block in graph.root.walk():
        yield from _choices(graph, block)
        for term in block.terms:
            for call in term.aggregates:
                yield from _aggregate(graph, block, call)
            for window in term.windows:
                yield from _window(graph, block, window)
        yield from _errors(graph, block, block in final)
    for view in views:
        if view.source and sum(len(block.relations) for block in view.source.walk()) > 1:
            yield Risk(
                Hazard.VIEW, f'pinning would also freeze the joins in the view "{view.name}"'
            )


def _effects(graph: QueryGraph, tokens: list[Token]) -> Iterator[Risk]:
    """From the tokens, since the syntax tree renames the functions that it knows."""
    opening, locking, sampling = TokenType.L_PAREN, TokenType.FOR, TokenType.TABLE_SAMPLE
    functions = graph.catalog.functions
    for before, token in pairwise(tokens):
        kind = token.token_type
        if kind is opening:
            name = before.text if before.token_type is TokenType.IDENTIFIER else before.text.lower()
            if (function := functions.get(name)) is None:
                if before.token_type in (TokenType.VAR, TokenType.IDENTIFIER) and _calls(
                    graph, name
                ):
                    yield Risk(Hazard.EFFECTS, f"it calls {name}(), which is not in the catalog")
            elif function.volatile:
                yield Risk(Hazard.EFFECTS, f"it calls the volatile function {name}()")
            elif function.aggregate and function.user_defined and name not in _ANY_ORDER | _SUMS:
                yield Risk(Hazard.RESULT, f"the aggregate {name}() may depend on the order of rows")
        elif kind is sampling:
            yield Risk(Hazard.EFFECTS, "TABLESAMPLE draws other rows on each run")
        elif before.token_type is locking and token.text.lower() in _LOCKS:
            yield Risk(Hazard.EFFECTS, "it locks rows (FOR UPDATE or FOR SHARE)")


def _operators(graph: QueryGraph, tokens: list[Token]) -> Iterator[Risk]:
    """The operators that the parser takes for others, as `<=>` for IS NOT DISTINCT FROM."""
    operators = graph.catalog.operators
    if not operators and all(token.token_type is not TokenType.NULLSAFE_EQ for token in tokens):
        return
    runs, end = [""], -1
    for token in tokens:
        if _OPERATOR_CHARACTERS.issuperset(token.text) and token.end - token.start < len(
            token.text
        ):
            runs += [runs.pop() + token.text] if token.start == end + 1 else [token.text]
            end = token.end
    # As in `a=-1`, a sign at the end may belong to the operand.
    for symbol in sorted({*runs, *(run.rstrip("+-") for run in runs)} - _READ_RIGHTLY):
        overloads = operators.get(symbol, ())
        if any(each.volatile for each in overloads):
            yield Risk(Hazard.EFFECTS, f"the operator {symbol} is volatile")
        elif not all(map(never_fails, overloads)) or (symbol == "<=>" and not overloads):
            yield Risk(
                Hazard.ERROR, f"the operator {symbol} can fail on rows that another plan meets"
            )


def _hidden_calls(graph: QueryGraph, texts: list[list[Token]]) -> Iterator[Risk]:
    """Calls that do not look like one: an operator, a cast, or `(x).f` for `f(x)`."""
    catalog = graph.catalog
    volatile = [each for found in catalog.operators.values() for each in found if each.volatile]
    has_fields = any(relation.opaque for relation in graph.relations) or any(
        token.token_type is TokenType.DOT and before.token_type is not TokenType.VAR
        for tokens in texts
        for before, token in pairwise(tokens)
    )
    for node in (n for root in graph.roots for n in root.walk()) if volatile or has_fields else ():
        if volatile and any(each.volatile for each in chosen_overloads(graph, node)):
            yield Risk(Hazard.EFFECTS, "it may call a volatile operator or cast")
        if (name := _field(graph, node)) and (function := catalog.functions.get(name)):
            if function.volatile:
                yield Risk(Hazard.EFFECTS, f"it calls the volatile function {name}()")
            elif function.aggregate or function.returns_set:
                yield Risk(Hazard.RESULT, f".{name} may be a call; write it as {name}(...)")
        elif name and kind_of(graph, node.this) in (*NUMBERS, *MOMENTS, "text"):
            yield Risk(Hazard.EFFECTS, f"it calls {name}(), which is not in the catalog")
    equals = [each for each in catalog.operators.get("=", ()) if each.volatile]
    for term in (t for block in graph.root.walk() for t in block.predicates) if equals else ():
        if not term.expression and fitting(equals, [kind_of(graph, ref) for ref in term.columns]):
            yield Risk(Hazard.EFFECTS, "it may call a volatile operator or cast")


def _field(graph: QueryGraph, node: exp.Expr) -> str | None:
    """A name after a dot that is not known to be a column's."""
    if type(node) is exp.Dot and type(node.expression) is exp.Identifier:
        return name_of(node.expression)
    ref = graph.column(node) if type(node) is exp.Column and node.table else None
    is_guess = ref and ref.relation.opaque and ref.name not in ref.relation.columns
    return ref.name if ref and is_guess else None


def _calls(graph: QueryGraph, name: str) -> bool:
    """Whether a word before a parenthesis is a function, and not a keyword or an alias."""
    if name in _SYNTAX:
        return False
    calls = (call for root in graph.roots for call in root.find_all(exp.Anonymous))
    return any(function_name(call) == name for call in calls)


def _choices(graph: QueryGraph, block: Block) -> Iterator[Risk]:
    """Clauses that keep some of several rows, or one of several equal values."""
    order = [key.term for key in block.order]
    node = block.node
    cuts = block.offset or (block.limit and not _with_ties(block.limit))
    if cuts and block.role != "exists" and not Ties(graph, block, order).are_alike():
        clause = "LIMIT" if block.limit else "OFFSET"
        yield Risk(Hazard.RESULT, f"{clause} has no total order; add a unique key to ORDER BY")
    holder = node.parent.parent if isinstance(node.parent, exp.Subquery) else node.parent
    if isinstance(holder, exp.Array) and not Ties(graph, block, order).are_alike():
        yield Risk(Hazard.RESULT, "ARRAY(SELECT ...) has no total order; add one with ORDER BY")
    on = block.distinct if block.distinct is not block.outputs else None
    if on and not Ties(graph, block, on + order).are_alike(before_distinct=True):
        yield Risk(Hazard.RESULT, "DISTINCT ON has no total order; add a unique key to ORDER BY")
    if _merges_lookalikes(graph, block):
        yield Risk(Hazard.RESULT, f"it keeps any one of {_PICKS}")


def _merges_lookalikes(graph: QueryGraph, block: Block) -> bool:
    if block.set_operation and not (block.set_operation == "union" and block.keeps_duplicates):
        columns = range(len(block.outputs))
        return any(has_lookalikes(graph, *outputs_at(block, column)) for column in columns)
    for keys in (block.group, block.outputs if block.distinct is block.outputs else []):
        doubtful: list[Value] = [term for term in keys if has_lookalikes(graph, term)]
        # Beside a table's key, they come from one row.
        if doubtful and (has_grouping_sets(block) or not Ties(graph, block, keys).share(doubtful)):
            return True
    return False


def _with_ties(limit: exp.Expr) -> bool:
    options = limit.parent.args.get("limit_options") if limit.parent else None
    return bool(options and options.args.get("with_ties"))


def _aggregate(graph: QueryGraph, block: Block, call: exp.Expr) -> Iterator[Risk]:
    if type(call) is exp.Count and not graph.catalog.has_own_functions:
        return
    name = call.key if type(call) in (exp.Min, exp.Max, exp.Sum, exp.Avg) else function_name(call)
    ordered_set = call.parent if isinstance(call.parent, exp.WithinGroup) else None
    if ordered_set or _ignores_order(name):
        yield from _inexact(graph, name, ordered_set or call)
        return
    keys = [key.this for key in call.find_all(exp.Ordered) if key.parent_select is block.node]
    ties = Ties(graph, block, keys if has_grouping_sets(block) else [*block.group, *keys])
    if not ties.share(_arguments(call)):
        yield Risk(Hazard.RESULT, f"{name}() has no total order; give it one with ORDER BY")


def _arguments(call: exp.Expr) -> Iterator[exp.Expr]:
    for part in call.iter_expressions():
        if isinstance(part, exp.Order | exp.Distinct):
            yield from _arguments(part)
        elif not isinstance(part, exp.Ordered):
            yield part


def _window(graph: QueryGraph, block: Block, window: exp.Window) -> Iterator[Risk]:
    call = window_function(window)
    name = function_name(call)
    named = {each.name.lower(): each for each in block.node.args.get("windows") or ()}
    parts = [window]
    while (base := parts[-1].args.get("alias")) and base.name.lower() in named:
        parts.append(named.pop(base.name.lower()))
    specs = [spec for part in parts if (spec := part.args.get("spec"))]
    counts_rows = any(spec.text("kind").lower() == "rows" and not _is_whole(spec) for spec in specs)
    if _ignores_order(name):
        yield from _inexact(graph, name, call)
    if name in _RANKS or (_ignores_order(name) and not counts_rows):
        return
    keys = [key for part in parts for key in part.args.get("partition_by") or ()]
    orders = [order for part in parts if (order := part.args.get("order"))]
    keys += [key.this for order in orders for key in order.expressions]
    if not Ties(graph, block, keys).are_one_input():
        yield Risk(Hazard.RESULT, f"the window of {name}() has no total order; add a unique key")


def _is_whole(frame: exp.Expr) -> bool:
    return frame.text("start").lower() == frame.text("end").lower() == "unbounded"


def _ignores_order(name: str) -> bool:
    return name in _ANY_ORDER or name in _SUMS or name.startswith(_FLOAT_SUMS)


def _inexact(graph: QueryGraph, name: str, call: exp.Expr) -> Iterator[Risk]:
    if not all(map(never_fails, chosen_overloads(graph, call))):
        yield Risk(Hazard.RESULT, f"the aggregate {name}() may depend on the order of rows")
    elif name in _SUMS or (name.startswith(_FLOAT_SUMS) and name not in _ANY_ORDER):
        argument = next(_arguments(call), None)
        if name not in _SUMS or argument is None or kind_of(graph, argument) not in _EXACT_KINDS:
            hazard = Hazard.ROUNDING if _is_only_shown(graph, call) else Hazard.RESULT
            yield Risk(hazard, f"{name}() of floating-point values depends on the order of rows")
    elif name not in _NEVER_PICK:
        ordered = isinstance(call, exp.WithinGroup)
        picked = [key.this for key in call.expression.expressions] if ordered else _arguments(call)
        if any(has_lookalikes(graph, value) for value in picked):
            yield Risk(Hazard.RESULT, f"{name}() picks among {_PICKS}")


def _is_only_shown(graph: QueryGraph, call: exp.Expr) -> bool:
    """Whether a value goes straight to the result, so that its last digits decide nothing."""
    root = graph.root
    if call.parent_select is not root.node or root.distinct is not None:
        return False
    if call.find_ancestor(exp.Predicate, exp.Ordered):
        return False
    sorted_by = [key.term.expression for key in root.order if key.term.expression]
    return not (root.limit or root.offset) or not any(call in key.walk() for key in sorted_by)


def _final_blocks(block: Block) -> Iterator[Block]:
    """The blocks whose select lists are computed for the same rows under every plan."""
    if block.limit:
        return
    yield block
    inner = [*block.branches, *(each for term in block.outputs for each in term.subqueries)]
    if len(block.relations) == 1 and not block.where and (source := block.relations[0].source):
        inner += [source] if source.references <= 1 else []
    for each in inner:
        yield from _final_blocks(each)


def _errors(graph: QueryGraph, block: Block, is_final: bool) -> Iterator[Risk]:
    conditions = block.predicates + [term for term in block.having if not term.aggregates]
    for term in conditions if is_final else conditions + block.terms:
        if part := _failing(graph, term):
            place = "a condition" if term in conditions else "a select list"
            yield Risk(Hazard.ERROR, f"{part} in {place} can fail on rows that another plan meets")
    for relation in block.relations:
        if relation.kind in ("function", "values") and len(block.relations) > 1:
            own = [each for each in relation.node.iter_expressions() if each.arg_key != "joins"]
            if any(each.find(exp.Column) for each in own):
                yield Risk(
                    Hazard.ERROR, f"{relation.name}() can fail on rows that another plan meets"
                )


def _failing(graph: QueryGraph, term: Term) -> str | None:
    for block in term.subqueries:
        is_one_value = block.role == "scalar" and not isinstance(block.node.parent, exp.Array)
        in_doubt = is_one_value and block.outer_columns and block.limit != exp.Literal.number(1)
        if in_doubt and not Ties(graph, block, []).are_one_row():
            return "a subquery that may return several rows"
    return failing_part_of(graph, term)

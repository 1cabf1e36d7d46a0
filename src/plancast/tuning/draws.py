"""Values for a template that its log may lack: common, middling and rare ones, and small pages.

A slow log holds only the values that were slow, and advice must not harm the others.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from plancast.advice.stored import Values
from plancast.postgres.timing import Stopwatch, TimedOut
from plancast.queries.errors import QueryError
from plancast.queries.graph import QueryGraph
from plancast.queries.names import quoted

_MOST_VARIED = 12  # groups of placeholders
_SAMPLED_ROWS, _SAMPLING_MS = 30_000, 2000
_SIZES = ["1000", "25", "1"]
_PAGES: dict[type, list[str]] = {exp.Limit: _SIZES, exp.Fetch: _SIZES, exp.Offset: ["1000", "0"]}
_CHOOSES_ROWS = (exp.Where, exp.Join, exp.From, exp.Having, *_PAGES)
_ENDS_COMPARISON = (exp.Connector, exp.Not, exp.Case, exp.Query, *_CHOOSES_ROWS)


class Draw(NamedTuple):
    values: Values
    varied: frozenset[int]  # the numbers of the placeholders that differ from the log's


class Draws(NamedTuple):
    sets: list[Draw]
    choosing: frozenset[int]  # the placeholders that choose rows, whether or not they are varied


def draw_values(graph: QueryGraph, logged: Values, stopwatch: Stopwatch) -> Draws:
    """Vary the placeholders of each comparison in turn, and then those of all at once."""
    choosing: set[int] = set()
    uses: dict[int, list[exp.Expr]] = defaultdict(list)
    for node in graph.root.node.root().find_all(exp.Parameter):
        if node.name.isdecimal() and _chooses_rows(node):
            choosing.add(int(node.name))
            # The entries of one IN list vary together.
            uses[id(_list_of(node) or node)].append(node)
    varied = []
    for nodes in list(uses.values())[:_MOST_VARIED]:
        if values := _values_for(graph, nodes[0], stopwatch):
            varied.append((frozenset(int(each.name) for each in nodes), values))
    changes = [dict.fromkeys(numbers, value) for numbers, values in varied for value in values]
    for end in (0, -1) if len(varied) > 1 else ():
        changes.append({n: values[end] for numbers, values in varied for n in numbers})
    sets = [
        Draw(tuple(change.get(n, value) for n, value in enumerate(logged, 1)), frozenset(change))
        for change in changes
    ]
    return Draws(list(dict.fromkeys(sets)), frozenset(choosing))


def _chooses_rows(node: exp.Expr) -> bool:
    """A test of a group's aggregate does not: every plan has computed the groups by then."""
    if not isinstance(node.find_ancestor(exp.Select, *_CHOOSES_ROWS), _CHOOSES_ROWS):
        return False
    return not ((other := _compared_with(node)) and other.find(exp.AggFunc))


def _list_of(node: exp.Expr) -> exp.Expr | None:
    entry = node.parent if isinstance(node.parent, exp.Cast) else node
    is_listed = isinstance(entry.parent, exp.In | exp.Array) and entry.arg_key == "expressions"
    return entry.parent if is_listed else None


def _compared_with(node: exp.Expr) -> exp.Expr | None:
    """The nearest operand that reads a column, of an operator that also holds `node`."""
    position = None
    while (parent := node.parent) and not isinstance(parent, _ENDS_COMPARISON):
        if isinstance(parent, exp.Tuple):
            position = node.index
        elif isinstance(parent, exp.Binary | exp.In | exp.Between):
            for other in (parent.this, parent.args.get("expression")):
                if other is not None and other is not node and other.find(exp.Column, exp.Star):
                    is_row = isinstance(other, exp.Tuple) and position is not None
                    return other.expressions[position] if is_row else other
        node = parent
    return None


def _values_for(graph: QueryGraph, node: exp.Expr, stopwatch: Stopwatch) -> list[str]:
    """From the commonest to the rarest, or none if nothing is known of the placeholder."""
    if (clause := node.find_ancestor(*_CHOOSES_ROWS)) and type(clause) in _PAGES:
        return _PAGES[type(clause)]
    if (other := _compared_with(node)) is None:
        return []
    ref = graph.column(other)
    column = ref.origin.column if ref else None
    if column and (known := column.statistics) and (known.common_values or known.histogram):
        values = [*_ends_and_middle(known.common_values), *_ends_and_middle(known.histogram)]
    else:
        values = list(_ends_and_middle(_sampled(graph, other, stopwatch)))
    holder = node.find_ancestor(exp.Any, exp.All, exp.Array, exp.Predicate)
    is_array = isinstance(holder, exp.Any | exp.All)  # as in `= ANY ($1)`
    return [_array_of(value) if is_array else value for value in dict.fromkeys(values)]


def _sampled(graph: QueryGraph, expression: exp.Expr, stopwatch: Stopwatch) -> tuple[str, ...]:
    """The values of an expression that has no statistics, in some rows of its table."""
    refs = [graph.column(each) for each in expression.find_all(exp.Column)]
    relations = {ref and ref.relation for ref in refs}
    if len(relations) != 1 or not (relation := relations.pop()) or not (table := relation.table):
        return ()
    rows = f"SELECT * FROM {quoted(table.schema)}.{quoted(table.name)} LIMIT {_SAMPLED_ROWS}"
    sql = (
        f"SELECT ({expression.sql('postgres')})::text"
        f" FROM ({rows}) AS {quoted(relation.written_alias)} GROUP BY 1 ORDER BY count(*) DESC, 1"
    )
    try:
        return tuple(value for (value,) in stopwatch.rows(sql, _SAMPLING_MS) if value is not None)
    except (QueryError, TimedOut):
        return ()


def _ends_and_middle(values: tuple[str, ...]) -> Iterator[str]:
    return (values[i] for i in (0, len(values) // 2, -1) if values)


def _array_of(value: str) -> str:
    return '{"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"}'

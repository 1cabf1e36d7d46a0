"""A query's logical operators, and the thesis's input encoding of them (3.2.1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from plancast.sql.query import Query, declared
from plancast.sql.tree import (
    Block,
    Call,
    Column,
    CteRef,
    Expr,
    FunctionScan,
    Range,
    Select,
    SetOp,
    Sublink,
    Subquery,
    Values,
)
from plancast.sql.walk import (
    blocks_in,
    branches_of,
    grouping_keys,
    is_aggregated,
    parts_in,
    predicates_of,
    relations_of,
)


@dataclass(eq=False, slots=True)
class Operator:
    query: Query
    kind: str  # join, scan, aggregate, distinct, sort, limit, union, intersect or except
    block: Block
    relations: tuple[Range, ...]  # a scan's one, a join's two
    columns: list[tuple[Column, ...]]  # a join's pairs; single columns for the others

    @property
    def arguments(self) -> list[list[str]]:
        if self.kind == "scan" and not self.columns:
            return [[relation_word(self.query, self.relations[0])]]
        return [list(map(self._column_text, columns)) for columns in self.columns]

    @property
    def argument_text(self) -> str:
        return ",".join(dict.fromkeys("-".join(names) for names in self.arguments))

    def _column_text(self, column: Column) -> str:
        origin = self.query.origin(column)
        relation = relation_word(self.query, (column if self.kind == "scan" else origin).range)
        # A computed column's name is the query's own choice, like an alias.
        return f"{relation}.{word(origin.name) if declared(origin) else 'value'}"


def operators_of(query: Query, all_operators: bool) -> list[Operator]:
    """Block by block, outermost first: joins, scans and, if asked for, what follows them."""
    operators: list[Operator] = []
    for block in query.blocks():
        if isinstance(block, Select):
            operators += _joins_and_scans(query, block)
        if all_operators and not isinstance(block, Values):
            for kind, keys in _later_steps(block):
                columns = [(each,) for each in keys if type(each) is Column]
                operators.append(Operator(query, kind, block, (), list(columns)))
    return operators


def is_nested(query: Query) -> bool:
    """Whether a statement has a subquery, view, CTE or set operation."""
    return not all(isinstance(each, Values) for each in blocks_in(query.root))


def operator_names(operators: list[Operator], numbered: bool) -> list[str]:
    counts: dict[str, int] = {}
    names = []
    for operator in operators:
        counts[operator.kind] = number = counts.get(operator.kind, 0) + 1
        names.append(f"{operator.kind}_{number}" if numbered else operator.kind)
    return names


def input_text(operators: list[Operator], numbered: bool = False) -> str:
    named = zip(operator_names(operators, numbered), operators, strict=True)
    return " ".join(f"{name} {operator.argument_text}".rstrip() for name, operator in named)


def operator_set_key(operators: list[Operator]) -> str:
    """Equal for queries with the same joins and scans, whatever their order and aliases."""
    texts = {
        " ".join([each.kind, *sorted({"-".join(sorted(names)) for names in each.arguments})])
        for each in operators
        if each.relations
    }
    return "; ".join(sorted(texts))


@lru_cache(maxsize=1 << 16)
def word(name: str) -> str:
    """A name with nothing in it that separates the parts of an encoding.

    >>> word("sales.Année-1 (€)")
    'sales.Année_1____'
    """
    return "".join(c if c.isalnum() or c == "." else "_" for c in name)


def relation_word(query: Query, of: Range) -> str:
    """What an encoding calls a relation: its table, function or kind, and never its alias."""
    if table := of.table:
        is_found = query.catalog.find(table.name) is table
        return word(table.name if is_found else f"{table.schema}.{table.name}")
    match query.relations.get(of):
        case CteRef():
            return "cte"
        case Subquery(query=Values()):
            return "values"
        case FunctionScan(call=call):
            return word(call.name) if isinstance(call, Call) else "function"
    return "subquery"


def compared_columns(sublink: Sublink) -> list[tuple[Column, Expr]]:
    """Each column before an IN, ANY or ALL, with the output that it is compared with."""
    first = branches_of(sublink.query)[0]
    if sublink.tested is None or isinstance(first, Values):
        return []
    outputs = (each.expr for each in first.outputs)
    return list(zip(parts_in(Column, sublink.tested), outputs, strict=False))


def _joins_and_scans(query: Query, select: Select) -> list[Operator]:
    joins: dict[frozenset[Range], Operator] = {}
    own = [each.range for each in relations_of(*select.from_items)]
    filters: dict[Range, list[tuple[Column, ...]]] = {}
    for predicate in predicates_of(select):
        columns, sublinks = parts_in(Column, predicate), parts_in(Sublink, predicate)
        links = list(_links(columns, sublinks))
        for left, right in links:
            pair = (left.range, right.range)
            join = joins.setdefault(frozenset(pair), Operator(query, "join", select, pair, []))
            join.columns.append((left, right) if join.relations == pair else (right, left))
        if len({each.range for each in columns}) == 1:
            tested = parts_in(Column, *[each.tested for each in sublinks if links and each.tested])
            for column in columns:
                if column not in tested:
                    filters.setdefault(column.range, []).append((column,))
    scans = [
        Operator(query, "scan", select, (each,), filters.get(each, []))
        for each in own
        if each in filters or len(own) == 1
    ]
    return [*joins.values(), *scans]


def _links(columns: list[Column], sublinks: list[Sublink]) -> Iterator[tuple[Column, Column]]:
    """The pairs of columns through which a predicate links relations."""
    by_range: dict[Range, list[Column]] = {}
    for column in dict.fromkeys(columns):
        by_range.setdefault(column.range, []).append(column)
    for left, right in combinations(by_range.values(), 2):
        for i in range(max(len(left), len(right))):
            yield left[min(i, len(left) - 1)], right[min(i, len(right) - 1)]
    for tested, output in (pair for each in sublinks for pair in compared_columns(each)):
        if (read := parts_in(Column, output)) and read[0].range is not tested.range:
            yield tested, read[0]


def _later_steps(block: Select | SetOp) -> Iterator[tuple[str, Sequence[Expr]]]:
    """The kind and the keys of each operator that follows a block's joins."""
    if isinstance(block, SetOp):
        yield block.kind, ()
    else:
        if is_aggregated(block):
            yield "aggregate", grouping_keys(*block.group)
        if block.distinct is not None:
            yield "distinct", block.distinct or [each.expr for each in block.outputs]
    if block.order:
        yield "sort", [key.expr for key in block.order if isinstance(block, Select)]
    if block.limit or block.offset:
        yield "limit", ()

"""Aggregate before joining, so that a join meets each key once and not each row.

A subquery keeps one row for each value of the columns that are read later, with the number of rows
that it stands for. Whatever counts or sums above it multiplies by that number, or by 1 where a
LEFT JOIN found no match.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from plancast.plans.join_tree import Joins, Ranges
from plancast.rewrites.building import (
    COUNT_ROWS,
    ONE,
    ranges_of,
    substituted_outside_blocks,
)
from plancast.rewrites.join_graph import JoinGraph
from plancast.rewrites.join_order import PINNED
from plancast.rewrites.partials import COUNTING, combined, is_decomposable, result_of, steps_of
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.binder import MAX_COLUMNS
from plancast.sql.names import clipped
from plancast.sql.nulls import is_null
from plancast.sql.properties import Facts
from plancast.sql.query import declared
from plancast.sql.tree import (
    STAR,
    WHOLE_ROW,
    Block,
    Call,
    Column,
    Const,
    Expr,
    Form,
    FromItem,
    FunctionScan,
    Join,
    Output,
    Range,
    Select,
    Subquery,
    visible,
)
from plancast.sql.walk import (
    aggregates_in,
    blocks_in,
    columns_of,
    is_aggregated,
    joins_of,
    outer_columns,
    relations_of,
    substituted,
    terms_of,
    windows_in,
)

_OFTEN_NULL = 0.1


def early_aggregation(node: Block, facts: Facts) -> Iterator[Rewrite]:
    """Each side of a join aggregated alone, and then all of them, in the order as it is written."""
    if isinstance(node, Select) and (block := aggregating(JoinGraph(node, facts), facts)):
        tree = block.tree(block.graph.written)
        sides = block.sides(tree)
        for places in [[side] for side in sides] + [sides] * (len(sides) > 1):
            yield block.rewrite(tree, places)


def aggregating(graph: JoinGraph, facts: Facts) -> "AggregatingBlock | None":
    """The SELECT of a join graph, if it meets the rule's preconditions."""
    select = graph.select
    terms, relations = terms_of(select), relations_of(*select.from_items)
    is_distinct = select.distinct == () and not windows_in(*terms)
    if len(relations) < 2 or not (is_distinct or is_aggregated(select)):
        return None
    # PostgreSQL looks for these in another clause, where it may take two spellings for one.
    order, outputs = ([each.expr for each in part] for part in (select.order, select.outputs))
    sought = (
        set(select.distinct or ()) - {*order} if select.distinct != () else {*order} - {*outputs}
    )
    is_movable = (
        not any(isinstance(each, Join) or outer_columns(each) for each in graph.entries.values())
        and not any(isinstance(each, FunctionScan) for each in relations)
        and not any(map(outer_columns, [select, *(b for term in terms for b in blocks_in(term))]))
        and not any(
            c.is_guess or (c.range in graph.own and c.name in (STAR, WHOLE_ROW))
            for c in columns_of(select)
        )
        and not aggregates_in(*sought)
        and not any(map(facts.is_volatile, [*terms, *(c for c, _ in graph.conditions)]))
        and all(is_decomposable(each, facts) for each in aggregates_in(*terms))
    )
    block = AggregatingBlock(graph, facts) if is_movable else None
    return block if block and block.most_columns < MAX_COLUMNS else None


class AggregatingBlock:
    """A SELECT that aggregates over joins, and what each part of its joins must pass on."""

    def __init__(self, graph: JoinGraph, facts: Facts) -> None:
        self.graph, self.facts, self._terms = graph, facts, terms_of(graph.select)
        calls = (c for c in aggregates_in(*self._terms) if isinstance(c, Call) and not c.distinct)
        self.calls = {call: graph.reads(call) for call in calls}
        # What could fail must not meet a row that a later join would drop.
        self._risky = {
            c for c in self.calls if any(map(facts.can_fail, filter(None, (*c.args, c.filter))))
        }
        outside = dict.fromkeys(self.calls, Const("null", ""))
        self._shown = [
            c for term in self._terms for c in columns_of(substituted_outside_blocks(term, outside))
        ]
        computed = (t for t in self._terms if not isinstance(t, Column))
        self._computed = {
            c for term in computed for c in columns_of(substituted_outside_blocks(term, outside))
        }
        self._fixed = frozenset(filter(self._is_grouped_by, graph.own))
        # The conjuncts of each LEFT JOIN, by the relation on its right.
        self.left_joins = {
            ranges_of(join.right): join.on
            for join in joins_of(*graph.select.from_items)
            if join.kind == "left"
        }
        self._keys: dict[Ranges, list[Column]] = {}
        self.most_columns = len(set(columns_of(graph.select))) + 2 * len(self.calls) + 1

    def tree(self, joins: Joins) -> Joins:
        """A completed tree of the FROM entries. An IN or EXISTS is a condition like any other."""
        semi_joins = frozenset[Range]().union(*self.graph.semi_joins)
        return self.graph.completed([(a - semi_joins, b - semi_joins) for a, b in joins])[0]

    def sides(self, tree: Joins) -> list[Ranges]:
        """The sides of joins that can be aggregated."""
        return [side for join in tree for side in join if self.keys(side)]

    def rewrite(self, tree: Joins, places: Collection[Ranges]) -> Rewrite:
        """The SELECT with its joins nested as `tree`, and the sides in `places` aggregated."""
        return Rewrite(_Writer(self, tree, places).select(), PINNED)

    def moves_into(self, call: Call, side: Ranges) -> bool:
        own = side & self.graph.own
        if own in self.left_joins and not any(is_null(self.facts, a, own) for a in call.args):
            return False  # A row with no match would count.
        return bool(self.calls[call]) and self.calls[call] <= side and call not in self._risky

    def filters(self, condition: Expr, right: Ranges) -> bool:
        """Whether a LEFT JOIN's conjunct reads only the relation on its right."""
        return self.graph.reads(condition) == right

    def keys(self, side: Ranges) -> list[Column]:
        """The columns that the rest of the query reads; none if they cannot be grouped by."""
        if side not in self._keys:
            self._keys[side] = [] if side & self._fixed else self._find_keys(side)
        return self._keys[side]

    def _find_keys(self, side: Ranges) -> list[Column]:
        above: list[Expr] = [each for each, reads in self.graph.conditions if not reads <= side]
        above += [call for call in self.calls if not self.moves_into(call, side)]
        inside = side & self.graph.own
        for right, on in self.left_joins.items():
            if not right < inside:
                above += [each for each in on if right != inside or not self.filters(each, right)]
        if inside in self.left_joins:  # WHERE is tested after the nulls are added.
            if any(column.range in inside for each in self.graph.classes for column in each):
                return []
            above += [each for each, _ in self.graph.conditions]
        read = [column for each in above for column in columns_of(each)]
        keys = dict.fromkeys(each for each in [*self._shown, *read] if each.range in inside)
        if not all(self._can_merge(key, key in read or key in self._computed) for key in keys):
            return []
        for members in self.graph.classes:
            ours = [column for column in members if column.range in side]
            if 0 < len(ours) < len(members) and keys.keys().isdisjoint(ours):
                keys[ours[0]] = None
        return list(keys)

    def _can_merge(self, column: Column, is_computed_with: bool) -> bool:
        """Whether one of a column's equal values can stand for all. 1.0 and 1.00 may be shown."""
        facts = self.facts
        if not declared(facts.query.origin(column)) or facts.can_fail(column):
            return False
        is_padded = facts.type_of(column) in ("numeric", "bpchar") and not is_computed_with
        return (
            facts.equal_values_are_alike(column)
            if is_padded
            else facts.equal_values_are_identical(column)
        )

    def _is_grouped_by(self, own: Range) -> bool:
        """Whether GROUP BY has a table's primary key, which no subquery would pass on as one."""
        if not (table := own.table):
            return False
        columns = (column for key in self.graph.select.group for column in columns_of(key))
        grouped = {column.name for column in columns if column.range is own}
        is_inherited = table.kind == "table" and table.children  # The catalog hides its key.
        keys = (index.columns for index in table.indexes if index.primary or is_inherited)
        return any(map(grouped.issuperset, keys))


@dataclass
class _Source:
    """Some of the FROM clause, and what the subqueries at its top give."""

    item: FromItem
    columns: dict[Column, Column] = field(default_factory=dict)  # for each that is now hidden
    rows: dict[Range, Expr] = field(default_factory=dict)  # each subquery's count
    partials: dict[Call, Column] = field(default_factory=dict)


class _Writer:
    def __init__(self, block: AggregatingBlock, tree: Joins, places: Collection[Ranges]) -> None:
        self.block, self.graph = block, block.graph
        self._nested = self.graph.nested(tree)
        self._where = [(each, self.graph.reads(each)) for each in self._nested.where]
        self._places = {side & self.graph.own: side for side in block.sides(tree) if side in places}
        taken = {each.name for each in block.facts.query.relations}
        self._aliases = (name for n in count(1) if (name := f"part{n}") not in taken)

    def select(self) -> Select:
        source = self._source(self._nested.from_items[0])
        terms = replace(self._nested, ctes=(), from_items=(), where=())
        results = source.columns | {call: self._result(call, source) for call in self.block.calls}
        terms = substituted_outside_blocks(terms, results)
        where = tuple(substituted(each, source.columns) for each, _ in self._where)
        return replace(terms, ctes=self._nested.ctes, from_items=(source.item,), where=where)

    def _source(self, item: FromItem) -> _Source:
        source = _Source(item)
        if isinstance(item, Join):
            on = self._linking(item) if item.kind == "inner" else item.on
            left, right = self._source(item.left), self._source(item.right)
            columns = left.columns | right.columns
            rows = right.rows
            if item.kind == "left" and (own := ranges_of(item.right)) in self._places:
                on = tuple(each for each in on if not self.block.filters(each, own))
                rows = {part: Form("coalesce", (each, ONE)) for part, each in rows.items()}
            join = Join(
                item.kind, left.item, right.item, tuple(substituted(e, columns) for e in on)
            )
            source = _Source(join, columns, left.rows | rows, left.partials | right.partials)
        side = self._places.get(frozenset(each.range for each in relations_of(item)))
        return self._aggregated(source, side) if side else source

    def _linking(self, join: Join) -> tuple[Expr, ...]:
        """An ON's conjuncts. One that only waited for a LEFT JOIN on one side goes to WHERE."""
        sides, reads = (ranges_of(join.left), ranges_of(join.right)), self.graph.reads
        waited = [each for each in join.on if any(reads(each) <= side for side in sides)]
        self._where += [(each, reads(each)) for each in waited]
        return tuple(each for each in join.on if each not in waited)

    def _aggregated(self, source: _Source, side: Ranges) -> _Source:
        block, own, outputs = self.block, Range(next(self._aliases)), dict[str, Expr]()

        def output(value: Expr, stem: str) -> Column:
            names = (stem if n == 1 else f"{clipped(stem, 50)}_{n}" for n in count(1))
            outputs[name := next(each for each in names if each not in outputs)] = value
            return Column(own, name)

        columns = {k: output(source.columns.get(k, k), visible(k.name)) for k in block.keys(side)}
        group, rows, partials = tuple(outputs.values()), dict[Range, Expr](), {}
        if any(call.name in COUNTING for call in block.calls):
            rows[own] = output(self._value(COUNT_ROWS, source, True), "row_count")
        for call in (
            step for c in block.calls if block.moves_into(c, side) for step in steps_of(c)
        ):
            if call not in partials:
                partials[call] = output(self._value(call, source), call.name)
        if (inside := side & self.graph.own) in block.left_joins:
            where = [each for each in block.left_joins[inside] if block.filters(each, inside)]
        else:
            where = [each for each, reads in self._where if reads and reads <= side]
            self._where = [each for each in self._where if each[0] not in where]
        for members in self.graph.classes:
            ours = [column for column in members if column.range in side]
            if key := next((columns[each] for each in ours if each in columns), None):
                columns = dict.fromkeys(ours, key) | columns
            if len(ours) == 1 and ours[0] not in source.columns and _is_often_null(ours[0]):
                where.append(Form("is not null", (ours[0],)))  # The join would drop those later.
        select = Select(
            from_items=(source.item,),
            where=tuple(substituted(each, source.columns) for each in where),
            outputs=tuple(Output(value, name) for name, value in outputs.items()),
            group=tuple(dict.fromkeys(group)),
        )
        return _Source(Subquery(own, select, select.names), columns, rows, partials)

    def _value(self, call: Call, source: _Source, has_rows: bool = False) -> Expr:
        """One aggregate, other than avg, over the rows that `source` stands for."""
        partial, moved = source.partials.get(call), substituted(call, source.columns)
        weights = [n for part, n in source.rows.items() if not partial or part is not partial.range]
        return combined(moved, partial, weights, has_rows)

    def _result(self, call: Call, source: _Source) -> Expr:
        return result_of(call, lambda step: self._value(step, source), self.block.facts)


def _is_often_null(column: Column) -> bool:
    statistics = (own := declared(column)) and own.statistics
    return bool(statistics and statistics.null_fraction > _OFTEN_NULL)

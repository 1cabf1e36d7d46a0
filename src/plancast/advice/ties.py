"""What rows that tie on some keys must have in common, by unique keys and equalities."""

from collections.abc import Iterable

from sqlglot import exp

from plancast.advice.expressions import is_constant
from plancast.advice.kinds import UNTYPED, Value, kind_of, quantified, type_kind
from plancast.advice.lookalikes import has_lookalikes, ignores_bytes
from plancast.queries.graph import Block, ColumnRef, QueryGraph, Relation, Term
from plancast.queries.syntax import function_name

_GROUPING_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets)
_EXACT_WITH = {
    *(("integer", "numeric"), ("numeric", "integer"), ("float", "integer"), ("float", "numeric")),
    *(("timestamp", "date"), ("timestamptz", "date"), ("timestamptz", "timestamp")),
}
_EXPANDS = (exp.Explode, exp.Unnest, exp.GenerateSeries)


class Ties:
    """The rows of one block that are equal in `keys`."""

    def __init__(self, graph: QueryGraph, block: Block, keys: Iterable[Value]) -> None:
        self._graph, self._block = graph, block
        values = map(self._value, keys)
        self._equal = {value for value in values if not ignores_bytes(graph, value)}
        self._same_row: set[Relation] = set()
        self._all_inner = all(join.kind == "inner" for join in block.joins)
        self._pairs: list[tuple[ColumnRef, ColumnRef]] = []
        self._not_null: set[ColumnRef] = set()
        for term in block.predicates if self._all_inner else block.where:
            self._learn(term)
        if not self._all_inner:
            # Under an outer join, an inner join's columns are equal or else both null.
            inner = [join for join in block.joins if join.kind == "inner"]
            self._pairs += _exact_pairs([term for join in inner for term in join.predicates])
        self._close()

    def share(self, values: Iterable[Value]) -> bool:
        """Whether tied rows are alike in all of `values`."""
        return all(self._shares(self._value(each)) for each in values)

    def are_alike(self, before_distinct: bool = False) -> bool:
        """Whether it makes no difference to the block's result which of them is taken."""
        one = self._are_one_before_distinct() if before_distinct else self.are_one_row()
        return one or self.share(self._block.outputs)

    def are_one_row(self) -> bool:
        block = self._block
        if self._are_one_before_distinct():
            return True
        unique = block.set_operation and not block.keeps_duplicates
        keys = block.outputs if unique else block.distinct
        return keys is not None and self._agree(keys)

    def are_one_input(self) -> bool:
        """Whether they are one row or group before windows, DISTINCT and set-returning calls."""
        block = self._block
        if not isinstance(block.node, exp.Select):
            return False
        if not block.aggregated:
            return self._same_row.issuperset(block.relations)
        return not has_grouping_sets(block) and self._agree(block.group)

    def _are_one_before_distinct(self) -> bool:
        outputs = self._block.outputs
        return self.are_one_input() and not any(_expands(self._graph, term) for term in outputs)

    def _value(self, value: Value) -> Value:
        if isinstance(value, Term):
            return value.column or (self._value(value.expression) if value.expression else value)
        return (self._graph.column(value) or value) if isinstance(value, exp.Expr) else value

    def _agree(self, values: Iterable[Value]) -> bool:
        """Whether tied rows are equal in all of `values`, if not alike."""
        return all(each in self._equal or self._shares(each) for each in map(self._value, values))

    def _shares(self, value: Value) -> bool:
        if value in self._equal and not has_lookalikes(self._graph, value):
            return True
        if isinstance(value, ColumnRef):
            return value.relation in self._same_row or value.relation.block is not self._block
        if isinstance(value, Term | exp.AggFunc | exp.Window):
            return False
        if _is_set_or_aggregate(self._graph, value):
            return False
        return all(self._shares(self._value(part)) for part in value.iter_expressions())

    def _learn(self, term: Term) -> None:
        node = term.expression
        if term.equality:
            self._not_null.update(term.equality)
            self._pairs += _exact_pairs([term])
        elif type(node) is exp.EQ and len(term.columns) == 1:
            (ref,) = term.columns
            for side, other in ((node.this, node.expression), (node.expression, node.this)):
                if self._graph.column(side) and _is_exact(ref) and self._is_one_value(ref, other):
                    self._not_null.add(ref)
                    self._equal.add(ref)

    def _is_one_value(self, ref: ColumnRef, other: exp.Expr) -> bool:
        """Whether `ref = other` holds for one value. Two bigints may equal the same float."""
        if not is_constant(other) or quantified(other) or other.find(exp.Collate):
            return False
        ours, theirs = kind_of(self._graph, ref), kind_of(self._graph, other)
        return theirs in (ours, UNTYPED) or (ours, theirs) in _EXACT_WITH

    def _close(self) -> None:
        known = -1
        while known < (known := len(self._equal) + len(self._same_row)):
            for pair in self._pairs:
                if any(self._agree([ref]) for ref in pair):
                    self._equal.update(pair)
            for relation in self._block.relations:
                if relation not in self._same_row and self._is_fixed(relation):
                    self._same_row.add(relation)

    def _is_fixed(self, relation: Relation) -> bool:
        equal = {name for name in relation.used if ColumnRef(relation, name) in self._equal}
        present = {name for name in equal if ColumnRef(relation, name) in self._not_null}
        # A row that an outer join makes up is null throughout, like a real one with a null key.
        if self._has_key(relation, equal if self._all_inner else present, equal, present):
            return True
        for join in self._block.joins:
            if join.kind == "left" and join.right is relation:
                read = [ref for term in join.predicates for ref in term.columns]
                if any(term.subqueries for term in join.predicates):
                    return False
                if all(self._shares(ref) for ref in read if ref.relation is not relation):
                    matched = {
                        ours.name
                        for pair in _exact_pairs(join.predicates)
                        for ours, theirs in (pair, pair[::-1])
                        if ours.relation is relation and theirs.relation is not relation
                    }
                    return self._has_key(relation, matched, matched, matched)
        return False

    def _has_key(
        self, relation: Relation, outputs: set[str], equal: set[str], present: set[str]
    ) -> bool:
        if source := relation.source:
            if source.outer_columns or not (outputs or self._all_inner):
                return False
            keys = [term for name, term in source.output_named.items() if name in outputs]
            return Ties(self._graph, source, keys).are_one_row()
        if not (table := relation.table):
            return False
        # A unique index lets nulls repeat.
        usable = present | {
            name for name in equal & table.column.keys() if table.column[name].not_null
        }
        indexes = (index for index in table.indexes if index.unique and not index.partial)
        return any(usable.issuperset(index.columns) for index in indexes)


def has_grouping_sets(block: Block) -> bool:
    group = block.node.args.get("group")
    return bool(group and group.find(*_GROUPING_SETS))


def _is_exact(ref: ColumnRef) -> bool:
    column = ref.origin.column
    return column is not None and column.deterministic


def _exact_pairs(terms: list[Term]) -> list[tuple[ColumnRef, ColumnRef]]:
    """The equalities under which one value of a side matches one of the other, at most."""
    pairs = []
    for term in terms:
        if term.equality and all(map(_is_exact, term.equality)):
            types = {column.type for ref in term.equality if (column := ref.origin.column)}
            if len(types) == 1 or set(map(type_kind, types)) in ({"integer"}, {"text"}):
                pairs.append(term.equality)
    return pairs


def _expands(graph: QueryGraph, term: Term) -> bool:
    calls = term.expression.find_all(exp.Func) if term.expression else ()
    return any(_is_set_or_aggregate(graph, call, aggregate=False) for call in calls)


def _is_set_or_aggregate(graph: QueryGraph, node: exp.Expr, aggregate: bool = True) -> bool:
    if not isinstance(node, exp.Func) or isinstance(node, _EXPANDS):
        return isinstance(node, _EXPANDS)
    function = graph.catalog.functions.get(function_name(node))
    return function is not None and (function.returns_set or (aggregate and function.aggregate))

"""A SELECT that aggregates over inner joins, and what each part of its joins must pass on."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from plancast.advice.aggregation.calls import Call, calls_of
from plancast.advice.aggregation.reading import Mention, mentions_of
from plancast.advice.expressions import is_computed
from plancast.advice.from_clause import (
    CannotPin,
    FromClause,
    Layout,
    Span,
    has_aliased_join,
    spelled,
)
from plancast.advice.grouping import Joins, Masks, equal_columns, tree_over
from plancast.advice.kinds import fitting, type_kind
from plancast.advice.lookalikes import has_lookalikes, is_identical_when_equal
from plancast.queries.aliases import edited, inside_views
from plancast.queries.build import MAX_COLUMNS
from plancast.queries.graph import Block, ColumnRef, QueryGraph, Relation, Term

# Equal values of these can be told apart, as 1.0 and 1.00: they may be joined or grouped by.
_COMPARABLE = ("numeric", "bpchar")
_BLOCKS_TRIED = 8  # Each try reads the whole statement.


class Condition(NamedTuple):
    span: Span
    mask: int
    needs_parentheses: bool


def aggregating_block(masks: Masks) -> "AggregatingBlock | None":
    """The widest one that can aggregate early."""
    graph = masks.graph
    hidden = inside_views(graph.relations)
    blocks = [b for b in graph.root.walk() if b not in hidden and _ignores_single_rows(b)]
    for block in sorted(blocks, key=lambda block: -len(block.relations))[:_BLOCKS_TRIED]:
        with suppress(CannotPin):
            return AggregatingBlock(masks, block)
    return None


def _ignores_single_rows(block: Block) -> bool:
    is_distinct = block.distinct is block.outputs and not any(t.windows for t in block.terms)
    return len(block.relations) > 1 and (block.aggregated or is_distinct)


class AggregatingBlock:
    """Sets of its relations are masks, in which a subquery counts with all that it holds."""

    def __init__(self, masks: Masks, block: Block) -> None:
        self.graph, self.block = masks.graph, block
        self.mask_of = {relation: masks.under(relation) for relation in block.relations}
        self._check()
        self.layout = layout = Layout(self.graph.tokens)
        self.clause = FromClause(layout, block)
        self.calls = calls_of(self.graph, layout, block)
        self._mentions = mentions_of(self.graph, layout, block)
        if len(self._mentions) + len(self.calls) + len(block.predicates) >= MAX_COLUMNS:
            raise CannotPin("a subquery could need too many columns")
        self._starts = [each.start for each in self._mentions]
        equalities = [term for term in block.predicates if _is_transitive(self.graph, term)]
        self.classes = equal_columns(equalities)
        self.conditions = list(self._conditions(set(equalities)))
        spans = [self.clause.whole, *(call.span for call in self.calls)]
        inside = {each.start for span in spans for each in self._within(span)}
        self.shown = [each for each in self._mentions if each.start not in inside]
        self._fixed = sum(mask for each, mask in self.mask_of.items() if self._is_grouped_by(each))
        self._bare = {id(term.expression) for term in block.terms if term.column}
        self._keys: dict[int, list[ColumnRef]] = {}

    def tree(self, joins: Joins) -> Joins:
        return tree_over(list(self.mask_of.values()), joins)

    def mask_in(self, span: Span) -> int:
        return sum({self.mask_of[each.ref.relation] for each in self._within(span)})

    def text_of(self, span: Span, names: Mapping[ColumnRef, str]) -> str:
        """With the columns that subqueries now hide under their new `names`."""
        start, stop = span
        edits = [(m.start - start, m.stop - start, self.name(m, names)) for m in self._within(span)]
        return edited(self.graph.sql[start:stop], edits)

    def name(self, mention: Mention, names: Mapping[ColumnRef, str]) -> str:
        """Always with its table, since it may now stand among others."""
        if mention.ref in names or not mention.node.args.get("table"):
            return names.get(mention.ref) or spelled(mention.ref)
        return self.graph.sql[mention.start : mention.stop]

    def moves_into(self, call: Call, mask: int) -> bool:
        own = self.mask_in(call.span)
        return bool(own) and not own & ~mask and not call.can_fail

    def keys(self, mask: int) -> list[ColumnRef]:
        """The columns that the rest of the query reads; none if they cannot be grouped by."""
        if mask not in self._keys:
            self._keys[mask] = [] if mask & self._fixed else self._find_keys(mask)
        return self._keys[mask]

    def _find_keys(self, mask: int) -> list[ColumnRef]:
        spans = [each.span for each in self.conditions if each.mask & ~mask]
        spans += [call.span for call in self.calls if not self.moves_into(call, mask)]
        computed = [each for span in spans for each in self._within(span)]
        keys: dict[ColumnRef, None] = {}
        for mention in [*self.shown, *computed]:
            if self.mask_of[mention.ref.relation] & mask:
                ref, is_bare = mention.ref, id(mention.node) in self._bare
                is_shown = is_bare and _type(self.graph, ref) in _COMPARABLE
                if not (
                    _is_identical(self.graph, ref)
                    or (is_shown and not has_lookalikes(self.graph, ref))
                ):
                    return []
                keys[mention.ref] = None
        for members in self.classes:
            ours = [ref for ref in members if self.mask_of[ref.relation] & mask]
            if 0 < len(ours) < len(members) and keys.keys().isdisjoint(ours):
                keys[ours[0]] = None
        return list(keys)

    def _within(self, span: Span) -> list[Mention]:
        starts = self._starts
        return self._mentions[bisect_left(starts, span[0]) : bisect_left(starts, span[1])]

    def _check(self) -> None:
        block, masks = self.block, self.mask_of.values()
        written = set(block.walk()) - inside_views(self.graph.relations)
        aliases = [each.written_alias for inner in written for each in inner.relations]
        subqueries = [inner for term in block.terms for inner in term.subqueries]
        joins = [join for inner in self.graph.root.walk() for join in inner.joins]
        if (
            any(join.kind != "inner" for join in block.joins)
            or any(inner.outer_columns for inner in [block, *subqueries])
            or any(not _stands_alone(each) for each in block.relations)
            or any(aliases.count(each.written_alias) > 1 for each in block.relations)
            or sum(masks).bit_count() < sum(mask.bit_count() for mask in masks)  # one CTE, twice
            or any(term.expression is None for term in block.outputs)
            or block.node.args.get("windows")
            or any(column.is_star for each in block.relations for column in each.mentions)
            or not all(
                _is_either(self.graph, term)
                for join in joins
                if join.using
                for term in join.predicates
            )
        ):
            raise CannotPin("its joins cannot be moved into subqueries")

    def _conditions(self, equalities: set[Term]) -> Iterator[Condition]:
        block, clause = self.block, self.clause
        written = [(span, j.node.args["on"], j.predicates) for j, span in clause.conditions.items()]
        if clause.where:
            written.append((clause.where, block.node.args["where"].this, block.where))
        for span, node, terms in written:
            for term, own in zip(terms, self.layout.conjuncts(span, node), strict=True):
                if term not in equalities:
                    yield Condition(own, self.mask_in(own), type(term.expression) is exp.Or)

    def _is_grouped_by(self, relation: Relation) -> bool:
        """By its primary key: then its other columns may be shown, but not through a subquery."""
        if not (table := relation.table):
            return False
        grouped = {r.name for t in self.block.group for r in t.columns if r.relation is relation}
        is_inherited = table.kind == "table" and table.children  # The catalog hides its key.
        keys = (index.columns for index in table.indexes if index.primary or is_inherited)
        return any(map(grouped.issuperset, keys))


def _stands_alone(relation: Relation) -> bool:
    is_plain = relation.kind in ("table", "view", "subquery", "cte")
    return is_plain and type(relation.node) is not exp.Lateral and not has_aliased_join(relation)


def _type(graph: QueryGraph, ref: ColumnRef) -> str | None:
    """None for a column that must not be grouped by, or not read before its time."""
    column = ref.origin.column
    is_plain = column and column.deterministic and not is_computed(graph, ref.origin)
    return column.type if column and is_plain else None


def _is_identical(graph: QueryGraph, ref: ColumnRef) -> bool:
    """Whether one of its equal values can stand for all in any expression."""
    name = _type(graph, ref)
    return name is not None and is_identical_when_equal(graph, type_kind(name))


def _is_transitive(graph: QueryGraph, term: Term) -> bool:
    """Whether it is an equality from which others follow."""
    if not term.equality or term.equality[0] == term.equality[1]:
        return False
    left, right = (ref.origin.column for ref in term.equality)
    if not (left and right and left.collation == right.collation):
        return False
    kinds = type_kind(left.type), type_kind(right.type)
    is_alike = left.type == right.type or kinds in (("integer", "integer"), ("text", "text"))
    is_known = (_is_identical(graph, r) or _type(graph, r) in _COMPARABLE for r in term.equality)
    return is_alike and all(is_known) and not fitting(graph.catalog.operators.get("=", ()), kinds)


def _is_either(graph: QueryGraph, using: Term) -> bool:
    """Whether the column that USING merges has the type and the value of each of the two."""
    left, right = using.columns
    is_alike = _type(graph, left) == _type(graph, right) and _is_identical(graph, left)
    return is_alike and _is_transitive(graph, using)

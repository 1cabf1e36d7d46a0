"""A SELECT that aggregates over inner joins, and what each part of its joins must pass on."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from plancast.advice.aggregation.calls import calls_of
from plancast.advice.expressions import type_kind
from plancast.advice.from_clause import (
    POSITIONAL,
    CannotPin,
    FromClause,
    Layout,
    Span,
    has_aliased_join,
    spelled,
)
from plancast.advice.grouping import Masks, equal_columns
from plancast.queries.aliases import edited, inside_views
from plancast.queries.graph import Block, ColumnRef, Relation, Term

# Equal values of these types are the same value, so one can stand for all in any expression.
_IDENTICAL = {
    *("int2", "int4", "int8", "oid", "bool", "text", "varchar", "bytea", "uuid"),
    *("date", "time", "timestamp", "timestamptz"),
}
# Equal values of these can be told apart, as 1.0 and 1.00: they may be joined or grouped by.
_COMPARABLE = {*_IDENTICAL, "numeric", "bpchar"}


class Mention(NamedTuple):
    start: int
    stop: int
    ref: ColumnRef
    node: exp.Expr


class Condition(NamedTuple):
    span: Span
    mask: int
    needs_parentheses: bool


def aggregating_block(masks: Masks) -> "AggregatingBlock | None":
    """The widest one that can aggregate early."""
    graph = masks.graph
    hidden = inside_views(graph.relations)
    blocks = [b for b in graph.root.walk() if b not in hidden and _ignores_single_rows(b)]
    for block in sorted(blocks, key=lambda block: -len(block.relations)):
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
        self._mentions = sorted(self._find_mentions(), key=lambda each: each.start)
        self._starts = [each.start for each in self._mentions]
        equalities = [term for term in block.predicates if _is_transitive(term)]
        self.classes = equal_columns(equalities)
        self.conditions = list(self._conditions(set(equalities)))
        inside = [self.clause.whole, *(call.span for call in self.calls)]
        self.shown = [m for m in self._mentions if not any(a <= m.start < b for a, b in inside)]
        self._fixed = sum(mask for each, mask in self.mask_of.items() if self._is_grouped_by(each))
        self._keys: dict[int, list[ColumnRef]] = {}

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

    def moves_into(self, call_span: Span, can_fail: bool, mask: int) -> bool:
        own = self.mask_in(call_span)
        return bool(own) and not own & ~mask and not can_fail

    def keys(self, mask: int) -> list[ColumnRef]:
        """The columns that the rest of the query reads; none if they cannot be grouped by."""
        if mask not in self._keys:
            self._keys[mask] = [] if mask & self._fixed else self._find_keys(mask)
        return self._keys[mask]

    def _find_keys(self, mask: int) -> list[ColumnRef]:
        spans = [each.span for each in self.conditions if each.mask & ~mask]
        spans += [c.span for c in self.calls if not self.moves_into(c.span, c.can_fail, mask)]
        computed = [each for span in spans for each in self._within(span)]
        bare = {id(t.expression) for t in self.block.terms if t.column}
        keys: dict[ColumnRef, None] = {}
        for mention in [*self.shown, *computed]:
            if self.mask_of[mention.ref.relation] & mask:
                types = _COMPARABLE if id(mention.node) in bare else _IDENTICAL
                if _type(mention.ref) not in types:
                    return []
                keys[mention.ref] = None
        for members in self.classes:
            ours = [ref for ref in members if self.mask_of[ref.relation] & mask]
            if 0 < len(ours) < len(members) and keys.keys().isdisjoint(ours):
                keys[ours[0]] = None
        return list(keys)

    def _within(self, span: Span) -> list[Mention]:
        first, stop = (bisect_left(self._starts, position) for position in span)
        return self._mentions[first:stop]

    def _check(self) -> None:
        block, masks = self.block, self.mask_of.values()
        written = set(block.walk()) - inside_views(self.graph.relations)
        aliases = [each.written_alias for inner in written for each in inner.relations]
        subqueries = [inner for term in block.terms for inner in term.subqueries]
        if (
            any(join.kind != "inner" for join in block.joins)
            or any(inner.outer_columns for inner in [block, *subqueries])
            or any(not _stands_alone(each) for each in block.relations)
            or any(aliases.count(each.written_alias) > 1 for each in block.relations)
            or sum(masks).bit_count() < sum(mask.bit_count() for mask in masks)  # one CTE, twice
            or any(term.expression is None for term in block.outputs)
            or block.node.args.get("windows")
            or POSITIONAL in self.graph.sql
        ):
            raise CannotPin("its joins cannot be moved into subqueries")

    def _find_mentions(self) -> Iterator[Mention]:
        for node in self.block.node.root().find_all(exp.Column):
            ref = self.graph.resolved.get(id(node))
            if ref and ref.relation.block is self.block:
                if ref.name == "*":
                    raise CannotPin("it reads a whole row")
                parts = node.parts  # type: ignore[attr-defined]
                yield Mention(parts[0].meta["start"], parts[-1].meta["end"] + 1, ref, node)

    def _conditions(self, equalities: set[Term]) -> Iterator[Condition]:
        block, clause = self.block, self.clause
        written = [(span, j.node.args["on"], j.predicates) for j, span in clause.conditions.items()]
        if clause.where:
            written.append((clause.where, block.node.args["where"].this, block.where))
        for term in (term for join in block.joins if join.using for term in join.predicates):
            if term not in equalities or len(set(map(_type, term.columns))) > 1:
                raise CannotPin("USING merges two columns into a new one")
        for span, node, terms in written:
            for term, own in zip(terms, self.layout.conjuncts(span, node), strict=True):
                if term not in equalities:
                    yield Condition(own, self.mask_in(own), type(term.expression) is exp.Or)

    def _is_grouped_by(self, relation: Relation) -> bool:
        """By its primary key: then its other columns may be shown, but not through a subquery."""
        grouped = {term.column for term in self.block.group}
        return any(
            index.primary
            and all(ColumnRef(relation, name or "") in grouped for name in index.columns)
            for index in (relation.table.indexes if relation.table else ())
        )


def _stands_alone(relation: Relation) -> bool:
    is_plain = relation.kind in ("table", "view", "subquery", "cte")
    return is_plain and type(relation.node) is not exp.Lateral and not has_aliased_join(relation)


def _type(ref: ColumnRef) -> str | None:
    column = ref.origin.column
    return column.type if column and column.deterministic else None


def _is_transitive(term: Term) -> bool:
    """Whether it is an equality from which others follow."""
    if not term.equality or term.equality[0] == term.equality[1]:
        return False
    left, right = (_type(ref) or "" for ref in term.equality)
    is_alike = left == right or (type_kind(left) == type_kind(right) in ("integer", "text"))
    return left in _COMPARABLE and is_alike

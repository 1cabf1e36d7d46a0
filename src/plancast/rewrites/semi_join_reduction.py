"""Drop a relation's rows that a filtered table will not match, before they are joined or merged.

A set operation is reduced in each of its branches. A table is reduced where the filtered one has
many rows for each key, and so could not be joined first without multiplying the rows.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import copied
from plancast.rewrites.filters import filters_of, outer_join_of, preserved
from plancast.rewrites.needed_keys import has_test, key_tests
from plancast.rewrites.per_key import key_of
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_rearrange, can_restructure
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Column, Expr, Relation, Scan, Select, SetOp, Sublink, Subquery
from plancast.sql.walk import (
    equality_of,
    is_aggregated,
    relations_of,
    substituted,
    terms_of,
    windows_in,
)


def semi_join_reduction(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or len(relations := relations_of(*node.from_items)) < 2:
        return
    kept = [*preserved(*node.from_items)]
    for relation in relations:
        is_set = isinstance(relation, Subquery) and isinstance(relation.query, SetOp)
        is_table = isinstance(relation, Scan) and relation in kept and len(relations) > 2
        if not (is_table or (is_set and not relation.range.table)):
            continue
        join = outer_join_of(node, relation)
        for condition in join.on if join else filters_of(node) if relation in kept else ():
            pair = equality_of(condition)
            for key, other in (pair, pair[::-1]) if pair else ():
                is_link = key.range is relation.range and other.range is not relation.range
                if is_link and key_of(condition, {key.range}, facts) == key:
                    new = _reduced(node, key, other, facts)
                    if new and can_rearrange(node, facts):
                        yield Rewrite(new)


def _multiplies(source: Relation, key: Column, table: Scan, facts: Facts) -> bool:
    """Whether a relation, no larger than the table, may have several rows for one key."""
    is_larger = isinstance(source, Scan) and source.table.rows > table.table.rows
    return not (is_larger or facts.of(source).is_key([key]))


def _reduced(select: Select, key: Column, other: Column, facts: Facts) -> Select | None:
    relation, source = (facts.query.relations.get(each.range) for each in (key, other))
    if not source or (
        isinstance(relation, Scan) and not _multiplies(source, other, relation, facts)
    ):
        return None
    if not (tests := next(key_tests(key, other, select, facts, key.range), None)):
        return None
    if not isinstance(relation, Subquery):
        # A filter on the key itself is carry_filters' to repeat.
        is_new = isinstance(tests[0], Sublink) and not has_test(select, key)
        return replace(select, where=(*select.where, *tests)) if is_new else None
    if key.name not in relation.columns or not facts.equal_values_are_identical(key):
        return None
    at = relation.columns.index(key.name)

    def reduced(block: Block) -> Block:
        """Rows with other keys meet only each other, in whichever branch they are left."""
        if not isinstance(block, SetOp | Select) or block.limit or block.offset:
            return block
        if isinstance(block, SetOp):
            return replace(block, left=reduced(block.left), right=reduced(block.right))
        if not can_restructure(block, facts):
            return block
        value: Expr = block.outputs[at].expr
        is_shaped = block.distinct or windows_in(*terms_of(block))
        is_key = not is_aggregated(block) or (value in block.group and not has_grouping_sets(block))
        is_plain = isinstance(value, Column) and facts.type_of(value) == facts.type_of(key)
        if is_shaped or not (is_key and is_plain):
            return block
        own = [copied(substituted(each, {key: value}))[0] for each in tests]
        if has_test(block, value) or own[0] in block.where or facts.can_fail(value):
            return block
        return replace(block, where=(*block.where, *own))

    if facts.lookalikes.has_own_collation(key):
        return None
    new = replace(relation, query=reduced(relation.query))
    return substituted(select, {relation: new}) if new != relation else None

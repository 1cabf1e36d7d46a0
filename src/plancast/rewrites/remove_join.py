"""Remove a join that changes nothing: none of its columns is read, and it drops no row.

PostgreSQL does so only for a LEFT JOIN on a unique key. This rule also follows foreign keys, and
lets a LEFT JOIN repeat rows where DISTINCT or GROUP BY would merge them again. A table that is
joined to itself by a key is read once.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import with_ranges
from plancast.rewrites.filters import detached, outer_join_of, preserved, reads
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.semi_join import ignores_duplicates
from plancast.rewrites.subqueries import can_restructure
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Column, Expr, Form, Relation, Scan, Select
from plancast.sql.walk import equality_of, relations_of, terms_of


def remove_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or len(relations_of(*node.from_items)) < 2:
        return
    if (new := without_idle_joins(node, facts)) != node and can_restructure(node, facts):
        yield Rewrite(new)


def without_idle_joins(select: Select, facts: Facts) -> Select:
    new, count = select, -1
    while count != (count := len(relations := relations_of(*new.from_items))):
        for relation in reversed(relations):
            may_repeat = outer_join_of(new, relation) and not ignores_duplicates(select, facts)
            if not may_repeat and (found := without_lossless_join(new, relation, facts)):
                new = found
            elif isinstance(relation, Scan):
                new = _without_self_join(new, relation, facts) or new
    return new


def without_lossless_join(select: Select, relation: Relation, facts: Facts) -> Select | None:
    """The SELECT without a relation that it does not read, if each row left had a row before."""
    if any(reads(each, relation) for each in terms_of(select)):
        return None
    if not (found := detached(select, relation)):
        return None
    rest, conditions = found
    if outer_join_of(select, relation):
        return rest
    if not isinstance(relation, Scan) or relation.only or relation.table.children:
        return None
    pairs = _pairs(conditions, relation, facts)
    for child in preserved(*rest.from_items):
        for key in child.table.foreign_keys if isinstance(child, Scan) else ():
            assert isinstance(child, Scan)
            own = [Column(child.range, name) for name in key.columns]
            referenced = (Column(relation.range, name) for name in key.referenced)
            if (
                key.proved
                and (key.schema, key.table) == (relation.table.schema, relation.table.name)
                and pairs == set(zip(own, referenced, strict=True))
            ):
                nullable = (c for c in own if not child.table.column[c.name].not_null)
                where = (*rest.where, *(Form("is not null", (c,)) for c in nullable))
                return replace(rest, where=where)
    return None


def _without_self_join(select: Select, scan: Scan, facts: Facts) -> Select | None:
    """The SELECT with one scan for two that a key joins, since both hold the same row."""
    if has_grouping_sets(select):  # A set may have one's column and not the other's.
        return None
    if outer_join_of(select, scan) or not (found := detached(select, scan)):
        return None
    rest, conditions = found
    pairs = {pair: each for each in conditions for pair in _pairs([each], scan, facts)}
    for twin in preserved(*rest.from_items):
        if isinstance(twin, Scan) and twin.table is scan.table and twin.only == scan.only:
            for key in scan.table.keys:
                links = [pairs.get((Column(twin.range, c), Column(scan.range, c))) for c in key]
                if None not in links:
                    present = (Form("is not null", (Column(twin.range, c),)) for c in key)
                    where = (*rest.where, *present, *(c for c in conditions if c not in links))
                    return with_ranges(replace(rest, where=where), {scan.range: twin.range})
    return None


def _pairs(conditions: list[Expr], parent: Scan, facts: Facts) -> set[tuple[Column, ...]]:
    """The equated columns, the parent's last. Empty if there is any other condition."""
    pairs = (equality_of(each) for each in conditions)
    if not all(map(facts.is_transitive, conditions)):
        return set()
    return {tuple(sorted(each, key=lambda c: c.range is parent.range)) for each in pairs if each}

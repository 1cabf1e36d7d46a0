"""Turn a LEFT JOIN that keeps only the rows with no match into NOT EXISTS.

PostgreSQL sees the anti join only if IS NULL tests the joined column. Otherwise it finds every
match, and then expects that no row is left.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import exists, negated
from plancast.rewrites.filters import detached, outer_join_of, preserved, reads
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_restructure, is_scalar, may_vary
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Column, Expr, Form, Select
from plancast.sql.walk import relations_of, terms_of


def outer_to_anti_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    for test in node.where if isinstance(node, Select) else ():
        match node, test:
            case Select() as select, Form("is null", (Column() as column,)):
                if new := _anti_join(select, test, column, facts):
                    yield Rewrite(new)


def _anti_join(select: Select, test: Expr, column: Column, facts: Facts) -> Select | None:
    relation = next((e for e in relations_of(*select.from_items) if e.range is column.range), None)
    if not relation or not (join := outer_join_of(select, relation)):
        return None
    is_set = facts.of(relation).is_not_null(column)
    if not (is_set or any(facts.rejects_nulls(each, {column}) for each in join.on)):
        return None
    if join not in preserved(*select.from_items) or not is_scalar(column, facts):
        return None
    others = replace(select, where=tuple(each for each in select.where if each != test))
    found = detached(others, relation)
    if not found or any(reads(each, relation) for each in terms_of(select)):
        return None
    if may_vary(relation, facts) or not can_restructure(select, facts):
        return None
    rest, on = found
    return replace(rest, where=(*rest.where, negated(exists(Select((), (relation,)), *on))))

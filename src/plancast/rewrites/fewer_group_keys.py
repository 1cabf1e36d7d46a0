"""Drop the keys of a GROUP BY that the others determine, and show each as its `min`.

PostgreSQL does this itself only for a table's own columns beside its primary key.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import aggregate, ranges_of, substituted_outside_blocks
from plancast.rewrites.preconditions import has_open_type
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import can_rearrange, moves_freely, returns_sets
from plancast.sql.dependencies import Ties
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.properties import Facts
from plancast.sql.query import declared
from plancast.sql.tree import NULL, Block, Call, Cast, Column, Expr, Form, Node, Select, Sublink
from plancast.sql.type_names import INTEGERS, MOMENTS
from plancast.sql.walk import aggregates_in, parts_in, ranges_read, terms_of, walk


def fewer_group_keys(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select) or len(node.group) < 2 or has_grouping_sets(node):
        return
    own, kept, shown = ranges_of(*node.from_items), list(dict.fromkeys(node.group)), {}
    rows = facts.before(node, "group")
    for key in sorted(kept, key=lambda each: facts.type_of(each) in INTEGERS):  # wide ones first
        others = [each for each in kept if each != key]
        least = _least(key, facts) if others and ranges_read(key) & own else None
        if least and not _is_dropped_anyway(key, others) and Ties(rows, others).are_alike(key):
            kept, shown[key] = others, least
    terms = terms_of(node)
    if not shown or returns_sets(node, facts) or not can_rearrange(node, facts):
        return
    if any(_shows_domain(each, facts) for each in walk(facts.query.root)):
        return
    whole = [*kept, *aggregates_in(*terms)]
    rest = (substituted_outside_blocks(e, dict.fromkeys([*whole, *shown], NULL)) for e in terms)
    # Any other column is read by right of a primary key, which may now be gone.
    if any(ranges_read(each) & own for each in rest):
        return
    if not any(each.kind == "grouping" for each in parts_in(Form, *terms)):
        above = replace(node, from_items=(), where=(), group=())
        above = substituted_outside_blocks(above, {each: each for each in whole} | shown)
        yield Rewrite(
            replace(above, from_items=node.from_items, where=node.where, group=tuple(kept))
        )


def _least(key: Expr, facts: Facts) -> Expr | None:
    """The key's `min`, if that can be given the key's type and length."""
    least, kind = aggregate("min", key), facts.type_of(key)
    if not moves_freely(key, facts) or has_open_type(key, facts) or not facts.is_built_in(least):
        return None
    if kind in (*INTEGERS, "date", "text"):
        return least
    if not (column := declared(facts.query.origin(key)) if isinstance(key, Column) else None):
        return None
    if kind == "varchar":
        return Cast(least, kind, kind + f"({column.modifier - 4})" * (column.modifier >= 0))
    return least if kind in (*MOMENTS, "numeric") and column.modifier < 0 else None


def _shows_domain(node: Node, facts: Facts) -> bool:
    """Whether it may tell a domain from the base type that `min` gives, as an array's type does."""
    if isinstance(node, Call):
        return node.name in ("pg_typeof", "array_agg", "array_fill") or not facts.is_built_in(node)
    return isinstance(node, Form | Sublink) and node.kind == "array"


def _is_dropped_anyway(key: Expr, others: list[Expr]) -> bool:
    """Whether remove_useless_groupby_columns finds it."""
    if not isinstance(key, Column) or not key.range.table:
        return False
    names = {each.name for each in others if isinstance(each, Column) and each.range is key.range}
    return any(each.primary and names.issuperset(each.columns) for each in key.range.table.indexes)

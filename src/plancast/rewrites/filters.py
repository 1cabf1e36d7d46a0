"""Take conditions and relations out of a SELECT, and put others in, across any nesting of joins."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Expr,
    Form,
    FromItem,
    Join,
    Node,
    Op,
    Relation,
    Select,
    Sublink,
)
from plancast.sql.walk import blocks_in, columns_of, joins_of, ranges_read, substituted, walk

Conjuncts = tuple[Expr, ...]

MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def preserved(*items: FromItem) -> Iterator[FromItem]:
    """The relations and joins that no outer join extends with nulls."""
    for item in items:
        if isinstance(item, Join):
            yield from preserved(item.left) if item.kind in ("inner", "left") else ()
            yield from preserved(item.right) if item.kind in ("inner", "right") else ()
        yield item


def filters_of(select: Select) -> list[Expr]:
    """The conjuncts that hold in every row: those of WHERE, and of ONs that could stand there."""
    joins = (each for each in preserved(*select.from_items) if isinstance(each, Join))
    return [c for join in joins if join.kind == "inner" for c in join.on] + [*select.where]


def without_filters(select: Select, dropped: Collection[Expr]) -> Select:
    def kept(conditions: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(each for each in conditions if each not in dropped)

    def change(item: FromItem) -> FromItem:
        if not isinstance(item, Join) or item.kind == "full":
            return item
        left = item.left if item.kind == "right" else change(item.left)
        right = item.right if item.kind == "left" else change(item.right)
        return Join(item.kind, left, right, kept(item.on) if item.kind == "inner" else item.on)

    items = tuple(map(change, select.from_items))
    return replace(select, from_items=items, where=kept(select.where))


def reads(node: Node, relation: Relation) -> bool:
    return any(each.range is relation.range for each in columns_of(node))


def outer_join_of(select: Select, relation: Relation) -> Join | None:
    """The LEFT or RIGHT JOIN whose whole nullable side is the relation."""
    for each in joins_of(*select.from_items):
        if relation == {"left": each.right, "right": each.left}.get(each.kind):
            return each
    return None


def detached(select: Select, relation: Relation) -> tuple[Select, list[Expr]] | None:
    """The SELECT with a relation taken out of FROM, and the conditions that it was joined by.

    None, unless it is inner joined or alone on a nullable side, and no other join needs it.
    """
    if join := outer_join_of(select, relation):
        rest = substituted(select, {join: join.left if join.kind == "left" else join.right})
        conditions = list(join.on)
    elif relation in preserved(*select.from_items):
        conditions = [each for each in filters_of(select) if reads(each, relation)]
        rest = without_filters(select, conditions)
        rest = replace(rest, from_items=tuple(e for e in rest.from_items if e != relation))
        for join in (j for j in joins_of(*rest.from_items) if relation in (j.left, j.right)):
            if join.kind != "inner":
                return None
            other = join.right if join.left == relation else join.left
            rest = replace(substituted(rest, {join: other}), where=(*join.on, *rest.where))
    else:
        return None
    is_needed = any(reads(each, relation) for each in (*rest.from_items, *rest.where))
    return None if is_needed else (rest, conditions)


def own_filters(select: Select, relation: Relation) -> tuple[Select, list[Expr]]:
    """The conjuncts that could filter a relation before any join, and the SELECT without them."""
    join = outer_join_of(select, relation)
    is_kept = relation in preserved(*select.from_items)
    given = join.on if join else filters_of(select) if is_kept else ()
    own = [each for each in given if ranges_read(each) == {relation.range} and not blocks_in(each)]
    if not join:
        return without_filters(select, own), own
    looser = replace(join, on=tuple(each for each in join.on if each not in own))
    return substituted(select, {join: looser}), own


def with_conjuncts(select: Select, changed: Callable[[Conjuncts], Conjuncts]) -> Select | None:
    """The SELECT with its WHERE and each ON changed. None, if nothing is new."""

    def change(item: FromItem) -> FromItem:
        if not isinstance(item, Join):
            return item
        return Join(item.kind, change(item.left), change(item.right), changed(item.on))

    items = tuple(map(change, select.from_items))
    new = replace(select, from_items=items, where=changed(select.where))
    return None if new == select else new


def followed(conditions: Conjuncts, implied: Mapping[Expr, Sequence[Expr]]) -> Conjuncts:
    """Each conjunct, followed by what it implies."""
    new = {c: [e for e in implied.get(c, ()) if e not in conditions] for c in conditions}
    return tuple(each for c in conditions for each in (c, *new[c]))


def with_implied(select: Select, implied: dict[Expr, list[Expr]]) -> Select | None:
    return with_conjuncts(select, lambda each: followed(each, implied))


def comparisons(condition: Expr, facts: Facts) -> Iterator[tuple[Expr, str, Expr]]:
    """Each way to read a condition as implying `subject operator value`, for a steady value."""
    found: list[tuple[Expr, str, Expr]] = []
    match condition:
        case Op(name, (left, right), "", "") if name in MIRRORED:
            found = [(left, name, right), (right, MIRRORED[name], left)]
        case Form("between", (subject, low, high)):
            found = [(subject, ">=", low), (subject, "<=", high)]
    for subject, name, value in found if found and facts.is_built_in(condition) else ():
        is_plain = not any(isinstance(each, Sublink) for each in walk(value))
        is_apart = ranges_read(value).isdisjoint(ranges_read(subject))
        if is_plain and is_apart and not (facts.is_volatile(value) or facts.can_fail(value)):
            yield subject, name, value

"""Join a subquery that has one row for each key, in place of one that runs for each row."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import (
    ranges_of,
    substituted_outside_blocks,
)
from plancast.rewrites.needed_keys import key_tests
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    may_fail,
    moves_freely,
    together_then_alone,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Column,
    Expr,
    Join,
    Op,
    Range,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
    blocks_in,
    joined_by,
    operands,
    outer_columns,
    ranges_read,
)


class Grouped(NamedTuple):
    """A subquery with a row for each key, of which `on` matches at most one."""

    subquery: Subquery
    on: tuple[Expr, ...]
    values: dict[Expr, Expr]  # for each of its values, after a LEFT JOIN
    keys: list[tuple[Expr, Expr]]  # each with the outer value that it equals


class Correlation(NamedTuple):
    """A subquery's conditions, parted by whether they read the query around it."""

    local: tuple[Expr, ...]
    links: dict[Expr, Expr | None]  # each with its key, unless it reads only the outer query

    @property
    def keys(self) -> tuple[Expr, ...]:
        return tuple(dict.fromkeys(filter(None, self.links.values())))

    def joining(
        self, subquery: Subquery, columns: dict[Expr, Column], values: dict[Expr, Expr]
    ) -> Grouped:
        """The join to a subquery that shows the keys among its `columns`."""
        on = tuple(substituted_outside_blocks(each, columns) for each in self.links)
        equalities = ((e, key) for e, key in self.links.items() if key and isinstance(e, Op))
        pairs = [(key, each.args[each.args[0] == key]) for each, key in equalities]
        return Grouped(subquery, on, values, pairs)


def correlation(rows: Select, outer: Collection[Range], facts: Facts) -> Correlation | None:
    """The conditions of some rows, if equalities and no others tie them to `outer`."""
    own, local, links = ranges_of(*rows.from_items), [], dict[Expr, Expr | None]()
    for each in (part for condition in rows.where for part in _factored(condition)):
        if ranges_read(each).isdisjoint(outer):
            local.append(each)
        elif ranges_read(each).isdisjoint(own) and not blocks_in(each):
            links[each] = None
        elif key := key_of(each, own, facts):
            links[each] = key
        else:
            return None
    return Correlation(tuple(local), links) if any(links.values()) else None


def is_apart(subquery: Subquery, outer: Collection[Range], facts: Facts) -> bool:
    """Whether a subquery can be computed alone, with nothing in its FROM that can fail."""
    entries = replace(subquery.query, where=(), group=(), outputs=())
    is_tied = any(column.range in outer for column in outer_columns(subquery))
    return not (is_tied or may_fail(entries, facts))


def offers(
    select: Select, found: Sequence[tuple[Sublink, Expr, Grouped]], facts: Facts
) -> Iterator[Rewrite]:
    """The joins for just the keys that pass the SELECT's filters, for all keys, and each alone."""
    reduced = [(old, new, _reduced(group, select, facts)) for old, new, group in found]
    if reduced != found:
        yield Rewrite(joined_instead(select, reduced))
    yield from together_then_alone(found, lambda some: joined_instead(select, some))


def key_of(condition: Expr, own: Collection[Range], facts: Facts) -> Expr | None:
    """The side of an equality that reads `own`, if the other side picks one group of its values."""
    if not isinstance(condition, Op) or condition.name != "=" or condition.quantifier:
        return None
    for key, other in (condition.args, condition.args[::-1]):
        reads = ranges_read(key)
        if not (reads and all(e in own for e in reads) and ranges_read(other).isdisjoint(own)):
            continue
        is_exact = any(pinned == key for pinned, _ in facts.pins(condition)) or (
            facts.type_of(key) == facts.type_of(other)
            and facts.is_built_in(condition)
            and all(map(facts.equal_values_are_identical, condition.args))
        )
        if is_exact and moves_freely(key, facts) and not blocks_in(other):
            return key
    return None


def _reduced(group: Grouped, select: Select, facts: Facts) -> Grouped:
    """The subquery with only the keys that the SELECT's filters may ask for."""
    rows = group.subquery.query
    assert isinstance(rows, Select)
    tests = (test for key, other in group.keys for test in key_tests(key, other, select, facts))
    rows = replace(rows, where=(*rows.where, *next(tests, ())))
    return group._replace(subquery=replace(group.subquery, query=rows))


def joined_instead(select: Select, found: Sequence[tuple[Expr, Expr, Grouped]]) -> Select:
    """The SELECT with each expression replaced by a value, and the subquery of that joined."""
    select = with_conditions(select, {old: new for old, new, _ in found})
    for _, _, group in found:
        select = left_joined(select, group)
    return select


def left_joined(select: Select, group: Grouped) -> Select:
    """The SELECT with a subquery joined to the first run of FROM entries that has what it reads."""
    read, items = set().union(*map(ranges_read, group.on)), select.from_items
    at = [i for i, item in enumerate(items) if not read.isdisjoint(ranges_of(item))]
    left = reduce(lambda a, b: Join("inner", a, b), items[at[0] : at[-1] + 1])
    joined = Join("left", left, group.subquery, group.on)
    return replace(select, from_items=(*items[: at[0]], joined, *items[at[-1] + 1 :]))


def _factored(condition: Expr) -> tuple[Expr, ...]:
    """A condition's conjuncts, once those that every arm of an OR has are taken out."""
    arms = [operands("and", arm) for arm in operands("or", condition)]
    common = [each for each in arms[0] if all(each in arm for arm in arms)]
    rests = [[each for each in arm if each not in common] for arm in arms]
    if not all(rests):
        return tuple(common)
    return (*common, joined_by("or", *(joined_by("and", *rest) for rest in rests)))

"""Compute a correlated aggregate once for all keys, and LEFT JOIN the result.

A key with no rows has no group. Its aggregates are then null, as they were, and a count is made 0.
Where the outer query has filters, it is first offered for just the keys that pass those.
A subquery that reads more of an outer table than keys is joined to it, and grouped by its rows.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from plancast.rewrites.building import (
    ONE,
    ZERO,
    equals,
    ranges_of,
    substituted_outside_blocks,
    with_ranges,
    wrapped,
)
from plancast.rewrites.filters import detached, outer_join_of, preserved
from plancast.rewrites.needed_keys import key_tests
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    is_guarded,
    may_fail,
    moves_freely,
    one_row_aggregate,
    per_row,
    together_then_alone,
    value_subqueries,
    with_conditions,
)
from plancast.sql.failures import ARITHMETIC, SPREADS
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    NULL,
    TRUE,
    Block,
    Call,
    Column,
    Expr,
    Form,
    Join,
    Op,
    Range,
    Relation,
    Scan,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import (
    blocks_in,
    columns_of,
    joined_by,
    operands,
    outer_columns,
    ranges_read,
    relations_of,
    substituted,
)

_NULL_IF_EMPTY = {"sum", "avg", "min", "max", "bool_and", "bool_or", "every", *SPREADS}
_NULL_IF_EMPTY |= {"string_agg", "array_agg", "json_agg", "jsonb_agg"}
_NULL_IF_EMPTY |= {"percentile_cont", "percentile_disc"}


class Grouped(NamedTuple):
    """A subquery with a row for each key, of which `on` matches at most one."""

    subquery: Subquery
    on: tuple[Expr, ...]
    values: dict[Expr, Expr]  # for each aggregate, after a LEFT JOIN
    keys: list[tuple[Expr, Expr]]  # each with the outer value that it equals


def grouped_join(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    places = per_row(node)
    found = [
        (sublink, *new)
        for sublink in value_subqueries(places, facts)
        if (new := _scalar(sublink, node, places, facts))
    ]
    laterals = [*filter(None, (_lateral(e, node, facts) for e in relations_of(*node.from_items)))]
    if (found or laterals) and can_rearrange(node, facts):
        reduced = [(old, new, _reduced(group, node, facts)) for old, new, group in found]
        if reduced != found:
            yield Rewrite(joined_instead(node, reduced))
        yield from together_then_alone(found, lambda some: joined_instead(node, some))
        yield from map(Rewrite, laterals)


def _scalar(
    sublink: Sublink, select: Select, places: list[Expr], facts: Facts
) -> tuple[Expr, Grouped] | None:
    """A scalar subquery's value. Grouped by its keys, as ORMs write it, it is null and never 0."""
    block = sublink.query
    if not isinstance(block, Select) or len(block.outputs) != 1 or block.with_ties:
        return None
    uncut = replace(block, group=(), limit=None if block.limit == ONE else block.limit)
    if not (inner := one_row_aggregate(uncut, facts)):
        return None
    (rows, calls), value = inner, inner[0].outputs[0].expr
    parts = (replace(rows, outputs=()), *calls)
    if is_guarded(sublink, places) and any(may_fail(each, facts) for each in parts):
        return None
    group = grouped(rows, calls, ranges_of(*select.from_items), facts)
    if not (group := group or (None if block.group else _by_outer_row(*inner, select, facts))):
        return None
    if not block.group:
        return substituted_outside_blocks(value, group.values), group
    if value not in calls or not {*block.group} <= {key for key, _ in group.keys}:
        return None
    (column,) = columns_of(group.values[value])
    return column, group


def _lateral(relation: Relation, select: Select, facts: Facts) -> Select | None:
    """The SELECT with a grouped join for a LATERAL aggregate, of which each row gets one row."""
    if not isinstance(relation, Subquery) or not relation.lateral or select.group:
        return None
    join = outer_join_of(select, relation)
    if join and (set(join.on) - {TRUE} or join not in preserved(*select.from_items)):
        return None
    inner, parts = one_row_aggregate(relation.query, facts), detached(select, relation)
    if not inner or not parts:
        return None
    around = (substituted(each, dict.fromkeys(inner[1], NULL)) for each in inner[0].outputs)
    if any(may_fail(each, facts) for each in around):
        return None
    rest, conditions = parts
    group = grouped(*inner, ranges_of(*rest.from_items), facts)
    if not (group := group or _by_outer_row(*inner, rest, facts)):
        return None
    values = {
        Column(relation.range, name): substituted_outside_blocks(output.expr, group.values)
        for name, output in zip(relation.columns, inner[0].outputs, strict=True)
    }
    # ORDER BY would take a constant for a position, and an aggregate of outer columns is theirs.
    own = ranges_of(group.subquery, *rest.from_items)
    if not all(ranges_read(each) & own for each in values.values()):
        return None
    rest = replace(rest, where=(*rest.where, *(each for each in conditions if each != TRUE)))
    return left_joined(with_conditions(substituted(rest, values), {}), group)


def _by_outer_row(
    rows: Select, calls: Sequence[Call], select: Select, facts: Facts
) -> Grouped | None:
    """Aggregates for each row of the one table of `select` that they read, by that table's key."""
    own, outer = ranges_of(*rows.from_items), ranges_of(*select.from_items)
    read = set().union(*map(ranges_read, (*rows.where, *calls))) & outer
    kept = (each for each in preserved(*select.from_items) if isinstance(each, Scan))
    table = next((each for each in kept if {each.range} == read), None)
    if not table or any(c.range in outer for e in rows.from_items for c in outer_columns(e)):
        return None
    known = facts.of(table)
    key = next((each for each in known.keys if each and each <= known.present), None)
    # Without an equality it would be the same loop. An aggregate of outer columns is theirs.
    is_joined = any(key_of(e, own, facts) and ranges_read(e) & read for e in rows.where)
    is_theirs = any(ranges_read(each) and ranges_read(each).isdisjoint(own) for each in calls)
    if not key or not is_joined or is_theirs:
        return None
    twin = {table.range: Range(table.range.name, table.range.table)}
    moved = {call: with_ranges(call, twin) for call in calls}
    pairs = [(with_ranges(each, twin), each) for each in known.columns if each in key]
    keys = tuple(theirs for _, theirs in pairs)
    joined = with_ranges(Select(rows.ctes, (*rows.from_items, table), rows.where, group=keys), twin)
    subquery, columns = wrapped("per_row", joined, [*joined.group, *moved.values()])
    if not _is_apart(subquery, moved.values(), outer, facts):
        return None
    on = tuple(equals(columns[ours], theirs) for ours, theirs in pairs)
    values: dict[Expr, Expr] = {call: _after_join(call, columns[moved[call]]) for call in calls}
    return Grouped(subquery, on, values, pairs)


def grouped(
    rows: Select, calls: Sequence[Call], outer: Collection[Range], facts: Facts
) -> Grouped | None:
    """Aggregates over some rows for every key, if only equalities tie those to `outer`.

    Conditions and arguments meet other rows now. One that can fail was a hazard already.
    """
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
    keys = tuple(dict.fromkeys(filter(None, links.values())))
    if not keys:
        return None
    select = Select(rows.ctes, rows.from_items, tuple(local), group=keys)
    subquery, columns = wrapped("per_key", select, [*keys, *calls])
    if not _is_apart(subquery, calls, outer, facts):
        return None
    on = tuple(substituted_outside_blocks(each, columns) for each in links)
    values: dict[Expr, Expr] = {call: _after_join(call, columns[call]) for call in calls}
    pairs = [
        (key, e.args[e.args[0] == key]) for e, key in links.items() if key and isinstance(e, Op)
    ]
    return Grouped(subquery, on, values, pairs)


def _is_apart(
    subquery: Subquery, calls: Iterable[Call], outer: Collection[Range], facts: Facts
) -> bool:
    """Whether a grouped subquery can be computed alone, and a missing group can be stood in for."""
    return (
        all(is_null_or_zero_if_empty(e) and _only_overflows(e, facts) for e in calls)
        and not any(column.range in outer for column in outer_columns(subquery))
        and not may_fail(replace(subquery.query, where=(), group=(), outputs=()), facts)
    )


def _only_overflows(call: Call, facts: Facts) -> bool:
    """A zero or a bad cast is likely among the keys that nobody asks for, and an overflow not."""
    return {*facts.failures(call)} <= {ARITHMETIC, f"{call.name}()"}


def _after_join(call: Call, column: Column) -> Expr:
    return Form("coalesce", (column, ZERO)) if call.name == "count" else column


def is_null_or_zero_if_empty(call: Call) -> bool:
    return call.name == "count" or call.name in _NULL_IF_EMPTY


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

"""How each relation, join and clause changes what is proved of the rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from plancast.sql.dependencies import Attribute, Dependency, Properties, Ties
from plancast.sql.tree import (
    STAR,
    Block,
    Call,
    Column,
    Const,
    Expr,
    Form,
    FromItem,
    FunctionScan,
    Join,
    Range,
    Relation,
    Scan,
    Select,
    SetOp,
    Values,
)
from plancast.sql.walk import (
    columns_of,
    is_aggregated,
    outer_columns,
    relations_of,
    terms_of,
    walk,
    windows_in,
)

if TYPE_CHECKING:
    from plancast.sql.properties import Facts

Clause = Literal["group", "window", "distinct", "limit"]

_GROUPING_SETS = ("rollup", "cube", "grouping sets", "set")


def of_item(facts: Facts, item: FromItem, above: tuple[Expr, ...] = ()) -> Properties:
    """The properties of a FROM entry, among its rows that may pass the conditions `above`."""
    if not isinstance(item, Join):
        return _of_relation(facts, item)
    # As in reduce_outer_joins, a side is not null-extended if that is rejected further up.
    left_nulls, right_nulls = (
        item.kind in (kind, "full") and not _is_rejected(facts, side, above)
        for side, kind in ((item.left, "right"), (item.right, "left"))
    )
    left, right = (
        _of_side(facts, side, (() if is_nulled else above) + (() if is_kept else item.on))
        for side, is_nulled, is_kept in (
            (item.left, left_nulls, right_nulls),
            (item.right, right_nulls, left_nulls),
        )
    )
    right = _lateral(right, left)
    if left_nulls and right_nulls:
        joined = _crossed(_null_extended(left), _null_extended(right))
        unmatched = (left.max_rows or 0) + (right.max_rows or 0)
        joined = replace(joined, max_rows=joined.max_rows and max(joined.max_rows, unmatched))
    elif left_nulls or right_nulls:
        joined = _outer_joined(*((left, right) if right_nulls else (right, left)), item.on)
    else:
        joined = _bounded(_filtered(_crossed(left, right), item.on), left, right)
    return replace(joined, node=item, columns=left.columns + right.columns)


def before(facts: Facts, block: Block, clause: Clause) -> Properties:
    """The properties of a block's rows as they reach one of its clauses."""
    if not isinstance(block, Select):
        return _of_values(facts, block) if isinstance(block, Values) else _of_set_op(facts, block)
    if clause == "group":
        rows, sides = Properties(facts, block, max_rows=1), []
        for item in block.from_items:
            sides.append(_lateral(_of_side(facts, item, block.where), rows))
            rows = _crossed(rows, sides[-1])
        return _bounded(_filtered(rows, block.where), *sides)
    terms = terms_of(block)
    if clause == "window":
        rows = _expanded(facts.before(block, "group"), block.group)
        rows = _grouped(rows, block) if is_aggregated(block) else rows
        return _expanded(rows, windows_in(*terms))
    if clause == "distinct":
        rows, own = facts.before(block, "window"), Range("")
        # Two calls of a volatile function are two values, though they are spelled alike.
        shown = enumerate(facts.columns(block))
        columns = tuple(Column(own, str(i)) if facts.is_volatile(e) else e for i, e in shown)
        dependencies = (*rows.dependencies, Dependency(rows.row, own))
        rows = replace(rows, columns=columns, row=rows.row | {own}, dependencies=dependencies)
        return _expanded(rows, terms)
    rows = facts.before(block, "distinct")
    # A set-returning function may run after DISTINCT ON.
    if block.distinct is None or (block.distinct and _expanded(rows, terms) is not rows):
        return rows
    return _unique(rows, block.distinct or rows.columns)


def of_block(facts: Facts, block: Block) -> Properties:
    rows = facts.before(block, "limit")
    most = 1 if rows.max_rows != 0 and rows.is_key(()) else rows.max_rows
    if not isinstance(block, Values) and isinstance(block.limit, Const) and not block.with_ties:
        most = _least(most, int(block.limit.value)) if block.limit.value.isdigit() else most
    return replace(rows, max_rows=most)


def has_grouping_sets(select: Select) -> bool:
    return any(isinstance(each, Form) and each.kind in _GROUPING_SETS for each in select.group)


def _keys_in(group: tuple[Expr, ...]) -> Iterator[Expr]:
    for each in group:
        if isinstance(each, Form) and each.kind in _GROUPING_SETS:
            yield from _keys_in(each.args)
        else:
            yield each


def _of_side(facts: Facts, item: FromItem, above: tuple[Expr, ...]) -> Properties:
    return of_item(facts, item, above) if isinstance(item, Join) else facts.of(item)


def _is_rejected(facts: Facts, side: FromItem, conditions: tuple[Expr, ...]) -> bool:
    ranges = {each.range for each in relations_of(side)}
    return any(facts.rejects_nulls(each, ranges) for each in conditions)


def _of_relation(facts: Facts, relation: Relation) -> Properties:
    own = relation.range
    columns = tuple([Column(own, name) for name in relation.columns])
    rows = Properties(facts, relation, columns, frozenset([own]))
    if isinstance(relation, Scan):
        declared = relation.table.columns
        present = frozenset([Column(own, each.name) for each in declared if each.not_null])
        keys = (frozenset([Column(own, name) for name in key]) for key in relation.table.keys)
        dependencies = tuple([Dependency(key, own, key - present) for key in keys])
        return replace(rows, present=present, dependencies=dependencies)
    if isinstance(relation, FunctionScan) and relation.ordinality and relation.is_complete:
        return _unique(replace(rows, present=frozenset(columns[-1:])), columns[-1:])
    source = facts.query.source(relation)
    if source is None or len(source.names) != len(columns):  # SEARCH and CYCLE add columns.
        return rows
    inner = facts.of(source)
    if STAR not in source.names:
        rows = _projected(rows, inner)
    rows = replace(rows, max_rows=inner.max_rows)
    return _unique(rows, ()) if inner.max_rows in (0, 1) else rows


def _projected(rows: Properties, inner: Properties) -> Properties:
    """The properties of a subquery's result, put in terms of its relation's columns."""
    pairs = list(zip(inner.columns, rows.columns, strict=True))
    outer: dict[Attribute, Expr] = dict(reversed(pairs))
    seeds = [(key, frozenset[Expr]()) for key in (frozenset[Attribute](), *inner.keys)]
    for each in inner.dependencies:
        seeds.append((frozenset(each.determinants & outer.keys()), each.unless_null))
    dependencies = []
    for values, unless_null in dict.fromkeys(seeds):
        if unless_null <= values:
            ties = Ties(inner, values, unless_null)
            agreed = [ours for theirs, ours in pairs if theirs not in values and ties.agree(theirs)]
            given, lax = (frozenset(map(outer.__getitem__, each)) for each in (values, unless_null))
            dependents: Iterable[Attribute] = rows.row if ties.are_one_row else agreed
            dependencies += [Dependency(given, each, lax) for each in dependents]
    for same in inner.equal_columns:
        shown = [ours for theirs, ours in pairs if theirs in same]
        outer |= dict.fromkeys(same, shown[0]) if shown else {}
    equal = [(outer[theirs], ours) for theirs, ours in pairs if outer[theirs] != ours]
    equal += [(b, a) for a, b in equal]
    dependencies += [Dependency(frozenset([a]), b) for a, b in equal]
    return replace(
        rows,
        present=frozenset(ours for theirs, ours in pairs if theirs in inner.not_null),
        dependencies=tuple(dependencies),
        equalities=tuple(equal),
    )


def _of_values(facts: Facts, values: Values) -> Properties:
    columns = facts.columns(values)
    rows = Properties(facts, values, columns, _ranges(columns), max_rows=len(values.rows))
    cells = zip(columns, zip(*values.rows, strict=False), strict=False)
    present = frozenset(column for column, each in cells if all(map(rows.is_not_null, each)))
    return replace(rows, present=present)


def _of_set_op(facts: Facts, block: SetOp) -> Properties:
    columns, left, right = facts.columns(block), facts.of(block.left), facts.of(block.right)
    present: set[Expr] = set()
    if STAR not in block.left.names + block.right.names:
        for own, ours, theirs in zip(columns, left.columns, right.columns, strict=False):
            a, b = ours in left.not_null, theirs in right.not_null
            if {"union": a and b, "intersect": a or b, "except": a}[block.kind]:
                present.add(own)
    most = _least(left.max_rows, right.max_rows) if block.kind == "intersect" else left.max_rows
    if block.kind == "union":
        repeats = any(each.recursive and each.query == block for each in facts.query.ctes.values())
        most = None if repeats or most is None or right.max_rows is None else most + right.max_rows
    row = frozenset([block.range])
    rows = Properties(facts, block, columns, row, frozenset(present), max_rows=most)
    return rows if block.keeps_duplicates else _unique(rows, columns)


def _grouped(rows: Properties, select: Select) -> Properties:
    """Rows after GROUP BY and HAVING. Each group shows the columns of one of its rows."""
    nothing_known = Properties(rows.facts, select, row=rows.row | {Range("")})
    if has_grouping_sets(select):
        return replace(nothing_known, rolled_up=frozenset(_keys_in(select.group)))
    if not select.group:
        return _unique(replace(nothing_known, max_rows=1), ())
    return _filtered(_unique(rows, select.group), select.having)


def _expanded(rows: Properties, terms: Iterable[Expr]) -> Properties:
    """The rows, each repeated if there is a set-returning function among the terms."""
    calls = (each for term in terms for each in walk(term, False) if isinstance(each, Call))
    repeats = any(map(rows.facts.returns_set, calls))
    return replace(rows, row=rows.row | {Range("")}, max_rows=None) if repeats else rows


def _unique(rows: Properties, key: Iterable[Expr]) -> Properties:
    """The rows, of which no two agree in `key`."""
    key = tuple(key)
    if any(map(rows.facts.is_volatile, key)):
        return rows
    return replace(rows, dependencies=rows.dependencies + _all(key, rows.row))


def _filtered(rows: Properties, conditions: tuple[Expr, ...]) -> Properties:
    if not conditions:
        return rows
    present = rows.present | _rejected(rows, conditions)
    pins = {pin: None for c in conditions for pin in rows.facts.pins(c) if pin[0].range in rows.row}
    types = rows.facts.type_of
    equal = [(a, b) for a, b in pins if (b, a) in pins and types(a) == types(b)]
    held = [Dependency(given, each, lax - present) for given, each, lax in rows.dependencies]
    held += [Dependency(frozenset([value]), column) for column, value in pins]
    equalities = (*rows.equalities, *equal)
    return replace(rows, present=present, dependencies=tuple(held), equalities=equalities)


def _rejected(rows: Properties, conditions: tuple[Expr, ...]) -> set[Column]:
    """The rows' columns that cannot be null where the conditions hold."""
    return {
        column
        for each in conditions
        for column in columns_of(each, into_blocks=False)
        if column.range in rows.row and column not in rows.present
        if rows.facts.rejects_nulls(each, (column,))
    }


def _crossed(left: Properties, right: Properties) -> Properties:
    a, b = left.max_rows, right.max_rows
    return replace(
        left,
        columns=left.columns + right.columns,
        row=left.row | right.row,
        present=left.present | right.present,
        dependencies=left.dependencies + right.dependencies,
        equalities=left.equalities + right.equalities,
        max_rows=None if a is None or b is None else a * b,
    )


def _bounded(joined: Properties, *sides: Properties) -> Properties:
    """A join has no more rows than a side whose row decides all the others."""
    small = [each for each in sides if each.max_rows is not None and not _reads(each, joined)]
    limits = (each.max_rows for each in small if joined.is_key(each.row))
    return replace(joined, max_rows=_least(joined.max_rows, *limits))


def _lateral(right: Properties, left: Properties) -> Properties:
    """A side whose dependencies hold only for each row of the relations that it reads."""
    read = _reads(right, left)
    return replace(right, dependencies=_given(read, right.dependencies)) if read else right


def _reads(side: Properties, others: Properties) -> frozenset[Range]:
    return _ranges(side.outer_columns) & others.row


def _outer_joined(kept: Properties, nullable: Properties, on: tuple[Expr, ...]) -> Properties:
    facts, matched = kept.facts, Range("")
    extended = _null_extended(_filtered(nullable, on), matched)
    read = [c for each in (*on, nullable.node) for c in outer_columns(each) if c.range in kept.row]
    if not any(map(facts.is_volatile, on)):
        alike = (c if facts.equal_values_are_alike(c) else c.range for c in read)
        extended = replace(extended, dependencies=extended.dependencies + _all(alike, [matched]))
    return _bounded(_crossed(kept, extended), kept)


def _null_extended(rows: Properties, matched: Range | None = None) -> Properties:
    """The rows with some that are null throughout. `matched` tells the two kinds apart."""
    matched = matched or Range("")
    signs = [Dependency(frozenset(each), matched) for each in (rows.row, *zip(rows.present))]
    equal = [Dependency(frozenset([a]), b) for a, b in rows.equalities]
    return replace(
        rows,
        present=frozenset(),
        dependencies=(*_given({matched}, rows.dependencies), *signs, *equal),
        max_rows=None if rows.max_rows is None else max(rows.max_rows, 1),
    )


def _given(more: Iterable[Attribute], dependencies: Iterable[Dependency]) -> tuple[Dependency, ...]:
    return tuple([Dependency(given.union(more), each, lax) for given, each, lax in dependencies])


def _all(determinants: Iterable[Attribute], dependents: Iterable[Range]) -> tuple[Dependency, ...]:
    given = frozenset(determinants)
    return tuple([Dependency(given, each) for each in dependents])


def _ranges(columns: Iterable[Expr]) -> frozenset[Range]:
    return frozenset(each.range for each in columns if isinstance(each, Column))


def _least(*counts: int | None) -> int | None:
    return min((each for each in counts if each is not None), default=None)

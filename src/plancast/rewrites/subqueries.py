"""What the rules on subqueries ask of a SELECT, and of the subqueries in its expressions."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from plancast.rewrites.building import (
    as_subquery,
    flattened,
    names_every_column,
    ranges_of,
    substituted_outside_blocks,
)
from plancast.rewrites.preconditions import is_repeatable, is_steady
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.failures import is_constant
from plancast.sql.properties import Facts
from plancast.sql.signatures import UNTYPED
from plancast.sql.tree import (
    Block,
    Call,
    Cast,
    Collate,
    Column,
    CteRef,
    Expr,
    Form,
    FromItem,
    Join,
    Node,
    Op,
    Opaque,
    Param,
    Scan,
    Select,
    SetOp,
    Sublink,
    Subquery,
)
from plancast.sql.type_names import MOMENTS, NUMBERS
from plancast.sql.walk import (
    N,
    aggregates_in,
    blocks_in,
    children,
    columns_of,
    is_aggregated,
    mapped,
    operands,
    parts_in,
    predicates_of,
    relations_of,
    substituted,
    terms_of,
    walk,
    windows_in,
)

T = TypeVar("T")

IDEMPOTENT = ("min", "max", "bool_and", "bool_or", "every")  # the same if a row is repeated
ORDERED = (*NUMBERS, *MOMENTS, "text", "varchar")  # Their comparisons make one total order.
IGNORE_ORDER = ("count", "sum", "avg", *IDEMPOTENT)


def can_rearrange(select: Select, facts: Facts) -> bool:
    """Whether its parts may be moved without a change of meaning or of effect."""
    return (
        names_every_column(select)
        and is_steady(select, facts)
        and not _hands_on_order(select, facts)
    )


def can_restructure(select: Select, facts: Facts) -> bool:
    """Whether its FROM may be rebuilt, and its select list gives one row for each that it gets."""
    return can_rearrange(select, facts) and not returns_sets(select, facts)


def may_fail(node: Node, facts: Facts) -> bool:
    """As `Facts.can_fail`, and through the CTEs that it reads."""
    return any(map(facts.can_fail, _with_ctes(node, facts)))


def may_vary(node: Node, facts: Facts) -> bool:
    """Whether two runs of it, or of a CTE that it reads, may settle ties differently."""
    return not all(is_repeatable(each, facts) for each in _with_ctes(node, facts))


def returns_sets(select: Select, facts: Facts) -> bool:
    return any(map(facts.returns_set, parts_in(Call, *terms_of(select))))


def is_scalar(value: Expr, facts: Facts) -> bool:
    """Whether it has a known type that is no row, so that IS NULL means just what it says."""
    of = facts.type_of(value)
    return of != UNTYPED and facts.resolver.category(of) not in (None, "C", "P")


def moves_freely(value: Expr, facts: Facts) -> bool:
    """Whether it has the same type and collation inside a subquery as outside, and holds none."""
    is_typed = facts.type_of(value) not in (None, UNTYPED)
    return is_typed and not (parts_in(Collate, value) or blocks_in(value))


def rows_of(block: Block, facts: Facts) -> tuple[Select, tuple[Expr, ...]]:
    """A FROM and WHERE with the block's rows, but for duplicates, and a value for each column."""
    if isinstance(block, Select):
        is_shaped = block.distinct or block.limit or block.offset or is_aggregated(block)
        values = facts.columns(block)
        is_plain = all(moves_freely(e, facts) and not facts.can_fail(e) for e in values)
        if is_plain and not (is_shaped or windows_in(*values) or returns_sets(block, facts)):
            return block, values
    listed = as_subquery("listed", block)
    return Select(from_items=(listed,)), tuple(Column(listed.range, c) for c in listed.columns)


def source_of(item: FromItem) -> Hashable:
    """What is the same for two readings of one table or CTE, and None for any other entry."""
    if isinstance(item, Scan):
        return id(item.table), item.only
    return (item.cte, item.columns) if isinstance(item, CteRef) else None


def compared_by(sublink: Sublink) -> tuple[Expr, ...]:
    """The values on the left of an IN, ANY or ALL."""
    assert sublink.tested
    is_row = isinstance(sublink.tested, Form) and sublink.tested.kind == "row"
    return tuple(children(sublink.tested)) if is_row else (sublink.tested,)  # type: ignore[arg-type]


def tests_in(select: Select) -> Iterator[Expr]:
    """The operands of AND and OR in WHERE and ON, for which null is as good as false."""

    def below(condition: Expr) -> Iterator[Expr]:
        if isinstance(condition, Form) and condition.kind in ("and", "or"):
            for each in condition.args:
                yield from below(each)
        else:
            yield condition

    for each in predicates_of(select):
        yield from below(each)


def per_row(select: Select) -> list[Expr]:
    """What is computed for each row of FROM, and could read one more relation there."""
    terms = terms_of(select)
    return [*select.where, *(aggregates_in(*terms) if is_aggregated(select) else terms)]


def one_row_aggregate(block: Block, facts: Facts) -> tuple[Select, list[Call]] | None:
    """A SELECT that only aggregates all its rows, with inner JOINs flattened, and its calls."""
    if not isinstance(block, Select) or block.group or block.having or block.order:
        return None
    values = facts.columns(block := _merged(block, facts))
    calls = list(dict.fromkeys(aggregates_in(*values)))
    if not calls or block.limit or block.offset or block.distinct or windows_in(*values):
        return None
    if any(isinstance(each, Opaque) or not facts.is_built_in(each) for each in calls):
        return None
    if returns_sets(block, facts) or not all(moves_freely(e, facts) for e in (*values, *calls)):
        return None
    if _hands_on_order(block, facts):
        return None
    items, conditions = flattened(block)
    flat = replace(block, from_items=tuple(items), where=tuple(conditions), distinct=None)
    return flat, calls  # type: ignore[return-value]


def _merged(select: Select, facts: Facts) -> Select:
    """A SELECT without the plain subquery that is all its FROM, as ORMs wrap what they count."""
    match select.from_items:
        case [Subquery(own, Select(ctes=(), distinct=None, order=()) as inner, names)]:
            if own.table or not names_every_column(select) or not is_steady(inner, facts):
                return select
            rows, values = rows_of(inner, facts)
            given = dict(zip((Column(own, each) for each in names), values, strict=False))
            read = [given.get(each) for each in columns_of(select) if each.range is own]
            inside = ranges_of(*inner.from_items)
            if rows is inner and all(isinstance(e, Column) and e.range in inside for e in read):
                above = substituted(replace(select, from_items=()), given)
                where = (*inner.where, *above.where)
                return replace(above, from_items=inner.from_items, where=where)
    return select


def is_guarded(part: Expr, within: Sequence[Expr]) -> bool:
    """Whether a CASE, COALESCE or FILTER may keep a part of some expressions from being run."""
    guards: list[Expr] = [each for each in parts_in(Call, *within) if each.filter]
    for each in parts_in(Form, *within):  # The first argument is always computed.
        guards += each.args[1:] if each.kind in ("case", "case of", "coalesce") else ()
    return any(part in walk(guard, into_blocks=False) for guard in guards)


def needs_guard(sublink: Sublink, within: Sequence[Expr], facts: Facts) -> bool:
    """Whether a guard may be all that keeps a subquery from an error that depends on no row."""
    for each in walk(sublink.query) if is_guarded(sublink, within) else ():
        match each:
            case Sublink("scalar", block) if facts.of(block).max_rows not in (0, 1):
                return True
            case Op() | Call() | Cast() if is_constant(each) and parts_in(Param, each):
                return True
    return False


def value_subqueries(within: Sequence[Expr], facts: Facts) -> list[Sublink]:
    """The scalar subqueries for which a column may stand. `ROW(x) = (SELECT ...)` needs its own."""
    firsts = ((each.args[0], each.args[-1]) for each in parts_in(Op, *within))
    rows = [last for first, last in firsts if isinstance(first, Form) and first.kind == "row"]
    return [
        each
        for each in dict.fromkeys(parts_in(Sublink, *within))
        if each.kind == "scalar" and each not in rows and not needs_guard(each, within, facts)
    ]


def with_conditions(select: Select, replacements: dict[Expr, Expr]) -> Select:
    """The SELECT with parts replaced, and each AND and OR as flat as the binder makes it."""
    return _flat(substituted_outside_blocks(select, replacements))


def together_then_alone(
    found: Sequence[T], make: Callable[[Sequence[T]], Block]
) -> Iterator[Rewrite]:
    """A rewrite of all the places that were found, and then of each."""
    for chosen in [found] * bool(found) + [[each] for each in found] * (len(found) > 1):
        yield Rewrite(make(chosen))


def _flat(node: N) -> N:
    new = mapped(node, lambda each: each if isinstance(each, Block) else _flat(each))
    if isinstance(new, Form) and new.kind in ("and", "or"):
        return replace(new, args=operands(new.kind, *new.args))
    if isinstance(new, Select):
        return replace(new, where=operands("and", *new.where), having=operands("and", *new.having))
    return replace(new, on=operands("and", *new.on)) if isinstance(new, Join) else new


def _with_ctes(node: Node, facts: Facts) -> list[Node]:
    found = [node]
    for part in found:
        sources = (facts.query.source(each) for each in walk(part) if isinstance(each, CteRef))
        found += [each for each in dict.fromkeys(sources) if each and each not in found]
    return found


def _hands_on_order(select: Select, facts: Facts) -> bool:
    """Whether an aggregate such as `json_agg` may count on the ORDER BY of its only FROM entry."""
    relations = relations_of(*select.from_items)
    source = facts.query.source(relations[0]) if len(relations) == 1 else None
    if not isinstance(source, Select | SetOp):
        return False
    if not source.order:
        return isinstance(source, Select) and _hands_on_order(source, facts)
    calls = (each for each in walk(facts.query.root) if isinstance(each, Call | Opaque))
    return any(e.is_aggregate and getattr(e, "name", "") not in IGNORE_ORDER for e in calls)

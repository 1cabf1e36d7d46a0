"""Whether a part of a query may be moved, copied, or run more or less often."""

from collections.abc import Iterable, Iterator

from plancast.rewrites.building import ZERO, ranges_of
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    Block,
    Call,
    Cast,
    Column,
    CteRef,
    Form,
    Lock,
    Node,
    Opaque,
    Param,
    Select,
    SetOp,
    Sublink,
)
from plancast.sql.types import results_of
from plancast.sql.walk import children, columns_of, grouping_keys, terms_of, walk

_EXACT_AGGREGATES = ("count", "min", "max", "bool_and", "bool_or", "every", "rank", "dense_rank")


def ungrouped_columns(select: Select) -> list[Column]:
    """The columns that a grouped SELECT shows only because it groups by their table's key."""
    own, keys = ranges_of(*select.from_items), grouping_keys(*select.group)

    def inside(part: Node) -> Iterator[Column]:
        if isinstance(part, Column):
            yield from [part] * (part.range in own and part not in keys)
        elif isinstance(part, Block):  # Its aggregates are its own, and it sees no grouped value.
            yield from (column for each in columns_of(part) for column in inside(each))
        elif part not in keys and not getattr(part, "is_aggregate", False):
            yield from (column for each in children(part) for column in inside(each))

    return [*dict.fromkeys(c for term in terms_of(select) if select.group for c in inside(term))]


def has_open_type(value: Node, facts: Facts) -> bool:
    """Whether its type depends on what is sent for a placeholder, as `quantity * $1` does."""
    if isinstance(value, Param | Cast):
        return isinstance(value, Param)
    parts: Iterable[Node] = children(value)
    if isinstance(value, Column):
        parts = facts.behind(value)
    elif isinstance(value, Form):
        parts = results_of(value) or parts
    elif isinstance(value, Call):
        parts = value.args
    return facts.query.has_placeholders and any(has_open_type(each, facts) for each in parts)


def is_steady(node: Node, facts: Facts) -> bool:
    """Whether it may be run more or less often: it has no effects, sample or recursive step."""
    return not facts.is_volatile(node) and not any(
        isinstance(each, Lock)
        or (isinstance(each, Opaque) and each.kind == "sample")
        or (isinstance(each, CteRef) and each.is_worktable)
        for each in walk(node)
    )


def is_repeatable(node: Node, facts: Facts) -> bool:
    """Whether two copies of it must give the same rows, as they need not where rows may tie."""
    for each in walk(node):
        if isinstance(each, Call) and (each.is_aggregate or each.over):
            is_exact = each.name in ("sum", "avg") and facts.type_of(each) in ("int8", "numeric")
            is_framed = each.over and each.over.frame.startswith("ROWS")
            is_known = facts.is_built_in(each) and (is_exact or each.name in _EXACT_AGGREGATES)
            if is_framed or not is_known:
                return False
        elif isinstance(each, Select | SetOp) and not _keeps_fixed_rows(each, facts):
            return False
        match each:
            case Opaque(is_aggregate=True) | Sublink("array"):
                return False
            case CteRef(is_worktable=False) if not _is_read_alike(each, facts):
                return False
    return is_steady(node, facts)


def _keeps_fixed_rows(block: Select | SetOp, facts: Facts) -> bool:
    keys = [key.expr for key in block.order if not key.using]
    on = block.distinct if isinstance(block, Select) else None
    if on and not facts.before(block, "distinct").is_key([*on, *keys]):
        return False
    cuts = block.limit or block.offset not in (None, ZERO)
    return not cuts or facts.before(block, "limit").is_key(keys)


def _is_read_alike(reference: CteRef, facts: Facts) -> bool:
    """A CTE that PostgreSQL inlines is copied along with what reads it."""
    cte = facts.query.ctes[reference.cte]
    is_shared = facts.query.references[cte.range] > 1 and cte.materialized is None
    return is_shared or cte.materialized or is_repeatable(cte.query, facts)

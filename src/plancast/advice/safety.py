"""The one check of what another plan for a query may change."""

from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import Literal, NamedTuple

from plancast.sql.dependencies import Properties, Ties
from plancast.sql.derivation import has_grouping_sets
from plancast.sql.failures import RANKS, SPREADS, is_trusted
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.sql.tree import (
    Block,
    Call,
    Column,
    Const,
    CteRef,
    Expr,
    FunctionScan,
    Lock,
    Node,
    Opaque,
    Select,
    SetOp,
    SortKey,
    Sublink,
    Subquery,
    Values,
    Window,
)
from plancast.sql.type_names import INTEGERS
from plancast.sql.walk import (
    aggregates_in,
    blocks_in,
    columns_of,
    outer_columns,
    predicates_of,
    relations_of,
    terms_of,
    walk,
    windows_in,
)


class Hazard(Enum):
    EFFECTS = auto()  # running the query may change or lock something
    TIES = auto()  # another plan may pick other rows, or another order, among equals
    ERROR = auto()  # another plan may meet a row on which an expression fails
    ROUNDING = auto()  # another plan may give other last digits
    VIEW = auto()  # pinning would freeze joins that the text does not show


class Risk(NamedTuple):
    hazard: Hazard
    reason: str
    block: Select | SetOp | None = None  # whose ORDER BY would settle a tie,
    call: Call | None = None  # unless it is that of this aggregate or window in the block


# What SQL leaves open, by the names that stored advice has for them.
Open = Literal["ties", "errors", "rounding"]
OPEN: dict[Open, Hazard] = {
    "ties": Hazard.TIES,
    "errors": Hazard.ERROR,
    "rounding": Hazard.ROUNDING,
}
# Whether advice must return the rows that the query as written does, or any that it could.
TiePolicy = Literal["same", "any"]


_COUNTS = ("count", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor", "regr_count")
_EXTREMES = ("min", "max", "range_agg", "range_intersect_agg")
_SUMS = ("sum", "avg", *SPREADS)
_FLOAT_SUMS = ("corr", "covar_", "regr_")
_EXACT_TYPES = (*INTEGERS, "numeric", "interval", "money")
_WHOLE_FRAME = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
_BLOCKS = (Select, SetOp, Values)
_PICKS = "values that may be equal and yet differ"
_MEETS = "can fail on rows that another plan meets"


def why_unsafe(query: Query, tolerated: Collection[Hazard] = ()) -> str | None:
    """Why the query's plan must be left alone, or None if any plan gives the same result."""
    return next((risk.reason for risk in risks(query) if risk.hazard not in tolerated), None)


def left_open(query: Query) -> tuple[Open, ...]:
    """What another plan may settle differently, so that advice for the query rests on it."""
    found = {risk.hazard for risk in risks(query)}
    return tuple(name for name, hazard in OPEN.items() if hazard in found)


@lru_cache(4)  # Several questions about one query come together.
def risks(query: Query) -> tuple[Risk, ...]:
    """Every reason for doubt. Those about effects come first."""
    try:
        return tuple(_risks(Facts(query)))
    except RecursionError:
        return (Risk(Hazard.EFFECTS, "its subqueries are nested too deeply to be checked"),)


def ordered_columns(query: Query) -> list[int]:
    """The positions of the outputs whose sequence ORDER BY fixes."""
    root = query.root
    if isinstance(root, Values) or not root.order or "*" in root.names or query.doubt:
        return []
    rows = Facts(query).before(root, "limit")
    ties = Ties(rows, _sorted_by(root.order))
    return [i for i, each in enumerate(rows.columns) if ties.are_alike(each)]


def _risks(facts: Facts) -> Iterator[Risk]:
    query = facts.query
    nodes = [each for each in walk(query.root) if type(each) not in (Column, Const)]
    runners = Node if facts.resolver.has_own_operators else (Call, Lock, Opaque)
    called = [risk for each in nodes if isinstance(each, runners) for risk in _effects(facts, each)]
    # A tree that may not mean what the text did may hide any hazard.
    called += [Risk(Hazard.EFFECTS, query.doubt)] if query.doubt else []
    yield from sorted(called, key=lambda risk: risk.hazard is not Hazard.EFFECTS)
    roles = {id(each.query): each.kind for each in nodes if isinstance(each, Sublink)}
    final = set(map(id, _final_blocks(query, query.root)))
    for block in {id(each): each for each in nodes if isinstance(each, _BLOCKS)}.values():
        yield from _choices(facts, block, roles.get(id(block)))
        if isinstance(block, Select):
            for part in (
                part for term in terms_of(block) for part in walk(term, into_blocks=False)
            ):
                yield from _call(facts, block, part)
        yield from _errors(facts, block, id(block) in final)
    for view in query.relations.values():
        if isinstance(view, Subquery) and (table := view.range.table) and _joins(view.query):
            yield Risk(
                Hazard.VIEW, f'pinning would also freeze the joins in the view "{table.name}"'
            )


def _joins(block: Block) -> bool:
    selects = (each for each in walk(block) if isinstance(each, Select))
    return sum(len(relations_of(*each.from_items)) for each in selects) > 1


def _effects(facts: Facts, node: Node) -> Iterator[Risk]:
    match node:
        case Lock():
            yield Risk(Hazard.EFFECTS, "it locks rows (FOR UPDATE or FOR SHARE)")
        case Opaque("sample"):
            yield Risk(Hazard.EFFECTS, "TABLESAMPLE draws other rows on each run")
        case Call(name) if not facts.signatures(node):
            yield Risk(Hazard.EFFECTS, f"it calls {name}(), which is not in the catalog")
        case Call(name) if facts.runs_volatile(node):
            yield Risk(Hazard.EFFECTS, f"it calls the volatile function {name}()")
        case Call(name) if any(
            s.kind != "function" and not is_trusted(s) for s in facts.signatures(node)
        ):
            yield Risk(Hazard.TIES, f"the aggregate {name}() may depend on the order of rows")
        case _ if facts.runs_volatile(node):
            yield Risk(Hazard.EFFECTS, "it may call a volatile operator or cast")


def _choices(facts: Facts, block: Block, role: str | None) -> Iterator[Risk]:
    """The risks of clauses that keep some of several rows, or one of several equal values."""
    if isinstance(block, Values):
        return
    order = _sorted_by(block.order)
    skips = block.offset not in (None, Const("integer", "0"))
    cuts = skips or (block.limit and not block.with_ties)
    if cuts and role != "exists" and not _settles(facts.before(block, "limit"), order):
        clause = "LIMIT" if block.limit else "OFFSET"
        yield Risk(Hazard.TIES, f"{clause} has no total order", block)
    if role == "array" and not _settles(facts.before(block, "limit"), order):
        yield Risk(Hazard.TIES, "ARRAY(SELECT ...) has no total order", block)
    on = block.distinct if isinstance(block, Select) else None
    if on and not _settles(facts.before(block, "distinct"), [*on, *order]):
        yield Risk(Hazard.TIES, "DISTINCT ON has no total order", block)
    if _merges_lookalikes(facts, block):
        yield Risk(Hazard.TIES, f"it keeps any one of {_PICKS}")


def _sorted_by(order: Iterable[SortKey]) -> list[Expr]:
    """The keys in which tied rows are equal. USING may sort by another equality."""
    return [key.expr for key in order if not key.using]


def _settles(rows: Properties, keys: Iterable[Expr], shown: Iterable[Expr] | None = None) -> bool:
    """Whether rows that tie in `keys` are alike in all that is shown of them."""
    return all(map(Ties(rows, keys).are_alike, rows.columns if shown is None else shown))


def _merges_lookalikes(facts: Facts, block: Select | SetOp) -> bool:
    columns = facts.columns(block)
    if isinstance(block, SetOp):
        merges = block.kind != "union" or not block.keeps_duplicates
        return merges and not all(map(facts.equal_values_are_alike, columns))
    keys = facts.before(block, "window").rolled_up if has_grouping_sets(block) else block.group
    doubtful = [key for key in keys if not facts.equal_values_are_alike(key)]
    # Beside a table's key, they come from one row.
    given = () if has_grouping_sets(block) else block.group
    if doubtful and not _settles(facts.before(block, "group"), given, doubtful):
        return True
    if block.distinct != () or all(map(facts.equal_values_are_alike, columns)):
        return False
    return not _settles(facts.before(block, "distinct"), columns)


def _call(facts: Facts, select: Select, node: Node) -> Iterator[Risk]:
    """The risks of an aggregate or a window function."""
    if isinstance(node, Opaque) and (node.is_aggregate or node.kind.endswith("Agg")):
        name = node.kind.lower().replace("json", "json_")
        yield Risk(Hazard.TIES, f"{name}() may depend on the order of rows")
    if not isinstance(node, Call) or not (node.is_aggregate or node.over):
        return
    name = node.name
    ignores_order = name in (*_COUNTS, *_EXTREMES, *_SUMS) or name.startswith(_FLOAT_SUMS)
    if ignores_order or node.within_group:
        yield from _inexact(facts, node)
    if window := node.over:
        if name in RANKS or (ignores_order and not _counts_rows(window)):
            return
        if not facts.before(select, "window").is_key(
            [*window.partition, *_sorted_by(window.order)]
        ):
            yield Risk(Hazard.TIES, f"the window of {name}() has no total order", select, node)
    elif not (ignores_order or node.within_group):
        keys = [*(() if has_grouping_sets(select) else select.group), *_sorted_by(node.order)]
        if _settles(facts.before(select, "group"), keys, node.args):
            return
        if not (source := _ordered_input(facts.query, select)):
            yield Risk(Hazard.TIES, f"{name}() has no total order", select, node)
        elif not _settles(facts.before(source, "limit"), _sorted_by(source.order)):
            yield Risk(Hazard.TIES, f"the subquery of {name}() has no total order", source)


def _ordered_input(query: Query, select: Select) -> Select | SetOp | None:
    """The subquery in whose order a SELECT's aggregates get their rows under every plan."""
    calls = aggregates_in(*terms_of(select))
    # The server may sort the input of all aggregates for the sake of one.
    if any(isinstance(each, Call) and (each.order or each.distinct) for each in calls):
        return None
    while not (select.group or select.where):  # A rule may split a filter, or make it a join.
        relations = relations_of(*select.from_items)
        source = query.source(relations[0]) if len(relations) == 1 else None
        if isinstance(source, Select | SetOp) and source.order:
            return source
        if not isinstance(source, Select) or source.distinct is not None:
            break
        if windows_in(*terms_of(select := source)):
            break
    return None


def _counts_rows(window: Window) -> bool:
    return window.frame.startswith("ROWS") and not window.frame.startswith(_WHOLE_FRAME)


def _inexact(facts: Facts, call: Call) -> Iterator[Risk]:
    name = call.name
    if name in _COUNTS or name in RANKS or not all(map(is_trusted, facts.signatures(call))):
        return
    if name in _SUMS or name.startswith(_FLOAT_SUMS):
        if name not in _SUMS or not all(facts.type_of(each) in _EXACT_TYPES for each in call.args):
            reason = f"{name}() of floating-point values depends on the order of rows"
            yield Risk(Hazard.ROUNDING, reason, call=call)
    else:
        picked = [key.expr for key in call.order] if call.within_group else call.args
        if not all(map(facts.equal_values_are_alike, picked)):
            yield Risk(Hazard.TIES, f"{name}() picks among {_PICKS}")


def _final_blocks(query: Query, block: Block) -> Iterator[Block]:
    """The blocks whose select lists are computed for the same rows under every plan."""
    if not isinstance(block, Values) and block.limit:
        return
    yield block
    inner = [block.left, block.right] if isinstance(block, SetOp) else []
    if isinstance(block, Select):
        inner += [each for output in block.outputs for each in blocks_in(output)]
        match relations_of(*block.from_items):
            case [CteRef() as only] if query.references[only.cte] > 1:
                pass
            case [only] if not block.where and (source := query.source(only)):
                inner.append(source)
    for each in inner:
        yield from _final_blocks(query, each)


def _errors(facts: Facts, block: Block, is_final: bool) -> Iterator[Risk]:
    if isinstance(block, SetOp):
        return
    conditions, terms = (
        [],
        [each for row in block.rows for each in row]
        if isinstance(block, Values)
        else terms_of(block),
    )
    if isinstance(block, Select):
        conditions = predicates_of(block) + [e for e in block.having if not aggregates_in(e)]
    if is_final:  # A rule may compute a correlated aggregate for keys that no row asks for.
        terms = [*aggregates_in(*terms)] if outer_columns(block) else []
    for place, exprs in (("a condition", conditions), ("a select list", terms)):
        for part in filter(None, (facts.can_fail(each, into_blocks=False) for each in exprs)):
            yield Risk(Hazard.ERROR, f"{part} in {place} {_MEETS}")
    relations = relations_of(*block.from_items) if isinstance(block, Select) else []
    for each in relations if len(relations) > 1 else ():
        if isinstance(each, FunctionScan) and columns_of(each.call):
            name = each.call.name if isinstance(each.call, Call) else each.range.name
            yield Risk(Hazard.ERROR, f"{name}() {_MEETS}")

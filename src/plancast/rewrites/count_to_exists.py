"""Stop counting as soon as a comparison is decided: `(SELECT count(*) ...) > 0` is EXISTS."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import copied, exists, negated
from plancast.rewrites.filters import MIRRORED
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    is_scalar,
    may_fail,
    may_vary,
    one_row_aggregate,
    together_then_alone,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Cast, Const, Expr, Form, Op, Output, Select, Sublink
from plancast.sql.types import COMPARISONS
from plancast.sql.walk import aggregates_in, operands, parts_in, predicates_of, terms_of


def count_to_exists(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    tests = dict.fromkeys(parts_in(Op, *predicates_of(node), *terms_of(node)))
    found = [(test, new) for test in tests if (new := _decided_early(test, None, facts))]
    if found and can_rearrange(node, facts):
        yield from together_then_alone(found, lambda some: with_conditions(node, dict(some)))
    if uncounted := _without_counting(node, facts):
        yield Rewrite(uncounted)


def _without_counting(select: Select, facts: Facts) -> Select | None:
    """A SELECT such as `count(*) > 0 FROM t`, with no FROM of its own."""
    tests = parts_in(Op, *terms_of(select))
    if not tests or not one_row_aggregate(select, facts) or may_vary(select, facts):
        return None
    rows = Select((), select.from_items, select.where)
    found: dict[Expr, Expr] = {
        each: copied(test)[0] for each in tests if (test := _decided_early(each, rows, facts))
    }
    new = with_conditions(replace(select, from_items=(), where=()), found)
    is_whole = not aggregates_in(*terms_of(new)) and can_rearrange(select, facts)
    return new if is_whole else None


def _bare(value: Expr) -> Expr:
    """A count without the casts and the COALESCE that ORMs put around it."""
    match value:
        case Cast(inner, "int4" | "int8") | Form("coalesce", (inner, Const("integer"))):
            return _bare(inner)
    return value


def _decided_early(test: Op, own: Select | None, facts: Facts) -> Expr | None:
    """The test of a subquery's count, or of one over the rows of `own`."""
    match test:
        case Op(name, (counted, Const("integer", bound)), "", ""):
            pass
        case Op(name, (Const("integer", bound), counted), "", ""):
            name = MIRRORED.get(name, name)
        case _:
            return None
    match _bare(counted):
        case Sublink("scalar", block) if not own:
            pass
        case Call(is_aggregate=True) as aggregated if own:
            block = replace(own, outputs=(Output(aggregated, aggregated.name),))
        case _:
            return None
    if name not in COMPARISONS or (name in ("=", "<>") and int(bound)):
        return None
    most = int(bound) - (name in (">=", "<"))  # It asks whether the count is above this.
    if most < 0 or not facts.is_built_in(test) or not (found := one_row_aggregate(block, facts)):
        return None
    rows, call = found[0], _bare(found[0].outputs[0].expr)
    if not (isinstance(call, Call) and call.name == "count") or (call.distinct and most):
        return None
    if may_fail(call, facts) or not all(is_scalar(each, facts) for each in call.args):
        return None
    present = [Form("is not null", (each,)) for each in call.args]
    found_any = exists(rows, *present, *operands("and", *filter(None, [call.filter])))
    if most:
        skipping = replace(found_any.query, offset=Const("integer", str(most)))
        found_any = replace(found_any, query=skipping)
    return found_any if name in (">", ">=", "<>") else negated(found_any)

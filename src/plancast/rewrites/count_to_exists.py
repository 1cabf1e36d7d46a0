"""Stop counting as soon as a comparison is decided: `(SELECT count(*) ...) > 0` is EXISTS."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.building import exists, negated
from plancast.rewrites.filters import MIRRORED
from plancast.rewrites.rewrite import Rewrite
from plancast.rewrites.subqueries import (
    can_rearrange,
    is_scalar,
    may_fail,
    one_row_aggregate,
    together_then_alone,
    with_conditions,
)
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Call, Const, Expr, Form, Op, Select, Sublink
from plancast.sql.types import COMPARISONS
from plancast.sql.walk import operands, parts_in, predicates_of, terms_of


def count_to_exists(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if not isinstance(node, Select):
        return
    tests = dict.fromkeys(parts_in(Op, *predicates_of(node), *terms_of(node)))
    found = [(test, new) for test in tests if (new := _decided_early(test, facts))]
    if found and can_rearrange(node, facts):
        yield from together_then_alone(found, lambda some: with_conditions(node, dict(some)))


def _decided_early(test: Op, facts: Facts) -> Expr | None:
    match test:
        case Op(name, (Sublink("scalar", block), Const("integer", bound)), "", ""):
            pass
        case Op(name, (Const("integer", bound), Sublink("scalar", block)), "", ""):
            name = MIRRORED.get(name, name)
        case _:
            return None
    if name not in COMPARISONS or (name in ("=", "<>") and int(bound)):
        return None
    most = int(bound) - (name in (">=", "<"))  # It asks whether the count is above this.
    if most < 0 or not facts.is_built_in(test) or not (found := one_row_aggregate(block, facts)):
        return None
    rows, call = found[0], found[0].outputs[0].expr
    if not (isinstance(call, Call) and call.name == "count") or (call.distinct and most):
        return None
    if may_fail(call, facts) or not all(is_scalar(each, facts) for each in call.args):
        return None
    counted = [Form("is not null", (each,)) for each in call.args]
    found_any = exists(rows, *counted, *operands("and", *filter(None, [call.filter])))
    if most:
        skipping = replace(found_any.query, offset=Const("integer", str(most)))
        found_any = replace(found_any, query=skipping)
    return found_any if name in (">", ">=", "<>") else negated(found_any)

"""Aggregates in two steps: from partial results, and from rows that stand for several."""

from collections.abc import Callable, Sequence
from functools import reduce

from msgspec.structs import replace

from plancast.rewrites.building import ZERO, aggregate, cast
from plancast.rewrites.preconditions import has_open_type
from plancast.rewrites.subqueries import IDEMPOTENT
from plancast.sql.properties import Facts
from plancast.sql.tree import Call, Expr, Form, Op, Opaque
from plancast.sql.type_names import EXACT_NUMBERS

COUNTING = ("count", "sum", "avg")


def is_decomposable(call: Call | Opaque, facts: Facts) -> bool:
    """Whether an aggregate can be computed in steps, or ignores repeated rows."""
    if not isinstance(call, Call) or call.name not in COUNTING + IDEMPOTENT:
        return False
    if call.order or len(call.args) > 1 or not facts.is_built_in(call):
        return False
    if call.name in ("min", "max") and not call.distinct:
        return facts.equal_values_are_alike(call.args[0])
    if call.distinct or call.name not in ("sum", "avg"):
        return True
    # Floats would be rounded otherwise.
    return facts.type_of(call.args[0]) in EXACT_NUMBERS and not has_open_type(call, facts)


def steps_of(call: Call) -> list[Call]:
    """The aggregates that one is computed from."""
    return [replace(call, name=n) for n in ("sum", "count")] if call.name == "avg" else [call]


def combined(
    step: Call, partial: Expr | None, weights: Sequence[Expr] = (), has_rows: bool = False
) -> Expr:
    """An aggregate, other than avg, over rows that each stand for the product of `weights`.

    `partial` is its result so far, if it has one. Otherwise its own arguments are read.
    """
    if step.name not in COUNTING:
        return aggregate(step.name, partial) if partial else step
    if partial:
        total = aggregate("sum", _product([partial, *weights]))
    elif weights:
        values = [
            cast(a, "numeric") if step.name == "sum" else Call("num_nonnulls", (a,))
            for a in step.args
        ]
        total = replace(aggregate("sum", _product([*values, *weights])), filter=step.filter)
    else:
        return step
    if step.name == "sum":
        return total
    return cast(total if has_rows else Form("coalesce", (total, ZERO)), "int8")


def result_of(call: Call, value_of: Callable[[Call], Expr], facts: Facts) -> Expr:
    """An aggregate's result in its own type, from the values of its steps."""
    value, *divisor = map(value_of, steps_of(call))
    if divisor:
        return Op("/", (cast(value, "numeric"), *divisor))
    is_narrow = call.name == "sum" and facts.type_of(call.args[0]) in ("int2", "int4")
    return cast(value, "int8") if is_narrow else value


def _product(factors: Sequence[Expr]) -> Expr:
    return reduce(lambda left, right: Op("*", (left, right)), factors)

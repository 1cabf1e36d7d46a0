"""Classes of equal columns, and what follows from them."""

import math
from typing import Any

from plancast.planner.distribution import UNKNOWN_EQUAL, whole_rows
from plancast.planner.problem import (
    Clause,
    ColumnTest,
    Equivalence,
    KeyJoin,
    Problem,
    Var,
    bits,
    combined,
)


def equate(problem: Problem, left: Var, right: Var) -> None:
    kept = left.equals or right.equals or _class_of(problem, left)
    for var in (left, right):
        other = var.equals
        if other is kept:
            continue
        if other:
            problem.classes.remove(other)
            if other.constant:
                _set_constant(problem, kept, other.value)
        for member in other.members if other else [var]:
            member.equals = kept
            kept.members.append(member)


def fix(problem: Problem, clause: Clause) -> None:
    """Note `column = constant`, which then holds for every equal column."""
    assert clause.var and clause.comparison
    (value,) = clause.comparison.values
    equals = clause.var.equals or _class_of(problem, clause.var)
    if not (equals.constant and value is not None and value == equals.value):
        clause.var.base.filters.append(clause)
    _set_constant(problem, equals, value)


def _set_constant(problem: Problem, equals: Equivalence, value: Any) -> None:
    if equals.value is None:
        equals.constant, equals.value = True, value
    elif value is not None and value != equals.value:
        problem.contradictory = not any(each.kind != "Semi" for each in problem.specials)


def derive_filters(problem: Problem) -> None:
    """Add the filters that the classes imply, and find each relation's rows."""
    for equals in problem.classes:
        if len(equals.members) > 1:
            _derive(problem, equals)
    problem.classes = [each for each in problem.classes if each.mask & (each.mask - 1)]
    for base in problem.bases:
        base.rows = whole_rows(base.tuples * combined(base.filters))


def derive_links(problem: Problem) -> None:
    if len(problem.bases) == 1:
        return
    links = [each.mask for each in problem.classes] + [each.mask for each in problem.clauses]
    for special in problem.specials:
        links.append(special.left | special.right)
        for clause in special.clauses:
            for var in clause.pair or ():
                key = problem.key(var)
                problem.merge_keys[key] = problem.merge_keys.get(key, 0) | clause.mask
    for mask in links:
        for position in bits(mask):
            problem.bases[position].neighbours |= mask & ~(1 << position)
    _find_key_joins(problem)
    problem.classes = [each for each in problem.classes if not each.constant]
    for equals in problem.classes:
        key = problem.key(equals.members[0])
        problem.merge_keys[key] = problem.merge_keys.get(key, 0) | equals.mask


def _class_of(problem: Problem, var: Var) -> Equivalence:
    var.equals = Equivalence([var])
    problem.classes.append(var.equals)
    return var.equals


def _derive(problem: Problem, equals: Equivalence) -> None:
    step = problem.costs.operator
    for var in equals.members:
        filters = var.base.filters
        if equals.constant:
            if not any(each.var is var and each.test == "equal" for each in filters):
                share, comparison = var.values.equal(equals.value), ColumnTest("=", (equals.value,))
                filters.append(Clause(share, step, var, "equal", comparison=comparison))
        elif equals.mask & var.base.bit:
            filters.append(Clause(UNKNOWN_EQUAL, step))
        equals.mask |= var.base.bit
    if not equals.constant:
        for var in equals.members:
            var.needed_by |= equals.mask


def _find_key_joins(problem: Problem) -> None:
    """Note the foreign keys that the query joins along: `match_foreign_keys_to_quals`."""
    for base in problem.bases:
        own = base.profile.table if base.profile else None
        for key in own.foreign_keys if own and not own.children else ():
            ours = [var for name in key.columns if (var := base.vars.get(name)) and var.equals]
            if len(ours) < len(key.columns) or not ours[0].equals:
                continue
            for member in ours[0].equals.members:
                target = member.base
                table = target.profile.table if target.profile else None
                if not table or (table.name, table.schema) != (key.table, key.schema):
                    continue
                theirs = [target.vars.get(name) for name in key.referenced]
                if target is base or [v and v.equals for v in theirs] != [v.equals for v in ours]:
                    continue
                classes = [var.equals for var in ours if var.equals and not var.equals.constant]
                # A constant has already filtered both sides, and must not count twice.
                counted = math.prod(
                    var.values.equal(var.equals.value) or 1.0
                    for var in ours
                    if var.equals and var.equals.constant
                )
                if classes:
                    share = min(1 / max(target.tuples, 1) / counted, 1.0)
                    problem.key_joins.append(KeyJoin(base, target, classes, share))

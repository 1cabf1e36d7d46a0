"""A predicate's selectivity and cost, as `clause_selectivity` and `cost_qual_eval` find them."""

import math
from collections.abc import Callable, Sequence

from plancast.planner.constants import Value, constant
from plancast.planner.costs import Costs
from plancast.planner.distribution import UNKNOWN_EQUAL, UNKNOWN_RANGE, like_prefix
from plancast.planner.problem import Clause, ColumnTest, Var, combined
from plancast.sql.tree import TRUE, Call, Cast, Column, Const, Expr, Form, Node, Op, Sublink
from plancast.sql.type_names import INTEGERS, TEXTS
from plancast.sql.walk import children, outer_columns

_OPPOSITES = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_NEGATIONS = {"=": "<>", "null": "not null"}
_NEGATED_OPERATORS = {"<>": "=", "!~~": "~~", "!~~*": "~~*", "!~": "~", "!~*": "~*"}
_NEGATED_FORMS = {"not in": "in", "not between": "between"}
_NEGATED_FORMS |= {f"is not {each}": f"is {each}" for each in ("null", "true", "false", "unknown")}
_FREE = {"and", "or", "not", "case", "case of", "row", "in", "not in", "between", "not between"}
_ARRAY_LENGTH = 10  # as `estimate_array_length` guesses


def forces_cast(column: str, other: str) -> bool:
    """Whether comparing two types casts the column, which its index and statistics cannot serve."""
    if other in ("float4", "float8"):
        return column == "numeric" or column in INTEGERS
    return other == "numeric" and column in INTEGERS


class ClauseReader:
    def __init__(self, costs: Costs, var_of: Callable[[Expr], Var | None]) -> None:
        self.costs, self.step, self.var_of = costs, costs.operator, var_of

    def read(self, expr: Expr, negated: bool = False) -> list[Clause]:
        """The clauses of one conjunct. BETWEEN gives two."""
        match expr:
            case Op("=" | "<>" as name, (left, right), ""):
                return [self._equal(left, right, negated != (name == "<>"))]
            case Op(name, (left, right), "") if name in _OPPOSITES:
                return [self._compare(left, _OPPOSITES[name] if negated else name, right)]
            case Op(name, (_, _) as args, "") if name in _NEGATED_OPERATORS:
                return self.read(Op(_NEGATED_OPERATORS[name], args), not negated)
            case Form(kind, args) if kind in _NEGATED_FORMS:
                return self.read(Form(_NEGATED_FORMS[kind], args), not negated)
            case Form("not", (inner,)):
                return self.read(inner, not negated)
            case Form("between", (tested, low, high)):
                ends = (Op(">=", (tested, low)), Op("<=", (tested, high)))
                return self.read(Form("and", ends), negated)
            case Form("and" | "or" as kind, args):
                arms = [self.read(each, negated) for each in args]
                if (kind == "or") != negated:
                    return [_either(arms)]
                return [clause for arm in arms for clause in arm]
        clause = self._other(expr)
        if negated:
            nulls = clause.var.values.nulls if clause.var and clause.test != "null" else 0.0
            clause.selectivity = max(1 - clause.selectivity - nulls, 0.0)
            clause.test = "null" if clause.test == "null" else ""
            operator, values = clause.comparison or ("", ())
            opposite = _NEGATIONS.get(operator)
            clause.comparison = ColumnTest(opposite, values) if opposite else None
        return [clause]

    def cost(self, *exprs: Expr) -> float:
        """The cost of evaluating expressions once: a step for each operator above a column."""
        return self.step * sum([_steps(each) or 0 for each in exprs])

    def _value(self, expr: Expr, var: Var) -> Value | None:
        return constant(expr, var.values.type, self.costs.time_zone)

    def _var(self, expr: Expr) -> Var | None:
        """The column that an expression is, or merely relabels as text."""
        if type(expr) is Cast and expr.type in ("text", "varchar"):
            var = self.var_of(expr.arg)
            return var if var and var.values.type in ("text", "varchar") else None
        return self.var_of(expr)

    def _sides(self, left: Expr, right: Expr) -> tuple[Var | None, Expr, float]:
        """The column, the value on its other side, and the cost: `get_restriction_variable`."""
        for one, other in ((left, right), (right, left)):
            if (var := self._var(one)) and not any(map(self.var_of, outer_columns(other))):
                if _is_cast(var, [other]):
                    return None, right, 2 * self.step
                return var, other, self.step
        return None, right, self.step + self.cost(left) + self.cost(right)

    def _equal(self, left: Expr, right: Expr, negated: bool) -> Clause:
        ours, theirs = self._var(left), self._var(right)
        if ours and theirs and ours.base is not theirs.base:
            share, cost = ours.values.join(theirs.values), self.step
            return Clause(1 - share, cost) if negated else Clause(share, cost, pair=(ours, theirs))
        var, other, cost = self._sides(left, right)
        if not var:
            return Clause(1 - UNKNOWN_EQUAL if negated else UNKNOWN_EQUAL, cost)
        value = self._value(other, var)
        share = var.values.equal(value)
        if negated:
            share = max(1 - share - var.values.nulls, 0.0)
            return Clause(share, cost, var, comparison=ColumnTest("<>", (value,)))
        return Clause(share, cost, var, "equal", comparison=ColumnTest("=", (value,)))

    def _compare(self, left: Expr, name: str, right: Expr) -> Clause:
        var, other, cost = self._sides(left, right)
        if not var:
            return Clause(UNKNOWN_RANGE, cost)
        name, value = _MIRRORED[name] if other is left else name, self._value(other, var)
        share = var.values.compare(value, ">" in name, "=" in name)
        test = "above" if ">" in name else "below"
        return Clause(share, cost, var, test, comparison=ColumnTest(name, (value,)))

    def _one_of(self, tested: Expr, items: Sequence[Expr]) -> Clause:
        """An IN list or `= ANY` of an array: `scalararraysel`."""
        var, count = self._var(tested), len(items)
        if not var or _is_cast(var, items):
            before = self.step if var else self.cost(tested, *items)
            return Clause(min(UNKNOWN_EQUAL * count, 1), before + self.step * count / 2)
        comparison = ColumnTest("=", tuple([self._value(item, var) for item in items]))
        share, test = var.values.one_of(comparison.values), "in" if count > 1 else "equal"
        # A long list is hashed; a short one is searched halfway on average.
        cost = self.step * (2 if count >= 9 else max(count / 2, 1))
        return Clause(share, cost, var, test, count, comparison=comparison)

    def _other(self, expr: Expr) -> Clause:
        match expr:
            case Form("in", (tested, *items)):
                return self._one_of(tested, items)
            case Form("is null", (tested,)):
                var = self._var(tested)
                share, test = (var.values.is_null(), "null") if var else (UNKNOWN_EQUAL, "")
                return Clause(share, self.cost(tested), var, test, comparison=ColumnTest("null"))
            case Op("~~" | "~~*" as name, (tested, pattern)):
                return self._like(tested, pattern, fold_case=name == "~~*")
            case Op("=", (tested, array), "any") if self._var(tested):
                listed = array.args if isinstance(array, Form) and array.kind == "array" else ()
                return self._one_of(tested, listed or [Form("unknown")] * _ARRAY_LENGTH)
            case Op(quantifier="any" | "all"):
                return Clause(0.5, self.cost(expr))
            case Sublink("exists" | "any" | "all"):
                return Clause(0.5, self.step)
            case Const("boolean"):
                return Clause(float(expr == TRUE), 0.0)
            case Column() if var := self.var_of(expr):
                true = ColumnTest("=", (self._value(TRUE, var),))
                return Clause(var.values.one_of(true.values), 0.0, var, "equal", comparison=true)
        return Clause(UNKNOWN_RANGE, self.cost(expr))

    def _like(self, tested: Expr, written: Expr, fold_case: bool) -> Clause:
        var, pattern = self._var(tested), constant(written, "text")
        cost = self.step + self.cost(tested)
        if not (var and var.values.type in TEXTS and isinstance(pattern, str)):
            return Clause(UNKNOWN_EQUAL, cost)
        clause = Clause(var.values.like(pattern, fold_case), cost, var)
        clause.comparison = ColumnTest("ilike" if fold_case else "like", (pattern,))
        if (prefix := like_prefix(pattern)) and not fold_case:
            if prefix == pattern:
                clause.test = "equal"
            elif self.costs.bytewise_text:
                clause.test, clause.index_selectivity = "prefix", var.values.starts_with(prefix)
        return clause


def _steps(node: Node) -> int | None:
    """The operators and functions above an expression's columns; None if it is a constant."""
    if type(node) is Column or (type(node) is Call and node.star):
        return 0
    if type(node) is Sublink:
        return _steps(node.tested) if node.tested else None
    if not (below := [n for each in children(node) if (n := _steps(each)) is not None]):
        return None
    match node:
        case Form(kind):
            return sum(below) + (kind not in _FREE)
        case Op() | Cast() | Call(is_aggregate=False):
            return sum(below) + 1
    return sum(below)


def _is_cast(var: Var, values: Sequence[Expr]) -> bool:
    types = (v.kind if type(v) is Const else v.type if type(v) is Cast else "" for v in values)
    return any(forces_cast(var.values.type, each) for each in types)


def _either(arms: list[list[Clause]]) -> Clause:
    share = 1 - math.prod(1 - combined(arm) for arm in arms)
    return Clause(share, sum(clause.cost for arm in arms for clause in arm), arms=arms)

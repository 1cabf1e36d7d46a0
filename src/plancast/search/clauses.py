"""A predicate's syntax to its selectivity and cost."""

import math
from collections.abc import Callable

from sqlglot import exp

from plancast.queries.syntax import conjuncts, disjuncts
from plancast.search.constants import Value, constant
from plancast.search.distribution import UNKNOWN_EQUAL, UNKNOWN_RANGE, like_prefix
from plancast.search.problem import Clause, Comparison, Problem, Var, combined

# Greater? Or equal?
_COMPARISONS: dict[type, tuple[bool, bool]] = {
    exp.GT: (True, False),
    exp.GTE: (True, True),
    exp.LT: (False, False),
    exp.LTE: (False, True),
}
_OPPOSITES: dict[type, type] = {exp.GT: exp.LTE, exp.GTE: exp.LT, exp.LT: exp.GTE, exp.LTE: exp.GT}
_NEGATIONS = {"=": "<>", "null": "not null"}
_FREE = (exp.Connector, exp.AggFunc, exp.Case, exp.If)
_TEXT_TYPES = (exp.DataType.Type.TEXT, exp.DataType.Type.VARCHAR)
_FRACTIONS = {exp.DType.DECIMAL: "numeric", exp.DType.FLOAT: "float4", exp.DType.DOUBLE: "float8"}
_INTEGERS = ("int2", "int4", "int8")


def forces_cast(column: str, other: str) -> bool:
    """Whether comparing two types casts the column, which its index and statistics cannot serve."""
    if other in ("float4", "float8"):
        return column == "numeric" or column in _INTEGERS
    return other == "numeric" and column in _INTEGERS


class ClauseReader:
    def __init__(self, problem: Problem, var_of: Callable[[exp.Expr], Var | None]) -> None:
        self.step = problem.costs.operator
        self.bytewise_text = problem.costs.bytewise_text
        self.time_zone = problem.costs.time_zone
        self.var_of = var_of

    def value(self, node: exp.Expr, var: Var) -> Value | None:
        """A constant as it compares with a column."""
        return constant(node, var.values.type, self.time_zone)

    def read(self, node: exp.Expr, negated: bool = False) -> list[Clause]:
        """One conjunct. BETWEEN gives two clauses."""
        negated ^= bool(node.args.get("negate"))
        kind = type(node)
        if kind is exp.Not:
            return self.read(node.this.unnest(), not negated)
        if kind is exp.EQ or kind is exp.NEQ:
            return [self._equal(node, negated != (kind is exp.NEQ))]
        if kind in _COMPARISONS:
            return [
                self._compare(node.this, _OPPOSITES[kind] if negated else kind, node.expression)
            ]
        if kind is exp.Between:
            low, high = node.args["low"], node.args["high"]
            if negated:
                below = self._compare(node.this, exp.LT, low)
                return [_either([[below], [self._compare(node.this, exp.GT, high)]])]
            return [self._compare(node.this, exp.GTE, low), self._compare(node.this, exp.LTE, high)]
        if kind is exp.And or kind is exp.Or:
            parts = conjuncts(node) if kind is exp.And else disjuncts(node)
            arms = [self.read(part, negated) for part in parts]
            if (kind is exp.Or) != negated:
                return [_either(arms)]
            return [clause for arm in arms for clause in arm]
        clause = self._other(node)
        if negated:
            nulls = clause.var.values.nulls if clause.var and clause.test != "null" else 0.0
            clause.selectivity = max(1 - clause.selectivity - nulls, 0.0)
            clause.test = "null" if clause.test == "null" else ""
            operator, values = clause.comparison or ("", ())
            opposite = _NEGATIONS.get(operator)
            clause.comparison = Comparison(opposite, values) if opposite else None
        return [clause]

    def cost(self, node: exp.Expr) -> float:
        """Evaluating an expression once: a step for each operator that touches a column."""
        if isinstance(node, exp.Column | exp.Literal | exp.Star | exp.Query):
            return 0.0
        above: dict[int, exp.Expr] = {}
        for leaf in node.walk(prune=lambda part: isinstance(part, exp.Query)):
            part = leaf.parent if isinstance(leaf, exp.Column | exp.Star) else None
            while part and part is not node.parent and id(part) not in above:
                above[id(part)], part = part, part.parent
        operators = (part for part in above.values() if isinstance(part, exp.Binary | exp.Func))
        return self.step * sum(not isinstance(part, _FREE) for part in operators)

    def var(self, node: exp.Expr) -> Var | None:
        if type(node) is exp.Cast and node.to.this in _TEXT_TYPES:
            var = self.var_of(node.this)
            return var if var and var.values.type in ("text", "varchar") else None
        return self.var_of(node)

    def is_fixed(self, node: exp.Expr) -> bool:
        """Whether it has one value for all rows of this level."""
        if type(node) is exp.Literal:
            return True
        if isinstance(node, exp.Any | exp.All):
            return False
        return not any(map(self.var_of, node.find_all(exp.Column)))

    def _sides(self, left: exp.Expr, right: exp.Expr) -> tuple[Var | None, exp.Expr, float]:
        """The column and the value that it is compared with, and the cost of comparing."""
        for one, other in ((left, right), (right, left)):
            if (var := self.var(one)) and self.is_fixed(other):
                if _is_cast(var, [other]):
                    return None, right, 2 * self.step
                return var, other, self.step
        return None, right, self.step + self.cost(left) + self.cost(right)

    def _equal(self, node: exp.Expr, negated: bool) -> Clause:
        var, other, cost = self._sides(node.this, node.expression)
        if var:
            value = self.value(other, var)
            share = var.values.equal(value)
            if negated:
                share = max(1 - share - var.values.nulls, 0.0)
                return Clause(share, cost, var, comparison=Comparison("<>", (value,)))
            return Clause(share, cost, var, "equal", comparison=Comparison("=", (value,)))
        left, right = self.var(node.this), self.var(node.expression)
        if left and right and left.base is not right.base:
            share = left.values.join(right.values)
            return Clause(1 - share, cost) if negated else Clause(share, cost, pair=(left, right))
        if isinstance(other, exp.Any | exp.All):
            if left and not negated and not other.find(exp.Query):
                array = other.this.unnest()
                return self._one_of(left, array.expressions or [other] * 10)
            return Clause(0.5, cost)
        return Clause(1 - UNKNOWN_EQUAL if negated else UNKNOWN_EQUAL, cost)

    def _compare(self, left: exp.Expr, kind: type, right: exp.Expr) -> Clause:
        var, other, cost = self._sides(left, right)
        if not var:
            return Clause(0.5 if isinstance(right, exp.Any | exp.All) else UNKNOWN_RANGE, cost)
        greater, or_equal = _COMPARISONS[kind]
        greater ^= other is left
        value = self.value(other, var)
        share = var.values.compare(value, greater, or_equal)
        comparison = Comparison((">" if greater else "<") + "=" * or_equal, (value,))
        return Clause(share, cost, var, "above" if greater else "below", comparison=comparison)

    def _one_of(self, var: Var, items: list[exp.Expr]) -> Clause:
        if _is_cast(var, items):
            return Clause(min(UNKNOWN_EQUAL * len(items), 1), self.step * (1 + len(items) / 2))
        comparison = Comparison("=", tuple([self.value(item, var) for item in items]))
        share, test = var.values.one_of(comparison.values), "in" if len(items) > 1 else "equal"
        # A long list is hashed; a short one is searched halfway on average.
        cost = self.step * (2 if len(items) >= 9 else max(len(items) / 2, 1))
        return Clause(share, cost, var, test, len(items), comparison=comparison)

    def _other(self, node: exp.Expr) -> Clause:
        if isinstance(node, exp.Boolean):
            return Clause(float(node.this), 0.0)
        if var := self.var_of(node):
            true = Comparison("=", (self.value(exp.true(), var),))
            return Clause(var.values.one_of(true.values), 0.0, var, "equal", comparison=true)
        var = self.var(node.this) if isinstance(node.this, exp.Expr) else None
        if isinstance(node, exp.In) and node.expressions:
            if var:
                return self._one_of(var, node.expressions)
            count = len(node.expressions)
            return Clause(min(UNKNOWN_EQUAL * count, 1), self.cost(node) + self.step * count / 2)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            share = var.values.is_null() if var else UNKNOWN_EQUAL
            test = "null" if var else ""
            return Clause(share, self.cost(node.this), var, test, comparison=Comparison("null"))
        if isinstance(node, exp.Like | exp.ILike):
            return self._like(node, var)
        if isinstance(node, exp.In | exp.Exists):
            return Clause(0.5, self.step)
        return Clause(UNKNOWN_RANGE, self.cost(node))

    def _like(self, node: exp.Expr, var: Var | None) -> Clause:
        pattern, cost = constant(node.expression, "text"), self.step + self.cost(node.this)
        if not (
            var and var.values.type in ("text", "varchar", "bpchar") and isinstance(pattern, str)
        ):
            return Clause(UNKNOWN_EQUAL, cost)
        fold_case = isinstance(node, exp.ILike)
        clause = Clause(var.values.like(pattern, fold_case), cost, var)
        clause.comparison = Comparison(node.key, (pattern,))
        if (prefix := like_prefix(pattern)) and not fold_case:
            if prefix == pattern:
                clause.test = "equal"
            elif self.bytewise_text:
                clause.test, clause.index_selectivity = "prefix", var.values.starts_with(prefix)
        return clause


def _is_cast(var: Var, values: list[exp.Expr]) -> bool:
    for value in values:
        while isinstance(value, exp.Paren | exp.Neg):
            value = value.this
        if type(value) is exp.Literal:
            written = "" if value.is_string or value.this.isdigit() else "numeric"
        else:
            written = _FRACTIONS.get(value.to.this, "") if isinstance(value, exp.Cast) else ""
        if written and forces_cast(var.values.type, written):
            return True
    return False


def _either(arms: list[list[Clause]]) -> Clause:
    share = 1 - math.prod(1 - combined(arm) for arm in arms)
    return Clause(share, sum(clause.cost for arm in arms for clause in arm), arms=arms)

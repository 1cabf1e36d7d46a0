"""All that is proved of one query, each fact worked out when it is first asked for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations

from plancast.sql import derivation
from plancast.sql.dependencies import Properties
from plancast.sql.derivation import Clause
from plancast.sql.failures import Failures
from plancast.sql.lookalikes import Lookalikes
from plancast.sql.nulls import Nulled, is_never
from plancast.sql.query import Query, declared
from plancast.sql.signatures import UNTYPED
from plancast.sql.tree import (
    Block,
    Call,
    Cast,
    Column,
    CteRef,
    Expr,
    Form,
    FromItem,
    FunctionScan,
    Node,
    Op,
    Param,
    Scan,
    SetOp,
    Sublink,
)
from plancast.sql.type_names import EXACT_NUMBERS, FLOATS
from plancast.sql.types import Types
from plancast.sql.walk import equality_of, walk

# One value of a type on the right equals at most one of a type on the left. Two bigints may equal
# one float, and two timestamps one timestamptz as the clocks go forward.
_PINNED_BY = {
    **dict.fromkeys(EXACT_NUMBERS, EXACT_NUMBERS),
    **dict.fromkeys(FLOATS, (*EXACT_NUMBERS, *FLOATS)),
    **dict.fromkeys(("text", "varchar"), ("text", "varchar")),
    "timestamp": ("date",),
    "timestamptz": ("date", "timestamp"),
}


class Facts(Types):
    """What cannot be proved is None, False or empty, and what cannot be ruled out is true."""

    def __init__(self, query: Query) -> None:
        super().__init__(query.catalog)
        self.query = query
        self.lookalikes = Lookalikes(query, self)
        self._failures = Failures(query, self, self.lookalikes)
        self._transitive: dict[object, bool] = {}
        self.of, self.before = cache(self._of), cache(self._before)
        for own, relation in query.relations.items():
            if isinstance(relation, FunctionScan):
                if isinstance(relation.call, Call):
                    self.sources[own] = relation.columns, relation.call
            elif isinstance(relation, CteRef) and relation.is_worktable:
                whole = query.ctes[relation.cte].query  # Its first branch decides the types.
                if isinstance(whole, SetOp):
                    self.sources[own] = relation.columns, whole.left
            elif not isinstance(relation, Scan) and (source := query.source(relation)):
                self.sources[own] = relation.columns, source

    def _of(self, node: FromItem | Block) -> Properties:
        derive = derivation.of_block if isinstance(node, Block) else derivation.of_item
        return derive(self, node)  # type: ignore[arg-type]

    def _before(self, block: Block, clause: Clause) -> Properties:
        return derivation.before(self, block, clause)

    def behind(self, column: Column) -> Sequence[Expr]:
        if column.range not in self.sources and column.range not in self.query.relations:
            for block in self.query.blocks():  # It is a set operation's.
                self.columns(block)
        return super().behind(column)

    def pins(self, condition: Expr) -> Iterator[tuple[Column, Expr]]:
        """Each column that an equality leaves one value, with the expression that gives it."""
        if not isinstance(condition, Op) or condition.name != "=" or condition.quantifier:
            return
        for each in filter(self.is_built_in, self.operations(condition)):
            for column, value in permutations(each.args, 2):
                own = self.type_of(column)
                is_exact = own and self.type_of(value) in (own, UNTYPED, *_PINNED_BY.get(own, ()))
                if isinstance(value, Param) and own in ("date", "timestamp"):
                    continue  # A driver may send a timestamptz for it.
                is_steady = isinstance(value, Column) or not self.is_volatile(value)
                is_bytewise = not any(map(self.lookalikes.ignores_bytes, each.args))
                if isinstance(column, Column) and is_exact and is_steady and is_bytewise:
                    yield column, value

    def is_transitive(self, condition: Expr) -> bool:
        """Whether it equates two columns, of which either may stand for the other in a third."""
        if not (pair := equality_of(condition)) or pair[0] == pair[1]:
            return False
        left, right = (declared(self.query.origin(each)) for each in pair)
        # A wide join has dozens of equalities, over a few types.
        kinds = tuple((c.type, c.collation, c.virtual) for c in (left, right) if c and c.statistics)
        if (key := kinds if len(kinds) == 2 else condition) not in self._transitive:
            is_alike = (left and left.collation) == (right and right.collation)
            is_alike &= bool(left) or not any(map(self.lookalikes.has_own_collation, pair))
            self._transitive[key] = (
                is_alike and not self.can_fail(condition) and len(set(self.pins(condition))) == 2
            )
        return self._transitive[key]

    def rejects_nulls(self, expr: Expr, columns: Nulled) -> bool:
        """Whether a condition is never true while all of some columns, or ranges, are null."""
        return is_never(True, self, expr, columns)

    def equal_values_are_alike(self, expr: Expr) -> bool:
        return self.lookalikes.are_absent(expr)

    def equal_values_are_identical(self, expr: Expr) -> bool:
        """Whether equal values are the same in their bytes, whatever a query does with them."""
        lookalikes = self.lookalikes
        return lookalikes.are_absent_from(self.type_of(expr)) and not lookalikes.ignores_bytes(expr)

    def can_fail(self, node: Node, into_blocks: bool = True) -> str | None:
        """The first part that may raise an error for some rows and not for others, in words."""
        return next(self.failures(node, into_blocks), None)

    def failures(self, node: Node, into_blocks: bool = True) -> Iterator[str]:
        """Each part that may raise an error for some rows and not for others, in words."""
        guarded = Counter[int]()  # A rule may have put one node in several places.
        for each in walk(node, into_blocks):
            if isinstance(each, Form) and each.kind in ("case", "case of"):
                guarded |= Counter(map(id, self._failures.guarded(each)))
            if guarded[id(each)]:
                guarded[id(each)] -= 1
                continue
            if isinstance(each, Sublink) and each.kind == "scalar":
                rows = self.of(each.query)
                if rows.max_rows not in (0, 1) and rows.outer_columns:
                    yield "a subquery that may return several rows"
            if part := self._failures.of(each):
                yield part

    def is_volatile(self, node: Node) -> bool:
        """Whether any part may be volatile, as a function that is not in the catalog may."""
        return any(map(self.runs_volatile, walk(node)))

    def runs_volatile(self, node: Node) -> bool:
        """Whether the node itself may be volatile, whatever its operands are."""
        if isinstance(node, Call):
            routines = self.routines(node)
            return not routines or any(each.volatility == "v" for each in routines)
        is_open = self.resolver.has_own_operators and isinstance(node, Op | Form | Cast | Sublink)
        return is_open and any(each.volatility == "v" for each in self.routines(node))  # type: ignore[arg-type]

    def returns_set(self, call: Call) -> bool:
        signatures = self.signatures(call)
        return not signatures or any(each.returns_set for each in signatures)

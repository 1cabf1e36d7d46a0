"""All that is proved of one query, each fact worked out when it is first asked for."""

from functools import cache

from plancast.sql import derivation
from plancast.sql.dependencies import Properties
from plancast.sql.derivation import Clause
from plancast.sql.failures import Failures
from plancast.sql.lookalikes import Lookalikes
from plancast.sql.nulls import Nulled, is_never
from plancast.sql.query import Query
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
    Opaque,
    Scan,
    SetOp,
    Sublink,
)
from plancast.sql.types import Types
from plancast.sql.walk import walk

__all__ = ["Facts", "Properties"]


class Facts(Types):
    """What cannot be proved is None, False or empty, and what cannot be ruled out is true."""

    def __init__(self, query: Query) -> None:
        super().__init__(query.catalog)
        self.query = query
        self.lookalikes = Lookalikes(query, self)
        self._failures = Failures(query, self, self.lookalikes)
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

    def rejects_nulls(self, expr: Expr, columns: Nulled) -> bool:
        """Whether a condition is never true while all of some columns, or ranges, are null."""
        return is_never(True, self, expr, columns)

    def equal_values_are_alike(self, expr: Expr) -> bool:
        return self.lookalikes.are_absent(expr)

    def can_fail(self, node: Node, into_blocks: bool = True) -> str | None:
        """The first part that may raise an error for some rows and not for others, in words."""
        for each in walk(node, into_blocks):
            if isinstance(each, Sublink) and each.kind == "scalar":
                rows = self.of(each.query)
                if rows.max_rows not in (0, 1) and rows.outer_columns:
                    return "a subquery that may return several rows"
            if part := self._failures.of(each):
                return part
        return None

    def is_volatile(self, node: Node) -> bool:
        """Whether any part may be volatile, as a function that is not in the catalog may."""
        return any(map(self.runs_volatile, walk(node)))

    def runs_volatile(self, node: Node) -> bool:
        """Whether the node itself may be volatile, whatever its operands are."""
        if not isinstance(node, Call | Op | Form | Cast | Sublink):
            return any(map(self.runs_volatile, self.calls_in_disguise(node)))
        routines = self.routines(node)
        return any(e.volatility == "v" for e in routines) if routines else isinstance(node, Call)

    def calls_in_disguise(self, node: Node) -> list[Call]:
        """The calls that a node may be, since `(x).f` is a way to write `f(x)`."""
        if isinstance(node, Opaque) and node.kind == "field":
            names = [
                each.partition("[")[0].strip('"') for each in "".join(node.texts).split(".")[1:]
            ]
            if self.resolver.category(self.type_of(node.args[0])) and not node.texts[1].startswith(
                "["
            ):
                return [Call(names[0], node.args[:1])]  # It has no fields.
        elif isinstance(node, Column) and not node.range.table:
            relation = self.query.relations.get(node.range)
            names = [node.name] if relation and node.name not in relation.columns else []
        else:
            return []
        unknown = Opaque("row", ("",))
        return [Call(name, (unknown,)) for name in names if name in self.resolver.functions]

    def returns_set(self, call: Call) -> bool:
        signatures = self.signatures(call)
        return not signatures or any(each.returns_set for each in signatures)

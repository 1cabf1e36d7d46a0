"""Nest a query's joins as a plan groups them, by moving pieces of its own text.

Inner joins become CROSS JOINs whose conditions stand in WHERE, from where the planner applies each
as early as it can. A LEFT JOIN keeps its condition, and moves to any place that has the tables
which that condition reads. RIGHT and FULL joins move as a whole.
"""

from dataclasses import dataclass

from sqlglot import exp

from plancast.advice.from_clause import (
    POSITIONAL,
    CannotPin,
    FromClause,
    Layout,
    Span,
    has_aliased_join,
    spelled,
)
from plancast.advice.grouping import Joins, Masks
from plancast.queries.aliases import Edit, edited, inside_views
from plancast.queries.graph import (
    Block,
    ColumnRef,
    FromItem,
    JoinedTables,
    Relation,
    relations_of,
)
from plancast.queries.names import name_of, quoted
from plancast.queries.scope import star_columns


@dataclass(eq=False, slots=True)
class _Part:
    """Some of a FROM clause, joined."""

    mask: int
    item: FromItem | None = None
    sides: "tuple[_Part, _Part] | None" = None
    left_join: JoinedTables | None = None  # set while it waits to be that join's right side
    needs: int = 0  # the relations that that join's condition reads


def nest_joins(masks: Masks, joins: Joins, exact: bool) -> str:
    """Unless `exact`, what the text cannot express is approximated, or left as it is written."""
    graph = masks.graph
    layout = Layout(graph.tokens)
    hidden = inside_views(graph.relations)
    edits: list[Edit] = []
    # Inner blocks first, so that their new text moves with the piece that holds it.
    for block in reversed(list(graph.root.walk())):
        if len(block.relations) > 1 and block not in hidden:
            try:
                edits = _Rewrite(masks, block, edits).run(layout, joins, exact)
            except CannotPin:
                if exact:
                    raise
    return edited(graph.text, edits)


class _Rewrite:
    def __init__(self, masks: Masks, block: Block, edits: list[Edit]) -> None:
        self.graph, self.masks, self.block = masks.graph, masks, block
        self.edits = list(edits)
        self.parts: list[_Part] = []
        self.inner_joins: list[JoinedTables] = []
        self.moved: list[Span] = []
        self.is_exact = True

    def run(self, layout: Layout, joins: Joins, exact: bool) -> list[Edit]:
        for item in self.block.from_items:
            self._take_apart(item)
        tree = self._tree(joins)
        if exact and not self.is_exact:
            raise CannotPin("the plan mixes a subquery's or an outer join's tables with the others")
        if len(self.parts) < 3:
            return self.edits
        self._check_movable()
        self.clause = clause = FromClause(layout, self.block)
        if any(clause.span[0] <= at < clause.span[1] for at in layout.repeated_parameters()):
            raise CannotPin("a placeholder that is used twice could change its type")
        self._qualify_columns()
        self._expand_stars()
        text = self._render(tree)
        conditions = [part for join in self.inner_joins for part in self._conditions(join)]
        start, stop = clause.span
        if conditions:
            if where := clause.where:
                conditions.append(self._operand(where, self.block.node.args["where"].this))
                stop = where[1]
            text += "\nWHERE " + "\n  AND ".join(conditions)
        find = self.graph.sql.find
        bound = [span for span in self.moved if max(find(POSITIONAL, *span), find("?", *span)) >= 0]
        if bound != sorted(bound):
            raise CannotPin("its placeholders would change places; name them, as in %(name)s")
        return [edit for edit in self.edits if not start <= edit[0] < stop] + [(start, stop, text)]

    def _take_apart(self, item: FromItem) -> None:
        if isinstance(item, Relation) or item.kind in ("right", "full"):
            self.parts.append(_Part(self.masks.under(item), item))
            return
        self._take_apart(item.left)
        if item.kind == "inner":
            self._take_apart(item.right)
            self.inner_joins.append(item)
            return
        mask = self.masks.under(item.right)
        read = {ref.relation for ref in _read_by(item) if ref.relation.block is self.block}
        needs = sum(self.masks.bit[relation] for relation in read) & ~mask
        self.parts.append(_Part(mask, item.right, left_join=item, needs=needs))

    def _tree(self, joins: Joins) -> _Part:
        parts, own = list(self.parts), 0
        for part in parts:
            own |= part.mask
        for outer, inner in joins:
            if not (outer & own and inner & own):
                continue
            both = outer | inner
            touched = [part for part in parts if part.mask & both]
            if len(touched) == 1:
                continue
            touched.sort(key=lambda part: not part.mask & outer)
            rest = _combined(touched)
            whole = not any(part.mask & outer and part.mask & inner for part in touched)
            self.is_exact &= len(touched) == 2 and len(rest) == 1 and whole and not both & ~own
            parts = [part for part in parts if not part.mask & both] + rest
        # Whatever the plan does without, such as a needless left join, comes last.
        (tree,) = _combined(sorted(parts, key=lambda part: part.sides is None))
        return tree

    def _check_movable(self) -> None:
        block = self.block
        if len({relation.written_alias for relation in block.relations}) < len(block.relations):
            raise CannotPin("two tables share a name; give them aliases")
        for relation in block.relations:
            node = relation.node
            if isinstance(node, exp.Lateral) or (relation.opaque and node.find(exp.Column)):
                raise CannotPin("a LATERAL entry ties the order of FROM")
            if has_aliased_join(relation):
                raise CannotPin("a join in parentheses has an alias")
        for join in block.joins:
            for term in join.predicates if join.using else ():
                types = {ref.origin.column and ref.origin.column.type for ref in term.columns}
                if join.kind == "full" or len(types) > 1 or None in types:
                    raise CannotPin("USING merges two columns into a new one; write it with ON")

    def _qualify_columns(self) -> None:
        """Keep each name's meaning where a condition moves, or where USING no longer merges."""
        block = self.block
        if not block.joins:
            return
        names = {relation.written_alias for relation in block.relations}
        for join in block.joins:
            on = join.node.args.get("on")
            if on is None:
                continue
            for ref in _read_by(join):
                if ref.relation.block is not block:
                    if ref.relation.written_alias in names:
                        raise CannotPin("a subquery reuses an alias of its outer query; rename one")
                elif len(block.from_items) > 1 and ref.relation not in relations_of(join):
                    raise CannotPin("an ON condition reads a table outside its join")
            self._qualify(on, None)
        if merged := {name for join in block.joins for name in join.using}:
            self._qualify(block.node, merged)

    def _qualify(self, node: exp.Expr, only: set[str] | None) -> None:
        block = self.block
        for column in node.find_all(exp.Column):
            if column.args.get("table") or not (ref := self.graph.column(column)):
                continue
            name, relation = name_of(column.this), ref.relation
            if only is not None and (name not in only or relation.block is not block):
                continue
            if relation.block is not block and ref not in block.outer_columns:
                continue
            rivals = (each for each in block.relations if each is not relation)
            if any(name in each.columns or each.opaque for each in rivals):
                alias, start = relation.written_alias, column.this.meta["start"]
                is_deeper = column.parent_select is not block.node
                namesakes = [each for each in self.graph.relations if each.written_alias == alias]
                is_moved = any(a <= start < b for a, b, _ in self.edits)
                if ref.name == "*" or is_moved or (is_deeper and len(namesakes) > 1):
                    raise CannotPin(f'"{name}" would become ambiguous; qualify it')
                self.edits.append((start, start, f"{quoted(alias)}."))

    def _expand_stars(self) -> None:
        """`*` follows the order of FROM."""
        block = self.block
        for star in block.node.expressions:
            if type(star) is not exp.Star:
                continue
            if not any(join.using for join in block.joins):
                columns = [f"{quoted(each.written_alias)}.*" for each in block.relations]
            elif any(each.opaque or "\0" in "".join(each.columns) for each in block.relations):
                raise CannotPin("the columns of * are not known; list them")
            else:
                named = [each for item in block.from_items for each in star_columns(item)]
                columns = [spelled(ref) for _, ref in named]
            self.edits.append((star.meta["start"], star.meta["end"] + 1, ", ".join(columns)))

    def _render(self, part: _Part) -> str:
        if part.item:
            return self._as_written(part.item)
        assert part.sides
        left, right = part.sides
        first, second = self._render(left), self._render(right)
        second = f"({second})" if right.sides else second
        if right.left_join:
            return f"{first}\n  LEFT JOIN {second} ON {self._on(right.left_join)}"
        return f"{first}\n  CROSS JOIN {second}"

    def _as_written(self, item: FromItem) -> str:
        if isinstance(item, Relation):
            return self._text(self.clause.relations[item])
        left, right = self._as_written(item.left), self._as_written(item.right)
        return f"({left} {item.kind.upper()} JOIN {right} ON {self._on(item)})"

    def _on(self, join: JoinedTables) -> str:
        return " AND ".join(self._conditions(join)) or "true"

    def _conditions(self, join: JoinedTables) -> list[str]:
        if span := self.clause.conditions.get(join):
            return [self._operand(span, join.node.args["on"])]
        return [" = ".join(map(spelled, term.columns)) for term in join.predicates]

    def _operand(self, span: Span, node: exp.Expr) -> str:
        text = self._text(span)
        return f"({text})" if isinstance(node, exp.Or) else text

    def _text(self, span: Span) -> str:
        start, stop = span
        self.moved.append(span)
        text = self.graph.sql[start:stop]
        inside = [(a - start, b - start, new) for a, b, new in self.edits if start <= a < stop]
        return edited(text, inside) if inside else text


def _combined(parts: list[_Part]) -> list[_Part]:
    """Join parts from left to right. The right sides of left joins that must wait are kept."""
    tree = next((part for part in parts if not part.left_join), None)
    if tree is None:
        return parts
    waiting = [part for part in parts if part is not tree]
    while ready := next((part for part in waiting if not part.needs & ~tree.mask), None):
        waiting.remove(ready)
        tree = _Part(tree.mask | ready.mask, sides=(tree, ready))
    return [tree, *waiting]


def _read_by(join: JoinedTables) -> list[ColumnRef]:
    read = [ref for term in join.predicates for ref in term.columns]
    inner = [block for term in join.predicates for block in term.subqueries]
    return read + [ref for block in inner for ref in block.outer_columns]

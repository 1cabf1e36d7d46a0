"""A whole statement: its tree, and look-ups from a range or a column to what it stands for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import count

from plancast.sql import catalog as schema
from plancast.sql.names import NAME_BYTES, clipped
from plancast.sql.tree import (
    Block,
    Call,
    Column,
    Const,
    Cte,
    CteRef,
    Expr,
    FunctionScan,
    Node,
    Param,
    Range,
    Relation,
    Scan,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import blocks_in, children, parts_in, terms_of


class Query:
    def __init__(
        self,
        root: Block,
        catalog: schema.Catalog,
        spellings: tuple[str, ...] = (),
        doubt: str | None = None,
        sql: str | None = None,
    ) -> None:
        self.root, self.catalog = root, catalog
        self.sql = sql  # as it was written; None once it is rewritten
        self.spellings = spellings  # of the placeholders, unless those are $n
        self.doubt = doubt  # why the tree may not mean what the text did, so that no rule may run
        self.relations: dict[Range, Relation] = {}  # inner ones first, and else in the text's order
        self.ctes: dict[Range, Cte] = {}
        self.select_of: dict[Range, Select] = {}  # whose FROM holds a relation
        self.used: dict[Range, set[str]] = defaultdict(set)  # the columns that are read
        self.hidden: set[Range] = set()  # the relations inside views
        self.has_placeholders = False
        self._note(root, None, False)

    def with_root(self, root: Block) -> "Query":
        return Query(root, self.catalog, self.spellings, self.doubt)

    def blocks(self, top: Block | None = None) -> Iterator[Block]:
        """Every block, each before those inside it."""
        pending = [self.root if top is None else top]
        while pending:
            yield (block := pending.pop())
            pending += blocks_in(block)[::-1]

    def source(self, relation: Relation) -> Block | None:
        """What a subquery, view or CTE stands for."""
        if isinstance(relation, CteRef):
            return None if relation.is_worktable else self.ctes[relation.cte].query
        return relation.query if isinstance(relation, Subquery) else None

    def expression(self, column: Column) -> Expr | None:
        """The select-list entry behind a column of a subquery, view or CTE."""
        relation = self.relations.get(column.range)
        if isinstance(relation, Subquery | CteRef) and column.name in relation.columns:
            source, position = self.source(relation), relation.columns.index(column.name)
            if isinstance(source, Select) and position < len(source.outputs):
                return source.outputs[position].expr
        return None

    def origin(self, column: Column) -> Column:
        """The column that this one merely passes on, through any number of subqueries."""
        while isinstance(inner := self.expression(column), Column):
            column = inner
        return column

    @cached_property
    def references(self) -> Counter[Range]:
        """How often each CTE is read."""
        return Counter(each.cte for each in self.relations.values() if isinstance(each, CteRef))

    @cached_property
    def repeats_subquery(self) -> bool:
        """Whether a key of GROUP BY or DISTINCT holds a subquery that is spelled again.

        PostgreSQL takes the two for one only while they are alike, down to their aliases.
        """
        for select in (each for each in self.blocks() if isinstance(each, Select)):
            terms = terms_of(select)
            if len(every := parts_in(Sublink, *terms)) < 2:
                continue
            sorts = [c.order for c in parts_in(Call, *terms) if c.distinct]
            sorts += [select.order] * (select.distinct is not None)
            keys = parts_in(Sublink, *select.group, *(k.expr for own in sorts for k in own))
            # A range is shown by its name alone.
            if any(key != each and repr(key) == repr(each) for key in keys for each in every):
                return True
        return False

    @cached_property
    def aliases(self) -> dict[Range, str]:
        """A name for each relation that no other has, as the printer gives it.

        EXPLAIN numbers repeated aliases in an order that depends on the plan. With none repeated, a
        plan's nodes can be told apart.
        """
        aliases = {each: each.name for each in self.relations}
        taken, seen = set(aliases.values()), set()
        for each in sorted(aliases, key=self._claim) if len(taken) < len(aliases) else ():
            # A function's alias also names its column.
            if each.name in seen and not isinstance(self.relations[each], FunctionScan):
                # EXPLAIN gives the plain numbers to the partitions.
                stem = clipped(each.name, NAME_BYTES - 10) + ("_p" if has_parts(each) else "_")
                aliases[each] = next(name for n in count(1) if (name := f"{stem}{n}") not in taken)
                taken.add(aliases[each])
            seen.add(each.name)
        return aliases

    def _claim(self, each: Range) -> int:
        """Inside a view no alias can be changed, and partitions are known by theirs alone."""
        if each in self.hidden:
            return -2 if has_parts(each) else 1
        return -isinstance(self.relations[each], FunctionScan)

    def _note(self, node: Node, select: Select | None, in_view: bool) -> None:
        kind = type(node)
        inner = node if isinstance(node, Select) else select
        is_view = isinstance(node, Subquery) and node.range.table is not None
        for each in children(node):
            if type(each) is Column:
                self.used[each.range].add(each.name)
            elif type(each) is not Const:
                self._note(each, inner, in_view or is_view)
        if kind is Param:
            self.has_placeholders = True
        elif kind is Cte:
            self.ctes[node.range] = node  # type: ignore[attr-defined,assignment]
        elif select is not None and isinstance(node, (Scan, Subquery, CteRef, FunctionScan)):
            self.relations[node.range], self.select_of[node.range] = node, select
            if in_view:
                self.hidden.add(node.range)


def declared(column: Column) -> schema.Attribute | None:
    """The catalog's entry for a column of a table or a view."""
    return column.range.table.column.get(column.name) if column.range.table else None


def has_parts(of: Range) -> bool:
    return bool(of.table and of.table.children)

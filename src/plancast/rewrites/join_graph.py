"""A SELECT's joins taken apart, so that they can be nested in any order."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from plancast.plans.join_tree import Joins, Ranges, ranges_under
from plancast.rewrites.rewrite import CannotRewrite
from plancast.sql.properties import Facts
from plancast.sql.tree import (
    TRUE,
    Column,
    Expr,
    Form,
    FromItem,
    Join,
    Node,
    Op,
    Param,
    Range,
    Scan,
    Select,
    Sublink,
    Subquery,
)
from plancast.sql.walk import columns_of, equality_of, outer_columns, relations_of, walk

_NO_COLUMNS = Select()


class JoinGraph:
    """The parts of one SELECT's FROM, and the conditions between them.

    A part is known by all the relations under it, since those are what the joins of a plan name.
    """

    def __init__(self, select: Select, facts: Facts) -> None:
        self.select, self.query = select, facts.query
        self.own = frozenset(each.range for each in relations_of(*select.from_items))
        self.entries: dict[Ranges, FromItem] = {}
        self.semi_joins: dict[Ranges, Expr] = {}  # IN, EXISTS and NOT EXISTS
        self.needs: dict[Ranges, Ranges] = {}  # for each part that must wait for other relations
        self.written: Joins = []  # the order of FROM
        self._left_joins: dict[Ranges, Join] = {}  # by their right sides
        self._conjuncts: list[Expr] = []
        sides = list(filter(None, map(self._take_apart, select.from_items)))
        self.written += [(sides[0].union(*sides[:i]), sides[i]) for i in range(1, len(sides))]
        equalities = []
        self.conditions: list[tuple[Expr, Ranges]] = []  # the others, with the relations they read
        for each in [*self._conjuncts, *select.where]:
            pair = equality_of(each)
            if pair and {pair[0].range, pair[1].range} <= self.own and facts.is_transitive(each):
                equalities.append(each)
                continue
            self.conditions.append((each, reads := self.reads(each)))
            sublink = _semi_join(each) if reads else None
            if sublink and (ranges := ranges_under(sublink.query, self.query)):
                self.semi_joins[ranges], self.needs[ranges] = each, reads
        self.classes = equal_columns(equalities)
        self._class_ranges = [frozenset(c.range for c in members) for members in self.classes]
        self.parts = [*self.entries, *self.semi_joins]

    def reads(self, node: Node) -> Ranges:
        return self.own.intersection([each.range for each in outer_columns(node)])

    def completed(self, joins: Joins) -> tuple[Joins, bool]:
        """A whole tree as near to `joins` as can be, and whether it is just what they say.

        It holds only the IN and EXISTS subqueries that `joins` bring together with this FROM.
        """
        tables = frozenset[Range]().union(*self.entries)
        joined = tables.union(*(a | b for a, b in joins if tables & (a | b)))
        groups = [each for each in self.parts if each & joined]
        every, is_exact = tables.union(*groups), True
        tree: Joins = []
        for outer, inner in joins:
            both = outer | inner
            touched = [each for each in groups if not each.isdisjoint(both)]
            if len(touched) > 1:
                touched.sort(key=outer.isdisjoint)
                rest = self._combined(touched, tree)
                is_whole = not any(each & outer and each & inner for each in touched)
                is_exact &= len(touched) == 2 and len(rest) == 1 and is_whole and both <= every
                groups = [each for each in groups if each not in touched] + rest
            elif outer & every and inner & every:  # An earlier join took in a whole part.
                is_exact &= any(both <= each for each in self.parts)
        # Whatever the plan does without, such as a needless left join, comes last.
        self._combined(sorted(groups, key=self.parts.__contains__), tree)
        return tree, is_exact

    def with_subqueries(self, joins: Joins) -> Joins:
        """A completed tree that also has the IN and EXISTS subqueries that `joins` leave out."""
        return self.completed([*joins, (self.own, self.own.union(*self.parts))])[0]

    def nested(self, tree: Joins) -> Select:
        """The SELECT with its FROM nested as a completed tree. Raises CannotRewrite."""
        if any(c.is_guess for each in self.select.from_items for c in columns_of(each)):
            raise CannotRewrite("a name in FROM may be a column of a function; qualify it")
        made, where = dict(self.entries), dict(self.conditions)
        movable = {c: r for c, r in where.items() if len(r) > 1 and _can_move(c)}
        for _, right in tree:
            movable.pop(self.semi_joins.get(right, TRUE), None)
        late: list[Expr] = [
            Op("=", pair)
            for members, ranges in zip(self.classes, self._class_ranges, strict=True)
            if len(ranges) < len(members) or len(self.entries) < len(self.own)
            for entry in self.entries
            for pair in pairwise([each for each in members if each.range in entry])
        ]
        for left, right in tree:
            both, due = left | right, []
            if right in self._left_joins:
                made[both] = Join("left", made[left], made[right], self._left_joins[right].on)
                late += self._equalities_between(left, right)
            elif right not in self.semi_joins:
                due = [each for each, reads in movable.items() if each in where and reads <= both]
                on = (*self._equalities_between(left, right), *due)
                made[both] = Join("inner", made[left], made[right], on)
            elif right is tree[-1][1]:  # WHERE comes after every join.
                made[both] = made[left]
            else:
                made[both] = _filtered(made[left], *(due := [self.semi_joins[right]]))
            for each in due:
                del where[each]
        return replace(self.select, from_items=(made[both],), where=(*where, *late))

    def products(self, tree: Joins) -> int:
        """How many joins of a tree have no condition."""
        return sum(not any(a & link and b & link for link in self._links) for a, b in tree)

    @cached_property
    def _links(self) -> list[Ranges]:
        links = self._class_ranges + [part | needs for part, needs in self.needs.items()]
        return links + [reads for _, reads in self.conditions if len(reads) > 1]

    def _take_apart(self, item: FromItem, left_join: Join | None = None) -> Ranges:
        if isinstance(item, Join) and item.kind in ("inner", "left") and not left_join:
            left = self._take_apart(item.left)
            right = self._take_apart(item.right, item if item.kind == "left" else None)
            self._conjuncts += item.on if item.kind == "inner" else ()
            self.written += [(left, right)] if left and right else []
            return left | right
        is_one_row = isinstance(item, Subquery) and item.query is _NO_COLUMNS
        if is_one_row and not left_join:  # It is one of `_filtered`'s, from an earlier step.
            return frozenset()
        ranges = ranges_under(item, self.query)
        tied = [*([] if isinstance(item, Scan) else [item]), *(left_join.on if left_join else ())]
        needs = frozenset[Range]().union(*map(self.reads, tied)) - ranges
        self.entries[ranges] = item
        if left_join:
            self._left_joins[ranges] = left_join
        if left_join or needs:
            self.needs[ranges] = needs
        return ranges

    def _combined(self, groups: list[Ranges], tree: Joins) -> list[Ranges]:
        """Join groups from left to right, into `tree`. Returns the result and those that wait."""
        if not (whole := next((each for each in groups if each not in self.needs), None)):
            return groups
        waiting = {each: self.needs.get(each, frozenset()) for each in groups if each is not whole}
        while ready := next((each for each, needs in waiting.items() if needs <= whole), None):
            tree.append((whole, ready))
            whole |= ready
            del waiting[ready]
        return [whole, *waiting]

    def _equalities_between(self, left: Ranges, right: Ranges) -> list[Expr]:
        """An equality for each class of equal columns that both sides have.

        PostgreSQL estimates a join from the member of each side that it read first. So the earlier
        of the two is written first, to keep the estimates near those of the query as written.
        """
        found: list[Expr] = []
        for members, ranges in zip(self.classes, self._class_ranges, strict=True):
            if not (ranges.isdisjoint(right) or ranges.isdisjoint(left)):
                first, *others = (
                    each for each in members if each.range in left or each.range in right
                )
                opposite = right if first.range in left else left
                found.append(Op("=", (first, next(c for c in others if c.range in opposite))))
        return found


def equal_columns(predicates: Iterable[Expr]) -> list[list[Column]]:
    """The classes of columns that some predicates make equal, as process_equivalence lists them."""
    class_of: dict[Column, list[Column]] = {}
    for left, right in filter(None, map(equality_of, predicates)):
        if left not in class_of:
            left, right = (right, left) if right in class_of else (left, right)
        kept, joining = class_of.setdefault(left, [left]), class_of.get(right, [right])
        if kept is not joining:
            kept += joining
            class_of |= dict.fromkeys(joining, kept)
    return list({id(each): each for each in class_of.values()}.values())


def _semi_join(condition: Expr) -> Sublink | None:
    """The subquery of an IN, EXISTS or NOT EXISTS."""
    match condition:
        case Sublink("exists" | "any") as found:
            return found
        case Form("not", (Sublink("exists") as found,)):
            return found
    return None


def _filtered(item: FromItem, semi_join: Expr) -> Join:
    """PostgreSQL joins a subquery right after the inner join whose ON holds it.

    Where there is no such join, one with a single empty row stands in. The planner drops that row.
    """
    if isinstance(item, Join) and item.kind == "inner":
        return replace(item, on=(*item.on, semi_join))
    return Join("inner", item, Subquery(Range("one_row"), _NO_COLUMNS, ()), (semi_join,))


def _can_move(condition: Expr) -> bool:
    """Whether it may leave WHERE: a placeholder's place counts, and a guessed name's scope."""
    return not any(
        isinstance(each, Param) or (isinstance(each, Column) and each.is_guess)
        for each in walk(condition)
    )

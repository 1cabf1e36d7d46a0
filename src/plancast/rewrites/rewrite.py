"""What a rule is, and how its rewrites are put into a query.

A rule is offered each block of a query, and yields blocks that may stand in its place, likeliest
first. It offers alternatives, and is not run to a fixed point. It may use only what `Facts` proves.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from plancast.sql.errors import QueryError
from plancast.sql.properties import Facts
from plancast.sql.query import Query
from plancast.sql.tree import Block, Const, Node, Param, Select, SetOp, Subquery
from plancast.sql.walk import children, columns_of, grouping_keys, relations_of, substituted


class CannotRewrite(QueryError):
    """A rewrite that was asked for cannot be made."""


class Rewrite(NamedTuple):
    node: Block
    settings: Mapping[str, str] = {}  # without which the planner would undo it


Rule = Callable[[Block, Facts], Iterator[Rewrite]]


class Change(NamedTuple):
    """One rule's rewrite of one block."""

    rule: Rule
    block: Block
    rewrite: Rewrite

    @property
    def step(self) -> "Step":
        relations = relations_of(*self.block.from_items) if isinstance(self.block, Select) else []
        return Step(self.rule.__name__, tuple(each.range.name for each in relations))


class Step(NamedTuple):
    """A change as it is stored and shown."""

    rule: str
    relations: tuple[str, ...]  # in the FROM that it rewrote


@lru_cache(8)  # Each rule asks in turn.
def rewritable_blocks(query: Query) -> tuple[Block, ...]:
    """The blocks outside views, each before those inside it. None, if the tree is in doubt."""
    if query.doubt or query.repeats_subquery:
        return ()
    views = (r for r in query.relations.values() if isinstance(r, Subquery) and r.range.table)
    hidden = {id(block) for view in views for block in query.blocks(view.query)}
    return tuple(block for block in query.blocks() if id(block) not in hidden)


def changes_by(rule: Rule, facts: Facts) -> Iterator[Change]:
    """All that a rule offers, anywhere in a query."""
    for block in rewritable_blocks(facts.query):
        yield from (Change(rule, block, rewrite) for rewrite in rule(block, facts))


def changed(query: Query, changes: Iterable[Change]) -> Query:
    """The query with some blocks replaced, outer ones first. Raises CannotRewrite."""
    root = query.root
    for _, block, rewrite in changes:
        if _retypes_branch(query, block, rewrite.node):
            raise CannotRewrite("a literal in a set operation would change its type")
        root = substituted(root, {block: rewrite.node})
    new = query.with_root(root)
    if query.has_placeholders:
        before, after = _placeholder_uses(query), _placeholder_uses(new)
        if before.keys() - after.keys():
            raise CannotRewrite("a placeholder would be lost")
        if any(len(set(uses)) > 1 and after[each][:1] != uses[:1] for each, uses in before.items()):
            raise CannotRewrite("a placeholder that is used twice could change its type")
    return new


def _retypes_branch(query: Query, old: Block, new: Block) -> bool:
    """Whether a literal would take the other branch's type where it was text, or the reverse."""
    if not (places := _made_text(old) ^ _made_text(new)):
        return False
    facts = Facts(query)
    return any(
        facts.type_of(facts.columns(each)[at]) != "text"
        for each in query.blocks()
        if isinstance(each, SetOp) and old in (each.left, each.right)
        for at in places
    )


def _made_text(block: Block) -> set[int]:
    """The outputs with no type that GROUP BY, DISTINCT or ORDER BY takes for text."""
    if not isinstance(block, Select):
        return set()
    shown = [each.expr for each in block.outputs]
    keys = [*grouping_keys(*block.group), *(each.expr for each in block.order)]
    keys += shown if block.distinct == () else block.distinct or ()
    return {
        at
        for at, each in enumerate(shown)
        if isinstance(each, Param) or (isinstance(each, Const) and each.kind in ("string", "null"))
        if each in keys
    }


def _placeholder_uses(query: Query) -> dict[Param, list[Node]]:
    """The expressions around each placeholder, which takes its type from the one read first."""
    uses, pending = defaultdict(list), list[Node]([query.root])
    while pending:
        below = list(children(node := pending.pop()))
        for each in below:
            if isinstance(each, Param):
                origins = {column: query.origin(column) for column in columns_of(node)}
                uses[each].append(each if isinstance(node, Block) else substituted(node, origins))
        if isinstance(node, Select):  # PostgreSQL reads the select list before WHERE.
            below = list(dict.fromkeys([*node.ctes, *node.from_items, *node.outputs, *below]))
        pending += reversed(below)
    return uses

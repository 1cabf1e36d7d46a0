"""The rewrite renames columns and moves conditions, so it must read them as PostgreSQL does."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokens import TokenType as T

from plancast.advice.from_clause import POSITIONAL, CannotPin, Layout, has_aliased_join
from plancast.queries.graph import Block, ColumnRef, QueryGraph

_KEYWORDS = (T.INTERVAL, T.TRUE, T.FALSE, T.NULL)  # to the parser, even where they name a column
_BEFORE_VALUE = (T.SELECT, T.DISTINCT, T.ELSE, T.L_PAREN, T.COMMA)


class Mention(NamedTuple):
    start: int
    stop: int
    ref: ColumnRef
    node: exp.Expr


def mentions_of(graph: QueryGraph, layout: Layout, block: Block) -> list[Mention]:
    """Each place that reads a column of the block's relations. Raises CannotPin if in doubt."""
    nodes = list(block.node.root().walk())
    names = {node.meta_get("start") for node in nodes if type(node) is exp.Identifier}
    _check_tokens(layout, block, names)
    if POSITIONAL in graph.sql or T.PLACEHOLDER in layout.kinds or layout.repeated_parameters():
        raise CannotPin("its placeholders must keep their order")
    return sorted(_mentions(graph, block, nodes), key=lambda each: each.start)


def _mentions(graph: QueryGraph, block: Block, nodes: list[exp.Expr]) -> Iterator[Mention]:
    others = (each for each in graph.relations if each.block is not block)
    may_capture = any(each.opaque or has_aliased_join(each) for each in others)
    for node in nodes:
        if type(node) is exp.Column and (ref := graph.resolved.get(id(node))):
            if ref.relation.block is not block:
                continue
            if ref.name == "*":
                raise CannotPin("it reads a whole row")
            if may_capture and not node.table and node.parent_select is not block.node:
                raise CannotPin("a name in a subquery could be the subquery's own")
            parts = node.parts
            yield Mention(parts[0].meta["start"], parts[-1].meta["end"] + 1, ref, node)


def _check_tokens(layout: Layout, block: Block, names: set[int | None]) -> None:
    """The parser drops a leading `+`, and takes the column in `date_trunc(unit, t)` for a word."""
    kinds = layout.kinds
    if any(kinds[i - 1] in _BEFORE_VALUE for i in layout.places(T.PLUS)):
        raise CannotPin("a sign hides the name of a column")
    columns = {name.lower() for each in block.relations for name in each.columns}
    for i, token in enumerate(layout.tokens):
        if token.start not in names and token.text.lower() in columns and kinds[i] is not T.STRING:
            is_alone = kinds[i - 1] in _BEFORE_VALUE and layout.kind(i + 1) in (T.COMMA, T.R_PAREN)
            if is_alone or kinds[i] in _KEYWORDS:
                raise CannotPin("a column could be taken for a keyword")

"""Where the parts of a FROM clause stand in a statement's text.

The syntax tree records the positions of names only, so the rest is found from the tokens.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from sqlglot import exp
from sqlglot.tokens import Token
from sqlglot.tokens import TokenType as T

from plancast.errors import PlancastError
from plancast.queries.graph import Block, ColumnRef, FromItem, JoinedTables, Relation
from plancast.queries.names import quoted

Span = tuple[int, int]  # text[start:stop]
POSITIONAL = "%s"  # a placeholder that is bound by its place

_CLAUSES = {
    *(T.WHERE, T.GROUP_BY, T.HAVING, T.WINDOW, T.ORDER_BY, T.LIMIT, T.OFFSET, T.FETCH, T.FOR),
    *(T.UNION, T.INTERSECT, T.EXCEPT, T.R_PAREN),
}
_JOIN_WORDS = {T.JOIN, T.INNER, T.LEFT, T.RIGHT, T.FULL, T.CROSS, T.NATURAL}
_AFTER_PART = _CLAUSES | _JOIN_WORDS | {T.COMMA, T.ON, T.USING}
_BEFORE_RELATION = {T.FROM, T.COMMA, T.JOIN, T.L_PAREN}
_OPENERS, _CLOSERS = {T.L_PAREN, T.L_BRACKET}, {T.R_PAREN, T.R_BRACKET}
_BRACKETS = _OPENERS | _CLOSERS
_AROUND_AND = {T.AND, T.BETWEEN, T.CASE, T.END}


class CannotPin(PlancastError):
    """The plan cannot be written into the query's text."""


class Layout:
    """A statement's tokens, with each parenthesis paired."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.kinds = kinds = [token.token_type for token in tokens]
        self.partner: dict[int, int] = {}
        opened = []
        for i in [i for i, kind in enumerate(kinds) if kind in _BRACKETS]:
            if kinds[i] in _OPENERS:
                opened.append(i)
            elif opened:
                self.partner[i] = opened.pop()
                self.partner[self.partner[i]] = i

    def at(self, position: int) -> int:
        return bisect_left(self.tokens, position, key=lambda token: token.start)

    def kind(self, i: int) -> T | None:
        return self.kinds[i] if i < len(self.kinds) else None

    def places(self, kind: T) -> list[int]:
        return [i for i, each in enumerate(self.kinds[:-1]) if each is kind]

    def repeated_parameters(self) -> list[int]:
        """Where a `$1` stands that is used again. It takes its type from the use read first."""
        numbers = {i: self.tokens[i + 1].text for i in self.places(T.PARAMETER)}
        uses = Counter(numbers.values())
        return [self.tokens[i].start for i, number in numbers.items() if uses[number] > 1]

    def span(self, first: int, stop: int) -> Span:
        return self.tokens[first].start, self.tokens[stop - 1].end + 1

    def forward(self, i: int, stops: set[T]) -> int:
        """The next token of some kinds, outside parentheses."""
        kinds, partner = self.kinds, self.partner
        while i < len(kinds):
            kind = kinds[i]
            if kind in stops:
                is_call = kind in (T.LEFT, T.RIGHT) and self.kind(i + 1) is T.L_PAREN
                if not is_call and (kinds[i - 1] is not T.DOT or kind in (T.R_PAREN, T.COMMA)):
                    break
            elif i in partner and kind in _OPENERS:
                i = partner[i]
            i += 1
        return i

    def backward(self, i: int, stops: set[T]) -> int:
        """The token after the last one of some kinds, outside parentheses."""
        while i and self.kinds[i - 1] not in stops:
            i = self.partner[i - 1] if self.kinds[i - 1] in _CLOSERS else i - 1
        return i

    def conjuncts(self, span: Span, node: exp.Expr) -> list[Span]:
        """Where each part of `syntax.conjuncts(node)` stands, given where the whole does."""
        if type(node) not in (exp.And, exp.Paren):
            return [span]
        first, stop = self.at(span[0]), self.at(span[1])
        if type(node) is exp.Paren and self.partner.get(first) == stop - 1:
            return self.conjuncts(self.span(first + 1, stop - 1), node.this)
        operands = []
        while type(node) is exp.And:
            operands.append(node.expression)
            node = node.this
        cuts = [first - 1, *self._ands(first, stop), stop]
        if not operands or len(cuts) != len(operands) + 2:
            raise CannotPin("a condition is written in a way that plancast cannot take apart")
        pieces = zip(pairwise(cuts), [node, *reversed(operands)], strict=True)
        return [s for (a, b), each in pieces for s in self.conjuncts(self.span(a + 1, b), each)]

    def _ands(self, i: int, stop: int) -> Iterator[int]:
        """Those that are no part of a BETWEEN or a CASE."""
        cases = betweens = 0
        while (i := self.forward(i, _AROUND_AND)) < stop:
            kind = self.kinds[i]
            cases += (kind is T.CASE) - (kind is T.END)
            if not cases and kind is T.BETWEEN:
                betweens += 1
            elif not cases and kind is T.AND:
                if not betweens:
                    yield i
                betweens = max(betweens - 1, 0)
            i += 1


class FromClause:
    def __init__(self, layout: Layout, block: Block) -> None:
        self._layout = layout
        self.relations: dict[Relation, Span] = {}
        self.conditions: dict[JoinedTables, Span] = {}
        for item in block.from_items:
            self._read(item)
        first = layout.backward(layout.at(self.relations[block.relations[0]][0]), {T.FROM})
        stop = layout.forward(first, _CLAUSES)
        self.span = layout.span(first, stop)
        self._where = stop + 1 if layout.kind(stop) is T.WHERE else None

    @cached_property
    def where(self) -> Span | None:
        """The condition that follows, without its keyword."""
        layout, first = self._layout, self._where
        return layout.span(first, layout.forward(first, _CLAUSES)) if first else None

    @property
    def whole(self) -> Span:
        """With its WHERE."""
        return self.span[0], (self.where or self.span)[1]

    def output_stops(self, count: int) -> list[int]:
        """Where each entry of the select list ends."""
        layout = self._layout
        after = [layout.at(self.span[0]) - 1]
        for _ in range(count - 1):
            after.append(layout.backward(after[-1], {T.COMMA}) - 1)
        return [layout.tokens[i - 1].end + 1 for i in reversed(after)][:count]

    def _read(self, item: FromItem) -> int:
        """Note where an entry's parts are. Returns the token after it."""
        layout = self._layout
        if isinstance(item, Relation):
            name = layout.at(_name_position(item))
            stop = layout.forward(name + 1, _AFTER_PART)
            self.relations[item] = layout.span(layout.backward(name, _BEFORE_RELATION), stop)
            return stop
        self._read(item.left)
        i = self._read(item.right)
        if not (item.node.args.get("on") or item.node.args.get("using")):
            return i
        while layout.kind(i) is T.R_PAREN:
            i += 1
        is_standard = item.node.kind in ("", "INNER", "OUTER") and not item.node.method
        if layout.kind(i) not in (T.ON, T.USING) or not is_standard:
            raise CannotPin("a JOIN is written in a way that plancast cannot rearrange")
        stop = layout.forward(i + 1, _AFTER_PART)
        if layout.kind(i) is T.ON:
            self.conditions[item] = layout.span(i + 1, stop)
        elif layout.kind(stop - 1) is not T.R_PAREN:
            raise CannotPin("a USING clause has an alias")
        return stop


def spelled(ref: ColumnRef) -> str:
    name = next((shown for shown, own in ref.relation.columns.items() if own == ref.name), ref.name)
    return f"{quoted(ref.relation.written_alias)}.{quoted(name)}"


def has_aliased_join(relation: Relation) -> bool:
    """Whether it stands in parentheses that hide its name behind their own."""
    node: exp.Expr | None = relation.node.parent
    while node and node is not relation.block.node:
        if isinstance(node, exp.Subquery) and node.alias:
            return True
        node = node.parent
    return False


def _name_position(relation: Relation) -> int:
    node = relation.node
    alias = node.args.get("alias")
    name = alias.this if alias and alias.this else node.this
    if not isinstance(name, exp.Identifier) or "start" not in name.meta:
        raise CannotPin("a subquery or function in FROM has no alias; give it one")
    position: int = name.meta["start"]
    return position

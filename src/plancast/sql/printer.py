"""A query tree as SQL. No text is returned that does not parse back to the same tree."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import astuple

from plancast.sql.binder import bind
from plancast.sql.errors import QueryError
from plancast.sql.expression_text import ExpressionPrinter
from plancast.sql.parser import tokenize_select, too_deep
from plancast.sql.placeholders import POSITIONAL
from plancast.sql.query import Query
from plancast.sql.quoting import sql_name
from plancast.sql.syntax import UNNAMED
from plancast.sql.tree import (
    STAR,
    Block,
    Call,
    Column,
    Const,
    Cte,
    CteRef,
    Expr,
    Form,
    FromItem,
    FunctionScan,
    Join,
    Node,
    Op,
    Output,
    Param,
    Range,
    Relation,
    Scan,
    Select,
    SetOp,
    SortKey,
    Subquery,
    Values,
    column_keys,
    visible,
)
from plancast.sql.walk import relations_of

_JOINS = {"inner": "JOIN", "left": "LEFT JOIN", "right": "RIGHT JOIN", "full": "FULL JOIN"}
_GROUPINGS = {"set": "", "rollup": "ROLLUP ", "cube": "CUBE ", "grouping sets": "GROUPING SETS "}
_LINE = 88
_BREAK = "\0"  # a line break of the layout, which no literal or name can hold


class CannotPrint(QueryError):
    """SQL has no text for a tree, or none that the printer can vouch for."""


def sql_of(query: Query) -> str:
    """The statement's text, with a name of its own for each relation. Raises CannotPrint."""
    if query.repeats_subquery:
        raise CannotPrint("it spells out a key's subquery twice; refer to it by name or position")
    try:
        printer = _Printer(query)
        text = printer.block(query.root).replace(_BREAK, "\n")
    except RecursionError:
        raise too_deep() from None
    positional = [n for n, spelling in enumerate(query.spellings, 1) if spelling in POSITIONAL]
    try:
        again = bind(text, query.catalog)
    except QueryError as error:
        raise CannotPrint(f"its text would not be read: {error}") from None
    if again.doubt and not query.doubt:
        raise CannotPrint(f"its text may mean something else: {again.doubt}")
    # Placeholders are numbered in the order of the text, so named ones may get other numbers.
    numbers = {
        again.spellings.index(s) + 1: n
        for n, s in enumerate(query.spellings, 1)
        if s in again.spellings and n not in positional
    }
    if len(again.spellings) != len(query.spellings) or not _is_same(
        query.root, again.root, {}, numbers
    ):
        is_placed = "its placeholders would change places" if positional else ""
        raise CannotPrint(is_placed or "its text would mean something else")
    return text


def order_text(query: Query, keys: Sequence[SortKey], block: Select | SetOp | None) -> str:
    """Sort keys as the query's author would write them: a block's, or else those of a call."""
    printer = _AuthorsPrinter(query)
    texts = (
        printer.key(block, each.expr, True) if block else printer.expr(each.expr) for each in keys
    )
    return ", ".join(map(printer.sort_key, keys, texts)).replace(_BREAK, " ")


def explainable(query: Query) -> str:
    """The text as written, to its last token, unless it takes new aliases to read its plans."""
    if query.sql is None:
        return sql_of(query)
    if not query.doubt and any(
        r.name != a and r not in query.hidden for r, a in query.aliases.items()
    ):
        with suppress(CannotPrint):
            return sql_of(query)
    return query.sql[: tokenize_select(query.sql)[-1].stop]


def _is_same(ours: Any, theirs: Any, ranges: dict[Any, Any], numbers: dict[int, int]) -> bool:
    """Whether two trees are equal, but for the ids of their ranges."""
    kind = type(ours)
    if kind is not type(theirs):
        return False
    if kind is Column and ranges.get(ours.range) is theirs.range:  # the commonest case by far
        return bool(ours.name == theirs.name and ours.is_guess == theirs.is_guess)
    if kind is Range:
        is_paired = (
            ranges.setdefault(ours, theirs) is theirs and ranges.setdefault(theirs, ours) is ours
        )
        return is_paired and ours.table is theirs.table
    if kind is Param:
        return bool(ours.number == numbers.get(theirs.number, theirs.number))
    if kind is Output:  # Whether it was a star makes no difference.
        ours, theirs = (ours.expr, ours.name), (theirs.expr, theirs.name)
    elif isinstance(ours, Node):
        ours, theirs = astuple(ours), astuple(theirs)
    elif kind is not tuple:
        return bool(ours == theirs)
    for a, b in zip(ours, theirs, strict=False):
        if a is not b and not _is_same(a, b, ranges, numbers):
            return False
    return len(ours) == len(theirs)


class _Printer(ExpressionPrinter):
    def nested(self, block: Block) -> str:
        """A block in parentheses: on one line if it is short, and else indented."""
        text = self.block(block)
        if len(text) <= _LINE - 28:
            return f"({_one_line(text)})"
        return f"({_indented(_BREAK + text)}{_BREAK})"

    def block(self, block: Block) -> str:
        if isinstance(block, Values):
            return _listed("VALUES", [f"({self.listed(row)})" for row in block.rows])
        lines = list(self._with(block.ctes))
        lines += self._select(block) if isinstance(block, Select) else self._set_operation(block)
        if block.order:
            keys = [self.sort_key(key, self.key(block, key.expr, True)) for key in block.order]
            lines.append(_listed("ORDER BY", keys))
        if block.limit and not block.with_ties:
            lines.append(f"LIMIT {self.expr(block.limit)}")
        if block.offset:
            lines.append(f"OFFSET {self.expr(block.offset)}")
        if block.limit and block.with_ties:
            lines.append(f"FETCH FIRST ({self.expr(block.limit)}) ROWS WITH TIES")
        for lock in block.locks if isinstance(block, Select) else ():
            named = f"OF {', '.join(map(self.alias, lock.ranges))}" * bool(lock.ranges)
            lines.append(" ".join(filter(None, (lock.strength, named, lock.policy))))
        return _BREAK.join(lines)

    def _with(self, ctes: Sequence[Cte]) -> Iterator[str]:
        parts = []
        for cte in ctes:
            kind = {True: "MATERIALIZED ", False: "NOT MATERIALIZED ", None: ""}[cte.materialized]
            name = sql_name(cte.range.name) + _column_list(
                cte.columns[: len(cte.query.names)] if cte.suffix else cte.columns, cte.query.names
            )
            suffix = self.expr(cte.suffix) if cte.suffix else ""
            parts.append(f"{name} AS {kind}{self.nested(cte.query)}{suffix}")
        if parts:
            yield f"WITH {'RECURSIVE ' * ctes[0].recursive}" + f",{_BREAK}".join(parts)

    def _select(self, select: Select) -> Iterator[str]:
        head = "SELECT" if select.distinct is None else "SELECT DISTINCT"
        if select.distinct:
            head += f" ON ({', '.join(self.key(select, key, True) for key in select.distinct)})"
        yield _listed(head, list(self._outputs(select)))
        if select.from_items:
            yield _listed("FROM", [self._item(each) for each in select.from_items])
        if select.where:
            yield f"WHERE {self._conjuncts(select.where)}"
        if select.group:
            keys = [self._grouping(select, key) for key in select.group]
            yield _listed("GROUP BY" + " DISTINCT" * select.group_distinct, keys)
        if select.having:
            yield f"HAVING {self._conjuncts(select.having)}"

    def _set_operation(self, block: SetOp) -> Iterator[str]:
        def branch(side: Block, is_left: bool) -> str:
            is_shaped = not isinstance(side, Values) and (
                side.ctes or side.order or side.limit or side.offset or getattr(side, "locks", ())
            )
            is_loose = isinstance(side, SetOp) and not (is_left and side.kind == block.kind)
            return self.nested(side) if is_shaped or is_loose else self.block(side)

        yield branch(block.left, True)
        yield block.kind.upper() + " ALL" * block.keeps_duplicates
        yield branch(block.right, False)

    def _outputs(self, select: Select) -> Iterator[str]:
        outputs, at, runs, texts = select.outputs, 0, [], []
        while at < len(outputs):
            output = outputs[at]
            own = output.expr.range if isinstance(output.expr, Column) else None
            run = self._star(own) if own and output.starred else ()
            if own and run and outputs[at : at + len(run)] == run:
                runs.append(own)
                texts.append(f"{self.alias(own)}.*")
            else:
                run = (output,)
                label = "" if _is_named(output) else f" AS {sql_name(output.name, 'column')}"
                texts.append(_indented(self.expr(output.expr)) + label)
            at += len(run)
        every = [each.range for each in relations_of(*select.from_items)]
        yield from ["*"] if runs and runs == every and len(runs) == len(texts) else texts

    def _star(self, own: Range) -> tuple[Output, ...]:
        relation = self.query.relations.get(own)
        keys = relation.columns if relation else ()
        return tuple([Output(Column(own, key), visible(key), True) for key in keys])

    def key(self, block: Select | SetOp, key: Expr, outputs_first: bool) -> str:
        """A key as an output's name or position, where that says it more shortly or more surely."""
        names = block.names
        if isinstance(block, SetOp):
            exprs: list[Expr] = [Column(block.range, each) for each in column_keys(names)]
        else:
            exprs = [each.expr for each in block.outputs]
            if isinstance(key, Column):
                is_shadowed = any(
                    n == key.name and e != key for n, e in zip(names, exprs, strict=True)
                )
                return self.column(key, is_shadowed)
        if isinstance(key, Param) and key not in exprs and not self.query.doubt:
            raise CannotPrint("a placeholder as a key would be a position once it is filled")
        if key not in exprs:
            return sql_name(key.name) if isinstance(key, Column) else self.expr(key)
        at = exprs.index(key)
        if outputs_first and names.count(names[at]) == 1 and names[at] != UNNAMED:
            return sql_name(names[at])
        return self.expr(key) if STAR in names[:at] else str(at + 1)

    def _grouping(self, select: Select, key: Expr) -> str:
        if isinstance(key, Form) and key.kind in _GROUPINGS:
            return (
                f"{_GROUPINGS[key.kind]}({', '.join(self._grouping(select, k) for k in key.args)})"
            )
        if isinstance(key, Form) and key.kind == "row":
            return f"ROW({self.listed(key.args)})"
        return self.key(select, key, False)

    def _conjuncts(self, conjuncts: Sequence[Expr], gap: str = f"{_BREAK}  AND ") -> str:
        if len(conjuncts) == 1:
            return self.expr(conjuncts[0])
        return gap.join(_indented(self.operand(each, "and")) for each in conjuncts)

    def _item(self, item: FromItem) -> str:
        if not isinstance(item, Join):
            return self._relation(item)
        left, right = self._item(item.left), self._item(item.right)
        if isinstance(item.right, Join):
            right = f"({_indented(_BREAK + right)}{_BREAK})"
        if item.kind == "inner" and not item.on:
            return f"{left}{_BREAK}CROSS JOIN {right}"
        on = self._conjuncts(item.on, " AND ") if item.on else "true"
        return f"{left}{_BREAK}{_JOINS[item.kind]} {right} ON {on}"

    def _relation(self, relation: Relation) -> str:
        alias, table = self.alias(relation.range), relation.range.table
        if isinstance(relation, FunctionScan):
            text = (
                self.call(relation.call)
                if isinstance(relation.call, Call)
                else self.expr(relation.call)
            )
            listed = f"({relation.column_list})" * bool(relation.column_list)
            return f"{text}{' WITH ORDINALITY' * relation.ordinality} AS {alias}{listed}"
        if isinstance(relation, CteRef):
            if not (cte := self.query.ctes.get(relation.cte)):
                raise CannotPrint(f'"{relation.cte.name}" is not defined')
            text, listed = sql_name(cte.range.name), _column_list(relation.columns, cte.columns)
            return text if text == alias and not listed else f"{text} {alias}{listed}"
        if isinstance(relation, Subquery) and not table:
            listed = _column_list(relation.columns, relation.query.names)
            return f"{'LATERAL ' * relation.lateral}{self.nested(relation.query)} {alias}{listed}"
        assert table
        name = sql_name(table.name)
        text = (
            f"{sql_name(table.schema)}." * relation.qualified + name + f" {alias}" * (name != alias)
        )
        if isinstance(relation, Scan):
            sample = f" {self.expr(relation.sample)}" if relation.sample else ""
            return "ONLY " * relation.only + text + sample
        return text


class _AuthorsPrinter(_Printer):
    def alias(self, own: Range) -> str:
        return sql_name(own.name)


def _is_named(output: Output) -> bool:
    """Whether PostgreSQL surely gives an entry its name with no alias."""
    expr = output.expr
    if output.name == STAR:
        return True
    if isinstance(expr, Column | Call):
        return expr.name == output.name
    if isinstance(expr, Form):
        return expr.kind == output.name
    return output.name == UNNAMED and isinstance(expr, Op | Const | Param)


def _column_list(columns: tuple[str, ...], names: tuple[str, ...]) -> str:
    """An alias's list, as far as the last column that it renames."""
    shown = list(map(visible, columns))
    while shown and len(shown) <= len(names) and shown[-1] == visible(names[len(shown) - 1]):
        shown.pop()
    return f"({', '.join(map(sql_name, shown))})" if shown else ""


def _listed(head: str, entries: list[str]) -> str:
    text = f"{head} {', '.join(entries)}".rstrip(" ")
    if len(entries) < 2 or (len(text) <= _LINE and _BREAK not in text):
        return text
    lines = [head]
    for entry in entries:
        is_short = len(lines[-1]) + len(entry) < _LINE and _BREAK not in lines[-1] + entry
        if is_short or lines == [head]:
            lines[-1] += f" {entry},"
        else:
            lines.append(f"  {entry},")
    return _BREAK.join(lines)[:-1]


def _indented(text: str) -> str:
    return text.replace(_BREAK, f"{_BREAK}  ")


def _one_line(text: str) -> str:
    return " ".join(line.lstrip(" ") for line in text.split(_BREAK))

"""The query with some of its joins aggregated in subqueries, cut from its own text.

A subquery keeps one row for each value of the columns that are read later, with the number of rows
that it stands for. Whatever counts or sums above it multiplies by that number.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, pairwise

from plancast.advice.aggregation.block import AggregatingBlock
from plancast.advice.aggregation.calls import COUNTING, Call
from plancast.advice.from_clause import spelled
from plancast.advice.grouping import Joins
from plancast.queries.aliases import Edit, edited
from plancast.queries.graph import ColumnRef
from plancast.queries.names import quoted
from plancast.queries.syntax import named_after, output_name

_OFTEN_NULL = 0.1
_Step = tuple[str, str, str]  # a function, and the texts of its argument and its FILTER


@dataclass(eq=False)
class _Subquery:
    mask: int
    names: dict[ColumnRef, str]
    rows: str = ""
    steps: dict[_Step, str] = field(default_factory=dict)


@dataclass
class _From:
    text: str
    mask: int
    subqueries: list[_Subquery]
    is_join: bool = False

    @cached_property
    def names(self) -> dict[ColumnRef, str]:
        return {ref: name for each in self.subqueries for ref, name in each.names.items()}

    def subquery_with(self, mask: int) -> _Subquery | None:
        return next((each for each in self.subqueries if each.mask & mask), None)


def aggregate_early(block: AggregatingBlock, joins: Joins, places: Collection[int]) -> str:
    """Joins nest as in `joins`. Those of `places` that are a side of one are aggregated."""
    return _Writer(block, places).statement(block.tree(joins))


class _Writer:
    def __init__(self, block: AggregatingBlock, places: Collection[int]) -> None:
        self.block, self.places = block, places
        self._taken = {token.text.lower() for token in block.graph.tokens}
        self._taken.update(name for each in block.mask_of for name in each.columns)
        # A line break inside a quote is part of its value.
        self._new_line = "\n" if any("\n" in text for text in self._taken) else "\n  "
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        self._texts = {
            span: block.text_of(span, {})
            for call in block.calls
            for span in (call.argument, call.condition)
            if span
        }
        self._is_counted = any(call.function in COUNTING for call in block.calls)

    def statement(self, tree: Joins) -> str:
        block, sql = self.block, self.block.graph.sql
        made = {
            mask: _From(sql[slice(*block.clause.relations[relation])], mask, [])
            for relation, mask in block.mask_of.items()
        }
        for sides in tree:
            left, right = (self._side(made[mask]) for mask in sides)
            text = f"({right.text})" if right.is_join else right.text
            whole = made[left.mask | right.mask] = _From(
                f"{left.text}\nCROSS JOIN {text}",
                left.mask | right.mask,
                left.subqueries + right.subqueries,
                is_join=True,
            )
        names = whole.names
        edits = [(*block.clause.whole, whole.text + self._where(whole, is_last=True))]
        edits += [(each.start, each.stop, block.name(each, names)) for each in block.shown]
        edits += [(*call.span, self._finished(call, whole)) for call in block.calls]
        return edited(block.graph.text, [*edits, *self._output_names()])

    def _side(self, source: _From) -> _From:
        block, mask = self.block, source.mask
        if mask not in self.places or not (keys := block.keys(mask)):
            return source
        alias, names = self._fresh("part"), source.names
        subquery, outputs = _Subquery(mask, {}), []

        def output(value: str, stem: str) -> str:
            outputs.append(f"{value} AS {(name := self._fresh(stem))}")
            return f"{alias}.{name}"

        for ref in keys:
            subquery.names[ref] = output(self._member(ref, source, names), "key")
        if self._is_counted:
            weight = " * ".join(each.rows for each in source.subqueries)
            subquery.rows = output(f"sum({weight})::bigint" if weight else "count(*)", "rows")
        for call in block.calls:
            if block.moves_into(call, mask):
                for function in ("sum", "count") if call.function == "avg" else (call.function,):
                    if (step := self._step(call, function)) not in subquery.steps:
                        subquery.steps[step] = output(self._value(call, function, source), function)
        positions = ", ".join(str(i + 1) for i in range(len(keys)))
        select = f"(\nSELECT {', '.join(outputs)}\nFROM {source.text}{self._where(source)}"
        select = f"{select}\nGROUP BY {positions}".replace("\n", self._new_line)
        return _From(f"{select}\n) {alias}", mask, [subquery])

    def _member(self, ref: ColumnRef, source: _From, names: dict[ColumnRef, str]) -> str:
        """A column's name; or, where only an equal one is still to be seen, that one's."""
        if ref in names or not source.subquery_with(self.block.mask_of[ref.relation]):
            return names.get(ref) or spelled(ref)
        members = next(each for each in self.block.classes if ref in each)
        return next(names[each] for each in members if each in names)

    def _where(self, source: _From, is_last: bool = False) -> str:
        block, names, tests = self.block, source.names, []
        homes = {
            r: source.subquery_with(own) for r, own in block.mask_of.items() if own & source.mask
        }
        for members in block.classes:
            if not (ours := [ref for ref in members if ref.relation in homes]):
                continue
            # Inside one subquery, equal columns have been compared already.
            entries = {
                homes[r.relation] or r: r for r in ours if r in names or not homes[r.relation]
            }
            equal = [names.get(ref) or spelled(ref) for ref in entries.values()]
            tests += [f"{left} = {right}" for left, right in pairwise(equal)]
            if len(ours) == 1 and ours[0] not in names and _is_often_null(ours[0]):
                tests.append(f"{equal[0]} IS NOT NULL")  # The join would drop those rows later.
        for each in block.conditions:
            is_due = not each.mask & ~source.mask if each.mask else is_last
            if is_due and not any(each.mask and not each.mask & ~s.mask for s in source.subqueries):
                text = block.text_of(each.span, names)
                tests.append(f"({text})" if each.needs_parentheses else text)
        return "\nWHERE " + "\n  AND ".join(tests) if tests else ""

    def _step(self, call: Call, function: str) -> _Step:
        argument, condition = (self._texts[s] if s else "" for s in (call.argument, call.condition))
        return function, argument, condition

    def _value(self, call: Call, function: str, source: _From) -> str:
        """One aggregate over the rows that `source` stands for."""
        step, names = self._step(call, function), source.names
        holder = next((each for each in source.subqueries if step in each.steps), None)
        weights = [s.rows for s in source.subqueries if s is not holder and function in COUNTING]
        suffix = ""
        if holder:
            value = holder.steps[step]
        else:
            value = self.block.text_of(call.argument, names) if call.argument else "*"
            if call.condition:
                suffix = f" FILTER (WHERE {self.block.text_of(call.condition, names)})"
            if not weights:
                return f"{function}({value}){suffix}"
            value = f"({value})::numeric" if function == "sum" else f"num_nonnulls({value})"
        if function not in COUNTING:
            return f"{function}({value})"
        total = f"sum({' * '.join([value, *weights] if holder or call.argument else weights)})"
        return f"coalesce({total}{suffix}, 0)::bigint" if function == "count" else total + suffix

    def _finished(self, call: Call, source: _From) -> str:
        if call.function == "avg":
            total, rows = (self._value(call, function, source) for function in ("sum", "count"))
            return f"({total}::numeric / {rows})"
        value = self._value(call, call.function, source)
        return f"{value}::bigint" if call.function == "sum" and call.gives_bigint else value

    def _output_names(self) -> Iterator[Edit]:
        """For the outputs that were named after what has been replaced."""
        block = self.block
        replaced = {id(call.node) for call in block.calls} | {id(m.node) for m in block.shown}
        written = block.block.node.expressions
        for node, stop in zip(written, block.clause.output_stops(len(written)), strict=True):
            if id(named_after(node)) in replaced:
                yield stop, stop, f" AS {quoted(output_name(node))}"

    def _fresh(self, stem: str) -> str:
        return next(name for n in self._numbers[stem] if (name := f"{stem}{n}") not in self._taken)


def _is_often_null(ref: ColumnRef) -> bool:
    statistics = ref.column and ref.column.statistics
    return bool(statistics and statistics.null_fraction > _OFTEN_NULL)

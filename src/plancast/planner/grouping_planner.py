"""What a block does after its joins: grouping, windows, DISTINCT, ORDER BY and LIMIT."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from plancast.planner.aggregates import (
    Work,
    hash_aggregate,
    plain_aggregate,
    sorted_aggregate,
    unique,
)
from plancast.planner.constants import constant
from plancast.planner.costs import PAGE_BYTES
from plancast.planner.distribution import UNKNOWN_DISTINCT, whole_rows
from plancast.planner.flatten import Flattener
from plancast.planner.paths import Order, Path, Paths, gather, over, sort
from plancast.planner.preprocess import early_having, outputs_of
from plancast.planner.problem import Var, combined, distinct_groups, shared_length
from plancast.planner.rels import Rel
from plancast.sql.tree import Call, Column, Const, Expr, Select, SortKey, Window
from plancast.sql.walk import aggregates_in, grouping_keys, windows_in

_NO_FINAL_STEP = ("count", "min", "max", "sum", "bool_and", "bool_or", "every")


class GroupingPlanner:
    def __init__(
        self, block: Select, terms: list[Expr], flat: Flattener, quick_start: bool
    ) -> None:
        self.block, self.flat = block, flat
        self.problem, self.costs = flat.problem, flat.problem.costs
        self.keep = math.inf  # the rows that LIMIT and OFFSET read, if the text says
        self.skip = _count(block.offset) or 0.0
        if block.limit and (count := _count(block.limit)) is not None:
            self.keep = max(count, 1) + self.skip
        self.sort_order = self._order(block.order)
        self.group_terms = self._needed_keys(grouping_keys(*block.group))
        self.group_order = self._order_for(self.group_terms)
        self.distinct_terms = [] if block.distinct is None else block.distinct or outputs_of(block)
        self.distinct_order = self._order_for(self.distinct_terms)
        calls = dict.fromkeys(aggregates_in(*terms))
        self.calls = [c if isinstance(c, Call) else Call(c.kind, c.args) for c in calls]
        self.is_aggregated = bool(block.group or block.having or calls)
        self.aggregate_order = self._with_presorted_argument(self.group_order)
        windows = (self._window_order(each.over) for each in windows_in(*terms) if each.over)
        self.window_orders = sorted(set(windows), key=lambda order: (-len(order), order))
        regrouped = self.sort_order != self.group_order[: len(self.sort_order)]
        blocks = self.is_aggregated and (regrouped or not self.group_order)
        self.problem.quick_start = (bool(block.limit) or quick_start) and not blocks
        self.problem.wanted_order = self.aggregate_order or next(iter(self.window_orders), ())
        if not self.problem.wanted_order:
            self.problem.wanted_order = max(self.sort_order, self.distinct_order, key=len)
        self.width = 0.0

    def finish(self, rel: Rel) -> Paths:
        """The paths for the whole block, given those for its joins."""
        block = self.block
        rel.add_gathers()
        self.width = rel.width
        paths: Paths = rel
        if self.is_aggregated:
            paths = self._grouped(rel)
            self.width += 8 * len(self.calls)
        for order in self.window_orders:
            paths = self._windowed(paths, order)
        if block.distinct is not None:
            paths = self._distinct(paths)
        return self.ordered_and_limited(paths)

    def ordered_and_limited(self, paths: Paths) -> Paths:
        if self.sort_order:
            ordered = self._paths()
            for path in self._in_order(paths.kept, self.sort_order, self.keep):
                ordered.add(path)
            for path in self._in_order(paths.partial, self.sort_order, self.keep):
                ordered.add(gather(path, self.costs, merge=True))
            paths = ordered
        if self.block.limit or self.block.offset:
            limited = self._paths()
            for path in paths.kept:
                limited.add(self._limit(path))
            paths = limited
        return paths

    def _paths(self) -> Paths:
        return Paths(self.problem.quick_start or bool(self.block.limit))

    def _key(self, term: Expr) -> int:
        if type(term) is Const:
            return 0
        key = self.problem.key(self.flat.var(term) or term)
        if type(term) is not Column:
            self.problem.key_vars[key] = self.flat.vars_in(term)
        return key

    def _order(self, keys: Sequence[SortKey]) -> Order:
        numbers: dict[int, int] = {}
        for key in keys:
            if number := self._key(key.expr):
                if key.nulls_first != key.descending:  # No default index has this order.
                    number = self.problem.key(("nulls", number))
                numbers.setdefault(number, -number if key.descending else number)
        return tuple(numbers.values())

    def _order_for(self, terms: Sequence[Expr]) -> Order:
        """Grouping keys in the sequence and direction that spare ORDER BY a sort, if any do."""
        keys = [key for key in dict.fromkeys(map(self._key, terms)) if key]
        leading = []
        for key in self.sort_order:
            if abs(key) not in keys:
                break
            leading.append(key)
            keys.remove(abs(key))
        return (*leading, *keys)

    def _with_presorted_argument(self, order: Order) -> Order:
        """From version 16 on, the input of a DISTINCT aggregate comes sorted."""
        for call in self.calls if self.costs.version >= 16 else ():
            if call.distinct and call.args:
                key = self._key(call.args[0])
                return (*order, key) if key and key not in map(abs, order) else order
        return order

    def _window_order(self, window: Window) -> Order:
        return self._order([*map(SortKey, window.partition), *window.order])

    def _needed_keys(self, terms: Sequence[Expr]) -> Sequence[Expr]:
        """Grouping by a table's primary key makes its other columns needless."""
        variables = [self.flat.var(term) for term in terms]

        def needless(var: Var | None) -> bool:
            key = var.base.profile.primary_key if var and var.base.profile else None
            if not (var and key) or var.name in key:
                return False
            return key <= {each.name for each in variables if each and each.base is var.base}

        return [term for term, var in zip(terms, variables, strict=True) if not needless(var)]

    def _in_order(
        self, paths: list[Path], order: Order, keep: float = math.inf, incremental: bool = True
    ) -> Iterator[Path]:
        for path in paths:
            done = shared_length(path.order, order)
            if done == len(order):
                yield path
                continue
            if path is paths[0] and (not done or self.costs.version < 16):
                yield sort(path, order, self.width, self.costs, keep)
            if done and incremental:
                yield self._incremental_sort(path, order, done, keep)

    def _incremental_sort(self, path: Path, order: Order, done: int, keep: float) -> Path:
        """A sort of a path that is in order by its first `done` keys: `cost_incremental_sort`."""
        costs, rows = self.costs, max(path.rows, 2)
        variables = [var for key in order[:done] for var in self.problem.key_vars[abs(key)]]
        groups = distinct_groups(variables, rows) if variables else min(rows, UNKNOWN_DISTINCT)
        size = rows / groups * (1.5 if costs.version < 16 else 1)
        each = costs.sort(size, self.width, keep)
        startup = path.startup + each + (path.total - path.startup) / groups
        total = path.total + (each + costs.operator * max(size, 2) + 2 * costs.tuple) * groups
        return over(path, "Incremental Sort", startup, total + costs.tuple * rows, path.rows, order)

    def _groups(self, terms: Sequence[Expr], rows: float) -> float:
        return distinct_groups(self.flat.vars_in(*terms), rows)

    def _grouped(self, rel: Rel) -> Paths:
        step, result = self.costs.operator, self._paths()
        arguments = self.flat.reader.cost(*[each for call in self.calls for each in call.args])
        finals = sum(call.name not in _NO_FINAL_STEP for call in self.calls)
        lists = sum(call.name in ("array_agg", "string_agg") for call in self.calls)
        state = 16 * len(self.calls) + PAGE_BYTES * lists
        work = Work(step * len(self.calls) + arguments, step * finals, len(self.calls), state)
        ordered = any(call.distinct or call.order for call in self.calls)
        groups = self._groups(self.group_terms, rel.best.rows)
        finished = list(self._aggregates(rel.kept, groups, work, may_hash=not ordered))
        if rel.partial and not ordered and (not lists or self.costs.version >= 16):
            finished += self._in_parallel(rel, groups, work)
        early = early_having(self.block)
        tests = [term for term in self.block.having if term not in early]
        clauses = [clause for test in tests for clause in self.flat.reader.read(test)]
        for path in finished:
            if clauses:
                path.total += path.rows * sum(clause.cost for clause in clauses)
                path.rows = whole_rows(path.rows * combined(clauses))
            result.add(path)
        return result

    def _aggregates(
        self, inputs: list[Path], groups: float, work: Work, may_hash: bool = True
    ) -> Iterator[Path]:
        costs, keys = self.costs, len(self.group_terms)
        for path in self._in_order(inputs, self.aggregate_order):
            if keys:
                yield sorted_aggregate(path, keys, groups, costs, work)
            else:
                yield plain_aggregate(path, costs, work)
        if may_hash and self.group_order:
            yield hash_aggregate(inputs[0], keys, groups, self.width, costs, work)

    def _in_parallel(self, rel: Rel, groups: float, work: Work) -> Iterator[Path]:
        """Each worker aggregates its share, and the leader combines their results."""
        costs, shares = self.costs, self._paths()
        partial_groups = self._groups(self.group_terms, rel.partial[0].rows)
        for path in self._aggregates(rel.partial, partial_groups, work._replace(per_group=0.0)):
            path.partial_mode = "Partial" if path.variant else None
            shares.add(path)
        shares.add(gather(shares.partial[0], costs, merge=False))
        if self.group_order:
            for path in self._in_order(list(shares.partial), self.group_order):
                shares.add(gather(path, costs, merge=True))
        combining = work._replace(per_row=costs.operator * work.functions)
        for path in self._aggregates(shares.kept, groups, combining):
            path.partial_mode = "Finalize" if path.variant else None
            yield path

    def _windowed(self, paths: Paths, order: Order) -> Paths:
        result = self._paths()
        per_row = self.costs.tuple + self.costs.operator * (1 + len(order))
        for path in self._in_order(paths.kept, order):
            total = path.total + per_row * path.rows
            result.add(over(path, "WindowAgg", path.startup, total, path.rows, path.order))
        return result

    def _distinct(self, paths: Paths) -> Paths:
        inputs, result = self._paths(), self._paths()
        inputs.kept = list(paths.kept)
        if paths.partial and not self.block.distinct and self.costs.version >= 15:
            for path in self._deduplicated(paths.partial):
                if not path.inputs[0].type.endswith("Sort") or self.costs.version >= 16:
                    inputs.add(gather(path, self.costs, merge=bool(path.order)))
        for path in self._deduplicated(inputs.kept):
            result.add(path)
        return result

    def _deduplicated(self, inputs: list[Path]) -> Iterator[Path]:
        rows, terms = inputs[0].rows, self.distinct_terms
        groups = rows if self.is_aggregated else self._groups(terms, rows)
        order = max(self.distinct_order, self.sort_order, key=len)
        for path in self._in_order(inputs, order, incremental=self.costs.version >= 16):
            yield unique(path, len(self.distinct_order), groups, self.costs)
        if not self.block.distinct:  # DISTINCT ON cannot hash.
            yield hash_aggregate(inputs[0], len(terms), groups, self.width, self.costs)

    def _limit(self, path: Path) -> Path:
        """A LIMIT or OFFSET over a path: `adjust_limit_rows_costs`."""
        rows = path.rows
        read = min(self.keep, rows) if self.keep < math.inf or not self.block.limit else rows / 10
        skipped, run = min(self.skip, rows), path.total - path.startup
        startup, total = path.startup + run * skipped / rows, path.startup + run * read / rows
        return over(path, "Limit", startup, total, whole_rows(read - skipped), path.order)


def with_subplans(path: Path, subplans: tuple[tuple[str, Path], ...]) -> Path:
    once = sum(plan.total for kind, plan in subplans if kind == "InitPlan")
    startup, total = path.startup + once, path.total + once
    return replace(path, startup=startup, total=total, subplans=subplans + path.subplans)


def _count(node: Expr | None) -> float | None:
    value = constant(node, "int8") if node else None
    return max(value, 0.0) if isinstance(value, float) else None

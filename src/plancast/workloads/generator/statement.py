"""A shape written out as one statement."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random

from plancast.workloads.generator.body import Body, Naming, is_lateral
from plancast.workloads.generator.columns import family, has_extremes
from plancast.workloads.generator.joins import FromEntry
from plancast.workloads.generator.schema_graph import JoinEdge, SchemaGraph, SchemaTable
from plancast.workloads.generator.shapes import IN_FROM, SET_OPERATIONS, Shape

_LIMITS = (1, 1, 1, 3, 5, 10, 10, 20, 100, 1000)

Picked = tuple[FromEntry, str]
# A column of a subquery's first table, and the outer column that it must equal.
Correlation = Sequence[tuple[str, str]]


def write_statement(graph: SchemaGraph, shape: Shape, rng: Random) -> str:
    writer = _StatementWriter(Naming(graph, quote_all="quoted" in shape.constructs), rng)
    favourites = [graph.named[name] for name in shape.favourites if name in graph.named]
    if favourites and rng.random() < 0.6:
        first = rng.choice(favourites)
    else:
        first = graph.random_source(rng, linked=shape.total_tables > 1)
    query = writer.query(first, shape)
    return f"WITH {', '.join(writer.ctes)} {query}" if writer.ctes else query


class _StatementWriter:
    def __init__(self, naming: Naming, rng: Random) -> None:
        self.ctes: list[str] = []
        self._naming, self._rng = naming, rng

    def query(
        self, first: SchemaTable, shape: Shape, shown: Sequence[str] = (), outer: Correlation = ()
    ) -> str:
        """A SELECT or set operation. If columns of `first` are `shown`, it returns just those."""
        rng = self._rng
        branches = [nested for nested in shape.nested if nested[0] in SET_OPERATIONS]
        if not branches:
            return self._select(first, shape, shown, outer)
        step = first.random_step(rng)
        if shown or rng.random() < 0.6:
            names = tuple(shown or dict.fromkeys(rng.choices(first.columns, k=rng.randint(1, 2))))
            step = JoinEdge(names, first, names)
        text = self._select(first, replace(shape, order=False, limit=False), step.columns, outer)
        for operation, branch in branches:
            other = self.query(step.target, branch, step.target_columns)
            plain = not (branch.order or branch.limit or branch.nested)
            text += f" {operation.upper()} {other if plain else f'({other})'}"
        return text + " ORDER BY 1" * shape.order + self._limit(shape)

    def _body(self, first: SchemaTable, shape: Shape, outer: Correlation) -> Body:
        body = Body(first, shape, self._naming, self._rng)
        body.where += [f"{body.column(body.entries[0], own)} = {other}" for own, other in outer]
        for construct, inner in shape.nested:
            # A subquery in the select list needs rows that are not merged into groups.
            listed = construct == "selected" and shape.output == "columns"
            if not listed and construct not in (*IN_FROM, *SET_OPERATIONS):
                body.where.append(self._test(body, construct, inner))
        return body

    def _select(
        self, first: SchemaTable, shape: Shape, shown: Sequence[str], outer: Correlation
    ) -> str:
        if shown and shape.output != "groups":
            shape = replace(shape, output="shown")
        body, rng = self._body(first, shape, outer), self._rng
        picked = [(body.entries[0], name) for name in shown]
        if not shown and shape.output in ("columns", "groups"):
            count = rng.choice((1, 1, 2, 2, 3, 5) if shape.output == "columns" else (1, 1, 1, 2))
            picked = list(dict.fromkeys(body.random_column() for _ in range(count)))
        outputs = [body.column(*column) for column in picked]
        tail = ""
        if shape.output == "groups":
            tail = f" GROUP BY {', '.join(outputs)}"
            if shape.having:
                tail += f" HAVING count(*) {rng.choice(('>', '>=', '<'))} {rng.choice((2, 3, 10))}"
        computed = [] if shown else self._computed(body, shape)
        if shape.order and shape.output not in ("count", "aggregates"):
            tail += f" ORDER BY {self._sort_keys(body, shape, picked, computed)}"
        distinct = "DISTINCT " if shape.distinct and shape.output != "star" else ""
        listed = ", ".join(outputs + computed)
        return f"SELECT {distinct}{listed} {self._clauses(body)}{tail}{self._limit(shape)}"

    def _computed(self, body: Body, shape: Shape) -> list[str]:
        """The select list but for its plain columns."""
        rng = self._rng
        if shape.output == "star":
            return ["*"]
        if shape.output == "count" or (shape.output == "groups" and rng.random() < 0.6):
            return ["count(*)"]
        if shape.output != "columns":
            return [self._aggregate(body) for _ in range(rng.choice((1, 1, 2, 3)))]
        computed = [
            self._scalar(body, inner, correlated=True)[1]
            for construct, inner in shape.nested
            if construct == "selected"
        ]
        if "window" in shape.constructs:
            partition, order = (body.column(*body.random_column()) for _ in range(2))
            call = rng.choice(("rank()", "row_number()", "count(*)", f"lag({order})"))
            split = f"PARTITION BY {partition} " if rng.random() < 0.7 else ""
            computed.append(f"{call} OVER ({split}ORDER BY {order})")
        return computed

    def _aggregate(self, body: Body) -> str:
        entry, name = body.random_column()
        column = entry.source.table.column[name]
        calls = ["count({})", "count(DISTINCT {})"]
        if has_extremes(column):
            calls += ["min({})", "max({})"] * 2
        if family(column) == "number":
            calls += ["sum({})", "avg({})"] * 2
        return self._rng.choice(calls).format(body.column(entry, name))

    def _sort_keys(
        self, body: Body, shape: Shape, picked: list[Picked], computed: list[str]
    ) -> str:
        rng, grouped = self._rng, shape.output == "groups"
        descending = " DESC" if rng.random() < 0.45 else ""
        if grouped and (computed or not shape.distinct) and rng.random() < 0.6:
            return (computed or ["count(*)"])[0] + descending
        if not picked or not (grouped or shape.distinct or rng.random() < 0.5):
            picked = [body.random_column(), body.random_column()]
        # Every column makes the order total; a bare name might mean an output.
        keys = dict.fromkeys(picked[: rng.choice((1, 1, 1, 2, len(picked)))])
        return ", ".join(body.column(*key, qualified=True) + descending for key in keys)

    def _limit(self, shape: Shape) -> str:
        if not shape.limit:
            return ""
        offset = " OFFSET 20" if self._rng.random() < 0.05 else ""
        return f" LIMIT {self._rng.choice(_LIMITS)}{offset}"

    def _test(self, body: Body, construct: str, inner: Shape) -> str:
        """A predicate with a subquery."""
        rng = self._rng
        if construct in ("scalar", "correlated", "selected"):
            tested, value = self._scalar(body, inner, correlated=construct != "scalar")
            return f"{tested} {rng.choice(('=', '>', '<', '>='))} {value}"
        entry = rng.choice(body.entries)
        step = entry.source.random_step(rng)
        if construct.endswith("exists"):
            rows = self._rows(step.target, inner, self._correlation(body, entry, step))
            return f"{construct.upper()} (SELECT 1 {self._clauses(rows)})"
        tested = ", ".join(body.column(entry, name) for name in step.columns)
        tested = f"({tested})" if len(step.columns) > 1 else tested
        values = self.query(step.target, inner, step.target_columns)
        return f"{tested} {construct.upper()} ({values})"

    def _scalar(self, body: Body, inner: Shape, correlated: bool) -> tuple[str, str]:
        """A value of the outer query, and a subquery of one row to compare it with."""
        rng = self._rng
        entry, name = body.random_column()
        source, column = entry.source, entry.source.table.column[name]
        step = source.random_step(rng)
        if correlated and rng.random() < 0.5:
            rows = self._rows(step.target, inner, self._correlation(body, entry, step))
            return str(rng.randint(1, 5)), f"(SELECT count(*) {self._clauses(rows)})"
        peers = JoinEdge(step.columns, source, step.columns)
        rows = self._rows(
            source, inner, self._correlation(body, entry, peers) if correlated else ()
        )
        value, tail = rows.column(rows.entries[0], name), ""
        if inner.limit or not has_extremes(column):
            key = rows.column(*rows.random_column(), qualified=True)
            tail = f" ORDER BY {key}{rng.choice(('', ' DESC'))} LIMIT 1"
        else:
            calls = ("min", "max", "avg", "avg") if family(column) == "number" else ("min", "max")
            value = f"{rng.choice(calls)}({value})"
        return body.column(entry, name), f"(SELECT {value} {self._clauses(rows)}{tail})"

    def _rows(self, first: SchemaTable, shape: Shape, outer: Correlation) -> Body:
        """The body of a subquery whose select list is not the shape's to decide."""
        return self._body(first, replace(shape, output="shown"), outer)

    def _correlation(self, body: Body, entry: FromEntry, step: JoinEdge) -> Correlation:
        outer = [body.column(entry, name, qualified=True) for name in step.columns]
        return list(zip(step.target_columns, outer, strict=True))

    def _clauses(self, body: Body) -> str:
        return body.text(partial(self._from_subquery, body))

    def _from_subquery(self, body: Body, entry: FromEntry) -> str:
        assert entry.subquery
        construct, inner = entry.subquery
        shown = list(entry.used) or [body.random_column(entry)[1]]
        if is_lateral(entry) and entry.parent and entry.step:
            outer = self._correlation(body, entry.parent, entry.step)
            if self._rng.random() < 0.6:  # without a limit, the planner makes it a plain join
                inner = replace(inner, order=True, limit=True)
            return f"LATERAL ({self.query(entry.source, inner, shown, outer)})"
        query = self.query(entry.source, inner, shown)
        if construct == "derived":
            return f"({query})"
        name = self._naming.alias("w")
        self.ctes.append(f"{name} AS {self._rng.choice(('', '', 'MATERIALIZED '))}({query})")
        return name

"""A random tree of joins along a database's links."""

from __future__ import annotations

from dataclasses import dataclass, field
from random import Random

from plancast.workloads.generator.columns import family
from plancast.workloads.generator.schema_graph import JoinEdge, SchemaTable
from plancast.workloads.generator.shapes import OUTER_JOINS, Shape

_DRAWS = 8
_GROWTH = 10  # how many times its largest table a join may be expected to return
_SMALL_RESULT = 10_000


@dataclass(eq=False, slots=True)
class FromEntry:
    """One entry of FROM: a table, or a subquery that shows the `used` columns of a table."""

    source: SchemaTable
    parent: FromEntry | None = None
    step: JoinEdge | None = None  # from the parent
    join: str = "inner"  # or one of OUTER_JOINS
    spelling: str = "on"  # or using, or natural
    subquery: tuple[str, Shape] | None = None
    alias: str = ""
    conditions: list[str] = field(default_factory=list)  # of its ON
    used: dict[str, None] = field(default_factory=dict)


class FromClause:
    """Entries in an order in which each follows its parent, and a rough count of their rows."""

    def __init__(self, first: SchemaTable, size: int, shape: Shape, rng: Random) -> None:
        self.entries = [FromEntry(first)]
        self.rows = first.rows
        self._favourites = shape.favourites
        self._rng = rng
        merged = next((c for c in shape.constructs if c in ("using", "natural")), None)
        # Only in the first join is a bare name sure to stand once on the left.
        if merged and size > 1:
            self._merge(first, merged)
        if "self" in shape.constructs and len(self.entries) < size:
            key = rng.choice(first.steps).columns if first.steps else first.self_step.columns
            self._add(self.entries[0], JoinEdge(key, first, key))
        form = rng.choice(("star", "chain", "tree", "tree"))
        while len(self.entries) < size:
            self._grow(form)
        for construct in shape.constructs:
            if construct in OUTER_JOINS and size > 1:
                self._make_outer(construct)

    @property
    def row_limit(self) -> float:
        """Past this, the query is not one that anybody would run."""
        return max(_GROWTH * max(entry.source.rows for entry in self.entries), _SMALL_RESULT)

    def _add(self, parent: FromEntry, step: JoinEdge) -> FromEntry:
        self.rows *= parent.source.fan_out(step)
        self.entries.append(FromEntry(step.target, parent, step))
        return self.entries[-1]

    def _grow(self, form: str) -> None:
        entries, rng, limit = self.entries, self._rng, self.row_limit
        present = [entry.source for entry in entries]
        candidates = []
        for draw in range(_DRAWS):
            keeps_form = form != "tree" and draw < _DRAWS // 2
            parent = entries[0 if form == "star" else -1] if keeps_form else rng.choice(entries)
            step = parent.source.random_step(rng)
            table = step.target.table
            fan_out = parent.source.fan_out(step)
            explodes = fan_out > 1 and self.rows * fan_out > max(limit, step.target.rows)
            foreign = bool(self._favourites) and (table.schema, table.name) not in self._favourites
            repeats = present.count(step.target)
            penalty = 3 * self._is_redundant(parent, step) + 2 * explodes + repeats + foreign / 2
            candidates.append((penalty, draw, parent, step))
            if not penalty or (penalty < 1 and rng.random() < 0.3):
                break
        self._add(*min(candidates)[2:])

    def _is_redundant(self, parent: FromEntry, step: JoinEdge) -> bool:
        """Whether it joins the same columns of the same table that the parent already has."""
        if (parent.source, step.columns) == (step.target, step.target_columns):
            return True
        if parent.parent and parent.step:
            back = JoinEdge(parent.step.target_columns, parent.parent.source, parent.step.columns)
            if step == back:
                return True
        return any(entry.parent is parent and entry.step == step for entry in self.entries)

    def _merge(self, first: SchemaTable, spelling: str) -> None:
        steps = (first.random_step(self._rng) for _ in range(_DRAWS))
        step = next((s for s in steps if s.columns == s.target_columns), first.self_step)
        own, other = first.table.column, step.target.table.column
        all_comparable = all(
            name in first.columns and family(own[name]) == family(other[name])
            for name in own.keys() & other.keys()
        )
        self._add(self.entries[0], step).spelling = spelling if all_comparable else "using"

    def _make_outer(self, kind: str) -> None:
        # An inner join to the nullable side would make the outer join an inner one again.
        parents = [entry.parent for entry in self.entries]
        leaves = [e for e in self.entries[1:] if e not in parents and e.join == "inner"]
        if kind in ("right", "full"):
            self.entries[-1].join = kind
        else:
            self._rng.choice(leaves or self.entries[1:]).join = kind

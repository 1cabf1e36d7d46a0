"""The FROM and WHERE clauses of one SELECT."""

from collections import Counter
from collections.abc import Callable
from random import Random

from plancast.sql.names import quoted
from plancast.sql.quoting import sql_name
from plancast.workloads.generator.columns import family
from plancast.workloads.generator.joins import FromClause, FromEntry
from plancast.workloads.generator.schema_graph import SchemaGraph, SchemaTable
from plancast.workloads.generator.shapes import IN_FROM, Filter, Shape, random_filters

_DRAWS = 5
_JOIN_WORDS = {"inner": "", "left": "LEFT ", "anti": "LEFT ", "right": "RIGHT ", "full": "FULL "}


class Naming:
    """How one statement spells its names. No two of its aliases are alike."""

    def __init__(self, graph: SchemaGraph, quote_all: bool) -> None:
        self.name: Callable[[str], str] = quoted if quote_all else sql_name
        self._catalog = graph.catalog
        self._quote_all = quote_all
        self._count = 0

    def alias(self, name: str) -> str:
        initial = name[0].lower() if name[0].isascii() and name[0].isalpha() else "t"
        self._count += 1
        alias = (
            f"{initial.upper()} №{self._count}" if self._quote_all else f"{initial}{self._count}"
        )
        # A CTE of a table's name would hide the table.
        return self.alias(name) if self._catalog.find(alias) else self.name(alias)

    def table(self, source: SchemaTable) -> str:
        table = source.table
        found = self._catalog.find(table.name) is table
        return ("" if found else f"{self.name(table.schema)}.") + self.name(table.name)


class Body:
    """Joined and filtered tables. Subqueries are the caller's to write."""

    def __init__(self, first: SchemaTable, shape: Shape, naming: Naming, rng: Random) -> None:
        self._naming, self._rng = naming, rng
        subqueries = [nested for nested in shape.nested if nested[0] in IN_FROM]
        self._tree = FromClause(first, shape.tables + len(subqueries), shape, rng)
        self.entries = entries = self._tree.entries
        self.where: list[str] = []
        self._place(subqueries)
        special = any(entry.join != "inner" or entry.spelling != "on" for entry in entries)
        self._join_on = shape.join_on or special
        self._bare: set[str] = set()
        if "unqualified" in shape.constructs:
            names = Counter(name for entry in entries for name in entry.source.table.column)
            self._bare = {name for name, count in names.items() if count == 1}
        for entry in entries:
            entry.alias = naming.alias(entry.source.table.name)
        for entry in entries[1:]:
            self._link(entry)
        if "non-equi" in shape.constructs:
            self._compare_tables()
        if "or" in shape.constructs and len(entries) > 1:
            parts = (self._predicate(entry, "=", 0.1)[0] for entry in rng.sample(entries, 2))
            self.where.append(f"({' OR '.join(parts)})")
        self._add_filters(shape.filters)

    def column(self, entry: FromEntry, name: str, qualified: bool = False) -> str:
        entry.used[name] = None
        text = self._naming.name(name)
        return text if name in self._bare and not qualified else f"{entry.alias}.{text}"

    def random_column(self, entry: FromEntry | None = None) -> tuple[FromEntry, str]:
        """Indexed columns are favoured: they are where plans differ."""
        entry = entry or self._rng.choice(self.entries)
        indexed = entry.source.indexed and self._rng.random() < 0.25
        return entry, self._rng.choice(entry.source.indexed if indexed else entry.source.columns)

    def text(self, subquery_text: Callable[[FromEntry], str]) -> str:
        """To be called last, when it is known which columns each subquery must show."""
        # From the right, since a lateral subquery reads the columns of the entries before it.
        items = {
            entry: subquery_text(entry) if entry.subquery else self._naming.table(entry.source)
            for entry in reversed(self.entries)
        }
        listed = [f"{items[entry]} {entry.alias}" for entry in self.entries]
        if self._join_on:
            joins = map(self._join, self.entries[1:], listed[1:])
            tables, where = " ".join([listed[0], *joins]), self.where
        else:
            if not any(map(is_lateral, self.entries)):
                self._rng.shuffle(listed)
            tables = ", ".join(listed)
            where = [text for entry in self.entries for text in entry.conditions] + self.where
        return f"FROM {tables} WHERE {' AND '.join(where)}" if where else f"FROM {tables}"

    def _place(self, subqueries: list[tuple[str, Shape]]) -> None:
        # The first entry comes last: a caller may want its columns, and it cannot be lateral.
        others = self.entries[1:]
        self._rng.shuffle(others)
        subqueries.sort(key=lambda nested: nested[0] != "lateral")
        for entry, (construct, shape) in zip([*others, self.entries[0]], subqueries, strict=False):
            may_look_left = entry.parent and entry.spelling == "on"
            if construct == "lateral" and not (may_look_left and entry.join in ("inner", "left")):
                construct = "derived"
            entry.subquery = construct, shape

    def _link(self, entry: FromEntry) -> None:
        assert entry.parent and entry.step
        if is_lateral(entry):
            return
        pairs = list(zip(entry.step.columns, entry.step.target_columns, strict=True))
        for outer, own in pairs:
            sides = [self.column(entry.parent, outer), self.column(entry, own)]
            self._rng.shuffle(sides)
            entry.conditions.append(" = ".join(sides))
        if entry.join == "anti":
            self.where.append(f"{self.column(entry, pairs[0][1])} IS NULL")
        elif self._rng.random() < 0.08:
            self._match_namesakes(entry, entry.parent)

    def _match_namesakes(self, entry: FromEntry, parent: FromEntry) -> None:
        """A second equality, on a column that both tables have and one indexes, such as a year."""
        own, other = entry.source.table, parent.source.table
        names = [
            name
            for index in own.indexes
            for name in index.columns[1:]
            if name in parent.source.columns and name in entry.source.columns
            if name not in entry.used and family(own.column[name]) == family(other.column[name])
        ]
        if names and entry.spelling == "on":
            name = self._rng.choice(names)
            entry.conditions.append(f"{self.column(entry, name)} = {self.column(parent, name)}")
            self._tree.rows /= entry.source.spread((name,))

    def _compare_tables(self) -> None:
        """An inequality: instead of a join's equality if the tables are small, else beside it."""
        plain = [e for e in self.entries[1:] if e.spelling == "on" and not is_lateral(e)]
        if not plain:
            return
        entry = self._rng.choice(plain)
        parent, operator = entry.parent, self._rng.choice(("<", "<=", ">", "<>"))
        assert parent and entry.step
        own, other = entry.step.target_columns[0], entry.step.columns[0]
        crossed = self._tree.rows / parent.source.fan_out(entry.step) * entry.source.rows
        if entry.join == "inner" and crossed <= self._tree.row_limit * 10:
            entry.conditions.clear()
        else:
            for _ in range(10):
                one, two = self.random_column(entry)[1], self.random_column(parent)[1]
                kinds = entry.source.table.column[one], parent.source.table.column[two]
                if family(kinds[0]) == family(kinds[1]) and one != own:
                    own, other = one, two
                    break
        entry.conditions.append(
            f"{self.column(entry, own)} {operator} {self.column(parent, other)}"
        )

    def _add_filters(self, filters: list[Filter]) -> None:
        rng, tree = self._rng, self._tree
        # One narrow filter turns a whole join into nested loops, so many queries get none.
        narrow_share = rng.choice((0, 0, 0.3, 0.8))
        for kind, table, name in filters:
            same = [
                e for e in self.entries if (e.source.table.schema, e.source.table.name) == table
            ]
            entry = rng.choice(same if same and rng.random() < 0.7 else self.entries)
            kept = entry in same and name in entry.source.columns and rng.random() < 0.4
            narrow = rng.random() < narrow_share and tree.rows > 10
            wanted = 10 ** rng.uniform(-4, -1) if narrow else rng.uniform(0.1, 1)
            # An example's filter keeps its kind, whatever share of the rows that leaves.
            self._filter(entry, kind, wanted, name if kept else None, draws=1 if table else _DRAWS)
        for _ in range(2 * len(self.entries)):
            if tree.rows <= tree.row_limit:
                break
            entry = max(rng.choices(self.entries, k=2), key=lambda entry: entry.source.rows)
            wanted = max(tree.row_limit / tree.rows, 0.05) * rng.uniform(0.3, 1)
            self._filter(entry, "range", wanted, None, _DRAWS)

    def _filter(
        self, entry: FromEntry, kind: str, wanted: float, name: str | None, draws: int
    ) -> None:
        """Draw again while a filter keeps far fewer rows than wanted, as most equalities do."""
        for _ in range(draws):
            if kind == "or":
                other = self._rng.choice(("=", "range"))
                first, share = self._predicate(entry, "=", wanted / 2, name)
                second, more = self._predicate(entry, other, wanted / 2, name)
                text, share = f"({first} OR {second})", share + more
            else:
                text, share = self._predicate(entry, kind, wanted, name)
            if share >= wanted / 4:
                break
            kind = random_filters(1, self._rng)[0].kind
        self._tree.rows *= min(max(share, 1 / entry.source.rows), 1)
        in_on = entry.join in ("left", "anti") and entry.spelling == "on"
        (entry.conditions if in_on else self.where).append(text)

    def _predicate(
        self, entry: FromEntry, kind: str, wanted: float, name: str | None = None
    ) -> tuple[str, float]:
        if name is None:
            for _ in range(5):
                name = self.random_column(entry)[1]
                if entry.source.values(name).suits(kind):
                    break
        assert name is not None
        return entry.source.values(name).filter(self.column(entry, name), kind, wanted, self._rng)

    def _join(self, entry: FromEntry, item: str) -> str:
        join = f"{_JOIN_WORDS[entry.join]}JOIN {item}"
        if entry.spelling == "natural":
            return f"NATURAL {join}"
        if entry.spelling == "using" and entry.step:
            return f"{join} USING ({', '.join(map(self._naming.name, entry.step.columns))})"
        return f"{join} ON {' AND '.join(entry.conditions) or 'TRUE'}"


def is_lateral(entry: FromEntry) -> bool:
    return entry.subquery is not None and entry.subquery[0] == "lateral"

"""A query's logical operators, and the thesis's input encoding of them (3.2.1)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations

from plancast.queries.graph import Block, ColumnRef, QueryGraph, Relation, Term


@dataclass(eq=False, slots=True)
class Operator:
    kind: str  # join, scan, aggregate, distinct, sort, limit, union, intersect or except
    block: Block
    relations: tuple[Relation, ...] = ()  # a scan's one, a join's two
    # A join's pairs of columns; single columns for the others.
    columns: list[tuple[ColumnRef, ...]] = field(default_factory=list)

    @property
    def arguments(self) -> list[list[str]]:
        if self.kind != "scan":
            return [[_column_text(ref.origin) for ref in refs] for refs in self.columns]
        if not self.columns:
            return [[word(self.relations[0].name)]]
        return [[_column_text(ref)] for (ref,) in self.columns]

    @property
    def argument_text(self) -> str:
        return ",".join(dict.fromkeys("-".join(names) for names in self.arguments))


def operators_of(graph: QueryGraph, all_operators: bool) -> list[Operator]:
    """Block by block, outermost first: joins, scans and, if asked for, what follows them."""
    operators: list[Operator] = []
    for block in graph.root.walk():
        operators += _joins_and_scans(block)
        if all_operators:
            operators += _upper_operators(block)
    return operators


def operator_names(operators: list[Operator], numbered: bool) -> list[str]:
    counts: dict[str, int] = {}
    names = []
    for operator in operators:
        counts[operator.kind] = number = counts.get(operator.kind, 0) + 1
        names.append(f"{operator.kind}_{number}" if numbered else operator.kind)
    return names


def input_text(operators: list[Operator], numbered: bool = False) -> str:
    named = zip(operator_names(operators, numbered), operators, strict=True)
    return " ".join(f"{name} {operator.argument_text}".rstrip() for name, operator in named)


def operator_set_key(operators: list[Operator]) -> str:
    """Equal for queries with the same joins and scans, whatever their order and aliases."""
    texts = {
        " ".join([each.kind, *sorted({"-".join(sorted(names)) for names in each.arguments})])
        for each in operators
        if each.relations
    }
    return "; ".join(sorted(texts))


@lru_cache(maxsize=1 << 16)
def word(name: str) -> str:
    """A name with nothing in it that separates the parts of an encoding.

    >>> word("sales.Année-1 (€)")
    'sales.Année_1____'
    """
    return "".join(c if c.isalnum() or c == "." else "_" for c in name)


def _column_text(ref: ColumnRef) -> str:
    origin = ref.origin
    # A computed column's name is the query's own choice, like an alias.
    return f"{word(ref.relation.name)}.{word(origin.name) if origin.column else 'value'}"


def _joins_and_scans(block: Block) -> list[Operator]:
    joins: dict[frozenset[Relation], Operator] = {}
    filters: dict[Relation, list[ColumnRef]] = {}
    for term in block.predicates:
        tested = [ref for subquery in term.subqueries for ref in subquery.tested]
        links = list(_links(term))
        for left, right in links:
            pair = (left.relation, right.relation)
            join = joins.setdefault(frozenset(pair), Operator("join", block, pair))
            join.columns.append((left, right) if join.relations == pair else (right, left))
        if len({ref.relation for ref in term.columns}) == 1:
            for ref in term.columns:
                if ref.relation.block is block and not (links and ref in tested):
                    filters.setdefault(ref.relation, []).append(ref)
    scans = [
        Operator("scan", block, (relation,), [(ref,) for ref in filters.get(relation, ())])
        for relation in block.relations
        if relation in filters or len(block.relations) == 1
    ]
    return [*joins.values(), *scans]


def _links(term: Term) -> Iterator[tuple[ColumnRef, ColumnRef]]:
    """The pairs of columns through which a predicate links relations."""
    by_relation: dict[Relation, list[ColumnRef]] = {}
    for ref in dict.fromkeys(term.columns):
        by_relation.setdefault(ref.relation, []).append(ref)
    for left, right in combinations(by_relation.values(), 2):
        for i in range(max(len(left), len(right))):
            yield left[min(i, len(left) - 1)], right[min(i, len(right) - 1)]
    for subquery in term.subqueries:
        first = subquery
        while first.branches:
            first = first.branches[0]
        for tested, output in zip(subquery.tested, first.outputs, strict=False):
            if output.columns and output.columns[0].relation is not tested.relation:
                yield tested, output.columns[0]


def _upper_operators(block: Block) -> Iterator[Operator]:
    def over(kind: str, terms: list[Term]) -> Operator:
        return Operator(kind, block, (), [(term.column,) for term in terms if term.column])

    if block.set_operation:
        yield Operator(block.set_operation, block)
    if block.aggregated:
        yield over("aggregate", block.group)
    if block.distinct is not None:
        yield over("distinct", block.distinct)
    if block.order:
        yield over("sort", [key.term for key in block.order])
    if block.limit or block.offset:
        yield Operator("limit", block)

"""Give each relation of a statement an alias of its own.

EXPLAIN tells repeated aliases apart by numbering them in an order that depends on the plan.
Explaining a text in which none repeats makes alignment exact, and changes no plan.
"""

from collections.abc import Iterable
from itertools import count, pairwise

from sqlglot import exp

from plancast.queries.graph import Block, QueryGraph, Relation
from plancast.queries.names import NAME_BYTES, clipped, quoted

Edit = tuple[int, int, str]  # replace text[start:stop]


def assign_aliases(relations: list[Relation]) -> None:
    """The first to use an alias keeps it; the rest get a number, as in EXPLAIN."""
    taken = {relation.written_alias for relation in relations}
    if len(taken) == len(relations):
        for relation in relations:
            relation.alias = relation.written_alias
        return
    seen = set()
    hidden = inside_views(relations)
    # Inside a view no alias can be changed, and partitions are known by theirs alone.
    for relation in sorted(relations, key=lambda r: (r.block in hidden) * (1 - 2 * has_parts(r))):
        alias = relation.written_alias
        if alias in seen:
            # EXPLAIN gives the plain numbers to the partitions.
            stem = clipped(alias, NAME_BYTES - 10) + ("_p" if has_parts(relation) else "_")
            alias = next(name for n in count(1) if (name := f"{stem}{n}") not in taken)
            taken.add(alias)
        seen.add(alias)
        relation.alias = alias


def has_parts(relation: Relation) -> bool:
    return bool(relation.table and relation.table.children)


def with_unique_aliases(graph: QueryGraph) -> str:
    renamed = [relation for relation in graph.relations if relation.alias != relation.written_alias]
    if not renamed:
        return graph.sql
    hidden = inside_views(graph.relations)
    edits = [edit for each in renamed if each.block not in hidden for edit in alias_edits(each)]
    return edited(graph.sql, edits)


def alias_edits(relation: Relation) -> list[Edit]:
    """The changes that make the text call a relation by its unique alias."""
    name, node = quoted(relation.alias), relation.node
    written = node.args.get("alias")
    if relation.kind in ("function", "values"):
        return []  # A function's alias also names its column.
    if written and written.this:
        edits = [(written.this.meta["start"], written.this.meta["end"] + 1, name)]
    elif isinstance(node, exp.Table):
        stop = node.this.meta["end"] + 1
        edits = [(stop, stop, f" AS {name}")]
    else:
        return []
    for column in relation.mentions:
        last = column.args.get("table") or column.this
        first = column.args.get("catalog") or column.args.get("db") or last
        edits.append((first.meta["start"], last.meta["end"] + 1, name))
    return edits


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Words that come to touch are kept apart.

    >>> edited("a, (b)c", [(3, 6, "d"), (1, 1, " x")])
    'a x, d c'
    """
    parts: list[str] = []
    position = 0
    for start, stop, replacement in sorted(set(edits)):
        parts += (text[position:start], replacement)
        position = stop
    parts = [*filter(None, parts), text[position:]]
    gaps = (" " * (_is_word(a[-1]) and _is_word(b[:1])) + b for a, b in pairwise(parts))
    return parts[0] + "".join(gaps)


def _is_word(character: str) -> bool:
    return character.isalnum() or character in ("_", "$", '"')


def inside_views(relations: list[Relation]) -> set[Block]:
    views = (relation.source for relation in relations if relation.kind == "view")
    return {block for view in views if view for block in view.walk()}

"""What a step of a plan does, in words and numbers."""

from plancast.plans.node_types import GATHERS, JOINS
from plancast.plans.profile import PARENT, ProfiledNode
from plancast.tuning.report.words import amount, counted, shortened, size

_MANY_PAGES = 20  # for one lookup in an index
_LONGEST_CONDITION = 80
_KINDS = {
    **dict.fromkeys(JOINS, "join"),
    **dict.fromkeys(GATHERS, "parallel workers"),
    **dict.fromkeys(
        ("Index Scan", "Index Only Scan", "Bitmap Heap Scan", "Bitmap Index Scan"), "index scan"
    ),
    **dict.fromkeys(("Aggregate", "Group", "Unique", "WindowAgg", "SetOp"), "aggregation"),
    **{"Seq Scan": "full scan", "Sort": "sort", "Incremental Sort": "sort", "Hash": "join"},
    "CTE Scan": "whole CTE",
}


def kind_of(node: ProfiledNode) -> str:
    return _KINDS.get(node.type, "other")


def work_of(nodes: tuple[ProfiledNode, ...]) -> str:
    spilled = sum(node.spill_kb for node in nodes)
    work = _scanning(nodes) if nodes[0].source else _processing(nodes[0])
    return work + f", with {size(spilled)} spilled to disk" * bool(spilled)


def _scanning(nodes: tuple[ProfiledNode, ...]) -> str:
    first, kept = nodes[0], sum(node.rows for node in nodes)
    read, others = (
        kept + sum(node.discarded for node in nodes),
        len({node.source for node in nodes}) - 1,
    )
    source = str(first.source) + f" and {counted(others, 'other table')}" * bool(others)
    parent, *other_parents = {node.fields.get(PARENT) for node in nodes}
    if is_one_table := bool(others and parent and not other_parents):
        source = f"{counted(others + 1, 'partition')} of {parent}"
    index = first.fields.get("Index Name")
    is_selective = read >= 2 * kept + 10
    how = " with no index" * (is_selective and first.type == "Seq Scan")
    how = f" through {index}" if index and not others else how
    if index and 10 < (runs := sum(node.runs for node in nodes)) > read / 10:
        pages = sum(node.blocks_hit + node.blocks_read for node in nodes) / runs
        each = f", at {amount(pages)} pages each" * (pages > _MANY_PAGES)
        return f"{amount(runs)} lookups in {source}{how}{each}"
    words = f"reading {counted(read, 'row')} of {source}{how}"
    if is_selective:
        # Each loop's count is rounded, and so a few rows in all may show as none.
        few = "almost none" if first.loops > 1 and kept <= first.loops / 2 else amount(kept)
        words += f" to keep {'about ' * (first.loops > 1 and few[0].isdigit())}{few}"
        is_alike = is_one_table or len({node.fields.get("Filter") for node in nodes}) == 1
        if is_alike and "Filter" in first.fields:
            words += f", by the filter {shortened(first.fields['Filter'], _LONGEST_CONDITION)}"
    return words


def _processing(node: ProfiledNode) -> str:
    out, taken = counted(node.rows, "row"), counted(sum(each.rows for each in node.inputs), "row")
    if node.type in JOINS:
        if node.discarded > node.rows:
            test = node.fields.get("Join Filter") or node.fields.get("Filter")
            by = f", by the filter {shortened(test, _LONGEST_CONDITION)}" if test else ""
            pairs = amount(node.rows + node.discarded)
            return f"testing {pairs} joined rows in a {node.type} to keep {amount(node.rows)}{by}"
        return f"a {node.type} that turns {taken} into {amount(node.rows)}"
    if node.type in GATHERS:
        return f"waiting for parallel workers that return {out}"
    return {
        "Sort": f"sorting {taken}",
        "Incremental Sort": f"sorting {taken}",
        "Aggregate": f"aggregating {taken}"
        + f" into {amount(node.rows)}" * (node.rows > node.loops),
        "Unique": f"removing duplicates from {taken}",
        "WindowAgg": f"computing window functions over {taken}",
        "Hash": f"building a hash table of {taken}",
        "Materialize": f"reading {out} back from a stored result",
        "Memoize": f"{amount(node.loops)} lookups in a cache of rows",
        "Bitmap Index Scan": f"finding {out} in {node.fields.get('Index Name')}",
        "Limit": f"counting off {taken}",
    }.get(node.type, f"a step of {node.type} that returns {out}")

"""A plan tree as text for people."""

from collections.abc import Iterator

from plancast.plans.tree import PlanNode


def node_title(node: PlanNode) -> str:
    """
    >>> node_title(PlanNode("Index Scan", table="people", alias="p", index="people_pkey"))
    'Index Scan using people_pkey on people p'
    """
    words = [
        f"{node.subplan_kind}:" if node.subplan_kind else None,
        "Parallel" if node.parallel else None,
        node.partial_mode,
        node.strategy if node.strategy != "Plain" else None,
        node.join_type if node.join_type != "Inner" else None,
        node.type,
        f"using {node.index}" if node.index else None,
        "on" if node.alias else None,
        node.table if node.table != node.alias else None,
        node.alias,
    ]
    return printable(" ".join(word for word in words if word))


def printable(text: str | None) -> str:
    """A user's text on one line, unable to steer a terminal or to end a comment."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text or "")


def printable_lines(text: str) -> str:
    r"""A text made printable, but with its lines and tabs kept.

    >>> printable_lines("a\tb\n\x1b[2J")
    'a\tb\n\\x1b[2J'
    """
    return "".join(c if c in "\t\n" else printable(c) for c in text)


def render_tree(plan: PlanNode) -> str:
    """
    >>> print(render_tree(PlanNode("Limit", [PlanNode("Result", rows=1200)], rows=1)))
    Limit  (rows=1)
    └─ Result  (rows=1,200)
    """
    return "\n".join(_lines(plan, "", ""))


def _lines(node: PlanNode, branch: str, indent: str) -> Iterator[str]:
    yield f"{branch}{node_title(node)}  (rows={node.rows:,.0f})"
    children = node.children
    for child in children[:-1]:
        yield from _lines(child, indent + "├─ ", indent + "│  ")
    if children:
        yield from _lines(children[-1], indent + "└─ ", indent + "   ")

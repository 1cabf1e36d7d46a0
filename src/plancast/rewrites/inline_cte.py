"""Mark CTEs NOT MATERIALIZED, so that each use is planned with its own filters and joins."""

from collections.abc import Iterator

from msgspec.structs import replace

from plancast.rewrites.preconditions import is_repeatable, is_steady
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Cte, Values


def inline_cte(node: Block, facts: Facts) -> Iterator[Rewrite]:
    if isinstance(node, Values):
        return
    found = [each for each in node.ctes if _can_inline(each, facts)]
    for chosen in [found] * (len(found) > 1) + [[each] for each in found]:
        ctes = (replace(e, materialized=False) if e in chosen else e for e in node.ctes)
        yield Rewrite(replace(node, ctes=tuple(ctes)))


def _can_inline(cte: Cte, facts: Facts) -> bool:
    uses = facts.query.references[cte.range]
    if not uses or not (uses > 1 if cte.materialized is None else cte.materialized):
        return False
    # A fence may be all that keeps some rows from an expression that fails on them.
    if cte.materialized and facts.can_fail(facts.query.root):
        return False
    return (is_repeatable if uses > 1 else is_steady)(cte.query, facts)

"""Merge equal rows, by hashing, before they are sorted to find the first of each group."""

from collections.abc import Iterator

from plancast.rewrites.building import ONE
from plancast.rewrites.first_rows import first_rows
from plancast.rewrites.rewrite import Rewrite
from plancast.sql.properties import Facts
from plancast.sql.tree import Block, Select


def distinct_first(node: Block, facts: Facts) -> Iterator[Rewrite]:
    for first in first_rows(node, facts):
        select, columns = first.select, tuple(first.columns)
        if (
            (first.relation or select.distinct)
            and first.most == ONE
            and not first.with_ties
            and columns
            and not select.group
            and all(map(facts.equal_values_are_alike, columns))
            and not facts.before(select, "group").is_key(columns)
        ):
            rows = Select((), select.from_items, select.where, group=columns)
            yield Rewrite(first.put(first.over("distinct_rows", rows)))

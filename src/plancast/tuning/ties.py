"""Check that two results differ only among the rows that their query leaves tied."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from plancast.advice.safety import ordered_columns
from plancast.advice.ties import settled, ties_of
from plancast.postgres.timing import Run, Stopwatch
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.printer import sql_of
from plancast.sql.query import Query
from plancast.sql.tree import Const, Expr, Output, Select
from plancast.tuning.result_rows import Result


def only_ties_differ(
    query: Query,
    runs: Sequence[Run],
    results: tuple[Result, Result],
    floats: Mapping[int, float],
    stopwatch: Stopwatch,
    limit_ms: float,
) -> bool:
    """Whether the advice's result is shown to be one that the query could return.

    `runs` and `results` are the advice's and then the default's, with their values written out.
    Where only the outermost LIMIT has ties, each row must tie with the one in its place. Otherwise
    both texts must give the same result once their ties are settled by the same keys.
    """
    (advised, default), (new, old) = runs, results
    try:
        written = bind(default.sql, query.catalog)
        if new.rows is not None and not floats and (cut := _with_all_ties(written)):
            (sql, skipped, width), rows = cut, new.rows
            (seen,) = stopwatch.stream(
                [default._replace(sql=sql)], lambda: _Places(rows, skipped, width), limit_ms
            )
            return new.count == old.count and seen.reader.are_all_filled()
        ours, theirs = settled(bind(advised.sql, query.catalog)), settled(written)
        runs = [advised._replace(sql=sql_of(ours)), default._replace(sql=sql_of(theirs))]
        ordered = ordered_columns(written)
        first, second = stopwatch.stream(runs, lambda: Result(ordered), limit_ms)
    except QueryError:
        return False
    return bool(first.reader.equals(second.reader, floats))


def meets_no_tie(run: Run, catalog: Catalog, stopwatch: Stopwatch, limit_ms: float) -> bool:
    """Whether only the outermost LIMIT has ties, and it cuts through none on today's data."""
    return cuts_a_tie(run, catalog, stopwatch, limit_ms) is False


def cuts_a_tie(run: Run, catalog: Catalog, stopwatch: Stopwatch, limit_ms: float) -> bool | None:
    """Whether the outermost LIMIT parts rows that tie. None if there are ties of another kind."""
    query = bind(run.sql, catalog)
    cut, most = _with_all_ties(query), _number(getattr(query.root, "limit", None))
    if not cut or cut[1] or most is None:
        return None
    (seen,) = stopwatch.stream([run._replace(sql=cut[0])], lambda: Result(()), limit_ms)
    return seen.reader.count > most


class _Places:
    """Reads sorted rows that end in their sort keys, and finds a place for each row of a result."""

    def __init__(self, result: list[bytes], skipped: int, width: int) -> None:
        self._result, self._width = [row[:-1] for row in result], width
        self._wanted, self._tied = set(self._result), Counter[bytes]()
        self._start = self._end = -skipped  # of the rows that tie, as places in the result
        self._keys: list[bytes] = []
        self._is_possible = True

    def add(self, row: bytes) -> None:
        cells = row[:-1].split(b"\t")
        if cells[self._width :] != self._keys:
            self._fill()
            self._keys = cells[self._width :]
        if (shown := b"\t".join(cells[: self._width])) in self._wanted:
            self._tied[shown] += 1
        self._end += 1

    def are_all_filled(self) -> bool:
        self._fill()
        return self._is_possible and max(self._end, 0) >= len(self._result)

    def _fill(self) -> None:
        if taken := self._result[max(self._start, 0) : max(self._end, 0)]:
            self._is_possible &= Counter(taken) <= self._tied
        self._start = self._end
        self._tied.clear()


def _with_all_ties(query: Query) -> tuple[str, int, int] | None:
    """If only the outermost LIMIT has ties: a text for all rows up to its last tie, and their keys.

    With it come the number of rows that OFFSET skips, and the number of the query's own columns.
    """
    root = query.root
    if not isinstance(root, Select) or root.distinct or "*" in root.names:
        return None
    if query.repeats_subquery or any(risk.block != root or risk.call for risk in ties_of(query)):
        return None
    skipped, most = _number(root.offset) if root.offset else 0, _number(root.limit)
    if skipped is None:
        return None
    keys = tuple(Output(key.expr, f"key {i}") for i, key in enumerate(root.order))
    limit = Const("integer", str(skipped + most)) if keys and most is not None else None
    whole = replace(
        root, outputs=root.outputs + keys, limit=limit, offset=None, with_ties=bool(limit)
    )
    return sql_of(query.with_root(whole)), skipped, len(root.outputs)


def _number(count: Expr | None) -> int | None:
    return int(count.value) if isinstance(count, Const) and count.value.isdecimal() else None

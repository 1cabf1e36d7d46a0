"""Check what advice assumes against the schema that a live connection sees."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from plancast.advice.assumptions import AssumedTable, Assumptions
from plancast.advice.usable import NeededIndex
from plancast.postgres.tables import TYPE_NAME, RowSource, read_definitions
from plancast.sql.names import quoted
from plancast.sql.normalized import OWN_MARK
from plancast.sql.quoting import sql_string

T = TypeVar("T")
Ask = Callable[..., Awaitable[list[Any]]]  # runs a text with its values, and gives its rows

NO_INDEX = "an index that it needs does not exist"
HAS_INDEXES = "the indexes that take its place exist"

_MOST_REMEMBERED = 256
_VERSION = "concat(xmin, ':', xmax, ctid)"  # of a row; quicker to print than a record
_MOMENT = (
    "pg_current_snapshot(), pg_current_xact_id_if_assigned() IS NULL,"
    " current_setting('transaction_isolation'), pg_postmaster_start_time(),"
    " quote_ident(current_database()), quote_ident(current_user)"
)

# A transaction that keeps its snapshot reads catalog rows that the planner no longer goes by.
_OUTDATED = """
SELECT current_setting('transaction_isolation') NOT LIKE 'read %' AND EXISTS (
    SELECT FROM (SELECT {oids} AS oids) AS named, LATERAL ({versions}) AS version
    WHERE age(xmax) <= age(pg_snapshot_xmin(pg_current_snapshot())::xid))
"""
_FUNCTIONS = f"""
SELECT proname::text, provolatile = 'v', concat(repeat('setof ', proretset::int), {TYPE_NAME}, (
    SELECT '(' || string_agg({TYPE_NAME}, ', ' ORDER BY n) || ')'
    FROM unnest(proallargtypes, proargmodes) WITH ORDINALITY a(type, mode, n)
    JOIN pg_type t ON t.oid = a.type
    WHERE mode IN ('o', 'b', 't') AND prorettype = 'record'::regtype))
FROM pg_proc JOIN pg_type t ON t.oid = prorettype WHERE proname = ANY (%s)
"""


class SchemaCheck:
    """One piece of advice's check, which is cheap enough to run before each use.

    `lock` locks the relations as the query would, so that no migration comes between the two.
    `stamp` gives the versions of their catalog rows, and the schema is read only for a new stamp.
    `moment` is far cheaper to select, and tells that no transaction has ended since the last stamp.
    """

    def __init__(
        self,
        assumptions: Assumptions,
        needs: Sequence[NeededIndex] = (),
        until: Sequence[NeededIndex] = (),
    ) -> None:
        self._assumptions, self._needs, self._until = assumptions, needs, until
        self._verdicts = dict[str, str | None]()
        relations = assumptions.relations
        self._oids = f"ARRAY[{', '.join(map(_oid, relations))}]::oid[]"
        self._sources = _catalog_rows(assumptions)
        named = [f"{_name(r)} AS t{i}" for i, r in enumerate(relations) if r.lookup != "view"]
        # Reading the names takes the locks, and a CTE that nothing uses is never planned.
        lock = f"WITH locked AS (SELECT FROM {', '.join(named)}) {OWN_MARK} SELECT;"
        self.lock = lock if named else ""
        sources = dict.fromkeys([*self._sources, *map(_valid_indexes, (*needs, *until))])
        versions = "".join(f", ARRAY(SELECT {_VERSION} {each})" for each in sources)
        self.stamp = (
            f"(SELECT (pg_postmaster_start_time(), current_database(), oids{versions})::text"
            f" FROM (SELECT {self._oids} AS oids OFFSET 0) AS named)"
        )
        self.moment = f"{OWN_MARK} concat_ws(' ', {_MOMENT}, {self._oids})"
        self.is_quiet = False  # whether the next moment is likely to be the last one again
        self._last: tuple[str, str] | None = None

    def stamp_at(self, moment: str, stamp: str | None) -> str | None:
        """The stamp that was selected with a moment, or else the one that it is known to have."""
        last = self._last
        if stamp is None:
            return last[1] if last and last[0] == moment else None
        snapshot, _, rest = moment.partition(" ")
        oldest, newest, _ = snapshot.split(":")
        # A standby does not list the transactions that are under way, so there must be none.
        is_settled = oldest == newest and rest.startswith("t read ")
        self.is_quiet = is_settled and (not last or last[0] == moment)
        self._last = (moment if is_settled else ""), stamp
        return stamp

    async def problem(self, ask: Ask, stamp: str) -> str | None:
        """The assumption that is broken, if any, in the transaction that selected `stamp`."""
        try:
            return self._verdicts[stamp]
        except KeyError:
            pass
        versions = " UNION ALL ".join(f"(SELECT xmax {each})" for each in self._sources)
        # Under the advice's settings these would be compiled, and a session that has compiled
        # starts its parallel workers slowly ever after.
        await ask("SAVEPOINT plancast_check; SET LOCAL jit = off")
        is_outdated = (await ask(_OUTDATED.format(oids=self._oids, versions=versions)))[0][0]
        verdict = None if is_outdated else await _Replay().of(self._judged, ask)
        await ask("ROLLBACK TO plancast_check; RELEASE plancast_check")
        if is_outdated:
            return "the schema has changed since the transaction began"
        if len(self._verdicts) >= _MOST_REMEMBERED:
            self._verdicts = {}
        self._verdicts[stamp] = verdict
        return verdict

    def _judged(self, cursor: RowSource) -> str | None:
        missing = self._missing(cursor, (*self._needs, *self._until))
        oids = _column(cursor, f"SELECT unnest({self._oids})")
        tables = read_definitions(cursor, filter(None, oids))
        # That has set the time zone and the styles, by which an index's constants are printed.
        missing = self._missing(cursor, missing)
        if any(each in missing for each in self._needs):
            return NO_INDEX
        if self._until and not missing:
            return HAS_INDEXES
        cursor.execute(_FUNCTIONS, [list(self._assumptions.functions)])
        functions = cursor.fetchall()
        volatile = [name for name, is_volatile, _ in functions if is_volatile]
        results = {(name, result) for name, _, result in functions}
        return self._assumptions.broken_by([tables.get(oid) for oid in oids], volatile, results)

    def _missing(self, cursor: RowSource, needs: Sequence[NeededIndex]) -> list[NeededIndex]:
        def exists(need: NeededIndex) -> bool:
            found = _column(cursor, f"SELECT pg_get_indexdef(indexrelid) {_valid_indexes(need)}")
            return any(each.endswith(f" USING {need.definition}") for each in found)

        return [each for each in needs if not exists(each)]


class _Unanswered(Exception):
    pass


class _Replay:
    """A cursor by which sync code reads through a driver that may be async.

    The code is run anew after each query that had no answer yet, so it must ask the same again.
    """

    def __init__(self) -> None:
        self._answers: list[list[Any]] = []
        self._asked = 0

    async def of(self, read: Callable[[RowSource], T], ask: Ask) -> T:
        while True:
            self._asked = 0
            try:
                return read(self)
            except _Unanswered as question:
                self._answers.append(await ask(*question.args))

    def execute(self, sql: str, values: Any = None) -> None:
        if self._asked == len(self._answers):
            raise _Unanswered(sql, values)
        self._asked += 1

    def fetchall(self) -> list[Any]:
        return self._answers[self._asked - 1]


def _catalog_rows(assumptions: Assumptions) -> list[str]:
    """FROM and WHERE for each kind of row whose change could break an assumption."""
    relations = assumptions.relations
    sources = [
        "FROM pg_class WHERE oid = ANY (oids)",
        "FROM pg_attribute WHERE attrelid = ANY (oids) AND attnum > 0",
    ]
    if any(each.keys for each in relations):
        sources.append("FROM pg_index WHERE indrelid = ANY (oids) AND indisunique")
    if any(each.keys or each.not_null for each in relations):
        # A table that inherits can repeat its parent's keys, and drop its NOT NULL.
        heir = "SELECT xmin, xmax, ctid FROM pg_inherits WHERE inhparent = parent LIMIT 1"
        sources.append(f"FROM unnest(oids) AS parent, LATERAL ({heir}) AS heir")
    if any(each.foreign_keys for each in relations):
        sources.append("FROM pg_constraint WHERE conrelid = ANY (oids) AND contype = 'f'")
        sources.append("FROM pg_trigger WHERE tgrelid = ANY (oids) AND tgisinternal")
        sources.append("FROM pg_class WHERE oid = ANY (oids) AND row_security_active(oid)")
    if any(each.definition for each in relations):
        sources.append("FROM pg_rewrite WHERE ev_class = ANY (oids)")
    if names := ", ".join(map(sql_string, assumptions.functions)):
        sources.append(f"FROM pg_proc WHERE proname IN ({names})")
    return sources


def _valid_indexes(need: NeededIndex) -> str:
    return f"FROM pg_index WHERE indrelid = {_found(need.schema, need.table)} AND indisvalid"


def _name(relation: AssumedTable) -> str:
    is_bare = relation.lookup in ("search_path", "session")
    return f"{quoted(relation.schema)}." * (not is_bare) + quoted(relation.name)


def _oid(relation: AssumedTable) -> str:
    if relation.lookup == "view":
        return _found(relation.schema, relation.name)
    return f"{sql_string(_name(relation))}::regclass::oid"


def _found(schema: str, name: str) -> str:
    """A relation's OID. A cast would need a right to its schema, which reading a view does not."""
    namespace = f"relnamespace = to_regnamespace({sql_string(quoted(schema))})"
    return f"(SELECT oid FROM pg_class WHERE relname = {sql_string(name)} AND {namespace})"


def _column(cursor: RowSource, sql: str) -> list[Any]:
    cursor.execute(sql)
    return [value for (value,) in cursor.fetchall()]

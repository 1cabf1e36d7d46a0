"""indexes.sql: the statements that make what is recommended, without blocking a write."""

from collections.abc import Iterable, Iterator

from plancast.advice.stored import Entry
from plancast.plans.render import printable
from plancast.sql.catalog import Catalog, Table
from plancast.sql.quoting import sql_name
from plancast.tuning.indexes.definition import Definition, qualified
from plancast.tuning.indexes.found import Helped, Indexes, Recommended
from plancast.tuning.outcomes import Tuned
from plancast.tuning.report.words import duration, for_command, shortened, size

_ONCE = "IF NOT EXISTS "
_METHODS = {
    "sandbox": "Each was built and MEASURED on a sandbox.",
    "hypopg": "These are ESTIMATES, by HypoPG. --sandbox measures them on a copy.",
    "model": "These are ESTIMATES, by plancast's planner. --sandbox measures them on a copy.",
}
_HOW_TO_RUN = (
    "Run it outside a transaction: psql -v ON_ERROR_STOP=1 -f indexes.sql",
    "A build that is stopped leaves an invalid index. Drop that before you run this again.",
)
_LONGEST_NAME = 60


def statements_of(definition: Definition, catalog: Catalog, installation: str | None) -> list[str]:
    table = catalog.find(definition.table, definition.schema)
    assert table
    if definition.kind == "statistics":
        return [definition.creation(_ONCE), *analysis(definition)]
    first = [installation] if installation and definition.keys[0].is_trigram else []
    leaves = [(each.schema, each.name) for each in _leaves(table, catalog)]
    builds = [definition.creation(f"CONCURRENTLY {_ONCE}", on=each) for each in leaves]
    # A partitioned table refuses CONCURRENTLY. It adopts its partitions' indexes, and builds none.
    parent = [definition.creation(_ONCE)] if table.kind == "partitioned" else []
    return [*first, *builds, *parent, *analysis(definition)]


def analysis(definition: Definition) -> list[str]:
    """The planner knows nothing of an expression, or of columns together, until ANALYZE."""
    is_plain = all(key.column for key in definition.keys)
    columns = f" ({', '.join(key.text for key in definition.keys)})" * is_plain
    return [f"ANALYZE {qualified(*definition.place)}{columns}"] * definition.needs_analyze


def script_of(tuned: Tuned, is_kedro: bool = False) -> str:
    indexes = tuned.indexes
    assert indexes
    total = size(sum(each.bytes for each in indexes.recommended) / 1024)
    about = "about " * (not indexes.is_measured)
    heading = [
        f"{len(indexes.recommended)} to create, of {about}{total} in all.",
        _METHODS[indexes.method],
        *_HOW_TO_RUN,
    ]
    if not indexes.recommended:
        heading = ["This run recommends no index or statistics object."]
    parts = [_comments(for_command(line, is_kedro) for line in (*heading, *indexes.notes))]
    if indexes.recommended:
        path = ", ".join(map(sql_name, indexes.search_path)) or "''"
        parts.append(f"SET client_encoding = 'UTF8';\nSET search_path = {path};\n")
    for each in indexes.recommended:
        statements = "".join(f"{statement};\n" for statement in each.statements)
        parts.append(_comments(_described(each, indexes, tuned)) + statements)
    return "\n".join(parts)


def _leaves(table: Table, catalog: Catalog) -> Iterator[Table]:
    if table.kind in ("table", "materialized"):
        yield table
    for each in table.partitioning.partitions if table.partitioning else ():
        if child := catalog.find(each.name, each.schema):
            yield from _leaves(child, catalog)


def _described(one: Recommended, indexes: Indexes, tuned: Tuned) -> Iterator[str]:
    about = "about " * (one.method != "sandbox")
    room = f"{about}{size(one.bytes / 1024)}. " * (one.kind == "index")
    helped = indexes.helped_by(one)
    purpose = "It helps" if helped else "It keeps the others from slowing a query."
    yield f"{one.summary}: {room}{purpose}"
    for each in helped:
        entry = tuned.outcomes[each.number - 1].entry
        named = f" ({shortened(entry.name, _LONGEST_NAME)})" if entry.name else ""
        named += ", with drawn values" * bool(entry.drawn)
        yield f"  query {each.number}{named}: {'; '.join(_gains(each, tuned, about))}"
    yield from one.remarks


def _gains(helped: Helped, tuned: Tuned, about: str) -> Iterator[str]:
    outcome = tuned.outcomes[helped.number - 1]
    entry, is_changed = outcome.entry, bool(helped.sql or helped.settings)
    default_ms = entry.default_ms or outcome.cut_off_ms or helped.before_ms
    if helped.written_ms and helped.written_ms < default_ms:
        at_least = "at least " * (entry.at_least or bool(outcome.cut_off_ms))
        yield f"{at_least}{duration(default_ms)} to {about}{duration(helped.written_ms)} as written"
    if is_changed and helped.after_ms < helped.before_ms:
        how = _how(helped, entry)
        yield f"{duration(helped.before_ms)} to {about}{duration(helped.after_ms)} {how}"


def _how(helped: Helped, entry: Entry) -> str:
    if entry.with_indexes:
        return f"as in sql/query_{helped.number:03}_with_indexes.sql"
    advice = entry.advice
    if advice and (helped.sql or advice.sql, helped.settings) == (advice.sql, advice.settings):
        return "under its advice"
    return "once rewritten: tune again after the build"


def _comments(lines: Iterable[str]) -> str:
    return "".join(f"-- {printable(line)}\n" for line in lines)

"""A file that holds one query, and perhaps the planner settings to run it under."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from plancast.advice.safety import why_unsafe
from plancast.advice.stored import TOLERATED
from plancast.errors import PlancastError
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.sql.parser import text_of, tokenize
from plancast.sql.query import Query
from plancast.workloads.readers.statements import SELECT, UNKNOWN, Statement, read_statements

_TRANSACTION = ("BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT")
_FENCE = "```"  # as around the code in a chat model's answer
_ONE_SELECT = "Give one SELECT, after any SET of a planner setting."


class QueryFile(NamedTuple):
    name: str
    sql: str
    settings: dict[str, str]
    query: Query


def read_query_file(path: Path, catalog: Catalog) -> QueryFile:
    """Refuses a file that would do anything but read, so that none of it is run."""
    settings: dict[str, str] = {}
    found: QueryFile | None = None
    for statement in _statements(path):
        try:
            kind = statement.kind
            if not statement.closed:
                raise QueryError("a quote or comment is never closed")
            if kind in _TRANSACTION or (found and kind == "RESET"):
                continue
            if found or kind not in (SELECT, "SET"):
                what = "this is not SQL" if kind == UNKNOWN else f"{kind} is not run"
                raise QueryError(
                    f"{'a statement follows the query' if found else what}. {_ONE_SELECT}"
                )
            if kind == "SET":
                settings.update([_setting(statement.text, catalog)])
                continue
            query = bind(statement.text, catalog)
            if reason := why_unsafe(query, TOLERATED):
                raise QueryError(f"it is not run, as {reason}")
            found = QueryFile(str(path), statement.text, settings, query)
        except QueryError as error:
            line, column = statement.place(error.offset or 0)
            raise PlancastError(f"{path}, line {line}, column {column}: {error}") from None
    if not found:
        raise PlancastError(f"{path} holds no query. {_ONE_SELECT}")
    return found


def _statements(path: Path) -> list[Statement]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return read_statements(_unfenced(file), str(path))
    except UnicodeDecodeError:
        raise PlancastError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise PlancastError(f"Cannot read {path}: {error.strerror}.") from None


def _unfenced(lines: Iterable[str]) -> Iterator[str]:
    is_fenced = False
    for number, line in enumerate(lines):
        is_fenced |= not number and line.startswith(_FENCE)
        yield "\n" if is_fenced and line.startswith(_FENCE) else line


def _setting(sql: str, catalog: Catalog) -> tuple[str, str]:
    words = [each for each in tokenize(sql)[1:] if each.word not in ("local", "session")]
    name = text_of(words[0]).lower() if words else ""
    if name not in catalog.settings or name == "standard_conforming_strings":
        raise QueryError(
            "only a planner setting may be set here. Give any other in the DSN, as in"
            " options=-csearch_path=shop"
        )
    if len(words) != 3 or words[1].text.lower() not in ("=", "to"):
        raise QueryError("write SET NAME = 'VALUE'")
    return name, text_of(words[2])

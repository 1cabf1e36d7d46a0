"""Apply stored advice from an application that uses psycopg2."""

from pathlib import Path
from typing import Any

from psycopg2.extensions import TRANSACTION_STATUS_IDLE, encodings

from plancast.advice.pinning import Advice
from plancast.advice.shapes import Slot, shape_of, with_values
from plancast.advice.stored import read_entries
from plancast.postgres.connection import set_local
from plancast.queries.errors import QueryError

_SHOW = "SELECT current_setting(name) AS value FROM unnest(%s::text[]) AS name"


class Advisor:
    """`Advisor(folder).execute(cursor, sql, parameters)` stands in for `cursor.execute`."""

    def __init__(self, path: Path | str) -> None:
        self._by_words: dict[tuple[str | None, ...], list[tuple[list[Slot], Advice]]] = {}
        for entry in read_entries(path):
            if entry.advice:
                words, slots = shape_of(entry.query)
                self._by_words.setdefault(words, []).append((slots, entry.advice))

    def execute(self, cursor: Any, sql: Any, parameters: Any = None) -> bool:
        """Returns whether advice was applied. The settings are as before when it returns."""
        connection = cursor.connection
        sent = cursor.mogrify(sql, parameters).decode(encodings[connection.encoding])
        found = self.advice_for(sent)
        if found is None:
            cursor.execute(sql, parameters)
            return False
        text, settings = found
        names = list(settings)
        with connection.cursor() as aside:
            aside.execute(_SHOW, [names])
            before = [row["value"] if isinstance(row, dict) else row[0] for row in aside]
            # SET LOCAL needs a transaction. One of the caller's begins with its first statement.
            if is_alone := connection.info.transaction_status == TRANSACTION_STATUS_IDLE:
                aside.execute("BEGIN")
            try:
                set_local(aside, settings)
                cursor.execute(text)
                set_local(aside, dict(zip(names, before, strict=True)))
            finally:
                if is_alone and not connection.closed:
                    aside.execute("COMMIT")
        return True

    def advice_for(self, sql: str) -> tuple[str, dict[str, str]] | None:
        """The text to run and its settings, for a statement with its values written out."""
        try:
            words, given = shape_of(sql)
        except QueryError:
            return None
        for slots, advice in self._by_words.get(words, ()):
            pairs = list(zip(slots, given, strict=True))
            literals = {ours.number: theirs.text for ours, theirs in pairs if ours.number}
            if all(_fits(theirs, ours, literals) for ours, theirs in pairs):
                return with_values(advice.sql, literals), advice.settings
        return None


def _fits(given: Slot, tuned: Slot, literals: dict[int, str]) -> bool:
    """A rewritten sum or average relies on the types of the placeholders in it."""
    if not tuned.number:
        return given.text == tuned.text
    is_compared_number = tuned.cast == "numeric" and given.value is not None and not given.cast
    has_type = tuned.cast.lower() in ("", given.cast.lower()) or is_compared_number
    return has_type and given.text == literals[tuned.number]

"""The values that psycopg 3 binds on the server, and the same values bound to another text."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from plancast.sql.fingerprint import Argument
from plancast.sql.parser import tokenize

_REMEMBERED_CHARACTERS = 10_000
_TRUTHS = {"t": "true", "f": "false"}

Mark = tuple[int | str, str]  # a value's position or name, and its format: s, t or b


class Binding:
    """A statement as the server gets it, with `$n`. Raises what it likes for a malformed one."""

    def __init__(self, cursor: Any, sql: Any, parameters: Any) -> None:
        if isinstance(sql, bytes):
            sql = sql.decode(cursor.connection.info.encoding)
        elif not isinstance(sql, str):
            sql = sql.as_string(cursor)
        self._cursor, self._parameters, self._is_raw = cursor, parameters, _is_raw(cursor.__class__)
        self.text: str = sql
        self._marks: tuple[Mark, ...] = ()
        if self._is_raw:
            self._marks = tuple((i, "s") for i in range(len(parameters or ())))
        elif parameters is not None:
            read = _remembered if len(sql) < _REMEMBERED_CHARACTERS else _read_marks
            self.text, self._marks = read(sql)

    def arguments(self) -> list[Argument]:
        """Each value in PostgreSQL's text form, with the type that the driver declares for it."""
        from psycopg.adapt import PyFormat, Transformer

        parameters, marks = self._parameters, self._marks
        if not isinstance(parameters, Mapping) and len(parameters or ()) != len(marks):
            raise ValueError("each placeholder needs one value")
        transformer, arguments = Transformer(self._cursor), []
        for key, format_ in marks:
            if (value := parameters[key]) is None:
                arguments.append(Argument(None))
                continue
            data = transformer.get_dumper(value, PyFormat.TEXT).dump(value)
            text = None if data is None else bytes(data).decode(transformer.encoding)
            kind = self._type_name(transformer.get_dumper(value, PyFormat(format_)).oid)
            arguments.append(Argument(_TRUTHS.get(text or "") if kind == "bool" else text, kind))
        return arguments

    def rebound(self, sql: str) -> tuple[str, Any]:
        """Another text with some of the `$n`, and its parameters, as the cursor takes them."""
        split = _remembered_split if len(sql) < _REMEMBERED_CHARACTERS else _split
        pieces, numbers = split(sql)
        marks = {n: self._marks[n - 1] for n in numbers}
        if not marks:
            return sql, None
        values = {str(n): self._parameters[key] for n, (key, _) in marks.items()}
        if self._is_raw:
            spelled = {n: f"${i}" for i, n in enumerate(marks, start=1)}
        else:
            spelled = {n: f"%({n}){format_}" for n, (_, format_) in marks.items()}
            pieces = tuple(each.replace("%", "%%") for each in pieces)
        text = "".join(piece + spelled[n] for piece, n in zip(pieces, numbers, strict=False))
        return text + pieces[-1], list(values.values()) if self._is_raw else values

    def _type_name(self, oid: int) -> str:
        if not (known := oid and self._cursor.adapters.types.get(oid)):
            return f"type {oid}" if oid else ""
        return str(known.name) + "[]" * (oid != known.oid)


def _read_marks(sql: str) -> tuple[str, tuple[Mark, ...]]:
    """As the driver reads them, which knows no SQL.

    >>> _read_marks("a %% %(x)s = '%(y)b' OR %(x)s")
    ("a % $1 = '$2' OR $1", (('x', 's'), ('y', 'b')))
    """
    numbers: dict[Mark, int] = {}
    parts, done = list[str](), 0
    while (at := sql.find("%", done)) >= 0:
        end = sql.index(")", at) + 1 if sql[at + 1] == "(" else at + 1
        mark = sql[at + 2 : end - 1] or len(numbers), sql[end]
        is_escape = sql[at + 1] == "%"
        parts += (
            sql[done:at],
            "%" if is_escape else f"${numbers.setdefault(mark, len(numbers) + 1)}",
        )
        done = end + 1
    return "".join(parts) + sql[done:], tuple(numbers)


def _split(sql: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The pieces around a text's placeholders, and the placeholders' numbers."""
    found = [each for each in tokenize(sql) if each.kind == "placeholder"]
    starts, stops = [0, *(each.stop for each in found)], [*(each.start for each in found), len(sql)]
    pieces = tuple(sql[start:stop] for start, stop in zip(starts, stops, strict=True))
    return pieces, tuple(int(each.text[1:]) for each in found)


_remembered, _remembered_split = lru_cache(512)(_read_marks), lru_cache(512)(_split)


@lru_cache
def _is_raw(cursor: type) -> bool:
    from psycopg.raw_cursor import RawCursorMixin

    return issubclass(cursor, RawCursorMixin)

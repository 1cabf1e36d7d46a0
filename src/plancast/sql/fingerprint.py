"""A statement apart from its values, so that its repeats can be recognized with no catalog."""

from collections.abc import Iterable, Sequence
from sys import intern
from typing import Any, Literal, NamedTuple

from plancast.sql.parser import Token, text_of, tokenize_select
from plancast.sql.quoting import sql_string
from plancast.sql.type_names import INTERVAL_FIELDS, read_type

ANY, ALL = "= any", "<> all"  # the words of IN and NOT IN too
COMPARISONS = {"=", "<>", "!=", "<", "<=", ">", ">=", "like", "ilike"}

_STRING, _PLACEHOLDER = "'", "$"  # the marks of those tokens
_TYPE_KEYWORDS = {"time", "timestamp", "interval", "numeric", "decimal", "int", "integer", "text"}
_TYPE_KEYWORDS |= {"bigint", "smallint", "boolean", "real", "double", "varchar", "json"}
_BEFORE_VALUE = {*COMPARISONS, "between", "and", "limit", "offset", "first", "next"}
_BEFORE_VALUE |= {"@>", "<@", "&&", "~", "~*", "!~", "!~*"}
_AFTER_VALUE = {"", ")", ",", *_BEFORE_VALUE}
# A minus sign after one of these belongs to its number.
_BEFORE_SIGN = {*_BEFORE_VALUE, *"([,+-*/%^", "select", "where", "or", "not", "having", "on"}
_BEFORE_SIGN |= {"case", "when", "then", "else", "from", "for", "->", "->>"}
_ENDS_OUTPUTS = {"from", "where", "group", "having", "order", "limit", "offset", "fetch"}
_ENDS_OUTPUTS |= {"union", "intersect", "except", "window"}
_STARTS_SLOT = {*_TYPE_KEYWORDS, _STRING, _PLACEHOLDER, "-", "cast", "array"}
_STARTS_SLOT |= {"true", "false", "null"}
# These take any type, and a plain string for text. Elsewhere one may be jsonb, citext or an array.
_TAKE_TEXT = {"concat", "concat_ws", "format", "count", "json_object_agg", "jsonb_object_agg"}
_TAKE_TEXT |= {"json_build_object", "jsonb_build_object", "json_build_array", "jsonb_build_array"}
_NUMBERS = ("integer", "number")
_QUANTIFIED = {("=", "any"): ANY, ("<>", "all"): ALL, ("!=", "all"): ALL}

Kind = Literal["number", "string", "boolean", "null", "placeholder", "in", "array"]


class Slot(NamedTuple):
    """A literal or placeholder with its sign and its cast, or a list of nothing but those."""

    start: int
    stop: int
    text: str
    kind: Kind
    constant: str | None = None  # in PostgreSQL's text form
    type: str = ""  # by its cast or its own look, however spelled; none for a plain string
    cast: str = ""  # as it is written
    number: int | None = None  # the n of $n
    items: tuple["Slot", ...] = ()
    uncast: "Slot | None" = None  # the same without its cast, if it has one
    may_vary: bool = False  # whether a placeholder could stand here
    is_whole_operand: bool = False  # of a comparison, so that 5 and 5.0 mean the same
    names_column: bool = False  # as an output with no alias does
    is_equated: bool = False  # as either side of `=` is
    takes: Literal["", "any", "integer", "text"] = ""  # types that its place treats alike
    clause: tuple[int, int, str] | None = None  # from IN, `= ANY` or `<> ALL` on, and which it is

    @property
    def is_list(self) -> bool:
        return self.kind in ("in", "array")

    @property
    def value(self) -> str | None:
        """What a driver would send for it. A list is an array."""
        return array_text(each.constant for each in self.items) if self.is_list else self.constant


class Fingerprint(NamedTuple):
    # None for each slot. A word with a space in it stands for several spellings.
    words: tuple[str | None, ...]
    slots: list[Slot]

    def scalars(self) -> list[Slot]:
        """The slots, with each list's items in its place."""
        return [each for slot in self.slots for each in (slot.items if slot.is_list else [slot])]


class Argument(NamedTuple):
    """A value that is bound to a placeholder."""

    value: str | None
    type: str = ""  # unless the server infers it


def fingerprint(sql: str) -> Fingerprint:
    """Spacing, comments, the case of keywords and the length of a list make no difference.

    >>> found = fingerprint("SELECT a FROM t WHERE b > -1.5 AND c IN (DATE '2020-01-01', NULL)")
    >>> [(slot.value, slot.type) for slot in found.slots]
    [('-1.5', 'numeric'), ('{"2020-01-01",NULL}', '')]
    >>> found.words == fingerprint("select a from t where b>$1 and c=any($2)").words
    True
    """
    return _SlotReader(sql).read()


def bound(slot: Slot, arguments: Sequence[Argument]) -> Slot:
    """A slot with the values of its placeholders. Raises IndexError if one has none."""
    if slot.uncast:
        slot = slot._replace(uncast=bound(slot.uncast, arguments))
    if slot.is_list:
        items = tuple(bound(each, arguments) for each in slot.items)
        is_inferred = slot.kind == "array" and not slot.cast
        return slot._replace(items=items, type=_array_type(items) if is_inferred else slot.type)
    if not slot.number:
        return slot
    value, own = arguments[slot.number - 1]
    return slot._replace(constant=value, type=slot.type or own)


def array_text(values: Iterable[str | None]) -> str:
    r"""
    >>> print(array_text(["1", 'a "b"', None]))
    {1,"a \"b\"",NULL}
    """

    def element(value: str | None) -> str:
        if value is None or value.isdigit():
            return value or "NULL"
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + ",".join(map(element, values)) + "}"


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace each `text[start:stop]`. A replacement is kept apart from a word before it.

    >>> edited("a LIKE'b'", [(6, 9, "$1")])
    'a LIKE $1'
    """
    parts: list[str] = []
    done = 0
    for start, stop, replacement in sorted(edits):
        gaps = [" " * (c.isalnum() or c == "_") for c in (text[start - 1], text[stop : stop + 1])]
        parts += (text[done:start], gaps[0], replacement, gaps[1])
        done = stop
    return "".join(parts) + text[done:]


class _SlotReader:
    """Reads a statement's slots: from a token's index to a slot and the next index, or None."""

    def __init__(self, sql: str) -> None:
        self._sql, self._tokens = sql, tokenize_select(sql)
        self._marks = [*map(_mark, self._tokens), *[""] * 8]

    def read(self) -> Fingerprint:
        tokens, marks = self._tokens, self._marks
        words: list[str | None] = []
        slots: list[Slot] = []
        within, i = [""], 0  # "outputs", "keys", "texts" or none, for each open parenthesis
        while i < len(tokens):
            mark, found = marks[i], None
            if mark in (".", ",") or (
                mark[0] == '"' and marks[i + 1] != _STRING
            ):  # most of an ORM's
                words.append(intern(mark))
                i += 1
                continue
            if mark in ("in", "not", "=", "<>", "!=") and (found := self._clause(i)):
                words.append(found[0].clause and found[0].clause[2])
            elif mark == "(" and marks[i - 1] == "extract" and (found := self._field(i)):
                del words[-3 if marks[i - 2] == "." else -1 :]
                words.append("extract (")
                within.append("")
            elif within[-1] == "keys" and self._is_position(i):
                mark = f"column {mark}"
            elif mark in _STARTS_SLOT or marks[i + 1] == _STRING or tokens[i].kind in _NUMBERS:
                found = self._value(i)
                found = found and (self._placed(found[0], i, found[1], within[-1]), found[1])
            if found:
                slots.append(found[0])
                words.append(None)
                i = found[1]
                continue
            if mark in ("(", "["):
                are_keys = marks[i - 1] == "on" and marks[i - 2] == "distinct"
                within.append("keys" if are_keys else "texts" * (marks[i - 1] in _TAKE_TEXT))
            elif mark in (")", "]") and len(within) > 1:
                within.pop()
            elif mark == "by":
                within[-1] = "keys" * (marks[i - 1] != "partition")
            elif mark == "select" or mark in _ENDS_OUTPUTS:
                within[-1] = "outputs" * (mark == "select" and marks[i - 2] not in ("exists", "in"))
            words.append(intern(mark))
            i += 1
        return Fingerprint(tuple(words), slots)

    def _is_position(self, i: int) -> bool:
        """Whether a token names an output, as in `ORDER BY 2`, and so is no value."""
        before, after = self._marks[i - 1], self._marks[i + 1]
        is_whole = before in ("by", ",", "(") and (after in ("", ",", ")") or after.isidentifier())
        return is_whole and self._tokens[i].kind == "integer"

    def _placed(self, slot: Slot, start: int, stop: int, within: str) -> Slot:
        marks = self._marks
        before, after = marks[start - 1], marks[stop]
        is_operand = before in _BEFORE_VALUE
        is_text = before == "||" or (before == "(" and marks[start - 2] in ("lower", "upper"))
        may_vary = is_operand or (slot.kind == "string" and (is_text or bool(slot.cast)))
        is_days = before == "-" and marks[start - 2] == "current_date"
        is_tested = before in ("(", "where", "and", "or") and after == "is"
        is_tested &= marks[stop + 1 + (marks[stop + 1] == "not")] == "null"
        is_argument = within == "texts" and before in ("(", ",") and after in (",", ")")
        ends_output = within == "outputs" and (after in ("", ",", ")") or after in _ENDS_OUTPUTS)
        return slot._replace(
            may_vary=(may_vary or is_days) and (slot.constant is not None or slot.is_list),
            takes="any" if is_tested else "integer" if is_days else "text" if is_argument else "",
            is_equated="=" in (before, after),
            is_whole_operand=is_operand and (after in _AFTER_VALUE or after.isidentifier()),
            names_column=ends_output and before in ("select", "distinct", ",", ")"),
        )

    def _clause(self, i: int) -> tuple[Slot, int] | None:
        marks, at = self._marks, i + (self._marks[i] == "not")
        if marks[at] == "in" and marks[at + 1] == "(":
            word, found = ALL if at > i else ANY, self._list(at + 2, ")")
            if not (found and found[0]):
                return None
            items, stop = found
            items = tuple(each._replace(is_whole_operand=True) for each in items)
            slot = self._slot(at + 2, stop, "in", items=items)
        elif (word := _QUANTIFIED.get((marks[i], marks[i + 1]), "")) and marks[i + 2] == "(":
            if not (value := self._value(i + 3)) or marks[value[1]] != ")":
                return None
            slot, stop = value
        else:
            return None
        clause = self._tokens[i].start, self._tokens[stop].stop, word
        return slot._replace(may_vary=slot.kind != "null", clause=clause), stop + 1

    def _field(self, i: int) -> tuple[Slot, int] | None:
        """The first argument of `extract(year FROM d)` and of `pg_catalog.extract('year', d)`."""
        marks = self._marks
        if marks[i - 2] == ".":
            found = self._value(i + 1) if marks[i - 3] == "pg_catalog" else None
            return (found[0], found[1] + 1) if found and marks[found[1]] == "," else None
        if marks[i + 2] != "from":
            return None
        if (token := self._tokens[i + 1]).kind == "placeholder":
            return self._slot(i + 1, i + 2, "placeholder", number=int(token.text[1:6])), i + 3
        field = text_of(token).lower()
        return Slot(token.start, token.stop, sql_string(field), "string", field), i + 3

    def _list(self, i: int, closer: str) -> tuple[tuple[Slot, ...], int] | None:
        items: list[Slot] = []
        while self._marks[i] != closer:
            if (items and self._marks[i] != ",") or not (found := self._scalar(i + bool(items))):
                return None
            items.append(found[0])
            i = found[1]
        return tuple(items), i

    def _value(self, i: int) -> tuple[Slot, int] | None:
        if self._marks[i] != "array" or self._marks[i + 1] != "[":
            return self._scalar(i)
        if not (found := self._list(i + 2, "]")):
            return None
        items, stop = found[0], found[1] + 1
        return self._cast(self._slot(i, stop, "array", type=_array_type(items), items=items), stop)

    def _scalar(self, i: int) -> tuple[Slot, int] | None:
        marks, mark = self._marks, self._marks[i]
        if mark == "cast" and marks[i + 1] == "(":
            found = self._literal(i + 2)
            if not found or marks[found[1]] != "as" or found[0].cast:
                return None
            kind, stop = read_type(marks, found[1] + 1)
            if not kind or marks[stop] != ")":
                return None
            slot = found[0]._replace(start=self._tokens[i].start, uncast=found[0])
            return self._typed(slot, kind, self._text(found[1] + 1, stop), stop + 1), stop + 1
        found = self._literal(i)
        return found and self._cast(*found)

    def _literal(self, i: int) -> tuple[Slot, int] | None:
        marks, mark = self._marks, self._marks[i]
        if not mark:
            return None
        at = i + (mark == "-")
        token = self._tokens[min(at, len(self._tokens) - 1)]
        if token.kind in _NUMBERS:
            before = marks[i - 1]
            # Elsewhere, `-1::int` is the negative of a cast, and is normalized as such.
            is_sign = before in _BEFORE_VALUE or before in ("(", ",") or marks[at + 1] != "::"
            if at > i and not (before in _BEFORE_SIGN and is_sign):
                return None
            text = "-" * (at > i) + token.text
            return self._slot(i, at + 1, "number", constant=text, type=_number_type(text)), at + 1
        if at > i:
            return None
        if token.kind == "placeholder":
            return self._slot(i, i + 1, "placeholder", number=int(token.text[1:6])), i + 1
        if token.kind == "string":
            return self._slot(i, i + 1, "string", constant=text_of(token)), i + 1
        if mark in ("true", "false"):
            return self._slot(i, i + 1, "boolean", constant=mark, type="bool"), i + 1
        if mark == "null":
            return self._slot(i, i + 1, "null"), i + 1
        is_type = token.kind == "name" or mark in _TYPE_KEYWORDS
        return self._prefixed(i) if is_type and marks[i - 1] not in (".", "::") else None

    def _prefixed(self, i: int) -> tuple[Slot, int] | None:
        """A string after its type, as in `date '2020-01-01'` and `interval '1' day`."""
        marks, (kind, at) = self._marks, read_type(self._marks, i)
        if not kind or marks[at] != _STRING:
            return None
        stop, cast, constant = at + 1, self._text(i, at), text_of(self._tokens[at])
        if kind == "interval" and marks[stop] in INTERVAL_FIELDS:
            if marks[stop + 1] in ("to", "(") or not constant.lstrip("-").isdigit():
                return None
            kind = cast = f"interval {marks[stop]}"
            constant, stop = f"{constant} {marks[stop]}", stop + 1
        plain = self._slot(at, at + 1, "string", constant=constant)
        plain = plain._replace(text=sql_string(constant))
        return self._typed(
            plain._replace(start=self._tokens[i].start, uncast=plain), kind, cast, stop
        ), stop

    def _cast(self, slot: Slot, i: int) -> tuple[Slot, int]:
        """A driver's cast and an ORM's may follow each other."""
        while self._marks[i] == "::":
            kind, stop = read_type(self._marks, i + 1)
            if not kind or (slot.cast and kind != slot.type):
                break
            slot, i = self._typed(slot, kind, self._text(i + 1, stop), stop), stop
        return slot, i

    def _typed(self, slot: Slot, kind: str, cast: str, stop: int) -> Slot:
        end = self._tokens[stop - 1].stop
        return slot._replace(
            stop=end,
            text=self._sql[slot.start : end],
            type=kind,
            cast=cast,
            uncast=slot.uncast or slot,
        )

    def _slot(self, start: int, stop: int, kind: Kind, **facts: Any) -> Slot:
        first, last = self._tokens[start].start, self._tokens[stop - 1].stop
        return Slot(first, last, self._sql[first:last], kind, **facts)

    def _text(self, start: int, stop: int) -> str:
        return self._sql[self._tokens[start].start : self._tokens[stop - 1].stop]


def _mark(token: Token) -> str:
    """A token's text, in lower case where that means the same."""
    if token.kind in ("string", "placeholder"):
        return _STRING if token.kind == "string" else _PLACEHOLDER
    text = token.text
    return text.lower() if text.isascii() and '"' not in text else text


def _number_type(text: str) -> str:
    try:  # Since version 16, 1_000 and 0x10 are integers too.
        value = int(text, 10 if text.lstrip("-").replace("_", "").isdigit() else 0)
    except ValueError:
        return "numeric"
    size = max(value, -1 - value)
    return "int4" if size < 2**31 else "int8" if size < 2**63 else "numeric"


def _array_type(items: Sequence[Slot]) -> str:
    """A mixture gets a name that is no type's."""
    return "+".join(sorted({each.type for each in items} - {""}) or ["text"]) + "[]"

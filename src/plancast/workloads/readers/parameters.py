"""The values that a log shows for a statement's placeholders."""

from plancast.sql.quoting import sql_string
from plancast.workloads.readers.quotes import blanked, closing_quote, continues_name

_MAX_DIGITS = 5  # the protocol has at most 65,535 parameters


def read_parameters(text: str) -> list[str | None] | None:
    """The values in a log's list of parameters, or None if the list is damaged.

    >>> read_parameters("$1 = 'it''s', $2 = NULL")
    ["it's", None]
    """
    values: list[str | None] = []
    at = 0
    while at < len(text):
        label = f"{', ' if values else ''}${len(values) + 1} = "
        if not text.startswith(label, at):
            return None
        at += len(label)
        if text.startswith("NULL", at):
            values.append(None)
            at += len("NULL")
        elif text.startswith("'", at) and (stop := closing_quote(text, at)) > 0:
            values.append(text[at + 1 : stop - 1].replace("''", "'"))
            at = stop
        else:
            return None
    return values


def spelled(values: list[str | None]) -> str:
    """As a log spells them."""
    texts = ("NULL" if each is None else "'" + each.replace("'", "''") + "'" for each in values)
    return ", ".join(f"${number} = {text}" for number, text in enumerate(texts, start=1))


def filled(template: str, values: list[str | None], limit: int) -> str | None:
    """The statement with a literal for each placeholder; None if one has no value or no room.

    >>> print(filled("SELECT '$1', $2, $1", ["it's", None], 100))
    SELECT '$1', NULL, 'it''s'
    """
    code = blanked(template)
    parts: list[str] = []
    done, at, size = 0, code.find("$"), len(template)
    while at >= 0:
        ahead = code[at + 1 : at + 1 + _MAX_DIGITS]
        digits = ahead[: len(ahead) - len(ahead.lstrip("0123456789"))]
        if digits and not continues_name(code, at):
            if not 1 <= int(digits) <= len(values):
                return None
            value = values[int(digits) - 1]
            parts += (template[done:at], "NULL" if value is None else sql_string(value))
            done = at + 1 + len(digits)
            if (size := size + len(parts[-1])) > limit:
                return None
        at = code.find("$", at + 1)
    return "".join(parts) + template[done:]

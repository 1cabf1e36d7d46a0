"""A query's name, from the comments around it."""

from urllib.parse import unquote

from plancast.workloads.readers.statements import UNKNOWN, Statement

_MOST_CHARACTERS = 80
# The tags of sqlcommenter and of Rails that say where a query comes from, best first.
_TAGS = (
    *(("name",), ("query_name",), ("controller", "action"), ("namespaced_controller", "action")),
    *(("controller",), ("job",), ("route",), ("action",), ("file",), ("source_location",)),
)


def tagged_name(statement: Statement) -> str | None:
    """The name in sqlcommenter's tags, or in the `-- name:` of sqlc and its like."""
    if ":" not in (around := f"{statement.above}\n{statement.after}") and "=" not in around:
        return None
    tags: dict[str, str] = {}
    for comment in around.split("/*")[1:]:
        for pair in comment.partition("*/")[0].split(","):
            key, _, value = pair.partition("=" if "='" in pair else ":")
            tags[key.strip()] = unquote(value.strip().strip("'"))
    for line in _comment_lines(statement.above):
        if line.startswith(("name:", ":name ")):
            tags["name"] = line[len("name:") :].partition(" :")[0]
    keys = next((keys for keys in _TAGS if all(map(tags.get, keys))), ())
    return _shown("#".join(tags[key] for key in keys))


def written_name(statement: Statement) -> str | None:
    """The first line of the comment above a query, unless that is SQL that was commented out."""
    paragraph = statement.above.rstrip().replace("\r", "").rpartition("\n\n")[2]
    lines = [line for line in _comment_lines(paragraph) if any(map(str.isalnum, line))]
    is_tags = "='" in paragraph or paragraph.lstrip().startswith("/*+")
    return None if is_tags or any(map(_is_sql, lines)) or not lines else _shown(lines[0])


def _comment_lines(text: str) -> list[str]:
    return [line.strip(" \t\r-/*=#\ufeff") for line in text.split("\n")]


def _is_sql(line: str) -> bool:
    """Such a line may hold a password. A sentence begins with one capital, and SQL does not."""
    word = line.split()[0]
    is_command = Statement(word, 0, 0, word).kind != UNKNOWN
    return is_command and (word.isupper() or any(mark in line for mark in ("'", "=", ";")))


def _shown(name: str) -> str | None:
    name = " ".join("".join(c if c.isprintable() else " " for c in name).split())
    return (name if len(name) <= _MOST_CHARACTERS else f"{name[: _MOST_CHARACTERS - 1]}…") or None

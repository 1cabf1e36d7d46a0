"""What a stored version holds and what made it."""

import hashlib
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from plancast.errors import PlancastError

FORMAT_VERSION = 1


class Source(msgspec.Struct, frozen=True):
    version: str
    fingerprint: str


class Manifest(msgspec.Struct, frozen=True):
    format: int
    fingerprint: str  # of the files
    recipe: str  # of the code, the parameters and the sources' files
    parameters: dict[str, Any]  # all that lie upstream, by dotted name
    made_from: dict[str, Source]  # all datasets upstream

    @property
    def private(self) -> bool:
        return is_private(self.parameters)


def is_private(parameters: Mapping[str, Any]) -> bool:
    """Whether the data comes from a user's own database."""
    return parameters.get("workload.name") == "source"


def recipe_of(parameters: Mapping[str, Any], made_from: Mapping[str, Source]) -> str:
    sources = {name: source.fingerprint for name, source in made_from.items()}
    text = msgspec.json.encode([code_fingerprint(), parameters, sources], order="sorted")
    return hashlib.sha256(text).hexdigest()


def fingerprint_of(folder: Path, pattern: str = "*") -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.rglob(pattern) if path.is_file()):
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
        digest.update(path.relative_to(folder).as_posix().encode() + content)
    return digest.hexdigest()


def combined_lineage(lineages: Mapping[str, Mapping[str, Source]]) -> dict[str, Source]:
    """All that lies behind some datasets, which must agree on what they have in common."""
    combined: dict[str, Source] = {}
    through: dict[str, str] = {}
    for name, lineage in lineages.items():
        for ancestor, source in lineage.items():
            if combined.setdefault(ancestor, source).fingerprint != source.fingerprint:
                raise PlancastError(
                    f"`{through[ancestor]}` and `{name}` rest on different versions of "
                    f"`{ancestor}` ({combined[ancestor].version} and {source.version}), and "
                    "cannot be mixed. Run the later stages again, or a whole experiment."
                )
            through.setdefault(ancestor, name)
    return combined


@cache
def code_fingerprint() -> str:
    return fingerprint_of(Path(__file__).parents[1], "*.py") + version("sqlglot")

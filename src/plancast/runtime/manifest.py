"""What a stored version holds and what made it."""

import hashlib
from collections.abc import Mapping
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
    recipe: str  # of the code, the parameters and the sources' files, if it may be reused
    parameters: dict[str, Any]  # all that lie upstream, by dotted name
    made_from: dict[str, Source]  # all datasets upstream
    shape: dict[str, int] = {}  # a table's rows and columns

    def __post_init__(self) -> None:
        if "split.by" in self.parameters:  # Release 0.1 had no such choice.
            self.parameters.setdefault("split.flat_only", False)


def is_private(parameters: Mapping[str, Any]) -> bool:
    """Whether the data comes from a user's own database."""
    return parameters.get("workload.name") == "source"


def fingerprint_of(path: Path, pattern: str = "*") -> str:
    """A hash of the names and contents of a file, or of a folder's files."""
    root, files = (path, path.rglob(pattern)) if path.is_dir() else (path.parent, [path])
    digest = hashlib.sha256()
    for each in sorted(filter(Path.is_file, files)):
        with each.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
        digest.update(each.relative_to(root).as_posix().encode() + content)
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

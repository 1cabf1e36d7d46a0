"""A stored object as a folder: versioned JSON beside NumPy arrays, with no pickle."""

import fcntl
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from plancast.errors import PlancastError


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty, private folder in `folder`, for files that are moved into place once all exist."""
    draft, lock_path = folder / ".draft", folder / ".draft.lock"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock_path.touch(mode=0o600)
    with lock_path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(draft, ignore_errors=True)  # A killed run leaves it.
        draft.mkdir(mode=0o700)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def write_folder(
    folder: Path | str, kind: str, version: int, data: Any, arrays: Mapping[str, Any]
) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    np.savez(Path(folder, f"{kind}.npz"), allow_pickle=False, **arrays)
    text = json.dumps({"version": version, "data": data})
    Path(folder, f"{kind}.json").write_text(text, encoding="utf-8")


def read_folder(folder: Path | str, kind: str, version: int) -> tuple[Any, dict[str, np.ndarray]]:
    try:
        stored = json.loads(Path(folder, f"{kind}.json").read_bytes())
        if stored["version"] != version:
            raise PlancastError(
                f"{folder} holds a {kind} of format {stored['version']}, and this release reads "
                f"format {version}. Use the release that wrote it, or train again."
            )
        with Path(folder, f"{kind}.npz").open("rb") as file:
            return stored["data"], dict(np.load(file, allow_pickle=False))
    except PlancastError:
        raise
    except Exception as error:  # A damaged archive fails in many ways, even in Python's tokenizer.
        raise PlancastError(
            f"{folder} holds no complete {kind} ({error}). Copy it again, or train again."
        ) from error

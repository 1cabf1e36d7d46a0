"""A stored object as a folder: versioned JSON beside NumPy arrays, with no pickle."""

import fcntl
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from plancast.errors import PlancastError

_DRAFT, _LOCK = ".draft", ".draft.lock"


def refuse_foreign(paths: Iterable[Path], is_ours: Callable[[Path], object]) -> None:
    """Raise an error that names the first of `paths` to exist that plancast did not write.

    `is_ours` judges by the content, and may fail as it reads.
    """
    for path in paths:
        with suppress(OSError, ValueError, RecursionError, PlancastError):
            if not path.is_symlink() and (not path.exists() or is_ours(path)):
                continue
        raise PlancastError(
            f"{path} would be replaced, but plancast did not write it, or it has been changed"
            " since. Move it away, or choose another folder for the output."
        )


def refuse_foreign_draft(folder: Path) -> None:
    """Refuse a folder in which `drafting` would remove someone else's files."""
    refuse_foreign([folder / _DRAFT], lambda _: (folder / _LOCK).exists())


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty, private folder in `folder`, for files that are moved into place once all exist."""
    draft, lock_path = folder / _DRAFT, folder / _LOCK
    refuse_foreign_draft(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock_path.touch(mode=0o600)
    with lock_path.open("a") as lock:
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

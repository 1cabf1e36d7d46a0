"""What Kedro-Viz shows of a dataset. Of a user's own database, that is names and numbers alone."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro_datasets._typing import ImagePreview, JSONPreview, TablePreview

from plancast.plans.render import render_tree
from plancast.plans.tree import read_plan
from plancast.runtime.manifest import is_private

if TYPE_CHECKING:
    from plancast.runtime.stored import Stored

# These hold names and numbers, never a literal or a column's value.
_SHOWN_OF_PRIVATE = {
    *("database", "weight", "stage", "split", "key", "kinds", "complexity", "nested", "generated"),
    *("input", "target", "model", "dummy", "rule", "nearest", "cost", "confidence", "well_formed"),
    *("seed", "group", "trees", "chosen_rule", "ms", "finished", "planner", "low", "high"),
}
_ROWS, _CHARACTERS, _JSON_BYTES = 12, 240, 200_000


def _json(stored: Stored) -> JSONPreview:
    with stored.opened() as path:
        return stored.inner(path).preview()


def _image(stored: Stored) -> ImagePreview:
    return ImagePreview(_json(stored))


def _rows(stored: Stored) -> TablePreview:
    import sqlparse

    rows = stored.load().head(_ROWS).drop(columns="query_id", errors="ignore")
    if is_private(stored.manifest().parameters):
        rows = rows[[name for name in rows if name in _SHOWN_OF_PRIVATE]]
    cells = rows.astype(object).fillna("").map(lambda cell: str(cell)[:_CHARACTERS])
    if "sql" in rows:
        texts = (sqlparse.format(sql[:2000], reindent=True, wrap_after=50) for sql in rows["sql"])
        cells["sql"] = [*map(_as_lines, texts)]
    if "plan" in rows:
        cells["plan"] = [_as_lines(render_tree(read_plan(plan))) for plan in rows["plan"]]
    return TablePreview(cells.to_dict(orient="split"))


def _as_lines(text: str) -> str:
    """A cell ignores line breaks, so each line becomes one word that fills its width."""
    return " ".join(line.replace(" ", "\xa0").ljust(60, "\u2007") for line in text.splitlines())


def _tables(stored: Stored) -> TablePreview:
    rows = stored.load().overview()
    return TablePreview(
        {"columns": [*rows[0]] if rows else [], "data": [[*each.values()] for each in rows]}
    )


def _files(stored: Stored) -> JSONPreview:
    """Each file's size, the shapes of its arrays, or its JSON."""
    import numpy as np

    def shown(file: Path) -> Any:
        if file.suffix == ".npz":
            with np.load(file) as arrays:
                return {name: str(arrays[name].shape) for name in arrays}
        size = file.stat().st_size
        if file.suffix == ".json" and is_open and size < _JSON_BYTES:
            return json.loads(file.read_bytes(), parse_constant=str)
        return f"{size:,} bytes"

    is_open = not is_private(stored.manifest().parameters)
    with stored.opened() as path:
        files = filter(Path.is_file, [path, *sorted(path.rglob("*"))])
        return JSONPreview(
            json.dumps({str(file.relative_to(path.parent)): shown(file) for file in files})
        )


# By the names that a catalog entry's `preview` takes.
PREVIEWS: dict[str, Callable[[Stored], Any]] = {
    "rows": _rows,
    "tables": _tables,
    "files": _files,
    "json": _json,
    "image": _image,
}

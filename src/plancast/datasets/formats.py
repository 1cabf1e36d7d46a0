"""How each kind of data is written, and how Kedro-Viz previews it."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from kedro.utils import load_obj
from kedro_datasets._typing import ImagePreview, JSONPreview, TablePreview

from plancast.datasets.stored import Stored
from plancast.queries.catalog import Catalog

if TYPE_CHECKING:
    import pandas as pd

    from plancast.workloads.tables import Tables

# These hold names and numbers, never a literal or a column's value.
_SHOWN_OF_PRIVATE = {
    *("database", "weight", "stage", "split", "key", "kinds", "complexity", "nested", "generated"),
    *("input", "target", "model", "dummy", "rule", "nearest", "cost", "confidence", "well_formed"),
}
_PREVIEW_ROWS = 12
_PREVIEW_WIDTH = 160


class Frame(Stored):
    """A table, as Parquet."""

    def write(self, data: pd.DataFrame, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        # With no note of pandas's types, equal tables give equal bytes.
        table = pa.Table.from_pandas(data, preserve_index=False).combine_chunks()
        pyarrow.parquet.write_table(table, path, compression="zstd", store_schema=False)

    def read(self, path: Path) -> pd.DataFrame:
        import pandas as pd

        with path.open("rb") as file:
            return pd.read_parquet(file)

    def preview(self) -> TablePreview:
        rows = self.load().head(_PREVIEW_ROWS).drop(columns="query_id", errors="ignore")
        if self.manifest().private:
            rows = rows[[name for name in rows if name in _SHOWN_OF_PRIVATE]]
        cells = rows.astype(object).fillna("").map(lambda cell: str(cell)[:_PREVIEW_WIDTH])
        return TablePreview(cells.to_dict(orient="split"))


class Summary(Stored):
    """Names and numbers, as JSON. It may hold no literal or column value."""

    def write(self, data: Any, path: Path) -> None:
        path.write_bytes(msgspec.json.format(msgspec.json.encode(data)))

    def read(self, path: Path) -> Any:
        return msgspec.json.decode(path.read_bytes())

    def preview(self) -> JSONPreview:
        return JSONPreview(msgspec.json.encode(self.load()).decode())


class Picture(Stored):
    """The bytes of a PNG file."""

    def write(self, data: bytes, path: Path) -> None:
        path.write_bytes(data)

    def read(self, path: Path) -> bytes:
        return path.read_bytes()

    def preview(self) -> ImagePreview:
        return ImagePreview(base64.b64encode(self.load()).decode())


class Snapshot(Stored):
    """A server's catalog and statistics. They hold column values, so there is no preview."""

    def write(self, data: Catalog, path: Path) -> None:
        path.write_bytes(msgspec.json.encode(data, order="deterministic"))

    def read(self, path: Path) -> Catalog:
        return msgspec.json.decode(path.read_bytes(), type=Catalog)


class TableRows(Stored):
    """A workload's tables, with their keys and indexes."""

    def write(self, data: Tables, path: Path) -> None:
        from plancast.workloads.tables import write_tables

        write_tables(data, path)

    def read(self, path: Path) -> Tables:
        from plancast.workloads.tables import read_tables

        return read_tables(path)


class Folder(Stored):
    """An object with `save(folder)`, whose class, named by `holds`, has `load(folder)`."""

    def __init__(self, holds: str, **storage: Any) -> None:
        super().__init__(**storage)
        self._holds = holds

    def write(self, data: Any, path: Path) -> None:
        path.mkdir()
        data.save(path)

    def read(self, path: Path) -> Any:
        return load_obj(self._holds).load(path)

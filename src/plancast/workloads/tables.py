"""A workload's tables as plain data, ready to be loaded into any scratch server."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.ipc
from msgspec import Struct

from plancast.errors import PlancastError

FORMAT_VERSION = 1
_MANIFEST = "tables.json"
_ROWS = "rows.arrows"

SQL_TYPES = {
    pa.int32(): "integer",
    pa.int64(): "bigint",
    pa.float64(): "double precision",
    pa.string(): "text",
    pa.date32(): "date",
}

Columns = tuple[str, ...]


class KeyReference(Struct, frozen=True):
    """A foreign key. `referenced` is a key of `table`, but some rows may have no match there."""

    columns: Columns
    table: str
    referenced: Columns


class Keys(Struct, frozen=True):
    primary: Columns = ()
    unique: tuple[Columns, ...] = ()
    foreign: tuple[KeyReference, ...] = ()
    indexes: tuple[Columns, ...] = ()


@dataclass(frozen=True)
class TableData:
    """A table. Its rows' schema gives the columns, their types (see SQL_TYPES) and NOT NULL."""

    name: str
    rows: pa.Table
    keys: Keys

    def csv(self) -> bytes:
        """The rows as COPY reads them: text is always quoted, and NULL is an empty field."""
        text = io.BytesIO()
        pyarrow.csv.write_csv(self.rows, text, pyarrow.csv.WriteOptions(include_header=False))
        return text.getvalue()


@dataclass(frozen=True)
class Tables:
    databases: dict[str, tuple[TableData, ...]]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """For each database, a hash that changes with any name, type, key or row."""
        return {name: _fingerprint(name, tables) for name, tables in self.databases.items()}

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(sorted(self.fingerprints.values())).encode()).hexdigest()

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the columns of all the tables together."""
        tables = [each.rows for tables in self.databases.values() for each in tables]
        return sum(map(len, tables)), sum(each.num_columns for each in tables)

    def overview(self) -> list[dict[str, object]]:
        """Each table's size and key, for a preview."""
        return [
            {"table": each.name, "rows": len(each.rows), "columns": each.rows.num_columns}
            | {"primary key": ", ".join(each.keys.primary), "database": database}
            for database, tables in self.databases.items()
            for each in tables
        ]

    def save(self, folder: Path) -> None:
        write_tables(self, folder)

    @staticmethod
    def load(folder: Path) -> "Tables":
        return read_tables(folder)


class _Manifest(Struct):
    version: int
    fingerprint: str = ""
    databases: dict[str, dict[str, Keys]] = {}


def write_tables(tables: Tables, folder: Path) -> None:
    """Write one Arrow stream a table, end to end in one file, then the manifest that lists them."""
    folder.mkdir(parents=True, exist_ok=True)
    options = pyarrow.ipc.IpcWriteOptions(compression="zstd")
    with (folder / _ROWS).open("wb") as file:
        for database in tables.databases.values():
            for table in database:
                with pyarrow.ipc.new_stream(file, table.rows.schema, options=options) as stream:
                    stream.write_table(table.rows)
    keys = {
        name: {table.name: table.keys for table in database}
        for name, database in tables.databases.items()
    }
    manifest = _Manifest(FORMAT_VERSION, tables.fingerprint, keys)
    (folder / _MANIFEST).write_bytes(msgspec.json.encode(manifest))


def read_tables(folder: Path) -> Tables:
    remedy = "Run the ingestion pipeline again."
    try:
        manifest = msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=_Manifest)
        if manifest.version != FORMAT_VERSION:
            raise PlancastError(f"Another release of plancast wrote {folder}. {remedy}")
        with (folder / _ROWS).open("rb") as file:
            databases = {
                database: tuple(
                    TableData(name, pyarrow.ipc.open_stream(file).read_all(), keys)
                    for name, keys in definitions.items()
                )
                for database, definitions in manifest.databases.items()
            }
    except (OSError, msgspec.DecodeError, pa.ArrowException) as error:
        raise PlancastError(f"Cannot read the tables in {folder}: {error}. {remedy}") from None
    tables = Tables(databases)
    if tables.fingerprint != manifest.fingerprint:
        raise PlancastError(f"The tables in {folder} have changed since they were saved. {remedy}")
    return tables


def _fingerprint(database: str, tables: tuple[TableData, ...]) -> str:
    digest = hashlib.sha256(msgspec.json.encode([FORMAT_VERSION, database]))
    for table in tables:
        columns = [(each.name, SQL_TYPES[each.type], each.nullable) for each in table.rows.schema]
        digest.update(msgspec.json.encode([table.name, columns, table.keys, len(table.rows)]))
        # Arrow's own bytes differ with chunking and with what lies under a null.
        digest.update(table.csv())
    return digest.hexdigest()

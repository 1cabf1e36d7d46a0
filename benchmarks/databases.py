"""Load a benchmark database: a folder with schema.sql and data/TABLE.csv.gz."""

import gzip
from contextlib import contextmanager
from pathlib import Path

from psycopg2.extensions import make_dsn

from plancast.postgres.connection import writable
from plancast.sql.names import quoted


@contextmanager
def create_database(server: str, name: str):
    """Yields its DSN, and a cursor under autocommit."""
    with writable(server) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {quoted(name)}")
    dsn = make_dsn(server, dbname=name)
    with writable(dsn) as connection:
        connection.autocommit = True
        yield dsn, connection.cursor()


def load_database(server: str, folder: Path) -> str:
    """Create a database named after the folder, and return its DSN."""
    with create_database(server, folder.name) as (dsn, cursor):
        cursor.execute((folder / "schema.sql").read_text())
        for file in sorted(folder.glob("data/*.csv.gz")):
            table = quoted(file.name.removesuffix(".csv.gz"))
            with gzip.open(file) as rows:
                cursor.copy_expert(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)", rows)
        cursor.execute("VACUUM ANALYZE")
    return dsn

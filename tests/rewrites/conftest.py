import pytest
from psycopg2.extensions import make_dsn

from plancast.postgres.connection import writable
from tests.rewrites.rule_harness import Harness


@pytest.fixture(scope="package")
def harness(server):
    with writable(server) as connection:
        connection.autocommit = True
        connection.cursor().execute("CREATE DATABASE rules TEMPLATE template0")
    with writable(dsn := make_dsn(server, dbname="rules")) as connection:
        yield Harness(dsn, connection)

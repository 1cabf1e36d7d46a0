import pytest

from plancast.postgres.connection import writable
from tests.rewrites.rule_harness import Harness


@pytest.fixture(scope="package")
def harness(new_database):
    with writable(dsn := new_database("rules")) as connection:
        yield Harness(dsn, connection)

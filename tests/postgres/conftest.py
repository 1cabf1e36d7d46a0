from functools import partial
from types import SimpleNamespace
from uuid import uuid4

import pytest


@pytest.fixture(scope="session")
def at(execute):
    """Turns a DSN into something that runs SQL."""
    return lambda dsn: SimpleNamespace(dsn=dsn, run=partial(execute, dsn))


@pytest.fixture(scope="session")
def database_with(new_database, at):
    """Gives `at` a new database, in which some SQL has run."""
    return lambda sql="SELECT": at(new_database(f"test_{uuid4().hex}", sql))

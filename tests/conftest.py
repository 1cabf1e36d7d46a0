import pytest
from hypothesis import HealthCheck, settings
from psycopg2.extensions import make_dsn

from plancast.postgres.cluster import private_cluster
from plancast.postgres.connection import writable
from plancast.postgres.load import load_tables
from plancast.postgres.statistics import read_catalog
from plancast.runtime.collector import collect_rarely
from plancast.workloads.lahman import lahman_tables

collect_rarely()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--rewrite-facts", action="store_true", help="Write what is proved to tests/sql/facts."
    )
    parser.addoption(
        "--rewrite-plans", action="store_true", help="Write EXPLAIN's plans to tests/planner/plans."
    )
    parser.addoption(
        "--rewrite-cases",
        action="store_true",
        help="Write what the rules give to tests/rewrites/cases.",
    )
    parser.addoption(
        "--rewritten-queries", type=int, default=150, help="How many to compare at random."
    )


@pytest.fixture(scope="session")
def server():
    """The DSN of a private cluster."""
    with private_cluster() as dsn:
        yield dsn


@pytest.fixture(scope="session")
def execute():
    """Runs SQL on a DSN in a session of its own, and gives its rows if it has any."""

    def run(dsn, sql):
        with writable(dsn) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    return run


@pytest.fixture(scope="session")
def new_database(server, execute):
    """Creates a database, runs SQL in it, and gives its DSN."""

    def create(name, sql="SELECT", on=server):
        execute(on, f"CREATE DATABASE {name} TEMPLATE template0")
        execute(dsn := make_dsn(on, dbname=name), sql)
        return dsn

    return create


@pytest.fixture(scope="session")
def lahman(server):
    """The DSN of a server that holds the Lahman tables, and their catalog."""
    return server, read_catalog(server, load_tables(server, lahman_tables()))

import tarfile
from pathlib import Path

import pytest

from plancast.postgres.copies import identified
from plancast.postgres.statistics import read_catalog
from plancast.runtime.launch import source_parameters
from plancast.tuning.run import tune_workload
from plancast.workloads.readers.workload import read_workload

RELEASED = Path(__file__).parents[1] / "released"

# The planner takes equal columns for independent, expects single rows, and nests loops.
MISLEADING = """
CREATE TABLE a AS
    SELECT n AS id, n % 20 AS x, n % 20 AS y, n % 20 AS z, n % 500 AS k, n / 7.0::float8 AS f
    FROM generate_series(1, 4000) n;
CREATE TABLE b AS
    SELECT n AS id, n % 500 AS k, n / 150 AS p, n / 150 AS q, n / 150 AS r
    FROM generate_series(1, 3000) n;
CREATE TABLE c AS SELECT n AS id, 'c' || n % 9 AS name FROM generate_series(1, 3000) n;
CREATE SEQUENCE counter;
CREATE FUNCTION sneaky() RETURNS bigint LANGUAGE sql STABLE AS $$ SELECT nextval('counter') $$;
ANALYZE
"""


@pytest.fixture(scope="package")
def misleading(new_database):
    return lambda server: new_database("misleading", MISLEADING, on=server)


@pytest.fixture(scope="package")
def dsn(server, misleading):
    return misleading(server)


@pytest.fixture(scope="package")
def library(new_database):
    return new_database("lending", (RELEASED / "library.sql").read_text())


@pytest.fixture
def released(tmp_path):
    """A folder of advice for `library`, as release 0.1.0 wrote it."""
    with tarfile.open(RELEASED / "advice.tar.gz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


@pytest.fixture(scope="package")
def slow():
    """A query that PostgreSQL plans badly, for any value below 20."""
    return lambda value, columns="count(*)": (
        f"SELECT {columns} FROM a, b, c WHERE a.k = b.k AND b.id = c.id"
        f" AND p = 1 AND q = 1 AND r = 1 AND x = {value} AND y = {value} AND z = {value}"
    )


@pytest.fixture(scope="package")
def settings():
    return source_parameters("tune.budget=20s,tune.patience=3").tune


@pytest.fixture(scope="package")
def tune(dsn, settings):
    def run(folder, statements, progress=None, model=None, dsns=(dsn,), **changes):
        (folder / "queries.sql").write_text(";\n".join(statements))
        queries, _ = read_workload(folder / "queries.sql", "misleading")
        own = settings.model_copy(update={"out": str(folder), **changes})
        servers = list(map(identified, dsns))
        return tune_workload(servers, read_catalog(dsns[0]), queries, own, model, 0, progress)

    return run

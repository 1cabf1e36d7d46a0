from contextlib import closing
from dataclasses import dataclass
from uuid import uuid4

import psycopg2
import pytest
from psycopg2.extensions import make_dsn


@dataclass
class Database:
    dsn: str

    def run(self, sql):
        with closing(psycopg2.connect(self.dsn)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def at():
    """Turns a DSN into something that runs SQL."""
    return Database


@pytest.fixture(scope="session")
def new_database(server):
    def create(sql="SELECT"):
        name = f"test_{uuid4().hex}"
        Database(server).run(f"CREATE DATABASE {name} TEMPLATE template0")
        database = Database(make_dsn(server, dbname=name))
        database.run(sql)
        return database

    return create

"""From an ORM's call through the server's log and `tune`, and back to the same call."""

import asyncio
from datetime import date
from pathlib import Path

import django
import pytest
import sqlalchemy as sa
from django import conf, db
from django.db import DataError, models, transaction
from psycopg2.extensions import make_dsn, parse_dsn
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from plancast.errors import PlancastError
from plancast.postgres import django as django_hook
from plancast.postgres import sqlalchemy as sqlalchemy_hook
from plancast.postgres.advisor import Counts
from plancast.postgres.copies import identified
from plancast.postgres.statistics import read_catalog
from plancast.tuning.export import export
from plancast.tuning.run import tune_workload
from plancast.workloads.readers.workload import read_workload

TABLES = """
CREATE TABLE author (id int PRIMARY KEY, region int NOT NULL, joined date NOT NULL);
CREATE TABLE book (id int PRIMARY KEY, author_id int NOT NULL);
INSERT INTO author SELECT n, n % 8, date '2024-01-01' + n FROM generate_series(1, 400) n;
INSERT INTO book SELECT n, n * n % 400 FROM generate_series(1, 1200) n;
ANALYZE
"""
LOGGED, OTHER = ([1, 2, 3, 4], date(2024, 2, 1), 10), ([0, 5, 7], date(2024, 2, 20), 25)
LOGGING = "-c log_min_duration_statement=0"


class Base(orm.DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "author"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    region: orm.Mapped[int]
    joined: orm.Mapped[date]


class Book(Base):
    __tablename__ = "book"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    author_id: orm.Mapped[int]


def selected(regions, since, page):
    books = sa.select(sa.func.count()).where(Book.author_id == Author.id).scalar_subquery()
    chosen = sa.select(Author.id, books := books.label("books"))
    chosen = chosen.where(Author.region.in_(regions), Author.joined >= since)
    return chosen.order_by(books.desc(), Author.id).limit(page)


def engine_for(dsn, driver, create=sa.create_engine):
    return create(f"postgresql+{driver}://", connect_args=parse_dsn(dsn), poolclass=sa.NullPool)


def by_sqlalchemy(engine, values, **options):
    with orm.Session(engine) as session:
        return session.execute(selected(*values), execution_options=options).all()


@pytest.fixture(scope="module")
def shop(new_database):
    return new_database("orms", TABLES)


@pytest.fixture(scope="module")
def by_django(shop):
    options = parse_dsn(shop) | {"options": LOGGING}
    own = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname")}
    conf.settings.configure(DATABASES={"default": own | {"OPTIONS": options}})
    django.setup()

    class Writer(models.Model):
        region, joined = models.IntegerField(), models.DateField()

        class Meta:
            app_label, db_table = "shop", "author"

    class Work(models.Model):
        author_id = models.IntegerField()

        class Meta:
            app_label, db_table = "shop", "book"

    def chosen(regions, since, page):
        own = Work.objects.filter(author_id=models.OuterRef("id"))
        books = own.values(
            n=models.Func("id", function="count", output_field=models.IntegerField())
        )
        found = Writer.objects.filter(region__in=regions, joined__gte=since).annotate(books=books)
        return found.order_by("-books", "id").values_list("id", "books")[:page]

    yield chosen
    db.connection.close()


@pytest.fixture(scope="module")
def advice(tmp_path_factory, shop, settings, by_django):
    """The server's own log of one call by each ORM, tuned."""
    folder, log = tmp_path_factory.mktemp("orms"), Path(parse_dsn(shop)["host"]).with_name("log")
    start = log.stat().st_size
    list(by_django(*LOGGED))
    by_sqlalchemy(engine_for(make_dsn(shop, options=LOGGING), "psycopg"), LOGGED)
    (folder / "server.log").write_bytes(log.read_bytes()[start:])
    queries, _ = read_workload(folder / "server.log", "orms")
    queries = queries[queries["sql"].str.contains("author")]
    own, catalog = settings.model_copy(update={"out": str(folder)}), read_catalog(shop)
    tuned = tune_workload([identified(shop)], catalog, queries, own, None, 0)
    export(folder, tuned, catalog)
    assert [bool(each.steps) for each in tuned.advised] == [True, True]
    return folder


@pytest.fixture(scope="module")
def expected(shop):
    return [by_sqlalchemy(engine_for(shop, "psycopg"), each) for each in (LOGGED, OTHER)]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy(shop, advice, expected, driver):
    advisor = sqlalchemy_hook.advise(engine := engine_for(shop, driver), advice)
    assert [by_sqlalchemy(engine, each) for each in (LOGGED, OTHER)] == expected
    assert by_sqlalchemy(engine, OTHER, yield_per=2) == expected[1]
    assert (advisor.counts.hits, advisor.counts.failed) == (3, 0)


def test_async_sqlalchemy(shop, advice, expected):
    engine = engine_for(shop, "psycopg", create_async_engine)
    advisor = sqlalchemy_hook.advise(engine, advice)

    async def main():
        async with AsyncSession(engine) as session:
            rows = (await session.execute(selected(*LOGGED))).all()
            return [rows, await (await session.stream(selected(*OTHER))).all()]

    assert asyncio.run(main()) == expected and advisor.counts.hits == 2


def test_an_engine_with_another_driver_is_refused(advice):
    with pytest.raises(PlancastError, match=r"sqlite\+pysqlite"):
        sqlalchemy_hook.advise(sa.create_engine("sqlite://"), advice)


def test_django(advice, expected, by_django):
    advisor = django_hook.advise(advice)
    assert [list(by_django(*each)) for each in (LOGGED, OTHER)] == expected
    db.connection.close()
    with transaction.atomic():
        assert list(by_django(*OTHER).iterator()) == expected[1]
    assert advisor.counts == Counts(hits=3)
    with pytest.raises(DataError, match="division"):
        db.connection.cursor().execute("SELECT 1 / 0")

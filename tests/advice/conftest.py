import pytest

from plancast.postgres.connection import read_only, writable
from plancast.postgres.statistics import read_catalog

SHOP = """
CREATE SCHEMA advice; SET search_path = advice;
CREATE COLLATION anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE city (city_id int PRIMARY KEY, name text, code text UNIQUE, tag text COLLATE anycase);
CREATE TABLE client (client_id int PRIMARY KEY, city_id int, name text, "left" int);
CREATE TABLE sale (
    sale_id int PRIMARY KEY, client_id int, item_id int, price numeric, weight float8, day date
);
CREATE TABLE item (item_id int PRIMARY KEY, label text, size bigint);
INSERT INTO city SELECT n, 'city ' || n % 3, nullif(n % 5, 0) * n, 'a' FROM generate_series(1, 6) n;
INSERT INTO client
    SELECT n, nullif(n % 8, 0), 'client ' || n % 7, n % 3 FROM generate_series(1, 20) n;
INSERT INTO sale
    SELECT n, nullif(n % 17, 0), n % 11, n % 9, n / 7.0, date '2020-01-01' + n % 30
    FROM generate_series(1, 60) n;
INSERT INTO item SELECT n, 'item ' || n % 4, n % 3 FROM generate_series(1, 9) n;
CREATE VIEW bought AS SELECT s.sale_id, c.name FROM sale s JOIN client c USING (client_id);
CREATE VIEW cheap AS SELECT * FROM sale WHERE price < 5;
CREATE VIEW lucky AS SELECT * FROM sale WHERE random() < 0.5;
CREATE FUNCTION flatten(int) RETURNS int LANGUAGE sql VOLATILE AS 'SELECT 1';
CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1';
CREATE AGGREGATE glue(text) (sfunc = textcat, stype = text);
CREATE TABLE note (
    note_id int PRIMARY KEY, size int, price numeric(4, 1), unit text COLLATE "C",
    key text COLLATE "POSIX", body jsonb, interval int
);
CREATE TABLE old_note () INHERITS (note);
INSERT INTO old_note
    SELECT n, n % 3, n % 2, 'item 1', 'item 1', '[1]', n % 2 FROM generate_series(1, 6) n;
ANALYZE city, client, sale, item;
"""


@pytest.fixture(scope="package")
def shop(server):
    """A connection to a few small tables, and their catalog."""
    with writable(server) as connection:
        connection.cursor().execute(SHOP)
        connection.commit()
        with read_only(server) as reader:
            yield reader, read_catalog(server, {"shop": ["advice"]})
        connection.cursor().execute("DROP SCHEMA advice CASCADE")
        connection.commit()

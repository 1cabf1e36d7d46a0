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
CREATE EXTENSION citext; CREATE EXTENSION pg_trgm;
CREATE TYPE state AS ENUM ('open', 'closed');
CREATE TYPE pair AS (days interval, doc json);
CREATE DOMAIN period AS interval; CREATE DOMAIN fee AS numeric(6, 2) CHECK (VALUE > 0);
CREATE TABLE lease (
    lease_id bigint PRIMARY KEY, client_id int, term period, terms interval[], fee fee,
    rate numeric, share float8, state state, meta jsonb, doc json, docs json[], tags text[],
    mail citext, mails citext[], code char(3), wide char(5), loose bpchar, during daterange,
    band numrange, twin pair, host inet, flags varbit, stamp timestamptz, nick varchar
);
CREATE FUNCTION jitter(int) RETURNS float8 LANGUAGE sql AS 'SELECT random()';
CREATE FUNCTION len(text) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1::int';
CREATE FUNCTION upper(inet) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT host($1)::int';
CREATE FUNCTION is_near(inet, int) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT 1 / $2 = 1';
CREATE FUNCTION is_lucky(date, bool) RETURNS bool LANGUAGE sql AS 'SELECT random() < 0.5';
CREATE FUNCTION fee_of(state) RETURNS int LANGUAGE sql AS 'SELECT (random() * 9)::int';
CREATE OPERATOR = (leftarg = inet, rightarg = int, function = is_near);
CREATE OPERATOR <=> (leftarg = inet, rightarg = int, function = is_near);
CREATE OPERATOR > (leftarg = date, rightarg = bool, function = is_lucky);
CREATE CAST (state AS int) WITH FUNCTION fee_of;
CREATE AGGREGATE sum(text) (sfunc = textcat, stype = text);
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

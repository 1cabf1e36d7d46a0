CREATE TYPE pair AS (x int, y text);
CREATE TABLE t (id int PRIMARY KEY, a int, b text, c boolean, d date, j jsonb, n int[], p pair, "order" int, "Odd name" int);
CREATE TABLE u (id bigint PRIMARY KEY, a int, e numeric(8, 2), at timestamptz, time int, key text);
CREATE SCHEMA other;
CREATE TABLE other.t (id int, z int);
CREATE VIEW v AS SELECT t.id, u.e FROM t JOIN u USING (a);
CREATE FUNCTION twice(t) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1.a';
CREATE FUNCTION anything() RETURNS SETOF record LANGUAGE sql AS 'SELECT 1, 2';

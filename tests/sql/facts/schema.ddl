CREATE COLLATION anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE p (id int PRIMARY KEY, u int UNIQUE, n int NOT NULL, x int);
CREATE TABLE c (id bigint PRIMARY KEY, p int REFERENCES p, n int NOT NULL, x numeric);
CREATE TABLE pair (a int, b int, x int, PRIMARY KEY (a, b));
CREATE TABLE heap (a int, b int);
CREATE VIEW joined AS SELECT c.id, p.id AS p, p.u, p.n FROM c JOIN p ON p.id = c.p;

CREATE TYPE mood AS ENUM ('low', 'high');
CREATE DOMAIN price AS numeric(6, 2) CHECK (VALUE > 0);
CREATE DOMAIN word AS text COLLATE anycase;
CREATE TABLE odd (
    i int, big bigint, f float8, r real, v numeric, cost price, t text, vc varchar, ch char(2),
    tag text COLLATE anycase, d date, ts timestamp, tz timestamptz, span interval, j jsonb,
    doc json, ints int[], m mood, during daterange
);
CREATE TABLE keyed (
    big bigint PRIMARY KEY, ts timestamp NOT NULL UNIQUE, tag text COLLATE anycase NOT NULL,
    t text NOT NULL, late int NOT NULL UNIQUE DEFERRABLE, part int NOT NULL
);
CREATE UNIQUE INDEX bytewise ON keyed (tag COLLATE "C");
CREATE UNIQUE INDEX patterns ON keyed (t text_pattern_ops DESC);
CREATE UNIQUE INDEX partial ON keyed (part, lower(t) NULLS FIRST) WHERE part > 0;
CREATE TABLE base (id int PRIMARY KEY, n int NOT NULL, p int REFERENCES p);
CREATE TABLE heir () INHERITS (base);
CREATE TABLE split (id int PRIMARY KEY, p int REFERENCES p) PARTITION BY HASH (id);
CREATE TABLE whole PARTITION OF split FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE loose (late int REFERENCES p DEFERRABLE, old int);
ALTER TABLE loose ADD FOREIGN KEY (old) REFERENCES p NOT VALID;

CREATE SCHEMA aside;
CREATE FUNCTION aside.round(numeric) RETURNS text VOLATILE LANGUAGE sql AS 'SELECT ''a''';
CREATE FUNCTION round(text) RETURNS int VOLATILE LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION lower(text) RETURNS int VOLATILE LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION max(int, int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT greatest($1, $2)';
CREATE FUNCTION sure(int, int = 0) RETURNS bool IMMUTABLE STRICT LANGUAGE sql AS 'SELECT true';
CREATE FUNCTION lax(int, mood) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT true';
CREATE OPERATOR = (leftarg = int, rightarg = mood, function = lax);
CREATE FUNCTION parents() RETURNS SETOF p STABLE LANGUAGE sql AS 'TABLE p';

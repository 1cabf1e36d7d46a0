-- The harness fills these at random. Only what is declared here holds of their rows.
CREATE TABLE city (id int PRIMARY KEY, name text NOT NULL, code text UNIQUE);
CREATE TABLE client (
    id int PRIMARY KEY, city_id int REFERENCES city, name text, score smallint, joined date
);
CREATE TABLE item (id int PRIMARY KEY, name text, size bigint, weight float8);
CREATE TABLE sale (
    id int PRIMARY KEY, client_id int NOT NULL REFERENCES client, item_id int,
    price numeric(6, 2), quantity int NOT NULL, paid timestamptz
);
CREATE INDEX ON sale (client_id);
CREATE INDEX ON sale (item_id);
CREATE TABLE visit (client_id int, item_id bigint, day date, is_paid boolean);
CREATE VIEW bought AS
    SELECT s.id, c.name, i.size FROM sale s, client c, item i
    WHERE c.id = s.client_id AND i.id = s.item_id;

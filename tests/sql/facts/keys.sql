SELECT * FROM keyed;
-- not null: big, ts, tag, t, late, part
-- keys: (big) (t) (ts)

SELECT * FROM base;

SELECT * FROM split;
-- not null: id
-- keys: (id)

SELECT big FROM keyed WHERE big = 1.0;
-- not null: big
-- keys: ()
-- at most: 1

SELECT big FROM keyed WHERE big = 1e16::float8;
-- not null: big
-- keys: (big)

SELECT ts FROM keyed WHERE ts = date '2020-03-29';
-- not null: ts
-- keys: ()
-- at most: 1

SELECT ts FROM keyed WHERE ts = timestamptz '2020-03-29 01:30+00';
-- not null: ts
-- keys: (ts)

SELECT t FROM keyed WHERE t = 'a';
-- not null: t
-- keys: ()
-- at most: 1

SELECT t FROM keyed WHERE t = 'a' COLLATE anycase;
-- not null: t
-- keys: (t)

SELECT t FROM keyed WHERE t = 'a'::word;
-- not null: t
-- keys: (t)

SELECT id FROM p WHERE id = 'low'::mood;
-- not null: id
-- keys: (id)

SELECT id FROM p WHERE id = ANY ('{1,2}');
-- not null: id
-- keys: (id)

SELECT id FROM p WHERE id = (random() * 3)::int;
-- not null: id
-- keys: (id)

SELECT x FROM pair WHERE (a, b) = (1, 2);
-- keys: ()
-- at most: 1

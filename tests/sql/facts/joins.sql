SELECT * FROM p;
-- not null: id, n
-- keys: (id)

SELECT u, n FROM p WHERE u > 0;
-- not null: u, n
-- keys: (u)

SELECT * FROM p WHERE id = 1;
-- not null: id, n
-- keys: ()
-- at most: 1

SELECT a, b, x FROM pair WHERE a = 1;
-- not null: a, b
-- keys: (b)
-- () decides: a

SELECT c.id AS c, p.id AS p, p.n FROM c JOIN p ON p.id = c.p;
-- not null: c, p, n
-- keys: (c)
-- (p) decides: n

SELECT a, b, id FROM heap, p WHERE a = b AND b = id;
-- not null: a, b, id
-- equal: (a, b, id)
-- (a) decides: b, id
-- (b) decides: a, id
-- (id) decides: a, b

SELECT c.id AS c, c.p AS parent, p.id AS p, p.n FROM c LEFT JOIN p ON p.id = c.p;
-- not null: c
-- keys: (c)
-- (parent) decides: p, n
-- (p) decides: n

SELECT c.id AS c, p.id AS p FROM p RIGHT JOIN c ON p.u = c.n;
-- not null: c
-- keys: (c)

SELECT c.id AS c, p.id AS p FROM p LEFT JOIN c ON p.id = c.p;
-- not null: p
-- keys: (c, p)

SELECT c.id AS c, p.id AS p FROM p LEFT JOIN c ON p.id = c.p WHERE c.x > 0;
-- not null: c, p
-- keys: (c)

SELECT c.id AS c, p.id AS p FROM p LEFT JOIN c ON p.id = c.p WHERE greatest(c.n, 1) > 0;
-- not null: p
-- keys: (c, p)

SELECT c.id AS c, p.id AS p FROM c FULL JOIN p ON p.id = c.p;
-- keys: (c, p)

SELECT p.id, s.one FROM p LEFT JOIN (SELECT 1 AS one) s ON p.x = 1;
-- not null: id
-- keys: (id)

SELECT * FROM (SELECT 1 AS a) l FULL JOIN (SELECT 2 AS b) r ON a = b;
-- keys: (a, b)
-- at most: 2

SELECT p.id, s.n FROM p, LATERAL (SELECT n FROM c WHERE c.p = p.id LIMIT 1) s;
-- not null: id, n
-- keys: (id)

SELECT p.id, s.x FROM p, LATERAL (SELECT p.id AS x LIMIT 1) s WHERE s.x = p.id;
-- not null: id, x
-- keys: (id) (x)
-- equal: (id, x)

SELECT p.id, g, i FROM p, generate_series(1, p.n) WITH ORDINALITY s (g, i);
-- not null: id, i
-- keys: (id, i)

SELECT p.id FROM (VALUES (1), (2)) v (k) JOIN p ON p.id = k;
-- not null: id
-- at most: 2

SELECT * FROM joined;
-- not null: id, p, n
-- keys: (id)
-- (p) decides: u, n

WITH k AS (SELECT id, n FROM p) SELECT a.id AS a, b.id AS b, b.n FROM k a, k b;
-- not null: a, b, n
-- keys: (a, b)
-- (b) decides: n

SELECT u FROM (SELECT u FROM p) s WHERE u IS NOT NULL;
-- not null: u
-- keys: (u)

SELECT id FROM p WHERE id = (SELECT max(p) FROM c);
-- not null: id
-- keys: ()
-- at most: 1

SELECT * FROM parents();
